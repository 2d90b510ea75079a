"""Read MED-PC logs as a table of events."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.asking import ask
from puzzlebox.data.cells import tidy
from puzzlebox.data.formats.medpc_arrays import trials_in_arrays
from puzzlebox.data.formats.medpc_logs import Log, is_medpc, parse_logs
from puzzlebox.data.formats.medpc_mapping import RigProgram, mapping_needed, program_for, split_time_and_code
from puzzlebox.errors import DataError

__all__ = ["is_medpc", "read_medpc"]

# The header's clock counts whole seconds, and drifts a little against the interface's.
CLOCK_SLACK_SECONDS, CLOCK_SLACK_SHARE = 5.0, 0.02
# The nearest wrong unit in use (1 ms for 2 ms) halves every time.
LEAST_SHARE_OF_DURATION = 0.5


@dataclass(frozen=True, eq=False)
class _Session:
    log: Log
    program: RigProgram
    time: NDArray[np.float64]
    code: NDArray[np.int64]  # with the layout "arrays", the letter's code point

    def key(self, code: int) -> str:
        return chr(code) if self.program.layout == "arrays" else str(code)

    def count(self, text: str) -> int:
        codes, counts = np.unique(self.code, return_counts=True)
        return int(counts[[self.program.events.get(self.key(code)) == text for code in codes]].sum())


def read_medpc(paths: Sequence[Path], mapping: Mapping[str, Any] | None) -> pd.DataFrame:
    """The standard event table from MED-PC files, or their arrays by trial, by the `[medpc]` table of a mapping file.

    Each subject's sessions are numbered from 1 in order of their start. Codes that the mapping does not name are kept
    as `code 250` and so on. Without a mapping, the error lists what the logs hold and offers a draft.
    """
    logs = [log for path in paths for log in parse_logs(Path(path))]
    if not logs:
        raise DataError("There is no MED-PC file to read.")
    if not mapping:
        ask(mapping_needed(logs))
    _check_variables_complete(logs)
    logs, notes = _distinct(logs)
    programs = {name: program_for(log, mapping) for name, log in {log.header["MSN"]: log for log in logs}.items()}
    logs.sort(key=_identity)
    if by_trial := [name for name, program in programs.items() if program.layout == "trials"]:
        if len(by_trial) < len(programs):
            raise DataError(
                f"The program {by_trial[0]!r} logs trials, and another one events. Read one kind at a time."
            )
        tables = [trials_in_arrays(log, programs[log.header["MSN"]]) for log in logs]
        return _under_headers(logs, [len(table) for table in tables], pd.concat(tables, ignore_index=True), notes)
    sharing: dict[str, list[Log]] = defaultdict(list)
    for log in logs:
        sharing[repr(programs[log.header["MSN"]])].append(log)
    sessions = [
        session for group in sharing.values() for session in _decode_all(group, programs[group[0].header["MSN"]])
    ]
    sessions.sort(key=lambda session: _identity(session.log))
    return _under_headers(logs, [len(session.time) for session in sessions], _events(sessions), notes)


def _subject(log: Log) -> str:
    """MED-PC writes 0 where nobody typed a subject, and then only the box tells animals apart."""
    subject = tidy(log.header["Subject"], identifier=True)
    return f"box {log.header['Box']}".strip() if subject in ("", "0") else subject


def _identity(log: Log) -> tuple[str, datetime]:
    return _subject(log).casefold(), log.start


def _distinct(logs: list[Log]) -> tuple[list[Log], list[str]]:
    """Each session once: a folder often holds both the day's file and a copy for each animal."""
    distinct: dict[tuple[str, datetime], Log] = {}
    for log in logs:
        first = distinct.setdefault(_identity(log), log)
        if first is not log and not (
            first.variables.keys() == log.variables.keys()
            and all(np.array_equal(first.variables[name].values, log.variables[name].values) for name in log.variables)
        ):
            raise log.error(
                f"subject {_subject(log)} has another session with the same start but different data, in "
                f"{first.path}, line {first.first_line}. Remove one of them, or correct its Subject line."
            )
    copies = len(logs) - len(distinct)
    return list(distinct.values()), [f"Exact copies of a session, read only once: {copies:,}."] if copies else []


def _check_variables_complete(logs: list[Log]) -> None:
    """A file cut between two lines looks whole, except beside other sessions of the same program."""
    written: dict[str, set[str]] = defaultdict(set)
    for log in logs:
        written[log.header["MSN"]].add("".join(log.variables))
    for log in logs:
        own = "".join(log.variables)
        fuller = max((names for names in written[log.header["MSN"]] if names.startswith(own)), key=len)
        if log.ends_file and fuller != own:
            missing = ", ".join(fuller[len(own) :])
            problem = f"the file stops before {missing}, which this program's other sessions have; it is truncated."
            raise log.error(problem, log.last_line)


def _decode_all(logs: list[Log], program: RigProgram) -> list[_Session]:
    """Decode and check the sessions that share a mapping."""
    decimals = max(log.variable(name).decimals for log in logs for name in program.arrays)
    sessions = [_decode(log, program, decimals) for log in logs]
    found = {session.key(code) for session in sessions for code in np.unique(session.code)}
    if not found & set(program.events):
        listed = ", ".join(sorted(found, key=lambda key: (len(key), key))[:50]) or "none"
        raise logs[0].error(f"none of the codes in [medpc.events] occurs. The codes found are: {listed}.")
    for session in sessions:
        _check_not_cut(session)
        _check_totals(session)
    if program.check_duration and (timed := [session for session in sessions if session.log.duration >= 0]):
        _check_unit(timed)
    return sessions


def _decode(log: Log, program: RigProgram, decimals: int) -> _Session:
    times, codes = [], []
    for name in program.arrays[:1] if program.layout == "parallel" else program.arrays:
        variable = log.variable(name)
        skip = program.skip if variable.is_array else 0
        ticks, code, used = _slots(log, program, name, skip, decimals)
        ticks = np.cumsum(ticks[used]) if program.intervals else ticks[used]
        time = np.round(ticks * program.seconds_per_tick, 9)
        for fall in np.flatnonzero(np.diff(time, prepend=0) < 0)[:1]:
            raise log.error(
                f"time runs backwards in array {name}, to {time[fall]:g} s. Either the log is garbled, or this array "
                f"does not hold times in the layout {program.layout!r} (see also the keys skip and intervals).",
                variable.line_of(skip + np.flatnonzero(used)[fall]),
            )
        times.append(time)
        codes.append(code[used])
    order = np.argsort(np.concatenate(times), kind="stable")
    return _Session(log, program, np.concatenate(times)[order], np.concatenate(codes).astype(np.int64)[order])


def _slots(
    log: Log, program: RigProgram, name: str, skip: int, decimals: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.bool_]]:
    """Tick and code of each slot of an array, and which slots are in use. Zero pads arrays, but is also a time."""
    values = log.variable(name).values[skip:]
    if program.layout == "time.code":
        return *split_time_and_code(values, decimals), values != 0
    if program.layout == "code+time":
        codes, ticks = np.divmod(values, program.code_multiplier)
        return np.round(ticks, decimals), codes, values != 0
    if program.layout == "arrays":
        return values, np.full(len(values), ord(name)), np.arange(len(values)) < len(np.trim_zeros(values, "b"))
    variable = log.variable(program.codes)
    codes = variable.values[skip:]
    shared = min(len(values), len(codes))
    if values[shared:].any() or codes[shared:].any():
        problem = f"array {name} has {len(values):,} times but array {program.codes} has {len(codes):,} codes"
        raise log.error(f"{problem}; the log is truncated, or they are not a pair.", variable.line_of(len(codes)))
    for index in np.flatnonzero(codes % 1)[:1]:
        raise log.error(f"the code {codes[index]:g} is not a whole number.", variable.line_of(skip + index))
    return values[:shared], codes[:shared], (values[:shared] != 0) | (codes[:shared] != 0)


def _check_not_cut(session: _Session) -> None:
    """A file that stops inside its array of events must show in some other way that the session was over."""
    log, program = session.log, session.program
    name, variable = list(log.variables.items())[-1]
    padded = len(variable.values) > 1 and variable.values[-1] == 0
    if not log.ends_file or name not in program.arrays or session.count("end") or not variable.is_array:
        return
    if not log.ends_line or ("end" in program.events.values() and not variable.ends_on_short_row and not padded):
        problem = f"the file stops inside array {name}, with no sign of the session's end; it is truncated."
        raise log.error(problem, log.last_line)


def _check_totals(session: _Session) -> None:
    log = session.log
    for place, text in session.program.totals.items():
        parts = re.fullmatch(r"([A-Z])(?:\(([0-9]+)\))?", place)
        if not parts or text not in session.program.events.values():
            raise DataError(f'Each line of [medpc.totals] is like "C(1)" = "response left", not {place} = {text!r}.')
        variable, index = log.variable(parts[1]), int(parts[2] or 0)
        total = variable.values[index] if index < len(variable.values) else np.nan
        if total != session.count(text):
            problem = f"{place} is {total:g}, but there are {session.count(text)} events {text!r}."
            raise log.error(f"{problem} Check the mapping.", variable.line_of(index))


def _check_unit(sessions: list[_Session]) -> None:
    """No session may outlast its header. One animal may stop early, but not all of them before half time."""

    def share(session: _Session) -> float:
        return session.time.max(initial=0) / max(session.log.duration, 1)

    def error(session: _Session, other_cause: str) -> DataError:
        return session.log.error(
            f"the last event is at {session.time.max(initial=0):,.1f} s, but by its header the session lasted "
            f"{session.log.duration:,.0f} s. Is seconds_per_tick = {session.program.seconds_per_tick:g} the right "
            f"unit, or is the log {other_cause}? If all is well, add check_duration = false to [medpc]."
        )

    for session in sessions:
        if session.time.max(initial=0) > session.log.duration * (1 + CLOCK_SLACK_SHARE) + CLOCK_SLACK_SECONDS:
            raise error(session, "garbled")
    if share(fullest := max(sessions, key=share)) <= LEAST_SHARE_OF_DURATION:
        raise error(fullest, "truncated")


def _schedule_block(session: _Session) -> NDArray[np.int64]:
    name = session.program.schedule_changes
    changes = session.log.variable(name).values if name else np.empty(0)
    return np.searchsorted(np.unique(changes[changes > 0]), session.time, side="right") + 1


def _events(sessions: list[_Session]) -> pd.DataFrame:
    meanings: dict[tuple[str, str | None], int] = {}
    kinds = []
    for session in sessions:
        codes, inverse = np.unique(session.code, return_inverse=True)
        texts = [session.program.events.get(session.key(code)) for code in codes]
        own = [
            session.program.meaning(text) if text else (f"code {code}", None)
            for code, text in zip(codes, texts, strict=True)
        ]
        kinds.append(np.array([meanings.setdefault(meaning, len(meanings)) for meaning in own], dtype=int)[inverse])
    events = pd.DataFrame(list(meanings), columns=["event", "option"], dtype="str").take(np.concatenate(kinds))
    events = events.reset_index(drop=True)
    events.insert(0, "time", np.concatenate([session.time for session in sessions]))
    if any(session.program.schedule_changes for session in sessions):
        events["schedule_block"] = np.concatenate([_schedule_block(session) for session in sessions])
    return events


def _under_headers(logs: list[Log], lengths: list[int], rows: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The rows beside their sessions' headers. `attrs` has the notes, and each session's file and number of rows."""
    headers = pd.DataFrame(
        {
            "subject": _subject(log),
            "start": log.start,
            "program": log.header["MSN"],
            **{key.lower(): log.header[key] for key in ("Experiment", "Group", "Box")},
            "file": log.path.name,
        }
        for log in logs
    )
    headers["subject"] = headers["subject"].groupby(headers["subject"].map(str.casefold)).transform("first")
    headers.insert(1, "session", headers.groupby("subject").cumcount() + 1)
    headers = headers.astype(dict.fromkeys(["program", "experiment", "group", "box", "file"], "category"))
    headers = headers.take(np.repeat(headers.index, lengths)).reset_index(drop=True)
    table = pd.concat([headers.iloc[:, :2], rows, headers.iloc[:, 2:]], axis=1)
    table.attrs = {"notes": notes, "sessions": [(log.path, length) for log, length in zip(logs, lengths, strict=True)]}
    return table

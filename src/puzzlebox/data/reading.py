"""`read`: from files or a DataFrame to checked trials or events."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias, Unpack, cast

import pandas as pd

from puzzlebox.data.cells import FILE, ROW, labels, numbers, refuse_cells, typed
from puzzlebox.data.cleaning.building import build_trials
from puzzlebox.data.cleaning.choices import in_recorded_order
from puzzlebox.data.cleaning.dates import as_dates
from puzzlebox.data.cleaning.file_names import Part
from puzzlebox.data.cleaning.layouts import decode, lengthen
from puzzlebox.data.cleaning.ordering import identify
from puzzlebox.data.cleaning.roles import (
    ROLES,
    Role,
    assign_roles,
    find_roles,
    matching_columns,
    user_columns,
    usual_column,
)
from puzzlebox.data.cleaning.selecting import add_covariates, apply_conditions, keep_rows, parse_condition
from puzzlebox.data.events import Events, events_from_table
from puzzlebox.data.formats.files import from_frame, read_table
from puzzlebox.data.formats.medpc import is_medpc, read_medpc
from puzzlebox.data.settings import PathLike, ReadOptions, Settings, given, settle
from puzzlebox.data.sources import add_units, find_files, join_files, require_roles
from puzzlebox.data.trials import ResetOn, Trials
from puzzlebox.errors import DataError

Source: TypeAlias = PathLike | Sequence[PathLike] | pd.DataFrame | Trials | Events

MAX_ROWS = 50_000_000


def read(source: Source, **read_options: Unpack[ReadOptions]) -> Trials | Events:
    """Read and check a table of trials or of timed events, or stop with what is wrong or unclear.

    Args:
        source: A file, several, a folder, a pattern such as `data/*.csv`, or a DataFrame.
        column: The column for each role whose name is unusual, as in `{"choice": "key", "state": "none"}`.
        where: Conditions that the rows to keep all meet, as in `["phase=test", "rt<3000"]`.
        missed: The label, or labels, of a missed choice.
        options: The real options, in order.
        empty_choice: The option that an empty choice stands for, such as `"nogo"`.
        empty_reward: The value of an empty reward, or `"none"` to confirm that it means no feedback.
        reset_on: Where memory starts afresh: `"block"`, `"session"` (the default) or `"subject"`.
        covariates: A file or DataFrame with one row per subject, whose columns are added.
        mapping: A TOML file with any of the above. Keywords override it.
    """
    settings = settle(read_options)
    if isinstance(source, Trials | Events):
        if unused := given(read_options):
            raise DataError(f"These data have been read already. Give {', '.join(unused)} to pb.read with the file.")
        source.require_unedited()
        return source
    notes: list[str] = []
    table, parts, files = _load(source, settings, notes)
    index = _index_of(source) if isinstance(source, pd.DataFrame) else table.index
    if not 0 < len(table) <= MAX_ROWS:
        raise DataError(f"The table has {len(table):,} rows; it needs at least one, and at most {MAX_ROWS:,}.")
    if settled := "reset_on" in table:  # as `convert` writes it
        settings = replace(settings, reset_on=settings.reset_on or _recorded_reset(table))
        table = table.drop(columns="reset_on")
    table, roles = _standardise(table, parts, settings, settled, notes)
    table = in_recorded_order(table)
    data: Trials | Events
    if "event" in roles:
        data = _events(table, settings, roles, notes)
    else:
        if "choice1" in roles:
            table, index = lengthen(table, settings), index.repeat(2)
        data = build_trials(table, settings, notes, date_order=_date_order(roles), settled=settled)
    named = (settings.covariates, read_options.get("mapping"))
    files += [Path(file).expanduser() for file in named if isinstance(file, str | os.PathLike)]
    if not (isinstance(data.position, pd.RangeIndex) and data.position.equals(pd.RangeIndex(len(index)))):
        index = index.take(data.position)
    return replace(data, table=data.table.set_axis(index), sources=tuple(file.resolve() for file in files))


def read_trials(source: Source, **read_options: Unpack[ReadOptions]) -> Trials:
    """`read`, for work that needs discrete trials."""
    data = read(source, **read_options)
    if not isinstance(data, Trials):
        raise DataError("This needs a table of trials, with a choice and a reward on each row, not timed events.")
    return data


def _load(
    source: PathLike | Sequence[PathLike] | pd.DataFrame, settings: Settings, notes: list[str]
) -> tuple[pd.DataFrame, list[Part], list[Path]]:
    if isinstance(source, pd.DataFrame):
        return from_frame(source), [], []
    paths = find_files(source, ignore=[settings.covariates] if isinstance(settings.covariates, Path) else [])
    if logs := [path for path in paths if is_medpc(path)]:
        if len(logs) < len(paths):
            other = next(path for path in paths if path not in logs)
            raise DataError(f"{logs[0]} is a MED-PC file but {other} is not. Read one kind at a time.")
        events = read_medpc(paths, settings.medpc)
        notes += events.attrs.pop("notes", ())
        return from_frame(events), [], paths
    expected = [word for text in settings.column.values() for word in (text, *re.split(r"[+\[]", text))]
    return *join_files(paths, expected), paths


def _index_of(frame: pd.DataFrame) -> pd.Index:
    """Without the names of its levels, which become columns and would then make `groupby` ambiguous."""
    return frame.index.set_names([None] * frame.index.nlevels)


def _standardise(
    table: pd.DataFrame, parts: Sequence[Part], settings: Settings, settled: bool, notes: list[str]
) -> tuple[pd.DataFrame, dict[str, Role]]:
    """The rows to keep, with roles under their standard names, and where each role came from."""
    # A condition may be about a column of the file, a role or a covariate, and applies as soon as that is there.
    total = len(table)
    table, waiting = apply_conditions(table, [parse_condition(text) for text in settings.where])
    named = _own_names(table, settings.column)
    if not settled:
        table, named = decode(table, named, notes)
    roles = find_roles(table, named, usual=not settled)
    notes += _describe(roles, named)
    if parts:
        require_roles(table, parts, roles)
    table, waiting = apply_conditions(assign_roles(table, roles), waiting)
    if parts:
        labelled = {*roles, "subject", "session"} - {"schedule_block"}
        table = table.assign(**{name: typed(table[name]) for name in user_columns(table) if name not in labelled})
        table, waiting = apply_conditions(add_units(table, parts, named, notes), waiting)
    if (covariates := settings.covariates) is not None:
        covariates = read_table(covariates) if isinstance(covariates, Path) else from_frame(covariates)
        table = add_covariates(table, covariates, roles)
    for condition in waiting:
        table = keep_rows(table, condition)
    if settings.where:
        notes.append(f"Kept {len(table):,} of {total:,} rows, where {' and '.join(settings.where)}.")
    return table, roles


def _own_names(table: pd.DataFrame, named: Mapping[str, str]) -> dict[str, str]:
    """In `reward=reward[win=1]`, a role's name stands for whichever column has that role."""
    resolved = dict(named)
    for role, text in named.items():
        if role in ROLES and text.startswith(f"{role}[") and not matching_columns(table, role):
            resolved[role] = (usual_column(table, role) or role) + text[len(role) :]
    return resolved


def _recorded_reset(table: pd.DataFrame) -> ResetOn:
    found = labels(table["reset_on"])
    bad = ~found.among({"block", "session", "subject"}) | (found.codes != found.codes[0])
    refuse_cells(table, "reset_on", bad, "must be block, session or subject, and the same throughout")
    return cast(ResetOn, found.keys[0])


def _describe(roles: Mapping[str, Role], named: Mapping[str, str]) -> list[str]:
    sources = {role: named.get(role, source.columns[0]) for role, source in roles.items()}
    renamed = [f"{role} from {source}" for role, source in sources.items() if source != role]
    return [f"Columns: {', '.join(renamed)}."] if renamed else []


def _date_order(roles: Mapping[str, Role]) -> str | None:
    return roles["session"].date_order if "session" in roles else None


def _events(table: pd.DataFrame, settings: Settings, roles: Mapping[str, Role], notes: list[str]) -> Events:
    if re.search(r"[\W_](ms|msec|milliseconds|min|minutes|ticks)\W*$", name := roles["time"].columns[0], re.IGNORECASE):
        raise DataError(f"Times must be in seconds, but the column is named {name!r}. Convert it, and rename it.")
    for name in ("missed", "options", "empty_choice", "empty_reward", "reset_on"):
        if getattr(settings, name) not in (None, ()):
            raise DataError(f"--{name.replace('_', '-')} applies to trials, but this is a table of timed events.")
    time = table["time"].dt.total_seconds().to_numpy() if table["time"].dtype.kind == "m" else numbers(table, "time")
    refuse_cells(table, "time", pd.isna(time), "gives no time. Fill it in, or drop such rows with --where 'time!='")
    session, _ = as_dates(identify(table, "session"), _date_order(roles), False, notes)
    table = table.assign(
        subject=identify(table, "subject").plain(),
        session=session.plain(),
        time=time,
        event=labels(table["event"]).categorical(),
        option=labels(table["option"]).categorical() if "option" in table else None,
    )
    refuse_cells(table, "event", table["event"].isna().to_numpy(), "names no event. Fill it in, or remove the row")
    if "amount" in table:
        table = table.assign(amount=numbers(table, "amount"))
    table = table.drop(columns=[FILE, ROW], errors="ignore")
    table.attrs = {"notes": notes}
    return events_from_table(table)

"""No session is counted twice, whatever its copy is called."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.asking import Question
from puzzlebox.data.cells import listed, name_words, parse_numbers
from puzzlebox.data.events import Events
from puzzlebox.data.trials import Trials

_FEWEST_ROWS = 10
_RESPONSE_TIME = re.compile(r"(.*_)?(rt|(response|reaction)_?times?|latency)(_.*)?")
_MIXER = 0x2545F4914F6CDD1D
# Beyond what the number of sessions explains, the bits that two must share: as whole files, or in any other way.
_AS_FILES, _OTHERWISE = 2, 30


def find_copies(data: Trials | Events, part: NDArray[Any] | None) -> dict[int, int]:
    """The sessions that repeat another, or its beginning, more exactly than chance could; and their originals.

    `part` numbers the file or sheet of each row.
    """
    starts = data.session_starts
    if len(starts) < 3:
        return {}
    symbols, surprise = _of_trials(data) if isinstance(data, Trials) else _of_events(data)
    long_enough = np.flatnonzero(np.diff(starts) >= _FEWEST_ROWS).tolist()
    records = sorted((symbols[starts[n] : starts[n + 1]].tobytes(), -n) for n in long_enough)
    pairs = [(-one, -other) for (short, one), (long, other) in pairwise(records) if long.startswith(short)]
    wholesale = len(pairs) >= len(starts) - 1 - len(pairs)  # a table that is mostly repeats was made so on purpose
    copies = {}
    for copy, original in pairs:
        length = starts[copy + 1] - starts[copy]
        rows, others = (slice(starts[n], starts[n] + length) for n in (copy, original))
        apart = part is not None and part[rows.start] != part[others.start]
        margin = _AS_FILES if apart and others.stop == starts[original + 1] else _OTHERWISE
        if (apart or not wholesale) and surprise(rows, others) >= np.log2(len(starts)) + margin:
            copies[copy] = original
    return (_sharing_times(data) if isinstance(data, Trials) else {}) | copies


def _sharing_times(trials: Trials) -> dict[int, int]:
    """Sessions whose response times mostly recur, three in a row, in a longer one, as a filtered copy's do."""
    if not (names := _response_times(trials)):
        return {}
    times, sizes = parse_numbers(trials.table[names[0]])[0], np.diff(trials.session_starts)
    bits = times.view(np.int64) + 7 * np.nan_to_num(trials.reward).view(np.int64)
    runs = (bits[:-2] * _MIXER + bits[1:-1]) * _MIXER + bits[2:]
    varied = (times[:-2] != times[1:-1]) & (times[1:-1] != times[2:]) & ~np.isnan(times[:-2] + times[1:-1] + times[2:])
    # Of a large table a tenth will do, if it is picked by content.
    rows = np.flatnonzero(varied & (len(times) < 100_000 or (runs * _MIXER >> 40) % 10 == 0))
    session = np.searchsorted(trials.session_starts, rows, side="right") - 1
    found = pd.DataFrame({"run": runs[rows], "session": session})
    found = found[found.duplicated("run", keep=False)].assign(size=lambda found: sizes[found["session"]])
    if found.groupby("run").size().median() > 3:  # so these are times of the design, which everybody has
        return {}
    found["original"] = (
        found.sort_values("size", ascending=False, kind="stable").groupby("run")["session"].transform("first")
    )
    shared, totals = found.query("session != original").value_counts(["session", "original"]), np.bincount(session)
    return {int(copy): int(original) for (copy, original), count in shared.items() if count > max(totals[copy] / 2, 8)}


def _response_times(trials: Trials) -> list[str]:
    return [name for name in trials.table if _RESPONSE_TIME.fullmatch("_".join(name_words(name)))]


def about_copies(data: Trials | Events, copies: dict[int, int]) -> list[Question]:
    """Which of two names is the true one, only the user can tell."""
    if not copies:
        return []
    text = (
        f"Some sessions are the same as others, or as parts of them: {describe_copies(data, copies)}. Are they copies?"
    )
    answers = {"--duplicates drop": "yes: leave out the first of each pair", "--duplicates keep": "no: count them all"}
    return [Question(text, answers)]


def describe_copies(data: Trials | Events, copies: dict[int, int]) -> str:
    """Each copy beside its original."""

    def name(session: int) -> str:
        row = data.table.iloc[data.session_starts[session]]
        return f"subject {row['subject']} session {row['session']}"

    pairs = sorted(copies.items())
    shown = [f"{name(copy)} (as {name(original)})" for copy, original in pairs[:6]]
    return listed([*shown, *pairs[6:]], 6, width=200)


def _of_trials(trials: Trials) -> tuple[NDArray[Any], Callable[[slice, slice], float]]:
    symbols = np.nan_to_num(trials.reward, nan=np.inf).view(np.int64) + trials.choice + 1024 * trials.state
    times = _response_times(trials)

    def surprise(rows: slice, others: slice) -> float:
        """The bits in the free choices, given the last choice and reward. Rewards may be the same for everybody."""
        for name in times:
            mine, theirs = (parse_numbers(trials.table[name].iloc[each])[0] for each in (rows, others))
            if len(np.unique(mine[np.isfinite(mine)])) >= _FEWEST_ROWS:
                return np.inf if pd.Series(mine).corr(pd.Series(theirs)) > 0.99 else 0  # in any unit, or rounded
        choice, reward = trials.choice[rows].astype(np.int64) + 1, np.nan_to_num(trials.reward[rows])
        context = (trials.state[rows][1:] * np.int64(1024) + choice[:-1]) * 2 + (reward > reward.mean())[:-1]
        free = trials.scored[rows][1:]
        return _bits(context[free] * 1024 + choice[1:][free]) - _bits(context[free])

    return symbols, surprise


def _of_events(events: Events) -> tuple[NDArray[Any], Callable[[slice, slice], float]]:
    time = np.round(events.table["time"].to_numpy() - events.session_beginnings[events.session_index], 6)
    responds = events.is_event("response", "arrive")

    def surprise(rows: slice, _: slice) -> float:
        return _bits(np.round(np.diff(time[rows][responds[rows]]), 3))

    return time.view(np.int64) + events.location, surprise


def _bits(values: NDArray[Any]) -> float:
    counts = np.unique_counts(values).counts
    return float(-(counts * np.log2(counts / max(len(values), 1))).sum())

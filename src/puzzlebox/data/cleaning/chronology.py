"""The order of trials and of sessions, held against the table's clocks, counters and dates."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.asking import Question, ask
from puzzlebox.data.cells import (
    NUMBER,
    Labels,
    cell_text,
    listed,
    locate,
    name_key,
    name_words,
    numbers,
    option,
    user_columns,
)
from puzzlebox.data.cleaning.dates import agree, readings, which_comes_first
from puzzlebox.data.cleaning.expressions import Role
from puzzlebox.data.clocks import is_clock, seconds
from puzzlebox.data.trials import run_starts

Flags = NDArray[np.bool_]

SESSION_POSITION = "session_position"  # the column in which a converted table keeps the order of its sessions

# By their names, these can only be clocks or counters. Others may be durations, and their values must show which.
_SURE = re.compile(r"onset|timestamp|datetime|starttime|timeelapsed|.+thisn")
_TIMES = {"time", "times", "timestamp", "onset", "offset", "clock", "start", "started", "stopped", "date", "datetime"}
_DURATIONS = {"response", "reaction", "rt", "latency", "duration", "delay", "interval", "remaining", "limit", "out"}
_COUNTDOWNS = {"timeleft", "timetogo"}
_COUNTER = re.compile(r"(total|global|overall|abs)?trials?(index|idx|number|num|no|nr|n|count|counter|total)?")
_DATES = ("sessionstart", "sessionstarttime", "sessiondate", "startdate", "start", "date", "datetime", "timestamp")


def counts_up(names: Sequence[str]) -> bool:
    """Whether labels differ only in their numbers, as day1 and day2 do."""
    return len({"0" if re.fullmatch(NUMBER, name) else re.sub(r"[0-9]+", "0", name.casefold()) for name in names}) < 2


def session_ranks(
    table: pd.DataFrame, subject: Labels, session: Labels, source: Role, ignored: Collection[str], order_matters: bool
) -> NDArray[Any] | None:
    """A key that puts each subject's sessions in the order of their dates, if the table or their names have any."""
    if SESSION_POSITION in table and SESSION_POSITION not in ignored:
        return numbers(table, SESSION_POSITION) * len(session.names) + session.codes
    columns = {name_key(name): name for name in user_columns(table) if name not in ignored}
    clocks = [columns[key] for key in _DATES if key in columns and not pd.api.types.is_float_dtype(table[columns[key]])]
    named = readings(session.names, source.date_order)
    if not (clocks or named or source.mark == "order"):
        return None
    pair, _ = pd.factorize(subject.codes.astype(np.int64) * len(session.names) + session.codes)
    if source.mark == "order":
        return pair
    first = np.flatnonzero(~pd.Series(pair).duplicated())
    owner, label = subject.codes[first], session.codes[first]
    plain, numbered = np.lexsort([label, owner]), counts_up(session.names) and not named
    for name in clocks:
        found = readings([cell_text(cell) for cell in table[name].iloc[first]])
        orders = [np.lexsort([label, dates, owner]) for dates in found.values()]
        if numbered and orders and not any(np.array_equal(order, plain) for order in orders):
            fall = np.flatnonzero((np.diff(label[orders[0]]) < 0) & (np.diff(owner[orders[0]]) == 0))[0]
            earlier, later = (session.names[code] for code in label[orders[0]][fall : fall + 2])
            whose = subject.names[owner[orders[0]][fall]]
            text = f"By {name}, session {earlier} of subject {whose} came before {later}. Which gives the order?"
            answers = {option("column", f"session={name}"): "the dates", option("ignore", name): "their numbers"}
            ask(Question(text, answers))
        distinct = all(len(set(zip(owner, dates, strict=True))) == len(first) for dates in found.values())
        if not numbered and orders and distinct and all(np.array_equal(order, orders[0]) for order in orders):
            return np.argsort(orders[0])[pair]
    if named and not agree(named):
        if order_matters:
            ask(which_comes_first(session.names, source, named))
        return None
    return np.argsort(np.argsort(next(iter(named.values())), kind="stable"))[session.codes] if named else None


def about_order(
    table: pd.DataFrame, names: list[str], made: Flags, new_unit: Flags, numbered: bool, shuffled: bool
) -> list[Question]:
    """Ask if a clock or counter among these columns runs backwards, other than by starting again with a new run.

    Only rows on which a choice was `made` count, since rigs leave zeros on the others. `numbered` says that the order
    is that of a trial column, and `shuffled` that it is not that of the rows.
    """
    unit, falls, agreeing = np.cumsum(new_unit, dtype=np.int32), {}, False
    for name in filter(_may_give_order, names):
        values = seconds(table[name])
        is_counter = not _TIMES & {*name_words(name)}
        rows = np.flatnonzero(made & (values >= 0 if is_counter or is_clock(table[name]) else values > 0))
        values, within = values[rows], np.diff(unit[rows]) == 0
        steps = np.diff(values)[within]
        if not (steps < 0).any():
            agreeing |= not is_counter and (steps > 0).sum() > len(table) / 2
            continue
        opening = values[: min(int(np.argmin(np.append(within, False))) + 1, 1000)]
        spread = len(np.unique(opening)) > 0.8 * len(opening)
        sure = is_clock(table[name]) or (spread and bool(_SURE.fullmatch(name_key(name))))
        as_given = shuffled and _has_trend(np.diff(values[np.argsort(table.index[rows], kind="stable")]))
        if sure or ((spread or is_counter) and as_given) or (_has_trend(steps) and _keeps_growing(values, within)):
            at = np.flatnonzero(within & (np.diff(values) < 0)) + 1
            falls[name] = rows[at], _are_restarts(values, at, within), len(at) / len(steps), is_counter

    opens_block = (
        run_starts([pd.factorize(table["block"])[0]]) if falls and "block" in table else np.zeros(len(unit), bool)
    )
    dissent = {
        name: rows
        for name, (rows, restarts, share, is_counter) in falls.items()
        if not (restarts and (numbered or agreeing or is_counter or opens_block[rows].all()))
        and not (agreeing and share <= 0.02)
    }
    if not dissent:
        return []
    best = max(dissent, key=lambda name: (table[name].nunique(), bool(_TIMES & {*name_words(name)})))
    row = int(dissent[best][0])
    text = (
        f"In the order of the {'trial column' if numbered else 'rows'}, {listed(dissent, 4)} runs backwards, first at "
        f"{locate(table, row)}. Which order is right? If the clock starts again with each session, name the sessions."
    )
    answers = {
        option("column", f"trial={best}[order]"): f"that of {best}",
        " ".join(option("ignore", name) for name in dissent): f"that of the {'trial column' if numbered else 'rows'}",
    }
    return [Question(text, answers)]


def _may_give_order(name: str) -> bool:
    words, key = set(name_words(name)), name_key(name)
    return key not in _COUNTDOWNS and bool(
        _SURE.fullmatch(key) or _COUNTER.fullmatch(key) or (words & _TIMES and not words & _DURATIONS)
    )


def _has_trend(steps: NDArray[np.float64]) -> bool:
    """Among durations in any order, rises outnumber falls by a standard deviation of the root of a third of them."""
    lead, moves = abs(np.sign(steps).sum()), np.count_nonzero(steps)
    return bool(lead > max(moves / 2, 3.5 * np.sqrt(moves / 3)))


def _keeps_growing(values: NDArray[np.float64], within: Flags) -> bool:
    """Unlike a setting that is raised step by step and sometimes lowered, a clock moves on with most trials."""
    return bool((np.diff(values)[within] != 0).mean() > 0.4)


def _are_restarts(values: NDArray[np.float64], at: NDArray[np.intp], within: Flags) -> bool:
    """Whether each fall goes back to about where the last run began, and the new run covers the same ground."""
    starts = np.union1d(at, np.flatnonzero(np.append(True, ~within)))
    ends, runs = np.append(starts[1:], len(values)) - 1, np.searchsorted(starts, at)
    began, reached = values[starts[runs - 1]], values[at - 1]
    if (values[at] == values.min()).all() and np.median(began) == values.min():
        return True
    again = (values[at] <= began + (reached - began) / 2) & (values[ends[runs]] > began)
    return bool(again.all() and np.median(at - starts[runs - 1]) >= 4)


def refuse_restarts(table: pd.DataFrame, session: NDArray[Any]) -> None:
    """Ask if events, in the order of their rows, go through time twice: sorting them would shuffle two sessions."""
    keys = [session, *(pd.factorize(table[name])[0] for name in ("event", "option") if name in table)]
    time = table["time"].groupby(keys, sort=False)
    steps = time.diff()
    if not (steps < 0).any() or (steps > 0).sum() < 10 * (steps < 0).sum():
        return
    back = (steps < (time.transform("min") - time.transform("max")) / 2).to_numpy()
    if not back.any():
        return
    text = f"Time starts again at {locate(table, int(back.argmax()))}. Does a new session begin there?"
    answers = {"--column session=NAME": "yes, and this column tells them apart", "--ignore time": "no: sort the events"}
    ask(Question(text, answers))

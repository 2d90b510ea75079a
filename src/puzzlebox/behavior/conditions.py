"""What a table says about its schedule: which option is programmed to pay more, and when that changes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.behavior.common import changes, numbering
from puzzlebox.data.cells import parse_numbers

# Probabilities that change more often than this are drifting, and mark no conditions.
SHORTEST_CONDITION = 5


@dataclass(frozen=True, eq=False)
class Conditions:
    """Stretches of a record over which the schedule is taken to be constant."""

    unit: str
    index: Integers  # each row's condition, from 0
    starts: Integers  # each condition's first row


def programmed(table: pd.DataFrame, options: Sequence[str], prefixes: Sequence[str]) -> Floats | None:
    """Rows by options, from the first full set of numeric columns `<prefix>_<option>`."""
    names = {str(name).casefold(): name for name in table.columns}
    for prefix in prefixes:
        wanted = [names.get(f"{prefix}_{option}".casefold()) for option in options]
        if wanted and None not in wanted:
            values = np.array([parse_numbers(table[name])[0] for name in wanted]).T
            if not np.isnan(values).all(axis=0).any():
                return values
    return None


def conditions_of(table: pd.DataFrame, rows: Integers, opens: Flags, schedule: Floats | None) -> Conditions:
    """Cut the given rows by `schedule_block`, else by runs of a constant schedule, else by `block`.

    `opens` marks the rows where a session begins, which always opens a condition. An empty cell continues the last.
    """

    def cut(unit: str, values: pd.DataFrame | pd.Series | None) -> Conditions:
        if values is not None and values.isna().to_numpy().any():
            values = values.groupby(numbering(opens)).ffill().groupby(numbering(opens)).bfill().fillna(-1)
        opening = opens if values is None else opens | changes(values.to_numpy())
        return Conditions(unit, numbering(opening), np.flatnonzero(opening))

    def labels(name: str) -> pd.Series:
        column = table[name]
        codes = column.to_numpy() if column.dtype == np.int64 else pd.factorize(column)[0]
        return pd.Series(codes[rows]).mask(column.isna().to_numpy()[rows])

    if "schedule_block" in table:
        return cut("schedule_block", labels("schedule_block"))
    if schedule is not None:
        runs = cut("run of a constant schedule", pd.DataFrame(schedule))
        if len(rows) >= SHORTEST_CONDITION * len(runs.starts):
            return runs
    return cut("block", labels("block")) if "block" in table else cut("session", None)


def best_option(schedule: Floats) -> Integers:
    """The option programmed to pay most on each row; -1 where that is tied or unknown."""
    best, top, tied = np.zeros(len(schedule), np.int64), schedule[:, 0], np.zeros(len(schedule), bool)
    for option, values in enumerate(schedule.T[1:], start=1):
        better = values > top
        best[better] = option
        tied = (tied & ~better) | (values == top)
        top = np.maximum(top, values)
    best[tied | ~np.isfinite(top)] = -1
    return best

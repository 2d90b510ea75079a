"""Recorded data in the form that the engine replays."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.arrays import Column, Columns, Flags, Floats, Integers
from puzzlebox.core.layout import Layout
from puzzlebox.core.rewards import Rewards
from puzzlebox.data import Events
from puzzlebox.data.cells import label_key, labels, parse_numbers
from puzzlebox.data.cleaning.expressions import matching_columns
from puzzlebox.data.vocabulary import YES_NO
from puzzlebox.errors import PuzzleboxError, unknown_name

By = Literal["subject", "session", "all"]  # what shares one set of parameters
TIME_PASSES = "time passes"  # a column that is there if the model's memory changes on a miss
LEVEL = r"(.+)\[(.+)\]"  # as in tone[high]: the name of a column that is 1 where `tone` is `high`, and else 0


@dataclass(frozen=True, eq=False)
class Record:
    """Rows of trials or of stays, in order. Each list of starts ends with the number of rows."""

    table: pd.DataFrame  # the rows as the user knows them, with `subject` and `session`
    columns: Columns  # what the model reads
    layout: Layout
    rewards: Rewards
    outcome: NDArray[np.signedinteger]  # the option of each scored choice or departure, and -1 on other rows
    subject_starts: Integers
    session_starts: Integers
    memory_starts: Integers
    events: Events | None = None  # that the stays were cut from

    @cached_property
    def scored_before(self) -> Integers:
        """How many scored choices or departures precede each row, and then their total."""
        return np.concatenate([[0], np.cumsum(self.outcome >= 0)])

    @cached_property
    def has_gaps(self) -> bool:
        """Whether NaN reaches the model, from an empty cell or a missing response."""
        empty = (np.isnan(c).any() for name, c in self.columns.items() if c.dtype.kind == "f" and name != "forgone")
        return any(empty) or not all(c.all() for name, c in self.columns.items() if name.startswith("known:"))

    @property
    def idle_rows(self) -> Integers:
        """The rows that leave a memory as it was and add nothing to the likelihood, as misses do."""
        if TIME_PASSES in self.columns:
            return np.zeros(0, np.int64)
        return np.flatnonzero(~(self.columns.get("teaches", np.True_) | self.columns.get("scored", np.True_)))


def as_in(table: pd.DataFrame, name: str) -> str:
    """A column's name as the table spells it, if one differs from it only in case and spacing."""
    return found[0] if len(found := matching_columns(table, name)) == 1 else name


def spelling_of(name: str, table: pd.DataFrame, options: tuple[str, ...]) -> list[str]:
    """The table's columns behind one of a model's: itself, `<name>_<option>`, or `<name>_1`, `<name>_2` and so on."""
    if as_in(table, name) in table:
        return [as_in(table, name)]
    per_option = [as_in(table, f"{name}_{option}") for option in options]
    if all(each in table for each in per_option):
        return per_option
    numbered = {
        int(found[1]): found[0] for each in table if (found := re.fullmatch(rf"{re.escape(name)}_(\d+)", str(each)))
    }
    if numbered:
        if sorted(numbered) not in ([*range(len(numbered))], [*range(1, len(numbered) + 1)]):
            raise PuzzleboxError(
                f"To be one vector, the columns {', '.join(numbered.values())} must count up from 0 or 1."
            )
        return [numbered[number] for number in sorted(numbered)]
    raise unknown_name("column", name, map(str, table.columns))


def further_columns(table: pd.DataFrame, names: tuple[str, ...], options: tuple[str, ...], used: Flags) -> Columns:
    """The further columns that a model reads, as numbers or vectors. An empty cell is NaN, or 0 on a row not `used`."""
    columns = {}
    for name in names:
        if name not in table and (level := re.fullmatch(LEVEL, name)) and level[1] in table:
            columns[f"column:{name}"] = _indicator(table[level[1]], level[2], used)
            continue
        found = (numbers_for(table, each, used) for each in spelling_of(name, table, options))
        entries = [np.where(used, numbers, np.nan_to_num(numbers)) for numbers in found]
        columns[f"column:{name}"] = entries[0] if as_in(table, name) in table else np.column_stack(entries)
    return columns


def _indicator(column: pd.Series, level: str, used: Flags) -> Floats:
    cells = labels(column)
    if label_key(level) not in cells.keys:
        raise unknown_name(f"level of {column.name}:", level, cells.names)
    return np.where((cells.codes < 0) & used, np.nan, cells.codes == list(cells.keys).index(label_key(level)))


def numbers_for(table: pd.DataFrame, name: str, used: Flags) -> Floats:
    """A column as numbers, with NaN for its empty cells. Only rows that are not `used` may hold anything else."""
    if name not in table:
        raise unknown_name("column", name, map(str, table.columns))
    numbers, unreadable = parse_numbers(table[name], YES_NO)
    if (unreadable & used).any():
        row = table.iloc[int((unreadable & used).argmax())]
        raise PuzzleboxError(
            f"The model reads column {name!r} as numbers, but it holds {row[name]!r} "
            f"for subject {row['subject']}, session {row['session']}. If that is a label, read {name}[{row[name]}]."
        )
    return np.where(unreadable, np.nan, numbers)


def by_option(quantities: Mapping[str, Column], options: tuple[str, ...]) -> Columns:
    """Columns of a table, in which a quantity with one number per option becomes `<name>_<option>`."""
    columns = {}
    for name, values in quantities.items():
        if values.ndim == 1:
            columns[name] = values
        else:
            flat = values.reshape(len(values), -1)
            labels = options if values.shape[1:] == (len(options),) else range(1, flat.shape[1] + 1)
            columns |= {f"{name}_{label}": flat[:, index] for index, label in enumerate(labels)}
    return columns

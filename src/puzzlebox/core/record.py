"""Recorded data in the form that the engine replays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray

from puzzlebox.core.setting import Layout, Rewards
from puzzlebox.engine.backend import computing, device
from puzzlebox.errors import PuzzleboxError, unknown_name

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_LEAST_ROOM = 1 << 18


@dataclass(frozen=True, eq=False)
class Record:
    """Rows of trials or of stays, in order. Each list of starts ends with the number of rows."""

    table: pd.DataFrame  # the rows as the user knows them, with `subject` and `session`
    columns: dict[str, NDArray[Any]]  # what the model reads, with rows first
    layout: Layout
    rewards: Rewards
    outcome: NDArray[Any]  # the option of each scored choice or departure, and -1 on other rows
    subject_starts: Integers
    session_starts: Integers
    memory_starts: Integers

    @cached_property
    def scored_before(self) -> Integers:
        """How many scored choices or departures precede each row, and then their total."""
        return np.concatenate([[0], np.cumsum(self.outcome >= 0)])

    @cached_property
    def on_device(self) -> dict[str, Array]:
        """The columns where compiled code can read them."""
        return to_device(self.columns)


def to_device(columns: dict[str, NDArray[Any]]) -> dict[str, Array]:
    """Columns padded to one of a few lengths, so that new data seldom need new compiled code."""

    def padded(column: NDArray[Any]) -> Array:
        room = _LEAST_ROOM if column[:1].size <= 8 else _LEAST_ROOM // 64
        while room < len(column):
            room *= 4 if room < 1 << 22 else 2
        return jax.device_put(np.pad(column, [(0, room - len(column))] + [(0, 0)] * (column.ndim - 1)), device())

    with computing():
        return {name: padded(column) for name, column in columns.items()}


def further_columns(table: pd.DataFrame, names: tuple[str, ...], needed: NDArray[np.bool_]) -> dict[str, Floats]:
    """The further columns that a model reads, as numbers. They may be empty only on rows that are not `needed`."""
    columns = {}
    for name in names:
        if name not in table:
            raise unknown_name("column", name, map(str, table.columns))
        numbers = pd.to_numeric(table[name].astype(object), errors="coerce").to_numpy(float)
        if (unusable := ~np.isfinite(numbers) & needed).any():
            row = table.iloc[int(unusable.argmax())]
            raise PuzzleboxError(
                f"The model reads column {name!r} as numbers, but it holds {row[name]!r} "
                f"for subject {row['subject']}, session {row['session']}."
            )
        columns[f"column:{name}"] = np.nan_to_num(numbers)
    return columns

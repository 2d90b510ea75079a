"""What is known of a record's rows beforehand, such as that every other one begins an episode and pays nothing."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from puzzlebox.arrays import Column, Integers
from puzzlebox.core.record import Record
from puzzlebox.engine.native.machine_code import Buffers
from puzzlebox.engine.program import RowShape, row_shape

_LONGEST_PERIOD = 4
_WIDEST_RANGE = 8
_MOST_ENTRIES = 16  # of a column that holds a vector

Range = tuple[float, float] | None
Pattern = tuple[tuple[tuple[Range, ...], ...], ...]  # for each position in an episode, each column, and each entry


class Rows(NamedTuple):
    """A record without its idle rows, which would break the pattern."""

    columns: Buffers  # in the order of their names
    shape: RowShape
    dropped: Integers
    pattern: Pattern

    def place_of(self, rows: Integers) -> Integers:
        """Where rows of the record are among these."""
        return rows - np.searchsorted(self.dropped, rows) if len(self.dropped) else rows


_known: WeakKeyDictionary[Record, Rows] = WeakKeyDictionary()


def rows_of(record: Record) -> Rows:
    """Found once for each record."""
    if record not in _known:
        dropped = record.idle_rows
        columns = {
            name: np.ascontiguousarray(np.delete(column, dropped, axis=0) if len(dropped) else column)
            for name, column in sorted(record.columns.items())
        }
        period = _period(columns.get("first"))
        pattern = tuple(tuple(_ranges(column[at::period]) for column in columns.values()) for at in range(period))
        _known[record] = Rows(Buffers(*columns.values()), row_shape(columns), dropped, pattern)
    return _known[record]


def _period(first: Column | None) -> int:
    """The length of the episodes, if all have the same and that is short."""
    if first is None or not first.any():
        return 1
    period, over = divmod(len(first), int(first.sum()))
    return period if not over and period <= _LONGEST_PERIOD and first[::period].all() else 1


def _ranges(column: Column) -> tuple[Range, ...]:
    """Only what the same experiment would give again, since each pattern is compiled anew."""
    entries = column.reshape(len(column), int(np.prod(column.shape[1:])))
    if not len(entries) or entries.shape[1] > _MOST_ENTRIES:
        return (None,) * entries.shape[1]
    if column.dtype.kind == "f":
        return tuple(None if each.any() else (0.0, 0.0) for each in entries.T)
    ends = ((float(each.min()), float(each.max())) for each in entries.T)
    return tuple((low, high) if high - low < _WIDEST_RANGE else None for low, high in ends)

"""Which rows share one set of parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd

from puzzlebox.arrays import Flags, Integers
from puzzlebox.core.record import By, Record
from puzzlebox.errors import PuzzleboxError, unknown_name


@dataclass(frozen=True)
class Units:
    """Each unit is some spans of rows, and each span begins with a fresh memory."""

    starts: Integers
    stops: Integers
    first: Integers  # each unit's first span, then the number of spans
    signs: Integers | None = None  # -1 for a span that is taken off a longer one, whose later rows then count alone

    def __len__(self) -> int:
        return len(self.first) - 1

    @classmethod
    def of(cls, record: Record, by: By) -> "Units":
        """Subjects, sessions, or everything as one."""
        return cls.between(record, unit_starts(record, by))

    @classmethod
    def between(cls, record: Record, boundaries: Integers) -> "Units":
        """One unit from each boundary to the next."""
        resets = record.memory_starts
        if not np.isin(boundaries, resets).all():
            raise PuzzleboxError(
                "Memory carries over between sessions (--reset-on subject), so they cannot have parameters of their "
                "own. Use --by subject, or --reset-on session."
            )
        return cls(resets[:-1], resets[1:], np.searchsorted(resets, boundaries))

    @classmethod
    def gather(cls, starts: Integers, stops: Integers, owner: Integers, count: int, signs: Integers) -> "Units":
        """From spans in any order, each with the unit that it belongs to."""
        order = np.argsort(owner, kind="stable")
        first = np.searchsorted(owner[order], np.arange(count + 1))
        return cls(starts[order], stops[order], first, signs[order] if (signs < 0).any() else None)

    @cached_property
    def are_spans(self) -> bool:
        """Whether each has exactly one."""
        return bool((np.diff(self.first) == 1).all())

    @property
    def owner(self) -> Integers:
        """The unit of each span."""
        return np.repeat(np.arange(len(self)), np.diff(self.first))

    def spans_of(self, units: Integers) -> tuple[Integers, Integers]:
        """The spans of these units, one unit's after another's, and how many each has."""
        counts = self.first[units + 1] - self.first[units]
        return np.repeat(self.first[units] - np.cumsum(counts) + counts, counts) + np.arange(counts.sum()), counts

    def take(self, units: Integers) -> "Units":
        """Only these units."""
        spans, counts = self.spans_of(units)
        signs = None if self.signs is None else self.signs[spans]
        return Units(self.starts[spans], self.stops[spans], np.concatenate([[0], np.cumsum(counts)]), signs)

    def counted(self, rows: int) -> Flags:
        """Which of a record's rows add to the likelihood of these units."""
        edges, signs = np.zeros(rows + 1, int), 1 if self.signs is None else self.signs
        np.add.at(edges, self.starts, signs)
        np.subtract.at(edges, self.stops, signs)
        return np.cumsum(edges)[:-1] > 0

    def total(self, before: Integers) -> Integers:
        """Each unit's sum of something, given how much of it precedes each row."""
        each = (before[self.stops] - before[self.starts]) * (1 if self.signs is None else self.signs)
        return np.diff(np.concatenate([[0], np.cumsum(each)])[self.first])

    @property
    def lengths(self) -> Integers:
        """The number of rows that a replay of each unit runs through."""
        return np.diff(np.concatenate([[0], np.cumsum(self.stops - self.starts)])[self.first])


def unit_starts(record: Record, by: By) -> Integers:
    """Each unit's first row, then the number of rows."""
    if by not in get_args(By):
        raise unknown_name("unit", by, get_args(By))
    return {"subject": record.subject_starts, "session": record.session_starts, "all": record.subject_starts[[0, -1]]}[
        by
    ]


def unit_keys(record: Record, by: By) -> pd.DataFrame:
    """The columns that name each unit."""
    if by == "all":
        return pd.DataFrame({"subject": ["all"]})
    names = ["subject", "session"] if by == "session" else ["subject"]
    keys = record.table[names].iloc[unit_starts(record, by)[:-1]].reset_index(drop=True)
    return keys.apply(lambda key: key.astype(key.cat.categories.dtype) if key.dtype == "category" else key)

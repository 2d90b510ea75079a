"""Small tools that all the summaries share. A "group" is a run of consecutive rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from puzzlebox.arrays import Column, Columns, Flags, Floats, Integers, Numbers
from puzzlebox.data.trials import run_starts
from puzzlebox.errors import PuzzleboxError


class NotApplicableError(PuzzleboxError):
    """These data cannot give this summary. `describe` turns the reason into a note."""


def require(condition: object, reason: str) -> None:
    """Stop with the reason, which completes the sentence "There is no such summary, because ..."."""
    if not condition:
        raise NotApplicableError(reason)


def ratio(numerator: ArrayLike, denominator: ArrayLike) -> Floats:
    """A quotient that is NaN, without a warning, where there is nothing to divide by."""
    return np.asarray(numerator) / np.where(np.asarray(denominator) == 0, np.nan, denominator)


def shares_of(counts: Numbers) -> Floats:
    """Each row divided by its total."""
    return ratio(counts, counts.sum(axis=-1, keepdims=True))


def totals(group: Integers, values: ArrayLike | None, size: int) -> Floats:
    """The sum of the values, or else the number of rows, for each group number below `size`."""
    return np.bincount(group, values, minlength=size).astype(float)


def means(group: Integers, values: Floats, size: int) -> Floats:
    """The mean for each group number below `size`, leaving out NaN."""
    known = ~np.isnan(values)
    return ratio(totals(group[known], values[known], size), totals(group[known], None, size))


def cross_totals(
    group: Integers, option: NDArray[np.integer], values: ArrayLike | None, shape: tuple[int, int]
) -> Floats:
    """Totals as a table of groups by options."""
    return totals(group * shape[1] + option, values, shape[0] * shape[1]).reshape(shape)


def changes(values: Column) -> Flags:
    """Which rows differ from the row before. The first does."""
    return run_starts(list(np.atleast_2d(values.T)))


def numbering(opens: Flags) -> Integers:
    """Number the groups from 0, given the rows that open one."""
    starts = np.flatnonzero(opens)
    return np.repeat(np.arange(len(starts)), np.diff(starts, append=len(opens)))


def running_total(values: Numbers, group: Integers) -> Floats:
    """The sum of the earlier values in the same group."""
    return pd.Series(values, dtype=float).groupby(group).cumsum().to_numpy() - values


def mean_over_subjects(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Average the column `value`, which holds one figure per subject, with its standard error."""
    groups = table.dropna(subset="value").groupby(keys, sort=False)["value"]
    return groups.agg(mean="mean", standard_error="sem", subjects="size").reset_index()


def per_option(prefix: str, options: Sequence[str], values: Column) -> Columns:
    """Columns `<prefix>_<option>` from a table of rows by options."""
    return {f"{prefix}_{option}": column for option, column in zip(options, values.T, strict=True)}

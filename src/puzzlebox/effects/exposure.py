"""In continuous time a predictor can change within a segment, whose hazard then has several values."""

import numpy as np
import pandas as pd

from puzzlebox.arrays import Columns, Floats
from puzzlebox.core.record import Record

_MOST_CASES = 8  # in one segment. Beyond that, neighbouring values are averaged


def table_for_predictors(record: Record, names: list[str]) -> pd.DataFrame:
    """The record's rows or, in continuous time, the pieces in which these columns stand still."""
    return record.table if record.events is None else record.events.pieces(names)


def by_segment(design: Floats, pieces: pd.DataFrame, record: Record) -> Columns:
    """Each segment's predictors at its end and just after, and any others within it with their shares of its time."""
    segment = pieces["segment"].to_numpy()
    first = np.searchsorted(segment, np.arange(len(record.outcome) + 1))
    following = first[1:].copy()  # the event that ends a segment begins the next
    following[record.session_starts[1:] - 1] -= 1
    columns = {"predictors": design[first[1:] - 1], "closing_predictors": design[following]}
    value = pd.Series(np.unique(design, axis=0, return_inverse=True)[1].ravel())
    rank = value.groupby(segment).rank(method="dense").astype(int)
    if (count := min(rank.max(), _MOST_CASES)) == 1:
        return columns
    case = ((rank - 1) * count // np.maximum(rank.groupby(segment).transform("max"), count)).to_numpy()
    seconds, sums = np.zeros((len(first) - 1, count)), np.zeros((len(first) - 1, count, design.shape[1]))
    lasting = pieces["duration"].to_numpy() + 1e-12
    np.add.at(seconds, (segment, case), lasting)
    np.add.at(sums, (segment, case), lasting[:, None] * design)
    cases = sums / np.maximum(seconds, 1e-300)[..., None]
    return columns | {"cases": cases, "shares": seconds / seconds.sum(axis=1, keepdims=True)}

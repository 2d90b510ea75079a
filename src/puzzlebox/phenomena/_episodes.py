"""Simulated tables as arrays with one row for each subject."""

import pandas as pd

from puzzlebox.arrays import Floats


def by_subject(table: pd.DataFrame, column: pd.Series) -> Floats:
    """Subjects x rows, where every subject has equally many rows."""
    return column.to_numpy(float).reshape(table["subject"].iloc[-1], -1)


def by_episode(table: pd.DataFrame, column: pd.Series) -> Floats:
    """Subjects x trials: the total of a column over each episode's steps."""
    return by_subject(table, column.groupby([table["subject"], table["trial"]]).sum())


def in_blocks(values: Floats, length: int) -> tuple[range, Floats]:
    """For a learning curve: the middle of each block of trials, and its mean over subjects."""
    means = values.mean(axis=0).reshape(-1, length).mean(axis=1)
    return range((length + 1) // 2, values.shape[1] + 1, length), means

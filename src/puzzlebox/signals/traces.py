"""From a continuous trace and the times of events to trials x lags."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.data import Trials, read_table
from puzzlebox.data.cells import tidy
from puzzlebox.data.cleaning.roles import usual_column
from puzzlebox.data.settings import PathLike
from puzzlebox.errors import DataError, PuzzleboxError
from puzzlebox.signals.quantities import numbers_in

MOST_LAGS = 500


def bin_edges(window: tuple[float, float], bin_width: float) -> Floats:
    """The edges of the whole bins that fit in the window."""
    start, stop = window
    if not (np.isfinite([start, stop]).all() and bin_width > 0 and stop - start >= bin_width * (1 - 1e-9)):
        raise PuzzleboxError("The window must run from an earlier to a later time, and hold at least one bin.")
    if (count := int((stop - start) / bin_width + 1e-9)) > MOST_LAGS:
        raise PuzzleboxError(f"That would be {count:,} lags, and the limit is {MOST_LAGS}. Raise --bin-width.")
    return start + bin_width * np.arange(count + 1)


def seconds_in(table: pd.DataFrame, name: str) -> Floats:
    """A column of times, which must be in seconds."""
    if re.search(r"[\W_](ms|msec|milliseconds|min|minutes|ticks)\W*$", name, re.IGNORECASE):
        raise DataError(f"Times must be in seconds, but the column is named {name!r}. Convert it, and rename it.")
    return numbers_in(table, name)


def cut(
    trace: PathLike | pd.DataFrame, recorded: Sequence[str], trials: Trials, event: str, edges: Floats
) -> dict[str, Floats]:
    """For each recorded column, rows x lags of its mean in each bin. A bin without samples is NaN."""
    series = recorded if not isinstance(trace, pd.DataFrame) and str(trace).endswith((".nwb", ".zarr")) else ()
    table = trace if isinstance(trace, pd.DataFrame) else read_table(trace, series)
    time, moments = seconds_in(table, usual_column(table, "time") or "time"), seconds_in(trials.table, event)
    channels = np.column_stack([numbers_in(table, name) for name in recorded])
    means = np.full((len(recorded), len(trials), len(edges) - 1), np.nan)
    for rows, samples in _sessions(table, trials):
        samples = samples[np.argsort(time[samples])]
        if (repeated := np.diff(time[samples]) == 0).any():
            raise DataError(
                f"The trace has two samples at {time[samples][repeated.argmax()]:g} s in one session. "
                "Give it subject and session columns, and each recorded unit a column of its own."
            )
        # A sample that lies on an edge belongs to the later bin, whichever way the sum was rounded.
        at = np.searchsorted(time[samples], moments[rows, None] + edges - 1e-9)
        for index, values in enumerate(channels[samples].T):
            total, count = (np.diff(np.append(0, np.nancumsum(part))[at]) for part in (values, ~np.isnan(values)))
            means[index, rows] = total / np.where(count > 0, count, np.nan)
    if np.isnan(means).any(axis=2).all():
        raise DataError(
            f"No trial has samples in all its bins. The trace and {event!r} must be in seconds on the same clock, "
            "and --bin-width at least as long as the time between samples."
        )
    return dict(zip(recorded, means, strict=True))


def _sessions(table: pd.DataFrame, trials: Trials) -> list[tuple[slice, np.ndarray]]:
    """The rows of each session that has a trace, and the samples of that trace."""
    keys = trials.table[["subject", "session"]].iloc[trials.session_starts[:-1]]
    columns = {role: found for role in keys if (found := role if role in table else usual_column(table, role))}
    if keys.assign(any=0)[["any", *columns]].duplicated().any():
        missing = " and ".join(role for role in keys if role not in columns)
        raise DataError(f"The trials are of several sessions, so the trace needs a column for {missing}.")
    if not columns:
        return [(slice(None), np.arange(len(table)))]
    groups = table.groupby([table[name].astype("str") for name in columns.values()]).indices
    samples = {_key(*(key if isinstance(key, tuple) else (key,))): found for key, found in groups.items()}
    wanted = [_key(*key) for key in keys[list(columns)].astype("str").itertuples(index=False)]
    if not samples.keys() & set(wanted):
        raise DataError(f"The trace has no samples for {', '.join(wanted[0])} or any other session of the trials.")
    bounds = zip(wanted, trials.session_starts[:-1], trials.session_starts[1:], strict=True)
    return [(slice(first, stop), samples[key]) for key, first, stop in bounds if key in samples]


def _key(*labels: object) -> tuple[str, ...]:
    return tuple(tidy(label, identifier=True).casefold() for label in labels)

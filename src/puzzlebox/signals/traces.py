"""A continuous trace, averaged in bins of time and lined up with the sessions of the trials."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.data import Trials, read_table
from puzzlebox.data.cells import parse_numbers, tidy
from puzzlebox.data.cleaning.roles import usual_column
from puzzlebox.data.settings import PathLike
from puzzlebox.errors import DataError, PuzzleboxError
from puzzlebox.signals.quantities import column_of, numbers_in

MOST_LAGS, MOST_BINS = 500, 20_000_000
_MARGIN = 60.0  # seconds
_TIME = re.compile(r"time|onset", re.IGNORECASE)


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


class Stretch(NamedTuple):
    """One session's trace. Bin i begins at `start + i * width` seconds, and one without samples is NaN."""

    rows: slice  # of the trials
    start: float
    width: float
    values: Floats  # bins x columns

    def bin_at(self, seconds: Floats) -> Floats:
        """The nearest edge to each time, which stays NaN if it is."""
        return np.round((seconds - self.start) / self.width + 1e-6)


def table_of(trace: PathLike | pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """In an NWB file, the names are those of time series."""
    if isinstance(trace, pd.DataFrame):
        return trace
    return read_table(trace, names if str(trace).endswith((".nwb", ".zarr")) else ())


def binned(table: pd.DataFrame, names: Sequence[str], trials: Trials, event: str, edges: Floats) -> list[Stretch]:
    """The columns of each session that has samples, from a while before its first event to a while after its last."""
    time, moments = seconds_in(table, usual_column(table, "time") or "time"), seconds_in(trials.table, event)
    channels, width, found = np.column_stack([numbers_in(table, name) for name in names]), edges[1] - edges[0], []
    for rows, samples in _sessions(table, trials):
        samples = samples[np.argsort(time[samples])[: np.isfinite(time[samples]).sum()]]
        if (repeated := np.diff(own := time[samples]) == 0).any():
            raise DataError(
                f"The trace has two samples at {own[repeated.argmax()]:g} s in one session. "
                "Give it subject and session columns, and each recorded unit a column of its own."
            )
        if len(own) < 2 or np.median(np.diff(own)) > 1.02 * width:
            continue
        if len(inside := moments[rows][(own[0] <= moments[rows]) & (moments[rows] <= own[-1])]):
            first, last = (
                max(own[0], inside.min() + edges[0] - _MARGIN),
                min(own[-1], inside.max() + edges[-1] + _MARGIN),
            )
            start = edges[0] + width * np.floor((first - edges[0]) / width + 1e-6)
            if (count := int((last - start) / width + 1e-6) + 1) > MOST_BINS:
                raise DataError(
                    f"A session would have {count:,} bins, and the limit is {MOST_BINS:,}. Are times in seconds?"
                )
            # A sample that lies on an edge belongs to the later bin, whichever way the sum was rounded.
            at = np.searchsorted(own, start + width * (np.arange(count + 1) - 1e-6))
            found.append(Stretch(rows, start, width, _means(channels[samples[: at[-1]]], at)))
    if not found:
        raise DataError(
            f"No trial has samples in all its bins. The trace and {event!r} must be in seconds on the same clock, "
            "and --bin-width at least as long as the time between samples."
        )
    return found


def _means(values: Floats, at: Integers) -> Floats:
    filled, means = np.flatnonzero(np.diff(at)), np.full((len(at) - 1, values.shape[1]), np.nan)
    total, count = (
        np.add.reduceat(part, at[filled], dtype=float) for part in (np.nan_to_num(values), ~np.isnan(values))
    )
    means[filled] = total / np.where(count > 0, count, np.nan)
    return means


def around(stretches: Sequence[Stretch], moments: Floats, offsets: Integers, channels: int) -> Floats:
    """Trials x channels: the mean of the bins that lie so far from each event."""
    means = np.full((len(moments), channels), np.nan)
    for stretch in stretches:
        at = stretch.bin_at(moments[stretch.rows])[:, None] + offsets
        inside = ((at >= 0) & (at < len(stretch.values))).all(axis=1)
        total, count = np.zeros((2, inside.sum(), channels))
        for own in at[inside].astype(int).T:
            values = stretch.values[own, :channels]
            total, count = total + np.nan_to_num(values), count + ~np.isnan(values)
        means[np.arange(len(moments))[stretch.rows][inside]] = total / np.where(count > 0, count, np.nan)
    return means


def other_times(trials: Trials, event: str) -> list[str]:
    """The columns that are named like times, and that keep within a trial's length of the event."""
    moments, found = seconds_in(trials.table, event), []
    pace = np.nanmedian(np.abs(np.diff(moments[trials.ends_episode])))
    for name in (name for name in map(str, trials.table) if name != event and _TIME.search(name)):
        seconds = parse_numbers(column_of(trials.table, name))[0]
        known = np.isfinite(apart := seconds - moments)
        found += [name] * bool(
            known.sum() > 1 and np.mean(np.abs(apart[known]) < 2 * pace) > 0.9 and apart[known].any()
        )
    return found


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

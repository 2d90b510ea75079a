"""Times as rigs write them: seconds, times of day, or dates with times."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from puzzlebox.data.cells import BLANKS, parse_numbers

DAY = 86_400

_TIME_OF_DAY = r"\d+:\d\d(?::\d\d(?:\.\d+)?|\.\d+)"  # 14:05 could be hours or minutes, but 14:05.2 is minutes
_DAY_OR_MONTH_FIRST = r"\d\d?[-/.]\d\d?[-/.]\d"


def is_clock(column: pd.Series) -> bool:
    """Whether a column holds clock times, which start from no particular zero."""
    if pd.api.types.is_numeric_dtype(column) or column.dtype.kind == "m":
        return False
    return column.dtype.kind == "M" or bool(column.dropna().head(20).astype("str").str.contains(r"\d:\d\d").any())


def seconds(column: pd.Series, date_order: str | None = None) -> NDArray[np.float64]:
    """A column of times in seconds; NaN where a cell is blank or no time."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy()
    if not is_clock(column):
        values, unreadable = parse_numbers(column)
        return np.where(unreadable, np.nan, values) if unreadable.any() else values
    if column.dtype.kind != "M":
        text = column.astype("str").str.strip()
        of_day = text.head(1000).str.fullmatch(_TIME_OF_DAY).any()
        if of_day:
            return _past_midnight(_time_of_day(text))
        column = moments(text, date_order)
    return (column - column.min()).dt.total_seconds().to_numpy()


def moments(text: pd.Series, date_order: str | None = None) -> pd.Series:
    """Dates with times. Where day and month could be swapped, the reading that spans less time is taken."""
    try:
        pa.array(text.head(1000)).cast(pa.timestamp("us"))  # failing on a whole column is slow
        return pa.array(text).cast(pa.timestamp("us")).to_pandas().set_axis(text.index)
    except pa.ArrowInvalid:
        text = text.mask(text.str.lower().isin(BLANKS))
    either = text.count() and re.match(_DAY_OR_MONTH_FIRST, text.dropna().iloc[0])
    orders = ([date_order] if date_order else ["mdy", "dmy"]) if either else ["mdy"]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when it has to work out the format
        for form in (None, "mixed"):
            readings = [
                pd.to_datetime(text, format=form, dayfirst=order == "dmy", errors="coerce", utc=True)
                for order in orders
            ]
            best = min(readings, key=lambda dates: (-dates.count(), dates.max() - dates.min()))
            if best.count() == text.count():
                break
    return best.dt.tz_localize(None)


def _time_of_day(text: pd.Series) -> NDArray[np.float64]:
    text = text.where(text.str.fullmatch(_TIME_OF_DAY))
    return pd.to_timedelta(text.mask(text.str.count(":") == 1, "0:" + text)).dt.total_seconds().to_numpy()


def _past_midnight(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Add a day whenever the clock falls back by over half of one, unless it often leaps as far ahead."""
    steps = np.diff(pd.Series(times).ffill().to_numpy(), prepend=np.nan)
    if (steps > DAY / 2).sum() > max(1, len(steps) / 20):
        return times
    return times + DAY * (np.cumsum(steps < -DAY / 2) - np.cumsum(steps > DAY * 23 / 24))

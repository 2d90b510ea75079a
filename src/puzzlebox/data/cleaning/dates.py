"""Sessions that are named by their dates."""

import re
import warnings

import numpy as np
import pandas as pd

from puzzlebox.data.cells import Labels, cell_text
from puzzlebox.errors import DataError

_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)([ T,].*)?")
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?([ T].*)?")
_MONTH = r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_NAMED_MONTH = re.compile(rf"(?=.*{_MONTH})\D*\d+\D+\d.*", re.IGNORECASE)


def as_dates(sessions: Labels, date_order: str | None, order_matters: bool, notes: list[str]) -> tuple[Labels, bool]:
    """Sessions in calendar order under ISO names, if all are dates; and whether they are."""
    forms = (_DAY_AND_MONTH, _YEAR_FIRST, _NAMED_MONTH)
    if not all(any(form.fullmatch(name) for form in forms) for name in sessions.names):
        return sessions, False
    attempts = [_parse(sessions.names, order) for order in ([date_order] if date_order else ["dmy", "mdy"])]
    readings = [dates for dates in attempts if dates.notna().all()]
    if not readings:
        if date_order or order_matters:
            bad = sessions.names[int(attempts[0].isna().argmax())]
            raise DataError(f"Session {bad!r} is not a date like the others. Write the dates as in 2024-03-31.")
        return sessions, False
    ranks, dates = pd.factorize(readings[0], sort=True)
    if len(dates) > 5 and not date_order and pd.Series(dates).diff().median() <= pd.Timedelta(minutes=1):
        raise DataError(
            f"Sessions such as {sessions.names[0]!r} are at most a minute apart. If these times stamp trials, add "
            "--column session=none. If they are sessions, add --column 'session=session[dmy]' (or [mdy])"
        )
    names = [cell_text(date) for date in dates]
    if not readings[0].equals(readings[-1]):
        if not np.array_equal(ranks, pd.factorize(readings[-1], sort=True)[0]):
            example = sessions.names[int((readings[0] != readings[-1]).argmax())]
            answers = "--column 'session=session[dmy]' or --column 'session=session[mdy]'"
            if order_matters:
                raise DataError(f"Does session {example!r} start with the day or the month? Add {answers}")
            notes.append(f"Dates such as {example} are sorted as if the day came first. To settle it, add {answers}.")
        names = [sessions.names[position] for position in np.unique(ranks, return_index=True)[1]]
    return Labels(ranks.astype(np.int32)[sessions.codes], tuple(names)), True


def _parse(names: tuple[str, ...], order: str) -> pd.DatetimeIndex:
    def year_first(name: str) -> str:
        if not (match := _DAY_AND_MONTH.fullmatch(name)):
            return name.replace("_", " ")
        day, month = (match[1], match[2]) if order == "dmy" else (match[2], match[1])
        year = match[3] if len(match[3]) == 4 else ("19" if match[3] >= "69" else "20") + match[3]
        return f"{year}-{month:0>2}-{day:0>2}{match[4] or ''}" if int(month) <= 12 else ""

    with warnings.catch_warnings(action="ignore"):  # pandas warns of time zones that it does not know
        dates = pd.to_datetime([year_first(name) for name in names], format="mixed", errors="coerce", utc=True)
    return dates.tz_localize(None)

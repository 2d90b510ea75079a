"""Sessions that are named by their dates."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from puzzlebox.data.asking import Question, ask
from puzzlebox.data.cells import Labels, cell_text, option
from puzzlebox.data.cleaning.expressions import Role
from puzzlebox.errors import DataError

_YEAR_LAST = re.compile(r"(\d\d?)[-/._ ]+(\d\d?)[-/._ ]+(\d{4}|\d\d)([ T,].*)?")
_YEAR_FIRST = re.compile(r"\d{4}[-/._]\d\d?[-/._]\d\d?([ T].*)?")
_MONTH = r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_NAMED_MONTH = re.compile(rf"(?=.*{_MONTH})\D*\d+\D+\d.*", re.IGNORECASE)
_YEAR = r"(?:19|20)\d\d"
_WITHIN_A_NAME = [
    re.compile(rf"(?<!\d){pattern}(?!\d)")
    for pattern in (
        rf"({_YEAR})[-/._]?([01]\d)[-/._]?([0-3]\d)",
        rf"(\d\d?)[-/._](\d\d?)[-/._]({_YEAR})",
        rf"(\d\d)(\d\d)({_YEAR})",
        r"(\d\d)(\d\d)(\d\d)",
    )
]
_MEANINGS = {"dmy": "the day", "mdy": "the month", "ymd": "the year"}


def as_dates(sessions: Labels, source: Role, order_matters: bool, notes: list[str]) -> tuple[Labels, bool]:
    """Sessions in calendar order under ISO names, if all are dates; and whether they are."""
    if not _are_dates(sessions.names):
        return sessions, False
    found = readings(sessions.names, source.date_order)
    if not found:
        if source.date_order or order_matters:
            bad = sessions.names[int(_parse(sessions.names, source.date_order or "dmy").isna().argmax())]
            raise DataError(f"Session {bad!r} is not a date like the others. Write the dates as in 2024-03-31.")
        return sessions, False
    (_, first), *others = found.items()
    ranks, dates = pd.factorize(first, sort=True)
    if len(dates) > 5 and not source.date_order and pd.Series(dates).diff().median() <= pd.Timedelta(minutes=1):
        text = f"Sessions such as {sessions.names[0]!r} are at most a minute apart. Do these times stamp trials?"
        answers = {"--column session=none": "yes"}
        ask(
            Question(
                text, answers | {_marked(source, order): f"no, and {_MEANINGS[order]} is first" for order in found}
            )
        )
    names = [cell_text(date) for date in dates]
    if not all(first.equals(other) for _, other in others):
        if not agree(found):
            question = which_comes_first(sessions.names, source, found)
            if order_matters:
                ask(question)
            either = " or ".join(question.answers)
            notes.append(f"The sessions' dates are sorted as if the day came first. To settle it, add {either}.")
        names = [sessions.names[position] for position in np.unique(ranks, return_index=True)[1]]
    return Labels(ranks.astype(np.int32)[sessions.codes], tuple(names)), True


def readings(names: Sequence[str], date_order: str | None = None) -> dict[str, pd.DatetimeIndex]:
    """The dates that these names are or hold, for each order of day, month and year that suits them all."""
    orders = ["dmy", "mdy"]
    if not _are_dates(names):
        pattern = next((each for each in _WITHIN_A_NAME if all(map(each.search, names))), None)
        if pattern is None:
            return {}
        names = ["-".join(match.groups()) for name in names if (match := pattern.search(name))]
        orders += ["ymd"] * (pattern is _WITHIN_A_NAME[-1])
    attempts = {order: _parse(names, order) for order in ([date_order] if date_order else orders)}
    return {order: dates for order, dates in attempts.items() if dates.notna().all()}


def agree(found: dict[str, pd.DatetimeIndex]) -> bool:
    """Whether all readings put the dates in one order."""
    return len({pd.factorize(dates, sort=True)[0].tobytes() for dates in found.values()}) == 1


def which_comes_first(names: Sequence[str], source: Role, found: dict[str, pd.DatetimeIndex]) -> Question:
    """The question for dates that can be read in several ways."""
    first, *_, last = found.values()
    text = f"Does the date in session {names[int((first != last).argmax())]!r} start with the day or the month?"
    return Question(text, {_marked(source, order): _MEANINGS[order] for order in found})


def _marked(source: Role, order: str) -> str:
    return option("column", f"session={source.text}[{order}]")


def _are_dates(names: Sequence[str]) -> bool:
    return all(any(form.fullmatch(name) for form in (_YEAR_LAST, _YEAR_FIRST, _NAMED_MONTH)) for name in names)


def _parse(names: Sequence[str], order: str) -> pd.DatetimeIndex:
    def year_first(name: str) -> str:
        if not (match := _YEAR_LAST.fullmatch(name)):
            return name.replace("_", " ")
        year, month, day = (match[order.index(part) + 1] for part in "ymd")
        year = year if len(year) == 4 else ("19" if year >= "69" else "20") + year
        return f"{year}-{month:0>2}-{day:0>2}{match[4] or ''}" if int(month) <= 12 else ""

    with warnings.catch_warnings(action="ignore"):  # pandas warns of time zones that it does not know
        dates = pd.to_datetime([year_first(name) for name in names], format="mixed", errors="coerce", utc=True)
    return dates.tz_localize(None)

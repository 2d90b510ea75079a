"""`drift`: whether fitted parameters change from session to session."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.data import Trials
from puzzlebox.data.cells import label_key, listed, natural_key, parse_numbers
from puzzlebox.data.cleaning.chronology import counts_up
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.fitting import fitted
from puzzlebox.inference.units import unit_keys
from puzzlebox.results import Note, Result

_FEWEST_SESSIONS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Drift(Result):
    """`table` has each parameter's mean `slope` per session, with a 95% interval, and `by_subject` each animal's.

    `p_value` is corrected for the number of parameters.
    """

    command = "drift"
    file_names: ClassVar = {"table": "drift.csv", "by_subject": "slopes.csv"}

    table: pd.DataFrame
    by_subject: pd.DataFrame
    finding: str

    @property
    def verdict(self) -> str:
        return self.finding


def drift(fit: Fit, *, order: str | Sequence[str] | None = None) -> Drift:
    """The trend of each parameter over sessions, with subjects as the unit, from a fit by session.

    A subject's trend is the median slope between its pairs of sessions, which a runaway estimate cannot sway. Sessions
    are counted in the order of their numbers or dates. Otherwise `order` lists their labels, or names a column that
    gives each a position, such as its day. With one subject, its sessions are the units. `course` follows a change
    of any shape.
    """
    from scipy.stats import t, theilslopes

    if fit.likelihood.by != "session" or not fit.names:
        raise PuzzleboxError('Drift needs parameters for each session. Fit a model that has some with by="session".')
    positions, notes = session_positions(fit, order), []
    if fit.fitting.method != "mle":
        fit = fitted(fit.likelihood, fit.data, replace(fit.fitting, method="mle", effect=(), intervals=False))
        notes.append(
            Note("Sessions were refitted by maximum likelihood, as shrinkage flattens a trend.", "method", "refit")
        )
    known = np.isfinite(fit.estimates.log_likelihood)[:, None] & ~fit.estimates.flat
    sessions = pd.DataFrame(np.where(known, fit.estimates.values, np.nan), positions, fit.names)

    def trend(values: pd.Series) -> float:
        values = values.dropna()
        return theilslopes(values, values.index).slope if values.index.nunique() >= _FEWEST_SESSIONS else np.nan

    subjects = unit_keys(fit.likelihood.record, "session")["subject"].to_numpy()
    each = sessions.groupby(subjects, sort=False).agg(trend).dropna(how="all").rename_axis("subject")
    if each.empty:
        raise PuzzleboxError(f"Drift needs a subject with at least {_FEWEST_SESSIONS} fitted sessions.")
    slope, error, freedom = each.mean(), each.sem(), each.count() - 1
    margin = t.ppf(0.975, freedom) * error
    p_value = np.minimum(2 * t.sf((slope / error).abs().mask(slope == 0, 0), freedom) * len(fit.names), 1)
    columns = {"slope": slope, "lower": slope - margin, "upper": slope + margin, "p_value": p_value}
    if len(each) == 1:
        alone = sessions[subjects == each.index[0]].apply(_test_within_subject).T
        columns |= {"lower": alone[0], "upper": alone[1], "p_value": np.minimum(alone[2] * len(fit.names), 1)}
    table = pd.DataFrame(columns | {"n_subjects": each.count()}).rename_axis("parameter").reset_index()
    changes = [
        f"{row.parameter} {'rises' if row.slope > 0 else 'falls'} by {abs(row.slope):.2g}"
        for row in table[table["p_value"] < 0.05].itertuples()
    ]
    per = order if isinstance(order, str) else "session"
    found = f"{'; '.join(changes)} per {per}" if changes else "no parameter shows a clear trend"
    verdict = f"Across {len(each)} subjects, {found}." if len(each) > 1 else f"In this one subject, {found}."
    options = {**fit.options, "order": order}
    return Drift(table, each, verdict, data=fit.data, options=options, notes=tuple(notes), models=fit.models)


def _test_within_subject(values: pd.Series) -> pd.Series:
    """Sen's interval for the slope, and Kendall's test, with the sessions as the units."""
    from scipy.stats import kendalltau, theilslopes

    if (values := values.dropna()).index.nunique() < _FEWEST_SESSIONS:
        return pd.Series([np.nan] * 3)
    line = theilslopes(values, values.index)
    return pd.Series([line.low_slope, line.high_slope, kendalltau(values.index, values).pvalue])


def session_positions(fit: Fit, order: str | Sequence[str] | None) -> Floats:
    """Where each session stands in time."""
    table = fit.likelihood.record.table.iloc[fit.likelihood.record.session_starts[:-1]].reset_index(drop=True)
    if order is None:
        _require_stated_order(fit, table)
        return table.groupby("subject", sort=False).cumcount().to_numpy(float)
    if not isinstance(order, str):
        places = {label_key(label): place for place, label in enumerate(order)}
        for label in (label for label in table["session"].unique() if label_key(label) not in places):
            raise PuzzleboxError(f"The order does not have the session {label}. It has {listed(order)}.")
        return np.array([places[label_key(label)] for label in table["session"]], float)
    if order not in table:
        raise unknown_name("column", order, map(str, table.columns))
    if np.isnan(positions := parse_numbers(table[order])[0]).any():
        raise PuzzleboxError(f"The column {order!r} must give a number for every session.")
    return positions


def _require_stated_order(fit: Fit, sessions: pd.DataFrame) -> None:
    """Refuse labels that stand in the order of the alphabet only because nothing gave them another."""
    if getattr(fit.data.table["session"].dtype, "ordered", False) and isinstance(fit.data, Trials):
        return
    each = [list(own) for _, own in sessions["session"].astype(str).groupby(sessions["subject"], sort=False)]
    if all(own == sorted(own, key=natural_key) for own in each):
        for own in (own for own in each if not _is_numbered(own)):
            met = fit.data.in_input_order(fit.data.table)["session"].astype(str).unique().tolist()
            raise PuzzleboxError(
                f"The labels {listed(own)} do not say which session came first. If it is the order of your rows, "
                f"give order={met}. Or name a column of numbers, as in order='day'."
            )


def _is_numbered(labels: list[str]) -> bool:
    """By one number, or by dates that begin with the year. In 30-01 or 12302023 the order of the digits is not time."""
    if not counts_up(labels) or all(
        re.fullmatch(r"\D*(\w+_)?(19|20)\d\d\D?[01]\d\D?[0-3]\d.*", each) for each in labels
    ):
        return counts_up(labels)
    numbers = [{*field} for field in zip(*(re.findall(r"\d+", each) for each in labels), strict=False)]
    varying = [field for field in numbers if len(field) > 1]
    return len(varying) < 2 and all(len(number) < 4 for field in varying for number in field)

"""`drift`: whether fitted parameters change from session to session."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.fit_result import Fit
from puzzlebox.results.storage import as_html

_FEWEST_SESSIONS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Drift:
    """`table` has each parameter's mean `slope` per session, with a 95% interval, and `by_subject` each animal's.

    `p_value` is corrected for the number of parameters.
    """

    table: pd.DataFrame
    by_subject: pd.DataFrame
    verdict: str

    def __repr__(self) -> str:
        return f"{self.table.to_string(index=False)}\n{self.verdict}"

    def _repr_html_(self) -> str:
        return as_html([self.verdict], self.table)


def drift(fit: Fit, *, order: str | None = None) -> Drift:
    """The trend of each parameter over sessions, with subjects as the unit, from a fit by session.

    A subject's trend is the median slope between its pairs of sessions, which a runaway estimate cannot sway. Sessions
    are counted in their own order, unless the column `order` gives each a position, such as its day.
    """
    from scipy.stats import t, theilslopes

    if fit.options["by"] != "session" or not fit.names:
        raise PuzzleboxError('Drift needs parameters for each session. Fit a model that has some with by="session".')
    sessions = fit.parameters[fit.names].assign(_position=_positions(fit, order))
    slopes = {
        subject: [theilslopes(own[name], own["_position"]).slope for name in fit.names]
        for subject, own in sessions.dropna().groupby(fit.parameters["subject"], sort=False)
        if own["_position"].nunique() >= _FEWEST_SESSIONS
    }
    if not slopes:
        raise PuzzleboxError(f"Drift needs a subject with at least {_FEWEST_SESSIONS} fitted sessions.")
    each = pd.DataFrame.from_dict(slopes, orient="index", columns=fit.names).rename_axis("subject")
    slope, error, freedom = each.mean(), each.sem(), len(each) - 1
    margin = t.ppf(0.975, freedom) * error
    p_value = np.minimum(2 * t.sf((slope / error).abs().mask(slope == 0, 0), freedom) * len(fit.names), 1)
    columns = {"slope": slope, "lower": slope - margin, "upper": slope + margin, "p_value": p_value}
    table = pd.DataFrame(columns | {"n_subjects": len(each)}).rename_axis("parameter").reset_index()
    changes = [
        f"{row.parameter} {'rises' if row.slope > 0 else 'falls'} by {abs(row.slope):.2g}"
        for row in table[table["p_value"] < 0.05].itertuples()
    ]
    found = f"{'; '.join(changes)} per {order or 'session'}" if changes else "no parameter shows a clear trend"
    verdict = f"Across {len(each)} subjects, {found}." if freedom else "One subject gives slopes, but no test of them."
    return Drift(table, each, verdict)


def _positions(fit: Fit, order: str | None) -> pd.Series:
    if order is None:
        return fit.parameters.groupby("subject", sort=False).cumcount()
    table = fit.likelihood.record.table
    if order not in table:
        raise unknown_name("column", order, map(str, table.columns))
    positions = pd.to_numeric(
        table[order].iloc[fit.likelihood.record.session_starts[:-1]].astype(object), errors="coerce"
    )
    if positions.isna().any():
        raise PuzzleboxError(f"The column {order!r} must give a number for every session.")
    return positions.reset_index(drop=True)

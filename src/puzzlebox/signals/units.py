"""Each recorded unit: what it codes, with which sign, and how it treats good and bad news."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.signals.hypotheses import OUTCOME_ERRORS
from puzzlebox.signals.recordings import PerTrial
from puzzlebox.signals.regression.moments import Moments
from puzzlebox.signals.regression.surrogates import unit_p_values
from puzzlebox.signals.scores import LEVEL, Designs, Scores

ERROR, NEGATIVE = "the error", "its negative part"
_REVERSALS_TRIED, _SHARES_TRIED = 81, (0.0, 0.5, 1.0)


def coding(scores: Scores, designs: Designs, at_outcome: bool) -> pd.DataFrame:
    """A row for each unit and candidate, at the unit's strongest lag. A unit's error needs both halves, opposed."""
    from scipy.stats import false_discovery_control

    names, tables = list(designs), []
    for index, name in enumerate(names):
        p_values, (first, last) = scores.p_values[index], scores.slopes[:, index]
        sign = np.sign(last)
        if at_outcome and name in OUTCOME_ERRORS:
            reward = names.index("reward")
            opposed = (first * last < 0) & (first * scores.slopes[0, reward] > 0)
            p_values = np.where(opposed, np.maximum(p_values, scores.p_values[reward]), 1.0)
            sign = np.sign(first)
        place = (p_values.argmin(axis=0), np.arange(len(scores.units)))
        corrected = np.minimum(len(p_values) * p_values[place], 1.0)
        q_values = false_discovery_control(corrected)
        own = {"model": name, "lag": place[0], "slope": last[place], "p_value": corrected, "q_value": q_values}
        tables.append(
            scores.units.assign(**own, codes=np.where(q_values < LEVEL, np.nan_to_num(sign[place]), 0).astype(int))
        )
    return pd.concat(tables, ignore_index=True)


def shares(units: pd.DataFrame) -> pd.DataFrame:
    """For each candidate, how many of the units code it."""
    counts = units.groupby("model", sort=False)["codes"].agg(
        n_units="size", n_positive=lambda codes: (codes > 0).sum(), n_negative=lambda codes: (codes < 0).sum()
    )
    counts["n_coding"] = counts["n_positive"] + counts["n_negative"]
    return counts.assign(share=counts["n_coding"] / counts["n_units"]).reset_index()


def asymmetry(recordings: Sequence[Moments], given_reward: bool) -> pd.DataFrame:
    """For each unit, the slopes on positive and on negative errors, and a test of their difference."""
    terms, tables = [*["reward"] * given_reward, ERROR, NEGATIVE], []
    for one in recordings:
        own = one.at_each_lag(terms)
        positive, bend = own.slopes(-2)[0], own.slopes(-1)[0]
        columns = {"subject": one.subject, "unit": one.units, "n_trials": len(one.rows), "slope_positive": positive}
        columns |= {
            "slope_negative": positive + bend,
            "p_uncorrected": unit_p_values(*own.alone(-1), one.leverage)[0],
        }
        tables.append(columns)
    table = (
        pd.DataFrame(tables)
        .explode(["unit", "slope_positive", "slope_negative", "p_uncorrected"], ignore_index=True)
        .infer_objects()
    )
    table["p_value"] = np.minimum(len(table) * table["p_uncorrected"], 1.0)
    shallower = table["slope_negative"].abs() < table["slope_positive"].abs()
    return table.assign(weaker_for_negative=shallower & (table["p_value"] < LEVEL))


def reversals(recording: PerTrial, terms: Mapping[str, Floats], expected: Floats) -> pd.DataFrame:
    """Each unit's best two straight lines that meet at a response of 0, over the reward at the mean expectation.

    They meet at its reversal point, and its asymmetry is the upper one's share of both slopes. A unit may follow the
    learner's expectation wholly, by half or not at all.
    """
    rows = []
    for cohort in recording.cohorts(terms):
        own, y = expected[cohort.rows], recording.values[np.ix_(cohort.rows, cohort.channels)]
        shares = _SHARES_TRIED if recording.at == "outcome" else (1.0,)
        sizes = [terms[ERROR][cohort.rows] + (1 - share) * own + share * own.mean() for share in shares]
        tried = np.array([_two_lines(x.round(12), y) for x in sizes])
        found = tried[tried[:, 0].argmax(axis=0), 1:, np.arange(y.shape[1])]
        rows += [(cohort.subject, unit, *each) for unit, each in zip(cohort.units, found, strict=True)]
    return pd.DataFrame(rows, columns=["subject", "unit", "reversal_point", "asymmetry"])


def _two_lines(x: Floats, y: Floats) -> Floats:
    """For each unit the sum of squares explained, the point and the asymmetry.

    The last two are empty unless the lines run the same way and fit about as well as one sloping line does.
    """
    points = np.linspace(np.quantile(x, 0.02), np.quantile(x, 0.98), _REVERSALS_TRIED)
    sides = np.array([np.maximum(x - points[:, None], 0), np.minimum(x - points[:, None], 0)])
    slopes = (products := sides @ y) / ((sides**2).sum(axis=2, keepdims=True) + 1e-300)
    best, explained = (each := (slopes * products).sum(axis=0)).argmax(axis=0), each.max(axis=0)
    above, below = slopes[:, best, np.arange(y.shape[1])]
    line = (np.linalg.qr(np.column_stack([np.ones(len(x)), x]))[0].T @ y) ** 2
    noise = ((y**2).sum(axis=0) - line.sum(axis=0)) / len(x)
    # The best point may lie halfway between two that were tried.
    slack = 2 * noise + line[1] * ((points[1] - points[0]) / 2) ** 2 / (x.var() + 1e-300)
    crosses = (above * below > 0) & (explained > line.sum(axis=0) - slack) & (line[1] > 9 * noise)
    crosses &= (best > 0) & (best < len(points) - 1) & (len(np.unique(x)) > 2)
    return np.vstack([explained, np.where(crosses, [points[best], above / (above + below + 1e-300)], np.nan)])

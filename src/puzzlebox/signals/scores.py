"""Each candidate's held-out fit, slopes and tests, for the population and for every unit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.comparison.gaps import FEWEST_SUBJECTS, Gap
from puzzlebox.parallel.threads import across_cores
from puzzlebox.signals.hypotheses import VALUE
from puzzlebox.signals.regression.moments import FOLDS, Moments
from puzzlebox.signals.regression.surrogates import Evidence, unit_p_values

Designs = Mapping[str, tuple[str, ...]]  # the names of each candidate's terms, of which the last is tested

LEVEL = 0.05


class _Fitted(NamedTuple):
    """Some units' results. The last three axes are candidates, lags and units."""

    folds: Floats  # the held-out share of variance, whose mean over the first axis is that of the whole
    beyond: Floats  # what of that is added to reward's
    slopes: Floats  # on the first term, and on the last
    p_values: Floats
    products: Floats  # by block, in units of the noise
    opposing: Floats  # the same, turned so that each unit rises with reward, and counting as far as it responds to that


def _fitted(moments: Moments, designs: Designs, given_reward: bool, controls: Sequence[str] | None = None) -> _Fitted:
    """The candidates are rivals at one lag. At the others all are allowed for, so that none gains by what leaks in."""
    names = list(dict.fromkeys(["reward", *(term for terms in designs.values() for term in terms)]))
    whole, each = moments.at_each_lag(names, controls), []
    of_reward = whole.only([*([names.index(VALUE)] if VALUE in names else []), 0])  # value goes with reward too
    plain, (squares, products) = whole.only([0]).held_out(), (part.sum(axis=0) for part in of_reward.alone(-1))
    orientation = np.tanh(products / np.sqrt(squares[:, None] * whole.noise + 1e-300) / 3)
    for terms in designs.values():
        places = list(map(names.index, terms))
        own, beside_reward = whole.only(places), whole.only(list(dict.fromkeys([0, *places])))
        tested = own if not given_reward else of_reward if places == [0] else beside_reward
        squares, products = tested.alone(-1)
        scaled = products / np.sqrt(whole.noise) / np.where(own.scales[:, -1:] > 0, own.scales[:, -1:], np.inf)
        slopes = np.array([own.slopes(0), own.slopes(-1)] if len(terms) > 1 else [tested.slopes(-1)] * 2)
        p_values = unit_p_values(squares, products, moments.leverage)
        each.append((own.held_out(), beside_reward.held_out() - plain, slopes, p_values, scaled, scaled * orientation))
    folds, beyond, *others = (np.stack(part, axis=-3) for part in zip(*each, strict=True))
    variance = (whole.explained() + len(moments.rows) * whole.noise) / FOLDS
    return _Fitted(folds / variance, beyond / variance, *others)


@dataclass(frozen=True, eq=False)
class Scores:
    """`table` has a row for each lag and candidate. The arrays are candidates x lags, and then subjects or units."""

    table: pd.DataFrame
    subjects: list[object]
    by_subject: Floats  # the held-out share of variance
    clusters: Floats  # what of it is beyond reward, in each subject or, where they are few, each of their folds
    units: pd.DataFrame  # the subject, name and number of trials of each
    slopes: Floats  # on the first term, and on the last
    p_values: Floats


def scores_of(
    recordings: Sequence[Moments],
    designs: Designs,
    given_reward: bool,
    seed: int,
    controls: Sequence[str] | None = None,
    learners: int = 1,
) -> Scores:
    """Fit each unit alone, then average over a subject's units, then over subjects.

    The p-values allow for as many `learners` having been tried.
    """
    listed = [(each.subject, unit, len(each.rows)) for each in recordings for unit in each.units]
    units, lags = pd.DataFrame(listed, columns=["subject", "unit", "n_trials"]), recordings[0].lags
    owner, subjects = pd.factorize(units["subject"])
    counts, tests = dict(zip(subjects, np.bincount(owner), strict=True)), len(designs) * lags
    evidence, opposing, kept = Evidence(tests, len(units) > len(subjects)), Evidence(tests, False), []
    for one, found in zip(
        recordings, across_cores(lambda each: _fitted(each, designs, given_reward, controls), recordings), strict=True
    ):
        for total, products in ((evidence, found.products), (opposing, found.opposing)):
            total.add(products.reshape(len(products), tests, -1), one.block, one.leverage, 1 / counts[one.subject])
        kept.append(found[:4])
    folds, beyond, slopes, p_values = (np.concatenate(part, axis=-1) for part in zip(*kept, strict=True))

    def clustered(values: Floats) -> Floats:
        means = _means(values, owner)
        return means.mean(axis=0) if len(subjects) >= FEWEST_SUBJECTS else np.concatenate(means, axis=-1)

    clusters, added, tested = clustered(folds), clustered(beyond), evidence.p_values(seed)
    same_sign, any_sign, p_values = (np.minimum(learners * each, 1) for each in (*tested[:2], p_values))
    r_squared = clusters.mean(axis=-1)
    leader = np.take_along_axis(clusters, r_squared.argmax(axis=0)[None, :, None], axis=0)
    shortfall, gain = (mean_gap(each) for each in (leader - clusters, added))
    first, last = _means(_means(slopes, owner), np.zeros(len(subjects), int))[..., 0]
    with_reward = np.array([[len(names) > 1 or names == ("reward",)] for names in designs.values()])
    columns = {
        "model": np.repeat(list(designs), lags),
        "lag": np.tile(np.arange(lags), len(designs)),
        "r_squared": r_squared,
        "beyond_reward": gain.total,
        "beyond_reward_standard_error": gain.error,
        "p_value": np.fmin(same_sign, any_sign),
        "p_same_sign": same_sign,
        "p_any_sign": any_sign,
        "p_uncorrected": tested.uncorrected,
        "slope": last,
        "reward_slope": np.where(with_reward, first, np.nan),
        "z_against_reward": -opposing.z(),
        "gap_to_best": 0.0 - shortfall.total,
        "gap_standard_error": shortfall.error,
        "worse_than_best": shortfall.clear,
    }
    table = pd.DataFrame({name: np.ravel(column) for name, column in columns.items()})
    table = table.sort_values(["lag", "r_squared"], ascending=[True, False], ignore_index=True)
    return Scores(table, list(subjects), _means(folds.mean(axis=0), owner), added, units, slopes, p_values)


def mean_gap(differences: Floats) -> Gap:
    """Over the clusters along the last axis."""
    return Gap.of(np.moveaxis(differences, -1, 0) / differences.shape[-1], negligible=1e-9)


def _means(values: Floats, group: Integers) -> Floats:
    """Over the last axis within each group, passing over what is missing."""
    means = pd.DataFrame(values.reshape(-1, len(group)).T).groupby(group).mean()
    return means.to_numpy().T.reshape(*values.shape[:-1], -1)


def standard_errors_across(subjects: int) -> str:
    """What the standard errors of the gaps are taken across."""
    return "subjects" if subjects >= FEWEST_SUBJECTS else f"{FOLDS} stretches of each subject's trials"

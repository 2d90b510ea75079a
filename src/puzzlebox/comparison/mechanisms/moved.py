"""Which parameters a predictor moves, given that it may move any of them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.comparison.mechanisms.contrasts import STRONG
from puzzlebox.comparison.mechanisms.verdicts import EFFECT, NOT_SHOWN, PRESENT
from puzzlebox.data import Events, Trials
from puzzlebox.effects.formulas import columns_in, sides_of, terms_of
from puzzlebox.effects.predictors import predictors_for
from puzzlebox.inference.hierarchical.empirical_bayes import SOLUTIONS, empirical_bayes
from puzzlebox.inference.hierarchical.group_table import QUANTILES, GroupRows, Row
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.options import Fitting

_BEYOND_DOUBT = 8.0


def predictors_in(effects: Sequence[str], data: Trials | Events) -> list[str]:
    """Each is a formula, its right side, or the name of a column, which may have spaces in it."""
    return [sides_of(each)[1] if "~" in each else f"`{each}`" if each in data.table else each for each in effects]


def require_predictors(effects: Sequence[str], data: Trials | Events) -> list[str]:
    """The columns that they read. A mistake in them is refused now, and not after the work."""
    terms = [term for each in predictors_in(effects, data) for term in terms_of(each)]
    if isinstance(data, Trials):
        predictors_for(list(dict.fromkeys(terms)), data.table)
    return columns_in(terms)


def as_formulas(effects: Sequence[str], names: Sequence[str], data: Trials | Events) -> list[str]:
    """Predictors that stand alone go to the first parameter, and from there to all, as `adjust` has it."""
    formulas, alone = [each for each in effects if "~" in each], [each for each in effects if "~" not in each]
    if alone and formulas:
        return [" + ".join([formulas[0], *predictors_in(alone, data)]), *formulas[1:]]
    return formulas or [f"{name} ~ {' + '.join(predictors_in(alone, data))}" for name in names[: bool(alone)]]


def moved_parameters(likelihood: Likelihood, fitting: Fitting) -> pd.DataFrame:
    """For each parameter and term, the effect in own units, and its log evidence against the model that lacks only it.

    That is the ratio of the prior's density at 0 to the posterior's, after Savage and Dickey. It cannot see another
    parameter taking over far from the estimates, so a modest claim must also survive a fit without the effect. There
    each other effect is present at even odds, so that one which takes over must pay for being needed.
    """
    population, seed = fitting.population(likelihood), fitting.seed
    empirical, regressors = empirical_bayes(likelihood, population.regressors), population.regressors
    coefficients, vectors, log_evidence = empirical.group(seed)
    standard = np.random.default_rng(seed).normal(size=coefficients.shape)

    def effects(coefficients: Floats) -> list[tuple[Row, Row]]:
        """The draws of each on the link scale, and in own units."""
        rows = GroupRows(empirical.posterior, population, coefficients, vectors)
        return [(linked, own) for linked, own in pairwise(rows) if own.scale == "own" and own.term == linked.term]

    priors = [
        each.draws for each, _ in effects(regressors.coefficient_means + regressors.coefficient_spreads * standard)
    ]

    def ratios(found: list[tuple[Row, Row]]) -> Floats:
        at_zero = [_log_density_at_zero(each.draws.reshape(SOLUTIONS, -1)) for each, _ in found]
        return np.array([_log_density_at_zero(each[None]) for each in priors]) - at_zero

    rows, evidences = [], ratios(found := effects(coefficients))
    for place, ((_, own), evidence) in enumerate(zip(found, evidences, strict=True)):
        if STRONG < evidence < _BEYOND_DOUBT:
            shares = np.abs(np.tensordot(priors[place], standard, 1))
            spreads = np.where(shares == shares.max(), 1e-6, regressors.coefficient_spreads)
            without = empirical_bayes(likelihood, regressors._replace(coefficient_spreads=spreads))
            others, _, lacking = without.group(seed)
            spared = np.logaddexp(0, -evidences) - np.logaddexp(0, -ratios(effects(others)))
            gain = np.nansum(empirical.unit_evidence(seed)[1]) - np.nansum(without.unit_evidence(seed)[1])
            evidence = min(evidence, log_evidence - lacking + gain + np.delete(spared, place).sum())
        rows.append((own.parameter, own.term, evidence, *np.quantile(own.draws, QUANTILES)))
    table = pd.DataFrame(rows, columns=["parameter", "term", "log_evidence", "estimate", "lower", "upper"])
    verdicts = np.where(table["log_evidence"] > STRONG, PRESENT, NOT_SHOWN)
    return table.assign(mechanism=EFFECT, verdict=verdicts, if_absent=0.0, meaning="")


def _log_density_at_zero(draws: Floats) -> float:
    """Of an even mixture of normals, with a row of draws from each."""
    means, spreads = draws.mean(axis=1), draws.std(axis=1, ddof=1)
    return float(np.logaddexp.reduce(-((means / spreads) ** 2) / 2 - np.log(spreads)) - np.log(len(draws)))

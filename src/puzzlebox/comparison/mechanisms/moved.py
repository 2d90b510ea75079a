"""Which parameters a predictor moves, given that it may move any of them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.data import Events, Trials
from puzzlebox.effects.formulas import columns_in, sides_of, terms_of
from puzzlebox.effects.predictors import predictors_for
from puzzlebox.inference.hierarchical.empirical_bayes import SOLUTIONS, empirical_bayes
from puzzlebox.inference.hierarchical.group_table import QUANTILES, GroupRows
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.options import Fitting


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
    return formulas or [f"{names[0]} ~ {' + '.join(predictors_in(alone, data))}"] * bool(alone and names)


def moved_parameters(likelihood: Likelihood, fitting: Fitting) -> pd.DataFrame:
    """For each parameter and term, the effect in own units, and its log evidence against the model that lacks only it.

    That is the ratio of the prior's density at 0 to the posterior's, after Savage and Dickey.
    """
    population = fitting.population(likelihood)
    empirical, regressors = empirical_bayes(likelihood, population.regressors), population.regressors
    coefficients, vectors, _ = empirical.group(fitting.seed)
    standard = np.random.default_rng(fitting.seed).normal(size=coefficients.shape)
    expected = regressors.coefficient_means + regressors.coefficient_spreads * standard
    found, prior = (
        list(GroupRows(empirical.posterior, population, each, vectors)) for each in (coefficients, expected)
    )
    rows = []
    for linked, before, own in zip(found, prior, found[1:], strict=False):
        if own.scale == "own" and own.term == linked.term:
            evidence = _log_density_at_zero(before.draws[None]) - _log_density_at_zero(
                linked.draws.reshape(SOLUTIONS, -1)
            )
            rows.append((own.parameter, own.term, evidence, *np.quantile(own.draws, QUANTILES)))
    return pd.DataFrame(rows, columns=["parameter", "term", "log_evidence", "estimate", "lower", "upper"])


def _log_density_at_zero(draws: Floats) -> float:
    """Of an even mixture of normals, with a row of draws from each."""
    means, spreads = draws.mean(axis=1), draws.std(axis=1, ddof=1)
    return float(np.logaddexp.reduce(-((means / spreads) ** 2) / 2 - np.log(spreads)) - np.log(len(draws)))

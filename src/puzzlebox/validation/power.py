"""The chance that a planned study detects an effect."""

from collections.abc import Iterator, Mapping
from math import isfinite
from numbers import Real

import numpy as np
import pandas as pd

from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.hierarchical.empirical_bayes import empirical_bayes
from puzzlebox.inference.hierarchical.population import Population
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.parallel.checkpoints import Arrays
from puzzlebox.parallel.pieces import spread
from puzzlebox.validation.planned_study import BETWEEN_SESSIONS, BETWEEN_SUBJECTS, PlannedStudy

Piece = tuple[Likelihood, Population, int]


def detection_rates(
    study: PlannedStudy, effect: Mapping[str, float], within: bool, studies: int, seed: int
) -> pd.DataFrame:
    """For each effect, the share of simulated studies whose 95% interval, by empirical Bayes, leaves out 0."""
    from scipy.stats import binomtest

    for name, size in effect.items():
        if name not in study.space.names:
            raise unknown_name("free parameter", name, study.space.names)
        if not (isinstance(size, Real) and isfinite(size)):
            raise PuzzleboxError(
                f"The effect on {name} must be a number, a difference on the link scale, not {size!r}."
            )
    if study.subjects < 4:
        raise PuzzleboxError("A study of an effect needs at least 4 subjects.")
    pieces = list(_studies(study, effect, within, studies, seed))
    results = spread("Simulating studies", _intervals, pieces, lambda p: (p[0].content(), tuple(p[1].regressors), p[2]))
    estimate, lower, upper = np.moveaxis(np.array(results), 1, 0)
    sizes = np.array(list(effect.values()), float)
    detected = (((lower > 0) & (sizes >= 0)) | ((upper < 0) & (sizes <= 0))).sum(axis=0)
    ends = np.array([binomtest(count, studies).proportion_ci(method="wilson") for count in detected.tolist()])
    design = {
        "design": "within subjects" if within else "two groups",
        "subjects": study.subjects,
        "trials": study.trials,
    }
    rates = {"power": detected / studies, "power_lower": ends[:, 0], "power_upper": ends[:, 1]}
    found = {"mean_estimate": estimate.mean(axis=0), "coverage": ((lower < sizes) & (sizes < upper)).mean(axis=0)}
    return pd.DataFrame({"parameter": list(effect), "effect": sizes, **design, "studies": studies, **rates, **found})


def _studies(study: PlannedStudy, effect: Mapping[str, float], within: bool, count: int, seed: int) -> Iterator[Piece]:
    sessions, likelihood = 2 if within else 1, None
    shift = np.array([float(effect.get(name, 0)) for name in study.space.names])
    treated = np.arange(study.subjects * sessions) % 2
    for number in range(count):
        generator = np.random.default_rng(own_seed := (seed, 1 << 16, number))
        linked = np.repeat(study.centres + study.scatter(generator, study.subjects, BETWEEN_SUBJECTS), sessions, axis=0)
        linked += np.outer(treated - 0.5, shift) + within * study.scatter(generator, len(linked), BETWEEN_SESSIONS)
        data = study.simulate(linked, own_seed, sessions)
        likelihood = (likelihood or Likelihood.of(study.simulator.model, data, "session").but(space=study.space)).on(
            data
        )
        likelihood.record.table["treated"] = np.repeat(treated, np.diff(likelihood.record.session_starts))
        yield likelihood.trimmed(), Population.of(likelihood, [f"{name} ~ treated" for name in effect]), number


def _intervals(piece: Piece) -> Arrays:
    likelihood, population, seed = piece
    fitted = empirical_bayes(likelihood, population.regressors)
    coefficients = fitted.group(seed)[0] * fitted.posterior.unit[:, None]
    draws = np.column_stack([coefficients[:, effect.parameter, effect.term] for effect in population.effects])
    return tuple(np.quantile(draws, (0.5, 0.025, 0.975), axis=0))

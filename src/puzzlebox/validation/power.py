"""The chance that a planned study detects an effect."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.hierarchical.empirical_bayes import empirical_bayes
from puzzlebox.inference.hierarchical.group_table import QUANTILES, GroupRows
from puzzlebox.inference.hierarchical.population import Population
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.options import Fitting
from puzzlebox.parallel.checkpoints import Arrays
from puzzlebox.parallel.pieces import spread
from puzzlebox.simulation.simulating import simulate
from puzzlebox.validation.planned_study import BETWEEN_SESSIONS, BETWEEN_SUBJECTS, PlannedStudy

Piece = tuple[Likelihood, Population, list[str], int]


def detection_rates(
    study: PlannedStudy, effect: Mapping[str, float], within: bool | float, studies: int, fitting: Fitting
) -> pd.DataFrame:
    """For each effect, the share of simulated studies whose 95% interval, by empirical Bayes, leaves out 0.

    `within` is whether each subject has a session in each condition, or else the share of trials that are treated.
    """
    from scipy.stats import binomtest

    for name, size in effect.items():
        if name not in study.space.names:
            raise unknown_name("free parameter", name, study.space.names)
        if not (isinstance(size, Real) and isfinite(size)):
            raise PuzzleboxError(
                f"The effect on {name} must be a number, a difference on the link scale, not {size!r}."
            )
    if not (isinstance(within, bool) or 0 < within < 1):
        raise PuzzleboxError(f"The share of treated trials must lie between 0 and 1, not {within!r}.")
    if study.subjects < 4:
        raise PuzzleboxError("A study of an effect needs at least 4 subjects.")
    pieces = list(_studies(study, effect, within, studies, fitting))
    results = spread(
        "Simulating studies", _intervals, pieces, lambda p: (p[0].content(), tuple(p[1].regressors), p[2:])
    )
    estimate, lower, upper = np.moveaxis(np.array(results), 1, 0)
    sizes = np.array(list(effect.values()), float)
    detected = (((lower > 0) & (sizes >= 0)) | ((upper < 0) & (sizes <= 0))).sum(axis=0)
    ends = np.array([binomtest(count, studies).proportion_ci(method="wilson") for count in detected.tolist()])
    design = {
        "design": f"{within:.0%} of trials"
        if not isinstance(within, bool)
        else "within subjects"
        if within
        else "two groups",
        "subjects": study.subjects,
        "trials": study.trials,
    }
    rates = {"power": detected / studies, "power_lower": ends[:, 0], "power_upper": ends[:, 1]}
    found = {"mean_estimate": estimate.mean(axis=0), "coverage": ((lower < sizes) & (sizes < upper)).mean(axis=0)}
    return pd.DataFrame({"parameter": list(effect), "effect": sizes, **design, "studies": studies, **rates, **found})


def _studies(
    study: PlannedStudy, effect: Mapping[str, float], within: bool | float, count: int, fitting: Fitting
) -> Iterator[Piece]:
    formulas, likelihood = [f"{name} ~ treated" for name in effect], None
    fitting = replace(fitting, method="em", by="session", effect=formulas)
    for number in range(count):
        seed = (fitting.seed, 1 << 16, number)
        data = (
            _with_sessions_treated(study, effect, within, seed)
            if isinstance(within, bool)
            else _with_trials_treated(study, effect, within, seed)
        )
        if likelihood is None or not isinstance(within, bool):
            likelihood = fitting.prepared(Likelihood.of(study.simulator.model, data, "session").but(space=study.space))
        else:
            likelihood = likelihood.on(data)
        yield likelihood.trimmed(), fitting.population(likelihood), list(effect), number


def _with_sessions_treated(
    study: PlannedStudy, effect: Mapping[str, float], within: bool, seed: tuple[int, ...]
) -> Trials | Events:
    sessions, generator = 2 if within else 1, np.random.default_rng(seed)
    shift, treated = (
        [float(effect.get(name, 0)) for name in study.space.names],
        np.arange(study.subjects * sessions) % 2,
    )
    linked = np.repeat(study.centres + study.scatter(generator, study.subjects, BETWEEN_SUBJECTS), sessions, axis=0)
    linked += np.outer(treated - 0.5, shift) + within * study.scatter(generator, len(linked), BETWEEN_SESSIONS)
    return study.simulate(linked, seed, sessions, treated)


def _with_trials_treated(
    study: PlannedStudy, effect: Mapping[str, float], share: float, seed: tuple[int, ...]
) -> Trials | Events:
    generator, space, task = np.random.default_rng(seed), study.space, study.simulator.task
    linked = study.centres + study.scatter(generator, study.subjects, BETWEEN_SUBJECTS)
    own_sizes = study.scatter(generator, study.subjects, BETWEEN_SESSIONS).T
    given: dict[str, Any] = space.fixed | dict(zip(space.names, space.from_link(linked).T, strict=True))
    given |= {f"{name}:treated": size + own_sizes[space.names.index(name)] for name, size in effect.items()}
    table = simulate(
        study.simulator.model,
        task,
        given,
        subjects=study.subjects,
        trials=study.trials,
        seed=int(generator.integers(1 << 62)),
        columns={"treated": share},
        effect=[f"{name} ~ treated" for name in effect],
    )
    return study.read(table)


def _intervals(piece: Piece) -> Arrays:
    likelihood, population, names, seed = piece
    fitted = empirical_bayes(likelihood, population.regressors)
    rows = GroupRows(fitted.posterior, population, *fitted.group(seed)[:2])
    draws = {row.parameter: row.draws for row in rows if row.term == "treated" and row.scale != "own"}
    return tuple(np.quantile([draws[name] for name in names], QUANTILES, axis=1))

"""Group fits, by empirical Bayes or by sampling, and their tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.core.parameter import from_link
from puzzlebox.core.record import Floats
from puzzlebox.core.space import Entry
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.hierarchical.empirical_bayes import (
    EmpiricalBayes,
    empirical_bayes,
    importance_sample,
    log_normal,
)
from puzzlebox.inference.hierarchical.population import Effect, Population
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import Estimates, without_influence
from puzzlebox.inference.optimize.objective import Posterior
from puzzlebox.inference.parameter_table import parameter_table
from puzzlebox.inference.units import By

_QUANTILES = (0.5, 0.025, 0.975)
_LOO_DRAWS, _LOO_POINTS = 1000, 500


@dataclass(frozen=True)
class GroupFit:
    """What a group method adds to a fit."""

    parameters: pd.DataFrame
    group: pd.DataFrame
    unit_evidence: Floats  # adds up to the integrated log evidence: each unit has an even share of the group's cost
    notes: tuple[str, ...]
    draws: dict[str, Floats] | None = None  # chains x draws (x units), by name
    chains: Any = None
    population: Population | None = None


def fit_group(
    likelihood: Likelihood, by: By, effects: Sequence[str], seed: int, sampling: tuple[int, int] | None
) -> GroupFit:
    """Empirical Bayes or, given the number of chains and the most draws of each, the full posterior."""
    if not likelihood.space.free:
        raise PuzzleboxError(f"{likelihood.model.name} has no free parameters, so there is no group to estimate.")
    population = Population.of(likelihood, effects)
    empirical = empirical_bayes(likelihood, population.regressors)
    coefficients, spreads, log_evidence = empirical.group(seed)
    each, correction = empirical.unit_evidence(seed)
    usable = np.isfinite(each)
    evidence = each + (log_evidence + correction[usable].sum() - each[usable].sum()) / max(usable.sum(), 1)
    notes = _notes(population, by)
    if sampling is None:
        terms = _terms(empirical.posterior, population, by, coefficients, spreads)
        table = parameter_table(likelihood, by, empirical.estimates())
        return GroupFit(table, pd.DataFrame([_summarised(*term) for term in terms]), evidence, notes)
    if not usable.all():
        raise PuzzleboxError("The likelihood is not a number for some units. Fit by mle to see which, and drop them.")
    return replace(_sampled(empirical, population, by, seed, *sampling, notes), unit_evidence=evidence)


def _notes(population: Population, by: By) -> tuple[str, ...]:
    subject = population.regressors.subject
    if population.nested:
        return (f"The {len(subject):,} sessions are nested within {subject[-1] + 1:,} subjects.",)
    if subject[-1] == 0:
        described = "this subject's sessions" if len(subject) > 1 else "one unit, so its spread is only the prior's"
        return (f"The group is {described}. It says nothing about other subjects.",)
    return ()


def _terms(
    posterior: Posterior, population: Population, by: By, coefficients: Floats, spreads: Floats
) -> Iterator[tuple[str, str, str, Floats]]:
    """Each row of the group's table: the parameter, the term, its scale and its draws."""
    for index, entry in enumerate(posterior.entries):
        unit, link = posterior.unit[index], entry.link
        linked, spread = unit * coefficients[..., index, :], unit * spreads[..., index, :]
        effects = [effect for effect in population.effects if effect.parameter == index]
        yield entry.name, "mean", "own", from_link(linked[..., 0], entry.low, entry.high)
        yield entry.name, "sd", link, spread[..., int(population.nested)]
        if population.nested:
            yield entry.name, "sd between sessions", link, spread[..., 0]
        reference = linked[..., 0] + sum(linked[..., effect.term] * effect.at_reference for effect in effects)
        for effect in effects:
            yield entry.name, effect.name, link, linked[..., effect.term] / effect.unit
            yield entry.name, effect.name, "own", _in_own_units(effect, effects, entry, reference, linked)
            if effect.varying_term:
                yield entry.name, f"sd of {effect.name}", link, spread[..., 1 + effect.varying_term] / effect.unit


def _in_own_units(effect: Effect, effects: list[Effect], entry: Entry, reference: Floats, linked: Floats) -> Floats:
    """A level's difference from the reference, a number's slope, or an interaction's difference of those."""
    alone = {each.name: each for each in effects}
    kinds = {part: alone.get(part, effect) for part in sorted(effect.parts)}
    steps = {part: 1.0 if kind.is_level else 1e-4 * kind.unit for part, kind in kinds.items()}
    difference = np.zeros_like(reference)
    for moved in (set(parts) for count in range(len(steps) + 1) for parts in combinations(steps, count)):
        shifts = (
            linked[..., each.term] / each.unit * prod(steps[part] for part in each.parts)
            for each in effects
            if each.parts <= moved
        )
        difference += (-1) ** (len(steps) - len(moved)) * from_link(reference + sum(shifts), entry.low, entry.high)
    return difference / prod(steps.values())


def _summarised(parameter: str, term: str, scale: str, draws: Floats) -> dict[str, Any]:
    estimate, lower, upper = np.quantile(draws, _QUANTILES)
    return {"parameter": parameter, "term": term, "scale": scale, "estimate": estimate, "lower": lower, "upper": upper}


def _sampled(
    empirical: EmpiricalBayes,
    population: Population,
    by: By,
    seed: int,
    chains: int,
    max_draws: int,
    notes: tuple[str, ...],
) -> GroupFit:
    from puzzlebox.inference.hierarchical.mcmc import LEAST_ESS, WORST_R_HAT, diagnose, sample

    posterior, run = empirical.posterior, sample(empirical, chains, max_draws, seed)
    likelihood, names = posterior.likelihood, posterior.likelihood.space.names
    terms = list(_terms(posterior, population, by, run.draws["coefficients"], run.draws["spreads"]))
    r_hat, ess = diagnose(np.stack([draws for *_, draws in terms], axis=-1))
    group = pd.DataFrame([_summarised(*term) for term in terms]).assign(ess_bulk=ess, r_hat=r_hat)

    points = np.quantile(run.draws["points"], _QUANTILES, axis=(0, 1))
    values, lower, upper = posterior.to_values(points)
    means, spreads = (np.median(draws, axis=0) for draws in _unit_priors(population, run.draws))
    poor: Any = ~((run.r_hat["points"] < WORST_R_HAT) & (run.ess["points"] > LEAST_ESS))
    log_prior = log_normal(points[0] * posterior.unit, means * posterior.unit, spreads * posterior.unit)
    flat = without_influence(likelihood, values, lower, upper)
    estimates = Estimates(
        likelihood(values)[:, 0], log_prior, ~poor.any(axis=1), values, lower, upper, np.zeros_like(flat), flat
    )
    table = parameter_table(likelihood, by, estimates, unconverged=poor)
    table = table.assign(ess_bulk=run.ess["points"].min(axis=1), r_hat=run.r_hat["points"].max(axis=1))

    doubtful = group[~((group["r_hat"] < WORST_R_HAT) & (group["ess_bulk"] > LEAST_ESS))]
    distrust = [f"the {term} of {name}" for name, term in zip(doubtful["parameter"], doubtful["term"], strict=True)]
    distrust += [f"{name} in {count} units" for name, count in zip(names, poor.sum(axis=0), strict=True) if count]
    size = f"{chains} chains of {run.draws['points'].shape[1]:,} draws"
    verdict = (
        f"Sampling stopped at its budget, {size}. Distrust {', '.join(dict.fromkeys(distrust))}, or raise --max-draws."
        if distrust
        else f"With {size}, every parameter has R-hat under {WORST_R_HAT} and bulk ESS over {LEAST_ESS}."
    )
    own_units = posterior.to_values(run.draws["points"])
    draws = {name: own_units[..., index] for index, name in enumerate(names)}
    draws |= {
        f"{name} {term}" + (" (own)" if scale == "own" and term != "mean" else ""): d for name, term, scale, d in terms
    }
    return GroupFit(table, group, np.zeros(0), (*notes, verdict), draws, run, population)


def _unit_priors(population: Population, draws: dict[str, Floats]) -> tuple[Floats, Floats]:
    """For some evenly spaced draws, each unit's expected point and the spread around it."""
    chains, length = draws["points"].shape[:2]
    kept = np.linspace(0, chains * length - 1, min(_LOO_DRAWS, chains * length)).astype(int)
    names, regressors = ("coefficients", "spreads", "deviations"), population.regressors
    coefficients, spreads, deviations = (draws[name][np.unravel_index(kept, (chains, length))] for name in names)
    own = (spreads[:, None, :, 1:] * deviations)[:, regressors.subject]
    means = np.einsum("upt,dpt->dup", regressors.predictors, coefficients) + (regressors.varying * own).sum(axis=3)
    return means, spreads[:, None, :, 0]


def leave_one_out(likelihood: Likelihood, fitted: GroupFit, seed: int) -> tuple[Floats, Floats]:
    """PSIS-LOO with whole units left out: each unit's expected log density, and its Pareto k.

    A unit's own parameters are integrated out first. Leaving out single trials would not test prediction, since later
    trials are computed from them.
    """
    from arviz_stats.base import array_stats

    assert fitted.population is not None
    points = fitted.chains.draws["points"].reshape(-1, len(likelihood.units), len(likelihood.space.free))
    centred = points - points.mean(axis=0)
    covariance = 1.5 * np.einsum("dui,duj->uij", centred, centred) / len(points) + 1e-12 * np.eye(points.shape[2])
    tried, log_weights = importance_sample(Posterior(likelihood), points.mean(axis=0), covariance, _LOO_POINTS, seed)
    means, spreads = _unit_priors(fitted.population, fitted.chains.draws)
    precision, marginal = spreads[:, 0] ** -2, np.empty((points.shape[1], 1, len(means)))
    for unit in range(points.shape[1]):
        here, mean = tried[:, unit], means[:, unit]
        joint = (mean * precision) @ here.T - precision @ here.T**2 / 2 + log_weights[:, unit]
        top = joint.max(axis=1)
        marginal[unit, 0] = (
            top + np.log(np.exp(joint - top[:, None]).sum(axis=1)) + log_normal(0 * mean, mean, spreads[:, 0])
        )
    density, pareto_k, _ = array_stats.loo(marginal)
    return density, pareto_k

"""Group fits, by empirical Bayes or by sampling, and their tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from puzzlebox.arrays import Flags, Floats
from puzzlebox.core.parameter import from_link
from puzzlebox.core.space import Entry
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.hierarchical.empirical_bayes import MANY_UNITS, EmpiricalBayes, empirical_bayes, shrunken
from puzzlebox.inference.hierarchical.importance import log_normal
from puzzlebox.inference.hierarchical.population import Effect, Population
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import Estimates
from puzzlebox.inference.optimize.objective import Posterior
from puzzlebox.results import Note
from puzzlebox.results.fit_tables import Draws

if TYPE_CHECKING:
    from puzzlebox.inference.hierarchical.mcmc import Chains

_QUANTILES = (0.5, 0.025, 0.975)


@dataclass(frozen=True)
class GroupFit:
    """What a group method adds to a fit."""

    estimates: Estimates
    table: pd.DataFrame
    unit_evidence: Floats  # adds up to the integrated log evidence: each unit has an even share of the group's cost
    notes: tuple[Note, ...]
    chains: "Chains | None" = None  # and what follows, for `bayes`
    draws: Draws | None = None
    unconverged: Flags | None = None  # units x parameters
    diagnostics: dict[str, Floats] = field(default_factory=dict)  # of each unit


class _Term(NamedTuple):
    """A row of the group's table."""

    parameter: str
    term: str
    scale: str
    draws: Floats


def fit_group(likelihood: Likelihood, effects: Sequence[str], seed: int, sampling: tuple[int, int] | None) -> GroupFit:
    """Empirical Bayes or, given the number of chains and the most draws of each, the full posterior."""
    population = Population.of(likelihood, effects)
    try:
        empirical = empirical_bayes(likelihood, population.regressors)
        coefficients, spreads, log_evidence = empirical.group(seed)
        each, correction = empirical.unit_evidence(seed)
    except np.linalg.LinAlgError as error:
        raise PuzzleboxError(
            f"The group fit of {likelihood.model.name} broke down, as the likelihood is far steeper in some "
            "parameters than in others. Fit by map to see which of them the data can identify, and fix the rest."
        ) from error
    if not (usable := np.isfinite(each)).all() and (sampling or not usable.any()):
        raise PuzzleboxError("The likelihood is not a number for some units. Fit by mle to see which, and drop them.")
    evidence = each + (log_evidence + correction[usable].sum() - each[usable].sum()) / usable.sum()
    estimates, terms = empirical.estimates(), list(_terms(empirical.posterior, population, coefficients, spreads))
    fitted = GroupFit(estimates, _table(terms), np.where(usable, evidence, np.nan), _notes(population, usable))
    if sampling:
        fitted = _sampled(fitted, empirical, population, seed, *sampling)
    elif not empirical.converged:
        text = "The group's estimates had not settled when empirical Bayes stopped. Distrust them, or use bayes."
        fitted = replace(fitted, notes=(*fitted.notes, Note(text, "doubt", "convergence")))
    weak = estimates.unidentified.mean(axis=0) >= MANY_UNITS
    if not sampling and (names := np.array(likelihood.space.names)[weak & ~estimates.flat.all(axis=0)]).size:
        text = (
            f"Many units' data hardly bear on {', '.join(names)}, so em's intervals may be far too narrow. Use bayes."
        )
        fitted = replace(fitted, notes=(*fitted.notes, Note(text, "doubt", "approximation")))
    flat = np.array(likelihood.space.names)[fitted.estimates.flat.all(axis=0)]
    fitted.table.loc[fitted.table["parameter"].isin(flat), ["estimate", "lower", "upper"]] = np.nan
    return fitted


def _notes(population: Population, usable: Flags) -> tuple[Note, ...]:
    subject, notes = population.regressors.subject, []
    if population.nested:
        text = f"The {len(subject):,} sessions are nested within {subject[-1] + 1:,} subjects."
        notes.append(Note(text, "method", "group"))
    elif subject[-1] == 0:
        described = "this subject's sessions" if len(subject) > 1 else "one unit, so its spread is only the prior's"
        notes.append(Note(f"The group is {described}. It says nothing about other subjects.", "doubt", "group"))
    if not usable.all():
        notes.append(Note(f"The group is that of the {usable.sum():,} units that did not fail.", "doubt", "group"))
    return tuple(notes)


def _terms(posterior: Posterior, population: Population, coefficients: Floats, spreads: Floats) -> Iterator[_Term]:
    for index, entry in enumerate(posterior.entries):
        unit, link = posterior.unit[index], entry.link
        linked, spread = unit * coefficients[..., index, :], unit * spreads[..., index, :]
        effects = [effect for effect in population.effects if effect.parameter == index]
        yield _Term(entry.name, "mean", "own", from_link(linked[..., 0], entry.low, entry.high))
        yield _Term(entry.name, "sd", link, spread[..., int(population.nested)])
        if population.nested:
            yield _Term(entry.name, "sd between sessions", link, spread[..., 0])
        reference = linked[..., 0] + sum(linked[..., effect.term] * effect.at_reference for effect in effects)
        for effect in effects:
            yield _Term(entry.name, effect.name, link, linked[..., effect.term] / effect.unit)
            yield _Term(entry.name, effect.name, "own", _in_own_units(effect, effects, entry, reference, linked))
            if effect.varying_term:
                yield _Term(
                    entry.name, f"sd of {effect.name}", link, spread[..., 1 + effect.varying_term] / effect.unit
                )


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


def _table(terms: Sequence[_Term]) -> pd.DataFrame:
    rows = [(*term[:3], *np.quantile(term.draws, _QUANTILES)) for term in terms]
    return pd.DataFrame(rows, columns=["parameter", "term", "scale", "estimate", "lower", "upper"])


def _sampled(
    start: GroupFit, empirical: EmpiricalBayes, population: Population, seed: int, chains: int, max_draws: int
) -> GroupFit:
    from puzzlebox.inference.hierarchical.mcmc import LEAST_ESS, WORST_R_HAT, diagnose, sample

    posterior, run = empirical.posterior, sample(empirical, chains, max_draws, seed)
    names, unit = posterior.likelihood.space.names, posterior.unit
    terms = list(_terms(posterior, population, run.draws["coefficients"], run.draws["spreads"]))
    r_hat, ess = diagnose(np.stack([term.draws for term in terms], axis=-1))
    table = _table(terms).assign(ess_bulk=ess, r_hat=r_hat)

    points = np.quantile(run.draws["points"], _QUANTILES, axis=(0, 1))
    means, spreads = (np.median(draws, axis=0) for draws in run.units_with_priors()[1:])
    poor = ~((run.r_hat["points"] < WORST_R_HAT) & (run.ess["points"] > LEAST_ESS))
    estimates = shrunken(
        posterior,
        points,
        log_normal(points[0] * unit, means * unit, spreads * unit),
        np.count_nonzero(poor, axis=1) == 0,
    )

    doubtful = table[~((r_hat < WORST_R_HAT) & (ess > LEAST_ESS))]
    distrust = [f"the {term} of {name}" for name, term in zip(doubtful["parameter"], doubtful["term"], strict=True)]
    distrust += [f"{name} in {count} units" for name, count in zip(names, poor.sum(axis=0), strict=True) if count]
    size = f"{chains} chains of {run.draws['points'].shape[1]:,} draws"
    verdict = (
        f"Sampling stopped at its budget, {size}. Distrust {', '.join(dict.fromkeys(distrust))}, or raise --max-draws."
        if distrust
        else f"With {size}, every parameter has R-hat under {WORST_R_HAT} and bulk ESS over {LEAST_ESS}."
    )
    draws = dict(zip(names, np.moveaxis(posterior.to_values(run.draws["points"]), -1, 0), strict=True))
    draws |= {f"{t.parameter} {t.term}" + " (own)" * (t.scale == "own" and t.term != "mean"): t.draws for t in terms}
    notes = (*start.notes, Note(verdict, "doubt" if distrust else "method", "convergence"))
    diagnostics = {"ess_bulk": run.ess["points"].min(axis=1), "r_hat": run.r_hat["points"].max(axis=1)}
    return GroupFit(estimates, table, start.unit_evidence, notes, run, draws, poor, diagnostics)

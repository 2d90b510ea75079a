"""Group fits, by empirical Bayes or by sampling, and their tables."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from puzzlebox.arrays import Flags, Floats
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.hierarchical.empirical_bayes import MANY_UNITS, EmpiricalBayes, empirical_bayes, shrunken
from puzzlebox.inference.hierarchical.group_table import QUANTILES, GroupRows, table_of
from puzzlebox.inference.hierarchical.importance import log_normal
from puzzlebox.inference.hierarchical.population import Population
from puzzlebox.inference.hierarchical.scoring import LONG_UNIT, scored_group
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import Estimates
from puzzlebox.results import Note
from puzzlebox.results.fit_tables import Draws

if TYPE_CHECKING:
    from puzzlebox.inference.hierarchical.mcmc import Chains

_MANY_PARAMETERS = 10  # beyond which, in long units, Fisher scoring takes the place of Hessians by differences
_SHORT_RUN = (2, 400)  # chains and draws
_MOST_WORK_TO_CORRECT = 1.5e6  # rows x parameters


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
    diagnostics: dict[str, Floats] = field(default_factory=dict)  # further columns for the units


def fit_group(
    likelihood: Likelihood, population: Population, seed: int, sampling: tuple[int, int] | None, intervals: bool
) -> GroupFit:
    """Empirical Bayes or, given the number of chains and the most draws of each, the full posterior."""
    try:
        regressors, long = population.regressors, likelihood.units.lengths.mean() > LONG_UNIT
        plain = not (population.effects or regressors.nested or len(regressors.covariances.correlated))
        scored = plain and long and likelihood.model.smooth and len(likelihood.space.free) > _MANY_PARAMETERS
        empirical = scored_group(likelihood, seed).empirical if scored else empirical_bayes(likelihood, regressors)
        coefficients, vectors, log_evidence = empirical.group(seed)
        each, correction = empirical.unit_evidence(seed)
    except np.linalg.LinAlgError as error:
        raise PuzzleboxError(
            f"The group fit of {likelihood.model.name} broke down, as the likelihood is far steeper in some "
            "parameters than in others. Fit by map to see which of them the data can identify, and fix the rest."
        ) from error
    if not (usable := np.isfinite(each)).all() and (sampling or not usable.any()):
        raise PuzzleboxError("The likelihood is not a number for some units. Fit by mle to see which, and drop them.")
    evidence = each + (log_evidence + correction[usable].sum() - each[usable].sum()) / usable.sum()
    estimates, terms = empirical.estimates(), list(GroupRows(empirical.posterior, population, coefficients, vectors))
    fitted = GroupFit(estimates, table_of(terms), np.where(usable, evidence, np.nan), _notes(population, usable))
    if sampling:
        fitted = _sampled(fitted, empirical, population, seed, *sampling)
    elif not empirical.converged:
        text = "The group's estimates had not settled when empirical Bayes stopped. Distrust them, or use bayes."
        fitted = replace(fitted, notes=(*fitted.notes, Note(text, "doubt", "convergence")))
    weak = (estimates.unidentified.mean(axis=0) >= MANY_UNITS) & ~estimates.flat.all(axis=0)
    if not sampling and weak.any():
        affordable = intervals and usable.all() and likelihood.units.lengths.sum() * len(weak) < _MOST_WORK_TO_CORRECT
        text = f"Many units' data hardly bear on {', '.join(np.array(likelihood.space.names)[weak])}, so "
        if affordable:
            exact = _sampled(fitted, empirical, population, seed, *_SHORT_RUN)
            corrected = exact.estimates._replace(converged=estimates.converged, unidentified=estimates.unidentified)
            fitted = replace(fitted, estimates=corrected, table=exact.table[fitted.table.columns])
            text += "the estimates come from a short run of the sampler. For numbers to publish, use bayes."
        else:
            text += "em's intervals may be far too narrow. Use bayes."
        fitted = replace(
            fitted, notes=(*fitted.notes, Note(text, "doubt", "short run" if affordable else "approximation"))
        )
    flat = np.array(likelihood.space.names)[fitted.estimates.flat.all(axis=0)]
    unknown = fitted.table["parameter"].isin(flat) | fitted.table["term"].str.removeprefix("correlation with ").isin(
        flat
    )
    fitted.table.loc[unknown, ["estimate", "lower", "upper"]] = np.nan
    return _with_reliabilities(fitted) if population.regressors.nested else fitted


def _with_reliabilities(fitted: GroupFit) -> GroupFit:
    """Beside each session's estimates too, which is where people would otherwise compute one of their own."""
    rows = fitted.table[fitted.table["term"] == "reliability"]
    listed = ", ".join(
        f"{row.parameter} {row.estimate:.2f} ({row.lower:.2f} to {row.upper:.2f})" for row in rows.itertuples()
    )
    text = (
        f"Reliability between sessions: {listed}. Do not correlate the sessions' estimates instead: they are shrunk "
        "towards each subject's mean, and so agree even where the sessions do not."
    )
    columns = {f"{name}_reliability": value for name, value in zip(rows["parameter"], rows["estimate"], strict=True)}
    return replace(
        fitted, notes=(Note(text, "method", "reliability"), *fitted.notes), diagnostics=fitted.diagnostics | columns
    )


def _notes(population: Population, usable: Flags) -> tuple[Note, ...]:
    subject, notes = population.regressors.subject, []
    if population.regressors.nested:
        text = f"The {len(subject):,} sessions are nested within {subject[-1] + 1:,} subjects."
        notes.append(Note(text, "method", "group"))
    elif subject[-1] == 0:
        described = "this subject's sessions" if len(subject) > 1 else "one unit, so its spread is only the prior's"
        notes.append(Note(f"The group is {described}. It says nothing about other subjects.", "doubt", "group"))
    if not usable.all():
        notes.append(Note(f"The group is that of the {usable.sum():,} units that did not fail.", "doubt", "group"))
    return tuple(notes)


def _sampled(
    start: GroupFit, empirical: EmpiricalBayes, population: Population, seed: int, chains: int, max_draws: int
) -> GroupFit:
    from puzzlebox.inference.hierarchical.mcmc import LEAST_ESS, WORST_R_HAT, diagnose, sample

    posterior, run = empirical.posterior, sample(empirical, chains, max_draws, seed)
    names, unit = posterior.likelihood.space.names, posterior.unit
    terms = list(GroupRows(posterior, population, run.draws["coefficients"], run.draws["covariances"]))
    r_hat, ess = diagnose(np.stack([term.draws for term in terms], axis=-1))
    table = table_of(terms).assign(ess_bulk=ess, r_hat=r_hat)

    points = np.quantile(run.draws["points"], QUANTILES, axis=(0, 1))
    means, precision = (draws.mean(axis=0) for draws in run.units_with_priors(100)[1:])
    poor = ~((run.r_hat["points"] < WORST_R_HAT) & (run.ess["points"] > LEAST_ESS))
    estimates = shrunken(
        posterior,
        points,
        log_normal(points[0], means, precision) - np.log(unit).sum(),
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

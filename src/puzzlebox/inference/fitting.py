"""`fit`: one model, estimated from data."""

from dataclasses import replace
from typing import Unpack

import numpy as np

from puzzlebox.core import Agent
from puzzlebox.data import Events, Source, Trials
from puzzlebox.effects.shifting import Shifting
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.hierarchical.group_fit import GroupFit, fit_group
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import Estimates, estimate_units
from puzzlebox.inference.options import Fitting, Options
from puzzlebox.inference.parameter_table import parameter_table
from puzzlebox.inference.precedence import tie_to_outcome
from puzzlebox.inference.session_variation import allowing_for_sessions
from puzzlebox.inference.strategies import with_shared_labels
from puzzlebox.models import ModelLike
from puzzlebox.models.parts.contexts import Centring
from puzzlebox.models.values import ValueLearner
from puzzlebox.parallel.pieces import spreading
from puzzlebox.results import Note

_SESSIONS_DIFFER = Note(
    "Parameters differ between a subject's sessions, so each interval is widened to hold the centre around which they "
    "vary. --by session with --method em estimates that centre and the variation.",
    "method",
    "sessions",
)


def fit(model: ModelLike, data: Source, **options: Unpack[Options]) -> Fit:
    """Estimate a model's parameters for each subject, for each session, or for all together.

    Args:
        model: A name such as `"q-learning+lapse"`, or a class.
        data: Anything that `read` accepts. Keywords other than these go to `read`.
        method: `mle` (the default) and `map` fit each unit alone. `em` (empirical Bayes) and `bayes` fit the group too.
        by: What shares one set of parameters: a `subject` (the default), a `session`, or `all`.
        fix: Values at which to hold parameters.
        free: Parameters to estimate that the model fixes by default.
        bounds: Other ranges, as in `{"inverse_temperature": (0, 20)}`.
        prior: Other priors, as in `{"learning_rate": "beta(1.1, 1.1)"}`.
        effect: Formulas such as `"learning_rate ~ laser * age"`. What is constant in a unit needs `em` or `bayes`.
        adjust: False lets a predictor act only on the parameters named. By default it acts on every free one.
        intervals: False spares `mle` and `map` the work of intervals, and `em` that of correcting its own.
        chains: For `bayes`, the number of chains, 4 by default.
        max_draws: For `bayes`, the budget of draws for each chain, 5,000 by default.
        seed: For `em` and `bayes`. The other methods draw nothing at random.
        client: A Dask client, or its scheduler's address, to spread the units of `mle` and `map` over.
        checkpoint: A folder that keeps finished pieces, from which an interrupted run resumes.
    """
    fitting = Fitting.of(options)
    fitting.refuse_idle_prior()
    observed = fitting.read(data)
    (likelihood,) = fitting.likelihoods([model], observed)
    if fitting.of_group and not likelihood.space.free:
        raise PuzzleboxError(f"{likelihood.model.name} has no free parameters, so there is no group to estimate.")
    return fitted(likelihood, observed, fitting)


def fitted(likelihood: Likelihood, data: Trials | Events, fitting: Fitting) -> Fit:
    """The fit of a likelihood that has been given the options. One with no free parameters is only scored."""
    if likelihood.model.held_out_only:
        raise PuzzleboxError(f"{likelihood.model.name} is scored on held-out data only. Give it to `compare`.")
    fitting = replace(fitting.within(likelihood.space), by=likelihood.by)
    fitting = fitting if likelihood.space.free else replace(fitting, method="mle")
    with spreading(fitting.client, fitting.checkpoint):
        estimates, group = estimated(likelihood := with_shared_labels(likelihood), fitting)
        widened = allowing_for_sessions(likelihood, estimates, fitting) if fitting.intervals else None
    estimates = widened or estimates
    table = parameter_table(likelihood, estimates, group.unconverged if group else None)
    table = table.assign(**group.diagnostics) if group else table
    return Fit(
        likelihood,
        replace(fitting, client=None),  # which could not be pickled
        estimates,
        table,
        group,
        data=data,
        options=fitting.recorded,
        notes=(
            *_notes(likelihood, data, estimates, int((table["status"] != "ok").sum())),
            *[_SESSIONS_DIFFER] * bool(widened),
            *(group.notes if group else ()),
        ),
        models=likelihood.identity,
    )


def estimated(likelihood: Likelihood, fitting: Fitting) -> tuple[Estimates, GroupFit | None]:
    """Each unit's estimates by the method asked for, and its group's if the method has one."""
    if not (fitting.of_group and likelihood.space.free):
        return estimate_units(likelihood, with_prior=fitting.method == "map", intervals=fitting.intervals), None
    sampling = (fitting.chains, fitting.max_draws) if fitting.method == "bayes" else None
    group = fit_group(likelihood, fitting.population(likelihood), fitting.seed, sampling, fitting.intervals)
    return group.estimates, group


def notes_on_data(model: type[Agent], data: Trials | Events) -> list[Note]:
    """What a model has to say of how it took the data. Plain text is about an assumption."""
    return [note if isinstance(note, Note) else Note(note, "assumed", "data") for note in model.notes_on_data(data)]


def _needs_centring(likelihood: Likelihood, data: Trials | Events) -> bool:
    model = likelihood.model
    return issubclass(model, ValueLearner) and not issubclass(model, Centring) and Centring.worth_trying(data)


def _notes(likelihood: Likelihood, data: Trials | Events, estimates: Estimates, doubtful: int) -> list[Note]:
    fixed, record, size, notes = likelihood.space.fixed, likelihood.record, len(likelihood.units), []
    if fixed:
        notes.append(Note(f"Fixed: {', '.join(f'{n} = {value:g}' for n, value in fixed.items())}.", "assumed", "fixed"))
    if (neutral := record.rewards.neutral) and neutral in fixed.values():
        text = (
            f"Since the rewards seldom or never reach 0, its place is taken by {neutral:g}, at or towards their mean."
        )
        notes.append(Note(text, "assumed", "neutral reward"))
    if (rules := record.columns.get("win_rule")) is not None and fixed.get("win_threshold") == rules[0, 0]:
        text = "A win is the better outcome of its own state, session or block: an avoided loss, or one above the mean."
        notes.append(Note(text, "assumed", "wins"))
    if fixed.get("initial_value") == neutral and _needs_centring(likelihood, data):
        text = (
            f"Many states or sessions pay far above or below {neutral:g}, where all values start, so an option's first "
            "outcome settles later choices and the learning rate may be far off. Compare it with +centring."
        )
        notes.append(Note(text, "doubt", "levels"))
    notes += [*notes_on_data(likelihood.model, data), *_on_row_effects(likelihood)]
    for name, count in likelihood.empty_columns().items():
        notes.append(Note(f"{name} is empty on {count:,} rows, where the model was given NaN.", "assumed", "columns"))
    if doubtful:
        notes.append(
            Note(f"{doubtful:,} of {size:,} units have something to distrust: see `status`.", "doubt", "status")
        )
    if estimates.flat.any():
        notes.append(Note("An estimate is left empty where the likelihood does not depend on it.", "doubt", "flat"))
    if failed := int((~np.isfinite(estimates.log_likelihood)).sum()):
        text = f"The fit failed for {failed:,} of them, so there is no total likelihood.{_first_failure(likelihood)}"
        notes.append(Note(text, "doubt", "failed"))
    return notes


def _on_row_effects(likelihood: Likelihood) -> list[Note]:
    if not issubclass(model := likelihood.model, Shifting):
        return []
    record, moved = likelihood.record, {name for shift in model.shifts for name in (shift.entry, shift.name)}
    text = "A row's predictors act on that row's choice, and on what is learned from its outcome."
    text = text if record.events is None else "Predictors act on the hazard from moment to moment."
    spared = ", ".join(name for name in likelihood.space.names if name not in moved)
    notes = [Note(text + f" They do not act on {spared}." * bool(spared), "assumed", "effects")]
    for index, (name, _) in enumerate(
        model.predictors if record.events is None and not model.follows_behaviour else ()
    ):
        if abs(tie := tie_to_outcome(record.columns["predictors"][:, index], record)) > 0.1:
            text = (
                f"{name} goes with its own trial's outcome (r = {tie:.2f}). If it came after the choice, its effects "
                "on choosing run backwards: use --no-adjust, or last() for those."
            )
            notes.append(Note(text, "doubt", "effects"))
    return notes


def _first_failure(likelihood: Likelihood) -> str:
    rows = likelihood.table(np.tile([entry.value for entry in likelihood.space.entries], (len(likelihood.units), 1)))
    if (bad := rows[~np.isfinite(rows["log_likelihood"])]).empty:
        return " At typical values it is finite, but not around them: guard any logarithm, root or division."
    shown = [name for name in ("subject", "session", "trial", *likelihood.model.responses[1:]) if name in bad]
    return f" It is first not a number at {', '.join(f'{name} {bad[name].iloc[0]}' for name in shown)}."

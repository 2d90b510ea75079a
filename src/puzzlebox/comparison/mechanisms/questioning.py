"""`mechanisms`: from data to a verdict on each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np
import pandas as pd

from puzzlebox import models
from puzzlebox.comparison.mechanisms.assembly import holding, undeclared, with_usual_parts
from puzzlebox.comparison.mechanisms.columns import CLEAR, Predictive, predictive_columns
from puzzlebox.comparison.mechanisms.contrasts import STRONG, Contrasts
from puzzlebox.comparison.mechanisms.family import Family
from puzzlebox.comparison.mechanisms.moved import as_formulas, moved_parameters, predictors_in, require_predictors
from puzzlebox.comparison.mechanisms.sizes import size_if_absent, size_of, subjects_drawn
from puzzlebox.comparison.mechanisms.verdicts import NOT_SHOWN, PRESENT, Mechanisms
from puzzlebox.core import Agent
from puzzlebox.core.mechanism import LEARNING
from puzzlebox.core.space import Space
from puzzlebox.core.specification import Specification
from puzzlebox.data import Events, Source, Trials
from puzzlebox.effects.formulas import sides_of
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.fitting import notes_on_data
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.options import Fitting, Options, sharing_records
from puzzlebox.models import ModelLike
from puzzlebox.models.nesting import Hosts, hosts_for, part_for_stimuli, with_times
from puzzlebox.parallel.pieces import spreading
from puzzlebox.results import Note
from puzzlebox.results.wording import joined

_COLUMNS = [
    "mechanism",
    "parameter",
    "verdict",
    "log_evidence",
    "estimate",
    "lower",
    "upper",
    "if_absent",
    "term",
    "meaning",
]
_MOST_OPTIONS, _MOST_NAMED = 24, 6


def mechanisms(
    data: Source,
    *,
    model: ModelLike | None = None,
    parts: ModelLike | Sequence[ModelLike] = (),
    stimuli: str | Sequence[str] | None = None,
    times: bool = False,
    **options: Unpack[Options],
) -> Mechanisms:
    """Ask of each mechanism that the design can show: is it there, with all the others allowed for?

    Args:
        data: Anything that `read` accepts.
        model: The learner that holds the mechanisms, in place of the one that suits the design.
        parts: Your own, to be put to the same test as those of the catalogue.
        stimuli: The columns that subjects saw before choosing, or `[]` for none. By default they are looked for.
        times: Explain the response times too, by `diffusion`, or by `race` if over two options are on offer.
        options: Those of `fit`. `effect` may be just the predictors, as in `"drug"` or `"drug * age"`. A mechanism
            whose parameter is fixed is not tested. `method` and `by` are for the result's `fit`.
    """
    fitting = Fitting.of(options, method="em")
    return questioned(fitting.read(data), fitting, model, parts, stimuli, times, strict=True)


def questioned(
    data: Trials | Events,
    fitting: Fitting,
    model: ModelLike | None = None,
    parts: ModelLike | Sequence[ModelLike] = (),
    stimuli: str | Sequence[str] | None = None,
    times: bool = False,
    strict: bool = False,
) -> Mechanisms:
    """The same, for data that have been read. Unless `strict`, options may concern other models' parameters."""
    if len(data.options) > _MOST_OPTIONS:
        raise PuzzleboxError(
            f"Mechanisms are tested for up to {_MOST_OPTIONS} options, and there are {len(data.options)}."
        )
    predictors = require_predictors(fitting.effect, data)
    hosts = hosts_for(data) if model is None else Hosts([models.model(model)], hosts_for(data).simpler[:1])
    hosts = hosts._replace(full=[with_times(each, data) for each in hosts.full]) if times else hosts
    own = [parts] if isinstance(parts, str) or not isinstance(parts, Sequence) else list(parts)
    given = [models.model(host, *own) for host in hosts.full]
    named = [stimuli] if isinstance(stimuli, str) else list(stimuli or ())
    ignored = np.atleast_1d(fitting.reading.get("ignore", ())).tolist()  # type: ignore[call-overload]
    read = [name.partition("[")[0] for name in (*named, *given[0].columns)]
    weighed = any(each.name == "stimulus" for each in given[0].embodied())
    seen = predictive_columns(data, [*predictors, *ignored, *read]) if isinstance(data, Trials) else []
    seen = [each._replace(is_stimulus=each.is_stimulus and stimuli is None and not weighed) for each in seen]
    if shown := named or [each.name for each in seen if each.is_stimulus]:
        given = [models.model(each, Specification(part_for_stimuli(shown)).build()) for each in given]

    plain = replace(fitting, effect=())
    with spreading(fitting.client, fitting.checkpoint):
        families = [_family(host, each, data, plain) for host, each in zip(hosts.full, given, strict=True)]
        tried = [Contrasts(each, fitting.seed) for family in families for each in (family, *family.by_session())]
        contrasts = max(tried, key=lambda each: each.fit(each.rivals).evidence()[0])
        known = contrasts.family.opened
        if strict:
            replace(fitting, effect=[each for each in fitting.effect if "~" in each]).require_use([known])
        asked = [
            each if "~" in each and all(map(known.knows, sides_of(each)[0])) else each.rpartition("~")[2].strip()
            for each in fitting.effect
        ]
        effects, adjusted = _effects(contrasts, asked, hosts, plain)
        moved = list(effects.query("verdict == @PRESENT")["parameter"].unique())
        if following := contrasts.family.following(moved, predictors_in(asked, data)):
            contrasts = Contrasts(following, fitting.seed)
            effects, adjusted = _effects(contrasts, asked, hosts, plain)
            moved = list(effects.query("verdict == @PRESENT")["parameter"].unique())
        table = pd.concat([_verdicts(contrasts), *[effects[_COLUMNS]] * bool(len(effects))], ignore_index=True)
        found, needs = _holding(contrasts, moved, asked, hosts, plain)
        likelihood = needs.prepared(Likelihood.of(found, data, fitting.by))
    return Mechanisms(
        table,
        [[each[0].first.name for each in own] for own in contrasts.alternatives],
        [each.name for each in seen if each.is_stimulus],
        [each.name for each in seen if not each.is_stimulus and CLEAR < each.correlation < 0.95][:_MOST_NAMED],
        likelihood,
        replace(needs, client=None),
        found,
        data=data,
        options={"model": model and hosts.full[0].name, "stimuli": shown, "times": times, **fitting.recorded},
        notes=(*_notes(contrasts, seen, adjusted), *notes_on_data(found, data)),
        models=likelihood.identity,
    )


def _holding(
    contrasts: Contrasts, parameters: Sequence[str], effects: Sequence[str], hosts: Hosts, fitting: Fitting
) -> tuple[type[Agent], Fitting]:
    """The model with what was found, these parameters and any that a formula names, and its options."""
    family, space = contrasts.family, contrasts.family.opened
    names = [*parameters, *(name for each in effects if "~" in each for name in sides_of(each)[0])]
    wanted = {space.entries[place].declared_as for name in names for place in space.positions(name)}
    kept = [*contrasts.present, *(each for own in contrasts.alternatives for each in own[0])]
    kept += [each for each in family.questions if wanted & {each.first.parameter, *(each.first.narrows or ())}]
    found, needs = holding(family, [each for question in kept for each in question.mechanisms], hosts.simpler, fitting)
    free = needs.applied(Space.of(found, family.whole.record.layout, family.whole.record.rewards)).names
    return found, replace(needs, effect=as_formulas(effects, free, family.data))


def _effects(contrasts: Contrasts, effects: Sequence[str], hosts: Hosts, fitting: Fitting) -> tuple[pd.DataFrame, str]:
    """Their rows, and the name of the model that they were sought in, which has the usual confounds too."""
    if not effects:
        return pd.DataFrame(columns=_COLUMNS), ""
    usual = contrasts.meaningful(
        (each for each in contrasts.family.questions if each.first.confound), contrasts.present
    )
    model, needs = _holding(contrasts, [each.first.parameter for each in usual], effects, hosts, fitting)
    needs = replace(needs, method="em", by="subject" if needs.by == "all" else needs.by)
    return moved_parameters(needs.prepared(Likelihood.of(model, contrasts.family.data, needs.by)), needs), model.name


def _family(host: type[Agent], given: type[Agent], data: Trials | Events, fitting: Fitting) -> Family:
    likelihood_of = sharing_records(data, "subject")
    if not given.smooth or given.held_out_only:
        raise PuzzleboxError(f"Mechanisms are tested by gradients in a few parameters, which {given.name} lacks.")
    own = given.specification.parts[len(host.specification.parts) :]
    further = [each for part in own for each in undeclared(host, part, likelihood_of)]
    default = likelihood_of(with_usual_parts(given, data, likelihood_of(given).record))
    if not default.n_choices.sum():
        raise PuzzleboxError("There are no free choices to test mechanisms on.")
    return Family.of(default, further, data, fitting)


def _verdicts(contrasts: Contrasts) -> pd.DataFrame:
    family, present, rows = contrasts.family, contrasts.present, []
    drawn = {
        id(fit): subjects_drawn(family, fit.empirical, contrasts.seed)
        for fit in {id(f): f for f in map(contrasts.holder_of, family.questions)}.values()
    }
    for question, evidence in contrasts.log_evidence.items():
        mechanism, null = question.first, size_if_absent(question, family) if question.size else np.nan
        name, estimate, lower, upper = size_of(question, family, drawn[id(contrasts.holder_of(question))])
        if not contrasts.meaningful([question], present):
            evidence = estimate = lower = upper = np.nan
        elif question not in present:  # no link scale reaches a bound, where an absent mechanism may lie
            lower, upper = min(lower, null), max(upper, null)
        meaning = mechanism.meaning or ("learning from reward" if mechanism.name == LEARNING else mechanism.name)
        verdict = PRESENT if question in present else NOT_SHOWN
        rows.append((mechanism.name, name, verdict, evidence, estimate, lower, upper, null, "", meaning))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _notes(contrasts: Contrasts, seen: list[Predictive], with_effects: str) -> list[Note]:
    family, subjects = contrasts.family, len(contrasts.family.data.table["subject"].unique())
    names = list(dict.fromkeys(each.first.name for each in family.questions[1:]))
    whose = "the typical subject's" if subjects > 1 else "this subject's, and say nothing of others"
    notes = [
        Note(
            f"Each was tested with the others allowed for: {joined(names)}. To be present it needs a log evidence "
            f"above {STRONG:g}, which some subjects can supply without the rest. Sizes are {whose}, with 95% "
            "intervals.",
            "method",
            "contrasts",
        )
    ]
    if len(family.whole.units) > subjects:
        notes.append(Note("Sessions differ so much that each had parameters of its own.", "method", "contrasts"))
    if adrift := sum(not each.empirical.converged for each in contrasts.fits.values()):
        text = f"{adrift} of the {len(contrasts.fits)} group fits had not settled. Distrust log evidence below 20."
        notes.append(Note(text, "doubt", "convergence"))
    if with_effects:
        text = f"The predictors could act on every parameter of {with_effects}. Effects are in own units."
        notes.append(Note(text, "method", "effects"))
    if stimuli := [each.name for each in seen if each.is_stimulus]:
        text = (
            f"Taken as seen before the choice: {joined(stimuli)}. Such a column is new on each trial, predicts the "
            "choice, and tells which option pays. If it was not shown, name the stimuli with --stimuli, or give none."
        )
        notes.append(Note(text, "assumed", "stimuli"))
    if unread := [f"{each.name} (r = {each.correlation:.2f})" for each in seen if not each.is_stimulus][:_MOST_NAMED]:
        text = (
            f"Beyond earlier trials, the choice goes with {joined(unread)}, which no model here reads. If that was "
            "shown before the choice, name it with --stimuli; if it is a condition, with --effect."
        )
        notes.append(Note(text, "doubt", "columns"))
    return notes

"""`analyze`: from a table of choices to an answer."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, Unpack, cast

from puzzlebox import models, tasks
from puzzlebox.analysis.analysis_result import Analysis
from puzzlebox.analysis.candidates import candidates_for, compare_usable, explained
from puzzlebox.analysis.example import example
from puzzlebox.analysis.probing import recovery_of, replicates_for, standard_task
from puzzlebox.analysis.ranking import Ranking
from puzzlebox.behavior import describe
from puzzlebox.comparison.mechanisms.moved import as_formulas, require_predictors
from puzzlebox.comparison.mechanisms.questioning import questioned
from puzzlebox.comparison.model_search import Search, search
from puzzlebox.core import Agent
from puzzlebox.data import Events, Source, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.fitting import fitted
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.options import Fitting, Method, Options
from puzzlebox.inference.traits import uses_reward
from puzzlebox.models import ModelLike
from puzzlebox.parallel.pieces import spreading
from puzzlebox.progress import interim_keeper, typed_command
from puzzlebox.results import Note
from puzzlebox.simulation import design_of
from puzzlebox.tasks import TaskLike
from puzzlebox.validation.predictive_check import check, stimuli_of
from puzzlebox.validation.recovery import Recovery
from puzzlebox.validation.rescaling import time_rescaling

Made = TypeVar("Made")

_RIVALS_TO_RECOVER = 2
_UNFINISHED = "The analysis had not got that far. If it was stopped, the same command takes it up again."


def analyze(
    data: Source | None = None,
    *,
    model: ModelLike | Sequence[ModelLike] | None = None,
    task: TaskLike | None = None,
    stimuli: str | Sequence[str] | None = None,
    times: bool = False,
    thorough: bool = False,
    **options: Unpack[Options],
) -> Analysis:
    """Find which mechanisms are there, and then estimate, check and try to recover the model that holds them.

    Args:
        data: Anything that `read` accepts. By default a simulated example.
        model: Your own candidates. The best of them is then followed, in place of the model that holds what was found.
        task: The schedule of your experiment, where the table does not reveal it.
        stimuli: The columns that subjects saw before choosing, as in `mechanisms`.
        times: Let every model explain the response times too, as in `mechanisms`.
        thorough: Add the slow parts: full Bayes, a search over parts, a network as the ceiling, and full recovery.
        options: Those of `fit`. One that names a parameter applies to the models that have it. `method`, which is `em`
            unless `thorough` makes it `bayes`, is for the model followed. `effect` may be a predictor: `"drug"`.
    """
    fitting = replace(Fitting.of(options, method="bayes" if thorough else "em"), intervals=True)
    observed, remarks = fitting.read(example() if data is None else data), dict[str, str]()
    if task is None:
        world, remarks["task"] = standard_task(observed)
    else:
        design_of(observed, world := tasks.task(task))  # a task that does not fit is refused before the work
    candidates = candidates_for(observed, [] if model is None else models.several(model), thorough, times)
    ceiling = [models.model("recurrent-network")] if thorough and isinstance(observed, Trials) and not times else []

    def attempt(name: str, step: Callable[[], Made]) -> Made | None:
        try:
            return step()
        except Exception as error:  # the other sections stand, and this one says what happened
            remarks[name] = explained(error)
            return None

    @cache
    def fit_of(name: str, method: Method = "em", intervals: bool = False) -> Fit:
        own, likelihood = (needs if name == holder else named), likelihoods[name]
        effect = as_formulas(fitting.effect, likelihood.space.names, observed) if own is named else own.effect
        own = replace(own, method=method, intervals=intervals)
        own = replace(own, effect=effect if intervals and (own.of_group or not fitting.of_group) else ())
        if own.effect:  # the models are ranked as they are, and the one that is followed then gets its effects
            likelihood = own.prepared(Likelihood.of(likelihood.model, observed, fitting.by))
        elif plain_fit and name == holder and method == "em" and intervals == plain_fit.fitting.intervals:
            return plain_fit
        return fitted(likelihood, observed, own)

    with spreading(fitting.client, fitting.checkpoint):
        named = replace(fitting, effect=[each for each in fitting.effect if "~" in each])
        require_predictors(fitting.effect, observed)
        mechanisms = attempt("mechanisms", lambda: questioned(observed, fitting, stimuli=stimuli, times=times))
        if mechanisms is None and (stimuli or times or (fitting.effect and model is None)):
            raise PuzzleboxError(remarks["mechanisms"])
        needs, plain_fit = mechanisms.fitting if mechanisms else named, None
        if mechanisms and model is None:
            alone = replace(needs, effect=(), method="map" if fitting.by == "all" else "em", intervals=not needs.effect)
            plain_fit = attempt(
                "group",
                lambda: fitted(alone.prepared(Likelihood.of(mechanisms.model, observed, alone.by)), observed, alone),
            )
        holder = plain_fit.model if plain_fit else ""
        ranked = replace(named, effect=()) if holder else named
        comparison, likelihoods, left_out = compare_usable([*candidates.models, *ceiling], observed, ranked, plain_fit)
        for each in (each for each in likelihoods.values() if ranked.within(each.space).effect):
            ranked.population(each)  # a formula that cannot be used is an error
        blind = [n for n, each in likelihoods.items() if not (each.model.held_out_only or uses_reward(each, observed))]
        by_name = {name: each.model for name, each in likelihoods.items()}
        ranking = Ranking(comparison, by_name, blind, holder=holder * (holder in likelihoods))
        with suppress(PuzzleboxError):  # with no group fit, a tie stays a tie
            ranking = ranking.settled(lambda name: plain_fit if plain_fit and name == holder else fit_of(name))
        chosen, method = ranking.chosen, fitting.method
        fit = attempt("bayes", lambda: fit_of(chosen, "bayes", True)) if method == "bayes" else None
        fit = fit or (
            attempt("group", lambda: fit_of(chosen, "em", True)) if fitting.of_group else fit_of(chosen, method, True)
        )
        fit = fit or fit_of(chosen, "map", True)
        asked = {"model": model, "task": task, "stimuli": stimuli, "times": times, "thorough": thorough}
        notes = (*comparison.notes, *fit.notes)
        if fitting.effect and not fit.fitting.effect:
            notes += (Note(f"No effect was estimated, since {chosen} was not fitted with one.", "absent", "effects"),)
        found = Analysis(
            mechanisms=mechanisms,
            candidates=candidates,
            left_out=left_out,
            ranking=ranking,
            fit=fit,
            description=attempt(
                "description", lambda: describe(observed, stimuli=stimuli_of(fit.likelihood.model) or None)
            ),
            check=None,
            rescaling=attempt("rescaling", lambda: time_rescaling(fit)) if isinstance(observed, Events) else None,
            recovery=None,
            search=None,
            remarks={},
            invocation=typed_command.get() or _as_call(data, asked | {"seed": fitting.seed, **options}),
            simulated=data is None,
            data=observed,
            options=asked | fitting.recorded | {"by": fit.likelihood.by},
            notes=notes,
            models=comparison.models,
        )

        def recovery() -> Recovery:
            rivals = [likelihoods[name] for name in ranking.rules if name != chosen]
            rivals = [each for each in rivals if {*each.responses} == {*fit.likelihood.responses}]
            rivals = rivals[:_RIVALS_TO_RECOVER]
            recovered, remarks["recovery"] = recovery_of(fit, rivals, fit_of, world, thorough)
            return recovered

        waiting: dict[str, Callable[[], Any]] = {
            "check": lambda: check(fit, task=world, copies=replicates_for(observed, thorough), seed=fitting.seed),
            "recovery": recovery,
            **({"search": lambda: _search(ranking, likelihoods, observed, ranked)} if thorough else {}),
        }

        def so_far() -> Analysis:
            said = {name: remark for name, remark in remarks.items() if remark}
            return replace(found, remarks=said | dict.fromkeys(waiting, _UNFINISHED))

        for name in list(waiting):
            if keep := interim_keeper.get():
                keep(so_far)
            step: dict[str, Any] = {name: attempt(name, waiting.pop(name))}
            found = replace(found, **step)
    return so_far()


def _search(ranking: Ranking, likelihoods: Mapping[str, Likelihood], data: Trials | Events, fitting: Fitting) -> Search:
    """From the best model that heeds reward, without its parts if it is from the catalogue."""
    best = ranking.models[next((name for name in ranking.rules if name not in ranking.blind), ranking.best)]
    learner: type[Agent] = replace(best.specification, parts=()).build() if best.as_shipped else best
    own = fitting.within(likelihoods[best.name].space)
    names = ("by", "fix", "free", "bounds", "prior")
    return search(learner, data, **cast(Options, {name: getattr(own, name) for name in names}))


def _as_call(data: Source | None, options: Mapping[str, object]) -> str:
    """The run as a line of Python. What has no short spelling, such as a DataFrame, goes by its keyword's name."""

    def spelt(name: str, value: object) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(spelt(name, each) for each in value)}]"
        if isinstance(value, type) and issubclass(value, Agent):
            return repr(value.name) if value.as_shipped or value.specification.parts else value.__name__
        if isinstance(value, Path):
            return repr(str(value))
        return repr(value) if isinstance(value, str | int | float | dict) else name

    changed = {name: value for name, value in options.items() if value is not None and value is not False}
    keywords = [f"{name}={spelt(name, value)}" for name, value in changed.items()]
    return f"pb.analyze({', '.join(keywords if data is None else [spelt('data', data), *keywords])})"

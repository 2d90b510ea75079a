"""`analyze`: from a table of choices to an answer."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, Unpack, get_args

from puzzlebox import models, tasks
from puzzlebox.analysis.analysis_result import Analysis
from puzzlebox.analysis.candidates import candidates_for, compare_usable, explained, ignores_reward
from puzzlebox.analysis.example import example
from puzzlebox.analysis.probing import copies_for, fit_shrunken, recovery_of, standard_task
from puzzlebox.analysis.ranking import Ranking
from puzzlebox.behavior import describe
from puzzlebox.comparison.model_search import search
from puzzlebox.core import Agent
from puzzlebox.data import Events, ReadOptions, Source, Trials, read
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.units import By
from puzzlebox.models import ModelLike
from puzzlebox.models.catalogue import catalogue
from puzzlebox.parallel.pieces import Client, spreading
from puzzlebox.progress import typed_command
from puzzlebox.simulation.design import design_of
from puzzlebox.tasks import TaskLike
from puzzlebox.validation.predictive_check import check
from puzzlebox.validation.rescaling import time_rescaling

Result = TypeVar("Result")

_RIVALS_TO_RECOVER = 2


def analyze(
    data: Source | None = None,
    *,
    model: ModelLike | Sequence[ModelLike] | None = None,
    task: TaskLike | None = None,
    by: By = "subject",
    fix: Mapping[str, float] | None = None,
    thorough: bool = False,
    seed: int = 0,
    client: Client = None,
    **read_options: Unpack[ReadOptions],
) -> Analysis:
    """Describe the behaviour, rank models, estimate the chosen one, check it, and test whether it could be recovered.

    Args:
        data: Anything that `read` accepts; further keywords go to `read`. By default a simulated example.
        model: Your own candidates, in place of those that suit the data. The baseline is always added.
        task: The schedule of your experiment, where the table does not reveal it.
        by: What shares one set of parameters: a `subject`, a `session`, or `all`.
        fix: Values at which to hold parameters, in the models that have them.
        thorough: Add the slow parts: full Bayes, a search over parts, a network as the ceiling, and full recovery.
        seed: For all that is random.
        client: A Dask client, or its scheduler's address.
    """
    if by not in get_args(By):
        raise unknown_name("unit", by, get_args(By))
    if seed < 0:
        raise PuzzleboxError("The seed cannot be negative.")
    own: Any = model if model is None or isinstance(model, list | tuple) else [model]
    options = {"model": own, "task": task, "by": by, "fix": fix, "thorough": thorough, "seed": seed, **read_options}
    observed, fixed = read(example() if data is None else data, **read_options), dict(fix or {})
    remarks: dict[str, str] = {}
    if task is None:
        world, remarks["task"] = standard_task(observed)
    else:
        design_of(observed, world := tasks.task(task))  # a task that does not fit is refused before the work
    candidates = candidates_for(observed, own, thorough)
    ceiling = [models.model("recurrent-network")] if thorough and isinstance(observed, Trials) else []
    named = {each.name: each for each in (*candidates.models, *ceiling)}

    def attempt(name: str, step: Callable[[], Result]) -> Result | None:
        try:
            return step()
        except Exception as error:  # the other sections stand, and this one says what happened
            remarks[name] = explained(error)
            return None

    @cache
    def fit_of(name: str) -> Fit:
        return fit_shrunken(named[name], observed, by, fixed, seed)

    with spreading(client):
        comparison, left_out = compare_usable(list(named.values()), observed, by, fixed)
        ceilings = tuple(name for name, each in named.items() if each.held_out_only)
        ranking = Ranking(comparison, candidates.models[0].name, ceilings)
        with suppress(PuzzleboxError):  # with no group fit, a tie stays a tie
            ranking = ranking.settled(fit_of)
        chosen = named[ranking.chosen]
        by_method = partial(fit_shrunken, chosen, observed, by, fixed, seed)
        sampled = attempt("bayes", lambda: by_method("bayes")) if thorough else None
        fit = sampled or attempt("group", lambda: fit_of(chosen.name)) or by_method("map")
        checked = attempt("check", lambda: check(fit, task=world, copies=copies_for(observed, thorough), seed=seed))
        rivals = [named[name] for name in ranking.rules if name != chosen.name][:_RIVALS_TO_RECOVER]
        recovered = attempt("recovery", lambda: recovery_of(fit, rivals, fit_of, world, fixed, thorough))
        learner = _best_learner(ranking, named)
        searched = attempt("search", lambda: search(learner, observed, by=by, fix=fixed)) if thorough else None
    if recovered:
        remarks["recovery"] = recovered[1]
    return Analysis(
        data=observed,
        candidates=candidates,
        left_out=left_out,
        ranking=ranking,
        fit=fit,
        description=attempt("description", lambda: describe(observed)),
        check=checked,
        rescaling=attempt("rescaling", lambda: time_rescaling(fit)) if isinstance(observed, Events) else None,
        recovery=recovered[0] if recovered else None,
        search=searched,
        remarks={name: remark for name, remark in remarks.items() if remark},
        options=options,
        command=typed_command.get() or _as_call(data, options),
        simulated=data is None,
    )


def _best_learner(ranking: Ranking, named: dict[str, type[Agent]]) -> ModelLike:
    """The best model that heeds reward, without its parts if it is from the catalogue."""
    best = next((name for name in ranking.rules if not ignores_reward(name)), ranking.best)
    return catalogue("learner").get(best.partition("+")[0], named[best])


def _as_call(data: Source | None, options: dict[str, Any]) -> str:
    """The run as a line of Python. What has no short spelling, such as a DataFrame, goes by its keyword's name."""

    def spelt(name: str, value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(spelt(name, each) for each in value)}]"
        if isinstance(value, type):
            return repr(value.__name__) if "+" in value.__name__ else value.__name__
        if isinstance(value, Path):
            return repr(str(value))
        return repr(value) if isinstance(value, str | int | float | dict) else name

    changed = {name: value for name, value in options.items() if value is not None and value is not False}
    keywords = [f"{name}={spelt(name, value)}" for name, value in changed.items()]
    return f"pb.analyze({', '.join(keywords if data is None else [spelt('data', data), *keywords])})"

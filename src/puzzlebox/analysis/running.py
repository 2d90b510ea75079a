"""`analyze`: from a table of choices to an answer."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, Unpack, get_args

from puzzlebox import models, tasks
from puzzlebox.analysis.candidates import candidates_for, explained, ignores_reward, refusals
from puzzlebox.analysis.example import example
from puzzlebox.analysis.probing import copies_for, fit_shrunken, recovery_of, standard_task
from puzzlebox.analysis.ranking import Ranking
from puzzlebox.analysis.results import Analysis
from puzzlebox.behavior import describe
from puzzlebox.core import Agent
from puzzlebox.data import Events, ReadOptions, Source, Trials, read
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.checking import check
from puzzlebox.inference.comparison import Comparison, compare
from puzzlebox.inference.design import design_of
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.model_search import search
from puzzlebox.inference.rescaling import time_rescaling
from puzzlebox.inference.spreading import Client
from puzzlebox.inference.units import By
from puzzlebox.models import ModelLike
from puzzlebox.models.catalogue import catalogue
from puzzlebox.progress import typed_command
from puzzlebox.tasks import TaskLike

Result = TypeVar("Result")

_RIVALS_TO_RECOVER = 2
_PLAIN = (str, int, float, dict)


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
    own = list(model) if isinstance(model, list | tuple) else None if model is None else [model]
    options = {"model": own, "task": task, "by": by, "fix": fix, "thorough": thorough, "seed": seed, **read_options}
    observed, fixed = read(example() if data is None else data, **read_options), dict(fix or {})
    remarks: dict[str, str] = {}

    def attempt(name: str, step: Callable[[], Result]) -> Result | None:
        try:
            return step()
        except Exception as error:  # the other sections stand, and this one says what happened
            remarks[name] = explained(error)
            return None

    if task is None:
        world, remarks["task"] = standard_task(observed)
    else:
        design_of(observed, world := tasks.task(task))  # a task that does not fit is refused before the work
    candidates = candidates_for(observed, own)
    ceiling = [models.model("recurrent-network")] if thorough and isinstance(observed, Trials) else []
    agents = list(dict.fromkeys([*candidates.models, *ceiling]))
    comparison, left_out = _compared(agents, observed, by=by, fix=fixed, seed=seed, client=client)
    ranking = Ranking(comparison, agents[0].name, tuple(each.name for each in agents if each.held_out_only))
    named = {each.name: each for each in agents}

    chosen = named[ranking.chosen]
    fit = attempt("bayes", lambda: fit_shrunken(chosen, observed, by, fixed, seed, "bayes")) if thorough else None
    fit = fit or attempt("group", lambda: fit_shrunken(chosen, observed, by, fixed, seed))
    fit = fit or fit_shrunken(chosen, observed, by, fixed, seed, "map")
    checked = attempt("check", lambda: check(fit, task=world, copies=copies_for(observed, thorough), seed=seed))
    rivals = [named[name] for name in ranking.rules if name != ranking.chosen][:_RIVALS_TO_RECOVER]
    recovered = attempt("recovery", lambda: recovery_of(fit, rivals, world, thorough, fix=fixed, client=client))
    if recovered:
        remarks["recovery"] = recovered[1]
    searched = None
    if thorough:
        searched = attempt("search", lambda: _searched(ranking, named, observed, by=by, fix=fixed, client=client))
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


def _compared(agents: list[type[Agent]], data: Trials | Events, **options: Any) -> tuple[Comparison, dict[str, str]]:
    """The comparison of all the models that can be scored, and why the others cannot."""
    fix, by = options.pop("fix"), options["by"]
    left_out = refusals(agents, data, by, fix)

    def attempt(some: list[type[Agent]]) -> Comparison:
        spaces = [Likelihood.of(each, data, by).space for each in some] if fix else []
        known = {name: value for name, value in fix.items() if any(space.knows(name) for space in spaces)}
        return compare(some, data, fix=known, **options)

    usable = [each for each in agents if each.name not in left_out]
    if agents[0].name in left_out:
        raise PuzzleboxError(left_out[agents[0].name])
    try:
        return compare(usable, data, fix=fix, **options), left_out
    except Exception as error:
        attempt(agents[:1])  # if even the baseline fails, the data are the cause
        failed = {}
        for each in usable[1:]:
            try:
                attempt([each])
            except Exception as own_error:
                failed[each.name] = explained(own_error)
        if not failed:
            raise error
    return attempt([each for each in usable if each.name not in failed]), left_out | failed


def _searched(ranking: Ranking, named: dict[str, type[Agent]], data: Trials | Events, **options: Any) -> Any:
    """A search over the parts of the best learner."""
    best = next((name for name in ranking.rules if not ignores_reward(name)), ranking.best)
    learner = best.partition("+")[0]
    return search(learner if learner in catalogue("learner") else named[best], data, **options)


def _as_call(data: Source | None, options: dict[str, Any]) -> str:
    """The run as a line of Python. What has no short spelling, such as a DataFrame, goes by its keyword's name."""

    def spelt(name: str, value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(spelt(name, each) for each in value)}]"
        if isinstance(value, type):
            return repr(value.__name__) if "+" in value.__name__ else value.__name__
        return repr(str(value)) if isinstance(value, Path) else repr(value) if isinstance(value, _PLAIN) else name

    usual = {"by": "subject", "thorough": False}
    given = [
        f"{name}={spelt(name, value)}"
        for name, value in options.items()
        if value is not None and not (name in usual and value == usual[name])
    ]
    return f"pb.analyze({', '.join(([] if data is None else [spelt('data', data)]) + given)})"

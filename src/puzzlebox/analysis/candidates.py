"""Which models are worth asking about, given the kind of experiment."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from puzzlebox import models
from puzzlebox.comparison.comparing import Comparison, compared
from puzzlebox.core import Agent
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.options import Fitting, sharing_records
from puzzlebox.models import ModelLike
from puzzlebox.models.nesting import is_two_step, with_times
from puzzlebox.models.parts.contexts import Centring
from puzzlebox.parallel.threads import across_cores
from puzzlebox.simulation.payoffs import payoffs_of

_MOST_BIASES = 8  # options, beyond which a pull towards each would be too many parameters
_FEW_PARAMETERS = 6  # beyond which a search for the maximum would take longer than all the rest
_FEW_REWARDS = 3  # distinct values, beyond which the size of a payoff can matter in itself

_BANDIT = ["q-learning", "q-learning+forgetting", "q-learning+perseveration", "q-learning+forgetting+perseveration"]


@dataclass(frozen=True)
class Candidates:
    """The models to compare, the baseline first, and the `kind` of experiment that called for them."""

    kind: str
    models: list[type[Agent]]


def candidates_for(
    data: Trials | Events, own: Sequence[type[Agent]], thorough: bool = False, times: bool = False
) -> Candidates:
    """The baseline, and then the user's `own` models or else those that suit the data, with `times` if asked."""
    kind, suited = _for_events(thorough) if isinstance(data, Events) else _for_trials(data)
    suited += ["q-learning+centring", "q-learning+centring+perseveration"] * Centring.worth_trying(data)
    baseline = "constant-rate" if isinstance(data, Events) else "random"
    given = models.several([baseline, *(own or suited)])
    found = dict.fromkeys([with_times(each, data) for each in given] if times else given)
    if isinstance(data, Trials) and len(data.options) < 2:
        raise PuzzleboxError(
            "There is only one option, so there are no choices to analyse. For ratings, give models such as "
            "q-learning+rating to `compare`, `fit` and `check`."
        )
    if len({each.name for each in found}) < len(found):
        raise PuzzleboxError("Two of the models have the same name. Give each its own.")
    return Candidates(kind, list(found))


def _for_events(thorough: bool) -> tuple[str, list[str]]:
    further = ["local-melioration", "time-to-leave"] * thorough
    return "a free-operant experiment", ["transition-rate", "income-tracking", "stay-leave", *further]


def _is_baited(data: Trials) -> bool:
    try:
        return bool(payoffs_of(data.select(data.teaches)).baited)
    except PuzzleboxError:
        return False


def _for_trials(data: Trials) -> tuple[str, list[str]]:
    bias = "+bias" if len(data.options) <= _MOST_BIASES else ""
    habits = [f"random{bias}", f"random{bias}+choice-kernel"]
    if not data.ends_episode[data.teaches].all():
        free = "sarsa+eligibility-trace"
        if is_two_step(data):
            return "a two-step task", [*habits, free, f"{free}+perseveration", "model-based+perseveration", "hybrid"]
        return "a task with several steps", [*habits, "q-learning", free, "actor-critic", "model-based"]
    if "go" in map(str.casefold, data.options):
        full = ["q-learning+bias+lapse", "q-learning+pavlovian+bias", "q-learning+pavlovian+bias+lapse"]
        return "a go/no-go task", [*habits, "q-learning", "q-learning+bias", *full]
    if data.forgone is not None:
        shown = ["q-learning+counterfactual", "q-learning+counterfactual+perseveration"]
        return "a bandit task with forgone payoffs shown", [*habits, *_BANDIT[:3], *shown]
    simple = [*habits, "win-stay-lose-shift", *_BANDIT]
    rewards = np.unique(data.reward[data.teaches & ~np.isnan(data.reward)])
    if len(rewards) > _FEW_REWARDS:
        extra = ["pvl-delta", "orl"] if rewards[0] < 0 < rewards[-1] and len(data.options) > 2 else ["kalman"]
        return "a bandit task with graded payoffs", [*simple, *extra]
    if _is_baited(data):
        return "a baited schedule", [*simple, "q-learning+asymmetry", "actor-critic", "local-matching"]
    return "a bandit task", [*simple, "q-learning+asymmetry", "actor-critic"]


def compare_usable(
    given: Sequence[type[Agent]], data: Trials | Events, fitting: Fitting, found: Fit | None = None
) -> tuple[Comparison, dict[str, Likelihood], dict[str, str]]:
    """The comparison of the models that can be scored, their likelihoods, and why the others cannot be.

    The first is the baseline. A model that has been `found` and fitted already joins them, in place of any of its name.
    """
    with_defaults = sharing_records(data, fitting.by)
    with_defaults(given[0])  # so that the threads share one record
    tried = dict(zip(given, across_cores(partial(_tried, with_defaults, fitting), given), strict=True))
    left_out = {model.name: why for model, why in tried.items() if isinstance(why, str)}
    defaults = [each for each in tried.values() if isinstance(each, Likelihood)]
    if given[0].name in left_out:
        raise PuzzleboxError(left_out[given[0].name])
    fitting.require_use([each.space for each in defaults] + ([found.likelihood.space] if found else []))
    usable = {each.model.name: fitting.prepared(each, row_effects=False) for each in defaults}
    usable |= {found.model: found.likelihood} if found else {}
    near = {found.model: found.estimates.values} if found and len(found.names) > _FEW_PARAMETERS else {}

    def comparison_of(names: Iterable[str]) -> Comparison:
        return compared([usable[name] for name in names], data, replace(fitting, method="mle", effect=()), near)

    try:
        return comparison_of(usable), usable, left_out
    except Exception:
        comparison_of([given[0].name])  # if even the baseline fails, the data are the cause
        for name in list(usable)[1:]:
            try:
                comparison_of([name])
            except Exception as error:
                left_out[name] = explained(error)
        if not left_out.keys() & usable.keys():
            raise
    usable = {name: each for name, each in usable.items() if name not in left_out}
    return comparison_of(usable), usable, left_out


def _tried(with_defaults: Callable[[ModelLike], Likelihood], fitting: Fitting, model: type[Agent]) -> Likelihood | str:
    """A model's likelihood, or why it cannot be fitted. Trying it once also compiles it."""
    try:
        default = with_defaults(model)
    except Exception as error:  # a user's own model can fail in any way
        return explained(error)
    space = fitting.applied(default.space)  # an impossible value is the user's to mend
    try:
        if not model.held_out_only:
            typical = np.array([[entry.value for entry in space.free]])
            replace(fitting, effect=()).prepared(default)(typical, np.zeros(1, int), gradient=model.smooth)
    except Exception as error:
        return explained(error)
    return default


def explained(error: Exception) -> str:
    """An error as a sentence for the report."""
    if isinstance(error, PuzzleboxError):
        return str(error)
    return f"It stopped with {type(error).__name__}: {str(error).strip().partition(chr(10))[0].rstrip('.')}."

"""Which models are worth asking about, given the kind of experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from puzzlebox import models
from puzzlebox.comparison.comparing import Comparison, compare
from puzzlebox.core import Agent
from puzzlebox.data import Events, Trials
from puzzlebox.engine.backend import across_cores
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.units import By
from puzzlebox.models import ModelLike
from puzzlebox.simulation.payoffs import payoffs_of

_MOST_BIASES = 8  # options, beyond which a pull towards each would be too many parameters
_FEW_REWARDS = 3  # distinct values, beyond which the size of a payoff can matter in itself

_BANDIT = ["q-learning", "q-learning+forgetting", "q-learning+perseveration", "q-learning+forgetting+perseveration"]


@dataclass(frozen=True)
class Candidates:
    """The models to compare, the baseline first, and the `kind` of experiment that called for them."""

    kind: str
    models: list[type[Agent]]


def candidates_for(data: Trials | Events, own: Sequence[ModelLike] | None, thorough: bool = False) -> Candidates:
    """The baseline, and then the user's `own` models or else those that suit the data."""
    kind, suited = _for_events(thorough) if isinstance(data, Events) else _for_trials(data)
    baseline = "constant-rate" if isinstance(data, Events) else "random"
    found = dict.fromkeys(models.model(each) for each in (baseline, *(own or suited)))
    if len({each.name for each in found}) < len(found):
        raise PuzzleboxError("Two of the models have the same name. Give each its own.")
    return Candidates(kind, list(found))


def ignores_reward(name: str) -> bool:
    """Whether a model is a baseline, alone or with pulls that rewards do not move."""
    learner, *parts = name.split("+")
    return learner in ("random", "constant-rate") and set(parts) <= {"bias", "perseveration", "choice-kernel", "lapse"}


def is_two_step(data: Trials | Events) -> bool:
    """Whether the data have the form of the two-step task."""
    try:
        Likelihood.of("hybrid", data, "all")
    except PuzzleboxError:
        return False
    return True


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
    given: Sequence[type[Agent]], data: Trials | Events, by: By, fix: Mapping[str, float]
) -> tuple[Comparison, dict[str, str]]:
    """The comparison of the models that can be scored, and why the others cannot. The first is the baseline."""
    left_out = _refusals(given, data, by, fix)
    if given[0].name in left_out:
        raise PuzzleboxError(left_out[given[0].name])

    def compared(some: Sequence[type[Agent]]) -> Comparison:
        known = {name: value for name, value in fix.items() if any(spaces[each].knows(name) for each in some)}
        return compare(some, data, by=by, fix=known)

    usable, failed = [each for each in given if each.name not in left_out], {}
    spaces = {each: Likelihood.of(each, data, by).space for each in usable if fix}
    if unknown := [name for name in fix if not any(space.knows(name) for space in spaces.values())]:
        raise unknown_name("parameter", unknown[0], {e.name for space in spaces.values() for e in space.entries})
    try:
        return compared(usable), left_out
    except Exception:
        compared(usable[:1])  # if even the baseline fails, the data are the cause
        for each in usable[1:]:
            try:
                compared([each])
            except Exception as error:
                failed[each.name] = explained(error)
        if not failed:
            raise
    return compared([each for each in usable if each.name not in failed]), left_out | failed


def _refusals(given: Sequence[type[Agent]], data: Trials | Events, by: By, fix: Mapping[str, float]) -> dict[str, str]:
    """Why some models cannot be fitted, by name. Trying each once also compiles them, on all cores at a time."""

    def reason(model: type[Agent]) -> str:
        try:
            likelihood = Likelihood.of(model, data, by)
        except Exception as error:  # a user's own model can fail in any way
            return explained(error)
        space = likelihood.space.changed(applicable(fix, likelihood))  # an impossible value is the user's to mend
        try:
            if not model.held_out_only:
                typical = np.array([[entry.value for entry in space.free]])
                likelihood.but(space=space)(typical, np.zeros(1, int), gradient=model.smooth)
        except Exception as error:
            return explained(error)
        return ""

    return {model.name: why for model, why in zip(given, across_cores(reason, given), strict=True) if why}


def applicable(fix: Mapping[str, float], likelihood: Likelihood) -> dict[str, float]:
    """Those of the fixed values whose parameters a model has."""
    return {name: value for name, value in fix.items() if likelihood.space.knows(name)}


def explained(error: Exception) -> str:
    """An error as a sentence for the report."""
    if isinstance(error, PuzzleboxError):
        return str(error)
    return f"It stopped with {type(error).__name__}: {str(error).strip().partition(chr(10))[0].rstrip('.')}."

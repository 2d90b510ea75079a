"""The one step of a model of trials. Replay, rollout and free runs in a recorded design all take it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
from jax import Array

from puzzlebox.core.agent import IMPROPER, TOLERANCE
from puzzlebox.core.responses import Categorical, Distribution, TimedChoice
from puzzlebox.core.task import Outcome, Situation
from puzzlebox.core.trial import Trial
from puzzlebox.errors import PuzzleboxError

if TYPE_CHECKING:
    from puzzlebox.core.model import Model


class Given(NamedTuple):
    """A response that the record or the world supplies, on the rows where it is `known`."""

    value: Array
    known: Array | bool = True


class Step(NamedTuple):
    """What happened in one step."""

    responses: dict[str, Array]
    log_likelihood: Array  # of the responses that were given, and that count only where the choice was free
    of_read_outs: Array | float  # the same of those that count on any trial
    proper: Array | bool  # whether the probabilities of the options summed to 1
    answered: Array | bool  # false where a deadline passed


def take_step(
    model: "Model", trial: Trial, given: Mapping[str, Given], answer: Callable[[Array], tuple[Outcome, Situation]]
) -> Step:
    """Score the responses that are given, and draw the others or, in a replay, leave them missing. Then learn.

    `answer` says what a choice brings, and where it leads.
    """
    kind, responses = type(model), dict[str, Array]()
    model.vary_parameters(trial.columns)
    log_policy, proper = _policy(model, trial)
    answered: Array | bool = True
    if (timed := kind.choice_with_time(model, trial)) is None:
        choice, log_likelihood = _settled(model, Categorical(log_policy), given.get("choice"))
    else:
        choice, responses["rt"], log_likelihood, answered = _settled_together(model, timed, log_policy, given)
    model.note(
        choice_probability=jnp.where(choice.any(), jnp.exp(Categorical(log_policy).log_density(choice)), jnp.nan)
    )

    def settle(distributions: Mapping[str, Distribution]) -> Array | float:
        total: Array | float = 0.0
        for name, distribution in distributions.items():
            responses[name], log_density = _settled(model, distribution, given.get(name))
            if jnp.ndim(log_density) or jnp.ndim(responses[name]):
                raise PuzzleboxError(
                    f"{kind.name}: the distribution of {name} must be of one number, given the choice."
                )
            total += log_density
        return total

    log_likelihood += settle(kind.further_responses(model, trial := trial._replace(choice=choice)))
    made = {
        name: jnp.where(given[name].known, each, jnp.nan) if name in given else each for name, each in responses.items()
    }
    outcome, then = answer(choice)
    trial = trial._replace(columns={**trial.columns, **made}).answered(model.layout, outcome, then)
    model.absorb(trial, outcome.feedback)
    of_read_outs = settle(kind.read_outs(model, trial))
    if {"choice", *responses} != set(kind.responses):
        raise PuzzleboxError(
            f"{kind.name} has responses = {kind.responses}, which must be 'choice' and those that "
            f"`further_responses` gives: {('choice', *responses)}."
        )
    log_likelihood = log_likelihood if proper is True else jnp.where(proper, log_likelihood, IMPROPER)
    return Step({"choice": choice} | responses, log_likelihood, of_read_outs, proper, answered)


def _policy(model: "Model", trial: Trial) -> tuple[Array, Array | bool]:
    """The log-probabilities, and whether they sum to 1 over the options on offer, as a user's own may not."""
    log_policy = model.decide(trial)
    if not model.is_users_own("policy", "decide"):
        return log_policy, True
    probability = jnp.exp(log_policy)
    offered, total = jnp.where(trial.available, probability, 0.0).sum(), probability.sum()
    off = jnp.maximum(jnp.abs(offered - 1), jnp.abs(total - 1)) > TOLERANCE
    return log_policy - jnp.log(total), ~off  # a small constant inside a logarithm must not count as a gain


def _settled(model: "Model", distribution: Distribution, given: Given | None) -> tuple[Array, Array]:
    """A response, and its log-likelihood where it was given."""
    if given is None:
        return distribution.draw(model.noise), jnp.zeros(())
    value, known = given
    if known is True:
        return value, distribution.log_density(value)
    log_density = jnp.where(known, distribution.log_density(value), 0.0)
    return jnp.where(known, value, distribution.draw(model.noise)) if model.noise.draws else value, log_density


def _settled_together(
    model: "Model", timed: TimedChoice, log_policy: Array, given: Mapping[str, Given]
) -> tuple[Array, Array, Array, Array | bool]:
    """The choice, its time, their log-likelihood and whether they came in time. A choice may count without a time."""
    of_miss, choice = timed.log_probability_of_miss(), given.get("choice")
    if (time := given.get("rt")) is None:
        drawn, seconds = timed.draw(model.noise)
        drawn = drawn if choice is None else jnp.where(choice.known, choice.value, drawn)
        return drawn, seconds, jnp.zeros(()), of_miss is None or drawn.any()
    assert choice is not None
    log_likelihood = timed.log_density(choice.value, time.value)
    if time.known is not True:
        log_likelihood = jnp.where(time.known, log_likelihood, Categorical(log_policy).log_density(choice.value))
    if of_miss is not None:
        log_likelihood = jnp.where(choice.value.any(), log_likelihood, of_miss)
    return choice.value, time.value, log_likelihood, True

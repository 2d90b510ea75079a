"""The one step of a model of trials. Replay, rollout and free runs in a recorded design all take it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
from jax import Array

from puzzlebox.core.agent import IMPROPER, TOLERANCE
from puzzlebox.core.responses import Categorical, Distribution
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
    log_likelihood: Array  # of the responses that were given
    proper: Array | bool  # whether the probabilities of the options summed to 1


def take_step(
    model: "Model", trial: Trial, given: Mapping[str, Given], answer: Callable[[Array], tuple[Outcome, Situation]]
) -> Step:
    """Score the responses that are given, and draw the others or, in a replay, leave them missing. Then learn.

    `answer` says what a choice brings, and where it leads.
    """
    kind = type(model)
    model.vary_parameters(trial.columns)
    log_policy, proper = _policy(model, trial)
    choice, log_likelihood = _settled(model, Categorical(log_policy), given.get("choice"))
    model.note(
        choice_probability=jnp.where(choice.any(), jnp.exp(Categorical(log_policy).log_density(choice)), jnp.nan)
    )
    trial, responses = trial._replace(choice=choice), {"choice": choice}

    further = kind.further_responses(model, trial)
    if {"choice", *further} != set(kind.responses):
        raise PuzzleboxError(
            f"{kind.name} has responses = {kind.responses}, which must be 'choice' and those that "
            f"`further_responses` gives: {('choice', *further)}."
        )
    for name, distribution in further.items():
        responses[name], log_density = _settled(model, distribution, given.get(name))
        if jnp.ndim(log_density) or jnp.ndim(responses[name]):
            raise PuzzleboxError(f"{kind.name}: the distribution of {name} must be of one number, given the choice.")
        log_likelihood += log_density
        known = given[name].known if name in given else True
        trial = trial._replace(columns={**trial.columns, name: jnp.where(known, responses[name], jnp.nan)})

    outcome, then = answer(choice)
    model.absorb(trial.answered(model.layout, outcome, then), outcome.feedback)
    return Step(responses, log_likelihood if proper is True else jnp.where(proper, log_likelihood, IMPROPER), proper)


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

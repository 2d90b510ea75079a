"""Procedures that hold a policy still, gather experience with it, and only then change it."""

from dataclasses import dataclass
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import ArrayLike

from puzzlebox.arrays import Floats
from puzzlebox.core import Model, Parameter, Trial, safe_log
from puzzlebox.engine.rollout import Player
from puzzlebox.errors import unknown_name
from puzzlebox.models.sequential.temporal_difference import Sarsa
from puzzlebox.models.values import look_up
from puzzlebox.planning.chains import no_finite_value
from puzzlebox.planning.evaluation import (
    PolicyLike,
    average_reward,
    check_criterion,
    evaluate,
    finite_world,
    policy_gradient,
    policy_table,
    softmax_policy,
)
from puzzlebox.tasks import FiniteWorld, TaskLike
from puzzlebox.tasks.bandits import require

Seed = int | tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Progress:
    """The policy at the start and after each round, and what each is exactly worth."""

    policies: Floats  # rounds + 1, then what the learner sees x options
    expected: Floats

    @property
    def policy(self) -> Floats:
        """The last policy."""
        return self.policies[-1]


class _Follower(Model):
    """Follows a given policy."""

    chances = Parameter(labels=lambda model: [""] * (model.n_states * model.n_options))

    def policy(self, trial: Trial) -> Array:
        return safe_log(look_up(self.chances.reshape(self.n_states, -1), trial.state))


class _Critic(_Follower, Sarsa):
    """SARSA, with a rate that falls as a power of the number of times that each value has been corrected."""

    decay = Parameter()

    def start(self) -> None:
        super().start()
        self.counts = jnp.zeros_like(self.values)

    def correct(self, taken: Array, error: Array) -> None:
        self.counts += taken
        self.values += taken * error * jnp.maximum((taken * self.counts).sum(), 1) ** -self.decay


class _Estimator(_Follower):
    """Adds up reward times a trace of the eligibilities."""

    trace_decay = Parameter()

    def start(self) -> None:
        self.trace = self.total = jnp.zeros((self.n_states, self.n_options))
        self.steps = jnp.zeros(())

    def learn(self, trial: Trial) -> None:
        self.trace = self.trace_decay * self.trace + trial.state[:, None] * (trial.choice - self.probability)
        self.total += trial.reward * self.trace
        self.steps += 1


class _Earner(_Follower):
    """Adds up discounted rewards."""

    discount = Parameter()

    def start(self) -> None:
        self.total = self.steps = self.weight = jnp.zeros(())

    def learn(self, trial: Trial) -> None:
        self.weight = jnp.where(trial.first, 1.0, self.discount * self.weight)
        self.total += self.weight * trial.reward
        self.steps += 1


def _gather(
    model: type[Model], world: FiniteWorld, policies: Floats, trials: int, seed: Seed, **given: float
) -> pd.DataFrame:
    """The memory of one run for each policy. Parameters that are not given are 0."""
    require(trials >= 1 and len(policies) >= 1, "trials and runs must be at least 1.")
    columns = [
        policies.reshape(len(policies), -1) if name == "chances" else np.full((len(policies), 1), given.get(name, 0.0))
        for name in model.declared()
    ]
    return Player(model, world).rollout(np.hstack(columns), trials, seed).memory


def _copies(world: FiniteWorld, policy: PolicyLike, runs: int) -> Floats:
    return np.repeat(policy_table(world.dynamics, policy)[None], runs, axis=0)


def sampled_values(
    world: TaskLike,
    policy: PolicyLike = None,
    discount: float = 1.0,
    *,
    trials: int = 1000,
    runs: int = 1,
    decay: float = 0.8,
    seed: Seed = 0,
) -> Floats:
    """Q of a policy as SARSA learns it, at the rate `visits ** -decay`: runs x states x options, NaN if never tried."""
    check_criterion(discount, False)
    require(0.5 < decay <= 1, f"The values converge only for a decay above 0.5 and at most 1, not {decay}.")
    if (world := finite_world(world)).continuing and discount == 1:
        raise no_finite_value(world.dynamics.states[0], "no episode ever ends")
    memory = _gather(_Critic, world, _copies(world, policy, runs), trials, seed, discount=discount, decay=decay)
    return np.where(memory["counts"] > 0, memory["values"], np.nan)


def sampled_policy_iteration(
    world: TaskLike,
    policy: PolicyLike = None,
    discount: float = 1.0,
    *,
    rounds: int = 5,
    trials: int = 1000,
    epsilon: float = 0.1,
    seed: int = 0,
) -> Progress:
    """Evaluate a policy from experience, make it greedy but for a share `epsilon` of uniform choices, and repeat."""
    require(0 < epsilon <= 1, f"epsilon must be above 0, so that every option is tried, and at most 1, not {epsilon}.")
    world = finite_world(world)
    uniform, policies = policy_table(world.dynamics, None), [policy_table(world.dynamics, policy)]
    for turn in range(rounds):
        worth = sampled_values(world, policies[-1], discount, trials=trials, seed=(seed, turn))[0]
        tried = ~np.isnan(worth)
        greedy = np.eye(worth.shape[1])[np.where(tried, worth, -np.inf).argmax(axis=1)]
        explored = (1 - epsilon) * greedy + epsilon * uniform
        policies.append(np.where(tried.any(axis=1, keepdims=True), explored, policies[-1]))
    return Progress(np.array(policies), np.array([evaluate(world, each, discount).expected for each in policies]))


def gpomdp(
    world: TaskLike,
    policy: PolicyLike = None,
    *,
    trace_decay: float = 0.9,
    trials: int = 1000,
    runs: int = 1,
    seed: Seed = 0,
) -> Floats:
    """Each run's estimate of the average reward's gradient in the log odds: the mean of reward times a trace.

    Its bias vanishes, and its variance grows, as `trace_decay` nears 1. This is our formulation of Baxter & Bartlett's
    (2001) GPOMDP.
    """
    require(0 <= trace_decay < 1, f"trace_decay must be at least 0 and below 1, not {trace_decay}.")
    world = finite_world(world)
    memory = _gather(_Estimator, world, _copies(world, policy, runs), trials, seed, trace_decay=trace_decay)
    return memory["total"] / memory["steps"][:, None, None]


def finite_differences(
    world: TaskLike,
    policy: PolicyLike = None,
    discount: float = 1.0,
    *,
    average: bool = False,
    nudge: float = 0.3,
    trials: int = 1000,
    runs: int = 1,
    seed: Seed = 0,
) -> Floats:
    """Each run's estimate of the gradient in the log odds, from what is earned with each one nudged up and down."""
    check_criterion(discount, average)
    require(nudge > 0, f"nudge must be positive, not {nudge}.")
    if (world := finite_world(world)).continuing and not average:
        raise no_finite_value(world.dynamics.states[0], "no episode ever ends, so returns cannot be sampled")
    table = policy_table(world.dynamics, policy)
    nudges = nudge * np.eye(table.size).reshape(-1, *table.shape)
    nudged = table * np.exp(np.tile(np.concatenate([nudges, -nudges]), (runs, 1, 1)))
    memory = _gather(_Earner, world, nudged / nudged.sum(axis=2, keepdims=True), trials, seed, discount=discount)
    earned = (memory["total"] / (memory["steps"] if average else trials)).reshape(runs, 2, *table.shape)
    return (earned[:, 0] - earned[:, 1]) / (2 * nudge)


def gradient_ascent(
    world: TaskLike,
    policy: PolicyLike = None,
    discount: float = 1.0,
    *,
    average: bool = False,
    method: Literal["exact", "gpomdp", "finite-differences"] = "exact",
    step_size: float = 1.0,
    rounds: int = 100,
    seed: int = 0,
    **sampling: Any,
) -> Progress:
    """Move a softmax policy's log odds up the gradient. `sampling` goes to `gpomdp` or to `finite_differences`."""
    world = finite_world(world)

    def slope(policy: ArrayLike, turn: int) -> Floats:
        if method == "exact":
            return policy_gradient(world, policy, discount, average=average, **sampling)
        if method == "gpomdp":
            require(average, "gpomdp follows the gradient of the reward per step. Add average=True.")
            return gpomdp(world, policy, seed=(seed, turn), **sampling).mean(axis=0)
        if method == "finite-differences":
            return finite_differences(world, policy, discount, average=average, seed=(seed, turn), **sampling).mean(0)
        raise unknown_name("method", method, ("exact", "gpomdp", "finite-differences"))

    check_criterion(discount, average)
    policies = [policy_table(world.dynamics, policy)]
    with np.errstate(divide="ignore"):
        propensities = np.log(policies[0])
    for turn in range(rounds):
        propensities += step_size * slope(policies[-1], turn)
        policies.append(softmax_policy(world, propensities))
    worth = [average_reward(world, each) if average else evaluate(world, each, discount).expected for each in policies]
    return Progress(np.array(policies), np.array(worth))

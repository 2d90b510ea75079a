"""What a given policy is worth, exactly, and how that changes with the policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from puzzlebox.arrays import Floats
from puzzlebox.core.record import by_option
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.planning.chains import Chain
from puzzlebox.tasks import FiniteWorld, TaskLike, task
from puzzlebox.tasks.bandits import require
from puzzlebox.tasks.dynamics import Dynamics

PolicyLike = ArrayLike | Mapping[Any, Any] | None


@dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """A policy and its values. Arrays are over states, or over states x options."""

    states: tuple[str, ...]
    options: tuple[str, ...]
    policy: Floats  # the probability of each option
    values: Floats  # V; under the average criterion, the total excess of rewards over the gain
    action_values: Floats  # Q; NaN where an option is not on offer
    expected: float  # from the start: the return, or under the average criterion the reward per step
    gain: Floats | None = None  # under the average criterion: the reward per step from each state
    iterations: int = 0

    @property
    def choices(self) -> dict[str, str]:
        """The likeliest option in each state."""
        return {state: self.options[best] for state, best in zip(self.states, self.policy.argmax(axis=1), strict=True)}

    @property
    def table(self) -> pd.DataFrame:
        """One row per state."""
        columns: dict[str, Any] = {"state": self.states, "choice": list(self.choices.values()), "value": self.values}
        columns |= by_option({"value": self.action_values, "probability": self.policy}, self.options)
        return pd.DataFrame(columns if self.gain is None else columns | {"gain": self.gain})

    def __repr__(self) -> str:
        return self.table.to_string(index=False, max_rows=60, float_format="{:.6g}".format)


def finite_world(world: TaskLike) -> FiniteWorld:
    """A task that has exact solutions."""
    if not isinstance(found := task(world), FiniteWorld):
        raise PuzzleboxError(f"{found.name} is not a finite world, such as tree, maze or a tasks.MDP of your own.")
    return found


def check_criterion(discount: float, average: bool) -> None:
    """Refuse a discount that makes no sense."""
    require(0 <= discount <= 1, f"discount must lie between 0 and 1, not {discount}.")
    require(discount == 1 or not average, "The average reward is not discounted. Give a discount or average=True.")


def softmax_policy(world: TaskLike, propensities: ArrayLike) -> Floats:
    """The policy with these log odds over what the learner sees x options. Leading axes are kept."""
    offered = finite_world(world).dynamics.shown_available
    require(np.shape(propensities)[-2:] == offered.shape, f"propensities must have the shape {offered.shape}.")
    odds = np.where(offered, propensities, -np.inf)
    odds = np.exp(odds - odds.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def policy_table(world: Dynamics, policy: PolicyLike) -> Floats:
    """Any form of a policy, as probabilities over what the learner sees x options."""
    offered = world.shown_available
    table = offered / offered.sum(axis=1, keepdims=True)
    if isinstance(policy, Mapping):
        rows = {name: row for row, name in enumerate(world.shown)}
        for state, choice in policy.items():
            if str(state) not in rows:
                raise unknown_name("state", str(state), rows)
            chances = {str(name): p for name, p in (choice if isinstance(choice, Mapping) else {choice: 1}).items()}
            if stray := chances.keys() - set(world.options):
                raise unknown_name("option", stray.pop(), world.options)
            table[rows[str(state)]] = [chances.get(name, 0) for name in world.options]
    elif policy is not None:
        given = np.asarray(policy)
        table = (given[:, None] == np.arange(len(world.options)) if given.ndim == 1 else given).astype(float)
        size = f"{len(offered)} states x {len(world.options)} options"
        require(table.shape == offered.shape, f"A policy here is an option's index for each state, or {size}.")
    valid = (table >= 0).all(axis=1) & (np.abs((table * offered).sum(axis=1) - 1) < 1e-6) & ~(table * ~offered).any(1)
    require(valid, f"In state {world.shown[valid.argmin()]!r}, the policy must share 1 among the options on offer.")
    return table / table.sum(axis=1, keepdims=True)


def chain_of(world: Dynamics, policy: PolicyLike, discount: float, average: bool) -> Chain:
    """The chain of a policy that goes by what the learner sees."""
    check_criterion(discount, average)
    table = policy_table(world, policy)
    return Chain(world, table if world.observations is None else world.observations @ table, discount, average)


def look_ahead(world: Dynamics, values: Floats, average: bool) -> Floats:
    """The mean of `values` one step on. With `average`, the end of an episode leads to the start of the next."""
    return world.ahead(values) + world.ending * (world.start @ values) if average else world.ahead(values)


def solution_of(chain: Chain, values: Floats, gain: Floats | None, iterations: int = 0) -> Solution:
    """A chain's policy, with the action values that follow from its state values."""
    world = chain.world
    excess = world.rewards if gain is None else world.rewards - gain[:, None]
    worth = np.where(world.available, excess + chain.discount * look_ahead(world, values, chain.average), np.nan)
    expected = float(world.start @ (values if gain is None else gain))
    return Solution(world.states, world.options, chain.policy, values, worth, expected, gain, iterations)


def solved(chain: Chain, iterations: int = 0) -> Solution:
    """A chain's exact values."""
    return solution_of(chain, chain.values, chain.gain if chain.average else None, iterations)


def evaluate(world: TaskLike, policy: PolicyLike = None, discount: float = 1.0, *, average: bool = False) -> Solution:
    """The exact V and Q of a policy: discounted, undiscounted, or with `average` relative to the reward per step.

    A policy is probabilities over states x options, an option's index for each state, or a dictionary from states to
    an option or to options' probabilities. It is uniform wherever it says nothing. Where states are hidden, it goes by
    what the learner sees, and the result is over the hidden states.
    """
    return solved(chain_of(finite_world(world).dynamics, policy, discount, average))


def average_reward(world: TaskLike, policy: PolicyLike = None) -> float:
    """The exact reward per step, in the long run, of a policy without memory."""
    chain = chain_of(finite_world(world).dynamics, policy, 1.0, True)
    return float(chain.world.start @ chain.gain)


def policy_gradient(
    world: TaskLike, policy: PolicyLike = None, discount: float = 1.0, *, average: bool = False
) -> Floats:
    """The exact gradient of `evaluate(...).expected` in a softmax policy's log odds, over what is seen x options."""
    dynamics = finite_world(world).dynamics
    table, chain = policy_table(dynamics, policy), chain_of(dynamics, policy, discount, average)
    worth = np.nan_to_num(solved(chain).action_values)
    if average:  # a passing state matters only through which of the lasting classes it leads to
        weighted = chain.occupancy[:, None] * worth + chain.visits[:, None] * look_ahead(dynamics, chain.gain, True)
    else:
        weighted = chain.visits[:, None] * worth
    slopes = weighted if dynamics.observations is None else dynamics.observations.T @ weighted
    return table * (slopes - (table * slopes).sum(axis=1, keepdims=True))

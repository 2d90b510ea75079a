"""The best policy of a finite world, by policy iteration or value iteration."""

from dataclasses import replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from puzzlebox.arrays import Floats, Integers
from puzzlebox.errors import PuzzleboxError
from puzzlebox.planning.chains import Chain, no_finite_value, sparse
from puzzlebox.planning.evaluation import (
    PolicyLike,
    Solution,
    chain_of,
    check_criterion,
    finite_world,
    look_ahead,
    solution_of,
    solved,
)
from puzzlebox.tasks import MDP, TaskLike
from puzzlebox.tasks.dynamics import Dynamics

_TIE = 1e-13  # relative to the largest value or reward: a smaller advantage is rounding, and acting on it could cycle
_MOST_OPENING_SWEEPS = 30
_FAR_SIGHTED = 0.999


def improve(world: TaskLike, policy: PolicyLike = None, discount: float = 1.0, *, average: bool = False) -> Solution:
    """One round of policy iteration: the policy that is greedy for the given one's values, with its own values."""
    dynamics = _fully_seen(world, discount, average)
    chain = chain_of(dynamics, policy, discount, average)
    return solved(_following(dynamics, _improved(chain, solved(chain)), discount, average), 1)


def policy_iteration(world: TaskLike, discount: float = 1.0, *, average: bool = False) -> Solution:
    """The best policy and its exact values: evaluate and improve until nothing changes."""
    dynamics = _fully_seen(world, discount, average)
    if discount == 1 and not average:
        choice = _safe_choices(dynamics)
    elif average:  # a poor policy can linger so long in one corner that its values drown in rounding
        choice = policy_iteration(MDP(dynamics), _FAR_SIGHTED).policy.argmax(axis=1)
    else:
        choice = _first_guess(dynamics, discount)
    tried = set()
    for rounds in range(1, 1000 + len(choice)):
        chain = _following(dynamics, choice, discount, average)
        tried.add(hash(choice.tobytes()))
        solution = solved(chain, rounds)
        choice = _improved(chain, solution)
        if hash(choice.tobytes()) in tried:  # only policies that are equal but for rounding can come round again
            return solution
    raise PuzzleboxError("Policy iteration does not settle, as rounding swamps the differences. Give a lower discount.")


def value_iteration(
    world: TaskLike,
    discount: float = 1.0,
    *,
    average: bool = False,
    tolerance: float = 1e-12,
    most_sweeps: int = 100_000,
) -> Solution:
    """The best policy and its values, by sweeps of the Bellman equation.

    It stops when a sweep changes nothing by more than `tolerance * (1 - discount)` of the largest value, which puts
    discounted values within `tolerance` of it. With no discount it goes on until only rounding is left.
    """
    dynamics = _fully_seen(world, discount, average)
    undiscounted = discount == 1 and not average
    choice = _safe_choices(dynamics) if undiscounted else dynamics.available.argmax(axis=1)
    # From 0, undiscounted sweeps can settle on a reward whose cost is put off for ever. From below they cannot.
    values = _following(dynamics, choice, 1.0, False).values if undiscounted else np.zeros(len(choice))
    close, size = max(tolerance * (1 - discount), 4e-15), np.abs(dynamics.rewards).max()
    for sweep in count(1):
        worth = _offered(dynamics, dynamics.rewards + discount * look_ahead(dynamics, values, average))
        choice, change = _greedy(dynamics, worth, choice), worth.max(axis=1) - values
        settled = (np.ptp(change) if average else np.abs(change).max()) <= close * max(size, np.abs(values).max())
        chain = _following(dynamics, choice, discount, average)
        if settled and average:
            anchored = values - chain.occupancy @ values
            return solution_of(chain, anchored, np.full(len(values), change.mean()), sweep)
        if settled:
            return solution_of(chain, values + change, None, sweep)
        if undiscounted and sweep.bit_count() == 1:
            solved(chain)  # refuses a world in which the values would grow for ever
        if sweep >= most_sweeps:
            break
        # Half steps keep a periodic world from oscillating.
        values = values + ((change - change[0]) / 2 if average else change)
    cause = " The best reward per step may differ between states." if average else ""
    raise PuzzleboxError(f"Value iteration has not settled in {most_sweeps:,} sweeps.{cause} Use policy_iteration.")


def _fully_seen(world: TaskLike, discount: float, average: bool) -> Dynamics:
    check_criterion(discount, average)
    dynamics = finite_world(world).dynamics
    if dynamics.observations is not None:
        raise PuzzleboxError(
            "This world hides its states, so no learner could follow a policy over them. For the best policy that goes "
            "by what is seen, use gradient_ascent. To solve it with its states shown, pass task.revealed()."
        )
    return dynamics


def _following(world: Dynamics, choice: Integers, discount: float, average: bool) -> Chain:
    return Chain(world, np.eye(len(world.options))[choice], discount, average)


def _offered(world: Dynamics, worth: Floats) -> Floats:
    return np.where(world.available, worth, -np.inf)


def _best(world: Dynamics, worth: Floats) -> NDArray[np.bool_]:
    best = worth.max(axis=1, keepdims=True)
    return worth >= best - _TIE * max(np.abs(best).max(), np.abs(world.rewards).max())


def _greedy(world: Dynamics, worth: Floats, present: Integers) -> Integers:
    """The best option in each state, which on a tie is the present one."""
    return np.where(_best(world, worth)[np.arange(len(present)), present], present, worth.argmax(axis=1))


def _first_guess(world: Dynamics, discount: float) -> Integers:
    """The choices after a few sweeps, which are far cheaper than the evaluations that they save."""
    worth = _offered(world, world.rewards)
    for _ in range(_MOST_OPENING_SWEEPS):
        before = worth.argmax(axis=1)
        worth = _offered(world, world.rewards + discount * world.ahead(worth.max(axis=1)))
        if (worth.argmax(axis=1) == before).all():
            break
    return worth.argmax(axis=1)


def _improved(chain: Chain, solution: Solution) -> Integers:
    world, present = chain.world, chain.policy.argmax(axis=1)
    worth = _offered(world, solution.action_values)
    if chain.average:  # first by the gain that an option leads to, and only then by its value
        # The offset widens what counts as a tie, since equal gains come from different solves.
        gains = _offered(world, look_ahead(world, chain.gain, True) + 100 * np.abs(world.rewards).max())
        worth = np.where(_best(world, gains), worth, -np.inf)
    elif chain.discount == 1 and (chain.policy.max(axis=1) < 1).any():
        # Going round in circles can tie with going on, so among the best options it takes those that get somewhere.
        heading = _heading_for_safety(replace(world, available=_best(world, worth)), chain.values <= 0)
        present = np.where(heading < 0, present, heading)
    return _greedy(world, worth, present)


def _safe_choices(world: Dynamics) -> Integers:
    """A policy with finite undiscounted values."""
    choice = _heading_for_safety(world, np.ones(len(world.states), bool))
    if (choice < 0).any():
        raise no_finite_value(world.states[choice.argmin()], "rewards never stop, whatever is chosen")
    return choice


def _heading_for_safety(world: Dynamics, may_idle: NDArray[np.bool_]) -> Integers:
    """Choices that head for the end, or for where it can idle at no cost; -1 where there is no way."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    states, idle = len(world.states), world.available & (world.rewards == 0) & may_idle[:, None]
    while (leaves := idle & (world.ahead(1.0 - idle.any(axis=1)) > 0)).any():
        idle &= ~leaves
    safe = np.where(idle.any(axis=1, keepdims=True), idle, world.available & (world.ending > 0))

    # Search backwards from safety, by likely transitions. The nodes are rows of `transitions`, states, then the root.
    moves = sparse(world.transitions).tocoo()
    rows, root = world.available.size, world.available.size + states
    offered, first = np.flatnonzero(world.available.T), np.flatnonzero(safe.T)
    origin = np.concatenate([rows + moves.col, offered, np.full(len(first), root)])
    target = np.concatenate([moves.row, rows + offered % states, first])
    chance = np.concatenate([moves.data, np.ones(len(offered)), np.where(idle, 1.0, world.ending).T[safe.T]])
    ends = (origin.astype(np.int32), target.astype(np.int32))
    links = csr_array((1 / np.maximum(chance, 1e-100), ends), (root + 1, root + 1))
    through = dijkstra(links, indices=root, return_predecessors=True)[1][rows:root]
    return np.where(through < 0, -1, through // states).astype(np.int64)

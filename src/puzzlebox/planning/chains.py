"""The Markov chain that a policy makes of a world: what it earns, and where it spends its time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from puzzlebox.arrays import Floats, Integers
from puzzlebox.errors import PuzzleboxError
from puzzlebox.tasks.dynamics import Dynamics, Matrix

_FEW_STATES = 200  # up to here, elimination beats iteration
_LEAST_DENSITY = 0.2  # from here, a sparse matrix is faster to solve as a dense one
_LONGEST_WAIT = 1e10  # steps, beyond which fewer than six digits of a value would be right
_RESIDUAL = 2e-14  # relative to the solution or the target: about what elimination leaves


def sparse(matrix: Matrix) -> Matrix:
    """A copy that lists only the entries that are not 0."""
    from scipy.sparse import csr_array

    listed = csr_array(matrix, copy=True)
    listed.eliminate_zeros()
    return listed


def solve(system: Matrix, target: Floats) -> Floats:
    """The x with `system @ x = target`.

    Where states mix quickly, a few iterations reach rounding error, and elimination would fill a sparse matrix in.
    Where they mix slowly, as in a maze, it is the other way round. So iteration is tried first, and checked.
    """
    count, dense = len(target), isinstance(system, np.ndarray)
    if not dense and (count <= _FEW_STATES or system.nnz > _LEAST_DENSITY * count**2):
        system, dense = system.toarray(), True
    if count <= _FEW_STATES:
        return np.linalg.solve(system, target)
    from scipy.sparse.linalg import bicgstab, spsolve

    found = np.zeros(count)
    with np.errstate(all="ignore"):
        for _ in range(6):  # a restart also gets past a breakdown
            residual = target - system @ found
            if (size := np.abs(residual).max()) <= _RESIDUAL * max(np.abs(found).max(), np.abs(target).max()):
                return found
            change, failed = bicgstab(system, residual / size, rtol=1e-7, maxiter=count // 30 if dense else 300)
            if failed > 0:
                break
            found += size * change
    return np.linalg.solve(system, target) if dense else spsolve(system.tocsc(), target)


def _leaving(moves: Matrix, discount: float = 1.0) -> Matrix:
    """The identity less the discounted moves."""
    if isinstance(moves, np.ndarray):
        system = -discount * moves
        system[np.diag_indices(len(system))] += 1
        return system
    from scipy.sparse import eye_array

    return (eye_array(moves.shape[0]) - discount * moves).tocsr()


@dataclass(frozen=True)
class Chain:
    """A policy, as states x options, in a world. With `average`, the next episode follows at once on the last."""

    world: Dynamics
    policy: Floats
    discount: float
    average: bool

    @cached_property
    def rewards(self) -> Floats:
        """The mean reward of a step from each state."""
        return (self.policy * self.world.rewards).sum(axis=1)

    @cached_property
    def ending(self) -> Floats:
        """The probability that a step from each state ends the episode."""
        return (self.policy * self.world.ending).sum(axis=1)

    @cached_property
    def moves(self) -> Matrix:
        """The probability of each next state."""
        from scipy.sparse import csr_array

        count, (state, option) = len(self.policy), np.nonzero(self.policy)
        mixing = csr_array((self.policy[state, option], (state, option * count + state)), (count, self.policy.size))
        moves = mixing @ self.world.transitions
        if self.average:
            return sparse(moves) + csr_array(self.ending[:, None]) @ csr_array(self.world.start[None])
        return moves

    @cached_property
    def classes(self) -> Integers:
        """For each state, the number of the set that it lies in and that is never left; -1 if there is none."""
        from scipy.sparse.csgraph import connected_components

        links = sparse(self.moves)
        count, component = connected_components(links, connection="strong")
        origin, target = (component[side] for side in links.nonzero())
        closed = np.bincount(origin[origin != target], minlength=count) == 0
        if not self.average:
            closed[component[self.ending > 0]] = False
        return np.where(closed, np.cumsum(closed) - 1, -1)[component]

    @cached_property
    def passing(self) -> NDArray[np.bool_]:
        """The states that get a finite number of visits, once those are discounted."""
        return np.ones(len(self.policy), bool) if self.discount < 1 else self.classes < 0

    def _until_absorbed(self, gathered: Floats, backwards: bool = False) -> Floats:
        """The discounted sum of a quantity over the visits to passing states; 0 for the other states."""
        total = np.zeros(len(self.policy))
        total[self.passing] = solve(self._system.T if backwards else self._system, gathered[self.passing])
        return total

    @cached_property
    def _system(self) -> Matrix:
        passing = self.passing
        system = _leaving(self.moves if passing.all() else self.moves[passing][:, passing], self.discount)
        if self.discount == 1 and not (np.abs(solve(system, np.ones(passing.sum()))) < _LONGEST_WAIT).all():
            raise PuzzleboxError(
                f"This policy wanders for over {_LONGEST_WAIT:,.0f} steps before it ends or settles, so that rounding "
                "would swamp its values. Give a discount below 1."
            )
        return system

    @cached_property
    def visits(self) -> Floats:
        """The discounted number of visits to each passing state, from the start."""
        return self._until_absorbed(self.world.start, backwards=True)

    @cached_property
    def values(self) -> Floats:
        """Each state's expected return, or with `average` its total excess over the gain."""
        if self.average:
            lasting = self._long_run[1]
            return lasting + self._until_absorbed(self.rewards - self.gain + self.moves @ lasting)
        paid = np.abs(self.rewards) > 1e-14 * np.abs(self.world.rewards).max()
        if (endless := paid & ~self.passing).any():
            raise no_finite_value(self.world.states[endless.argmax()], "a policy can go on gaining or losing for ever")
        return self._until_absorbed(self.rewards)

    @cached_property
    def gain(self) -> Floats:
        """The reward per step in the long run, from each state."""
        lasting = self._long_run[0]
        return lasting + self._until_absorbed(self.moves @ lasting)

    @cached_property
    def occupancy(self) -> Floats:
        """The share of steps spent in each state in the long run, from the start."""
        return self._long_run[2] * self._class_total(self.world.start + self.visits @ self.moves)

    def _class_total(self, quantity: Floats) -> Floats:
        return np.where(self.passing, 0.0, np.bincount(self.classes + 1, quantity)[self.classes + 1])

    @cached_property
    def _long_run(self) -> tuple[Floats, Floats, Floats]:
        """For the states that recur: the gain, the value, and the share of its class's steps that each gets."""
        from scipy.sparse import csr_array

        recurs = ~self.passing
        _, first, member = np.unique(self.classes[recurs], return_index=True, return_inverse=True)
        order = np.arange(len(member))
        is_first = np.isin(order, first)
        # Values are fixed only up to a constant in each class, so the unknown of its first state can be the gain.
        gains = csr_array((np.ones(len(order)), (order, first[member])), (len(order), len(order)))
        system = (_leaving(self.moves[recurs][:, recurs]).multiply(~is_first) + gains).tocsr()
        unknowns = solve(system, self.rewards[recurs])
        gain, relative, share = np.zeros((3, len(recurs)))
        gain[recurs], relative[recurs] = unknowns[first[member]], unknowns * ~is_first
        share[recurs] = solve(system.T, is_first.astype(float))
        return gain, relative - self._class_total(share * relative), share


def no_finite_value(state: str, reason: str) -> PuzzleboxError:
    """The error for an undiscounted sum of rewards that has no limit."""
    return PuzzleboxError(
        f"State {state!r} has no finite value: from there, {reason}. "
        "Give a discount below 1, or ask for the reward per step with average=True."
    )

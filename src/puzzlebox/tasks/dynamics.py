"""The numbers that define a finite world, checked, from arrays or from a table of outcomes."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from puzzlebox.arrays import Column, Floats, Integers, Numbers
from puzzlebox.data.cells import label_key
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.tasks.bandits import option_labels, require

END = "end"
Matrix = Any  # a NumPy array, or one of SciPy's compressed sparse rows
Stacked = Matrix | Sequence[Matrix]  # one for each option
Table = Mapping[Any, Any]  # as a user writes it, in Python or TOML
_MOST_DENSE_STATES = 200
_ROUNDING = 1e-6  # how far from 1 probabilities may sum, as single precision leaves them, before they are rescaled


class Outcomes(NamedTuple):
    """Everything that can follow a choice."""

    row: Integers  # option * number of states + state
    successor: Integers  # -1 where the episode ends
    probability: Floats
    reward: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Dynamics:
    """A finite world in the form that planning needs. Simulation takes the `outcomes`, which are listed on demand."""

    states: tuple[str, ...]
    options: tuple[str, ...]
    transitions: Matrix  # (options * states) x states, without the transitions that end the episode
    ending: Floats  # states x options: the probability that the episode ends
    rewards: Floats  # states x options: the mean reward
    available: NDArray[np.bool_]  # states x options
    start: Floats
    observations: Floats | None  # states x `shown`; None where the learner sees the state itself
    shown: tuple[str, ...]
    outcomes: Callable[[], Outcomes]

    def __post_init__(self) -> None:
        require(not any("|" in name for name in self.options), "The name of an option cannot hold a |.")
        if not (offers := self.available.any(axis=1)).all():
            raise PuzzleboxError(f"State {self.states[offers.argmin()]!r} has no options.")
        if self.observations is not None:
            state, seen = np.nonzero(self.observations)
            if (differs := (self.available[state] != self.shown_available[seen]).any(axis=1)).any():
                name = self.shown[seen[differs.argmax()]]
                raise PuzzleboxError(f"The states that look like {name!r} must all offer the same options.")

    def __repr__(self) -> str:
        return f"<{len(self.states):,} states, {len(self.options):,} options>"

    @cached_property
    def shown_available(self) -> NDArray[np.bool_]:
        """The options on offer with each thing that the learner can see."""
        return self.available if self.observations is None else self.available[self.observations.argmax(axis=0)]

    def ahead(self, values: Floats) -> Floats:
        """The mean of `values` over the next state, for each state and option. The end counts as 0."""
        return (self.transitions @ values).reshape(len(self.options), -1).T


def from_arrays(
    transitions: Stacked,
    rewards: Stacked,
    start: int | ArrayLike,
    terminal: Sequence[int],
    available: ArrayLike | None,
    observations: ArrayLike | None,
    states: Sequence[str] | None,
    options: Sequence[str] | None,
) -> Dynamics:
    """See `MDP.from_arrays`."""
    moves = _stacked("transitions", transitions)
    n_states, n_options = moves.shape[1], len(transitions)
    state_names = _names("states", states, map(str, range(n_states)))
    option_names = _names("options", options, option_labels(n_options))
    offered = np.ones((n_states, n_options), bool) if available is None else np.array(available, bool)
    require(offered.shape == (n_states, n_options), f"available must be {n_states} states x {n_options} options.")
    ends = np.isin(np.arange(n_states), _indices("terminal", terminal, n_states))
    offered[ends] = True
    used = (offered & ~ends[:, None]).T.ravel()

    require(moves.min() >= 0, "transitions must be probabilities, but some are negative or missing.")
    totals = moves @ np.ones(n_states)
    if (wrong := used & (np.abs(totals - 1) > _ROUNDING)).any():
        option, state = divmod(int(wrong.argmax()), n_states)
        raise PuzzleboxError(
            f"The transitions of option {option_names[option]!r} in state {state_names[state]!r} sum to "
            f"{totals[wrong][0]:.9g}, not 1. They are options x states x next states; mark the states that end an "
            "episode in `terminal`, and the options that a state lacks in `available`."
        )
    moves = _scaled(moves, (used / np.where(used, totals, 1))[:, None])
    mean, payoffs = _payoffs(rewards, moves, n_options)
    mean = np.where(used, mean, 0.0)
    require(np.isfinite(mean), "rewards must be finite. To rule an option out, use `available`.")

    def outcomes() -> Outcomes:
        row, column = moves.nonzero()
        reward = mean[row] if payoffs is None else payoffs[row, column]
        return Outcomes(row, np.where(ends[column], -1, column), moves[row, column], reward)

    opening = _distribution("start", np.arange(n_states) == start if np.ndim(start) == 0 else start, (n_states,))
    require(not opening[ends].any(), "An episode cannot start in a terminal state. Give another `start`.")
    seen = None if observations is None else np.asarray(observations)
    if seen is not None:
        seen = np.eye(int(seen.max()) + 1)[_indices("observations", seen, n_states)] if seen.ndim == 1 else seen
        seen = _distribution("observations", seen, (n_states, seen.shape[-1]))
        offered[ends] = offered[(seen * ~ends[:, None]).argmax(axis=0)][seen[ends].argmax(axis=1)]
    return Dynamics(
        state_names,
        option_names,
        _scaled(moves, ~ends) if ends.any() else moves,
        (moves @ ends if ends.any() else np.zeros(len(used))).reshape(n_options, -1).T + ends[:, None],
        mean.reshape(n_options, -1).T,
        offered,
        opening,
        seen,
        state_names if seen is None else tuple(map(str, range(seen.shape[1]))),
        outcomes,
    )


def from_table(table: Table, start: object, observations: Table | None) -> Dynamics:
    """See `MDP.from_table`."""
    nested = isinstance(table, Mapping) and table and all(isinstance(entry, Mapping) for entry in table.values())
    require(nested, "states must give each state its options, and each option its outcomes.")
    states = {str(name): index for index, name in enumerate(table)}
    require(END not in states, f"{END!r} stands for the end of an episode, so no state can have that name.")
    names = dict.fromkeys(str(option) for offers in table.values() for option in offers)
    options = {name: index for index, name in enumerate(names)}
    require(options, "No state has any options.")
    targets, listed = states | {END: -1}, []
    for state, (name, offers) in enumerate(table.items()):
        for option, given in offers.items():
            row = options[str(option)] * len(states) + state
            listed += [(row, *one) for one in _outcomes(given, targets, f"option {option!r} in state {name!r}")]
    outcomes = Outcomes(*map(np.array, zip(*listed, strict=True)))

    def total(weights: Floats) -> Column:
        return np.bincount(outcomes.row, weights, len(options) * len(states)).reshape(len(options), -1).T

    seen, shown = None, states
    if observations is not None:
        require(isinstance(observations, Mapping), "observations must say what each state looks like.")
        looks = {name: {name: 1.0} for name in states}
        for name, look in observations.items():
            _position(states, name)
            looks[str(name)] = _chances(look)
        shown = {name: i for i, name in enumerate(dict.fromkeys(name for look in looks.values() for name in look))}
        seen = np.array([_spread(f"observations of {name!r}", look, shown) for name, look in looks.items()])
    return Dynamics(
        _distinct("states", map(str, table)),
        _distinct("options", options),
        _matrix(outcomes, (len(options) * len(states), len(states))),
        total(outcomes.probability * (outcomes.successor < 0)),
        total(outcomes.probability * outcomes.reward),
        total(outcomes.probability) > 0,
        _spread("start", _chances(next(iter(states)) if start is None else start), states),
        seen,
        tuple(shown) if seen is None else _distinct("observations", shown),
        lambda: outcomes,
    )


def _outcomes(given: Any, targets: Mapping[str, int], where: str) -> list[tuple[int, float, float]]:
    """One option's successors, probabilities and rewards."""
    found = []
    for outcome in given if isinstance(given, list | tuple) else [given]:
        fields = outcome if isinstance(outcome, Mapping) else {"to": outcome}
        if stray := fields.keys() - {"to", "p", "reward"}:
            raise unknown_name(f"entry of {where}:", str(stray.pop()), ("to", "p", "reward"))
        if "to" not in fields:
            raise PuzzleboxError(f'Say where {where} leads: to = "STATE", or to = "{END}".')
        chance, reward = fields.get("p", 1.0), fields.get("reward", 0.0)
        if not all(isinstance(number, Real) and isfinite(number) for number in (chance, reward)) or chance < 0:
            raise PuzzleboxError(
                f"{where.capitalize()} needs a probability and a number, not {chance!r} and {reward!r}."
            )
        found.append((_position(targets, fields["to"]), chance, float(reward)))
    if abs((total := sum(chance for _, chance, _ in found)) - 1) > _ROUNDING:
        raise PuzzleboxError(f"The probabilities of {where} sum to {total:.9g}, not 1.")
    return [(successor, chance / total, reward) for successor, chance, reward in found if chance]


def _matrix(outcomes: Outcomes, shape: tuple[int, int]) -> Matrix:
    row, column, probability, _ = (entries[outcomes.successor >= 0] for entries in outcomes)
    if shape[1] <= _MOST_DENSE_STATES:
        return np.bincount(row * shape[1] + column, probability, shape[0] * shape[1]).reshape(shape).astype(float)
    from scipy.sparse import csr_array

    return csr_array((probability, (row, column)), shape)


def _stacked(name: str, given: Stacked) -> Matrix:
    """One square matrix for each option, as a single tall one."""
    shapes = {np.shape(matrix) for matrix in given} if np.iterable(given) else set()
    square = len(shapes) == 1 and len(shape := min(shapes)) == 2 and shape[0] == shape[1] > 0
    require(square, f"{name} must be options x states x next states: one square matrix for each option.")
    if not any(hasattr(matrix, "tocsr") for matrix in given):
        return np.asarray(given, float).reshape(-1, shape[0])
    from scipy.sparse import csr_array, vstack

    return vstack([csr_array(matrix, dtype=float) for matrix in given], format="csr")


def _scaled(matrix: Matrix, factors: Numbers) -> Matrix:
    return matrix * factors if isinstance(matrix, np.ndarray) else matrix.multiply(factors).tocsr()


def _payoffs(rewards: Stacked, moves: Matrix, n_options: int) -> tuple[Floats, Matrix | None]:
    """The mean reward of each row of `moves`, and the reward of each transition if that was given."""
    n_states = moves.shape[1]
    shapes = f"rewards must have the shape ({n_states},), ({n_states}, {n_options}) or that of transitions."
    if np.iterable(rewards) and np.ndim(next(iter(rewards), 0)) == 2:
        payoffs = _stacked("rewards", rewards)
        require(payoffs.shape == moves.shape, shapes)
        weighted = _scaled(payoffs, moves) if isinstance(moves, np.ndarray) else _scaled(moves, payoffs)
        return weighted @ np.ones(n_states), payoffs.copy()
    given = np.asarray(rewards, float)
    require(given.shape in ((n_states,), (n_states, n_options)), shapes)
    return np.broadcast_to(given.T, (n_options, n_states)).ravel(), None


def _names(kind: str, given: Sequence[str] | None, usual: Iterable[str]) -> tuple[str, ...]:
    usual = tuple(usual)
    require(given is None or len(given) == len(usual), f"{kind} must be {len(usual)} names.")
    return usual if given is None else _distinct(kind, map(str, given))


def _distinct(kind: str, given: Iterable[str]) -> tuple[str, ...]:
    names = tuple(given)
    key, count = Counter(map(label_key, names)).most_common(1)[0]
    require(count == 1, f"Two {kind} would both be read as {key!r} in a table. Give them different names.")
    return names


def _indices(name: str, given: ArrayLike, count: int) -> Integers:
    numbers = np.asarray(given)
    whole = not numbers.size or (numbers.dtype.kind in "iu" and numbers.min() >= 0 and numbers.max() < count)
    require(whole, f"{name} must be whole numbers from 0 to {count - 1}.")
    return numbers.astype(np.int64)


def _distribution(name: str, given: ArrayLike, shape: tuple[int, ...]) -> Floats:
    chances = np.asarray(given)
    valid = chances.shape == shape and chances.dtype.kind in "biuf" and (chances >= 0).all()
    size = " x ".join(map(str, shape))
    require(
        valid and np.abs(chances.sum(axis=-1) - 1).max() <= _ROUNDING,
        f"{name} must be one of the {shape[-1]}, or {size} probabilities that sum to 1.",
    )
    return chances / chances.sum(axis=-1, keepdims=True, dtype=float)


def _position(known: Mapping[str, int], name: object) -> int:
    if str(name) not in known:
        raise unknown_name("state", str(name), known)
    return known[str(name)]


def _chances(given: object) -> dict[str, float]:
    return {str(name): chance for name, chance in given.items()} if isinstance(given, Mapping) else {str(given): 1.0}


def _spread(name: str, chances: Mapping[str, float], known: Mapping[str, int]) -> Floats:
    by_position = {_position(known, label): chance for label, chance in chances.items()}
    return _distribution(name, [by_position.get(position, 0.0) for position in range(len(known))], (len(known),))

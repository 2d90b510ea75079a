"""Finite worlds as tasks: Markov decision processes, with or without hidden states."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from puzzlebox.arrays import Column, Floats, Integers
from puzzlebox.core import Layout, Noise, Outcome, Situation, Task
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.tasks.bandits import require
from puzzlebox.tasks.dynamics import Dynamics, Stacked, Table, from_arrays, from_table

STEP_LIMIT = 10_000


def _entry(table: Column, index: Array) -> Array:
    return jnp.asarray(table).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


class _Lottery:
    """Rows of prizes with their probabilities. A draw takes as many look-ups as the longest row has binary digits."""

    def __init__(self, rows: int, row: Integers, probability: Floats, *prizes: Column) -> None:
        # A row that is never drawn from gets a blank, so that rows with one prize each need no index.
        blank = np.flatnonzero(np.bincount(row, minlength=rows) == 0)
        order = np.argsort(row := np.append(row, blank), kind="stable")
        probability, *self.prizes = (np.pad(column, (0, len(blank)))[order] for column in (probability, *prizes))
        self.starts = np.searchsorted(row[order], np.arange(rows + 1)).astype(np.int32)
        before = np.cumsum(probability) - probability
        self.before = before - before[self.starts[row[order]]]
        self.digits = int(np.diff(self.starts).max() - 1).bit_length()

    @classmethod
    def of(cls, probabilities: Floats) -> "_Lottery":
        row, column = np.nonzero(probabilities)
        return cls(len(probabilities), row, probabilities[row, column], column.astype(np.int32))

    def draw(self, row: Array, noise: Noise) -> list[Array]:
        at = row
        if self.digits:
            at, last, luck = _entry(self.starts, row), _entry(self.starts[1:] - 1, row), noise.uniform()
            for digit in reversed(range(self.digits)):
                further = jnp.minimum(at + 2**digit, last)
                at = jnp.where(_entry(self.before, further) <= luck, further, at)
        return [_entry(column, at) for column in self.prizes]


class _Place(NamedTuple):
    state: Array
    shown: Array
    steps: Array  # taken in this episode


@dataclass(frozen=True)
class FiniteWorld(Task):
    """A task with finitely many states, which `planning` can solve. A subclass writes `build`."""

    step_limit: int = field(default=STEP_LIMIT, kw_only=True)  # an episode is cut off after so many; 0 for never

    def __post_init__(self) -> None:
        whole = isinstance(self.step_limit, int | np.integer) and 0 <= self.step_limit < 2**31
        require(whole, f"step_limit must be a whole number, or 0 for no limit, not {self.step_limit!r}.")

    def build(self) -> "MDP":
        """The world that the settings describe."""
        raise NotImplementedError

    @cached_property
    def dynamics(self) -> Dynamics:
        """Its states, options, transitions and rewards."""
        return self.build().given

    def revealed(self) -> "MDP":
        """The same world, with its hidden states shown to the learner."""
        return MDP(replace(self.dynamics, observations=None, shown=self.dynamics.states), step_limit=self.step_limit)

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.dynamics.options, self.dynamics.shown, multistep=bool(self.dynamics.transitions.max() > 0))

    @cached_property
    def continuing(self) -> bool:
        return not self.dynamics.ending.any()

    def typical_rewards(self) -> ArrayLike:
        _, _, probability, reward = self.dynamics.outcomes()
        sample = np.repeat(reward, np.ceil(probability * max(1, 100_000 // len(reward))).astype(int))
        return np.append(sample, 0.0) if self.layout.multistep else sample

    @cached_property
    def _lotteries(self) -> tuple[_Lottery, _Lottery, _Lottery | None]:
        """For what follows a choice, where an episode starts, and what a state looks like."""
        world = self.dynamics
        row, successor, probability, reward = world.outcomes()
        moves = _Lottery(world.available.size, row, probability, successor.astype(np.int32), reward)
        looks = None if world.observations is None else _Lottery.of(world.observations)
        return moves, _Lottery.of(world.start[None]), looks

    def _opening(self, noise: Noise) -> Array:
        return self._lotteries[1].draw(jnp.zeros((), jnp.int32), noise)[0]

    def _arrive(self, state: Array, steps: Array, noise: Noise) -> _Place:
        looks = self._lotteries[2]
        return _Place(state, state if looks is None else looks.draw(state, noise)[0], steps)

    def start(self, noise: Noise) -> _Place:
        return self._arrive(self._opening(noise), jnp.zeros((), jnp.int32), noise)

    def situation(self, world: _Place) -> Situation:
        offers = self.dynamics.shown_available
        return Situation(world.shown, None if offers.all() else _entry(offers, world.shown))

    def step(self, world: _Place, choice: Array, noise: Noise) -> tuple[_Place, Outcome]:
        rows = np.arange(len(choice)) * len(self.dynamics.states)
        state, reward = self._lotteries[0].draw((choice * rows).sum().astype(jnp.int32) + world.state, noise)
        columns = {} if self.dynamics.observations is None else {"hidden_state": world.state}
        if self.continuing:
            return self._arrive(state, world.steps, noise), Outcome(reward, jnp.asarray(False), columns=columns)
        limited, steps = bool(self.step_limit and self.layout.multistep), world.steps + 1
        cut_off = limited and (state >= 0) & (steps >= self.step_limit)
        done = (state < 0) | cut_off
        place = self._arrive(jnp.where(done, self._opening(noise), state), jnp.where(done, 0, steps), noise)
        outcome = Outcome(reward, done, columns=columns, cut_off=cut_off)
        if not limited:
            return place, outcome
        reached = jax.tree.map(partial(jnp.where, cut_off), self._arrive(jnp.maximum(state, 0), steps, noise), place)
        return place, outcome._replace(reached=self.situation(reached))


@dataclass(frozen=True)
class MDP(FiniteWorld):
    """A finite world of your own, from arrays, a table or a file. It is continuing if nothing in it ends an episode."""

    given: Dynamics

    def build(self) -> "MDP":
        return self

    @classmethod
    def from_arrays(
        cls,
        transitions: Stacked,
        rewards: Stacked,
        *,
        start: int | ArrayLike = 0,
        terminal: Sequence[int] = (),
        available: ArrayLike | None = None,
        observations: ArrayLike | None = None,
        states: Sequence[str] | None = None,
        options: Sequence[str] | None = None,
        step_limit: int = STEP_LIMIT,
    ) -> "MDP":
        """`transitions` is options x states x next states, or a list of sparse matrices.

        `rewards` is given by state, by states x options, or like `transitions`. `start` is a state's index or a
        distribution. Entering a `terminal` state ends the episode. `available` is a mask over states x options.
        `observations` is each state's index of what it looks like, or states x observations of probabilities.
        """
        given = from_arrays(transitions, rewards, start, terminal, available, observations, states, options)
        return cls(given, step_limit=step_limit)

    @classmethod
    def from_table(
        cls,
        states: Table,
        start: object = None,
        observations: Table | None = None,
        step_limit: int = STEP_LIMIT,
    ) -> "MDP":
        """`states[state][option]` is an outcome `{"to": state or "end", "reward": 0, "p": 1}`, or a list of them.

        A bare name stands for `{"to": name}`. `start` is a state, by default the first, and `observations[state]` is
        what that state looks like, by default itself. Either may instead map names to probabilities.
        """
        return cls(from_table(states, start, observations), step_limit=step_limit)

    @classmethod
    def from_file(cls, path: str | Path) -> "MDP":
        """A TOML file that holds the arguments of `from_table`."""
        try:
            entries = tomllib.loads(Path(path).expanduser().read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise PuzzleboxError(f"Cannot read the world in {path}: {error}") from None
        if stray := entries.keys() - set(known := ("states", "start", "observations", "step_limit")):
            raise unknown_name(f"entry in {path}:", stray.pop(), known)
        return cls.from_table(entries.pop("states", {}), **entries)

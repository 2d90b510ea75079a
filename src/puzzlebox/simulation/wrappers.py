"""Tasks that pass another's steps on with one thing changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from puzzlebox.core import Layout, Noise, Outcome, Situation, Task, World
from puzzlebox.core.chamber import Chamber, Moment
from puzzlebox.core.task import WorldState


@dataclass(frozen=True)
class _Wrapped(Task):
    inner: Task

    @property
    def layout(self) -> Layout:
        return self.inner.layout

    @property
    def continuing(self) -> bool:
        return self.inner.continuing

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.inner.name)

    def typical_rewards(self) -> ArrayLike:
        return self.inner.typical_rewards()

    def start(self, noise: Noise) -> WorldState:
        return self.inner.start(noise)

    def prompted(self, world: WorldState, row: Mapping[str, Array]) -> WorldState:
        return self.inner.prompted(world, row)

    def situation(self, world: WorldState) -> Situation:
        return self.inner.situation(world)


@dataclass(frozen=True)
class WithWinRules(_Wrapped):
    """Says for each state what counts as a win. With None, a model that asks cannot be traced."""

    rules: tuple[tuple[float, float], ...] | None

    def step(self, world: WorldState, choice: Array, noise: Noise) -> tuple[WorldState, Outcome]:
        state = self.inner.situation(world).state
        world, outcome = self.inner.step(world, choice, noise)
        rule = object() if self.rules is None else jnp.array(self.rules)[0 if state is None else state]
        return world, outcome._replace(win_rule=rule)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Recoded(_Wrapped):
    """Pays `slope * reward + intercept`."""

    slope: float
    intercept: float

    def typical_rewards(self) -> ArrayLike:
        return self.slope * np.asarray(self.inner.typical_rewards()) + self.intercept

    def step(self, world: WorldState, choice: Array, noise: Noise) -> tuple[WorldState, Outcome]:
        world, outcome = self.inner.step(world, choice, noise)
        forgone = None if outcome.forgone is None else self.slope * outcome.forgone + self.intercept
        return world, outcome._replace(reward=self.slope * outcome.reward + self.intercept, forgone=forgone)


def relabelled(task: World, options: tuple[str, ...]) -> World:
    """A task under other labels. Each run's condition `pairing`, ours x the task's, marks which option is which."""
    if isinstance(task, Chamber):
        return _RelabelledChamber(task.duration, task.travel_time, task.response_rate, inner=task, options=options)
    assert isinstance(task, Task)
    return _RelabelledTask(task, options)


def _ours(pairing: Array, values: Array) -> Array:
    """The task's entries for its options, in our order. Anything else stays as it is."""
    values = jnp.asarray(values)
    return values[pairing.argmax(axis=1)] if values.shape == (len(pairing),) else values


def _theirs(pairing: Array, mask: Array) -> Array:
    return (mask[:, None] * pairing).sum(axis=0)


def _situation(pairing: Array, situation: Situation) -> Situation:
    state, available, columns, forced = situation
    return Situation(
        state,
        None if available is None else _ours(pairing, available),
        {name: _ours(pairing, column) for name, column in columns.items()},
        None if forced is None else jnp.where(forced < 0, forced, pairing.argmax(axis=0)[forced]),
    )


def _outcome(pairing: Array, outcome: Outcome) -> Outcome:
    return outcome._replace(
        forgone=None if outcome.forgone is None else _ours(pairing, outcome.forgone),
        columns={name: _ours(pairing, column) for name, column in outcome.columns.items()},
        reached=outcome.reached and _situation(pairing, outcome.reached),
    )


@dataclass(frozen=True)
class _RelabelledTask(_Wrapped):
    options: tuple[str, ...]

    @property
    def layout(self) -> Layout:
        return replace(self.inner.layout, options=self.options)

    def start(self, noise: Noise) -> WorldState:
        return self.inner.start(noise), jnp.eye(len(self.options))

    def prompted(self, world: WorldState, row: Mapping[str, Array]) -> WorldState:
        return world[0], row["pairing"]

    def situation(self, world: WorldState) -> Situation:
        return _situation(world[1], self.inner.situation(world[0]))

    def step(self, world: WorldState, choice: Array, noise: Noise) -> tuple[WorldState, Outcome]:
        inner, outcome = self.inner.step(world[0], _theirs(world[1], choice), noise)
        return (inner, world[1]), _outcome(world[1], outcome)


@dataclass(frozen=True)
class _RelabelledChamber(Chamber):
    inner: Chamber = field(kw_only=True)
    options: tuple[str, ...] = field(kw_only=True)

    @property
    def layout(self) -> Layout:
        return Layout(self.options)

    def start(self, noise: Noise) -> WorldState:
        return self.inner.start(noise), jnp.eye(len(self.options))

    def prompted(self, world: WorldState, row: Mapping[str, Array]) -> WorldState:
        return world[0], row["pairing"]

    def next_event(self, world: WorldState, now: Moment) -> Array:
        return self.inner.next_event(world[0], now._replace(location=_theirs(world[1], now.location)))

    def step(self, world: WorldState, now: Moment, noise: Noise) -> tuple[WorldState, Outcome]:
        inner, outcome = self.inner.step(world[0], now._replace(location=_theirs(world[1], now.location)), noise)
        return (inner, world[1]), _outcome(world[1], outcome)

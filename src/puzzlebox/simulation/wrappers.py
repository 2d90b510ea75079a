"""Tasks that pass another's steps on with one thing changed."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import jax.numpy as jnp
from jax import Array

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

    def start(self, noise: Noise) -> WorldState:
        return self.inner.start(noise)

    def prompted(self, world: WorldState, row: Mapping[str, Array]) -> WorldState:
        return self.inner.prompted(world, row)

    def situation(self, world: WorldState) -> Situation:
        return self.inner.situation(world)


@dataclass(frozen=True)
class WithAvoidance(_Wrapped):
    """Says in which states the outcomes are losses or nothing. With None, a model that asks cannot be traced."""

    states: tuple[bool, ...] | None

    def step(self, world: WorldState, choice: Array, noise: Noise) -> tuple[WorldState, Outcome]:
        state = self.situation(world).state
        world, outcome = self.inner.step(world, choice, noise)
        if outcome.avoiding is not None:
            return world, outcome
        avoiding = object() if self.states is None else jnp.array(self.states)[0 if state is None else state]
        return world, outcome._replace(avoiding=avoiding)  # type: ignore[arg-type]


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

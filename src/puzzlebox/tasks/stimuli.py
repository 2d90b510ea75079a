"""Tasks in which the difficulty is to tell what a stimulus means."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.core import Layout, Noise, Outcome, Situation, Task
from puzzlebox.tasks.approach import any_of
from puzzlebox.tasks.bandits import option_labels, require, require_probabilities


@dataclass(frozen=True)
class Discrimination(Task, name="discrimination"):
    """A cue is drawn. Its right answer pays 1 with probability `reliability`, and the wrong one with 1 minus that.

    The right answer is `b` where the cue's number, from 0, has an odd count of ones in binary. For a network that is
    given those digits, four cues make the exclusive or. With a reliability of 0.5, reward ignores behaviour.
    """

    cues: int = 4
    reliability: float = 1.0

    def __post_init__(self) -> None:
        require(2 <= self.cues <= 10_000, f"cues must lie between 2 and 10,000, not {self.cues}.")
        require_probabilities("reliability", self.reliability)

    @property
    def layout(self) -> Layout:
        return Layout(option_labels(2), tuple(map(str, range(self.cues))))

    def start(self, noise: Noise) -> Array:
        return any_of(self.cues, noise)

    def situation(self, world: Array) -> Situation:
        return Situation(world)

    def step(self, world: Array, choice: Array, noise: Noise) -> tuple[Array, Outcome]:
        correct = choice[1] == jnp.bitwise_count(world) % 2
        paid = correct == noise.bernoulli(self.reliability)
        return any_of(self.cues, noise), Outcome(paid, columns={"correct": correct.astype(jnp.int8)})


@dataclass(frozen=True)
class Stream(Task, name="stream"):
    """A hidden position says which option pays, but all that is seen is a tangle of it with faster, larger signals.

        position = persistence * position + noise, with variance 1;    `b` pays 1 where it is positive, else `a`
        inputs = a fixed rotation of (position + sum of (d^2 - 1) over 3 of the distractors, 2 * distractors d)

    The distractors are normal and new at every step, and the inputs are the columns `input_1`, `input_2` and so on.
    For the first `watching` steps the position drifts and there is nothing to do but `wait`. After that it is drawn
    afresh for each choice, so that repeating what last paid is of no use. The task is ours.
    """

    channels: int = 10
    watching: int = 600
    persistence: float = 0.95

    def __post_init__(self) -> None:
        require(2 <= self.channels <= 100, f"channels must lie between 2 and 100, not {self.channels}.")
        require(self.watching >= 0, f"watching cannot be negative, but is {self.watching}.")
        require_probabilities("persistence", self.persistence)

    @property
    def layout(self) -> Layout:
        return Layout((*option_labels(2), "wait"))

    def start(self, noise: Noise) -> tuple[Array, Array]:
        return jnp.int32(0), noise.normal(self.channels)

    def situation(self, world: tuple[Array, Array]) -> Situation:
        watching, position, distractors = world[0] < self.watching, world[1][:1], world[1][1:]
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(self.channels, self.channels)))[0]
        inputs = rotation @ jnp.concatenate([position + (distractors[:3] ** 2 - 1).sum(), 2 * distractors])
        columns = {f"input_{number}": value for number, value in enumerate(inputs, 1)}
        return Situation(None, jnp.array([~watching, ~watching, watching]), columns)

    def step(self, world: tuple[Array, Array], choice: Array, noise: Noise) -> tuple[tuple[Array, Array], Outcome]:
        clock, sources = world
        kept = self.persistence * (clock + 1 < self.watching) * (jnp.arange(self.channels) == 0)
        following = kept * sources + jnp.sqrt(1 - kept**2) * noise.normal(self.channels)
        reward = jnp.where(sources[0] > 0, choice[1], choice[0])
        return (clock + 1, following), Outcome(reward, columns={"position": sources[0]})


@dataclass(frozen=True)
class Psychometric(Task, name="psychometric"):
    """The column `stimulus` is drawn from `levels` even steps between -1 and 1, and its sign says which option pays.

    That is `b` where it is positive, and either where it is 0. A right answer pays 1 with probability `reliability`.
    """

    levels: int = 9
    reliability: float = 1.0

    def __post_init__(self) -> None:
        require(2 <= self.levels <= 10_000, f"levels must lie between 2 and 10,000, not {self.levels}.")
        require_probabilities("reliability", self.reliability)

    @property
    def layout(self) -> Layout:
        return Layout(option_labels(2))

    def start(self, noise: Noise) -> Array:
        return 2.0 * any_of(self.levels, noise) / (self.levels - 1) - 1

    def situation(self, world: Array) -> Situation:
        return Situation(columns={"stimulus": world})

    def step(self, world: Array, choice: Array, noise: Noise) -> tuple[Array, Outcome]:
        correct = (choice[1] > 0) == jnp.where(world == 0, noise.bernoulli(0.5), world > 0)
        paid = correct & noise.bernoulli(self.reliability)
        return self.start(noise), Outcome(paid, columns={"correct": correct.astype(jnp.int8)})

"""The experiments in which dopamine neurons were recorded."""

from dataclasses import dataclass
from itertools import combinations

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from puzzlebox.core import Layout, Noise, Outcome, Situation, Task
from puzzlebox.core.task import WorldState
from puzzlebox.tasks.approach import any_of
from puzzlebox.tasks.bandits import option_labels, require, require_probabilities


@dataclass(frozen=True)
class Conditioning(Task, name="conditioning"):
    """A cue is followed after `delay` steps by a reward of 1, which is sometimes omitted. There is nothing to choose.

    The state is the number of steps since the cue, so a table over states is a complete serial compound. The trial
    goes on for `after` steps past the time of reward.
    """

    delay: int = 5
    probability: float = 0.8
    after: int = 2

    def __post_init__(self) -> None:
        require(1 <= self.delay <= 1000, f"delay must lie between 1 and 1,000 steps, not {self.delay}.")
        require(0 <= self.after <= 1000, f"after must lie between 0 and 1,000 steps, not {self.after}.")
        require_probabilities("probability", self.probability)

    @property
    def layout(self) -> Layout:
        return Layout(("wait",), tuple(map(str, range(self.delay + self.after))), multistep=True)

    def start(self, noise: Noise) -> Array:
        return jnp.int32(0)

    def situation(self, world: Array) -> Situation:
        return Situation(world)

    def step(self, world: Array, choice: Array, noise: Noise) -> tuple[Array, Outcome]:
        done = world + 1 == self.delay + self.after
        reward = (world + 1 == self.delay) & noise.bernoulli(self.probability)
        return jnp.where(done, 0, world + 1), Outcome(reward, done)


@dataclass(frozen=True)
class CuePairs(Task, name="cue-pairs"):
    """Each cue pays 1 with its own probability. Reference trials show one cue, and decision trials a pair.

    This is our formulation of the design of Morris et al. (2006).
    """

    probabilities: tuple[float, ...] = (0.25, 0.5, 0.75, 1.0)
    decisions: float = 0.1  # the share of trials that show a pair

    def __post_init__(self) -> None:
        require_probabilities("probabilities", self.probabilities)
        require_probabilities("decisions", self.decisions)
        require(2 <= len(self.probabilities) <= 26, f"{self.name} needs between 2 and 26 cues.")

    @property
    def layout(self) -> Layout:
        return Layout(option_labels(len(self.probabilities)))

    def start(self, noise: Noise) -> Array:
        singles = np.eye(len(self.probabilities), dtype=bool)
        pairs = jnp.array([first | second for first, second in combinations(singles, 2)])
        pair, single = (jnp.asarray(offers)[any_of(len(offers), noise)] for offers in (pairs, singles))
        return jnp.where(noise.bernoulli(self.decisions), pair, single)

    def situation(self, world: Array) -> Situation:
        return Situation(available=world)

    def step(self, world: Array, choice: Array, noise: Noise) -> tuple[Array, Outcome]:
        probabilities = jnp.array(self.probabilities, float)
        return self.start(noise), Outcome(noise.bernoulli((choice * probabilities).sum()), columns={"p": probabilities})


@dataclass(frozen=True)
class ForcedAndFree(Task, name="forced-and-free"):
    """An odour sends the rat to the left well, to the right one, or to either. The better well changes in blocks.

    In two blocks one well's reward is delayed, which leaves it `delayed_worth`, and in the next two one well pays
    `large`. All other rewards are 1. This is our formulation of the design of Roesch, Calu & Schoenbaum (2007).
    """

    free: float = 0.35  # the share of trials with a free choice
    block_length: int = 60
    delayed_worth: float = 0.5
    large: float = 2.0

    def __post_init__(self) -> None:
        require_probabilities("free", self.free)
        require(self.block_length >= 1, f"block_length must be at least 1, not {self.block_length}.")

    @property
    def layout(self) -> Layout:
        return Layout(("left", "right"))

    def typical_rewards(self) -> ArrayLike:
        return [[1.0, self.delayed_worth], [self.delayed_worth, 1.0], [self.large, 1.0], [1.0, self.large]]

    def _offer(self, noise: Noise) -> Array:
        return noise.bernoulli(self.free) | (jnp.arange(2) == any_of(2, noise))

    def start(self, noise: Noise) -> tuple[Array, Array]:
        return jnp.int32(0), self._offer(noise)

    def situation(self, world: tuple[Array, Array]) -> Situation:
        return Situation(available=world[1])

    def step(self, world: tuple[Array, Array], choice: Array, noise: Noise) -> tuple[WorldState, Outcome]:
        block = world[0] // self.block_length
        worth = jnp.array(self.typical_rewards(), float)[block % 4]
        outcome = Outcome((choice * worth).sum(), columns={"schedule_block": block + 1, "mean": worth})
        return (world[0] + 1, self._offer(noise)), outcome

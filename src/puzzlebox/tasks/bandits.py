"""Bandits: one choice a trial, among options whose payoffs stay, reverse, drift or accumulate."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from puzzlebox.arrays import Floats
from puzzlebox.core import Layout, Noise, Outcome, Task
from puzzlebox.core.task import WorldState
from puzzlebox.errors import PuzzleboxError


def option_labels(count: int) -> tuple[str, ...]:
    """`a`, `b`, `c` and so on."""
    return tuple(ascii_lowercase[:count]) if count <= len(ascii_lowercase) else tuple(map(str, range(1, count + 1)))


def require(holds: object, message: str) -> None:
    """Refuse a task's settings unless something holds of them."""
    if not np.all(np.asarray(holds)):
        raise PuzzleboxError(message)


def require_probabilities(name: str, values: float | Sequence[float] | Floats) -> None:
    """Refuse numbers outside 0 to 1."""
    require((np.asarray(values) >= 0) & (np.asarray(values) <= 1), f"{name} must lie between 0 and 1, not {values}.")


def rotated(values: tuple[float, ...], turns: Array) -> Array:
    """The options' values after each has moved on by one place, `turns` times."""
    return jnp.asarray([np.roll(values, shift) for shift in range(len(values))], float)[turns % len(values)]


@dataclass(frozen=True)
class Bandit(Task, name="bandit"):
    """Each option pays 1 with a fixed probability, or, given `means`, a Gaussian amount."""

    probabilities: tuple[float, ...] = (0.75, 0.25)
    means: tuple[float, ...] = ()
    sd: float = 1.0
    full_feedback: bool = False  # whether the other options' payoffs are shown too

    def __post_init__(self) -> None:
        require_probabilities("probabilities", self.probabilities)
        require(len(self.expected) >= 2, f"{self.name} needs at least two options.")
        require(self.sd >= 0, f"sd cannot be negative, but is {self.sd}.")

    @property
    def expected(self) -> tuple[float, ...]:
        """Each option's mean payoff at the start."""
        return self.means or self.probabilities

    @property
    def layout(self) -> Layout:
        return Layout(option_labels(len(self.expected)), shows_forgone=self.full_feedback)

    def typical_rewards(self) -> ArrayLike:
        return np.add.outer(self.means, self.sd * np.array([-3, *[-1, 0, 0, 1] * 5, 3])) if self.means else (0.0, 1.0)

    def pay(self, expected: Array, choice: Array, noise: Noise, **columns: Array) -> Outcome:
        """The outcome of a choice among options with these mean payoffs."""
        mean = expected if self.full_feedback else (choice * expected).sum()
        paid = mean + self.sd * noise.normal(*mean.shape) if self.means else noise.bernoulli(mean).astype(float)
        columns["mean" if self.means else "p"] = expected
        if self.full_feedback:
            return Outcome((choice * paid).sum(), forgone=paid, columns=columns)
        return Outcome(paid, columns=columns)

    def step(self, world: WorldState, choice: Array, noise: Noise) -> tuple[WorldState, Outcome]:
        return world, self.pay(jnp.array(self.expected, float), choice, noise)


@dataclass(frozen=True)
class Reversal(Bandit, name="reversal"):
    """A bandit whose options swap payoffs without a signal, every `block_length` trials."""

    probabilities: tuple[float, ...] = (0.8, 0.2)
    block_length: int = 40

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.block_length >= 1, f"block_length must be at least 1, not {self.block_length}.")

    def start(self, noise: Noise) -> Array:
        return jnp.zeros((), jnp.int32)

    def step(self, world: Array, choice: Array, noise: Noise) -> tuple[Array, Outcome]:
        block = world // self.block_length
        return world + 1, self.pay(rotated(self.expected, block), choice, noise, schedule_block=block + 1)


@dataclass(frozen=True)
class Drifting(Bandit, name="drifting"):
    """A bandit whose mean payoffs take Gaussian steps. Probabilities are reflected at `limits`."""

    probabilities: tuple[float, ...] = (0.6, 0.4)
    drift: float = 0.05
    limits: tuple[float, float] = (0.1, 0.9)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_probabilities("limits", self.limits)
        require(len(self.limits) == 2 and self.limits[0] < self.limits[1], "limits must be two rising numbers.")

    def start(self, noise: Noise) -> Array:
        return jnp.array(self.expected, float)

    def step(self, world: Array, choice: Array, noise: Noise) -> tuple[Array, Outcome]:
        moved = world + self.drift * noise.normal(len(world))
        return moved if self.means else reflected(moved, *self.limits), self.pay(world, choice, noise)


def reflected(values: Array, low: float, high: float) -> Array:
    """Values folded back into a range."""
    return high - jnp.abs((values - low) % (2 * (high - low)) - (high - low))


@dataclass(frozen=True)
class Baited(Task, name="baited"):
    """The discrete variable-interval schedule: an empty option is baited with a probability and keeps its reward.

    The options swap probabilities every `block_length` trials, or never if that is 0.
    """

    probabilities: tuple[float, ...] = (0.4, 0.1)
    block_length: int = 60

    def __post_init__(self) -> None:
        require_probabilities("probabilities", self.probabilities)
        require(len(self.probabilities) >= 2, "baited needs at least two options.")
        require(self.block_length >= 0, f"block_length cannot be negative, but is {self.block_length}.")

    @property
    def layout(self) -> Layout:
        return Layout(option_labels(len(self.probabilities)))

    def start(self, noise: Noise) -> tuple[Array, Array]:
        return jnp.zeros((), jnp.int32), jnp.zeros(len(self.probabilities))

    def step(self, world: tuple[Array, Array], choice: Array, noise: Noise) -> tuple[tuple[Array, Array], Outcome]:
        trial, bait = world
        block = trial // self.block_length if self.block_length else 0 * trial
        baiting = rotated(self.probabilities, block)
        bait = jnp.maximum(bait, noise.bernoulli(baiting))
        outcome = Outcome((choice * bait).sum(), columns={"schedule_block": block + 1, "p": baiting})
        return (trial + 1, bait * (1 - choice)), outcome

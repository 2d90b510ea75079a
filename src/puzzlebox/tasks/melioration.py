"""Trials in which equalising the options' returns is not the way to earn most."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Layout, Noise, Outcome, Task
from puzzlebox.tasks.bandits import require, require_probabilities


@dataclass(frozen=True)
class BaitedAgainstRatio(Task, name="vi-vr"):
    """In trials: `vi` is baited with a probability and keeps its reward, and `vr` pays with a fixed probability.

    With the defaults, matching gives a third of the choices to `vi` and earns 0.25 a trial. A ninth earns 0.278.
    """

    baiting: float = 0.1
    probability: float = 0.25

    def __post_init__(self) -> None:
        require_probabilities("baiting", self.baiting)
        require_probabilities("probability", self.probability)

    @property
    def layout(self) -> Layout:
        return Layout(("vi", "vr"))

    def start(self, noise: Noise) -> Array:
        return jnp.zeros(2)

    def step(self, world: Array, choice: Array, noise: Noise) -> tuple[Array, Outcome]:
        chances = jnp.array([self.baiting, self.probability], float)
        ready = jnp.maximum(world, noise.bernoulli(chances))
        return ready * (1 - choice) * jnp.array([1.0, 0.0]), Outcome((choice * ready).sum(), columns={"p": chances})


@dataclass(frozen=True)
class HistoryTrap(Task, name="history-trap"):
    """`tempting` always pays more often than `prudent`, but choosing it makes both pay less.

        P(reward) = probabilities - cost * (share of the last `window` choices that went to `tempting`)

    With the defaults, always giving in earns 0.3 a trial and never doing so earns 0.7. The share starts at one half.
    The numbers are ours.
    """

    probabilities: tuple[float, float] = (0.9, 0.7)
    cost: float = 0.6
    window: int = 10

    def __post_init__(self) -> None:
        require(len(self.probabilities) == 2, "history-trap needs two probabilities.")
        require_probabilities("probabilities", self.probabilities)
        require_probabilities("probabilities minus cost", [chance - self.cost for chance in self.probabilities])
        require(1 <= self.window <= 1000, f"window must lie between 1 and 1000, not {self.window}.")

    @property
    def layout(self) -> Layout:
        return Layout(("tempting", "prudent"))

    def start(self, noise: Noise) -> Array:
        return jnp.full(self.window, 0.5)

    def step(self, world: Array, choice: Array, noise: Noise) -> tuple[Array, Outcome]:
        chance = (choice * jnp.array(self.probabilities, float)).sum() - self.cost * world.mean()
        outcome = Outcome(noise.bernoulli(chance).astype(float), columns={"recent_share": world.mean()})
        return jnp.concatenate([choice[:1], world[:-1]]), outcome

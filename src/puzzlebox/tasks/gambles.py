"""Tasks given to people: predicting an event, and choosing among gambles that are known only by their payoffs."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from puzzlebox.core import Layout, Noise, Outcome, Task
from puzzlebox.core.task import WorldState
from puzzlebox.tasks.bandits import require, require_probabilities

GAMBLE_COLUMNS = ("high", "p_high", "low", "medium")

# Each deck's gain, and ten equally likely losses.
_GAINS = (100.0, 100.0, 50.0, 50.0)
_LOSSES = (
    (150, 200, 250, 300, 350, 0, 0, 0, 0, 0),
    (1250, 0, 0, 0, 0, 0, 0, 0, 0, 0),
    (25, 50, 50, 50, 75, 0, 0, 0, 0, 0),
    (250, 0, 0, 0, 0, 0, 0, 0, 0, 0),
)


@dataclass(frozen=True)
class BinaryPrediction(Task, name="binary-prediction"):
    """Predict which of two events comes next. Event `a` has a fixed probability, and a right prediction pays `stakes`.

    Seeing the event shows what the other prediction would have paid, unless `full_feedback` is off.
    """

    probability: float = 0.7
    stakes: float = 1.0
    full_feedback: bool = True

    def __post_init__(self) -> None:
        require_probabilities("probability", self.probability)
        require(self.stakes > 0, f"stakes must be above 0, not {self.stakes}.")

    @property
    def layout(self) -> Layout:
        return Layout(("a", "b"), shows_forgone=self.full_feedback)

    def typical_rewards(self) -> ArrayLike:
        return (0.0, self.stakes)

    def step(self, world: WorldState, choice: Array, noise: Noise) -> tuple[WorldState, Outcome]:
        chances = jnp.array([self.probability, 1 - self.probability], float)
        payoffs = self.stakes * noise.one_hot(chances)
        forgone = payoffs if self.full_feedback else None
        return world, Outcome((choice * payoffs).sum(), forgone=forgone, columns={"p": chances})


@dataclass(frozen=True)
class DecisionsFromExperience(Task, name="decisions-from-experience"):
    """`risky` pays `high` with probability `p_high` and otherwise `low`, and `safe` always pays `medium`.

    Each of `problems` is those four numbers in that order. Every session draws one of them at random.
    """

    problems: tuple[tuple[float, float, float, float], ...] = ((10.0, 0.1, -1.0, 0.0), (1.0, 0.9, -10.0, 0.0))
    full_feedback: bool = False  # whether the other option's payoff is shown too

    def __post_init__(self) -> None:
        whole = len(self.problems) > 0 and all(np.shape(problem) == (4,) for problem in self.problems)
        require(whole, "problems must be a list of (high, p_high, low, medium), such as [(10, 0.1, -1, 0)].")
        require_probabilities("p_high", [problem[1] for problem in self.problems])

    @property
    def layout(self) -> Layout:
        return Layout(("risky", "safe"), shows_forgone=self.full_feedback)

    def typical_rewards(self) -> ArrayLike:
        high, p_high, low, medium = np.array(self.problems, float).T
        risky = np.where(np.linspace(0.005, 0.995, 100)[:, None] < p_high, high, low)
        return np.stack(np.broadcast_arrays(risky, medium))

    def start(self, noise: Noise) -> tuple[Array, Array]:
        number = (noise.uniform() * len(self.problems)).astype(jnp.int32)
        return number + 1, jnp.array(self.problems, float)[number]

    def step(self, world: tuple[Array, Array], choice: Array, noise: Noise) -> tuple[WorldState, Outcome]:
        high, p_high, low, medium = problem = world[1]
        payoffs = jnp.stack([jnp.where(noise.bernoulli(p_high), high, low), medium])
        columns = {"problem": world[0], **dict(zip(GAMBLE_COLUMNS, problem, strict=True))}
        return world, Outcome(
            (choice * payoffs).sum(), forgone=payoffs if self.full_feedback else None, columns=columns
        )


@dataclass(frozen=True)
class IowaGambling(Task, name="iowa-gambling"):
    """Four decks, after Bechara et al. (1994). A and B gain 100 a card and lose 125; C and D gain 50 and lose 25.

    Losses come on half of the cards of A and C, and on a tenth of B and D. Here each card is drawn independently,
    whereas the original decks have a fixed order. The reward is the net payoff.
    """

    @property
    def layout(self) -> Layout:
        return Layout(("A", "B", "C", "D"))

    def typical_rewards(self) -> ArrayLike:
        return np.array(_GAINS)[:, None] - _LOSSES

    def step(self, world: WorldState, choice: Array, noise: Noise) -> tuple[WorldState, Outcome]:
        gain = (choice * jnp.array(_GAINS)).sum()
        loss = 0.0 - (choice[:, None] * noise.one_hot(jnp.ones(10)) * jnp.array(_LOSSES, float)).sum()
        return world, Outcome(gain + loss, columns={"gain": gain, "loss": loss})

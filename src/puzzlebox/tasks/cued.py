"""Tasks in which something is shown before each trial: a cue, one of a set of stimuli, a context or the stakes."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from puzzlebox.core import Layout, Noise, Outcome, Situation, Task
from puzzlebox.data.vocabulary import ONLY_OPTION
from puzzlebox.tasks.approach import any_of
from puzzlebox.tasks.bandits import option_labels, require, require_probabilities, rotated

Pair = tuple[Array, Array]


@dataclass(frozen=True)
class Cues(Task, name="cues"):
    """Pavlovian conditioning, for models with `rating`: one of the `states` is shown, and pays 1 with its probability.

    There is nothing to do but `wait`. The probabilities move on by one state every `block_length` trials, if not 0.
    """

    states: str = "A B"
    probabilities: tuple[float, ...] = (0.8, 0.2)
    block_length: int = 40

    def __post_init__(self) -> None:
        require_probabilities("probabilities", self.probabilities)
        names = str(self.states).split()
        require(len({*names}) == len(names) == len(self.probabilities) > 0, "Give each state once, with a probability.")
        require(self.block_length >= 0, f"block_length cannot be negative, but is {self.block_length}.")

    @property
    def layout(self) -> Layout:
        return Layout((ONLY_OPTION,), tuple(str(self.states).split()))

    def start(self, noise: Noise) -> Pair:
        return jnp.int32(0), any_of(len(self.probabilities), noise)

    def situation(self, world: Pair) -> Situation:
        return Situation(world[1])

    def step(self, world: Pair, choice: Array, noise: Noise) -> tuple[Pair, Outcome]:
        trial, cue = world
        chance = rotated(self.probabilities, trial // self.block_length if self.block_length else 0 * trial)[cue]
        return (trial + 1, self.start(noise)[1]), Outcome(noise.bernoulli(chance), columns={"p": chance[None]})


@dataclass(frozen=True)
class SetSizes(Task, name="set-sizes"):
    """Each session draws one of `sizes`, and that many stimuli, each with one right option that pays 1.

    The stimuli come in random order, and `set_size` says how many there are. Simulate many short sessions.
    """

    sizes: tuple[int, ...] = (2, 3, 4, 5, 6)
    options: int = 3

    def __post_init__(self) -> None:
        require(self.sizes and all(each in range(1, 101) for each in self.sizes), "sizes are whole, from 1 to 100.")
        require(2 <= self.options <= 26, f"options must lie between 2 and 26, not {self.options}.")

    @property
    def layout(self) -> Layout:
        return Layout(option_labels(self.options), tuple(str(each + 1) for each in range(int(max(self.sizes)))))

    def start(self, noise: Noise) -> tuple[Array, Array, Array]:
        size = jnp.array(self.sizes, float)[any_of(len(self.sizes), noise)]
        answers = jnp.floor(self.options * noise.uniform(len(self.layout.states)))
        return size, answers, (size * noise.uniform()).astype(jnp.int32)

    def situation(self, world: tuple[Array, Array, Array]) -> Situation:
        return Situation(world[2], columns={"set_size": world[0]})

    def step(
        self, world: tuple[Array, Array, Array], choice: Array, noise: Noise
    ) -> tuple[tuple[Array, Array, Array], Outcome]:
        size, answers, stimulus = world
        right = 1.0 * (jnp.arange(self.options) == answers[stimulus])
        following = (size * noise.uniform()).astype(jnp.int32)
        return (size, answers, following), Outcome((choice * right).sum(), columns={"p": right})


@dataclass(frozen=True)
class Contexts(Task, name="contexts"):
    """Each state is a pair of options that bring its one of `amounts`, or nothing. A negative amount is a loss.

    `a` is the better option with probability `reliability`, and `b` with 1 minus that.
    """

    amounts: tuple[float, ...] = (10.0, 1.0, -1.0, -10.0)
    reliability: float = 0.75
    full_feedback: bool = False  # whether the other option's payoff is shown too

    def __post_init__(self) -> None:
        require(len(self.amounts) > 0 and all(self.amounts), "amounts must be some numbers other than 0.")
        require_probabilities("reliability", self.reliability)

    @property
    def layout(self) -> Layout:
        states = tuple(str(each + 1) for each in range(len(self.amounts)))
        return Layout(option_labels(2), states, shows_forgone=self.full_feedback)

    def typical_rewards(self) -> ArrayLike:
        return np.outer(self.amounts, [0, 1] * 25)

    def start(self, noise: Noise) -> Array:
        return any_of(len(self.amounts), noise)

    def situation(self, world: Array) -> Situation:
        return Situation(world)

    def step(self, world: Array, choice: Array, noise: Noise) -> tuple[Array, Outcome]:
        amount, good = jnp.array(self.amounts, float)[world], jnp.array([self.reliability, 1 - self.reliability])
        chances = jnp.where(amount > 0, good, 1 - good)
        payoffs = jnp.where(noise.bernoulli(chances), amount, 0.0)
        forgone = payoffs if self.full_feedback else None
        return self.start(noise), Outcome((choice * payoffs).sum(), forgone=forgone, columns={"mean": amount * chances})


@dataclass(frozen=True)
class ShownStakes(Task, name="stakes"):
    """One of two options wins, and `offer_<option>` shows beforehand what each would be worth, from 0 to 1.

    `a` wins with `probability` for the first `stable` trials. Then that swaps sides every `block_length`, and
    `volatile` is 1. The reward is 1 if the chosen option won. It is after Behrens et al. (2007), known second-hand.
    """

    probability: float = 0.8
    stable: int = 90
    block_length: int = 20

    def __post_init__(self) -> None:
        require_probabilities("probability", self.probability)
        require(self.stable >= 0 and self.block_length >= 1, "stable cannot be negative, nor block_length below 1.")

    @property
    def layout(self) -> Layout:
        return Layout(option_labels(2))

    def start(self, noise: Noise) -> Pair:
        return jnp.int32(0), jnp.ceil(100 * noise.uniform(2)) / 100

    def situation(self, world: Pair) -> Situation:
        return Situation(columns={"offer": world[1]})

    def step(self, world: Pair, choice: Array, noise: Noise) -> tuple[Pair, Outcome]:
        volatile = world[0] >= self.stable
        swaps = volatile * (1 + (world[0] - self.stable) // self.block_length)
        chances = rotated((self.probability, 1 - self.probability), swaps)
        columns = {"p": chances, "volatile": volatile.astype(jnp.int8)}
        return (world[0] + 1, self.start(noise)[1]), Outcome((choice * noise.one_hot(chances)).sum(), columns=columns)

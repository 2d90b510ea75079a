"""Tasks that set instinct against reward. In each, the option `go` is the approach that comes naturally."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from puzzlebox.core import Layout, Noise, Outcome, Situation, Task
from puzzlebox.core.task import WorldState
from puzzlebox.tasks.bandits import require, require_probabilities


def any_of(count: int, noise: Noise) -> Array:
    """A whole number below `count`, each as likely as the next."""
    return (count * noise.uniform()).astype(jnp.int32)


@dataclass(frozen=True)
class GoNoGo(Task, name="go-no-go"):
    """Four cues, drawn at random, cross going or not going with winning 1 or avoiding the loss of 1.

    The right response brings the better outcome with probability `reliability`, and the wrong one the worse. The
    design is that of Guitart-Masip et al. (2012).
    """

    reliability: float = 0.8

    def __post_init__(self) -> None:
        require_probabilities("reliability", self.reliability)

    @property
    def layout(self) -> Layout:
        return Layout(("go", "nogo"), ("go-to-avoid", "go-to-win", "nogo-to-avoid", "nogo-to-win"))

    def typical_rewards(self) -> ArrayLike:
        return (-1.0, 0.0, 1.0)

    def start(self, noise: Noise) -> Array:
        return any_of(4, noise)

    def situation(self, world: Array) -> Situation:
        return Situation(world)

    def step(self, world: Array, choice: Array, noise: Noise) -> tuple[Array, Outcome]:
        correct = (choice[0] > 0) == (world < 2)
        better = correct == noise.bernoulli(self.reliability)
        return any_of(4, noise), Outcome(better + world % 2 - 1.0, columns={"correct": correct.astype(jnp.int8)})


@dataclass(frozen=True)
class Omission(Task, name="omission"):
    """A lit key is followed by food, unless the pigeon pecks it (`go`)."""

    @property
    def layout(self) -> Layout:
        return Layout(("go", "nogo"))

    def step(self, world: WorldState, choice: Array, noise: Noise) -> tuple[WorldState, Outcome]:
        return world, Outcome(choice[1])


@dataclass(frozen=True)
class Runway(Task, name="runway"):
    """The looking-glass runway: the food cup recedes from a chick that approaches (`go`), and follows a `retreat`.

    The state is the distance to the cup. Food comes at 0, and the trial fails at `length` or after `patience` steps.
    Without `looking_glass` it is an ordinary runway. This is our formulation of Hershberger's (1986) apparatus.
    """

    distance: int = 2  # at the start of a trial
    length: int = 4
    looking_glass: bool = True
    patience: int = 30

    def __post_init__(self) -> None:
        require(0 < self.distance < self.length, f"distance must be above 0 and below length, not {self.distance}.")
        require(self.patience >= 1, f"patience must be at least 1, not {self.patience}.")

    @property
    def layout(self) -> Layout:
        return Layout(("go", "retreat"), tuple(map(str, range(1, self.length))), multistep=True)

    def start(self, noise: Noise) -> tuple[Array, Array]:
        return jnp.int32(self.distance), jnp.int32(0)

    def situation(self, world: tuple[Array, Array]) -> Situation:
        return Situation(world[0] - 1)

    def step(self, world: tuple[Array, Array], choice: Array, noise: Noise) -> tuple[tuple[Array, Array], Outcome]:
        distance, steps = world[0] + jnp.where((choice[0] > 0) == self.looking_glass, 1, -1), world[1] + 1
        done = (distance == 0) | (distance == self.length) | (steps == self.patience)
        return (jnp.where(done, self.distance, distance), jnp.where(done, 0, steps)), Outcome(distance == 0, done)


@dataclass(frozen=True)
class Token(Task, name="token"):
    """A pig is fed when it deposits a token. Rooting at the token as if it were food (`go`) only puts that off.

    The trial fails after `patience` steps. This is our formulation of an act that Breland and Breland (1961) trained.
    """

    patience: int = 50

    def __post_init__(self) -> None:
        require(self.patience >= 1, f"patience must be at least 1, not {self.patience}.")

    @property
    def layout(self) -> Layout:
        return Layout(("deposit", "go"), multistep=True)

    def start(self, noise: Noise) -> Array:
        return jnp.int32(0)

    def step(self, world: Array, choice: Array, noise: Noise) -> tuple[Array, Outcome]:
        done = (choice[0] > 0) | (world + 1 == self.patience)
        return jnp.where(done, 0, world + 1), Outcome(choice[0], done)


@dataclass(frozen=True)
class BrightNoisyWater(Task, name="bright-noisy-water"):
    """A rat drinks (`go`) water that has both a taste and a sound, and illness or shock follows `delay` seconds later.

    Either costs 1. After `pairings` such trials come harmless tests, of the taste and of the sound in turn, in which
    it may refuse. This is our formulation of the experiment of Garcia and Koelling (1966).
    """

    outcome: str = "illness"
    delay: float = 7200.0
    pairings: int = 1

    def __post_init__(self) -> None:
        require(self.outcome in ("illness", "shock"), f"outcome must be illness or shock, not {self.outcome!r}.")
        require(self.delay >= 0 and self.pairings >= 0, "Neither delay nor pairings can be negative.")

    @property
    def layout(self) -> Layout:
        return Layout(("go", "nogo"), ("both", "sound", "taste"))

    def typical_rewards(self) -> ArrayLike:
        return (-1.0, 0.0)

    def start(self, noise: Noise) -> Array:
        return jnp.int32(-self.pairings)

    def situation(self, world: Array) -> Situation:
        pairing = world < 0
        state = jnp.where(pairing, 0, 2 - world % 2)
        flags = {"taste": state != 1, "sound": state != 2}
        flags |= {name: pairing & (name == self.outcome) for name in ("illness", "shock")}
        columns = {name: flag.astype(float) for name, flag in flags.items()} | {"delay": pairing * float(self.delay)}
        return Situation(state, jnp.array([True, ~pairing]), columns)

    def step(self, world: Array, choice: Array, noise: Noise) -> tuple[Array, Outcome]:
        return world + 1, Outcome(jnp.where(world < 0, -1.0, 0.0))

"""The two-step task, which tells model-based from model-free learning."""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Layout, Noise, Outcome, Situation, Task
from puzzlebox.data.cleaning.choices import FIRST_STATE
from puzzlebox.tasks.bandits import reflected, require, require_probabilities


@dataclass(frozen=True)
class TwoStep(Task, name="two-step"):
    """A first choice leads to its own second state with probability `common`, where a second choice may pay 1.

    The four chances of reward start at `probabilities`, or else anywhere within `limits`, and take one Gaussian step a
    trial (after Daw, Gershman, Seymour, Dayan & Dolan 2011).
    """

    common: float = 0.7
    drift: float = 0.025
    limits: tuple[float, float] = (0.25, 0.75)
    probabilities: tuple[float, ...] = ()  # options 1 and 2 in state 1, then in state 2

    def __post_init__(self) -> None:
        for name in ("common", "limits", "probabilities"):
            require_probabilities(name, getattr(self, name))
        require(len(self.limits) == 2 and self.limits[0] < self.limits[1], "limits must be two rising numbers.")
        require(self.drift >= 0, f"drift cannot be negative, but is {self.drift}.")
        require(len(self.probabilities) in (0, 4), "probabilities must be four numbers: two for each second state.")
        inside = [self.limits[0] <= chance <= self.limits[1] for chance in self.probabilities]
        require(not self.drift or all(inside), f"Drifting probabilities must start within the limits {self.limits}.")

    @property
    def layout(self) -> Layout:
        return Layout(("1", "2"), (FIRST_STATE, "1", "2"), multistep=True)

    def start(self, noise: Noise) -> tuple[Array, Array]:
        low, high = self.limits
        chances = jnp.array(self.probabilities, float) if self.probabilities else low + (high - low) * noise.uniform(4)
        return jnp.zeros((), jnp.int32), chances.reshape(2, 2)

    def situation(self, world: tuple[Array, Array]) -> Situation:
        return Situation(world[0])

    def step(self, world: tuple[Array, Array], choice: Array, noise: Noise) -> tuple[tuple[Array, Array], Outcome]:
        state, chances = world
        done = state > 0
        offered = jnp.where(state == 1, chances[0], chances[1])
        lucky = noise.bernoulli(jnp.where(done, (choice * offered).sum(), self.common))
        reached = jnp.where(done, 0, jnp.where(lucky == (choice[0] > 0), 1, 2))
        if self.drift:
            # One state's chances move on each of the two steps, which halves the random numbers drawn.
            moves = jnp.arange(2)[:, None] == done
            chances = jnp.where(moves, reflected(chances + self.drift * noise.normal(2), *self.limits), chances)
        return (reached, chances), Outcome((done & lucky).astype(float), done)

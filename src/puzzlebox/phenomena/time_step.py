"""A learner that chooses between staying and leaving by a softmax has stays that depend on the modeller's time step.

It gets a fresh chance to leave at every step, so halving the step halves its stays. They have a length of their own
only if its exploration scales with the step: the odds of leaving must be in proportion to it.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.figure import Figure

from puzzlebox.core import Layout, Noise, Outcome, Situation, Task, Trial, rate
from puzzlebox.models.sequential.temporal_difference import QLearning
from puzzlebox.phenomena._checks import Check, near
from puzzlebox.simulation.simulating import simulate

SOURCE = "Mongillo, Shteingart & Loewenstein (2014)"

STEPS, REWARD_RATES = np.array([0.01, 0.02, 0.04, 0.08]), (0.3, 0.1)  # seconds; per second
HORIZON, SWITCH_RATE, SUBJECTS, TRIALS = 5.0, 0.5, 64, 40_000


@dataclass(frozen=True)
class Ticking(Task):
    """Two places that pay at random, in time cut into steps. Each subject draws one of the sizes of step."""

    @property
    def layout(self) -> Layout:
        return Layout(("stay", "leave"), ("a", "b"), multistep=True)

    @property
    def continuing(self) -> bool:
        return True

    def start(self, noise: Noise) -> tuple[Array, Array]:
        return jnp.zeros((), jnp.int32), noise.one_hot(jnp.ones(len(STEPS))) @ STEPS

    def situation(self, world: tuple[Array, Array]) -> Situation:
        return Situation(world[0], columns={"seconds": world[1]})

    def step(self, world: tuple[Array, Array], choice: Array, noise: Noise) -> tuple[tuple[Array, Array], Outcome]:
        place = jnp.where(choice[1] > 0, 1 - world[0], world[0])
        paid = noise.bernoulli(world[1] * jnp.where(place == 0, *REWARD_RATES))
        return (place, world[1]), Outcome(paid.astype(float), done=False)


class Stepper(QLearning):
    """Q-learning that discounts by the second, and whose odds of leaving may scale with the step."""

    columns = ("seconds",)
    scaling = rate("1 if the odds of leaving are in proportion to the step, and 0 if not")

    def future(self, trial: Trial) -> Array:
        return jnp.exp(-trial.columns["seconds"] / HORIZON) * super().future(trial)

    def preferences(self, trial: Trial) -> Array:
        reluctance = self.scaling * jnp.log(SWITCH_RATE * trial.columns["seconds"])
        return super().preferences(trial) + jnp.array([0.0, 1.0]) * reluctance


def run(seed: int, figure: Figure) -> list[Check]:
    """Measure how the mean stay grows with the step, as an exponent."""
    axes, exponents = figure.subplots(), []
    for scaling, label in enumerate(["plain softmax", "exploration scaled with the step"]):
        given = {"scaling": scaling, "learning_rate": 0.02, "inverse_temperature": 2.0}
        table = simulate(Stepper, Ticking(), given, subjects=SUBJECTS, trials=TRIALS, seed=seed)
        step = table["seconds"].to_numpy()[::TRIALS]
        counted = np.arange(TRIALS) * step[:, None] < TRIALS * STEPS.min()  # the same seconds of learning for all
        stay = step / (table["choice"] == "leave").to_numpy().reshape(SUBJECTS, TRIALS).mean(axis=1, where=counted)
        across, up = np.log(step) - np.log(step).mean(), np.log(stay) - np.log(stay).mean()
        slope = across @ up / (across @ across)
        # Samples whose mean is the regression slope and whose standard error is the slope's.
        exponents.append(slope + across * (up - slope * across) / across.var())
        axes.loglog(step, stay, "o", label=label)
    axes.set(xlabel="time step (s)", ylabel="mean stay (s)", xticks=STEPS, xticklabels=STEPS)
    axes.set(yticks=[0.02, 0.1, 0.5, 2], yticklabels=[0.02, 0.1, 0.5, 2])
    axes.minorticks_off()
    axes.legend()
    # The steps are not infinitely small: a stay lasts one at least, and what is learned differs a little between them.
    return [
        near("exponent of the stay in the time step", exponents[0], 1.0, 0.05),
        near("the same, with exploration scaled", exponents[1], 0.0, 0.05),
    ]

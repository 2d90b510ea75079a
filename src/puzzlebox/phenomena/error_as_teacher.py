"""A prediction error that is delivered in place of a reward is enough to teach a preference.

Nothing is ever paid. Unlike a reward, an imposed error is never predicted away, so the value of the option that
brings it grows with every choice. The same errors teach nothing when they ignore the choice.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.figure import Figure

from puzzlebox.arrays import Floats
from puzzlebox.core import rate
from puzzlebox.models.sequential.temporal_difference import QLearning
from puzzlebox.phenomena._checks import Check, near
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import simulate
from puzzlebox.tasks.bandits import Bandit

SOURCE = "Our formulation"

LEARNING_RATE, INVERSE_TEMPERATURE, PULSE, SUBJECTS, TRIALS = 0.1, 1.0, 0.5, 400, 120
AFTER_A, AFTER_B = np.repeat([[1.0, 0.5], [0.0, 0.5]], SUBJECTS, axis=1)  # the second group is the control


class Stimulated(QLearning):
    """On a stimulated trial, a pulse takes the place of its own error."""

    after_a = rate("the chance of a pulse after choosing a")
    after_b = rate("the chance of a pulse after choosing b")

    def correct(self, taken: Array, error: Array) -> None:
        pulsed = self.noise.bernoulli((taken * jnp.stack([self.after_a, self.after_b])).sum())
        super().correct(taken, jnp.where(pulsed, PULSE, error))


def run(seed: int, figure: Figure) -> list[Check]:
    """Offer two options that never pay, and impose an error after one of them, or at random."""
    given = {"learning_rate": LEARNING_RATE, "inverse_temperature": INVERSE_TEMPERATURE}
    pulses = {"after_a": AFTER_A, "after_b": AFTER_B}
    table = simulate(Stimulated, Bandit((0.0, 0.0)), given | pulses, subjects=2 * SUBJECTS, trials=TRIALS, seed=seed)
    contingent, control = (table["choice"] == "a").to_numpy().reshape(2, SUBJECTS, TRIALS)
    exact = _exact_curve()

    axes = figure.subplots()
    axes.plot(np.arange(1, TRIALS + 1), exact, color=GREY, label="exact")
    for chose, label in ((contingent, "error after choosing a"), (control, "error at random")):
        axes.plot(np.arange(1, TRIALS + 1), chose.mean(axis=0), ".", label=label)
    axes.set(xlabel="trial", ylabel="share choosing a")
    axes.legend()
    return [
        near("share choosing a, first 30 trials", contingent[:, :30].mean(axis=1), exact[:30].mean()),
        near("share choosing a, last 30 trials", contingent[:, -30:].mean(axis=1), exact[-30:].mean()),
        near("the same, with errors at random", control[:, -30:].mean(axis=1), 0.5),
    ]


def _exact_curve() -> Floats:
    """After n choices of a its value is n pulses' worth, so n is a Markov chain."""
    chance = 1 / (1 + np.exp(-INVERSE_TEMPERATURE * LEARNING_RATE * PULSE * np.arange(TRIALS)))
    counts, curve = np.eye(TRIALS)[0], []
    for _ in range(TRIALS):
        curve.append(counts @ chance)
        counts = counts * (1 - chance) + np.roll(counts * chance, 1)
    return np.array(curve)

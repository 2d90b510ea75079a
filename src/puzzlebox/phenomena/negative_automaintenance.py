"""A pigeon pecks a key that predicts food, although every peck cancels the food.

Pecking lowers the key's value, which weakens the urge, so the rate p settles where p = logistic(inverse temperature *
(weight * (1 - p) - 1)). With no Pavlovian weight the bird all but stops.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import brentq
from scipy.special import expit

from puzzlebox.phenomena._checks import Check, near
from puzzlebox.phenomena._cohorts import by_trial, cohorts
from puzzlebox.report.style import GREY

SOURCE = "Dayan, Niv, Seymour & Daw (2006)"

WEIGHTS, INVERSE_TEMPERATURE = [0.0, 0.5, 1.0, 3.0], 4.0


def run(seed: int, figure: Figure) -> list[Check]:
    """Put birds with four Pavlovian weights on the omission schedule."""
    settings = {"pavlovian_weight": WEIGHTS, "learning_rate": 0.02, "inverse_temperature": INVERSE_TEMPERATURE}
    table = cohorts("q-learning+pavlovian", "omission", settings, 16, 4000, seed)
    pecks = by_trial(table, table["choice"] == "go")[..., 1000:].mean(axis=2)

    axes, weights = figure.subplots(), np.linspace(0, 3.2, 50)
    axes.plot(weights, [_resting_rate(weight) for weight in weights], color=GREY, label="predicted")
    axes.plot(np.repeat(WEIGHTS, 16), pecks.ravel(), ".", label="simulated birds")
    axes.set(xlabel="Pavlovian weight", ylabel="share of trials with a peck, and so no food")
    axes.legend()
    return [
        near(f"share of trials pecked away at a weight of {weight:g}", own, _resting_rate(weight), 0.003)
        for weight, own in zip(WEIGHTS, pecks, strict=True)
    ]


def _resting_rate(weight: float) -> float:
    return brentq(lambda rate: rate - expit(INVERSE_TEMPERATURE * (weight * (1 - rate) - 1)), 0, 1)

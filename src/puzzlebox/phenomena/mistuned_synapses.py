"""A covariance rule that does not quite subtract the means undermatches, with a slope that can be predicted.

With mistuning g and a decay of stiffness rho, the share of choices departs from a half by 1 / (1 + pi * g * rho / 2)
times as much as the share of rewards does. The formula is our linearisation. A tuned rule has a slope of 1.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, near
from puzzlebox.phenomena._cohorts import by_trial, cohorts
from puzzlebox.report.style import GREY

SOURCE = "Loewenstein (2008)"

MISTUNING, STIFFNESS = np.array([0.0, 0.1, 0.5, 0.5]), np.array([1.0, 1.0, 1.0, 4.0])
TRIALS, SETTLING = 50_000, 10_000


def run(seed: int, figure: Figure) -> list[Check]:
    """Compare the shares of choices and rewards on two similar schedules, where the linearisation holds."""
    mistuned = MISTUNING > 0
    settings = {
        "reward_subtraction": 0.0,
        "activity_subtraction": list(1 - MISTUNING),
        "stiffness": list(STIFFNESS),
        "decay": list(1.0 * mistuned),
        "plasticity": list(np.where(mistuned, 0.001, 0.01)),
        "initial_weight": list(np.where(mistuned, (0.4 * MISTUNING) ** (1 / STIFFNESS), 1.0)),  # near where they rest
    }
    table = cohorts("covariance", "baited(probabilities=(0.3, 0.2), block_length=0)", settings, 8, TRIALS, seed)
    chose, reward = (by_trial(table, values)[..., SETTLING:] for values in (table["choice"] == "a", table["reward"]))
    slopes = (chose.mean(axis=2) - 0.5) / ((chose * reward).sum(axis=2) / reward.sum(axis=2) - 0.5)

    axes, products = figure.subplots(), np.linspace(0, 2.2, 100)
    axes.plot(products, _slope(products), color=GREY, label="predicted")
    axes.plot(np.repeat(MISTUNING * STIFFNESS, 8), slopes.ravel(), ".", label="simulated circuits")
    axes.set(xlabel="mistuning x stiffness", ylabel="slope of choice share on reward share", ylim=(0, 1.1))
    axes.legend()
    return [
        near(f"slope with mistuning {mistuning:g} and stiffness {rho:g}", slope, float(_slope(mistuning * rho)), 0.02)
        for mistuning, rho, slope in zip(MISTUNING, STIFFNESS, slopes, strict=True)
    ]


def _slope(product: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.pi * product / 2)

"""Slow covariance learning follows the replicator equation, whichever of the three rules does it.

With exponential activity, and weights that sum to 2, the log odds of the better option grow on each trial by half the
plasticity times the difference in returns. A Hebbian rule, which subtracts no mean, falls ever further behind.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, below, near
from puzzlebox.phenomena._cohorts import by_trial, cohorts, course
from puzzlebox.report.style import GREY

SOURCE = "Loewenstein (2010)"

RULES = ("reward subtracted", "activity subtracted", "both subtracted", "Hebbian")
PLASTICITY, TRIALS = 0.001, 8000


def run(seed: int, figure: Figure) -> list[Check]:
    """Learn a bandit that pays with probabilities 0.75 and 0.25."""
    settings = {
        "reward_subtraction": [1, 0, 1, 0],
        "activity_subtraction": [0, 1, 1, 0],
        "plasticity": PLASTICITY,
        "initial_baseline": 0.5,
    }
    table = cohorts("covariance(exponential=True)", "bandit", settings, 32, TRIALS, seed)
    chose = by_trial(table, table["choice"] == "a")
    replicator = 1 / (1 + np.exp(-PLASTICITY / 2 * (0.75 - 0.25) * np.arange(TRIALS)))

    axes = figure.subplots()
    axes.plot(replicator, color=GREY, label="replicator equation")
    for rule, own in zip(RULES, chose, strict=True):
        axes.plot(*course(own), ".", label=rule)
    axes.set(xlabel="trial", ylabel="share of choices on the better option")
    axes.legend()

    halves, expected = (
        chose.reshape(len(RULES), -1, 2, TRIALS // 2).mean(axis=3),
        replicator.reshape(2, -1).mean(axis=1),
    )
    checks = [
        near(f"share of the better option in the {half} half, {rule}", own[:, index], expected[index], 0.005)
        for rule, own in zip(RULES[:3], halves[:3], strict=True)
        for index, half in enumerate(("first", "second"))
    ]
    return [*checks, below("the same in the second half, Hebbian", halves[3, :, 1], expected[1] - 0.1)]

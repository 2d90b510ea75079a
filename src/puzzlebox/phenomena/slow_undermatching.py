"""A matcher undermatches if part of its estimate of income reaches back over many reversals.

The slow part sees both options pay alike, and pulls towards indifference. With a weight w on it, the slope of the share
of choices on the share of income is about 1 - w. With no slow part the slope is 1.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, near
from puzzlebox.phenomena._episodes import by_subject
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import simulate
from puzzlebox.tasks.bandits import Baited

SOURCE = "Iigaya et al. (2019), in our form"

WEIGHTS, SUBJECTS, BLOCK, BLOCKS = (0.0, 0.3, 0.6), 32, 1000, 12
WORLD = Baited((0.24, 0.06), BLOCK)


def run(seed: int, figure: Figure) -> list[Check]:
    """Measure the slope in the second half of each block, for several weights of the slow filter."""
    axes, checks = figure.subplots(), []
    axes.plot([0, 1], [0, 1], color=GREY, label="matching")
    for weight in WEIGHTS:
        given = {"timescale_1": 100, "timescale_2": 1e5, "weight_2": weight, "initial_income": 0.13}
        table = simulate(
            "local-matching(timescales=2)", WORLD, given, subjects=SUBJECTS, trials=BLOCK * BLOCKS, seed=seed
        )
        first, reward = (
            by_subject(table, column).reshape(SUBJECTS, BLOCKS, BLOCK)[..., BLOCK // 2 :]
            for column in (table["choice"] == "a", table["reward"])
        )
        choices, incomes = first.mean(axis=2), (first * reward).sum(axis=2) / reward.sum(axis=2)
        slopes = [np.polyfit(*own, 1)[0] for own in zip(incomes, choices, strict=True)]
        axes.plot(incomes.ravel(), choices.ravel(), ".", markersize=3, label=f"slow weight {weight}")
        # The share of a noisy total is not quite the share of its mean.
        checks.append(near(f"slow weight {weight}: slope of choices on income", slopes, 1 - weight, 0.03))
    axes.set(xlabel="share of income from a", ylabel="share of choices of a")
    axes.legend(fontsize=7)
    return checks

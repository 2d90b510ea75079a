"""A larger population of neurons learns faster, but only if each neuron is told how the population voted.

By reward alone, a neuron's own vote matters ever less as the population grows, and numbers bring no gain.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, below
from puzzlebox.phenomena._cohorts import by_trial, cohorts

SOURCE = "Urbanczik & Senn (2009)"

SIZES, TRIALS = (1, 9, 33), 1000


def run(seed: int, figure: Figure) -> list[Check]:
    """Learn the answers to 30 random patterns."""
    tables = (
        cohorts(
            f"population-feedback(neurons={size})", "discrimination(cues=30)", {"feedback": [1, 0]}, 32, TRIALS, seed
        )
        for size in SIZES
    )
    told, untold = np.stack([by_trial(table, table["correct"]).mean(axis=2) for table in tables], axis=1)

    axes = figure.subplots()
    axes.plot(SIZES, told.mean(axis=1), "o-", label="reward and population feedback")
    axes.plot(SIZES, untold.mean(axis=1), "o-", label="reward alone")
    axes.set(xlabel="neurons", ylabel=f"share correct over {TRIALS} trials", xticks=SIZES)
    axes.legend()
    return [
        above("gain in share correct from 1 neuron to 9, with feedback", told[1] - told[0], 0.03),
        above("the same from 9 to 33", told[2] - told[1], 0.0),
        below("the same from 1 to 33, by reward alone", untold[2] - untold[0], 0.05),
    ]

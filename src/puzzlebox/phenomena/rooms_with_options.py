"""Skills that lead to doorways speed up learning in a world of rooms, even when they too must be learned from nothing.

Value spreads back from the goal by a room at a time, and not by a step. The control is the same learner with no skill
on offer, which is plain Q-learning. Skills have a price: now and then those of the first room keep drawing a learner
back for thousands of steps before it first finds the goal, so totals are compared on a log scale.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, below
from puzzlebox.phenomena._cohorts import by_trial, cohorts

SOURCE = "Sutton, Precup & Singh (1999)"

EPISODES = 12


def run(seed: int, figure: Figure) -> list[Check]:
    """Count the steps to the goal, which is 13 away."""
    table = cohorts("options", "rooms", {"reach": [6.0, 0.0]}, 32, EPISODES, seed)
    skilled, flat = by_trial(table, 1)

    axes = figure.subplots()
    for label, steps in (("with options", skilled), ("plain Q-learning", flat)):
        axes.plot(np.arange(1, EPISODES + 1), steps.mean(axis=0), "o-", label=label)
    axes.set(xlabel="episode", ylabel="steps to the goal", ylim=(0, None))
    axes.legend()
    return [
        below("steps in episodes 8 to 12, with options", skilled[:, 7:].mean(axis=1), 100),
        above("the same for plain Q-learning", flat[:, 7:].mean(axis=1), 100),
        above("log ratio of all steps taken, plain to options", np.log(flat.sum(axis=1) / skilled.sum(axis=1)), 0),
    ]

"""A learner that always takes the likelier event still probability-matches, if it believes in streaks.

It then predicts whatever came last. So it names an event of probability q on a share q of trials, and is right on
q^2 + (1 - q)^2 of them. The same learner with the right belief, that trials are independent, maximises and scores q.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, near
from puzzlebox.phenomena._episodes import by_subject
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import simulate
from puzzlebox.tasks.gambles import BinaryPrediction

SOURCE = "Green et al. (2010), in our minimal form"

PROBABILITIES, TRIALS = (0.6, 0.75, 0.9), 2000


def run(seed: int, figure: Figure) -> list[Check]:
    """Predict events of several probabilities, with the wrong belief and with the right one."""
    axes, checks = figure.subplots(), []
    axes.plot([0.5, 1], [0.5, 1], color=GREY, label="probability matching")
    for belief, persistence in (("believes in streaks", 0.7), ("believes in independence", 0.0)):
        shares = []
        for q in PROBABILITIES:
            given = {"persistence": persistence, "epsilon": 0}
            table = simulate("wrong-world-model", BinaryPrediction(q), given, subjects=64, trials=TRIALS, seed=seed)
            share, right = (
                by_subject(table, column)[:, TRIALS // 2 :].mean(axis=1)
                for column in (table["choice"] == "a", table["reward"])
            )
            expected = q if persistence else 1.0
            checks += [
                near(f"{belief}, q = {q}: share of predictions of the likelier event", share, expected),
                near(f"{belief}, q = {q}: accuracy", right, expected * q + (1 - expected) * (1 - q)),
            ]
            shares.append(np.mean(share))
        axes.plot(PROBABILITIES, shares, "o", label=belief)
    axes.set(xlabel="probability of the likelier event", ylabel="share of predictions that name it")
    axes.legend(fontsize=7)
    return checks

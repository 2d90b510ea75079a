"""One delta rule matches or maximises, depending on the stakes and on whether it sees what it passed over.

A slow learner's values settle stakes * (2q - 1) apart, so at some stakes its softmax gives q: matching. With higher
stakes and forgone payoffs it maximises. Without forgone payoffs, very high stakes tie it to whichever option won first.
That is the better one with probability q, so the group matches again.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, near
from puzzlebox.phenomena._episodes import by_subject
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import simulate
from puzzlebox.tasks.gambles import BinaryPrediction

SOURCE = "Our own demonstration, from the fixed points of the delta rule"

Q, RATE, TRIALS = 0.7, 0.02, 1500
SHARPNESS = np.log(Q / (1 - Q)) / (2 * Q - 1)  # at which stakes of 1 give matching
STAKES = (1.0, 3.0, 1000.0)


def run(seed: int, figure: Figure) -> list[Check]:
    """Raise the stakes, with and without forgone payoffs, and leave the learner as it is."""
    axes, shares = figure.subplots(), {}
    for shown, label in ((True, "forgone payoffs shown"), (False, "not shown")):
        model = "q-learning+counterfactual" if shown else "q-learning"
        given = {"learning_rate": RATE, "inverse_temperature": SHARPNESS}
        given |= {"learning_rate_counterfactual": RATE} if shown else {}
        for stakes in STAKES:
            table = simulate(model, BinaryPrediction(Q, stakes, shown), given, subjects=600, trials=TRIALS, seed=seed)
            shares[shown, stakes] = by_subject(table, table["choice"] == "a")[:, -TRIALS // 3 :].mean(axis=1)
        axes.semilogx(STAKES, [shares[shown, stakes].mean() for stakes in STAKES], "o-", label=label)
    axes.axhline(Q, color=GREY, label="probability matching")
    axes.set(xlabel="stakes (reward for a right prediction)", ylabel="share of late choices of the likelier event")
    axes.legend(fontsize=7)
    jitter = 0.015  # the values wander, and the softmax is curved
    return [
        near("low stakes, forgone payoffs shown: share", shares[True, 1.0], Q, jitter),
        near("low stakes, not shown: share", shares[False, 1.0], Q, jitter),
        near("triple stakes, shown: share", shares[True, 3.0], Q**3 / (Q**3 + (1 - Q) ** 3), jitter),
        near("very high stakes, shown: share", shares[True, 1000.0], 1.0, 0.001),
        near("very high stakes, not shown: share", shares[False, 1000.0], Q),
    ]

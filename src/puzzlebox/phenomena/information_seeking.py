"""An active-inference rat visits a cue that pays nothing, because it reveals which arm will, and so earns more.

The log odds of a visit, against either arm, are the precision times the cue's information. Take away the rat's
curiosity, or the cue's validity, and the cue is just one place in three.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import entropy

from puzzlebox.phenomena._checks import Check, above, near
from puzzlebox.phenomena._cohorts import by_trial, cohorts

SOURCE = "Friston et al. (2013), in the later form that pymdp uses"

PRECISION, VALIDITY = 6.0, 0.98


def run(seed: int, figure: Figure) -> list[Check]:
    """Run three kinds of rat in the T-maze."""
    labels = ("curious", "not curious", "cue thought useless")
    settings = {"precision": PRECISION, "curiosity": [1.0, 0.0, 1.0], "cue_validity": [VALIDITY, VALIDITY, 0.5]}
    table = cohorts("active-inference", "t-maze", settings, 20, 300, seed)
    visits, income = (by_trial(table, values).mean(axis=2) for values in (table["choice"] == "cue", table["reward"]))
    odds = np.exp(PRECISION * (np.log(2) - entropy([VALIDITY, 1 - VALIDITY])))

    axes = figure.subplots()
    axes.bar(np.arange(3) - 0.2, visits.mean(axis=1), 0.4, label="with a visit to the cue")
    axes.bar(np.arange(3) + 0.2, income.mean(axis=1), 0.4, label="with food")
    axes.set(xlabel="rat", ylabel="share of trials", xticks=range(3), xticklabels=labels)
    axes.legend()
    checks = [
        near(f"share of trials with a visit, {label}", own, expected)
        for label, own, expected in zip(labels, visits, (odds / (odds + 2), 1 / 3, 1 / 3), strict=True)
    ]
    return [*checks, above("food a trial that curiosity adds", income[0] - income[1], 0.15)]

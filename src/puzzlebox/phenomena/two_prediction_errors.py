"""A hierarchical learner can be pleased and disappointed at the same moment.

The last play in a casino may beat its expectation and still miss the target, or the reverse. For normal points the two
errors differ in sign with probability arccos(r) / pi, where r is the correlation of that play's surprise with the
margin over the target. If one play decides against a fixed target, the conflict all but vanishes.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, near
from puzzlebox.phenomena._cohorts import cohorts
from puzzlebox.report.style import GREY

SOURCE = "Diuk, Tsai, Wallis, Botvinick & Niv (2013)"

RATE, VISITS = 0.02, 1500


def run(seed: int, figure: Figure) -> list[Check]:
    """Play casinos in which the target is reached half of the time."""
    figure.set_size_inches(7.2, 3.2)
    panels, checks = figure.subplots(1, 2, sharex=True, sharey=True), []
    for axes, (label, plays, target_sd) in zip(
        panels, (("two plays", 2, 1.0), ("one play decides", 1, 0.0)), strict=True
    ):
        task = f"casino(machines=(2.5, 2.5), targets={(2.5 * plays,) * 2}, plays={plays}, target_sd={target_sd})"
        settings = {"learning_rate": RATE, "initial_points": 2.5, "inverse_temperature_points": 0.0}
        table = cohorts("hierarchical", task, settings, 32, VISITS, seed, ["points_error", "prediction_error"])
        last = table[(table["step"] == plays + 1) & (table["trial"] > VISITS // 3)]
        opposed = last["points_error"] * last["prediction_error"] < 0
        # The learner's expectation jitters, which adds RATE / (2 - RATE) to the variance of its surprise.
        correlation = 1 / np.sqrt((plays + target_sd**2) * (1 + RATE / (2 - RATE)))
        shares = opposed.groupby(last["subject"]).mean()
        checks.append(near(f"share of visits with opposite errors, {label}", shares, np.arccos(correlation) / np.pi))

        shown = last[last["subject"] == 1]
        axes.scatter(shown["points_error"], shown["prediction_error"], 4, np.where(opposed[shown.index], "C1", GREY))
        axes.set(title=f"{label}: {shares.mean():.0%} opposed", xlabel="error about the machine, in points")
    panels[0].set(ylabel="error about the casino, in wins")
    return checks

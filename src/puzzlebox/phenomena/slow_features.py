"""Watching for what changes slowly reveals the hidden state of a tangled stream, and reward then needs few trials.

If the position changes as fast as everything else while the learner watches, it finds nothing of use.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, below
from puzzlebox.phenomena._cohorts import by_trial, cohorts, course

SOURCE = "Legenstein, Wilbert & Wiskott (2010)"

WATCHING, CHOICES = 600, 200


def run(seed: int, figure: Figure) -> list[Check]:
    """Watch the stream without reward, and then choose."""
    figure.set_size_inches(7.2, 3.2)
    (scatter, axes), checks = figure.subplots(1, 2), []
    for label, persistence, compare, limits in (("slow", 0.95, above, (0.95, 0.85)), ("fast", 0.0, below, (0.2, 0.6))):
        task = f"stream(watching={WATCHING}, persistence={persistence})"
        table = cohorts("slow-features", task, {}, 32, WATCHING + CHOICES, seed, ["slow_feature"])
        position, feature, reward = (
            by_trial(table, table[name])[0, :, WATCHING:] for name in ("position", "slow_feature", "reward")
        )
        explained = [np.corrcoef(pair)[0, 1] ** 2 for pair in zip(position, feature, strict=True)]
        checks += [
            compare(f"variance of the position that the feature explains, {label} position", explained, limits[0]),
            compare(
                f"share correct in the last 100 choices, {label} position", reward[:, -100:].mean(axis=1), limits[1]
            ),
        ]
        scatter.plot(position[0], feature[0], ".", markersize=3)
        axes.plot(*course(reward), label=f"{label} position")
    scatter.set(xlabel="hidden position, in standard deviations", ylabel="learned feature, of either sign")
    axes.set(xlabel="choices since watching", ylabel="share correct", ylim=(0.4, 1))
    axes.legend()
    return checks

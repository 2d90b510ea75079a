"""After one pairing, a rat avoids the taste that came hours before illness, and the sound that came before shock.

It does not avoid the sound after illness, or the taste after shock. A general-purpose learner, with one associability
and one window for everything, treats the two cues alike. The model is ours, and has the split built into its rates.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.special import expit

from puzzlebox.phenomena._checks import Check, near
from puzzlebox.phenomena._cohorts import by_trial, cohorts

SOURCE = "Garcia & Koelling (1966)"

HOURS, INVERSE_TEMPERATURE = 3600.0, 6.0
LEARNERS = {  # the rat, and then the general-purpose learner
    "taste_illness_rate": [0.8, 0.3],
    "sound_shock_rate": [0.3, 0.3],
    "crossed_rate": [0.0, 0.3],
    "shock_window": [10.0, 6 * HOURS],
    "illness_window": 6 * HOURS,
    "inverse_temperature": INVERSE_TEMPERATURE,
}


def run(seed: int, figure: Figure) -> list[Check]:
    """Pair bright, noisy, tasty water with each outcome once, and test each cue alone."""
    panels, checks = figure.subplots(1, 2, sharey=True), []
    outcomes = (("illness", 2 * HOURS, 0, 0.8 * np.exp(-2 / 6)), ("shock", 1.0, 1, 0.3 * np.exp(-1 / 10)))
    for axes, (outcome, delay, own_cue, aversion) in zip(panels, outcomes, strict=True):
        task = f"bright-noisy-water(outcome={outcome}, delay={delay})"
        table = cohorts("prepared", task, LEARNERS, 32, 101, seed)
        drinks = by_trial(table, table["choice"] == "go")[..., 1:].reshape(2, 32, -1, 2).mean(axis=2)
        (own, other), cues = (own_cue, 1 - own_cue), ("taste", "sound")
        checks += [
            near(
                f"drinking with the {cues[own]} after {outcome}",
                drinks[0, :, own],
                expit(-INVERSE_TEMPERATURE * aversion),
            ),
            near(f"drinking with the {cues[other]} after {outcome}", drinks[0, :, other], 0.5),
            near(f"difference between the cues after {outcome}, general-purpose learner", np.diff(drinks[1]), 0.0),
        ]
        for index, cue in enumerate(cues):
            axes.bar(np.arange(2) + 0.4 * index - 0.2, drinks[..., index].mean(axis=1), 0.4, label=f"{cue} alone")
        axes.set(
            title=f"after {outcome}", xlabel="learner", xticks=(0, 1), xticklabels=("rat", "general"), ylim=(0, 0.7)
        )
    panels[0].set(ylabel="share of tests with drinking")
    panels[1].legend()
    return checks

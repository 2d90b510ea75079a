"""A group can probability-match though no session does: some sessions maximise, and the others stay indifferent.

If a share m of sessions learn to take the better option and the rest choose at random, the mean is (1 + m) / 2. With
m = 1/2 that is the 0.75 of matching on odds of 3 to 1. A learner that really matches has the same mean, and only the
sessions' own shares tell the two apart.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.behavior import probability_matching
from puzzlebox.core.naming import Settings
from puzzlebox.data import read_trials
from puzzlebox.phenomena._checks import Check, above, below, near
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import simulate
from puzzlebox.tasks.gambles import BinaryPrediction

SOURCE = "Our own demonstration"

ODDS, SESSIONS, TRIALS, CLOSE = 0.75, 400, 600, 0.1


def run(seed: int, figure: Figure) -> list[Check]:
    """Summarise a mixed group and a group of true matchers, as `describe` would."""
    learns = np.random.default_rng(seed).random(SESSIONS) < 2 * ODDS - 1
    groups: dict[str, tuple[str, Settings]] = {
        "maximise or stay indifferent": ("kalman", {"drift_sd": 0, "inverse_temperature": 40 * learns}),
        "each match": ("win-stay-lose-shift", {"win_stay": 1, "lose_shift": 1}),
    }
    axes, shares = figure.subplots(), {}
    for name, (model, given) in groups.items():
        table = simulate(model, BinaryPrediction(ODDS), given, subjects=SESSIONS, trials=TRIALS, seed=seed + 1)
        shares[name] = probability_matching(read_trials(table))["late_share"].to_numpy()
        axes.hist(shares[name], bins=35, range=(0.3, 1.0), alpha=0.7, label=f"sessions that {name}")
    axes.axvline(ODDS, color=GREY)
    axes.set(xlabel="share of late choices that go to the better option", ylabel="sessions")
    axes.legend(fontsize=7)
    mixed, matchers = (np.abs(share - ODDS) < CLOSE for share in shares.values())
    return [
        *(near(f"sessions that {name}: mean share", share, ODDS) for name, share in shares.items()),
        below(f"mixed group: share of sessions within {CLOSE} of matching", mixed, 0.05),
        above(f"true matchers: share of sessions within {CLOSE} of matching", matchers, 0.95),
    ]

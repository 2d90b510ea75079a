"""Three learners that choose alike differ in their error at a trial's onset, once trials are split by the choice.

SARSA signals the option about to be taken, as monkeys' dopamine did with pairs of cues. Q-learning signals the better
option even when the worse is taken, as rats' dopamine did on free choices. The actor-critic signals the situation,
and agrees with neither. On instructed trials all three are the same.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from puzzlebox.arrays import Floats
from puzzlebox.phenomena._checks import Check, near
from puzzlebox.signals.quantities import READ_OUTS
from puzzlebox.simulation.simulating import simulate
from puzzlebox.tasks.conditioning import CuePairs, ForcedAndFree

SOURCE = "Morris, Nevet, Arkadir, Vaadia & Bergman (2006); Roesch, Calu & Schoenbaum (2007)"

SUBJECTS, TRIALS, BETTER_SHARE = 16, 3000, 0.75
# Each task, with what its first and better option is worth, and what the other is.
EXPERIMENTS = {
    "pairs of cues": (CuePairs((0.75, 0.25), decisions=0.5), 0.75, 0.25),
    "forced and free": (ForcedAndFree(block_length=TRIALS), 1.0, 0.5),
}
KINDS = ("chose better", "chose worse", "told worse")


def run(seed: int, figure: Figure) -> list[Check]:
    """Read the three errors from one learner, which takes the better option three times in four."""
    figure.set_size_inches(7.2, 3.0)
    checks = []
    for axes, (title, (task, better, worse)) in zip(
        figure.subplots(1, 2, sharey=True), EXPERIMENTS.items(), strict=True
    ):
        given = {"learning_rate": 0.02, "initial_value": 0.0}
        given["inverse_temperature"] = np.log(BETTER_SHARE / (1 - BETTER_SHARE)) / (better - worse)
        table = simulate("q-learning", task, given, subjects=SUBJECTS, trials=TRIALS, seed=seed, inner=True)
        mixed = BETTER_SHARE * better + (1 - BETTER_SHARE) * worse
        on_free_trials = {"sarsa": (better, worse), "q-learning": (better, better), "actor-critic": (mixed, mixed)}
        for place, (learner, quantity) in enumerate(READ_OUTS.items()):
            errors = _by_kind(table[table["trial"] > TRIALS // 2], quantity, task.layout.options[0])
            axes.bar(np.arange(3) + 0.27 * (place - 1), errors.mean(axis=0), 0.27, label=learner)
            # A value that happens to be high is chosen more often, which lifts its mean there by about 0.003.
            checks += [
                near(f"{title}: {learner}, {kind}", own, expected, 0.005)
                for kind, own, expected in zip(KINDS, errors.T, (*on_free_trials[learner], worse), strict=True)
            ]
        axes.set_xticks(range(3), KINDS)
        axes.set(title=title, xlabel="kind of trial", ylabel="onset error (rewards)")
    figure.axes[0].legend()
    return checks


def _by_kind(table: pd.DataFrame, quantity: str, better: str) -> Floats:
    """Subjects x kinds of trial."""
    free, took_better = table["available"].str.contains("|", regex=False), table["choice"] == better
    kinds = (free & took_better, free & ~took_better, ~free & ~took_better)
    return np.column_stack([table[kind].groupby("subject")[quantity].mean() for kind in kinds])

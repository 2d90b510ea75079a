"""With learning, the response to a reward moves to the cue that predicts it, and an omission leaves a dip.

The temporal-difference error is the cue's discounted prediction at the cue, and what that prediction missed at the
time of reward. Without learning the response stays at the reward, and an omission passes unnoticed.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, near
from puzzlebox.simulation.simulating import simulate
from puzzlebox.tasks.conditioning import Conditioning

SOURCE = "Schultz, Dayan & Montague (1997)"

TASK, DISCOUNT, SUBJECTS, TRIALS = Conditioning(delay=5, probability=0.8, after=2), 0.98, 16, 400
LEARNING_RATES = np.repeat([0.1, 0.0], SUBJECTS)  # the second group is the control


def run(seed: int, figure: Figure) -> list[Check]:
    """Pair a cue with a reward that comes five steps later, on four trials in five."""
    given = {"learning_rate": LEARNING_RATES, "discount": DISCOUNT, "trace_decay": 0.5}
    model, inner = "temporal-difference+eligibility-trace", ("onset_error", "prediction_error")
    table = simulate(model, TASK, given, subjects=2 * SUBJECTS, trials=TRIALS, seed=seed, inner=inner)
    onset, later, reward = (table[name].to_numpy().reshape(2, SUBJECTS, TRIALS, -1) for name in (*inner, "reward"))
    errors, paid = np.concatenate([onset[..., :1], later], axis=-1), reward.any(axis=-1, keepdims=True)
    late = np.arange(TRIALS)[:, None] >= TRIALS // 2
    (rewarded, naive), (omitted, naive_omitted) = (errors.mean(axis=2, where=late & kind) for kind in (paid, ~paid))

    axes = figure.subplots()
    axes.plot(naive.mean(axis=0), "s:", label="rewarded, without learning")
    axes.plot(rewarded.mean(axis=0), "o-", label="rewarded, after learning")
    axes.plot(omitted.mean(axis=0), "x--", label="omitted, after learning")
    axes.set(xlabel="steps since the cue (reward is due at 5)", ylabel="prediction error (rewards)")
    axes.legend(loc="lower left")
    due, chance = TASK.delay, TASK.probability
    return [
        near("error at the cue", rewarded[:, 0], DISCOUNT**due * chance),
        near("error at a reward", rewarded[:, due], 1 - chance),
        near("error at an omission", omitted[:, due], -chance),
        near("error between cue and reward", rewarded[:, 1:due].mean(axis=1), 0.0),
        near("error at the cue, without learning", naive[:, 0], 0.0, 1e-9),
        near("error at a reward, without learning", naive[:, due], 1.0, 1e-9),
        near("error at an omission, without learning", naive_omitted[:, due], 0.0, 1e-9),
    ]

"""Firing weighs the present reward against an exponentially fading mean of past ones, and a floor hides bad news.

A rate cannot fall below zero, so with a low baseline all large negative errors look alike. With a high baseline they
do not, and an opponent channel recovers them.
"""

from statistics import NormalDist

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view

from puzzlebox.arrays import Floats
from puzzlebox.phenomena._checks import Check, near
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import simulate
from puzzlebox.tasks.bandits import Bandit

SOURCE = "Bayer & Glimcher (2005)"

LEARNING_RATE, GAIN, BASELINE, SD = 0.7, 20.0, 5.0, 0.5
SUBJECTS, TRIALS, LAGS = 16, 1500, 10
BASELINES = np.repeat([BASELINE, 100.0], SUBJECTS)  # the second group never meets the floor, and is the control


def run(seed: int, figure: Figure) -> list[Check]:
    """Give rewards of random size, and regress firing on the present one and the ten before."""
    given = {"learning_rate": LEARNING_RATE, "firing_gain": GAIN, "baseline_firing": BASELINES}
    model, task = "temporal-difference+dopamine(opponent=True)", Bandit(means=(1.0, 1.0), sd=SD)
    table = simulate(model, task, given, subjects=2 * SUBJECTS, trials=TRIALS, seed=seed, inner=True)
    reward, error, firing, opponent = (
        table[name].to_numpy().reshape(2 * SUBJECTS, TRIALS)
        for name in ("reward", "prediction_error", "firing", "opponent_firing")
    )
    history = sliding_window_view(reward, LAGS + 1, axis=1)[..., ::-1]
    floored, unfloored = np.split(np.array(list(map(_slopes, history, firing[:, LAGS:]))), 2)
    exact = GAIN * np.append(1, -LEARNING_RATE * (1 - LEARNING_RATE) ** np.arange(LAGS))
    # For normal errors the floor scales every weight by the share of trials that stay above it (Stein's lemma).
    share = NormalDist(0, SD * np.sqrt(2 / (2 - LEARNING_RATE))).cdf(BASELINE / GAIN)

    def slope_on_bad_news(rates: Floats) -> list[Floats]:
        bad = error < -BASELINE / GAIN
        return np.split(np.array([_slopes(e[b, None], r[b]) for e, r, b in zip(error, rates, bad, strict=True)]), 2)

    (hidden, visible), (recovered, _) = slope_on_bad_news(firing), slope_on_bad_news(firing - opponent)

    figure.set_size_inches(7.2, 3.0)
    weights, response = figure.subplots(1, 2)
    weights.plot(share * exact, color=GREY, label="delta rule")
    weights.plot(floored.mean(axis=0), "o", label="regression")
    weights.set(xlabel="trials back", ylabel="weight (spikes/s per reward)")
    response.plot(error[0], firing[0], ".", markersize=2, label="dopamine")
    response.plot(error[0], opponent[0], ".", markersize=2, label="opponent")
    response.set(xlabel="prediction error (rewards)", ylabel="firing (spikes/s)")
    weights.legend()
    response.legend(markerscale=4)
    return [
        *(near(f"weight {lag} trials back", floored[:, lag], share * exact[lag]) for lag in range(4)),
        near("sum of the weights, without a floor", unfloored.sum(axis=1), 0.0, 1e-3),
        near("slope on large negative errors", hidden, 0.0, 1e-6),
        near("the same, without a floor", visible, GAIN, 1e-6),
        near("the same, less the opponent channel", recovered, GAIN, 1e-6),
    ]


def _slopes(terms: Floats, firing: Floats) -> Floats:
    return np.linalg.lstsq(terms - terms.mean(axis=0), firing - firing.mean())[0]

"""Operant matching and probability matching are different laws.

Operant matching shares time as incomes are shared, an exponent of 1. Choosing in proportion to fixed probabilities
makes income go with the square of time, an exponent of 1/2. On fixed probabilities only exclusive choice obeys the
first law, and that is where a learner that matches on interval schedules ends up.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.core.naming import Settings
from puzzlebox.phenomena._checks import Check, above, near
from puzzlebox.phenomena._stays import shares, simulated_events

SOURCE = "Herrnstein (1961); Mongillo, Shteingart & Loewenstein (2014)"

RATIOS, INTERVALS, DURATION, SUBJECTS = (2.0, 3.0, 5.0), (6.0, 14.0, 30.0), 24_000, 16


def run(seed: int, figure: Figure) -> list[Check]:
    """Regress log shares of time on log shares of reward, over three options."""

    def late_shares(model: str, task: str, given: Settings) -> tuple[np.ndarray, np.ndarray]:
        stays = simulated_events(model, task, {**given, "duration": DURATION}, SUBJECTS, seed).segments
        late = stays[stays["time"] > DURATION / 4]
        return shares(late, "reward", ["subject"]).to_numpy(), shares(late, "duration", ["subject"]).to_numpy()

    in_proportion = {"bias": np.log(RATIOS[1] / RATIOS[0]), "further_bias": np.log(RATIOS[1] / RATIOS[2])}
    learner = {"learning_rate": 0.05, "switch_rate": 0.15}
    results = {
        "learner, intervals": late_shares("transition-rate", "concurrent-vi", learner | {"intervals": INTERVALS}),
        "probability matcher, ratios": late_shares(
            "constant-rate", "concurrent-vr", in_proportion | {"ratios": RATIOS}
        ),
        "learner, ratios": late_shares("transition-rate", "concurrent-vr", learner | {"ratios": RATIOS}),
    }
    operant, probability, exclusive = results.values()

    def exponents(rewards: np.ndarray, times: np.ndarray) -> list[float]:
        return [np.polyfit(np.log(reward), np.log(time), 1)[0] for reward, time in zip(rewards, times, strict=True)]

    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], "k:", label="operant matching")
    for label, (rewards, times) in results.items():
        axes.plot(rewards.ravel(), times.ravel(), ".", label=label)
    axes.set(xlabel="an option's share of rewards", ylabel="its share of time")
    axes.legend()
    return [
        near("exponent of the learner on interval schedules", exponents(*operant), 1.0, 0.02),
        near("exponent of a probability matcher on ratio schedules", exponents(*probability), 0.5),
        above("the learner's share of time on the best ratio schedule", exclusive[1][:, 0], 0.95),
    ]

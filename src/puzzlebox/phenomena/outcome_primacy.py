"""If the first outcome replaces an option's value, it weighs on later choices, and rare events count for too little.

After n outcomes the first has the weight (1 - rate)^(n - 1), where a plain delta rule gives it `rate` times that. A
learner that never revises its first impression takes a gamble as often as the gamble begins well, whatever it is worth.
So it avoids a good gamble that rarely wins and takes a bad one that rarely loses. A running mean does not.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binom

from puzzlebox.phenomena._checks import Check, near
from puzzlebox.phenomena._episodes import by_subject
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import simulate
from puzzlebox.tasks.gambles import DecisionsFromExperience

SOURCE = "Shteingart, Neiman & Loewenstein (2013), in our form"

RATE, LAPSE, SUBJECTS, TRIALS, OUTCOMES = 0.2, 0.4, 4000, 101, 5
GAMBLES = ("rare gain", "rare loss")  # 10 or -1, worth 0.1; and 1 or -10, worth -0.1


def _weights(model: str, seed: int) -> np.ndarray:
    """Subjects x n: the value after n outcomes of 1 or -1, times the first. Its mean is the first's weight."""
    coin = DecisionsFromExperience(((1.0, 0.5, -1.0, 0.0),))
    given = {"learning_rate": RATE, "inverse_temperature": 0}
    table = simulate(model, coin, given, subjects=SUBJECTS, trials=80, seed=seed, inner=["value"])
    samples = table[table["choice"] == "risky"].groupby("subject").head(11)
    value, reward = (samples[name].to_numpy().reshape(SUBJECTS, -1) for name in ("value_risky", "reward"))
    return value[:, 1:] * reward[:, :1]


def run(seed: int, figure: Figure) -> list[Check]:
    """Measure the first outcome's weight, and the choice of gambles with a rare outcome."""
    left, right = figure.subplots(1, 2)
    checks, counts = [], np.arange(1, 11)
    for model, first in (("q-learning+first-impression", 1.0), ("q-learning", RATE)):
        weights, expected = _weights(model, seed), first * (1 - RATE) ** (counts - 1)
        left.plot(counts, expected, color=GREY)
        left.plot(counts, weights.mean(axis=0), "o", label=model.split("+")[-1])
        quantity = f"{model}: weight of the first of {OUTCOMES} outcomes"
        checks.append(near(quantity, weights[:, OUTCOMES - 1], expected[OUTCOMES - 1]))
    left.set(xlabel="outcomes seen", ylabel="weight of the first", ylim=(0, 1.25))
    left.legend(fontsize=7)

    stubborn = {"learning_rate": 0, "inverse_temperature": 100, "lapse": LAPSE, "initial_value": 0}
    averaging = {"drift_sd": 0, "initial_sd": 1e4, "inverse_temperature": 1e4}
    learners = {
        "first impression": ("q-learning+first-impression+lapse", False, stubborn),
        "running mean": ("kalman", True, averaging),
    }
    pays = binom.sf(9, TRIALS - 1, 0.1)  # that ten or more rare outcomes have outweighed the rest
    shares = {"first impression": LAPSE / 2 + (1 - LAPSE) * np.array([0.1, 0.9]), "running mean": [pays, 1 - pays]}
    for name, (model, shown, given) in learners.items():
        world = DecisionsFromExperience(full_feedback=shown)
        table = simulate(model, world, given, subjects=SUBJECTS, trials=TRIALS, seed=seed)
        last, problem = (by_subject(table, column)[:, -1] for column in (table["choice"] == "risky", table["problem"]))
        groups = [last[problem == number] for number in (1, 2)]
        right.plot(GAMBLES, [group.mean() for group in groups], "o-", label=name)
        for gamble, group, share in zip(GAMBLES, groups, shares[name], strict=True):
            checks.append(near(f"{name}: share who take the gamble with a {gamble}", group, share))
    right.set(xlabel="gamble (worth +0.1, -0.1)", ylabel="share of last choices that are risky", ylim=(0, 1))
    right.legend(fontsize=7)
    return checks

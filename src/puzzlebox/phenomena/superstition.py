"""Food that comes whatever the animal does still stamps in a ritual, and each animal has a ritual of its own.

For a reward-inaction learner, the chance that two choices differ shrinks on each trial by the probability of food
times the square of the learning rate. No response is favoured across animals, and without food no ritual forms.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, near
from puzzlebox.phenomena._cohorts import by_trial, cohorts, course
from puzzlebox.report.style import GREY

SOURCE = "Skinner (1948)"

RESPONSES, RATE, TRIALS = 4, 0.15, 400


def run(seed: int, figure: Figure) -> list[Check]:
    """Feed birds on half of the trials, or never, regardless of which of four things they do."""
    axes, checks = figure.subplots(), []
    for food, label in ((0.5, "free food"), (0.0, "no food")):
        task = f"bandit(probabilities={(food,) * RESPONSES})"
        table = cohorts("reward-inaction", task, {"learning_rate": RATE}, 256, TRIALS, seed, ["probability"])
        shares = np.stack([by_trial(table, table[f"probability_{option}"])[0] for option in "abcd"])
        stereotypy = (shares**2).sum(axis=0)
        expected = 1 - (1 - 1 / RESPONSES) * (1 - food * RATE**2) ** np.arange(TRIALS)
        axes.plot(expected, color=GREY, label="predicted" if food else None)
        axes.plot(*course(stereotypy), "o", label=label)
        checks += [
            near(
                f"chance that two choices agree on trial {trial}, {label}",
                stereotypy[:, trial - 1],
                expected[trial - 1],
                1e-9,
            )
            for trial in ((100, TRIALS) if food else (TRIALS,))
        ]
        if food:
            checks.append(
                near(
                    "share of birds whose ritual is the first response",
                    shares[..., -1].argmax(axis=0) == 0,
                    1 / RESPONSES,
                )
            )
    axes.set(xlabel="trial", ylabel="chance that two choices of one bird agree", ylim=(0, 1.05))
    axes.legend()
    return checks

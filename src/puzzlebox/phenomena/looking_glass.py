"""A chick cannot learn to walk away from food, where that is the only way to get it.

Whenever it succeeds, the cup gains value and draws it forwards again, so most trials keep failing. Plain Q-learning
masters the looking-glass runway. In an ordinary runway the same Pavlovian pull does no harm.
"""

from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, below
from puzzlebox.phenomena._cohorts import by_trial, cohorts, course

SOURCE = "Hershberger (1986); Dayan, Niv, Seymour & Daw (2006)"

CHICKS = {"pavlovian_weight": [4.0, 0.0], "learning_rate": 0.1, "inverse_temperature": 15.0, "discount": 0.9}


def run(seed: int, figure: Figure) -> list[Check]:
    """Run learners with and without the pull in both runways."""
    axes, fed = figure.subplots(), {}
    for runway, line in (("looking-glass", "-"), ("ordinary", ":")):
        table = cohorts("q-learning+pavlovian", f"runway(looking_glass={line == '-'})", CHICKS, 16, 200, seed)
        for learner, colour, own in zip(
            ("chick", "Q-learning"), ("C0", "C1"), by_trial(table, table["reward"]), strict=True
        ):
            axes.plot(*course(own), line, color=colour, label=f"{learner}, {runway} runway")
            fed[learner, runway] = own[:, 100:].mean(axis=1)
    axes.set(xlabel="trial", ylabel="share of trials that end in food", ylim=(0, 1.05))
    axes.legend(loc="center right")
    return [
        below("share of trials with food, chick in the looking-glass runway", fed["chick", "looking-glass"], 0.4),
        above("the same for plain Q-learning", fed["Q-learning", "looking-glass"], 0.95),
        above("the same for the chick in an ordinary runway", fed["chick", "ordinary"], 0.95),
    ]

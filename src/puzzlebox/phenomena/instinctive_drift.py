"""A pig that has learned to deposit a token for food gets worse with practice, and roots at the token instead.

The token slowly comes to predict food, and so draws the response that food would. With no Pavlovian weight, the pig
keeps what it has learned. The model is ours: the Brelands gave none.
"""

from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, below
from puzzlebox.phenomena._cohorts import by_trial, cohorts, course

SOURCE = "Breland & Breland (1961)"

PIGS = {"pavlovian_weight": [0.6, 0.0], "pavlovian_pace": 0.01, "inverse_temperature": 12.0, "discount": 0.7}


def run(seed: int, figure: Figure) -> list[Check]:
    """Count the times that a pig roots before each deposit."""
    table = cohorts("q-learning+pavlovian", "token", PIGS, 192, 1000, seed, ["pavlovian_value"])
    rooting = by_trial(table, table["choice"] == "go")
    value = by_trial(table, table["pavlovian_value"] * (table["step"] == 1))[0]

    figure.set_size_inches(7.2, 3.2)
    axes, beside = figure.subplots(1, 2)
    for label, own in zip(("pig", "no Pavlovian weight"), rooting, strict=True):
        axes.plot(*course(own, 50), label=label)
    axes.set(xlabel="trial", ylabel="times rooted before the deposit")
    axes.legend()
    beside.plot(*course(value, 50))
    beside.set(xlabel="trial", ylabel="the token's value to the pig, in meals")

    trained, practised = rooting[..., 10:50].mean(axis=2), rooting[..., -300:].mean(axis=2)
    return [
        below("times rooted a trial, when newly trained", trained[0], 0.15),
        above("the same after long practice", practised[0], 1.0),
        below("the same with no Pavlovian weight", practised[1], 0.15),
    ]

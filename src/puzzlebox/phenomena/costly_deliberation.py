"""A chooser that pays for information keeps to its default when thought is dear, though it knows the other is better.

It takes the better option in proportion to prior * exp(inverse temperature * value). With an even prior the pull of
the default vanishes, and the rule is the softmax.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, near
from puzzlebox.phenomena._cohorts import by_trial, cohorts
from puzzlebox.report.style import GREY

SOURCE = "Ortega & Braun (2013)"

PRIORS, RESOURCES = (0.1, 0.5), (0.0, 1.0, 2.5, 5.0)


def run(seed: int, figure: Figure) -> list[Check]:
    """Choose between a sure 0 and a sure 1, with the prior of the better option low or even."""
    prior, resource = (grid.ravel() for grid in np.meshgrid(PRIORS, RESOURCES, indexing="ij"))
    settings = {"bias": list(np.log(prior / (1 - prior))), "inverse_temperature": list(resource), "learning_rate": 1.0}
    table = cohorts("bounded-rational", "bandit(probabilities=(0, 1))", settings, 32, 500, seed)
    better = by_trial(table, table["choice"] == "b")[..., 100:].mean(axis=2)

    axes, fine = figure.subplots(), np.linspace(0, 5, 50)
    for each in PRIORS:
        axes.plot(fine, _share(each, fine), color=GREY)
        axes.plot(RESOURCES, better[prior == each].mean(axis=1), "o", label=f"prior of the better option {each:g}")
    axes.set(xlabel="inverse temperature, in nats per unit of reward", ylabel="share of choices on the better option")
    axes.legend()
    return [
        near(
            f"share of the better option, prior {each:g}, inverse temperature {sharpness:g}",
            own,
            float(_share(each, sharpness)),
        )
        for each, sharpness, own in zip(prior, resource, better, strict=True)
    ]


def _share(prior: float, resource: np.ndarray) -> np.ndarray:
    return prior * np.exp(resource) / (prior * np.exp(resource) + 1 - prior)

"""The mean step of REINFORCE is the exact gradient of the expected return, with or without a baseline.

A baseline near the mean return only makes the steps less noisy. An actor whose critic has not yet learned is biased.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.arrays import Floats
from puzzlebox.phenomena._checks import Check, above, below, near
from puzzlebox.planning import evaluate, policy_gradient
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import final_memory

SOURCE = "Williams (1992)"

LEARNERS = 12_800


def run(seed: int, figure: Figure) -> list[Check]:
    """Give many fresh learners one episode in the tree, and average the change in the log odds of going left."""

    def first_step(model: str, **parameters: float) -> Floats:
        memory = final_memory(model, "tree", {"actor_rate": 1.0} | parameters, subjects=LEARNERS, trials=1, seed=seed)
        return memory["propensities"][..., 0]

    exact, uniform = policy_gradient("tree")[:, 0], evaluate("tree")
    steps = {
        "no baseline": first_step("reinforce"),
        "with a baseline": first_step("reinforce", initial_baseline=uniform.expected),
    }
    untrained = first_step("actor-critic")
    axes, places = figure.subplots(), np.arange(len(exact))
    axes.hlines(exact, places - 0.3, places + 0.3, color=GREY, label="exact gradient")
    for shift, (label, step) in zip((-0.1, 0.1), steps.items(), strict=True):
        axes.errorbar(places + shift, step.mean(axis=0), step.std(axis=0), fmt="o", label=f"{label}: mean and SD")
    axes.set(xticks=places, xticklabels=uniform.states, xlabel="state", ylabel="step in the propensity to go left")
    axes.margins(y=0.25)
    axes.legend(fontsize=7, ncols=2, loc="upper left")
    plain, centred = (((step - exact) ** 2).sum(axis=1) for step in steps.values())
    return [
        *(
            near(f"{label}: mean step in state {state}", step[:, place], exact[place])
            for label, step in steps.items()
            for place, state in enumerate(uniform.states)
        ),
        below("change in the variance of steps that the baseline brings", centred - plain, 0.0),
        above("untrained actor-critic: mean step in state start", untrained[:, 0], exact[0]),
    ]

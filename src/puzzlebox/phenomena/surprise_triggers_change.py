"""A surprising payoff makes I-SAW switch, even when it speaks for the present choice. A delta rule cannot do that.

The two telling cases are a rare gain from the gamble that was chosen, and a rare loss from the gamble that was passed
over. Reinforcement says to stay after both, and a delta rule does. Without inertia, I-SAW's effect is gone.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, below
from puzzlebox.phenomena._episodes import by_subject
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import simulate
from puzzlebox.tasks.gambles import DecisionsFromExperience

SOURCE = "Nevo & Erev (2012), in our form"

BATCHES, BATCH = 40, 560  # the effect is only about 0.02
CASES = {"chosen gamble's\nrare gain": (1, True, 10.0), "forgone gamble's\nrare loss": (2, False, -10.0)}


def _extra_switching(model: str, given: dict[str, float], batch: int, seed: int) -> dict[str, np.ndarray]:
    """For each case and batch of subjects: how much more they switch after the rare payoff than after the usual one."""
    world = DecisionsFromExperience(full_feedback=True)
    table = simulate(model, world, given, subjects=BATCHES * batch, trials=100, seed=seed)
    risky, payoff, problem = (
        by_subject(table, column).reshape(BATCHES, batch, -1)
        for column in (table["choice"] == "risky", table["reward_risky"], table["problem"])
    )
    switches, extra = risky[..., 1:] != risky[..., :-1], {}
    for case, (number, chosen, rare) in CASES.items():
        counted, surprising = ((problem == number) & (risky == chosen))[..., :-1], payoff[..., :-1] == rare
        rates = [switches.mean(axis=(1, 2), where=counted & kind) for kind in (surprising, ~surprising)]
        extra[case] = rates[0] - rates[1]
    return extra


def run(seed: int, figure: Figure) -> list[Check]:
    """Compare switching after rare and usual payoffs, in I-SAW and in two controls."""
    learners = {
        "I-SAW": (_extra_switching("i-saw", {}, BATCH, seed), above),
        "I-SAW without inertia": (_extra_switching("i-saw", {"most_inertia": 0}, BATCH // 4, seed), below),
        "delta rule": (_extra_switching("q-learning+counterfactual", {}, BATCH // 20, seed), below),
    }
    axes, checks = figure.subplots(), []
    for place, (name, (extra, side)) in enumerate(learners.items()):
        axes.bar(np.arange(2) + (place - 1) / 4, [values.mean() for values in extra.values()], 0.24, label=name)
        checks += [side(f"{name}: extra switching after the {' '.join(c.split())}", extra[c], 0.0) for c in CASES]
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xticks=[0, 1], xticklabels=list(CASES), ylabel="P(switch), less that after the usual payoff")
    figure.legend(fontsize=7, loc="outside upper center", ncols=3)
    return checks

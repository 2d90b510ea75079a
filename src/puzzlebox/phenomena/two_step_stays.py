"""Model-free and model-based learners leave different stay patterns in the two-step task.

A model-free learner repeats a rewarded first choice, whatever the transition. A model-based one repeats it after a
common transition, and switches after a rare one. Every second choice pays half the time here, so that a transition says
nothing about a reward, and the model-free interaction is exactly 0.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.behavior import two_step_stays
from puzzlebox.data.reading import read_trials
from puzzlebox.phenomena._checks import Check, above, below, near
from puzzlebox.simulation.simulating import simulate

SOURCE = "Daw, Gershman, Seymour, Dayan & Dolan (2011)"

TASK, TRIALS, SUBJECTS = "two-step(drift=0, probabilities=(0.5, 0.5, 0.5, 0.5))", 1000, 64
LEARNERS = {
    "model-free": ("sarsa+eligibility-trace", {"trace_decay": 1.0}),
    "hybrid": ("hybrid", {"trace_decay": 1.0, "model_based_weight": 0.5}),
    "model-based": ("model-based", {}),
}


def run(seed: int, figure: Figure) -> list[Check]:
    """Simulate each learner, and describe its table as one would a person's."""
    reward, interaction, panels = {}, {}, figure.subplots(1, len(LEARNERS), sharey=True)
    for axes, (label, (model, own)) in zip(panels, LEARNERS.items(), strict=True):
        parameters = {"learning_rate": 0.5, "inverse_temperature": 5.0} | own
        table = simulate(model, TASK, parameters, subjects=SUBJECTS, trials=TRIALS, seed=seed)
        stay = two_step_stays(read_trials(table)).pivot(
            index="subject", columns=["outcome", "transition"], values="stay"
        )
        effect = stay["win"] - stay["loss"]
        reward[label], interaction[label] = effect.mean(axis=1), (effect["common"] - effect["rare"]) / 2
        for shift, transition in ((-0.2, "common"), (0.2, "rare")):
            heights = [stay[outcome, transition].mean() for outcome in ("win", "loss")]
            axes.bar(np.arange(2) + shift, heights, 0.4, label=transition)
        axes.set(title=label, xticks=(0, 1), xticklabels=("win", "loss"), xlabel="last outcome", ylim=(0, 1))
    panels[0].set_ylabel("probability of repeating the first choice")
    panels[-1].legend()
    return [
        above("model-free: effect of reward", reward["model-free"], 0.0),
        near("model-free: reward x transition", interaction["model-free"], 0.0),
        above("model-based: reward x transition", interaction["model-based"], 0.0),
        below("model-based: effect of reward, less that", reward["model-based"] - interaction["model-based"], 0.0),
        above("hybrid: effect of reward", reward["hybrid"], 0.0),
        above("hybrid: reward x transition", interaction["hybrid"], 0.0),
    ]

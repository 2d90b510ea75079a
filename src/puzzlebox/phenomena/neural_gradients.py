"""Spiking networks climb the gradient of reward, by correlating it with their own noise.

Whether the noise is in the release of transmitter, in the spikes or in a current from outside, they learn the exclusive
or, on which no linear rule can be right more than 3 times in 4. Under a reward that ignores what they do,
their synapses wander but do not drift, even with no mean reward subtracted.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.arrays import Floats
from puzzlebox.phenomena._checks import Check, above, near
from puzzlebox.phenomena._cohorts import by_trial, cohorts, course
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import final_memory

SOURCE = "Seung (2003); Xie & Seung (2004); Fiete & Seung (2006)"

NETWORKS = ("stochastic-release", "irregular-spiking", "conductance-perturbation")
TRIALS, SUBJECTS = 2500, 32


def run(seed: int, figure: Figure) -> list[Check]:
    """Train each network, and then reward fresh ones at random."""
    axes, checks = figure.subplots(), []
    for network in NETWORKS:
        table = cohorts(network, "discrimination", {}, SUBJECTS, TRIALS, seed)
        correct = by_trial(table, table["correct"])[0]
        axes.plot(*course(correct), label=network)

        # A Hebbian error would strengthen the strong synapses, so drift is measured along the first weights.
        first = _hidden_synapses(network, {"plasticity": 0.0}, 1, seed)
        last = _hidden_synapses(network, {"baseline_rate": 0.0}, 100, seed)
        growth = np.sum((last - first) * first, axis=1) / np.sum(first**2, axis=1)
        checks += [
            above(f"share correct at the end, {network}", correct[:, -500:].mean(axis=1), 0.75),
            near(f"growth of hidden synapses under random reward, {network}", growth, 0.0),
        ]
    axes.axhline(0.75, color=GREY, linestyle=":", label="the limit of a linear rule")
    axes.set(xlabel="trial", ylabel="share correct", ylim=(0.45, 1))
    axes.legend()
    return checks


def _hidden_synapses(network: str, settings: dict[str, float], trials: int, seed: int) -> Floats:
    """Each subject's, after some trials of random reward."""
    task = "discrimination(reliability=0.5)"
    memory = final_memory(network, task, settings, subjects=SUBJECTS, trials=trials, seed=seed)
    return memory["weights"][0].reshape(SUBJECTS, -1)

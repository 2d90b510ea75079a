"""With parameters shared between states, policy gradient can stick at a local optimum. Policy iteration cannot.

If one probability p of going left serves all forks of the tree, the return is 5p^2 - 4p + 3. From below p = 0.4 the
gradient leads to always right, which earns 3. From above it leads to always left, which earns the best return, 4.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, near
from puzzlebox.phenomena._episodes import by_episode, in_blocks
from puzzlebox.planning import gradient_ascent, policy_iteration
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import simulate

SOURCE = "Mongillo, Shteingart & Loewenstein (2014); the tree is ours"

SHARED, TRIALS, SUBJECTS = "tree(aliased=True)", 6000, 32
ENDS = {0.2: 3.0, 0.6: 4.0}  # the return that each starting p leads to
ALLOWANCE = 0.015  # a softmax nears certainty only as 1 / trials


def run(seed: int, figure: Figure) -> list[Check]:
    """Start REINFORCE and exact gradient ascent on either side of the valley."""
    axes, checks = figure.subplots(), []
    for start, end in ENDS.items():
        parameters = {"actor_rate": 0.01, "initial_baseline": 2.5, "bias": np.log((1 - start) / start)}
        table = simulate("reinforce+bias", SHARED, parameters, subjects=SUBJECTS, trials=TRIALS, seed=seed)
        returns = by_episode(table, table["reward"])
        exact = gradient_ascent(SHARED, [[start, 1 - start]], step_size=2.0, rounds=50)
        axes.plot(*in_blocks(returns, 50), label=f"REINFORCE from p = {start}")
        checks += [
            near(f"REINFORCE from p = {start}: final return", returns[:, -500:].mean(axis=1), end, ALLOWANCE),
            near(f"exact gradient ascent from p = {start}: final return", exact.expected[-1], end, ALLOWANCE),
        ]
    best = policy_iteration("tree").expected
    axes.axhline(best, color=GREY, linestyle="--", label="policy iteration")
    axes.set(xlabel="episode", ylabel="return (reward per episode)")
    axes.legend()
    return [*checks, near("policy iteration: return", best, 4.0, 1e-12)]

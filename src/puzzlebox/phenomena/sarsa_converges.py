"""SARSA with a fixed policy and a decaying learning rate converges to that policy's exact action values.

They are the values of the policy that it follows, and not those of the best policy, which Q-learning would find.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, below, near
from puzzlebox.planning import evaluate, policy_iteration, sampled_values

SOURCE = "Sutton & Barto (2018)"

POLICY, DISCOUNT, RUNS = {"left": {"left": 0.3, "right": 0.7}}, 0.9, 64
TRIALS = (30, 100, 300, 1000, 3000, 10_000)


def run(seed: int, figure: Figure) -> list[Check]:
    """Evaluate a policy in the tree from ever more experience."""
    exact, best = evaluate("tree", POLICY, DISCOUNT), policy_iteration("tree", DISCOUNT)
    learned = np.array([sampled_values("tree", POLICY, DISCOUNT, trials=n, runs=RUNS, seed=seed)[:, 0] for n in TRIALS])
    axes = figure.subplots()
    for option, label in enumerate(exact.options):
        values = learned[..., option]
        bars = axes.errorbar(TRIALS, values.mean(axis=1), values.std(axis=1), fmt="o", label=f"{label}: mean and SD")
        axes.axhline(exact.action_values[0, option], color=bars.lines[0].get_color(), linewidth=1)
    axes.set(xscale="log", xlabel="episodes", ylabel="value of the first choice (reward)", title="Lines are exact")
    axes.legend(loc="center right")
    errors = np.abs(learned - exact.action_values[0]).mean(axis=2)
    return [
        near("value of going left first", learned[-1, :, 0], exact.action_values[0, 0]),
        near("value of going right first", learned[-1, :, 1], exact.action_values[0, 1]),
        below("error after 10,000 episodes, less half that after 100", errors[-1] - errors[1] / 2, 0.0),
        below("value of going left first, against the best policy's", learned[-1, :, 0], best.action_values[0, 0]),
    ]

"""On the cliff, SARSA takes the safe path and Q-learning the edge.

Q-learning learns the shortest way, and falls off it when it explores. SARSA's values include its own exploration, so it
keeps away and earns more. Without exploration, SARSA takes the edge too.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, below, near
from puzzlebox.phenomena._episodes import by_episode, in_blocks
from puzzlebox.planning import evaluate, policy_iteration
from puzzlebox.simulation.simulating import simulate

SOURCE = "Sutton & Barto (2018), example 6.6"

EPSILON, TRIALS, LATE, SUBJECTS = 0.1, 500, 200, 32
EDGE = [f"r3c{column}" for column in range(2, 12)]


def run(seed: int, figure: Figure) -> list[Check]:
    """Train both with the same exploration, and see where they walk in the last episodes."""
    learners = {"Q-learning": ("q-learning", EPSILON), "SARSA": ("sarsa", EPSILON), "greedy SARSA": ("sarsa", 0.0)}
    axes, earned, on_edge = figure.subplots(), {}, {}
    for label, (model, epsilon) in learners.items():
        parameters = {"learning_rate": 0.5, "epsilon": epsilon}
        table = simulate(f"{model}+epsilon-greedy", "cliff", parameters, subjects=SUBJECTS, trials=TRIALS, seed=seed)
        returns = by_episode(table, table["reward"])
        earned[label] = returns[:, -LATE:].mean(axis=1)
        on_edge[label] = by_episode(table, table["state"].isin(EDGE))[:, -LATE:].mean(axis=1)
        axes.plot(*in_blocks(returns, 10), label=label)
    axes.set(xlabel="episode", ylabel="return (reward per episode)", ylim=(-120, 0))
    axes.legend()
    best = policy_iteration("cliff")
    ties = np.isclose(best.action_values, best.values[:, None])
    exploring = evaluate("cliff", (1 - EPSILON) * ties / ties.sum(axis=1, keepdims=True) + EPSILON / 4)
    return [
        # Off the shortest way its values are unfinished, so its detours are not quite the best ones.
        near(
            "Q-learning: return, against the best policy with exploration", earned["Q-learning"], exploring.expected, 1
        ),
        above("SARSA's return less Q-learning's", earned["SARSA"] - earned["Q-learning"], 0.0),
        above("Q-learning: steps along the edge per episode", on_edge["Q-learning"], len(EDGE) / 2),
        below("SARSA: steps along the edge per episode", on_edge["SARSA"], len(EDGE) / 2),
        near("SARSA without exploration: return", earned["greedy SARSA"], best.expected),
    ]

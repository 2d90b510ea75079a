"""Where states look alike, greedy value learning does worse than policy gradient, which finds the best mixed policy.

In the aliased task, choosing one option with probability p earns -(2p - 1)^2 a step. Policy gradient finds p = 1/2 and
earns 0. Any epsilon-greedy policy earns -(1 - epsilon)^2, so evaluating and improving it gets nowhere. A value learner
that never stops learning does better than its own policy, as its changing values act as a memory. With the states
shown, value learning wins.
"""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, below, near
from puzzlebox.phenomena._episodes import by_subject
from puzzlebox.planning import average_reward
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import final_memory, simulate
from puzzlebox.tasks import FiniteWorld
from puzzlebox.tasks.worlds import Aliased

SOURCE = "Singh, Jaakkola & Jordan (1994), in our form"

START, EPSILON, STEPS, SUBJECTS = 0.88, 0.1, 20_000, 32
GRADIENT = {"actor_rate": 0.002, "trace_decay": 0.5, "bias": np.log((1 - START) / START)}
GREEDY = {"learning_rate": 0.01, "epsilon": EPSILON, "discount": 0.9}


def run(seed: int, figure: Figure) -> list[Check]:
    """Train both families, and measure what they earn while learning and what their final policies are worth."""
    size: dict[str, Any] = {"subjects": SUBJECTS, "trials": STEPS, "seed": seed}

    def late(model: str, world: FiniteWorld, parameters: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
        table = simulate(model, world, parameters, **size)
        share, income = (by_subject(table, column) for column in (table["choice"] == "a", table["reward"]))
        return share[:, STEPS // 2 :].mean(axis=1), income[:, STEPS // 2 :].mean(axis=1)

    share, gradient = late("olpomdp+bias", Aliased(), GRADIENT)
    online_share, online = late("sarsa+epsilon-greedy", Aliased(), GREEDY)
    _, sighted = late("sarsa+epsilon-greedy", Aliased().revealed(), GREEDY)
    values = final_memory("sarsa+epsilon-greedy", Aliased(), GREEDY, **size)["values"]
    policies = (1 - EPSILON) * (values == values.max(axis=2, keepdims=True)) + EPSILON / 2
    frozen = np.array([average_reward(Aliased(), policy) for policy in policies])

    axes, chances = figure.subplots(), np.linspace(0, 1)
    axes.plot(chances, -((2 * chances - 1) ** 2), color=GREY, label="any fixed policy")
    axes.plot(share, gradient, "o", label="policy gradient")
    axes.plot(policies[:, 0, 0], frozen, "s", label="epsilon-greedy SARSA: final policy")
    axes.plot(online_share, online, "+", label="the same, while learning")
    axes.set(xlabel="probability of choosing a", ylabel="reward per step")
    axes.legend(fontsize=7, loc="lower center")
    return [
        near("policy gradient: probability of a", share, 0.5),
        near("policy gradient: reward per step", gradient, 0.0, 0.003),  # its policy jitters round the peak
        below("value learning: reward per step while learning, less policy gradient's", online - gradient, 0.0),
        near("value learning with the states shown: reward per step", sighted, 1 - EPSILON),
    ]

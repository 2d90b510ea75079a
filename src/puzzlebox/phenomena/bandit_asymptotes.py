"""On a bandit each family of learners settles on its own share of choices, and none on probability matching.

Softmax SARSA settles at 1 / (1 + exp(beta (q2 - q1))), epsilon-greedy at a ratio of 2 / epsilon - 1, and policy
gradient and actor-critic on the better arm alone. People who guess which of two events will come match their rates
instead, which at a rate of 0.75 earns 0.625 in place of 0.75. A softmax matches one pair of rates at one beta only.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, near
from puzzlebox.phenomena._episodes import by_subject
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import simulate

SOURCE = "Mongillo, Shteingart & Loewenstein (2014); Grant, Hake & Hornseth (1951), at second hand"

BETTER, BETA, EPSILON, TRIALS, SUBJECTS = 0.75, 3.0, 0.2, 10_000, 64
PEOPLE = {0.0: 0.0, 0.25: 0.25, 0.5: 0.53, 0.75: 0.77, 1.0: 1.0}
# Values jitter in proportion to the learning rate, and the gradient learners near 1 only as 1 / trials.
ALLOWANCE = 0.004


def run(seed: int, figure: Figure) -> list[Check]:
    """Let each learner settle on a bandit, and set its share of the better arm beside the closed form."""

    def settled(model: str, **parameters: float) -> tuple[np.ndarray, np.ndarray]:
        given = parameters | {"probabilities": (BETTER, 1 - BETTER)}
        table = simulate(model, "bandit", given, subjects=SUBJECTS, trials=TRIALS, seed=seed)
        share, income = (by_subject(table, column) for column in (table["choice"] == "a", table["reward"]))
        return share[:, TRIALS // 2 :].mean(axis=1), income[:, TRIALS // 2 :].mean(axis=1)

    rates, ratio = np.linspace(0, 1, 201), 2 / EPSILON - 1
    softmax, best = 1 / (1 + np.exp(BETA * (1 - 2 * rates))), (1 + np.sign(rates.round(9) - 0.5)) / 2
    learners = {
        "softmax SARSA": (softmax, settled("sarsa", learning_rate=0.005, inverse_temperature=BETA)),
        "epsilon-greedy": (
            (1 + (ratio - 1) * best) / (1 + ratio),
            settled("sarsa+epsilon-greedy", learning_rate=0.005, epsilon=EPSILON),
        ),
        "policy gradient": (best, settled("reinforce", actor_rate=0.1)),
        "actor-critic": (best, settled("actor-critic", learning_rate=0.05, actor_rate=0.1)),
    }
    axes, checks = figure.subplots(), []
    for (label, (curve, (share, _))), marker in zip(learners.items(), "oso+", strict=True):
        (line,) = axes.plot(rates, curve, "--" if label == "actor-critic" else "-", linewidth=1)
        axes.plot(BETTER, share.mean(), marker, color=line.get_color(), label=f"{label}, simulated")
        checks += [
            near(f"{label}: share of the better arm", share, np.interp(BETTER, rates, curve), ALLOWANCE),
            above(f"{label}: share against probability matching", share, BETTER),
        ]
    axes.plot(list(PEOPLE), list(PEOPLE.values()), "x:", color=GREY, label="people (Grant et al.)")
    axes.set(xlabel="probability that a pays, and that b does not", ylabel="share of choices of a")
    axes.legend(fontsize=7)
    _, matching = settled("random+bias", bias=np.log((1 - BETTER) / BETTER))
    return [
        *checks,
        near("probability matching: reward per trial", matching, BETTER**2 + (1 - BETTER) ** 2),
        near("policy gradient: reward per trial", learners["policy gradient"][1][1], BETTER, ALLOWANCE),
    ]

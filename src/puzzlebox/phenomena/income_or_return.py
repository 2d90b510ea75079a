"""On a baited schedule, a learner of income and a learner of return can be told apart by what a blank trial does.

An income filter counts an unrewarded choice and no choice alike. Regressed on its history it has the reward weights
sharpness * rate * (1 - rate)^(lag - 1), and no choice weights. A return learner lowers the value of what it chose in
vain, which shows as a negative choice weight. Fitting both models also finds the one that made the data.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.behavior import history_kernels
from puzzlebox.data import read_trials
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import modes
from puzzlebox.phenomena._checks import Check, above, below, near
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import simulate

SOURCE = "Corrado et al. (2005) and Lau & Glimcher (2005), in our form"

RATE, SHARPNESS = 0.4, 3.0
LEARNERS = {
    "income": ("linear-nonlinear(timescales=1)", {"timescale_1": -1 / np.log(1 - RATE)}),
    "return": ("q-learning", {"learning_rate": RATE}),
}


def run(seed: int, figure: Figure) -> list[Check]:
    """Simulate each learner, regress its choices on their history, and fit both models to them."""
    panels, kernels, checks = dict(zip(("reward", "choice"), figure.subplots(1, 2), strict=True)), {}, []
    for name, (model, given) in LEARNERS.items():
        given = given | {"inverse_temperature": SHARPNESS}
        trials = read_trials(simulate(model, "baited", given, subjects=24, trials=3000, seed=seed))
        kernels[name] = history_kernels(trials).pivot(index="subject", columns=["kernel", "lag"], values="weight")
        for kind, axes in panels.items():
            axes.plot(kernels[name][kind].mean(), "o-", label=f"{name} learner")
        fits = {
            kind: modes(Likelihood.of(rival, trials, "subject"), with_prior=False).log_likelihood
            for kind, (rival, _) in LEARNERS.items()
        }
        checks.append(above(f"{name} learner: its own model's lead", 2 * fits[name] - sum(fits.values()), 0.0))
    for kind, axes in panels.items():
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.set(xlabel="trials back", ylabel=f"weight of a {kind} (log odds)")
    panels["reward"].legend(fontsize=7)
    for lag in (1, 3):
        expected = SHARPNESS * RATE * (1 - RATE) ** (lag - 1)
        checks.append(near(f"income learner: reward weight at lag {lag}", kernels["income"]["reward", lag], expected))
    return [
        *checks,
        near("income learner: choice weight at lag 1", kernels["income"]["choice", 1], 0.0),
        below("return learner: choice weight at lag 1", kernels["return"]["choice", 1], 0.0),
    ]

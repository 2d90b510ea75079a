"""The attractor network reduces to the transition-rate model, in which the product of the leaving rates is conserved.

An input that favours one population lowers one barrier by as much as it raises the other. So the log leaving rates move
equally and oppositely, by amounts that follow from the circuit, and their sum is not conserved.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.inference.fitting import fit
from puzzlebox.phenomena._checks import Check, above, near
from puzzlebox.phenomena._stays import simulated_events
from puzzlebox.report.style import GREY

SOURCE = "Neiman & Loewenstein (2013)"

INPUTS, PLASTICITY, DURATION, PIECES = (0.0, 0.0, 0.1, -0.1), 0.01, 8000, 16
# The log odds that a unit of input brings, from the heights of the barriers: 2 / ((excitation + inhibition) * noise^2).
SLOPE = 2 / (1.25 * 0.3**2)


def run(seed: int, figure: Figure) -> list[Check]:
    """Measure the network's leaving rates at fixed inputs, and fit the behavioural model to it as it learns."""
    held = {"plasticity": 0.0, "initial_input": INPUTS, "duration": DURATION}
    stays = simulated_events("attractor-network", "concurrent-vi", held, len(INPUTS), seed).stays
    pieces = stays.groupby(["subject", stays["time"] * PIECES // DURATION, "option"])["duration"]
    rates = 1 / pieces.mean().to_numpy().reshape(len(INPUTS), PIECES, 2)
    even, tilted = rates[:2].reshape(-1, 2), np.concatenate([rates[2], rates[3, :, ::-1]])

    plastic = {"plasticity": PLASTICITY, "duration": 2400, "changes": tuple(range(400, 2400, 400))}
    learning = simulated_events("attractor-network", "concurrent-vi", plastic, 4, seed)
    fitted = fit("transition-rate", learning, by="all", fix={"bias": 0.0}).parameters.iloc[0]

    axes, line = figure.subplots(), np.geomspace(0.08, 0.8)
    axes.loglog(*rates.reshape(-1, 2).T, ".", label="network, at three inputs")
    axes.plot(line, even.mean() ** 2 / line, label="constant product")
    axes.plot(
        line, np.where(line < 2 * even.mean(), 2 * even.mean() - line, np.nan), "--", color=GREY, label="constant sum"
    )
    axes.set(xlabel="rate of leaving a (per s)", ylabel="rate of leaving b (per s)", ylim=(0.07, 0.9))
    ticks = [0.1, 0.2, 0.4, 0.8]
    axes.set(xticks=ticks, xticklabels=ticks, yticks=ticks, yticklabels=ticks)
    axes.minorticks_off()
    axes.legend()
    # The reduction holds to first order in the input, and takes activities to be exactly 1 or -1 at a reward.
    predicted = SLOPE * PLASTICITY
    return [
        near("change in the log product of rates at an input of 0.1", np.log(tilted / even).sum(axis=1), 0.0, 0.15),
        above("change in the log sum of rates", np.log(tilted.sum(axis=1) / even.sum(axis=1)), 0.0),
        near("log odds at an input of 0.1", np.log(tilted[:, 1] / tilted[:, 0]), SLOPE * 0.1, 0.1),
        near("fitted learning rate of the transition-rate model", fitted["learning_rate"], predicted, 0.3 * predicted),
    ]

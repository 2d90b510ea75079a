"""Off-policy TD diverges on Baird's star, and gradient TD does not.

Every true value is 0, and the features can express that. The learner takes `solid` one time in seven but learns about
always taking it. TD's weights then grow as its mean update predicts. TDC and GTD2 stay bounded, though their values
near 0 only very slowly. Learning about its own policy, TD is stable too.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.arrays import Floats
from puzzlebox.phenomena._checks import Check, above, below, near
from puzzlebox.simulation.simulating import final_memory

SOURCE = "Baird (1995); Sutton & Barto (2018), chapter 11"

RATE, DISCOUNT, SUBJECTS = 0.001, 0.99, 32
STEPS = (1, 1000, 2000, 4000, 6000, 8000, 10_000)
FEATURES = np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])
START = np.array([1, 1, 1, 1, 1, 1, 10, 1.0])


def run(seed: int, figure: Figure) -> list[Check]:
    """Follow each learner's weights from the same start."""
    given = {"learning_rate": RATE, "discount": DISCOUNT, "bias": -np.log(6)}
    given |= {f"initial_weight_{number}": weight for number, weight in enumerate(START, 1)}

    def weights(learner: str, target: str, **others: float) -> Floats:
        model = f"{learner}(features=baird, target={target})+bias"
        runs = (final_memory(model, "baird", given | others, subjects=SUBJECTS, trials=n, seed=seed) for n in STEPS)
        return np.array([memory["weights"] for memory in runs])

    def error(weights: Floats) -> Floats:
        return np.sqrt(((weights @ FEATURES.T) ** 2).mean(axis=-1))

    unstable = weights("linear-td", "solid")
    stable = {
        "TDC": weights("tdc", "solid", correction_rate=10 * RATE),
        "GTD2": weights("gtd2", "solid", correction_rate=10 * RATE),
        "on-policy TD": weights("linear-td", "own"),
    }
    axes = figure.subplots()
    for label, path in ({"off-policy TD": unstable} | stable).items():
        axes.semilogy(STEPS, error(path).mean(axis=1), "--" if label == "GTD2" else "-", label=label)
    axes.set(xlabel="step", ylabel="root-mean-square error of the values")
    axes.legend()
    mean_update = np.eye(8) + RATE * FEATURES.T @ (DISCOUNT * FEATURES[6] - FEATURES) / 7
    predicted = (np.linalg.matrix_power(mean_update, STEPS[-1]) @ START)[7]
    return [
        near("off-policy TD: the shared weight", unstable[-1, :, 7], predicted),
        above("off-policy TD: error of the values, against the start", error(unstable[-1]), float(error(START))),
        *(
            below(f"{label}: error of the values, against the start", error(path[-1]), float(error(START)))
            for label, path in stable.items()
        ),
    ]

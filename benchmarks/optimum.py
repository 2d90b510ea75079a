"""How often the default search falls short of the best of 120 random starts, by more than 0.01."""

import numpy as np
from common import SIX_PARTS, row, study

import puzzlebox as pb
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.objective import Objective, Posterior
from puzzlebox.inference.optimize.starts import find_optima

STARTS = 120


def shortfalls(objective):
    box, units = Objective(objective.likelihood), np.arange(len(objective.likelihood.units))
    starts = np.random.default_rng(0).uniform(box.low, box.high, (len(units) * STARTS, len(box.low)))
    log_likelihoods = objective.maximise(
        objective.to_point(box.to_values(starts)), np.repeat(units, STARTS), 1e-6
    ).log_density
    return log_likelihoods.reshape(len(units), STARTS).max(axis=1) - find_optima(objective).log_density


def main():
    mice = pb.datasets.load("mice-baited")
    first_trials = mice.select(mice.table["trial"].to_numpy() <= 80)
    cases = {"subjects": (mice, "subject"), "sessions": (mice, "session"), "80 trials": (first_trials, "session")}
    row("units that fall short (largest gap)", "of", "mle", "map")
    fits = [
        (model, label, *case)
        for model in ("q-learning", "q-learning+asymmetry+forgetting")
        for label, case in cases.items()
    ]
    fits += [("hybrid(by_stage=True)", "people", pb.datasets.load("people-two-step"), "subject")]
    fits += [(SIX_PARTS, "simulated", pb.read(study(100, 200, seed=7)), "subject")]
    for model, label, data, by in fits:
        gaps = [shortfalls(kind(Likelihood.of(model, data, by))) for kind in (Objective, Posterior)]
        cells = (f"{(gap > 0.01).sum()} ({max(gap.max(), 0):.2f})" for gap in gaps)
        row(f"{model.replace(SIX_PARTS, 'six parts')}, {label}", len(gaps[0]), *cells)


if __name__ == "__main__":
    main()

"""How often the default search falls short of the best of 120 random starts, by more than 0.01, on the real mice."""

import numpy as np
from common import row

import puzzlebox as pb
from puzzlebox.inference.landscape import Landscape, Posterior
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.search import find_summits

STARTS = 120


def shortfalls(landscape):
    box, units = Landscape(landscape.likelihood), np.arange(len(landscape.likelihood.units))
    starts = np.random.default_rng(0).uniform(box.low, box.high, (len(units) * STARTS, len(box.low)))
    heights = landscape.ascend(landscape.to_point(box.to_values(starts)), np.repeat(units, STARTS), 1e-6).height
    return heights.reshape(len(units), STARTS).max(axis=1) - find_summits(landscape).height


def main():
    mice = pb.datasets.load("mice-baited")
    first_trials = mice.select(mice.table["trial"].to_numpy() <= 80)
    cases = {"subjects": (mice, "subject"), "sessions": (mice, "session"), "80 trials": (first_trials, "session")}
    row("units that fall short (largest gap)", "of", "mle", "map")
    for model in ("q-learning", "q-learning+asymmetry+forgetting"):
        for label, (data, by) in cases.items():
            likelihood = Likelihood.of(model, data, by)
            gaps = [shortfalls(kind(likelihood)) for kind in (Landscape, Posterior)]
            row(f"{model}, {label}", len(gaps[0]), *(f"{(gap > 0.01).sum()} ({max(gap.max(), 0):.2f})" for gap in gaps))


if __name__ == "__main__":
    main()

"""Pooled least squares with the drift left in, which is there to compare with other tools."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.signals.hypotheses import VALUE
from puzzlebox.signals.recordings import PerTrial
from puzzlebox.signals.regression.controls import controls_of
from puzzlebox.signals.regression.moments import Partial
from puzzlebox.signals.regression.whitening import without
from puzzlebox.signals.scores import Designs


def ordinary(recording: PerTrial, terms: Mapping[str, Floats], designs: Designs) -> pd.DataFrame:
    """By candidate. Each unit has its own mean and the user's controls. The t-test takes trials to be independent."""
    from scipy.special import stdtr

    names, asked = list(terms), controls_of(recording.trials.table, recording.control)
    design, size = np.column_stack(list(terms.values())), len(terms)
    gram, products, squares, freedom = np.zeros((size, size)), np.zeros(size), 0.0, 0
    for cohort in recording.cohorts(terms):
        known = np.column_stack([np.ones(len(cohort.rows)), asked[cohort.rows]])
        x, y = (
            without(known, design[cohort.rows]),
            without(known, recording.values[np.ix_(cohort.rows, cohort.channels)]),
        )
        gram, products = gram + y.shape[1] * x.T @ x, products + x.T @ y.sum(axis=1)
        squares, freedom = squares + (y**2).sum(), freedom + y.size - y.shape[1]
    scales = 1 / np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), np.inf))
    whole = Partial(
        (gram * np.outer(scales, scales))[None, None],
        (products * scales)[None, None, :, None],
        scales[None],
        np.ones(1),
    )
    rows = {}
    for name, own in designs.items():
        alone = whole.only(list(map(names.index, own)))
        given = [VALUE if own == ("reward",) else "reward"] * (recording.at == "outcome")
        tested = whole.only(list(map(names.index, dict.fromkeys([*given, *own]))))
        spread, product = (each.item() for each in tested.alone(-1))
        left = freedom - tested.gram.shape[2]
        t = abs(product) / np.sqrt(spread * max(squares - tested.explained().item(), 1e-15 * squares) / left + 1e-300)
        slope = (alone if len(own) > 1 else tested).slopes(-1).item()
        of_reward = alone.slopes(0).item() if len(own) > 1 else slope if own == ("reward",) else np.nan
        rows[name] = (slope, of_reward, 2 * stdtr(left, -t))
    return pd.DataFrame(rows, ["ordinary_slope", "ordinary_reward_slope", "ordinary_p_value"]).T

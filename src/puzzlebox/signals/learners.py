"""What a recording says of the learner: which model's expectation it follows, and at which learning rate."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.core.parameter import from_link
from puzzlebox.data import Trials
from puzzlebox.inference.fit_result import Fit
from puzzlebox.signals.hypotheses import At, expectation_at
from puzzlebox.signals.quantities import quantities_of
from puzzlebox.signals.regression.moments import FOLDS, Moments, by_fold
from puzzlebox.signals.scores import mean_gap, scores_of

RATE = "learning_rate"
_TRIED = np.linspace(-4.5, 4.5, 13)  # on the logit scale
_FINE = np.linspace(-4.5, 4.5, 361)
_DROP, _T_95 = 1.92, 2.262  # in log-likelihood at the ends of an interval; for the folds


def at_other_rates(fit: Fit, trials: Trials, at: At) -> dict[str, Floats]:
    """The expectation at each of some learning rates, with the other parameters as the choices have them."""
    space = fit.likelihood.space
    if not space.knows(RATE) or (entry := space.entries[space.positions(RATE)[0]]).low < 0 or entry.high > 1:
        return {}
    found = {}
    for linked in _TRIED:
        values = fit.values.copy()
        values[:, space.positions(RATE)] = from_link(linked, 0, 1)
        found[f"{RATE} {linked}"] = expectation_at(at, trials, quantities_of(fit, trials, values), fit.model)
    return found


def ranked_learners(recordings: Sequence[Moments], fits: Mapping[str, Fit], at: At, seed: int) -> pd.DataFrame:
    """By what each one's expectation, the term of its name, adds to reward in predicting the recording."""
    scores = scores_of(recordings, {name: (name,) for name in fits}, at == "outcome", seed)
    clusters = scores.clusters[:, 0]
    shortfall = mean_gap(clusters[clusters.mean(axis=1).argmax()] - clusters)
    table = (
        scores.table.set_index("model")
        .loc[list(fits), ["beyond_reward", "slope", "p_value"]]
        .assign(
            gap_to_best=0.0 - shortfall.total,
            gap_standard_error=shortfall.error,
            worse_than_best=shortfall.clear,
            n_parameters=[len(fit.names) for fit in fits.values()],
            choice_log_likelihood=[fit.log_likelihood for fit in fits.values()],
        )
    )
    return table.sort_values("beyond_reward", ascending=False, kind="stable").reset_index()


def learning_rates(recordings: Sequence[Moments], terms: Sequence[str], fit: Fit, at: At) -> pd.DataFrame:
    """For each subject, the rate whose expectation best predicts the recording, beside that from the choices.

    The interval holds both the profile likelihood's and a jackknife's, which allows for noise that units share.
    """
    from scipy.interpolate import CubicSpline

    profiles: dict[object, Floats] = {}
    for one in recordings:
        heights = []
        whole = one.at_each_lag(["reward", *terms])
        for place in range(1, len(terms) + 1):
            own = whole.only([0, place] if at == "outcome" else [place])
            squares, products = (by_fold(each)[:, 0] for each in own.alone(-1))
            squares, products = (each.sum(axis=0) - np.insert(each, 0, 0, axis=0) for each in (squares, products))
            heights.append((products**2 / whole.noise).sum(axis=1) / (2 * squares + 1e-300))
        profiles[one.subject] = profiles.get(one.subject, 0) + np.array(heights)
    rows = []
    for subject, profile in profiles.items():
        curves = CubicSpline(_TRIED, profile)(_FINE)  # of all the data, and then without each fold
        best, *others = _FINE[curves.argmax(axis=0)]
        reach, within = _T_95 * np.sqrt((FOLDS - 1) * np.var(others)), _FINE[curves[:, 0] > curves[:, 0].max() - _DROP]
        lower, upper = min(best - reach, within[0]), max(best + reach, within[-1])
        ends = [best, -np.inf if lower <= _FINE[0] else lower, np.inf if upper >= _FINE[-1] else upper]
        rows.append((subject, *from_link(np.array(ends), 0, 1)))
    table = pd.DataFrame(rows, columns=["subject", "from_signal", "from_signal_lower", "from_signal_upper"])
    names = {RATE + end: f"from_choices{end}" for end in ("", "_lower", "_upper")}
    of_choices = fit.parameters.filter(["subject", *names]).rename(columns=names).groupby("subject").median()
    return table.join(of_choices, on="subject")

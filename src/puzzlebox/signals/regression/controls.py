"""What must not pass for expectation: covariates, a bend in the response to reward, switches, earlier outcomes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.data import Trials
from puzzlebox.data.cells import labels, parse_numbers
from puzzlebox.errors import DataError
from puzzlebox.signals.quantities import column_of, numbers_in, spans
from puzzlebox.signals.regression.whitening import without

_MOST_LEVELS = 50
_KNOTS = 6
_LAGS, _FADING = 3, (0.5, 0.8)  # outcomes that count singly, and what a trial leaves of the sums of those before
_SATURATING = (2.0, 6.0)  # seconds, over which what earlier rewards left in a sensor fades


def controls_of(table: pd.DataFrame, names: Sequence[str]) -> Floats:
    """Rows x regressors: a column of numbers as it is, and one of labels as an indicator for each."""
    columns: list[Floats] = [np.empty((len(table), 0))]
    for name in names:
        values, unreadable = parse_numbers(column_of(table, name))
        if unreadable.sum() <= np.isfinite(values).sum():
            columns.append(numbers_in(table, name)[:, None])
            continue
        found = labels(table[name])
        if len(found.names) > _MOST_LEVELS:
            raise DataError(f"Column {name!r} has {len(found.names):,} labels. A control may have {_MOST_LEVELS}.")
        codes = found.codes[:, None]
        columns.append(np.where(codes < 0, np.nan, codes == np.arange(len(found.names))))
    return np.hstack(columns)


def curvature_in(reward: Floats) -> Floats:
    """Controls for any response to the size of a reward that is not a straight line, which could pass for expectation.

    They are hinges at each size or, where there are many, at some quantiles, with their straight part taken out.
    """
    seen = ~np.isnan(reward)
    sizes = np.unique(reward[seen])[1:-1]
    knots = sizes if len(sizes) <= _KNOTS else np.quantile(reward[seen], np.linspace(0, 1, _KNOTS + 2)[1:-1])
    hinges = np.maximum(np.nan_to_num(reward)[:, None] - np.unique(knots), 0)
    hinges[seen] = without(np.column_stack([np.ones(seen.sum()), reward[seen]]), hinges[seen])
    return hinges


def switches(trials: Trials, at_outcome: bool) -> Floats:
    """Controls for leaving the last choice, which is another movement, and mostly one to a lower value."""
    choice = pd.Series(np.where(trials.teaches, trials.choice, np.nan))
    last = choice.groupby(keys := [spans(trials.session_starts), trials.step]).ffill().groupby(keys).shift()
    switched = (last.notna() & (choice != last)).to_numpy(float)[:, None]
    return _with_reward(switched, trials) if at_outcome else switched


def leftovers(trials: Trials, seconds: Floats) -> Floats:
    """Controls for a sensor that saturates, and so responds less while it still holds earlier rewards."""
    found, reward = np.zeros((len(trials), len(_SATURATING))), _deviations(trials.reward, trials)
    for rows in map(np.arange, trials.session_starts[:-1], trials.session_starts[1:]):
        rows = rows[np.isfinite(seconds[rows]) & trials.ends_episode[rows]]
        kept = np.exp(-np.abs(np.diff(seconds[rows]))[:, None] / _SATURATING)
        for before, row, share in zip(rows, rows[1:], kept, strict=False):
            found[row] = share * (found[before] + reward[before])
    return _with_reward(found, trials)


def _deviations(values: Floats, trials: Trials) -> Floats:
    own = pd.DataFrame(values)
    return (
        (own - own.groupby(spans(trials.session_starts)).transform("mean")).fillna(0).to_numpy().reshape(values.shape)
    )


def _with_reward(columns: Floats, trials: Trials) -> Floats:
    """They, and then how they change the response to reward, which could pass for an error that is only positive."""
    return np.hstack([columns, _deviations(columns, trials) * _deviations(trials.reward, trials)[:, None]])


def earlier_outcomes(trials: Trials, at_outcome: bool) -> Floats:
    """Controls for their tails in a slow sensor. Unlike an expectation, a tail is the same whatever is chosen next."""
    from scipy.signal import lfilter

    ends = trials.ends_episode
    reward = np.where(trials.teaches, trials.reward, np.nan)[ends]
    outcomes = pd.DataFrame(np.column_stack([np.nan_to_num(reward), curvature_in(reward)[:, :2], np.isnan(reward)]))
    session = spans(trials.session_starts)[ends]
    outcomes = (outcomes - outcomes.groupby(session).transform("mean")).groupby(session)
    lags = [outcomes.shift(lag, fill_value=0).to_numpy() for lag in range(1, _LAGS + 2)]
    older = np.split(lags.pop()[:, :1], np.flatnonzero(np.diff(session)) + 1)
    sums = [np.vstack([lfilter([1], [1, -kept], each, axis=0) for each in older]) for kept in _FADING]
    columns = np.hstack([*lags, *sums])
    episode: Integers = np.cumsum(ends) - ends
    rewards = np.column_stack([each[:, 0] for each in (*lags, *sums)])[episode]
    columns = np.hstack([columns[episode], _with_reward(rewards, trials)[:, rewards.shape[1] :] * at_outcome])
    return columns[:, columns.any(axis=0)]

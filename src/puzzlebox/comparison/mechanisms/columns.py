"""The columns that predict choice beyond its history, and those of them that look like stimuli."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.data import Trials
from puzzlebox.data.cells import labels, name_key, parse_numbers
from puzzlebox.data.vocabulary import ROLES, YES_NO
from puzzlebox.simulation.agreement import Past

_NOT_SHOWN_BEFORE = re.compile(r"rt|rating|cut_off|next_.+|(reward|offer|p|mean|rate)_.+", re.IGNORECASE)
_LIKE_A_STIMULUS = re.compile(r"^(stim(ulus)?|(signed.?)?(contrast|coherence))(\W|$)", re.IGNORECASE)
_LIKE_A_RESPONSE = re.compile(
    r"dopamine|^da$|df.?f|signal|photom|lick|veloc|move|wheel|resp|pupil|spike|rpe|error|correct|answer|optimal|best",
    re.IGNORECASE,
)
_SURE = 3.0  # standard errors
_MOST_ROWS, _MOST_LEVELS, _MOST_OPTIONS, _MOST_STIMULI = 40_000, 6, 8, 6
_CHANCE = 1e-4  # of pointing out a column that predicts nothing
_NOTABLE, CLEAR = 0.04, 0.1  # partial correlations with the choice
_FRESH = 0.5  # the share of its variance that earlier trials leave open


class Predictive(NamedTuple):
    """A column, or a level of one as `tone[high]`."""

    name: str
    correlation: float  # with the choice, given earlier trials and the columns found before it, whatever its sign
    is_stimulus: bool


def predictive_columns(data: Trials, passed_over: Collection[str]) -> list[Predictive]:
    """A stimulus is new on each trial, draws the choice without being a copy of it, and tells which option will pay.

    The last is not asked of a column that is named like a stimulus, and not enough for one named like a response.
    """
    skipped = set(map(name_key, (*ROLES, *passed_over)))
    names = [n for n in map(str, data.table) if not (name_key(n) in skipped or _NOT_SHOWN_BEFORE.fullmatch(n))]
    session = np.repeat(np.arange(len(data.session_starts) - 1), np.diff(data.session_starts))
    kept = data.teaches & (session % -(-len(data) // _MOST_ROWS) == 0)
    if not (names and (kept & data.scored).sum() > 30):
        return []
    trials = data.select(kept)
    past, free = Past(trials), trials.scored & (True if trials.available is None else trials.available.sum(axis=1) > 1)
    chosen = past.chosen[:, 1:_MOST_OPTIONS].astype(float)
    reward = np.nan_to_num(trials.reward - np.nanmean(trials.reward))[:, None]
    subject = np.searchsorted(trials.subject_starts, np.flatnonzero(free), side="right") - 1

    def centred(values: Floats) -> Floats:
        return values[free] - pd.DataFrame(values[free]).groupby(subject).transform("mean").to_numpy()

    def lags(values: Floats) -> Floats:
        return centred(np.hstack([past.recent(values, count) for count in (1, 2, 4, 16)]))

    paying = (chosen - chosen.mean(axis=0)) * reward
    history = _basis(lags(np.hstack([chosen - chosen.mean(axis=0), paying, reward])))
    targets, paid = [_beyond(history, centred(each)) for each in (chosen, reward)], reward[free, 0] > 0
    columns, fresh = {}, {}
    for name, values in (each for column in names for each in _as_numbers(trials.table[column], column)):
        own = np.nan_to_num(values - np.nanmean(values))[:, None]
        left = _beyond(_basis(_beyond(history, lags(own))), _beyond(history, whole := centred(own)))
        if (left**2).sum() > 1e-9 * (own**2).sum():
            columns[name], fresh[name] = left, (left**2).sum() > _FRESH * (whole**2).sum()
            fresh[name] &= not _is_copy(values[free], trials.choice[free], subject)
    found, chance = list[Predictive](), _CHANCE / max(len(columns), 1)
    while columns and sum(each.is_stimulus for each in found) < _MOST_STIMULI:
        ties = {name: _tie(left, targets[0], subject, chance) for name, left in columns.items()}
        name = max(ties, key=lambda name: ties[name] * (1 + fresh[name]))
        if ties[name] < _NOTABLE:
            break
        left = columns.pop(name)
        if _tie(left, targets[1], subject, 0.01) > ties[name]:  # it goes with the reward, as `correct` does
            continue
        named = _LIKE_A_STIMULUS.search(name) or (
            not _LIKE_A_RESPONSE.search(name) and _tells(left, targets[0], paid, subject)
        )
        is_stimulus = fresh[name] and ties[name] > CLEAR and bool(named)
        found.append(Predictive(name, ties[name], is_stimulus and not trials.step.any()))
        basis = _basis(left)
        rests = {
            n: rest for n, own in columns.items() if ((rest := _beyond(basis, own)) ** 2).sum() > 0.01 * (own**2).sum()
        }
        # Holding a consequence of the choice constant would hide its causes.
        columns = rests if is_stimulus else {n: columns[n] for n in rests}
        targets = [_beyond(basis, each) for each in targets] if is_stimulus else targets
    return found


def _as_numbers(column: pd.Series, name: str) -> Iterator[tuple[str, Floats]]:
    numbers, unreadable = parse_numbers(column, YES_NO)
    if not unreadable.any() and np.isfinite(numbers).any() and not np.isinf(numbers).any():
        yield name, numbers
    elif 1 < len((cells := labels(column)).names) <= _MOST_LEVELS:
        for code, level in list(enumerate(cells.names))[1:]:
            yield f"{name}[{level}]", np.where(cells.codes < 0, np.nan, cells.codes == code)


def _basis(columns: Floats) -> Floats:
    axes, sizes, _ = np.linalg.svd(columns / np.maximum(np.abs(columns).max(axis=0), 1e-100), full_matrices=False)
    return axes[:, sizes > 1e-6]


def _beyond(basis: Floats, values: Floats) -> Floats:
    return values - basis @ (basis.T @ values)


def _tie(column: Floats, targets: Floats, subject: Integers, chance: float) -> float:
    """The root mean square of the subjects' correlations, for the closest target, or 0 if that could be chance."""
    from scipy.special import chdtrc

    def sums(values: Floats) -> Floats:
        return np.add.reduceat(values, np.flatnonzero(np.diff(subject, prepend=-1)))

    products, noise = sums(column * targets), sums((column * targets) ** 2) + 1e-300
    apart = chdtrc(len(products), (products**2 / noise).sum(axis=0))
    alike = chdtrc(1, products.sum(axis=0) ** 2 / noise.sum(axis=0))
    squares = (products**2 - noise).sum(axis=0) / ((sums(column**2) * sums(targets**2)).sum(axis=0) + 1e-300)
    return float(np.sqrt(np.where(2 * targets.shape[1] * np.minimum(apart, alike) < chance, squares, 0).max(initial=0)))


def _tells(column: Floats, choice: Floats, paid: Flags, subject: Integers) -> bool:
    """Whether siding with it pays, with even odds where it favours neither side.

    A response to a rewarded choice goes with the payoff too, but where it is small the trial has seldom paid.
    """
    siding = column * choice
    siding *= np.sign([np.bincount(subject, each) for each in siding.T]).T[subject]
    siding = siding.sum(axis=1)
    tie = np.corrcoef(siding, paid)[0, 1] if paid.std() else 0.0
    undecided = np.abs(siding) <= np.quantile(np.abs(siding), 0.25)
    return bool(tie > _SURE / np.sqrt(len(paid)) and paid[undecided].mean() > 0.75 * min(paid.mean(), 0.5))


def _is_copy(values: Floats, choice: np.ndarray, subject: Integers) -> bool:
    """Whether its high or its low values all but settle the choice, as those of a key press or a signed reward do."""
    lowest, middle = np.nanmin(values), np.nanmedian(values)
    for rows in (values > middle, values < middle, values == lowest):
        counts = pd.crosstab(subject[rows], choice[rows]).to_numpy()
        if rows.mean() > 0.2 and counts.max(axis=1).sum() > 0.995 * rows.sum():
            return True
    return False

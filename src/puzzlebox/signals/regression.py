"""One recording against one candidate: slopes, held-out fit, and a test that drift cannot fool."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Floats, Integers
from puzzlebox.signals.whitening import without

FOLDS = 10
SURROGATES = 9999
_FEWEST_BLOCKS, _MOST_BLOCKS, _TRIALS_PER_BLOCK = 20, 200, 10


class Evidence(NamedTuple):
    """How far a term goes with a recording, summed in blocks of trials. Both are blocks x tests."""

    observed: Floats
    under_null: Floats  # a little larger, to make up for the noise that fitting the drift took away


def slopes(terms: Floats, recorded: Floats) -> Floats:
    """Terms x lags, by least squares. A term that the others explain wholly has no slope."""
    own = np.column_stack([without(np.delete(terms, i, axis=1), terms[:, [i]]) for i in range(terms.shape[1])])
    with np.errstate(invalid="ignore"):
        return own.T @ recorded / (own**2).sum(axis=0)[:, None]


def ordinary_p_value(terms: Floats, recorded: Floats, fitted: int) -> Floats:
    """The t-test of the last term, which takes trials to be independent. `fitted` terms were taken out before."""
    from scipy.special import stdtr

    term, left = _last_given_others(terms, recorded)
    shared = np.minimum((term.T @ left)[0] ** 2 / _sum_of_squares(term) / _sum_of_squares(left), 1 - 1e-15)
    freedom = len(terms) - terms.shape[1] - fitted
    return 2 * stdtr(freedom, -np.sqrt(freedom * shared / (1 - shared)))


def held_out_r_squared(terms: Floats, recorded: Floats) -> Floats:
    """Folds x lags, whose mean is the share of variance that slopes from the other folds predict.

    Each fold is a run of consecutive trials.
    """
    sizes = np.linalg.norm(terms, axis=0)
    terms = terms / np.where(sizes > 0, sizes, 1.0)
    squares, products, gains = terms.T @ terms, terms.T @ recorded, []
    for own, target in zip(np.array_split(terms, FOLDS), np.array_split(recorded, FOLDS), strict=True):
        predicted = own @ np.linalg.pinv(squares - own.T @ own, rcond=1e-10) @ (products - own.T @ target)
        gains.append((target**2 - (target - predicted) ** 2).sum(axis=0))
    return FOLDS * np.array(gains) / _sum_of_squares(recorded)


def blocks_of(count: int) -> Integers:
    """The block of each of so many consecutive trials."""
    blocks = min(count, int(np.clip(count // _TRIALS_PER_BLOCK, _FEWEST_BLOCKS, _MOST_BLOCKS)))
    return np.arange(count) * blocks // count


def evidence(terms: Floats, recorded: Floats, leverage: Floats, block: Integers, blocks: int) -> Evidence:
    """For the last term given the others, at each lag. Its size does not depend on the recording's unit."""
    term, left = _last_given_others(terms, recorded)
    products = term * left / np.sqrt(_sum_of_squares(left) / len(left))
    inflated = products / np.maximum(1 - leverage - terms.shape[1] / len(terms), 0.1)[:, None]
    firsts = np.flatnonzero(np.diff(block, prepend=-1))
    sums = np.zeros((2, blocks, recorded.shape[1]))
    sums[:, block[firsts]] = np.add.reduceat(np.stack([products, inflated]), firsts, axis=1)
    return Evidence(*sums)


def p_values(found: Evidence, seed: int) -> tuple[Floats, Floats]:
    """Two-sided, for each test: corrected for all the tests, and alone.

    A surrogate session has the whitened recording's sign flipped at random in each block, so it drifts as the real one
    does and has lost its tie to behaviour. The correction takes each surrogate's strongest result over all the tests.
    """
    spread = np.sqrt(_sum_of_squares(found.under_null))
    observed = np.abs(found.observed.sum(axis=0)) / spread - 1e-9
    surrogates = np.abs(_signs(seed)[:, : len(found.observed)] @ (found.under_null / spread))
    as_strong = [(null >= observed).sum(axis=0) for null in (surrogates.max(axis=1, keepdims=True), surrogates)]
    return (1 + as_strong[0]) / (1 + SURROGATES), (1 + as_strong[1]) / (1 + SURROGATES)


def _last_given_others(terms: Floats, recorded: Floats) -> list[Floats]:
    return np.hsplit(without(terms[:, :-1], np.hstack([terms[:, -1:], recorded])), [1])


@lru_cache(maxsize=1)
def _signs(seed: int) -> Floats:
    return 2.0 * np.random.default_rng(seed).integers(0, 2, (SURROGATES, _MOST_BLOCKS), np.int8) - 1


def _sum_of_squares(columns: Floats) -> Floats:
    """To divide by: 1 for a column of zeros."""
    total = (columns**2).sum(axis=0)
    return np.where(total > 0, total, 1.0)

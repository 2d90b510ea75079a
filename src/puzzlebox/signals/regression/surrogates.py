"""Tests that drift cannot fool.

A surrogate session has the whitened recording's sign flipped at random in each block, so it drifts as the real one
does and has lost its tie to behaviour.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Floats, Integers
from puzzlebox.signals.regression.moments import MOST_BLOCKS

SURROGATES = 9999


class PValues(NamedTuple):
    """For each test, two-sided. The first two are corrected for all the tests of both kinds."""

    same_sign: Floats
    any_sign: Floats  # NaN unless it was asked for
    uncorrected: Floats  # of the stronger of those two


class Evidence:
    """How far some terms go with all the recordings, by block."""

    def __init__(self, tests: int, any_sign: bool) -> None:
        self.observed, self.under_null = np.zeros(tests), np.zeros((MOST_BLOCKS, tests))
        self.squares = np.zeros(tests)
        self.pairs = np.zeros((tests, MOST_BLOCKS, MOST_BLOCKS), np.float32) if any_sign else None

    def add(self, products: Floats, block: Integers, leverage: float, share: float) -> None:
        """Blocks x tests x units. Under the null they are a little larger, for the noise that fitting took away."""
        names, place = np.unique(block, return_inverse=True)
        merged = (place == np.arange(len(names))[:, None]) @ products.reshape(len(block), -1)
        larger = merged.reshape(len(names), *products.shape[1:]) / max(1 - leverage, 0.1)
        self.observed += share * products.sum(axis=(0, 2))
        self.under_null[names] += share * larger.sum(axis=2)
        if self.pairs is not None:
            spread = np.sqrt(_nonzero((larger**2).sum(axis=0)))
            self.squares += share * ((products.sum(axis=0) / spread) ** 2).sum(axis=1)
            standard = (larger / spread).swapaxes(0, 1)
            self.pairs[:, names[:, None], names] += share * standard @ standard.mT

    def z(self) -> Floats:
        """Of each test, for units that share a sign."""
        return self.observed / np.sqrt(_nonzero((self.under_null**2).sum(axis=0)))

    def p_values(self, seed: int) -> PValues:
        """The correction takes each surrogate's strongest result over all the tests."""
        spread, signs = np.sqrt(_nonzero((self.under_null**2).sum(axis=0))), _signs(seed)
        same = np.vstack([np.abs(self.z()) - 1e-5, np.abs(signs @ (self.under_null / spread).astype(np.float32))])
        either = same if self.pairs is None else np.maximum(same, any_sign := self._any_sign(self.pairs, signs))
        strongest = either[1:].max(axis=1, keepdims=True)

        def share_as_strong(observed: Floats, surrogates: Floats) -> Floats:
            return (1 + (surrogates >= observed).sum(axis=0)) / (1 + SURROGATES)

        return PValues(
            share_as_strong(same[0], strongest),
            np.full(len(spread), np.nan) if self.pairs is None else share_as_strong(any_sign[0], strongest),
            share_as_strong(either[0], either[1:]),
        )

    def _any_sign(self, pairs: Floats, signs: Floats) -> Floats:
        """The sum of the units' squared z, observed and then in each surrogate, on the scale of a single z."""
        from scipy.special import log_ndtr, ndtri_exp

        used = np.flatnonzero(np.einsum("tbb->b", pairs))
        pairs, signs = pairs[:, used][:, :, used], signs[:, used]
        sums = np.vstack(
            [self.squares - 1e-5, np.column_stack([np.einsum("sb,sb->s", signs @ each, signs) for each in pairs])]
        )
        mean, diagonal = _nonzero(np.einsum("tbb->t", pairs)), np.einsum("tbb->tb", pairs)
        variance = np.maximum(2 * ((pairs**2).sum(axis=(1, 2)) - (diagonal**2).sum(axis=1)), 1e-6 * mean**2)
        ninth = variance / (
            9 * mean**2
        )  # by Wilson and Hilferty's cube root. Any rising scale would keep the test exact
        return -ndtri_exp(log_ndtr(-(np.cbrt(sums / mean) - 1 + ninth) / np.sqrt(ninth)) - np.log(2))


def unit_p_values(squares: Floats, products: Floats, leverage: float) -> Floats:
    """Two-sided, for lags x units, by a t whose standard error is from the scatter of the blocks."""
    from scipy.special import stdtr

    total, shares = products.sum(axis=0), squares / _nonzero(squares.sum(axis=0))
    left = (products - shares[..., None] * total) / np.sqrt(np.maximum(1 - shares, 0.05))[..., None]
    error = np.sqrt(_nonzero((left**2).sum(axis=0))) / max(1 - leverage, 0.1)
    freedom = np.maximum(1 / _nonzero((shares**2).sum(axis=0)) - 1, 1)
    return 2 * stdtr(freedom[:, None], -np.abs(total) / error)


@lru_cache(maxsize=1)
def _signs(seed: int) -> Floats:
    return (2 * np.random.default_rng(seed).integers(0, 2, (SURROGATES, MOST_BLOCKS), np.int8) - 1).astype(np.float32)


def _nonzero(sums: Floats) -> Floats:
    """To divide by: 1 in place of 0."""
    return np.where(sums > 0, sums, 1.0)

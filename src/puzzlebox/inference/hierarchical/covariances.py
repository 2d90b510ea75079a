"""The group's covariance matrices, as functions of one unconstrained vector, and the prior on that."""

from functools import cache
from math import lgamma
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Flags, Floats, Integers

_LKJ_SHAPE = 2.0


class Covariances(NamedTuple):
    """Some blocks of parameters x parameters. Each has spreads of its own, and may share one of some correlations.

    The vector, which is a last axis, has the logarithms of all spreads, and then Fisher's z of each partial correlation
    of two parameters given those before them. Under the LKJ prior these are independent.
    """

    scales: Floats  # parameters: the half-normal priors of their spreads
    sharing: Flags  # correlation matrices x blocks: which has which
    correlated: Integers  # the parameters that are

    @property
    def blocks(self) -> int:
        """How many there are."""
        return self.sharing.shape[1]

    def vector(self, spreads: Floats) -> Floats:
        """With these spreads in every block, and no correlation."""
        return np.pad(np.tile(np.log(spreads), self.blocks), (0, len(self.sharing) * len(self._below()[0])))

    def spreads(self, vector: Floats) -> Floats:
        """Blocks x parameters."""
        return np.exp(vector[..., : self.blocks * len(self.scales)]).reshape(*vector.shape[:-1], self.blocks, -1)

    def _below(self) -> tuple[Integers, Integers]:
        return _below_diagonal(tuple(self.correlated))

    def _factors(self, vector: Floats) -> tuple[Floats, Floats]:
        """The partial correlations below diagonals of ones, and the spread that those to their left leave over."""
        shape, (rows, columns) = (*vector.shape[:-1], len(self.sharing)), self._below()
        z = np.zeros((*shape, len(self.scales), len(self.scales)))
        z[..., rows, columns] = vector[..., self.blocks * len(self.scales) :].reshape(*shape, len(rows))
        stretch = np.cosh(z)
        return np.tanh(z) + np.eye(len(self.scales)), stretch / np.cumprod(stretch, axis=-1)

    def correlations(self, vector: Floats) -> Floats:
        """Matrices x parameters x parameters."""
        return (roots := np.multiply(*self._factors(vector))) @ roots.mT

    def roots(self, vector: Floats) -> Floats:
        """Each block's Cholesky factor."""
        shared = np.einsum("mb,...mij->...bij", self.sharing, np.multiply(*self._factors(vector)))
        alone = np.multiply.outer(~self.sharing.any(axis=0), np.eye(len(self.scales)))
        return self.spreads(vector)[..., None] * (shared + alone)

    def with_prior(self, vector: Floats, roots: Floats, by_roots: Floats) -> tuple[Floats, Floats]:
        """The log prior, and its gradient plus that of something whose gradient in the roots is given."""
        spreads, (partial, left), below = self.spreads(vector), self._factors(vector), (..., *self._below())
        relative, (shapes, log_constant) = (spreads / self.scales) ** 2, _beta_shapes(len(self.correlated))
        log_cosh = np.log(np.cosh(vector[..., self.blocks * len(self.scales) :])).reshape(partial[below].shape)
        log_prior = (np.log(2 / np.pi * relative) - relative).sum(axis=(-2, -1)) / 2
        log_prior += len(self.sharing) * log_constant - 2 * (shapes * log_cosh).sum(axis=(-2, -1))
        by_spreads = (by_roots * roots).sum(axis=-1) + 1 - relative
        pulls = np.einsum("mb,...bij->...mij", self.sharing, by_roots * spreads[..., None]) * left
        so_far = np.cumsum(pulls * partial, axis=-1)
        by_z = (pulls * (1 - partial**2) - partial * (so_far[..., -1:] - so_far))[below] - 2 * shapes * partial[below]
        return log_prior, np.concatenate([part.reshape(*vector.shape[:-1], -1) for part in (by_spreads, by_z)], axis=-1)


@cache
def _below_diagonal(parameters: tuple[int, ...]) -> tuple[Integers, Integers]:
    rows, columns = np.array(parameters, np.int64)[np.array(np.tril_indices(len(parameters), -1))]
    return rows, columns


@cache
def _beta_shapes(count: int) -> tuple[Floats, float]:
    """Of each partial correlation's symmetric beta prior, and the log of the constant of their density in z."""
    shapes = _LKJ_SHAPE + (count - 2 - np.tril_indices(count, -1)[1]) / 2
    return shapes, float(sum(lgamma(each + 0.5) - lgamma(each) - lgamma(0.5) for each in shapes))

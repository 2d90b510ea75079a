"""The group's covariance matrices, as functions of one unconstrained vector, and the prior on that."""

from functools import cache
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.inference.hierarchical.importance import log_student

_LKJ_SHAPE = 2.0


class Covariances(NamedTuple):
    """Some blocks of parameters x parameters. Each has spreads of its own, and may share one of some correlations.

    The vector, which is a last axis, has the logarithms of all spreads and then the slants. Those lie below diagonals
    of ones, and with each row scaled to length 1 such a matrix is the Cholesky factor of the correlations.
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

    def _slanted(self, vector: Floats) -> tuple[Floats, Floats]:
        """The matrices of slants, and the squared length of each row."""
        shape, (rows, columns) = (*vector.shape[:-1], len(self.sharing)), self._below()
        matrices = np.zeros((*shape, 1, 1)) + np.eye(len(self.scales))
        matrices[..., rows, columns] = vector[..., self.blocks * len(self.scales) :].reshape(*shape, len(rows))
        return matrices, (matrices**2).sum(axis=-1, keepdims=True)

    def correlations(self, vector: Floats) -> Floats:
        """Matrices x parameters x parameters."""
        matrices, squares = self._slanted(vector)
        return (roots := matrices / np.sqrt(squares)) @ roots.mT

    def roots(self, vector: Floats) -> Floats:
        """Each block's Cholesky factor."""
        (matrices, squares), identity = self._slanted(vector), np.eye(len(self.scales))
        shared = identity + np.einsum("mb,...mij->...bij", self.sharing, matrices / np.sqrt(squares) - identity)
        return self.spreads(vector)[..., None] * shared

    def with_prior(self, vector: Floats, roots: Floats, by_roots: Floats) -> tuple[Floats, Floats]:
        """The log prior, and its gradient plus that of something whose gradient in the roots is given.

        Under the LKJ prior, the slants of each row are a multivariate t.
        """
        spreads, (matrices, squares), count = self.spreads(vector), self._slanted(vector), len(self.correlated)
        relative, power = (spreads / self.scales) ** 2, count + 2 * _LKJ_SHAPE - 1
        log_prior = (np.log(2 / np.pi * relative) - relative).sum(axis=(-2, -1)) / 2
        log_prior += len(self.sharing) * _log_constant(count) - power / 2 * np.log(squares).sum(axis=(-3, -2, -1))
        by_spreads = (by_roots * roots).sum(axis=-1) + 1 - relative
        by_shared = np.einsum("mb,...bij->...mij", self.sharing, by_roots * spreads[..., None]) / np.sqrt(squares)
        by_slants = by_shared - ((by_shared * matrices).sum(axis=-1, keepdims=True) + power) * matrices / squares
        parts = (by_spreads, by_slants[..., *self._below()])
        return log_prior, np.concatenate([part.reshape(*vector.shape[:-1], -1) for part in parts], axis=-1)


@cache
def _below_diagonal(parameters: tuple[int, ...]) -> tuple[Integers, Integers]:
    rows, columns = np.array(parameters, np.int64)[np.array(np.tril_indices(len(parameters), -1))]
    return rows, columns


@cache
def _log_constant(count: int) -> float:
    freedoms = {size: count + 2 * _LKJ_SHAPE - 1 - size for size in range(1, count)}
    return float(
        sum(log_student(np.zeros(()), size, each) + size / 2 * np.log(each) for size, each in freedoms.items())
    )

"""The group's covariance matrices, as functions of one unconstrained vector, and the prior on that."""

from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.inference.hierarchical.importance import log_student

_LKJ_SHAPE = 2.0


class Covariances(NamedTuple):
    """Some blocks of parameters x parameters. Each has spreads of its own, and some share one correlation matrix.

    The vector, which is a last axis, has the logarithms of all spreads and then the slants. Those lie below a diagonal
    of ones, and with each row scaled to length 1 that matrix is the Cholesky factor of the correlations.
    """

    scales: Floats  # parameters: the half-normal priors of their spreads
    correlated_blocks: Flags
    correlated: Integers  # the parameters that are

    @property
    def size(self) -> int:
        """The length of the vector."""
        return self.scales.size * self.correlated_blocks.size + len(self.correlated) * (len(self.correlated) - 1) // 2

    def vector(self, spreads: Floats) -> Floats:
        """With these spreads in every block, and no correlation."""
        logarithms = np.tile(np.log(spreads), len(self.correlated_blocks))
        return np.pad(logarithms, (0, self.size - len(logarithms)))

    def spreads(self, vector: Floats) -> Floats:
        """Blocks x parameters."""
        shape = (len(self.correlated_blocks), len(self.scales))
        return np.exp(vector[..., : shape[0] * shape[1]]).reshape(*vector.shape[:-1], *shape)

    def _below(self) -> tuple[Integers, Integers]:
        rows, columns = np.nonzero(np.tri(len(self.correlated), k=-1))
        return self.correlated[rows], self.correlated[columns]

    def _slanted(self, vector: Floats) -> tuple[Floats, Floats]:
        """The matrix of slants, and the squared length of each row."""
        matrix = np.zeros((*vector.shape[:-1], 1, 1)) + np.eye(len(self.scales))
        matrix[..., *self._below()] = vector[..., self.scales.size * self.correlated_blocks.size :]
        return matrix, (matrix**2).sum(axis=-1, keepdims=True)

    def correlations(self, vector: Floats) -> Floats:
        """Parameters x parameters."""
        matrix, squares = self._slanted(vector)
        return (root := matrix / np.sqrt(squares)) @ root.mT

    def roots(self, vector: Floats) -> Floats:
        """Each block's Cholesky factor."""
        matrix, squares = self._slanted(vector)
        shared = (matrix / np.sqrt(squares))[..., None, :, :]
        return self.spreads(vector)[..., None] * np.where(
            self.correlated_blocks[:, None, None], shared, np.eye(len(self.scales))
        )

    def with_prior(self, vector: Floats, roots: Floats, by_roots: Floats) -> tuple[Floats, Floats]:
        """The log prior, and its gradient plus that of something whose gradient in the roots is given.

        Under the LKJ prior, the slants of each row are a multivariate t.
        """
        spreads, (matrix, squares), count = self.spreads(vector), self._slanted(vector), len(self.correlated)
        relative, power = (spreads / self.scales) ** 2, count + 2 * _LKJ_SHAPE - 1
        log_prior = (np.log(2 / np.pi * relative) - relative).sum(axis=(-2, -1)) / 2
        for size, row in enumerate(self.correlated[1:], 1):
            freedom = power - size
            log_prior = (
                log_prior
                + log_student(freedom * (squares[..., row, 0] - 1), size, freedom)
                + size / 2 * np.log(freedom)
            )
        by_spreads = (by_roots * roots).sum(axis=-1) + 1 - relative
        by_shared = (by_roots * spreads[..., None])[..., self.correlated_blocks, :, :].sum(axis=-3) / np.sqrt(squares)
        by_slants = by_shared - ((by_shared * matrix).sum(axis=-1, keepdims=True) + power) * matrix / squares
        return log_prior, np.concatenate(
            [by_spreads.reshape(*vector.shape[:-1], -1), by_slants[..., *self._below()]], axis=-1
        )

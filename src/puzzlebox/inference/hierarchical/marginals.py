"""A posterior of several numbers near its mode: each one's own skewed shape, joined as a normal approximation is."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Floats
from puzzlebox.inference.optimize.intervals import covariances
from puzzlebox.inference.optimize.optimiser import positive_definite

_MEASURED = np.array([-8, -4, -2, -0.9, 0, 0.9, 2, 4])  # in standard deviations. A spread's long tail is on the left
_GRID = np.linspace(-8, 4, 241)


class Marginals(NamedTuple):
    """A Gaussian copula."""

    root: Floats  # of its correlations
    values: Floats  # numbers x grid
    scores: Floats  # the standard normal quantile that each of those has

    @classmethod
    def around(
        cls,
        mode: Floats,
        log_density: Callable[[Floats], float],
        gradient: Callable[[Floats], Floats],
        step: float = 1e-5,
    ) -> "Marginals":
        """Each shape is measured along the line on which the other numbers are expected to follow."""
        from scipy.special import ndtri

        hessian = (gradient(mode) - np.array([gradient(mode + each) for each in step * np.eye(len(mode))])) / step
        (covariance,) = covariances(positive_definite((hessian + hessian.T)[None] / 2, 0.3))
        spreads, top, scores = np.sqrt(np.diag(covariance)), log_density(mode), []
        for direction in covariance / spreads[:, None]:
            drops = np.array([top - log_density(mode + far * direction) if far else 0.0 for far in _MEASURED])
            # The signed root of the deviance is nearly linear, so it can be interpolated.
            root = np.interp(
                _GRID, _MEASURED, np.sign(_MEASURED) * np.sqrt(2 * np.clip(np.nan_to_num(drops, nan=50), 0, 50))
            )
            mass = np.exp(-(root**2) / 2) + 1e-9
            scores.append(ndtri((np.cumsum(mass) - mass / 2) / mass.sum()))
        root = np.linalg.cholesky(covariance / np.outer(spreads, spreads))
        return cls(root, mode[:, None] + spreads[:, None] * _GRID, np.array(scores))

    def draw(self, generator: np.random.Generator, count: int) -> tuple[Floats, Floats]:
        """Draws in mirrored pairs, and their log densities."""
        standard = generator.normal(size=(count // 2, len(self.root)))
        standard = np.concatenate([standard, -standard])
        rows = list(zip((standard @ self.root.T).T, self.scores, self.values, strict=True))
        stretches = [
            np.interp(at, scores, (values[1] - values[0]) / np.gradient(scores)) for at, scores, values in rows
        ]
        log_density = -((standard**2 + np.log(2 * np.pi)).sum(axis=1) / 2 + np.log(np.diag(self.root)).sum())
        return np.column_stack([np.interp(*row) for row in rows]), log_density - np.log(stretches).sum(axis=0)

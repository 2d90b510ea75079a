"""Least squares where the residuals can only be simulated, and so are noisy and have no gradient.

A quadratic through many simulations averages their noise away. Each round simulates around the best point so far, fits
one quadratic to each residual, and moves to where those are smallest.
"""

from collections.abc import Callable

import numpy as np

from puzzlebox.arrays import Floats, Integers
from puzzlebox.progress import track

_ROUNDS = 8
_SHRINKING = 0.7
_VISIBLE = 3.0  # the change in the residuals over one width, in units of their noise
_REACH = 1.5  # of a move, in the widths of the round


def closest_point(
    misses: Callable[[Floats, int], Floats], size: int, kinds: Integers, seed: int, activity: str
) -> Floats:
    """Where `misses(point, number of the simulation)` is least. A standard normal prior holds what they leave open.

    Residuals of the same kind share a weight, the inverse of their variance from one simulation to the next.
    """
    from scipy.optimize import least_squares

    generator, centre, width = np.random.default_rng(seed), np.zeros(size), np.ones(size)
    count = max(30, 2 * _terms(centre[None]).shape[1])
    points, results = np.empty((0, size)), np.empty((0, len(kinds)))
    for _ in track(activity, range(_ROUNDS)):
        drawn = centre + width * generator.standard_normal((count, size))
        results = np.vstack([results, [misses(point, len(points) + number) for number, point in enumerate(drawn)]])
        points = np.vstack([points, drawn])
        surface = _standardised_surface((points - centre) / width, results, kinds)

        def residuals(
            move: Floats, surface: Floats = surface, centre: Floats = centre, width: Floats = width
        ) -> Floats:
            return np.concatenate([_terms(move[None])[0] @ surface, centre + width * move])

        best = least_squares(residuals, np.zeros(size), bounds=(-_REACH, _REACH))
        centre = centre + width * best.x
        # Narrow the search only along parameters that have arrived and whose effect still shows through the noise.
        arrived = np.abs(best.x) < 0.99 * _REACH
        narrower = np.clip(_VISIBLE / np.linalg.norm(best.jac, axis=0), _SHRINKING, 1.0)
        width = width * np.where(arrived, narrower, 1.0)
    return centre


def _terms(points: Floats) -> Floats:
    padded = np.column_stack([np.ones(len(points)), points])
    first, second = np.triu_indices(padded.shape[1])
    return padded[:, first] * padded[:, second]


def _standardised_surface(offsets: Floats, results: Floats, kinds: Integers) -> Floats:
    """Terms x residuals, fitted mostly to the nearest points, and in units of the scatter about the fit."""
    weights = np.exp(-(offsets**2).mean(axis=1))[:, None]
    known = np.isfinite(results)
    results = np.where(known, results, 0.0)
    results = np.where(known, results, (weights * results).sum(axis=0) / ((weights * known).sum(axis=0) + 1e-300))
    terms = _terms(offsets)
    surface = np.linalg.lstsq(terms * np.sqrt(weights), results * np.sqrt(weights), rcond=None)[0]
    variances = (weights * (results - terms @ surface) ** 2).sum(axis=0) / weights.sum()
    scatter = np.sqrt(np.bincount(kinds, variances) / np.bincount(kinds))[kinds]
    # A residual that no parameter moves has nothing to say.
    return surface / np.where(scatter > 1e-9 * np.abs(results).max(axis=0), scatter, np.inf)

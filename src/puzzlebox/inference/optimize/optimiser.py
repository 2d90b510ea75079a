"""Local maximisation of many small problems at once, each within a box.

All problems take a step together, so that one call of the engine serves them all, and each leaves when it is done.
Library optimisers under `vmap` make every problem wait for the slowest.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from puzzlebox.arrays import Floats, Integers

# Points, the problem that each belongs to, and whether a gradient is wanted: the log density, followed by the gradient.
LogDensity = Callable[[Floats, Integers, bool], Floats]

_LEAST_DAMPING = 1e-4
_LONGEST_STEP = 1.5
_SAME_OPTIMUM = 0.4
_MOST_STEPS, _STEPS_TO_JUDGE = 200, 12


class Optimum(NamedTuple):
    """Where each problem ended."""

    point: Floats
    log_density: Floats
    converged: NDArray[np.bool_]


def hessian_at(
    target: LogDensity, points: Floats, problems: Integers, high: Floats, gradient: Floats | None = None
) -> Floats:
    """Minus the Hessian, from differences of the gradient."""
    count, size = points.shape
    gradient = target(points, problems, True)[:, 1:] if gradient is None else gradient
    step = np.where(points + 1e-6 > high, -1e-6, 1e-6)
    moved = points[:, None] + step[:, :, None] * np.eye(size)
    gradients = target(moved.reshape(count * size, size), np.repeat(problems, size), True)[:, 1:]
    hessian = np.nan_to_num(
        (gradient[:, None] - gradients.reshape(count, size, size)) / step[:, :, None], posinf=0, neginf=0
    )
    return (hessian + hessian.swapaxes(1, 2)) / 2


def secant_hessian_at(target: LogDensity, points: Floats, problems: Integers, steps: Floats) -> Floats:
    """Minus the mean Hessian over a step of these sizes either way."""
    count, size = points.shape
    moved = points[:, None] + np.concatenate([np.eye(size), -np.eye(size)]) * steps[:, None]
    gradients = target(moved.reshape(-1, size), np.repeat(problems, 2 * size), True)[:, 1:].reshape(
        count, 2, size, size
    )
    hessian = np.nan_to_num((gradients[:, 1] - gradients[:, 0]) / (2 * steps[:, :, None]), posinf=0, neginf=0)
    return (hessian + hessian.swapaxes(1, 2)) / 2


def rough_hessian_at(target: LogDensity, points: Floats, problems: Integers, step: float = 0.4) -> Floats:
    """Minus the Hessian of a surface with jumps, from values that are far enough apart to average over them."""
    count, size = points.shape
    axes = step * np.eye(size)
    offsets = (
        np.stack([one * axes[:, None] + other * axes for one in (1, -1) for other in (1, -1)]).reshape(-1, size) / 2
    )
    log_densities = target((points[:, None] + offsets).reshape(-1, size), np.repeat(problems, len(offsets)), False)
    return np.einsum("c,ucij->uij", [-1, 1, 1, -1], log_densities.reshape(count, 4, size, size)) / step**2


def positive_definite(matrices: Floats, least: float = 0.0) -> Floats:
    """Symmetric matrices with each eigenvalue replaced by its size, or by `least`."""
    sizes, axes = np.linalg.eigh(matrices)
    return (axes * np.maximum(np.abs(sizes), least)[:, None]) @ axes.swapaxes(1, 2)


def quasi_newton(
    target: LogDensity,
    starts: Floats,
    problems: Integers,
    low: Floats,
    high: Floats,
    tolerance: float,
    known: Optimum | None = None,
) -> Optimum:
    """Damped quasi-Newton ascent, until a full Newton step promises less than `tolerance`.

    An ascent that comes close to its problem's `known` optimum, from below, is not followed further. Nor is one that
    creeps too slowly ever to reach it.
    """
    low, high = np.broadcast_to(low, starts.shape), np.broadcast_to(high, starts.shape)
    point = np.clip(starts, low, high)
    log_density, gradient = _usable(target(point, problems, True))
    hessian = positive_definite(hessian_at(target, point, problems, high.max(axis=0, initial=-np.inf), gradient))
    damping = np.full(len(point), _LEAST_DAMPING)
    converged, going = np.zeros(len(point), bool), np.flatnonzero(np.isfinite(log_density))
    earlier = log_density.copy()
    for taken in range(_MOST_STEPS):
        room = (low[going] - point[going], high[going] - point[going])
        step, promise, best_promise = _propose(gradient[going], hessian[going], damping[going], *room)
        # Where the surface has a kink, as a maximum over values gives it, the steps shrink to nothing instead.
        done = (best_promise < tolerance) | (np.abs(step).max(axis=1) < 1e-10)
        converged[going[done]] = True
        if known is not None:
            close = np.abs(point[going] - known.point[problems[going]]).max(axis=1) < _SAME_OPTIMUM
            short = known.log_density[problems[going]] - log_density[going]
            done |= close & (short > 0)
            if taken and not taken % _STEPS_TO_JUDGE:
                pace, earlier = (log_density[going] - earlier[going]) / _STEPS_TO_JUDGE, log_density.copy()
                done |= short > 2 * _MOST_STEPS * pace
        going, step, promise = going[~done], step[~done], promise[~done]
        if not len(going):
            break
        tried = np.clip(point[going] + step, low[going], high[going])
        new_log_density, new_gradient = _usable(target(tried, problems[going], True))
        gain = new_log_density - log_density[going]
        telling = gain > -10 * np.abs(promise) - 1  # a plunge says little about the curvature here
        update = going[telling]
        hessian[update] = _bfgs(hessian[update], step[telling], gradient[update] - new_gradient[telling])
        along = np.einsum("ui,uij,uj->u", step, hessian[going], step) / (step**2).sum(axis=1)
        poor, good = gain < 0.1 * np.abs(promise), gain > 0.6 * np.abs(promise)
        damping[going] = np.where(poor, 4 * damping[going] + along, np.where(good, 0.1, 0.7) * damping[going])
        damping[going] = np.clip(damping[going], _LEAST_DAMPING, 1e100)
        better = going[gain > 0]
        point[better], log_density[better], gradient[better] = (
            tried[gain > 0],
            new_log_density[gain > 0],
            new_gradient[gain > 0],
        )
    return Optimum(point, log_density, converged)


def _usable(result: Floats) -> tuple[Floats, Floats]:
    fine = np.asarray((np.abs(result) < 1e60).all(axis=1))
    return np.where(fine, result[:, 0], -np.inf), np.where(fine[:, None], result[:, 1:], 0.0)


def _propose(
    gradient: Floats, hessian: Floats, damping: Floats, down: Floats, up: Floats
) -> tuple[Floats, Floats, Floats]:
    """A step that stays in the box, the gain that it promises, and the gain that an undamped step would."""
    identity = np.eye(gradient.shape[1])

    def solve(pinned: NDArray[np.bool_], at: Floats, damping: Floats | float) -> Floats:
        # The relative part keeps the matrix invertible when its entries differ by many orders of magnitude.
        damped = hessian * (1 + 1e-10 * identity) + np.multiply.outer(damping, identity)
        matrix = np.where(pinned[:, :, None], identity, damped)
        return np.where(pinned, at, np.linalg.solve(matrix, np.where(pinned, at, gradient)[..., None])[..., 0])

    pinned = ((down >= 0) & (gradient <= 0)) | ((up <= 0) & (gradient >= 0))
    best_promise = (gradient * solve(pinned, 0 * gradient, _LEAST_DAMPING)).sum(axis=1) / 2
    step = solve(pinned, 0 * gradient, damping)
    longest = np.abs(step).max(axis=1, keepdims=True)
    step *= _LONGEST_STEP / np.maximum(longest, _LONGEST_STEP)
    if (outside := (step < down) | (step > up)).any():
        # Stop the coordinates that would leave the box at its wall, and solve again for the others.
        again = solve(pinned | outside, np.clip(step, down, up), damping)
        step = np.where(outside.any(axis=1, keepdims=True), again, step)
        step = np.clip(step, np.maximum(down, -_LONGEST_STEP), np.minimum(up, _LONGEST_STEP))
    promise = (gradient * step).sum(axis=1) - np.einsum("ui,uij,uj->u", step, hessian, step) / 2
    return step, promise, np.abs(best_promise)


def _bfgs(hessian: Floats, step: Floats, change: Floats) -> Floats:
    """Powell's damped update, which keeps the matrix positive definite."""
    # Rounding can undo that where one direction is flat and another steep, so each update starts with some to spare.
    hessian = hessian + (1e-8 + 1e-12 * np.einsum("uii->u", hessian))[:, None, None] * np.eye(step.shape[1])
    expected = np.einsum("uij,uj->ui", hessian, step)
    promised, found = (step * expected).sum(axis=1), (step * change).sum(axis=1)
    trusted = (0.8 * promised / np.maximum(promised - found, np.maximum(0.8 * promised, 1e-300)))[:, None]
    change = trusted * change + (1 - trusted) * expected

    def outer(vectors: Floats) -> Floats:
        scale = np.maximum((step * vectors).sum(axis=1), 1e-100)
        return vectors[:, :, None] * vectors[:, None] / scale[:, None, None]

    return hessian - outer(expected) + outer(change)


def pattern_search(
    target: LogDensity, starts: Floats, problems: Integers, low: Floats, high: Floats, tolerance: float
) -> Optimum:
    """Ascent without gradients: try moves of many sizes, in some of the coordinates, and keep the best."""
    low, high = np.broadcast_to(low, starts.shape), np.broadcast_to(high, starts.shape)
    point = np.clip(starts, low, high)
    count, size = point.shape
    log_density = np.nan_to_num(target(point, problems, False)[:, 0], nan=-np.inf, neginf=-np.inf)
    generator, tries, everyone = np.random.default_rng(0), 8 * size, np.arange(count)
    rounds = int(-3 * np.log10(tolerance))
    for finest in np.geomspace(0.2, np.sqrt(tolerance), rounds):
        sizes = np.geomspace(finest, min(1.5, 300 * finest), tries)[:, None]
        moving = generator.random((tries, size)).argsort(axis=1) < generator.integers(1, size + 1, (tries, 1))
        tried = np.clip(
            point[:, None] + sizes * moving * generator.normal(size=(tries, size)), low[:, None], high[:, None]
        )
        log_densities = target(tried.reshape(-1, size), np.repeat(problems, tries), False).reshape(count, tries)
        best = np.nan_to_num(log_densities, nan=-np.inf).argmax(axis=1)
        better = log_densities[everyone, best] > log_density
        point[better], log_density[better] = tried[everyone, best][better], log_densities[everyone, best][better]
    return Optimum(point, log_density, np.isfinite(log_density))

"""Local maximisation of many small problems at once, each within a box.

All problems take a step together, so that one call of the engine serves them all, and each leaves when it is done.
Library optimisers under `vmap` make every problem wait for the slowest.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.engine.in_place import updater
from puzzlebox.inference.optimize.ascent import LEAST_DAMPING, Ascent, Given, advanced

# Points, the problem that each belongs to, and an order. For 0 the log density, followed for 1 by its gradient, and for
# 2, if it has one, by the upper triangle of the information.
LogDensity = Callable[[Floats, Integers, int], Floats]
# Given all the ascents, those that are still going and the steps taken so far: which of those to give up.
Judge = Callable[[Ascent, Integers, int], Flags]

_MOST_STEPS, _STEPS_TO_JUDGE = 200, 3
_FIRST_DAMPING = 0.1


class Optimum(NamedTuple):
    """Where each problem ended."""

    point: Floats
    log_density: Floats
    converged: Flags


def hessian_at(
    target: LogDensity, points: Floats, problems: Integers, high: Floats, gradient: Floats | None = None
) -> Floats:
    """Minus the Hessian, from differences of the gradient."""
    count, size = points.shape
    gradient = target(points, problems, True)[:, 1:] if gradient is None else gradient
    step = np.where(points + 1e-6 > high, -1e-6, 1e-6)
    moved = points[:, None] + step[:, :, None] * np.eye(size)
    gradients = target(moved.reshape(count * size, size), np.repeat(problems, size), True)[:, 1:]
    with np.errstate(invalid="ignore"):
        changes = gradient[:, None] - gradients.reshape(count, size, size)
    hessian = np.nan_to_num(changes / step[:, :, None], posinf=0, neginf=0)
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
    judge: Judge | None = None,
) -> Optimum:
    """Damped quasi-Newton ascent, until a full Newton step promises less than `tolerance`.

    Ascents that have a judge are taken to start from afar. Others start near the top, with the Hessian there.
    """
    (count, size), order = starts.shape, 2 if judge else 1
    low, high = (np.array(np.broadcast_to(end, starts.shape), float, order="C") for end in (low, high))
    point, upper = np.ascontiguousarray(np.clip(starts, low, high)), np.triu_indices(size)
    found, hessian = target(point, problems, order), np.zeros((count, len(upper[0])))
    damping = np.full(count, _FIRST_DAMPING)
    if found.shape[1] == 1 + size:
        measured = hessian_at(target, point, problems, high.max(axis=0, initial=-np.inf), found[:, 1:])
        hessian[:], damping[:] = positive_definite(measured)[:, *upper], LEAST_DAMPING
    lowest, no = np.full(count, -np.inf), np.zeros(count, bool)
    ascents = Ascent(point, lowest, np.zeros(point.shape), hessian, damping, point.copy(), np.zeros(count), no)
    given = Given(np.full((count, 1 + size + hessian.shape[1]), np.nan), low, high, np.full(count, tolerance))
    advance, going = updater(advanced, ascents, given), np.arange(count)
    for taken in range(1, _MOST_STEPS + 1):
        given.found[going, : found.shape[1]] = found
        advance(going)
        going = going[~ascents.converged[going]]
        if not taken % _STEPS_TO_JUDGE:
            going = going[np.isfinite(ascents.tried[going]).all(axis=1)]
            going = going[~judge(ascents, going, taken)] if judge else going
        if not len(going):
            break
        found = target(ascents.tried.take(going, axis=0), problems[going], order)
    return Optimum(ascents.point, ascents.log_density, ascents.converged & np.isfinite(ascents.log_density))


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

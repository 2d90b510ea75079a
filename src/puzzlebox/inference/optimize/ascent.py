"""One step of one damped quasi-Newton ascent within a box. It is compiled, and run for many ascents at once."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from puzzlebox.arrays import Tensor

LEAST_DAMPING = 1e-4
_LONGEST_STEP = 1.5
_FAR_FROM_THE_TOP = 0.1  # a gain in log density. Beyond it the information is the better guide, and then BFGS is


class Ascent(NamedTuple):
    """Where it has got to, and what it will try next."""

    point: Tensor
    log_density: Tensor  # minus infinity before the first step
    gradient: Tensor
    hessian: Tensor  # the upper triangle of an estimate of minus the Hessian
    damping: Tensor
    tried: Tensor
    promise: Tensor  # the gain that is expected there
    converged: Tensor


class Given(NamedTuple):
    """What was found at the point tried, and the ascent's limits."""

    found: Tensor  # the log density, its gradient, and the upper triangle of the information or else NaN
    low: Tensor
    high: Tensor
    tolerance: Tensor  # it has converged when a full Newton step promises less


def advanced(ascent: Ascent, given: Given) -> Ascent:
    """Learn from the point that was tried, move there if it is higher, and propose the next."""
    size, first = len(ascent.point), ascent.log_density == -jnp.inf
    log_density, gradient, information = given.found[0], given.found[1 : 1 + size], given.found[1 + size :]
    usable = (jnp.abs(given.found[: 1 + size]) < 1e60).all()
    step, gain = ascent.tried - ascent.point, jnp.where(usable, log_density - ascent.log_density, -jnp.inf)

    hessian, promise = _symmetric(ascent.hessian, size), jnp.abs(ascent.promise)
    telling = ~first & (gain > -10 * promise - 1)  # a plunge says little about the curvature here
    hessian = jnp.where(telling, _bfgs(hessian, step, ascent.gradient - gradient), hessian)
    # Coordinates that are logarithms bend the surface by as much as its slope, which the information does not see.
    afresh = _symmetric(information, size) + jnp.where(np.eye(size, dtype=bool), jnp.abs(gradient) / 2, 0.0)
    hessian = jnp.where((gain > _FAR_FROM_THE_TOP) & (information[0] >= 0), afresh, hessian)
    hessian = _symmetric(hessian[np.triu_indices(size)], size)

    raised = 4 * ascent.damping + step @ hessian @ step / (step @ step)
    damping = jnp.where(gain < 0.1 * promise, raised, jnp.where(gain > 0.6 * promise, 0.1, 0.7) * ascent.damping)
    damping = jnp.where(first, ascent.damping, jnp.clip(damping, LEAST_DAMPING, 1e100))
    point, log_density, gradient = (
        jnp.where(gain > 0, new, old) for new, old in zip((ascent.tried, log_density, gradient), ascent, strict=False)
    )

    step, best_promise = _propose(gradient, hessian, damping, given.low - point, given.high - point)
    # Where the surface has a kink, as a maximum over values gives it, the steps shrink to nothing instead.
    converged = (best_promise < given.tolerance) | (jnp.abs(step).max() < 1e-10)
    tried, promise = jnp.clip(point + step, given.low, given.high), gradient @ step - step @ hessian @ step / 2
    return Ascent(point, log_density, gradient, hessian[np.triu_indices(size)], damping, tried, promise, converged)


def _symmetric(upper: Array, size: int) -> Array:
    places = np.zeros((size, size), int)
    places[np.triu_indices(size)] = np.arange(len(upper))
    return upper[np.maximum(places, places.T)]


def _propose(gradient: Array, hessian: Array, damping: Array, down: Array, up: Array) -> tuple[Array, Array]:
    """A step that stays in the box, and the gain that an undamped one would promise."""
    diagonal = np.eye(len(gradient), dtype=bool)

    def solve(pinned: Array, at: Array, damping: Array | float) -> Array:
        # The relative part keeps the matrix invertible when its entries differ by many orders of magnitude.
        damped = jnp.where(diagonal, hessian * (1 + 1e-10) + damping, hessian)
        root = lax.linalg.cholesky(jnp.where(pinned | pinned[:, None], diagonal, damped), symmetrize_input=False)
        solution = jnp.where(pinned, 0.0, gradient - hessian @ at)[:, None]
        for transposed in (False, True):
            solution = lax.linalg.triangular_solve(root, solution, left_side=True, lower=True, transpose_a=transposed)
        return solution[:, 0] + at

    pinned, nowhere = ((down >= 0) & (gradient <= 0)) | ((up <= 0) & (gradient >= 0)), jnp.zeros_like(gradient)
    step = solve(pinned, nowhere, damping)
    step *= _LONGEST_STEP / jnp.maximum(jnp.abs(step).max(), _LONGEST_STEP)
    # Stop the coordinates that would leave the box at its wall, and solve again for the others.
    outside = (step < down) | (step > up)
    again = solve(pinned | outside, jnp.where(outside, jnp.clip(step, down, up), 0.0), damping)
    step = jnp.where(outside.any(), again, step)
    step = jnp.clip(step, jnp.maximum(down, -_LONGEST_STEP), jnp.minimum(up, _LONGEST_STEP))
    return step, gradient @ solve(pinned, nowhere, LEAST_DAMPING) / 2


def _bfgs(hessian: Array, step: Array, change: Array) -> Array:
    """Powell's damped update, which keeps the matrix positive definite."""
    # Rounding can undo that where one direction is flat and another steep, so each update starts with some to spare.
    hessian = hessian + (1e-8 + 1e-12 * jnp.trace(hessian)) * np.eye(len(step))
    expected = hessian @ step
    promised, found = step @ expected, step @ change
    trusted = 0.8 * promised / jnp.maximum(promised - found, jnp.maximum(0.8 * promised, 1e-300))
    change = trusted * change + (1 - trusted) * expected

    def outer(vector: Array) -> Array:
        return vector[:, None] * (vector / jnp.maximum(step @ vector, 1e-100))

    return hessian - outer(expected) + outer(change)

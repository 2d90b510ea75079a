"""95% intervals around an optimum."""

from copy import deepcopy

import numpy as np

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.inference.optimize.ascent import Ascent
from puzzlebox.inference.optimize.objective import Objective
from puzzlebox.inference.optimize.optimiser import Optimum
from puzzlebox.inference.optimize.starts import ROUGH

Z_95 = 1.959963984540054
_WIDEST_QUADRATIC = 0.4  # in the search's coordinates: about a factor of 1.5 either way
_MOST_PROFILE_STEPS = 14


def covariances(hessian: Floats) -> Floats:
    """The inverse of each negative Hessian, in which a direction that is flat or convex has a huge variance."""
    sizes, axes = np.linalg.eigh(hessian)
    return (axes / np.maximum(sizes, 1e-10)[:, None]) @ axes.swapaxes(1, 2)


def likelihood_intervals(objective: Objective, optimum: Optimum) -> tuple[Floats, Floats, Optimum]:
    """Lower and upper ends, and the optima again, which profiling may have improved.

    Each end is where the profile likelihood has dropped by 1.92. Where the likelihood is narrow, clear of the bounds
    and nearly quadratic, its curvature leads straight there. Elsewhere we follow the profile outwards.
    """
    point, units, size = optimum.point, np.arange(len(optimum.point)), optimum.point.shape[1]
    sides = np.array([-1, 1])[:, None, None]
    half, quadratic = np.full((2, *point.shape), 0.5), np.zeros((2, *point.shape), bool)
    if objective.likelihood.model.smooth and size:
        covariance = covariances(objective.hessian_at(point, units))
        spread = np.sqrt(np.einsum("uii->ui", covariance))
        tried = point[:, None] + sides[..., None] * Z_95 * covariance / spread[..., None]
        within = np.clip(tried, objective.low, objective.high)
        owners = np.broadcast_to(units[:, None], half.shape).ravel()
        with np.errstate(invalid="ignore"):
            drop = optimum.log_density[:, None] - objective(within.reshape(-1, size), owners, False).reshape(half.shape)
        root = np.sqrt(2 * np.maximum(np.nan_to_num(drop, posinf=1e6), 1e-6))
        inside = ((point > objective.low) & (point < objective.high)).all(axis=1, keepdims=True)
        quadratic = inside & (tried == within).all(axis=3) & (np.abs(root - Z_95) < 0.2)
        quadratic &= Z_95 * spread < _WIDEST_QUADRATIC
        half = Z_95 * spread * np.where(quadratic, Z_95 / root, 1.0)
    ends = np.clip(point + sides * half, objective.low, objective.high)
    side, unit, entry = np.nonzero(~quadratic & np.isfinite(optimum.log_density)[:, None])
    if len(unit):
        first_step = np.clip(half[side, unit, entry], 0.05, 1.0)
        ends[side, unit, entry], optimum = _profile(objective, optimum, unit, entry, 2 * side - 1, first_step)
    return ends[0], ends[1], optimum


def _profile(
    objective: Objective, optimum: Optimum, unit: Integers, entry: Integers, direction: Integers, distance: Floats
) -> tuple[Floats, Optimum]:
    """Find where the root of the deviance reaches 1.96. It is nearly linear in the distance, so secants suit it."""
    origin, top = optimum.point[unit, entry], optimum.log_density[unit]
    wall = np.where(direction > 0, objective.high[entry], objective.low[entry])
    furthest = np.abs(wall - origin)
    distance, last_inside = np.minimum(distance, furthest), optimum.point[unit]
    inner, outer = np.zeros((2, len(unit))), np.full((2, len(unit)), np.inf)  # each a distance and its root deviance
    best, doubted = deepcopy(optimum), np.zeros(len(unit), bool)
    going = np.flatnonzero(furthest > 0)
    for _ in range(_MOST_PROFILE_STEPS):
        if not len(going):
            break
        held = np.arange(last_inside.shape[1]) == entry[going, None]
        at = (origin + direction * distance)[going, None]
        box = (np.where(held, at, objective.low), np.where(held, at, objective.high))
        found = objective.maximise(last_inside[going], unit[going], ROUGH, box, _Settled(top[going] - Z_95**2 / 2))
        for index in np.flatnonzero(found.log_density > top[going] + 1e-3):
            if found.log_density[index] > best.log_density[owner := unit[going[index]]]:
                best.point[owner], best.log_density[owner] = found.point[index], found.log_density[index]
        root = np.sqrt(2 * np.clip(top[going] - found.log_density, 0, 1e6))
        within = root < Z_95
        last_inside[going[within]] = found.point[within]
        inner[:, going[within]] = distance[going[within]], root[within]
        outer[:, going[~within]] = distance[going[~within]], root[~within]
        # A cliff between two points so close is more likely an ascent that lost the ridge. Try again from nearer.
        cliff = (outer[0] - inner[0] < 0.05 * inner[0]) & (outer[1] - inner[1] > 0.3) & ~doubted
        outer[:, cliff], doubted = np.inf, doubted | cliff
        gap = outer[0, going] - inner[0, going]
        going = going[(np.abs(root - Z_95) > 0.02) & (inner[0, going] < furthest[going]) & (gap > 1e-3)]
        near, far = inner[:, going], outer[:, going]
        with np.errstate(invalid="ignore", divide="ignore"):
            between = near[0] + (far[0] - near[0]) * np.clip((Z_95 - near[1]) / (far[1] - near[1]), 0.05, 0.95)
            beyond = near[0] * np.clip(Z_95 / near[1], 1.1, 3.0)
        distance[going] = np.minimum(np.where(np.isfinite(far[0]), between, beyond), furthest[going])
    return np.where(distance >= furthest, wall, origin + direction * distance), best


class _Settled:
    """Judges ascents that only have to show on which side of a threshold they end, and roughly how far from it."""

    def __init__(self, thresholds: Floats) -> None:
        self.thresholds, self.earlier = thresholds, np.full(len(thresholds), -np.inf)

    def __call__(self, ascents: Ascent, going: Integers, taken: int) -> Flags:
        reached = ascents.log_density[going]
        gained, self.earlier[going] = reached - self.earlier[going], reached
        margin = reached - self.thresholds[going]
        # To be above it is a proof. To be below it may only be a pause, so that needs much more patience.
        return (gained > 0) & (gained < np.where(margin > 0, 0.05 * margin, -1e-4 * margin))

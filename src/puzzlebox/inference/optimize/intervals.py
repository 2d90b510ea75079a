"""95% intervals around an optimum."""

from copy import deepcopy
from typing import Any

import numpy as np

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.inference.optimize.ascent import Ascent
from puzzlebox.inference.optimize.objective import Objective
from puzzlebox.inference.optimize.optimiser import Optimum
from puzzlebox.inference.optimize.starts import ROUGH, throughout

Z_95 = 1.959963984540054
_WIDEST_QUADRATIC = 0.4  # in the search's coordinates: about a factor of 1.5 either way
_TRIED, _OTHER_RIDGES = 16, 2
_MOST_PROFILES, _MOST_PROFILE_STEPS = 3, 14


def covariances(hessian: Floats) -> Floats:
    """The inverse of each negative Hessian, in which a direction that is flat or convex has a huge variance."""
    sizes, axes = np.linalg.eigh(hessian)
    return (axes / np.maximum(sizes, 1e-10)[:, None]) @ axes.swapaxes(1, 2)


class Seen:
    """Points whose likelihood is known. Any that is high enough proves that an interval reaches at least so far."""

    def __init__(self) -> None:
        self.parts: list[tuple[Floats, Integers, Floats]] = []

    def add(self, points: Floats, units: Integers, heights: Floats) -> None:
        """With the unit of each."""
        self.parts.append((points, units, heights))

    def of(self, units: Integers) -> "Seen":
        """For only these units, which are in rising order, numbered anew."""
        (points, owners, heights), other = self._joined(), Seen()
        kept = np.isin(owners, units)
        other.add(points[kept], np.searchsorted(units, owners[kept]), heights[kept])
        return other

    def _joined(self) -> list[Any]:
        return list(map(np.concatenate, zip(*self.parts, strict=True)))

    def furthest(self, optimum: Optimum) -> tuple[Floats, Floats]:
        """Sides x units x entries: the point within the 95% region that lies furthest that way, and its height."""
        points, units, heights = self._joined()
        inside = heights > optimum.log_density[units] - Z_95**2 / 2
        points, heights = (
            np.concatenate([optimum.point, points[inside]]),
            np.append(optimum.log_density, heights[inside]),
        )
        units = np.append(np.arange(len(optimum.point)), units[inside])
        firsts = np.searchsorted(np.sort(units), np.arange(len(optimum.point)))
        picks = np.array([[np.lexsort([sign * along, units])[firsts] for along in points.T] for sign in (1, -1)])
        picks = picks.reshape(2, -1, len(firsts)).swapaxes(1, 2).astype(int)
        return points[picks], heights[picks]


def likelihood_intervals(objective: Objective, optimum: Optimum, seen: Seen) -> tuple[Floats, Floats, Optimum]:
    """Lower and upper ends, and the optima again, which profiling may have improved.

    Each end is where the profile likelihood has dropped by 1.92. Where the likelihood is narrow, clear of the bounds
    and nearly quadratic, its curvature leads straight there. Elsewhere we follow the profile outwards, from the
    furthest point that has been seen. A profile can lose a ridge which another then finds, so that is repeated.
    """
    seen.add(optimum.point, np.arange(len(optimum.point)), optimum.log_density)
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
    best, open_ends = deepcopy(optimum), ~quadratic & np.isfinite(optimum.log_density)[:, None]
    for done in range(_MOST_PROFILES):
        starts, heights = seen.furthest(optimum)
        open_ends |= sides * (np.einsum("suee->sue", starts) - ends) > 0.01
        side, unit, entry = where = np.nonzero(open_ends)
        if not len(unit):
            break
        first_step = np.clip(half[where], 0.05, 1.0)
        ends[where] = _profile(
            objective, optimum, (unit, entry, 2 * side - 1), (starts[where], heights[where]), first_step, seen
        )
        if not done:
            _try_other_ridges(objective, optimum, ends + sides * 0.03, open_ends, seen)
        open_ends[:] = False
    for points, owners, heights in seen.parts:
        for index in np.flatnonzero(heights > best.log_density[owners] + 1e-3):
            if heights[index] > best.log_density[owner := owners[index]]:
                best.point[owner], best.log_density[owner] = points[index], heights[index]
    reached = np.einsum("suee->sue", seen.furthest(optimum)[0])
    return np.minimum(ends[0], reached[0]), np.maximum(ends[1], reached[1]), best


def _try_other_ridges(objective: Objective, optimum: Optimum, beyond: Floats, asked: Flags, seen: Seen) -> None:
    """Just beyond each end, ascend from where the other profiles went and from all over the ranges."""
    side, unit, entry = np.nonzero(asked & (beyond > objective.low) & (beyond < objective.high))
    if not len(unit) or len(objective.entries) < 2:
        return
    size, furthest = len(objective.entries), seen.furthest(optimum)[0]
    held, at = np.arange(size) == entry[:, None], beyond[side, unit, entry][:, None]
    anywhere = np.broadcast_to(throughout(objective, _TRIED), (len(unit), _TRIED, size))
    tried = np.where(held[:, None], at[:, None], np.concatenate([*furthest[:, unit], anywhere], axis=1))
    heights = np.nan_to_num(
        objective(tried.reshape(-1, size), np.repeat(unit, tried.shape[1]), 0), nan=-np.inf
    ).reshape(tried.shape[:2])
    known, starts = furthest[side, unit, entry], []
    for _ in range(_OTHER_RIDGES):
        heights[np.where(held[:, None], 0, np.abs(tried - known[:, None])).max(axis=2) < 1] -= 1e9
        starts.append(known := tried[np.arange(len(unit)), heights.argmax(axis=1)])
    low, high = (np.tile(np.where(held, at, wall), (len(starts), 1)) for wall in (objective.low, objective.high))
    units = np.tile(unit, len(starts))
    found = objective.maximise(
        np.concatenate(starts), units, 1e-2, (low, high), _Settled(optimum.log_density[units] - Z_95**2 / 2, 0.1)
    )
    seen.add(found.point, units, found.log_density)


def _profile(
    objective: Objective,
    optimum: Optimum,
    ends: tuple[Integers, Integers, Integers],
    inside: tuple[Floats, Floats],
    first_step: Floats,
    seen: Seen,
) -> Floats:
    """For each unit, entry and direction, go on from a point inside to where the root of the deviance reaches 1.96.

    That is nearly linear in the distance, so secants suit it.
    """
    (unit, entry, direction), (last_inside, height) = ends, inside
    origin, top = optimum.point[unit, entry], optimum.log_density[unit]
    wall = np.where(direction > 0, objective.high[entry], objective.low[entry])
    furthest, begun = np.abs(wall - origin), np.abs(last_inside[np.arange(len(unit)), entry] - origin)
    distance, doubted = np.minimum(begun + first_step, furthest), np.zeros(len(unit), bool)
    # Each is a distance and its root deviance.
    inner, outer = np.array([begun, np.sqrt(2 * np.maximum(top - height, 0))]), np.full((2, len(unit)), np.inf)
    going = np.flatnonzero(furthest > begun)
    for _ in range(_MOST_PROFILE_STEPS):
        if not len(going):
            break
        held = np.arange(last_inside.shape[1]) == entry[going, None]
        at = (origin + direction * distance)[going, None]
        box = (np.where(held, at, objective.low), np.where(held, at, objective.high))
        found = objective.maximise(last_inside[going], unit[going], ROUGH, box, _Settled(top[going] - Z_95**2 / 2))
        seen.add(found.point, unit[going], found.log_density)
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
    return np.where(distance >= furthest, wall, origin + direction * distance)


class _Settled:
    """Judges ascents that only have to show on which side of a threshold they end, and roughly how far from it."""

    def __init__(self, thresholds: Floats, least_pace: float = 1e-4) -> None:
        self.least_pace = least_pace  # of one that is below, as a share of the way
        self.thresholds, self.earlier = thresholds, np.full(len(thresholds), -np.inf)

    def __call__(self, ascents: Ascent, going: Integers, taken: int) -> Flags:
        reached = ascents.log_density[going]
        gained, self.earlier[going] = reached - self.earlier[going], reached
        margin = reached - self.thresholds[going]
        # To be above it is a proof. To be below it may only be a pause, so that needs much more patience.
        return (gained > 0) & (gained < np.where(margin > 0, 0.05 * margin, -self.least_pace * margin))

"""95% intervals around a summit."""

import numpy as np

from puzzlebox.core.record import Floats, Integers
from puzzlebox.core.replay import MOST_FORWARD_PARAMETERS
from puzzlebox.inference.landscape import Landscape
from puzzlebox.inference.optimiser import Summit

Z_95 = 1.959963984540054
_WIDEST_QUADRATIC = 0.6  # in the search's coordinates: about a factor of 1.8 either way
_MOST_PROFILE_STEPS = 12


def covariances(bend: Floats) -> Floats:
    """The inverse of each curvature, in which a direction that is flat or bends upwards has a huge variance."""
    sizes, axes = np.linalg.eigh(bend)
    return (axes / np.maximum(sizes, 1e-10)[:, None]) @ axes.swapaxes(1, 2)


def likelihood_intervals(landscape: Landscape, summit: Summit) -> tuple[Floats, Floats, Summit]:
    """Lower and upper ends, and the summits again, which profiling may have improved.

    Where the likelihood is narrow and clear of the bounds, its curvature gives the interval. Elsewhere that misleads,
    and we follow the profile likelihood outwards until it has dropped by 1.92.
    """
    point, units = summit.point, np.arange(len(summit.point))
    half = np.full(point.shape, 0.5)
    quadratic = np.zeros(point.shape, bool)
    if landscape.likelihood.model.smooth:
        half = Z_95 * np.sqrt(np.einsum("uii->ui", covariances(landscape.curvature(point, units))))
        inside = ((point > landscape.low) & (point < landscape.high)).all(axis=1, keepdims=True)
        clear = (point - half > landscape.low) & (point + half < landscape.high)
        quadratic = (inside & clear & (half < _WIDEST_QUADRATIC)) | (point.shape[1] > MOST_FORWARD_PARAMETERS)
    ends = np.clip(np.stack([point - half, point + half]), landscape.low, landscape.high)
    side, unit, entry = np.nonzero(np.broadcast_to(~quadratic & np.isfinite(summit.height)[:, None], ends.shape))
    if len(unit):
        first_step = np.clip(half[unit, entry], 0.05, 1.0)
        ends[side, unit, entry], summit = _profile(landscape, summit, unit, entry, 2 * side - 1, first_step)
    return ends[0], ends[1], summit


def _profile(
    landscape: Landscape, summit: Summit, unit: Integers, entry: Integers, direction: Integers, distance: Floats
) -> tuple[Floats, Summit]:
    """Find where the root of the deviance reaches 1.96. It is nearly linear in the distance, so secants suit it."""
    origin, top = summit.point[unit, entry], summit.height[unit]
    wall = np.where(direction > 0, landscape.high[entry], landscape.low[entry])
    furthest = np.abs(wall - origin)
    distance, last_inside = np.minimum(distance, furthest), summit.point[unit]
    inner, outer = np.zeros((2, len(unit))), np.full((2, len(unit)), np.inf)  # each a distance and its root deviance
    best = Summit(*(field.copy() for field in summit))
    going = np.flatnonzero(furthest > 0)
    for _ in range(_MOST_PROFILE_STEPS):
        if not len(going):
            break
        held = np.arange(last_inside.shape[1]) == entry[going, None]
        at = (origin + direction * distance)[going, None]
        box = (np.where(held, at, landscape.low), np.where(held, at, landscape.high))
        found = landscape.ascend(last_inside[going], unit[going], 2e-3, box)
        for index in np.flatnonzero(found.height > top[going] + 1e-3):
            if found.height[index] > best.height[owner := unit[going[index]]]:
                best.point[owner], best.height[owner] = found.point[index], found.height[index]
        root = np.sqrt(2 * np.clip(top[going] - found.height, 0, 1e6))
        within = root < Z_95
        last_inside[going[within]] = found.point[within]
        inner[:, going[within]] = distance[going[within]], root[within]
        outer[:, going[~within]] = distance[going[~within]], root[~within]
        gap = outer[0, going] - inner[0, going]
        going = going[(np.abs(root - Z_95) > 0.02) & (inner[0, going] < furthest[going]) & (gap > 1e-3)]
        near, far = inner[:, going], outer[:, going]
        with np.errstate(invalid="ignore", divide="ignore"):
            between = near[0] + (far[0] - near[0]) * np.clip((Z_95 - near[1]) / (far[1] - near[1]), 0.05, 0.95)
            beyond = near[0] * np.clip(Z_95 / near[1], 1.1, 3.0)
        distance[going] = np.minimum(np.where(np.isfinite(far[0]), between, beyond), furthest[going])
    return np.where(distance >= furthest, wall, origin + direction * distance), best

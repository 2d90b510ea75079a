"""Find each unit's highest point. Learning models have several, and flat corners that a local search takes for one.

So we screen many cheap points, climb from the best that lie apart, hop away from the winner to climb again, and polish.
Nothing is random, and a unit's result does not depend on which others are searched with it.
"""

import numpy as np

from puzzlebox.core.record import Floats, Integers
from puzzlebox.core.replay import MOST_FORWARD_PARAMETERS
from puzzlebox.inference.landscape import Landscape, Posterior
from puzzlebox.inference.optimiser import Summit

ROUGH, FINE = 1e-4, 1e-9  # tolerances, in log-likelihood


def find_summits(landscape: Landscape, effort: float = 1.0) -> Summit:
    """The highest point of every unit. `effort` multiplies the number of starts."""
    size, units = len(landscape.entries), np.arange(len(landscape.likelihood.units))
    if not size:
        nowhere = np.zeros((len(units), 0))
        return Summit(nowhere, landscape(nowhere, units, False)[:, 0], np.ones(len(units), bool))
    starts = _number_of_starts(landscape, effort)
    screened = _scatter(
        landscape, round(effort * min(8 << size, 256) * (1 if landscape.likelihood.model.smooth else 4))
    )
    best = _climb_from_best(landscape, np.broadcast_to(screened, (len(units), *screened.shape)), units, starts)
    if size <= MOST_FORWARD_PARAMETERS and (hopping := units[starts > 3]).size:
        hopped = _climb_from_best(landscape, _hops(landscape, best.point[hopping]), hopping, starts[hopping] // 2)
        higher = hopped.height > best.height[hopping]
        best.point[hopping[higher]] = hopped.point[higher]
    return landscape.ascend(best.point, units, FINE)


def _number_of_starts(landscape: Landscape, effort: float) -> Integers:
    """More for more parameters, and for short units, whose surfaces are rougher and cheaper. A prior smooths them."""
    size = len(landscape.entries)
    shortness = np.clip(np.sqrt(1000 / np.maximum(landscape.likelihood.n_choices, 1)), 0.4, 2.5)
    starts = np.clip(0.75 * size**2 * shortness, 3, 20)
    if size > MOST_FORWARD_PARAMETERS:
        starts = np.full_like(starts, 2)
    elif isinstance(landscape, Posterior) or not landscape.likelihood.model.smooth:
        starts = np.maximum(starts / 3, 3)
    return np.ceil(effort * starts).astype(int)


def _even_points(count: int, size: int) -> Floats:
    """Points spread evenly through the unit cube, by steps in powers of the generalised golden ratio."""
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (size + 1))
    return (0.5 + np.outer(np.arange(count), ratio ** -np.arange(1.0, size + 1))) % 1


def _scatter(landscape: Landscape, count: int) -> Floats:
    """Points drawn from a heavy-tailed version of the default prior, starting with its centre."""
    entries, quantiles = landscape.entries, _even_points(count, len(landscape.entries))
    centre, spread = np.array([[entry.centre, entry.spread] for entry in entries]).T
    reach = np.where([entry.link == "identity" for entry in entries], 0.4, 0.9)
    linked = centre + reach * spread * np.log(quantiles / (1 - quantiles))
    return np.clip(landscape.to_point(landscape.likelihood.space.from_link(linked)), landscape.low, landscape.high)


def _hops(landscape: Landscape, points: Floats) -> Floats:
    """Each point with one or two of its coordinates moved far, often to a bound."""
    size = points.shape[1]
    count = 24 * size
    targets = _scatter(landscape, count)
    if not isinstance(landscape, Posterior):
        share = np.clip(1.3 * _even_points(count, size) - 0.15, 0, 1)
        targets = np.where(landscape.one_sided, landscape.low + share * (landscape.high - landscape.low), targets)
    moved = np.random.default_rng(0).random((count, size)).argsort(axis=1) < 1 + np.arange(count)[:, None] % 3
    hops = np.where(moved, targets, points[:, None])
    return np.where(np.abs(hops - points[:, None]).max(axis=2, keepdims=True) > 1, hops, targets)


def _climb_from_best(landscape: Landscape, candidates: Floats, units: Integers, starts: Integers) -> Summit:
    count, size = candidates.shape[1:]
    heights = landscape(candidates.reshape(-1, size), np.repeat(units, count), False).reshape(len(units), count)
    heights, everyone, picks = np.nan_to_num(heights, nan=-1e300, neginf=-1e300), np.arange(len(units)), []
    for _ in range(starts.max()):
        picks.append(candidates[everyone, heights.argmax(axis=1)])
        # Neighbours of a start lead to the same summit, so they go to the back of the queue.
        near = np.abs(candidates - picks[-1][:, None]).max(axis=2) < 1
        heights = np.where(near, heights - 1e9, heights)
    used = np.arange(starts.max()) < starts[:, None]
    found = landscape.ascend(np.stack(picks, axis=1)[used], np.repeat(units, starts), ROUGH)
    reached = np.full(used.shape, -np.inf)
    reached[used] = found.height
    winners = np.cumsum(starts) - starts + reached.argmax(axis=1)
    return Summit(*(field[winners] for field in found))

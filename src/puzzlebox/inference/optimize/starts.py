"""Find each unit's global optimum.

Learning models have several local ones, and flat corners that a local search takes for one. So we screen many cheap
points and start from the best that lie apart. We also start from all over the ranges and, where the surface may be
rough, from hops away from the winner. Then we polish.
Nothing is random, and a unit's result does not depend on which others are searched with it.
"""

from functools import cache
from pathlib import Path

import numpy as np

from puzzlebox.arrays import Floats, Integers
from puzzlebox.inference.optimize.objective import Objective, Posterior
from puzzlebox.inference.optimize.optimiser import Optimum

ROUGH, FINE = 1e-4, 1e-9  # tolerances, in log-likelihood


def find_optima(objective: Objective) -> Optimum:
    """The highest point of every unit."""
    size, units = len(objective.entries), np.arange(len(objective.likelihood.units))
    if not size:
        nowhere = np.zeros((len(units), 0))
        return Optimum(nowhere, objective(nowhere, units, False)[:, 0], np.ones(len(units), bool))
    starts, smooth = _number_of_starts(objective), objective.likelihood.model.smooth
    count = min(6 << size, 192) * (1 if smooth else 4)
    screened = np.concatenate([_scatter(objective, count), _throughout(objective, count // 2)])
    picks = _best_apart(objective, np.broadcast_to(screened, (len(units), *screened.shape)), units, starts.max())
    best = _highest(objective, picks, units, starts)

    def improve(picks: Floats, units: Integers, starts: Integers) -> None:
        found = _highest(objective, picks, units, starts, best)
        higher = found.log_density > best.log_density[units]
        best.point[units[higher]], best.log_density[units[higher]] = found.point[higher], found.log_density[higher]

    if smooth:
        # A narrow optimum in a far corner looks poor to any screen, and is found only by starting near it. The usual
        # one is a very slow learner that chooses very sharply.
        blind = np.concatenate([_slow_and_sharp(objective)[None], _throughout(objective, 2 * starts.max())])
        improve(np.broadcast_to(blind, (len(units), *blind.shape)), units, 2 * starts - 5)
    if (rough := units[starts > 3]).size:
        hops = _best_apart(objective, _hops(objective, best.point[rough]), rough, starts.max() // 2)
        improve(hops, rough, starts[rough] // 2)
    return objective.maximise(best.point, units, FINE)


def _number_of_starts(objective: Objective) -> Integers:
    """More for more parameters, and for short units, whose surfaces are rougher and cheaper. A prior smooths them."""
    size = len({entry.declared_as for entry in objective.entries})  # the weights of a regression add no optima
    shortness = np.clip(np.sqrt(1000 / np.maximum(objective.likelihood.n_choices, 1)), 0.4, 2.5)
    starts = np.clip(0.75 * size**2 * shortness, 3, 20)
    if isinstance(objective, Posterior) or not objective.likelihood.model.smooth:
        starts = np.maximum(starts / 3, 3)
    return np.ceil(starts).astype(int)


@cache
def _even_points(count: int, size: int) -> Floats:
    """Sobol's points in the unit cube, beginning at its centre.

    Importing SciPy's generator takes longer than most fits, so its first 1,024 points in 24 dimensions are stored.
    """
    stored = np.load(Path(__file__).with_name("sobol.npy"))
    if count < len(stored) and size <= stored.shape[1]:
        return stored[1 : count + 1, :size] / len(stored)
    from scipy.stats.qmc import Sobol

    return Sobol(size, scramble=False).random_base2(int(count).bit_length())[1 : count + 1]


def _scatter(objective: Objective, count: int) -> Floats:
    """Points drawn from a heavy-tailed version of the default prior, starting with its centre."""
    entries, quantiles = objective.entries, _even_points(count, len(objective.entries))
    centre, spread = np.array([[entry.centre, entry.spread] for entry in entries]).T
    reach = np.where([entry.link == "identity" for entry in entries], 0.4, 0.9)
    linked = centre + reach * spread * np.log(quantiles / (1 - quantiles))
    return np.clip(objective.to_point(objective.likelihood.space.from_link(linked)), objective.low, objective.high)


def _throughout(objective: Objective, count: int) -> Floats:
    """Points spread over the whole range of every bounded parameter, with some on the bounds."""
    return _within_ranges(objective, np.clip(1.3 * _even_points(count, len(objective.entries)) - 0.15, 0, 1))


def _slow_and_sharp(objective: Objective) -> Floats:
    shares = [0.04 if entry.link == "logit" else 0.8 if entry.link == "log" else 0.5 for entry in objective.entries]
    return _within_ranges(objective, np.array([shares]))[0]


def _within_ranges(objective: Objective, shares: Floats) -> Floats:
    """Points so far through each range, as the likelihood's own coordinates measure it."""
    box = Objective(objective.likelihood)
    shares = np.clip(shares, 0.01, 0.99) if isinstance(objective, Posterior) else shares  # no link reaches a bound
    points = objective.to_point(box.to_values(box.low + shares * (box.high - box.low)))
    return np.where(box.one_sided, points, _scatter(objective, len(shares)))


def _hops(objective: Objective, points: Floats) -> Floats:
    """Each point with one or two of its coordinates moved far, often to a bound."""
    size = points.shape[1]
    count = 24 * size
    targets = _throughout(objective, count)
    moved = np.random.default_rng(0).random((count, size)).argsort(axis=1) < 1 + np.arange(count)[:, None] % 3
    hops = np.where(moved, targets, points[:, None])
    return np.where(np.abs(hops - points[:, None]).max(axis=2, keepdims=True) > 1, hops, targets)


def _best_apart(objective: Objective, candidates: Floats, units: Integers, wanted: int) -> Floats:
    count, size = candidates.shape[1:]
    log_densities = objective(candidates.reshape(-1, size), np.repeat(units, count), False).reshape(len(units), count)
    log_densities, everyone, picks = np.nan_to_num(log_densities, nan=-1e300, neginf=-1e300), np.arange(len(units)), []
    for _ in range(wanted):
        picks.append(candidates[everyone, log_densities.argmax(axis=1)])
        # Neighbours of a start lead to the same optimum, so they go to the back of the queue.
        near = np.abs(candidates - picks[-1][:, None]).max(axis=2) < 1
        log_densities = np.where(near, log_densities - 1e9, log_densities)
    return np.stack(picks, axis=1)


def _highest(
    objective: Objective, picks: Floats, units: Integers, starts: Integers, known: Optimum | None = None
) -> Optimum:
    """Ascend from the first `starts` of each unit's picks, and keep its highest optimum."""
    used = np.arange(picks.shape[1]) < starts[:, None]
    found = objective.maximise(picks[used], np.repeat(units, starts), ROUGH, known=known)
    reached = np.full(used.shape, -np.inf)
    reached[used] = found.log_density
    winners = np.cumsum(starts) - starts + reached.argmax(axis=1)
    return Optimum(*(field[winners] for field in found))

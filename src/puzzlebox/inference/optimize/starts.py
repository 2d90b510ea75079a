"""Find each unit's global optimum.

Learning models have several local ones, and flat corners that a local search takes for one. So we screen many cheap
points, and start from the best that lie apart and from all over the ranges. Where those ascents end on rival optima,
we start from many more, and from hops away from the winner for as long as that pays. Then we polish.
Nothing is random, and a unit's result does not depend on which others are searched with it.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.effects.shifting import shifts_of
from puzzlebox.inference.optimize.ascent import Ascent
from puzzlebox.inference.optimize.labels import closest_to_typical
from puzzlebox.inference.optimize.objective import Objective, Posterior
from puzzlebox.inference.optimize.optimiser import Optimum

ROUGH, FINE = 1e-4, 1e-9  # tolerances, in log-likelihood

_SAME_HEIGHT, _RIVAL_HEIGHT = 0.01, 5.0  # below the best
_SAME_PLACE = 0.1  # a maximum over values makes kinks, and so optima that lie close together
_STEPS_TO_SHOW_PACE, _STEPS_TO_CATCH_UP, _MOST_ROUGH_STEPS = 9, 100, 90
_MOST_ROUNDS = 3
_LONG_UNIT, _MANY_PARAMETERS = 2000, 12


class _Starts(NamedTuple):
    """Points, and the unit that each is for."""

    points: Floats
    units: Integers

    @classmethod
    def among(cls, points: Floats, units: Integers, stop: Integers, first: Integers | int = 0) -> "_Starts":
        """Each unit's range of some points, which are its own or the same for all."""
        points = np.broadcast_to(points, (len(units), *points.shape[-2:]))
        places = np.arange(points.shape[1])[:, None]
        used = ((first <= places) & (places < stop)).T
        return cls(points[used], units[np.nonzero(used)[0]])


# Is told of points that a search has ended on, with their units and heights.
Witness = Callable[[Floats, Integers, Floats], None]


def find_optima(objective: Objective, witness: Witness | None = None) -> Optimum:
    """The highest point of every unit."""
    size, units = len(objective.entries), np.arange(len(objective.likelihood.units))
    if not size:
        nowhere = np.zeros((len(units), 0))
        return Optimum(nowhere, objective(nowhere, units, False)[:, 0], np.ones(len(units), bool))
    effort, smooth = _effort(objective), objective.likelihood.model.smooth
    picked, few, many = (np.ceil(share * effort).astype(int) for share in ((0.75, 0.5, 2) if smooth else (1, 0, 0)))
    count = min(6 << size, 192, 6 << _kinds(objective) + 1) * (1 if smooth else 4)
    screened = np.concatenate([_scatter(objective, count), throughout(objective, count // 2)])
    # A narrow optimum in a far corner looks poor to any screen, and is found only by starting near it. The usual
    # one is a very slow learner that chooses very sharply.
    blind = np.concatenate([_slow_and_sharp(objective)[None], throughout(objective, 2 * effort.max())])
    if objective.likelihood.model.relabellings():  # the typical values are then those of a pooled fit
        pooled = objective.to_point(np.array([[entry.value for entry in objective.entries]]))
        blind = np.concatenate([pooled.clip(objective.low, objective.high), blind])
    search = _Search(objective, witness)
    search.ascend(_best_apart(objective, screened, units, picked), _Starts.among(blind, units, few))
    rough = units[(search.runner_up > search.heights - _RIVAL_HEIGHT) & (smooth | (effort > 3))]
    further = [_Starts.among(blind, rough, many[rough], few[rough])]
    for _ in range(_MOST_ROUNDS):
        if len(rough):
            before = search.heights[rough]
            search.ascend(
                _best_apart(objective, _hops(objective, search.points[rough]), rough, picked[rough]), *further
            )
            rough, further = rough[search.heights[rough] > before + _SAME_HEIGHT], []
    return objective.maximise(search.points, units, FINE)


def optima_near(objective: Objective, values: Floats) -> Optimum:
    """The higher of two ascents for each unit: from these values, drawn in from any bound, and from typical ones.

    With many parameters and long units the second takes far longer than the first, and is left out.
    """
    space, units = objective.likelihood.space, np.arange(len(values))
    centre, spread = np.array([[entry.centre, entry.spread] for entry in objective.entries]).T
    inside = space.from_link(np.clip(space.to_link(values), centre - 3 * spread, centre + 3 * spread))
    search = _Search(objective, None)
    typical = units[(objective.likelihood.n_choices < _LONG_UNIT) | (len(centre) <= _MANY_PARAMETERS)]
    search.ascend(_Starts(objective.to_point(inside), units), _Starts(search.points[typical], typical))
    return objective.maximise(search.points, units, FINE)


class _Search:
    """Each unit's highest point so far, and the height of the best other optimum that it has met."""

    def __init__(self, objective: Objective, witness: Witness | None) -> None:
        self.witness = witness
        self.objective, self.points = objective, np.tile(_scatter(objective, 1), (len(objective.likelihood.units), 1))
        self.heights, self.runner_up = np.full((2, len(self.points)), -np.inf)

    def ascend(self, *starts: _Starts) -> None:
        """From all of these at once."""
        points, self.owners = map(np.concatenate, zip(*starts, strict=True))
        self.merged, self.earlier = np.zeros(len(points), bool), np.full(len(points), -np.inf)
        found = self.objective.maximise(points, self.owners, ROUGH, judge=self._hopeless)
        self._lead(found.point, found.log_density)
        self.points = self._labelled(self.points)
        if self.witness:
            self.witness(self._labelled(found.point), self.owners, found.log_density)
        other = ~self.merged & (found.log_density < self.heights[self.owners] - _SAME_HEIGHT)
        np.maximum.at(self.runner_up, self.owners[other], found.log_density[other])

    def _labelled(self, points: Floats) -> Floats:
        objective = self.objective
        if len(objective.likelihood.model.relabellings()) < 2:
            return points
        values = closest_to_typical(objective.likelihood, objective.to_values(points))
        return objective.to_point(values).clip(objective.low, objective.high)

    def _lead(self, points: Floats, heights: Floats) -> None:
        ahead = np.flatnonzero(heights > self.heights[self.owners])
        ahead = ahead[np.argsort(-heights[ahead], kind="stable")]
        units, highest = np.unique(self.owners[ahead], return_index=True)
        self.points[units], self.heights[units] = points[ahead[highest]], heights[ahead[highest]]

    def _hopeless(self, ascents: Ascent, going: Integers, taken: int) -> Flags:
        """Those that have come close to their unit's leader from below, or creep too slowly to catch up with it."""
        self._lead(ascents.point, ascents.log_density)
        owners, reached = self.owners[going], ascents.log_density[going]
        short, apart = self.heights[owners] - reached, np.abs(ascents.point[going] - self.points[owners]).max(axis=1)
        self.merged[going] = (short > 0) & (apart < _SAME_PLACE)
        if taken % _STEPS_TO_SHOW_PACE:
            return self.merged[going]
        pace, self.earlier[going] = (reached - self.earlier[going]) / _STEPS_TO_SHOW_PACE, reached
        return self.merged[going] | (short > _STEPS_TO_CATCH_UP * pace) | (taken >= _MOST_ROUGH_STEPS)


def _effort(objective: Objective) -> Integers:
    """More starts for more parameters, and for short units, whose surfaces are rough. A prior smooths them."""
    size = _kinds(objective)
    shortness = np.clip(np.sqrt(1000 / np.maximum(objective.likelihood.n_choices, 1)), 0.4, 2.5)
    starts = np.clip(0.75 * size**2 * shortness, 3, 20)
    if isinstance(objective, Posterior) or not objective.likelihood.model.smooth:
        starts = np.maximum(starts / 3, 3)
    return np.ceil(starts).astype(int)


def _kinds(objective: Objective) -> int:
    """The number of parameters, without the further weights of a regression and the effects, which add few optima."""
    moved = {shift.name: shift.declared_as for shift in shifts_of(objective.likelihood.model)}
    return len({moved.get(entry.name, entry.declared_as) for entry in objective.entries})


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


def throughout(objective: Objective, count: int) -> Floats:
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
    targets = throughout(objective, count)
    moved = np.random.default_rng(0).random((count, size)).argsort(axis=1) < 1 + np.arange(count)[:, None] % 3
    hops = np.where(moved, targets, points[:, None])
    return np.where(np.abs(hops - points[:, None]).max(axis=2, keepdims=True) > 1, hops, targets)


def _best_apart(objective: Objective, candidates: Floats, units: Integers, wanted: Integers) -> _Starts:
    candidates = np.broadcast_to(candidates, (len(units), *candidates.shape[-2:]))
    count, size = candidates.shape[1:]
    log_densities = objective(candidates.reshape(-1, size), np.repeat(units, count), False).reshape(len(units), count)
    log_densities, everyone, picks = np.nan_to_num(log_densities, nan=-1e300, neginf=-1e300), np.arange(len(units)), []
    by_axis = np.ascontiguousarray(np.moveaxis(candidates, 2, 0))
    for _ in range(wanted.max()):
        picks.append(candidates[everyone, log_densities.argmax(axis=1)])
        # Neighbours of a start lead to the same optimum, so they go to the back of the queue.
        near = (np.abs(by_axis - picks[-1].T[:, :, None]) < 1).all(axis=0)
        log_densities = np.where(near, log_densities - 1e9, log_densities)
    return _Starts.among(np.stack(picks, axis=1), units, wanted)

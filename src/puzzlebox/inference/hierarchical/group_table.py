"""The rows of the group's table, from draws of its parameters."""

import re
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.core.parameter import from_link, to_link
from puzzlebox.core.space import Entry
from puzzlebox.effects.shifting import centre_of, shifts_of
from puzzlebox.inference.hierarchical.population import Effect, Population
from puzzlebox.inference.optimize.objective import Posterior

QUANTILES = (0.5, 0.025, 0.975)


class Row(NamedTuple):
    """A quantity of the group, with its draws."""

    parameter: str
    term: str
    scale: str
    draws: Floats


class _Size(NamedTuple):
    """An effect on the link scale, with the other factors at their reference and the numbers at their mean."""

    draws: Floats
    step: float  # of its predictor, over which a difference in own units is taken
    spreads: list[Row]


def table_of(rows: Sequence[Row]) -> pd.DataFrame:
    """With medians and 95% intervals."""
    cells = [(*row[:3], *np.quantile(row.draws, QUANTILES)) for row in rows]
    return pd.DataFrame(cells, columns=["parameter", "term", "scale", "estimate", "lower", "upper"])


class GroupRows:
    """Iterates over each parameter's mean, spreads and effects, and then over the correlations."""

    def __init__(self, posterior: Posterior, population: Population, coefficients: Floats, vectors: Floats) -> None:
        self.likelihood, self.population, self.vectors = posterior.likelihood, population, vectors
        self.names, self.regressors = posterior.likelihood.space.names, population.regressors
        self.coefficients = coefficients * posterior.unit[:, None]
        self.spreads = self.regressors.covariances.spreads(vectors) * posterior.unit
        self.shifts = [shift for shift in shifts_of(self.likelihood.model) if shift.name in self.names]

    def __iter__(self) -> Iterator[Row]:
        for index, entry in enumerate(self.likelihood.space.free):
            if entry.name not in (shift.name for shift in self.shifts):
                yield from self._of_parameter(index, entry)
        covariances = self.regressors.covariances
        correlations = covariances.correlations(self.vectors)
        for one, other in permutations(covariances.correlated, 2):
            yield Row(
                self.names[one], f"correlation with {self.names[other]}", "link", correlations[..., 0, one, other]
            )

    def _of_parameter(self, index: int, entry: Entry) -> Iterator[Row]:
        yield Row(entry.name, "mean", "own", from_link(self.coefficients[..., index, 0], entry.low, entry.high))
        yield from self._variation(index, entry, "")
        reference, sizes = self._line(index, entry)
        ends = (entry.low, entry.high)
        for shift in (shift for shift in self.shifts if shift.entry == entry.name):
            if ends != (shift.low, shift.high):  # a shift is on the scale of the declared range, whatever the bounds
                reference, ends = to_link(from_link(reference, *ends), shift.low, shift.high), (shift.low, shift.high)
            own, is_level = self.names.index(shift.name), dict(self.likelihood.model.predictors)[shift.predictor]  # type: ignore[attr-defined]
            size, interactions = self._line(own, entry, shift.predictor)
            centred = is_level or len(_parts(shift.predictor)) > 1
            offset = -self.likelihood.space.fixed.get(centre_of(shift.predictor), 0) if centred else 0.0
            step = 1.0 if is_level else 1e-4 / self.likelihood.space.free[own].unit
            reference = reference + offset * size
            sizes[shift.predictor] = _Size(size, step, list(self._variation(own, entry, f" of {shift.predictor}")))
            for effect in self._effects(own):
                name, whole = effect.predictor.name, _interaction(effect, shift.predictor)
                sizes[whole] = interactions[whole]
                if name in sizes:
                    sizes[name] = sizes[name]._replace(draws=sizes[name].draws + offset * sizes[whole].draws)
        for name, each in sorted(sizes.items(), key=lambda item: len(_parts(item[0]))):
            yield Row(entry.name, name, entry.link, each.draws)
            yield Row(entry.name, name, "own", _in_own_units(name, sizes, reference, ends))
            yield from each.spreads

    def _effects(self, index: int) -> list[Effect]:
        return [effect for effect in self.population.effects if effect.parameter == index]

    def _line(self, index: int, entry: Entry, of_rows: str = "") -> tuple[Floats, dict[str, _Size]]:
        """A free number's value at the reference, and its effects between units."""
        reference, sizes = self.coefficients[..., index, 0], {}
        for effect in self._effects(index):
            predictor, name = effect.predictor, _interaction(effect, of_rows)
            size, spreads = self.coefficients[..., index, effect.term] / predictor.unit, []
            # In an interaction numbers are centred already, so its column is 0 at the reference, as a level's is.
            reference = reference - size * (effect.mean if predictor.is_level or len(predictor.term) > 1 else 0.0)
            if effect.varying_term:
                spreads = [
                    Row(
                        entry.name,
                        f"sd of {name}",
                        entry.link,
                        self._pooled(index, effect.varying_term) / predictor.unit,
                    )
                ]
            sizes[name] = _Size(size, 1.0 if predictor.is_level else 1e-4 * predictor.unit, spreads)
        return reference, sizes

    def _by_group(self, index: int, varying_term: int) -> Floats:
        count = len(self.population.groups.categories)
        first = self.regressors.nested + varying_term * count
        return self.spreads[..., first : first + count, index]

    def _pooled(self, index: int, varying_term: int = 0) -> Floats:
        codes = self.population.groups.codes
        return np.sqrt(self._by_group(index, varying_term) ** 2 @ np.bincount(codes) / len(codes))

    def _variation(self, index: int, entry: Entry, of: str) -> Iterator[Row]:
        """Between subjects, in each group of them, and between sessions."""
        yield Row(entry.name, f"sd{of}", entry.link, between := self._pooled(index))
        groups = self.population.groups.categories
        for number, group in enumerate(groups) if len(groups) > 1 else ():
            yield Row(entry.name, f"sd{of} in {group}", entry.link, self._by_group(index, 0)[..., number])
        if self.regressors.nested:
            yield Row(entry.name, f"sd{of} between sessions", entry.link, within := self.spreads[..., 0, index])
            # That subjects differ in an effect of the visit also makes their visits disagree.
            weights = (self.regressors.varying[:, index] ** 2).mean(axis=0)
            unstable = within**2 + sum(weight * self._pooled(index, v) ** 2 for v, weight in enumerate(weights) if v)
            yield Row(entry.name, f"reliability{of}", entry.link, between**2 / (between**2 + unstable))


def _interaction(effect: Effect, of_rows: str) -> str:
    return ":".join(filter(None, (effect.predictor.name, of_rows)[:: 1 if effect.leads else -1]))


def _parts(name: str) -> frozenset[str]:
    """What a column is the product of: itself, unless it is an interaction."""
    return frozenset(re.split(r":(?![^\[]*\])", name))


def _in_own_units(name: str, sizes: dict[str, _Size], reference: Floats, ends: tuple[float, float]) -> Floats:
    """A level's difference from the reference, a number's slope, or an interaction's difference of those."""
    steps = {part: sizes.get(part, sizes[name]).step for part in sorted(_parts(name))}
    difference = np.zeros_like(reference)
    for moved in (set(parts) for count in range(len(steps) + 1) for parts in combinations(steps, count)):
        shifts = (
            each.draws * prod(steps[part] for part in _parts(n)) for n, each in sizes.items() if _parts(n) <= moved
        )
        difference += (-1) ** (len(steps) - len(moved)) * from_link(reference + sum(shifts), *ends)
    return difference / prod(steps.values())

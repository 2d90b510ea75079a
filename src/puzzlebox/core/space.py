"""A model's parameters for one experiment, as a flat list: which are free, over what range, with what prior."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite

import numpy as np
from numpy.typing import ArrayLike

from puzzlebox.arrays import Floats
from puzzlebox.core.agent import Agent
from puzzlebox.core.layout import Layout
from puzzlebox.core.parameter import from_link, from_link_with_slope, link_name, to_link
from puzzlebox.core.rewards import Rewards
from puzzlebox.errors import PuzzleboxError, unknown_name


@dataclass(frozen=True)
class Entry:
    """One number, in its own units."""

    name: str
    declared_as: str  # differs from `name` for the entries of a vector
    meaning: str
    low: float
    high: float
    search: tuple[float, float]  # the range, cut short where it has no bound
    unit: float
    value: float  # where it is fixed, or else typical
    centre: float  # of the prior, on the link scale
    spread: float
    free: bool
    applies: bool
    prior: str = ""  # a named distribution in own units, in place of the normal on the link scale

    @property
    def link(self) -> str:
        """The name of its link scale."""
        return link_name(self.low, self.high)


@dataclass(frozen=True)
class Space:
    """All the entries that a model runs with. Arrays of values have the free ones as their last axis."""

    entries: tuple[Entry, ...]

    @classmethod
    def of(cls, model: type[Agent], layout: Layout, rewards: Rewards) -> "Space":
        """The model's defaults for this experiment, which it may refuse."""
        agent, entries, rewards = model(layout), [], replace(rewards, options=len(layout.options))
        for each in agent.with_held_models():
            each.check()
        for name, parameter in model.declared().items():
            unit, typical = parameter.unit_size(rewards), parameter.typical_value(rewards)
            low, high, reach = parameter.low * unit, parameter.high * unit, parameter.limit * unit
            near = typical if callable(parameter.typical) else 0  # a baseline is sought around the neutral reward
            search = (
                low if isfinite(low) else min(high, near) - reach,
                high if isfinite(high) else max(low, near) + reach,
            )
            spread = parameter.spread * (1 if isfinite(low) or isfinite(high) else unit)
            centre = _centre(typical, low, high, unit)
            applies = parameter.applies is None or parameter.applies(agent)
            free = applies and not parameter.fixed
            entry = Entry(
                name, name, parameter.meaning, low, high, search, unit, typical, centre, spread, free, applies
            )
            names = (
                [f"{name}_{label}" if label else name for label in parameter.labels(agent)]
                if parameter.labels
                else [name]
            )
            entries += [replace(entry, name=each) for each in names]
        return cls(tuple(entries))

    @cached_property
    def free(self) -> list[Entry]:
        """The entries to be estimated."""
        return [entry for entry in self.entries if entry.free]

    @property
    def names(self) -> list[str]:
        """The names of the free entries."""
        return [entry.name for entry in self.free]

    @property
    def fixed(self) -> dict[str, float]:
        """The values of the fixed entries that matter in this experiment."""
        return {entry.name: entry.value for entry in self.entries if entry.applies and not entry.free}

    @cached_property
    def free_positions(self) -> tuple[int, ...]:
        """Where the free entries stand among all."""
        return tuple(position for position, entry in enumerate(self.entries) if entry.free)

    @cached_property
    def defaults(self) -> Floats:
        """The fixed or typical value of every entry."""
        return np.array([entry.value for entry in self.entries], float)

    @cached_property
    def probes(self) -> Floats:
        """Three rows of plausible values for all entries, far apart, with which to see whether an entry matters."""
        rows = [[from_link(e.centre + z * e.spread, e.low, e.high) for e in self.entries] for z in (0, 1.1, -1.3)]
        return np.array(rows, float)

    def knows(self, name: str) -> bool:
        """Whether a name stands for any entry."""
        return any(entry.applies and name in (entry.name, entry.declared_as) for entry in self.entries)

    def positions(self, name: str) -> list[int]:
        """The entries that a name stands for: one, or all of a vector."""
        if not self.knows(name):
            raise unknown_name("parameter", name, (entry.name for entry in self.entries if entry.applies))
        return [position for position, entry in enumerate(self.entries) if name in (entry.name, entry.declared_as)]

    def changed(
        self,
        fix: Mapping[str, float] | None = None,
        free: Sequence[str] | None = None,
        bounds: Mapping[str, tuple[float, float]] | None = None,
        prior: Mapping[str, str] | None = None,
    ) -> "Space":
        """With some parameters fixed, freed, or given another range or prior."""
        entries = list(self.entries)
        free = [free] if isinstance(free, str) else free or ()
        if both := set(fix or ()) & set(free):
            raise PuzzleboxError(f"{both.pop()} is both fixed and freed.")
        for name, ends in (bounds or {}).items():
            for position in self.positions(name):
                entries[position] = _bounded(entries[position], ends)
        for name, text in (prior or {}).items():
            for position in self.positions(name):
                entries[position] = _with_prior(entries[position], text)
        for name in free:
            for position in self.positions(name):
                entries[position] = replace(entries[position], free=True)
        for name, value in (fix or {}).items():
            for position in self.positions(name):
                entry = entries[position]
                entries[position] = replace(entry, free=False, value=_one_number(entry, value))
        for name in (*(bounds or ()), *(prior or ())):
            if name not in (fix or ()) and not any(entries[position].free for position in self.positions(name)):
                raise PuzzleboxError(f"{name} is fixed, so a range or a prior would do nothing. Add --free {name}.")
        return Space(tuple(entries))

    def complete(self, free_values: Floats) -> Floats:
        """Values for all entries, from those of the free ones."""
        values = np.empty((*free_values.shape[:-1], len(self.entries)))
        values[...] = self.defaults
        values[..., self.free_positions] = free_values
        return values

    def assign(self, given: Mapping[str, ArrayLike], count: int) -> Floats:
        """Values for all entries in `count` rows: one number or `count` for each name given, and else the default."""
        values = np.tile(self.defaults, (count, 1))
        for name, value in given.items():
            for position in self.positions(name):
                numbers = _checked(self.entries[position], value)
                if numbers.shape not in ((), (count,)):
                    raise PuzzleboxError(f"{name} needs one value, or {count}, but has {numbers.size}.")
                values[:, position] = numbers
        return values

    def from_link(self, linked: Floats) -> Floats:
        """The free values from the link scale."""
        return self.from_link_with_slopes(linked)[0]

    def from_link_with_slopes(self, linked: Floats) -> tuple[Floats, Floats]:
        """And their derivatives on that scale."""
        return from_link_with_slope(linked, *self.ranges)

    @cached_property
    def ranges(self) -> Floats:
        """The low bounds of the free entries, and the high ones."""
        return np.array([[entry.low, entry.high] for entry in self.free], float).reshape(-1, 2).T

    def to_link(self, values: Floats) -> Floats:
        """The free values on the link scale."""
        columns = [to_link(values[..., index], entry.low, entry.high) for index, entry in enumerate(self.free)]
        return np.stack(columns, axis=-1) if columns else values


# Each with the SciPy distribution that it stands for, and the names of its two numbers there.
PRIORS = {
    "beta": ("beta", "a", "b"),
    "gamma": ("gamma", "a", "scale"),
    "normal": ("norm", "loc", "scale"),
    "link-normal": ("", "", ""),
}


def parse_prior(text: str) -> tuple[str, float, float]:
    """The family and the two numbers of a prior such as `beta(1.1, 1.1)`."""
    number = r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*"
    if not (match := re.fullmatch(rf"\s*([\w-]+)\({number},{number}\)\s*", str(text).lower())):
        raise PuzzleboxError(f"Cannot read the prior {text!r}. Write it like beta(1.1, 1.1) or gamma(1.2, 5).")
    family, first, second = match[1], float(match[2]), float(match[3])
    if family not in PRIORS:
        raise unknown_name("prior", family, PRIORS)
    if second <= 0 or (first <= 0 and family in ("beta", "gamma")):
        raise PuzzleboxError(f"The prior {text!r} needs positive shapes and scales.")
    return family, first, second


def _with_prior(entry: Entry, text: str) -> Entry:
    family, first, second = parse_prior(text)
    if family == "link-normal" or (family == "normal" and entry.link == "identity"):
        centre = _centre(_one_number(entry, first), entry.low, entry.high, entry.unit)
        return replace(entry, centre=centre, spread=second)
    if (family != "normal" and entry.low < 0) or (family == "beta" and entry.high > 1):
        raise PuzzleboxError(f"The prior {text} does not cover {entry.name}'s range, {entry.low:g} to {entry.high:g}.")
    return replace(entry, prior=text)


def _bounded(entry: Entry, ends: tuple[float, float]) -> Entry:
    low, high = map(float, _checked(entry, ends)) if np.shape(ends) == (2,) else (np.nan, np.nan)
    if not low < high:
        raise PuzzleboxError(f"The range of {entry.name} must be two rising numbers, not {ends!r}.")
    centre = _centre(entry.value, low, high, entry.unit) if low < entry.value < high else 0.0
    return replace(entry, low=low, high=high, search=(low, high), centre=centre, spread=1.5)


def _centre(typical: float, low: float, high: float, unit: float) -> float:
    """The link of a typical value, moved inside if it lies on a bound, as a discount of 1 does."""
    margin = 0.1 * (high - low if isfinite(high - low) else unit)
    return float(to_link(low + margin if typical <= low else high - margin if typical >= high else typical, low, high))


def _one_number(entry: Entry, value: ArrayLike) -> float:
    if np.ndim(value):
        raise PuzzleboxError(f"{entry.name} needs one number, such as 0.5, not {value!r}.")
    return float(_checked(entry, value))


def _checked(entry: Entry, value: ArrayLike) -> Floats:
    try:
        numbers = np.asarray(value, float)
    except (TypeError, ValueError):
        raise PuzzleboxError(f"{entry.name} must be a number, not {value!r}.") from None
    if (outside := ~((entry.low <= numbers) & (numbers <= entry.high) & np.isfinite(numbers))).any():
        wrong = numbers[outside].flat[0]
        demand = f"lie between {entry.low:g} and {entry.high:g}" if isfinite(wrong) else "be a finite number"
        raise PuzzleboxError(f"{entry.name} must {demand}, but is {wrong:g}.")
    return numbers

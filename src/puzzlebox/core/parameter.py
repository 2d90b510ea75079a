"""A parameter's range, default prior and meaning, declared once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf, isfinite
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
from jax import Array

from puzzlebox.core.rewards import Rewards

Unit = Literal["", "reward", "1/reward", "column/reward"]


class Traits(TypedDict, total=False):
    """The keywords that the shorthands below pass on to `Parameter`."""

    spread: float
    limit: float
    unit: Unit
    fixed: bool
    labels: Callable[[Any], Sequence[str]] | None
    applies: Callable[[Any], bool] | None


@dataclass(frozen=True)
class Parameter:
    """Declare one as a class attribute of a model. In the model's methods the attribute is its present value.

    The range sets the link scale: logit between two bounds, log beyond one, and the identity with none. The default
    prior is normal on that scale, centred on `typical` with standard deviation `spread`.
    """

    meaning: str = ""
    low: float = -inf
    high: float = inf
    typical: float | Callable[[Rewards], float] | None = None  # also its value when fixed, or left out of a simulation
    spread: float = 1.5
    limit: float = 100.0  # how far maximum likelihood searches on a side that has no bound
    unit: Unit = ""  # the numbers above are for rewards of size 1, and scale with them
    column: str = ""  # one of the model's columns, whose values then take the place of rewards in `unit` and `typical`
    fixed: bool = False  # held at `typical` unless freed
    labels: Callable[[Any], Sequence[str]] | None = None  # makes it a vector, `<name>_<label>`; given the model
    applies: Callable[[Any], bool] | None = None  # given the model; where false it is held at `typical`, unreported

    @overload
    def __get__(self, model: None, owner: type) -> "Parameter": ...
    @overload
    def __get__(self, model: object, owner: type) -> Array: ...
    def __get__(self, model: object, owner: type) -> Any:
        # A running model has the value in its own dictionary, which takes precedence.
        return self

    def unit_size(self, rewards: Rewards) -> float:
        """What 1 in the declaration comes to with these rewards."""
        scale = rewards.or_column(self.column).scale
        return {"": 1.0, "reward": scale, "1/reward": 1 / scale, "column/reward": scale / rewards.scale}[self.unit]

    def typical_value(self, rewards: Rewards) -> float:
        """The default value in the parameter's own units."""
        if callable(self.typical):
            return self.typical(rewards.or_column(self.column))
        if self.typical is not None:
            return self.typical * self.unit_size(rewards)
        return float(from_link(0.0, self.low, self.high)) * self.unit_size(rewards)

    def but(self, **changes: Any) -> "Parameter":
        """A copy with some fields changed."""
        return replace(self, **changes)

    def held_as(self, holder: str) -> "Parameter":
        """As seen by a model that holds this parameter's own in the attribute `holder`."""
        labels, applies = self.labels, self.applies
        return self.but(
            labels=labels and (lambda model: labels(getattr(model, holder))),
            applies=applies and (lambda model: applies(getattr(model, holder))),
        )


def from_link(linked: Any, low: float, high: float) -> Any:
    """From the link scale to own units."""
    return from_link_with_slope(linked, low, high)[0][()]


def from_link_with_slope(linked: Any, low: Any, high: Any, xp: Any = np) -> tuple[Any, Any]:
    """And the derivative. The ranges may be arrays, and `xp` may be `jax.numpy`."""
    below, above = xp.isfinite(low), xp.isfinite(high)
    low, high, sign = xp.where(below, low, 0.0), xp.where(above, high, 0.0), xp.where(above, -1.0, 1.0 * below)
    with np.errstate(all="ignore"):
        distance = xp.exp(sign * linked)  # from a single bound; between two, the odds of the lower
        share = 1 / (1 + distance)
        between, beyond = low + (high - low) * share, low + high + sign * distance
        slope = xp.where(below & above, (high - low) * share / (1 + 1 / distance), distance)
    return xp.where(below & above, between, xp.where(below | above, beyond, linked)), slope


def to_link(value: Any, low: float, high: float) -> Any:
    """From own units to the link scale."""
    with np.errstate(divide="ignore"):
        if isfinite(low) and isfinite(high):
            return np.log(value - low) - np.log(high - value)
        if isfinite(low):
            return np.log(value - low)
        return -np.log(high - value) if isfinite(high) else value


def link_name(low: float, high: float) -> str:
    """What the link scale of a range is called."""
    return ("identity", "log", "logit")[isfinite(low) + isfinite(high)]


def rate(meaning: str, typical: float = 0.3, **others: Unpack[Traits]) -> Parameter:
    """A parameter between 0 and 1."""
    return Parameter(meaning, 0.0, 1.0, typical, **others)


def sensitivity(meaning: str, typical: float = 4.0, **others: Unpack[Traits]) -> Parameter:
    """A positive parameter that multiplies rewards, such as an inverse temperature."""
    return Parameter(meaning, 0.0, inf, typical, unit="1/reward").but(**others)


def pull(meaning: str, **others: Unpack[Traits]) -> Parameter:
    """A parameter of either sign that is added to the log odds of a choice."""
    return Parameter(meaning, typical=0.0, limit=20.0).but(**others)


def baseline(meaning: str, **others: Unpack[Traits]) -> Parameter:
    """A value in units of reward, fixed unless freed: at 0, or at the mean reward where they seldom reach 0."""
    return Parameter(meaning, typical=_neutral, limit=20.0, unit="reward", fixed=True).but(**others)


def _neutral(rewards: Rewards) -> float:
    return rewards.neutral

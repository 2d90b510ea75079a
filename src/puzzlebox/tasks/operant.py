"""Schedules of reinforcement in continuous time: intervals and ratios, on one lever or several."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.arrays import Floats
from puzzlebox.core import Layout, Noise, Outcome
from puzzlebox.core.chamber import Chamber, Moment
from puzzlebox.data.events import SINGLE_OPTION
from puzzlebox.tasks.bandits import option_labels, require


class Timers(NamedTuple):
    """The state of the schedules."""

    baited_at: Array  # when each option's interval is up
    responses_left: Array  # until each option's ratio is met
    changes: Array  # when the intervals change in this session, and then infinity
    block: Array  # how many changes are past


@dataclass(frozen=True)
class Schedules(Chamber):
    """An option pays once its interval is up and its ratio is met, and holds that one reward until it is collected.

    A response collects it. With a `response_rate` of 0, being there does, as when a lever is held down.
    """

    changeover_delay: float = 0.0  # nothing is paid for this long after an arrival; the schedules run on

    variable: ClassVar[bool] = True  # exponential intervals and geometric ratios, or else fixed ones

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.changeover_delay < np.inf, f"changeover_delay cannot be {self.changeover_delay} seconds.")
        intervals, ratios = self.requirements()
        require(ratios >= 1, f"A ratio is a number of responses, at least 1, not {ratios.min():g}.")
        require(
            self.response_rate > 0 or intervals.all(), f"{self.name} counts responses, so response_rate cannot be 0."
        )

    def requirements(self) -> tuple[Floats, Floats]:
        """The mean seconds (blocks x options) and the mean responses (options) that a reward takes."""
        raise NotImplementedError

    def change_times(self, noise: Noise) -> Array:
        """When each block after the first begins."""
        return jnp.zeros(0)

    @property
    def layout(self) -> Layout:
        count = len(self.requirements()[1])
        return Layout(option_labels(count) if count > 1 else (SINGLE_OPTION,))

    def start(self, noise: Noise) -> Timers:
        block = jnp.zeros((), jnp.int32)
        return Timers(*self._drawn(block, noise), jnp.append(self.change_times(noise), jnp.inf), block)

    def next_event(self, world: Timers, now: Moment) -> Array:
        change = _pick(world.changes, world.block)
        if self.response_rate:
            return change
        payable = jnp.maximum(world.baited_at, now.arrival + self.changeover_delay)
        return jnp.minimum(change, jnp.where(now.location > 0, payable, jnp.inf).min())

    def step(self, world: Timers, now: Moment, noise: Noise) -> tuple[Timers, Outcome]:
        changing = now.time >= _pick(world.changes, world.block)
        block, baited = world.block + changing, world.baited_at <= now.time
        collects = (now.location > 0) & (now.responds if self.response_rate else True)
        left = world.responses_left - collects
        paid = collects & baited & (left <= 0) & (now.time >= now.arrival + self.changeover_delay)
        interval, ratio = self._drawn(block, noise)
        # An exponential interval has no memory, so one that is running at a change can be drawn afresh.
        baited_at = jnp.where(paid | (changing & ~baited), now.time + interval, world.baited_at)
        timers = Timers(baited_at, jnp.where(paid, ratio, left), world.changes, block)
        intervals = self.requirements()[0]
        columns = {"schedule_block": block + 1} | ({"rate": _pick(1 / intervals, block)} if intervals.all() else {})
        return timers, Outcome(paid.sum().astype(float), columns=columns)

    def steady_payoffs(self, latencies: Floats) -> Floats:
        intervals, ratios = self.requirements()
        with np.errstate(divide="ignore"):
            pace = latencies / intervals[0, :, None]  # infinite where there is no interval
            return (-np.expm1(-pace) if self.variable else 1 / np.maximum(np.ceil(1 / pace), 1)) / ratios[:, None]

    def _drawn(self, block: Array, noise: Noise) -> tuple[Array, Array]:
        """The seconds and the responses that each option's next reward would take."""
        intervals, ratios = self.requirements()
        interval, ratio = _pick(intervals, block), jnp.asarray(ratios)
        if self.variable and intervals.any():
            interval *= noise.exponential(len(ratios))
        if self.variable and (ratios > 1).any():
            ratio = jnp.ceil(noise.exponential(len(ratios)) / -jnp.log1p(-1 / ratio))
        return interval, ratio


def _pick(rows: Array | Floats, index: Array) -> Array:
    chosen = (jnp.arange(len(rows)) == index).reshape(-1, *[1] * (rows.ndim - 1))
    return jnp.where(chosen, rows, 0.0).sum(axis=0)


def _require_intervals(intervals: float | Floats) -> None:
    require(np.greater(intervals, 0), f"An interval must be above 0 seconds, not {np.min(intervals):g}.")


@dataclass(frozen=True)
class ConcurrentIntervals(Schedules, name="concurrent-vi"):
    """Variable-interval schedules side by side: each option is baited at random, on average once in its interval.

    At each of the times in `changes`, give or take up to `jitter` seconds, the intervals change without a signal: to
    the next set in `later_intervals`, or else by swapping places.
    """

    intervals: tuple[float, ...] = (8.55, 25.64)
    changes: tuple[float, ...] = ()
    later_intervals: tuple[tuple[float, ...], ...] = ()
    jitter: float = 0.0

    def __post_init__(self) -> None:
        require(len(self.intervals) >= 2, f"{self.name} needs at least two intervals.")
        require(
            [np.shape(later) for later in self.later_intervals] in ([], [(len(self.intervals),)] * len(self.changes)),
            "later_intervals needs one set of intervals for each change, as in changes=(1800,), "
            "later_intervals=((60, 10),).",
        )
        edges = np.add.outer(self.changes, [-self.jitter, self.jitter]).ravel()
        _require_intervals(self.requirements()[0])
        super().__post_init__()
        require(
            self.jitter >= 0 and (np.diff([0, *edges, self.duration])[::2] > 0).all(),
            f"changes must be rising times within the session's {self.duration:g} s, and jitter must keep them so.",
        )

    def requirements(self) -> tuple[Floats, Floats]:
        swapped = [np.roll(self.intervals, turn + 1) for turn in range(len(self.changes))]
        return np.array([self.intervals, *(self.later_intervals or swapped)], float), np.ones(len(self.intervals))

    def change_times(self, noise: Noise) -> Array:
        if not self.changes:
            return super().change_times(noise)
        return jnp.array(self.changes, float) + self.jitter * (2 * noise.uniform(len(self.changes)) - 1)


@dataclass(frozen=True)
class ConcurrentRatios(Schedules, name="concurrent-vr"):
    """Variable-ratio schedules side by side: each response pays with a probability of one in its option's ratio."""

    response_rate: float = 1.0
    ratios: tuple[float, ...] = (5.0, 15.0)

    def __post_init__(self) -> None:
        require(len(self.ratios) >= 2, f"{self.name} needs at least two ratios.")
        super().__post_init__()

    def requirements(self) -> tuple[Floats, Floats]:
        return np.zeros((1, len(self.ratios))), np.array(self.ratios, float)


@dataclass(frozen=True)
class IntervalAgainstRatio(Schedules, name="concurrent-vi-vr"):
    """A variable interval on the first option and a variable ratio on the second. Here matching does not earn most."""

    response_rate: float = 1.0
    interval: float = 15.0
    ratio: float = 8.0

    def __post_init__(self) -> None:
        _require_intervals(self.interval)
        super().__post_init__()

    def requirements(self) -> tuple[Floats, Floats]:
        return np.array([[self.interval, 0.0]]), np.array([1.0, self.ratio])


@dataclass(frozen=True)
class VariableInterval(Schedules, name="variable-interval"):
    """One lever, which pays the first response after an exponential interval since the last reward."""

    response_rate: float = 1.0
    interval: float = 30.0

    def __post_init__(self) -> None:
        _require_intervals(self.interval)
        super().__post_init__()

    def requirements(self) -> tuple[Floats, Floats]:
        return np.array([[self.interval]], float), np.ones(1)


@dataclass(frozen=True)
class FixedInterval(VariableInterval, name="fixed-interval"):
    """One lever, which pays the first response once `interval` seconds have passed since the last reward."""

    variable = False


@dataclass(frozen=True)
class VariableRatio(Schedules, name="variable-ratio"):
    """One lever, on which each response pays with a probability of one in `ratio`."""

    response_rate: float = 1.0
    ratio: float = 10.0

    def requirements(self) -> tuple[Floats, Floats]:
        return np.zeros((1, 1)), np.array([self.ratio], float)


@dataclass(frozen=True)
class FixedRatio(VariableRatio, name="fixed-ratio"):
    """One lever, which pays once in every `ratio` responses."""

    variable = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.ratio % 1 == 0, f"A fixed ratio is a whole number of responses, not {self.ratio}.")

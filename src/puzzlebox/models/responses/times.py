"""Parts in which evidence accumulates, so that a model explains each choice together with its time."""

import re
from dataclasses import replace
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.core import (
    Mechanism,
    Model,
    Noise,
    Parameter,
    Rewards,
    Task,
    Trial,
    World,
    pull,
    rate,
    safe_log,
    sensitivity,
)
from puzzlebox.core.agent import Row
from puzzlebox.core.mechanism import Embodied
from puzzlebox.core.model import IMPOSSIBLE
from puzzlebox.core.record import Record
from puzzlebox.core.task import ANSWERED, WorldState
from puzzlebox.data import Events, Trials
from puzzlebox.data.response_times import response_times
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.parts.choosing import Lapse
from puzzlebox.models.responses.accumulators import Wald, Wiener
from puzzlebox.models.responses.latent import noted
from puzzlebox.results import Note

_TEMPERATURE = re.compile(r"\binverse_temperature")
_USUAL_SECONDS, _USUAL_LONGEST = 0.9, 3.0  # the mean and the limit that a simulation's defaults are for
_EVEN_SHARE = 0.75  # of outliers, which are uniform. The others thin out beyond, so that no time is impossible
_LEAST_LOG = -600.0
_MANY_MISSES, _MANY_GUESSES = 0.02, 0.03
_DRIFT_SCALE = sensitivity("how strongly values drive the evidence, in place of `inverse_temperature`", limit=1000.0)


def _mean_of(times: Rewards) -> float:
    return times.neutral or _USUAL_SECONDS


class _Observed(NamedTuple):
    """An accumulation as it is recorded: after a delay, among outliers and lapses, and cut short by any deadline."""

    process: Wiener | Wald
    available: Array
    delay: Array
    outliers: Array
    longest: Array
    lapse: Array | None
    deadline: float
    answered: bool  # whether it is known to have come in time

    def log_density(self, choice: Array, time: Array) -> Array:
        exact, count = self.process.log_density(choice, time - self.delay), self.available.sum()
        density = jnp.exp(jnp.maximum(exact, _LEAST_LOG))
        if self.lapse is not None:
            any_choice = self.process.log_density_of_time(time - self.delay)
            density += self.lapse * (jnp.exp(jnp.maximum(any_choice, _LEAST_LOG)) / count - density)
            exact = jnp.where(self.lapse > 0, any_choice, exact)
        stray = _EVEN_SHARE / (count * self.longest) * jnp.minimum(self.longest / time, 1) ** 4
        too_small = jnp.where(self.outliers > 0, 0.0, jnp.minimum(exact - _LEAST_LOG, 0))
        return jnp.log((1 - self.outliers) * density + self.outliers * stray) + too_small

    def _misses(self) -> tuple[Array, Array]:
        """The probabilities that the process, and that an outlier, is too late."""
        reach = self.deadline / self.longest
        stray = jnp.where(reach < 1, 1 - _EVEN_SHARE * reach, (1 - _EVEN_SHARE) / reach**3)
        return jnp.clip(self.process.survival(self.deadline - self.delay), 0, 1), stray

    def log_probability_of_miss(self) -> Array | None:
        if not self.deadline:
            return None
        late, stray = self._misses()
        return safe_log((1 - self.outliers) * late + self.outliers * stray)

    def draw(self, noise: Noise) -> tuple[Array, Array]:
        in_time = bool(self.deadline) and self.answered
        timely, timely_stray = (1 - each for each in self._misses()) if in_time else (1.0, 1.0)
        choice, time = self.process.draw(noise, self.deadline - self.delay if in_time else None)
        odds = jnp.stack([(1 - self.outliers) * timely + 1e-100, self.outliers * timely_stray])
        strays, share = noise.one_hot(odds)[1] > 0, noise.uniform() * timely_stray
        stray = jnp.where(share < _EVEN_SHARE, share / _EVEN_SHARE, ((1 - _EVEN_SHARE) / (1 - share)) ** (1 / 3))
        time = jnp.where(strays, self.longest * stray, self.delay + time)
        guesses = strays if self.lapse is None else strays | noise.bernoulli(self.lapse)
        choice = jnp.where(guesses | (self.available.sum() == 1), noise.one_hot(1.0 * self.available), choice)
        if not self.deadline or in_time:
            return choice, jnp.minimum(time, self.deadline or jnp.inf)
        return choice * (time <= self.deadline), jnp.where(time <= self.deadline, time, jnp.nan)


class Accumulating(Model):
    """What `diffusion` and `race` share. A subclass says how evidence accumulates."""

    _of_parts = True
    order = 8.5  # within `lapse`, and around all that shapes the preferences
    responses = ("choice", "rt")
    deadline = 0.0  # in seconds, or 0 for none
    boundary_with = ""  # a latent variable
    drift_with = ""

    drift_scale = _DRIFT_SCALE
    boundary = Parameter(
        "how much evidence a decision takes",
        0.05,
        typical=lambda times: 1.55 * _mean_of(times) ** 0.5,
        spread=0.6,
        limit=15.0,
        column="rt",
    )
    non_decision_time = Parameter(
        "the seconds that perceiving and moving take",
        0.0,
        typical=lambda times: 0.4 * _mean_of(times),
        spread=0.8,
        limit=5.0,
        column="rt",
    )
    boundary_power = pull(
        "how the boundary changes with practice: below 0, it narrows", spread=0.1, limit=1.0, fixed=True
    )
    boundary_slope = pull(
        "what a unit of `boundary_with` adds to the boundary's logarithm",
        spread=0.3,
        limit=5.0,
        unit="1/reward",
        applies=lambda model: bool(model.boundary_with),
    )
    drift_slope = pull(
        "the weight of `drift_with`",
        spread=0.5,
        limit=5.0,
        unit="1/reward",
        applies=lambda model: bool(model.drift_with),
    )
    outlier_rate = rate("the share of responses that are guesses at any time", 0.02, fixed=True)
    longest_time = Parameter(
        "the seconds up to which outliers are uniform: nearly the longest recorded",
        0.0,
        typical=lambda times: times.highest if times.neutral else _USUAL_LONGEST,
        column="rt",
        fixed=True,
    )
    embodies: ClassVar[Embodied] = Mechanism(
        "speeding", "boundary_power", "a change in caution with practice", confound=True
    )

    def accumulation(self, trial: Trial, preferences: Array, boundary: Array) -> Wiener | Wald:
        """The process of one trial. The preferences of options that are not on offer are 0."""
        raise NotImplementedError

    def boundary_on(self, trial: Trial) -> Array:
        """This trial's boundary. Override it for a rule of your own."""
        change = self.boundary_power * jnp.log(self.steps_met / 10)
        if self.boundary_with:
            change += jnp.clip(self.boundary_slope * noted(self, self.boundary_with, trial.available), -5, 5)
        return self.boundary * jnp.exp(change)

    def start(self) -> None:
        super().start()
        self.steps_met = jnp.ones(())

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        self.steps_met += 1

    def policy(self, trial: Trial) -> Array:
        within = type(self).__mro__[type(self).__mro__.index(Accumulating) + 1 :]
        has_own = any("policy" in vars(owner) for owner in within if owner is not Model)
        preferences = self._one_each("preferences", super().policy(trial) if has_own else self.preferences(trial))
        preferences = preferences if self._replaced() else self.drift_scale * preferences
        process = self.accumulation(trial, jnp.where(trial.available, preferences, 0.0), self.boundary_on(trial))
        vars(self)["_process"], count = process, trial.available.sum()
        self.note(decision_boundary=process.boundary)
        mixed = (1 - self.outlier_rate) * jnp.where(count > 1, process.probabilities(), 1.0) + self.outlier_rate / count
        return jnp.where(trial.available, safe_log(mixed), IMPOSSIBLE)

    def choice_with_time(self, trial: Trial) -> _Observed:
        return _Observed(
            vars(self)["_process"],
            trial.available,
            self.non_decision_time,
            self.outlier_rate,
            self.longest_time,
            self.lapse if isinstance(self, Lapse) else None,
            self.deadline,
            ANSWERED in self.prompt,
        )

    def check(self) -> None:
        super().check()
        around = type(self).__mro__[: type(self).__mro__.index(Accumulating)]
        for owner in (owner for owner in around if "policy" in vars(owner) and owner is not Lapse):
            raise PuzzleboxError(
                f"{owner.__name__} changes the policy of {self.name}, but not its times. Change `preferences` instead."
            )
        if self.n_options < 2:
            raise PuzzleboxError(f"{self.name} needs at least two options. For a time without a choice, use +rating.")
        if not 0 <= self.deadline < 100 or (self.deadline and self.layout.multistep):
            raise PuzzleboxError("A deadline is in seconds, below 100, and is for trials of one step.")

    @classmethod
    def _replaced(cls) -> dict[str, str]:
        """The learner's inverse temperatures, by their new names."""
        names = (name for name in super().declared() if _TEMPERATURE.match(name))
        return {_TEMPERATURE.sub("drift_scale", name): name for name in names}

    @classmethod
    def declared(cls) -> dict[str, Parameter]:
        found, own = super().declared(), _DRIFT_SCALE
        if not (replaced := cls._replaced()):
            factor = Parameter("what the learner's preferences are multiplied by", 0.0, typical=1.0, fixed=True)
            return found if cls.role == "part" else found | {"drift_scale": factor}
        new = {old: name for name, old in replaced.items()}
        return {
            new.get(name, name): each.but(meaning=own.meaning, limit=own.limit) if name in new else each
            for name, each in found.items()
            if name != "drift_scale"
        }

    def _set_parameters(self, values: Row) -> None:
        super()._set_parameters(
            {**values, **{old: values[new] for new, old in self._replaced().items() if new in values}}
        )

    @classmethod
    def embodied(cls) -> list[Mechanism]:
        def renamed(each: Mechanism) -> Mechanism:
            texts = {
                name: text for name in ("parameter", "absent", "size") if isinstance(text := getattr(each, name), str)
            }
            return replace(each, **{name: _TEMPERATURE.sub("drift_scale", text) for name, text in texts.items()})  # type: ignore[arg-type]

        return list(map(renamed, super().embodied()))

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return False

    @classmethod
    def encode(cls, data: Trials | Events) -> Record:
        record = super().encode(data)
        assert isinstance(data, Trials)
        if not cls.deadline:
            return record
        seconds = response_times(data).seconds
        if np.mean(seconds[data.scored] > 1.05 * cls.deadline) > 0.01:
            raise PuzzleboxError(
                f"Many responses came after the deadline of {cls.deadline:g} s, up to {np.nanmax(seconds):g} s."
            )
        counted = np.logical_and(data.table.get("scored", True), np.logical_not(data.table.get("forced", False)))
        late = (data.choice < 0) & ~(seconds < 0.95 * cls.deadline) & np.asarray(counted)
        late &= True if data.available is None else data.available.sum(axis=1) > 1
        return replace(record, columns=record.columns | {"scored": data.scored | late})

    @classmethod
    def notes_on_data(cls, data: Trials | Events) -> list[str]:
        assert isinstance(data, Trials)
        (seconds, origin), missed = response_times(data), int((data.choice < 0).sum())
        text = f"Response times are from {origin}."
        if lacking := np.isnan(seconds[data.scored]).sum():
            text += f" {lacking:,} choices have none, and count without it."
        doubt = (
            f"{missed:,} trials have no choice, and are left out. If a deadline cut them off, the boundary is too low: "
            f"give its seconds, as in diffusion(deadline={np.ceil(10 * np.nanmax(seconds[data.teaches])) / 10:g})."
        )
        doubts = [Note(doubt, "doubt", "deadline")] * (not cls.deadline and missed > _MANY_MISSES * len(data))
        hasty = np.mean((known := seconds[data.scored & ~np.isnan(seconds)]) < np.median(known) / 4)
        guesses = f"{hasty:.0%} of the times are under a quarter of the median. For guesses, add --free outlier_rate."
        doubts += [Note(guesses, "doubt", "outliers")] * bool(hasty > _MANY_GUESSES)
        return [*super().notes_on_data(data), Note(text, "assumed", "times"), *doubts]


class Diffusion(Accumulating, part="diffusion"):
    """Choice and `rt` come from evidence that drifts between two boundaries, for two options on offer.

        drift = preference of the later option - that of the earlier,    times exp(drift_slope * drift_with)
        width = boundary * (step / 10) ^ boundary_power * exp(boundary_slope * boundary_with)
        rt = non_decision_time + the time from starting_point * width to 0 or to the width, with a noise of 1

    Among the preferences, `drift_scale` takes the place of `inverse_temperature`, and other parts' pulls add to the
    drift. `deadline` is in seconds, and makes a miss count as a decision that took longer.
    """

    starting_point = Parameter(
        "where the evidence starts: above 0.5, nearer to the later option", 0.02, 0.98, 0.5, spread=0.5, fixed=True
    )
    embodies = Mechanism("starting-bias", "starting_point", "a head start for one option", absent=0.5, confound=True)

    def accumulation(self, trial: Trial, preferences: Array, boundary: Array) -> Wiener:
        sides = jnp.array([-1.0, 1.0])
        if self.n_options > 2:
            earlier = np.tri(self.n_options, k=-1) > 0
            sides = trial.available * jnp.where((earlier & trial.available).any(axis=1), 1.0, -1.0)
        drift = (sides * preferences).sum()
        if self.n_options > 2:  # in a record, only a miss that does not say what was on offer has more
            drift = jnp.where(trial.available.sum() > 2, jnp.nan if self.noise.draws else 0.0, drift)
        if self.drift_with:
            drift *= jnp.exp(jnp.clip(self.drift_slope * noted(self, self.drift_with, trial.available), -5, 5))
        self.note(drift=drift)
        return Wiener(sides, drift, boundary, self.starting_point)

    def act(self, task: World, world: WorldState, previous: Row) -> tuple[WorldState, dict[str, Array]]:
        if self.n_options > 2 and isinstance(task, Task) and task.situation(world).available is None:
            raise _too_many(self.n_options)
        return super().act(task, world, previous)

    @classmethod
    def check_data(cls, data: Trials | Events) -> None:
        super().check_data(data)
        assert isinstance(data, Trials)
        if (most := most_on_offer(data)) > 2:
            raise _too_many(most)


def most_on_offer(data: Trials) -> int:
    """The largest number of options in one choice."""
    return len(data.options) if data.available is None else int(data.available[data.teaches].sum(axis=1).max())


def _too_many(count: int) -> PuzzleboxError:
    return PuzzleboxError(f"diffusion is for two options on offer, and here there are {count}. Use +race.")


class Race(Accumulating, part="race"):
    """Choice and `rt` come from the first of several accumulators to reach its boundary, one for each option on offer.

        drift = urgency + drift_slope * drift_with + its preference - the mean preference of the others on offer
        height = boundary * (step / 10) ^ boundary_power * exp(boundary_slope * boundary_with)

    The first two terms come to at least 0.01. With `race(drift_with=value)`, the second is a weight on the sum of the
    values. The rest is as in `diffusion`. The form follows Miletic et al. (2021), known second-hand.
    """

    urgency = Parameter(
        "every accumulator's drift, apart from its advantage",
        0.0,
        typical=lambda times: 2.0 / _mean_of(times) ** 0.5,
        spread=0.8,
        limit=50.0,
        column="rt",
    )

    def accumulation(self, trial: Trial, preferences: Array, boundary: Array) -> Wald:
        shared, count = self.urgency, trial.available.sum()
        if self.drift_with:
            shared += self.drift_slope * noted(self, self.drift_with, trial.available)
        advantages = (count * preferences - preferences.sum()) / jnp.maximum(count - 1, 1)
        drifts = jnp.maximum(shared, 0.01) + advantages
        self.note(drift=jnp.where(trial.available, drifts, jnp.nan))
        return Wald(trial.available, drifts, boundary)

"""Models of staying and leaving in continuous time: what their authors write, and how a session runs through it."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from puzzlebox.arrays import Columns, Integers
from puzzlebox.core.agent import IMPROPER, TOLERANCE, Agent, Row
from puzzlebox.core.chamber import Chamber, Moment
from puzzlebox.core.layout import Layout
from puzzlebox.core.model import log_softmax, safe_log
from puzzlebox.core.record import Record, by_option, further_columns
from puzzlebox.core.rewards import Rewards
from puzzlebox.core.task import CHANGES_AT, NEXT_SOURCE_ROW, SOURCE_ROW, World, WorldState
from puzzlebox.data.events import NOWHERE, Events
from puzzlebox.data.trials import Trials, boundaries, run_starts
from puzzlebox.errors import PuzzleboxError

MOST_EVENTS_PER_SECOND = 1000
SECONDS_PER_SCRIPT_ROW = 0.25
_HEAD_START = 10.0  # seconds' worth of events, so that a burst at the start of a session is not taken for a runaway


class Stay(NamedTuple):
    """A segment of a stay: from an arrival or a reward to the next reward, the departure or the session's end.

    Places are masks of 0 and 1, so `stay.location @ rates` picks a rate. Until the segment is over, the fields from
    `duration` on are None.
    """

    location: Array
    elapsed: Array  # seconds since the arrival, when the segment begins
    travel: Array  # seconds between the segment before and this one
    columns: Mapping[str, Array] = MappingProxyType({})  # those that the model names in its own `columns`
    duration: Array = None  # type: ignore[assignment]
    reward: Array = None  # type: ignore[assignment]  # at its end; 0 if there is none
    destination: Array = None  # type: ignore[assignment]  # all 0 unless it ends by leaving

    @property
    def leaves(self) -> Array:
        """Whether the segment ends in a departure."""
        return self.destination.sum() > 0


class Move(NamedTuple):
    """What a simulated subject does next, and after how many seconds. It may do neither, and only let time pass."""

    wait: Array
    leaves: Array
    responds: Array


class StayModel(Agent):
    """A learner in continuous time. Write `start`, `leaving_rates` and `learn`.

    If the hazard changes within a segment, write `log_hazard`, `integrated_hazard` and `time_to_leave` in place of
    `leaving_rates`.
    """

    responses = ("stay",)
    example_task = "concurrent-vi(duration=600)"

    def leaving_rates(self, stay: Stay) -> Array:
        """The hazard of leaving each option, per second."""
        raise PuzzleboxError(f"{self.name} needs a method `leaving_rates(self, stay)`, giving one rate per option.")

    def destinations(self, stay: Stay) -> Array:
        """The log odds of going to each option, up to a constant. They matter only with three options or more."""
        return jnp.zeros(self.n_options)

    def learn(self, stay: Stay) -> None:
        """Take in a segment that is over."""

    def log_hazard(self, stay: Stay, seconds: Array) -> Array:
        """The logarithm of the hazard of leaving, this far into the segment."""
        return safe_log(self._present_rate(stay))

    def integrated_hazard(self, stay: Stay, seconds: Array) -> Array:
        """The integral of the hazard over the first seconds of the segment."""
        return self._present_rate(stay) * seconds

    def time_to_leave(self, stay: Stay, integrated: Array) -> Array:
        """The inverse of `integrated_hazard`."""
        return integrated / self._present_rate(stay)

    def _present_rate(self, stay: Stay) -> Array:
        rates = jnp.broadcast_to(self.leaving_rates(stay), self.n_options)
        self.note(leaving_rate=rates)
        return jnp.where(stay.location > 0, rates, 0.0).sum()

    def _live_through(self, stay: Stay) -> Array:
        """The one step in continuous time: score a segment, whether it was recorded or drawn, and learn from it."""
        log_likelihood = self._log_likelihood(stay) if self.has_likelihood else jnp.zeros(())
        self.pass_on(StayModel, lambda held: held._live_through(stay))
        self.learn(stay)
        return log_likelihood

    def _is_improper(self, stay: Stay) -> Array:
        """Whether a user's hazard is negative, or is not the slope of its integral."""
        one = jnp.ones_like(stay.duration)
        _, slope = jax.jvp(lambda seconds: self.integrated_hazard(stay, seconds), (stay.duration,), (one,))
        hazard = jnp.exp(self.log_hazard(stay, stay.duration))
        return (stay.duration > 0) & ((slope < 0) | (jnp.abs(slope - hazard) > TOLERANCE * hazard + 1e-6))

    def _log_likelihood(self, stay: Stay) -> Array:
        own = self.is_users_own("leaving_rates", "log_hazard", "integrated_hazard")
        improper = own and self._is_improper(stay)
        log_hazard, integrated = self.log_hazard(stay, stay.duration), self.integrated_hazard(stay, stay.duration)
        self.note(hazard=jnp.exp(log_hazard), integrated_hazard=integrated)
        if self.n_options > 2:
            route = log_softmax(self.destinations(stay), stay.location == 0)
            log_hazard += jnp.where(stay.destination > 0, route, 0.0).sum()
        log_likelihood = jnp.where(stay.leaves, log_hazard, 0.0) - integrated
        return jnp.where(improper, IMPROPER, log_likelihood) if own else log_likelihood

    def _mask(self, code: Array) -> Array:
        return jax.nn.one_hot(code, self.n_options, dtype=float)

    @classmethod
    def encode(cls, data: Trials | Events) -> Record:
        if not isinstance(data, Events):
            raise PuzzleboxError(
                f"{cls.name} is a model of stays in continuous time, but these data are trials. It needs a table of "
                "timed events, and its likelihood, a density in time, cannot be compared with one per trial."
            )
        if len(data.options) < 2:
            raise PuzzleboxError(
                f"{cls.name} explains switches between options, but these events have "
                f"{f'only one, {data.options[0]!r}' if data.options else 'none'}."
            )
        table = data.segments_with_columns
        columns = {name: table[name].to_numpy() for name in ("location", "duration", "reward", "destination")}
        time, arrives = table["time"], run_starts([table["stay"].to_numpy()])
        opens = run_starts([table["session_index"].to_numpy()])
        columns["elapsed"] = (time - time.where(arrives).ffill()).to_numpy()
        columns["travel"] = np.where(opens, 0.0, (time - (time + table["duration"]).shift()).clip(lower=0))
        return Record(
            table,
            columns | further_columns(table, cls.columns, data.options, np.ones(len(table), bool)),
            Layout(data.options),
            Rewards.of(columns["reward"]),
            columns["destination"],
            boundaries(run_starts([pd.factorize(table["subject"])[0]])),
            boundaries(opens),
            boundaries(opens),
            data,
        )

    def replay(self, row: Row) -> Array:
        further = {name: row[f"column:{name}"] for name in self.columns}
        stay = Stay(self._mask(row["location"]), row["elapsed"], row["travel"], further)
        stay = stay._replace(duration=row["duration"], reward=row["reward"], destination=self._mask(row["destination"]))
        self.vary_parameters(further)
        return self._live_through(stay)

    def move(self, stay: Stay, limit: Array, task: Chamber) -> Move:
        """Draw what it does next in a simulation. If that is `limit` seconds away or more, the world acts first.

        `stay` is as of now, which may be partway through a segment. Models with no hazard write this themselves.
        """
        leaving = self.time_to_leave(stay, self.noise.exponential())
        responding = self.next_response(task)
        return Move(jnp.minimum(leaving, responding), leaving < responding, responding < leaving)

    def next_response(self, task: Chamber) -> Array:
        """Draw the seconds until the next response, at the task's `response_rate`."""
        return self.noise.exponential() / task.response_rate if task.response_rate else jnp.asarray(jnp.inf)

    def absorb(self, stay: Stay, over: Array, responds: Array) -> None:
        """Take in the segment so far, after each event of a simulation. As in replay, it teaches once it is `over`."""
        earlier = self.memory
        self._live_through(stay)
        self.undo_unless(over, earlier)
        self.notes.update({name: jnp.where(over, note, jnp.nan) for name, note in self.notes.items()})

    def act(self, task: World, world: WorldState, previous: Row) -> tuple[WorldState, dict[str, Array]]:
        assert isinstance(task, Chamber)
        if self.columns:
            raise PuzzleboxError(f"{self.name} reads the column {self.columns[0]!r}, which this task does not provide.")
        # `place` is where it is or is heading, and `cut` is when its last segment ended.
        before, arrival, cut = (previous.get(name, jnp.zeros(())) for name in ("clock", "arrival", "cut"))
        place, present = previous.get("place", jnp.int32(NOWHERE)), previous.get("present", jnp.asarray(False))
        began, location = jnp.maximum(cut, arrival), self._mask(place) * present
        stay = Stay(location, began - arrival, began - cut)

        due = jnp.minimum(task.next_event(world, Moment(before, location, arrival)), task.duration)
        due = jnp.minimum(due, self.prompt.get(CHANGES_AT, jnp.inf))
        due = jnp.maximum(jnp.where(present, due, jnp.minimum(due, arrival)), before)
        resting = self.memory
        move = self.move(stay._replace(elapsed=jnp.maximum(before - arrival, 0)), due - before, task)
        self.undo_unless(present, resting)
        acts = present & (move.wait < due - before)
        time, leaves, responds = jnp.where(acts, before + move.wait, due), acts & move.leaves, acts & move.responds
        world, outcome = task.step(world, Moment(time, location, arrival, responds), self.noise)

        heading = self.noise.one_hot(jnp.exp(log_softmax(self.destinations(stay), location == 0)))
        reward = jnp.where(present, outcome.reward, 0.0)
        over = present & (leaves | (reward != 0) | (time >= task.duration))
        self.absorb(stay._replace(duration=time - began, reward=reward, destination=heading * leaves), over, responds)

        place = jnp.where(leaves | (place == NOWHERE), (heading * jnp.arange(self.n_options)).sum(), place)
        arrival = jnp.where(leaves, time + task.travel_time, arrival)
        count = previous.get("count", 0.0) + jnp.ones(())
        finished = (before >= task.duration) | (count > MOST_EVENTS_PER_SECOND * (time + _HEAD_START))
        row = {"clock": jnp.where(finished, jnp.inf, time), "arrival": arrival, "cut": jnp.where(over, time, cut)}
        row |= {"place": place.astype(jnp.int32), "present": time >= arrival, "count": count}
        row |= {"responds": responds, "reward": reward, "leaves": leaves}
        if CHANGES_AT in self.prompt:
            row["changes"] = time >= self.prompt[CHANGES_AT]
            row[SOURCE_ROW] = jnp.where(row["changes"], self.prompt[NEXT_SOURCE_ROW], self.prompt[SOURCE_ROW])
        return world, row | {f"column:{name}": column for name, column in outcome.columns.items()}

    @classmethod
    def script_row(cls, task: World, previous: Row) -> Array:
        assert isinstance(task, Chamber)
        return (jnp.minimum(previous["clock"], task.duration) // SECONDS_PER_SCRIPT_ROW).astype(int)

    @classmethod
    def opening_row(cls) -> dict[str, int]:
        return {"place": NOWHERE}

    @classmethod
    def tabulate(cls, task: World, rows: Columns, starts: Integers) -> tuple[Columns, Integers]:
        assert isinstance(task, Chamber)
        time, place, present, responds, reward, leaves, *_ = (
            rows.pop(name)
            for name in ("clock", "place", "present", "responds", "reward", "leaves", "arrival", "cut", "count")
        )
        if (time[starts[1:] - 1] < task.duration).any():
            raise PuzzleboxError(
                f"{cls.name} makes more than {MOST_EVENTS_PER_SECOND:,} events a second in {task.name}, so the "
                "simulation was stopped. Rates are per second and intervals in seconds: check the values that you set."
            )
        first = np.zeros(len(time), bool)
        first[starts[:-1]] = True
        block = rows.get("column:schedule_block", np.zeros(len(time)))
        happens = {
            "change": (block != np.roll(block, 1)) & ~first | rows.pop("changes", False),
            "response": responds,
            "reward": reward != 0,
            "leave": leaves & ~present,  # without travel, the arrival says it all
            "arrive": present & (first | leaves | ~np.roll(present, 1)),
            "end": np.roll(first, -1),
        }
        row, kind = np.nonzero(np.column_stack(list(happens.values())))
        event = pd.Categorical.from_codes(kind, list(happens))
        where = np.where(
            event == "arrive", place[row], np.where(event.isin(["change", "end"]), NOWHERE, place[row - 1])
        )
        table = {"time": time[row], "event": event, "option": pd.Categorical.from_codes(where, task.layout.options)}
        if (reward[happens["reward"]] != 1).any():
            table["amount"] = np.where(event == "reward", reward[row], np.nan)
        further = {name.removeprefix("column:"): column[row] for name, column in rows.items()}
        for name in rows.keys() & further.keys():  # a latent variable belongs to the last of a step's events only
            further[name] = further[name].astype(float)
            further[name][:-1][row[:-1] == row[1:]] = np.nan
        return table | by_option(further, task.layout.options), np.searchsorted(row, starts)

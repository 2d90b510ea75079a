"""The user's own experiment, as a world in which any model can make choices of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from puzzlebox import models, tasks
from puzzlebox.core import Agent, Layout, Model, Noise, Script, Situation, Task, World
from puzzlebox.core.agent import Row
from puzzlebox.core.chamber import Chamber
from puzzlebox.core.record import Floats, Integers, further_columns
from puzzlebox.data import Events, Trials, read
from puzzlebox.data.cleaning.roles import ROLES
from puzzlebox.data.trials import boundaries, run_starts
from puzzlebox.engine.rollout import rollout
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.units import By
from puzzlebox.models import ModelLike
from puzzlebox.simulation.payoffs import Payoffs, UnknownScheduleError, payoffs_of
from puzzlebox.tasks import TaskLike

Seed = int | Sequence[int]


@dataclass(frozen=True, eq=False)
class Design:
    """An experiment's subjects, sessions and schedule. `schedule` says in words what that is and how it was tested."""

    data: Trials | Events
    schedule: str

    def simulate(self, model: ModelLike, values: Floats, by: By = "subject", seed: Seed = 0) -> Trials | Events:
        """New data from a model. `values`, such as `Fit.values`, has all its entries in a row for each unit of `by`."""
        subjects, sessions, memories = _starts(self.data)
        units = {"subject": subjects, "session": sessions, "all": subjects[[0, -1]]}[by]
        if len(values) != len(units) - 1:
            raise PuzzleboxError(f"By {by}, these data need {len(units) - 1} rows of values, not {len(values)}.")
        return self._run(models.model(model), values[np.searchsorted(units, memories[:-1], side="right") - 1], seed)

    def select(self, rows: Any) -> "Design":
        """The same experiment, for the trials where a mask is true."""
        assert isinstance(self.data, Trials)
        return replace(self, data=self.data.select(rows))

    def _run(self, model: type[Agent], values: Floats, seed: Seed) -> Trials | Events:
        """Simulate, with a row of values for each fresh memory."""
        raise NotImplementedError


def design_of(data: Trials | Events, task: TaskLike | None = None) -> Design:
    """The design of recorded data, in a named task or else in the schedule that the table reveals.

    Raises `UnknownScheduleError` where the data do not say what other choices would have earned.
    """
    if task is not None:
        return _in_task(data, tasks.task(task))
    if isinstance(data, Events) or not data.ends_episode[data.teaches].all():
        kind = "Timed events" if isinstance(data, Events) else "Trials of several steps"
        raise UnknownScheduleError(
            f"The schedule is unknown, so a model cannot be run freely in it. {kind} do not say what other choices "
            "would have led to. Name the task with --task."
        )
    made = data.select(data.teaches)
    payoffs = payoffs_of(made)
    return _Scripted(data, payoffs.sentence, made, payoffs)


def _starts(data: Trials | Events) -> tuple[Integers, Integers, Integers]:
    """Of the subjects, the sessions and the fresh memories."""
    if isinstance(data, Trials):
        return data.subject_starts, data.session_starts, data.memory_starts
    return boundaries(run_starts([pd.factorize(data.table["subject"])[0]])), data.session_starts, data.session_starts


@dataclass(frozen=True)
class _Rig(Task):
    """A world that is told each trial's conditions, and itself remembers only which baits are waiting."""

    recorded: Layout
    baited: tuple[int, ...]

    @property
    def layout(self) -> Layout:
        return self.recorded

    def start(self, noise: Noise) -> Array:
        return jnp.full(len(self.layout.options), -jnp.inf)

    def prompted(self, world: Array, row: Row) -> tuple[Array, Row]:
        return world, row


class _InRig(Model):
    """Acts as any model does, except that a trial may force its choice or withhold its feedback."""

    def act(self, task: Any, world: Any, previous: Row) -> tuple[Any, dict[str, Array]]:
        waiting, row = world
        further = {name: row[f"column:{name}"] for name in self.columns}
        trial = self.before_choice(Situation(row.get("state"), row.get("available"), further), True)
        self.decide(trial)
        forced = jax.nn.one_hot(row["forced"], self.n_options, dtype=float)
        choice = jnp.where(row["forced"] >= 0, forced, self.noise.one_hot(self.probability))
        payoffs = jnp.maximum(jnp.where(row["opens"], -jnp.inf, waiting), row["payoffs"])
        forgone = jnp.where(row["shown"], payoffs, jnp.nan) if "shown" in row else None
        self.absorb(
            self.after_choice(trial, choice, (choice * payoffs).sum(), True, Situation(), forgone), row["feedback"]
        )
        kept = np.isin(np.arange(self.n_options), task.baited) & (choice == 0)
        clock = jnp.asarray(previous.get("clock", 0) + 1, jnp.int32)
        return jnp.where(kept, payoffs, -jnp.inf), {"choice": choice.argmax(), "payoffs": payoffs, "clock": clock}


@cache
def _in_rig(model: type[Agent]) -> type[Agent]:
    if not issubclass(model, Model):
        raise PuzzleboxError(f"{model.name} runs in continuous time, but these data are trials.")
    return type(model.name, (_InRig, model), {})


@dataclass(frozen=True, eq=False)
class _Scripted(Design):
    """The recorded trials with new choices and rewards. Misses, and the table's other columns, stay as they were."""

    data: Trials
    made: Trials  # without the misses
    payoffs: Payoffs

    def select(self, rows: Any) -> Design:
        kept = np.asarray(rows)[self.data.teaches]
        payoffs = replace(self.payoffs, draw=lambda generator: self.payoffs.draw(generator)[kept])
        return replace(self, data=self.data.select(rows), made=self.made.select(kept), payoffs=payoffs)

    def _run(self, model: type[Agent], values: Floats, seed: Seed) -> Trials:
        data, made, rows = self.data, self.made, np.flatnonzero(self.data.teaches)
        script = self._conditions | further_columns(made.table, model.columns, made.teaches)
        script["payoffs"] = self.payoffs.draw(np.random.default_rng(seed))
        rig = _Rig(Layout(data.options, data.states, False, data.forgone is not None), self.payoffs.baited)
        own = values[np.searchsorted(data.memory_starts, rows[made.memory_starts[:-1]], side="right") - 1]
        result = rollout(_in_rig(cast(Any, model)), rig, own, 0, seed, script=Script(script, made.memory_starts)).rows

        choice, reward, forgone = data.choice.copy(), data.reward.copy(), data.forgone
        choice[rows] = result["choice"]
        reward[rows] = np.where(script["feedback"], result["payoffs"][np.arange(len(rows)), result["choice"]], np.nan)
        columns = {"choice": pd.Categorical.from_codes(choice, data.options, validate=False), "reward": reward}
        if forgone is not None:
            forgone = forgone.copy()
            forgone[rows] = np.where(script["shown"], result["payoffs"], np.nan)
            shown = {f"reward_{option}": column for option, column in zip(data.options, forgone.T, strict=True)}
            columns |= {name: column for name, column in shown.items() if name in data.table}
        table, notes = data.table.assign(**columns), (f"Simulated from {model.name}.",)
        return replace(data, table=table, choice=choice, reward=reward, forgone=forgone, notes=notes)

    @cached_property
    def _conditions(self) -> dict[str, Any]:
        made = self.made
        forced = np.where(made.table["forced"], made.choice, -1) if "forced" in made.table else np.full(len(made), -1)
        opens = np.zeros(len(made), bool)
        opens[made.session_starts[:-1]] = True
        conditions = {"forced": forced.astype(np.int32), "opens": opens, "feedback": ~np.isnan(made.reward)}
        if len(made.states) > 1:
            conditions["state"] = made.state
        if made.available is not None:
            conditions["available"] = made.available
        if made.forgone is not None:
            # Whether forgone payoffs are shown is a property of the trial, whichever option is chosen.
            seen = ~np.isnan(made.forgone)
            unchosen = made.choice[:, None] != np.arange(len(made.options))
            conditions["shown"] = (seen & unchosen).any(axis=1, keepdims=True) & seen.any(axis=0) | seen
        return conditions


def _in_task(data: Trials | Events, task: World) -> Design:
    if isinstance(data, Events) != isinstance(task, Chamber):
        kinds = ("continuous time", "trials")[:: 1 if isinstance(task, Chamber) else -1]
        raise PuzzleboxError(f"The task {task.name} runs in {kinds[0]}, but these data are in {kinds[1]}.")
    theirs, ours = task.layout.options, data.options
    if len(theirs) != len(ours):
        raise PuzzleboxError(f"The task {task.name} has {len(theirs)} options, but these data have {len(ours)}.")
    if isinstance(data, Events):
        task = tasks.task(task, duration=float((data.session_ends - data.session_beginnings).max()))
    labels = {} if set(theirs) == set(ours) else dict(zip(theirs, ours, strict=True))
    sentence = (
        f"The task {task.name} is taken as given, with sessions as long as the recorded ones and every choice free. "
        + "".join(f"Its option {old} stands for {new}. " for old, new in labels.items())
        + "It was not tested against the rewards, except through the summaries of reward."
    )
    return _Named(data, sentence, task, labels)


@dataclass(frozen=True, eq=False)
class _Named(Design):
    """A task of the user's choosing, for as long as each recorded session lasted."""

    task: World
    labels: dict[str, str]  # the data's name for each of the task's options, where they differ

    def _run(self, model: type[Agent], values: Floats, seed: Seed) -> Trials | Events:
        data, task = self.data, self.task
        reordered = not self.labels and task.layout.options != data.options
        if reordered and any(parameter.labels for parameter in model.declared().values()):
            raise PuzzleboxError(
                f"{task.name} orders the options differently from these data, which changes what the parameters of "
                f"{model.name} mean. Read the data with --options {','.join(task.layout.options)}."
            )
        if isinstance(data, Events):
            table, run = self._table(model, values, seed, None)
            length = (data.session_ends - data.session_beginnings)[run]
            kept = (table["time"] < length) | (table["event"] == "end")
            keys = {name: data.table[name].to_numpy()[data.session_starts[run]] for name in ("subject", "session")}
            return read(table.assign(time=np.minimum(table["time"], length), **keys)[kept])
        assert isinstance(task, Task)
        counted = np.flatnonzero(task.continuing | (data.step == 0))
        first = np.searchsorted(counted, data.memory_starts)
        table, run = self._table(model, values, seed, Script({}, first))
        rows = counted[first[run] + table["step" if task.continuing else "trial"].to_numpy() - 1]
        names = ["subject", "session", "block", "trial", *(name for name in self._carried if name not in table)]
        keys = {name: data.table[name].array.take(rows) for name in names if name in data.table}
        return read(table.assign(**keys), options=list(data.options), reset_on=data.reset_on)

    @cached_property
    def _carried(self) -> list[str]:
        """The real table's schedule blocks, and its columns that describe whole sessions, such as a treatment."""
        table, starts = self.data.table, _starts(self.data)[2]
        first = np.repeat(starts[:-1], np.diff(starts))
        further = {n: pd.factorize(table[n])[0] for n in table if n not in ROLES and not n.startswith("reward_")}
        return ["schedule_block", *(name for name, codes in further.items() if (codes[first] == codes).all())]

    def _table(self, model: type[Agent], values: Floats, seed: Seed, script: Script | None) -> tuple[Any, Integers]:
        """A rollout under the data's labels, and the run of each row."""
        result = rollout(model, self.task, values, 0, seed, script=script)
        columns, starts = model.tabulate(self.task, dict(result.rows), result.starts)

        def relabelled(text: str) -> str:
            return "|".join(self.labels.get(label, label) for label in text.split("|"))

        table = {}
        for name, column in columns.items():
            prefix, _, option = name.rpartition("_")
            name = f"{prefix}_{relabelled(option)}" if prefix else name
            # Columns that the real table lacks would give the summaries of the copy another footing.
            if name in (*ROLES, "time", "event", "option", "amount", *model.columns) or name in self.data.table:
                table[name] = (
                    column.rename_categories(relabelled) if name in ("choice", "option", "available") else column
                )
        if "schedule_block" not in self.data.table:
            table.pop("schedule_block", None)
        return pd.DataFrame(table), np.repeat(np.arange(len(starts) - 1), np.diff(starts))

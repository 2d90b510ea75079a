"""A task of the user's choosing, for as long as each recorded session lasted."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from puzzlebox import tasks
from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.core import Agent, Script, Task, World
from puzzlebox.core.chamber import Chamber
from puzzlebox.core.stays import SECONDS_PER_SCRIPT_ROW
from puzzlebox.core.task import PREDICTORS, SOURCE_ROW
from puzzlebox.data import Events, Trials, read
from puzzlebox.data.vocabulary import ROLES
from puzzlebox.effects.shifting import Shifting, columns_read
from puzzlebox.engine.rollout import Seed
from puzzlebox.errors import PuzzleboxError
from puzzlebox.simulation.design import Design, starts_of
from puzzlebox.simulation.given_columns import script_length, timetable
from puzzlebox.simulation.option_pairing import at_random, paired_options
from puzzlebox.simulation.simulator import Simulator
from puzzlebox.simulation.wrappers import Recoded, relabelled

_KEPT = (*ROLES, "time", "event", "option", "amount", "cut_off", "next_state", "next_available")


@dataclass(frozen=True, eq=False)
class NamedTask(Design):
    """The model runs under the data's own labels, so its parameters mean what they did in the fit."""

    task: World
    pairing: Integers  # for each fresh memory and recorded option, the task's option
    _simulators: dict[type[Agent], Simulator] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, data: Trials | Events, task: World) -> Self:
        """Refuses a task of another kind than the data."""
        if isinstance(data, Events) != isinstance(task, Chamber):
            kinds = ("continuous time", "trials")[:: 1 if isinstance(task, Chamber) else -1]
            raise PuzzleboxError(f"The task {task.name} runs in {kinds[0]}, but these data are in {kinds[1]}.")
        theirs, ours = task.layout.options, data.options
        if len(theirs) != len(ours):
            raise PuzzleboxError(f"The task {task.name} has {len(theirs)} options, but these data have {len(ours)}.")
        if isinstance(data, Events):
            task = tasks.task(task, duration=float((data.session_ends - data.session_beginnings).max()))
        task, recoding = _in_units_of(data, task) if isinstance(data, Trials) else (task, "")
        pairing = paired_options(data, task)
        found, counts = np.unique(pairing, axis=0, return_counts=True)
        pairs = [(theirs[index], name) for name, index in zip(ours, found[counts.argmax()], strict=True)]
        others = len(pairing) - counts.max()
        sentence = (
            f"The task {task.name} is taken as given, with sessions as long as the recorded ones "
            "and every choice free. "
            + recoding
            + "".join(f"Its option {old} stands for {new}. " for old, new in sorted(pairs) if old != new)
            + f"In {others:,} of {len(pairing):,} sessions, the rewards pair the options otherwise. " * bool(others)
            + "It was not tested against the rewards, except through the summaries of reward."
        )
        return cls(data, sentence, task, pairing)

    def select(self, rows: Flags) -> Self:
        assert isinstance(self.data, Trials)
        kept = np.logical_or.reduceat(rows, self.data.memory_starts[:-1])
        return replace(self, data=self.data.select(rows), pairing=self.pairing[kept])

    def _run(self, model: type[Agent], values: Floats, seed: Seed) -> Trials | Events:
        data, task = self.data, self.task
        if isinstance(data, Events):
            table, run = self._table(model, values, seed, self._timed_script(model))
            if SOURCE_ROW in table:
                segment = table.pop(SOURCE_ROW).groupby(run).bfill().astype(int)
                recorded = data.pieces(columns_read(model))
                table = table.assign(**{name: recorded[name].array.take(segment) for name in columns_read(model)})
            length = (data.session_ends - data.session_beginnings)[run]
            keys = {name: data.table[name].array.take(data.session_starts[run]) for name in self._carried(table)}
            kept = (table["time"] < length) | (table["event"] == "end")
            return read(table.assign(time=np.minimum(table["time"], length), **keys)[kept])
        assert isinstance(task, Task)
        counted = np.flatnonzero(task.continuing | (data.step == 0))
        first = np.searchsorted(counted, data.memory_starts)
        predictors = {PREDICTORS: model.design(data.table)[counted]} if issubclass(model, Shifting) else {}
        table, run = self._table(model, values, seed, Script(predictors, first))
        rows = counted[first[run] + table["step" if task.continuing else "trial"].to_numpy() - 1]
        names = [
            *self._carried(table),
            *columns_read(model),
            *(name for name in ("block", "trial") if name in data.table),
        ]
        names += ["schedule_block"] * ("schedule_block" in data.table and "schedule_block" not in table)
        keys = {name: data.table[name].array.take(rows) for name in names}
        return read(table.assign(**keys), options=list(data.options), reset_on=data.reset_on)

    def _timed_script(self, model: type[Agent]) -> Script | None:
        """For each moment of each session, the predictors of the recorded segment then."""
        if not (isinstance(self.data, Events) and issubclass(model, Shifting)):
            return None
        segments, length = self.data.pieces(columns_read(model)), script_length(self.task, 0)
        sessions, span = np.arange(len(self.data.sessions))[:, None], length * SECONDS_PER_SCRIPT_ROW
        owner = segments["session_index"].to_numpy()
        began = segments["time"].to_numpy() - self.data.session_beginnings[owner] + span * owner
        rows = np.searchsorted(began, span * sessions + SECONDS_PER_SCRIPT_ROW * np.arange(length), side="right") - 1
        rows = np.maximum(rows, np.searchsorted(owner, sessions)).clip(max=len(owner) - 1).ravel()
        design = model.design(segments)[rows]
        changes = np.abs(design - np.roll(design, 1, axis=0)).max(axis=1) > 0
        return Script({PREDICTORS: design} | timetable(rows, changes, length), np.arange(0, len(rows) + 1, length))

    def _carried(self, simulated: pd.DataFrame) -> list[str]:
        return ["subject", "session", *(name for name in self._of_whole_sessions if name not in simulated)]

    @cached_property
    def _of_whole_sessions(self) -> list[str]:
        """The real table's columns that describe whole sessions, such as a treatment."""
        table, starts = self.data.table, starts_of(self.data)[2]
        first = np.repeat(starts[:-1], np.diff(starts))
        further = {n: pd.factorize(table[n])[0] for n in table if n not in _KEPT and not n.startswith("reward_")}
        return [name for name, codes in further.items() if (codes[first] == codes).all()]

    def _table(
        self, model: type[Agent], values: Floats, seed: Seed, script: Script | None
    ) -> tuple[pd.DataFrame, Integers]:
        """A rollout, and the run of each row."""
        options = self.data.options
        as_it_is = options == self.task.layout.options and (self.pairing == np.arange(len(options))).all()
        if model not in self._simulators:
            self._simulators[model] = Simulator(model, self.task if as_it_is else relabelled(self.task, options))
        simulator, conditions = (
            self._simulators[model],
            {} if as_it_is else {"pairing": np.eye(len(options))[self.pairing]},
        )
        table = simulator.table(simulator.rollout(values, 0, seed, script, conditions))
        # Columns that the real table lacks would give the summaries of the replicate another footing.
        kept = (
            {*_KEPT, SOURCE_ROW, *model.columns, *self.data.table}
            - {"subject", "session"}
            - ({"schedule_block"} - {*self.data.table})
        )
        return table[[name for name in table if name in kept]], table["subject"].to_numpy() - 1


def _in_units_of(data: Trials, task: World) -> tuple[World, str]:
    """A task with two outcomes pays the data's own two. Any other must pay on their scale already."""
    assert isinstance(task, Task)
    ours = np.unique(data.reward[data.teaches & ~np.isnan(data.reward)])
    theirs = np.unique(
        at_random("random", task, 256, 200 if task.continuing or not task.layout.multistep else 4)["reward"].dropna()
    )
    if min(len(ours), len(theirs)) < 2 or np.isin(ours, theirs).all():
        return task, ""
    slope = np.ptp(ours) / np.ptp(theirs)
    intercept = ours[0] - slope * theirs[0]
    if len(ours) == len(theirs) == 2 and not (intercept and task.layout.multistep):
        sentence = f"Its rewards of {theirs[0]:g} and {theirs[1]:g} stand for {ours[0]:g} and {ours[1]:g}. "
        return Recoded(task, float(slope), float(intercept)), sentence
    if not 1 / 8 < slope < 8 or ours[0] >= theirs[-1] or ours[-1] <= theirs[0]:
        raise PuzzleboxError(
            f"The task {task.name} pays from {theirs[0]:g} to {theirs[-1]:g}, and these data from {ours[0]:g} to "
            f"{ours[-1]:g}. Give the task your payoffs in its settings, or recode the rewards."
        )
    return task, ""

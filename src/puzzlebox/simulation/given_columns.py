"""Columns that a simulated experiment is given, such as a laser, and the model that follows them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from puzzlebox.arrays import Column, Columns, Flags, Integers
from puzzlebox.core import Agent, Script, World
from puzzlebox.core.chamber import Chamber
from puzzlebox.core.record import numbers_for
from puzzlebox.core.stays import SECONDS_PER_SCRIPT_ROW
from puzzlebox.core.task import CHANGES_AT, FOR_MODEL, NEXT_SOURCE_ROW, PREDICTORS, SOURCE_ROW
from puzzlebox.effects.shifting import Shifting
from puzzlebox.errors import PuzzleboxError


def script_length(task: World, trials: int) -> int:
    """The rows that one run needs."""
    return int(task.duration // SECONDS_PER_SCRIPT_ROW) + 1 if isinstance(task, Chamber) else trials


def timetable(sources: Integers, changes: Flags, length: int) -> Columns:
    """For the moments of all runs, each with its source row and whether a change comes with it."""
    moments = np.arange(len(sources))
    at = np.append(np.flatnonzero(changes), len(sources) + length)
    following = at[np.searchsorted(at, moments, side="right")]
    seconds = np.where(following // length == moments // length, following % length * SECONDS_PER_SCRIPT_ROW, np.inf)
    return {SOURCE_ROW: sources, CHANGES_AT: seconds, NEXT_SOURCE_ROW: sources.take(following, mode="clip")}


@dataclass(frozen=True)
class GivenColumns:
    """`table` has a row for each trial of each session, or for each moment in continuous time."""

    table: pd.DataFrame
    length: int
    timed: bool
    by_step: bool  # as in a task that is one endless episode

    @classmethod
    def of(
        cls, given: Mapping[str, ArrayLike], task: World, size: tuple[int, int, int], generator: np.random.Generator
    ) -> "GivenColumns":
        """For so many subjects, sessions and trials. `simulate` says what can be given."""
        (subjects, sessions, trials), timed = size, isinstance(task, Chamber)
        length = script_length(task, trials)

        def spread(name: str, values: Column) -> Column:
            if not values.ndim and values.dtype.kind == "f" and 0 < values < 1:
                return (generator.random(subjects * sessions * length) < values).astype(int)
            if not (
                values.size
                and values.ndim in (1, 2)
                and len(np.atleast_2d(values)) in (1, subjects, subjects * sessions)
            ):
                raise PuzzleboxError(
                    f"Give the column {name} as a share of trials between 0 and 1, as a list of values, or as such a "
                    "list for each subject or for each session."
                )
            values = np.atleast_2d(values)
            places = (
                np.arange(length) * values.shape[1] // (length - 1) % values.shape[1]
                if timed
                else np.arange(length) % values.shape[1]
            )
            return np.repeat(values[:, places], subjects * sessions // len(values), axis=0).ravel()

        subject, session = np.divmod(np.repeat(np.arange(subjects * sessions), length), sessions)
        columns = {name: spread(name, np.asarray(values)) for name, values in given.items()}
        if taken := {"subject", "session", "trial", "choice", "reward", "time", "event"} & columns.keys():
            raise PuzzleboxError(f"A simulation makes the column {taken.pop()} itself. Give yours another name.")
        return cls(
            pd.DataFrame({"subject": subject + 1, "session": session + 1} | columns),
            length,
            timed,
            getattr(task, "continuing", False),
        )

    def script(self, model: type[Agent]) -> Script:
        """What the model is told of them."""
        columns: Columns = {}
        if self.timed:
            given = self.table.iloc[:, 2:]
            columns |= timetable(np.arange(len(given)), (given != given.shift()).any(axis=1).to_numpy(), self.length)
        for name in self.table.columns.intersection(model.columns):
            columns[FOR_MODEL + name] = numbers_for(self.table, name, np.ones(len(self.table), bool))
        if issubclass(model, Shifting):
            columns[PREDICTORS] = model.design(self.table)
        return Script(columns, np.arange(0, len(self.table) + 1, self.length))

    def added_to(self, simulated: pd.DataFrame) -> pd.DataFrame:
        """The table of a rollout that followed the script."""
        run = (simulated["subject"] - 1) * self.table["session"].max() + simulated["session"] - 1
        if self.timed:
            rows = simulated.pop(SOURCE_ROW).groupby(run).bfill().astype(int)
        else:
            rows = run.astype(np.int64) * self.length + simulated["step" if self.by_step else "trial"] - 1
        return simulated.assign(**{name: self.table[name].array.take(rows) for name in self.table.columns[2:]})

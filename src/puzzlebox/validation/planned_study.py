"""A study that is yet to be run: simulated subjects in a named task."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from puzzlebox import tasks
from puzzlebox.arrays import Floats, Integers
from puzzlebox.core import Agent
from puzzlebox.core.naming import Settings
from puzzlebox.core.space import Space
from puzzlebox.data import Events, Trials, read
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.options import Fitting
from puzzlebox.simulation.simulating import prepare
from puzzlebox.simulation.simulator import Simulator, space_in
from puzzlebox.tasks import TaskLike
from puzzlebox.tasks.catalogue import settings_of

# As shares of the spread of a parameter's prior, which is 1.5 on most link scales.
BETWEEN_SUBJECTS, BETWEEN_SESSIONS = 0.5, 0.2


@dataclass(frozen=True)
class PlannedStudy:
    """Subjects whose parameters are normal on the link scale, around typical values."""

    simulator: Simulator
    space: Space
    centres: Floats
    subjects: int
    trials: int

    @classmethod
    def for_each(
        cls,
        candidates: Sequence[type[Agent]],
        task: TaskLike,
        given: Settings,
        size: tuple[int, int],
        fitting: Fitting,
    ) -> list["PlannedStudy"]:
        """The same study, of so many subjects and trials, for several models.

        A value in `given` goes to the task, or to the models that have it. A fixed value is the true one too.
        """
        world, (subjects, trials) = tasks.task(task), size
        settings = {name: value for name, value in given.items() if name in settings_of(type(world))}
        world, given = tasks.task(world, **settings), {n: value for n, value in given.items() if n not in settings}
        spaces = [space_in(agent, world) for agent in candidates]
        for each in (fitting, Fitting(fix=given)):  # the second refuses anything but one typical value of each
            each.require_use(spaces)
        if differing := [name for name in given.keys() & fitting.fix.keys() if given[name] != fitting.fix[name]]:
            raise PuzzleboxError(f"{differing[0]} is set to one value and fixed at another. Give one of them.")
        studies = []
        for agent, space in zip(candidates, map(fitting.applied, spaces), strict=True):
            own = {name: value for name, value in {**given, **fitting.fix}.items() if space.knows(name)}
            typical = prepare(agent, world, own, subjects, trials, 1, fitting.seed)[3][0]
            values = {entry.name: value for entry, value in zip(space.entries, typical, strict=True) if entry.applies}
            space = space.changed(fix={name: value for name, value in values.items() if name not in space.names})
            with np.errstate(invalid="ignore"):  # a default may lie outside the bounds that were given
                centres = space.to_link(typical[list(space.free_positions)])
            for entry, centre in zip(space.free, centres, strict=True):
                if not np.isfinite(centre) and own.keys() & {entry.name, entry.declared_as}:
                    raise PuzzleboxError(
                        f"Subjects cannot vary around {entry.name} = {values[entry.name]:g}, an end of its range. "
                        "Set a value inside it."
                    )
            centres = np.where(np.isfinite(centres), centres, [entry.centre for entry in space.free])
            studies.append(cls(Simulator(agent, world), space, centres, subjects, trials))
        return studies

    @property
    def description(self) -> str:
        """In a sentence."""
        return (
            f"{self.subjects} simulated subjects in the task {self.simulator.task.name}, whose parameters are normal "
            "on the link scale, around their typical values and with half the spread of their default priors."
        )

    def scatter(self, generator: np.random.Generator, count: int, share: float) -> Floats:
        """Differences between `count` subjects or sessions, on the link scale."""
        spreads = np.array([entry.spread for entry in self.space.free])
        return share * spreads * generator.normal(size=(count, len(spreads)))

    def simulate(
        self, linked: Floats, seed: tuple[int, ...], sessions: int = 1, treated: Integers | None = None
    ) -> Trials | Events:
        """A session for each row of free parameters, and of any flags that say which were treated."""
        result = self.simulator.rollout(self.space.complete(self.space.from_link(linked)), self.trials, seed)
        table = self.simulator.table(result, sessions)
        if treated is not None:
            table["treated"] = treated[(table["subject"] - 1) * sessions + table["session"] - 1]
        return self.read(table)

    def read(self, table: pd.DataFrame) -> Trials | Events:
        """A simulated table."""
        return read(table, options=self.simulator.task.layout.options if "choice" in table else None)

    def draw(self, seed: tuple[int, ...]) -> tuple[Trials | Events, Floats]:
        """One study, and its subjects' free parameters."""
        linked = self.centres + self.scatter(np.random.default_rng(seed), self.subjects, BETWEEN_SUBJECTS)
        return self.simulate(linked, seed), self.space.from_link(linked)

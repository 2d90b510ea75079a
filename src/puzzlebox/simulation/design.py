"""The user's own experiment, as a world in which any model can make choices of its own."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from puzzlebox import models
from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.core import Agent
from puzzlebox.core.record import By
from puzzlebox.data import Events, Trials
from puzzlebox.data.trials import boundaries, run_starts
from puzzlebox.engine.rollout import Seed
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models import ModelLike
from puzzlebox.simulation.payoffs import UnknownScheduleError


@dataclass(frozen=True, eq=False)
class Design:
    """An experiment's subjects, sessions and schedule. `schedule` says in words what that is and how it was tested."""

    data: Trials | Events
    schedule: str

    def simulate(self, model: ModelLike, values: Floats, by: By = "subject", seed: Seed = 0) -> Trials | Events:
        """New data from a model. `values`, such as `Fit.values`, has all its entries in a row for each unit of `by`."""
        subjects, sessions, memories = starts_of(self.data)
        units = {"subject": subjects, "session": sessions, "all": subjects[[0, -1]]}[by]
        if len(values) != len(units) - 1:
            raise PuzzleboxError(f"By {by}, these data need {len(units) - 1} rows of values, not {len(values)}.")
        if column := getattr(model, "follows_behaviour", ""):
            raise UnknownScheduleError(
                f"The predictor {column} depends on what the subject did, so its recorded values do not hold for a "
                "model that makes its own choices."
            )
        return self._run(models.model(model), values[np.searchsorted(units, memories[:-1], side="right") - 1], seed)

    def select(self, rows: Flags) -> Self:
        """The same experiment, for the trials where a mask is true."""
        raise NotImplementedError

    def _run(self, model: type[Agent], values: Floats, seed: Seed) -> Trials | Events:
        """Simulate, with a row of values for each fresh memory."""
        raise NotImplementedError


def starts_of(data: Trials | Events) -> tuple[Integers, Integers, Integers]:
    """Of the subjects, the sessions and the fresh memories."""
    if isinstance(data, Trials):
        return data.subject_starts, data.session_starts, data.memory_starts
    return boundaries(run_starts([pd.factorize(data.table["subject"])[0]])), data.session_starts, data.session_starts

"""What the experiments in continuous time share."""

import pandas as pd

from puzzlebox.core.naming import Settings
from puzzlebox.data.events import Events, events_from_table
from puzzlebox.models import ModelLike
from puzzlebox.simulation.simulating import simulate
from puzzlebox.tasks import TaskLike


def simulated_events(model: ModelLike, task: TaskLike, given: Settings, subjects: int, seed: int) -> Events:
    """A session of each subject, read as a recorded one would be."""
    return events_from_table(simulate(model, task, given, subjects=subjects, seed=seed))


def shares(stays: pd.DataFrame, amount: str, by: list[str]) -> pd.DataFrame:
    """Each option's share of the `duration` or the `reward`, with a row for each group and a column for each option."""
    totals = stays.pivot_table(amount, by, "option", "sum", fill_value=0.0)
    return totals.div(totals.sum(axis=1), axis=0)

"""`simulate`, and a recorded design as a world."""

from puzzlebox import tasks
from puzzlebox.data import Events, Trials
from puzzlebox.simulation.design import Design
from puzzlebox.simulation.named_task import NamedTask
from puzzlebox.simulation.recorded_schedule import RecordedSchedule
from puzzlebox.tasks import TaskLike


def design_of(data: Trials | Events, task: TaskLike | None = None) -> Design:
    """The design of recorded data, in a named task or else in the schedule that the table reveals.

    Raises `UnknownScheduleError` where the data do not say what other choices would have earned.
    """
    return RecordedSchedule.of(data) if task is None else NamedTask.of(data, tasks.task(task))

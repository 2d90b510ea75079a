"""Synthetic data: a model in a task, as a table that `pb.read` accepts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox import models, tasks
from puzzlebox.core import Agent, Rewards, Task, World
from puzzlebox.core.model import Model
from puzzlebox.core.record import Floats
from puzzlebox.core.space import Space
from puzzlebox.data.cleaning.choices import order_column
from puzzlebox.engine.rollout import MOST_ROWS, Rollout, rollout
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models import ModelLike
from puzzlebox.tasks import TaskLike
from puzzlebox.tasks.catalogue import settings_of


def simulate(
    model: ModelLike,
    task: TaskLike,
    set: Mapping[str, Any] | None = None,
    *,
    subjects: int = 1,
    trials: int = 200,
    sessions: int = 1,
    seed: int = 0,
    inner: bool | Sequence[str] = False,
) -> pd.DataFrame:
    """Let a model act in a task.

    `set` gives parameters, each as one value or one per subject, and settings of the task. Other parameters take
    their typical values. `trials` is per session. `inner` adds the model's latent variables: all, or those named.
    The table's `attrs["parameters"]` has the values that were used.
    """
    agent, world, space, values = prepare(model, task, set, subjects, trials, sessions, seed)
    notes = inner if isinstance(inner, bool) else (inner,) if isinstance(inner, str) else tuple(inner)
    result = rollout(agent, world, np.repeat(values, sessions, axis=0), trials, seed, notes)
    table = tabulate(agent, world, result, sessions)
    table.attrs["parameters"] = {
        entry.name: float(column[0]) if (column == column[0]).all() else column.tolist()
        for entry, column in zip(space.entries, values.T, strict=True)
        if entry.applies
    }
    return table


def final_memory(
    model: ModelLike,
    task: TaskLike,
    set: Mapping[str, Any] | None = None,
    *,
    subjects: int = 1,
    trials: int = 200,
    seed: int = 0,
) -> dict[str, Any]:
    """What each subject of the same `simulate` call has learned by the end, such as `values`, with subjects first."""
    agent, world, _, values = prepare(model, task, set, subjects, trials, 1, seed)
    return rollout(agent, world, values, trials, seed).memory


def prepare(
    model: ModelLike, task: TaskLike, given: Any, subjects: int, trials: int, sessions: int, seed: int
) -> tuple[type[Agent], World, Space, Floats]:
    """The model, the task with its settings, the model's parameters there, and each subject's values of them."""
    for name, count in {"subjects": subjects, "trials": trials, "sessions": sessions}.items():
        if not isinstance(count, int | np.integer) or count < 1:
            raise PuzzleboxError(f"{name} must be a whole number of at least 1, not {count!r}.")
    if subjects * sessions > MOST_ROWS // 10:
        raise PuzzleboxError(f"That would be {subjects * sessions:,} sessions, and the limit is {MOST_ROWS // 10:,}.")
    if seed < 0:
        raise PuzzleboxError(f"The seed cannot be negative, but is {seed}.")
    agent, world, given = models.model(model), tasks.task(task), {} if given is None else dict(given)
    of_task = [name for name in given if name in settings_of(type(world)) and name not in agent.declared()]
    world = tasks.task(world, **{name: given.pop(name) for name in of_task})
    space = space_in(agent, world)
    return agent, world, space, space.assign(given, subjects)


def space_in(model: type[Agent], task: World) -> Space:
    """A model's default parameters in a task."""
    if issubclass(model, Model) != isinstance(task, Task):
        kinds = ("in trials", "in continuous time")[:: 1 if isinstance(task, Task) else -1]
        raise PuzzleboxError(f"The task {task.name} runs {kinds[0]}, but the model {model.name} {kinds[1]}.")
    endless = isinstance(task, Task) and task.continuing
    return Space.of(model, task.layout, replace(Rewards.of(task.typical_rewards()), endless=endless))


def tabulate(model: type[Agent], task: World, result: Rollout, sessions: int = 1) -> pd.DataFrame:
    """A rollout as a table, in which each subject has `sessions` consecutive runs."""
    columns, starts = model.tabulate(task, dict(result.rows), result.starts)
    subject, session = np.divmod(np.arange(len(starts) - 1, dtype=np.int32), sessions)
    keys = {"subject": np.repeat(subject + 1, np.diff(starts)), "session": np.repeat(session + 1, np.diff(starts))}
    # The first option is the reference of a bias, and a file would not say which that is.
    orders = order_column("choice", task.layout.options)
    orders |= {} if task.layout.multistep else order_column("state", task.layout.states)
    same = np.zeros(starts[-1], np.int8)
    columns |= {name: pd.Categorical.from_codes(same, [text], validate=False) for name, text in orders.items()}
    return pd.DataFrame(keys | columns, copy=False)

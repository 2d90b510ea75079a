"""Synthetic data: a model in a task, as a table that `pb.read` accepts."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from puzzlebox import models, tasks
from puzzlebox.arrays import Floats
from puzzlebox.core import Agent, World
from puzzlebox.core.agent import Memory
from puzzlebox.core.naming import Settings
from puzzlebox.core.space import Space
from puzzlebox.effects.formulas import sides_of, terms_by_parameter
from puzzlebox.effects.predictors import predictors_for
from puzzlebox.effects.shifting import refuse_use_in_start, shifting
from puzzlebox.engine.rollout import MOST_ROWS
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models import ModelLike
from puzzlebox.simulation.given_columns import GivenColumns
from puzzlebox.simulation.simulator import Simulator, space_in
from puzzlebox.tasks import TaskLike
from puzzlebox.tasks.catalogue import settings_of


def simulate(
    model: ModelLike,
    task: TaskLike,
    set: Settings | None = None,
    *,
    subjects: int = 1,
    trials: int = 200,
    sessions: int = 1,
    seed: int = 0,
    inner: bool | Sequence[str] = False,
    columns: Mapping[str, ArrayLike] | None = None,
    effect: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """Let a model act in a task.

    `set` gives parameters, each as one value or one per subject, and settings of the task. Other parameters take
    their typical values. `trials` is per session. `inner` adds the model's latent variables: all, or those named.
    The table's `attrs["parameters"]` has the values that were used.

    `columns` adds conditions to the task. Each is the share of trials on which it is 1 at random, a list of values that
    repeats over the trials, or such a list for each subject or session. In continuous time the values of a list divide
    the session evenly. With `effect="learning_rate ~ laser"`, `set` takes the shift `learning_rate:laser`.
    """
    given = None
    if columns or effect:
        plain = {
            name: value
            for name, value in ({} if set is None else dict(set)).items()
            if ":" not in name and not name.startswith("centre of ")
        }
        agent, world, space, _ = prepare(model, task, plain, subjects, trials, sessions, seed)
        given = GivenColumns.of(columns or {}, world, (subjects, sessions, trials), np.random.default_rng([seed, 1]))
        model = with_effects(agent, world, [effect] if isinstance(effect, str) else effect or (), given.table)
    agent, world, space, values = prepare(model, task, set, subjects, trials, sessions, seed)
    notes = inner if isinstance(inner, bool) else (inner,) if isinstance(inner, str) else tuple(inner)
    simulator = Simulator(agent, world, notes)
    script = given.script(agent) if given else None
    table = simulator.table(simulator.rollout(np.repeat(values, sessions, axis=0), trials, seed, script), sessions)
    table = given.added_to(table) if given else table
    table.attrs["parameters"] = {
        entry.name: float(column[0]) if (column == column[0]).all() else column.tolist()
        for entry, column in zip(space.entries, values.T, strict=True)
        if entry.applies
    }
    return table


def with_effects(model: type[Agent], task: World, formulas: Sequence[str], table: pd.DataFrame) -> type[Agent]:
    """The model whose parameters follow these formulas from row to row, whether a fit would fix them or not."""
    named = [name for formula in formulas for name in sides_of(formula)[0]]
    terms = terms_by_parameter(formulas, (space := space_in(model, task)).changed(free=named), adjust=False)
    moved = {name: predictors_for(own, table) for name, own in terms.items()}
    refuse_use_in_start(model, task.layout, space, moved)
    return shifting(model, space, moved) if moved else model


def final_memory(
    model: ModelLike,
    task: TaskLike,
    set: Settings | None = None,
    *,
    subjects: int = 1,
    trials: int = 200,
    seed: int = 0,
) -> Memory:
    """What each subject of the same `simulate` call has learned by the end, such as `values`, with subjects first."""
    agent, world, _, values = prepare(model, task, set, subjects, trials, 1, seed)
    return Simulator(agent, world).rollout(values, trials, seed).memory


def prepare(
    model: ModelLike,
    task: TaskLike,
    given: Settings | None,
    subjects: int,
    trials: int,
    sessions: int,
    seed: int,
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

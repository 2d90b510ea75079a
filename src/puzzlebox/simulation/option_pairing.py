"""Which of a named task's options each recorded one is. Labels alone cannot say: sides are often counterbalanced."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from puzzlebox import models
from puzzlebox.arrays import Floats, Integers
from puzzlebox.core import Task, World
from puzzlebox.data import Events, Trials
from puzzlebox.data.cells import label_key, listed, option
from puzzlebox.errors import PuzzleboxError
from puzzlebox.simulation.design import starts_of
from puzzlebox.simulation.simulator import Simulator, space_in

_DECISIVE = 5.0  # in log-likelihood
_RUNS, _MOST_TRIALS, _MOST_OPTIONS = 256, 2000, 16
_TRIALS_PER_BIN, _SECONDS_PER_BIN = 5, 60.0


class _Misfit(NamedTuple):
    """Minus the log-likelihood of each recorded reward, if its option were each of the task's."""

    row: Integers
    option: Integers
    cost: Floats


def paired_options(data: Trials | Events, task: World) -> Integers:
    """For each fresh memory and recorded option, the task's option: by label, unless the rewards clearly say otherwise.

    The whole study is asked first, then each subject, and then each session.
    """
    theirs, ours = (list(map(label_key, names)) for names in (task.layout.options, data.options))
    subjects, _, memories = starts_of(data)
    pairing = np.tile(
        [theirs.index(key) for key in ours] if {*theirs} == {*ours} else range(len(ours)), (len(memories) - 1, 1)
    )
    if len(ours) > (2 if task.layout.multistep else _MOST_OPTIONS) and {*theirs} != {*ours}:
        renaming = ",".join(f"{name}=LABEL" for name in data.options)
        raise PuzzleboxError(
            f"The rewards cannot say which option of {task.name} each of yours is. Give yours its labels, "
            f"{listed(task.layout.options)}: {option('column', f'choice=choice[{renaming}]')}"
        )
    if not 1 < len(ours) <= _MOST_OPTIONS or (task.layout.multistep and {*theirs} == {*ours}):
        return pairing
    misfit = _of_trials(data, task) if isinstance(data, Trials) else _of_events(data, task)
    costs = np.zeros((len(pairing), len(ours), len(ours)))
    np.add.at(costs, (np.searchsorted(memories, misfit.row, side="right") - 1, misfit.option), misfit.cost)
    for starts in (memories[[0, -1]], subjects, memories):
        for spans in np.split(np.arange(len(pairing)), np.searchsorted(memories, starts[1:-1])):
            pairing[spans] = _best(costs[spans].sum(axis=0), pairing[spans[0]])
    return pairing


def _best(cost: Floats, usual: Integers) -> Integers:
    from scipy.optimize import linear_sum_assignment

    ours, theirs = linear_sum_assignment(cost)
    return theirs if cost[ours, theirs].sum() < cost[ours, usual].sum() - _DECISIVE else usual


def at_random(name: str, task: World, runs: int, trials: int) -> pd.DataFrame:
    """The table of a model that learns nothing, to see what a task pays."""
    simulator = Simulator(model := models.model(name), task)
    return simulator.table(simulator.rollout(space_in(model, task).assign({}, runs), trials, seed=0))


def _of_trials(data: Trials, task: World) -> _Misfit:
    """By each option's mean reward at that time, and in that state or step, for a subject who chooses at random."""
    assert isinstance(task, Task)
    count = pd.Series(task.continuing | (data.step == 0)).groupby(_memory_of_rows(data)).cumsum().to_numpy() - 1
    probe = at_random("random", task, _RUNS, min(count.max() + 1, _MOST_TRIALS))
    rows = np.flatnonzero(data.teaches & ~np.isnan(data.reward) & (count < _MOST_TRIALS))
    theirs, ours = [(probe["step" if task.continuing else "trial"] - 1) // _TRIALS_PER_BIN], [count // _TRIALS_PER_BIN]
    if "state" in probe and {*data.states} <= {*task.layout.states}:
        theirs, ours = [*theirs, probe["state"].astype(str)], [*ours, np.array(data.states)[data.state]]
    elif "step" in probe and not task.continuing:
        theirs, ours = [*theirs, probe["step"] - 1], [*ours, data.step]
    cells = probe["reward"].groupby([*theirs, probe["choice"].cat.codes])
    means, errors = (each.unstack().reindex(columns=range(len(data.options))) for each in (cells.mean(), cells.sem()))
    level = means.mean(axis=1)
    lead = means.sub(level, axis=0)
    if not np.nanmean(lead**2) > 1.5 * np.nanmean(errors**2):  # the task treats its options alike
        rows = rows[:0]
    place = pd.MultiIndex.from_arrays([key[rows] for key in ours]) if len(ours) > 1 else ours[0][rows]
    expected = lead.fillna(0).add(level, axis=0).reindex(place).to_numpy()
    cost = (data.reward[rows, None] - expected) ** 2 / (2 * np.nanvar(data.reward) + 1e-100)
    return _Misfit(rows, data.choice[rows].astype(np.int64), np.nan_to_num(cost))


def _of_events(data: Events, task: World) -> _Misfit:
    """By each option's share of the income at that time, for a subject who switches at random."""
    paid = at_random("constant-rate", task, _RUNS // 4, 0).query("event == 'reward'")
    rows = np.flatnonzero(data.is_event("reward") & (data.location >= 0) & data.in_session)
    time = data.table["time"].to_numpy()[rows] - data.session_beginnings[data.session_index[rows]]
    counts = np.ones((int(task.stop(0) // _SECONDS_PER_BIN) + 1, len(data.options)))
    np.add.at(counts, ((paid["time"] // _SECONDS_PER_BIN).astype(int), paid["option"].cat.codes), 1)
    shares = counts / counts.sum(axis=1, keepdims=True)
    return _Misfit(rows, data.location[rows], -np.log(shares[(time // _SECONDS_PER_BIN).astype(int)]))


def _memory_of_rows(data: Trials) -> Integers:
    return np.repeat(np.arange(len(data.memory_starts) - 1), np.diff(data.memory_starts))

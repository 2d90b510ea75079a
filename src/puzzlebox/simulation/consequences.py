"""Which of a model's further columns follow from what the subject did, and so cannot be replayed in a simulation."""

import jax
import numpy as np
import pandas as pd

from puzzlebox.arrays import Columns, Floats, Integers
from puzzlebox.behavior.conditions import best_option, programmed
from puzzlebox.core import Layout, Model, Noise, Situation, Trial
from puzzlebox.data import Trials
from puzzlebox.engine.backend import computing
from puzzlebox.simulation.agreement import Past
from puzzlebox.simulation.payoffs import UnknownScheduleError

_LEAST_SHARE, _LEVEL = 0.05, 1e-4  # of a column's variance that behaviour must explain, and how surely
_MOST_ROWS, _MOST_OPTIONS = 50_000, 16


def outcome_columns(model: type[Model], trials: Trials, columns: Columns, early: set[str]) -> list[str]:
    """Those that a trial's own choice and reward bring about, such as its gain and its loss. `trials` has no misses.

    A column that the model reads `early`, before the choice, cannot be one. One that follows earlier trials is refused.
    """
    past, found = Past(trials), []
    chosen = past.chosen[:, :_MOST_OPTIONS].astype(float)
    reward = np.nan_to_num(trials.reward - np.nanmean(trials.reward))[:, None]
    now = np.hstack([chosen, chosen * reward, chosen * (reward > 0)])
    earlier = np.hstack([past.recent(now, count) for count in (1, 2, 8)])
    for name in model.columns:
        column = columns[f"column:{name}"].reshape(len(trials), -1)
        column = np.where(np.isnan(column), np.nanmin(column, initial=0) - 1, column)  # being empty may be the news
        ones = np.ones((len(trials), 1))
        own = np.hstack([ones, *(past.recent(np.hstack([column, ones]), count) for count in (1, 2, 8, 32))])
        if name not in early and _explains(now, column, np.hstack([own, earlier])):
            found.append(name)
            own = np.hstack([own, now])
        if _explains(earlier, column, own):
            raise UnknownScheduleError(
                f"{model.name} reads the column {name!r}, which follows the subject's earlier choices or rewards, so "
                "its recorded values do not hold for a model that makes its own. Keep that quantity in the model's "
                "memory, or name a task that provides it with --task."
            )
    return found


def _explains(regressors: Floats, column: Floats, controls: Floats) -> bool:
    from scipy.special import fdtrc

    rows = slice(None, None, -(-len(column) // _MOST_ROWS))
    column = column[rows] - column[rows].mean(axis=0)

    def left_by(design: Floats) -> tuple[Floats, int]:
        design = design[rows] / np.maximum(np.abs(design[rows]).max(axis=0), 1e-100)
        weights, _, rank, _ = np.linalg.lstsq(design, column, rcond=1e-9)
        return ((column - design @ weights) ** 2).sum(axis=0), int(rank)

    (before, fewer), (after, more) = left_by(controls), left_by(np.hstack([controls, regressors]))
    if not fewer < more < len(column):
        return False
    ratio = (before - after) / (more - fewer) / np.maximum(after / (len(column) - more), 1e-300)
    clear = (before - after > _LEAST_SHARE * before) & (before > 1e-12 * (column**2).sum(axis=0))
    return bool((clear & (fdtrc(more - fewer, len(column) - more, np.maximum(ratio, 0)) < _LEVEL)).any())


def donors(trials: Trials, payoffs: Floats, generator: np.random.Generator, model: str) -> Integers:
    """Rows x options: a recorded trial at random that paid the same, for that option, and in that state and
    with that option the best if any did.
    """
    seen = np.flatnonzero(~np.isnan(trials.reward))
    amounts, amount = np.unique(trials.reward[seen], return_inverse=True)
    wanted = pd.Index(amounts).get_indexer(payoffs.ravel()).reshape(payoffs.shape)
    if ((wanted < 0) & (True if trials.available is None else trials.available)).any():
        raise UnknownScheduleError(
            f"{model} reads columns that are part of the outcome, and the table does not say what they would have "
            "been for other choices. Name a task that provides them with --task."
        )
    count, picked = len(trials.options), np.zeros(payoffs.shape, np.int64)
    cell = trials.state[:, None].astype(np.int64) * count + np.arange(count)
    schedule = programmed(trials.table, trials.options, ("p", "mean"))
    best = 0 if schedule is None else best_option(schedule)[:, None] + 1
    for context in (0 * cell, cell % count, cell, cell * (count + 1) + best):  # each narrower than the last
        keys = context[seen, trials.choice[seen]] * len(amounts) + amount
        order, sought = np.argsort(keys, kind="stable"), context * len(amounts) + np.maximum(wanted, 0)
        first, stop = (np.searchsorted(keys[order], sought, side) for side in ("left", "right"))
        at = np.minimum(first + (generator.random(payoffs.shape) * (stop - first)).astype(int), len(seen) - 1)
        picked = np.where(stop > first, seen[order[at]], picked)
    return picked


def read_before_choice(model: type[Model], layout: Layout, entries: int, columns: Columns) -> set[str]:
    """The columns without which the model cannot choose."""
    shapes = {name: jax.ShapeDtypeStruct(columns[f"column:{name}"].shape[1:], float) for name in model.columns}

    def decide(values: jax.Array, given: dict[str, jax.Array]) -> object:
        agent = model.running(layout, values, None, Noise())
        trial = Trial.facing(layout, Situation(np.int32(0), None, given), True)  # type: ignore[arg-type]
        agent.vary_parameters(given)
        chosen = trial._replace(choice=jax.numpy.exp(agent.decide(trial)))
        return [each.draw(Noise()) for each in agent.further_responses(chosen).values()]

    early = set()
    for name in shapes:
        try:
            with computing():
                jax.eval_shape(decide, np.zeros(entries), {other: shapes[other] for other in shapes.keys() - {name}})
        except KeyError:
            early.add(name)
    return early

"""What a model does, found by trying it, so that a user's own is known as well as one of the catalogue."""

from dataclasses import replace

import numpy as np

from puzzlebox.arrays import Flags
from puzzlebox.core import Model
from puzzlebox.core.record import Record
from puzzlebox.data import Events, Trials
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.simulation.consequences import outcome_columns, read_before_choice
from puzzlebox.simulation.payoffs import UnknownScheduleError

_UNITS_TRIED = 32


def uses_reward(likelihood: Likelihood, data: Trials | Events) -> bool:
    """Whether other outcomes would change its likelihood of the same choices, at any of a few parameter values."""
    record, space, generator = likelihood.record, likelihood.space, np.random.default_rng(0)
    names = ("reward", "forgone", *_outcomes(likelihood, data))
    changed = {
        name: generator.permutation(column) + generator.choice([0, record.rewards.scale], column.shape)
        for name, column in record.columns.items()
        if name in names
    }
    other = likelihood.but(record=replace(record, columns=record.columns | changed))
    units = np.argsort(-likelihood.n_choices, kind="stable")[:_UNITS_TRIED]
    values = np.repeat(space.probes[:, list(space.free_positions)], len(units), axis=0)
    before, after = (each(values, np.tile(units, len(space.probes))) for each in (likelihood, other))
    return not np.allclose(before, after, rtol=0, atol=1e-9)


def without_rewards(likelihood: Likelihood, data: Trials | Events, left: float = 0.0) -> Record:
    """Its record, with every outcome at the mean for its step of a trial, or in continuous time at 0.

    Some share of each outcome's distance from there may be `left`.
    """
    record, hidden = likelihood.record, {}
    for name in {"reward", "forgone", *_outcomes(likelihood, data)} & record.columns.keys():
        column = record.columns[name].astype(float)
        if isinstance(data, Trials):
            for rows in (data.teaches & (data.ends_episode == last) for last in (False, True)):
                if np.isfinite(own := column[rows]).any():
                    column[rows] = left * own + (1 - left) * np.nanmean(own)
        hidden[name] = column if isinstance(data, Trials) else left * column
    return replace(record, columns=record.columns | hidden)


def influential(likelihood: Likelihood) -> Flags:
    """Which of the free entries bear on the likelihood, at values away from 0 and from each other."""
    space = likelihood.space
    units = np.argsort(-likelihood.n_choices, kind="stable")[:: -(-len(likelihood.units) // _UNITS_TRIED)]
    here, there = space.probes[1:, list(space.free_positions)]
    values = np.repeat(np.vstack([here, np.where(np.eye(len(here)), there, here)]), len(units), axis=0)
    found = likelihood(values, np.tile(units, 1 + len(here))).reshape(-1, len(units))
    return ~np.isclose(found[1:], found[0], rtol=1e-12, atol=1e-9).all(axis=1)


def _outcomes(likelihood: Likelihood, data: Trials | Events) -> list[str]:
    """The further columns that may carry the outcome."""
    model, record = likelihood.model, likelihood.record
    if not (model.columns and issubclass(model, Model) and isinstance(data, Trials)):
        return []
    columns = {name: column[data.teaches] for name, column in record.columns.items()}
    early = read_before_choice(model, record.layout, len(likelihood.space.entries), columns)
    try:
        names = outcome_columns(model, data.select(data.teaches), columns, early)
    except UnknownScheduleError:  # one follows earlier trials, as the last reward does
        names = list(model.columns)
    return [f"column:{name}" for name in names]

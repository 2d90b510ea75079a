"""A fit of several strategies: labels that all units share, and how much and how long each strategy is used."""

from dataclasses import replace

import numpy as np
import pandas as pd

from puzzlebox.core.space import Space
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import modes
from puzzlebox.inference.optimize.labels import relabelled
from puzzlebox.inference.units import Units, unit_keys, unit_starts

_PROBABILITIES = r"^strategy_probability_\d+$"


def with_shared_labels(likelihood: Likelihood) -> Likelihood:
    """With the estimates of a fit to all units together as the typical values, and the most used strategy first."""
    if not (likelihood.model.relabellings() and likelihood.space.free):
        return likelihood
    pooled, space = likelihood.but(units=Units.of(likelihood.record, "all"), by="all"), likelihood.space
    values = modes(pooled, with_prior=True).values
    shares = pooled.table(space.complete(values)).filter(regex=_PROBABILITIES).mean().to_numpy()
    orders = relabelled(pooled, values)
    typical = dict(zip(space.names, orders[max(orders, key=lambda order: tuple(shares[list(order)]))][0], strict=True))
    return likelihood.but(space=Space(tuple(replace(e, value=typical.get(e.name, e.value)) for e in space.entries)))


def strategy_table(likelihood: Likelihood, rows: pd.DataFrame) -> pd.DataFrame | None:
    """A row for each unit and strategy, from the rows with their latent variables."""
    starts = unit_starts(likelihood.record, likelihood.by)
    counted = likelihood.record.outcome >= 0
    unit, keys = np.repeat(np.arange(len(starts) - 1), np.diff(starts)), unit_keys(likelihood.record, likelihood.by)
    tables = []
    for number, name in enumerate(rows.filter(regex=_PROBABILITIES), 1):
        means = rows.loc[counted, [name, f"strategy_stay_{number}"]].groupby(unit[counted]).mean()
        share, stay = means.reindex(range(len(keys))).to_numpy().T
        with np.errstate(divide="ignore"):
            tables.append(keys.assign(strategy=number, share=share, stay_probability=stay, dwell_trials=1 / (1 - stay)))
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True) if tables else None

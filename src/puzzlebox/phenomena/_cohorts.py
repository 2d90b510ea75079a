"""Several groups of simulated subjects in one run, which costs a single compilation."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from puzzlebox.arrays import Floats
from puzzlebox.core.naming import Settings
from puzzlebox.simulation.simulating import simulate


def cohorts(
    model: str, task: str, settings: Settings, size: int, trials: int, seed: int, inner: Sequence[str] = ()
) -> pd.DataFrame:
    """`size` subjects in each group. A list in `settings` has a value for each group, which `group` counts from 0."""
    groups = max((len(value) for value in settings.values() if isinstance(value, list)), default=1)
    given = {name: np.repeat(value, size) if isinstance(value, list) else value for name, value in settings.items()}
    table = simulate(model, task, given, subjects=groups * size, trials=trials, seed=seed, inner=inner or False)
    return table.assign(group=(table["subject"] - 1) // size)


def by_trial(table: pd.DataFrame, values: ArrayLike) -> Floats:
    """Values of the rows of `cohorts`, summed within each trial, as groups x subjects x trials."""
    starts = np.flatnonzero(table["step"] == 1) if "step" in table else np.arange(len(table))
    sums: Floats = np.add.reduceat(np.broadcast_to(np.asarray(values, float), len(table)), starts)
    return sums.reshape(table["group"].iloc[-1] + 1, -1, table["trial"].iloc[-1])


def course(values: Floats, points: int = 20) -> tuple[Floats, Floats]:
    """To plot subjects x trials: the middles of equal runs of trials, and the mean in each."""
    trials = values.shape[-1]
    return (np.arange(points) + 0.5) * trials / points, values.reshape(-1, points, trials // points).mean(axis=(0, 2))

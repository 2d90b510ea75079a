"""A fitted model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd

from puzzlebox.arrays import Flags, Floats
from puzzlebox.data import Events, Trials
from puzzlebox.inference.hierarchical.group_fit import GroupFit
from puzzlebox.inference.likelihood import Likelihood, as_given
from puzzlebox.inference.optimize.estimation import Estimates
from puzzlebox.inference.options import Fitting
from puzzlebox.inference.strategies import strategy_table
from puzzlebox.inference.units import unit_keys
from puzzlebox.results import Result
from puzzlebox.results.fit_tables import Draws, FitTables, unit_labels
from puzzlebox.results.provenance import Json


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Result, FitTables):
    """`parameters` has a row for each unit, `trials` one for each row of the data, and `group` the population."""

    command = "fit"
    file_names: ClassVar = {name: f"{name}.csv" for name in ("parameters", "trials", "group", "strategies")} | {
        "draws": "draws.npz"
    }
    shown = ("parameters", "group", "strategies")
    stated = ("model", "fixed", "log_evidence", "units")

    likelihood: Likelihood
    fitting: Fitting
    estimates: Estimates
    parameters: pd.DataFrame = field()
    group_fit: GroupFit | None = None
    data: Trials | Events = field(kw_only=True)

    @property
    def model(self) -> str:
        """The model's name."""
        return self.likelihood.model.name

    @property
    def verdict(self) -> str:
        return f"{self.model}, fitted by {self.fitting.method}."

    @property
    def names(self) -> list[str]:
        """The parameters that were estimated."""
        return self.likelihood.space.names

    @property
    def fixed(self) -> dict[str, float]:
        """The parameters that were not, and their values."""
        return self.likelihood.space.fixed

    @property
    def units(self) -> list[list[str]]:
        """The subject and any session of each unit, in the order of `values` and `draws`."""
        return unit_labels(unit_keys(self.likelihood.record, self.likelihood.by))

    @property
    def values(self) -> Floats:
        """Units x all of the model's entries, as the engine takes them. A unit that failed has NaN."""
        worked = np.isfinite(self.estimates.log_likelihood)[:, None]
        return self.likelihood.space.complete(np.where(worked, self.estimates.values, np.nan))

    @cached_property
    def rows(self) -> pd.DataFrame:
        """`trials`, in the order in which they ran."""
        unknown: Flags = np.zeros(self.values.shape, bool)
        unknown[:, list(self.likelihood.space.free_positions)] = self.estimates.flat
        return self.likelihood.table(self.values, unknown)

    @cached_property
    def trials(self) -> pd.DataFrame:
        """Every input row under its own index, with `choice_probability` (one step ahead) and the latent variables."""
        return as_given(self.rows, self.data).copy(deep=False)

    @cached_property
    def strategies(self) -> pd.DataFrame | None:
        """For a model of several: each unit's `share` of choices by each, and how many trials each lasts on average."""
        has_some = "strategy_stay_1" in self.likelihood.program.steps.step.returns[2]
        return strategy_table(self.likelihood, self.rows) if has_some else None

    @property
    def group(self) -> pd.DataFrame | None:
        """The group's means, spreads and effects, for `em` and `bayes`."""
        return self.group_fit.table if self.group_fit else None

    @property
    def draws(self) -> Draws | None:
        """For `bayes`, chains x draws (x units) by name."""
        return self.group_fit.draws if self.group_fit else None

    @property
    def log_evidence(self) -> float | None:
        """For `em` and `bayes`, with the units' and the group's parameters integrated out."""
        return float(self.group_fit.unit_evidence.sum()) if self.group_fit else None

    @cached_property
    def run(self) -> Json:
        """Also each parameter's range and prior."""
        entries = {
            entry.name: {
                "range": [float(end) for end in entry.search],
                "link": entry.link,
                "prior": entry.prior or f"normal({entry.centre:.6g}, {entry.spread:.6g}) on the link scale",
            }
            for entry in self.likelihood.space.free
        }
        return super().run | {"parameters": entries}

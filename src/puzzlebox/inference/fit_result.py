"""A fitted model."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from puzzlebox.core.record import Floats
from puzzlebox.data import Events, Trials
from puzzlebox.inference.hierarchical.group_fit import GroupFit
from puzzlebox.inference.likelihood import Likelihood, as_given
from puzzlebox.results.storage import FitTables, run_record, save_folder


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitTables):
    """`parameters` has a row for each unit, `trials` one for each row of the data, and `group` the population."""

    data: Trials | Events
    likelihood: Likelihood
    parameters: pd.DataFrame
    options: dict[str, Any]  # what `fit` was asked for
    group_fit: GroupFit | None = None

    @property
    def model(self) -> str:
        """The model's name."""
        return self.likelihood.model.name

    @property
    def names(self) -> list[str]:
        """The parameters that were estimated."""
        return self.likelihood.space.names

    @property
    def fixed(self) -> dict[str, float]:
        """The parameters that were not, and their values."""
        return self.likelihood.space.fixed

    @property
    def values(self) -> Floats:
        """Units x all of the model's entries, as the engine takes them."""
        return self.likelihood.space.complete(self.parameters[self.names].to_numpy(float))

    @cached_property
    def trials(self) -> pd.DataFrame:
        """Every input row, with `choice_probability` (one step ahead) and the model's latent variables."""
        return as_given(self.likelihood.table(self.values), self.data)

    @property
    def group(self) -> pd.DataFrame | None:
        """The group's means, spreads and effects, for `em` and `bayes`."""
        return self.group_fit.group if self.group_fit else None

    @property
    def draws(self) -> dict[str, Floats] | None:
        """For `bayes`, chains x draws (x units) by name."""
        return self.group_fit.draws if self.group_fit else None

    @property
    def log_evidence(self) -> float | None:
        """For `em` and `bayes`, with the units' and the group's parameters integrated out."""
        return float(self.group_fit.unit_evidence.sum()) if self.group_fit else None

    @property
    def notes(self) -> tuple[str, ...]:
        """What was assumed, and what to distrust, in plain sentences."""
        notes = [f"Fixed: {', '.join(f'{name} = {value:g}' for name, value in self.fixed.items())}."] * bool(self.fixed)
        if (neutral := self.likelihood.record.rewards.neutral) and neutral in self.fixed.values():
            notes.append(f"Since 0 lies outside the range of rewards, the mean reward, {neutral:g}, takes its place.")
        if doubtful := int((self.parameters["status"] != "ok").sum()):
            notes.append(f"{doubtful:,} of {len(self.parameters):,} units have something to distrust: see `status`.")
        return (*notes, *(self.group_fit.notes if self.group_fit else ()))

    @cached_property
    def run(self) -> dict[str, Any]:
        """How it was made: what `run.json` holds."""
        entries = {
            entry.name: {
                "range": [float(end) for end in entry.search],
                "link": entry.link,
                "prior": entry.prior or f"normal({entry.centre:.6g}, {entry.spread:.6g}) on the link scale",
            }
            for entry in self.likelihood.space.free
        }
        details = {"parameters": entries, "fixed": self.fixed, "log_evidence": self.log_evidence}
        return run_record("fit", self.data, self.options, self.notes, model=self.model, **details)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the tables and `run.json`, for `pb.load`."""
        save_folder(folder, self.files(), self.run, overwrite)

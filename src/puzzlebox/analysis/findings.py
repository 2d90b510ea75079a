"""Everything that `analyze` computes, before it is put into words."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from puzzlebox.analysis.candidates import Candidates
from puzzlebox.analysis.ranking import Ranking
from puzzlebox.behavior.description import Description
from puzzlebox.comparison.comparing import Comparison
from puzzlebox.comparison.mechanisms.verdicts import Mechanisms
from puzzlebox.comparison.model_search import Search
from puzzlebox.core.parameter import to_link
from puzzlebox.data import Events, Trials
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.optimize.intervals import Z_95
from puzzlebox.results import Result
from puzzlebox.results.fit_tables import Draws
from puzzlebox.validation.predictive_check import FitCheck
from puzzlebox.validation.recovery import Recovery
from puzzlebox.validation.rescaling import Rescaling


@dataclass(frozen=True, eq=False, repr=False)
class Findings(Result):
    """A step that could not be done is None, and `remarks` says why under its name."""

    mechanisms: Mechanisms | None
    candidates: Candidates
    left_out: dict[str, str]  # the models that were refused or failed, and why
    ranking: Ranking
    fit: Fit  # of the chosen model
    description: Description | None
    check: FitCheck | None
    rescaling: Rescaling | None
    recovery: Recovery | None
    search: Search | None
    remarks: dict[str, str]
    invocation: str  # that repeats the run
    simulated: bool  # whether the data are the built-in example
    data: Trials | Events = field(kw_only=True)

    @property
    def model(self) -> str:
        """The model whose parameters are shown: the one that holds what was found, or the pick of those given."""
        return self.ranking.chosen

    @property
    def comparison(self) -> Comparison:
        """The ranking of all the candidates."""
        return self.ranking.comparison

    @property
    def group(self) -> pd.DataFrame | None:
        """The group's means and spreads, if the model has parameters."""
        return self.fit.group

    @property
    def strategies(self) -> pd.DataFrame | None:
        """How much each is used, if the model has several."""
        return self.fit.strategies

    @property
    def draws(self) -> Draws | None:
        """The posterior draws, if it was sampled."""
        return self.fit.draws

    @property
    def trials(self) -> pd.DataFrame:
        """Every input row, with the model's latent variables."""
        return self.fit.trials

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """Each unit's shrunken estimates. `status` also marks the subjects that a learner fails to predict."""
        table = self.fit.parameters
        if self.model in self.ranking.blind:
            return table
        above = self.ranking.above_baseline()
        doubt = f"this subject's held-out data are predicted no better than by {self.ranking.baseline}"
        status = table["status"].map(lambda status: doubt if status == "ok" else f"{status}; {doubt}")
        return table.assign(status=status.where(table["subject"].isin(above.index[~above]), table["status"]))

    @cached_property
    def reliability(self) -> pd.Series:
        """For each parameter, the share of the variance between units that their estimates capture, on the link scale.

        That is the variance of the shrunken estimates, over itself plus their mean posterior variance.
        """
        shares = {}
        for entry in self.fit.likelihood.space.free:
            columns = (self.fit.parameters[entry.name + suffix] for suffix in ("", "_lower", "_upper"))
            middle, lower, upper = (to_link(column, entry.low, entry.high) for column in columns)
            with np.errstate(invalid="ignore"):
                shares[entry.name] = middle.var() / (middle.var() + (((upper - lower) / (2 * Z_95)) ** 2).mean())
        return pd.Series(shares, dtype=float)

    @property
    def one_sided(self) -> pd.Series:
        """For each subject, whether fewer than two options were ever chosen."""
        record = self.fit.likelihood.record
        subject = np.repeat(np.arange(len(record.subject_starts) - 1), np.diff(record.subject_starts))
        return pd.Series(record.outcome).where(record.outcome >= 0).groupby(subject).nunique() < 2

    @property
    def unit(self) -> str:
        """What has a set of parameters of its own."""
        return "session" if self.fit.likelihood.by == "session" else "subject"

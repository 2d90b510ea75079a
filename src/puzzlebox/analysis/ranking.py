"""What a comparison allows one to conclude."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf, nan

import pandas as pd

from puzzlebox.comparison.comparing import Comparison
from puzzlebox.core import Agent
from puzzlebox.inference.fit_result import Fit

LEAST_LEAD = 5.0  # in log-likelihood: a smaller lead can be steady by chance, and is left to the evidence to judge
DECISIVE = 5.0  # in log evidence: a Bayes factor of about 150


@dataclass(frozen=True, eq=False)
class Ranking:
    """A comparison, with its baseline and any ceilings, which are yardsticks and cannot win."""

    comparison: Comparison
    models: Mapping[str, type[Agent]]  # by name, the baseline first
    blind: Collection[str]  # those that make no use of reward
    outweighed: dict[str, float] = field(default_factory=dict)  # by how much log evidence, in favour of the best
    holder: str = ""  # the model that holds the mechanisms found, if the report follows that
    shortfall: float = nan  # of its log evidence, against a best model that clearly out-predicts it

    @property
    def baseline(self) -> str:
        """The level of chance."""
        return next(iter(self.models))

    @property
    def ceilings(self) -> list[str]:
        """The models that are scored on held-out data only."""
        return [name for name, model in self.models.items() if model.held_out_only]

    @cached_property
    def rules(self) -> list[str]:
        """The models that can win, best first."""
        return [name for name in self.comparison["model"] if name not in self.ceilings]

    @property
    def best(self) -> str:
        """The one that predicted best."""
        return self.rules[0]

    @cached_property
    def sizes(self) -> pd.Series:
        """Each model's number of parameters."""
        return self.comparison.table.set_index("model")["n_parameters"]

    @cached_property
    def unbeaten(self) -> list[str]:
        """The models still in the running, best first. The best is always one.

        A model is out if another clearly out-predicts it, or if it trails a simpler one that is out: noisy scores
        must not save it.
        """
        out: list[str] = []
        for name in self.rules:
            trails = any(self.sizes[other] < self.sizes[name] for other in out)
            if trails or name in self.outweighed or any(self.beats(other, name) for other in self.rules):
                out.append(name)
        return [name for name in self.rules if name not in out]

    @cached_property
    def chosen(self) -> str:
        """The `holder`, or else the unbeaten model with the fewest parameters; among equals one that ignores reward."""
        return self.holder or min(self.unbeaten, key=lambda name: (self.sizes[name], name not in self.blind))

    def beats(self, model: str, other: str) -> bool:
        """Whether one model's lead is large enough to matter, and its 95% interval lies above 0."""
        lead, _, clear = self.comparison.gap(model, other)
        return clear and lead > LEAST_LEAD

    def settled(self, fit_of: Callable[[str], Fit]) -> "Ranking":
        """Without the simpler models against which the evidence of all the data is decisive.

        Held-out scores use only part of the data, and fit each unit alone. Where they leave a tie, group fits can
        break it, but only in favour of the model that also predicted best, and not between different responses.
        """
        if self.chosen == self.best or any(note.topic == "responses" for note in self.comparison.notes):
            return self
        if self.holder:
            beaten = self.beats(self.best, self.holder)
            return (
                replace(self, shortfall=_evidence(fit_of(self.best)) - _evidence(fit_of(self.holder)))
                if beaten
                else self
            )
        gap = _evidence(fit_of(self.best)) - _evidence(fit_of(self.chosen))
        if not DECISIVE < gap < inf:
            return self
        return replace(self, outweighed=self.outweighed | {self.chosen: gap}).settled(fit_of)

    @cached_property
    def parts(self) -> pd.DataFrame:
        """What a part is worth, from every pair of candidates that differ in that part alone."""
        pieces, rows = {name: {*self.models[name].specification.members} for name in self.rules}, []
        for model, larger in pieces.items():
            for without, smaller in pieces.items():
                if smaller < larger and len(added := larger - smaller) == 1:
                    gain, error, _ = self.comparison.gap(model, without)
                    rows.append((str(added.pop()), without, gain, error, self.beats(model, without)))
        table = pd.DataFrame(rows, columns=["part", "added_to", "gain", "gain_standard_error", "clear"])
        return table.sort_values("part", kind="stable", ignore_index=True)

    def above_baseline(self) -> pd.Series:
        """For each subject with held-out data, whether the chosen model predicts them better than the baseline."""
        scores = self.comparison.by_subject
        return scores[self.chosen] > scores[self.baseline]


def _evidence(fit: Fit) -> float:
    """With no parameters to integrate out, that is the likelihood."""
    return fit.log_likelihood if fit.log_evidence is None else fit.log_evidence

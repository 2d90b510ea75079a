"""What `mechanisms` returns, and its sentences. None says more than a row of the table does."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import pandas as pd

from puzzlebox.core import Agent
from puzzlebox.core.mechanism import LEARNING
from puzzlebox.data import Events, Trials
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.fitting import fitted
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.options import Fitting
from puzzlebox.results import Result
from puzzlebox.results.wording import capitalised, joined, number, span

PRESENT, NOT_SHOWN, EFFECT = "present", "not shown", "effect"
_MOST_NAMED = 4  # in the verdict


@dataclass(frozen=True, eq=False, repr=False)
class Mechanisms(Result):
    """`table` has a verdict on each mechanism and effect. `model` holds what was found, and `fit` estimates it."""

    command = "mechanisms"
    file_names: ClassVar = {"table": "mechanisms.csv"}
    stated = ("best", "present", "alternatives", "answer")

    table: pd.DataFrame
    alternatives: list[list[str]]  # each a set of mechanisms of which one is needed, though none is shown
    assumed_stimuli: list[str]  # the columns that were taken for such unasked
    unread: list[str]  # the columns that clearly go with the choice, and that no model reads
    likelihood: Likelihood  # of the model that holds what was found
    fitting: Fitting  # with the options that it needs
    model: type[Agent]
    data: Trials | Events = field(kw_only=True)

    @property
    def best(self) -> str:
        """The name of that model."""
        return self.model.name

    @cached_property
    def fit(self) -> Fit:
        """That model, by `em` unless another method was named, and with any effects."""
        return fitted(self.likelihood, self.data, self.fitting)

    @property
    def present(self) -> list[str]:
        """The mechanisms that were shown."""
        return list(dict.fromkeys(row.mechanism for row in self._rows(PRESENT)))

    def _rows(self, verdict: str, effects: bool = False) -> list[Any]:
        table = self.table
        return list(table[(table["verdict"] == verdict) & ((table["mechanism"] == EFFECT) == effects)].itertuples())

    def _strongest_first(self) -> list[Any]:
        return sorted(self._rows(PRESENT), key=lambda row: (row.mechanism != LEARNING, -row.log_evidence))

    @property
    def verdict(self) -> str:
        found = [row.meaning for row in self._strongest_first() if row.mechanism != LEARNING]
        others = joined(
            found
            if len(found) <= _MOST_NAMED
            else [*found[: _MOST_NAMED - 1], f"{len(found) - _MOST_NAMED + 1} more mechanisms"]
        )
        if LEARNING in self.present:
            text = f"{'Choices or their times' if 'rt' in self.model.responses else 'Choices'} depend on past rewards"
            text += f", and the data show {others}." if others else "."
        else:
            text = "Learning from reward is not shown" + (
                f". The data show {others}." if others else ", nor is any other mechanism."
            )
        if self.assumed_stimuli:
            text += f" That takes {joined(self.assumed_stimuli)} to have been shown before the choice."
        if self.unread:
            text += f" But the choice also goes with {joined(self.unread)}, which no model here reads."
        effects = self.table[self.table["mechanism"] == EFFECT]
        for term, rows in effects.groupby("term", sort=False):
            moved = [
                f"{'raises' if row.estimate > 0 else 'lowers'} {row.parameter}"
                for row in rows.itertuples()
                if row.verdict == PRESENT
            ]
            text += f" The predictor {term} {joined(moved) or 'is not shown to move any parameter'}."
        return text

    @cached_property
    def answer(self) -> list[str]:
        """The verdict, and then paragraphs: what is present, what is not shown, and any effects."""
        paragraphs = (" ".join(each) for each in (self._found(), self._not_shown(), self._effects()))
        return [self.verdict, *filter(None, paragraphs)]

    def sentences(self) -> list[str]:
        return [*self.answer, *self.notes]

    def _found(self) -> Iterator[str]:
        for row in self._strongest_first():
            size = f": {row.parameter} is {number(row.estimate)} ({span(row.lower, row.upper)})" * bool(row.parameter)
            differ = ", so its direction is unsure or differs between subjects" * (
                row.lower < row.if_absent < row.upper
            )
            yield f"{capitalised(row.meaning)}{size}{differ}; log evidence {number(row.log_evidence)}."
        for names in self.alternatives:
            if len(names) > 1:
                yield f"Something more is needed, and the data cannot tell whether it is {joined(names, 'or')}."
            else:
                yield f"Something more is needed. It could be {names[0]}, or several of the others together."

    def _not_shown(self) -> Iterator[str]:
        rows, learns = self._rows(NOT_SHOWN), LEARNING in self.present
        bounds = [
            f"{row.mechanism} ({row.parameter} {span(row.lower, row.upper)})" if row.parameter else row.mechanism
            for row in rows
            if pd.notna(row.estimate) or row.mechanism == LEARNING
        ]
        if bounds:
            yield f"Not shown, with how large each could still be: {joined(bounds)}."
        if not learns and len(bounds) < len(rows):
            yield "Without learning, nothing can be said of how it works."

    def _effects(self) -> Iterator[str]:
        for row in self._rows(PRESENT, effects=True):
            size = f"{number(row.estimate)} ({span(row.lower, row.upper)})"
            yield f"The effect of {row.term} on {row.parameter} is {size}; log evidence {number(row.log_evidence)}."
        terms = pd.DataFrame(self._rows(NOT_SHOWN, effects=True))
        for term, rows in terms.groupby("term", sort=False) if len(terms) else ():
            bounds = [f"{row.parameter} ({span(row.lower, row.upper)})" for row in rows.itertuples()]
            yield f"No effect of {term} is shown on {joined(bounds, 'or')}."
        if len(terms) and ((terms["lower"] > 0) | (terms["upper"] < 0)).any():
            yield "Among so many intervals, one that just misses 0 is no more than a hint."

"""`search`: from a learner, add and drop parts by held-out likelihood, and score the winner on untouched data."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Unpack

import numpy as np
import pandas as pd

from puzzlebox import models
from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.comparison.comparing import require_same_responses
from puzzlebox.comparison.cross_validation import Folds, held_out
from puzzlebox.comparison.gaps import Gap
from puzzlebox.core import Agent
from puzzlebox.core.record import By, Record
from puzzlebox.data import Events, Source, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.fitting import fitted
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.options import Fitting, Options, sharing_records
from puzzlebox.inference.units import unit_starts
from puzzlebox.models import ModelLike
from puzzlebox.models.catalogue import catalogue
from puzzlebox.parallel.pieces import spreading
from puzzlebox.progress import track
from puzzlebox.results import Note, Result
from puzzlebox.results.storage import Content

Parts = frozenset[str]

_UNITS_TO_SPARE = 20  # with this many, some can be set aside whole
_ENOUGH_HELD_OUT = 20_000  # choices, beyond which further folds cost more than they tell
_SLACK = 0.01  # in log-likelihood, so that the optimiser's tolerance never passes for a gain


@dataclass(frozen=True, eq=False, repr=False)
class Search(Result):
    """`table` says what each part is worth to the winner, or would be, and `steps` lists every model that was tried.

    A `gain` is in held-out log-likelihood. The search chose by those, which flatters them. A `final_gain` comes from
    data that it never saw.
    """

    command = "search"
    file_names: ClassVar = {"table": "search.csv", "steps": "search_steps.csv"}
    stated = ("best", "final_log_likelihood")

    winner: Likelihood
    fitting: Fitting
    table: pd.DataFrame
    steps: pd.DataFrame
    final_log_likelihood: float
    finding: str
    data: Trials | Events = field(kw_only=True)

    @property
    def model(self) -> type[Agent]:
        """The winner."""
        return self.winner.model

    @property
    def best(self) -> str:
        """Its name."""
        return self.model.name

    @property
    def verdict(self) -> str:
        return self.finding

    @cached_property
    def fit(self) -> Fit:
        """The winner, fitted to all the data by the method and with the effects that the search was given."""
        return fitted(self.winner, self.data, self.fitting)

    def files(self) -> dict[str, Content]:
        """Also the winner's estimates, if a method other than the default was asked for."""
        estimates = (
            {} if self.fitting.method == "mle" else {"parameters.csv": self.fit.parameters, "group.csv": self.fit.group}
        )
        return super().files() | {name: table for name, table in estimates.items() if table is not None}


def search(
    learner: ModelLike, data: Source, *, parts: Sequence[ModelLike] | None = None, **options: Unpack[Options]
) -> Search:
    """Add the part that helps most while one gains more than its standard error, and drop any that no longer does.

    `parts` defaults to all that suit the learner and the data and have a smooth likelihood. Parts written into
    `learner` always stay. The options are those of `fit`, and one that names a parameter applies to the models that
    have it. `method` and `effect` are for the result's `fit`.
    """
    fitting = Fitting.of(options)
    observed = fitting.read(data)
    family = _Family.of(learner, parts, observed, fitting)
    searching, final, set_aside = _divided(family)
    with spreading(fitting.client, fitting.checkpoint):
        best, steps = _walk(searching)
        rows = []
        for part in track("Scoring on the data set aside", [p for p in family.parts if family.allows(best | {p})]):
            pair = (best | {part}, best - {part})
            rows.append((part, part in best, *searching.gain(*pair), *(final.gain(*pair) if part in best else ())))
        lead, error = final.gain(best, Parts())
    names = ["part", "kept", "gain", "gain_standard_error", "final_gain", "final_gain_standard_error"]
    table = pd.DataFrame([dict(zip(names, row, strict=False)) for row in rows], columns=names)
    tried = [
        (step, family.likelihood(parts).model.name, searching.scores(parts).sum()) for parts, step in steps.items()
    ]
    winner, start = family.likelihood(best), family.learner.name
    verdict = (
        f"The search ends at {winner.model.name}. On {final.folds.n_choices.sum():,} choices that it never saw, that "
        f"is {'ahead of' if lead >= 0 else 'behind'} {start} by {abs(lead):,.1f} in log-likelihood (standard error "
        f"{error:,.1f})."
    )
    return Search(
        winner,
        replace(fitting, client=None),
        table.sort_values(["kept", "gain"], ascending=False, ignore_index=True),
        pd.DataFrame(tried, columns=["step", "model", "held_out_log_likelihood"]),
        float(final.scores(best).sum()),
        verdict if best else f"No part improves on {start} by more than its standard error.",
        data=observed,
        options={"model": start, "parts": list(family.parts), **fitting.recorded},
        notes=(
            Note(f"Set aside for the final score: {set_aside}.", "method", "set aside"),
            Note(f"The search held out {searching.folds.n_choices.sum():,} other choices.", "method", "held out"),
        ),
        models=winner.identity,
    )


@dataclass(frozen=True)
class _Family:
    """A learner, and the parts that it may take."""

    learner: type[Agent]
    parts: dict[str, ModelLike]
    fitting: Fitting
    with_defaults: Callable[[ModelLike], Likelihood]
    known: dict[Parts, Likelihood] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, learner: ModelLike, parts: Sequence[ModelLike] | None, data: Trials | Events, fitting: Fitting
    ) -> "_Family":
        with_defaults = sharing_records(data, fitting.by)
        if (plain := with_defaults(learner)).model.held_out_only:
            raise PuzzleboxError(f"{plain.model.name} is a ceiling, not a rule to build on. Give it to `compare`.")
        if parts is None:
            usual = [name for name, part in catalogue("part").items() if part.worth_trying(data)]
            trying = cls(plain.model, {name: name for name in usual}, Fitting(by=fitting.by), with_defaults)
            parts = [name for name in usual if trying.allows(Parts([name]))]
        named = {
            part if isinstance(part, str) else part.name: part
            for part in ([parts] if isinstance(parts, str) else parts)
        }
        singly = [plain, *(with_defaults(models.model(plain.model, part)) for part in named.values())]
        require_same_responses(singly)
        fitting.require_use([each.space for each in singly])
        return cls(plain.model, named, fitting, with_defaults)

    def likelihood(self, parts: Parts) -> Likelihood:
        if parts not in self.known:
            model = models.model(self.learner, *(part for name, part in self.parts.items() if name in parts))
            self.known[parts] = self.fitting.prepared(self.with_defaults(model))
        return self.known[parts]

    def allows(self, parts: Parts) -> bool:
        with suppress(PuzzleboxError):
            return bool(self.likelihood(parts).program.steps)
        return False


@dataclass(frozen=True)
class _Judge:
    """Held-out scores on some of the data, each computed once."""

    family: _Family
    folds: Folds
    known: dict[Parts, Floats] = field(default_factory=dict)

    def scores(self, parts: Parts) -> Floats:
        """Of each subject or, where there are few, of each piece."""
        if parts not in self.known:
            pieces = held_out(self.family.likelihood(parts), self.folds)
            if not np.isfinite(pieces[self.folds.n_choices > 0]).all():
                name = self.family.likelihood(parts).model.name
                raise PuzzleboxError(
                    f"The likelihood of {name} is not a number for some of the data. `fit` shows where."
                )
            self.known[parts] = self.folds.by_cluster(pieces)
        return self.known[parts]

    def gain(self, parts: Parts, over: Parts) -> tuple[float, float]:
        """By how much one set of parts predicts better than another, and the standard error of that."""
        gap = Gap.of(self.scores(parts) - self.scores(over))
        return float(gap.total), float(gap.error) + _SLACK


def _walk(judge: _Judge) -> tuple[Parts, dict[Parts, int]]:
    """The winner, and at which step each set of parts was first tried."""
    best, steps, visited = Parts(), {Parts(): 0}, {Parts()}
    while True:
        near = [best ^ {part} for part in judge.family.parts if judge.family.allows(best ^ {part})]
        steps |= {parts: len(visited) for parts in near if parts not in steps}
        gains = {parts: judge.gain(parts, best) for parts in track(f"Searching, step {len(visited)}", near)}
        moves = [p for p, (gain, error) in gains.items() if p not in visited and gain > (error if p > best else -error)]
        if not moves:
            return best, steps
        visited.add(best := max(moves, key=lambda parts: gains[parts][0]))


def _divided(family: _Family) -> tuple[_Judge, _Judge, str]:
    """The folds of the search, those of the final score, and in words what only the latter predict."""
    record, by = (plain := family.likelihood(Parts())).record, plain.by
    folds = Folds.of(record, by)
    if len(unit_starts(record, by)) > _UNITS_TO_SPARE:
        spared = folds.trained_unit % 5 == 2
        inner, final, words = _only(folds, ~spared), _only(folds, spared), f"every fifth {by}"
    else:
        final = _only(folds, _from_last(folds) == 0)
        inner = _within(record, final, by)
        words = "the last fold of sessions or, where there is one session, its last fifth"
    rank = _from_last(inner)
    held = np.cumsum(np.bincount(rank[inner.fold], inner.n_choices))
    inner = _only(inner, rank <= np.searchsorted(held, _ENOUGH_HELD_OUT))
    if np.count_nonzero(inner.n_choices) < 2 or not final.n_choices.sum():
        raise PuzzleboxError("There are too few choices to search on some and score on others.")
    return _Judge(family, inner), _Judge(family, final), words


def _from_last(folds: Folds) -> Integers:
    """How many of its unit's training sets follow each."""
    return np.searchsorted(folds.trained_unit, folds.trained_unit, side="right") - 1 - np.arange(len(folds.training))


def _only(folds: Folds, kept: Flags) -> Folds:
    """Some of the training sets, with the pieces that they predict."""
    pieces = np.flatnonzero(kept[folds.fold])
    return replace(
        folds,
        training=folds.training.take(np.flatnonzero(kept)),
        trained_unit=folds.trained_unit[kept],
        fold=(np.cumsum(kept) - 1)[folds.fold[pieces]],
        through=folds.through.take(pieces),
        before=folds.before.take(pieces),
        subject=folds.subject[pieces],
        n_choices=folds.n_choices[pieces],
    )


def _within(record: Record, outer: Folds, by: By) -> Folds:
    """Folds that use only the rows that the outer ones train on."""
    rows = np.flatnonzero(outer.training.counted(len(record.outcome)))
    starts: dict[str, Any] = {
        name: np.unique(np.searchsorted(rows, getattr(record, name)))
        for name in ("subject_starts", "session_starts", "memory_starts")
    }
    inner = Folds.of(replace(record, outcome=record.outcome[rows], **starts), by)
    spans: dict[str, Any] = {
        name: replace(units, starts=rows[units.starts], stops=rows[units.starts] + units.stops - units.starts)
        for name, units in (("training", inner.training), ("through", inner.through), ("before", inner.before))
    }
    return replace(inner, **spans)

"""`search`: from a learner, add and drop parts by held-out likelihood, and score the winner on untouched data."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox import models
from puzzlebox.comparison.cross_validation import Folds, held_out
from puzzlebox.core import Agent
from puzzlebox.core.record import Floats, Integers, Record
from puzzlebox.core.space import Space
from puzzlebox.data import Events, ReadOptions, Source, Trials, read
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.units import By, unit_starts
from puzzlebox.models import ModelLike
from puzzlebox.models.catalogue import catalogue
from puzzlebox.parallel.pieces import Client, spreading
from puzzlebox.progress import track
from puzzlebox.results.storage import as_html

Parts = frozenset[str]

_UNITS_TO_SPARE = 20  # with this many, some can be set aside whole
_ENOUGH_HELD_OUT = 20_000  # choices, beyond which further folds cost more than they tell
_FEWEST_SUBJECTS = 5
_SLACK = 0.01  # in log-likelihood, so that the optimiser's tolerance never passes for a gain


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """`table` says what each part is worth to the winner, or would be, and `steps` lists every model that was tried.

    A `gain` is in held-out log-likelihood. The search chose by those, which flatters them. A `final_gain` comes from
    data that it never saw.
    """

    best: str
    model: type[Agent]
    table: pd.DataFrame
    steps: pd.DataFrame
    final_log_likelihood: float
    verdict: str
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(index=False), self.verdict, *self.notes])

    def _repr_html_(self) -> str:
        return as_html([self.verdict, *self.notes], self.table)


def search(
    learner: ModelLike,
    data: Source,
    *,
    parts: Sequence[ModelLike] | None = None,
    by: By = "subject",
    fix: Mapping[str, float] | None = None,
    client: Client = None,
    checkpoint: str | None = None,
    **read_options: Unpack[ReadOptions],
) -> Search:
    """Add the part that helps most while one gains more than its standard error, and drop any that no longer does.

    `parts` defaults to all that suit the learner and the data and have a smooth likelihood. Parts written into
    `learner` always stay. `fix` applies to the models that have the parameter. The other options are those of `fit`.
    """
    observed = read(data, **read_options)
    family = _Family.of(learner, parts, observed, by, fix or {})
    searching, final, set_aside = _divided(family, by)
    best, steps, visited = Parts(), {Parts(): 0}, {Parts()}
    with spreading(client, checkpoint):
        while True:
            near = [best ^ {part} for part in family.parts if family.allows(best ^ {part})]
            steps |= {parts: len(visited) for parts in near if parts not in steps}
            gains = {parts: searching.gain(parts, best) for parts in track(f"Searching, step {len(visited)}", near)}
            moves = [
                p for p, (gain, error) in gains.items() if p not in visited and gain > (error if p > best else -error)
            ]
            if not moves:
                break
            visited.add(best := max(moves, key=lambda parts: gains[parts][0]))
        rows = []
        for part in track("Scoring on the data set aside", [p for p in family.parts if family.allows(best | {p})]):
            pair = (best | {part}, best - {part})
            rows.append((part, part in best, *searching.gain(*pair), *(final.gain(*pair) if part in best else ())))
        lead, error = final.gain(best, Parts())
    names = ["part", "kept", "gain", "gain_standard_error", "final_gain", "final_gain_standard_error"]
    table = pd.DataFrame([dict(zip(names, row, strict=False)) for row in rows], columns=names)
    tried = [(step, family.model(parts).name, searching.scores(parts).sum()) for parts, step in steps.items()]
    winner, start = family.model(best), family.model(Parts()).name
    verdict = (
        f"The search ends at {winner.name}. On {final.folds.n_choices.sum():,} choices that it never saw, that is "
        f"{'ahead of' if lead >= 0 else 'behind'} {start} by {abs(lead):,.1f} in log-likelihood (standard error "
        f"{error:,.1f})."
    )
    notes = (
        f"Set aside for the final score: {set_aside}.",
        f"The search held out {searching.folds.n_choices.sum():,} other choices.",
    )
    return Search(
        winner.name,
        winner,
        table.sort_values(["kept", "gain"], ascending=False, ignore_index=True),
        pd.DataFrame(tried, columns=["step", "model", "held_out_log_likelihood"]),
        float(final.scores(best).sum()),
        verdict if best else f"No part improves on {start} by more than its standard error.",
        notes,
    )


@dataclass(frozen=True)
class _Family:
    """A learner, and the parts that it may take."""

    learner: type[Agent]
    parts: dict[str, ModelLike]
    data: Trials | Events
    plain: Likelihood
    fix: Mapping[str, float]

    @classmethod
    def of(
        cls, learner: ModelLike, parts: Sequence[ModelLike] | None, data: Any, by: By, fix: Mapping[str, float]
    ) -> "_Family":
        plain = Likelihood.of(learner, data, by)
        if plain.model.held_out_only:
            raise PuzzleboxError(f"{plain.model.name} is a ceiling, not a rule to build on. Give it to `compare`.")
        if parts is None:
            usual = {name: part for name, part in catalogue("part").items() if part.smooth and part.has_likelihood}
            family = cls(plain.model, dict(usual), data, plain, fix)
            family = replace(family, parts={name: name for name in usual if family.allows(Parts([name]))})
        else:
            given = [parts] if isinstance(parts, str) else parts
            named = {part if isinstance(part, str) else part.name: part for part in given}
            family = cls(plain.model, named, data, plain, fix)
        spaces = [family.likelihood(Parts(parts)).space for parts in ([], *([part] for part in family.parts))]
        for name in fix:
            if not any(space.knows(name) for space in spaces):
                raise unknown_name("parameter", name, {e.name: 0 for space in spaces for e in space.entries})
        return family

    def model(self, parts: Parts) -> type[Agent]:
        return models.model(self.learner, *(part for name, part in self.parts.items() if name in parts))

    def likelihood(self, parts: Parts) -> Likelihood:
        model, record = self.model(parts), self.plain.record
        record = record if model.columns == self.learner.columns else model.encode(self.data)
        space = Space.of(model, record.layout, record.rewards)
        space = space.changed({name: value for name, value in self.fix.items() if space.knows(name)})
        return self.plain.but(model=model, record=record, space=space)

    def allows(self, parts: Parts) -> bool:
        with suppress(PuzzleboxError):
            return bool(self.likelihood(parts))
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
            counted = self.folds.n_choices > 0
            pieces = np.nan_to_num(held_out(self.family.likelihood(parts), self.folds), nan=-1e100)[counted]
            subjects, subject = np.unique(self.folds.subject[counted], return_inverse=True)
            many = len(subjects) >= _FEWEST_SUBJECTS
            self.known[parts] = np.bincount(subject, pieces).astype(float) if many else pieces
        return self.known[parts]

    def gain(self, parts: Parts, over: Parts) -> tuple[float, float]:
        """By how much one set of parts predicts better than another, and the standard error of that."""
        gaps = self.scores(parts) - self.scores(over)
        return float(gaps.sum()), float(np.sqrt(len(gaps)) * gaps.std(ddof=1)) + _SLACK if len(gaps) > 1 else np.nan


def _divided(family: _Family, by: By) -> tuple[_Judge, _Judge, str]:
    """The folds of the search, those of the final score, and in words what only the latter predict."""
    record = family.plain.record
    folds = Folds.of(record, by)
    if len(unit_starts(record, by)) > _UNITS_TO_SPARE:
        spared = folds.trained_unit % 5 == 2
        inner, final, words = _only(folds, ~spared), _only(folds, spared), f"every fifth {by}"
    else:
        final = _only(folds, _from_last(folds) == 0)
        inner = _within(record, final, by)
        words = "the last fold of sessions or, where there is one session, its last quarter"
    rank = _from_last(inner)
    held = np.cumsum(np.bincount(rank[inner.fold], inner.n_choices))
    inner = _only(inner, rank <= np.searchsorted(held, _ENOUGH_HELD_OUT))
    if np.count_nonzero(inner.n_choices) < 2 or not final.n_choices.sum():
        raise PuzzleboxError("There are too few choices to search on some and score on others.")
    return _Judge(family, inner), _Judge(family, final), words


def _from_last(folds: Folds) -> Integers:
    """How many of its unit's training sets follow each."""
    return np.searchsorted(folds.trained_unit, folds.trained_unit, side="right") - 1 - np.arange(len(folds.training))


def _only(folds: Folds, kept: NDArray[np.bool_]) -> Folds:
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
    edges = np.zeros(len(record.outcome) + 1, int)
    np.add.at(edges, outer.training.starts, 1)
    np.add.at(edges, outer.training.stops, -1)
    rows = np.flatnonzero(np.cumsum(edges))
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

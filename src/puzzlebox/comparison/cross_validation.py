"""Prediction of data that a fit has not seen."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.comparison.gaps import FEWEST_SUBJECTS
from puzzlebox.core.record import By, Record
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import modes
from puzzlebox.inference.units import Units, unit_starts

FOLDS = 5
_PIECES = 2  # of a fifth, between which standard errors are taken where there are few subjects
_CUTS = np.arange(FOLDS * _PIECES + 1)


@dataclass(frozen=True)
class Folds:
    """What to fit to, and the pieces of data that each such fit must predict.

    A piece's likelihood is that of the rows `through` it minus that of the rows `before` it, since a learner that is
    tested on later trials still has to live through the earlier ones. So does one that is trained on them.
    """

    training: Units
    trained_unit: Integers  # the unit that each training set comes from
    fold: Integers  # for each piece, the training set that predicts it
    through: Units
    before: Units
    subject: Integers  # of each piece
    n_choices: Integers
    description: str

    @classmethod
    def of(cls, record: Record, by: By) -> "Folds":
        """Hold out sessions where a unit has several, and otherwise each fifth of its choices in turn."""
        bounds, resets = unit_starts(record, by), record.memory_starts
        sessions = np.intersect1d(record.session_starts, resets)  # those that can be left out without a trace
        training: list[Integers] = []  # each a list of rows' ranges, with their signs
        trained_unit: list[int] = []
        pieces: list[tuple[int | np.integer, ...]] = []  # fold, first row, stop
        scored, first_session = record.scored_before, np.searchsorted(sessions, bounds)

        def reset_before(rows: Any) -> Any:
            return resets[np.searchsorted(resets, rows, side="right") - 1]

        for unit in range(len(bounds) - 1):
            edges = sessions[first_session[unit] : first_session[unit + 1] + 1]
            ranges = np.column_stack([edges[:-1], edges[1:], np.ones(len(edges) - 1, int)])
            if len(ranges) > 1:
                fold_of = np.arange(len(ranges)) % FOLDS
                pieces += [(len(training) + fold, *rows[:2]) for fold, rows in zip(fold_of, ranges, strict=True)]
                training += [ranges[fold_of != fold] for fold in range(fold_of.max() + 1)]
            else:
                start, stop = edges
                cuts = start + np.searchsorted(
                    scored[start:stop], scored[start] + _CUTS * np.ptp(scored[edges]) // _CUTS[-1]
                )
                cuts[-1] = stop
                pieces += zip(len(training) + np.arange(len(cuts) - 1) // _PIECES, cuts[:-1], cuts[1:], strict=True)
                for opens, closes in pairwise(cuts[::_PIECES]):
                    after = [[reset_before(closes), stop, 1], [reset_before(closes), closes, -1]] * int(closes < stop)
                    training.append(np.array([[start, opens, 1], *after]))
            trained_unit += [unit] * (len(training) - len(trained_unit))
        fold, starts, stops = np.array([piece for piece in pieces if piece[1] < piece[2]], int).reshape(-1, 3).T
        owner = np.repeat(np.arange(len(training)), [len(ranges) for ranges in training])
        each, whole = np.arange(len(fold)), np.ones(len(fold), int)
        return cls(
            _as_units(resets, np.concatenate(training), owner, len(training)),
            np.array(trained_unit),
            fold,
            _as_units(resets, np.column_stack([reset_before(starts), stops, whole]), each, len(each)),
            _as_units(resets, np.column_stack([reset_before(starts), starts, whole]), each, len(each)),
            np.asarray(np.searchsorted(record.subject_starts, starts, side="right")) - 1,
            scored[stops] - scored[starts],
            _described(np.diff(first_session) > 1, by),
        )

    def score(self, likelihood: Likelihood, values: Floats) -> Floats:
        """Each piece's log-likelihood, given the free values that were fitted to each training set."""
        through, before = (
            likelihood.but(units=units)(values[self.fold])[:, 0] for units in (self.through, self.before)
        )
        return through - before

    @property
    def across_subjects(self) -> bool:
        """Whether there are enough subjects to take standard errors across them, and not across pieces."""
        return len(np.unique(self.subject[self.n_choices > 0])) >= FEWEST_SUBJECTS

    def by_subject(self, scores: Floats) -> pd.Series:
        """The total of the pieces' scores, for each subject that has any."""
        counted = self.n_choices > 0
        return pd.Series(scores[counted]).groupby(self.subject[counted]).sum()

    def by_cluster(self, scores: Floats) -> Floats:
        """The same for whatever standard errors are taken across."""
        return self.by_subject(scores).to_numpy() if self.across_subjects else scores[self.n_choices > 0]


def held_out(
    likelihood: Likelihood, folds: Folds, near: Floats | None = None, judged: Likelihood | None = None
) -> Floats:
    """Each piece's log-likelihood under a regularised fit, since one runaway maximum can swamp the sum.

    Values for each unit that are `near` its optimum spare the search. What is `judged` may be only some of the
    responses that were fitted.
    """
    own = None if near is None else near[folds.trained_unit]
    return folds.score(
        judged or likelihood, modes(likelihood.but(units=folds.training), with_prior=True, near=own).values
    )


def _as_units(resets: Integers, ranges: Integers, owner: Integers, count: int) -> Units:
    """Signed ranges of rows, each beginning at a reset of memory, cut into spans at the resets within them."""
    starts, stops, signs = ranges.T
    first = np.searchsorted(resets, starts)
    counts = np.searchsorted(resets, stops) - first
    spans = np.repeat(first - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
    ends = np.minimum(resets[spans + 1], np.repeat(stops, counts))
    return Units.gather(resets[spans], ends, np.repeat(owner, counts), count, np.repeat(signs, counts))


def _described(has_sessions: Flags, by: By) -> str:
    whose = {"subject": "each subject's", "session": "each session's", "all": "all"}[by]
    sessions = f"whole sessions, in up to {FOLDS} folds, predicted from {whose} other sessions"
    fifths = "each fifth of the choices in turn, predicted by a fit to the other four"
    if has_sessions.all():
        return sessions
    return f"{sessions}; where there is one session, {fifths}" if has_sessions.any() else fifths

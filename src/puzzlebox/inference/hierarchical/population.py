"""The group model: how the units' parameters are spread, and what predicts them.

On the link scale:

    unit = predictors . coefficients + varying . its subject's own effects + its own deviation

Where each subject is one unit, the middle term is absent. Where sessions are the units, it gives each subject its own
mean and its own size of every within-subject effect, so that sessions never count as independent animals. Parameters
are correlated between subjects and between sessions, and each group of subjects has its own spreads.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.core.space import Space
from puzzlebox.effects.formulas import Term, terms_by_parameter, variables_in
from puzzlebox.effects.predictors import Predictor, covariate, predictors_for, varies
from puzzlebox.effects.shifting import SCALE_OF_DIFFERENCES, shifts_of
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.hierarchical.covariances import Covariances
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.objective import Posterior
from puzzlebox.inference.row_effects import split_terms

_MOST_CORRELATED, _FEWEST_TO_CORRELATE = 10, 3  # parameters; subjects
_MOST_GROUPS, _FEWEST_IN_A_GROUP = 8, 4


class Regressors(NamedTuple):
    """The model in numbers. Parameters with fewer terms than others have columns of zeros."""

    predictors: Floats  # units x parameters x terms: 1, then centred columns
    varying: Floats  # units x parameters x terms that differ between subjects
    subject: Integers  # of each unit
    coefficient_means: Floats  # parameters x terms: the normal priors
    coefficient_spreads: Floats
    covariances: Covariances
    unit_block: Integers  # the covariance of each unit's own deviation
    subject_block: Integers  # subjects x varying terms: that of each subject's own effects

    @property
    def nested(self) -> bool:
        """Whether there is a level of subjects above the units."""
        return self.varying.shape[2] > 0


class Effect(NamedTuple):
    """One column of a formula."""

    parameter: int
    term: int
    predictor: Predictor
    mean: float
    varying_term: int  # where subjects differ in it, or else 0
    leads: bool  # whether the formula has it before the predictor of the rows whose effect it changes


@dataclass(frozen=True)
class Population:
    """A group model for one likelihood."""

    regressors: Regressors
    effects: tuple[Effect, ...]
    groups: pd.Categorical  # of each subject

    @classmethod
    def of(cls, likelihood: Likelihood, formulas: Sequence[str] = (), adjust: bool = True) -> "Population":
        """With effects such as `learning_rate ~ drug + age`."""
        record, posterior, units = likelihood.record, Posterior(likelihood), likelihood.units
        if named := [entry.name for entry in posterior.entries if entry.prior]:
            raise PuzzleboxError(
                f"In a group model the prior of {named[0]} is that of the group's mean, which is normal on the link "
                "scale. Write it as link-normal(typical value, standard deviation)."
            )
        first_rows = units.starts[units.first[:-1]]
        subject = np.searchsorted(record.subject_starts, first_rows, side="right") - 1
        nested, weights = 0 < subject[-1] < len(subject) - 1, 1 / np.bincount(subject)[subject]
        terms = _terms_between_units(likelihood, formulas, adjust)
        designs = {own: predictors_for(own, record.table, first_rows, weights) for own in set(map(tuple, terms))}
        size, most = len(terms), 1 + max(map(len, designs.values()))
        predictors, varying = np.zeros((2, len(units), size, most))
        predictors[:, :, 0] = varying[:, :, 0] = 1
        effects = []
        for parameter, own in enumerate(terms):
            slopes = 0
            for term, each in enumerate(designs[tuple(own)], 1):
                mean = float(np.average(each.values, weights=weights))
                predictors[:, parameter, term] = (each.values - mean) / each.unit
                if within := nested and bool((np.diff(each.values)[np.diff(subject) == 0] != 0).any()):
                    slopes += 1
                    varying[:, parameter, slopes] = predictors[:, parameter, term]
                effects.append(Effect(parameter, term, each, mean, slopes * within, own.get(each.term, False)))

        shifts = {shift.name for shift in shifts_of(likelihood.model)}
        plain = np.array([entry.name not in shifts for entry in posterior.entries])
        spread = posterior.spread / posterior.unit
        differences = spread * np.where(plain, SCALE_OF_DIFFERENCES, 1.0)  # a shift is a difference already
        means, spreads = np.zeros((size, most)), np.outer(differences, np.ones(most))
        means[:, 0], spreads[:, 0] = posterior.centres[0] / posterior.unit, spread

        groups = _groups(likelihood, variables_in(term for own in terms for term in own))
        used, count = (
            1 + max((effect.varying_term for effect in effects), default=0) if nested else 0,
            len(groups.categories),
        )
        # The blocks: each group's. With nested sessions, first theirs, and then each group's for each varying term.
        subject_block = 1 + count * np.arange(used) + groups.codes[:, None].astype(np.int64)
        unit_block = 0 * subject if nested else groups.codes[subject].astype(np.int64)
        blocks = np.arange(1 + used * count if nested else count) - nested
        correlates = plain.sum() <= _MOST_CORRELATED and len(groups) >= _FEWEST_TO_CORRELATE
        # If sessions could not vary along a trade-off, subjects would, and seem stable even with their visits shuffled.
        sharing = np.array([(blocks >= 0) & (blocks < count), blocks < 0])[: 1 + nested]
        covariances = Covariances(differences, sharing, np.flatnonzero(plain & correlates))
        regressors = Regressors(
            predictors, varying[:, :, :used], subject, means, spreads, covariances, unit_block, subject_block
        )
        return cls(regressors, tuple(effects), groups)


def _terms_between_units(likelihood: Likelihood, formulas: Sequence[str], adjust: bool) -> list[dict[Term, bool]]:
    """For each free entry, and whether each term `leads`. Those of a shift are its predictor's interactions.

    An interaction brings its main effect with it, without which the groups would be equal at the predictor's centre.
    """
    space, shifts = likelihood.space, {shift.name: shift for shift in shifts_of(likelihood.model)}
    asked = terms_by_parameter(formulas, Space(tuple(e for e in space.entries if e.name not in shifts)), adjust)
    split = {terms: split_terms(terms, likelihood) for terms in set(map(tuple, asked.values()))}
    found = []
    for name in space.names:
        entry, of_rows = (shifts[name].entry, {*shifts[name].term}) if name in shifts else (name, set())
        terms = tuple(asked.get(entry, ()))
        parts = zip(terms, split.get(terms, ()), strict=True)
        found.append(
            {
                between: term[0] in between
                for term, (within, between) in parts
                if between and ({*within} == of_rows or not of_rows)
            }
        )
    return found


def _groups(likelihood: Likelihood, names: list[str]) -> pd.Categorical:
    """The cells of the factors between subjects, as far as that leaves several subjects in each."""
    table, starts = likelihood.record.table, likelihood.record.subject_starts
    cells = pd.Categorical([""] * (len(starts) - 1))
    for name in (name for name in names if not varies(name, table, starts)):
        values = covariate(name, table).iloc[starts[:-1]].reset_index(drop=True)
        labels = (pd.Series(cells).astype(str) + ", " + f"{name} " + values.astype(str)).str.removeprefix(", ")
        order = labels.iloc[np.lexsort([pd.factorize(values, sort=True)[0], cells.codes])].unique()
        if len(order) <= _MOST_GROUPS and labels.value_counts().min() >= _FEWEST_IN_A_GROUP:
            cells = pd.Categorical(labels, order)
    return cells

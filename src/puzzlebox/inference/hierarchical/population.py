"""The group model: how the units' parameters are spread, and what predicts them.

On the link scale, for each parameter separately:

    unit = predictors . coefficients + varying . (subject_spreads * standard normals of its subject) + spread * normal

Where each subject is one unit, the middle term is absent. Where sessions are the units, it gives each subject its own
mean and its own size of every within-subject effect, so that sessions never count as independent animals.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Floats, Integers
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.hierarchical.formulas import design_matrices
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.objective import Posterior

# Of the prior on a group's mean, the share that spreads and effects get as their own prior's scale.
_SCALE_OF_DIFFERENCES = 2 / 3


class Regressors(NamedTuple):
    """The model in numbers. Parameters with fewer terms than others have columns of zeros."""

    predictors: Floats  # units x parameters x terms: 1, then centred columns
    varying: Floats  # units x parameters x terms that differ between subjects
    subject: Integers  # of each unit
    coefficient_means: Floats  # parameters x terms: the normal priors
    coefficient_spreads: Floats
    spread_scales: Floats  # parameters: the half-normal priors of all spreads


@dataclass(frozen=True)
class Effect:
    """One column of a formula."""

    parameter: int
    term: int
    name: str
    unit: float  # the change in the column, as the user has it, that a coefficient stands for
    at_reference: float  # the centred column with factors at their reference and numbers at their mean
    is_level: bool
    varying_term: int  # where subjects differ in it, or else 0

    @property
    def parts(self) -> frozenset[str]:
        """What the column is the product of: itself, unless it is an interaction."""
        return _factors_of(self.name)


def _factors_of(column: str) -> frozenset[str]:
    return frozenset(re.split(r":(?![^\[]*\])", column))


@dataclass(frozen=True)
class Population:
    """A group model for one likelihood."""

    regressors: Regressors
    effects: tuple[Effect, ...]

    @property
    def nested(self) -> bool:
        """Whether there is a level of subjects above the units."""
        return self.regressors.varying.shape[2] > 0

    @classmethod
    def of(cls, likelihood: Likelihood, formulas: Sequence[str] = ()) -> "Population":
        """With effects such as `learning_rate ~ drug + age`."""
        record, posterior, units = likelihood.record, Posterior(likelihood), likelihood.units
        if named := [entry.name for entry in posterior.entries if entry.prior]:
            raise PuzzleboxError(
                f"In a group model the prior of {named[0]} is that of the group's mean, which is normal on the link "
                "scale. Write it as link-normal(typical value, standard deviation)."
            )
        first_rows = units.starts[units.first[:-1]]
        subject = np.searchsorted(record.subject_starts, first_rows, side="right") - 1
        nested = 0 < subject[-1] < len(subject) - 1
        weights = 1 / np.bincount(subject)[subject]
        designs = design_matrices(likelihood, formulas, first_rows, weights)
        size, terms = len(posterior.entries), 1 + max((design.shape[1] for design in designs.values()), default=0)
        predictors, varying = np.zeros((2, len(units), size, terms))
        predictors[:, :, 0] = varying[:, :, 0] = 1
        effects = []
        for parameter, design in designs.items():
            slopes = 0
            for term, (name, column) in enumerate(design.items(), 1):
                values, is_level = column.to_numpy(float), bool(column.isin([0, 1]).all())
                mean, unit = np.average(values, weights=weights), 1.0 if is_level else 2 * values.std()
                predictors[:, parameter, term] = (values - mean) / unit
                if within := nested and bool((np.diff(values)[np.diff(subject) == 0] != 0).any()):
                    slopes += 1
                    varying[:, parameter, slopes] = predictors[:, parameter, term]
                # In an interaction numbers are centred already, so its column is 0 at the reference, as a level's is.
                at_reference = -mean / unit if is_level or len(_factors_of(name)) > 1 else 0.0
                effects.append(Effect(parameter, term, name, unit, at_reference, is_level, slopes if within else 0))
        spread = posterior.spread / posterior.unit
        means, spreads = np.zeros((size, terms)), np.outer(spread * _SCALE_OF_DIFFERENCES, np.ones(terms))
        means[:, 0], spreads[:, 0] = posterior.centres[0] / posterior.unit, spread
        used = 1 + max((effect.varying_term for effect in effects), default=0) if nested else 0
        regressors = Regressors(
            predictors, varying[:, :, :used], subject, means, spreads, spread * _SCALE_OF_DIFFERENCES
        )
        return cls(regressors, tuple(effects))

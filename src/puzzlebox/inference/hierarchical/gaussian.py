"""The group model solved exactly, for likelihoods that are replaced by Gaussian approximations."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Floats
from puzzlebox.inference.hierarchical.population import Regressors


class GaussianApproximation(NamedTuple):
    """Each unit's log-likelihood as `constant + linear . x - x . precision . x / 2`."""

    constant: Floats
    linear: Floats
    precision: Floats

    @classmethod
    def touching(
        cls, points: Floats, log_likelihoods: Floats, gradients: Floats, hessian: Floats
    ) -> "GaussianApproximation":
        """With this value and gradient at these points, and the positive part of this Hessian of its negative."""
        sizes, axes = np.linalg.eigh(hessian)
        precision = (axes * np.maximum(sizes, 0)[:, None]) @ axes.mT
        pushed = times(precision, points)
        return cls(log_likelihoods - ((gradients + pushed / 2) * points).sum(axis=1), gradients + pushed, precision)

    def at(self, points: Floats) -> Floats:
        """Their values at points of shape ... x units x parameters."""
        return self.constant + ((self.linear - times(self.precision, points) / 2) * points).sum(axis=-1)


def times(matrices: Floats, vectors: Floats) -> Floats:
    """Each matrix times its vector."""
    return np.einsum("...ij,...j->...i", matrices, vectors)


class _Subjects(NamedTuple):
    """Each subject's deviations, given the coefficients: normal around `alone - response . coefficients`."""

    covariance: Floats
    alone: Floats
    response: Floats


class GaussianPosterior:
    """The posterior of everything else, given the spreads: parameters x (the units', then the subjects' own).

    The units are integrated out first, then the subjects' deviations, and then the coefficients. The last two are
    scaled to have standard normal priors.
    """

    def __init__(self, regressors: Regressors, approximation: GaussianApproximation, spreads: Floats) -> None:
        self.regressors, self.spreads, self._prior_precision = regressors, spreads, spreads[:, 0] ** -2
        self._by_coefficients = _block_diagonal(regressors.predictors * regressors.coefficient_spreads)
        self._by_deviations = _block_diagonal(regressors.varying * spreads[:, 1:])
        self._prior_means = (regressors.predictors * regressors.coefficient_means).sum(axis=2)
        self._firsts = np.flatnonzero(np.diff(regressors.subject, prepend=-1))

        # Given its prior mean, a unit is normal with this covariance, around `_pulled` plus its share of that mean.
        self.given_means = _inverse(approximation.precision + np.diag(self._prior_precision))
        self._pulled = times(self.given_means, approximation.linear)
        self._marginal = self._without_units(approximation)
        self._subjects, precision, linear, from_subjects = self._without_subjects()
        self.covariance = _inverse(precision + np.eye(len(precision)))
        self.coefficients = self.covariance @ linear
        from_coefficients = (np.linalg.slogdet(self.covariance)[1] + linear @ self.coefficients) / 2
        self.log_evidence = float(self._marginal.at(self._prior_means).sum() + from_subjects + from_coefficients)

    def _without_units(self, approximation: GaussianApproximation) -> GaussianApproximation:
        """Each unit's log evidence, as a function of its prior mean."""
        narrowing = np.linalg.slogdet(self.given_means)[1] + np.log(self._prior_precision).sum()
        constant = approximation.constant + (narrowing + (approximation.linear * self._pulled).sum(axis=1)) / 2
        precision = self._prior_precision[:, None] * (self.given_means @ approximation.precision)
        return GaussianApproximation(constant, self._prior_precision * self._pulled, (precision + precision.mT) / 2)

    def _without_subjects(self) -> tuple[_Subjects, Floats, Floats, float]:
        """Also the precision and linear term that are left for the coefficients, and what the evidence gains."""
        shared, own, precision = self._by_coefficients, self._by_deviations, self._marginal.precision
        gradient = self._marginal.linear - times(precision, self._prior_means)
        covariance = _inverse(np.add.reduceat(own.mT @ precision @ own, self._firsts) + np.eye(own.shape[2]))
        coupling = np.add.reduceat(own.mT @ precision @ shared, self._firsts)
        own_linear = np.add.reduceat(times(own.mT, gradient), self._firsts)
        subjects = _Subjects(covariance, times(covariance, own_linear), covariance @ coupling)
        return (
            subjects,
            (shared.mT @ precision @ shared).sum(axis=0) - (coupling.mT @ subjects.response).sum(axis=0),
            times(shared.mT, gradient).sum(axis=0) - times(coupling.mT, subjects.alone).sum(axis=0),
            (np.linalg.slogdet(covariance)[1].sum() + (own_linear * subjects.alone).sum()) / 2,
        )

    @cached_property
    def _deviations(self) -> Floats:
        return self._subjects.alone - self._subjects.response @ self.coefficients

    @property
    def deviations(self) -> Floats:
        """Subjects x parameters x varying terms."""
        return self._deviations.reshape(len(self._firsts), *self.spreads[:, 1:].shape)

    @cached_property
    def means(self) -> Floats:
        """What the group expects of each unit."""
        own = times(self._by_deviations, self._deviations[self.regressors.subject])
        return self._prior_means + self._by_coefficients @ self.coefficients + own

    @cached_property
    def _covariance_of_means(self) -> Floats:
        own, subject = self._by_deviations, self.regressors.subject
        reach = self._by_coefficients - own @ self._subjects.response[subject]
        return reach @ self.covariance @ reach.mT + own @ self._subjects.covariance[subject] @ own.mT

    @cached_property
    def points(self) -> Floats:
        """Each unit's posterior mean."""
        return self._pulled + times(self.given_means * self._prior_precision, self.means)

    @cached_property
    def variances(self) -> Floats:
        """Each unit's posterior variances, with the uncertainty of the group."""
        shrinkage = self.given_means * self._prior_precision
        return _diagonals(self.given_means) + ((shrinkage @ self._covariance_of_means) * shrinkage).sum(axis=2)

    @cached_property
    def gradient(self) -> Floats:
        """Of the log evidence, in the logarithms of the spreads."""
        precision, response = self._marginal.precision, self._subjects.response
        pull = self._marginal.linear - times(precision, self.means)
        expected_squares = pull**2 + ((precision @ self._covariance_of_means) * precision).sum(axis=2)
        of_units = (expected_squares - _diagonals(precision)).sum(axis=0) / self._prior_precision
        variances = _diagonals(self._subjects.covariance) + ((response @ self.covariance) * response).sum(axis=2)
        of_subjects = (self._deviations**2 + variances - 1).sum(axis=0)
        return np.column_stack([of_units, of_subjects.reshape(self.spreads[:, 1:].shape)])

    def draw_coefficients(self, generator: np.random.Generator, count: int) -> Floats:
        """Draws x parameters x terms."""
        noise = generator.normal(size=(count, len(self.coefficients))) @ np.linalg.cholesky(self.covariance).T
        standard = (self.coefficients + noise).reshape(count, *self.regressors.coefficient_means.shape)
        return self.regressors.coefficient_means + self.regressors.coefficient_spreads * standard


def _inverse(matrices: Floats) -> Floats:
    inverse = np.linalg.inv(matrices)
    return (inverse + inverse.mT) / 2


def _diagonals(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=1, axis2=2)


def _block_diagonal(columns: Floats) -> Floats:
    """Units x parameters x terms as a matrix for each unit."""
    units, size, terms = columns.shape
    return (columns[:, :, None, :] * np.eye(size)[:, :, None]).reshape(units, size, size * terms)

"""The group model solved exactly, for likelihoods that are replaced by Gaussian approximations."""

from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from puzzlebox.arrays import Floats, Integers

if TYPE_CHECKING:
    from puzzlebox.inference.hierarchical.population import Regressors

_GREATEST_RISE = 4.0  # of an approximate log-likelihood, along one axis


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
        # A slope without curvature would promise that the likelihood rises for ever, and the group would run off.
        sizes = np.maximum(sizes, times(axes.mT, gradients) ** 2 / (2 * _GREATEST_RISE))
        precision = (axes * sizes[:, None]) @ axes.mT
        pushed = times(precision, points)
        return cls(log_likelihoods - ((gradients + pushed / 2) * points).sum(axis=1), gradients + pushed, precision)

    @classmethod
    def through(cls, points: Floats, gradients: Floats, weights: Floats) -> "GaussianApproximation":
        """The best straight line through the gradients at draws x units, whose weights sum to 1. Its height is 0."""
        centres, slopes = (np.einsum("du,dui->ui", weights, each) for each in (points, gradients))
        apart = (points - centres).swapaxes(0, 1)
        weighted = (weights.T[..., None] * apart).mT
        hessian = -np.linalg.solve(
            weighted @ apart + 1e-12 * np.eye(points.shape[2]), weighted @ gradients.swapaxes(0, 1)
        )
        return cls.touching(centres, np.zeros(len(centres)), slopes, (hessian + hessian.mT) / 2)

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
    """The posterior of everything else, given the `vector` of the covariances.

    The units are integrated out first, then the subjects' deviations, and then the coefficients. The last two are
    scaled to have standard normal priors.
    """

    def __init__(self, regressors: "Regressors", approximation: GaussianApproximation, vector: Floats) -> None:
        self.regressors, self.vector, self.roots = regressors, vector, regressors.covariances.roots(vector)
        self._whitening = inverted(self.roots)
        self.prior_precision = (self._whitening.mT @ self._whitening)[regressors.unit_block]
        self._by_coefficients = block_diagonal(regressors.predictors * regressors.coefficient_spreads)
        self._by_deviations = by_deviations(regressors, self.roots)
        self._prior_means = (regressors.predictors * regressors.coefficient_means).sum(axis=2)
        self._firsts = np.flatnonzero(np.diff(regressors.subject, prepend=-1))

        # Given its prior mean, a unit is normal with this covariance, around `_pulled` plus its share of that mean.
        self.given_means = _inverse(approximation.precision + self.prior_precision)
        self._shrinkage = self.given_means @ self.prior_precision
        self._pulled = times(self.given_means, approximation.linear)
        self._marginal = self._without_units(approximation)
        self._subjects, precision, linear, from_subjects = self._without_subjects()
        self.covariance = _inverse(precision + np.eye(len(precision)))
        self.coefficients = self.covariance @ linear
        from_coefficients = (np.linalg.slogdet(self.covariance)[1] + linear @ self.coefficients) / 2
        self.log_evidence = float(self._marginal.at(self._prior_means).sum() + from_subjects + from_coefficients)

    def _without_units(self, approximation: GaussianApproximation) -> GaussianApproximation:
        """Each unit's log evidence, as a function of its prior mean."""
        narrowing = (
            np.linalg.slogdet(self.given_means)[1] + 2 * log_determinants(self._whitening)[self.regressors.unit_block]
        )
        constant = approximation.constant + (narrowing + (approximation.linear * self._pulled).sum(axis=1)) / 2
        precision = self._shrinkage.mT @ approximation.precision
        return GaussianApproximation(
            constant, times(self.prior_precision, self._pulled), (precision + precision.mT) / 2
        )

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
        """Subjects x varying terms x parameters."""
        return self._deviations.reshape(*self.regressors.subject_block.shape, self.roots.shape[1])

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
        return self._pulled + times(self._shrinkage, self.means)

    @cached_property
    def unit_covariances(self) -> Floats:
        """Each unit's posterior covariance, with the uncertainty of the group."""
        return self.given_means + self._shrinkage @ self._covariance_of_means @ self._shrinkage.mT

    @property
    def variances(self) -> Floats:
        """The diagonals of those."""
        return _diagonals(self.unit_covariances)

    @cached_property
    def expected_hessian(self) -> Floats:
        """Minus that of `log_posterior` at its mode, for a vector that holds only one block of spreads."""
        spreads, precision = np.exp(self.vector), self._marginal.precision
        scaled = (precision - precision @ self._covariance_of_means @ precision) * np.outer(spreads, spreads)
        return 2 * (scaled**2).sum(axis=0) + 2 * np.eye(len(spreads))

    @cached_property
    def log_posterior(self) -> float:
        """The log evidence plus the log prior of the vector."""
        return self.log_evidence + float(
            self.regressors.covariances.with_prior(self.vector, self.roots, 0 * self.roots)[0]
        )

    @cached_property
    def gradient(self) -> Floats:
        """Of that."""
        regressors, precision, response = self.regressors, self._marginal.precision, self._subjects.response
        pull = self._marginal.linear - times(precision, self.means)
        of_units = outer(pull) + precision @ self._covariance_of_means @ precision - precision
        by_roots = by_block(of_units, regressors.unit_block, len(self.roots)) @ self.roots
        if regressors.nested:
            moments = outer(self._deviations) + self._subjects.covariance + response @ self.covariance @ response.mT
            shape = self.deviations.shape
            excess = np.einsum("svivj->svij", moments.reshape(*shape, *shape[1:])) - np.eye(shape[2])
            by_roots += self._whitening.mT @ by_block(excess, regressors.subject_block, len(self.roots))
        return regressors.covariances.with_prior(self.vector, self.roots, by_roots)[1]

    def subject_centres(self) -> tuple[Floats, Floats]:
        """The posterior mean and variance of what is expected of each subject's first unit."""
        return self.means[self._firsts], _diagonals(self._covariance_of_means)[self._firsts]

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


def block_diagonal(columns: Floats) -> Floats:
    """Units x parameters x terms as a matrix for each unit."""
    units, size, terms = columns.shape
    return (columns[:, :, None, :] * np.eye(size)[:, :, None]).reshape(units, size, size * terms)


def by_deviations(regressors: "Regressors", roots: Floats) -> Floats:
    """For each unit, the matrix that turns its subject's standard normals into their effect on it."""
    each = regressors.varying.mT[..., None] * roots[..., regressors.subject_block[regressors.subject], :, :]
    return each.swapaxes(-3, -2).reshape(*each.shape[:-3], each.shape[-2], -1)


def by_block(matrices: Floats, blocks: Integers, count: int) -> Floats:
    """The sum of the matrices that belong to each block. Their last axes but two are those of `blocks`."""
    flat = matrices.reshape(*matrices.shape[: -2 - blocks.ndim], blocks.size, -1)
    return ((np.arange(count)[:, None] == blocks.ravel()) @ flat).reshape(*flat.shape[:-2], count, *matrices.shape[-2:])


def outer(vectors: Floats) -> Floats:
    """Each vector times its transpose."""
    return vectors[..., None] * vectors[..., None, :]


def log_determinants(triangles: Floats) -> Floats:
    """Of triangular matrices."""
    return np.log(np.diagonal(triangles, axis1=-2, axis2=-1)).sum(axis=-1)


def inverted(roots: Floats) -> Floats:
    """Of Cholesky factors, however nearly singular. Upper triangles are solved without pivoting."""
    return np.linalg.inv(roots.mT).mT

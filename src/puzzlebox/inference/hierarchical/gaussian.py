"""The group model solved exactly, for likelihoods that are replaced by Gaussian stand-ins."""

from typing import Any, NamedTuple

import numpy as np

from puzzlebox.core.record import Floats
from puzzlebox.inference.hierarchical.population import Regressors


class GaussianApproximation(NamedTuple):
    """Each unit's log-likelihood as `constant + linear . x - x . precision . x / 2`."""

    constant: Any
    linear: Any
    precision: Any

    @classmethod
    def touching(
        cls, points: Floats, log_likelihoods: Floats, gradients: Floats, hessian: Floats
    ) -> "GaussianApproximation":
        """With this log_likelihood and gradient at these points, and as much of this curvature as bends downwards."""
        sizes, axes = np.linalg.eigh(hessian)
        precision = (axes * np.maximum(sizes, 0)[:, None]) @ axes.swapaxes(1, 2)
        pushed = times(precision, points)
        return cls(log_likelihoods - ((gradients + pushed / 2) * points).sum(axis=1), gradients + pushed, precision)

    def at(self, points: Floats) -> Floats:
        """Their log_likelihoods at points of shape ... x units x parameters."""
        return self.constant + ((self.linear - times(self.precision, points) / 2) * points).sum(axis=-1)


def times(matrices: Any, vectors: Any) -> Any:
    """Each matrix times its vector."""
    return (matrices * vectors[..., None, :]).sum(axis=-1)


class GaussianPosterior:
    """The posterior of everything else, given the spreads: parameters x (the units', then the subjects' own)."""

    def __init__(self, regressors: Regressors, approximation: GaussianApproximation, spreads: Floats) -> None:
        self.regressors, self.spreads = regressors, spreads
        subject, firsts = regressors.subject, np.flatnonzero(np.diff(regressors.subject, prepend=-1))
        own_precision = 1 / spreads[:, 0] ** 2
        # Integrate out the units. What remains is Gaussian in their prior means, with this precision and linear term.
        self.given_means = np.linalg.inv(approximation.precision + np.diag(own_precision))
        pulled = times(self.given_means, approximation.linear)
        precision, linear = (
            own_precision[:, None] * (self.given_means @ approximation.precision),
            own_precision * pulled,
        )
        usual = (regressors.predictors * regressors.coefficient_means).sum(axis=2)
        of_units = approximation.constant + (np.linalg.slogdet(self.given_means)[1] + np.log(own_precision).sum()) / 2
        of_units += (approximation.linear * pulled / 2 + (linear - times(precision, usual) / 2) * usual).sum(axis=1)
        residual = linear - times(precision, usual)

        # Then the subjects' deviations and the coefficients, both scaled to standard normals.
        shared, own = (
            _blocks(regressors.predictors * regressors.coefficient_spreads),
            _blocks(regressors.varying * spreads[:, 1:]),
        )
        own_across, shared_across = own.swapaxes(1, 2), shared.swapaxes(1, 2)
        given_shared = np.linalg.inv(np.add.reduceat(own_across @ precision @ own, firsts) + np.eye(own.shape[2]))
        coupling = np.add.reduceat(own_across @ precision @ shared, firsts)
        own_linear = np.add.reduceat(times(own_across, residual), firsts)
        response, own_alone = given_shared @ coupling, times(given_shared, own_linear)
        information = (shared_across @ precision @ shared).sum(axis=0) - (coupling.swapaxes(1, 2) @ response).sum(
            axis=0
        )
        self.covariance = np.linalg.inv(information + np.eye(shared.shape[2]))
        shared_linear = times(shared_across, residual).sum(axis=0) - times(coupling.swapaxes(1, 2), own_alone).sum(
            axis=0
        )
        self.coefficients = self.covariance @ shared_linear
        self.log_evidence = float(
            of_units.sum()
            + (np.linalg.slogdet(given_shared)[1].sum() + (own_linear * own_alone).sum()) / 2
            + (np.linalg.slogdet(self.covariance)[1] + shared_linear @ self.coefficients) / 2
        )

        deviations = own_alone - response @ self.coefficients
        self.deviations = deviations.reshape(len(firsts), *spreads[:, 1:].shape)
        self.means = usual + shared @ self.coefficients + times(own, deviations[subject])
        reach = shared - own @ response[subject]
        uncertainty = reach @ self.covariance @ reach.swapaxes(1, 2) + own @ given_shared[subject] @ own_across
        shrinkage = self.given_means * own_precision
        self.points = pulled + times(shrinkage, self.means)
        self.variances = np.einsum("uii->ui", self.given_means) + ((shrinkage @ uncertainty) * shrinkage).sum(axis=2)

        # The gradient of the evidence in the logarithms of the spreads.
        pull_squared = (linear - times(precision, self.means)) ** 2 + ((precision @ uncertainty) * precision).sum(
            axis=2
        )
        squares = deviations**2 + np.einsum("sii->si", given_shared) + ((response @ self.covariance) * response).sum(2)
        self.gradient = np.column_stack(
            [
                (pull_squared - np.einsum("uii->ui", precision)).sum(axis=0) / own_precision,
                (squares - 1).sum(axis=0).reshape(spreads[:, 1:].shape),
            ]
        )

    def draw_coefficients(self, generator: np.random.Generator, count: int) -> Floats:
        """Draws x parameters x terms."""
        noise = generator.normal(size=(count, len(self.coefficients))) @ np.linalg.cholesky(self.covariance).T
        standard = (self.coefficients + noise).reshape(count, *self.regressors.coefficient_means.shape)
        return self.regressors.coefficient_means + self.regressors.coefficient_spreads * standard


def _blocks(columns: Floats) -> Floats:
    """Units x parameters x terms as a block-diagonal matrix for each unit."""
    units, size, terms = columns.shape
    return (columns[:, :, None, :] * np.eye(size)[:, :, None]).reshape(units, size, size * terms)

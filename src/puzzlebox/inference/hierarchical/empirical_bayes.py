"""Empirical Bayes: Gaussian approximations of each unit, alternated with the group that best explains them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from puzzlebox.arrays import Flags, Floats
from puzzlebox.inference.hierarchical.gaussian import GaussianApproximation, GaussianPosterior
from puzzlebox.inference.hierarchical.importance import Proposal, log_normal
from puzzlebox.inference.hierarchical.marginals import Marginals
from puzzlebox.inference.hierarchical.population import Regressors
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import Estimates, optima_within_group
from puzzlebox.inference.optimize.intervals import Z_95
from puzzlebox.inference.optimize.objective import Posterior, WithinGroup
from puzzlebox.progress import advance

_MOST_ROUNDS, _MOST_REFINEMENTS = 60, 12
_DRAWS_PER_PARAMETER, _MOST_DRAWS = 32, 512
SOLUTIONS, _GROUP_DRAWS, _EVIDENCE_DRAWS = 160, 8000, 128
_WIDEST = 8.0  # of a correlation's z, or the logarithm of a spread
MANY_UNITS = 0.25


@dataclass(frozen=True)
class EmpiricalBayes:
    """Where the alternation came to rest."""

    posterior: WithinGroup
    points: Floats
    approximation: GaussianApproximation
    solution: GaussianPosterior
    converged: bool

    def estimates(self) -> Estimates:
        """Each unit's shrunken values, with intervals that allow for the uncertainty of the group's mean."""
        posterior, points, reach = self.posterior, self.points, Z_95 * np.sqrt(self.solution.variances)
        log_prior = posterior.log_prior(points, np.arange(len(points)))[:, 0]
        found = shrunken(posterior, np.array([points, points - reach, points + reach]), log_prior, self.converged)
        # As for `map`: on their own, the unit's data would hardly narrow the default prior.
        prior = (posterior.unit / [entry.spread for entry in posterior.entries]) ** 2
        variances = np.einsum("uii->ui", np.linalg.inv(self.approximation.precision + np.diag(prior)))
        weak = variances * prior > 0.9**2  # the group makes up for a few such units, but not for many
        return found._replace(unidentified=found.unidentified | (weak & (weak.mean(axis=0) >= MANY_UNITS)))

    def given(self, vector: Floats) -> GaussianPosterior:
        """The solution for other covariances."""
        return GaussianPosterior(self.solution.regressors, self.approximation, vector.clip(-_WIDEST, _WIDEST))

    @cached_property
    def marginals(self) -> Marginals:
        """Of the covariances. Treating them as known would make the intervals of a small study too narrow."""
        mode = self.solution.vector
        return Marginals.around(mode, lambda at: self.given(at).log_posterior, lambda at: self.given(at).gradient)

    def group(self, seed: int) -> tuple[Floats, Floats, float]:
        """Draws of the coefficients and of the covariances' vector, and the log evidence with both integrated out."""
        tried, log_densities = self.marginals.draw(generator := np.random.default_rng(seed), SOLUTIONS)
        log_weights, coefficients = -log_densities, []
        for number, solution in enumerate(map(self.given, tried)):
            log_weights[number] += solution.log_posterior
            coefficients.append(solution.draw_coefficients(generator, _GROUP_DRAWS // SOLUTIONS))
        log_evidence = float(np.logaddexp.reduce(log_weights) - np.log(SOLUTIONS))
        return np.concatenate(coefficients), self.marginals.draw(generator, _GROUP_DRAWS)[0], log_evidence

    def unit_evidence(self, seed: int) -> tuple[Floats, Floats]:
        """Each unit's log evidence given the group, by importance sampling, and its excess over the Gaussian one."""
        log_weights = self.log_weights(np.random.default_rng(seed), _EVIDENCE_DRAWS)
        sampled = np.logaddexp.reduce(log_weights, axis=0) - np.log(_EVIDENCE_DRAWS)
        return sampled, sampled - self.gaussian_evidence

    def log_weights(self, generator: np.random.Generator, count: int) -> Floats:
        """Draws x units. The mean of a unit's weights is its evidence given the group."""
        solution = self.solution
        proposal = Proposal(self.points, np.linalg.cholesky(solution.given_means), np.arange(len(self.points)))
        points = proposal.draw(generator, count)
        return proposal.log_weights(self.posterior, points, solution.means, solution.prior_precision)

    @property
    def gaussian_evidence(self) -> Floats:
        """What the Gaussian approximations take each unit's log evidence given the group to be."""
        solution = self.solution
        peak = self.approximation.at(solution.points)
        peak += log_normal(solution.points, solution.means, solution.prior_precision)
        return peak + np.linalg.slogdet(2 * np.pi * solution.given_means)[1] / 2


def shrunken(posterior: Posterior, points: Floats, log_prior: Floats, converged: Flags | bool) -> Estimates:
    """From the units' middle, lower and upper points. Even the group says nothing of what no unit's data bear on."""
    likelihood, (values, lower, upper) = posterior.likelihood, posterior.to_values(points)
    log_likelihood, nowhere = likelihood(values)[:, 0], np.zeros(values.shape, bool)
    _, flat = likelihood.without_influence(values, log_likelihood)
    throughout = nowhere | flat[np.isfinite(log_likelihood)].all(axis=0)
    return Estimates(
        log_likelihood, log_prior, np.full(len(flat), converged), values, lower, upper, nowhere, flat, throughout
    )


def most_probable(regressors: Regressors, approximation: GaussianApproximation, vector: Floats) -> Floats:
    """The mode of the covariances' vector, with all else integrated out, or a step of 1 towards it."""
    from scipy.optimize import minimize

    def cost(vector: Floats) -> tuple[float, Floats]:
        solution = GaussianPosterior(regressors, approximation, vector)
        return -solution.log_posterior, -solution.gradient

    bounds = np.add.outer(vector, [-1, 1]).clip(-_WIDEST, _WIDEST)
    return minimize(cost, vector, jac=True, method="L-BFGS-B", bounds=bounds, options={"gtol": 0.01, "ftol": 1e-13}).x


def _laplace(posterior: Posterior, points: Floats) -> GaussianApproximation:
    units = np.arange(len(points))
    prior = posterior.log_prior(points, units)
    log_likelihoods = posterior.log_likelihood(points, units, 0)[:, 0]
    hessian = np.nan_to_num(posterior.hessian_at(points, units)) - posterior.prior_precision(units)
    usable = np.isfinite(log_likelihoods)  # a unit whose likelihood fails says nothing about the group
    # At a mode the likelihood's gradient cancels the prior's, which spares models that have none.
    return GaussianApproximation.touching(
        points, np.where(usable, log_likelihoods, 0), -prior[:, 1:] * usable[:, None], hessian * usable[:, None, None]
    )


def empirical_bayes(likelihood: Likelihood, regressors: Regressors, near: Floats | None = None) -> EmpiricalBayes:
    """Alternate until the group's distribution stops moving. Given points `near` their modes, no others are sought."""
    own, units, activity = Posterior(likelihood), np.arange(len(likelihood.units)), f"Pooling {likelihood.model.name}"
    means = own.centres / own.unit if near is None else near
    posterior = WithinGroup(likelihood, means, np.tile(own.prior_precision(units), (len(units), 1, 1)))
    tolerance, precision = (0.05, 1e-6) if likelihood.model.smooth else (0.1, 1e-2)
    points = (optima_within_group(posterior) if near is None else posterior.maximise(near, units, precision)).point
    vector = regressors.covariances.vector(regressors.covariances.scales / 2)
    searches_left, settled = 2 * (near is None), False
    for done in range(_MOST_ROUNDS):
        advance(activity, done + 1, None)
        approximation = _laplace(posterior, points)
        # Shorter steps after a while, because a unit that flips between two modes can make the group swing.
        pace = 1.0 if done < 8 else 8 / (2 * done)
        step = pace * (most_probable(regressors, approximation, vector) - vector)
        solution = GaussianPosterior(regressors, approximation, vector := vector + step)
        change = pace * (solution.means - means)
        moved = max(np.abs(step).max(), np.abs(change * np.einsum("uii->ui", solution.prior_precision) ** 0.5).max())
        means, settled = means + change, bool(moved < tolerance)
        posterior = WithinGroup(likelihood, means, solution.prior_precision)
        points, log_densities, _ = posterior.maximise(points, units, precision)
        if settled and searches_left:  # under the group's prior, another of a unit's modes may be the highest
            searches_left, found = searches_left - 1, optima_within_group(posterior)
            higher = found.log_density > log_densities + 0.1
            points[higher], settled = found.point[higher], not higher.any()
        if settled:
            break
    advance(activity, 1, 1)
    solution = GaussianPosterior(regressors, approximation := _laplace(posterior, points), vector)
    at_modes = EmpiricalBayes(posterior, points, approximation, solution, settled)
    return _refined(at_modes) if likelihood.model.smooth and near is None else at_modes


def _refined(start: EmpiricalBayes) -> EmpiricalBayes:
    """Fit each approximation to its unit's whole posterior, as expectation propagation does.

    A mode misplaces a skewed posterior. That error is the same in every unit, so it would not average out in the group.
    """
    posterior, approximation, solution = start.posterior, start.approximation, start.solution
    units, size = start.points.shape
    for done in range(_MOST_REFINEMENTS):
        proposal = Proposal(solution.points, np.linalg.cholesky(solution.given_means), np.arange(units))
        half = proposal.draw(np.random.default_rng(0), min(_DRAWS_PER_PARAMETER * size, _MOST_DRAWS) // 2)
        points = np.concatenate([half, 2 * proposal.centres - half]).clip(posterior.low, posterior.high)
        flat, owners = points.reshape(-1, size), np.tile(proposal.units, len(points))
        found = posterior.log_likelihood(flat, owners, 1).reshape(len(points), units, -1)
        log_weights = (
            found[..., 0] + log_normal(points, solution.means, solution.prior_precision) - proposal.log_density(points)
        )
        usable = np.isfinite(found.sum(axis=2))
        log_weights = np.where(usable, log_weights, -1e300)
        weights = np.exp(log_weights - np.logaddexp.reduce(log_weights, axis=0))
        fitted = GaussianApproximation.through(points, np.where(usable[..., None], found[..., 1:], 0), weights)
        share = np.where(usable.any(axis=0) & (1 / (weights**2).sum(axis=0) > 2 * size), 1.0 if done < 4 else 0.5, 0.0)
        approximation = GaussianApproximation(
            *(((1 - share) * old.T + share * new.T).T for old, new in zip(approximation, fitted, strict=True))
        )
        before, vector = solution, most_probable(solution.regressors, approximation, solution.vector)
        solution = GaussianPosterior(solution.regressors, approximation, vector)
        moved = np.abs(solution.coefficients - before.coefficients) / np.sqrt(np.diag(solution.covariance))
        if moved.max() < 0.05 and np.abs(vector - before.vector).max() < 0.05:
            break
    posterior = WithinGroup(posterior.likelihood, solution.means, solution.prior_precision)
    return EmpiricalBayes(posterior, solution.points, approximation, solution, start.converged)

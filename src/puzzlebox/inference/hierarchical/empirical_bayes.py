"""Empirical Bayes: Laplace approximations of each unit, alternated with the group that best explains them."""

from dataclasses import dataclass

import numpy as np

from puzzlebox.core.record import Floats
from puzzlebox.inference.hierarchical.gaussian import GaussianApproximation, GaussianPosterior, times
from puzzlebox.inference.hierarchical.population import Regressors
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import Estimates, without_influence
from puzzlebox.inference.optimize.intervals import Z_95, covariances
from puzzlebox.inference.optimize.objective import Posterior
from puzzlebox.inference.optimize.optimiser import hessian_at, quasi_newton
from puzzlebox.inference.optimize.starts import find_optima
from puzzlebox.progress import advance

_MOST_ROUNDS = 60
_SPREAD_DRAWS, _GROUP_DRAWS, _EVIDENCE_DRAWS = 200, 4000, 128


@dataclass(frozen=True)
class EmpiricalBayes:
    """Where the alternation came to rest."""

    posterior: Posterior
    points: Floats
    approximation: GaussianApproximation
    solution: GaussianPosterior
    converged: bool

    def estimates(self) -> Estimates:
        """Each unit's shrunken values, with intervals that allow for the uncertainty of the group's mean."""
        posterior, points, units = self.posterior, self.points, np.arange(len(self.points))
        values, lower, upper = (
            posterior.to_values(points + z * np.sqrt(self.solution.variances)) for z in (0, -Z_95, Z_95)
        )
        return Estimates(
            posterior.likelihood(values)[:, 0],
            posterior.log_prior(points, units)[:, 0],
            np.full(len(points), self.converged),
            values,
            lower,
            upper,
            np.zeros(points.shape, bool),
            without_influence(posterior.likelihood, values, lower, upper),
        )

    def group(self, seed: int) -> tuple[Floats, Floats, float]:
        """Draws of the coefficients and of the spreads, and the log evidence with both integrated out.

        Treating the spreads as known would make the intervals of a small study too narrow. So we draw them around
        their mode, with heavy tails, and weight the draws.
        """
        from scipy.stats import multivariate_t

        regressors, shape, generator = (
            self.solution.regressors,
            self.solution.spreads.shape,
            np.random.default_rng(seed),
        )
        surface, mode = (
            _SpreadSurface(regressors, self.approximation, shape),
            np.log(self.solution.spreads).reshape(1, -1),
        )
        covariance = covariances(
            hessian_at(surface, mode, np.zeros(1, int), np.array(np.inf)) + 0.1 * np.eye(mode.size)
        )
        proposal = multivariate_t(mode[0], covariance[0], df=8, seed=generator)
        tried = np.clip(proposal.rvs(_SPREAD_DRAWS).reshape(_SPREAD_DRAWS, -1), -12, 6)
        log_likelihoods, candidates = [], []
        for draw in tried:
            solution = GaussianPosterior(regressors, self.approximation, np.exp(draw).reshape(shape))
            log_likelihoods.append(solution.log_evidence + _log_prior_of_spreads(regressors, solution.spreads)[0])
            candidates.append(solution.draw_coefficients(generator, _GROUP_DRAWS // 10))
        log_weights = np.array(log_likelihoods) - proposal.logpdf(tried)
        total = np.logaddexp.reduce(log_weights)
        picks = generator.choice(_SPREAD_DRAWS, _GROUP_DRAWS, p=np.exp(log_weights - total))
        coefficients = np.array(candidates)[picks, np.arange(_GROUP_DRAWS) % (_GROUP_DRAWS // 10)]
        return coefficients, np.exp(tried[picks]).reshape(-1, *shape), float(total - np.log(_SPREAD_DRAWS))

    def unit_evidence(self, seed: int) -> tuple[Floats, Floats]:
        """Each unit's log evidence given the group, by importance sampling, and its excess over the stand-in's."""
        solution, spread = self.solution, self.solution.spreads[:, 0]
        points, log_weights = importance_sample(
            self.posterior, self.points, solution.given_means, _EVIDENCE_DRAWS, seed
        )
        sampled = np.logaddexp.reduce(log_weights + log_normal(points, solution.means, spread), axis=0)
        peak = self.approximation.at(solution.points) + log_normal(solution.points, solution.means, spread)
        return sampled, sampled - peak - np.linalg.slogdet(2 * np.pi * solution.given_means)[1] / 2


def log_normal(points: Floats, means: Floats, spreads: Floats) -> Floats:
    """The log density of independent normals along the last axis."""
    return (-(((points - means) / spreads) ** 2) / 2 - np.log(spreads * np.sqrt(2 * np.pi))).sum(axis=-1)


def importance_sample(
    posterior: Posterior, centres: Floats, covariance: Floats, count: int, seed: int
) -> tuple[Floats, Floats]:
    """Heavy-tailed draws x units x parameters, and log weights whose sum, times any prior, is the unit's evidence."""
    from scipy.stats import multivariate_t

    units, size = centres.shape
    proposal = multivariate_t(np.zeros(size), df=6, seed=np.random.default_rng(seed))
    standard = proposal.rvs((count, units)).reshape(count, units, size)
    points = centres + times(np.linalg.cholesky(covariance), standard)
    values = posterior.to_values(np.clip(points, posterior.low, posterior.high)).reshape(-1, size)
    log_likelihoods = posterior.likelihood(values, np.tile(np.arange(units), count)).reshape(count, units)
    density = proposal.logpdf(standard).reshape(count, units) - np.linalg.slogdet(covariance)[1] / 2
    return points, np.nan_to_num(log_likelihoods, nan=-np.inf) - density - np.log(count)


def _log_prior_of_spreads(regressors: Regressors, spreads: Floats) -> tuple[float, Floats]:
    """Half-normal priors as a density of the logarithms, and its gradient."""
    relative = spreads / regressors.spread_scales[:, None]
    return float((np.log(relative * np.sqrt(2 / np.pi)) - relative**2 / 2).sum()), 1 - relative**2


@dataclass(frozen=True)
class _SpreadSurface:
    regressors: Regressors
    approximation: GaussianApproximation
    shape: tuple[int, ...]

    def __call__(self, points: Floats, problems: object, gradient: bool) -> Floats:
        rows = []
        for point in points:
            solution = GaussianPosterior(self.regressors, self.approximation, np.exp(point).reshape(self.shape))
            prior, slope = _log_prior_of_spreads(self.regressors, solution.spreads)
            rows.append([solution.log_evidence + prior, *(solution.gradient + slope).ravel()])
        return np.array(rows)


def _laplace(posterior: Posterior, points: Floats) -> GaussianApproximation:
    units, prior_precision = np.arange(len(points)), np.diag((posterior.unit / posterior.spread) ** 2)
    prior = posterior.log_prior(points, units)
    log_likelihoods = posterior(points, units, False)[:, 0] - prior[:, 0]
    hessian = np.nan_to_num(posterior.hessian_at(points, units)) - prior_precision
    usable = np.isfinite(log_likelihoods)  # a unit whose likelihood fails says nothing about the group
    # At a mode the likelihood's gradient cancels the prior's, which spares models that have none.
    return GaussianApproximation.touching(
        points, np.where(usable, log_likelihoods, 0), -prior[:, 1:] * usable[:, None], hessian * usable[:, None, None]
    )


def empirical_bayes(likelihood: Likelihood, regressors: Regressors) -> EmpiricalBayes:
    """Alternate until the group's distribution stops moving."""
    posterior, units = Posterior(likelihood), np.arange(len(likelihood.units))
    points, activity = find_optima(posterior).point, f"Pooling {likelihood.model.name}"
    spreads = np.outer(regressors.spread_scales / 2, np.ones(1 + regressors.varying.shape[2]))
    means, searches_left, settled = np.zeros(points.shape), 2, False
    tolerance = 0.02 if likelihood.model.smooth else 0.1
    for done in range(_MOST_ROUNDS):
        advance(activity, done, _MOST_ROUNDS)
        approximation = _laplace(posterior, points)
        surface = _SpreadSurface(regressors, approximation, spreads.shape)
        best = quasi_newton(
            surface, np.log(spreads).reshape(1, -1), np.zeros(1, int), np.array(-9.0), np.array(5.0), 1e-4
        )
        # Shorter steps after a while, because a unit that flips between two modes can make the group swing.
        pace = 1.0 if done < 8 else 8 / (2 * done)
        solution = GaussianPosterior(
            regressors, approximation, spreads ** (1 - pace) * np.exp(pace * best.point).reshape(spreads.shape)
        )
        new_means = means + pace * (solution.means - means)
        moved = max(np.abs(np.log(solution.spreads / spreads)).max(), np.abs((new_means - means) / spreads[:, 0]).max())
        spreads, means, settled = solution.spreads, new_means, bool(moved < tolerance)
        posterior = Posterior(likelihood, means * posterior.unit, spreads[:, 0] * posterior.unit)
        points, log_likelihoods, _ = posterior.maximise(points, units, 1e-6 if likelihood.model.smooth else 1e-2)
        if settled and searches_left:  # under the group's prior, another of a unit's modes may be the highest
            searches_left, found = searches_left - 1, find_optima(posterior)
            higher = found.log_density > log_likelihoods + 0.1
            points[higher], settled = found.point[higher], not higher.any()
        if settled:
            break
    advance(activity, _MOST_ROUNDS, _MOST_ROUNDS)
    approximation = _laplace(posterior, points)
    return EmpiricalBayes(
        posterior, points, approximation, GaussianPosterior(regressors, approximation, spreads), settled
    )

"""Empirical Bayes: Laplace approximations of each unit, alternated with the group that best explains them."""

from dataclasses import dataclass

import numpy as np

from puzzlebox.arrays import Flags, Floats
from puzzlebox.inference.hierarchical.gaussian import GaussianApproximation, GaussianPosterior
from puzzlebox.inference.hierarchical.importance import Proposal, log_normal
from puzzlebox.inference.hierarchical.population import Regressors
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import Estimates, optima_within_group
from puzzlebox.inference.optimize.intervals import Z_95, covariances
from puzzlebox.inference.optimize.objective import Posterior
from puzzlebox.inference.optimize.optimiser import hessian_at, positive_definite, quasi_newton
from puzzlebox.progress import advance

_MOST_ROUNDS = 60
_SPREAD_DRAWS, _GROUP_DRAWS, _EVIDENCE_DRAWS = 200, 4000, 128
MANY_UNITS = 0.25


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
        posterior, points, reach = self.posterior, self.points, Z_95 * np.sqrt(self.solution.variances)
        log_prior = posterior.log_prior(points, np.arange(len(points)))[:, 0]
        found = shrunken(posterior, np.array([points, points - reach, points + reach]), log_prior, self.converged)
        # As for `map`: on their own, the unit's data would hardly narrow the default prior.
        prior = (posterior.unit / [entry.spread for entry in posterior.entries]) ** 2
        variances = np.einsum("uii->ui", np.linalg.inv(self.approximation.precision + np.diag(prior)))
        weak = variances * prior > 0.9**2  # the group makes up for a few such units, but not for many
        return found._replace(unidentified=found.unidentified | (weak & (weak.mean(axis=0) >= MANY_UNITS)))

    def group(self, seed: int) -> tuple[Floats, Floats, float]:
        """Draws of the coefficients and of the spreads, and the log evidence with both integrated out.

        Treating the spreads as known would make the intervals of a small study too narrow. So we draw them around
        their mode, with heavy tails, and weight the draws.
        """
        from scipy.stats import multivariate_t

        generator, mode = np.random.default_rng(seed), np.log(self.solution.spreads).reshape(1, -1)
        marginal = _SpreadsPosterior(self.solution.regressors, self.approximation)
        hessian = hessian_at(marginal, mode, np.zeros(1, int), np.array(np.inf))
        covariance = covariances(positive_definite(hessian) + 0.1 * np.eye(mode.size))[0]
        proposal = multivariate_t(mode[0], covariance, df=8, seed=generator)
        tried = np.clip(proposal.rvs(_SPREAD_DRAWS).reshape(_SPREAD_DRAWS, -1), -12, 6)
        log_densities, candidates = [], []
        for solution in map(marginal.given, tried):
            log_densities.append(solution.log_evidence + _log_prior_of_spreads(solution)[0])
            candidates.append(solution.draw_coefficients(generator, _GROUP_DRAWS // 10))
        log_weights = np.array(log_densities) - proposal.logpdf(tried)
        total = np.logaddexp.reduce(log_weights)
        picks = generator.choice(_SPREAD_DRAWS, _GROUP_DRAWS, p=np.exp(log_weights - total))
        coefficients = np.array(candidates)[picks, np.arange(_GROUP_DRAWS) % (_GROUP_DRAWS // 10)]
        spreads = np.exp(tried[picks]).reshape(-1, *self.solution.spreads.shape)
        return coefficients, spreads, float(total - np.log(_SPREAD_DRAWS))

    def unit_evidence(self, seed: int) -> tuple[Floats, Floats]:
        """Each unit's log evidence given the group, by importance sampling, and its excess over the Gaussian one."""
        solution, spread = self.solution, self.solution.spreads[:, 0]
        proposal = Proposal(self.points, np.linalg.cholesky(solution.given_means), np.arange(len(self.points)))
        points = proposal.draw(np.random.default_rng(seed), _EVIDENCE_DRAWS)
        log_weights = proposal.log_weights(self.posterior, points, solution.means, spread)
        sampled = np.logaddexp.reduce(log_weights, axis=0) - np.log(_EVIDENCE_DRAWS)
        peak = self.approximation.at(solution.points) + log_normal(solution.points, solution.means, spread)
        return sampled, sampled - peak - np.linalg.slogdet(2 * np.pi * solution.given_means)[1] / 2


def shrunken(posterior: Posterior, points: Floats, log_prior: Floats, converged: Flags | bool) -> Estimates:
    """From the units' middle, lower and upper points. Even the group says nothing of what no unit's data bear on."""
    likelihood, (values, lower, upper) = posterior.likelihood, posterior.to_values(points)
    log_likelihood, nowhere = likelihood(values)[:, 0], np.zeros(values.shape, bool)
    _, flat = likelihood.without_influence(values, log_likelihood)
    throughout = nowhere | flat[np.isfinite(log_likelihood)].all(axis=0)
    return Estimates(
        log_likelihood, log_prior, np.full(len(flat), converged), values, lower, upper, nowhere, flat, throughout
    )


def _log_prior_of_spreads(solution: GaussianPosterior) -> tuple[float, Floats]:
    """Half-normal priors as a density of the logarithms, and its gradient."""
    relative = solution.spreads / solution.regressors.spread_scales[:, None]
    return float((np.log(relative * np.sqrt(2 / np.pi)) - relative**2 / 2).sum()), 1 - relative**2


@dataclass(frozen=True)
class _SpreadsPosterior:
    """The log density of the logarithms of the spreads, with all else integrated out."""

    regressors: Regressors
    approximation: GaussianApproximation

    def given(self, log_spreads: Floats) -> GaussianPosterior:
        spreads = np.exp(log_spreads).reshape(len(self.regressors.spread_scales), -1)
        return GaussianPosterior(self.regressors, self.approximation, spreads)

    def __call__(self, points: Floats, problems: object, order: int) -> Floats:
        rows = []
        for solution in map(self.given, points):
            prior, slope = _log_prior_of_spreads(solution)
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
    points, activity = optima_within_group(posterior).point, f"Pooling {likelihood.model.name}"
    spreads: Floats = np.outer(regressors.spread_scales / 2, np.ones(1 + regressors.varying.shape[2]))
    means, searches_left, settled = np.zeros(points.shape), 2, False
    tolerance = 0.02 if likelihood.model.smooth else 0.1
    for done in range(_MOST_ROUNDS):
        advance(activity, done + 1, None)
        marginal, start = _SpreadsPosterior(regressors, _laplace(posterior, points)), np.log(spreads).reshape(1, -1)
        best = quasi_newton(marginal, start, np.zeros(1, int), np.array(-9.0), np.array(5.0), 1e-4).point
        # Shorter steps after a while, because a unit that flips between two modes can make the group swing.
        pace = 1.0 if done < 8 else 8 / (2 * done)
        solution = marginal.given(start + pace * (best - start))
        new_means = means + pace * (solution.means - means)
        moved = max(np.abs(np.log(solution.spreads / spreads)).max(), np.abs((new_means - means) / spreads[:, 0]).max())
        spreads, means, settled = solution.spreads, new_means, bool(moved < tolerance)
        posterior = Posterior(likelihood, means * posterior.unit, spreads[:, 0] * posterior.unit)
        points, log_densities, _ = posterior.maximise(points, units, 1e-6 if likelihood.model.smooth else 1e-2)
        if settled and searches_left:  # under the group's prior, another of a unit's modes may be the highest
            searches_left, found = searches_left - 1, optima_within_group(posterior)
            higher = found.log_density > log_densities + 0.1
            points[higher], settled = found.point[higher], not higher.any()
        if settled:
            break
    advance(activity, 1, 1)
    approximation = _laplace(posterior, points)
    return EmpiricalBayes(
        posterior, points, approximation, GaussianPosterior(regressors, approximation, spreads), settled
    )

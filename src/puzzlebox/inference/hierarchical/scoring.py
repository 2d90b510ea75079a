"""A group's evidence by Fisher scoring, for many nested models with a dozen parameters or more.

Each unit's likelihood is replaced by a Gaussian with the mean gradient and information over a few points of its
posterior. That takes a tenth of the replays of `empirical_bayes`, and a model can start from a related one's result.
Importance sampling then corrects the evidence. The group has no predictors and no correlations.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Floats
from puzzlebox.inference.hierarchical.empirical_bayes import EmpiricalBayes
from puzzlebox.inference.hierarchical.gaussian import GaussianApproximation, GaussianPosterior, times
from puzzlebox.inference.hierarchical.importance import log_normal
from puzzlebox.inference.hierarchical.population import Population
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.objective import Posterior, WithinGroup
from puzzlebox.inference.optimize.optimiser import hessian_at, positive_definite

_MOST_ROUNDS, _LONGEST_STEP, _WIDEST = 30, 1.0, 3.0  # the last is of a spread, in units of its prior's
_MOMENTUM, LONG_UNIT = 0.5, 1000
_ROUNDS_AT_REST, _AT_REST, _ADRIFT = 3, 0.3, 10.0
_STEPS_PER_ASCENT, _FAR_BELOW = 4, 60.0
_ROWS_PER_ROUND, _ROWS_PER_SAMPLE = 50_000, 800_000


class Start(NamedTuple):
    """Where one parameter's fit ended."""

    points: Floats  # of each unit
    log_spread: float


@dataclass
class ScoredGroup:
    """A fitted group, and the importance weights that have been drawn for it so far."""

    empirical: EmpiricalBayes
    generator: np.random.Generator
    log_weights: list[Floats] = field(default_factory=list)

    def sample(self, least: int = 24) -> None:
        """Draw as many weights again, which makes the evidence more exact."""
        first = int(np.clip(_ROWS_PER_SAMPLE // self.empirical.posterior.likelihood.units.lengths.sum(), least, 512))
        for _ in range(len(self.log_weights) or 1):
            self.log_weights.append(self.empirical.log_weights(self.generator, first))

    def evidence(self) -> tuple[float, float]:
        """With the units and the group integrated out, and the variance that sampling leaves in it."""
        solution, log_weights = self.empirical.solution, np.concatenate(self.log_weights)
        totals = np.logaddexp.reduce(log_weights, axis=0)
        variances = np.exp(2 * (log_weights - totals)).sum(axis=0) - 1 / len(log_weights)
        # The logarithm of a noisy mean is too low by half its variance.
        excess = totals - np.log(len(log_weights)) + variances / 2 - self.empirical.gaussian_evidence
        volume = -np.linalg.slogdet(solution.expected_hessian / (2 * np.pi))[1] / 2
        return solution.log_posterior + float(volume + excess.sum()), float(variances.sum())

    @property
    def starts(self) -> dict[str, Start]:
        """For a related model, by parameter."""
        names, solution = self.empirical.posterior.likelihood.space.names, self.empirical.solution
        return dict(zip(names, map(Start, self.empirical.points.T, solution.vector), strict=True))


def scored_group(
    likelihood: Likelihood, seed: int, starts: dict[str, Start] | None = None, to_match: float = -np.inf
) -> ScoredGroup:
    """From the centres of the priors, or for some parameters from where another fit ended.

    One that is far below the log posterior `to_match` is not polished.
    """
    own, regressors = Posterior(likelihood), Population.of(likelihood).regressors
    regressors = regressors._replace(covariances=regressors.covariances._replace(correlated=np.zeros(0, np.int64)))
    points, scales = own.centres / own.unit, regressors.covariances.scales
    vector, (units, size), rows = np.log(scales / 2), points.shape, likelihood.units.lengths.sum()
    for index, name in enumerate(likelihood.space.names):
        points[:, index], vector[index] = (starts or {}).get(name, (points[:, index], vector[index]))
    long = rows > LONG_UNIT * units
    ascents, most = 2 * long + (not starts) * (2 - long), _MOST_ROUNDS if rows < _ROWS_PER_ROUND else _MOST_ROUNDS // 2
    generator, pairs = np.random.default_rng(seed), np.clip(_ROWS_PER_ROUND // (2 * rows), 1, size)
    approximation, passed = _averaged(own, points[None]), list[GaussianPosterior]()
    for done in range(most + 1):
        passed.append(solution := GaussianPosterior(regressors, approximation, vector))
        moved = _distance(passed[done - _ROUNDS_AT_REST], solution) if done >= ascents + _ROUNDS_AT_REST else np.inf
        if rough := long and done == ascents and solution.log_posterior < to_match - _FAR_BELOW:
            moved = 0.0
        if moved < _AT_REST * (1 + 2 * long) or done == most:
            break
        change = np.linalg.solve(solution.expected_hessian, solution.gradient)
        vector = np.minimum(vector + change.clip(-0.5, 0.5), np.log(_WIDEST * scales))
        if done < ascents:
            points, approximation = _ascended(own, points, approximation, solution)
            continue
        points = points + _shortened(solution.points - points, _LONGEST_STEP)
        axes = np.linalg.qr(generator.normal(size=(units, size, pairs)))[0].transpose(2, 0, 1)
        reach = times(np.linalg.cholesky(solution.given_means), axes * np.sqrt(size))
        # Away from the top the information is too large, and the group would creep. So we look where it is heading.
        ahead = points + _MOMENTUM * (solution.means - passed[max(done - 2, ascents)].means).clip(-1, 1)
        found, share = _averaged(own, np.concatenate([ahead + reach, ahead - reach])), 0.6 if done < 15 else 0.3
        approximation = GaussianApproximation(*(a + share * (b - a) for a, b in zip(approximation, found, strict=True)))
    posterior = WithinGroup(likelihood, solution.means, solution.prior_precision)
    settled = moved < _ADRIFT * max(1, units / 30)
    group = ScoredGroup(EmpiricalBayes(posterior, solution.points, approximation, solution, settled), generator)
    group.sample(6 if rough else 24)
    return group


def _ascended(
    own: Posterior, points: Floats, approximation: GaussianApproximation, group: GaussianPosterior
) -> tuple[Floats, GaussianApproximation]:
    """A few steps towards each unit's mode, of which only those that gain are kept, as a curved ridge requires."""
    prior, reach = (group.means, group.prior_precision), np.full((len(points), 1), _LONGEST_STEP)
    for _ in range(_STEPS_PER_ASCENT):
        pull = approximation.linear + times(group.prior_precision, group.means)
        top = np.linalg.solve(approximation.precision + group.prior_precision, pull[..., None])[..., 0]
        found = _averaged(own, (tried := points + (step := _shortened(top - points, reach)))[None])
        gains = found.at(tried) + log_normal(tried, *prior) > approximation.at(points) + log_normal(points, *prior)
        points = np.where(gains[:, None], tried, points)
        approximation = GaussianApproximation(
            *(np.where(gains, b.T, a.T).T for a, b in zip(approximation, found, strict=True))
        )
        reach = np.where(gains[:, None], np.minimum(1.5 * reach, 1.5), np.abs(step).max(axis=1, keepdims=True) / 2.5)
    return points, approximation


def _shortened(steps: Floats, longest: Floats | float) -> Floats:
    return steps * np.minimum(1, longest / np.abs(steps).max(axis=1, keepdims=True, initial=1e-100))


def _distance(earlier: GaussianPosterior, later: GaussianPosterior) -> float:
    """Between two estimates of the group, as the log evidence that a step from one to the other is worth."""
    means, spreads = later.coefficients - earlier.coefficients, later.vector - earlier.vector
    return float(means @ np.linalg.solve(later.covariance, means) + spreads @ later.expected_hessian @ spreads) / 2


def information_at(posterior: Posterior, points: Floats) -> Floats:
    """Each unit's."""
    return _averaged(posterior, points[None]).precision


def _averaged(posterior: Posterior, around: Floats) -> GaussianApproximation:
    """With the mean height, gradient and information over points x units x parameters."""
    count, units, size = around.shape
    centres, everyone = around.mean(axis=0), np.arange(units)
    found = posterior.log_likelihood(around.reshape(-1, size), np.tile(everyone, count), 2).reshape(count, units, -1)
    usable = np.isfinite(found).all(axis=2, keepdims=True)
    mean = np.where(usable, found, 0).sum(axis=0) / np.maximum(usable.sum(axis=0), 1)
    if mean.shape[1] > 1 + size:
        precision: Floats = np.zeros((units, size, size))
        precision[:, *posterior.pairs] = precision.mT[:, *posterior.pairs] = mean[:, 1 + size :]
    else:
        precision = positive_definite(hessian_at(posterior.log_likelihood, centres, everyone, posterior.high))
    # Towards a bound the likelihood levels off exponentially, and so bends by as much as its slope, which the
    # information does not see. Small slopes are mostly noise, whose bends cancel between units.
    bounded, gradient = [entry.link != "identity" for entry in posterior.entries], mean[:, 1 : 1 + size]
    unseen = np.maximum(np.abs(gradient.mean(axis=0)), np.abs(gradient) - 0.5 - np.einsum("uii->ui", precision))
    np.einsum("uii->ui", precision)[:] += unseen * bounded
    heights, pushed = np.where(usable.sum(axis=(0, 2)) > 0, mean[:, 0], -1e10), times(precision, centres)
    return GaussianApproximation(
        heights - ((gradient + pushed / 2) * centres).sum(axis=1), gradient + pushed, precision
    )

"""The posterior of parameters that walk at random through knots, and of how far they walk."""

from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Floats
from puzzlebox.inference.hierarchical.gaussian import GaussianApproximation
from puzzlebox.inference.hierarchical.marginals import Marginals
from puzzlebox.inference.optimize.objective import Posterior
from puzzlebox.inference.optimize.optimiser import hessian_at

_MOST_ROUNDS, _SETTLED, _LONGEST_STEP = 60, 0.01, 1.0
_SOLUTIONS = 16


class _Solution(NamedTuple):
    mean: Floats  # knots x parameters, flat
    root: Floats  # the banded Cholesky factor of the precision
    log_posterior: float


class RandomWalk(NamedTuple):
    """Its `reach` is kinds of gap x parameters, flat: the log standard deviation of the change over all such gaps."""

    gaps: Floats  # kinds x (knots - 1): the trials, or the sessions, from each knot to the next
    centre: Floats  # of the prior at the first knot
    spread: Floats  # of that, and of the half-normal prior of each reach

    def fitted(self, posterior: Posterior, to_point: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean and standard deviation at each knot, and that of the change over one trial or session.

        The posterior's units are spans, and `to_point` turns the knots of one into its point.
        """
        from scipy.linalg import cho_solve_banded
        from scipy.optimize import approx_fprime, minimize

        path, reach = np.tile(self.centre, self.gaps.shape[1] + 1), np.log(np.tile(self.spread / 2, len(self.gaps)))
        for done in range(_MOST_ROUNDS):
            sites = _sites(posterior, to_point, path)

            def log_density(reach: Floats, sites: GaussianApproximation = sites) -> float:
                return self._given(sites, reach).log_posterior

            if done > 2:  # once the approximation is taken near the data
                best = minimize(
                    lambda at: -log_density(at),
                    reach,
                    method="L-BFGS-B",
                    bounds=[(-7, 3)] * len(reach),
                    options={"eps": 1e-5, "gtol": 0.01},
                ).x
                reach = reach + (best - reach) * min(1, 10 / done)
            step = self._given(sites, reach).mean - path
            tried = path + np.outer(0.5 ** np.arange(6), step * min(1, _LONGEST_STEP / max(np.abs(step).max(), 1e-12)))
            heights = [
                _log_likelihood(posterior, to_point, each).sum() + self._log_prior(each, reach) for each in tried
            ]
            path, before = tried[np.nan_to_num(heights, nan=-np.inf).argmax()], path
            if done > 3 and np.abs(path - before).max() < _SETTLED:
                break
        marginals = Marginals.around(reach, log_density, lambda at: approx_fprime(at, log_density, 1e-4), step=1e-2)
        solutions = [self._given(sites, each) for each in marginals.draw(np.random.default_rng(0), _SOLUTIONS)[0]]
        means = np.array([each.mean for each in solutions])
        variance = means.var(axis=0) + np.mean(
            [np.diag(cho_solve_banded((each.root, True), np.eye(len(path)))) for each in solutions], axis=0
        )
        size = len(self.centre)
        steps = np.exp(reach).reshape(-1, size) / np.sqrt(self.gaps.sum(axis=1, keepdims=True))
        return means.mean(axis=0).reshape(-1, size), np.sqrt(variance).reshape(-1, size), steps

    def _variances(self, reach: Floats) -> Floats:
        """Of the first knot around the centre, and of each later one around the one before, flat."""
        shares = self.gaps / self.gaps.sum(axis=1, keepdims=True)
        changes = shares.T @ np.exp(2 * reach.clip(-9, 4)).reshape(len(shares), -1)
        return np.concatenate([self.spread**2, changes.ravel() + 1e-8])

    def _log_prior(self, path: Floats, reach: Floats) -> float:
        changes = path - np.concatenate([self.centre, path[: -len(self.centre)]])
        return float(-(changes**2 / self._variances(reach)).sum() / 2)

    def _given(self, sites: GaussianApproximation, reach: Floats) -> _Solution:
        from scipy.linalg import cho_solve_banded, cholesky_banded

        size, width, weights = len(self.centre), sites.linear.shape[1], 1 / self._variances(reach)
        bands = np.zeros((max(width, size + 1), *sites.linear.shape))
        for below in range(width):
            bands[below, :, : width - below] = np.diagonal(sites.precision, -below, axis1=1, axis2=2)
        bands, following = bands.reshape(len(bands), -1), np.pad(weights[size:], (0, size))
        bands[0] += weights + following
        bands[size] -= following
        linear = sites.linear.ravel() + np.pad(self.centre * weights[:size], (0, len(weights) - size))
        root = cholesky_banded(bands, lower=True)
        mean = cho_solve_banded((root, True), linear)
        fit = sites.at(mean.reshape(sites.linear.shape)).sum() + self._log_prior(mean, reach)
        of_reach = (reach - (np.exp(reach) / np.tile(self.spread, len(self.gaps))) ** 2 / 2).sum()
        return _Solution(mean, root, float(fit + np.log(weights).sum() / 2 - np.log(root[0]).sum() + of_reach))


def _log_likelihood(posterior: Posterior, to_point: Floats, path: Floats, order: int = 0) -> Floats:
    points = path.reshape(-1, to_point.shape[1]) @ to_point.T
    return posterior.log_likelihood(points, np.arange(len(points)), order)


def _sites(posterior: Posterior, to_point: Floats, path: Floats) -> GaussianApproximation:
    """Each span's likelihood as a Gaussian in its knots, around a path."""
    knots, found = path.reshape(-1, to_point.shape[1]), np.nan_to_num(_log_likelihood(posterior, to_point, path, 1))
    units = np.arange(len(knots))
    hessian = hessian_at(posterior.log_likelihood, knots @ to_point.T, units, posterior.high)
    return GaussianApproximation.touching(knots, found[:, 0], found[:, 1:] @ to_point, to_point.T @ hessian @ to_point)

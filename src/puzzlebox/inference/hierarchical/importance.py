"""A unit's evidence given its group, by importance sampling."""

from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Floats
from puzzlebox.inference.hierarchical.gaussian import times
from puzzlebox.inference.optimize.objective import Posterior

_FREEDOM = 6


def log_normal(points: Floats, means: Floats, spreads: Floats) -> Floats:
    """The log density of independent normals along the last axis."""
    return (-(((points - means) / spreads) ** 2) / 2 - np.log(spreads * np.sqrt(2 * np.pi))).sum(axis=-1)


class Proposal(NamedTuple):
    """A Student's t for each unit, whose heavy tails keep the weights bounded."""

    centres: Floats  # ... x units x parameters
    roots: Floats  # matrices that turn a standard t into it

    def draw(self, generator: np.random.Generator, count: int) -> Floats:
        """Draws x ... x units x parameters."""
        shape = (count, *self.centres.shape)
        standard = generator.normal(size=shape) / np.sqrt(generator.chisquare(_FREEDOM, (*shape[:-1], 1)) / _FREEDOM)
        return self.centres + times(self.roots, standard)

    def log_weights(self, posterior: Posterior, points: Floats, means: Floats, spreads: Floats) -> Floats:
        """Likelihood times a normal prior, over this density. The mean of the weights is the evidence."""
        from scipy.stats import multivariate_t

        units, size = points.shape[-2:]
        values = posterior.to_values(np.clip(points, posterior.low, posterior.high)).reshape(-1, size)
        log_likelihoods = posterior.likelihood(values, np.arange(len(values)) % units).reshape(points.shape[:-1])
        standard = times(np.linalg.inv(self.roots), points - self.centres).reshape(-1, size)
        density = multivariate_t(np.zeros(size), df=_FREEDOM).logpdf(standard).reshape(points.shape[:-1])
        density -= np.linalg.slogdet(self.roots)[1]
        return np.nan_to_num(log_likelihoods, nan=-np.inf) + log_normal(points, means, spreads) - density

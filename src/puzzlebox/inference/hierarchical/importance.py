"""A unit's evidence given its group, by importance sampling."""

from math import lgamma, log, pi
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Floats, Integers
from puzzlebox.inference.hierarchical.gaussian import times
from puzzlebox.inference.optimize.objective import Posterior

_FREEDOM = 6


def log_normal(points: Floats, means: Floats, precision: Floats) -> Floats:
    """The log density of a multivariate normal along the last axis."""
    apart = points - means
    return (np.linalg.slogdet(precision / (2 * pi))[1] - (apart * times(precision, apart)).sum(axis=-1)) / 2


def log_student(squares: Floats, size: int, freedom: float) -> Floats:
    """The log density of a standard t in `size` dimensions, at these squared distances from its centre."""
    constant = lgamma((freedom + size) / 2) - lgamma(freedom / 2) - size / 2 * log(freedom * pi)
    return constant - (freedom + size) / 2 * np.log1p(squares / freedom)


class Proposal(NamedTuple):
    """A Student's t for each unit, whose heavy tails keep the weights bounded."""

    centres: Floats  # ... x units x parameters
    roots: Floats  # matrices that turn a standard t into it
    units: Integers

    def draw(self, generator: np.random.Generator, count: int) -> Floats:
        """Draws x ... x units x parameters."""
        shape = (count, *self.centres.shape)
        standard = generator.normal(size=shape) / np.sqrt(generator.chisquare(_FREEDOM, (*shape[:-1], 1)) / _FREEDOM)
        return self.centres + times(self.roots, standard)

    def log_density(self, points: Floats) -> Floats:
        """At points of ... x units x parameters."""
        squares = (times(np.linalg.inv(self.roots), points - self.centres) ** 2).sum(axis=-1)
        return log_student(squares, points.shape[-1], _FREEDOM) - np.linalg.slogdet(self.roots)[1]

    def log_target(self, posterior: Posterior, points: Floats, means: Floats, precision: Floats) -> Floats:
        """Likelihood times a normal prior."""
        values = posterior.to_values(np.clip(points, posterior.low, posterior.high)).reshape(-1, points.shape[-1])
        log_likelihoods = posterior.likelihood(values, np.resize(self.units, len(values))).reshape(points.shape[:-1])
        return np.where(log_likelihoods < np.inf, log_likelihoods, -np.inf) + log_normal(points, means, precision)

    def log_weights(self, posterior: Posterior, points: Floats, means: Floats, precision: Floats) -> Floats:
        """That over this density. The mean of the weights is the evidence."""
        return self.log_target(posterior, points, means, precision) - self.log_density(points)

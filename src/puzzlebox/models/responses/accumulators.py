"""When noisy evidence first reaches a boundary: one accumulator between two, or several that race to their own.

The noise has a variance of 1 a second. Times here are decision times, and may be negative, which is all but impossible.
"""

from functools import cache
from math import log, pi, sqrt
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from puzzlebox.core import Noise, safe_log
from puzzlebox.core.model import IMPOSSIBLE

_EARLY = 0.35  # in squared boundaries. Five images before it, and four modes after it, are exact to 1e-10
_MODES = np.arange(1.0, 5.0)
_HALVINGS, _SHORTEST, _LONGEST = 32, 1e-9, 20.0
_NODES, _STEP = np.arange(-9, 13), 0.5  # of the race's quadrature
_ATTEMPTS = 24  # at a race that ends in time
_BEND = 4.0  # of the axis on which Mills's ratio is a polynomial


class Wiener(NamedTuple):
    """The diffusion between two boundaries. `sides` is 1 for the upper one's option and -1 for the lower one's."""

    sides: Array
    drift: Array
    boundary: Array
    start: Array  # as a share of the way up

    def probabilities(self) -> Array:
        """Of each option."""
        upper, lower = (_reaching(side * self.drift * self.boundary, self._distance(side)) for side in (1.0, -1.0))
        return jnp.where(self.sides > 0, upper, jnp.where(self.sides < 0, lower, 0.0))

    def _distance(self, side: Array | float) -> Array:
        return 0.5 + side * (0.5 - self.start)

    def log_density(self, choice: Array, time: Array) -> Array:
        """Of ending with that choice at that time."""
        side, squared = (choice * self.sides).sum(), self.boundary**2
        distance, pace = self._distance(side), side * self.drift * self.boundary
        u = _positive(time / squared, distance)
        early, inverse = u < _EARLY, 1 / u
        near = jnp.exp(jnp.where(early, -2 * (1 - distance) * inverse, -(pi**2) / 2 * u))
        far = jnp.exp(-2 * (1 + distance) * inverse)
        images = distance + near * (distance - 2 + (distance - 4) * near**2 * far)
        images += far * (distance + 2 + (distance + 4) * far**2 * near)
        sines = [each * (-side if number % 2 else 1) for number, each in enumerate(_sines(self.start))]
        modes = sines[0] + near**3 * (2 * sines[1] + near**5 * (3 * sines[2] + near**7 * 4 * sines[3]))
        series = jnp.where(early, images * inverse * jnp.sqrt(inverse / (2 * pi)), pi * modes)
        leading = jnp.where(early, distance**2 * inverse, pi**2 * u) / 2
        return pace * distance - pace**2 * u / 2 - leading + jnp.log(series / squared)

    def log_density_of_time(self, time: Array) -> Array:
        """Whatever is chosen."""
        return jnp.logaddexp(*(self.log_density(1.0 * (self.sides == side), time) for side in (1, -1)))

    def survival(self, time: Array) -> Array:
        """The probability that it has not ended by then."""
        u, pace = jnp.maximum(time / self.boundary**2, _SHORTEST), self.drift * self.boundary
        upper, lower = (
            _reaching(side * pace, self._distance(side)) * _still_going(u, jnp.abs(pace), self._distance(side))
            for side in (1.0, -1.0)
        )
        return upper + lower

    def draw(self, noise: Noise, before: Array | None = None) -> tuple[Array, Array]:
        """A choice and its time, given that it comes `before` any limit.

        The time comes from inverting its distribution function, so there is no step of time to bias it.
        """
        pace, timely = jnp.abs(self.drift * self.boundary), jnp.ones(len(self.sides))
        if before is not None:
            u = jnp.maximum(before / self.boundary**2, _SHORTEST)
            upper, lower = (_still_going(u, pace, self._distance(side)) for side in (1.0, -1.0))
            timely = jnp.maximum(1 - jnp.where(self.sides > 0, upper, lower), 1e-12)
        choice = noise.one_hot(self.probabilities() * timely)
        distance, share = self._distance((choice * self.sides).sum()), 1 - noise.uniform() * (choice * timely).sum()

        def halve(_: Array, search: tuple[Array, Array]) -> tuple[Array, Array]:
            log_u, reach = search
            return log_u + jnp.where(_still_going(jnp.exp(log_u), pace, distance) > share, reach, -reach), reach / 2

        first = jnp.asarray(log(_SHORTEST * _LONGEST) / 2), jnp.asarray(log(_LONGEST / _SHORTEST) / 4)
        return choice, self.boundary**2 * jnp.exp(lax.fori_loop(0, _HALVINGS, halve, first)[0])


def _sines(share: Array) -> list[Array]:
    """Of 1 to 4 times pi times a share. A series is faster than the library's sine, and as exact in this range."""
    angle = pi * (share - 0.5)
    sine, cosine = jnp.ones_like(angle), jnp.ones_like(angle)
    for order in range(18, 0, -2):
        sine, cosine = (
            1 - sine * angle**2 * (1 / (order * (order - 1))),
            1 - cosine * angle**2 * (1 / (order * (order + 1))),
        )
    found = [0.0 * sine, sine]
    for _ in range(3):
        found.append(-2 * angle * cosine * found[-1] - found[-2])
    return found[1:]


def _positive(time: Array, distance: Array) -> Array:
    """Below a time whose density is nil already, this tends to 0, so that the log density goes on falling."""
    least = 1e-3 * distance**2
    return jnp.where(time > least, time, least**2 / (2 * least - jnp.minimum(time, least)))


def _reaching(pace: Array, distance: Array) -> Array:
    """The probability of a boundary at this share of the whole width, with this drift towards it times that width."""

    def relative_rise(size: Array) -> Array:
        small = size < 1e-3
        return jnp.where(
            small, 1 - size / 2 + size**2 / 6 - size**3 / 24, (1 - jnp.exp(-size)) / jnp.where(small, 1, size)
        )

    size, against = 2 * jnp.where(pace < 0, -pace, pace), jnp.where(pace < 0, pace, 0.0)
    return jnp.exp(2 * against * distance) * (1 - distance) * relative_rise(size * (1 - distance)) / relative_rise(size)


def _still_going(u: Array, pace: Array, distance: Array) -> Array:
    """Among those that end at one boundary, the share that do so after u. The drift's direction does not matter."""
    images, signs = np.array([0, 2, 2, 4, 4]) + (signs := np.array([1, -1, 1, -1, 1])) * distance, signs
    ended = (signs * jnp.exp(-pace * (images - distance)) * (1 - _wald_survival(u, pace, images))).sum()
    rates, total = (pace**2 + (pi * _MODES) ** 2) / 2, _reaching(pace, distance)
    modes = jnp.stack(_sines(distance)) * jnp.exp(pace * distance - rates * jnp.maximum(u, _EARLY))
    return jnp.where(u < _EARLY, total - ended, (pi * _MODES * modes / rates).sum()) / total


class Wald(NamedTuple):
    """An accumulator for each option on offer, all with one boundary. At least one drift is positive."""

    available: Array
    drifts: Array
    boundary: Array

    def _densities_and_survivals(self, time: Array) -> tuple[Array, Array]:
        """The first as logarithms, and without what depends only on the time and the boundary."""
        survivals = jnp.where(
            self.available, jnp.maximum(_wald_survival(time, self.drifts, self.boundary), 1e-100), 1.0
        )
        return jnp.where(
            self.available, -((self.boundary - self.drifts * time) ** 2) / (2 * time), IMPOSSIBLE
        ), survivals

    def _log_densities(self, time: Array) -> Array:
        time = _positive(time, self.boundary)
        exponents, survivals = self._densities_and_survivals(time)
        logarithms = jnp.log(survivals)
        return exponents + logarithms.sum() - logarithms + jnp.log(self.boundary / jnp.sqrt(2 * pi * time**3))

    def probabilities(self) -> Array:
        """Of winning, by the trapezoidal rule over the logarithm of time, around the fastest one's usual time."""
        steadiness = 1 + self.boundary * jnp.where(self.available, self.drifts, 0.0).max()
        grid = _STEP * _NODES
        nodes, weights = grid + np.exp(grid - 4.5), 1 + np.exp(grid - 4.5)  # slow races have a long tail
        times = (self.boundary**2 / steadiness * jnp.exp(nodes / jnp.sqrt(steadiness) - 0.3 / steadiness))[:, None]
        exponents, survivals = self._densities_and_survivals(times)
        others = jnp.stack(
            [jnp.delete(survivals, each, axis=1).prod(axis=1) for each in range(len(self.drifts))], axis=1
        )
        wins = (weights[:, None] * jnp.exp(exponents) * others / jnp.sqrt(times)).sum(axis=0)
        return wins / wins.sum()

    def log_density(self, choice: Array, time: Array) -> Array:
        """The winner's density, times the others' chances of not having finished."""
        return jnp.where(choice > 0, self._log_densities(time), 0.0).sum()

    def log_density_of_time(self, time: Array) -> Array:
        """Whatever is chosen."""
        return jax.nn.logsumexp(self._log_densities(time))

    def survival(self, time: Array) -> Array:
        """The probability that none has finished by then."""
        return jnp.exp(safe_log(self._densities_and_survivals(_positive(time, self.boundary))[1]).sum())

    def draw(self, noise: Noise, before: Array | None = None) -> tuple[Array, Array]:
        """The first of some races that ends `before` any limit, or failing that the quickest.

        Each time is inverse Gaussian, by Michael, Schucany and Haas's method. A negative drift may never finish.
        """
        shape, pace = (
            (1 if before is None else _ATTEMPTS, len(self.drifts)),
            jnp.abs(self.drifts) * self.boundary + 1e-100,
        )
        half = noise.normal(*shape) ** 2 / 2
        early = 1 / (pace + half + jnp.sqrt(half * (half + 2 * pace)))
        times = self.boundary**2 * jnp.where(noise.bernoulli(1 / (1 + pace * early)), early, 1 / (pace**2 * early))
        finishes = noise.uniform(*shape) < jnp.exp(2 * self.boundary * jnp.minimum(self.drifts, 0))
        races = jnp.where(self.available & finishes, times, jnp.inf)
        times = races[0 if before is None else jnp.maximum(races.min(axis=1), before).argmin()]
        return 1.0 * (jnp.arange(len(times)) == times.argmin()), times.min()


def _wald_survival(time: Array, drift: Array, boundary: Array) -> Array:
    """That one accumulator has not reached its boundary. In Mills's ratios, no term of it overflows."""
    ahead, mirrored = ((boundary + sign * drift * time) / jnp.sqrt(time) for sign in (-1, 1))
    ratios = sum((sign := jnp.where(each >= 0, 1.0, -1.0)) * _mills(sign * each) for each in (ahead, mirrored))
    escaped = jnp.where(mirrored < 0, jnp.exp(2 * boundary * jnp.minimum(drift, 0)), 0.0)
    return (ahead >= 0) - escaped - jnp.exp(-(ahead**2) / 2) / sqrt(2 * pi) * ratios


@jax.custom_jvp
def _mills(size: Array) -> Array:
    """The normal tail over the normal density. Unlike the error function, a polynomial runs on vectors."""
    inverse, total = 1 / (size + _BEND), jnp.zeros_like(size)
    for coefficient in _mills_coefficients():
        total = total * (1 - 2 * _BEND * inverse) + coefficient
    return total * inverse


@_mills.defjvp
def _mills_slope(given: tuple[Array], changes: tuple[Array]) -> tuple[Array, Array]:
    ratio = _mills(*given)
    return ratio, (given[0] * ratio - 1) * changes[0]


@cache
def _mills_coefficients() -> list[float]:
    from scipy.special import erfcx

    bent = np.polynomial.chebyshev.chebpts1(19)
    size = _BEND * (1 + bent) / (1 - bent)
    scaled = (size + _BEND) * sqrt(pi / 2) * erfcx(size / sqrt(2))
    return list(np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebfit(bent, scaled, 18))[::-1])

"""Distributions of responses. A model gives one for each, and the step scores or draws the response from it."""

from math import log, pi
from typing import NamedTuple, Protocol

import jax.numpy as jnp
from jax import Array

from puzzlebox.core.noise import Noise


class Distribution(Protocol):
    """Anything with these two methods can describe a response."""

    def log_density(self, value: Array) -> Array:
        """The log-probability of a value, or its log density."""

    def draw(self, noise: Noise) -> Array:
        """A random value."""


class TimedChoice(Protocol):
    """One process that makes a choice and takes its time. A mask of all 0 is a miss: the deadline came first."""

    def log_density(self, choice: Array, time: Array) -> Array:
        """Of both together."""

    def log_probability_of_miss(self) -> Array | None:
        """None where there is no deadline."""

    def draw(self, noise: Noise) -> tuple[Array, Array]:
        """A random choice and its time."""


class Categorical(NamedTuple):
    """A choice, as a mask of 0 and 1 over the options."""

    log_probability: Array

    def log_density(self, value: Array) -> Array:
        return jnp.where(value > 0, self.log_probability, 0.0).sum()

    def draw(self, noise: Noise) -> Array:
        return noise.one_hot(jnp.exp(self.log_probability))


class Normal(NamedTuple):
    """A response of either sign, such as a rating."""

    mean: Array
    sd: Array

    def log_density(self, value: Array) -> Array:
        return -(((value - self.mean) / self.sd) ** 2) / 2 - jnp.log(self.sd) - log(2 * pi) / 2

    def draw(self, noise: Noise) -> Array:
        return self.mean + self.sd * noise.normal()


class LogNormal(NamedTuple):
    """A positive response, such as a time, whose logarithm has this mean and standard deviation."""

    log_mean: Array
    log_sd: Array

    def log_density(self, value: Array) -> Array:
        return Normal(*self).log_density(jnp.log(value)) - jnp.log(value)

    def draw(self, noise: Noise) -> Array:
        return jnp.exp(Normal(*self).draw(noise))

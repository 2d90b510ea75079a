"""Random numbers for one step of a simulation."""

import sys
import traceback
from math import prod
from types import FrameType

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from puzzlebox.errors import PuzzleboxError

_LOOPS = {
    "fori_loop",
    "while_loop",
    "scan",
    "associative_scan",
    "vmap_f",
    "cache_miss",
}  # each traces its body only once


class Noise:
    """Each call gives fresh numbers. A step must ask for the same amount every time, and not from inside a JAX loop.

    The engine counts what a step asks for and has NumPy draw it beforehand. That is several times faster than JAX's
    generators, and leaves no keys to split.
    """

    draws = True  # false in a replay, where there is nothing to draw from

    def __init__(self, uniforms: Array | None = None) -> None:
        self._uniforms = uniforms  # None while the engine is only counting
        self.used = 0

    def uniform(self, *shape: int) -> Array:
        """Uniform between 0 and 1."""
        if any(_is_jax_loop(frame) for frame, _ in traceback.walk_stack(sys._getframe())):
            raise PuzzleboxError(
                "Inside a JAX loop, vmap or jit, every pass would get the same random numbers. Draw them all "
                "beforehand, as in kicks = noise.normal(100), and index them inside."
            )
        first, self.used = self.used, self.used + prod(shape)
        return jnp.full(shape, 0.5) if self._uniforms is None else self._uniforms[first : self.used].reshape(shape)

    def normal(self, *shape: int) -> Array:
        """Standard normal."""
        return ndtri(jnp.maximum(self.uniform(*shape), 2.0**-54))

    def exponential(self, *shape: int) -> Array:
        """Exponential with mean 1."""
        return -jnp.log1p(-self.uniform(*shape))

    def bernoulli(self, probability: Array | float) -> Array:
        """True with the given probability, for each entry."""
        return self.uniform(*jnp.shape(probability)) < probability

    def one_hot(self, probabilities: Array) -> Array:
        """One entry drawn in proportion to `probabilities`, as a mask of 0 and 1."""
        order = jnp.arange(len(probabilities))
        running = jnp.where(order[:, None] >= order, probabilities, 0).sum(axis=1)
        return (order == (running <= self.uniform() * running[-1]).sum()).astype(float)


def _is_jax_loop(frame: FrameType) -> bool:
    return frame.f_code.co_name in _LOOPS and frame.f_globals.get("__name__", "").startswith("jax.")

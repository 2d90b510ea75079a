"""Operations on arrays whose last axis holds the lanes, in forms that XLA turns into vector instructions."""

import math
from collections.abc import Callable
from functools import partial, reduce

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn

_LONGEST_UNROLLED = 8


@jax.custom_jvp
@jax.jit
def vector_log(number: Array) -> Array:
    """The logarithm to within rounding, in arithmetic that vectorises. XLA's calls the C library for each lane.

    With number = m 2^e and m within a factor of sqrt(2) of 1, it is e ln 2 + 2 atanh((m - 1) / (m + 1)).
    """
    bits = lax.bitcast_convert_type(number, jnp.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # the constant is sqrt(1/2)
    mantissa = lax.bitcast_convert_type(bits - (exponent << 52), jnp.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = reduce(lambda total, power: total * ratio**2 + 2 / power, range(19, 0, -2), jnp.asarray(2 / 21))
    ordinary = exponent.astype(jnp.int32) * math.log(2) + ratio * series
    return jnp.where(
        (number > 0) & (number < jnp.inf),
        ordinary,
        jnp.where(number == 0, -jnp.inf, jnp.where(number > 0, number, jnp.nan)),
    )


vector_log.defjvps(lambda change, _, number: change / number)  # its bits have no derivative


def _logarithm(equation: JaxprEqn, inputs: list[Array]) -> Array | None:
    return vector_log(inputs[0]) if inputs[0].dtype == jnp.float64 else None


def _arithmetic(equation: JaxprEqn, inputs: list[Array]) -> Array:
    """No faster to run than under `vmap`, but much faster to trace."""
    return equation.primitive.bind(*jnp.broadcast_arrays(*inputs), **equation.params)


def _reduction(combine: Callable[[Array, Array], Array], equation: JaxprEqn, inputs: list[Array]) -> Array | None:
    """XLA does not vectorise a reduction across the lanes, but it does a chain of additions."""
    array, axes = inputs[0], sorted(equation.params["axes"], reverse=True)
    if not all(0 < array.shape[axis] <= _LONGEST_UNROLLED for axis in axes):
        return None
    for axis in axes:
        array = reduce(combine, [lax.index_in_dim(array, index, axis, False) for index in range(array.shape[axis])])
    return array


def _joined(equation: JaxprEqn, inputs: list[Array]) -> Array | None:
    """XLA's own concatenation branches on every element."""
    stacks = equation.primitive.name == "stack"
    axis = equation.params["axis" if stacks else "dimension"]
    parts = [jnp.expand_dims(part, axis) for part in inputs] if stacks else inputs
    if not 0 < (count := sum(part.shape[axis] for part in parts)) <= _LONGEST_UNROLLED:
        return None
    shape = (*parts[0].shape[:axis], count, *parts[0].shape[axis + 1 :])
    rows = (lax.index_in_dim(part, index, axis) for part in parts for index in range(part.shape[axis]))
    return lax.select_n(lax.broadcasted_iota(jnp.int32, shape, axis), *(jnp.broadcast_to(row, shape) for row in rows))


# By the name of JAX's primitive. A rule returns None where it has nothing better to offer.
RULES: dict[str, Callable[[JaxprEqn, list[Array]], Array | None]] = {
    **dict.fromkeys(("add", "add_any", "sub", "mul", "div", "neg", "exp", "max", "select_n"), _arithmetic),
    "log": _logarithm,
    "reduce_sum": partial(_reduction, lax.add),
    "reduce_max": partial(_reduction, lax.max),
    "reduce_or": partial(_reduction, lax.bitwise_or),
    "concatenate": _joined,
    "stack": _joined,
}

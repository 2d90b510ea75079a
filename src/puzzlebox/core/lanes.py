"""Run one learner's step for many learners at once, with the learners along the last axis.

`jax.vmap` moves the batch to the front, which leaves two or three options as the innermost loop. With the batch last,
every operation fills the CPU's vector registers, whoever wrote the model. That is worth a factor of two to four.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from puzzlebox.core.patches import Patched, opened, patched, whole

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_REDUCTIONS = {"reduce_sum": lax.add, "reduce_max": lax.max, "reduce_or": lax.bitwise_or}
_ELEMENTWISE = {"add", "add_any", "sub", "mul", "div", "neg", "exp", "max", "select_n"}
_LONGEST_UNROLLED = 8


class _Value(NamedTuple):
    array: Any
    has_lanes: bool

    def in_lanes(self, width: int) -> Array:
        if self.has_lanes:
            return whole(self.array)
        return jnp.broadcast_to(jnp.asarray(self.array)[..., None], (*jnp.shape(self.array), width))


def in_lanes(function: Callable[[Any, Any], Any], own: Any, shared: Any = None) -> Any:
    """`function(own, shared)` for each lane. The arrays of `own` and of the result have the lanes as last axis."""
    own_arrays = jax.tree.leaves(own)
    width = own_arrays[0].shape[-1]
    one_lane = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape[:-1], array.dtype), own)
    program, result = jax.make_jaxpr(function, return_shape=True)(one_lane, shared)
    inputs = [_Value(array, True) for array in own_arrays] + [_Value(array, False) for array in jax.tree.leaves(shared)]
    return jax.tree.structure(result).unflatten(value.in_lanes(width) for value in _run(program, inputs, width))


def _run(program: ClosedJaxpr, inputs: Sequence[_Value], width: int) -> list[_Value]:
    jaxpr = program.jaxpr
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known |= {name: _Value(array, False) for name, array in zip(jaxpr.constvars, program.consts, strict=True)}

    def read(name: Any) -> _Value:
        return _Value(name.val, False) if isinstance(name, Literal) else known[name]

    for equation in jaxpr.eqns:
        known.update(zip(equation.outvars, _apply(equation, list(map(read, equation.invars)), width), strict=True))
    return list(map(read, jaxpr.outvars))


def _apply(equation: JaxprEqn, inputs: list[_Value], width: int) -> list[_Value]:
    primitive, settings = equation.primitive, equation.params
    has_lanes = any(value.has_lanes for value in inputs)
    if primitive.name in _CALLS:
        if has_lanes and (mask := opened(equation, inputs[0].array)):
            return [_Value(mask, True)]
        return _run(settings[_CALLS[primitive.name]], inputs, width)
    if any(isinstance(value.array, Patched) for value in inputs):
        result = patched(equation, [value.array if value.has_lanes else value.in_lanes(width) for value in inputs])
        if result is not None:
            return [_Value(result, True)]
        inputs = [_Value(whole(value.array), value.has_lanes) for value in inputs]
    if primitive.name == "while" and (outputs := _loop_in_step(inputs, width, **settings)):
        return outputs
    if primitive.name in _REDUCTIONS and has_lanes:
        array, axes = inputs[0].array, sorted(settings["axes"], reverse=True)
        # XLA does not vectorise a reduction across the lanes, but it does a chain of additions.
        if all(0 < array.shape[axis] <= _LONGEST_UNROLLED for axis in axes):
            for axis in axes:
                slices = (lax.index_in_dim(array, index, axis, keepdims=False) for index in range(array.shape[axis]))
                array = reduce(_REDUCTIONS[primitive.name], slices)
            return [_Value(array, True)]
    if primitive.name in ("concatenate", "stack") and has_lanes:
        shape, axis = (*equation.outvars[0].aval.shape, width), settings.get("dimension", settings.get("axis"))  # type: ignore[attr-defined]
        if 0 < shape[axis] <= _LONGEST_UNROLLED:  # XLA's own branches on every element
            parts = [value.in_lanes(width) for value in inputs]
            parts = [jnp.expand_dims(part, axis) if primitive.name == "stack" else part for part in parts]
            rows = [lax.index_in_dim(part, index, axis) for part in parts for index in range(part.shape[axis])]
            position = lax.broadcasted_iota(jnp.int32, shape, axis)
            return [_Value(lax.select_n(position, *(jnp.broadcast_to(row, shape) for row in rows)), True)]
    if primitive.name == "log" and has_lanes and inputs[0].array.dtype == jnp.float64:
        return [_Value(vector_log(inputs[0].array), True)]
    operation: Callable[..., Any] = partial(primitive.bind, **settings)
    # Tracing `vmap` is slow, and arithmetic on arrays that all have lanes does not need it.
    if has_lanes and primitive.name in _ELEMENTWISE and all(v.has_lanes or not jnp.ndim(v.array) for v in inputs):
        shape = (*equation.outvars[0].aval.shape, width)  # type: ignore[attr-defined]
        return [_Value(operation(*(jnp.broadcast_to(value.array, shape) for value in inputs)), True)]
    if has_lanes:
        operation = jax.vmap(operation, in_axes=[-1 if value.has_lanes else None for value in inputs], out_axes=-1)
    arrays = operation(*(value.array for value in inputs))
    return [_Value(array, has_lanes) for array in (arrays if primitive.multiple_results else [arrays])]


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


def _lanes_reach(program: ClosedJaxpr, inputs: list[bool]) -> list[bool]:
    reached = {name for name, has_lanes in zip(program.jaxpr.invars, inputs, strict=True) if has_lanes}

    def is_reached(name: Any) -> bool:
        return not isinstance(name, Literal) and name in reached

    for equation in program.jaxpr.eqns:
        if any(map(is_reached, equation.invars)):
            reached.update(equation.outvars)
    return list(map(is_reached, program.jaxpr.outvars))


def _loop_in_step(
    inputs: list[_Value],
    width: int,
    cond_jaxpr: ClosedJaxpr,
    cond_nconsts: int,
    body_jaxpr: ClosedJaxpr,
    body_nconsts: int,
) -> list[_Value] | None:
    """A loop that all lanes leave together, or None if they do not."""
    for_test, for_body = inputs[:cond_nconsts], inputs[cond_nconsts : cond_nconsts + body_nconsts]
    first = inputs[cond_nconsts + body_nconsts :]
    laned = [value.has_lanes for value in first]
    while True:
        reached = _lanes_reach(body_jaxpr, [value.has_lanes for value in for_body] + laned)
        before, laned = laned, [old or new for old, new in zip(laned, reached, strict=True)]
        if laned == before:
            break
    if _lanes_reach(cond_jaxpr, [value.has_lanes for value in for_test] + laned)[0]:
        return None

    def unwrap(values: list[_Value]) -> list[Array]:
        return [value.in_lanes(width) if flag else value.array for value, flag in zip(values, laned, strict=True)]

    last = lax.while_loop(
        lambda arrays: _run(cond_jaxpr, [*for_test, *map(_Value, arrays, laned)], width)[0].array,
        lambda arrays: unwrap(_run(body_jaxpr, [*for_body, *map(_Value, arrays, laned)], width)),
        unwrap(first),
    )
    return list(map(_Value, last, laned))


def record_steps(step: Callable[[Any, Array], tuple[Any, Any]], carry: Any, count: Array, room: int) -> tuple[Any, Any]:
    """Like `lax.scan` over `range(count)`, for any count up to `room` without compiling again."""
    row = jax.eval_shape(step, carry, count)[1]
    blank = jax.tree.map(lambda column: jnp.zeros((room, *column.shape), column.dtype), row)

    def advance(time: Array, state: tuple[Any, Any]) -> tuple[Any, Any]:
        carry, row = step(state[0], time)
        return carry, jax.tree.map(lambda rows, new: lax.dynamic_update_index_in_dim(rows, new, time, 0), state[1], row)

    return lax.fori_loop(0, count, advance, (carry, blank))

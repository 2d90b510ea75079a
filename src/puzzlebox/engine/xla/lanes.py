"""Run one learner's step for many learners at once, with the learners along the last axis.

`jax.vmap` moves the batch to the front, which leaves two or three options as the innermost loop. With the batch last,
every operation fills the CPU's vector registers, whoever wrote the model. That is worth a factor of two to four.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal, Var

from puzzlebox.engine.backend import Tree
from puzzlebox.engine.xla.patches import Patched, opened, patched, whole
from puzzlebox.engine.xla.vectorised import RULES

_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


class _Value(NamedTuple):
    array: Any  # or a `Patched` one
    has_lanes: bool

    def in_lanes(self, width: int) -> Array:
        if self.has_lanes:
            return whole(self.array)
        return jnp.broadcast_to(jnp.asarray(self.array)[..., None], (*jnp.shape(self.array), width))


def in_lanes(function: Callable[[Tree, Tree], Tree], own: Tree, shared: Tree) -> Tree:
    """`function(own, shared)` for each lane. The arrays of `own` and of the result have the lanes as last axis."""
    own_arrays = jax.tree.leaves(own)
    width = own_arrays[0].shape[-1]
    one_lane = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape[:-1], array.dtype), own)
    program, result = jax.make_jaxpr(function, return_shape=True)(one_lane, shared)
    inputs = [_Value(array, True) for array in own_arrays] + [_Value(array, False) for array in jax.tree.leaves(shared)]
    return jax.tree.unflatten(
        jax.tree.structure(result), [value.in_lanes(width) for value in _run(program, inputs, width)]
    )


def _run(program: ClosedJaxpr, inputs: Sequence[_Value], width: int) -> list[_Value]:
    jaxpr = program.jaxpr
    known = dict(zip(jaxpr.invars, inputs, strict=True))
    known |= {name: _Value(array, False) for name, array in zip(jaxpr.constvars, program.consts, strict=True)}

    def read(name: Var | Literal) -> _Value:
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
    rule = RULES.get(primitive.name) if has_lanes else None
    if rule and (result := rule(equation, [value.in_lanes(width) for value in inputs])) is not None:
        return [_Value(result, True)]
    operation: Callable[..., Any] = partial(primitive.bind, **settings)
    if has_lanes:
        operation = jax.vmap(operation, in_axes=[-1 if value.has_lanes else None for value in inputs], out_axes=-1)
    arrays = operation(*(value.array for value in inputs))
    return [_Value(array, has_lanes) for array in (arrays if primitive.multiple_results else [arrays])]


def _lanes_reach(program: ClosedJaxpr, inputs: list[bool]) -> list[bool]:
    reached = {name for name, has_lanes in zip(program.jaxpr.invars, inputs, strict=True) if has_lanes}

    def is_reached(name: Var | Literal) -> bool:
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

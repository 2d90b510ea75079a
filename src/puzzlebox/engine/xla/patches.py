"""Make a step cost the same however many states there are.

Models are written with masks over states, which read like the equations but touch every row of a table. So while
`in_lanes` traces a step, an array that differs from a known one in only a few rows is kept as those rows. Sums and
products of such arrays are again such arrays. Any other operation gets the whole array, so nothing here can change a
result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn

_MOST_DENSE_STATES = 8
_MOST_LANES = 64  # a GPU has more, and is quicker at whole tables than at a loop over its lanes


class Patch(NamedTuple):
    """Something to add to one row, which differs between lanes."""

    row_index: Array
    row: Array  # has length 1 along the axis of the rows


@dataclass(frozen=True, eq=False)
class Patched:
    """`base`, or zeros, plus the patches. The last axis holds the lanes."""

    shape: tuple[int, ...]
    axis: int
    base: Array | None
    patches: tuple[Patch, ...]

    @cached_property
    def whole(self) -> Array:
        """As an ordinary array."""
        if self.base is None:
            rows = lax.broadcasted_iota(jnp.int32, self.shape, self.axis)
            return sum((jnp.where(rows == index, row, 0.0) for index, row in self.patches), jnp.zeros(self.shape))

        # A scatter would say this in one line, but keeps JAX 0.10 from compiling the loop around it as one kernel.
        def patch_lane(lane: Array, array: Array) -> Array:
            for index, row in self.patches:
                corner = [jnp.zeros_like(lane)] * (len(self.shape) - 1) + [lane]
                corner[self.axis] = lax.dynamic_index_in_dim(index, lane, keepdims=False).astype(lane.dtype)
                change = lax.dynamic_slice_in_dim(row, lane, 1, len(self.shape) - 1, allow_negative_indices=False)
                old = lax.dynamic_slice(array, corner, change.shape, allow_negative_indices=False)
                array = lax.dynamic_update_slice(array, old + change, corner, allow_negative_indices=False)
            return array

        return lax.fori_loop(0, self.shape[-1], patch_lane, self.base)

    def mapped(self, function: Callable[[Array], Array], shape: tuple[int, ...], axis: int) -> "Patched":
        """After a linear function that keeps the rows apart."""
        base = None if self.base is None else function(self.base)
        return Patched(shape, axis, base, tuple(Patch(index, function(row)) for index, row in self.patches))


def whole(value: Patched | Array) -> Array:
    """An ordinary array, whether or not it was patched."""
    return value.whole if isinstance(value, Patched) else value


def opened(equation: JaxprEqn, state: Array) -> Patched | None:
    """The result of a call, if it makes a mask over many states."""
    if equation.params.get("name") != "state_mask":
        return None
    count, width = equation.outvars[0].aval.size, state.shape[-1]  # type: ignore[attr-defined]
    if count <= _MOST_DENSE_STATES or width > _MOST_LANES or state.ndim > 1:
        return None
    index = jnp.clip(state, 0, count - 1).astype(jnp.int32)
    return Patched((count, width), 0, None, (Patch(index, (index == state).astype(float)[None]),))


def patched(equation: JaxprEqn, inputs: Sequence[Any]) -> Patched | Array | None:
    """An operation on inputs with lanes, some of them patched, or None if it needs whole arrays."""
    name, first = equation.primitive.name, next(value for value in inputs if isinstance(value, Patched))
    result: Any = equation.outvars[0].aval if len(equation.outvars) == 1 else None
    if (
        result is None
        or any(isinstance(value, Patched) and value.axis != first.axis for value in inputs)
        or result.dtype != float
    ):
        return None
    shape = (*result.shape, first.shape[-1])
    if name in ("add", "add_any", "sub"):
        left, right = (_as_patched(value, shape, first.axis) for value in inputs)
        right = right.mapped(jnp.negative, shape, first.axis) if name == "sub" else right
        bases = [side.base for side in (left, right) if side.base is not None]
        return Patched(shape, first.axis, sum(bases[1:], bases[0]) if bases else None, left.patches + right.patches)
    if name == "mul" and (masks := [v for v in inputs if isinstance(v, Patched) and v.base is None]):
        other = inputs[inputs[0] is masks[0]]
        rows = (Patch(index, row * _row_of(other, first.axis, index)) for index, row in masks[0].patches)
        return _as_patched(Patched(shape, first.axis, None, tuple(rows)), shape, first.axis)
    if name == "select_n" and len(inputs) == 3:
        return _selected(inputs[0], *(_as_patched(value, shape, first.axis) for value in inputs[1:]))
    return _rearranged(name, equation.params, first, shape) if len(inputs) == 1 else None


def _rearranged(name: str, settings: dict[str, Any], value: Patched, shape: tuple[int, ...]) -> Patched | Array | None:
    def keeping_rows(function: Callable[[Array, tuple[int, ...]], Array], axis: int) -> Patched:
        return value.mapped(lambda array: function(array, _with(shape, axis, array.shape[value.axis])), shape, axis)

    if name in ("neg", "convert_element_type"):
        return value.mapped(jnp.negative, shape, value.axis) if name == "neg" else value
    if name == "broadcast_in_dim":
        places = (*settings["broadcast_dimensions"], len(shape) - 1)
        return keeping_rows(lambda array, to: lax.broadcast_in_dim(array, to, places), places[value.axis])
    if name == "transpose":
        order = (*settings["permutation"], len(shape) - 1)
        return keeping_rows(lambda array, _: array.transpose(order), order.index(value.axis))
    if name == "reshape" and settings["dimensions"] is None:
        before, after = ([axis for axis, size in enumerate(sizes) if size != 1] for sizes in (value.shape, shape))
        if [value.shape[axis] for axis in before] == [shape[axis] for axis in after]:
            return keeping_rows(jnp.reshape, after[before.index(value.axis)])
    if name == "reduce_sum" and value.base is None and value.axis in settings["axes"]:
        return sum((_summed(row, settings["axes"]) for _, row in value.patches), jnp.zeros(shape))
    return None


def _summed(array: Array, axes: Sequence[int]) -> Array:
    for axis in sorted(axes, reverse=True):
        array = sum(lax.index_in_dim(array, index, axis, keepdims=False) for index in range(array.shape[axis]))  # type: ignore[assignment]
    return array


def _selected(which: Array, otherwise: Patched, if_true: Patched) -> Patched | None:
    if otherwise.base is not if_true.base or which.dtype != bool:
        return None
    shared = 0
    while (
        shared < min(len(otherwise.patches), len(if_true.patches))
        and otherwise.patches[shared] is if_true.patches[shared]
    ):
        shared += 1
    patches = [
        Patch(index, jnp.where(_row_of(which, side.axis, index) == wanted, row, 0.0))
        for side, wanted in ((otherwise, False), (if_true, True))
        for index, row in side.patches[shared:]
    ]
    return Patched(if_true.shape, if_true.axis, if_true.base, (*if_true.patches[:shared], *patches))


def _with(shape: tuple[int, ...], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _as_patched(value: Patched | Array, shape: tuple[int, ...], axis: int) -> Patched:
    """Broadcast to a shape. What has that shape already stays the same object, so that it is recognised later."""
    if not isinstance(value, Patched):
        return Patched(shape, axis, value if value.shape == shape else jnp.broadcast_to(value, shape), ())
    row_shape = _with(shape, axis, 1)
    if value.shape == shape and all(row.shape == row_shape for _, row in value.patches):
        return value
    base = None if value.base is None else jnp.broadcast_to(value.base, shape)
    return Patched(shape, axis, base, tuple(Patch(i, jnp.broadcast_to(row, row_shape)) for i, row in value.patches))


def _row_of(value: Patched | Array, axis: int, index: Array) -> Array:
    """Each lane's own row. A value that has no rows is the same in all."""
    if isinstance(value, Patched):
        found = jnp.zeros(()) if value.base is None else _row_of(value.base, axis, index)
        return sum((jnp.where(other == index, row, 0.0) for other, row in value.patches), found)
    if value.ndim == 1 or value.shape[axis] == 1:
        return value
    return jnp.take_along_axis(value, index.reshape(*[1] * (value.ndim - 1), -1), axis, mode="promise_in_bounds")

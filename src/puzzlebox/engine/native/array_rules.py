"""JAX's operations on whole arrays, for NumPy arrays that hold the nodes of a graph."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import accumulate
from math import inf
from typing import Any, TypeAlias

import jax
import numpy as np
from jax import lax

from puzzlebox.engine.native.graph import Node, Scalar, apply, is_flag
from puzzlebox.engine.native.number_rules import add, as_number, div, mul, picked, select, sub

Scalars: TypeAlias = Any  # an array of objects, which NumPy's types do not describe


def scalars(array: Any) -> Scalars:
    """Constants as Python's floats and bools. Whole numbers are floats too, which hold them exactly."""
    array = np.asarray(array)
    if array.dtype == jax.dtypes.float0:
        return np.full(array.shape, 0.0, object)
    return (array if array.dtype in (bool, object) else array.astype(float)).astype(object)


def _along(function: Callable[[list[Scalar]], Any], array: Scalars, axes: Sequence[int]) -> Scalars:
    """A function of the list of numbers along some axes, for each place along the others."""
    moved = np.moveaxis(array, list(axes), range(array.ndim - len(axes), array.ndim))
    kept = moved.shape[: array.ndim - len(axes)]
    found: Scalars = np.array([function(list(moved[(*place, ...)].flat)) for place in np.ndindex(kept)], object)
    return found.reshape(*kept, *found.shape[1:]) if kept or found.ndim > 1 else found.reshape(())


def _reduction(operation: str, empty: Scalar) -> Callable[..., Scalars]:
    def rule(array: Scalars, axes: Sequence[int], **_: object) -> Scalars:
        flags = array.size and is_flag(array.flat[0])
        combine = partial(apply, {"max": "or", "min": "and"}.get(operation, operation) if flags else operation)
        return _along(lambda numbers: reduce(combine, numbers) if numbers else empty, array, axes)

    return rule


def _running(operation: str) -> Callable[..., Scalars]:
    def rule(array: Scalars, axis: int, reverse: bool) -> Scalars:
        order = slice(None, None, -1 if reverse else 1)
        totals = _along(
            lambda numbers: list(accumulate(numbers[order], partial(apply, operation)))[order], array, [axis]
        )
        return np.moveaxis(totals, -1, axis)

    return rule


def _place_of_extreme(sign: float) -> Callable[..., Scalars]:
    def place(numbers: list[Scalar]) -> Scalar:
        best, found = mul(as_number(numbers[0]), sign), scalars(0.0).item()
        for index, number in enumerate((mul(as_number(each), sign) for each in numbers[1:]), 1):
            # As in NumPy, the first that is not a number wins.
            better = apply("and", apply("eq", best, best), apply("not", apply("ge", best, number)))
            best, found = select(better, number, best), select(better, float(index), found)
        return found

    return lambda array, axes, **_: _along(place, array, axes)


def _broadcast(array: Scalars, shape: tuple[int, ...], broadcast_dimensions: Sequence[int], **_: object) -> Scalars:
    sizes = dict(zip(broadcast_dimensions, array.shape, strict=True))
    return np.broadcast_to(array.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)


def _padded(array: Scalars, filler: Scalars, padding_config: Sequence[tuple[int, int, int]]) -> Scalars | None:
    if not array.size or min(map(min, padding_config), default=0) < 0:
        return None
    places = [
        slice(before, before + (size - 1) * (between + 1) + 1, between + 1)
        for size, (before, _, between) in zip(array.shape, padding_config, strict=True)
    ]
    padded = np.full([place.stop + each[1] for place, each in zip(places, padding_config, strict=True)], filler)
    padded[tuple(places)] = array
    return padded


def _dot(left: Scalars, right: Scalars, dimension_numbers: Any, **_: object) -> Scalars | None:
    if any(side.size and is_flag(side.flat[0]) for side in (left, right)):
        return None
    (summed, batch), sides = dimension_numbers, []
    for array, inner, outer in zip((left, right), summed, batch, strict=True):
        others = [axis for axis in range(array.ndim) if axis not in (*inner, *outer)]
        sides.append((array.transpose(*outer, *others, *inner), len(others)))
    (left, left_own), (right, right_own), count = *sides, len(batch[0])
    left = np.expand_dims(left, tuple(range(count + left_own, count + left_own + right_own)))
    products = np.asarray(np.frompyfunc(mul, 2, 1)(left, np.expand_dims(right, tuple(range(count, count + left_own)))))
    return _reduction("add", 0.0)(products.astype(object), range(count + left_own + right_own, products.ndim))


def _window(array: Scalars, *corner: Scalars, slice_sizes: Sequence[int]) -> Scalars:
    for axis, (start, size) in enumerate(zip(corner, slice_sizes, strict=True)):
        cases = [array.take(range(first, first + size), axis) for first in range(array.shape[axis] - size + 1)]
        array = np.frompyfunc(picked, 1 + len(cases), 1)(start, *cases)
    return array


def _with_window(array: Scalars, new: Scalars, *corner: Scalars) -> Scalars:
    for axis, start in enumerate(corner):
        if new.shape[axis] < array.shape[axis]:  # widen the new part along this axis, and go on to the next
            widened = _window(
                array,
                *[0.0] * (axis + 1),
                *corner[axis + 1 :],
                slice_sizes=array.shape[: axis + 1] + new.shape[axis + 1 :],
            )
            cases = [
                np.concatenate(
                    [
                        widened.take(range(first), axis),
                        new,
                        widened.take(range(first + new.shape[axis], array.shape[axis]), axis),
                    ],
                    axis,
                )
                for first in range(array.shape[axis] - new.shape[axis] + 1)
            ]
            new = np.frompyfunc(picked, 1 + len(cases), 1)(start, *cases)
    return new


def _scatter(combine: Callable[[Scalar, Scalar], Scalar]) -> Callable[..., Scalars | None]:
    """As in `values.at[state, choice].add(change)`: one place along the first axes, and all of the others."""

    def rule(array: Scalars, place: Scalars, new: Scalars, dimension_numbers: Any, mode: Any, **_: object) -> Any:
        axes = tuple(range(place.size))
        simple = dimension_numbers.inserted_window_dims == dimension_numbers.scatter_dims_to_operand_dims == axes
        if not simple or place.ndim != 1 or new.shape != array.shape[len(axes) :] or mode.name != "FILL_OR_DROP":
            return None
        result = array.copy()
        for index in np.ndindex(array.shape):
            here = reduce(partial(apply, "and"), (apply("eq", place[axis], float(index[axis])) for axis in axes))
            result[index] = select(here, combine(array[index], new[index[len(axes) :]]), array[index])
        return result

    return rule


def _gathered(array: Scalars, indices: Scalars, **settings: Any) -> Scalars | None:
    """At constant indices, which JAX applies to the places of the numbers, or at one place along the first axes."""
    if any(isinstance(index, Node) for index in indices.flat):
        numbers, axes = settings["dimension_numbers"], tuple(range(indices.size))
        simple = indices.ndim == 1 and numbers.collapsed_slice_dims == numbers.start_index_map == axes
        if (
            not simple
            or settings["slice_sizes"][len(axes) :] != array.shape[len(axes) :]
            or settings["mode"].name == "FILL_OR_DROP"
        ):
            return None
        found = _window(array, *indices, *[0.0] * (array.ndim - len(axes)), slice_sizes=settings["slice_sizes"])
        return found.reshape(array.shape[len(axes) :])
    places = lax.gather_p.bind(
        np.arange(array.size).reshape(array.shape), indices.astype(int), **settings | {"fill_value": -1}
    )
    return None if (np.asarray(places) < 0).any() else array.ravel()[np.asarray(places)]


def _inner(left: Scalars, right: Scalars) -> Scalar:
    return reduce(add, map(mul, left, right), scalars(0.0).item())


def _cholesky(matrix: Scalars) -> Scalars | None:
    if matrix.ndim > 2:
        return None
    root = scalars(np.zeros(matrix.shape))
    for row, column in zip(*np.tril_indices(len(matrix)), strict=True):
        rest = sub(matrix[row, column], _inner(root[row, :column], root[column, :column]))
        root[row, column] = apply("sqrt", rest) if row == column else mul(rest, div(1.0, root[column, column]))
    return root


def _triangular_solve(
    matrix: Scalars, given: Scalars, left_side: bool, lower: bool, transpose_a: bool, unit_diagonal: bool, **_: object
) -> Scalars | None:
    if matrix.ndim > 2 or unit_diagonal:
        return None
    turned = transpose_a == left_side
    order = slice(None, None, 1 if lower != turned else -1)
    matrix, solution = (matrix.T if turned else matrix)[order, order], (given if left_side else given.T)[order].copy()
    for row, column in np.ndindex(solution.shape):
        rest = sub(solution[row, column], _inner(matrix[row, :row], solution[:row, column]))
        solution[row, column] = mul(rest, div(1.0, matrix[row, row]))
    return solution[order] if left_side else solution[order].T


# By the name of JAX's primitive. A rule returns None for a case that it does not cover.
ARRAY_RULES: dict[str, Callable[..., Scalars | None]] = {
    "broadcast_in_dim": _broadcast,
    "reshape": lambda array, new_sizes, dimensions, **_: array.transpose(dimensions or range(array.ndim)).reshape(
        new_sizes
    ),
    "transpose": lambda array, permutation: array.transpose(permutation),
    "squeeze": lambda array, dimensions: array.squeeze(dimensions),
    "rev": lambda array, dimensions: np.flip(array, dimensions),
    "concatenate": lambda *arrays, dimension: np.concatenate(arrays, dimension),
    "stack": lambda *arrays, axis: np.stack(arrays, axis),
    "tile": lambda array, reps: np.tile(array, reps),
    "iota": lambda shape, dimension, **_: scalars(np.indices(shape)[dimension]),
    "slice": lambda array, start_indices, limit_indices, strides: array[
        (*map(slice, start_indices, limit_indices, strides or [1] * array.ndim), ...)
    ],
    "pad": _padded,
    "dot_general": _dot,
    "cholesky": _cholesky,
    "triangular_solve": _triangular_solve,
    "gather": _gathered,
    "dynamic_slice": _window,
    "dynamic_update_slice": _with_window,
    "scatter": _scatter(lambda old, new: new),
    "scatter-add": _scatter(add),
    "scatter_add": _scatter(add),
    "reduce_sum": _reduction("add", 0.0),
    "reduce_prod": _reduction("mul", 1.0),
    "reduce_max": _reduction("max", -inf),
    "reduce_min": _reduction("min", inf),
    "reduce_and": _reduction("and", True),
    "reduce_or": _reduction("or", False),
    "cumsum": _running("add"),
    "cumprod": _running("mul"),
    "argmax": _place_of_extreme(1.0),
    "argmin": _place_of_extreme(-1.0),
}

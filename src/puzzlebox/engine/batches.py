"""Data in the shapes that compiled code takes. They come in a few sizes, so that new data seldom need new code."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from puzzlebox.arrays import Column, Columns
from puzzlebox.core.record import Record
from puzzlebox.engine.backend import Tree, to_device

_LEAST_ROOM = 1 << 18

_on_device: WeakKeyDictionary[Record, dict[str, Array]] = WeakKeyDictionary()


def padded(columns: Columns) -> dict[str, Array]:
    """Columns on the device, padded to one of a few lengths."""

    def pad(column: Column) -> Array:
        room = _LEAST_ROOM if column[:1].size <= 8 else _LEAST_ROOM // 64
        while room < len(column):
            room *= 4 if room < 1 << 22 else 2
        return to_device(np.pad(column, [(0, room - len(column))] + [(0, 0)] * (column.ndim - 1)))

    return {name: pad(column) for name, column in columns.items()}


def columns_of(record: Record) -> dict[str, Array]:
    """A record's columns on the device, which are put there once."""
    if record not in _on_device:
        _on_device[record] = padded(record.columns)
    return _on_device[record]


def row_at(columns: dict[str, Array], index: Array) -> dict[str, Array]:
    """One row of such columns."""
    return {name: column.at[index].get(mode="clip") for name, column in columns.items()}


def into_batches(array: Column, width: int, batches: int) -> Column:
    """Spans x ... as batches x ... x lanes, filled up with zeros."""
    filler = np.zeros((batches * width - len(array), *array.shape[1:]), array.dtype)
    return np.moveaxis(np.concatenate([array, filler]).reshape(batches, width, *array.shape[1:]), 1, -1)


def record_steps(step: Callable[[Tree, Array], tuple[Tree, Tree]], carry: Tree, count: Array, room: int) -> Tree:
    """Like `lax.scan` over `range(count)`, for any count up to `room` without compiling again."""
    row = jax.eval_shape(step, carry, count)[1]
    blank = jax.tree.map(lambda column: jnp.zeros((room, *column.shape), column.dtype), row)

    def advance(time: Array, state: tuple[Tree, Tree]) -> tuple[Tree, Tree]:
        carry, row = step(state[0], time)
        return carry, jax.tree.map(lambda rows, new: lax.dynamic_update_index_in_dim(rows, new, time, 0), state[1], row)

    return lax.fori_loop(0, count, advance, (carry, blank))

"""A model's start and step on recorded rows, traced."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox import __version__
from puzzlebox.arrays import Columns
from puzzlebox.core.agent import Agent, Memory, Row
from puzzlebox.core.layout import Layout
from puzzlebox.core.record import Record
from puzzlebox.engine.backend import engine_name, kept
from puzzlebox.engine.tracing import Traced, trace
from puzzlebox.errors import PuzzleboxError

Leaves = tuple[Array, ...]  # of a memory. Compiled code is shared, and so must not hold a user's own containers
RowShape = tuple[tuple[str, tuple[int, ...], str], ...]


def row_shape(columns: Columns) -> RowShape:
    """The name, shape and type of each entry of a row."""
    return tuple((name, column.shape[1:], column.dtype.str) for name, column in sorted(columns.items()))


def placeholders(row: RowShape) -> dict[str, jax.ShapeDtypeStruct]:
    """A row to trace with."""
    return {name: jax.ShapeDtypeStruct(shape, np.dtype(kind)) for name, shape, kind in row}


class Steps(NamedTuple):
    """`start(values)` gives a memory. `step(values, memory, row)` gives the next, a log-likelihood and the notes."""

    start: Traced
    step: Traced


@dataclass(frozen=True, eq=False)
class Program:
    """A model on rows of one shape. It is traced on first use, and then stays as it is even if its class changes."""

    model: type[Agent]
    layout: Layout
    entries: int
    row: RowShape
    expected: tuple[str, ...] = ()  # where it was pickled: the software there, and the keys of what it computed

    @classmethod
    def of(cls, model: type[Agent], record: Record, entries: int) -> "Program":
        """For the rows of a record, and a model with so many numbers as parameters."""
        if not model.has_likelihood:
            raise PuzzleboxError(
                f"{model.name} has no likelihood: what it does depends on more than the record shows. "
                "Simulate it, or fit it to summaries of behaviour with `pb.fit_summaries`."
            )
        return cls(model, record.layout, entries, row_shape(record.columns))

    @cached_property
    def steps(self) -> Steps:
        """What the model computes."""
        steps = (_shipped if self.model.as_shipped else _traced)(self.model, self.layout, self.entries, self.row)
        if self.expected and (found := _identity(steps))[:1] == self.expected[:1] and found != self.expected:
            raise PuzzleboxError(
                f"{self.model.name} computes something else here than in the process that sent it. Its code differs, "
                "or a global that it reads does. Make that a parameter or a setting of the class."
            )
        return steps

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Program, (self.model, self.layout, self.entries, self.row, self.expected or _identity(self.steps))


def _identity(steps: Steps) -> tuple[str, ...]:
    software = f"{__version__} {jax.__version__} {engine_name()}"
    return (software, *(each.key for each in steps)) if all(each.lasting for each in steps) else ()


def _traced(model: type[Agent], layout: Layout, entries: int, row: RowShape) -> Steps:
    structure = jax.tree.structure(None)

    def start(values: Array) -> Leaves:
        nonlocal structure
        leaves, structure = jax.tree.flatten(model.running(layout, values).memory)
        return tuple(leaves)

    def step(values: Array, leaves: Leaves, row: Row) -> tuple[Leaves, Array, Row]:
        memory: Memory = jax.tree.unflatten(structure, leaves)
        agent = model.running(layout, values, memory)
        log_likelihood = agent.replay(row)
        notes = OrderedDict((name, jnp.asarray(note, float)) for name, note in agent.notes.items())
        return tuple(jax.tree.leaves(agent.finish())), log_likelihood, notes

    values, owner = jax.ShapeDtypeStruct((entries,), np.float64), "" if model.as_shipped else model.name
    started = trace(start, values, owner=owner)
    return Steps(started, trace(step, values, started.returns, placeholders(row), owner=owner))


_shipped = kept(_traced)

"""Work out once whatever in a large step depends on the data alone, as an ideal observer's beliefs do.

The part of the memory that no parameter reaches is replayed a single time. What the rest of the step reads of it
becomes further columns.
"""

from collections import OrderedDict
from collections.abc import Collection, Iterable
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Jaxpr, Literal, Var

from puzzlebox.core.agent import Row
from puzzlebox.engine.backend import kept
from puzzlebox.engine.program import Leaves, Steps
from puzzlebox.engine.tracing import trace

_MOST_COLUMNS = 32


class Hoisted(NamedTuple):
    """`once` notes the further columns, and `rest` reads them. It gives the same likelihood as the whole step."""

    once: Steps
    rest: Steps


def _among(names: Iterable[Var | Literal], found: Collection[Var]) -> list[bool]:
    return [isinstance(name, Var) and name in found for name in names]


def _reached(jaxpr: Jaxpr, sources: Iterable[Var]) -> set[Var]:
    reached = set(sources)
    for equation in jaxpr.eqns:
        if any(_among(equation.invars, reached)):
            reached.update(equation.outvars)
    return reached


def _part(closed: Any, given: dict[Var, Array], wanted: list[Var | Literal]) -> list[Array]:
    """Some of what a program computes, from whichever of its variables are given."""
    needed, equations = {name for name in wanted if isinstance(name, Var)} - given.keys(), []
    for equation in reversed(closed.jaxpr.eqns):
        if not needed.isdisjoint(equation.outvars):
            equations.append(equation)
            needed |= {name for name in equation.invars if isinstance(name, Var)} - given.keys()
    part = closed.jaxpr.replace(invars=list(given), outvars=wanted, eqns=equations[::-1])
    return list(map(jnp.asarray, jax.core.eval_jaxpr(part, closed.consts, *given.values())))


@kept
def hoisted(steps: Steps) -> Hoisted | None:
    """None if there is little to gain, or too much to keep."""
    start, closed = steps.start.program.jaxpr, steps.step.program.jaxpr
    jaxpr, (values, memory, row) = closed.jaxpr, steps.step.takes
    before, after, total = jaxpr.invars[1 : 1 + len(memory)], jaxpr.outvars[: len(memory)], jaxpr.outvars[len(memory)]
    moving = _among(start.jaxpr.outvars, _reached(start.jaxpr, start.jaxpr.invars))
    while True:
        by_values = _reached(
            jaxpr, [jaxpr.invars[0], *(name for name, moves in zip(before, moving, strict=True) if moves)]
        )
        if moving == (moving := [old or new for old, new in zip(moving, _among(after, by_values), strict=True)]):
            break
    sides = [[index for index, moves in enumerate(moving) if moves == side] for side in (False, True)]
    by_history = _reached(jaxpr, (before[index] for index in sides[0])) - by_values

    needed = {name for name in (total, *(after[index] for index in sides[1])) if isinstance(name, Var)}
    for equation in reversed(jaxpr.eqns):
        if not (needed - by_history).isdisjoint(equation.outvars):
            needed.update(name for name in equation.invars if isinstance(name, Var))
    read: list[Any] = [
        name for name in (*before, *(n for each in jaxpr.eqns for n in each.outvars)) if name in needed & by_history
    ]
    columns, spared = (sum(prod(name.aval.shape) for name in names) for names in (read, [before[i] for i in sides[0]]))
    if jaxpr.effects or not columns <= min(_MOST_COLUMNS, spared // 2) or not spared:
        return None
    names = [f"~{number:02}" for number in range(len(read))]  # which sort after all other columns

    def half(own: list[int], further: Row, outputs: list[Any]) -> Steps:
        def step(values: Array, leaves: Leaves, full_row: Row) -> tuple[Leaves, Array, Row]:
            given = {jaxpr.invars[0]: values, **{before[index]: leaf for index, leaf in zip(own, leaves, strict=True)}}
            given |= zip(jaxpr.invars[1 + len(memory) :], (full_row[name] for name in sorted(row)), strict=True)
            given |= {var: full_row[name].astype(var.aval.dtype) for name, var in zip(further, read, strict=False)}
            results = _part(closed, given, [*(after[index] for index in own), *outputs])
            carried, found = tuple(results[: len(own)]), [each.astype(float) for each in results[len(own) :]]
            if outputs is read:
                return carried, jnp.zeros(()), OrderedDict(zip(names, found, strict=True))
            return carried, found[0], OrderedDict()

        started = trace(lambda values: tuple(steps.start(values)[index] for index in own), values)
        return Steps(started, trace(step, values, started.returns, {**row, **further}))

    once = half(sides[0], {}, read)
    return Hoisted(once, half(sides[1], once.step.returns[2], [total]))

"""Take a traced function number by number: its arrays become NumPy arrays that hold the nodes of a graph."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from puzzlebox.engine.native.array_rules import ARRAY_RULES, Scalars, scalars
from puzzlebox.engine.native.graph import Graph, Node, UnsupportedError, apply
from puzzlebox.engine.native.number_rules import elementwise, picked

_LARGEST_ARRAY = 2048
_MOST_TURNS = 64  # of a loop within the function, which is written out
_CALLS = {"jit": "jaxpr", "checkpoint": "jaxpr", "custom_jvp_call": "call_jaxpr", "closed_call": "call_jaxpr"}


def scalarised(program: ClosedJaxpr | Jaxpr, inputs: Sequence[Scalars], graph: Graph) -> list[Scalars]:
    """A function's results. An operation without a rule gives nodes that fail only if they turn out to be needed."""
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    known = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*map(_constant, constants), *inputs), strict=True))

    def read(name: Any) -> Scalars:
        return _constant(name.val) if isinstance(name, Literal) else known[name]

    for equation in jaxpr.eqns:
        shapes: list[Any] = [name.aval for name in equation.outvars]
        if equation.effects or any(prod(like.shape) > _LARGEST_ARRAY or _other_type(like.dtype) for like in shapes):
            raise UnsupportedError(equation.primitive.name)
        results = _results(equation, list(map(read, equation.invars)), graph)
        for name, like, result in zip(equation.outvars, shapes, results, strict=True):
            known[name] = np.broadcast_to(np.asarray(result, object), like.shape)
    return list(map(read, jaxpr.outvars))


def _other_type(dtype: Any) -> bool:
    """Whether its arithmetic is not that of float64. What JAX gives as the derivative of a flag has no bytes."""
    return str(dtype) not in ("float64", "int64", "int32", "bool") and dtype != jax.dtypes.float0


def _constant(value: Any) -> Scalars:
    if np.size(value) > _LARGEST_ARRAY or "key" in str(getattr(value, "dtype", "")):
        raise UnsupportedError("constant")
    return scalars(value)


def _results(equation: JaxprEqn, inputs: list[Scalars], graph: Graph) -> Sequence[Any]:
    name, settings = equation.primitive.name, equation.params
    like: Any = equation.outvars[0].aval if equation.outvars else None
    if name in _CALLS:
        return scalarised(settings[_CALLS[name]], inputs, graph)
    if name in _CONTROL:
        return _CONTROL[name](graph, inputs, **settings)
    if name == "split":
        return np.split(inputs[0], np.cumsum(settings["sizes"])[:-1], settings["axis"])
    if name == "unstack":
        return list(np.moveaxis(inputs[0], settings["axis"], 0))
    if name in ARRAY_RULES and (result := ARRAY_RULES[name](*inputs, **settings)) is not None:
        return [result]
    if rule := elementwise(name, settings, like.dtype.kind, graph):
        with np.errstate(all="ignore"):  # a constant may be NaN
            return [np.frompyfunc(rule, len(inputs), 1)(*inputs)]
    if not any(isinstance(each, Node) for array in inputs for each in array.flat):
        given = (array.astype(name.aval.dtype) for array, name in zip(inputs, equation.invars, strict=True))  # type: ignore[attr-defined]
        found = equation.primitive.bind(*given, **settings)
        return list(map(scalars, found if equation.primitive.multiple_results else [found]))
    unknown = apply(f"unknown {name}", graph=graph)
    return [apply("eq", unknown, 0.0) if each.aval.dtype == bool else unknown for each in equation.outvars]  # type: ignore[attr-defined]


def _branch(graph: Graph, inputs: list[Scalars], branches: Sequence[ClosedJaxpr], **_: object) -> list[Scalars]:
    each = (scalarised(branch, inputs[1:], graph) for branch in branches)
    return [np.frompyfunc(picked, 1 + len(cases), 1)(inputs[0], *cases) for cases in zip(*each, strict=True)]


def _scan(
    graph: Graph, inputs: list[Scalars], jaxpr: ClosedJaxpr, length: int, reverse: bool, **counts: Any
) -> list[Scalars]:
    if not 0 < length <= _MOST_TURNS or "num_carry" not in counts:
        raise UnsupportedError("scan")
    fixed, carried = counts["num_consts"], counts["num_carry"]
    carry, rows, order = inputs[fixed : fixed + carried], [], slice(None, None, -1 if reverse else 1)
    for turn in range(length)[order]:
        results = scalarised(
            jaxpr, [*inputs[:fixed], *carry, *(each[turn, ...] for each in inputs[fixed + carried :])], graph
        )
        carry = results[:carried]
        rows.append(results[carried:])
    return [*carry, *map(np.stack, zip(*rows[order], strict=True))]


_CONTROL: dict[str, Callable[..., list[Scalars]]] = {"cond": _branch, "scan": _scan}

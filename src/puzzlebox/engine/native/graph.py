"""Arithmetic on single numbers, as a graph that simplifies itself while it is built.

A model multiplies whole tables by masks. Taken number by number, most of that is a product with 0 or 1, and vanishes.
That also drops a factor that has overflowed. Where the data have empty cells, which are NaN, a graph keeps its zeros.
"""

import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

import numpy as np

MOST_NODES = 150_000  # in one graph, including those that turn out not to be needed


class UnsupportedError(Exception):
    """The function is too large to be taken number by number, or uses an operation that has no rule here."""


class Node:
    """A number or a flag that is not known until the code runs. Equal expressions are the same object."""

    __slots__ = ("graph", "inputs", "is_flag", "label", "number", "operation", "whole_range")

    def __init__(self, graph: "Graph", operation: str, inputs: tuple["Scalar", ...], is_flag: bool) -> None:
        if len(graph) > MOST_NODES:
            raise UnsupportedError("too large")
        self.graph, self.operation, self.inputs, self.is_flag, self.number = (
            graph,
            operation,
            inputs,
            is_flag,
            len(graph),
        )
        self.label: Any = None  # of a variable
        self.whole_range: tuple[float, float] | None = None  # of a variable that holds whole numbers


Scalar: TypeAlias = Node | float | bool


class Graph(dict[Hashable, Node]):
    """The nodes, by what they compute."""

    def __init__(self, keeps_zeros: bool = False) -> None:
        self.keeps_zeros = keeps_zeros


def variable(
    graph: Graph, label: Hashable, is_flag: bool = False, whole_range: tuple[float, float] | None = None
) -> Node:
    """The input with this label."""
    if (key := ("variable", type(label), label)) not in graph:
        graph[key] = Node(graph, "variable", (), is_flag)
        graph[key].label, graph[key].whole_range = label, whole_range
    return graph[key]


def is_flag(scalar: Scalar) -> bool:
    """Whether it is true or false, and not a number."""
    return scalar.is_flag if isinstance(scalar, Node) else isinstance(scalar, bool)


def _quietly(function: Callable[..., Any]) -> Callable[..., float]:
    def call(*numbers: float) -> float:
        with np.errstate(all="ignore"):
            return float(function(*numbers))

    return call


_ON_CONSTANTS: dict[str, Callable[..., Scalar]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "gt", "ge", "eq")},
    **{name: _quietly(getattr(np, name)) for name in ("exp", "log", "sqrt", "floor", "trunc", "rint")},
    "div": _quietly(np.divide),
    "rem": _quietly(np.fmod),
    "max": _quietly(np.maximum),
    "min": _quietly(np.minimum),
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
}
_GIVE_FLAGS = {"gt", "ge", "eq", "and", "or", "not"}
_COMMUTE = {"add", "mul", "eq", "and", "or", "max", "min"}


def apply(operation: str, *inputs: Scalar, graph: Graph | None = None) -> Scalar:
    """An operation's result, in its simplest form."""
    nodes = [each for each in inputs if isinstance(each, Node)]
    if not nodes and operation in _ON_CONSTANTS:
        return _ON_CONSTANTS[operation](*inputs)
    if operation in _COMMUTE and _place(inputs[0]) > _place(inputs[1]):
        inputs = inputs[::-1]  # which also puts a constant last
    if operation in _RULES and (simpler := _RULES[operation](*inputs)) is not None:
        return simpler
    if operation in _ON_CONSTANTS and (simpler := _by_cases(operation, inputs, nodes[0])) is not None:
        return simpler
    graph = nodes[0].graph if nodes else Graph() if graph is None else graph
    if (key := (operation, *inputs)) not in graph:
        graph[key] = Node(graph, operation, inputs, operation in _GIVE_FLAGS)
    return graph[key]


def _place(scalar: Scalar) -> float:
    return scalar.number if isinstance(scalar, Node) else np.inf


def _cases(scalar: Scalar) -> tuple[Scalar, ...]:
    """A selection's flag and its two branches. Anything else has no flag."""
    return scalar.inputs if isinstance(scalar, Node) and scalar.operation == "select" else (False, scalar, scalar)


def _given(scalar: Scalar, flag: Scalar, holds: bool) -> Scalar:
    own, if_true, otherwise = _cases(scalar)
    return scalar if own is not flag else if_true if holds else otherwise


def _by_cases(operation: str, inputs: tuple[Scalar, ...], first: Node) -> Scalar | None:
    """An operation on what one flag makes into either of two constants is again such a thing."""
    flag = _cases(first)[0]
    sides = [[_given(each, flag, holds) for each in inputs] for holds in (True, False)]
    if any(isinstance(each, Node) for side in sides for each in side):
        return None
    return apply("select", flag, *(apply(operation, *side) for side in sides))


def _add(left: Scalar, right: Scalar) -> Scalar | None:
    if right == 0:
        return left
    (flag, left_true, left_false), (other, right_true, right_false) = _cases(left), _cases(right)
    if flag is other and 0 in (left_true, right_true) and 0 in (left_false, right_false):
        return apply("select", flag, apply("add", left_true, right_true), apply("add", left_false, right_false))
    return None


def _sub(left: Scalar, right: Scalar) -> Scalar | None:
    return left if right == 0 else apply("neg", right) if left == 0 else None


def _mul(left: Scalar, right: Scalar) -> Scalar | None:
    if right in (1, -1):
        return left if right == 1 else apply("neg", left)
    if isinstance(left, Node) and left.graph.keeps_zeros:
        return None
    if right == 0:
        return 0.0
    for mask, other in ((left, right), (right, left)):
        flag, *branches = _cases(mask)
        if branches in ([1, 0], [0, 1]):
            return apply("select", flag, *(apply("mul", other, branch) for branch in branches))
    return None


def _div(left: Scalar, right: Scalar) -> Scalar | None:
    return left if right == 1 else None


def _exp(power: Scalar) -> Scalar | None:
    """The exponential of a log-softmax is a term of its sum, over that sum."""
    if not (
        isinstance(power, Node) and power.operation == "sub" and getattr(power.inputs[1], "operation", "") == "log"
    ):
        return None
    total = power.inputs[1].inputs[0]  # type: ignore[union-attr]
    flag, *branches = _cases(power.inputs[0])
    terms: list[Scalar] = []
    for branch, holds in zip(branches, (True, False), strict=True):
        exponentials = (term for term in _terms(total) if getattr(term, "operation", "") == "exp")
        found = [term for term in exponentials if _given(term.inputs[0], flag, holds) is branch]  # type: ignore[union-attr]
        terms += [1.0] if branch == 0 else found[:1]
    return apply("div", apply("select", flag, *terms), total) if len(terms) == 2 else None


def _terms(total: Scalar) -> list[Scalar]:
    if isinstance(total, Node) and total.operation == "add":
        return [term for side in total.inputs for term in _terms(side)]
    return [total]


def _undoing(operation: str) -> Callable[[Node], Scalar | None]:
    return lambda inner: inner.inputs[0] if inner.operation == operation else None


def _logical(decisive: bool) -> Callable[[Scalar, Scalar], Scalar | None]:
    def rule(left: Scalar, right: Scalar) -> Scalar | None:
        if right is decisive or apply("not", left) is right:
            return decisive
        return left if isinstance(right, bool) or left is right else None

    return rule


def _extreme(neutral: float) -> Callable[[Scalar, Scalar], Scalar | None]:
    return lambda left, right: left if left is right or right == neutral else None


def _eq(left: Scalar, right: Scalar) -> Scalar | None:
    if not (isinstance(left, Node) and left.whole_range) or isinstance(right, Node):
        return None
    low, high = left.whole_range
    if not low <= right <= high:
        return False
    return apply("not", apply("eq", left, low)) if right == high == low + 1 else None


def _select(flag: Scalar, if_true: Scalar, otherwise: Scalar) -> Scalar | None:
    if not isinstance(flag, Node):
        return if_true if flag else otherwise
    if flag.operation == "not":
        return apply("select", flag.inputs[0], otherwise, if_true)
    if if_true == otherwise:
        return if_true
    if is_flag(if_true):
        return apply("or", apply("and", flag, if_true), apply("and", apply("not", flag), otherwise))
    if flag in (_cases(if_true)[0], _cases(otherwise)[0]):
        return apply("select", flag, _given(if_true, flag, True), _given(otherwise, flag, False))
    return None


_RULES: dict[str, Callable[..., Scalar | None]] = {
    "add": _add,
    "sub": _sub,
    "mul": _mul,
    "div": _div,
    "exp": _exp,
    "neg": _undoing("neg"),
    "not": _undoing("not"),
    "and": _logical(False),
    "or": _logical(True),
    "max": _extreme(-np.inf),
    "min": _extreme(np.inf),
    "eq": _eq,
    "select": _select,
}


def needed_for(results: Iterable[Scalar]) -> list[Node]:
    """The nodes that these depend on, themselves included, each after its inputs."""
    order: dict[Node, None] = {}
    waiting = [(result, False) for result in reversed(list(results))]
    while waiting:
        node, ready = waiting.pop()
        if isinstance(node, Node) and node not in order:
            if ready:
                order[node] = None
            else:
                waiting += [(node, True), *((each, False) for each in reversed(node.inputs))]
    return list(order)


def depending_on(sources: Iterable[Node], nodes: list[Node]) -> set[Node]:
    """The sources, and those of some ordered nodes that depend on them."""
    reached = set(sources)
    for node in nodes:
        if not reached.isdisjoint(node.inputs):
            reached.add(node)
    return reached

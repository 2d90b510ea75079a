"""From a model's traced step to a loop over single numbers, with only those that change and matter."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations_with_replacement
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.engine.backend import Tree, computing
from puzzlebox.engine.native.graph import (
    MOST_NODES,
    Graph,
    Node,
    Scalar,
    UnsupportedError,
    apply,
    depending_on,
    is_flag,
    needed_for,
    variable,
)
from puzzlebox.engine.native.patterns import Pattern, Range
from puzzlebox.engine.native.scalarising import scalarised


class Cell(NamedTuple):
    """A number in one of the arrays that a kernel is called with: that of the item, or of a row of its span."""

    array: int
    entry: int
    width: int  # how many entries each item or row has
    dtype: str
    position: int | None = None  # of the row, among those that one turn of the loop takes


class Within(NamedTuple):
    """Whether a row is still within its span."""

    position: int


class Kernel(NamedTuple):
    """What to compute for each item. With a period, each has a span of rows, and a turn of the loop takes so many."""

    stores: dict[Cell, Scalar]
    period: int = 0
    carried: dict[Node, tuple[Scalar, Scalar]] = {}  # noqa: RUF012  # the first value of each variable, and its next
    rounded_freely: bool = False  # all results but the first, which is the same in every kernel that computes it


class _Function:
    """A function of groups of numbers, as a graph that can be applied to other nodes."""

    def __init__(self, function: Callable[..., Sequence[Tree]], gaps: bool, *shapes: Tree) -> None:
        graph = Graph(gaps)
        with computing():
            program, returns = jax.make_jaxpr(function, return_shape=True)(*shapes)
            arrays = [
                np.array(
                    [variable(graph, (number, entry), like.dtype == bool) for entry in range(prod(like.shape))], object
                )
                for number, like in enumerate(jax.tree.leaves(shapes))
            ]
            shaped = [array.reshape(like.shape) for array, like in zip(arrays, jax.tree.leaves(shapes), strict=True)]
            self.inputs, self.results = _grouped(arrays, shapes), _grouped(scalarised(program, shaped, graph), returns)
        self.nodes = [
            node
            for node in needed_for(each for group in self.results for each in group)
            if node.operation != "variable"
        ]

    def __call__(self, graph: Graph, *groups: Sequence[Scalar]) -> list[list[Scalar]]:
        known = _substituted(graph, self.nodes, _bound(self.inputs, groups))
        return [_read(group, known) for group in self.results]


def _grouped(arrays: Iterable[Any], trees: Sequence[Tree]) -> list[list[Any]]:
    remaining = iter(arrays)
    return [[number for _ in jax.tree.leaves(tree) for number in next(remaining).flat] for tree in trees]


def _bound(variables: Sequence[Sequence[Node]], groups: Sequence[Sequence[Scalar]]) -> dict[Node, Scalar]:
    return {name: value for pair in zip(variables, groups, strict=True) for name, value in zip(*pair, strict=True)}


def _read(scalars: Iterable[Scalar], known: dict[Node, Scalar]) -> list[Scalar]:
    return [known[each] if isinstance(each, Node) else each for each in scalars]


def _substituted(
    graph: Graph, nodes: list[Node], known: dict[Node, Scalar], linear: bool = False
) -> dict[Node, Scalar]:
    for node in nodes:
        inputs = _read(node.inputs, known)
        if linear and node.operation in ("mul", "div") and 0 in inputs[: 1 + (node.operation == "mul")]:
            known[node] = 0.0
        elif linear and node.operation == "div":  # all directions share the reciprocal
            known[node] = apply("mul", inputs[0], apply("div", 1.0, inputs[1]))
        else:
            known[node] = apply(node.operation, *inputs, graph=graph)
    return known


class _Linearised(_Function):
    """A function `(values, memory, row)`, differentiated once by JAX and then applied in any number of directions."""

    def __init__(
        self, function: Callable[[Array, Tree, Tree], Tree], gaps: bool, values: Tree, memory: Tree, row: Tree
    ) -> None:
        def with_changes(values: Array, memory: Tree, row: Tree, *changes: Tree) -> tuple[Tree, Tree]:
            tangents = jax.tree.map(_tangent_for, (values, memory), changes)
            results, changed = jax.jvp(lambda values, memory: function(values, memory, row), (values, memory), tangents)
            return results, jax.tree.map(lambda new: new if new.dtype == float else jnp.zeros(new.shape), changed)

        changes = jax.tree.map(lambda like: jax.ShapeDtypeStruct(like.shape, np.float64), (values, memory))
        super().__init__(with_changes, gaps, values, memory, row, *changes)
        linear = depending_on(self.inputs[3] + self.inputs[4], self.nodes)
        self.linear, self.nodes = ([node for node in self.nodes if (node in linear) == side] for side in (True, False))

    def along(
        self, graph: Graph, values: list[list[Scalar]], memory: list[list[Scalar]], row: list[Scalar]
    ) -> list[list[Scalar]]:
        """Values, memory and results are each the numbers themselves, followed by their change in each direction."""
        known = _substituted(graph, self.nodes, _bound(self.inputs[:3], (values[0], memory[0], row)))
        results = [_read(self.results[0], known)]
        for changes in zip(values[1:], memory[1:], strict=True):
            known = _substituted(graph, self.linear, known | _bound(self.inputs[3:], changes), linear=True)
            results.append(_read(self.results[1], known))
        return results


def _tangent_for(array: Array, change: Array) -> Any:
    return change if array.dtype == float else np.zeros(array.shape, jax.dtypes.float0)


def _cells(number: int, like: Any, position: int | None = None) -> list[Cell]:
    width = prod(like.shape)
    return [Cell(number, entry, width, np.dtype(like.dtype).name, position) for entry in range(width)]


def _loaded(graph: Graph, cell: Cell, ends: Range = None) -> Scalar:
    if ends and ends[0] == ends[1]:
        return bool(ends[0]) if cell.dtype == "bool" else ends[0]
    return variable(graph, cell, cell.dtype == "bool", ends)


def _loop(
    graph: Graph, first: list[Scalar], turn: Callable[[list[Scalar]], list[Scalar]]
) -> tuple[list[Scalar], dict[Node, tuple[Scalar, Scalar]]]:
    """The state of a loop, in which a number keeps its first value until a turn is seen to change it.

    That finds the derivatives that are always zero, and the parts of a memory that never move.
    """
    state, moving = list(first), dict[int, Node]()
    while True:
        after = turn(state)
        changed = [index for index, new in enumerate(after) if index not in moving and new != state[index]]
        if not changed:
            return state, {node: (first[index], after[index]) for index, node in moving.items()}
        for index in changed:
            state[index] = moving[index] = variable(graph, index, is_flag(first[index]))


def updating(update: Callable[[Tree, Tree], Tree], state: Tree, given: Tree) -> Kernel:
    """An item's next state. The kernel takes the arrays of the state, and then those that are given."""
    graph = Graph()
    cells = [cell for number, like in enumerate(jax.tree.leaves((state, given))) for cell in _cells(number, like)]
    inputs = [_loaded(graph, cell) for cell in cells]
    (results,) = _Function(lambda both: [update(*both)], False, (state, given))(graph, inputs)
    return Kernel({cell: new for cell, old, new in zip(cells, inputs, results, strict=False) if new is not old})


def summing(
    start: Callable[..., Tree],
    step: Callable[..., Tree],
    shapes: Tree,
    gaps: bool,
    free: tuple[int, ...],
    pattern: Pattern,
    information: bool,
) -> Kernel:
    """A span's totals, as `replay` has them. The kernel takes the values, the columns, and an array for the totals."""
    graph, (values, memory, row), count = Graph(gaps), shapes, 1 + len(free)
    own = [[_loaded(graph, cell) for cell in _cells(0, values)]]
    own += [[float(entry == moved) for entry in range(len(own[0]))] for moved in free]
    rows = [
        [
            _loaded(graph, cell, ends)
            for number, (like, of_column) in enumerate(zip(jax.tree.leaves(row), ranges, strict=True), 1)
            for cell, ends in zip(_cells(number, like, position), of_column, strict=True)
        ]
        for position, ranges in enumerate(pattern)
    ]
    first = _Linearised(lambda values, *_: start(values), False, values, (), ()).along(graph, own, [[]] * count, [])
    stepping = _Linearised(lambda *given: step(*given)[:2], gaps, values, memory, row)
    if len(stepping.linear) * len(free) > MOST_NODES:
        raise UnsupportedError("too many derivatives")

    def turn(state: list[Scalar]) -> list[Scalar]:
        each, products = [state[at * size : (at + 1) * size] for at in range(count)], state[count * size :]
        for position, numbers in enumerate(rows):
            within = variable(graph, Within(position), is_flag=True)
            after = stepping.along(graph, own, [part[:-1] for part in each], numbers)
            added = [apply("select", within, new[-1], 0.0) for new in after]
            each = [[*new[:-1], apply("add", old[-1], more)] for old, new, more in zip(each, after, added, strict=True)]
            products = [
                apply("add", old, apply("mul", added[i], added[j])) for old, (i, j) in zip(products, pairs, strict=True)
            ]
        return [number for part in each for number in part] + products

    size, pairs = len(first[0]) + 1, list(combinations_with_replacement(range(1, count), 2)) if information else []
    state, carried = _loop(graph, [number for part in first for number in (*part, 0.0)] + [0.0] * len(pairs), turn)
    totals = state[size - 1 : count * size : size] + state[count * size :]
    cells = _cells(1 + len(row), jax.ShapeDtypeStruct((len(totals),), np.float64))
    return Kernel(dict(zip(cells, totals, strict=True)), len(pattern), carried, rounded_freely=True)


def recording(start: Callable[..., Tree], step: Callable[..., Tree], shapes: Tree, gaps: bool) -> Kernel:
    """Each row's log-likelihood and notes. The kernel takes the values, the columns, and an array for each of those."""
    graph, (values, memory, row) = Graph(gaps), shapes
    own = [_loaded(graph, cell) for cell in _cells(0, values)]
    numbers = [
        _loaded(graph, cell) for number, like in enumerate(jax.tree.leaves(row), 1) for cell in _cells(number, like, 0)
    ]
    (first,) = _Function(lambda values: [start(values)], False, values)(graph, own)
    stepping = _Function(step, gaps, values, memory, row)
    state, carried = _loop(graph, first, lambda state: stepping(graph, own, state, numbers)[0])
    _, log_likelihood, notes = stepping(graph, own, state, numbers)
    with computing():
        recorded = jax.tree.leaves(jax.eval_shape(step, *shapes)[1:])
    cells = (cell for number, like in enumerate(recorded, 1 + len(row)) for cell in _cells(number, like, 0))
    return Kernel(dict(zip(cells, log_likelihood + notes, strict=True)), 1, carried)

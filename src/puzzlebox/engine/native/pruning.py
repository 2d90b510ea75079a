"""Leave out of a kernel what its results do not need."""

from collections import Counter
from collections.abc import Iterable

from puzzlebox.engine.native.graph import Node, Scalar, apply, is_flag, needed_for
from puzzlebox.engine.native.recurrences import Kernel


def needed(kernel: Kernel, results: Iterable[Scalar]) -> list[Node]:
    """The nodes that some results depend on, in this turn of the loop or an earlier one, each after its inputs."""
    results, carried = list(results), list[Node]()
    while True:
        nodes = needed_for([*(each for node in carried for each in kernel.carried[node]), *results])
        if len(carried) == len(carried := [node for node in nodes if node in kernel.carried]):
            return nodes


def pruned(kernel: Kernel) -> Kernel:
    """A model works out every option's probability, and then takes one. This selects first, and works out that one."""
    nodes = needed(kernel, kernel.stores.values())
    carried = {node: kernel.carried[node] for node in nodes if node in kernel.carried}
    uses = Counter([*(each for node in nodes for each in node.inputs), *kernel.stores.values()])
    uses.update(each for pair in carried.values() for each in pair)
    rebuilt: dict[Scalar, Scalar] = {}

    def new(scalar: Scalar) -> Scalar:
        return rebuilt[scalar] if isinstance(scalar, Node) else scalar

    def selected(flag: Scalar, left: Scalar, right: Scalar) -> Scalar:
        if not (isinstance(left, Node) and isinstance(right, Node) and uses[left] == uses[right] == 1):
            return apply("select", flag, new(left), new(right))
        others = right.inputs[:: -1 if right.operation in ("add", "mul") and left.inputs[:1] == right.inputs[1:] else 1]
        if left.operation != right.operation or not left.inputs or any(map(is_flag, left.inputs)) or left.is_flag:
            return apply("select", flag, new(left), new(right))
        return apply(left.operation, *(selected(flag, *pair) for pair in zip(left.inputs, others, strict=True)))

    for node in nodes:
        if node.operation == "select":
            rebuilt[node] = selected(new(node.inputs[0]), *node.inputs[1:])
        else:
            rebuilt[node] = apply(node.operation, *map(new, node.inputs)) if node.inputs else node
    stores = {cell: new(scalar) for cell, scalar in kernel.stores.items()}
    return kernel._replace(
        stores=stores, carried={node: (new(first), new(then)) for node, (first, then) in carried.items()}
    )

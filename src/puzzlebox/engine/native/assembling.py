"""A kernel as a function in LLVM's language. It takes batches of items until none are left, so threads can share it.

Its one argument is an array of whole numbers: those of `HEADER`, and then the address of each array.
"""

from collections.abc import Sequence
from functools import reduce

from llvmlite import ir

from puzzlebox.engine.native.graph import Node, Scalar, UnsupportedError, depending_on
from puzzlebox.engine.native.machine_code import HEADER, Processor
from puzzlebox.engine.native.pruning import needed, pruned
from puzzlebox.engine.native.recurrences import Cell, Kernel, Within
from puzzlebox.engine.native.vectors import NUMBER, WHOLE, Value, Vectors

_MOST_OPERATIONS = 12_000  # which take a few seconds to compile
_MOST_INTERLEAVED = 600  # operations. More are enough in themselves to fill the waits
_MOST_MASKED = 128
_TYPES = {"float64": NUMBER, "bool": ir.IntType(8), **{f"int{size}": ir.IntType(size) for size in (8, 16, 32, 64)}}
_FLUSH_TO_ZERO = 0x8040


def assembled(kernel: Kernel, processor: Processor) -> str:
    """The text of a module with the function `run`."""
    kernel = pruned(kernel)
    nodes = needed(kernel, kernel.stores.values())
    carried = {node: kernel.carried[node] for node in nodes if node in kernel.carried}
    if len(nodes) > _MOST_OPERATIONS or any(cell.dtype not in _TYPES for cell in _cells(kernel, nodes)):
        raise UnsupportedError("too large")
    totals = set(kernel.stores.values())
    memory = [each for each in carried.items() if each[0] not in totals]
    if len(memory) > _MOST_MASKED and sum(map(_is_masked_update, memory)) > 0.8 * len(memory):
        raise UnsupportedError("a large table, of which XLA's patches touch only the rows that change")
    if len(nodes) > _MOST_INTERLEAVED:
        processor = processor._replace(lanes=processor.lanes // 2)
    return str(_Assembler(kernel._replace(carried=carried), nodes, processor).builder.module)


def _is_masked_update(carried: tuple[Node, tuple[Scalar, Scalar]]) -> bool:
    variable, (_, new) = carried
    return isinstance(new, Node) and new.operation == "add" and variable in new.inputs


def _cells(kernel: Kernel, nodes: list[Node]) -> list[Cell]:
    return [*kernel.stores, *(node.label for node in nodes if isinstance(node.label, Cell))]


class _Assembler:
    def __init__(self, kernel: Kernel, nodes: list[Node], processor: Processor) -> None:
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [WHOLE.as_pointer()]), "run")
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        self.kernel, self.vectors, lanes = kernel, Vectors(builder, processor.lanes), processor.lanes
        if kernel.rounded_freely:
            self.vectors.fusible = set(nodes) - set(needed(kernel, list(kernel.stores.values())[:1]))
        arrays = 1 + max(cell.array for cell in _cells(kernel, nodes))
        slots = [builder.gep(function.args[0], [WHOLE(index)]) for index in range(len(HEADER) + arrays)]
        self.given = {name: builder.load(slot) for name, slot in zip(HEADER[1:], slots[1:], strict=False)}
        self.arrays = [builder.load(slot) for slot in slots[len(HEADER) :]]
        usual_mode = self._flush_tiny_numbers() if processor.triple.startswith("x86") else None

        entry, (ask, work, leave) = builder.block, (function.append_basic_block() for _ in range(3))
        builder.branch(ask)
        builder.position_at_end(ask)
        done = builder.phi(WHOLE)
        done.add_incoming(WHOLE(0), entry)
        first = builder.atomic_rmw("add", slots[0], WHOLE(lanes), "monotonic")
        builder.cbranch(builder.icmp_signed("<", first, self.given["items"]), work, leave)

        builder.position_at_end(work)
        last = builder.sub(self.given["items"], WHOLE(1))
        self.items = [self._extreme("<", builder.add(first, WHOLE(lane)), last) for lane in range(lanes)]
        self._batch(nodes)
        done.add_incoming(more := builder.add(done, WHOLE(lanes)), builder.block)
        builder.cbranch(builder.icmp_signed("<", more, self.given["items_per_call"]), ask, leave)

        builder.position_at_end(leave)
        if usual_mode:
            self.vectors.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), usual_mode)
        builder.ret_void()

    def _flush_tiny_numbers(self) -> Value:
        """Traces that fade would otherwise slow Intel's processors a hundredfold. XLA does the same."""
        builder, word = self.builder, ir.IntType(32)
        usual, flushing = builder.alloca(word), builder.alloca(word)
        self.vectors.call("llvm.x86.sse.stmxcsr", ir.VoidType(), usual)
        builder.store(builder.or_(builder.load(usual), word(_FLUSH_TO_ZERO)), flushing)
        self.vectors.call("llvm.x86.sse.ldmxcsr", ir.VoidType(), flushing)
        return usual

    def _extreme(self, beyond: str, left: Value, right: Value) -> Value:
        return self.builder.select(self.builder.icmp_signed(beyond, left, right), left, right)

    def _at(self, array: Value, kind: ir.Type, index: Value) -> Value:
        return self.builder.gep(self.builder.inttoptr(array, kind.as_pointer()), [index])

    def _of_items(self, name: str) -> list[Value]:
        return [self.builder.load(self._at(self.given[name], WHOLE, item)) for item in self.items]

    def _addresses(self, cell: Cell, places: Sequence[Value]) -> list[Value]:
        offset = WHOLE(cell.entry + cell.width * (cell.position or 0))
        indices = (self.builder.add(self.builder.mul(place, WHOLE(cell.width)), offset) for place in places)
        return [self._at(self.arrays[cell.array], _TYPES[cell.dtype], index) for index in indices]

    def _load(self, cell: Cell, places: Sequence[Value]) -> Value:
        vectors = self.vectors
        vector = vectors.gathered([self.builder.load(address) for address in self._addresses(cell, places)])
        number = vector if cell.dtype == "float64" else self.builder.sitofp(vector, vectors.numbers)
        return self.builder.fcmp_ordered("!=", number, vectors[0.0]) if cell.dtype == "bool" else number

    def _store(self, of_rows: bool, places: Sequence[Value]) -> None:
        builder, vectors = self.builder, self.vectors
        for cell, scalar in self.kernel.stores.items():
            if (cell.position is not None) == of_rows:
                vector, kind = vectors[scalar], ir.VectorType(_TYPES[cell.dtype], vectors.lanes)
                if cell.dtype != "float64":
                    vector = builder.zext(vector, kind) if cell.dtype == "bool" else builder.fptosi(vector, kind)
                for value, address in zip(vectors.scattered(vector), self._addresses(cell, places), strict=True):
                    builder.store(value, address)

    def _batch(self, nodes: list[Node]) -> None:
        self.items = self._of_items("order")
        sources = (node for node in nodes if node.label is not None and getattr(node.label, "position", 0) is not None)
        changing = depending_on(sources, nodes)
        for node in (node for node in nodes if node not in changing):
            if node.label is None:
                self.vectors.write(node)
            else:
                self.vectors.known[node] = self._load(node.label, self.items)
        if self.kernel.period:
            self._loop([node for node in nodes if node in changing and node not in self.kernel.carried])
        self._store(False, self.items)

    def _loop(self, nodes: list[Node]) -> None:
        builder, vectors, period = self.builder, self.vectors, WHOLE(self.kernel.period)
        starts, lengths = self._of_items("starts"), self._of_items("lengths")
        longest = reduce(lambda left, right: self._extreme(">", left, right), lengths)
        # Past its end a span repeats its last rows, and an empty one takes the first of all, so all stay in the arrays.
        lasts = [
            builder.select(
                builder.icmp_signed(">", length, WHOLE(0)),
                builder.add(start, builder.mul(builder.sdiv(builder.sub(length, WHOLE(1)), period), period)),
                WHOLE(0),
            )
            for start, length in zip(starts, lengths, strict=True)
        ]
        all_lengths = vectors.gathered([builder.sitofp(length, NUMBER) for length in lengths])

        before, (test, turn, after) = builder.block, (builder.append_basic_block() for _ in range(3))
        builder.branch(test)
        builder.position_at_end(test)
        time, left = builder.phi(WHOLE), builder.phi(vectors.numbers)
        time.add_incoming(WHOLE(0), before)
        left.add_incoming(all_lengths, before)
        for node, (first, _) in self.kernel.carried.items():
            vectors.known[node] = builder.phi(vectors[first].type)
            vectors[node].add_incoming(vectors[first], before)
        builder.cbranch(builder.icmp_signed("<", time, longest), turn, after)

        builder.position_at_end(turn)
        unlimited = [builder.add(start, time) for start in starts]
        rows = [self._extreme("<", row, last) for row, last in zip(unlimited, lasts, strict=True)]
        for node in nodes:
            if isinstance(node.label, Within):
                vectors.known[node] = builder.fcmp_ordered(">", left, vectors[float(node.label.position)])
            elif isinstance(node.label, Cell):
                vectors.known[node] = self._load(node.label, rows)
            else:
                vectors.write(node)
        spare = self.given["spare_row"]
        self._store(
            True,
            [
                builder.select(builder.icmp_signed("<", time, length), row, spare)
                for row, length in zip(rows, lengths, strict=True)
            ],
        )
        time.add_incoming(builder.add(time, period), turn)
        left.add_incoming(builder.fsub(left, vectors[float(self.kernel.period)]), turn)
        for node, (_, following) in self.kernel.carried.items():
            vectors[node].add_incoming(vectors[following], turn)
        builder.branch(test)
        builder.position_at_end(after)

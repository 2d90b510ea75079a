"""The operations of a graph as LLVM's instructions on vectors, each lane of which belongs to another item."""

import math
from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from puzzlebox.engine.native.graph import Node, Scalar, UnsupportedError

Value = Any  # llvmlite has no types

FLAG, WHOLE, NUMBER = ir.IntType(1), ir.IntType(64), ir.DoubleType()

_INSTRUCTIONS = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv", "rem": "frem", "neg": "fneg"}
_INSTRUCTIONS |= {"and": "and_", "or": "or_", "not": "not_", "select": "select"}
_INTRINSICS = {"abs": "fabs", "sqrt": "sqrt", "floor": "floor", "trunc": "trunc", "rint": "rint"}
_COMPARISONS = {"gt": ">", "ge": ">=", "eq": "=="}
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has few bits, so its multiples are exact
_TWO_52 = 2.0**52  # added to a small whole number, it leaves that in the lowest bits


class Vectors:
    """Writes instructions, and remembers the value of each node that it has written."""

    def __init__(self, builder: ir.IRBuilder, lanes: int) -> None:
        self.builder, self.lanes, self.known = builder, lanes, dict[Node, Value]()
        self.fusible = set[Node]()  # where a product and a sum may be rounded as one
        self.numbers, self.bits = ir.VectorType(NUMBER, lanes), ir.VectorType(WHOLE, lanes)

    def __getitem__(self, scalar: Scalar) -> Value:
        if isinstance(scalar, Node):
            return self.known[scalar]
        return self.constant(FLAG if isinstance(scalar, bool) else NUMBER, scalar)

    def constant(self, kind: ir.Type, value: float) -> Value:
        """The same in every lane."""
        return ir.Constant(ir.VectorType(kind, self.lanes), [ir.Constant(kind, value)] * self.lanes)

    def gathered(self, scalars: Sequence[Value]) -> Value:
        """A vector of one value for each lane."""
        vector = ir.Constant(ir.VectorType(scalars[0].type, self.lanes), ir.Undefined)
        for lane, scalar in enumerate(scalars):
            vector = self.builder.insert_element(vector, scalar, WHOLE(lane))
        return vector

    def scattered(self, vector: Value) -> list[Value]:
        """Each lane's value."""
        return [self.builder.extract_element(vector, WHOLE(lane)) for lane in range(self.lanes)]

    def call(self, name: str, returns: ir.Type, *arguments: Value) -> Value:
        """One of LLVM's functions, or of the C library's."""
        module, signature = self.builder.module, ir.FunctionType(returns, [each.type for each in arguments])
        return self.builder.call(module.globals.get(name) or ir.Function(module, signature, name), arguments)

    def write(self, node: Node) -> None:
        """Compute a node whose inputs are known."""
        name, inputs, builder = node.operation, [self[each] for each in node.inputs], self.builder
        if name in ("add", "sub", "mul") and node in self.fusible:
            value = getattr(builder, _INSTRUCTIONS[name])(*inputs, flags=["contract"])
        elif name in _INSTRUCTIONS:
            value = getattr(builder, _INSTRUCTIONS[name])(*inputs)
        elif name in _INTRINSICS:
            value = self._intrinsic(_INTRINSICS[name], *inputs)
        elif name in _COMPARISONS:
            value = builder.fcmp_ordered(_COMPARISONS[name], *inputs)
        elif name in ("max", "min"):
            value = self._limited(inputs[0], ">" if name == "max" else "<", inputs[1])
            if isinstance(node.inputs[1], Node):
                value = builder.select(builder.fcmp_unordered("uno", inputs[1], inputs[1]), inputs[1], value)
        elif name in ("exp", "log"):
            value = self._exp(*inputs) if name == "exp" else self._log(*inputs)
        elif name.startswith("call "):
            value = self.gathered([self.call(name.split()[1], NUMBER, each) for each in self.scattered(*inputs)])
        else:
            raise UnsupportedError(name)
        self.known[node] = value

    def _intrinsic(self, name: str, *inputs: Value) -> Value:
        return self.call(f"llvm.{name}.v{self.lanes}f64", self.numbers, *inputs)

    def _limited(self, number: Value, beyond: str, limit: Value) -> Value:
        """The limit if that is further out. What is not a number stays so."""
        return self.builder.select(self.builder.fcmp_ordered(beyond, limit, number), limit, number)

    def _polynomial(self, at: Value, coefficients: Sequence[float]) -> Value:
        """By Estrin's scheme, whose steps do not wait for each other as Horner's do."""
        terms = [self[each] for each in coefficients]
        while len(terms) > 1:
            pairs = [
                self._intrinsic("fmuladd", odd, at, even) for even, odd in zip(terms[::2], terms[1::2], strict=False)
            ]
            terms, at = pairs + terms[2 * len(pairs) :], self.builder.fmul(at, at)
        return terms[0]

    def _exp(self, number: Value) -> Value:
        """2^k exp(rest). At the two limits, the bits of 2^k are those of 0 and of infinity."""
        builder = self.builder
        number = self._limited(self._limited(number, ">", self[-709.0]), "<", self[710.0])
        shifted = self._intrinsic("fmuladd", number, self[1 / math.log(2)], self[_TWO_52 + 1023])
        twos = builder.fsub(shifted, self[_TWO_52 + 1023])
        for part in (_LN2_HIGH, _LN2_LOW):
            number = self._intrinsic("fmuladd", twos, self[-part], number)
        power = builder.bitcast(
            builder.shl(builder.bitcast(shifted, self.bits), self.constant(WHOLE, 52)), self.numbers
        )
        return builder.fmul(self._polynomial(number, [1 / math.factorial(order) for order in range(13)]), power)

    def _log(self, number: Value) -> Value:
        """With number = m 2^e and m within a factor of sqrt(2) of 1, it is e ln 2 + 2 atanh((m - 1) / (m + 1))."""
        builder, root_half = self.builder, 0x3FE6A09E667F3BCD

        def bits(operation: str, value: Value, other: int) -> Value:
            return getattr(builder, operation)(value, self.constant(WHOLE, other))

        moved = bits("add", builder.bitcast(number, self.bits), (1023 << 52) - root_half)
        exponent = builder.bitcast(bits("or_", bits("lshr", moved, 52), (1023 + 52) << 52), self.numbers)
        mantissa = builder.bitcast(bits("add", bits("and_", moved, (1 << 52) - 1), root_half), self.numbers)
        ratio = builder.fdiv(builder.fsub(mantissa, self[1.0]), builder.fadd(mantissa, self[1.0]))
        series = builder.fmul(ratio, self._polynomial(builder.fmul(ratio, ratio), [2 / odd for odd in range(1, 21, 2)]))
        usual = self._intrinsic("fmuladd", builder.fsub(exponent, self[_TWO_52 + 1023]), self[math.log(2)], series)
        at_most_zero = builder.select(builder.fcmp_ordered("==", number, self[0.0]), self[-math.inf], self[math.nan])
        positive = builder.select(builder.fcmp_ordered("<", number, self[math.inf]), usual, number)
        return builder.select(builder.fcmp_ordered(">", number, self[0.0]), positive, at_most_zero)

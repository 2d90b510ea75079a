"""JAX's operations on each element, in terms of the few that a graph has."""

from collections.abc import Callable
from functools import partial, reduce
from math import inf, nan
from typing import Any

from puzzlebox.engine.native.graph import Graph, Node, Scalar, apply, is_flag

add, sub, mul, div, select = (partial(apply, name) for name in ("add", "sub", "mul", "div", "select"))


def elementwise(name: str, settings: dict[str, Any], kind: str, graph: Graph) -> Callable[..., Scalar] | None:
    """The rule for one of JAX's primitives, given the kind of its result as NumPy spells it."""
    if name == "convert_element_type":
        return partial(_converted, kind=kind)
    if name == "integer_pow":
        return partial(_whole_power, exponent=settings["y"])
    if name == "round":
        return partial(apply, "rint") if settings["rounding_method"] == 1 else None
    if kind == "i" and name in ("div", "and", "or", "xor", "not"):
        return _quotient if name == "div" else None
    if kind == "b" and name in ("max", "min", "add", "mul"):
        return partial(apply, "or" if name in ("max", "add") else "and")
    if name in ("expm1", "tanh", "erf", "erfc", "lgamma", "sin", "cos", "tan", "atan", "sinh", "cosh"):
        return partial(apply, f"call {name}", graph=graph)
    return _NUMBERS.get(name)


def as_number(scalar: Scalar) -> Scalar:
    """A flag as 1 or 0."""
    return select(scalar, 1.0, 0.0) if is_flag(scalar) else scalar


def _converted(scalar: Scalar, kind: str) -> Scalar:
    if is_flag(scalar):
        return scalar if kind == "b" else as_number(scalar)
    if kind == "b":
        return _differs(scalar, 0.0)
    if kind == "f" or (isinstance(scalar, Node) and scalar.whole_range):
        return scalar
    return select(apply("eq", scalar, scalar), apply("trunc", scalar), 0.0)


def _compared(operation: str, left: Scalar, right: Scalar) -> Scalar:
    return apply(operation, as_number(left), as_number(right))


def _differs(left: Scalar, right: Scalar) -> Scalar:
    return apply("not", _compared("eq", left, right))


def _quotient(left: Scalar, right: Scalar) -> Scalar:
    return apply("trunc", div(left, right))


def _whole_power(base: Scalar, exponent: int) -> Scalar:
    if exponent < 0:
        return div(1.0, _whole_power(base, -exponent))
    half = _whole_power(base, exponent // 2) if exponent > 1 else 1.0
    return mul(mul(half, half), base if exponent % 2 else 1.0)


def _power(base: Scalar, exponent: Scalar) -> Scalar:
    if not isinstance(exponent, Node) and exponent in range(-8, 9):
        return _whole_power(base, int(exponent))
    whole, even = (apply("eq", apply("floor", each), each) for each in (exponent, mul(exponent, 0.5)))
    sign = select(apply("gt", 0.0, base), select(whole, select(even, 1.0, -1.0), nan), 1.0)
    general = mul(sign, apply("exp", mul(exponent, apply("log", apply("abs", base)))))
    return select(apply("eq", exponent, 0.0), 1.0, select(apply("eq", exponent, 1.0), base, general))


def _log1p(number: Scalar) -> Scalar:
    """With the first term of what rounding took from the sum."""
    total = add(number, 1.0)
    lost = div(sub(number, sub(total, 1.0)), total)
    return add(apply("log", total), select(apply("eq", lost, lost), lost, 0.0))


def picked(which: Scalar, *cases: Scalar) -> Scalar:
    """The case of that number, or the nearest."""
    if is_flag(which):
        return select(which, cases[-1], cases[0])
    return reduce(
        lambda found, at: select(apply("ge", which, float(at)), cases[at], found), range(1, len(cases)), cases[0]
    )


_NUMBERS: dict[str, Callable[..., Scalar]] = {
    **{name: partial(apply, name) for name in ("add", "sub", "mul", "div", "rem", "neg", "abs", "max", "min")},
    **{name: partial(apply, name) for name in ("exp", "log", "sqrt", "floor", "and", "or", "not")},
    **{name: partial(_compared, name) for name in ("gt", "ge", "eq")},
    **dict.fromkeys(("stop_gradient", "copy", "copy_p"), lambda same: same),
    **dict.fromkeys(("ne", "xor"), _differs),
    "add_any": add,
    "lt": lambda left, right: _compared("gt", right, left),
    "le": lambda left, right: _compared("ge", right, left),
    "square": lambda base: mul(base, base),
    "pow": _power,
    "rsqrt": lambda number: div(1.0, apply("sqrt", number)),
    "log1p": _log1p,
    "logistic": lambda odds: div(1.0, add(1.0, apply("exp", apply("neg", odds)))),
    "ceil": lambda number: apply("neg", apply("floor", apply("neg", number))),
    "sign": lambda number: select(apply("gt", number, 0.0), 1.0, select(apply("gt", 0.0, number), -1.0, number)),
    "is_finite": lambda number: apply("gt", inf, apply("abs", number)),
    "clamp": lambda low, number, high: apply("min", apply("max", number, low), high),
    "select_n": picked,
}

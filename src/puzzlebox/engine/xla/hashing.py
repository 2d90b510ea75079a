"""A hash of what a traced function computes. Reading its jaxpr takes a twentieth of the time of lowering it to text."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax._src.core import jaxprs_in_params
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

_JAX = str(Path(jax.__file__).parent)


class _HiddenError(Exception):
    """Part of the computation is Python code that the jaxpr does not show."""


def fingerprint(traced: jax.stages.Traced) -> str | None:
    """The same in every process. None with a callback, or with a derivative that the user wrote by hand."""
    try:
        return hashlib.sha256(b"\0".join(_described(traced.jaxpr))).hexdigest()
    except _HiddenError:
        return None


def calls_helpers(traced: jax.stages.Traced) -> bool:
    """Whether any function within it, other than one of JAX's own or ours, was traced apart."""
    nested = (each for equation in traced.jaxpr.eqns for each in jaxprs_in_params(equation.params))
    simple = (equation.primitive.name not in ("scan", "while", "cond") for equation in traced.jaxpr.eqns)
    return not (all(simple) and all(_is_ours(each.debug_info.func_src_info or "") for each in nested))


def _is_ours(source: str) -> bool:
    return _JAX in source or str(Path(__file__).parents[2]) in source


def _described(part: object) -> Iterator[bytes]:
    if isinstance(part, ClosedJaxpr | Jaxpr):
        yield from map(_constant, getattr(part, "consts", ()))
        yield from _equations(part if isinstance(part, Jaxpr) else part.jaxpr)
    elif isinstance(part, tuple | list):
        yield from (b"(", *(piece for member in part for piece in _described(member)), b")")
    elif isinstance(part, np.ndarray):
        yield _constant(part)
    elif isinstance(part, np.dtype | int | float | str | None):
        yield repr(part).encode()
    elif not callable(part):
        yield re.sub(r" at 0x\w+", "", repr(part)).encode()


def _equations(jaxpr: Jaxpr) -> Iterator[bytes]:
    numbers = {name: number for number, name in enumerate((*jaxpr.constvars, *jaxpr.invars))}

    def spelt(name: object) -> bytes:
        return str(name.aval).encode() + _constant(name.val) if isinstance(name, Literal) else b"%d" % numbers[name]  # type: ignore[index]

    yield str([name.aval for name in numbers]).encode()
    for equation in jaxpr.eqns:
        if _hides_code(equation):
            raise _HiddenError
        yield from (equation.primitive.name.encode(), *map(spelt, equation.invars))
        yield from _described(sorted(equation.params.items()))
        numbers.update({name: len(numbers) + place for place, name in enumerate(equation.outvars)})
    yield from (b"return", *map(spelt, jaxpr.outvars))


def _hides_code(equation: JaxprEqn) -> bool:
    name = equation.primitive.name
    if name == "custom_jvp_call":
        inner = equation.params["call_jaxpr"]
        return _JAX not in getattr(inner, "jaxpr", inner).debug_info.func_src_info
    return "callback" in name or name.startswith(("custom_", "debug_"))


def _constant(value: object) -> bytes:
    is_key = isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key)
    array = np.asarray(jax.random.key_data(value) if is_key else value)  # type: ignore[arg-type]
    return f"{array.dtype}{array.shape}".encode() + array.tobytes()

"""Compile with XLA, or find the code that an earlier run left."""

import pickle
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress

import jax
from jax.experimental.serialize_executable import deserialize_and_load, serialize

from puzzlebox.engine import stored_code
from puzzlebox.engine.backend import Tree
from puzzlebox.engine.xla.client import device

_WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}  # where the CPU has them


def executable(function: Callable[..., Tree], arguments: Sequence[Tree], name: Hashable) -> Callable[..., Tree]:
    """From the disk if an earlier run compiled the same: found by its name, or else by its program's text."""
    if name and (stored := _load(repr(name))):
        return stored
    # Under JAX 0.12 the results of code from the disk have a layout in their type, which no loop would take.
    shapes = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype) if isinstance(a, jax.Array) else a, arguments
    )
    lowered = jax.jit(function, compiler_options=_WIDE_VECTORS).lower(*shapes)
    # The program's own text leaves out arguments that it does not use, and the code still checks their shapes.
    types = [(getattr(leaf, "shape", ()), getattr(leaf, "dtype", type(leaf))) for leaf in jax.tree.leaves(arguments)]
    text = f"{lowered.in_tree} {types} {lowered.out_tree} {lowered.as_text()}"
    if "callback" in text:
        return lowered.compile()
    # A routine outside XLA, such as LAPACK's, is set up by lowering, so a later run must not skip that.
    key = repr(name) if name and "custom_call" not in text else text
    if not (code := _load(key)):
        _store(key, code := lowered.compile())
    return code


def _load(key: str) -> jax.stages.Compiled | None:
    with suppress(Exception):
        code, arguments, results = pickle.loads(stored_code.load(key) or b"")
        return deserialize_and_load(code, arguments, results, backend=device().client, execution_devices=[device()])
    return None


def _store(key: str, code: jax.stages.Compiled) -> None:
    with suppress(Exception):  # not all code can be serialised
        stored_code.store(key, pickle.dumps(serialize(code)))

"""Compiled code, kept on disk for later runs. JAX's cache is one setting for the whole process, so we leave it."""

import hashlib
import os
import pickle
import platform
import zlib
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import jax
import jaxlib.version
from jax.experimental.serialize_executable import deserialize_and_load, serialize
from platformdirs import user_cache_path

from puzzlebox.data.writing import replacing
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
    text = f"{lowered.in_tree} {lowered.out_tree} {lowered.as_text()}"
    if "callback" in text:
        return lowered.compile()
    # A routine outside XLA, such as LAPACK's, is set up by lowering, so a later run must not skip that.
    key = repr(name) if name and "custom_call" not in text else text
    if not (code := _load(key)):
        _store(key, code := lowered.compile())
    return code


def _file(key: str) -> Path:
    folder = Path(os.environ.get("PUZZLEBOX_CACHE") or user_cache_path("puzzlebox") / "compiled")
    return folder / hashlib.sha256((_environment() + key).encode()).hexdigest()


@cache
def _environment() -> str:
    """What else machine code depends on. Nodes of a cluster may share a cache, and differ in their processors."""
    try:
        with Path("/proc/cpuinfo").open() as lines:
            processor = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    except OSError:
        processor = platform.node()
    source = hashlib.sha256(b"".join(file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py"))))
    versions = (jax.__version__, jaxlib.version.__version__, platform.python_version(), os.environ.get("XLA_FLAGS"))
    return repr((platform.machine(), processor, *versions, source.hexdigest()))


def _load(key: str) -> jax.stages.Compiled | None:
    """None for an entry that is absent or damaged, which is then replaced. zlib holds a checksum."""
    with suppress(Exception):
        code, arguments, results = pickle.loads(zlib.decompress(_file(key).read_bytes()))
        return deserialize_and_load(code, arguments, results, backend=device().client, execution_devices=[device()])
    return None


def _store(key: str, code: jax.stages.Compiled) -> None:
    with suppress(Exception), replacing(_file(key), overwrite=True) as temporary:  # the work needs no cache
        temporary.write_bytes(zlib.compress(pickle.dumps(serialize(code)), 1))

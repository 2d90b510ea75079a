"""Compiled code, kept on disk for later runs. JAX's cache is one setting for the whole process, so we leave it."""

import hashlib
import os
import platform
import zlib
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import jax
from platformdirs import user_cache_path

from puzzlebox.data.writing import replacing
from puzzlebox.parallel.checkpoints import own_source


def load(key: str) -> bytes | None:
    """None for an entry that is absent or damaged, which is then replaced. zlib holds a checksum."""
    with suppress(OSError, zlib.error):
        return zlib.decompress(_file(key).read_bytes())
    return None


def store(key: str, code: bytes) -> None:
    """If it can be done: the work needs no cache."""
    with suppress(Exception), replacing(_file(key), overwrite=True) as temporary:
        temporary.write_bytes(zlib.compress(code, 1))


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
    versions = (jax.__version__, version("jaxlib"), platform.python_version(), os.environ.get("XLA_FLAGS"))
    return repr((platform.machine(), processor, *versions, own_source()))

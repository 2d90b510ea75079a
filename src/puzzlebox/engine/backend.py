"""Where compiled code runs. Everything that depends on JAX's version or on the hardware is here."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jaxlib import xla_client
from platformdirs import user_cache_path

Item = TypeVar("Item")
Result = TypeVar("Result")
Maker = TypeVar("Maker", bound=Callable[..., Any])

_WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}  # where the CPU has them
_setting_up = threading.Lock()
_worker = threading.local()


@cache
def _device() -> Any:
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        folder = os.environ.get("PUZZLEBOX_CACHE") or user_cache_path("puzzlebox") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if jax.default_backend() != "cpu":
        return jax.local_devices()[0]
    # JAX's own CPU client queues calls one behind another, and with several threads it declines to compile a loop as
    # one kernel, which costs a factor of ten. So we keep a client of our own that runs in the calling thread.
    users_own = os.environ.get("PJRT_NPROC")
    os.environ["PJRT_NPROC"] = "1"
    try:
        client: Any = xla_client.make_cpu_client(asynchronous=False)
    finally:
        os.environ.pop("PJRT_NPROC")
        if users_own is not None:
            os.environ["PJRT_NPROC"] = users_own
    if jax.__version_info__ < (0, 11):
        _compile_loops_whole(client)
    return client.local_devices()[0]


def _compile_loops_whole(client: Any) -> None:
    """Have JAX 0.10, the last for Python 3.11, compile our client's loops as single kernels, as later versions do.

    The setting is an entry in a map, which `compiler_options` cannot reach, and `XLA_FLAGS` would change it for the
    user's own programs too. So we append it to the serialised options, where protocol buffers merge it in.
    """
    from jax._src import compiler

    def field(tag: bytes, content: bytes) -> bytes:
        return tag + bytes([len(content)]) + content

    entry = field(b"\x0a", b"xla_cpu_small_while_loop_byte_threshold") + field(b"\x12", b"1000000000")
    # executable_build_options (field 3) > debug_options (3) > xla_backend_extra_options (500)
    setting = field(b"\x1a", field(b"\x1a", field(b"\xa2\x1f", entry)))
    usual_options = compiler.get_compile_options

    def options(*arguments: Any, **keywords: Any) -> Any:
        usual = usual_options(*arguments, **keywords)
        if keywords.get("backend") is not client:
            return usual
        return xla_client.CompileOptions.ParseFromString(usual.SerializeAsString() + setting)

    compiler.get_compile_options = options


def device() -> Any:
    """The GPU if JAX has one, else the CPU."""
    with _setting_up:
        return _device()


def lane_count() -> int:
    """How many learners step together: enough to fill a CPU's vector registers, or a GPU."""
    return 32 if device().platform == "cpu" else 4096


@contextmanager
def computing() -> Iterator[None]:
    """Inside this block, in this thread, JAX works in float64 on our device."""
    with jax.enable_x64(True), jax.default_device(device()):
        yield


def compiled(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compile a function of arrays, once for each shape of its arguments, to be called from any thread."""
    jitted = jax.jit(function, compiler_options=_WIDE_VECTORS if device().platform == "cpu" else None)
    executables: dict[Any, Callable[..., Result]] = {}
    compiling = threading.Lock()

    def call(*arguments: Any) -> Result:
        leaves, structure = jax.tree.flatten(arguments)
        shapes = (structure, *((getattr(leaf, "shape", ()), getattr(leaf, "dtype", type(leaf))) for leaf in leaves))
        with computing():
            with compiling:
                if shapes not in executables:
                    executables[shapes] = jitted.lower(*arguments).compile()
            return executables[shapes](*jax.tree.unflatten(structure, map(_arrived, leaves)))

    return call


def _arrived(leaf: Any) -> Any:
    """JAX copies a large array in the background, and a call that has to wait for it runs there too, on one thread."""
    large = isinstance(leaf, np.ndarray) and leaf.nbytes > 100_000
    return jax.device_put(leaf, device()).block_until_ready() if large else leaf


def kept(maker: Maker) -> Maker:
    """Keep the latest of what a function of models and layouts makes, so that it is compiled only once."""
    return cast(Maker, lru_cache(maxsize=256)(maker))


def program_of(function: Callable[..., Any], *arguments: Any) -> str:
    """What a function computes, as text that is the same in every process and holds all its constants."""
    with computing():
        return jax.jit(function).lower(*arguments).as_text()


def core_count() -> int:
    """The cores that this process may use, or `PUZZLEBOX_THREADS`."""
    if threads := os.environ.get("PUZZLEBOX_THREADS"):
        return max(1, int(threads))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, initializer=lambda: setattr(_worker, "busy", True))


def across_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Map over all cores, in order. Inside such a map the cores are taken already, so it runs in place."""
    items = list(items)
    if len(items) < 2 or core_count() == 1 or getattr(_worker, "busy", False):
        return map(function, items)
    return _pool(core_count(), os.getpid()).map(function, items)

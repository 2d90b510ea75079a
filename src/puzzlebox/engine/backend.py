"""Which of two paths runs the models, and the few things that the rest of the engine asks of it.

The fast path, `xla`, leans on JAX's insides. The plain one uses only its public interfaces. Both give the same numbers.
"""

import os
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from importlib import import_module
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar, cast

import jax
import numpy as np

from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.parallel.threads import stop_if_abandoned

Tree: TypeAlias = Any  # arrays in any nesting of tuples, lists and dictionaries
Given = ParamSpec("Given")
Made = TypeVar("Made")

TESTED_JAX = ((0, 10), (0, 12))  # the oldest and the newest on which the fast path has been held against the plain one

_setting_up = threading.Lock()
_first_process: list[int] = []


class Path(Protocol):
    """What `plain` and `xla` both provide."""

    def device(self) -> jax.Device:
        """Where the work runs."""

    def in_lanes(self, function: Callable[[Tree, Tree], Tree], own: Tree, shared: Tree) -> Tree:
        """`function(own, shared)` for each lane. The arrays of `own` and of the result have the lanes as last axis."""

    def fingerprint(self, traced: jax.stages.Traced) -> str | None:
        """A hash of all that a function computes, or None if part of that is hidden, as a call back to Python is."""

    def calls_helpers(self, traced: jax.stages.Traced) -> bool:
        """Whether it may hold an earlier trace of a function, which JAX keeps for `scan`, `cond` and `jit`."""

    def executable(
        self, function: Callable[..., Tree], arguments: Sequence[Tree], name: Hashable
    ) -> Callable[..., Tree]:
        """A function compiled for arguments like these. Functions with the same name, if any, compute the same."""


@cache
def _chosen() -> Path:
    wanted = os.environ.get("PUZZLEBOX_ENGINE", "").strip().lower()
    if wanted not in ("", "fast", "plain"):
        raise unknown_name("PUZZLEBOX_ENGINE", wanted, ("fast", "plain"))
    if wanted == "fast" or not (wanted == "plain" or jax.default_backend() != "cpu" or _fast_path_fails()):
        return cast(Path, import_module("puzzlebox.engine.xla"))
    return cast(Path, import_module("puzzlebox.engine.plain"))


def _fast_path_fails() -> bool:
    try:
        if not TESTED_JAX[0] <= tuple(map(int, jax.__version__.split(".")[:2])) <= TESTED_JAX[1]:
            raise RuntimeError("has not been tested with it")
        import_module("puzzlebox.engine.xla").device()
    except Exception as error:  # whatever has changed inside JAX
        warnings.warn(
            f"With JAX {jax.__version__}, puzzlebox uses its plain engine, which gives the same results more slowly. "
            f"The fast one: {error}. PUZZLEBOX_ENGINE=plain chooses this without a warning.",
            stacklevel=2,
        )
        return True
    return False


def path() -> Path:
    """The path that this process takes."""
    if _first_process and _first_process[0] != os.getpid():
        raise PuzzleboxError(
            "This process was forked from one that had already run a model, and JAX would hang in it. Use "
            'multiprocessing.get_context("spawn").Pool(), or no pool at all: puzzlebox uses every core by itself.'
        )
    if not _first_process:
        with _setting_up:
            _chosen()
            _first_process[:] = [os.getpid()]
    return _chosen()


def engine_name() -> str:
    """`fast` or `plain`."""
    return "plain" if getattr(path(), "__name__", "").endswith("plain") else "fast"


def in_lanes(function: Callable[[Tree, Tree], Tree], own: Tree, shared: Tree = None) -> Tree:
    """Run one learner's function for many, whose arrays lie side by side along the last axis."""
    return path().in_lanes(function, own, shared)


def lane_count() -> int:
    """How many learners step together: enough to fill a CPU's vector registers, or a GPU."""
    return 32 if path().device().platform == "cpu" else 4096


@contextmanager
def computing() -> Iterator[None]:
    """Inside this block, in this thread, JAX works in float64 on our device."""
    with jax.enable_x64(True), jax.default_device(path().device()):
        yield


def to_device(array: np.ndarray) -> jax.Array:
    """An array where compiled code can read it."""
    with computing():
        # JAX copies in the background, and a call that has to wait for the copy runs there too, on one thread.
        return jax.device_put(array, path().device()).block_until_ready()


def compiled(function: Callable[..., Made], name: Hashable = None) -> Callable[..., Made]:
    """Compile a function of arrays, once for each shape of its arguments, to be called from any thread.

    A `name` that says all that it computes lets a later run find its code without tracing it again.
    """
    executables: dict[Hashable, Callable[..., Made]] = {}
    compiling = threading.Lock()

    def call(*arguments: Tree) -> Made:
        stop_if_abandoned()
        leaves, structure = jax.tree.flatten(arguments)
        shapes = (structure, *((getattr(leaf, "shape", ()), getattr(leaf, "dtype", type(leaf))) for leaf in leaves))
        with computing():
            with compiling:
                if shapes not in executables:
                    executables[shapes] = path().executable(function, arguments, name and (name, shapes))
            arrived = (
                to_device(leaf) if isinstance(leaf, np.ndarray) and leaf.nbytes > 1e5 else leaf for leaf in leaves
            )
            return executables[shapes](*jax.tree.unflatten(structure, arrived))

    return call


def kept(maker: Callable[Given, Made]) -> Callable[Given, Made]:
    """Keep the latest of what a function makes, so that it is compiled only once."""
    return cast(Callable[Given, Made], lru_cache(maxsize=256)(maker))

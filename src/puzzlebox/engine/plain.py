"""The plain path, on JAX's public interfaces alone. It runs on any JAX and any device, and patches nothing."""

import hashlib
from collections.abc import Callable, Hashable, Sequence

import jax

from puzzlebox.engine.backend import Tree


def device() -> jax.Device:
    """The GPU if JAX has one, else the CPU."""
    return jax.local_devices()[0]


def in_lanes(function: Callable[[Tree, Tree], Tree], own: Tree, shared: Tree) -> Tree:
    """`function(own, shared)` for each lane. The arrays of `own` and of the result have the lanes as last axis."""
    return jax.vmap(function, in_axes=(-1, None), out_axes=-1)(own, shared)


def fingerprint(traced: jax.stages.Traced) -> str | None:
    """From the program's text, which shows neither a callback's code nor a derivative that was written by hand."""
    if any(word in str(traced.jaxpr) for word in ("callback", "custom_jvp", "custom_vjp")):
        return None
    return hashlib.sha256(traced.lower().as_text().encode()).hexdigest()


def calls_helpers(traced: jax.stages.Traced) -> bool:
    """Nothing public says that it does not."""
    return True


def executable(function: Callable[..., Tree], arguments: Sequence[Tree], name: Hashable) -> Callable[..., Tree]:
    """Compiled anew in each process, unless the user has given JAX a cache."""
    return jax.jit(function).lower(*arguments).compile()

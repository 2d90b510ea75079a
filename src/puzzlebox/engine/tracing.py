"""A function as what it computes. Compiled code and checkpoints go by that, never by which Python object it is.

So a model that reads a global, a helper or a class setting is compiled again when that changes, and a fit goes on
using what was fitted.
"""

import hashlib
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

import jax

from puzzlebox.engine.backend import Tree, computing, path
from puzzlebox.errors import PuzzleboxError

_steady: set[str] = set()  # the keys that a second trace has given again
# JAX remembers the trace of a helper given to `scan`, `cond` or `jit`, whatever globals it read, within one context.
_occasion, _occasions = jax.make_user_context(), count()


@dataclass(frozen=True)
class Traced:
    """Two of these are equal if they compute the same. It can be called inside other JAX code."""

    key: str
    lasting: bool = field(compare=False)  # whether another process would find the same key
    takes: Tree = field(compare=False, repr=False)  # the shapes of its arguments
    returns: Tree = field(compare=False, repr=False)  # and of its results
    program: jax.stages.Traced = field(compare=False, repr=False)

    def __call__(self, *arguments: Tree) -> Tree:
        closed = self.program.jaxpr
        results = jax.core.eval_jaxpr(closed.jaxpr, closed.consts, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(self.returns), results)


def trace(function: Callable[..., Tree], *shapes: Tree, owner: str = "") -> Traced:
    """Run a function on placeholders. If it is a user's, give its `owner`, and it must come out the same twice."""
    traced = _trace(function, shapes, afresh=False)
    if afresh := bool(owner) and path().calls_helpers(traced.program):
        traced = _trace(function, shapes, afresh)
    if owner and traced.lasting and traced.key not in _steady:
        if _trace(function, shapes, afresh).key != traced.key:
            raise PuzzleboxError(
                f"{owner} computes something else each time that its code is run, as it would with numpy.random or a "
                "counter. Its methods run once, to be compiled: draw from `noise`, and count in its memory."
            )
        _steady.add(traced.key)
    return traced


def _trace(function: Callable[..., Tree], shapes: tuple[Tree, ...], afresh: bool) -> Traced:
    with computing(), _occasion(next(_occasions) if afresh else None):
        program = jax.jit(lambda *arguments: function(*arguments)).trace(*shapes)  # new to JAX, which goes by objects
        content = path().fingerprint(program)
    returns = jax.tree.map(lambda result: jax.ShapeDtypeStruct(result.shape, result.dtype), program.out_info)
    if content is None:
        return Traced(uuid.uuid4().hex, False, shapes, returns, program)
    key = hashlib.sha256(f"{content} {jax.tree.structure((shapes, returns))}".encode()).hexdigest()[:32]
    return Traced(key, True, shapes, returns, program)


def names_of(*functions: Traced) -> tuple[str, ...] | None:
    """What `compiled` can name the code after that is made of these, if anything."""
    return tuple(each.key for each in functions) if all(each.lasting for each in functions) else None

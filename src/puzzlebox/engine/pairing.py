"""A model's start and step in a task, traced."""

from collections import OrderedDict
from dataclasses import dataclass, fields
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from puzzlebox.core.agent import Agent, Row
from puzzlebox.core.noise import Noise
from puzzlebox.core.task import FOR_MODEL, World
from puzzlebox.engine.backend import computing, kept
from puzzlebox.engine.program import Leaves, RowShape, placeholders
from puzzlebox.engine.tracing import Traced, trace
from puzzlebox.errors import PuzzleboxError, unknown_name

Notes = tuple[str, ...] | bool  # the latent variables to record: these, all or none


class Carry(NamedTuple):
    """What passes from one step to the next."""

    memory: Leaves
    world: Leaves
    previous: dict[str, Array]
    script_row: Array  # where the next step stands in its run's script


@dataclass(frozen=True)
class Pairing:
    """`begin(values, draws, conditions)` gives a carry, and `step(values, carry, draws, prompt)` the next and a row."""

    begin: Traced
    step: Traced
    opening_draws: int
    step_draws: int
    memory_structure: jax.tree_util.PyTreeDef

    @classmethod
    def of(
        cls, model: type[Agent], task: World, entries: int, notes: Notes, conditions: RowShape, prompt: RowShape
    ) -> "Pairing":
        """With these shapes of each run's conditions and of each step's prompt."""
        users_own = not (model.as_shipped and _as_shipped(task))
        return (_paired if users_own else _shipped)(model, task, entries, notes, conditions, prompt, users_own)

    @property
    def row(self) -> dict[str, jax.ShapeDtypeStruct]:
        """The shape of what each step records."""
        return self.step.returns[1]


def _as_shipped(task: World) -> bool:
    inner = (value for field in fields(task) if isinstance(value := getattr(task, field.name), World))
    return type(task).__module__.startswith("puzzlebox.") and all(map(_as_shipped, inner))


def _paired(
    model: type[Agent], task: World, entries: int, notes: Notes, conditions: RowShape, prompt: RowShape, users_own: bool
) -> Pairing:
    structures: dict[str, jax.tree_util.PyTreeDef] = {}

    def fresh(values: Array, noise: Noise, conditions: Row) -> Carry:
        world = jax.tree.map(_definite, task.start(noise))
        world = task.prompted(world, conditions) if conditions else world
        memory, structures["memory"] = jax.tree.flatten(model.running(task.layout, values, None, noise).memory)
        leaves, structures["world"] = jax.tree.flatten(world)
        return Carry(tuple(memory), tuple(leaves), {}, jnp.zeros((), int))

    def act(values: Array, carry: Carry, noise: Noise, prompt: Row) -> tuple[Carry, Row]:
        agent = model.running(task.layout, values, jax.tree.unflatten(structures["memory"], carry.memory), noise)
        before = jax.tree.unflatten(structures["world"], carry.world)
        vars(agent)["prompt"] = prompt
        of_task = {name: entry for name, entry in prompt.items() if not name.startswith(FOR_MODEL)}
        world, row = agent.act(task, task.prompted(before, of_task) if of_task else before, carry.previous)
        for name in agent.notes if notes is True else notes or ():
            if name not in agent.notes:
                raise unknown_name("latent variable", name, agent.notes)
            row[f"{name}_model" if name in row else name] = agent.notes[name]
        row = {name: _definite(column) for name, column in row.items()}
        memory, world = jax.tree.leaves(agent.finish()), jax.tree.leaves(jax.tree.map(_like, before, world))
        return Carry(tuple(memory), tuple(world), row, model.script_row(task, row).astype(int)), OrderedDict(row)

    # A first pass counts the random numbers that each asks for, and finds what a row holds.
    values, opening, each_step = _floats(entries), Noise(), Noise()
    with computing():
        first = jax.eval_shape(lambda values, given: fresh(values, opening, given), values, placeholders(conditions))
        _, row = jax.eval_shape(
            lambda values, *rest: act(values, rest[0], each_step, rest[1]), values, first, placeholders(prompt)
        )

    def begin(values: Array, draws: Array, conditions: Row) -> Carry:
        blank = {n: jnp.full(like.shape, model.opening_row().get(n, 0), like.dtype) for n, like in row.items()}
        return fresh(values, Noise(draws), conditions)._replace(previous=blank)

    def step(values: Array, carry: Carry, draws: Array, prompt: Row) -> tuple[Carry, Row]:
        return act(values, carry, Noise(draws), prompt)

    owner = f"{model.name} or {task.name}" if users_own else ""
    begun = trace(begin, values, _floats(opening.used), placeholders(conditions), owner=owner)
    stepped = trace(step, values, begun.returns, _floats(each_step.used), placeholders(prompt), owner=owner)
    return Pairing(begun, stepped, opening.used, each_step.used, structures["memory"])


_shipped = kept(_paired)


def _floats(count: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((count,), np.float64)


def _definite(value: ArrayLike) -> Array:
    return jnp.asarray(value).astype(jnp.result_type(value))


def _like(old: Array, new: ArrayLike) -> Array:
    if jnp.issubdtype(jnp.result_type(new), jnp.floating) and not jnp.issubdtype(old.dtype, jnp.floating):
        raise PuzzleboxError(
            "The task's `start` gives whole numbers where its `step` gives fractions. Start with floats."
        )
    return jnp.asarray(new).astype(old.dtype)

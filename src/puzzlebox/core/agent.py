"""What the engine asks of any model, in trials or in continuous time."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import NDArray

from puzzlebox.core.noise import Noise
from puzzlebox.core.parameter import Parameter
from puzzlebox.core.record import Record
from puzzlebox.core.setting import Layout
from puzzlebox.errors import PuzzleboxError

Memory = dict[str, Any]
Row = Mapping[str, Array]


class Agent:
    """One learner during one step. Models derive from `Model` (trials) or `StayModel` (continuous time).

    The attributes that `start` sets are its memory. The engine makes a new instance for each step and passes the
    memory on, so methods can assign to attributes and still be pure functions to JAX.
    """

    name: ClassVar[str]  # in the catalogue; for a user's own model, the name of its class
    role: ClassVar[str] = ""  # "learner" or "part", in the catalogue
    order: ClassVar[int] = 0  # of a part: those with a higher order wrap those with a lower
    columns: ClassVar[tuple[str, ...]] = ()  # further numeric columns of the table that it reads
    smooth: ClassVar[bool] = True  # false where the likelihood is flat or jumps, so that gradients mislead
    has_likelihood: ClassVar[bool] = True  # false where it learns from hidden noise
    held_out_only: ClassVar[bool] = False  # true where it has so many parameters that only prediction counts
    example_task: ClassVar[str] = "reversal"  # a task in which it makes sense

    noise: Noise  # only in simulations

    def __init_subclass__(cls, learner: str = "", part: str = "") -> None:
        cls.name = learner or part or cls.__name__
        cls.role = "learner" if learner else "part" if part else ""

    def __init__(self, layout: Layout | None = None) -> None:
        self.layout = layout or Layout(())
        self.n_options, self.n_states = len(self.layout.options), len(self.layout.states)
        self._notes: dict[str, Array] = {}
        self._remembered: Memory = {}

    def start(self) -> None:
        """Set the attributes that make up its memory, as they are at the start of a session."""

    def check(self) -> None:
        """Raise `PuzzleboxError` if it makes no sense in `self.layout`."""

    def note(self, **quantities: Array) -> None:
        """Report inner quantities of this step: numbers, or one number per option."""
        self._notes.update(quantities)

    @classmethod
    def encode(cls, data: Any) -> Record:
        """The data as the columns that `replay` reads."""
        raise NotImplementedError

    def replay(self, row: Row) -> Array:
        """Take in one recorded row, and return its log-likelihood."""
        raise NotImplementedError

    def act(self, task: Any, world: Any, previous: Row) -> tuple[Any, dict[str, Array]]:
        """Take one step in a task, and return the world after it and the row to record.

        `previous` is the row before; entries are missing only while the engine looks for their shapes.
        A row has a `clock`, and is kept while that is at most `task.stop`.
        """
        raise NotImplementedError

    @classmethod
    def tabulate(cls, task: Any, rows: dict[str, Any], starts: NDArray[Any]) -> tuple[dict[str, Any], NDArray[Any]]:
        """Turn the rows of runs that begin at `starts` into the columns of a table, and the runs' starts in that."""
        raise NotImplementedError

    @classmethod
    def opening_row(cls) -> dict[str, Any]:
        """The entries that are not 0 in the row before the first."""
        return {}

    @classmethod
    def declared(cls) -> dict[str, Parameter]:
        """Its parameters, the learner's before those of the parts."""
        names = (name for owner in reversed(cls.__mro__) for name in vars(owner))
        return {name: found for name in names if isinstance(found := getattr(cls, name, None), Parameter)}

    @classmethod
    def running(cls, layout: Layout, values: Array, memory: Memory | None = None, noise: Noise | None = None) -> Self:
        """An instance with these parameter values, in the order declared, and this memory or else a fresh one."""
        agent, used = cls(layout), 0
        if noise is not None:
            agent.noise = noise
        for name, parameter in cls.declared().items():
            size = len(parameter.labels(agent)) if parameter.labels else 1
            setattr(agent, name, values[used : used + size] if parameter.labels else values[used])
            used += size
        if memory is None:
            before = set(vars(agent))
            agent.start()
            memory = jax.tree.map(_as_array, {name: new for name, new in vars(agent).items() if name not in before})
        agent._remembered = memory
        vars(agent).update(jax.tree.map(lambda array: array, memory))  # new containers, in case it changes them
        return agent

    @property
    def memory(self) -> Memory:
        """What it carries to the next step."""
        return {
            name: jax.tree.map(lambda old, new, name=name: self._like(name, old, new), before, getattr(self, name))
            for name, before in self._remembered.items()
        }

    @property
    def notes(self) -> dict[str, Array]:
        """The inner quantities that it has reported during this step."""
        return self._notes

    def undo_unless(self, keep: Array | bool, earlier: Memory) -> None:
        """Go back to an earlier memory where `keep` is false."""
        if keep is not True:
            vars(self).update(jax.tree.map(lambda new, old: jnp.where(keep, new, old), self.memory, earlier))

    def _like(self, name: str, old: Array, new: Any) -> Array:
        new = jnp.asarray(new)
        loses_fractions = jnp.issubdtype(new.dtype, jnp.floating) and not jnp.issubdtype(old.dtype, jnp.floating)
        if loses_fractions or new.shape not in (old.shape, ()):
            raise PuzzleboxError(
                f"{self.name}: `start` sets self.{name} to {old.dtype} of shape {old.shape}, but a step turns it into "
                f"{new.dtype} of shape {new.shape}. Start it with the type and shape that it will keep."
            )
        return jnp.broadcast_to(new, old.shape).astype(old.dtype)


def _as_array(value: Any) -> Array:
    # People write `self.total = 0` and go on to add fractions.
    array = jnp.asarray(float(value) if type(value) is int else value)
    return array.astype(array.dtype)

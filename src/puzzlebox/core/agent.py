"""What the engine asks of any model, in trials or in continuous time."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import NDArray

from puzzlebox.core.noise import Noise
from puzzlebox.core.parameter import Parameter
from puzzlebox.core.record import Record
from puzzlebox.core.setting import Layout
from puzzlebox.data.cleaning.roles import ROLES
from puzzlebox.errors import PuzzleboxError

Memory = dict[str, Any]
Row = Mapping[str, Array]


_RESERVED = ("noise", "probability", "layout", "n_options", "n_states")


class _Silence(Noise):
    def uniform(self, *shape: int) -> Array:
        raise PuzzleboxError("A model that draws on self.noise has no likelihood. Set has_likelihood = False in it.")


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

    noise: Noise = _Silence()  # replaced in simulations
    _assigned: dict[str, bool]  # during this step, and whether each was read afterwards
    _present: set[str]  # before this step

    def __init_subclass__(cls, learner: str = "", part: str = "") -> None:
        cls.name = learner or part or cls.__name__
        cls.role = "learner" if learner else "part" if part else ""
        if isinstance(cls.columns, str):
            raise PuzzleboxError(f"{cls.name}: write columns as a tuple, with a comma: ({cls.columns!r},).")
        if taken := [name for name in cls.declared() if name in _RESERVED or hasattr(Agent, name) or name == "name"]:
            raise PuzzleboxError(f"{cls.name}: every model has a {taken[0]}. Give the parameter another name.")

    def __init__(self, layout: Layout | None = None) -> None:
        self.layout = layout or Layout(())
        self.n_options, self.n_states = len(self.layout.options), len(self.layout.states)
        self._notes: dict[str, Array] = {}
        self._remembered: Memory = {}

    # An attribute that is not memory lasts for one step. These two notice one whose value would be lost unawares.
    if not TYPE_CHECKING:

        def __setattr__(self, name, value):
            if (assigned := self.__dict__.get("_assigned")) is not None and name != "_assigned":
                assigned[name] = False
            object.__setattr__(self, name, value)

        def __getattribute__(self, name):
            if name in (assigned := object.__getattribute__(self, "__dict__").get("_assigned", ())):
                assigned[name] = True
            return object.__getattribute__(self, name)

    def start(self) -> None:
        """Set the attributes that make up its memory, as they are at the start of a session."""

    def check(self) -> None:
        """Raise `PuzzleboxError` if it makes no sense in `self.layout`."""

    def note(self, **quantities: Array) -> None:
        """Report latent variables of this step: numbers, or one number per option."""
        if taken := quantities.keys() & {*ROLES, "time", "event", "option", "clock", "done", "log_likelihood"}:
            raise PuzzleboxError(f"{self.name} notes {taken.pop()}, which is a column of every table. Rename it.")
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
        agent._assigned = {}
        if memory is None:
            agent.start()
            if taken := [name for name in agent._assigned if name in _RESERVED]:
                raise PuzzleboxError(f"{cls.name}: every model has a self.{taken[0]}. Give its memory another name.")
            memory = jax.tree.map(_as_array, {name: vars(agent)[name] for name in agent._assigned})
        vars(agent).update(jax.tree.map(lambda array: array, memory))  # new containers, in case it changes them
        vars(agent).update(_remembered=memory, _present=set(vars(agent)), _assigned={})
        return agent

    def finish(self) -> Memory:
        """The memory at the end of a step. Refuses a step that has put something where it would not be kept."""
        for name, read_since in self._assigned.items():
            lasting = name in self._present or hasattr(type(self), name)
            if name not in (*self._remembered, "probability", "_notes") and (lasting or not read_since):
                raise PuzzleboxError(
                    f"{self.name} assigns to self.{name}, which would be forgotten before the next step. Only what "
                    f"`start` sets is remembered ({', '.join(self._remembered) or 'nothing'}), so set it there."
                )
        return self.memory

    @property
    def memory(self) -> Memory:
        """What it carries to the next step."""
        return {
            name: jax.tree.map(lambda old, new, name=name: self._like(name, old, new), before, getattr(self, name))
            for name, before in self._remembered.items()
        }

    @property
    def notes(self) -> dict[str, Array]:
        """The latent variables that it has reported during this step."""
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

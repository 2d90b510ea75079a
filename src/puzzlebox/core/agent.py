"""What the engine asks of any model, in trials or in continuous time."""

from collections.abc import Callable, Iterator, Mapping
from math import inf
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from puzzlebox.arrays import Columns, Floats, Integers
from puzzlebox.core.layout import Layout
from puzzlebox.core.mechanism import Embodied, Mechanism
from puzzlebox.core.noise import Noise
from puzzlebox.core.parameter import Parameter
from puzzlebox.core.record import Record
from puzzlebox.core.specification import ModelType
from puzzlebox.core.task import World, WorldState
from puzzlebox.data import Events, Trials
from puzzlebox.data.vocabulary import ROLES
from puzzlebox.errors import PuzzleboxError

Memory = dict[str, Any]  # arrays, in any nesting of lists, tuples and dictionaries
Row = Mapping[str, Array]
Kind = TypeVar("Kind", bound="Agent")

IMPROPER = inf  # compiled code cannot raise, so a step whose probabilities do not sum to 1 has this log-likelihood
TOLERANCE = 0.01  # of that sum, which leaves room for the small constants that people put inside logarithms

_RESERVED = ("noise", "probability", "layout", "n_options", "n_states")


def improper(name: str) -> PuzzleboxError:
    """The error for a model whose likelihood would mean nothing."""
    return PuzzleboxError(
        f"The probabilities of {name} do not sum to 1, so its likelihood would mean nothing. `policy` must give "
        "log-probabilities over the options on offer, and 0 probability to the rest: write `preferences` instead, or "
        "return pb.log_softmax(log_odds, trial.available). In continuous time, a hazard cannot be negative, and "
        "`integrated_hazard` must be its integral."
    )


class _Silence(Noise):
    draws = False

    def uniform(self, *shape: int) -> Array:
        raise PuzzleboxError("A model that draws on self.noise has no likelihood. Set has_likelihood = False in it.")


class Agent(metaclass=ModelType):
    """One learner during one step. Models derive from `Model` (trials) or `StayModel` (continuous time).

    The attributes that `start` sets are its memory. The engine makes a new instance for each step and passes the
    memory on, so methods can assign to attributes and still be pure functions to JAX.

    A class attribute that is itself a model is held by this one. It lives through the same steps, and its parameters
    and latent variables have the attribute's name before their own.
    """

    name: ClassVar[str]  # in the catalogue; for a user's own model, the name of its class
    role: ClassVar[str] = ""  # "learner" or "part", in the catalogue
    order: ClassVar[float] = 0  # of a part: those with a higher order wrap those with a lower
    responses: ClassVar[tuple[str, ...]] = ()  # what its likelihood is of
    columns: ClassVar[tuple[str, ...]] = ()  # further numeric columns of the table that it reads
    smooth: ClassVar[bool] = True  # false where the likelihood is flat or jumps, so that gradients mislead
    has_likelihood: ClassVar[bool] = True  # false where it learns from hidden noise
    held_out_only: ClassVar[bool] = False  # true where it has so many parameters that only prediction counts
    example_task: ClassVar[str] = "reversal"  # a task in which it makes sense
    embodies: ClassVar[Embodied] = ()  # beside what the classes that it derives from do
    settable: ClassVar[tuple[str, ...]] = ()  # those of these traits that are settings too

    noise: Noise = _Silence()  # replaced in simulations
    prompt: Row = MappingProxyType({})  # in a simulation, this step's row of any script
    _written: ClassVar[tuple[str, ...]] = ()  # its attributes in the order written, which pickling does not keep
    _assigned: dict[str, bool]  # during this step, and whether each was read afterwards
    _present: set[str]  # before this step

    def __init_subclass__(cls, learner: str = "", part: str = "") -> None:
        cls.name = learner or part or cls.__name__
        cls.role = "learner" if learner else "part" if part else ""
        written = (vars(owner).get("_written", vars(owner)) for owner in reversed(cls.__mro__))
        cls._written = tuple(dict.fromkeys(name for names in written for name in names if not name.startswith("__")))
        for trait in ("columns", "responses"):
            if isinstance(names := getattr(cls, trait), str):
                raise PuzzleboxError(f"{cls.name}: write {trait} as a tuple, with a comma: ({names!r},).")
        if taken := [name for name in cls.declared() if name in (*_RESERVED, *dir(Agent), "name")]:
            raise PuzzleboxError(f"{cls.name}: every model has a {taken[0]}. Give the parameter another name.")
        for held in cls.held_models().values():
            cls.columns = tuple(dict.fromkeys(cls.columns + held.columns))
            cls.smooth, cls.has_likelihood = cls.smooth and held.smooth, cls.has_likelihood and held.has_likelihood

    def __init__(self, layout: Layout | None = None) -> None:
        self.layout = layout or Layout(())
        self.n_options, self.n_states = len(self.layout.options), len(self.layout.states)
        self._notes: dict[str, Array] = {}
        self._remembered: Memory = {}
        self._values: dict[str, Array] = {}
        self._held = {name: held(self.layout) for name, held in self.held_models().items()}
        vars(self).update(self._held)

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

    @classmethod
    def check_data(cls, data: Trials | Events) -> None:
        """Raise `PuzzleboxError` if it makes no sense of these recorded data."""

    @classmethod
    def notes_on_data(cls, data: Trials | Events) -> list[str]:
        """What a fit should say of how it took these data."""
        return []

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        """Of a part: whether `search` and `mechanisms` should try it on these data without being asked."""
        return cls.smooth and cls.has_likelihood

    @classmethod
    def in_hindsight(cls, variables: dict[str, Floats], starts: Integers) -> dict[str, Floats]:
        """Its latent variables, with any that depend on later rows too. Memory is reset at the `starts`."""
        return variables

    @classmethod
    def relabellings(cls) -> list[tuple[int, ...]]:
        """Where it has strategies that can swap labels: each order in which they are the same model."""
        return []

    @classmethod
    def relabelled(cls, values: Mapping[str, Floats], order: tuple[int, ...]) -> dict[str, Floats]:
        """Parameters' values, by name, with its strategies in that order."""
        return dict(values)

    @classmethod
    def spelt(cls, settings: Mapping[str, Any]) -> str:
        """Its name, with the settings that were changed."""
        changed = ", ".join(f"{name}={value}" for name, value in settings.items())
        return f"{cls.name}({changed})" if changed else cls.name

    def parameters_at(self, columns: Row) -> Row:
        """Those of its parameters that depend on the row, with their values on a row that has these columns."""
        return {}

    def note(self, **quantities: Array) -> None:
        """Report latent variables of this step: numbers, or one number per option."""
        if taken := quantities.keys() & {*ROLES, "time", "event", "option", "clock", "done", "log_likelihood"}:
            raise PuzzleboxError(f"{self.name} notes {taken.pop()}, which is a column of every table. Rename it.")
        self._notes.update(quantities)

    @classmethod
    def encode(cls, data: Trials | Events) -> Record:
        """The data as the columns that `replay` reads."""
        raise NotImplementedError

    def replay(self, row: Row) -> Array:
        """Take in one recorded row, and return its log-likelihood."""
        raise NotImplementedError

    def act(self, task: World, world: WorldState, previous: Row) -> tuple[WorldState, dict[str, Array]]:
        """Take one step in a task, and return the world after it and the row to record.

        `previous` is the row before; entries are missing only while the engine looks for their shapes.
        A row has a `clock`, and is kept while that is at most `task.stop`.
        """
        raise NotImplementedError

    @classmethod
    def tabulate(cls, task: World, rows: Columns, starts: Integers) -> tuple[Columns, Integers]:
        """Turn the rows of runs that begin at `starts` into the columns of a table, and the runs' starts in that."""
        raise NotImplementedError

    @classmethod
    def script_row(cls, task: World, previous: Row) -> Array:
        """Which row of its run's script the next step is at."""
        raise NotImplementedError

    @classmethod
    def opening_row(cls) -> dict[str, int]:
        """The entries that are not 0 in the row before the first."""
        return {}

    @classmethod
    def _attributes(cls) -> dict[str, object]:
        added_later = sorted({name for owner in cls.__mro__ for name in vars(owner)}.difference(cls._written))
        return {name: getattr(cls, name, None) for name in (*cls._written, *added_later) if not name.startswith("__")}

    @classmethod
    def held_models(cls) -> dict[str, type["Agent"]]:
        """The models that it holds, by the names of their attributes."""
        found = cls._attributes().items()
        return {name: held for name, held in found if isinstance(held, type) and issubclass(held, Agent)}

    @classmethod
    def declared(cls) -> dict[str, Parameter]:
        """Its parameters: the learner's, those of the parts, and then those of the models that it holds."""
        declared = {name: found for name, found in cls._attributes().items() if isinstance(found, Parameter)}
        for holder, held in cls.held_models().items():
            for name, parameter in held.declared().items():
                if f"{holder}_{name}" in declared:
                    raise PuzzleboxError(f"{cls.name} has {holder}_{name} twice. Give one of them another name.")
                if not hasattr(cls, f"{holder}_{name}"):  # a property or a number of that name ties it
                    declared[f"{holder}_{name}"] = parameter.held_as(holder)
        return declared

    @classmethod
    def embodied(cls) -> list[Mechanism]:
        """The mechanisms that it and its parts declare."""
        declared = (vars(owner).get("embodies", ()) for owner in reversed(cls.__mro__))
        return list(dict.fromkeys(each for own in declared for each in ([own] if isinstance(own, Mechanism) else own)))

    @classmethod
    def is_users_own(cls, *methods: str) -> bool:
        """Whether any of these methods was written outside puzzlebox, and so has not been through its tests."""
        outside = (owner for owner in cls.__mro__ if not vars(owner).get("_shipped"))
        return any(method in vars(owner) for owner in outside for method in methods)

    def with_held_models(self) -> Iterator["Agent"]:
        """Itself, and every model within it."""
        yield self
        for held in self._held.values():
            yield from held.with_held_models()

    def pass_on(self, kind: type[Kind], part_of_step: Callable[[Kind], object]) -> None:
        """Take the models that it holds through a part of the step, and report what they note."""
        for holder, held in self._held.items():
            if not isinstance(held, kind):
                raise PuzzleboxError(f"{self.name} cannot hold {held.name}: only one of them runs in continuous time.")
            part_of_step(held)
            self._notes.update({f"{holder}_{name}": note for name, note in held.notes.items()})

    def vary_parameters(self, columns: Row) -> None:
        """Give the parameters that depend on the row their values for this one."""
        changed = self.parameters_at(columns)
        if unknown := changed.keys() - self.declared().keys():
            raise PuzzleboxError(f"{self.name}: `parameters_at` gives {unknown.pop()}, which is not a parameter of it.")
        if changed:
            for name in filter(self.starts_from, changed):
                raise PuzzleboxError(
                    f"{self.name}: `start` reads {name} before there is a row, so `parameters_at` cannot change it. "
                    f"For a value that differs between sessions, use --effect '{name} ~ COLUMN'."
                )
            self._set_parameters(changed)
        for held in self._held.values():
            held.vary_parameters(columns)

    def starts_from(self, name: str) -> bool:
        """Whether `start` reads this parameter."""
        fresh = type(self)(self.layout)
        try:
            fresh._set_parameters(self._values | {name: cast(Array, object())})
            fresh._wake(None, Noise())
        except (TypeError, AttributeError):
            return True
        return False

    def _set_parameters(self, values: Row) -> None:
        vars(self).update(values, _values={**self._values, **values})
        for given in (True, False):  # then those that are tied, which may read the others
            for holder, held in self._held.items():
                keys = {name: f"{holder}_{name}" for name in held.declared()}
                wanted = {
                    name: key for name, key in keys.items() if (key in values if given else hasattr(type(self), key))
                }
                held._set_parameters({name: getattr(self, key) for name, key in wanted.items()})

    @classmethod
    def running(cls, layout: Layout, values: Array, memory: Memory | None = None, noise: Noise | None = None) -> Self:
        """An instance with these parameter values, in the order declared, and this memory or else a fresh one."""
        agent, used, named = cls(layout), 0, {}
        for name, parameter in cls.declared().items():
            size = len(parameter.labels(agent)) if parameter.labels else 1
            named[name], used = values[used : used + size] if parameter.labels else values[used], used + size
        agent._set_parameters(named)
        agent._wake(memory, noise)
        return agent

    def _wake(self, memory: Memory | None, noise: Noise | None) -> None:
        if noise is not None:
            self.noise = noise
        for holder, held in self._held.items():
            held._wake(None if memory is None else memory[holder], noise)
        self._assigned = {}
        if memory is None:
            self.start()
            if taken := [name for name in self._assigned if name in (*_RESERVED, *self._held)]:
                raise PuzzleboxError(f"{self.name}: it has a self.{taken[0]} already. Give its memory another name.")
            memory = jax.tree.map(_as_array, {name: vars(self)[name] for name in self._assigned})
        own = {name: entry for name, entry in memory.items() if name not in self._held}
        vars(self).update(jax.tree.map(lambda array: array, own))  # new containers, in case it changes them
        vars(self).update(_remembered=own, _present=set(vars(self)), _assigned={})

    def finish(self) -> Memory:
        """The memory at the end of a step. Refuses a step that has put something where it would not be kept."""
        for name, read_since in self._assigned.items():
            lasting = name in self._present or hasattr(type(self), name)
            if name not in (*self._remembered, "probability", "_notes") and (lasting or not read_since):
                raise PuzzleboxError(
                    f"{self.name} assigns to self.{name}, which would be forgotten before the next step. Only what "
                    f"`start` sets is remembered ({', '.join(self._remembered) or 'nothing'}), so set it there."
                )
        for held in self._held.values():
            held.finish()
        return self.memory

    @property
    def memory(self) -> Memory:
        """What it carries to the next step."""
        return {
            name: jax.tree.map(lambda old, new, name=name: self._like(name, old, new), before, getattr(self, name))
            for name, before in self._remembered.items()
        } | {holder: held.memory for holder, held in self._held.items()}

    @property
    def notes(self) -> dict[str, Array]:
        """The latent variables that it has reported during this step."""
        return self._notes

    def undo_unless(self, keep: Array | bool, earlier: Memory) -> None:
        """Go back to an earlier memory where `keep` is false."""
        if keep is not True:
            self._recall(jax.tree.map(lambda new, old: jnp.where(keep, new, old), self.memory, earlier))

    def _recall(self, memory: Memory) -> None:
        vars(self).update({name: memory[name] for name in self._remembered})
        for holder, held in self._held.items():
            held._recall(memory[holder])

    def _like(self, name: str, old: Array, new: ArrayLike) -> Array:
        new = jnp.asarray(new)
        loses_fractions = jnp.issubdtype(new.dtype, jnp.floating) and not jnp.issubdtype(old.dtype, jnp.floating)
        if loses_fractions or new.shape not in (old.shape, ()):
            raise PuzzleboxError(
                f"{self.name}: `start` sets self.{name} to {old.dtype} of shape {old.shape}, but a step turns it into "
                f"{new.dtype} of shape {new.shape}. Start it with the type and shape that it will keep."
            )
        return jnp.broadcast_to(new, old.shape).astype(old.dtype)


def _as_array(value: ArrayLike) -> Array:
    # People write `self.total = 0` and go on to add fractions.
    array = jnp.asarray(float(value) if type(value) is int else value)
    return array.astype(array.dtype)

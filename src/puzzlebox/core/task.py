"""The world's side of a trial."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, TypeAlias

from jax import Array
from numpy.typing import ArrayLike

from puzzlebox.arrays import Columns, Integers
from puzzlebox.core.layout import Layout
from puzzlebox.core.noise import Noise

WorldState: TypeAlias = Any  # arrays, in whatever nesting of tuples and dictionaries a task likes

# A script's columns whose names begin so are for the model, and the others for the task.
FOR_MODEL = "shown:"
PREDICTORS = f"{FOR_MODEL} predictors"
ANSWERED = f"{FOR_MODEL} answered"  # where this is given, the misses are not the model's to make
# In continuous time: the row of the given columns that holds now, when that next changes, and to which.
SOURCE_ROW, CHANGES_AT, NEXT_SOURCE_ROW = (f"{FOR_MODEL} {name}" for name in ("row", "changes at", "next row"))


class Situation(NamedTuple):
    """What the learner faces before a choice. Leave out what never varies."""

    state: Array | None = None  # index into the layout's states
    available: Array | None = None  # a mask over the options
    columns: Mapping[str, Array] = MappingProxyType({})  # further columns, recorded and shown to the model
    forced: Array | None = None  # the index of the option that must be taken, or -1 for a free choice


class Outcome(NamedTuple):
    """What a choice brings."""

    reward: Array
    done: Array | bool = True  # whether the episode ends here
    forgone: Array | None = None  # every option's payoff, where the learner is shown them
    columns: Mapping[str, Array] = MappingProxyType({})  # shown after the choice; a vector becomes `<name>_<option>`
    feedback: Array | bool = True  # whether the learner is told the reward
    cut_off: Array | bool = False  # whether it is done only because time ran out, so that what lay ahead still counts
    reached: Situation | None = None  # where the choice led, if a cut-off puts the learner somewhere else
    win_rule: Array | None = None  # the default threshold of a win, and this context's own; found by state if None


class Script(NamedTuple):
    """Conditions that are given trial by trial, such as those of a real experiment. Run i has its own rows."""

    columns: Columns
    starts: Integers  # each run's first row, then the number of rows


@dataclass(frozen=True)
class World:
    """What tasks in trials and in continuous time share. Each is a frozen dataclass whose fields are its settings."""

    name: ClassVar[str]
    catalogued: ClassVar[bool] = False

    def __init_subclass__(cls, name: str = "") -> None:
        cls.name, cls.catalogued = name or cls.__name__, bool(name)

    @property
    def layout(self) -> Layout:
        """Its options and states."""
        raise NotImplementedError

    def typical_rewards(self) -> ArrayLike:
        """A representative sample of its rewards, from which a model's defaults take their scale."""
        return (0.0, 1.0)

    def start(self, noise: Noise) -> WorldState:
        """The state of the world at the start of a session."""
        return ()

    def prompted(self, world: WorldState, row: Mapping[str, Array]) -> WorldState:
        """The world with the next row of a `Script` in it, or with its run's conditions. Few tasks need this."""
        raise NotImplementedError

    def stop(self, trials: int | Integers) -> float | Integers:
        """The value of the clock at which a run ends."""
        return trials

    @property
    def clock_counts_steps(self) -> bool:
        """Whether the number of rows in a run is known beforehand."""
        return False


@dataclass(frozen=True)
class Task(World):
    """A world of discrete choices. It starts the next episode itself when one ends."""

    @property
    def continuing(self) -> bool:
        """Whether a session is one endless episode, whose length is then counted in steps."""
        return False

    @property
    def clock_counts_steps(self) -> bool:
        return self.continuing or not self.layout.multistep

    def situation(self, world: WorldState) -> Situation:
        """What the learner is shown."""
        return Situation()

    def step(self, world: WorldState, choice: Array, noise: Noise) -> tuple[WorldState, Outcome]:
        """Answer a choice, which is a mask of 0 and 1 over the options."""
        raise NotImplementedError

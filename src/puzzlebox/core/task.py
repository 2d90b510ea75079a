"""The world's side of a trial."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple

import numpy as np
from jax import Array
from numpy.typing import ArrayLike, NDArray

from puzzlebox.core.noise import Noise
from puzzlebox.core.setting import Layout


class Situation(NamedTuple):
    """What the learner faces before a choice. Leave out what never varies."""

    state: Array | None = None  # index into the layout's states
    available: Array | None = None  # a mask over the options
    columns: Mapping[str, Array] = MappingProxyType({})  # further columns, recorded and shown to the model


class Outcome(NamedTuple):
    """What a choice brings."""

    reward: Array
    done: Array | bool = True  # whether the episode ends here
    forgone: Array | None = None  # every option's payoff, where the learner is shown them
    columns: Mapping[str, Array] = MappingProxyType({})  # recorded only; one per option becomes `<name>_<option>`


class Script(NamedTuple):
    """Conditions that are given step by step, such as those of a real experiment. Run i has its own rows."""

    columns: dict[str, NDArray[Any]]  # with rows first
    starts: NDArray[np.int64]  # each run's first row, then the number of rows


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

    def start(self, noise: Noise) -> Any:
        """The state of the world at the start of a session: arrays, in any nesting of tuples and dictionaries."""
        return ()

    def prompted(self, world: Any, row: Mapping[str, Array]) -> Any:
        """The world with the next row of a `Script` in it. Only scripted tasks need this."""
        raise NotImplementedError

    def stop(self, trials: int) -> float:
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

    def situation(self, world: Any) -> Situation:
        """What the learner is shown."""
        return Situation()

    def step(self, world: Any, choice: Array, noise: Noise) -> tuple[Any, Outcome]:
        """Answer a choice, which is a mask of 0 and 1 over the options."""
        raise NotImplementedError

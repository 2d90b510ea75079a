"""The world's side of continuous time."""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from puzzlebox.arrays import Floats, Integers
from puzzlebox.core.noise import Noise
from puzzlebox.core.task import Outcome, World, WorldState
from puzzlebox.errors import PuzzleboxError

LONGEST_SESSION = 1e7


class Moment(NamedTuple):
    """Where the subject is at one instant."""

    time: Array  # seconds since the session began
    location: Array  # a mask of 0 and 1 over the options; all 0 while travelling
    arrival: Array  # when it came there
    responds: Array | bool = False


@dataclass(frozen=True)
class Chamber(World):
    """A world without trials. Time jumps from one event to the next, whether the subject's or the world's own."""

    duration: float = 3600.0  # of a session, in seconds
    travel_time: float = 0.0  # between any two options
    response_rate: float = 0.0  # per second, for models that do not time their own responses

    def __post_init__(self) -> None:
        if not 0 < self.duration <= LONGEST_SESSION:
            raise PuzzleboxError(f"duration must be above 0 and at most {LONGEST_SESSION:,.0f} s, not {self.duration}.")
        for name in ("travel_time", "response_rate"):
            if not 0 <= getattr(self, name) < jnp.inf:
                raise PuzzleboxError(f"{name} must be a finite number of at least 0, not {getattr(self, name)}.")

    def stop(self, trials: int | Integers) -> float:
        return self.duration

    def next_event(self, world: WorldState, now: Moment) -> Array:
        """The time at which it next pays or changes by itself, if the subject stays where it is and does nothing."""
        return jnp.asarray(jnp.inf)

    def step(self, world: WorldState, now: Moment, noise: Noise) -> tuple[WorldState, Outcome]:
        """Move on to this moment, which is never later than `next_event`. A reward of 0 is no event."""
        raise NotImplementedError

    def steady_payoffs(self, latencies: Floats) -> Floats:
        """Options x latencies: the mean reward per response at a steady pace. Only models that plan a pace ask."""
        raise PuzzleboxError(f"This model plans its pace, so the task {self.name} needs a method `steady_payoffs`.")

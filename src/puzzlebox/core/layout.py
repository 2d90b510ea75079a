"""The shape of an experiment: all that a model may know about it before it starts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """The options and states of an experiment, and what kind of trials it has."""

    options: tuple[str, ...]
    states: tuple[str, ...] = ("",)
    multistep: bool = False  # whether an episode can have more than one choice
    shows_forgone: bool = False

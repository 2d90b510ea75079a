"""The catalogue's learners in which the mechanisms of a kind of experiment are nested."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from puzzlebox.core import Agent
from puzzlebox.core.specification import Member
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.catalogue import model
from puzzlebox.models.parts.contexts import Centring
from puzzlebox.models.parts.stimulus import Stimulus, spelt_columns
from puzzlebox.models.responses.times import Diffusion, Race, most_on_offer
from puzzlebox.models.sequential.planners import Hybrid


class Hosts(NamedTuple):
    """Learners to add parts to."""

    full: list[type[Agent]]  # that embody most. Where there are several, the evidence decides
    simpler: list[type[Agent]]  # special cases of those, the simplest first, for when less is found


def hosts_for(data: Trials | Events) -> Hosts:
    """By the form of the data."""
    if isinstance(data, Events):
        return _named(["transition-rate"], ["constant-rate"])
    if data.ends_episode[data.teaches].all():
        return _named(["q-learning", *["q-learning+centring"] * Centring.worth_trying(data)], ["random"])
    if is_two_step(data):
        return _named(["hybrid(by_stage=True)"], ["random", "sarsa+eligibility-trace", "hybrid"])
    return _named(["sarsa+eligibility-trace"], ["random"])


def _named(*lists: list[str]) -> Hosts:
    return Hosts(*(list(map(model, names)) for names in lists))


def with_times(learner: type[Agent], data: Trials | Events) -> type[Agent]:
    """With the part that explains response times, for as many options as these data offer at once."""
    if not isinstance(data, Trials):
        raise PuzzleboxError("Response times belong to trials. Models of timed events explain their times already.")
    return learner if "rt" in learner.responses else model(learner, Diffusion if most_on_offer(data) <= 2 else Race)


def is_two_step(data: Trials | Events) -> bool:
    """Whether the data have the form of the two-step task."""
    if isinstance(data, Trials) and len(data.states) == 3 and len(data.options) in (2, 4, 6) and data.step.any():
        with suppress(PuzzleboxError):
            Hybrid.check_data(data)
            return True
    return False


def part_for_stimuli(columns: Sequence[str]) -> Member:
    """The part that gives these columns a pull."""
    return Member(Stimulus, (("columns", spelt_columns(columns)),) if tuple(columns) != Stimulus.columns else ())

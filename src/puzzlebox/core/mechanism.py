"""A claim about behaviour that a learner or a part embodies, declared so that it can be put to the test."""

from collections.abc import Callable
from dataclasses import dataclass

from puzzlebox.core.rewards import Rewards

LEARNING = "learning"  # the one that is tested by hiding the rewards, whatever parameters carry it


@dataclass(frozen=True)
class Mechanism:
    """Give a learner or a part one, or a tuple of them, as its class attribute `embodies`.

    Those of one name are tested together, unless they stand `apart`.
    """

    name: str
    parameter: str  # that switches it off
    meaning: str = ""  # in a few words that can follow "there is"
    absent: float | str | None = 0.0  # the value that does so, the parameter that it then equals, or None: its default
    size: str = ""  # how large it is, as arithmetic on the parameters. By default the parameter itself
    within: str = ""  # another mechanism, without which it means nothing
    confound: bool = False  # effects are allowed to act on it even where it is not shown
    rival: bool = False  # so pliable that, unless it is shown, it stands against the others only with even odds
    handicap: float = 0.0  # taken off its log evidence, where a near twin can trail it by that much and still be true
    among_rewards: bool = False  # its parameter is sought between the lowest and the highest reward
    narrows: tuple[str, float, float] | None = None  # a parameter's range, beyond which it would be another mechanism
    needs: Callable[[Rewards], bool] | None = None  # of the rewards, without which it is held absent
    apart: bool = False


Embodied = Mechanism | tuple[Mechanism, ...]

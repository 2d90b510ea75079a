"""What a model may know about an experiment before it starts."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Layout:
    """The shape of an experiment. Compiled code is shared by all experiments with the same layout."""

    options: tuple[str, ...]
    states: tuple[str, ...] = ("",)
    multistep: bool = False  # whether an episode can have more than one choice
    shows_forgone: bool = False


@dataclass(frozen=True)
class Rewards:
    """The size of an experiment's rewards. Default ranges and priors follow it, so that the unit does not matter."""

    scale: float = 1.0  # the mean absolute non-zero reward
    neutral: float = 0.0  # 0, or the mean reward where 0 lies outside the range of rewards
    lowest: float = 0.0
    highest: float = 1.0
    endless: bool = False  # whether a session is one long episode, whose undiscounted rewards have no finite sum

    @classmethod
    def of(cls, rewards: ArrayLike) -> "Rewards":
        """Measure a sample of rewards, in which NaN stands for no feedback."""
        seen = np.asarray(rewards, float).ravel()
        if np.isnan(seen.sum()):
            seen = seen[~np.isnan(seen)]
        if not (paid := np.count_nonzero(seen)):
            return cls()
        lowest, highest = float(seen.min()), float(seen.max())
        neutral = 0.0 if lowest <= 0 <= highest else float(seen.mean())
        return cls(float(np.abs(seen).sum() / paid), neutral, lowest, highest)

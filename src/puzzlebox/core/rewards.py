"""What the defaults take from an experiment's rewards. No single row can move any of it far."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from puzzlebox.data import Trials


@dataclass(frozen=True)
class Rewards:
    """The size of an experiment's rewards. Default ranges and priors follow it, so that the unit does not matter."""

    scale: float = 1.0  # the mean absolute non-zero reward
    neutral: float = 0.0  # 0, or the mean reward where 0 lies outside the usual range of rewards
    lowest: float = 0.0  # of that usual range
    highest: float = 1.0
    endless: bool = False  # whether a session is one long episode, whose undiscounted rewards have no finite sum

    @classmethod
    def of(cls, rewards: ArrayLike) -> "Rewards":
        """Measure a sample of rewards, in which NaN stands for no feedback."""
        seen = np.sort(np.asarray(rewards, float), axis=None)
        seen = seen[: np.searchsorted(seen, np.nan)]
        losses, gains = seen[: np.searchsorted(seen, 0)], seen[np.searchsorted(seen, 0, side="right") :]
        if not len(paid := np.concatenate([losses, gains])):
            return cls()
        lowest, highest = -_top(-seen[::-1]), _top(seen)
        paid = np.clip(paid, -(largest := 3 * max(-paid[len(paid) // 100], paid[-1 - len(paid) // 100])), largest)
        # Zero is a fair start where a twentieth of the rewards reach it, or where nearly all have the same size.
        reaching_zero = 1 - max(len(losses), len(gains)) / len(seen)
        of_one_size = np.mean(paid == paid[len(paid) // 2])
        fairness = max(np.interp(reaching_zero, (0.01, 0.05), (0, 1)), np.interp(of_one_size, (0.9, 0.95), (0, 1)))
        neutral = (1 - fairness) * paid.sum() / len(seen) + 0.0
        return cls(float(np.abs(paid).mean()), float(neutral), lowest, highest)


def _top(rising: NDArray[np.float64]) -> float:
    """The mean of the highest fiftieth, without its upper half."""
    band = rising[-1 - len(rising) // 50 : len(rising) - len(rising) // 100]
    return float(band[0] if band[0] == band[-1] else band.mean())


def avoiding_losses(rewards: NDArray[np.float64], *keys: NDArray[np.integer]) -> NDArray[np.bool_]:
    """For each row, whether its context brings losses or nothing, so that a reward of 0 is the good outcome there.

    Each key, such as the state, divides the contexts further. The narrowest context that has any gain or loss decides,
    and a stray gain among many losses does not.
    """
    avoiding, losses, gains = np.zeros(len(rewards), bool), rewards < 0, rewards > 0
    if not (losses.any() and (rewards == 0).any()):
        return avoiding
    group = np.zeros(len(rewards), np.int64)
    for key in (group, *keys):
        group = pd.factorize(group * (int(key.max()) + 1) + key)[0]
        size, lost, gained = (np.bincount(group, weights) for weights in (None, losses, gains))
        only_losses = (gained <= np.maximum(1, size // 50)) & (lost > 2 * gained)
        avoiding = np.where((lost + gained > 0)[group], only_losses[group], avoiding)
    return avoiding


def avoidance_trials(trials: Trials) -> NDArray[np.bool_]:
    """`avoiding_losses` for recorded trials, by state, stretch of memory and block."""
    outcomes = np.where(trials.ends_episode & trials.teaches, trials.reward, np.nan)
    if not (outcomes < 0).any():
        return np.zeros(len(trials), bool)
    memory = np.repeat(np.arange(len(trials.memory_starts) - 1), np.diff(trials.memory_starts))
    blocks = [pd.factorize(trials.table["block"])[0]] if "block" in trials.table else []
    return avoiding_losses(outcomes, trials.state, memory, *blocks)

"""What the defaults take from an experiment's rewards. No single row can move any of it far."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.data import Trials

_USUAL_SHARE = 0.1  # of outcomes, from which 0 is one of the usual ones
_JUST_BELOW_ZERO = -1e-200
_ENOUGH_ROWS = 50_000


@dataclass(frozen=True)
class Rewards:
    """The size of an experiment's rewards. Default ranges and priors follow it, so that the unit does not matter."""

    scale: float = 1.0  # the mean absolute non-zero reward, or less where they all lie close together
    neutral: float = 0.0  # 0, or the mean reward where 0 lies outside the usual range of rewards
    lowest: float = 0.0  # of that usual range
    highest: float = 1.0
    endless: bool = False  # whether a session is one long episode, whose undiscounted rewards have no finite sum
    steps: float = 200.0  # the median number between resets of memory, where that is known
    options: int = 2  # how many there are
    columns: tuple[tuple[str, "Rewards"], ...] = ()  # the same measures of columns that parameters are scaled to

    def or_column(self, name: str) -> "Rewards":
        """That column's measures, if one is named. In a simulation they are unknown, and so those of size 1."""
        return dict(self.columns).get(name, Rewards()) if name else self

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
        fairness = max(
            np.interp(reaching_zero, (0.01, 0.05), (0, 1)), np.interp(_of_one_size(paid), (0.9, 0.95), (0, 1))
        )
        mean, size = paid.sum() / len(seen), np.abs(paid).mean()
        # Between 100 and 101 points it is the difference that drives choice.
        scale = size**fairness * min(size, 6 * np.abs(paid - mean).mean()) ** (1 - fairness)
        return cls(float(scale), float((1 - fairness) * mean + 0.0), lowest, highest)


def _of_one_size(rising: Floats) -> float:
    return float(np.mean(rising == rising[len(rising) // 2]))


def _top(rising: Floats) -> float:
    """The mean of the highest fiftieth, without its upper half."""
    band = rising[-1 - len(rising) // 50 : len(rising) - len(rising) // 100]
    return float(band[0] if band[0] == band[-1] else band.mean())


def win_thresholds(outcomes: Floats, *keys: NDArray[np.integer]) -> Floats | None:
    """For each row, the reward above which it is a win in its own context. None if the neutral reward says the same.

    Each key, such as the state, divides the contexts further. NaN stands for no outcome.
    """
    seen = ~np.isnan(outcomes)
    if not seen.any() or not ((outcomes < 0).any() or _USUAL_SHARE * seen.sum() > (outcomes == 0).sum()):
        return None
    contexts = list(accumulate(keys, _divided, initial=np.zeros(len(outcomes), np.int64)))
    losing, thresholds = _without_gains(outcomes, contexts), np.zeros(len(outcomes))
    for rows, sign in ((losing, -1), (~losing, 1)):
        own = np.sort(outcomes[rows & seen])
        paid = own[own != 0]
        if not len(paid) or np.mean(sign * own <= 0) >= _USUAL_SHARE or _of_one_size(paid) >= 0.95:
            thresholds[rows] = 0.0 if sign > 0 else _JUST_BELOW_ZERO
        else:  # 0 is no usual outcome, so it is the mean that divides good from bad
            middle = Rewards.of(paid).neutral or paid.mean()
            level, apart = _levels(outcomes[rows], contexts[-1][rows], middle)
            thresholds[rows] = np.where(apart, level, middle)
    return thresholds if ((outcomes > thresholds) != (outcomes > Rewards.of(outcomes).neutral)).any() else None


def _divided(context: Integers, key: NDArray[np.integer]) -> Integers:
    return pd.factorize(context * (int(key.max()) + 1) + key)[0]


def _without_gains(outcomes: Floats, contexts: list[Integers]) -> Flags:
    """The rows whose context brings losses or nothing, by the narrowest that has any. A stray gain does not count.

    Where most contexts with losses also bring gains, one without is a subject's bad luck and no part of the design.
    """
    losing = np.zeros(len(outcomes), bool)
    for context in contexts:
        size, lost, gained = (np.bincount(context, weights) for weights in (None, outcomes < 0, outcomes > 0))
        only_losses = (gained <= np.maximum(1, size // 50)) & (lost > 2 * gained)
        mixed = ~only_losses & (lost > np.maximum(1, size // 50))
        if 2 * size[only_losses].sum() >= size[mixed].sum():
            losing = np.where((lost + gained > 0)[context], only_losses[context], losing)
    return losing


def _levels(outcomes: Floats, context: Integers, middle: float) -> tuple[Floats, Flags]:
    """The mean of each row's context, and whether all its outcomes lie far to one side of `middle`."""
    each = pd.Series(outcomes).groupby(context).agg(["mean", "std", "min", "max", "count"]).reindex(context)
    beside = (each["min"] > middle) | (each["max"] < middle)
    far = (each["std"] > 0) & (each["count"] >= 10) & ((each["mean"] - middle).abs() > 3 * each["std"])
    return each["mean"].to_numpy(), (beside & far).to_numpy()


def _contexts_of(trials: Trials) -> tuple[Floats, list[NDArray[np.integer]]]:
    """The outcomes, and what divides them: the state, the stretch of memory and the block."""
    memory = np.repeat(np.arange(len(trials.memory_starts) - 1), np.diff(trials.memory_starts))
    blocks = [pd.factorize(trials.table["block"])[0]] if "block" in trials.table else []
    return np.where(trials.ends_episode & trials.teaches, trials.reward, np.nan), [trials.state, memory, *blocks]


def win_rules(trials: Trials) -> Floats | None:
    """For each row, the default threshold of a win and then its context's own, if those ever disagree."""
    outcomes, keys = _contexts_of(trials)
    if (own := win_thresholds(outcomes, *keys)) is None:
        return None
    default = Rewards.of(outcomes).neutral if trials.ends_episode.all() else 0.0
    return np.column_stack([np.full(len(own), default), own])


def at_several_levels(trials: Trials) -> bool:
    """Whether many states or sessions pay far above or below the neutral reward, so that no one start suits all."""
    between = (trials.reward > np.fmin.reduce(trials.reward)) & (trials.reward < np.fmax.reduce(trials.reward))
    if trials.step.any() or not between.any():
        return False
    outcomes, (state, memory, *_) = _contexts_of(trials)
    rows = memory % -(-len(trials) // _ENOUGH_ROWS) == 0
    context = _divided(memory[rows].astype(np.int64), state[rows])
    return bool(_levels(outcomes[rows], context, Rewards.of(outcomes[rows]).neutral)[1].mean() > 0.2)

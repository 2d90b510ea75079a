"""Tests of whether recorded rewards agree with what a schedule expects of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from puzzlebox.arrays import Column, Flags, Floats, Integers
from puzzlebox.data import Trials
from puzzlebox.data.trials import run_starts

# In standard deviations of a reward: 0.05 in a probability of one half. Large data reveal smaller flaws in any rig.
TOLERATED_GAP = 0.1
_FEWEST_IN_GROUP = 10
_RECENT = 8


@dataclass(frozen=True, eq=False)
class Past:
    """What came before each choice. The trials have one step each and no misses."""

    trials: Trials

    @cached_property
    def stretch(self) -> Integers:
        """Each row's stretch between resets of memory or ends of sessions."""
        starts = np.union1d(self.trials.memory_starts, self.trials.session_starts)
        return np.repeat(np.arange(len(starts) - 1), np.diff(starts))

    @cached_property
    def opening(self) -> Integers:
        """The first row of each row's stretch."""
        return np.flatnonzero(run_starts([self.stretch]))[self.stretch]

    @cached_property
    def chosen(self) -> Flags:
        """Rows x options: which was chosen."""
        return self.trials.choice[:, None] == np.arange(len(self.trials.options))

    @cached_property
    def cell(self) -> Integers:
        """A number for each row's state and choice."""
        return self.trials.state.astype(np.int64) * len(self.trials.options) + self.trials.choice

    @cached_property
    def left_since(self) -> Integers:
        """The row after the chosen option was last chosen, or else the first of the stretch."""
        rows = np.arange(len(self.cell))
        earlier = pd.Series(rows).groupby(self.trials.choice).shift(fill_value=-1).to_numpy()
        return np.maximum(earlier + 1, self.opening)

    def own(self, by_option: Column) -> Column:
        """The chosen option's entry on each row."""
        return by_option[np.arange(len(by_option)), self.trials.choice]

    def recent(self, values: Column, trials: int) -> Floats:
        """For each row, the sum of some values over the trials just before it."""
        before = np.cumsum(values, axis=0) - values
        return before - before[np.maximum(np.arange(len(values)) - trials, self.opening)]

    def groupings(self, surprise: Floats) -> dict[str, Integers]:
        """Ways to sort the choices by what was known before their reward, each with words to follow "depends on"."""
        rows, kinds = np.arange(len(self.cell)), self.cell.max() + 1
        signs = pd.Series(np.sign(np.nan_to_num(surprise))).groupby(self.stretch * kinds + self.cell)
        lately = sum(signs.shift(lag, fill_value=0).to_numpy() for lag in (1, 2, 3))
        return {
            "the option": 0 * rows,
            "how long the option had been left": np.searchsorted([1, 3, 8], rows - self.left_since, side="right"),
            "how often the option had been chosen lately": self.own(self.recent(self.chosen, _RECENT)) // 3,
            "the option's last rewards": np.sign(lately).astype(np.int64) + 1,
            "the time in the session": 3 * (rows - self.opening) // np.bincount(self.stretch)[self.stretch],
            "the subject": np.searchsorted(self.trials.subject_starts, rows, side="right"),
            "the session or block": self.stretch,
        }


def disagreement(past: Past, surprise: Floats, variance: Floats, level: float, **further: Integers) -> str:
    """What the rewards' departures from their expectations depend on, beyond chance and `TOLERATED_GAP`, if anything.

    If the schedule is right, the departures average 0 in any group of trials that was picked before they happened.
    """
    from scipy.special import chdtrc

    known = ~np.isnan(surprise)
    certain = known & (variance <= 0)
    if (surprise[certain] != 0).sum() > 0.02 * max(certain.sum(), _FEWEST_IN_GROUP):
        return "a payoff that should be certain is not always paid"
    used, worst, found = known & ~certain, TOLERATED_GAP, ""
    groupings = {name.replace("_", " "): group for name, group in further.items()} | past.groupings(surprise)
    for name, grouping in groupings.items() if used.any() else ():
        group = pd.factorize((grouping * (past.cell.max() + 1) + past.cell)[used])[0]
        count, total, spread = (np.bincount(group, weights) for weights in (None, surprise[used], variance[used]))
        if not (large := count >= _FEWEST_IN_GROUP).any():
            continue
        chi_squared = (total**2 / spread)[large].sum()
        gap = np.sqrt(max(chi_squared - large.sum(), 0) / count[large].sum())
        if gap > worst and chdtrc(large.sum(), chi_squared) < level / len(groupings):
            worst, found = gap, f"what a choice pays also depends on {name}"
    return found


def follows_choices(past: Past, by_option: Floats) -> bool:
    """Whether the options' payoffs or probabilities move with the subject's choices, given their own past.

    Subjects seek what is about to pay, which leaves a small positive relation where choices cause nothing.
    """
    later = np.flatnonzero(np.arange(len(by_option)) > past.opening)
    values = np.nan_to_num(by_option)
    for option in range(values.shape[1]) if len(later) > 2 * _FEWEST_IN_GROUP else ():
        own, chosen = values[:, option], past.chosen[:, option].astype(float)
        windows = [(past.recent(own, n), past.recent(np.ones(len(own)), n)) for n in (1, 4, 16, 64)]
        controls = np.column_stack([np.ones(len(later)), *(total[later] / count[later] for total, count in windows)])
        targets = np.column_stack([own, past.recent(chosen, 1), past.recent(chosen, _RECENT)])[later]
        left = targets - controls @ np.linalg.lstsq(controls, targets, rcond=None)[0]
        sizes = np.sqrt((left**2).sum(axis=0))
        if sizes[0] > 1e-6 * np.abs(own).max():
            correlations = left[:, 0] @ left[:, 1:] / (sizes[0] * np.maximum(sizes[1:], 1e-6))
            chance = 4 / np.sqrt(len(later))
            if correlations.min() < -max(TOLERATED_GAP, chance) or correlations.max() > max(2 * TOLERATED_GAP, chance):
                return True
    return False

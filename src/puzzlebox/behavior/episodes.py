"""Trials arranged for counting: one row per episode, with each state's trials side by side."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.arrays import Column, Flags, Floats, Integers, Numbers
from puzzlebox.behavior.common import changes, means, numbering, ratio, require
from puzzlebox.behavior.conditions import Conditions, best_option, conditions_of, programmed
from puzzlebox.data.trials import Trials


@dataclass(frozen=True, eq=False)
class Choices:
    """The first choice and the total reward of each episode.

    A *history* is the episodes that begin in one state, within one session and between resets of memory. Its rows are
    consecutive, so the trial `k` back is `k` rows up wherever `depth >= k`. A miss keeps its place, as a choice of -1.
    """

    table: pd.DataFrame
    options: tuple[str, ...]
    states: tuple[str, ...]
    subjects: pd.Index
    row: Integers  # position of the episode's first step in `table`
    subject: Integers
    history: Integers
    state: NDArray[np.int32]
    choice: NDArray[np.int32]
    reward: Floats  # NaN without feedback, and on a miss
    free: Flags  # counts as a choice: scored, and with something to choose between
    steps: Integers
    second_state: NDArray[np.int32] | None  # -1 where there was none; None if no episode has a second step
    available: Flags | None
    forgone: Floats | None

    def __len__(self) -> int:
        return len(self.row)

    @cached_property
    def history_starts(self) -> Integers:
        return np.flatnonzero(changes(self.history))

    @cached_property
    def subject_starts(self) -> Integers:
        return np.flatnonzero(changes(self.subject))

    @cached_property
    def depth(self) -> Integers:
        """How many trials of the same history came before."""
        return np.arange(len(self)) - self.history_starts[self.history]

    @cached_property
    def thirds(self) -> tuple[Flags, Flags]:
        """Which rows are in the first third of their history, and which in the last."""
        length = np.diff(self.history_starts, append=len(self))[self.history]
        return 3 * self.depth < length, 3 * (self.depth + 1) > 2 * length

    @cached_property
    def first_states(self) -> Integers:
        """The states in which a counted choice was made."""
        return np.flatnonzero(np.bincount(self.state[self.free], minlength=1))

    @cached_property
    def outcomes(self) -> tuple[Flags, Flags]:
        """Wins and losses, by `WIN_RULE`."""
        starts, seen = self.history_starts, ~np.isnan(self.reward)
        low, high = (self._usual_extreme(sign) for sign in (-1, 1))
        mean = ratio(np.add.reduceat(np.where(seen, self.reward, 0), starts), np.add.reduceat(seen, starts))
        # A history whose rewards never vary is judged against the others in its state.
        state, varies = self.state[starts].astype(np.int64), low < high
        lowest, highest = np.full((2, len(self.states)), np.nan)
        np.fmin.at(lowest, state, low)
        np.fmax.at(highest, state, high)
        everyones = np.stack([lowest, highest, means(state, mean, len(self.states))])[:, state]
        low, high, mean = np.where(varies, [low, high, mean], everyones)
        middle = np.where(((low > 0) | (high < 0)) & (low < high), mean, 0.0)
        win = (self.reward > middle[self.history]) | ((self.reward == 0) & (low < 0)[self.history])
        return win, ~win & ~np.isnan(self.reward)

    def _usual_extreme(self, sign: int) -> Floats:
        """Each history's lowest or highest reward. One that is alone among 50 or more in reaching 0 is passed over."""
        starts, signed = self.history_starts, sign * self.reward
        top = np.fmax.reduceat(signed, starts)
        size = np.diff(starts, append=len(self))
        alone = (np.add.reduceat(signed >= 0, starts) == 1) | (np.add.reduceat(signed > 0, starts) == 1)
        if not (alone := alone & (size >= 50)).any():
            return sign * top
        rest = np.where(signed == top[self.history], np.nan, signed)
        second, least = np.fmax.reduceat(rest, starts), np.fmin.reduceat(signed, starts)
        return sign * np.where(alone & (second > least), second, top)

    @cached_property
    def schedule(self) -> Floats | None:
        """Each option's programmed probability or mean payoff, where the table has them."""
        values = programmed(self.table, self.options, ("p", "mean")) if self.second_state is None else None
        return values if values is None or len(self.states) == 1 else values[self.row]

    @cached_property
    def best(self) -> Integers | None:
        """The best of the options on offer, by the schedule; -1 where that is tied or unknown."""
        if self.schedule is None:
            return None
        return best_option(
            self.schedule if self.available is None else np.where(self.available, self.schedule, -np.inf)
        )

    @cached_property
    def conditions(self) -> Conditions:
        return conditions_of(self.table, self.row, changes(self.history), self.schedule)

    def repeats(self, lag: int) -> tuple[Flags, Flags]:
        """On which rows the choice `lag` trials back could have been freely repeated, and on which it was."""
        earlier = back(self.choice, lag)
        could = self.free & (self.depth >= lag) & (earlier >= 0)
        if self.available is not None:
            could &= self.available[np.arange(len(self)), earlier]
        return could, could & (earlier == self.choice)

    def count(self, values: Numbers) -> Column:
        """The total for each subject."""
        return np.add.reduceat(values, self.subject_starts, dtype=np.int32 if values.dtype == bool else None)

    def rate(self, happened: Flags, among: Flags) -> Floats:
        """For each subject, how often something happened among the given rows."""
        return ratio(self.count(happened & among), self.count(among))

    def labels(self, rows: Integers) -> pd.DataFrame:
        """The keys of the given rows: subject and session, and block and state where the table has them."""
        keys = self.table[[name for name in ("subject", "session", "block") if name in self.table]]
        labels = keys.iloc[self.row[rows]].reset_index(drop=True)
        return labels.assign(state=np.take(self.states, self.state[rows])) if len(self.first_states) > 1 else labels


WIN_RULE = (
    "A win is a reward above zero; in a session with losses, zero is a win too; and in one whose rewards all have the "
    "same sign, a win is one above their mean. Each state is judged separately."
)

_arranged: WeakKeyDictionary[Trials, Choices] = WeakKeyDictionary()


def back(values: Column, lag: int) -> Column:
    """The value `lag` rows up. It wraps round, so it means something only where `depth >= lag`."""
    return np.roll(values, lag, axis=0)


def choices_of(trials: Trials) -> Choices:
    """The trials arranged for counting, which is done once however many summaries ask."""
    require(isinstance(trials, Trials), "this summary needs trials, as `pb.read` gives for a table of choices")
    trials.require_unedited()
    if trials not in _arranged:
        _arranged[trials] = _arrange(trials)
    return _arranged[trials]


def _arrange(trials: Trials) -> Choices:
    opens = np.zeros(len(trials), bool)
    opens[trials.session_starts[:-1]] = opens[trials.memory_starts[:-1]] = True
    row = np.flatnonzero(opens | (trials.step == 0))
    steps, stretch = np.diff(row, append=len(trials)), numbering(opens[row])
    reward, second_state = trials.reward, None
    if len(row) < len(trials):
        seen = np.logical_or.reduceat(~np.isnan(reward), row)
        reward = np.where(seen, np.add.reduceat(np.nan_to_num(reward), row), np.nan)
        second_state = np.where(steps > 1, trials.state[np.minimum(row + 1, len(trials) - 1)], -1)

    state = trials.state[row]
    if second_state is not None and len(known := np.unique(state[trials.teaches[row]])) == 1:
        state = np.full_like(state, known[0])  # a miss may have left it unknown
    order = np.lexsort((state, stretch)) if state.min() < state.max() else slice(None)
    row, state = row[order], state[order]
    made = trials.teaches[row]
    choice, free = np.where(made, trials.choice[row], -1), trials.scored[row]

    # Options that belong to later steps only are no part of the first choice.
    kept = np.unique(choice[made]) if second_state is not None else np.arange(len(trials.options))
    if len(kept) < 2 or len(kept) == len(trials.options):
        kept = np.arange(len(trials.options))
    else:
        choice = np.where(made, np.searchsorted(kept, choice), -1).astype(np.int32)
    available = None if trials.available is None else trials.available[row][:, kept]
    return Choices(
        table=trials.table,
        options=tuple(trials.options[index] for index in kept),
        states=trials.states,
        subjects=pd.Index(trials.table["subject"].iloc[trials.subject_starts[:-1]], name="subject"),
        row=row,
        subject=np.repeat(np.arange(len(trials.subject_starts) - 1), np.diff(trials.subject_starts))[row],
        history=numbering(changes(stretch) | changes(state)),
        state=state,
        choice=choice,
        reward=np.where(made, reward[order], np.nan),
        free=free if available is None else free & (available.sum(axis=1) > 1),
        steps=steps[order],
        second_state=None if second_state is None else second_state[order],
        available=available,
        forgone=None if trials.forgone is None else trials.forgone[row][:, kept],
    )

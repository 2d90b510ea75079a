"""A checked table of choices, in the order in which they were made."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from puzzlebox.data.cells import listed
from puzzlebox.data.checked import Checked
from puzzlebox.errors import DataError

ResetOn = Literal["block", "session", "subject"]


@dataclass(frozen=True, eq=False, repr=False)
class Trials(Checked):
    """One row per choice, sorted by subject, session, block, trial and step. Made by `pb.read`.

    `table` has every input row, with roles under their standard names and other columns carried along. It always has
    `subject`, `session`, `trial`, `choice` and `reward`. The arrays code the same rows for the engine.
    """

    roles = r"^(subject|session|block|trial|step|state|choice|reward|forced|scored|available|reward_.+)$"

    options: tuple[str, ...]
    states: tuple[str, ...]  # a single unnamed state, ("",), where the table has none
    reset_on: ResetOn
    choice: NDArray[np.int32]  # index into `options`; -1 on a miss
    reward: NDArray[np.float64]  # NaN where there was no feedback
    state: NDArray[np.int32]  # index into `states`; 0 where a miss left it unknown
    step: NDArray[np.int32]  # position within the episode, from 0
    ends_episode: NDArray[np.bool_]
    teaches: NDArray[np.bool_]  # false throughout an episode with a miss
    scored: NDArray[np.bool_]  # adds likelihood: teaches, and is neither forced nor unscored
    available: NDArray[np.bool_] | None  # rows x options; None where all are always offered
    forgone: NDArray[np.float64] | None  # rows x options, NaN where unseen; None without `reward_<option>` columns
    subject_starts: NDArray[np.int64]  # each subject's first row, then the number of rows
    session_starts: NDArray[np.int64]  # likewise for sessions
    memory_starts: NDArray[np.int64]  # likewise for the stretches between resets of memory
    notes: tuple[str, ...] = ()  # what was assumed in reading

    def __repr__(self) -> str:
        return self.summary()

    def _rereading(self) -> str:
        return f"pb.read(data.table, reset_on={self.reset_on!r})"

    def summary(self) -> str:
        """What was read and what was assumed, in a few lines."""
        led = (self.step > 0) & (self.available.sum(axis=1) == 1) if self.available is not None else self.step < 0
        counts = np.bincount(self.choice[~led] + 1, minlength=len(self.options) + 1)
        options = (f"{name} ({count:,})" for name, count in zip(self.options, counts[1:], strict=True))
        rewards = self.reward[self.teaches & ~np.isnan(self.reward)]
        sizes = [
            _count(len(self.subject_starts) - 1, "subject"),
            _count(len(self.session_starts) - 1, "session"),
            _count(self.ends_episode.sum(), "trial") + (f" in {len(self):,} steps" if self.step.any() else ""),
        ]
        asides = {
            "Forced or unscored": (self.teaches & ~self.scored).sum(),
            "Without feedback": self.teaches.sum() - len(rewards),
        }
        lines = [
            f"Read {', '.join(sizes)}.",
            f"Options: {listed(options)}. Misses: {(self.ends_episode & ~self.teaches).sum():,}."
            + "".join(f" {name}: {count:,}." for name, count in asides.items() if count),
            f"States: {listed(self.states)}." if self.states != ("",) else "",
            f"Rewards run from {rewards.min():g} to {rewards.max():g}." if len(rewards) else "",
            "The reward_<option> columns are taken as payoffs that the subject saw."
            if self.forgone is not None
            else "",
            f"Memory resets with each {self.reset_on}.",
            *self.notes,
        ]
        return "\n".join(filter(None, lines))

    def select(self, rows: ArrayLike) -> "Trials":
        """The rows where a mask is true, with the same options and states. Episodes are kept or dropped whole."""
        self.require_unedited()
        mask = np.asarray(self._aligned(rows) if isinstance(rows, pd.Series) else rows)
        if mask.dtype != bool or mask.shape != (len(self),) or not mask.any():
            raise DataError(f"Select with {len(self):,} booleans, one for each row, of which at least one is true.")
        if (mask != np.roll(mask, 1))[self.step > 0].any():
            raise DataError("The selection splits a trial. Keep or drop all the steps of a trial together.")
        kept = np.flatnonzero(mask)
        changes: dict[str, Any] = {"table": self.table.take(kept), "position": self.position.take(kept)}
        for name, value in vars(self).items():
            if name.endswith("_starts"):
                changes[name] = np.unique(np.searchsorted(kept, value))
            elif isinstance(value, np.ndarray):
                changes[name] = value[kept]
        return replace(self, **changes)

    def _aligned(self, rows: pd.Series) -> pd.Series:
        """A Series made from the input is in the input's order, and this table is sorted."""
        index = self.table.index
        if rows.index.is_(index) or (rows.index.equals(index) and self.position.is_monotonic_increasing):
            return rows
        if rows.index.is_unique and index.isin(rows.index).all():
            return rows.reindex(index)
        if rows.index.equals(self.in_input_order(self.table).index):
            return rows.iloc[self.position.argsort().argsort()]
        raise DataError("The index of the selection is neither that of `trials.table` nor that of the input.")

    def fingerprint(self) -> str:
        """A hash of the choices, rewards and structure. Row order, file format and carried columns leave it alone."""
        units = self.table[["subject", "session"]].iloc[self.session_starts[:-1]].astype("str").to_numpy().tolist()
        digest = hashlib.sha256(repr((self.options, self.states, units)).encode())
        for name, value in sorted(vars(self).items()):
            if isinstance(value, np.ndarray):
                digest.update(name.encode() + np.nan_to_num(value + 0.0, nan=np.inf).astype("<f8").tobytes())
        return digest.hexdigest()


def run_starts(keys: Sequence[NDArray[Any]]) -> NDArray[np.bool_]:
    """The rows at which any key differs from the row before, and the first row."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def boundaries(starts: NDArray[np.bool_]) -> NDArray[np.int64]:
    """The positions of the marked rows, then the number of rows."""
    return np.append(np.flatnonzero(starts), len(starts))


def _count(number: int | np.integer[Any], noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"

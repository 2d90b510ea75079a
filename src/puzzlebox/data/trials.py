"""A checked table of choices, in the order in which they were made."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

ResetOn = Literal["block", "session", "subject"]


@dataclass(frozen=True, eq=False, repr=False)
class Trials:
    """One row per choice, sorted by subject, session, block, trial and step. Made by `pb.read`.

    `table` has every input row, with roles under their standard names and other columns carried along. It always has
    `subject`, `session`, `trial`, `choice` and `reward`. Its index is each row's position in the input, so
    `sort_index` restores the input's order. The arrays code the same rows for the engine.
    """

    table: pd.DataFrame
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

    def __len__(self) -> int:
        return len(self.table)

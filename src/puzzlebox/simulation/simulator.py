"""A model in a task, as tables."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from puzzlebox.arrays import Columns, Floats
from puzzlebox.core import Agent, Model, Rewards, Script, Task, World
from puzzlebox.core.rewards import win_thresholds
from puzzlebox.core.space import Space
from puzzlebox.data.cleaning.choices import order_column
from puzzlebox.engine.pairing import Notes
from puzzlebox.engine.rollout import Player, Rollout, Seed
from puzzlebox.errors import PuzzleboxError
from puzzlebox.simulation.wrappers import WithWinRules

_ENOUGH_ROWS = 100_000


def space_in(model: type[Agent], task: World) -> Space:
    """A model's default parameters in a task."""
    if issubclass(model, Model) != isinstance(task, Task):
        kinds = ("in trials", "in continuous time")[:: 1 if isinstance(task, Task) else -1]
        raise PuzzleboxError(f"The task {task.name} runs {kinds[0]}, but the model {model.name} {kinds[1]}.")
    endless = isinstance(task, Task) and task.continuing
    return Space.of(model, task.layout, replace(Rewards.of(task.typical_rewards()), endless=endless))


@dataclass(eq=False)
class Simulator:
    """Runs a model in a task any number of times. A model that counts wins is told what a fit would tell it."""

    model: type[Agent]
    task: World
    notes: Notes = False
    _player: Player | None = field(default=None, init=False)

    def rollout(
        self, values: Floats, trials: int, seed: Seed, script: Script | None = None, conditions: Columns | None = None
    ) -> Rollout:
        """See `Player.rollout`. The first finds what counts as a win in each state."""
        if self._player is None:
            self._player = Player(self.model, self.task, self.notes)
            result = self._player.rollout(values, trials, seed, script, conditions)
            if not (isinstance(self.task, Task) and (rules := _win_rules(result.rows, self.task))):
                return result
            try:
                Player(self.model, WithWinRules(self.task, None)).pairing(
                    values.shape[1], conditions or {}, script.columns if script else {}
                )
            except TypeError:  # so the model does ask
                self._player = Player(self.model, WithWinRules(self.task, rules), self.notes)
            else:
                return result
        return self._player.rollout(values, trials, seed, script, conditions)

    def table(self, result: Rollout, sessions: int = 1) -> pd.DataFrame:
        """A rollout as a table, in which each subject has `sessions` consecutive runs."""
        columns, starts = self.model.tabulate(self.task, dict(result.rows), result.starts)
        subject, session = np.divmod(np.arange(len(starts) - 1, dtype=np.int32), sessions)
        keys = {"subject": np.repeat(subject + 1, np.diff(starts)), "session": np.repeat(session + 1, np.diff(starts))}
        # The first option is the reference of a bias, and a file would not say which that is.
        layout, same = self.task.layout, np.zeros(starts[-1], np.int8)
        orders = order_column("choice", layout.options) | (
            {} if layout.multistep else order_column("state", layout.states)
        )
        columns |= {name: pd.Categorical.from_codes(same, [text], validate=False) for name, text in orders.items()}
        return pd.DataFrame(keys | columns, copy=False)


def _win_rules(rows: Columns, task: Task) -> tuple[tuple[float, float], ...]:
    ends = np.flatnonzero(rows["done"][:_ENOUGH_ROWS]) if "done" in rows else slice(_ENOUGH_ROWS)
    outcomes, every = rows["reward"][ends], np.arange(len(task.layout.states))
    states = rows["state"][ends] if "state" in rows else np.zeros(len(outcomes), int)
    # Each state gets a row without an outcome, to read its answer from.
    if (own := win_thresholds(np.append(outcomes, every * np.nan), np.append(states, every))) is None:
        return ()
    default = Rewards.of(task.typical_rewards()).neutral
    return tuple((default, threshold) for threshold in own[len(outcomes) :].tolist())

"""The recorded trials with new choices and rewards, in the schedule that the table reveals."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from puzzlebox.arrays import Columns, Flags, Floats
from puzzlebox.core import Agent, Layout, Model, Noise, Outcome, Script, Situation, Task
from puzzlebox.core.agent import Row
from puzzlebox.core.record import further_columns, numbers_for, spelling_of
from puzzlebox.core.rewards import win_rules
from puzzlebox.core.task import ANSWERED, PREDICTORS
from puzzlebox.core.trial_tables import require_choices, response_in
from puzzlebox.data import Events, Trials
from puzzlebox.effects.shifting import Shifting
from puzzlebox.engine.rollout import Player, Seed
from puzzlebox.errors import PuzzleboxError
from puzzlebox.simulation.consequences import donors, outcome_columns, read_before_choice
from puzzlebox.simulation.design import Design
from puzzlebox.simulation.payoffs import Payoffs, UnknownScheduleError, payoffs_of


class _Waiting(NamedTuple):
    """What each option holds: its payoff, and the columns that come with that."""

    payoffs: Array
    columns: dict[str, Array]


@dataclass(frozen=True)
class _Rig(Task):
    """A world that is told each trial's conditions, and itself remembers only which baits are waiting."""

    recorded: Layout
    baited: tuple[int, ...]
    outcomes: tuple[tuple[str, tuple[int, ...]], ...]  # the name and shape of each column that comes with a payoff

    @property
    def layout(self) -> Layout:
        return self.recorded

    def start(self, noise: Noise) -> _Waiting:
        count = len(self.layout.options)
        return _Waiting(jnp.full(count, -jnp.inf), {name: jnp.zeros((*shape, count)) for name, shape in self.outcomes})

    def prompted(self, world: _Waiting, row: Row) -> tuple[_Waiting, Row]:
        return world, row

    def situation(self, world: _Waiting | tuple[_Waiting, Row]) -> Situation:
        if isinstance(world, _Waiting):  # between trials
            return Situation()
        row = world[1]
        shown = {name.removeprefix("column:"): column for name, column in row.items() if name.startswith("column:")}
        return Situation(row.get("state"), row.get("available"), shown, row.get("forced"))

    def step(self, world: tuple[_Waiting, Row], choice: Array, noise: Noise) -> tuple[_Waiting, Outcome]:
        waiting, row = world
        kept = ~row["opens"] & (waiting.payoffs > row["payoffs"])
        payoffs = jnp.where(kept, waiting.payoffs, row["payoffs"])
        held = {name: jnp.where(kept, column, row[f"outcome:{name}"]) for name, column in waiting.columns.items()}
        outcome = Outcome(
            (choice * payoffs).sum(),
            forgone=jnp.where(row["shown"], payoffs, jnp.nan) if "shown" in row else None,
            columns={name: jnp.where(choice > 0, column, 0.0).sum(axis=-1) for name, column in held.items()},
            feedback=row.get("feedback", True),
            win_rule=row.get("win_rule"),
        )
        stays = np.isin(np.arange(len(choice)), self.baited) & (choice == 0)
        return _Waiting(jnp.where(stays, payoffs, -jnp.inf), held), outcome


class _Cast(NamedTuple):
    """A model in the rig, with the recorded columns that it is shown and those that its own outcomes bring."""

    player: Player
    shown: Columns
    outcomes: Columns


@dataclass(frozen=True, eq=False)
class RecordedSchedule(Design):
    """Misses, and the columns that do not follow from the choices, stay as they were."""

    data: Trials
    made: Trials  # without the misses
    payoffs: Payoffs
    _casts: dict[type[Agent], _Cast] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, data: Trials | Events) -> Self:
        """Raises `UnknownScheduleError` where the data do not say what other choices would have earned."""
        if isinstance(data, Events) or not data.ends_episode[data.teaches].all():
            kind = "Timed events" if isinstance(data, Events) else "Trials of several steps"
            raise UnknownScheduleError(
                f"The schedule is unknown, so a model cannot be run freely in it. {kind} do not say what other choices "
                "would have led to. Name the task with --task."
            )
        payoffs = payoffs_of(made := data.select(data.teaches))
        return cls(data, payoffs.sentence, made, payoffs)

    def select(self, rows: Flags) -> Self:
        kept = np.asarray(rows)[self.data.teaches]
        payoffs = replace(self.payoffs, draw=lambda generator: self.payoffs.draw(generator)[kept])
        return replace(self, data=self.data.select(rows), made=self.made.select(kept), payoffs=payoffs)

    def _cast(self, model: type[Agent], entries: int) -> _Cast:
        if not issubclass(model, Model):
            raise PuzzleboxError(f"{model.name} runs in continuous time, but these data are trials.")
        if model not in self._casts:
            made = self.made
            layout = Layout(made.options, made.states, False, made.forgone is not None)
            shown = further_columns(made.table, model.columns, made.options, made.teaches)
            names = shown and outcome_columns(model, made, shown, read_before_choice(model, layout, entries, shown))
            outcomes = {name: shown.pop(f"column:{name}") for name in names}
            shown |= (
                {PREDICTORS: model.design(self.data.table)[self.data.teaches]} if issubclass(model, Shifting) else {}
            )
            rig = _Rig(layout, self.payoffs.baited, tuple((name, each.shape[1:]) for name, each in outcomes.items()))
            self._casts[model] = _Cast(Player(model, rig), shown, outcomes)
        return self._casts[model]

    def _run(self, model: type[Agent], values: Floats, seed: Seed) -> Trials:
        data, made, generator = self.data, self.made, np.random.default_rng(seed)
        player, shown, outcomes = self._cast(model, values.shape[1])
        script = self._conditions | shown | {"payoffs": self.payoffs.draw(generator)}
        if outcomes:
            like = donors(made, script["payoffs"], generator, model.name)
            script |= {f"outcome:{name}": np.moveaxis(column[like], 1, -1) for name, column in outcomes.items()}
        first_rows = np.flatnonzero(data.teaches)[made.memory_starts[:-1]]
        own = values[np.searchsorted(data.memory_starts, first_rows, side="right") - 1]
        result = player.rollout(own, 0, seed, Script(script, made.memory_starts))
        require_choices(model.name, result.rows["choice"])
        return self._with(result.rows, model, list(outcomes))

    def _with(self, rows: Columns, model: type[Agent], outcomes: list[str]) -> Trials:
        """The data with these responses and outcomes on the rows that were no misses."""
        data, table = self.data, self.data.table

        def spliced(recorded: Floats, simulated: Floats) -> Floats:
            column = recorded.copy()
            column[data.teaches] = simulated
            return column

        choice, reward = spliced(data.choice, rows["choice"]), spliced(data.reward, rows["reward"])  # type: ignore[arg-type]
        columns = {"choice": pd.Categorical.from_codes(choice, data.options, validate=False), "reward": reward}
        forgone = None if data.forgone is None else spliced(data.forgone, rows["forgone"])
        for option, column in zip(data.options, forgone.T, strict=True) if forgone is not None else ():
            columns |= {name: column for name in [f"reward_{option}"] if name in table}
        for name in (name for name in outcomes if name not in columns):
            entries = zip(spelling_of(name, table, data.options), np.atleast_2d(rows[name].T), strict=True)
            columns |= {each: spliced(numbers_for(table, each, data.teaches), entry) for each, entry in entries}
        for name in (name for name in model.responses if name != "choice"):  # missing where the real one is
            recorded = response_in(data, name)
            columns[name] = spliced(recorded, rows[name]) + 0 * recorded
        changes = {"choice": choice, "reward": reward, "forgone": forgone, "notes": (f"Simulated from {model.name}.",)}
        return replace(data, table=table.assign(**columns), **changes)  # type: ignore[arg-type]

    @cached_property
    def _conditions(self) -> Columns:
        made = self.made
        conditions: Columns = {"opens": np.isin(np.arange(len(made)), made.session_starts), ANSWERED: made.teaches}
        if "forced" in made.table:
            conditions["forced"] = np.where(made.table["forced"], made.choice, -1).astype(np.int32)
        if np.isnan(made.reward).any():
            conditions["feedback"] = ~np.isnan(made.reward)
        if (rules := win_rules(made)) is not None:
            conditions["win_rule"] = rules
        if len(made.states) > 1:
            conditions["state"] = made.state
        if made.available is not None:
            conditions["available"] = made.available
        if made.forgone is not None:
            # Whether forgone payoffs are shown is a property of the trial, whichever option is chosen.
            seen = ~np.isnan(made.forgone)
            unchosen = made.choice[:, None] != np.arange(len(made.options))
            conditions["shown"] = (seen & unchosen).any(axis=1, keepdims=True) & seen.any(axis=0) | seen
        return conditions

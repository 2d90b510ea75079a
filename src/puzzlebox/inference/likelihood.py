"""The likelihood of recorded data, as a function of the parameters."""

from collections.abc import Collection
from dataclasses import astuple, dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox import models
from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.core import Agent
from puzzlebox.core.record import By, Record, by_option
from puzzlebox.core.space import Space
from puzzlebox.data import Events, Trials
from puzzlebox.engine.program import Program
from puzzlebox.engine.replay import latent_variables, replay
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.units import Units
from puzzlebox.models import ModelLike
from puzzlebox.results.provenance import Json, identity_of

_MOST_SPANS_AT_ONCE = 1 << 18
_SAME_LIKELIHOOD = 1e-9


@dataclass(frozen=True)
class Likelihood:
    """A model, its parameters, and data divided into units."""

    program: Program
    record: Record
    space: Space
    units: Units
    by: By
    differentiated: tuple[int, ...] = ()  # more entries than are free, so that nested models share compiled code

    @classmethod
    def of(cls, model: ModelLike, data: Trials | Events, by: By, record: Record | None = None) -> "Likelihood":
        """With the model's default parameters. A `record` made for a model that reads the same is shared."""
        agent = models.model(model)
        record = record or agent.encode(data)
        space = Space.of(agent, record.layout, record.rewards)
        program = Program.of(agent, record, len(space.entries))
        for each in agent(record.layout).with_held_models():
            each.check_data(data)
        return cls(program, record, space, Units.of(record, by), by)

    def but(self, **changes: Any) -> "Likelihood":
        """A copy with another space or other units."""
        return replace(self, **changes)

    def on(self, data: Trials | Events) -> "Likelihood":
        """The same model and parameters for other data, such as simulated ones."""
        record = self.model.encode(data)
        program = Program.of(self.model, record, len(self.space.entries))
        same = (program.layout, program.row) == (self.program.layout, self.program.row)
        return self.but(program=self.program if same else program, record=record, units=Units.of(record, self.by))

    @property
    def responses(self) -> tuple[str, ...]:
        """What it is of: the model's responses, and `misses` where those are scored."""
        columns = self.record.columns
        scores_misses = (columns.get("scored", np.True_) & ~columns.get("teaches", np.True_)).any()
        return (*self.model.responses, *["misses"] * bool(scores_misses and self.record.events is None))

    def of_only(self, responses: Collection[str]) -> "Likelihood":
        """With its other responses left unscored."""
        if not (others := {*self.responses} - {*responses}):
            return self
        nowhere = np.zeros(len(self.record.outcome), bool)
        columns = self.record.columns | {f"known:{name}": nowhere for name in others - {"misses"}}
        if "misses" in others:
            columns["scored"] = columns["scored"] & columns["teaches"]
        record = replace(self.record, columns=columns)
        return self.but(program=Program.of(self.model, record, len(self.space.entries)), record=record)

    @property
    def model(self) -> type[Agent]:
        """The model's class."""
        return self.program.model

    @property
    def identity(self) -> dict[str, Json]:
        """The model's name, and what `run.json` says of it."""
        keys = None if self.model.as_shipped else "-".join(each.key for each in self.program.steps)
        return {self.model.name: identity_of(self.model, keys)}

    @property
    def n_choices(self) -> Integers:
        """The number of scored choices in each unit."""
        return self.units.total(self.record.scored_before)

    def bic(self, maxima: Floats) -> Floats:
        """Each unit's, from its highest log-likelihood."""
        return len(self.space.free) * np.log(np.maximum(self.n_choices, 1)) - 2 * maxima

    def require_unchanged(self) -> None:
        """Before a fitted model is run anew: refuse one that no longer computes what was fitted."""
        then, now = self.program.steps, replace(self.program, expected=()).steps
        if then != now and all(each.lasting for each in then):
            raise PuzzleboxError(
                f"{self.model.name} has changed since it was fitted, or a global that it reads has. Fit it again."
            )

    def __call__(self, values: Floats, units: Integers | None = None, gradient: bool = False) -> Floats:
        """For each row of free values and its unit: the log-likelihood and, if asked, its gradient after it."""
        return self.at(self.space.complete(values), units, self.space.free_positions if gradient else ())

    def at(
        self, values: Floats, units: Integers | None = None, free: tuple[int, ...] = (), information: bool = False
    ) -> Floats:
        """The same, from the values of all entries, fixed ones included. See `replay` for the `information`."""
        units = np.arange(len(self.units)) if units is None else units
        totals = self._totals(values, units, (free and self.differentiated) or free, information)
        if free and self.differentiated:
            totals = totals[:, _columns_for(free, self.differentiated, totals.shape[1] > 1 + len(self.differentiated))]
        if free and not np.isfinite(totals).all():
            self._mend_gradient(totals, values, units, free)
        return totals

    def _mend_gradient(self, totals: Floats, values: Floats, units: Integers, free: tuple[int, ...]) -> None:
        """By differences. A root of a value that is still 0 has no derivative, though the likelihood has."""
        row, column = np.nonzero(np.isfinite(totals[:, :1]) & ~np.isfinite(totals[:, 1 : 1 + len(free)]))
        positions = np.array(free)[column]
        low, high, unit = np.array([(entry.low, entry.high, entry.unit) for entry in self.space.entries])[positions].T
        here, moved = values[row, positions], np.tile(values[row], (2, 1, 1))
        ends = (here + np.outer([-1e-5, 1e-5], np.abs(here) + 0.01 * unit)).clip(low, high)
        moved[:, np.arange(len(row)), positions] = ends
        below, above = self._totals(np.concatenate(moved), np.tile(units[row], 2), (), False).reshape(2, -1)
        with np.errstate(invalid="ignore"):
            totals[row, 1 + column], totals[row, 1 + len(free) :] = (above - below) / (ends[1] - ends[0]), np.nan

    def _totals(self, values: Floats, units: Integers, free: tuple[int, ...], information: bool) -> Floats:
        if (own := self.units).are_spans:
            return replay(self.program, self.record, values, (own.starts[units], own.stops[units]), free, information)
        at_once, pieces = max(1, _MOST_SPANS_AT_ONCE // max(1, np.diff(own.first).max())), []
        for first in range(0, max(len(units), 1), at_once):
            spans, counts = own.spans_of(units[first : first + at_once])
            repeated = np.repeat(values[first : first + at_once], counts, axis=0)
            each = replay(self.program, self.record, repeated, (own.starts[spans], own.stops[spans]), free, information)
            each = each if own.signs is None else each * own.signs[spans, None]
            pieces.append(np.zeros((len(counts), each.shape[1])))
            if len(spans):
                with np.errstate(invalid="ignore"):  # infinite gradients of either sign
                    pieces[-1][counts > 0] = np.add.reduceat(each, (np.cumsum(counts) - counts)[counts > 0])
        return np.concatenate(pieces)

    def without_influence(self, values: Floats, here: Floats) -> tuple[Floats, Flags]:
        """Which of the units' free values their data say nothing about, and the values with defaults in their place.

        `here` is the log-likelihood at the values. Parameters are taken in turn, since two can each hide the other, as
        a learning rate and a temperature of 0 do.
        """
        values, flat = values.copy(), np.zeros(values.shape, bool)
        for index, position in enumerate(self.space.free_positions):
            units = np.arange(len(values))
            for other in self.space.probes[:, position]:
                moved = np.where(np.arange(values.shape[1]) == index, other, values[units])
                units = (
                    units[np.abs(self(moved, units)[:, 0] - here[units]) < _SAME_LIKELIHOOD] if len(units) else units
                )
            values[units, index], flat[units, index] = self.space.probes[0, position], True
        return values, flat

    def empty_columns(self) -> dict[str, int]:
        """On how many rows each of the further columns is empty, if on any."""
        columns = {name: self.record.columns[f"column:{name}"] for name in self.model.columns}
        counts = {name: int(np.isnan(c).reshape(len(c), -1).any(axis=1).sum()) for name, c in columns.items()}
        return {name: count for name, count in counts.items() if count}

    def refuse_unhandled_gaps(self, values: Floats, free: tuple[int, ...] = ()) -> None:
        """An empty cell reaches the model as NaN. Refuse a model that lets it through to the likelihood."""
        if (empty := self.empty_columns()) and np.isnan(self.at(values, free=free)).any():
            name = next(iter(empty))
            raise PuzzleboxError(
                f"{self.model.name} reads the column {name!r}, which is empty on {empty[name]:,} rows, and its "
                "likelihood is then not a number. Fill those in, or say in the model what an empty cell counts as: "
                f"jnp.nan_to_num(trial.columns[{name!r}], nan=0.0)"
            )

    def trimmed(self) -> "Likelihood":
        """With only the rows that its units replay, to be sent to another machine."""
        record, units = self.record, self.units
        first, stop = (units.starts.min(), units.stops.max()) if len(units.starts) else (0, 1)
        rows, ends = slice(first, stop), np.array([0, stop - first])
        resets = np.unique(record.memory_starts.clip(first, stop)) - first
        columns = {name: column[rows] for name, column in record.columns.items()}
        part = Record(pd.DataFrame(), columns, record.layout, record.rewards, record.outcome[rows], ends, ends, resets)
        return self.but(record=part, units=replace(units, starts=units.starts - first, stops=units.stops - first))

    def content(self) -> tuple[object, ...]:
        """All that its values depend on. The model is there as what it computes, so an edit to its code counts."""
        part, keys = self.trimmed(), [each.key for each in self.program.steps]
        return keys, self.model.smooth, repr(self.space), part.record.columns, part.record.outcome, astuple(part.units)

    def table(self, values: Floats, unknown: Flags | None = None) -> pd.DataFrame:
        """The record's rows, with the model's latent variables at each unit's complete values.

        Whatever depends on a value that is `unknown`, and so is only a default, is left empty.
        """

        def variables_at(values: Floats) -> dict[str, Floats]:
            noted = latent_variables(self.program, self.record, values[self.units.owner])
            return self.model.in_hindsight(noted, self.record.memory_starts)

        variables = variables_at(values)
        if unknown is not None and unknown.any():
            moved = np.where(unknown, self.space.probes[1], values)
            for name, other in variables_at(moved).items():
                variables[name][~np.isclose(other, variables[name], rtol=1e-7, atol=1e-7)] = np.nan
        columns = by_option(variables, self.record.layout.options)
        # A column of the user's keeps its data, under another name if the model has one like it.
        table = self.record.table
        for name in columns.keys() & set(table):
            other_name = f"{name}_input"
            while other_name in table:
                other_name += "_input"
            table = table.rename(columns={name: other_name})
        return pd.concat([table, pd.DataFrame(columns, index=table.index, copy=False)], axis=1)


@cache
def _columns_for(free: tuple[int, ...], differentiated: tuple[int, ...], information: bool) -> Integers:
    """Where a replay's results for some entries stand among those for more."""
    size, places = len(differentiated), np.searchsorted(differentiated, free)
    pairs = np.zeros((size, size), np.int64)
    pairs[np.triu_indices(size)] = 1 + size + np.arange(size * (size + 1) // 2)
    return np.concatenate([[0], 1 + places, *[pairs[np.ix_(places, places)][np.triu_indices(len(free))]] * information])


def as_given(table: pd.DataFrame, data: Trials | Events) -> pd.DataFrame:
    """Trials in the input's order. The segments of stays are no rows of the input, and stay in their own."""
    return data.in_input_order(table) if isinstance(data, Trials) else table

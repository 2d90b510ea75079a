"""The likelihood of recorded data at given parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, Unpack

import numpy as np
import pandas as pd

from puzzlebox import models
from puzzlebox.core import Agent
from puzzlebox.core.model import by_option
from puzzlebox.core.record import Floats, Integers, Record
from puzzlebox.core.space import Space
from puzzlebox.data import Events, ReadOptions, Source, Trials, read
from puzzlebox.engine.replay import latent_variables, require_likelihood, traced_step
from puzzlebox.engine.replay import replay as replay_spans
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.units import By, Units, unit_keys
from puzzlebox.models import ModelLike

_MOST_SPANS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Likelihood:
    """A model, its parameters, and data divided into units."""

    model: type[Agent]
    record: Record
    space: Space
    units: Units

    @classmethod
    def of(cls, model: ModelLike, data: Any, by: By) -> "Likelihood":
        """With the model's default parameters, for data that have been read."""
        agent = models.model(model)
        require_likelihood(agent)
        record = agent.encode(data)
        return cls(agent, record, Space.of(agent, record.layout, record.rewards), Units.of(record, by))

    def but(self, **changes: Any) -> "Likelihood":
        """A copy with another space or other units."""
        return replace(self, **changes)

    @property
    def n_choices(self) -> Integers:
        """The number of scored choices in each unit."""
        return self.units.total(self.record.scored_before)

    def __call__(self, values: Floats, units: Integers | None = None, gradient: bool = False) -> Floats:
        """For each row of free values and its unit: the log-likelihood and, if asked, its gradient after it."""
        return self.at(self.space.complete(values), units, self.space.free_positions if gradient else ())

    def at(self, values: Floats, units: Integers | None = None, free: tuple[int, ...] = ()) -> Floats:
        """The same, from the values of all entries, fixed ones included."""
        units = np.arange(len(self.units)) if units is None else units
        totals = np.zeros((len(units), 1 + len(free)))
        at_once = max(1, _MOST_SPANS_AT_ONCE // max(1, np.diff(self.units.first).max()))
        for first in range(0, len(units), at_once):
            part = slice(first, first + at_once)
            spans, counts = self.units.spans_of(units[part])
            rows = (self.units.starts[spans], self.units.stops[spans])
            each = replay_spans(self.model, self.record, np.repeat(values[part], counts, axis=0), *rows, free)
            if len(spans):
                totals[part][counts > 0] = np.add.reduceat(each, (np.cumsum(counts) - counts)[counts > 0])
        return totals

    def trimmed(self) -> "Likelihood":
        """With only the rows that its units replay, to be sent to another machine."""
        record, units = self.record, self.units
        first, stop = (units.starts.min(), units.stops.max()) if len(units.starts) else (0, 1)
        rows, ends = slice(first, stop), np.array([0, stop - first])
        columns = {name: column[rows] for name, column in record.columns.items()}
        part = Record(pd.DataFrame(), columns, record.layout, record.rewards, record.outcome[rows], ends, ends, ends)
        return self.but(record=part, units=Units(units.starts - first, units.stops - first, units.first))

    def content(self) -> tuple[Any, ...]:
        """All that its values depend on. The model is there as what it computes, so an edit to its code counts."""
        part = self.trimmed()
        record, program = part.record, traced_step(self.model, part.record, len(self.space.entries))
        return program, self.model.smooth, repr(self.space), record.columns, record.outcome, vars(part.units)

    def table(self, values: Floats) -> pd.DataFrame:
        """The record's rows, with the model's latent variables at each unit's complete values."""
        quantities = latent_variables(self.model, self.record, values[self.units.owner])
        columns = by_option(quantities, self.record.layout.options)
        # A column of the user's keeps its data, under another name if the model has one like it.
        table = self.record.table
        for name in columns.keys() & set(table):
            other = f"{name}_input"
            while other in table:
                other += "_input"
            table = table.rename(columns={name: other})
        return pd.concat([table, pd.DataFrame(columns, index=table.index, copy=False)], axis=1)


def as_given(table: pd.DataFrame, data: Trials | Events) -> pd.DataFrame:
    """Trials in the input's order. The segments of stays are no rows of the input, and stay in their own."""
    return data.in_input_order(table) if isinstance(data, Trials) else table


Parameters: TypeAlias = Mapping[str, Any] | pd.DataFrame


def log_likelihood(
    model: ModelLike,
    data: Source,
    parameters: Parameters | None = None,
    *,
    by: By = "all",
    **read_options: Unpack[ReadOptions],
) -> Any:
    """The log-likelihood: a number, or a Series over the subjects or sessions that `by` asks for.

    `parameters` is a dictionary, or a table such as `fit.parameters` with a row for each subject or session. Every
    parameter that the model does not fix by default must be given.
    """
    likelihood, values = _assigned(model, read(data, **read_options), parameters)
    record, spans = likelihood.record, likelihood.units
    each = replay_spans(likelihood.model, record, values[spans.owner], spans.starts, spans.stops)[:, 0]
    if by == "all":
        return float(each.sum())
    totals = np.add.reduceat(each, Units.of(record, by).first[:-1])
    keys = unit_keys(record, by)
    return keys.assign(log_likelihood=totals).set_index(list(keys.columns))["log_likelihood"]


def replay(
    model: ModelLike, data: Source, parameters: Parameters | None = None, **read_options: Unpack[ReadOptions]
) -> pd.DataFrame:
    """Every row of the data, with the model's one-step-ahead probabilities and latent variables at these parameters."""
    observed = read(data, **read_options)
    likelihood, values = _assigned(model, observed, parameters)
    return as_given(likelihood.table(values), observed)


def _assigned(model: ModelLike, data: Any, parameters: Parameters | None) -> tuple[Likelihood, Floats]:
    if isinstance(parameters, pd.DataFrame):
        pooled = "subject" not in parameters or (len(parameters) == 1 and parameters["subject"].iloc[0] == "all")
        by: By = "session" if "session" in parameters else "all" if pooled else "subject"
        likelihood = Likelihood.of(model, data, by)
        rows = parameters if by == "all" else _in_unit_order(parameters, unit_keys(likelihood.record, by))
        given = {name: _column(rows[name], likelihood) for name in rows if likelihood.space.knows(name)}
    else:
        likelihood, given = Likelihood.of(model, data, "all"), {} if parameters is None else dict(parameters)
    values = likelihood.space.assign(given, len(likelihood.units))
    if missing := [e.name for e in likelihood.space.free if e.name not in given and e.declared_as not in given]:
        raise PuzzleboxError(f"{likelihood.model.name} needs a value for {', '.join(missing)}.")
    return likelihood, values


def _column(values: pd.Series, likelihood: Likelihood) -> Any:
    """A unit without choices has no estimate, and needs none: another unit's stands in."""
    if len(values) != len(likelihood.units) or values.isna().all():
        return values.to_numpy()
    return values.mask(values.isna() & (likelihood.n_choices == 0), values.dropna().iloc[0]).to_numpy()


def _in_unit_order(parameters: pd.DataFrame, keys: pd.DataFrame) -> pd.DataFrame:
    index = pd.MultiIndex.from_frame(parameters[[name for name in keys if name in parameters]].astype(str))
    if index.has_duplicates:
        raise PuzzleboxError(f"The parameters have two rows for {', '.join(index[index.duplicated()][0])}.")
    rows = index.get_indexer(pd.MultiIndex.from_frame(keys[index.names].astype(str)))
    if (rows < 0).any():
        raise PuzzleboxError(f"The parameters have no row for {keys.iloc[int(rows.argmin())].to_dict()}.")
    return parameters.iloc[rows]

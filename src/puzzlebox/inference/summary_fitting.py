"""`fit_summaries`: fit any model, with or without a likelihood, so that its simulations give chosen summaries."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Unpack

import numpy as np
import pandas as pd

from puzzlebox import models
from puzzlebox.arrays import Flags, Floats
from puzzlebox.behavior import statistics
from puzzlebox.core import Agent
from puzzlebox.core.space import Space
from puzzlebox.data import Events, ReadOptions, Source, Trials, read
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.optimize.response_surface import closest_point
from puzzlebox.models import ModelLike
from puzzlebox.progress import track
from puzzlebox.results import Note, Result
from puzzlebox.results.provenance import identity_of
from puzzlebox.simulation import design_of
from puzzlebox.simulation.design import Design
from puzzlebox.tasks import TaskLike

Summaries = str | Sequence[str] | Callable[[Trials | Events], Mapping[str, float] | pd.Series] | None

MOST_PARAMETERS = 10
_REPLICATES = 50


@dataclass(frozen=True)
class _Measure:
    """Data as a Series of summaries, indexed by `summary` and, if given, the column `per`."""

    summaries: Summaries
    per: str | None

    def __call__(self, data: Trials | Events) -> pd.Series:
        if callable(self.summaries):
            return pd.Series(self.summaries(data), dtype=float).rename_axis("summary")
        groups = None if self.per is None else self.groups(data)
        if isinstance(data, Trials) and groups is not None:
            data = replace(data, subject_starts=data.memory_starts)  # so that each stretch gets a row
        table = statistics(data).rename_axis(columns="summary")
        table = table if self.summaries is None else table.reindex(columns=self.summaries)
        return table.mean() if groups is None else table.groupby(groups).mean().rename_axis(self.per).unstack()

    def groups(self, data: Trials | Events) -> np.ndarray:
        """The value of `per` in each stretch between resets of memory."""
        if not isinstance(data, Trials):
            raise PuzzleboxError("`per` is for trials. For timed events, give `summaries` as a function of the data.")
        if self.per not in data.table:
            raise unknown_name("column", str(self.per), map(str, data.table.columns))
        codes = pd.factorize(data.table[self.per])[0]
        if (codes != np.repeat(codes[data.memory_starts[:-1]], np.diff(data.memory_starts))).any():
            raise PuzzleboxError(f"{self.per} changes within a {data.reset_on}, so it cannot sort them into groups.")
        return data.table[self.per].to_numpy()[data.memory_starts[:-1]]


@dataclass(frozen=True, eq=False, repr=False)
class SummaryFit(Result):
    """One set of `parameters` for everyone. `table` has each summary as `observed` and as `simulated` at those values.

    With `folds`, it also has each as predicted from the other folds, in `held_out`.
    """

    command = "fit_summaries"
    file_names: ClassVar = {"table": "summaries.csv"}
    stated = ("model", "parameters", "fixed", "schedule", "mean_squared_deviation")

    agent: type[Agent]
    parameters: dict[str, float]
    fixed: dict[str, float]
    table: pd.DataFrame
    schedule: str
    measure: _Measure

    @property
    def model(self) -> str:
        """The model's name."""
        return self.agent.name

    @property
    def mean_squared_deviation(self) -> float:
        """Of the summaries that it was fitted to."""
        return float(((self.table["simulated"] - self.table["observed"]) ** 2).mean())

    @property
    def held_out_mean_squared_deviation(self) -> float:
        """The same by cross-validation, or NaN without `folds`."""
        return float(((self.table.get("held_out", np.nan) - self.table["observed"]) ** 2).mean())

    def predict(
        self, data: Source, *, task: TaskLike | None = None, seed: int = 0, **read_options: Unpack[ReadOptions]
    ) -> pd.DataFrame:
        """The same table for other data, such as new problems, with nothing refitted."""
        other = read(data, **read_options)
        space = _space(self.agent, other)
        values = space.assign({k: v for k, v in (self.fixed | self.parameters).items() if space.knows(k)}, 1)
        return _Summariser(self.agent, design_of(other, task), self.measure, seed).table(values).reset_index()

    @property
    def verdict(self) -> str:
        values = ", ".join(f"{name} = {value:.3g}" for name, value in self.parameters.items())
        held_out = f" ({self.held_out_mean_squared_deviation:.3g} held out)" * ("held_out" in self.table)
        return (
            f"{self.model}, fitted to {len(self.table):,} summaries by simulation: {values}. "
            f"Mean squared deviation: {self.mean_squared_deviation:.3g}{held_out}."
        )


def fit_summaries(
    model: ModelLike,
    data: Source,
    summaries: Summaries = None,
    *,
    per: str | None = None,
    folds: int = 0,
    task: TaskLike | None = None,
    fix: Mapping[str, float] | None = None,
    free: Sequence[str] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    seed: int = 0,
    **read_options: Unpack[ReadOptions],
) -> SummaryFit:
    """Find the parameters at which a model, running freely in the data's design, comes closest to some summaries.

    Args:
        model: A name such as `"i-saw"`, or a class.
        data: Anything that `read` accepts; further keywords go to `read`.
        summaries: Names from `behavior.statistics`, by default all, or a function from data to named numbers.
        per: A column, such as the problem, for each of whose values the summaries are taken separately.
        folds: Cross-validate in this many folds of the values of `per`.
        task: The world, where the table does not reveal it.
        fix: Values at which to hold parameters.
        free: Parameters to estimate that the model fixes by default.
        bounds: Narrower ranges.
        seed: For the simulations.
    """
    agent, observed = models.model(model), read(data, **read_options)
    space = _space(agent, observed).changed(fix, free, bounds)
    if len(space.free) > MOST_PARAMETERS:
        raise PuzzleboxError(f"Simulation can fit {MOST_PARAMETERS} parameters, not {len(space.free)}. Fix some.")
    if seed < 0 or (callable(summaries) and per is not None):
        raise PuzzleboxError("The seed cannot be negative, and a function for `summaries` does its own grouping.")
    summaries = [summaries] if isinstance(summaries, str) else summaries
    if isinstance(summaries, Sequence) and (unknown := set(summaries) - set(known := statistics(observed).columns)):
        raise unknown_name("summary of these data", min(unknown), known)
    whole = _Summariser(agent, design_of(observed, task), _Measure(summaries, per), seed)
    divisions = _divisions(whole, folds) if folds else []
    values = whole.fitted(space)
    table = whole.table(values)
    if divisions:
        predictions = [
            whole.within(rows).table(whole.within(~rows).fitted(space)) for rows in track("Folds", divisions)
        ]
        table["held_out"] = pd.concat(predictions)["simulated"].groupby(level=table.index.names).mean()
    parameters = dict(zip(space.names, values[0, list(space.free_positions)].tolist(), strict=True))
    asked = {"summaries": summaries, "per": per, "folds": folds, "task": task, "seed": seed, **read_options}
    return SummaryFit(
        agent,
        parameters,
        space.fixed,
        table.reset_index(),
        whole.design.schedule,
        whole.measure,
        data=observed,
        options=asked | {"fix": fix, "free": free, "bounds": bounds},
        notes=(Note(whole.design.schedule, "assumed", "schedule"),),
        models={agent.name: identity_of(agent)},
    )


def _space(model: type[Agent], data: Trials | Events) -> Space:
    record = model.encode(data)
    return Space.of(model, record.layout, record.rewards)


@dataclass(frozen=True)
class _Summariser:
    model: type[Agent]
    design: Design
    measure: _Measure
    seed: int

    def within(self, rows: Flags) -> "_Summariser":
        return replace(self, design=self.design.select(rows))

    def summaries(self, values: Floats, *numbers: int) -> pd.Series:
        return self.measure(self.design.simulate(self.model, values, "all", [self.seed, *numbers]))

    def table(self, values: Floats) -> pd.DataFrame:
        replicates = pd.concat([self.summaries(values, 1, number) for number in range(_REPLICATES)], axis=1)
        return self.measure(self.design.data).dropna().to_frame("observed").assign(simulated=replicates.mean(axis=1))

    def fitted(self, space: Space) -> Floats:
        """One row of all the model's entries."""
        target = self.measure(self.design.data).dropna()
        if len(target) < max(len(space.free), 1):
            raise PuzzleboxError(
                f"{len(target)} summaries cannot determine {len(space.free)} parameters. Name more, take them `per` "
                "some column, or fix parameters."
            )
        centre, spread = np.array([[entry.centre, entry.spread] for entry in space.free]).reshape(-1, 2).T

        def values(point: Floats) -> Floats:
            return space.complete(space.from_link(centre + spread * point[None]))

        def misses(point: Floats, number: int) -> Floats:
            return (self.summaries(values(point), 0, number).reindex(target.index) - target).to_numpy()

        kinds = pd.factorize(target.index.get_level_values("summary"))[0]
        activity = f"Fitting {self.model.name} to summaries"
        return values(closest_point(misses, len(centre), kinds, self.seed, activity) if len(centre) else centre)


def _divisions(summariser: _Summariser, folds: int) -> list[Flags]:
    """Masks over the rows, each for every so-manyth value of `per`."""
    per = summariser.measure.per
    if per is None:
        raise PuzzleboxError("Cross-validation holds out values of a column. Name it with `per`, such as the problem.")
    summariser.measure.groups(summariser.design.data)
    codes = pd.factorize(summariser.design.data.table[per], sort=True)[0]
    if not 2 <= folds <= codes.max() + 1:
        raise PuzzleboxError(f"folds must lie between 2 and {codes.max() + 1}, the number of values of {per}.")
    return [codes % folds == fold for fold in range(folds)]

"""`check`: let a fitted model run freely in the user's own design, and list what it fails to reproduce.

This is no one-step-ahead prediction: the model makes every choice itself, and lives with the consequences.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from puzzlebox.behavior import meaning, statistics
from puzzlebox.core.record import Floats
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.optimize.objective import Objective, Posterior
from puzzlebox.inference.optimize.starts import ROUGH
from puzzlebox.inference.units import Units
from puzzlebox.progress import track
from puzzlebox.results.storage import as_html
from puzzlebox.simulation.design import Design, design_of
from puzzlebox.tasks import TaskLike

LEVEL = 0.05  # the chance that a true model fails on any statistic at all
_FEWEST_COPIES, _USUAL_COPIES, _MOST_COPIES = 19, 99, 100_000
_REFITS, _COPIES_PER_REFIT = 4, 6


@dataclass(frozen=True, eq=False, repr=False)
class FitCheck:
    """`table` has a row for each summary of behaviour, averaged over subjects, the worst reproduced first.

    If the model is true, all `observed` values lie between `lower` and `upper` at once in at least 95% of experiments,
    and `p_value` is corrected likewise. `distance` is observed minus expected, in standard deviations.
    """

    model: str
    table: pd.DataFrame
    schedule: str  # the world that the model ran in, and how that was tested
    copies: int
    example: Trials | Events  # one of the simulated copies

    @property
    def failures(self) -> list[str]:
        """A sentence on each summary that the model fails to produce, worst first."""
        return [
            f"{row.meaning[0].upper()}{row.meaning[1:]}: {row.observed:.3g} in the data, but {row.simulated:.3g} in "
            f"the model ({row.lower:.3g} to {row.upper:.3g})."
            for row in self.table[self.table["fails"]].itertuples()
        ]

    @property
    def verdict(self) -> str:
        """Whether the model survived, in plain words."""
        failed, size = int(self.table["fails"].sum()), len(self.table)
        if failed:
            return f"Running freely, {self.model} fails to produce {failed} of {size} summaries of behaviour."
        return (
            f"Running freely, {self.model} produces all {size} summaries of behaviour, which does not prove it right."
        )

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self.failures, self.schedule])

    def _repr_html_(self) -> str:
        return as_html([self.verdict, self.schedule], self.table)


def check(fit: Fit, *, task: TaskLike | None = None, copies: int = _USUAL_COPIES, seed: int = 0) -> FitCheck:
    """Simulate `copies` of the experiment at each unit's estimates, and compare their summaries with the real ones.

    The world is the named `task`, or else the schedule that the table's columns or rewards reveal. Raises
    `UnknownScheduleError` where there is neither.
    """
    if not _FEWEST_COPIES <= copies <= _MOST_COPIES or seed < 0:
        raise PuzzleboxError(f"copies must lie between {_FEWEST_COPIES} and {_MOST_COPIES:,}, and seed be at least 0.")
    design, observed = design_of(fit.data, task), _summaries(fit.data).dropna()
    experiment, values = _Experiment(fit, design, seed), _usable_values(fit)
    simulated = np.empty((copies, len(observed)))
    for number in track(f"Running {fit.model} freely", range(copies)):
        simulated[number] = _summaries(experiment.copy(values, 0, number)).reindex(observed.index)
    defined = np.isfinite(simulated).mean(axis=0) >= 0.9
    if not defined.any():
        raise PuzzleboxError("These data are too short to give any summary of behaviour.")
    observed, simulated = observed[defined], simulated[:, defined]
    bias = experiment.fitting_bias(values, observed.index) if fit.names else None
    table = _compared(observed.to_numpy(), simulated, bias)
    table.insert(0, "statistic", observed.index)
    table.insert(1, "meaning", list(map(meaning, observed.index)))
    table = table.sort_values("distance", key=np.abs, ascending=False, kind="stable", ignore_index=True)
    return FitCheck(fit.model, table, design.schedule, copies, experiment.copy(values, 0, 0))


def _summaries(data: Trials | Events) -> pd.Series:
    return statistics(data).mean()


def _usable_values(fit: Fit) -> Floats:
    """A unit that could not be fitted takes the others' median."""
    values = pd.DataFrame(fit.values)
    if values.isna().all().any():
        raise PuzzleboxError(f"{fit.model} could not be fitted to any unit, so there is nothing to check.")
    return values.fillna(values.median()).to_numpy()


@dataclass(frozen=True)
class _Experiment:
    fit: Fit
    design: Design
    seed: int

    def copy(self, values: Floats, *numbers: int) -> Trials | Events:
        return self.design.simulate(self.fit.likelihood.model, values, self.fit.options["by"], [self.seed, *numbers])

    def fitting_bias(self, values: Floats, names: pd.Index) -> Floats:
        """By how much a true model's simulations miss the data that it was fitted to, on average.

        Each unit's estimates are a little biased, by overfitting or by shrinkage. Over many units that adds up while
        the noise averages out, and it would reject the truth. So we fit some copies and check them in turn.
        """
        misses = []
        for number in track("Fitting simulated copies", range(1, _REFITS + 1)):
            refitted = self._refitted(data := self.copy(values, number, 0), values)
            again = pd.DataFrame([_summaries(self.copy(refitted, number, 1 + k)) for k in range(_COPIES_PER_REFIT)])
            misses.append((again.mean() - _summaries(data)).reindex(names))
        return pd.DataFrame(misses).mean().fillna(0).to_numpy()

    def _refitted(self, data: Trials | Events, values: Floats) -> Floats:
        """The same estimator, but climbing only from the true values."""
        fit, space = self.fit, self.fit.likelihood.space
        record, free = fit.likelihood.model.encode(data), values[:, list(space.free_positions)]
        likelihood = fit.likelihood.but(record=record, units=Units.of(record, fit.options["by"]))
        if len(likelihood.units) != len(values):  # a unit made no choice at all
            return values
        objective = Posterior(likelihood) if fit.options["method"] == "map" else Objective(likelihood)
        if fit.group is not None:
            spreads = fit.group[fit.group["term"].isin(["sd", "sd between sessions"])]
            spread = np.sqrt((spreads["estimate"] ** 2).groupby(spreads["parameter"]).sum()[space.names].to_numpy())
            objective = Posterior(likelihood, space.to_link(free).mean(axis=0), spread)
        optimum = objective.maximise(objective.to_point(free), np.arange(len(free)), 100 * ROUGH)
        return space.complete(
            np.where(np.isfinite(optimum.log_density)[:, None], objective.to_values(optimum.point), free)
        )


def _compared(observed: Floats, simulated: Floats, bias: Floats | None = None) -> pd.DataFrame:
    """Judge each distance against each copy's largest, which respects the statistics' correlations and skew.

    A bias shifts the expectation. It was measured on a few copies, and at estimates in place of the truth, so it also
    widens the scatter: by its own noise, and by its size.
    """
    count, mean = len(simulated), np.nanmean(simulated, axis=0)
    departures = np.nan_to_num(simulated - mean)
    least = (1e-9 * np.maximum(np.abs(mean), np.abs(observed))) ** 2 + 1e-100  # so that rounding is no departure
    squares = (departures**2).sum(axis=0)
    # Each copy is measured against the others, as the real data are against all.
    among_others = np.maximum(squares - departures**2 * count / (count - 1), 0) / (count - 2)
    largest = np.sort(np.abs(departures * count / (count - 1) / np.sqrt(among_others + least)).max(axis=1))
    centre, variance = mean, squares / (count - 1) + least
    if bias is not None:
        centre, variance = mean - bias, variance * (1 + 1 / _REFITS) + bias**2
    scatter = np.sqrt(variance)
    distance = (observed - centre) / scatter
    p_value = (1 + count - np.searchsorted(largest, np.abs(distance))) / (count + 1)
    reach = largest[-int(LEVEL * (count + 1) + 1e-9)] * scatter
    columns = {"observed": observed, "simulated": mean, "lower": centre - reach, "upper": centre + reach}
    return pd.DataFrame(columns | {"distance": distance, "p_value": p_value, "fails": p_value <= LEVEL})

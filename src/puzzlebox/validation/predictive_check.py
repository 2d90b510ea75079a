"""`check`, a posterior predictive check: a fitted model runs freely in the user's design, and we list its misses.

This is no one-step-ahead prediction: the model makes every choice itself, and lives with the consequences.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.behavior import meaning, statistics
from puzzlebox.behavior.graded import psychometric_statistics, response_statistics
from puzzlebox.core import Agent
from puzzlebox.data import Events, Trials
from puzzlebox.effects.shifting import shifts_of
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.optimize.objective import Objective, Posterior
from puzzlebox.inference.optimize.starts import ROUGH
from puzzlebox.parallel.threads import across_cores
from puzzlebox.progress import track
from puzzlebox.results import Note, Result
from puzzlebox.simulation import design_of
from puzzlebox.simulation.design import Design
from puzzlebox.tasks import TaskLike

LEVEL = 0.05  # the chance that a true model fails on any statistic at all
_FEWEST_REPLICATES, _USUAL_REPLICATES, _MOST_REPLICATES = 19, 99, 100_000
_REFITS, _REPLICATES_PER_REFIT = 4, 6


@dataclass(frozen=True, eq=False, repr=False)
class FitCheck(Result):
    """`table` has a row for each summary of behaviour, averaged over subjects, the worst reproduced first.

    If the model is true, all `observed` values lie between `lower` and `upper` at once in at least 95% of experiments,
    and `p_value` is corrected likewise. `distance` is observed minus expected, in standard deviations.
    """

    command = "check"
    file_names: ClassVar = {"table": "checks.csv"}
    stated = ("model", "schedule", "copies", "failures")

    model: str
    table: pd.DataFrame
    schedule: str  # the world that the model ran in, and how that was tested
    copies: int  # how many replicates were simulated
    example: Trials | Events  # one of them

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

    def sentences(self) -> list[str]:
        return [self.verdict, *self.failures, *self.notes]


def check(fit: Fit, *, task: TaskLike | None = None, copies: int = _USUAL_REPLICATES, seed: int = 0) -> FitCheck:
    """Simulate `copies` replicates of the experiment at each unit's estimates, and compare them with the data.

    The world is the named `task`, or else the schedule that the table's columns or rewards reveal. Raises
    `UnknownScheduleError` where there is neither.
    """
    if not _FEWEST_REPLICATES <= copies <= _MOST_REPLICATES or seed < 0:
        raise PuzzleboxError(
            f"copies must lie between {_FEWEST_REPLICATES} and {_MOST_REPLICATES:,}, and seed be at least 0."
        )
    fit.likelihood.require_unchanged()
    experiment, values = _Experiment(fit, design_of(fit.data, task), seed), _usable_values(fit)
    observed = experiment.summaries(fit.data).dropna()
    simulated = np.empty((copies, len(observed)))
    runs = across_cores(lambda number: experiment.summaries(experiment.replicate(values, 0, number)), range(copies))
    for number in track(f"Running {fit.model} freely", range(copies)):
        simulated[number] = next(runs).reindex(observed.index)
    defined = np.isfinite(simulated).mean(axis=0) >= 0.9
    if not defined.any():
        raise PuzzleboxError("These data are too short to give any summary of behaviour.")
    observed, simulated = observed[defined], simulated[:, defined]
    bias = experiment.fitting_bias(values, observed.index) if fit.names else None
    table = _compared(observed.to_numpy(), simulated, bias)
    table.insert(0, "statistic", observed.index)
    table.insert(1, "meaning", experiment.meanings(observed.index))
    return FitCheck(
        fit.model,
        table.sort_values("distance", key=np.abs, ascending=False, kind="stable", ignore_index=True),
        experiment.design.schedule,
        copies,
        experiment.replicate(values, 0, 0),
        data=fit.data,
        options={**fit.options, "task": task, "copies": copies, "seed": seed},
        notes=(Note(experiment.design.schedule, "assumed", "schedule"),),
        models=fit.models,
    )


def stimuli_of(model: type[Agent]) -> list[str]:
    """The columns that it takes as stimuli."""
    return [model.declared()[each.parameter].column for each in model.embodied() if each.name == "stimulus"]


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

    def replicate(self, values: Floats, *numbers: int) -> Trials | Events:
        return self.design.simulate(self.fit.likelihood.model, values, self.fit.likelihood.by, [self.seed, *numbers])

    def _graded(self, data: Trials | Events) -> list[tuple[str, str, float]]:
        """Summaries of the responses beside the choice, and of the stimuli, that the model has."""
        if not isinstance(data, Trials):
            return []
        model = self.fit.likelihood.model
        found = [each for name in model.responses if name != "choice" for each in response_statistics(data, name)]
        return [*found, *psychometric_statistics(data, stimuli_of(model))]

    def summaries(self, data: Trials | Events) -> pd.Series:
        """Averaged over subjects."""
        usual = statistics(data).mean().to_dict()
        return pd.Series(usual | {name: value for name, _, value in self._graded(data)}, dtype=float)

    def meanings(self, names: pd.Index) -> list[str]:
        own = {name: phrase for name, phrase, _ in self._graded(self.fit.data)}
        return [own.get(name) or meaning(name) for name in names]

    def fitting_bias(self, values: Floats, names: pd.Index) -> Floats:
        """By how much a true model's simulations miss the data that it was fitted to, on average.

        Each unit's estimates are a little biased, by overfitting or by shrinkage. Over many units that adds up while
        the noise averages out, and it would reject the truth. So we fit some replicates and check them in turn.
        """
        misses = []
        for number in track("Fitting replicates", range(1, _REFITS + 1)):
            refitted = self._refitted(data := self.replicate(values, number, 0), values)
            again = [self.summaries(self.replicate(refitted, number, 1 + k)) for k in range(_REPLICATES_PER_REFIT)]
            misses.append((pd.DataFrame(again).mean() - self.summaries(data)).reindex(names))
        return pd.DataFrame(misses).mean().fillna(0).to_numpy()

    def _refitted(self, data: Trials | Events, values: Floats) -> Floats:
        """The same estimator, but starting only from the true values."""
        fit, space, likelihood = self.fit, self.fit.likelihood.space, self.fit.likelihood.on(data)
        if len(likelihood.units) != len(values):  # a unit made no choice at all
            return values
        free = values[:, list(space.free_positions)]
        objective = Posterior(likelihood) if fit.fitting.method == "map" else Objective(likelihood)
        if fit.group is not None:
            spreads = fit.group.set_index(["parameter", "term"])["estimate"].fillna(1.0).to_dict()
            shifts = {each.name: (each.entry, f"sd of {each.predictor}") for each in shifts_of(likelihood.model)}
            keys = [shifts.get(name, (name, "sd")) for name in space.names]
            spread = np.array(
                [np.hypot(spreads[key], spreads.get((key[0], f"{key[1]} between sessions"), 0)) for key in keys]
            )
            objective = Posterior(likelihood, space.to_link(free).mean(axis=0), spread)
        point, log_density, _ = objective.maximise(objective.to_point(free), np.arange(len(free)), 100 * ROUGH)
        return space.complete(np.where(np.isfinite(log_density)[:, None], objective.to_values(point), free))


def _compared(observed: Floats, simulated: Floats, bias: Floats | None = None) -> pd.DataFrame:
    """Judge each distance against each replicate's largest, which respects the statistics' correlations and skew.

    A bias shifts the expectation. It was measured on a few replicates, and at estimates in place of the truth, so it
    also widens the scatter: by its own noise, and by its size.
    """
    count, mean = len(simulated), np.nanmean(simulated, axis=0)
    departures = np.nan_to_num(simulated - mean)
    least = (1e-9 * np.maximum(np.abs(mean), np.abs(observed))) ** 2 + 1e-100  # so that rounding is no departure
    squares = (departures**2).sum(axis=0)
    # Each replicate is measured against the others, as the real data are against all.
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

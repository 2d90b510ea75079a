"""`recover`: can this design identify these parameters and models, and detect this effect?"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import pandas as pd

from puzzlebox import models
from puzzlebox.core import Agent
from puzzlebox.core.record import Floats
from puzzlebox.core.space import Space
from puzzlebox.data import Events, ReadOptions, Source, Trials, read
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.fitting import fit
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import Estimates, likelihood_modes, maximum_likelihood, maximum_posterior
from puzzlebox.inference.units import By
from puzzlebox.models import ModelLike
from puzzlebox.parallel.pieces import Arrays, Client, spread, spreading
from puzzlebox.results.storage import as_html, run_record, save_folder
from puzzlebox.simulation.design import design_of
from puzzlebox.tasks import TaskLike
from puzzlebox.validation.planned_study import PlannedStudy, detection_rates

# Given a seed, a simulated study: its data, and the free values behind each unit.
Generator = Callable[[tuple[int, ...]], tuple[Trials | Events, Floats]]


@dataclass(frozen=True, eq=False, repr=False)
class Recovery:
    """`table` has a row for each model's parameter. `confusion` has one for each model that made the data."""

    table: pd.DataFrame
    confusion: pd.DataFrame
    estimates: pd.DataFrame  # every simulated unit's true and recovered values
    power: pd.DataFrame | None
    notes: tuple[str, ...]
    run: dict[str, Any]

    def files(self) -> dict[str, pd.DataFrame]:
        """What is saved, by file name."""
        files = {"recovery.csv": self.table, "confusion.csv": self.confusion, "recovered.csv": self.estimates}
        return files if self.power is None else files | {"power.csv": self.power}

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the tables and `run.json`."""
        save_folder(folder, self.files(), self.run, overwrite)

    def __repr__(self) -> str:
        tables = (
            table.to_string(index=False) for table in (self.table, self.confusion, self.power) if table is not None
        )
        return "\n\n".join([*tables, "\n".join(self.notes)])

    def _repr_html_(self) -> str:
        return as_html(self.notes, self.table, self.confusion, self.power)


def recover(
    model: ModelLike | Fit | Sequence[ModelLike | Fit],
    data: Source | None = None,
    *,
    task: TaskLike | None = None,
    set: Mapping[str, Any] | None = None,
    subjects: int = 30,
    trials: int = 200,
    repeats: int = 4,
    method: Literal["mle", "map"] = "mle",
    effect: Mapping[str, float] | None = None,
    within: bool = False,
    studies: int = 200,
    seed: int = 0,
    client: Client = None,
    checkpoint: str | None = None,
    **read_options: Unpack[ReadOptions],
) -> Recovery:
    """Simulate each model, fit every model to the result, and see what comes back.

    Args:
        model: One or more models, or fits of them.
        data: Your own data. Their design is used, at the subjects' shrunken estimates.
        task: Without data, the task to simulate. With data, their schedule where the table does not reveal it.
        set: Without data, the group's typical value of parameters, and settings of the task.
        subjects: Without data, the number in one study.
        trials: Without data, the number for each subject.
        repeats: How many studies of each model to simulate.
        method: How each simulated subject is fitted.
        effect: For the power of a study of the first model, differences on the link scale: `{"learning_rate": 0.5}`.
        within: Whether every subject is in both conditions, with `trials` in each, and not in one of two groups.
        studies: How many studies to simulate for the power.
        seed: For all that is random.
        client: A Dask client, or its scheduler's address.
        checkpoint: A folder that keeps finished pieces, from which an interrupted run resumes.
    """
    given = list(model) if isinstance(model, list | tuple) else [model]
    fits = [each for each in given if isinstance(each, Fit)]
    observed = read(data, **read_options) if data is not None else fits[0].data if fits else None
    if method not in ("mle", "map"):
        raise unknown_name("method of recovery", method, ("mle", "map"))
    if not given or min(repeats, studies) < 1 or seed < 0:
        raise PuzzleboxError("Recovery needs at least one model, one repeat and one study, and no negative seed.")
    by: By = fits[0].options["by"] if fits else "subject"
    power = None
    with spreading(client, checkpoint):
        if observed is not None:
            if set or effect:
                raise PuzzleboxError("--set and --effect describe a planned study. Give --task, and no file.")
            sources, note = _own_design(given, observed, task, by)
        elif task is not None:
            planned = PlannedStudy.for_each(given, task, set or {}, subjects, trials, seed)
            sources, note = {study.model: (study.space, study.draw) for study in planned}, planned[0].description
            power = detection_rates(planned[0], effect, within, studies, seed) if effect else None
        else:
            raise PuzzleboxError("Recovery needs a design: give your data, or name a task with --task.")
        estimates, confusion = _study(sources, by, repeats, method, seed)
    notes = (
        note,
        f"Each model was simulated {repeats} times, and each {by} fitted by {method}.",
        f"The confusion matrix gives the share of {by}s for which each model had the lowest BIC.",
    )
    options: dict[str, Any] = {
        "model": [each.name for each in sources],
        "task": task,
        "set": set,
        "repeats": repeats,
        "seed": seed,
    }
    options |= {"method": method, "effect": effect, "within": within, "studies": studies}
    options |= read_options if observed is not None else {"subjects": subjects, "trials": trials}
    run = run_record("recover", observed, options, notes)
    return Recovery(_summary(estimates), confusion, estimates, power, notes, run)


def _own_design(
    given: Sequence[Any], data: Trials | Events, task: TaskLike | None, by: By
) -> tuple[dict[type[Agent], tuple[Space, Generator]], str]:
    design = design_of(data, task)

    def source(each: Any) -> tuple[Space, Generator]:
        if not isinstance(each, Fit):
            each = fit(each, data, by=by, method="em" if Likelihood.of(each, data, by).space.free else "mle")
        space, values = each.likelihood.space, each.values
        if each.options["by"] != by or not np.isfinite(values).all():
            raise PuzzleboxError(f"The fit of {each.model} needs an estimate for every {by}.")
        truth = values[:, list(space.free_positions)]
        return space, lambda seed: (design.simulate(each.likelihood.model, values, by, seed), truth)

    agents = [each.likelihood.model if isinstance(each, Fit) else models.model(each) for each in given]
    return dict(zip(agents, map(source, given), strict=True)), f"Your design, at the fitted values. {design.schedule}"


def _refit(piece: tuple[Likelihood, str]) -> Arrays:
    """Each unit's BIC and then, for the model that made the data, its estimates."""
    likelihood, method = piece
    estimates: Any = {"mle": maximum_likelihood, "map": maximum_posterior}[method](likelihood) if method else ()
    maxima = (estimates if method == "mle" else likelihood_modes(likelihood)).log_likelihood
    return len(likelihood.space.free) * np.log(np.maximum(likelihood.n_choices, 1)) - 2 * maxima, *estimates


def _study(
    sources: dict[type[Agent], tuple[Space, Generator]], by: By, repeats: int, method: str, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    pieces, truths = [], []
    for number, (maker, (_, generate)) in enumerate(sources.items()):
        for repeat in range(repeats):
            data, truth = generate((seed, number, repeat))
            truths.append((maker, truth))
            for model, (space, _) in sources.items():
                likelihood = Likelihood.of(model, data, by).but(space=space).trimmed()
                pieces.append((likelihood, method if model is maker else ""))
    results = iter(spread("Recovering", _refit, pieces, lambda piece: (piece[0].content(), piece[1])))

    names, tables, wins = [model.name for model in sources], [], []
    for maker, truth in truths:
        fitted = {model: next(results) for model in sources}
        bic = np.nan_to_num(np.column_stack([result[0] for result in fitted.values()]), nan=np.inf)
        lowest = bic <= bic.min(axis=1, keepdims=True) + 1e-6  # models that tie share the unit
        wins.append(
            pd.DataFrame(lowest / lowest.sum(axis=1, keepdims=True), columns=names).assign(simulated=maker.name)
        )
        estimates, entries = Estimates(*fitted[maker][1:]), sources[maker][0].names
        numbers: dict[str, Any] = {
            "true": truth,
            "estimate": estimates.values,
            "lower": estimates.lower,
            "upper": estimates.upper,
        }
        numbers["doubtful"] = estimates.at_bound | estimates.unidentified
        keys = {"model": maker.name, "parameter": np.tile(np.array(entries, str), len(truth))}
        tables.append(pd.DataFrame(keys | {name: array.ravel() for name, array in numbers.items()}))
    confusion = pd.concat(wins).groupby("simulated", sort=False).mean().reset_index()
    return pd.concat(tables, ignore_index=True), confusion


def _summary(estimates: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for model, own in estimates.groupby("model", sort=False):
        parameters = {name: each.reset_index(drop=True) for name, each in own.groupby("parameter", sort=False)}
        errors = pd.DataFrame({name: each["estimate"] - each["true"] for name, each in parameters.items()})
        trade_offs = errors.corr("spearman")
        for name, each in parameters.items():
            others, pair = trade_offs[name].drop(name).dropna(), each[["true", "estimate"]]
            partner = others.abs().idxmax() if len(others) else None
            rows.append(
                {
                    "model": model,
                    "parameter": name,
                    "correlation": pair.corr().iat[0, 1],
                    "rank_correlation": pair.corr("spearman").iat[0, 1],
                    "bias": errors[name].mean(),
                    "median_error": errors[name].median(),
                    "coverage": each["true"].between(each["lower"], each["upper"]).mean(),
                    "doubtful": each["doubtful"].mean(),
                    "trades_off_with": partner,
                    "trade_off": others.get(partner, np.nan),
                }
            )
    return pd.DataFrame(rows, columns=list(rows[0]) if rows else ["model", "parameter"])

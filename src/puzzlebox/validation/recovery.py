"""`recover`: can this design identify these parameters and models, and detect this effect?"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Unpack

import numpy as np
import pandas as pd

from puzzlebox import models
from puzzlebox.arrays import Floats
from puzzlebox.comparison.comparing import require_same_responses
from puzzlebox.core import Agent
from puzzlebox.core.naming import Settings
from puzzlebox.core.space import Space, parse_prior
from puzzlebox.data import Events, Source, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.fitting import estimated, fitted
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import Estimates, modes
from puzzlebox.inference.options import Fitting, OptionsButEffect
from puzzlebox.models import ModelLike
from puzzlebox.parallel.checkpoints import Arrays
from puzzlebox.parallel.pieces import spread, spreading
from puzzlebox.results import Note, Result
from puzzlebox.results.provenance import Json
from puzzlebox.simulation import design_of
from puzzlebox.tasks import TaskLike
from puzzlebox.validation.planned_study import PlannedStudy
from puzzlebox.validation.power import detection_rates


class _Source(NamedTuple):
    """A model that makes data. Given a seed, `draw` gives a study and the free values behind each unit."""

    model: type[Agent]
    space: Space
    draw: Callable[[tuple[int, ...]], tuple[Trials | Events, Floats]]


_MANY_PARAMETERS = 10  # beyond which the maximum behind a BIC is sought from two starts only


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Result):
    """`table` has a row for each model's parameter. `confusion` has one for each model that made the data."""

    command = "recover"
    file_names: ClassVar = {
        "table": "recovery.csv",
        "confusion": "confusion.csv",
        "estimates": "recovered.csv",
        "power": "power.csv",
    }
    shown = ("table", "confusion", "power")

    table: pd.DataFrame
    confusion: pd.DataFrame
    estimates: pd.DataFrame  # every simulated unit's true and recovered values
    power: pd.DataFrame | None

    @property
    def verdict(self) -> str:
        if (known := self.table.dropna(subset="correlation")).empty:
            return "No parameter varies enough to correlate its true and recovered values."
        worst = known.loc[known["correlation"].idxmin()]
        return (
            f"True and recovered values correlate least for {worst['parameter']} of {worst['model']} "
            f"({worst['correlation']:.2f})."
        )


def recover(
    model: ModelLike | Fit | Sequence[ModelLike | Fit],
    data: Source | None = None,
    *,
    task: TaskLike | None = None,
    set: Settings | None = None,
    subjects: int = 30,
    trials: int = 200,
    repeats: int = 4,
    effect: Mapping[str, float] | str | Sequence[str] | None = None,
    within: bool = False,
    treated_trials: float | None = None,
    studies: int = 200,
    **options: Unpack[OptionsButEffect],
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
        effect: Without data, differences on the link scale, `{"learning_rate": 0.5}`, for the power of a study of the
            first model. With data, formulas as in `fit`.
        within: Whether every subject is in both conditions, with `trials` in each, and not in one of two groups.
        treated_trials: The share of trials, at random, on which the effect acts, if it comes and goes as a laser does.
        studies: How many studies to simulate for the power.
        options: Those of `fit`, for each simulated study. One that names a parameter applies to models that have it.
    """
    given = list(model) if isinstance(model, Sequence) and not isinstance(model, str) else [model]
    fits = [each for each in given if isinstance(each, Fit)]
    sizes, formulas = (effect, None) if isinstance(effect, Mapping) else ({}, effect)
    fitting = Fitting.of({"by": fits[0].likelihood.by if fits else None, **options, "effect": formulas})
    fitting, power = replace(fitting, intervals=True), None
    observed = fitting.read(data) if data is not None else fits[0].data if fits else None
    if not given or min(repeats, studies) < 1:
        raise PuzzleboxError("Recovery needs at least one model, one repeat and one study.")
    with spreading(fitting.client, fitting.checkpoint):
        if observed is not None:
            if set or sizes:
                raise PuzzleboxError(
                    "--set and the size of an --effect describe a planned study. Give --task, and no file."
                )
            sources, fitting, design = _own_design(given, observed, task, fitting)
        elif task is None or formulas or fitting.reading or fitting.by == "all":
            raise PuzzleboxError(
                "Recovery needs a design: give your data, or name a task with --task. Formulas, options for reading "
                "and --by all need data."
            )
        else:
            fitting.refuse_idle_prior()
            planned = PlannedStudy.for_each(models.several(given), task, set or {}, (subjects, trials), fitting)  # type: ignore[arg-type]
            sources, design = (
                [_Source(each.simulator.model, each.space, each.draw) for each in planned],
                planned[0].description,
            )
            if within and treated_trials is not None:
                raise PuzzleboxError("An effect is on sessions (--within) or on trials (--treated-trials), not both.")
            treated = bool(within) if treated_trials is None else float(treated_trials)
            power = detection_rates(planned[0], sizes, treated, studies, fitting) if sizes else None
        estimates, confusion, identities = _study(sources, fitting, repeats)
    asked = {"model": list(identities), "task": task, "set": set, "repeats": repeats, **fitting.recorded}
    asked |= {"effect": effect, "within": within, "treated_trials": treated_trials, "studies": studies}
    asked |= {"subjects": subjects, "trials": trials} if observed is None else {}
    notes = (
        Note(design, "assumed", "design"),
        Note(
            f"Each model was simulated {repeats} times, and each {fitting.by} fitted by {fitting.method}.",
            "method",
            "repeats",
        ),
        Note(
            f"The confusion matrix gives the share of {fitting.by}s for which each model had the lowest BIC.",
            "method",
            "confusion",
        ),
    )
    table = _summary(estimates)
    return Recovery(table, confusion, estimates, power, data=observed, options=asked, notes=notes, models=identities)


def _own_design(
    given: Sequence[ModelLike | Fit], data: Trials | Events, task: TaskLike | None, fitting: Fitting
) -> tuple[list[_Source], Fitting, str]:
    design, unfitted = design_of(data, task), [each for each in given if not isinstance(each, Fit)]
    if not unfitted and (fitting.fix or fitting.free or fitting.bounds or fitting.prior):
        raise PuzzleboxError("A fit keeps its own fixed values, ranges and priors. To change them, give its model.")
    likelihoods = iter(fitting.likelihoods(unfitted, data) if unfitted else ())
    shrinking = replace(fitting, method="map" if any(map(_is_named, fitting.prior.values())) else "em", effect=())
    shrinking = replace(fitting if fitting.of_group else shrinking, intervals=False)
    fits = [each if isinstance(each, Fit) else fitted(next(likelihoods), data, shrinking) for each in given]
    by = fits[0].likelihood.by

    def source(fit: Fit) -> _Source:
        fit.likelihood.require_unchanged()
        model, space, values = fit.likelihood.model, fit.likelihood.space, fit.values
        if fit.likelihood.by != by or not np.isfinite(values).all():
            raise PuzzleboxError(f"The fit of {fit.model} needs an estimate for every {by}.")
        truth = values[:, list(space.free_positions)]
        return _Source(model, space, lambda seed: (design.simulate(model, values, by, seed), truth))

    return list(map(source, fits)), replace(fitting, by=by), f"Your design, at the fitted values. {design.schedule}"


def _is_named(prior: str) -> bool:
    """Whether it is a density in own units, which a group cannot have."""
    return parse_prior(prior)[0] != "link-normal"


def _refit(piece: tuple[Likelihood, Fitting | None]) -> Arrays:
    """Each unit's BIC and then, for the model that made the data, its estimates."""
    likelihood, fitting = piece
    estimates = None if fitting is None else estimated(likelihood, fitting)[0]
    if estimates and fitting and fitting.method == "mle":
        return likelihood.bic(estimates.log_likelihood), *estimates
    typical = np.tile([entry.value for entry in likelihood.space.free], (len(likelihood.units), 1))
    near = (estimates.values if estimates else typical) if typical.shape[1] > _MANY_PARAMETERS else None
    return likelihood.bic(modes(likelihood, with_prior=False, near=near).log_likelihood), *(estimates or ())


def _content(piece: tuple[Likelihood, Fitting | None]) -> object:
    likelihood, fitting = piece
    covariates = (
        pd.util.hash_pandas_object(likelihood.record.table).to_numpy() if fitting and fitting.of_group else None
    )
    return likelihood.content(), fitting and fitting.recorded, covariates


def _study(
    sources: list[_Source], fitting: Fitting, repeats: int
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Json]]:
    names, refitting = (
        [source.model.name for source in sources],
        replace(fitting, client=None, checkpoint=None, reading={}),
    )
    if len({*names}) < len(names):
        raise PuzzleboxError("Give each model under its own name.")
    pieces: list[tuple[Likelihood, Fitting | None]] = []
    truths, likelihoods = [], list[Likelihood]()
    for number, maker in enumerate(sources):
        for repeat in range(repeats):
            data, truth = maker.draw((fitting.seed, number, repeat))
            truths.append((number, truth))
            likelihoods = likelihoods or [Likelihood.of(s.model, data, fitting.by).but(space=s.space) for s in sources]
            require_same_responses(likelihoods)
            for source, likelihood in zip(sources, (each.on(data) for each in likelihoods), strict=True):
                whole = source is maker and fitting.of_group  # a group needs its subjects and their covariates
                pieces.append((likelihood if whole else likelihood.trimmed(), refitting if source is maker else None))
    results, tables, wins = iter(spread("Recovering", _refit, pieces, _content)), [], []
    for number, truth in truths:
        found = [next(results) for _ in sources]
        bic = np.nan_to_num(np.column_stack([result[0] for result in found]), nan=np.inf)
        lowest = bic <= bic.min(axis=1, keepdims=True) + 1e-6  # models that tie share the unit
        shares = pd.DataFrame(lowest / lowest.sum(axis=1, keepdims=True), columns=names)
        wins.append(shares.assign(simulated=names[number]))
        tables.append(_recovered(sources[number], truth, Estimates(*found[number][1:])))
    confusion = pd.concat(wins).groupby("simulated", sort=False).mean().reset_index()
    identities = {name: identity for each in likelihoods for name, identity in each.identity.items()}
    return pd.concat(tables, ignore_index=True), confusion, identities


def _recovered(source: _Source, truth: Floats, estimates: Estimates) -> pd.DataFrame:
    values = np.where(estimates.flat | ~np.isfinite(estimates.log_likelihood)[:, None], np.nan, estimates.values)
    numbers = {"true": truth, "estimate": values, "lower": estimates.lower, "upper": estimates.upper}
    columns = {name: array.ravel() for name, array in numbers.items()}
    keys = {"model": source.model.name, "parameter": np.tile(np.array(source.space.names, str), len(truth))}
    return pd.DataFrame(keys | columns | {"doubtful": (estimates.at_bound | estimates.unidentified).ravel()})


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

"""`compare`: rank models by how well they predict what they were not fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Unpack

import numpy as np
import pandas as pd

from puzzlebox import models
from puzzlebox.arrays import Floats
from puzzlebox.comparison.cross_validation import Folds, held_out
from puzzlebox.comparison.gaps import Gap
from puzzlebox.comparison.random_effects import select_models
from puzzlebox.data import Events, Source, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.fitting import estimated
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import modes
from puzzlebox.inference.options import Fitting, Options
from puzzlebox.inference.strategies import with_shared_labels
from puzzlebox.inference.units import unit_keys
from puzzlebox.models import ModelLike
from puzzlebox.parallel.pieces import spreading
from puzzlebox.progress import track
from puzzlebox.results import Note, Result
from puzzlebox.results.wording import joined

_WORST_PARETO_K = 0.7


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """`table` ranks the models, best first."""

    command = "compare"
    file_names: ClassVar = {"table": "comparison.csv", "by_subject": "held_out.csv"}
    stated = ("best", "rivals", "simplest", "n_held_out")

    table: pd.DataFrame
    by_subject: pd.DataFrame  # subjects x models: the held-out log-likelihood
    clusters: pd.DataFrame  # the same for whatever the standard errors are taken across
    n_held_out: int
    data: Trials | Events = field(kw_only=True)

    @property
    def best(self) -> str:
        """The model that predicted best."""
        return str(self.table["model"].iloc[0])

    def gap(self, model: str, other: str) -> tuple[float, float, bool]:
        """By how much one model out-predicts another, the standard error, and whether its 95% interval is above 0."""
        total, error, clear = Gap.of(self.clusters[model] - self.clusters[other])
        return float(total), float(error), bool(clear)

    @property
    def rivals(self) -> list[str]:
        """The models that the data cannot tell from the best."""
        return [model for model in self.table["model"].iloc[1:] if not self.gap(self.best, model)[2]]

    @property
    def simplest(self) -> str:
        """Of the best and its rivals, the one with the fewest parameters."""
        sizes = self.table.set_index("model")["n_parameters"]
        return str(sizes[[self.best, *self.rivals]].idxmin())

    @property
    def verdict(self) -> str:
        if len(self.table) == 1:
            return f"Only {self.best} was scored."
        runner_up = str(self.table["model"].iloc[1])
        gap, error, _ = self.gap(self.best, runner_up)
        lead = f"{self.best} predicts held-out data best, ahead of {runner_up} by {gap:,.1f} in log-likelihood"
        tie = f" The data cannot tell it apart from {', '.join(self.rivals)}." if self.rivals else ""
        tie += f" The simplest of them is {self.simplest}." * (self.simplest != self.best)
        return f"{lead} (standard error {error:,.1f}).{tie}"


def compare(model: ModelLike | Sequence[ModelLike], data: Source, **options: Unpack[Options]) -> Comparison:
    """Rank models by held-out likelihood, with AIC, BIC and random-effects selection beside it.

    The options are those of `fit`, and one that names a parameter applies to the models that have it. The methods `em`
    and `bayes` add the integrated evidence, and `bayes` adds PSIS-LOO. A model whose parameters follow a column
    from row to row is ranked with that effect and without. Models with and without times or ratings are ranked on
    the responses that all of them predict.
    """
    fitting = Fitting.of(options)
    observed = fitting.read(data)
    likelihoods = fitting.likelihoods(given := models.several(model), observed)
    plain = (each for each, prepared in zip(given, likelihoods, strict=True) if prepared.model is not each)
    without = [fitting.prepared(Likelihood.of(each, observed, fitting.by), row_effects=False) for each in plain]
    return compared([*likelihoods, *without], observed, fitting)


def require_same_responses(likelihoods: Sequence[Likelihood]) -> None:
    """A density of times has a unit, so it can be ranked only against another density of the same times."""
    first, *others = likelihoods
    for other in (other for other in others if {*other.responses} != {*first.responses}):
        raise PuzzleboxError(
            f"{first.model.name} is a model of {joined(first.responses)}, but {other.model.name} of "
            f"{joined(other.responses)}. Likelihoods of different responses cannot be ranked."
        )


def compared(
    likelihoods: Sequence[Likelihood], data: Trials | Events, fitting: Fitting, near: Mapping[str, Floats] | None = None
) -> Comparison:
    """The comparison of likelihoods that have been given the options. Some models' estimates may be at hand."""
    shared = [name for name in likelihoods[0].responses if all(name in each.responses for each in likelihoods)]
    fuller = [each.model.name for each in likelihoods if len(each.responses) > len(shared)]
    record, by = min(likelihoods, key=lambda each: len(each.responses)).record, likelihoods[0].by
    if shared == ["choice"] and len(record.layout.options) < 2:
        require_same_responses(likelihoods)
    if "rt" in shared and len({"misses" in each.responses for each in likelihoods}) > 1:
        raise PuzzleboxError("Only some of these models of times have a deadline. Give it to all of them, or to none.")
    if by == "all" and fitting.of_group:
        raise PuzzleboxError(f"{fitting.method} compares groups of units, so it cannot go with --by all.")
    if not (folds := Folds.of(record, by)).n_choices.sum():
        raise PuzzleboxError("There are too few choices to hold any out.")
    with spreading(fitting.client, fitting.checkpoint):
        scores = {
            each.model.name: _score(each, shared, folds, fitting, (near or {}).get(each.model.name))
            for each in track("Comparing", likelihoods)
        }
    for name in (name for name, score in scores.items() if not score.is_finite(folds)):
        raise PuzzleboxError(f"The likelihood of {name} is not a number for some of the data. `fit` shows where.")

    by_subject = pd.DataFrame({name: folds.by_subject(score.held_out) for name, score in scores.items()})
    clusters = pd.DataFrame({name: folds.by_cluster(score.held_out) for name, score in scores.items()})
    table = pd.DataFrame([{"model": name, **score.row} for name, score in scores.items()]).set_index("model")
    table["held_out_log_likelihood"] = clusters.sum()
    table["gap_to_best"], table["gap_standard_error"], _ = Gap.of(
        clusters.sub(clusters[clusters.sum().idxmax()], axis=0)
    )

    units = likelihoods[0].units
    owner = np.searchsorted(record.subject_starts, units.starts[units.first[:-1]], side="right") - 1
    evidence = pd.DataFrame({name: score.evidence for name, score in scores.items() if score.evidence is not None})
    from_held_out = evidence.empty or bool(fuller)
    selection = select_models(by_subject if from_held_out else evidence.groupby(owner).sum())
    table = table.join(selection.table.set_index("model").drop(columns="count"))
    basis = "held-out likelihood" if from_held_out else "integrated evidence"
    across = "subjects" if folds.across_subjects else "held-out stretches, so they speak only of the subjects at hand"
    notes = [
        Note(f"Held out: {folds.description}.", "method", "held out"),
        Note(f"Standard errors are across {len(clusters):,} {across}.", "method", "errors"),
        Note(f"Frequencies and exceedance probabilities come from each subject's {basis}.", "method", "selection"),
        *_with_loo(table, scores, by),
        *_with_shares(table, likelihoods, folds, data),
    ]
    if fuller:
        text = (
            f"The models are ranked on what all of them predict: {joined(shared)}. Those with further responses were "
            f"fitted to those too, and so have no AIC, BIC or evidence here: {joined(fuller)}."
        )
        notes.append(Note(text, "method", "responses"))
    if fitting.effect:
        notes.append(
            Note(
                "Held-out scores fit each unit alone, so effects between units enter only the evidence.",
                "method",
                "effects",
            )
        )
    return Comparison(
        table.sort_values("held_out_log_likelihood", ascending=False, kind="stable").reset_index(),
        by_subject.set_axis(unit_keys(record, "subject")["subject"].iloc[by_subject.index]),
        clusters,
        int(folds.n_choices.sum()),
        data=data,
        options={"model": list(scores), **fitting.recorded, "by": by},
        notes=tuple(notes),
        models={name: identity for each in likelihoods for name, identity in each.identity.items()},
    )


@dataclass(frozen=True)
class _Score:
    row: dict[str, float]
    held_out: Floats
    evidence: Floats | None = None  # of each unit
    loo: tuple[Floats, Floats] | None = None

    def is_finite(self, folds: Folds) -> bool:
        return bool(np.isfinite([*self.held_out[folds.n_choices > 0], *self.row.values()]).all())


def _score(
    likelihood: Likelihood, shared: Sequence[str], folds: Folds, fitting: Fitting, near: Floats | None
) -> _Score:
    size = len(likelihood.space.free)
    if likelihood.model.held_out_only:
        from puzzlebox.comparison.ceiling import network_held_out

        return _Score({"n_parameters": size}, network_held_out(likelihood, folds, fitting.seed))
    values, maxima = modes(likelihood, with_prior=False, near=near)
    predicted = held_out(likelihood, folds, values, judged := likelihood.of_only(shared))
    if judged is not likelihood:
        return _Score({"n_parameters": size, "log_likelihood": judged(values)[:, 0].sum()}, predicted)
    bic, aic = likelihood.bic(maxima), 2 * size * np.count_nonzero(likelihood.n_choices) - 2 * maxima.sum()
    row = {"n_parameters": size, "log_likelihood": maxima.sum(), "aic": aic, "bic": bic.sum()}
    if not fitting.of_group:
        return _Score(row, predicted)
    evidence, loo = maxima, (maxima, 0 * maxima)
    if size and (group := estimated(with_shared_labels(likelihood), replace(fitting, intervals=False))[1]):
        evidence = group.unit_evidence
        if group.chains:
            from puzzlebox.inference.hierarchical.leave_one_out import leave_one_out

            loo = leave_one_out(likelihood, group.chains, fitting.seed)
    row["log_evidence"] = evidence.sum()
    return _Score(row, predicted, evidence, loo if fitting.method == "bayes" else None)


def _with_loo(table: pd.DataFrame, scores: dict[str, _Score], by: str) -> list[Note]:
    if not (loo := {name: score.loo for name, score in scores.items() if score.loo is not None}):
        return []
    best = max(loo.values(), key=lambda pair: pair[0].sum())[0]
    table["elpd_loo"] = {name: density.sum() for name, (density, _) in loo.items()}
    table["elpd_loo_gap_standard_error"] = {name: float(Gap.of(each - best).error) for name, (each, _) in loo.items()}
    table["loo_unreliable_units"] = {name: (k > _WORST_PARETO_K).sum() for name, (_, k) in loo.items()}
    table["loo_unit"] = by
    text = f"PSIS-LOO leaves out one {by} at a time. A unit is unreliable where Pareto k exceeds {_WORST_PARETO_K}."
    return [Note(text, "method", "loo")]


def _with_shares(
    table: pd.DataFrame, likelihoods: Sequence[Likelihood], folds: Folds, data: Trials | Events
) -> list[Note]:
    if not (ceilings := [each.model.name for each in likelihoods if each.model.held_out_only]):
        return []
    floor = folds.score(Likelihood.of("random", data, "all"), np.zeros((len(folds.training), 0))).sum()
    if (reach := table["held_out_log_likelihood"][ceilings].max() - floor) <= 0:
        text = f"{ceilings[0]} predicts no better than chance, so there is no predictable behaviour to share."
        return [Note(text, "absent", "ceiling")]
    table["share_of_predictable"] = (table["held_out_log_likelihood"] - floor) / reach
    text = f"The share of predictable behaviour is 0 at chance and 1 at {ceilings[0]}, and a rule can exceed that."
    return [Note(text, "method", "ceiling")]

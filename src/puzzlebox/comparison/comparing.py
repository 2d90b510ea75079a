"""`compare`: rank models by how well they predict what they were not fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack, get_args

import numpy as np
import pandas as pd

from puzzlebox.comparison.cross_validation import Folds, held_out
from puzzlebox.comparison.random_effects import select_models
from puzzlebox.core.record import Floats, Integers
from puzzlebox.core.space import Space
from puzzlebox.data import Events, ReadOptions, Source, Trials, read
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.fitting import Method
from puzzlebox.inference.hierarchical.group_fit import fit_group, leave_one_out
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import likelihood_modes, piece_by_piece
from puzzlebox.inference.units import By, unit_keys
from puzzlebox.models import ModelLike
from puzzlebox.models.bandit.heuristics import Random
from puzzlebox.parallel.pieces import Client, spreading
from puzzlebox.progress import track
from puzzlebox.results.storage import as_html, run_record, save_folder

_FEWEST_SUBJECTS = 5  # with fewer, a standard error across subjects is itself too uncertain to use
_WORST_PARETO_K = 0.7


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`table` ranks the models, best first. Indexing the comparison indexes that table."""

    table: pd.DataFrame
    by_subject: pd.DataFrame  # subjects x models: the held-out log-likelihood
    clusters: pd.DataFrame  # the same for whatever the standard errors are taken across
    n_held_out: int
    notes: tuple[str, ...]
    data: Trials | Events
    options: dict[str, Any]

    def __getitem__(self, column: Any) -> Any:
        return self.table[column]

    @property
    def best(self) -> str:
        """The model that predicted best."""
        return str(self.table["model"].iloc[0])

    def gap(self, model: str, other: str) -> tuple[float, float, bool]:
        """By how much one model out-predicts another, the standard error, and whether its 95% interval is above 0."""
        from scipy.special import stdtrit

        gaps = (self.clusters[model] - self.clusters[other]).to_numpy()
        error = _error_of_sum(gaps)
        return float(gaps.sum()), error, bool(gaps.sum() > max(stdtrit(len(gaps) - 1, 0.975) * error, 1e-6))

    @property
    def rivals(self) -> list[str]:
        """The models that the data cannot tell from the best."""
        return [model for model in self.table["model"].iloc[1:] if not self.gap(self.best, model)[2]]

    @property
    def verdict(self) -> str:
        """What won and by how much, in plain words."""
        if len(self.table) == 1:
            return f"Only {self.best} was scored."
        runner_up = str(self.table["model"].iloc[1])
        gap, error, _ = self.gap(self.best, runner_up)
        lead = f"{self.best} predicts held-out data best, ahead of {runner_up} by {gap:,.1f} in log-likelihood"
        tie = f" The data cannot tell it apart from {', '.join(self.rivals)}." if self.rivals else ""
        return f"{lead} (standard error {error:,.1f}).{tie}"

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write `comparison.csv` and `run.json`."""
        run = run_record("compare", self.data, self.options, (self.verdict, *self.notes))
        save_folder(folder, {"comparison.csv": self.table}, run, overwrite)

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(index=False), self.verdict, *self.notes])

    def _repr_html_(self) -> str:
        return as_html([self.verdict, *self.notes], self.table)


def compare(
    model: Sequence[ModelLike],
    data: Source,
    *,
    method: Method = "mle",
    by: By = "subject",
    fix: Mapping[str, float] | None = None,
    free: Sequence[str] | None = None,
    seed: int = 0,
    client: Client = None,
    checkpoint: str | None = None,
    **read_options: Unpack[ReadOptions],
) -> Comparison:
    """Rank models by held-out likelihood, with AIC, BIC and random-effects selection beside it.

    `fix` and `free` apply to the models that have the parameter. The methods `em` and `bayes` add the integrated
    evidence, and `bayes` adds PSIS-LOO. The other options are those of `fit`.
    """
    if method not in get_args(Method):
        raise unknown_name("method", method, get_args(Method))
    if seed < 0:
        raise PuzzleboxError(f"The seed cannot be negative, but is {seed}.")
    if by == "all" and method in ("em", "bayes"):
        raise PuzzleboxError(f"{method} compares groups of units, so it cannot go with --by all.")
    observed = read(data, **read_options)
    free = [free] if isinstance(free, str) else free
    likelihoods = _likelihoods(
        model if isinstance(model, list | tuple) else [model], observed, by, fix or {}, free or ()
    )
    record = likelihoods[0].record
    folds = Folds.of(record, by)
    if not folds.n_choices.sum():
        raise PuzzleboxError("There are too few choices to hold any out.")
    with spreading(client, checkpoint):
        scores = {each.model.name: _score(each, folds, method, by, seed) for each in track("Comparing", likelihoods)}

    subjects = unit_keys(record, "subject")["subject"]
    pieces = pd.DataFrame({name: score.held_out for name, score in scores.items()})[folds.n_choices > 0]
    if (failed := pieces.columns[~np.isfinite(pieces).all()]).size:
        raise PuzzleboxError(f"The likelihood of {failed[0]} is not a number for some of the data. `fit` shows where.")
    by_subject = pieces.groupby(folds.subject[folds.n_choices > 0]).sum()
    across_subjects = len(by_subject) >= _FEWEST_SUBJECTS
    clusters = by_subject if across_subjects else pieces
    table = pd.DataFrame([{"model": name, **score.row} for name, score in scores.items()]).set_index("model")
    best = pieces.sum().idxmax()
    table["held_out_log_likelihood"] = pieces.sum()
    table["gap_to_best"] = pieces.sum() - pieces[best].sum()
    table["gap_standard_error"] = {name: _error_of_sum(clusters[name] - clusters[best]) for name in scores}

    units = likelihoods[0].units
    owner = np.searchsorted(record.subject_starts, units.starts[units.first[:-1]], side="right") - 1
    evidence = {name: score.evidence for name, score in scores.items() if score.evidence is not None}
    selection = select_models(
        by_subject if by == "all" or not evidence else pd.DataFrame(evidence).groupby(owner).sum()
    )
    table = table.join(selection.table.set_index("model").drop(columns="count"))
    basis = "held-out likelihood" if by == "all" else "integrated evidence" if method in ("em", "bayes") else "BIC"
    notes = [
        f"Held out: {folds.description}.",
        f"Standard errors are across {len(clusters):,} "
        + ("subjects." if across_subjects else "held-out stretches, so they speak only of the subjects at hand."),
        f"Frequencies and exceedance probabilities come from each subject's {basis}.",
        *_with_loo(table, scores, by),
        *_with_shares(table, likelihoods, folds),
    ]
    table = table.sort_values("held_out_log_likelihood", ascending=False, kind="stable").reset_index()
    options = {
        "model": list(scores),
        "method": method,
        "by": by,
        "fix": fix,
        "free": free,
        "seed": seed,
        **read_options,
    }
    by_subject = by_subject.set_axis(subjects.iloc[by_subject.index])
    return Comparison(table, by_subject, clusters, int(folds.n_choices.sum()), tuple(notes), observed, options)


def _likelihoods(
    given: Sequence[Any], data: Trials | Events, by: By, fix: Mapping[str, float], free: Sequence[str]
) -> list[Likelihood]:
    found = [Likelihood.of(model, data, by) for model in given]
    names = [each.model.name for each in found]
    if not names or len(set(names)) < len(names):
        raise PuzzleboxError("Give at least one model, and each under its own name.")
    for name in (*fix, *free):
        if not any(each.space.knows(name) for each in found):
            raise unknown_name(
                "parameter", name, {e.name: 0 for each in found for e in each.space.entries if e.applies}
            )

    def adjusted(each: Likelihood) -> Likelihood:
        own = {name: value for name, value in fix.items() if each.space.knows(name)}
        record = found[0].record if each.model.columns == found[0].model.columns else each.record  # one copy
        return each.but(record=record, space=each.space.changed(own, list(filter(each.space.knows, free))))

    return list(map(adjusted, found))


@dataclass(frozen=True)
class _Score:
    row: dict[str, float]
    held_out: Floats
    evidence: Floats | None = None  # of each unit
    loo: tuple[Floats, Floats] | None = None


def _score(likelihood: Likelihood, folds: Folds, method: Method, by: By, seed: int) -> _Score:
    size = len(likelihood.space.free)
    if likelihood.model.held_out_only:
        from puzzlebox.comparison.ceiling import network_held_out

        return _Score({"n_parameters": size}, network_held_out(likelihood, folds))
    n_choices: Integers = likelihood.n_choices
    maxima = piece_by_piece(likelihood_modes, likelihood).log_likelihood
    bic = size * np.log(np.maximum(n_choices, 1)) - 2 * maxima
    aic = 2 * size * np.count_nonzero(n_choices) - 2 * maxima.sum()
    row = {"n_parameters": size, "log_likelihood": maxima.sum(), "aic": aic, "bic": bic.sum()}
    if method in ("mle", "map"):
        return _Score(row, held_out(likelihood, folds), -bic / 2)
    evidence, loo = maxima, (maxima, 0 * maxima)
    if size:
        fitted = fit_group(likelihood, by, (), seed, (4, 5000) if method == "bayes" else None)
        evidence, loo = fitted.unit_evidence, leave_one_out(likelihood, fitted, seed) if fitted.chains else loo
    row["log_evidence"] = evidence.sum()
    return _Score(row, held_out(likelihood, folds), evidence, loo if method == "bayes" else None)


def _error_of_sum(parts: Any) -> float:
    return float(np.sqrt(len(parts)) * np.std(parts, ddof=1)) if len(parts) > 1 else np.nan


def _with_loo(table: pd.DataFrame, scores: dict[str, _Score], by: By) -> list[str]:
    loo = {name: score.loo for name, score in scores.items() if score.loo is not None}
    if not loo:
        return []
    best = max(loo.values(), key=lambda pair: pair[0].sum())[0]
    table["elpd_loo"] = {name: density.sum() for name, (density, _) in loo.items()}
    table["elpd_loo_gap_standard_error"] = {name: _error_of_sum(density - best) for name, (density, _) in loo.items()}
    table["loo_unreliable_units"] = {name: (k > _WORST_PARETO_K).sum() for name, (_, k) in loo.items()}
    table["loo_unit"] = unit = "session" if by == "session" else "subject"
    return [f"PSIS-LOO leaves out one {unit} at a time. A unit is unreliable where Pareto k exceeds {_WORST_PARETO_K}."]


def _with_shares(table: pd.DataFrame, likelihoods: list[Likelihood], folds: Folds) -> list[str]:
    ceilings = [each.model.name for each in likelihoods if each.model.held_out_only]
    if not ceilings:
        return []
    chance = likelihoods[0].but(model=Random, space=Space(()))
    floor = folds.score(chance, np.zeros((len(folds.training), 0))).sum()
    if (reach := table["held_out_log_likelihood"][ceilings].max() - floor) <= 0:
        return [f"{ceilings[0]} predicts no better than chance, so there is no predictable behaviour to share."]
    table["share_of_predictable"] = (table["held_out_log_likelihood"] - floor) / reach
    return [f"The share of predictable behaviour is 0 at chance and 1 at {ceilings[0]}, and a rule can exceed that."]

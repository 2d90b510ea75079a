"""`fit`: one model, estimated from data."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack, get_args

from puzzlebox.data import ReadOptions, Source, read
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.hierarchical.group_fit import fit_group
from puzzlebox.inference.hierarchical.population import unit_for_effects
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import maximum_likelihood, maximum_posterior, piece_by_piece
from puzzlebox.inference.parameter_table import parameter_table
from puzzlebox.inference.units import By, Units
from puzzlebox.models import ModelLike
from puzzlebox.parallel.pieces import Client, spreading

Method = Literal["mle", "map", "em", "bayes"]


def fit(
    model: ModelLike,
    data: Source,
    *,
    method: Method = "mle",
    by: By = "subject",
    fix: Mapping[str, float] | None = None,
    free: Sequence[str] | None = None,
    bounds: Mapping[str, tuple[float, float]] | None = None,
    prior: Mapping[str, str] | None = None,
    effect: str | Sequence[str] | None = None,
    chains: int = 4,
    max_draws: int = 5000,
    seed: int = 0,
    client: Client = None,
    checkpoint: str | None = None,
    **read_options: Unpack[ReadOptions],
) -> Fit:
    """Estimate a model's parameters for each subject, for each session, or for all together.

    Args:
        model: A name such as `"q-learning+lapse"`, or a class.
        data: Anything that `read` accepts; further keywords go to `read`.
        method: `mle` and `map` fit each unit alone. `em` (empirical Bayes) and `bayes` fit the group too.
        by: What shares one set of parameters: a `subject`, a `session`, or `all`.
        fix: Values at which to hold parameters.
        free: Parameters to estimate that the model fixes by default.
        bounds: Other ranges, as in `{"inverse_temperature": (0, 20)}`.
        prior: Other priors, as in `{"learning_rate": "beta(1.1, 1.1)"}`.
        effect: Formulas such as `"learning_rate ~ drug + age"`, for `em` and `bayes`.
        chains: For `bayes`, the number of chains.
        max_draws: For `bayes`, the budget of draws for each chain.
        seed: For `em` and `bayes`. The other methods draw nothing at random.
        client: A Dask client, or its scheduler's address, to spread the units of `mle` and `map` over.
        checkpoint: A folder that keeps finished pieces, from which an interrupted run resumes.
    """
    effects = [effect] if isinstance(effect, str) else list(effect or ())
    _check_options(method, bool(effects), bool(prior), chains, max_draws, seed)
    observed = read(data, **read_options)
    likelihood = Likelihood.of(model, observed, by)
    if likelihood.model.held_out_only:
        raise PuzzleboxError(f"{likelihood.model.name} is scored on held-out data only. Give it to `compare`.")
    by = unit_for_effects(likelihood.record, by, effects)
    space = likelihood.space.changed(fix, free, bounds, prior)
    likelihood = likelihood.but(space=space, units=Units.of(likelihood.record, by))
    options: dict[str, Any] = {"method": method, "by": by, "fix": fix, "free": free, "bounds": bounds, "prior": prior}
    options |= {"effect": effects, "chains": chains, "max_draws": max_draws, "seed": seed, **read_options}
    if method in ("em", "bayes"):
        group = fit_group(likelihood, by, effects, seed, (chains, max_draws) if method == "bayes" else None)
        return Fit(observed, likelihood, group.parameters, options, group)
    with spreading(client, checkpoint):
        estimates = piece_by_piece(maximum_posterior if method == "map" else maximum_likelihood, likelihood)
    return Fit(observed, likelihood, parameter_table(likelihood, by, estimates), options)


def _check_options(method: str, effects: bool, priors: bool, chains: int, max_draws: int, seed: int) -> None:
    if method not in get_args(Method):
        raise unknown_name("method", method, get_args(Method))
    if effects and method in ("mle", "map"):
        raise PuzzleboxError("Effects are part of a group model. Add --method em or --method bayes.")
    if priors and method == "mle":
        raise PuzzleboxError("Maximum likelihood uses no prior. Add --method map.")
    if chains < 2 or max_draws < 10 or seed < 0:
        raise PuzzleboxError("There must be at least 2 chains and 10 draws, and the seed cannot be negative.")

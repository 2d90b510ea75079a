"""`fit`: one model, estimated from data."""

from collections.abc import Mapping, Sequence
from typing import Literal, Unpack, get_args

from puzzlebox.data import ReadOptions, Source, read
from puzzlebox.errors import unknown_name
from puzzlebox.inference.estimation import maximum_likelihood, maximum_posterior, piece_by_piece
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.results import Fit, parameter_table
from puzzlebox.inference.units import By
from puzzlebox.models import ModelLike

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
    **read_options: Unpack[ReadOptions],
) -> Fit:
    """Estimate a model's parameters for each subject, for each session, or for all together."""
    if method not in get_args(Method):
        raise unknown_name("method", method, get_args(Method))
    observed = read(data, **read_options)
    likelihood = Likelihood.of(model, observed, by)
    likelihood = likelihood.but(space=likelihood.space.changed(fix, free, bounds, prior))
    options = {"method": method, "by": by, "fix": fix, "free": free, "bounds": bounds, "prior": prior}
    estimates = piece_by_piece(maximum_likelihood if method == "mle" else maximum_posterior, likelihood)
    return Fit(observed, likelihood, parameter_table(likelihood, by, estimates), options)

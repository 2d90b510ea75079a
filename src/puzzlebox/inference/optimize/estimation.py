"""Estimates for each unit on its own, by maximum likelihood or at the mode of the posterior."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar, get_type_hints

import numpy as np
from numpy.typing import NDArray

from puzzlebox.core.record import Floats
from puzzlebox.engine.backend import core_count
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.intervals import Z_95, covariances, likelihood_intervals
from puzzlebox.inference.optimize.objective import Objective, Posterior
from puzzlebox.inference.optimize.starts import FINE, find_optima
from puzzlebox.parallel.pieces import on_cluster, spread

Columns = TypeVar("Columns", bound=tuple[NDArray[np.generic], ...])

_ROWS_PER_PIECE = 1 << 20
_UNITS_PER_PIECE = 2000


class Estimates(NamedTuple):
    """Arrays with a row for each unit and, but for the first three, a column for each free parameter."""

    log_likelihood: Floats
    log_prior: Floats
    converged: NDArray[np.bool_]
    values: Floats
    lower: Floats
    upper: Floats
    at_bound: NDArray[np.bool_]
    unidentified: NDArray[np.bool_]


class Modes(NamedTuple):
    """Each unit's best values, and the log-likelihood there."""

    values: Floats
    log_likelihood: Floats


def maximum_likelihood(likelihood: Likelihood) -> Estimates:
    """With likelihood intervals."""
    objective = Objective(likelihood)
    lower, upper, optimum = likelihood_intervals(objective, found := find_optima(objective))
    if (raised := np.flatnonzero(optimum.log_density > found.log_density)).size:
        again = Objective(likelihood.but(units=likelihood.units.take(raised)))
        polished = again.maximise(optimum.point[raised], np.arange(len(raised)), FINE)
        lower[raised], upper[raised], _ = likelihood_intervals(again, polished)
        optimum.point[raised], optimum.log_density[raised], optimum.converged[raised] = polished
    values, lower, upper = map(objective.to_values, (optimum.point, lower, upper))
    low, high = objective.limits
    open_ended = np.array([entry.link == "identity" for entry in objective.entries], bool)
    # An open-ended parameter whose interval runs into the search's limit could be anything beyond it.
    unidentified = np.where(open_ended, (lower <= low) | (upper >= high), upper - lower >= 0.97 * (high - low))
    at_bound = ((values <= low) | (values >= high)) & ~unidentified
    return Estimates(
        optimum.log_density, np.zeros(len(values)), optimum.converged, values, lower, upper, at_bound, unidentified
    )


def maximum_posterior(likelihood: Likelihood) -> Estimates:
    """With the intervals of a normal approximation on the link scale."""
    posterior, units = Posterior(likelihood), np.arange(len(likelihood.units))
    point, log_density, converged = find_optima(posterior)
    spread = np.minimum(np.sqrt(np.einsum("uii->ui", covariances(posterior.hessian_at(point, units)))), 15.0)
    values, lower, upper = (posterior.to_values(point + z * spread) for z in (0, -Z_95, Z_95))
    log_prior = posterior.log_prior(point, units)[:, 0]
    bounded = np.array([entry.link == "logit" for entry in posterior.entries], bool)
    at_bound = bounded & (np.abs(point) > 10) & (np.abs(point - posterior.centres) > 5)
    unidentified = (spread * posterior.unit > 0.9 * posterior.spread) & ~at_bound  # the data left the prior as it was
    return Estimates(log_density - log_prior, log_prior, converged, values, lower, upper, at_bound, unidentified)


def without_influence(likelihood: Likelihood, values: Floats, *ends: Floats) -> NDArray[np.bool_]:
    """Units x parameters: where the likelihood is the same at both ends of that parameter's interval."""
    here, alone = likelihood(values)[:, 0], np.eye(values.shape[1], dtype=bool)
    moved = np.array([[likelihood(np.where(one, end, values))[:, 0] for one in alone] for end in ends])
    return np.isclose(moved, here, rtol=0, atol=1e-10).all(axis=0).T


def likelihood_modes(likelihood: Likelihood) -> Modes:
    """Maximum likelihood, without intervals."""
    objective = Objective(likelihood)
    optimum = find_optima(objective)
    return Modes(objective.to_values(optimum.point), optimum.log_density)


def posterior_modes(likelihood: Likelihood) -> Modes:
    """The mode of the posterior, without intervals."""
    posterior = Posterior(likelihood)
    point, log_density, _ = find_optima(posterior)
    return Modes(posterior.to_values(point), log_density - posterior.log_prior(point, np.arange(len(point)))[:, 0])


def piece_by_piece(method: Callable[[Likelihood], Columns], likelihood: Likelihood) -> Columns:
    """Apply a method to a few units at a time, which bounds memory, occupies the cores or a cluster, and can resume."""
    units = likelihood.units
    load = np.maximum(units.lengths / _ROWS_PER_PIECE, 1 / _UNITS_PER_PIECE).sum()
    count, cores = int(np.ceil(load)), core_count()
    if count >= cores:
        count += -count % cores  # whole pieces keep the cores busier than each piece's replays would
    groups = np.array_split(np.arange(len(units)), min(len(units), count))
    pieces = [likelihood.but(units=units.take(group)) for group in groups]
    pieces = [piece.trimmed() for piece in pieces] if on_cluster() else pieces
    results = spread(
        f"Fitting {likelihood.model.name}", method, pieces, lambda piece: (method.__name__, piece.content())
    )
    return get_type_hints(method)["return"](*map(np.concatenate, zip(*results, strict=True)))

"""Estimates for each unit on its own, by maximum likelihood or at the mode of the posterior."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.intervals import Z_95, Seen, covariances, likelihood_intervals
from puzzlebox.inference.optimize.objective import Objective, Posterior, WithinGroup
from puzzlebox.inference.optimize.optimiser import Optimum
from puzzlebox.inference.optimize.starts import FINE, find_optima, optima_near
from puzzlebox.parallel.checkpoints import Arrays
from puzzlebox.parallel.pieces import on_cluster, spread
from puzzlebox.parallel.threads import core_count

_WORK_PER_PIECE = 1 << 22  # rows times the square of the number of parameters
_LEAST_ROWS = 500  # what a unit costs however short it is


class Estimates(NamedTuple):
    """Arrays with a row for each unit and, but for the first three, a column for each free parameter."""

    log_likelihood: Floats
    log_prior: Floats
    converged: Flags
    values: Floats
    lower: Floats
    upper: Floats
    at_bound: Flags
    unidentified: Flags
    flat: Flags  # where the likelihood does not depend on the value at all, which is then only a default


class Modes(NamedTuple):
    """Each unit's best values, and the log-likelihood there."""

    values: Floats
    log_likelihood: Floats


def estimate_units(likelihood: Likelihood, *, with_prior: bool, intervals: bool) -> Estimates:
    """By maximum likelihood, with likelihood intervals, or at the posterior's mode, with those of a normal there."""
    method = _maximum_posterior if with_prior else _maximum_likelihood
    return Estimates(*_piece_by_piece(partial(method, intervals=intervals), (method.__name__, intervals), likelihood))


def modes(likelihood: Likelihood, *, with_prior: bool, near: Floats | None = None) -> Modes:
    """Only where the optima are. Given values `near` them, ascents start there and at the priors' centres alone."""
    if near is not None and likelihood.model.smooth and likelihood.space.free:
        pieces = [(own, near[units], with_prior) for units, own in _pieces(likelihood)]
        found = spread(f"Fitting {likelihood.model.name}", _modes_near, pieces, lambda own: (own[0].content(), own[1:]))
        return Modes(*map(np.concatenate, zip(*found, strict=True)))
    return Modes(*_piece_by_piece(partial(_modes, with_prior=with_prior), ("modes", with_prior), likelihood))


def optima_within_group(posterior: WithinGroup) -> Optimum:
    """The highest point of every unit."""
    pieces = [(own, posterior.means[units], posterior.precision[units]) for units, own in _pieces(posterior.likelihood)]
    found = spread(
        f"Fitting {posterior.likelihood.model.name}", _optima, pieces, lambda own: (own[0].content(), own[1:])
    )
    return Optimum(*map(np.concatenate, zip(*found, strict=True)))


def _optima(piece: tuple[Likelihood, Floats, Floats]) -> Optimum:
    return find_optima(WithinGroup(*piece))


def _maximum_likelihood(likelihood: Likelihood, intervals: bool) -> Estimates:
    objective, seen = Objective(likelihood), Seen()
    optimum, (low, high) = find_optima(objective, seen.add if intervals else None), objective.limits
    lower, upper = np.full((2, *optimum.point.shape), np.nan)
    if intervals:
        lower, upper, optimum = _with_intervals(objective, optimum, seen)
    values, flat = likelihood.without_influence(objective.to_values(optimum.point), optimum.log_density)
    open_ended = np.array([entry.link == "identity" for entry in objective.entries], bool)
    # An open-ended parameter whose interval runs into the search's limit could be anything beyond it.
    unidentified = flat | np.where(open_ended, (lower <= low) | (upper >= high), upper - lower >= 0.97 * (high - low))
    at_bound, no_prior = ((values <= low) | (values >= high)) & ~unidentified, np.zeros(len(values))
    return Estimates(
        optimum.log_density, no_prior, optimum.converged, values, lower, upper, at_bound, unidentified, flat
    )


def _with_intervals(objective: Objective, found: Optimum, seen: Seen) -> tuple[Floats, Floats, Optimum]:
    """Profiling may come upon a higher optimum, which then gets intervals of its own."""
    lower, upper, optimum = likelihood_intervals(objective, found, seen)
    if (raised := np.flatnonzero(optimum.log_density > found.log_density)).size:
        again = Objective(objective.likelihood.but(units=objective.likelihood.units.take(raised)))
        polished = again.maximise(optimum.point[raised], np.arange(len(raised)), FINE)
        lower[raised], upper[raised], _ = likelihood_intervals(again, polished, seen.of(raised))
        optimum.point[raised], optimum.log_density[raised], optimum.converged[raised] = polished
    return objective.to_values(lower), objective.to_values(upper), optimum


def _maximum_posterior(likelihood: Likelihood, intervals: bool) -> Estimates:
    posterior, units = Posterior(likelihood), np.arange(len(likelihood.units))
    point, log_density, converged = find_optima(posterior)
    spread = np.full(point.shape, np.nan)
    if intervals:
        spread = np.minimum(np.sqrt(np.einsum("uii->ui", covariances(posterior.hessian_at(point, units)))), 15.0)
    with np.errstate(invalid="ignore"):
        values, lower, upper = map(posterior.to_values, (point, point - Z_95 * spread, point + Z_95 * spread))
    log_prior = posterior.log_prior(point, units)[:, 0]
    values, flat = likelihood.without_influence(values, log_density - log_prior)
    bounded = np.array([entry.link == "logit" for entry in posterior.entries], bool)
    at_bound = bounded & (np.abs(point) > 10) & (np.abs(point - posterior.centres) > 5) & ~flat
    as_the_prior = (spread * posterior.unit > 0.9 * posterior.spread) & ~at_bound
    return Estimates(
        log_density - log_prior, log_prior, converged, values, lower, upper, at_bound, as_the_prior | flat, flat
    )


def _modes(likelihood: Likelihood, with_prior: bool) -> Modes:
    objective = Posterior(likelihood) if with_prior else Objective(likelihood)
    point, log_density, _ = find_optima(objective)
    return Modes(objective.to_values(point), log_density - objective.log_prior(point, np.arange(len(point)))[:, 0])


def _modes_near(piece: tuple[Likelihood, Floats, bool]) -> Modes:
    likelihood, near, with_prior = piece
    objective = Posterior(likelihood) if with_prior else Objective(likelihood)
    point, log_density, _ = optima_near(objective, near)
    return Modes(objective.to_values(point), log_density - objective.log_prior(point, np.arange(len(point)))[:, 0])


def _piece_by_piece(method: Callable[[Likelihood], Arrays], name: object, likelihood: Likelihood) -> Arrays:
    pieces = [piece for _, piece in _pieces(likelihood)]
    results = spread(f"Fitting {likelihood.model.name}", method, pieces, lambda piece: (name, piece.content()))
    return tuple(map(np.concatenate, zip(*results, strict=True)))


def _pieces(likelihood: Likelihood) -> list[tuple[Integers, Likelihood]]:
    """A few units at a time, which bounds memory, occupies the cores or a cluster, and can resume."""
    units = likelihood.units
    load = (
        np.maximum(units.lengths, _LEAST_ROWS).sum() * np.clip(len(likelihood.space.free), 2, 8) ** 2 / _WORK_PER_PIECE
    )
    count, cores = int(np.ceil(load)), core_count()
    if load > cores / 16:
        count += -count % cores  # whole pieces keep the cores busier than each piece's replays would
    groups = np.array_split(np.arange(len(units)), min(len(units), count))
    pieces = [likelihood.but(units=units.take(group)) for group in groups]
    return [(group, piece.trimmed() if on_cluster() else piece) for group, piece in zip(groups, pieces, strict=True)]

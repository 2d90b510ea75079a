"""A subject's one set of parameters is known less well than its trials suggest, if its sessions differ."""

from dataclasses import replace

import numpy as np
import pandas as pd

from puzzlebox.core.space import Space
from puzzlebox.inference.hierarchical.empirical_bayes import empirical_bayes
from puzzlebox.inference.hierarchical.scoring import information_at
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import Estimates
from puzzlebox.inference.optimize.intervals import Z_95
from puzzlebox.inference.optimize.objective import Posterior
from puzzlebox.inference.options import Fitting
from puzzlebox.inference.units import Units

_LEAST_EVIDENCE = 2.0  # that sessions differ, in log units
_SOLUTIONS = 24
_MANY_PARAMETERS, _MANY_SESSIONS = 10, 50  # together they make a group of sessions too slow
_UNSHRUNK = 5.0  # times a spread's usual scale, between subjects


def allowing_for_sessions(likelihood: Likelihood, estimates: Estimates, fitting: Fitting) -> Estimates | None:
    """With each interval widened to hold that of the subject's centre, or None if the sessions show no difference."""
    record, space = likelihood.record, likelihood.space
    several = len(record.session_starts) > len(record.subject_starts)
    if not (
        likelihood.by == "subject"
        and several
        and space.free
        and np.isin(record.session_starts, record.memory_starts).all()
    ):
        return None
    normal_priors = Space(tuple(replace(entry, prior="") for entry in space.entries))
    sessions = likelihood.but(space=normal_priors, units=Units.of(record, "session"), by="session")
    if len(space.free) > _MANY_PARAMETERS and len(sessions.units) > _MANY_SESSIONS:
        return _by_sandwich(sessions, estimates)
    regressors = (fitting if fitting.of_group else replace(fitting, effect=())).population(sessions).regressors
    posterior = Posterior(sessions)
    centre, reach = posterior.centres[0] / posterior.unit, 2 * posterior.spread / posterior.unit
    near = np.nan_to_num(posterior.to_point(estimates.values) - centre).clip(-reach, reach) + centre
    try:
        nested = empirical_bayes(sessions, regressors, near[regressors.subject])
    except np.linalg.LinAlgError:
        return None
    covariances, places = regressors.covariances, np.arange(len(nested.solution.vector))
    alike = nested.given(np.where(places < len(centre), -np.inf, nested.solution.vector))
    if nested.solution.log_evidence - alike.log_evidence < _LEAST_EVIDENCE:
        return None
    vectors = nested.marginals.draw(np.random.default_rng(0), _SOLUTIONS)[0]
    if not fitting.of_group:
        pairs = len(covariances.correlated) * (len(covariances.correlated) - 1) // 2
        of_sessions = (places < len(centre)) | (places >= len(places) - pairs)
        vectors = np.where(of_sessions, vectors, covariances.vector(_UNSHRUNK * covariances.scales))
    means, variances = np.stack([nested.given(vector).subject_centres() for vector in vectors], axis=1)
    middle, half = means.mean(axis=0), Z_95 * np.sqrt(variances.mean(axis=0) + means.var(axis=0))
    lower, upper = posterior.to_values(np.array([middle - half, middle + half]))
    if fitting.method == "mle":
        lower, upper = np.clip([lower, upper], *np.transpose([entry.search for entry in space.free]))
    return estimates._replace(lower=np.minimum(estimates.lower, lower), upper=np.maximum(estimates.upper, upper))


def _by_sandwich(sessions: Likelihood, estimates: Estimates) -> Estimates | None:
    """Each interval grows by as much as its sessions' gradients scatter more than their information allows."""
    posterior, units = Posterior(sessions), np.arange(len(sessions.units))
    subject = np.searchsorted(sessions.record.subject_starts, sessions.record.session_starts[:-1], side="right") - 1
    points = np.nan_to_num(posterior.to_point(estimates.values)).clip(posterior.low, posterior.high)
    gradients = pd.DataFrame(posterior.log_likelihood(points[subject], units, 1)[:, 1:]).fillna(0).groupby(subject)
    scatter = np.array(
        [len(own) * np.cov(own.T) if len(own) > 1 else np.zeros((own.shape[1],) * 2) for _, own in gradients]
    )
    whole = Posterior(sessions.but(units=Units.of(sessions.record, "subject")))
    prior = whole.prior_precision(units)
    covariance = np.linalg.inv(information_at(whole, points) + prior)
    growth = np.sqrt(
        np.einsum("uii->ui", covariance @ (scatter + prior) @ covariance) / np.einsum("uii->ui", covariance)
    )
    if np.median(growth, axis=0).max() < 1.2:
        return None
    with np.errstate(invalid="ignore"):
        lower, upper = (
            posterior.to_values(points + np.maximum(growth, 1) * (posterior.to_point(end) - points))
            for end in (estimates.lower, estimates.upper)
        )
    return estimates._replace(lower=np.fmin(lower, estimates.lower), upper=np.fmax(upper, estimates.upper))

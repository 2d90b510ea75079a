"""The group's part of some Markov chains, whose number is the first axis of every array."""

from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Floats
from puzzlebox.inference.hierarchical.gaussian import times
from puzzlebox.inference.hierarchical.population import Regressors


class Group(NamedTuple):
    """The parameters above the units."""

    coefficients: Floats  # parameters x terms
    log_spreads: Floats  # parameters x (the units', then the subjects' own)
    deviations: Floats  # subjects x parameters x varying terms, as standard normals

    @property
    def flat(self) -> Floats:
        """As one vector for each chain."""
        return np.concatenate([part.reshape(len(part), -1) for part in self], axis=1)

    def shaped(self, flat: Floats) -> "Group":
        """Another like it, from such vectors."""
        parts = np.split(flat, np.cumsum([part[0].size for part in self[:-1]]), axis=1)
        return Group(*(part.reshape(like.shape) for part, like in zip(parts, self, strict=True)))


class GroupModel:
    """The density of the group and its units' points, and draws from its conditionals."""

    def __init__(self, regressors: Regressors) -> None:
        self.regressors, self.nested = regressors, regressors.varying.shape[2] > 0
        self._firsts = np.flatnonzero(np.diff(regressors.subject, prepend=-1))
        shared, own = regressors.predictors, regressors.varying
        self._shared_products = np.einsum("upt,ups->pts", shared, shared)
        self._own_products = np.add.reduceat(own[..., None] * own[..., None, :], self._firsts)
        self._cross_products = np.add.reduceat(own[..., None] * shared[..., None, :], self._firsts)
        self._prior_precision = np.eye(shared.shape[2]) / regressors.coefficient_spreads[..., None] ** 2
        self._counts = np.tile([len(shared), *[len(self._firsts)] * own.shape[2]], (shared.shape[1], 1))

    def unit_means(self, group: Group) -> Floats:
        """Each unit's expected point."""
        means = np.einsum("upt,cpt->cup", self.regressors.predictors, group.coefficients)
        if self.nested:
            own = np.exp(group.log_spreads[:, None, :, 1:]) * group.deviations
            means += np.einsum("upt,cupt->cup", self.regressors.varying, own[:, self.regressors.subject])
        return means

    def _by_subject(self, pulls: Floats) -> Floats:
        return np.add.reduceat(self.regressors.varying * pulls[..., None], self._firsts, axis=1)

    def _log_prior_of_spreads(self, log_spreads: Floats) -> tuple[Floats, Floats]:
        squares = (np.exp(log_spreads) / self.regressors.spread_scales[:, None]) ** 2
        return log_spreads - squares / 2, 1 - squares

    def log_density(
        self, group: Group, of_units: Floats, by_mean: Floats, by_log_spread: Floats
    ) -> tuple[Floats, Floats]:
        """And its flat gradient, from the units' shares and their gradients in their own means and log spreads."""
        regressors = self.regressors
        distance = (group.coefficients - regressors.coefficient_means) / regressors.coefficient_spreads
        log_density, by_spreads = self._log_prior_of_spreads(group.log_spreads)
        log_density = of_units.sum(axis=1) + log_density.sum(axis=(1, 2)) - (distance**2).sum(axis=(1, 2)) / 2
        by_coefficients = np.einsum("upt,cup->cpt", regressors.predictors, by_mean)
        by_spreads[..., 0] += by_log_spread.sum(axis=1)
        by_deviations = group.deviations
        if self.nested:
            pulls = self._by_subject(by_mean) * np.exp(group.log_spreads[:, None, :, 1:])
            by_spreads[..., 1:] += (pulls * group.deviations).sum(axis=1)
            log_density, by_deviations = (
                log_density - (group.deviations**2).sum(axis=(1, 2, 3)) / 2,
                pulls - by_deviations,
            )
        return log_density, Group(
            by_coefficients - distance / regressors.coefficient_spreads, by_spreads, by_deviations
        ).flat

    def draw(self, group: Group, points: Floats, generator: np.random.Generator) -> Group:
        """Coefficients and deviations together, given the spreads, and then the spreads given those."""
        regressors, spreads = self.regressors, np.exp(group.log_spreads)
        weight, deviations = spreads[..., 0] ** -2, group.deviations
        precision = self._shared_products * weight[..., None, None] + self._prior_precision
        linear = np.einsum("upt,cup->cpt", regressors.predictors, points * weight[:, None])
        linear += regressors.coefficient_means / regressors.coefficient_spreads**2
        if self.nested:
            scales, each_weight = spreads[:, None, :, 1:], weight[:, None, :, None, None]
            coupling = scales[..., None] * self._cross_products * each_weight
            own_precision = scales[..., None] * self._own_products * scales[..., None, :] * each_weight
            own_precision += np.eye(scales.shape[-1])
            own_linear = scales * self._by_subject(points * weight[:, None])
            response = np.linalg.solve(own_precision, coupling).mT
            precision -= (response @ coupling).sum(axis=1)
            linear -= times(response, own_linear).sum(axis=1)
        coefficients = _normal(generator, precision, linear)
        if self.nested:
            deviations = _normal(generator, own_precision, own_linear - times(coupling, coefficients[:, None]))

        residuals = points - self.unit_means(Group(coefficients, group.log_spreads, deviations))
        squares = [(residuals**2).sum(axis=1)[..., None], (deviations**2).sum(axis=1) * spreads[..., 1:] ** 2]
        # Propose from the posterior under a prior that is flat in the logarithm, and let the real prior accept.
        proposed = np.log(np.concatenate(squares, axis=2) / generator.chisquare(self._counts, spreads.shape)) / 2
        gain = self._log_prior_of_spreads(proposed)[0] - self._log_prior_of_spreads(group.log_spreads)[0]
        new = np.where(-generator.exponential(size=gain.shape) < gain, proposed, group.log_spreads)
        return Group(coefficients, new, deviations * np.exp(group.log_spreads - new)[:, None, :, 1:])


def _normal(generator: np.random.Generator, precision: Floats, linear: Floats) -> Floats:
    noise = times(np.linalg.cholesky(precision), generator.normal(size=linear.shape))
    return np.linalg.solve(precision, (linear + noise)[..., None])[..., 0]

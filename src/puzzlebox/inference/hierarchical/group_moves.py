"""The group's part of some Markov chains, whose number is the first axis of every array."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Flags, Floats
from puzzlebox.inference.hierarchical.gaussian import (
    block_diagonal,
    by_block,
    by_deviations,
    inverted,
    log_determinants,
    outer,
    times,
)
from puzzlebox.inference.hierarchical.population import Regressors

Density = Callable[[Floats], tuple[Floats, Floats]]  # of one vector for each chain: its logarithm, and the gradient

_COVARIANCE_LEAPS = 3


class Group(NamedTuple):
    """The parameters above the units."""

    coefficients: Floats  # parameters x terms
    covariances: Floats  # their vector
    deviations: Floats  # subjects x varying terms x parameters, as standard normals

    @property
    def flat(self) -> Floats:
        """As one vector for each chain."""
        return np.concatenate([part.reshape(len(part), -1) for part in self], axis=1)

    def shaped(self, flat: Floats) -> "Group":
        """Another like it, from such vectors."""
        parts = np.split(flat, np.cumsum([part[0].size for part in self[:-1]]), axis=1)
        return Group(*(part.reshape(like.shape) for part, like in zip(parts, self, strict=True)))


class Priors(NamedTuple):
    """What a group makes of its units."""

    means: Floats
    roots: Floats  # of each block
    whitening: Floats  # their inverses
    precision: Floats  # of each unit


def jittered(log_step: Floats, generator: np.random.Generator) -> Floats:
    """A mix of step sizes, so that no corner of a curved posterior is too tight for all of them."""
    return np.exp(log_step - 0.35 * generator.exponential(size=log_step.shape))


def hamiltonian_move(
    density: Density,
    start: Floats,
    there: tuple[Floats, Floats],
    mass: Floats,
    steps: Floats,
    leaps: int,
    generator: np.random.Generator,
) -> tuple[Floats, Flags, Floats]:
    """Where each chain is afterwards, whether it has moved, and how probable that was. `there` is the density now."""
    (log_density, gradient), position = there, start
    momentum = generator.normal(size=start.shape) * np.sqrt(mass)
    energy = (momentum**2 / mass).sum(axis=1) / 2 - log_density
    with np.errstate(all="ignore"):
        for _ in range(leaps):
            momentum += steps[:, None] / 2 * gradient
            position = position + steps[:, None] * momentum / mass
            sane = np.abs(position - start).max(axis=1) < 10  # a trajectory that diverges is rejected
            log_density, gradient = density(position := np.where(sane[:, None], position, start))
            momentum = np.where(sane[:, None], momentum + steps[:, None] / 2 * gradient, np.nan)
        gain = energy - (momentum**2 / mass).sum(axis=1) / 2 + log_density
    gain = np.where(np.isfinite(gain), gain, -np.inf)
    accepted = -generator.exponential(size=len(gain)) < gain
    return np.where(accepted[:, None], position, start), accepted, np.exp(gain.clip(max=0))


class GroupModel:
    """The density of the group and its units' points, and draws from its conditionals."""

    def __init__(self, regressors: Regressors) -> None:
        self.regressors, self.covariances = regressors, regressors.covariances
        self._firsts = np.flatnonzero(np.diff(regressors.subject, prepend=-1))
        self._shared, blocks = block_diagonal(regressors.predictors), self.covariances.blocks
        self._units_in = np.bincount(regressors.unit_block, minlength=blocks)
        self._members = self._units_in + np.bincount(regressors.subject_block.ravel(), minlength=blocks)
        size, count = len(self.covariances.scales), len(self.covariances.correlated)
        of_correlations = np.repeat(self.covariances.sharing @ self._members + 5.0, count * (count - 1) // 2)
        self._mass = np.concatenate([np.repeat(2.0 * self._members + 2, size), of_correlations])

    def priors(self, group: Group) -> Priors:
        """Also for many draws at once."""
        regressors, roots = self.regressors, self.covariances.roots(group.covariances)
        means, whitening = np.einsum("upt,cpt->cup", regressors.predictors, group.coefficients), inverted(roots)
        if regressors.nested:
            own = times(roots[:, regressors.subject_block], group.deviations)
            means += np.einsum("upv,cuvp->cup", regressors.varying, own[:, regressors.subject])
        return Priors(means, roots, whitening, (whitening.mT @ whitening)[:, regressors.unit_block])

    def log_density(
        self, group: Group, priors: Priors, of_units: Floats, by_mean: Floats, by_precision: Floats
    ) -> tuple[Floats, Floats]:
        """And its flat gradient, from the units' shares and their gradients in their own means and precisions."""
        regressors, whitening, blocks = self.regressors, priors.whitening, len(self._members)
        distance = (group.coefficients - regressors.coefficient_means) / regressors.coefficient_spreads
        log_density = (
            of_units.sum(axis=1) - (distance**2).sum(axis=(1, 2)) / 2 + log_determinants(whitening) @ self._units_in
        )
        summed = by_block(by_precision, regressors.unit_block, blocks)
        pushed = whitening @ (summed + summed.mT) @ whitening.mT + np.multiply.outer(
            self._units_in, np.eye(summed.shape[-1])
        )
        by_roots, by_own = -whitening.mT @ pushed, -group.deviations
        if regressors.nested:
            pulls = np.add.reduceat(regressors.varying.mT * by_mean[:, :, None], self._firsts, axis=1)
            by_roots += by_block(pulls[..., None] * group.deviations[..., None, :], regressors.subject_block, blocks)
            by_own += times(priors.roots[:, regressors.subject_block].mT, pulls)
            log_density -= (group.deviations**2).sum(axis=(1, 2, 3)) / 2
        log_prior, by_vector = self.covariances.with_prior(group.covariances, priors.roots, by_roots)
        by_coefficients = (
            np.einsum("upt,cup->cpt", regressors.predictors, by_mean) - distance / regressors.coefficient_spreads
        )
        return log_density + log_prior, Group(by_coefficients, by_vector, by_own).flat

    def with_effects_drawn(self, group: Group, priors: Priors, points: Floats, generator: np.random.Generator) -> Group:
        """Coefficients and deviations together, given the covariances."""
        regressors, shared, deviations = self.regressors, self._shared, group.deviations
        weighted, pulled = priors.precision @ shared, times(priors.precision, points)
        precision = shared.reshape(-1, shared.shape[2]).T @ weighted.reshape(len(points), -1, shared.shape[2])
        precision += np.diag(regressors.coefficient_spreads.ravel() ** -2)
        linear = (
            np.einsum("upm,cup->cm", shared, pulled)
            + (regressors.coefficient_means / regressors.coefficient_spreads**2).ravel()
        )
        if regressors.nested:
            own = by_deviations(regressors, priors.roots).mT
            own_precision, coupling, own_linear = (
                np.add.reduceat(each, self._firsts, axis=1)
                for each in (own @ priors.precision @ own.mT, own @ weighted, times(own, pulled))
            )
            own_precision += np.eye(own.shape[2])
            response = np.linalg.solve(own_precision, coupling).mT
            precision -= (response @ coupling).sum(axis=1)
            linear -= times(response, own_linear).sum(axis=1)
        coefficients = _normal(generator, precision, linear)
        if regressors.nested:
            deviations = _normal(generator, own_precision, own_linear - times(coupling, coefficients[:, None]))
        return Group(
            coefficients.reshape(group.coefficients.shape),
            group.covariances,
            deviations.reshape(group.deviations.shape),
        )

    def with_covariances_moved(
        self, group: Group, points: Floats, log_step: Floats, generator: np.random.Generator
    ) -> tuple[Group, Floats]:
        """While the units and the subjects' own effects stay where they are. Also the probability of acceptance."""
        regressors, priors, blocks = self.regressors, self.priors(group), len(self._members)
        scatter = by_block(outer(points - priors.means), regressors.unit_block, blocks)
        if regressors.nested:
            own = times(priors.roots[:, regressors.subject_block], group.deviations)
            scatter += by_block(outer(own), regressors.subject_block, blocks)
        members = np.multiply.outer(self._members, np.eye(points.shape[-1]))

        def density(vector: Floats) -> tuple[Floats, Floats]:
            whitening = inverted(roots := self.covariances.roots(vector))
            whitened = whitening @ scatter @ whitening.mT
            log_prior, gradient = self.covariances.with_prior(vector, roots, whitening.mT @ (whitened - members))
            return log_prior + log_determinants(whitening) @ self._members - np.einsum(
                "ckii->c", whitened
            ) / 2, gradient

        start, steps = group.covariances, jittered(log_step, generator)
        vector, _, acceptance = hamiltonian_move(
            density, start, density(start), self._mass, steps, _COVARIANCE_LEAPS, generator
        )
        if regressors.nested:
            group = group._replace(
                deviations=times(inverted(self.covariances.roots(vector))[:, regressors.subject_block], own)
            )
        return group._replace(covariances=vector), acceptance


def _normal(generator: np.random.Generator, precision: Floats, linear: Floats) -> Floats:
    noise = times(np.linalg.cholesky(precision), generator.normal(size=linear.shape))
    return np.linalg.solve(precision, (linear + noise)[..., None])[..., 0]

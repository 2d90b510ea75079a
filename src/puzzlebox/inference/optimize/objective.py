"""What the optimiser maximises: the likelihood or the posterior, in coordinates that suit it."""

from math import isfinite

import numpy as np

from puzzlebox.arrays import Floats, Integers
from puzzlebox.core.space import PRIORS, Entry, parse_prior
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.optimiser import (
    Judge,
    Optimum,
    hessian_at,
    pattern_search,
    quasi_newton,
    rough_hessian_at,
    secant_hessian_at,
)

_WIDEST_LINK = 30.0
_WIDENINGS = 6


class Objective:
    """The likelihood, in coordinates that are logarithmic over most of each range and linear near its ends.

    That straightens the ridge on which a slower learner chooses more sharply, as the link scale does, but keeps the
    bounds within reach, and maximum likelihood often lies on them.
    """

    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self.entries = likelihood, likelihood.space.free
        self.one_sided = np.array([_counts_from_low(entry) for entry in self.entries], bool)
        self.origin = np.array([entry.low if _counts_from_low(entry) else entry.value for entry in self.entries])
        self.linear_within = np.array([_linear_stretch(entry) for entry in self.entries])
        self._other_side = 1.0 - self.one_sided
        self._scale = self.linear_within / (1 + self._other_side)
        self.limits = np.array([entry.search for entry in self.entries]).reshape(-1, 2).T
        self.low, self.high = self.to_point(self.limits[0]), self.to_point(self.limits[1])
        self.pairs = np.triu_indices(len(self.entries))

    def to_point(self, values: Floats) -> Floats:
        """Coordinates from parameter values."""
        scaled = (values - self.origin) / self.linear_within
        return np.where(self.one_sided, np.log1p(np.abs(scaled)), np.arcsinh(scaled))

    def to_values(self, points: Floats) -> Floats:
        """Parameter values from coordinates, exactly on a bound where the point is."""
        return self._placed(points)[0]

    def _placed(self, points: Floats) -> tuple[Floats, Floats]:
        """The values, and their derivatives in the coordinates."""
        rising = np.expm1(points)
        falling = self._other_side * rising / (1 + rising)  # with which the exponential becomes a sinh
        values = self.origin + self._scale * (rising + falling)
        np.copyto(values, self.limits[0], where=points <= self.low)
        np.copyto(values, self.limits[1], where=points >= self.high)
        return values, self._scale * (rising - falling + (1 + self._other_side))

    def log_prior(self, points: Floats, units: Integers) -> Floats:
        """The log prior density, followed by its gradient."""
        return np.zeros((len(points), 1 + points.shape[1]))

    def __call__(self, points: Floats, units: Integers, order: int) -> Floats:
        return self.log_likelihood(points, units, order)

    def log_likelihood(self, points: Floats, units: Integers, order: int) -> Floats:
        """Without any prior. The optimiser's `LogDensity` says what follows it for each order."""
        space, size = self.likelihood.space, points.shape[1]
        (values, slope), free = self._placed(points), space.free_positions if order else ()
        result = self.likelihood.at(space.complete(values), units, free, information=order > 1)
        if order:
            with np.errstate(invalid="ignore", over="ignore"):
                result[:, 1 : 1 + size] *= slope
                if result.shape[1] > 1 + size:
                    result[:, 1 + size :] *= slope[:, self.pairs[0]] * slope[:, self.pairs[1]]
        return result

    def maximise(
        self,
        starts: Floats,
        units: Integers,
        tolerance: float,
        box: tuple[Floats, Floats] | None = None,
        judge: Judge | None = None,
    ) -> Optimum:
        """Go uphill from each start, with gradients if the model has useful ones."""
        low, high = box or (self.low, self.high)
        if self.likelihood.model.smooth:
            return quasi_newton(self, starts, units, low, high, tolerance, judge)
        return pattern_search(self, starts, units, low, high, tolerance)

    def hessian_at(self, points: Floats, units: Integers) -> Floats:
        """Minus the Hessian at each point."""
        if self.likelihood.model.smooth:
            return hessian_at(self, points, units, self.high)
        return rough_hessian_at(self, points, units)


def _counts_from_low(entry: Entry) -> bool:
    """Not where the lower bound is far below zero, and so no guide to the size of the steps that matter."""
    return entry.low >= -5 * entry.unit


def _linear_stretch(entry: Entry) -> float:
    if not _counts_from_low(entry):
        return entry.unit
    if not isfinite(entry.high):
        return 0.1 * float(np.exp(entry.centre))
    # A generous upper bound must not make the steps coarse where the estimates lie.
    typical = max(entry.value - entry.low, entry.unit)
    return min(entry.high - entry.low, 20 * typical) * (0.02 if entry.low >= 0 else 1.0)


class Posterior(Objective):
    """Likelihood times prior, on the link scale.

    The prior is the parameters' own, or a normal with a centre for each unit and a common spread. A named prior is a
    density in own units, so that the mode is the one that papers with such priors report.
    """

    def __init__(self, likelihood: Likelihood, centres: Floats | None = None, spread: Floats | None = None) -> None:
        super().__init__(likelihood)
        # Parameters without bounds may be in units of reward, and steps of about 1 should suit them too.
        self.unit = np.array([entry.unit if entry.link == "identity" else 1.0 for entry in self.entries])
        usual = np.array([entry.centre for entry in self.entries])
        self.centres = np.broadcast_to(usual if centres is None else centres, (len(likelihood.units), len(usual)))
        self.spread = np.array([entry.spread for entry in self.entries]) if spread is None else spread
        reach = np.array([1e6 if entry.link == "identity" else _WIDEST_LINK for entry in self.entries])
        self.low, self.high = usual / self.unit - reach, usual / self.unit + reach

    def to_point(self, values: Floats) -> Floats:
        return self.likelihood.space.to_link(values) / getattr(self, "unit", 1.0)

    def _placed(self, points: Floats) -> tuple[Floats, Floats]:
        values, slopes = self.likelihood.space.from_link_with_slopes(points * self.unit)
        return values, slopes * self.unit

    def __call__(self, points: Floats, units: Integers, order: int) -> Floats:
        result, size = self.log_likelihood(points, units, order), points.shape[1]
        result[:, : 1 + size] += self.log_prior(points, units)[:, : result.shape[1]]
        if result.shape[1] > 1 + size:
            result[:, 1 + size :] += self.prior_precision(units)[..., *self.pairs]
        return result

    def prior_precision(self, units: Integers) -> Floats:
        """A matrix, or one for each unit."""
        return np.diag((self.unit / self.spread) ** 2)

    def hessian_at(self, points: Floats, units: Integers) -> Floats:
        """At a mode, for a normal approximation. At a kink, that is measured across the width of the posterior.

        Modes often lie on kinks, as where a prediction error changes sign, and there a small step finds any curvature.
        """
        hessian = super().hessian_at(points, units)
        if not (self.likelihood.model.smooth and self.entries):
            return hessian
        widest = self.spread / self.unit
        steps = np.maximum(np.einsum("uii->ui", hessian), widest**-2) ** -0.5
        drops = self._drops(points, units, steps)
        if (kinked := np.flatnonzero(((drops < 0.2) & (steps < widest / 4)).any(axis=1))).size:
            points, units, steps, drops = points[kinked], units[kinked], steps[kinked], drops[kinked]
            for _ in range(_WIDENINGS):
                steps = np.minimum(steps * np.clip(0.5 / np.maximum(drops, 1e-12), 0.25, 1e4) ** 0.5, widest)
                drops = self._drops(points, units, steps)
            hessian[kinked] = secant_hessian_at(self, points, units, steps)
        return hessian

    def _drops(self, points: Floats, units: Integers, steps: Floats) -> Floats:
        """How far the log density falls, on average, a step either way along each axis. At one sd a normal's is 1/2."""
        size = points.shape[1]
        moved = points[:, None] + np.concatenate([np.eye(size), -np.eye(size), np.zeros((1, size))]) * steps[:, None]
        found = self(moved.reshape(-1, size), np.repeat(units, 2 * size + 1), False).reshape(len(points), -1)
        return np.nan_to_num(found[:, -1:] - (found[:, :size] + found[:, size:-1]) / 2, nan=0.5)

    def log_prior(self, points: Floats, units: Integers) -> Floats:
        distance = (points * self.unit - self.centres[units]) / self.spread
        density = -(distance**2) / 2 - np.log(self.spread * np.sqrt(2 * np.pi))
        gradient = -distance * self.unit / self.spread
        for index, entry in enumerate(self.entries):
            if entry.prior:
                here, up, down = (_named(entry, self.to_values(points + shift)[:, index]) for shift in (0, 1e-3, -1e-3))
                density[:, index], gradient[:, index] = here, (up - down) / 2e-3
        return np.column_stack([density.sum(axis=1), gradient])


class WithinGroup(Posterior):
    """Under a normal prior with a mean and a precision matrix for each unit, in the coordinates."""

    def __init__(self, likelihood: Likelihood, means: Floats, precision: Floats) -> None:
        super().__init__(likelihood)
        self.means, self.precision, self._heights = means, precision, np.linalg.slogdet(precision / (2 * np.pi))[1] / 2
        self.centres = means * self.unit
        self.spread = self.unit * np.sqrt(np.einsum("uii->ui", np.linalg.inv(precision)).max(axis=0))

    def prior_precision(self, units: Integers) -> Floats:
        return self.precision[units]

    def log_prior(self, points: Floats, units: Integers) -> Floats:
        apart = points - self.means[units]
        gradient = -np.einsum("uij,uj->ui", self.precision[units], apart)
        density = self._heights[units] + np.einsum("ui,ui->u", gradient, apart) / 2 - np.log(self.unit).sum()
        return np.column_stack([density, gradient])


def _named(entry: Entry, values: Floats) -> Floats:
    import scipy.stats

    family, *numbers = parse_prior(entry.prior)
    name, *keywords = PRIORS[family]
    return getattr(scipy.stats, name).logpdf(values, **dict(zip(keywords, numbers, strict=True)))

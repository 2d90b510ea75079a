"""The moments of a continuous trace, which is taken to be a sum of overlapping responses to events.

Each event has a kernel for each of its modulators: a free height in every bin of the window, and then a smooth tail.
Drift goes in two steps: a filter that whitens the noise, and a trend in each piece of a few trials.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.signals.regression.moments import FEWEST_BLOCKS, MOST_BLOCKS, TRIALS_PER_BLOCK, Moments
from puzzlebox.signals.traces import Stretch

TAIL_SECONDS = 40.0
_SPLINES, _FILTER_TAPS, _PIECES_FOR_FILTER = 10, 6, 12
_BLOCKS_PER_SUBJECT, _LONGEST_PIECE = 40, 4000
_SMOOTHING = (0.0, 0.3, 1.0, 3.0)  # seconds: a sensor follows a movement with some such delay


def kernel_basis(lags: int, width: float) -> Floats:
    """Bins from the start of the window x functions: one for each lag, and splines over the logarithm of later time."""
    from scipy.interpolate import BSpline

    later = np.log1p(width * np.arange(max(round(TAIL_SECONDS / width), 2 * _SPLINES)))
    knots = np.pad(np.linspace(0, later[-1], _SPLINES - 1), 3, mode="edge")
    basis = np.zeros((lags + len(later), lags + _SPLINES))
    basis[:lags, :lags], basis[lags:, lags:] = np.eye(lags), BSpline.design_matrix(later, knots, 3).toarray()[:, :-1]
    return basis


class Event(NamedTuple):
    """Something that happens at known times."""

    bins: Sequence[Floats]  # for each stretch, where its kernel begins. NaN where it did not happen
    heights: Mapping[str, Sequence[Floats]]  # for each term and stretch, the modulator at each of those
    basis: Floats


@dataclass(frozen=True, eq=False)
class Encoding:
    """One subject's trace. The stretches have the recorded channels, and then the `covariates`."""

    subject: object
    number: int
    stretches: Sequence[Stretch]
    events: Sequence[Event]  # the first is the one that lags count from
    covariates: Sequence[str]
    controls: tuple[str, ...]
    lags: int

    @cached_property
    def columns(self) -> dict[str, Integers]:
        """Of each term."""
        sizes = {name: event.basis.shape[1] for event in self.events for name in event.heights}
        sizes |= dict.fromkeys(self.covariates, len(_SMOOTHING))
        return {
            name: np.arange(stop - sizes[name], stop)
            for name, stop in zip(sizes, np.cumsum([*sizes.values()]), strict=True)
        }

    @cached_property
    def _pieces(self) -> list[tuple[int, int, int]]:
        """The stretch, first bin and stop of each. They are cut just before an event's window."""
        starts = [
            np.unique(bins[(bins >= 0) & (bins < len(own.values))]).astype(int)
            for bins, own in zip(self.events[0].bins, self.stretches, strict=True)
        ]
        trials, pieces = np.clip(sum(map(len, starts)) // FEWEST_BLOCKS, 1, TRIALS_PER_BLOCK), []
        for index, (bins, stretch) in enumerate(zip(starts, self.stretches, strict=True)):
            for first, stop in pairwise([0, *bins[trials::trials], len(stretch.values)]):
                cuts = np.linspace(first, stop, 2 + (stop - first) // _LONGEST_PIECE).astype(int)
                pieces += [(index, *ends) for ends in pairwise(cuts)]
        return pieces

    @cached_property
    def _smoothed(self) -> list[Floats]:
        from scipy.signal import lfilter

        found = []
        for stretch in self.stretches:
            own = pd.DataFrame(stretch.values[:, stretch.values.shape[1] - len(self.covariates) :])
            own = (own - own.mean()).interpolate(limit_direction="both").fillna(0).to_numpy()
            kept = [np.exp(-stretch.width / max(seconds, 1e-9)) for seconds in _SMOOTHING]
            found.append(
                np.stack([lfilter([1 - each], [1, -each], own, axis=0) for each in kept], axis=2).reshape(len(own), -1)
            )
        return found

    def _design(self, index: int, first: int, stop: int, bases: Sequence[Floats], taps: Floats) -> Floats:
        """The filtered regressors of some bins. The bases have been filtered already, and end in a row of zeros."""
        parts = []
        for event, basis in zip(self.events, bases, strict=True):
            near = np.flatnonzero((first - len(basis) < event.bins[index]) & (event.bins[index] < stop))
            since = np.arange(first, stop)[:, None] - event.bins[index][near].astype(int)
            shapes = basis[np.where(since < 0, -1, np.minimum(since, len(basis) - 1))]  # bins x events x functions
            heights = np.array([each[index][near] for each in event.heights.values()])
            parts.append((heights @ shapes).reshape(stop - first, -1))
        return np.hstack([*parts, _filtered(self._smoothed[index], first, stop, taps)])

    def _regressions(
        self, pieces: Sequence[tuple[int, int, int]], channels: Integers, taps: Floats
    ) -> Iterator[tuple[Floats, Floats]]:
        """For each piece, the design and the recording in its usable bins, without their trend."""
        bases = [
            np.apply_along_axis(np.convolve, 0, np.pad(event.basis, ((0, 1), (0, 0))), taps) for event in self.events
        ]
        for index, first, stop in pieces:
            y = _filtered(self.stretches[index].values, first, stop, taps, channels)
            x = self._design(index, first, stop, bases, taps)
            usable = np.isfinite(y).all(axis=1) & np.isfinite(x[:, -1])
            trend = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, stop - first)[usable], 2))[0]
            x, y = (x, y) if usable.all() else (x[usable], y[usable])
            x -= trend @ (trend.T @ x)
            yield x, y - trend @ (trend.T @ y)

    def _filter_for(self, channels: Integers) -> Floats:
        """The taps that whiten what the design leaves in a sample of the pieces, by Yule and Walker's equations."""
        from scipy.linalg import solve_toeplitz

        sample = self._pieces[:: -(-len(self._pieces) // _PIECES_FOR_FILTER)]
        x, y = map(
            np.vstack, zip(*self._regressions(sample, channels[:: -(-len(channels) // 20)], np.ones(1)), strict=True)
        )
        if len(y) < 2 * x.shape[1]:
            return np.ones(1)
        gram = x.T @ x
        left = y - x @ np.linalg.solve(gram + np.diag(1e-9 * np.diag(gram) + 1e-300), x.T @ y)
        left /= np.sqrt((left**2).sum(axis=0) + 1e-300)
        covariances = np.array([(left[lag:] * left[: len(left) - lag]).sum() for lag in range(_FILTER_TAPS + 1)])
        covariances[0] = 1.001 * covariances[0] + 1e-300
        return np.append(1.0, -solve_toeplitz(covariances[:-1], covariances[1:]))

    def moments(self, channels: Integers, units: Sequence[str], rows: Integers) -> Moments | None:
        """Of those of some channels that vary beyond the drift and the controls."""
        size, blocks = sum(map(len, self.columns.values())), min(len(self._pieces), _BLOCKS_PER_SUBJECT)
        gram, products = np.zeros((blocks, size, size)), np.zeros((blocks, size, len(channels)))
        squares, samples = np.zeros(len(channels)), 0
        for number, (x, y) in enumerate(self._regressions(self._pieces, channels, self._filter_for(channels))):
            block = number * blocks // len(self._pieces)
            gram[block] += x.T @ x
            products[block] += x.T @ y
            squares, samples = squares + (y**2).sum(axis=0), samples + len(y)
        used, names = (
            np.einsum("bii->b", gram) > 0,
            (self.number * _BLOCKS_PER_SUBJECT + np.arange(blocks)) % MOST_BLOCKS,
        )
        leverage = (3 * len(self._pieces) + size) / max(samples, 1) + 3 / len(rows)
        level = np.nanmax([np.nan_to_num(each.values[:, channels] ** 2).sum(axis=0) for each in self.stretches], axis=0)

        if used.sum() < 2 or leverage > 0.5:
            return None
        gram, products = (gram, products) if used.all() else (gram[used], products[used])
        sums = (gram, products, squares)
        found = Moments(
            self.subject, units, rows, names[used], *sums, self.columns, self.controls, self.lags, samples, leverage
        )
        left = squares - (found.solved(self.controls)[1] * products.sum(axis=0)).sum(axis=0)
        if (varying := (left > 1e-7 * squares) & (squares > 1e-20 * level)).all():
            return found
        own = [name for name, varies in zip(units, varying, strict=True) if varies]
        return (
            replace(found, units=own, products=found.products[..., varying], squares=squares[varying]) if own else None
        )


def _filtered(values: Floats, first: int, stop: int, taps: Floats, columns: Integers | slice = slice(None)) -> Floats:
    """Some bins, through the filter. Those whose past is unknown are NaN."""
    reach = len(taps) - 1
    own = np.pad(
        values[max(first - reach, 0) : stop][:, columns], ((max(reach - first, 0), 0), (0, 0)), constant_values=np.nan
    )
    return np.sum([tap * own[reach - lag : len(own) - lag] for lag, tap in enumerate(taps)], axis=0)

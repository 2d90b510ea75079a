"""Take the slow drift out of a recording, and the same out of whatever it is regressed on.

Within a session the noise is taken to be a smooth trend, plus a random walk, plus white noise. The cosine transform
makes the last two independent from one frequency to the next, so undoing them is one weight per frequency.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from puzzlebox.arrays import Floats, Integers

# The variance of the walk's steps over that of the white noise, from no walk to nothing else.
_WALK_RATIOS = (0.0, *np.logspace(-4, 2, 10), 1e4)
_HIGHEST_DEGREE = 6  # follows bleaching whose time constant is a tenth of the session or more
_TRIALS_PER_DEGREE = 12


class Whitened(NamedTuple):
    """Trials x columns without their drift, for those of the recorded units that drift alike."""

    units: Integers
    regressors: Floats
    recorded: Floats
    leverage: float  # the share of the noise that the trend took with it


def whiten(regressors: Floats, recorded: Floats, rows: Integers, session: Integers) -> Iterator[Whitened]:
    """Filter both alike, by the drift that best explains what all the regressors together leave of each unit.

    `rows` are the trials' positions in time. The size of the walk is chosen by restricted maximum likelihood.
    """
    from scipy.fft import dct, idct

    count, cuts = regressors.shape[1], np.flatnonzero(np.diff(session)) + 1
    pieces = zip(np.split(np.hstack([regressors, recorded]), cuts), np.split(rows, cuts), strict=True)
    spectra = [[dct(part, axis=0, norm="ortho") for part in (piece - piece[0], _trend(at))] for piece, at in pieces]
    freedom = sum(len(trend) - trend.shape[1] for _, trend in spectra)

    def misfits(ratio: float) -> Floats:
        filtered, penalties = zip(*(_filtered(own, trend, ratio) for own, trend in spectra), strict=True)
        known, unknown = np.hsplit(np.vstack(filtered), [count])
        gram, products = known.T @ known, known.T @ unknown
        fitted = products * np.linalg.solve(gram + np.diag(1e-9 * np.diag(gram) + 1e-300), products)
        total = (unknown**2).sum(axis=0)
        return freedom * np.log(np.maximum(total - fitted.sum(axis=0), 1e-7 * total) + 1e-300) + sum(penalties)

    best = np.argmin(list(map(misfits, _WALK_RATIOS)), axis=0)
    for index in np.unique(best):
        kept = np.append(np.arange(count), count + (units := np.flatnonzero(best == index)))
        filtered = (_filtered(own[:, kept], trend, _WALK_RATIOS[index])[0] for own, trend in spectra)
        columns = np.vstack([idct(piece, axis=0, norm="ortho") for piece in filtered])
        yield Whitened(units, columns[:, :count], columns[:, count:], 1 - freedom / len(rows))


def without(known: Floats, columns: Floats) -> Floats:
    """What least squares on `known` leaves of each column. A column that it explains wholly becomes exactly 0."""
    sizes = np.linalg.norm(known, axis=0)
    known = known[:, sizes > 0] / sizes[sizes > 0]
    left = columns - known @ np.linalg.lstsq(known, columns, rcond=1e-10)[0] if known.size else columns
    return _cleaned(left, columns)


def _cleaned(left: Floats, columns: Floats) -> Floats:
    """Without the columns of mere rounding error, which a regression would scale up and take for data."""
    return left * (np.einsum("ij,ij->j", left, left) > 1e-18 * np.einsum("ij,ij->j", columns, columns))


def _trend(rows: Integers) -> Floats:
    position = 2 * (rows - rows[0]) / max(rows[-1] - rows[0], 1) - 1
    return np.polynomial.legendre.legvander(position, min(_HIGHEST_DEGREE, len(rows) // _TRIALS_PER_DEGREE))


def _filtered(columns: Floats, trend: Floats, ratio: float) -> tuple[Floats, float]:
    """One session's weighted spectra without the trend, and the determinants in the likelihood."""
    angles = np.pi * np.arange(1, len(trend)) / (2 * len(trend))
    variance = np.append(1.0, 1 + ratio / (2 * np.sin(angles)) ** 2)  # the trend takes the mean, whatever its weight
    weights = variance[:, None] ** -0.5
    basis, triangle = np.linalg.qr(weights * trend)
    weighted = weights * columns
    penalty = np.log(variance).sum() + np.log(np.diag(triangle) ** 2).sum()
    return _cleaned(weighted - basis @ (basis.T @ weighted), weighted), penalty

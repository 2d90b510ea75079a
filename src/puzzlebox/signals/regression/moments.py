"""All that is needed of a regression: its sums of products in blocks of time. Trials and traces both come to these."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from puzzlebox.arrays import Floats, Integers

FOLDS, MOST_BLOCKS, FEWEST_BLOCKS, TRIALS_PER_BLOCK = 10, 200, 20, 10
_RIDGE, _NOTHING_LEFT = 1e-9, 1e-6  # of a column's sum of squares


@dataclass(frozen=True, eq=False)
class Moments:
    """Some units of one subject that share a design, with the drift taken out of both sides."""

    subject: object
    units: Sequence[str]
    rows: Integers  # of the trials that were used
    block: Integers  # what each block is called in every recording, so that shared noise is not counted twice
    gram: Floats  # blocks x columns x columns
    products: Floats  # blocks x columns x units
    squares: Floats  # of each unit
    columns: Mapping[str, Integers]  # of each term. Its first are those of the lags, and any others of its tail
    controls: tuple[str, ...]  # the terms that every model has
    lags: int
    samples: int
    leverage: float  # the share of the noise that fitting the drift took away

    @cached_property
    def _scales(self) -> Floats:
        sizes = np.sqrt(np.einsum("bii->i", self.gram))
        return 1 / np.where(sizes > 0, sizes, np.inf)

    @cached_property
    def _totals(self) -> tuple[Floats, Floats]:
        return self.gram.sum(axis=0), self.products.sum(axis=0)

    def solved(self, terms: Iterable[str]) -> tuple[Floats, Floats]:
        """The inverse of the Gram matrix of some terms' columns, and each unit's coefficients. Other columns have 0."""
        used, (gram, products) = np.unique(np.concatenate([self.columns[name] for name in terms])), self._totals
        scales, inverse = np.outer(self._scales[used], self._scales[used]), np.zeros(gram.shape)
        inverse[np.ix_(used, used)] = scales * np.linalg.inv(
            scales * gram[np.ix_(used, used)] + _RIDGE * np.eye(len(used))
        )
        return inverse, inverse @ products

    def at_each_lag(self, terms: Sequence[str], controls: Iterable[str] | None = None) -> "Partial":
        """The terms' columns of one lag, with all their others and the controls regressed out of both sides."""
        inverse, coefficients = self.solved(dict.fromkeys([*(self.controls if controls is None else controls), *terms]))
        own = np.column_stack([self.columns[name][: self.lags] for name in terms])
        scales, size = self._scales[own], len(terms)
        within = inverse[own[:, :, None], own[:, None]] + np.eye(size) * (scales == 0)[:, None]
        mixing = inverse[:, own].swapaxes(0, 1) @ np.linalg.inv(within)  # lags x columns x terms
        flat = mixing.swapaxes(0, 1).reshape(len(inverse), -1)
        crossed = (self.gram @ flat).mT  # blocks x (lags x terms) x columns
        shape = (len(self.gram), self.lags, size, -1)
        gram = crossed.reshape(shape) @ mixing
        left = (flat.T @ self.products - crossed @ coefficients).reshape(shape)
        noise = np.maximum(self.squares - (coefficients * self._totals[1]).sum(axis=0), 1e-12 * self.squares)
        return Partial(
            gram * scales[:, :, None] * scales[:, None],
            (left + gram @ coefficients[own]) * scales[..., None],
            scales,
            noise / self.samples,
        )


@dataclass(frozen=True, eq=False)
class Partial:
    """A small regression for each lag, on terms that are scaled to have had a sum of squares of 1."""

    gram: Floats  # blocks x lags x terms x terms
    products: Floats  # blocks x lags x terms x units
    scales: Floats  # lags x terms
    noise: Floats  # each unit's variance that the whole model leaves

    def only(self, terms: Sequence[int]) -> "Partial":
        """Without the other terms, which are then not allowed for at that lag."""
        kept = list(terms)
        return Partial(self.gram[:, :, kept][..., kept], self.products[:, :, kept], self.scales[:, kept], self.noise)

    def alone(self, term: int) -> tuple[Floats, Floats]:
        """Given the others, a term's sum of squares in blocks x lags, and its products in blocks x lags x units."""
        total, others = self.gram.sum(axis=0), np.arange(self.gram.shape[2]) != term % self.gram.shape[2]
        inverse = _inverse(total * np.outer(others, others))
        mixing = np.eye(len(others))[term] - np.einsum("lij,lj->li", inverse, total[:, :, term])
        crossed = np.einsum("blij,lj->bli", self.gram, mixing)
        squares = (crossed * mixing).sum(axis=2)
        products = (mixing[:, None] @ self.products - crossed[:, :, None] @ (inverse @ self.products.sum(axis=0)))[
            :, :, 0
        ]
        something = squares.sum(axis=0) > _NOTHING_LEFT
        return squares * something, products * something[:, None]

    def slopes(self, term: int) -> Floats:
        """Lags x units, in the term's own units. One that the others explain wholly has none."""
        squares, products = (each.sum(axis=0) for each in self.alone(term))
        return products * (self.scales[:, term] / np.where(squares > 0, squares, np.nan))[:, None]

    def explained(self) -> Floats:
        """Lags x units: the sum of squares that the terms account for."""
        products = self.products.sum(axis=0)
        return (products * (_inverse(self.gram.sum(axis=0)) @ products)).sum(axis=1)

    def held_out(self) -> Floats:
        """Folds x lags x units: the same in each run of blocks, by slopes from the other runs."""
        gram, products = by_fold(self.gram), by_fold(self.products)
        slopes = _inverse(gram.sum(axis=0) - gram) @ (products.sum(axis=0) - products)
        return (slopes * (2 * products - gram @ slopes)).sum(axis=2)


def by_fold(blocks: Floats) -> Floats:
    """Sums over runs of consecutive blocks, along the first axis."""
    member = np.arange(len(blocks)) * FOLDS // len(blocks) == np.arange(FOLDS)[:, None]
    return (member @ blocks.reshape(len(blocks), -1)).reshape(FOLDS, *blocks.shape[1:])


def _inverse(matrices: Floats) -> Floats:
    """Along the directions in which something is left."""
    sizes, axes = np.linalg.eigh(matrices)
    return (axes / np.where(sizes > _NOTHING_LEFT, sizes, np.inf)[..., None, :]) @ axes.mT

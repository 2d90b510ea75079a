"""Strategies of one kind can swap labels. An estimate takes those that bring it closest to the typical values."""

import numpy as np

from puzzlebox.arrays import Floats
from puzzlebox.inference.likelihood import Likelihood

_FARTHEST = 3.0  # in spreads of the prior, so that one estimate at a bound does not decide


def relabelled(likelihood: Likelihood, free_values: Floats) -> dict[tuple[int, ...], Floats]:
    """Rows of free values, in each order of the strategies that keeps to the fixed values and the ranges."""
    model, space, found = likelihood.model, likelihood.space, {}
    names, fixed = [entry.name for entry in space.entries], [not entry.free for entry in space.entries]
    values = space.complete(np.vstack([space.probes[1:, list(space.free_positions)], free_values]))
    low, high = np.array([entry.search for entry in space.free]).reshape(-1, 2).T
    for order in model.relabellings():
        if len(moved := model.relabelled(dict(zip(names, values.T, strict=True)), order)) == len(names):
            own = np.column_stack([moved[name] for name in names])
            ends = model.relabelled({entry.name: np.array([entry.low, entry.high]) for entry in space.entries}, order)
            alike = all(tuple(ends[e.name]) == (e.low, e.high) for e in space.free if e.name.startswith("strategy"))
            if alike and np.allclose(own[:2, fixed], values[:2, fixed]):
                found[order] = own[2:, list(space.free_positions)].clip(low, high)
    return found


def closest_to_typical(likelihood: Likelihood, free_values: Floats) -> Floats:
    """Each row, with the labels that do that."""
    space = likelihood.space
    tried = np.array([*relabelled(likelihood, free_values).values()])
    typical, spread = np.array([[entry.value, entry.spread] for entry in space.free]).T
    centre = np.array([entry.centre for entry in space.free])

    def placed(values: Floats) -> Floats:
        return ((space.to_link(values) - centre) / spread).clip(-_FARTHEST, _FARTHEST)

    distances = ((placed(tried) - placed(typical)) ** 2).sum(axis=2)
    return tried[np.nan_to_num(distances).argmin(axis=0), np.arange(len(free_values))]

"""The moments of a recording that has one number for each trial."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.data import Trials
from puzzlebox.data.cells import labels
from puzzlebox.parallel.threads import across_cores
from puzzlebox.signals.quantities import column_of, spans
from puzzlebox.signals.regression.moments import FEWEST_BLOCKS, MOST_BLOCKS, TRIALS_PER_BLOCK, Moments
from puzzlebox.signals.regression.whitening import whiten, without

FEWEST_TRIALS = 20


class Cohort(NamedTuple):
    """Units of one subject that were recorded on the same trials."""

    subject: object
    units: list[str]
    channels: Integers  # which of the recorded columns they are
    rows: Integers
    block: Integers  # of each row


def cohorts_of(trials: Trials, names: Sequence[str], recorded: Flags, unit: str | None, wanted: Flags) -> list[Cohort]:
    """From rows x channels of where there is a number."""
    units = labels(column_of(trials.table, unit), identifier=True) if unit else None
    owners = pd.DataFrame({"subject": spans(trials.subject_starts), "unit": units.codes if units else 0})
    place, found = np.cumsum(wanted) - 1, []
    longest = max(TRIALS_PER_BLOCK, -(-int((wanted & recorded.any(axis=1)).sum()) // MOST_BLOCKS))
    for (_, code), own in sorted(owners.groupby(["subject", "unit"]).indices.items()):
        present = recorded[own := own[wanted[own]]]
        if code < 0 or not present.any():
            continue
        length = np.clip(present.any(axis=1).sum() // FEWEST_BLOCKS, 1, longest)
        pattern = pd.factorize(pd.Series([each.tobytes() for each in np.packbits(present.T, axis=1)]))[0]
        for channels in pd.Series(pattern).groupby(pattern).indices.values():
            rows = own[present[:, channels[0]]]
            called = [
                " ".join([names[c]] * (len(names) > 1) + [units.names[code]]) if units else names[c] for c in channels
            ]
            found += [
                Cohort(trials.table["subject"].iloc[own[0]], called, channels, rows, place[rows] // length)
            ] * bool(len(rows))
    return found


def moments_by_trial(
    trials: Trials,
    cohorts: Sequence[Cohort],
    recorded: Floats,
    terms: Mapping[str, Floats],
    controls: Mapping[str, Floats],
) -> list[Moments]:
    """Of the units that have enough trials, and something left beyond the drift and the controls."""
    every = {name: term[:, None] for name, term in terms.items()} | dict(controls)
    edges, session = np.cumsum([0, *(each.shape[1] for each in every.values())]), spans(trials.session_starts)
    design, columns = (
        np.hstack(list(every.values())),
        dict(zip(every, map(np.arange, edges[:-1], edges[1:]), strict=True)),
    )

    def moments_of(cohort: Cohort) -> Iterator[Moments]:
        rows, controlled = cohort.rows, design[cohort.rows, len(terms) :].any(axis=0).sum()
        firsts = np.flatnonzero(np.diff(cohort.block, prepend=-1))
        if len(rows) < FEWEST_TRIALS + controlled or len(firsts) < 2:
            return
        block = np.cumsum(np.diff(cohort.block, prepend=-1) != 0) - 1
        place = (block, np.arange(len(rows)) - firsts[block])
        for white in whiten(design[rows], recorded[np.ix_(rows, cohort.channels)], rows, session[rows]):
            known = white.regressors[:, len(terms) :]
            varying = np.flatnonzero(without(known, white.recorded).any(axis=0))
            x, y = (np.zeros((len(firsts), place[1].max() + 1, each)) for each in (design.shape[1], len(varying)))
            x[place], y[place] = white.regressors, white.recorded[:, varying]
            if len(varying):
                yield Moments(
                    cohort.subject,
                    [cohort.units[each] for each in white.units[varying]],
                    rows,
                    cohort.block[firsts] % MOST_BLOCKS,
                    x.mT @ x,
                    x.mT @ y,
                    (y**2).sum(axis=(0, 1)),
                    columns,
                    tuple(controls),
                    lags=1,
                    samples=len(rows),
                    leverage=white.leverage + (controlled + 2) / len(rows),
                )

    return [each for found in across_cores(lambda cohort: list(moments_of(cohort)), cohorts) for each in found]

"""Each recorded unit's usable trials, free of drift and of the columns to control for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.data import Trials
from puzzlebox.data.cells import labels, listed, parse_numbers
from puzzlebox.errors import DataError
from puzzlebox.results import Note
from puzzlebox.signals.quantities import column_of, numbers_in, spans
from puzzlebox.signals.whitening import whiten, without

FEWEST_TRIALS = 20
_MOST_LEVELS = 50
_KNOTS = 6


@dataclass(frozen=True, eq=False)
class Regression:
    """Named terms, and trials x lags of what was recorded."""

    terms: dict[str, Floats]
    recorded: Floats

    @classmethod
    def given(cls, controls: Floats, names: Iterable[str], terms: Floats, recorded: Floats) -> "Regression":
        """With the effect of the controls taken out of both sides."""
        return cls(dict(zip(names, without(controls, terms).T, strict=True)), without(controls, recorded))

    def of(self, names: Iterable[str]) -> tuple[Floats, Floats]:
        """These terms side by side, and the recording."""
        return np.column_stack([self.terms[name] for name in names]), self.recorded


@dataclass(frozen=True, eq=False)
class Recording:
    """One unit of one subject. The arrays have a row for each of its `rows` of the table."""

    subject: object
    unit: str
    rows: Integers
    filtered: Regression
    ordinary: Regression  # with the drift left in
    leverage: Floats


def controls_of(table: pd.DataFrame, names: Sequence[str]) -> Floats:
    """Rows x regressors: a column of numbers as it is, and one of labels as an indicator for each."""
    columns: list[Floats] = [np.empty((len(table), 0))]
    for name in names:
        values, unreadable = parse_numbers(column_of(table, name))
        if unreadable.sum() <= np.isfinite(values).sum():
            columns.append(numbers_in(table, name)[:, None])
            continue
        found = labels(table[name])
        if len(found.names) > _MOST_LEVELS:
            raise DataError(f"Column {name!r} has {len(found.names):,} labels. A control may have {_MOST_LEVELS}.")
        codes = found.codes[:, None]
        columns.append(np.where(codes < 0, np.nan, codes == np.arange(len(found.names))))
    return np.hstack(columns)


def curvature_in(reward: Floats) -> Floats:
    """Controls for any response to the size of a reward that is not a straight line, which could pass for expectation.

    They are hinges at each size or, where there are many, at some quantiles, with their straight part taken out.
    """
    seen = ~np.isnan(reward)
    sizes = np.unique(reward[seen])[1:-1]
    knots = sizes if len(sizes) <= _KNOTS else np.quantile(reward[seen], np.linspace(0, 1, _KNOTS + 2)[1:-1])
    hinges = np.maximum(np.nan_to_num(reward)[:, None] - np.unique(knots), 0)
    hinges[seen] = without(np.column_stack([np.ones(seen.sum()), reward[seen]]), hinges[seen])
    return hinges


def recordings_of(
    trials: Trials,
    channels: Mapping[str, Floats],
    unit: str | None,
    terms: Mapping[str, Floats],
    controls: Floats,
    curvature: Floats,
    wanted: Flags,
) -> tuple[list[Recording], list[Note]]:
    """The recordings on the `wanted` rows that have every number, and notes on what was left out.

    Ordinary regression, which is there to compare with other tools, has the user's controls and no `curvature`.
    """
    asked, controls = controls, np.hstack([controls, curvature])
    regressors, session = np.column_stack([*terms.values(), controls]), spans(trials.session_starts)
    complete = wanted & np.isfinite(regressors).all(axis=1)
    units = labels(column_of(trials.table, unit), identifier=True) if unit else None
    owners = pd.DataFrame({"subject": spans(trials.subject_starts), "unit": units.codes if units else 0})
    found, skipped = [], []
    for (_, code), own in sorted(owners.groupby(["subject", "unit"]).indices.items()):
        subject = trials.table["subject"].iloc[own[0]]
        for channel, values in channels.items() if code >= 0 else ():
            rows = own[complete[own] & np.isfinite(values[own]).all(axis=1)]
            name = " ".join([channel] * (len(channels) > 1) + [units.names[code]]) if units else channel
            if len(rows) < FEWEST_TRIALS + controls.shape[1]:
                skipped += [f"{name} of subject {subject}"] * bool(np.isfinite(values[own]).any())
                continue
            white = whiten(regressors[rows], values[rows], rows, session[rows])
            mine, controlled = np.hsplit(white.regressors, [len(terms)])
            filtered = Regression.given(controlled, terms, mine, white.recorded)
            if not filtered.recorded.any():
                skipped.append(f"{name} of subject {subject}")
                continue
            with_mean = np.column_stack([np.ones(len(rows)), asked[rows]])
            ordinary = Regression.given(with_mean, terms, regressors[rows, : len(terms)], values[rows])
            leverage = white.leverage + controls.shape[1] / len(rows)
            found.append(Recording(subject, name, rows, filtered, ordinary, leverage))
    reason = f"fewer than {FEWEST_TRIALS} usable trials, or nothing that varies beyond the drift and the controls"
    if not found:
        raise DataError(f"There is nothing to analyse: every recording has {reason}.")
    return found, [Note(f"Left out, with {reason}: {listed(skipped)}.", "absent", "units")] * bool(skipped)

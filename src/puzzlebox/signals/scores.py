"""Candidates ranked by held-out fit, and each unit's response to negative errors."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.comparison.gaps import FEWEST_SUBJECTS, Gap
from puzzlebox.signals.recordings import Recording
from puzzlebox.signals.regression import (
    FOLDS,
    Evidence,
    blocks_of,
    evidence,
    held_out_r_squared,
    ordinary_p_value,
    p_values,
    slopes,
)

Designs = Mapping[str, tuple[str, ...]]  # the names of each candidate's terms

LEVEL = 0.05


class Scores(NamedTuple):
    """`table` has a row for each lag and candidate, and `by_subject` is subjects x candidates x lags."""

    table: pd.DataFrame
    by_subject: Floats
    subjects: list[object]


def rank(recordings: Sequence[Recording], designs: Designs, given: tuple[str, ...], seed: int) -> Scores:
    """Fit each recording alone, then average over a subject's units, then over subjects.

    A candidate's last term is tested given its others and those in `given`.
    """
    owner, subjects = pd.factorize(pd.Series([recording.subject for recording in recordings], dtype=object))

    def each_subject(measure: Callable[[Floats, Floats], Floats]) -> Floats:
        values = np.array([[measure(*one.filtered.of(names)) for names in designs.values()] for one in recordings])
        return _means(values, owner)

    folds = each_subject(held_out_r_squared)
    by_subject = folds.mean(axis=2)
    r_squared = by_subject.mean(axis=0)
    clusters = by_subject if len(subjects) >= FEWEST_SUBJECTS else np.concatenate(np.moveaxis(folds, 2, 0))
    gaps = clusters - np.take_along_axis(clusters, r_squared.argmax(axis=0)[None, None], axis=1)
    shortfall = Gap.of(-gaps / len(gaps), negligible=1e-9)
    (filtered,) = _means(each_subject(_outer_slopes), np.zeros(len(subjects), int))
    ordinary = np.array([_outer_slopes(*_stacked(recordings, names)) for names in designs.values()])
    tests = [(*(name for name in given if name not in names), *names) for names in designs.values()]
    corrected, alone = p_values(_pooled_evidence(recordings, tests, owner), seed)

    lags = r_squared.shape[1]
    with_reward = np.array([[len(names) > 1 or names == ("reward",)] for names in designs.values()])
    columns = {
        "model": np.repeat(list(designs), lags),
        "lag": np.tile(np.arange(lags), len(designs)),
        "r_squared": r_squared,
        "p_value": corrected,
        "p_uncorrected": alone,
        "slope": filtered[:, 1],
        "reward_slope": np.where(with_reward, filtered[:, 0], np.nan),
        "gap_to_best": 0.0 - shortfall.total,
        "gap_standard_error": shortfall.error,
        "worse_than_best": shortfall.clear,
        "ordinary_slope": ordinary[:, 1],
        "ordinary_reward_slope": np.where(with_reward, ordinary[:, 0], np.nan),
        "ordinary_p_value": [ordinary_p_value(*_stacked(recordings, names), len(recordings)) for names in tests],
    }
    table = pd.DataFrame({name: np.ravel(column) for name, column in columns.items()})
    table = table.sort_values(["lag", "r_squared"], ascending=[True, False], ignore_index=True)
    return Scores(table, by_subject, list(subjects))


def _means(values: Floats, group: Integers) -> Floats:
    """Over the first axis within each group, passing over what is missing."""
    means = pd.DataFrame(values.reshape(len(values), -1)).groupby(group).mean()
    return means.to_numpy().reshape(-1, *values.shape[1:])


def _outer_slopes(terms: Floats, recorded: Floats) -> Floats:
    return slopes(terms, recorded)[[0, -1]]


def _stacked(recordings: Sequence[Recording], names: tuple[str, ...]) -> tuple[Floats, Floats]:
    terms, recorded = zip(*(one.ordinary.of(names) for one in recordings), strict=True)
    return np.vstack(terms), np.vstack(recorded)


def _pooled_evidence(recordings: Sequence[Recording], tests: Sequence[tuple[str, ...]], owner: Integers) -> Evidence:
    """Units that were recorded together share their blocks, so noise that they share is not counted twice."""
    rows = np.unique(np.concatenate([recording.rows for recording in recordings]))
    block = blocks_of(len(rows))
    total = np.zeros((2, block[-1] + 1, len(tests), recordings[0].filtered.recorded.shape[1]))
    for one, share in zip(recordings, 1 / np.bincount(owner)[owner], strict=True):
        own = block[np.searchsorted(rows, one.rows)]
        for index, names in enumerate(tests):
            found = evidence(*one.filtered.of(names), one.leverage, own, block[-1] + 1)
            total[:, :, index] += share * np.array(found)
    return Evidence(*total.reshape(*total.shape[:2], -1))


def asymmetry(
    recordings: Sequence[Recording], beside: tuple[str, ...], error: str, negative: str, lag: int, seed: int
) -> pd.DataFrame:
    """For each unit, the slopes on positive and on negative errors, and a test of their difference.

    `negative` names the term that is the error where it is below 0, and else 0.
    """
    rows = []
    for one in recordings:
        terms, recorded = one.filtered.of((*beside, error, negative))
        recorded, block = recorded[:, [lag]], blocks_of(len(one.rows))
        positive, bend = slopes(terms, recorded)[-2:, 0]
        _, (p_value,) = p_values(evidence(terms, recorded, one.leverage, block, block[-1] + 1), seed)
        rows.append((one.subject, one.unit, len(one.rows), positive, positive + bend, p_value))
    names = ["subject", "unit", "n_trials", "slope_positive", "slope_negative", "p_uncorrected"]
    table = pd.DataFrame(rows, columns=names)
    table["p_value"] = np.minimum(len(table) * table["p_uncorrected"], 1.0)
    shallower = table["slope_negative"].abs() < table["slope_positive"].abs()
    return table.assign(weaker_for_negative=shallower & (table["p_value"] < LEVEL))


def standard_errors_across(subjects: int) -> str:
    """What the standard errors of the gaps are taken across."""
    return "subjects" if subjects >= FEWEST_SUBJECTS else f"{FOLDS} stretches of each subject's trials"

"""Whether a predictor came before its own trial's choice, as it must have to act on it."""

from dataclasses import replace

import numpy as np

from puzzlebox.arrays import Column, Floats
from puzzlebox.behavior.conditions import best_option, programmed
from puzzlebox.core.record import Record
from puzzlebox.effects.formulas import variables_in
from puzzlebox.effects.predictors import Predictor
from puzzlebox.effects.shifting import shifts_of
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.units import Units

BEHAVIOUR = ("choice", "reward", "rt")
_FEW_EXCEPTIONS = 0.1  # as a share of those that chance would bring
_CHANCE_OF_COINCIDENCE = 1e-6
_SURE_TIE = 0.5  # a correlation with the outcome that no effect on choice could bring about
_UNITS_TRIED = 32


def follows_choice(predictor: Predictor, record: Record) -> bool:
    """Whether it is a response or outcome, is closely tied to one, or has a level that nearly always comes with one."""
    if record.events is not None:
        return False
    responses = (name.removeprefix("response:") for name in record.columns if name.startswith("response:"))
    if {*BEHAVIOUR, *responses}.intersection(variables_in([predictor.term])):
        return True
    if abs(tie_to_outcome(predictor.values, record)) > _SURE_TIE:
        return True
    free = _last_choices(record)
    context, happenings = (
        record.columns.get("state", 0 * record.outcome)[free],
        [record.outcome, record.columns["reward"]],
    )
    if (schedule := programmed(record.table, record.layout.options, ("p", "mean"))) is not None:
        happenings.append(record.outcome == best_option(schedule))
    levels = [predictor.values[free] == level for level in (0, 1) if predictor.is_level]
    return any(_nearly_always(rows, each[free], context) for rows in levels if rows.any() for each in happenings)


def _last_choices(record: Record) -> Column:
    return (record.outcome >= 0) & record.columns.get("done", True)


def _nearly_always(rows: Column, happened: Column, context: Column) -> bool:
    from scipy.special import pdtr

    other = happened != np.median(happened[rows])
    expected = (np.bincount(context, other) / np.maximum(np.bincount(context), 1))[context[rows]].sum()
    return bool(
        other[rows].sum() <= _FEW_EXCEPTIONS * expected and pdtr(other[rows].sum(), expected) < _CHANCE_OF_COINCIDENCE
    )


def tie_to_outcome(values: Floats, record: Record) -> float:
    """How its changes from trial to trial correlate with those of being rewarded, or 0 if that could be chance."""
    free = _last_choices(record)
    reward = record.columns["reward"][free]
    own, won = np.diff(values[free]), np.diff(1.0 * (reward > 0 if (reward <= 0).any() else reward > reward.mean()))
    correlation = own @ won / max(np.sqrt((own @ own) * (won @ won)), 1e-300)
    return float(correlation) if abs(correlation) * np.sqrt(len(own)) > 6 else 0.0


def entries_that_choose(likelihood: Likelihood) -> set[str]:
    """The shifted entries whose value on a row bears on that row's own choice, found by trying."""
    record, space, found = likelihood.record, likelihood.space, set()
    spans = np.argsort(likelihood.units.starts - likelihood.units.stops, kind="stable")[:_UNITS_TRIED]
    plain = np.where([entry.free for entry in space.entries], space.probes[1], space.defaults)
    plain[[":" in entry.name or entry.name.startswith("centre of ") for entry in space.entries]] = 0
    for back in (0, 1):  # either step of a trial
        starts = likelihood.units.starts[spans]
        stops, marked = np.maximum(likelihood.units.stops[spans] - back, starts), 0 * record.columns["predictors"]
        marked[stops[stops > starts] - 1] = 1
        units = Units(starts, stops, np.array([0, len(spans)]))
        only_last = likelihood.but(record=replace(record, columns=record.columns | {"predictors": marked}), units=units)
        for shift in shifts_of(likelihood.model):
            moved = np.where(np.arange(len(plain)) == space.positions(shift.name)[0], 1.0, plain)
            before, after = only_last.at(np.array([plain, moved]), np.zeros(2, int))[:, 0]
            found |= {shift.entry} if abs(after - before) > 1e-9 else set()
    return found

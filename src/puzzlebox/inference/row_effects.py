"""Which predictors change within the units of a fit, and the likelihood in which parameters follow those."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from puzzlebox.core import Model
from puzzlebox.core.record import By, Record
from puzzlebox.core.space import Space
from puzzlebox.effects.formulas import Term, sides_of, terms_by_parameter, terms_of, variables_in
from puzzlebox.effects.predictors import Predictor, predictors_for, varies
from puzzlebox.effects.shifting import columns_read, refuse_use_in_start, scaled, shifting, shifts_of, used_in_start
from puzzlebox.engine.program import Program
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.units import Units, unit_starts

_CHANCE_OF_COINCIDENCE = 1e-6
_UNITS_TRIED = 32


def unit_for_effects(record: Record, by: By, formulas: Sequence[str], of_group: bool) -> By:
    """`by`, or in a group fit the sessions, where an effect compares those."""
    names = variables_in(term for formula in formulas for term in terms_of(sides_of(formula)[1]))
    within_units = [name for name in names if varies(name, record.table, unit_starts(record, by))]
    if names and of_group and by == "all":
        raise PuzzleboxError("A group has several units, so it cannot go with --by all. Use --method mle or map.")
    if not of_group and (constant := [name for name in names if name not in within_units]):
        raise PuzzleboxError(
            f"{constant[0]} never changes within a {by if by != 'all' else 'fit'}, so its effect is part of a group "
            "model. Add --method em or --method bayes."
        )
    apart = np.isin(record.session_starts, record.memory_starts).all()
    between_sessions = any(not varies(name, record.table, record.session_starts) for name in within_units)
    return "session" if of_group and apart and between_sessions else by


def split_terms(terms: Sequence[Term], likelihood: Likelihood) -> list[tuple[Term, Term]]:
    """Each term's factors that change within units, and the others."""
    table, starts = likelihood.record.table, unit_starts(likelihood.record, likelihood.by)
    changing = {name for name in variables_in(terms) if varies(name, table, starts)}
    within = {factor for term in terms for factor in term if changing.intersection(variables_in([(factor,)]))}
    return [(tuple(f for f in term if f in within), tuple(f for f in term if f not in within)) for term in terms]


def with_row_effects(likelihood: Likelihood, declared: Space, formulas: Sequence[str], adjust: bool) -> Likelihood:
    """A parameter that was not named is passed over where it cannot follow a predictor. One that was is refused."""
    model, record, space = likelihood.model, likelihood.record, likelihood.space
    named = terms_by_parameter(formulas, space, adjust=False)
    designs, moved = dict[object, list[Predictor]](), dict[str, list[Predictor]]()
    for name, terms in terms_by_parameter(formulas, space, adjust).items():
        if (key := tuple(terms)) not in designs:
            rows = dict.fromkeys(within for within, _ in split_terms(terms, likelihood) if within)
            designs[key] = predictors_for(list(rows), record.table)
        moved |= {name: designs[key]} if designs[key] else {}
    if not moved:
        return likelihood

    def asked_for(name: str, predictor: Predictor) -> bool:
        return any({*predictor.term} <= {*term} for term in named.get(name, ()))

    refuse_use_in_start(
        model, record.layout, space, [n for n, own in moved.items() if any(asked_for(n, p) for p in own)]
    )
    early = used_in_start(model, record.layout, space, moved)
    moved = {name: own for name, own in moved.items() if name not in early}
    late = [each.name for own in designs.values() for each in own if _comes_after_the_choice(each, likelihood)]
    choosing = _choosing(_shifted(likelihood, declared, moved, "")) if late else set()
    for name in choosing:
        for each in (each for each in moved[name] if each.name in late and asked_for(name, each)):
            raise PuzzleboxError(
                f"{each.name} depends on its own trial's choice or outcome, and {name} shapes that choice, so the "
                f"effect would run backwards. For the next choice, write last({variables_in([each.term])[0]})."
            )
        moved[name] = [each for each in moved[name] if each.name not in late]
    return _shifted(likelihood, declared, {name: own for name, own in moved.items() if own}, "".join(late[:1]))


def _shifted(
    likelihood: Likelihood, declared: Space, moved: Mapping[str, Sequence[Predictor]], late: str
) -> Likelihood:
    own = {"choice", "reward", "rt", "duration", *likelihood.model.responses}
    read, table = columns_read(shifting(likelihood.model, declared, moved)), likelihood.record.table
    plain = (
        each for name in read if name not in own and not table[name].isna().any() for each in _levels_of(name, table)
    )
    caused = [*own.intersection(read), *(each.name for each in plain if _comes_after_the_choice(each, likelihood))]
    model = shifting(likelihood.model, declared, moved, late or min(caused, default=""))
    values = {each.name: each.values for own in moved.values() for each in own}
    design = np.column_stack([values[name] for name, _ in model.predictors])
    record = replace(
        likelihood.record, columns=likelihood.record.columns | model.columns_for(design, likelihood.record)
    )
    space = scaled(Space.of(model, record.layout, record.rewards), likelihood.space, moved)
    return likelihood.but(program=Program.of(model, record, len(space.entries)), record=record, space=space)


def _levels_of(name: str, table: pd.DataFrame) -> list[Predictor]:
    return predictors_for([(f"`{name}`",)], table)


def _comes_after_the_choice(predictor: Predictor, likelihood: Likelihood) -> bool:
    """Whether it is a response or an outcome, or has a level that only ever comes with one choice or one outcome."""
    record = likelihood.record
    if not issubclass(likelihood.model, Model):
        return False
    if {"choice", "reward", "rt", *likelihood.model.responses}.intersection(variables_in([predictor.term])):
        return True
    free = (record.outcome >= 0) & record.columns.get("done", True)
    context = record.columns.get("state", 0 * record.outcome)[free]
    for rows in (predictor.values[free] == level for level in (0, 1) if predictor.is_level):
        for happened in (record.outcome[free], record.columns["reward"][free]):
            if rows.any() and (same := happened == happened[rows][0])[rows].all():
                usual = np.bincount(context, same) / np.maximum(np.bincount(context), 1)
                if np.log(usual[context[rows]]).sum() < np.log(_CHANCE_OF_COINCIDENCE):
                    return True
    return False


def _choosing(likelihood: Likelihood) -> set[str]:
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

"""Which predictors change within the units of a fit, and the likelihood in which parameters follow those."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from puzzlebox.core.record import By, Record
from puzzlebox.core.space import Space
from puzzlebox.effects.exposure import table_for_predictors
from puzzlebox.effects.formulas import Term, columns_in, sides_of, terms_by_parameter, terms_of, variables_in
from puzzlebox.effects.predictors import Predictor, predictors_for, varies
from puzzlebox.effects.shifting import (
    Shifting,
    centre_of,
    refuse_use_in_start,
    scaled,
    shifting,
    used_in_start,
)
from puzzlebox.engine.program import Program
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.precedence import BEHAVIOUR, entries_that_choose, follows_choice
from puzzlebox.inference.units import unit_starts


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


def split_terms(terms: Sequence[Term], likelihood: Likelihood, also: Collection[str] = ()) -> list[tuple[Term, Term]]:
    """Each term's factors that change within units or read one of these columns, and the others."""
    table, starts = likelihood.record.table, unit_starts(likelihood.record, likelihood.by)
    changing = {name for name in variables_in(terms) if name in also or varies(name, table, starts)}
    within = {factor for term in terms for factor in term if changing.intersection(variables_in([(factor,)]))}
    return [(tuple(f for f in term if f in within), tuple(f for f in term if f not in within)) for term in terms]


def with_row_effects(likelihood: Likelihood, declared: Space, formulas: Sequence[str], adjust: bool) -> Likelihood:
    """A parameter that was not named is passed over where it cannot follow a predictor. One that was is refused."""
    model, record, space = likelihood.model, likelihood.record, likelihood.space
    named = terms_by_parameter(formulas, space, adjust=False)
    table = table_for_predictors(record, columns_in(term for terms in named.values() for term in terms))
    designs, moved = dict[object, list[Predictor]](), dict[str, list[Predictor]]()
    for name, terms in terms_by_parameter(formulas, space, adjust).items():
        if (key := tuple(terms)) not in designs:
            rows = dict.fromkeys(within for within, _ in split_terms(terms, likelihood) if within)
            designs[key] = predictors_for(list(rows), table)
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
    late = [each.name for own in designs.values() for each in own if follows_choice(each, record)]
    choosing = entries_that_choose(_shifted(likelihood, declared, moved, table, "")) if late else set()
    for name in choosing:
        for each in (each for each in moved[name] if each.name in late and asked_for(name, each)):
            raise PuzzleboxError(
                f"{each.name} depends on its own trial's choice or outcome, and {name} shapes that choice, so the "
                f"effect would run backwards. For the next choice, write last({variables_in([each.term])[0]})."
            )
        moved[name] = [each for each in moved[name] if each.name not in late]
    return _shifted(likelihood, declared, {name: own for name, own in moved.items() if own}, table, "".join(late[:1]))


def _shifted(
    likelihood: Likelihood, declared: Space, moved: Mapping[str, Sequence[Predictor]], table: pd.DataFrame, late: str
) -> Likelihood:
    record, read = likelihood.record, columns_in(each.term for own in moved.values() for each in own)
    caused = [name for name in read if name in (*BEHAVIOUR, "duration", *likelihood.model.responses)]
    lagged = {*read} - {*variables_in(each.term for own in moved.values() for each in own), *caused}
    for name in (name for name in lagged if table[name].notna().all()):
        caused += [name] * any(follows_choice(each, record) for each in predictors_for([(f"`{name}`",)], table))
    model = shifting(likelihood.model, declared, moved, late or min(caused, default=""))
    values = {each.name: each.values for own in moved.values() for each in own}
    record = model.with_predictors(record, table, np.column_stack([values[name] for name, _ in model.predictors]))
    seconds = None if record.events is None else table["duration"].to_numpy()
    space = scaled(Space.of(model, record.layout, record.rewards), likelihood.space, moved, seconds)
    return likelihood.but(program=Program.of(model, record, len(space.entries)), record=record, space=space)


def without_idle_shifts(likelihood: Likelihood) -> Likelihood:
    """For units that are fitted alone. One in which a predictor never changes cannot tell a shift from a parameter.

    There the predictor is put at its centre, so that the shift has no influence and is left empty.
    """
    if not issubclass(model := likelihood.model, Shifting):
        return likelihood
    record, starts = likelihood.record, unit_starts(likelihood.record, likelihood.by)
    own = {
        name: record.columns[name] for name in ("predictors", "closing_predictors", "cases") if name in record.columns
    }
    seen = (
        np.where(record.columns["shares"][..., None] > 0, own["cases"], own["predictors"][:, None])
        if "cases" in own
        else own["predictors"][:, None]
    )
    still = np.minimum.reduceat(seen.min(axis=1), starts[:-1]) == np.maximum.reduceat(seen.max(axis=1), starts[:-1])
    if not still.any():
        return likelihood
    centres = [likelihood.space.fixed.get(centre_of(name), 0.0) for name, _ in model.predictors]
    idle = np.repeat(still, np.diff(starts), axis=0)
    columns = {name: np.where(idle[:, None] if each.ndim > 2 else idle, centres, each) for name, each in own.items()}
    record = replace(record, columns=record.columns | columns)
    return likelihood.but(
        record=record, program=Program.of(model.between_levels(), record, len(likelihood.space.entries))
    )

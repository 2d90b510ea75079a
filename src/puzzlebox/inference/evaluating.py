"""`log_likelihood` and `replay`: a model on recorded data, at given values."""

import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import TypeAlias, Unpack

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from puzzlebox.arrays import Flags, Floats
from puzzlebox.core.record import By
from puzzlebox.core.space import Space
from puzzlebox.data import Events, ReadOptions, Source, Trials, read
from puzzlebox.effects.exposure import table_for_predictors
from puzzlebox.effects.formulas import Term, columns_in, terms_by_parameter, variables_in
from puzzlebox.effects.predictors import Predictor, predictors_for
from puzzlebox.effects.shifting import refuse_use_in_start, shifting
from puzzlebox.engine.program import Program
from puzzlebox.engine.replay import replay as replay_spans
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.likelihood import Likelihood, as_given
from puzzlebox.inference.row_effects import split_terms
from puzzlebox.inference.units import Units, unit_keys
from puzzlebox.models import ModelLike

Parameters: TypeAlias = Mapping[str, ArrayLike] | pd.DataFrame
Formulas: TypeAlias = str | Sequence[str] | None


def log_likelihood(
    model: ModelLike,
    data: Source,
    parameters: Parameters | None = None,
    *,
    by: By = "all",
    effect: Formulas = None,
    **read_options: Unpack[ReadOptions],
) -> float | pd.Series:
    """The log-likelihood: a number, or a Series over the subjects or sessions that `by` asks for.

    `parameters` is a dictionary, or a table such as `fit.parameters` with a row for each subject or session. Every
    parameter that the model does not fix by default must be given. `effect` has the formulas of any parameters that
    follow a column from row to row, whose shifts are then among the `parameters`.
    """
    likelihood, values, _ = _assigned(model, read(data, **read_options), parameters, effect)
    record, spans = likelihood.record, likelihood.units
    each = replay_spans(likelihood.program, record, values[spans.owner], (spans.starts, spans.stops))[:, 0]
    if by == "all":
        return float(each.sum())
    totals = np.add.reduceat(each, Units.of(record, by).first[:-1])
    keys = unit_keys(record, by)
    return keys.assign(log_likelihood=totals).set_index(list(keys.columns))["log_likelihood"]


def replay(
    model: ModelLike,
    data: Source,
    parameters: Parameters | None = None,
    *,
    effect: Formulas = None,
    **read_options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """Every row of the data, with the model's one-step-ahead probabilities and latent variables at these parameters."""
    observed = read(data, **read_options)
    likelihood, values, unknown = _assigned(model, observed, parameters, effect)
    return as_given(likelihood.table(values, unknown), observed)


def _assigned(
    model: ModelLike, data: Trials | Events, parameters: Parameters | None, effect: Formulas
) -> tuple[Likelihood, Floats, Flags]:
    """Also each unit's values of all the entries, and which of those were left empty."""
    empty: dict[str, Flags] = {}
    if isinstance(parameters, pd.DataFrame):
        pooled = "subject" not in parameters or (len(parameters) == 1 and parameters["subject"].iloc[0] == "all")
        by: By = "session" if "session" in parameters else "all" if pooled else "subject"
        likelihood = _following(
            Likelihood.of(model, data, by),
            effect,
            list(parameters),
            parameters["n_choices"].sum() if "n_choices" in parameters else None,
        )
        rows = parameters if by == "all" else _in_unit_order(parameters, unit_keys(likelihood.record, by))
        space, rows = likelihood.space, rows[[name for name in rows if likelihood.space.knows(name)]]
        given = {name: rows[name].fillna(space.probes[0, space.positions(name)[0]]).to_numpy() for name in rows}
        empty = {name: rows[name].isna().to_numpy() for name in rows if ":" not in name}  # an empty shift is none
    else:
        given = {} if parameters is None else dict(parameters)
        likelihood = _following(Likelihood.of(model, data, "all"), effect, list(given))
    space = likelihood.space
    values = space.assign(given, len(likelihood.units))
    if missing := [entry.name for entry in space.free if entry.name not in given and entry.declared_as not in given]:
        raise PuzzleboxError(f"{likelihood.model.name} needs a value for {', '.join(missing)}.")
    unknown = np.zeros(values.shape, bool)
    for name, units in empty.items():
        unknown[:, space.positions(name)] = units[:, None]
    likelihood.refuse_unhandled_gaps(values)
    _refuse_needed_blanks(likelihood, values, unknown)
    return likelihood, values, unknown


def _following(likelihood: Likelihood, effect: Formulas, given: list[str], fitted_to: int | None = None) -> Likelihood:
    """With the shifts that are named in a formula, or have a value. A centre that has none is 0.

    `fitted_to` is the number of choices behind the parameters, if they come from a fit.
    """
    declared, record = likelihood.space, likelihood.record
    formulas = [effect] if isinstance(effect, str) else effect or ()
    space = declared.changed(free=[entry.name for entry in declared.entries if entry.applies])
    named, moved = terms_by_parameter(formulas, space, adjust=False), dict[str, list[Predictor]]()
    every = next(iter(terms_by_parameter(formulas, space, adjust=True).values()), [])
    sizes = {
        re.sub("_(lower|upper)$", "", str(n)) for n in given if ":" in str(n) and declared.knows(n.partition(":")[0])
    }
    sized = [name for name in variables_in(every) if any(name in size.partition(":")[2] for size in sizes)]
    terms = list(dict.fromkeys(within for within, _ in split_terms(every, likelihood, sized) if within))
    table = table_for_predictors(record, columns_in(terms))
    predictors = predictors_for(terms, table, strict=False)
    for each, name in product(predictors, space.names):
        if f"{name}:{each.name}" in sizes or (each.term in named.get(name, ()) and not sizes):
            moved.setdefault(name, []).append(each)
    for size in sorted(sizes - {f"{name}:{each.name}" for name, own in moved.items() for each in own}):
        found = f"These data give only {', '.join(each.name for each in predictors) or 'a constant'}."
        raise PuzzleboxError(
            f"{size} is the size of an effect. {found if every else 'Give its formula too, as `effect`.'}"
        )
    for name, own in moved.items():
        for each in (p for p in predictors if p.term in (q.term for q in own) and p.name not in (q.name for q in own)):
            raise PuzzleboxError(f"These data have {each.name}, and the parameters no {name}:{each.name}.")
    if (
        fitted_to is not None
        and fitted_to != likelihood.n_choices.sum()
        and (name := _relative(terms, table, predictors))
    ):
        raise PuzzleboxError(
            f"{name} is measured from the mean of the rows that were fitted, and these are others. Replay those "
            "rows and select afterwards, or make the predictor a column of its own."
        )
    if moved:
        refuse_use_in_start(likelihood.model, record.layout, declared, moved)
        record = (model := shifting(likelihood.model, declared, moved)).with_predictors(record)
        space = Space.of(model, record.layout, record.rewards)
        likelihood = likelihood.but(program=Program.of(model, record, len(space.entries)), record=record, space=space)
    return likelihood


def _relative(terms: list[Term], table: pd.DataFrame, predictors: list[Predictor]) -> str:
    """A predictor whose value on a row depends on other rows, as it does if it is centred or scaled."""
    rows = np.arange(len(table))
    weighted = predictors_for(terms, table, np.append(rows, rows[: len(rows) // 3 + 1]), strict=False)
    pairs = zip(predictors, weighted, strict=True)
    return next(
        (one.name for one, other in pairs if not np.allclose(one.values, other.values[: len(rows)], 1e-12, 0)), ""
    )


def _refuse_needed_blanks(likelihood: Likelihood, values: Floats, unknown: Flags) -> None:
    """A fit leaves a value empty where it makes no difference. Anywhere else, nothing can stand in for it."""
    for probe in likelihood.space.probes[1:] if unknown.any() else ():
        change = likelihood.at(np.where(unknown, probe, values)) - likelihood.at(values)
        if (needed := unknown & ~(np.abs(change) < 1e-6)).any():
            unit, position = np.argwhere(needed)[0]
            whose = unit_keys(likelihood.record, likelihood.by).iloc[unit].to_dict()
            raise PuzzleboxError(f"The parameters have no {likelihood.space.entries[position].name} for {whose}.")


def _in_unit_order(parameters: pd.DataFrame, keys: pd.DataFrame) -> pd.DataFrame:
    index = pd.MultiIndex.from_frame(parameters[[name for name in keys if name in parameters]].astype(str))
    if index.has_duplicates:
        raise PuzzleboxError(f"The parameters have two rows for {', '.join(index[index.duplicated()][0])}.")
    rows = index.get_indexer(pd.MultiIndex.from_frame(keys[index.names].astype(str)))
    if (rows < 0).any():
        raise PuzzleboxError(f"The parameters have no row for {keys.iloc[int(rows.argmin())].to_dict()}.")
    return parameters.iloc[rows]

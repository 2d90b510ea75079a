"""Plain tables of counts: one row per session or condition, with behaviour and rewards for each option."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.data import Events, Source, Trials
from puzzlebox.data.cells import labels, listed, parse_numbers, typed, user_columns
from puzzlebox.data.cleaning.expressions import find_column
from puzzlebox.data.cleaning.roles import usual_column
from puzzlebox.data.settings import given, settle
from puzzlebox.data.sources.gathering import load_source
from puzzlebox.data.sources.selecting import keep_rows, parse_condition
from puzzlebox.errors import DataError

_PREFIXES = {
    "responses": "responses?|resp|choices|pecks|presses",
    "time": "time",
    "rewards": "rewards?|reinforcers?|reinforcements?|reinf",
}
_ROW_ROLES = ("trial", "choice", "event")  # a table with one of these has a row per trial or event


def load_counts(source: Source, read_options: Mapping[str, object]) -> pd.DataFrame | None:
    """The source as a table of counts, with `column` and `where` applied; None if it is something else."""
    settings = settle(read_options)
    if isinstance(source, Trials | Events) or settings.medpc or settings.trials:
        return None
    loaded = load_source(source, settings)
    table = loaded.table
    found = _count_columns([*table.columns, *settings.column])
    paired = any(len(found[kind].keys() & found["rewards"].keys()) > 1 for kind in ("responses", "time"))
    if (
        not paired
        or {"choice", "event"} & set(settings.column)
        or any(usual_column(table, role) for role in _ROW_ROLES)
    ):
        return None
    if unused := given(read_options).keys() - {"column", "where", "header", "table", "mapping"}:
        raise DataError(f"This is a table of counts, to which {listed(sorted(unused))} cannot apply.")
    for role, name in settings.column.items():
        table[role] = 1 if name == "none" else table[find_column(table, name)]
    for text in settings.where:
        table = keep_rows(table, parse_condition(text))
    counts = table[user_columns(table)].apply(typed)
    counts.attrs["sources"] = tuple(loaded.files)
    return counts


def read_counts(
    table: pd.DataFrame, measure: Literal["responses", "time"] | None
) -> tuple[pd.DataFrame, list[str], Literal["responses", "time"], Floats, Floats]:
    """The other columns, the options in alphabetical order, the measure, and behaviour and rewards by option."""
    table = table.rename(columns=str)
    found = _count_columns(table.columns)
    measure = measure or ("responses" if found["responses"] or not found["time"] else "time")
    options = sorted(found[measure].keys() & found["rewards"].keys())
    if len(options) < 2 or table.empty:
        raise DataError(
            f"A table of counts needs rows, and columns {measure}_<option> and rewards_<option> for two or more "
            f"options. Its columns are: {listed(table.columns)}. Read trials or events with pb.read first."
        )
    behaviour, rewards = (
        np.column_stack([_counts(table[found[kind][option]]) for option in options]) for kind in (measure, "rewards")
    )
    keys = table.drop(columns=[name for columns in found.values() for name in columns.values()]).reset_index(drop=True)
    return _with_subject(keys), options, measure, behaviour, rewards


def _count_columns(names: Iterable[str]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {kind: {} for kind in _PREFIXES}
    for name in names:
        for kind, prefixes in _PREFIXES.items():
            if match := re.fullmatch(rf"(?:n_)?(?:{prefixes})_(.+)", str(name).strip().lower()):
                found[kind][match[1]] = name
    return found


def _counts(column: pd.Series) -> Floats:
    values = parse_numbers(column)[0]
    for row in np.flatnonzero(~np.isfinite(values) | (values < 0))[:1]:
        raise DataError(
            f"Column {column.name!r} has {str(column.iloc[row])!r} in data row {row + 1}, which is no count."
        )
    return values


def _with_subject(keys: pd.DataFrame) -> pd.DataFrame:
    if name := usual_column(keys, "subject"):
        subjects = labels(keys[name], identifier=True)
        if subjects.codes.min() < 0:
            raise DataError(f"Column {name!r} is empty in data row {subjects.codes.argmin() + 1}.")
        return keys.rename(columns={name: "subject"}).assign(subject=subjects.plain())
    if unexplained := [name for name in keys.columns if name.lower() not in ("session", "condition", "block")]:
        raise DataError(
            f"The table of counts has no 'subject' column. If one of {listed(unexplained)} names the animal, say "
            "--column subject=NAME. If there is only one animal, say --column subject=none."
        )
    return keys.assign(subject=1)

"""Keeping the rows that are trials, and adding what is known about each subject."""

import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.cells import (
    BLANKS,
    NUMBER,
    ROW,
    label_key,
    labels,
    listed,
    option,
    parse_numbers,
    typed,
    user_columns,
)
from puzzlebox.data.cleaning.expressions import Role, find_column, matching_columns
from puzzlebox.data.cleaning.ordering import identify
from puzzlebox.data.cleaning.roles import usual_column
from puzzlebox.errors import DataError

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Condition:
    """One `--where`."""

    name: str
    test: str
    value: str

    def __str__(self) -> str:
        return self.name + self.test + self.value

    def holds(self, table: pd.DataFrame) -> NDArray[np.bool_]:
        """Which rows meet it."""
        column = table[find_column(table, self.name)]
        return _compare(column, self) if self.test in _COMPARISONS else _match(column, self)


def parse_condition(text: str) -> Condition:
    """Read `name=value`, `name!=value`, `name<value` and the like."""
    if not (match := re.fullmatch(r"(.+?)(!=|<=|>=|==|=|<|>)(.*)", text, re.DOTALL)):
        raise DataError(f"Cannot read --where {text!r}. Write name=value, name!=value, 'name<value' or 'name>value'.")
    return Condition(match[1].strip(), match[2], match[3].strip())


def apply_conditions(table: pd.DataFrame, conditions: list[Condition]) -> tuple[pd.DataFrame, list[Condition]]:
    """The rows that meet the conditions on this table's columns, and the conditions on columns that it lacks."""
    waiting = [condition for condition in conditions if not matching_columns(table, condition.name)]
    for condition in conditions:
        table = table if condition in waiting else keep_rows(table, condition)
    return table, waiting


def keep_rows(table: pd.DataFrame, condition: Condition) -> pd.DataFrame:
    """The rows that meet a condition, of which there must be some."""
    if not (kept := condition.holds(table)).any():
        values = table[find_column(table, condition.name)].dropna().unique()[:100]
        raise DataError(f"No row is left by {option('where', str(condition))}. That column holds: {listed(values)}.")
    return table[kept]


def add_covariates(table: pd.DataFrame, covariates: pd.DataFrame, roles: Mapping[str, Role]) -> pd.DataFrame:
    """Join a table with one row per subject, or per subject and session."""
    source = roles["subject"].columns[0] if "subject" in roles else "subject"
    subject = next(iter(matching_columns(covariates, source)), None) or usual_column(covariates, "subject")
    subject = subject or next(iter(matching_columns(covariates, "id")), None)
    if subject is None:
        raise DataError(f"The covariates need a subject column. They have: {listed(user_columns(covariates))}.")
    keys = {"subject": subject}
    if covariates[subject].duplicated().any() and (session := usual_column(covariates, "session")):
        keys["session"] = session
    covariates = covariates.rename(columns={name: role for role, name in keys.items()})
    covariates = covariates.drop_duplicates(user_columns(covariates))
    theirs, ours = _unit_keys(covariates, list(keys)), _unit_keys(table, list(keys))
    if theirs.has_duplicates:
        raise DataError(f"The covariates have more than one row for {_units(theirs[theirs.duplicated()])}. Keep one.")
    rows = theirs.get_indexer(ours)
    if (rows < 0).any():
        raise DataError(
            f"The covariates have no row for {_units(ours[rows < 0])}; they have {_units(theirs)}. "
            "Add the missing rows, or leave those subjects out with --where."
        )
    added = {name: typed(covariates[name]).array.take(rows) for name in user_columns(covariates) if name not in keys}
    for name in added.keys() & set(table.columns):
        if not typed(table[name]).equals(pd.Series(added[name], table.index)):
            raise DataError(f"The data and the covariates both have a column {name!r}, and differ. Rename one.")
    return table.assign(**added)


def _unit_keys(table: pd.DataFrame, roles: list[str]) -> pd.MultiIndex:
    found = [identify(table if ROW in table else table.assign(**{ROW: np.arange(len(table))}), role) for role in roles]
    levels = [[name.casefold().removeprefix("sub-") for name in unit.names] for unit in found]
    return pd.MultiIndex(levels, [unit.codes for unit in found], names=roles)


def _units(keys: pd.MultiIndex) -> str:
    return f"{' and '.join(keys.names)} {listed(' '.join(key) for key in keys.unique())}"


def _match(column: pd.Series, condition: Condition) -> NDArray[np.bool_]:
    wanted = {label_key(value) for value in (condition.value, *condition.value.split("|"))}
    found = labels(column, blanks=BLANKS - (wanted - {""}))
    if set(found.keys) <= {"true", "false", "0", "1"}:
        wanted |= {same for pair in (("true", "1"), ("false", "0")) if wanted & set(pair) for same in pair}
    matches = found.among(wanted) | ((found.codes < 0) & bool(wanted & BLANKS))
    return ~matches if condition.test == "!=" else matches


def _compare(column: pd.Series, condition: Condition) -> NDArray[np.bool_]:
    compare = _COMPARISONS[condition.test]
    if re.fullmatch(NUMBER, condition.value):
        values, unreadable = parse_numbers(column)
        commas = column[unreadable].astype("str").str.contains(r"[0-9],[0-9]")
        if commas.any():
            raise DataError(f"The commas in {condition.name!r} may mark decimals or thousands. Use decimal points.")
        return compare(values, float(condition.value))
    found = labels(column)
    if not all(re.match(r"\d{4}-\d\d-\d\d", text) for text in (condition.value, *found.names)):
        raise DataError(f"--where {condition.name}{condition.test} compares numbers, or dates written as 2024-03-31.")
    return np.array([compare(name[: len(condition.value)], condition.value) for name in found.names] + [False])[
        found.codes
    ]

"""From formulas such as `learning_rate ~ drug * age` to columns of numbers."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.core.record import By, Record
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.units import unit_starts

# In a Python expression: quoted text, a name in backticks, or a name that is not a function, attribute or keyword.
_TOKENS = r"""'[^']*'|"[^"]*"|`([^`]+)`|(?<![\w.])(?!(?:np|contr|True|False)\b)([^\W\d]\w*)\b(?!\(|=[^=])"""


def unit_for_effects(record: Record, by: By, formulas: Sequence[str]) -> By:
    """`by`, or sessions where an effect compares a subject's sessions."""
    names = [name for formula in formulas for name in _variables(sides_of(formula)[1], record.table)]
    for name in names:
        if (empty := record.table[name].isna()).any():
            row = record.table.iloc[empty.argmax()]
            raise PuzzleboxError(
                f"{name} is empty for subject {row['subject']}, on rows of session {row['session']}. "
                "Fill it in, or leave the subject out with --where."
            )
        if _varies(record.table[name], record.session_starts):
            raise PuzzleboxError(
                f"{name} changes within a session, but an effect compares subjects or sessions. Let a model of your "
                "own read it as a column, and change the parameter in `parameters_at`."
            )
    if names and by == "all":
        raise PuzzleboxError("Effects compare subjects or sessions, so they cannot go with --by all.")
    return "session" if any(_varies(record.table[name], unit_starts(record, by)) for name in names) else by


def _varies(column: pd.Series, starts: Integers) -> bool:
    codes, labels = pd.factorize(column)
    levels = pd.factorize(labels.astype(str).str.strip().str.casefold())[0][codes]
    return not np.isin(np.flatnonzero(np.diff(levels)) + 1, starts).all()


def sides_of(formula: str) -> tuple[list[str], str]:
    """The parameters on its left, and the predictors on its right."""
    left, tilde, right = formula.partition("~")
    if not (tilde and left.strip() and right.strip()):
        raise PuzzleboxError(f"Write an effect like 'learning_rate ~ drug + age', not {formula!r}.")
    return [name.strip() for name in left.split("+")], right.strip()


def _variables(predictors: str, table: pd.DataFrame) -> list[str]:
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    if "|" in predictors:
        raise PuzzleboxError(f"Leave the random effects out of {predictors!r}: subjects always get their own.")
    try:
        factors = [factor for term in Formula(predictors) for factor in term.factors]
    except (FormulaicError, SyntaxError) as error:
        raise PuzzleboxError(f"Cannot read the formula {predictors!r}: {str(error).splitlines()[0]}") from None
    # formulaic's own list cuts `age.years` short, and misses what is inside `scale(age)`.
    spelt = (f"`{factor.expr}`" if factor.eval_method.value == "lookup" else factor.expr for factor in factors)
    tokens = (token for text in spelt for token in re.findall(_TOKENS, text))
    names = sorted({quoted or bare for quoted, bare in tokens} - {""})
    for name in names:
        if name not in table:
            raise unknown_name("covariate", name, map(str, table.columns))
    return names


def design_matrices(
    likelihood: Likelihood, formulas: Sequence[str], first_rows: Integers, weights: Floats
) -> dict[int, pd.DataFrame]:
    """For each free parameter that has a formula, its columns."""
    space, designs = likelihood.space, {}
    for formula in formulas:
        names, predictors = sides_of(formula)
        design = _design(predictors, likelihood.record.table.iloc[first_rows], weights)
        for position in (position for name in names for position in space.positions(name)):
            entry = space.entries[position]
            if not entry.free:
                raise PuzzleboxError(f"{entry.name} is fixed, so it can have no effect. Add --free {entry.name}.")
            if (index := space.names.index(entry.name)) in designs:
                raise PuzzleboxError(f"{entry.name} has two formulas. Join them with +.")
            designs[index] = design
    return designs


def _design(predictors: str, rows: pd.DataFrame, weights: Floats) -> pd.DataFrame:
    from formulaic import model_matrix
    from formulaic.errors import FormulaicError

    covariates = pd.DataFrame(index=range(len(rows)))
    for name in _variables(predictors, rows):
        values = rows[name].astype(object).reset_index(drop=True)
        numbers = pd.to_numeric(values, errors="coerce").astype(float)
        if numbers.notna().all():
            covariates[name] = numbers.astype(int) if (numbers % 1 == 0).all() else numbers
        else:
            covariates[name] = _levels(name, values.astype(str), numbers.notna())
    try:
        with np.errstate(all="ignore"):
            matrix = model_matrix(predictors, covariates, context={}, na_action="raise")
    except (FormulaicError, ValueError) as error:
        raise PuzzleboxError(f"Cannot use the formula {predictors!r}: {str(error).splitlines()[0]}") from None
    if "Intercept" not in matrix:
        raise PuzzleboxError(f"The group's mean is always estimated: take the 0 or -1 out of {predictors!r}.")
    if (infinite := np.isinf(matrix.to_numpy(float)).any(axis=1)).any():
        raise PuzzleboxError(f"{predictors!r} is infinite for subject {rows['subject'].iloc[infinite.argmax()]}.")
    design = _with_numbers_centred(matrix, covariates, weights).drop(columns="Intercept")
    standard = (design - design.mean()) / design.std().replace(0, 1)
    if constant := [name for name in covariates if covariates[name].nunique() == 1]:
        raise PuzzleboxError(f"{constant[0]} is the same for everyone, so it has no effect to estimate.")
    if not np.isfinite(standard).all(axis=None) or np.linalg.matrix_rank(standard) < design.shape[1]:
        raise PuzzleboxError(f"These data cannot tell the terms of {predictors!r} apart: one follows from the others.")
    return design.rename(columns=lambda name: _with_references(name, list(design), covariates))


def _with_numbers_centred(matrix: pd.DataFrame, covariates: pd.DataFrame, weights: Floats) -> pd.DataFrame:
    """The matrix again, so that in `drug * age` the effect of the drug is that at the mean age, and not at birth."""
    from formulaic import Formula, model_matrix
    from formulaic.parser.types import Factor, Term

    terms, centred, centred_factors = matrix.model_spec.formula, covariates.copy(), {}
    for factor in {factor for term in terms if term.degree > 1 for factor in term.factors}:
        if matrix.model_spec.encoder_state[factor.expr][0].value == "numerical":
            values = model_matrix(Formula([Term([factor])]), covariates, context={}).to_numpy(float)
            if values.shape[1] == 1 and not np.isin(values, (0, 1)).all():
                centred_factors[factor] = Factor(f"centred {factor.expr}", eval_method="lookup")
                centred[centred_factors[factor].expr] = values[:, 0] - np.average(values[:, 0], weights=weights)
    formula = Formula([Term([centred_factors.get(factor, factor) for factor in term.factors]) for term in terms])
    return pd.DataFrame(model_matrix(formula, centred, context={}).to_numpy(float), columns=matrix.columns)


def _levels(name: str, labels: pd.Series, is_number: pd.Series) -> pd.Categorical:
    if is_number.mean() > 0.5 and labels[is_number].nunique() > 4:
        raise PuzzleboxError(f"{name} holds numbers, but also {labels[~is_number].iloc[0]!r}.")
    labels = labels.str.strip()
    spelling = labels.groupby(labels.str.casefold()).transform("min")  # case makes no new level
    return pd.Categorical(spelling, sorted(set(spelling), key=str.casefold))


def _with_references(column: str, columns: list[str], covariates: pd.DataFrame) -> str:
    """`drug[T.b]` as `drug[b vs a]`."""

    def spelt_out(match: re.Match[str]) -> str:
        factor, level = match[1], match[2]
        name = next(name for name in sorted(covariates, key=len, reverse=True) if name in factor)
        levels = [str(value) for value in covariates[name].unique()]
        omitted = [other for other in levels if not any(f"{factor}[T.{other}]" in each for each in columns)]
        return f"{name}[{level} vs {', '.join(omitted)}]"

    return re.sub(r"([^:\[\]]+)\[T\.(.*?)\](?=:|$)", spelt_out, column)

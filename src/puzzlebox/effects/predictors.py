"""From the terms of a formula, and a table, to columns of numbers."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.data.trials import run_starts
from puzzlebox.effects.formulas import LAST, Term, spelt, variables_in
from puzzlebox.errors import PuzzleboxError, unknown_name


class Predictor(NamedTuple):
    """One column of a design."""

    name: str  # as in `drug[treated vs placebo]:age`
    term: Term
    values: Floats

    @property
    def is_level(self) -> bool:
        """Whether it is 0 or 1 throughout."""
        return bool(((self.values == 0) | (self.values == 1)).all())

    @property
    def unit(self) -> float:
        """The change that priors and steps are scaled to: a level, or two standard deviations of a number."""
        return 1.0 if self.is_level else 2 * float(self.values.std())


def covariate(name: str, table: pd.DataFrame) -> pd.Series:
    """A column as numbers or as a factor. It may be empty only on misses, and `last(column)` is never empty."""
    if name not in table and (last := re.fullmatch(LAST, name)):
        return _before(_read(last[1], table), table)
    values = _read(name, table)
    if (empty := values.isna() & (table["choice"].notna() if "choice" in table else True)).any():
        row = table.iloc[empty.argmax()]
        raise PuzzleboxError(
            f"{name} is empty for subject {row['subject']}, on rows of session {row['session']}. "
            "Fill it in, or leave the subject out with --where."
        )
    if values.isna().any():  # on misses, which take their session's value
        values = values.groupby(np.cumsum(_session_opens(table))).ffill().bfill().ffill()
    return values.astype(int) if values.dtype == float and (values % 1 == 0).all() else values


def _read(name: str, table: pd.DataFrame) -> pd.Series:
    if name not in table:
        raise unknown_name("covariate", name, map(str, table.columns))
    codes, found = pd.factorize(table[name], sort=bool(getattr(table[name].dtype, "ordered", False)))
    labels = pd.Series(np.asarray(found, object))
    numbers = pd.to_numeric(labels, errors="coerce").astype(float)
    if numbers.notna().all():
        return pd.Series(np.append(numbers, np.nan)[codes])
    if numbers.notna().to_numpy()[codes].mean() > 0.5 and numbers.count() > 4:
        raise PuzzleboxError(f"{name} holds numbers, but also {labels[numbers.isna()].iloc[0]!r}.")
    labels = labels.astype(str).str.strip()
    spelling = labels.groupby(labels.str.casefold()).transform("min")  # case makes no new level
    ordered = getattr(table[name].dtype, "ordered", False)
    levels = pd.Index(spelling.unique() if ordered else sorted(set(spelling), key=str.casefold))
    return pd.Series(pd.Categorical.from_codes(np.append(levels.get_indexer(spelling), -1)[codes], levels))


def _session_opens(table: pd.DataFrame) -> Flags:
    return run_starts([pd.factorize(table[name])[0] for name in ("subject", "session")])


def _before(values: pd.Series, table: pd.DataFrame) -> pd.Series:
    """On the last row of the trial before. Where there is none: the reference level, 0 for a flag, or the mean."""
    opens, rows = _session_opens(table), np.arange(len(table))
    begins = opens | (run_starts([pd.factorize(table["trial"])[0]]) if "step" in table else True)
    first = np.maximum.accumulate(np.where(begins, rows, 0))
    earlier = values.take(first - 1).reset_index(drop=True).mask(opens[first])
    if isinstance(values.dtype, pd.CategoricalDtype):
        return earlier.fillna(values.cat.categories[0])
    return earlier.fillna(0 if values.dropna().isin([0, 1]).all() else values.mean())


def varies(name: str, table: pd.DataFrame, starts: Integers) -> bool:
    """Whether a covariate changes anywhere but at these rows."""
    return not np.isin(np.flatnonzero(np.diff(pd.factorize(covariate(name, table))[0])) + 1, starts).all()


def predictors_for(
    terms: Sequence[Term],
    table: pd.DataFrame,
    rows: Integers | slice = slice(None),
    weights: Floats | None = None,
    strict: bool = True,
) -> list[Predictor]:
    """On some rows of a table, which count by their `weights` where a number is centred.

    To be `strict` is to refuse predictors whose effects could not be estimated.
    """
    from formulaic import model_matrix
    from formulaic.errors import FormulaicError

    if not terms:
        return []
    text = " + ".join(map(":".join, terms))
    shown, covariates = re.sub(r"[`{}]", "", text), pd.DataFrame()
    for name in variables_in(terms):
        values = covariate(name, table).iloc[rows].reset_index(drop=True)
        covariates[name] = values.cat.remove_unused_categories() if values.dtype == "category" else values
    if strict and (constant := [name for name in covariates if covariates[name].nunique() == 1]):
        raise PuzzleboxError(f"{constant[0]} is the same for everyone, so it has no effect to estimate.")
    try:
        with np.errstate(all="ignore"):
            matrix = model_matrix(text, covariates, context={}, na_action="raise")
    except (FormulaicError, ValueError) as error:
        raise PuzzleboxError(f"Cannot use the formula {shown!r}: {str(error).splitlines()[0]}") from None
    if (infinite := np.isinf(matrix.to_numpy(float)).any(axis=1)).any():
        raise PuzzleboxError(
            f"{shown!r} is infinite for subject {table['subject'].iloc[rows].iloc[infinite.argmax()]}."
        )
    design = _with_numbers_centred(matrix, covariates, weights).drop(columns="Intercept")
    standard = ((design - design.mean()) / design.std().replace(0, 1)).to_numpy()
    if strict and (
        not np.isfinite(standard).all() or np.linalg.matrix_rank(standard.T @ standard, rtol=1e-12) < design.shape[1]
    ):
        raise PuzzleboxError(f"These data cannot tell the terms of {shown!r} apart: one follows from the others.")
    term_of = {
        name: tuple(map(spelt, each.term.factors)) for each in matrix.model_spec.structure for name in each.columns
    }
    return [
        Predictor(_with_references(name, list(design), covariates), term_of[name], values.to_numpy(float))
        for name, values in design.items()
    ]


def _with_numbers_centred(matrix: pd.DataFrame, covariates: pd.DataFrame, weights: Floats | None) -> pd.DataFrame:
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
    if not centred_factors:
        return pd.DataFrame(matrix)
    formula = Formula([Term([centred_factors.get(factor, factor) for factor in term.factors]) for term in terms])
    return pd.DataFrame(model_matrix(formula, centred, context={}).to_numpy(float), columns=matrix.columns)


def _with_references(column: str, columns: list[str], covariates: pd.DataFrame) -> str:
    """`drug[T.b]` as `drug[b vs a]`."""

    def spelt_out(match: re.Match[str]) -> str:
        factor, level = match[1], match[2]
        name = next(name for name in sorted(covariates, key=len, reverse=True) if name in factor)
        levels = [str(value) for value in covariates[name].unique()]
        omitted = [other for other in levels if not any(f"{factor}[T.{other}]" in each for each in columns)]
        return f"{name}[{level} vs {', '.join(omitted)}]"

    return re.sub(r"([^:\[\]]+)\[T\.(.*?)\](?=:|$)", spelt_out, column)

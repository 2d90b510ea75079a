"""The text of formulas such as `learning_rate ~ drug * age`."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from puzzlebox.core.space import Space
from puzzlebox.errors import PuzzleboxError

Term = tuple[str, ...]  # the factors that it multiplies, each spelt so that it could stand in a formula

# In a Python expression: quoted text, a name in backticks, or a name that is not a function, attribute or keyword.
_TOKENS = r"""'[^']*'|"[^"]*"|`([^`]+)`|(?<![\w.])(?!(?:np|contr|True|False)\b)([^\W\d]\w*)\b(?!\(|=[^=])"""
LAST = r"last\((.+)\)"  # the name of a column's value on the trial before


def sides_of(formula: str) -> tuple[list[str], str]:
    """The parameters on its left, and the predictors on its right."""
    left, tilde, right = formula.partition("~")
    if not (tilde and left.strip() and right.strip()):
        raise PuzzleboxError(f"Write an effect like 'learning_rate ~ drug + age', not {formula!r}.")
    return [name.strip() for name in left.split("+")], right.strip()


def terms_of(predictors: str) -> list[Term]:
    """The right side of a formula, multiplied out."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    if "|" in predictors:
        raise PuzzleboxError(f"Leave the random effects out of {predictors!r}: subjects always get their own.")
    try:
        terms = list(Formula(re.sub(r"\b(?:last|lag)\(\s*(?:`([^`]+)`|([\w.]+))\s*\)", r"`last(\1\2)`", predictors)))
    except (FormulaicError, SyntaxError) as error:
        raise PuzzleboxError(f"Cannot read the formula {predictors!r}: {str(error).splitlines()[0]}") from None
    if all(term.degree for term in terms):
        raise PuzzleboxError(f"The group's mean is always estimated: take the 0 or -1 out of {predictors!r}.")
    return [tuple(map(spelt, term.factors)) for term in terms if term.degree]


def spelt(factor: Any) -> str:
    """One of formulaic's factors."""
    return f"`{factor.expr}`" if factor.eval_method.value == "lookup" else f"{{{factor.expr}}}"


def variables_in(terms: Iterable[Term]) -> list[str]:
    """The columns that they read. formulaic's own list cuts `age.years` short, and misses what is in `scale(age)`."""
    tokens = (token for term in terms for factor in term for token in re.findall(_TOKENS, factor))
    return sorted({quoted or bare for quoted, bare in tokens} - {""})


def columns_in(terms: Iterable[Term]) -> list[str]:
    """The same, with `last(x)` counted as x."""
    return list(dict.fromkeys(re.sub(f"^{LAST}$", r"\1", name) for name in variables_in(terms)))


def terms_by_parameter(formulas: Sequence[str], space: Space, adjust: bool) -> dict[str, list[Term]]:
    """For the free entries that have any. To `adjust` is to give every one of them every term."""
    found: dict[str, list[Term]] = {}
    for names, predictors in map(sides_of, formulas):
        for entry in (space.entries[position] for name in names for position in space.positions(name)):
            if not entry.free:
                raise PuzzleboxError(f"{entry.name} is fixed, so it can have no effect. Add --free {entry.name}.")
            if entry.name in found:
                raise PuzzleboxError(f"{entry.name} has two formulas. Join them with +.")
            found[entry.name] = terms_of(predictors)
    every = {frozenset(term): term for terms in found.values() for term in terms}
    return {name: list(every.values()) for name in space.names} if adjust and found else found

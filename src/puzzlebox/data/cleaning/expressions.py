"""What `--column role=...` can say: a column, several combined, labels translated, or a mark in brackets."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from puzzlebox.data.cells import label_key, labels, name_key, numbers, option, spellings, tidy, user_columns
from puzzlebox.data.vocabulary import MEASURES, YES_NO
from puzzlebox.errors import DataError, unknown_name

_SCALES = {"ms": 1000, "%": 100}
# The roles that each of the other marks is for.
_MARKS = {
    "dmy": "session time",
    "mdy": "session time",
    "ymd": "session",
    "order": "trial session",
    "total": "reward",
    "as-is": "reward",
}
_PICK = re.compile(r"\s*\{(.+)\}\s*")


@dataclass(frozen=True)
class Role:
    """Where a role's values come from."""

    text: str  # without what is in brackets
    columns: tuple[str, ...]
    joiner: str = ""  # "+" for a sum, "|" for the first that is filled, "_" for a label made of them all
    signs: tuple[int, ...] = (1,)
    translation: tuple[tuple[str, str], ...] = ()
    mark: str = ""

    @classmethod
    def of(cls, name: str) -> "Role":
        """A column as it is."""
        return cls(name, (name,))

    @property
    def is_plain(self) -> bool:
        """Whether the role is one column under another name, so that nothing more of it need be kept."""
        return len(self.columns) == 1 and not self.translation and (self.mark in ("", "as-is") or bool(self.date_order))

    @property
    def date_order(self) -> str | None:
        """Whether the day or the month comes first, if the user has said."""
        return self.mark if self.mark in ("dmy", "mdy", "ymd") else None

    @property
    def picked(self) -> list[str]:
        """The columns from which the translation takes values."""
        return [match[1] for _, new in self.translation if (match := _PICK.fullmatch(new))]

    def translated(self, role: str, pairs: Mapping[str, str]) -> str:
        """The option that gives this role with more of its labels translated."""
        kept = [(old, pairs.get(new, new)) for old, new in self.translation]
        return option("column", f"{role}={self.text}[{','.join(map('='.join, [*pairs.items(), *kept]))}]")


def matching_columns(table: pd.DataFrame, name: str) -> list[str]:
    """The column with exactly this name, else those that differ from it only in case and spacing."""
    return [name] if name in table else [other for other in user_columns(table) if name_key(other) == name_key(name)]


def find_column(table: pd.DataFrame, name: str) -> str:
    """The column that the user means by `name`."""
    found = matching_columns(table, name.strip())
    if len(found) != 1:
        raise DataError(str(unknown_name("column", name, found or user_columns(table))))
    return found[0]


def mentioned(text: str) -> list[str]:
    """Whatever in an expression may be the name of a column."""
    return [text, *re.split(r"[+|]", text.partition("[")[0]), *re.findall(r"\{(.+?)\}", text)]


def parse_role(table: pd.DataFrame, role: str, text: str) -> Role:
    """Read an expression. The name of a column comes first, whatever signs it holds."""
    if text in table:
        return Role.of(text)
    mark, translation = "", []
    if match := re.fullmatch(r"(.+?)\[([^\[\]]+|.+=.*)\]", text):
        inner = match[2].strip()
        if "=" in inner[1:]:
            translation = [pair.rpartition("=") for pair in match[2].split(",")]
            if not all(equals for _, equals, _ in translation):
                raise DataError(f"Cannot read {text!r}. Translate labels like this: outcome[win=1,loss=-1].")
        elif inner in _SCALES or role in _MARKS.get(inner, "").split():
            mark = inner
        elif inner in _MARKS or not any(name.casefold() == text.casefold() for name in user_columns(table)):
            marks = [*(name for name, roles in _MARKS.items() if role in roles.split()), *_SCALES]
            raise DataError(str(unknown_name(f"mark for {role}", inner, marks)))
        text = match[1] if mark or translation else text
    pairs = tuple(
        (old, f"{{{find_column(table, pick[1])}}}" if (pick := _PICK.fullmatch(new)) else new)
        for old, _, new in translation
    )
    names, signs = _terms(table, text)
    if len(set(signs)) > 1 and "|" in signs:
        raise DataError(f"Cannot read {text!r}. Join columns with + and -, or with |, but not with both.")
    is_number = role in ("reward", "time", "amount") or MEASURES.fullmatch(role) or "-" in signs
    joiner = "" if not signs else "|" if "|" in signs and role != "available" else "+" if is_number else "_"
    return Role(text, tuple(names), joiner, (1, *(-1 if sign == "-" else 1 for sign in signs)), pairs, mark)


def _terms(table: pd.DataFrame, text: str) -> tuple[list[str], list[str]]:
    pieces = re.split(r"([+|-])", text)
    if len(pieces) == 1 or (matching_columns(table, text) and not matching_columns(table, pieces[0])):
        return [find_column(table, text)], []
    names, signs = [], []
    while pieces:
        length = next((n for n in range(len(pieces), 1, -2) if "".join(pieces[:n]).strip() in table), 1)
        names.append(find_column(table, "".join(pieces[:length])))
        signs += pieces[length : length + 1]
        pieces = pieces[length + 1 :]
    return names, signs


def role_values(table: pd.DataFrame, role: str, source: Role) -> pd.Series:
    """The column that an expression builds."""
    column = table[source.columns[0]]
    if source.joiner == "+":
        terms = [sign * numbers(table, name, YES_NO) for sign, name in zip(source.signs, source.columns, strict=True)]
        # Rounding keeps 0.3 - 0.1 and 0.2 - 0 one label.
        column = pd.DataFrame(np.column_stack(terms), table.index).sum(axis=1, min_count=1).round(12)
    elif source.joiner == "|":
        column = _text(column)
        for name in source.columns[1:]:
            column = column.fillna(_text(table[name]))
    elif source.joiner:
        parts = [_text(table[name], blanks={""} if role != "available" else None) for name in source.columns]
        separator, blank = ("|", "") if role == "available" else ("_", None)
        column = parts[0].str.cat(parts[1:], sep=separator, na_rep=blank)
    if source.translation:
        column = _translated(table, column, source.translation)
    if source.mark in _SCALES or (source.translation and MEASURES.fullmatch(role)):
        values = numbers(table.assign(**{source.text: column}), source.text)
        column = pd.Series(values / _SCALES.get(source.mark, 1), table.index)
    return column


def _text(column: pd.Series, blanks: set[str] | None = None) -> pd.Series:
    found = labels(column, identifier=True) if blanks is None else labels(column, blanks=blanks, identifier=True)
    return pd.Series(found.categorical(), column.index).astype("str")


def _translated(table: pd.DataFrame, column: pd.Series, translation: tuple[tuple[str, str], ...]) -> pd.Series:
    found = spellings(column)
    targets = [_target(name, translation) for name in (*found.names, "")]
    result = pd.Series(pd.array([tidy(name) for name in targets], dtype="str").take(found.codes), table.index)
    for target in {new for _, new in translation if _PICK.fullmatch(new)}:
        result = result.mask(np.array([name == target for name in targets])[found.codes], _text(table[target[1:-1]]))
    return result


def _target(name: str, translation: tuple[tuple[str, str], ...]) -> str:
    """A label's own spelling wins; then the first entry that is the same label, or a pattern for it."""
    key = {"true": "1", "false": "0"}.get(label_key(name))
    exact = [new for old, new in translation if old.strip() == name]
    alike = [
        new
        for old, new in translation
        if label_key(old) in (label_key(name), key) or (name and fnmatchcase(label_key(name), label_key(old)))
    ]
    return (exact or alike or [name])[0]

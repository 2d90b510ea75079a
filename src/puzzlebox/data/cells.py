"""What a cell means: a label, a number, yes or no, or nothing. Work is done once per distinct value."""

import re
import shlex
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from puzzlebox.data.vocabulary import YES_NO
from puzzlebox.errors import DataError

# Every table carries these two columns while it is read, so that an error can say where a cell came from.
FILE, ROW = "__file__", "__row__"

BLANKS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "\N{EN DASH}", ".", "[]"})
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"

_FULL_WIDTH = {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
_LOOKALIKES = str.maketrans({"\ufeff": "", "\u200b": "", "\xa0": " ", "\N{MINUS SIGN}": "-"} | _FULL_WIDTH)
_PADDED = r"[+-]?0[0-9]"


@dataclass(frozen=True)
class Labels:
    """A column of labels: `codes` index `names`, and are -1 where the cell is blank."""

    codes: NDArray[np.int32]
    names: tuple[str, ...]

    @property
    def keys(self) -> list[str]:
        """The names in the form in which they are compared."""
        return [label_key(name) for name in self.names]

    def among(self, keys: Collection[str]) -> NDArray[np.bool_]:
        """Which rows have one of these labels."""
        wanted = np.array([key in keys for key in self.keys] + [False])
        return wanted[self.codes] if wanted.any() else np.zeros(len(self.codes), bool)

    def recoded(self, names: Iterable[str]) -> "Labels":
        """The same cells as codes into other names. A label that is not among them becomes blank."""
        names = tuple(names)
        positions = {label_key(name): position for position, name in enumerate(names)}
        return Labels(np.array([positions.get(key, -1) for key in self.keys] + [-1], np.int32)[self.codes], names)

    def categorical(self) -> pd.Categorical:
        """The labels as a column that remembers their order."""
        return pd.Categorical.from_codes(self.codes, pd.Index(self.names, dtype="str"), validate=False)

    def plain(self) -> Any:
        """The labels as a column of integers if nothing is lost that way, else of text."""
        if self.codes.min(initial=0) >= 0 and all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in self.names):
            return np.array(self.names, np.int64)[self.codes]
        return pd.array(self.names, dtype="str").take(self.codes, allow_fill=True)


def cell_text(value: Any) -> str:
    """A value of any type as the text that a user would type for it."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    return value.isoformat() if isinstance(value, date) else str(value)


def tidy(value: Any, *, identifier: bool = False) -> str:
    """A label without outer spaces, and with one spelling for each number. Identifiers such as 1.10 are kept."""
    text = unicodedata.normalize("NFC", cell_text(value)).translate(_LOOKALIKES).strip()
    if not identifier and text.endswith(".") and text[-3:-1].isalpha():  # typed like a sentence
        return text[:-1]
    if not re.fullmatch(r"[0-9]+\.0+" if identifier else NUMBER, text) or re.match(_PADDED, text):
        return text
    digits = f"{Decimal(text):f}"
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def label_key(value: Any) -> str:
    """Two labels are the same if their keys are."""
    return tidy(value).casefold()


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """A column name without its case, spacing, punctuation or a unit in brackets."""
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=\w)\s*[(\[][^()\[\]]*[)\]]\W*$", "", name.replace("#", "no")).casefold())


def name_words(name: str) -> list[str]:
    """The words and numbers of a column name, in lower case: `rewardProbL2` is reward, prob, l and 2."""
    return [word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)]


def user_columns(table: pd.DataFrame) -> list[str]:
    """The columns that the user knows of."""
    return [name for name in table.columns if name not in (FILE, ROW)]


def natural_key(name: str) -> tuple[Any, ...]:
    """Sorts numbers by value, and day2 before day10."""
    if re.fullmatch(NUMBER, name):
        return 0, float(name), name
    parts = re.split(r"([0-9]+)", name.casefold())
    return 1, [int(part) if position % 2 else part for position, part in enumerate(parts)], name


def labels(column: pd.Series, *, blanks: Collection[str] = BLANKS, identifier: bool = False) -> Labels:
    """Read a column as labels, in natural order or in that of its categories, whatever the order of the rows."""
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    codes, values = (column.cat.codes.to_numpy(), column.cat.categories) if categorical else pd.factorize(column)
    counts = np.bincount(codes.astype(np.intp, copy=False) + 1, minlength=len(values) + 1)[1:].tolist()
    texts = [tidy(value, identifier=identifier) for value in values.to_numpy(None if column.dtype == "f4" else object)]
    written: dict[str, dict[str, int]] = {}
    for text, count in zip(texts, counts, strict=True):
        if count and text.casefold() not in blanks:
            seen = written.setdefault(text.casefold(), {})
            seen[text] = seen.get(text, 0) + count
    names = [max(seen, key=lambda text: (seen[text], text)) for seen in written.values()]
    # Categories that are merely alphabetical were sorted by pandas, not by the user.
    if not categorical or (texts == sorted(texts) and not column.cat.ordered):
        names.sort(key=natural_key)
    positions = {name.casefold(): position for position, name in enumerate(names)}
    return Labels(np.array([positions.get(text.casefold(), -1) for text in texts] + [-1], np.int32)[codes], (*names,))


def spellings(column: pd.Series) -> Labels:
    """Read a column as labels, of which any two that are written differently stay apart."""
    codes, values = pd.factorize(column)
    positions, names = pd.factorize(np.array([tidy(value, identifier=True) for value in values], object))
    return Labels(np.append(positions, -1).astype(np.int32)[codes], tuple(names))


def plain_numbers(text: pd.Series) -> NDArray[np.float64] | None:
    """The quick way with a column of text, where every cell is a number or empty."""
    try:
        pa.array(text.head(1000)).cast(pa.float64())  # failing on a whole column is slow
        return np.asarray(pa.array(text).cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def parse_numbers(
    column: pd.Series, words: dict[str, float] | None = None
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """A column's numbers, NaN where blank, and the rows that hold something else. `words` stand for numbers."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        return values, np.isinf(values)
    if not isinstance(column.dtype, pd.StringDtype):
        column = pd.Series(labels(column).categorical()).astype("str")
    if (all_plain := plain_numbers(column)) is not None:
        return all_plain, np.isinf(all_plain)
    values = np.full(len(column), np.nan)
    plain = column.str.fullmatch(NUMBER).to_numpy(bool, na_value=False)
    values[plain] = np.asarray(pa.array(column[plain]).cast(pa.float64()))
    unreadable = np.isinf(values)
    rest = labels(column[~plain])
    values[~plain] = np.array([*(_number(key, words) for key in rest.keys), np.nan])[rest.codes]
    unreadable[~plain] = (rest.codes >= 0) & ~np.isfinite(values[~plain])
    return values, unreadable


def _number(key: str, words: dict[str, float] | None) -> float:
    if words is not None:  # an outcome, which may be money as a spreadsheet shows it: ($1.25) or 1.25-
        key = re.sub(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", re.sub(r"\s*[$£€]\s*", "", key))
    return float(key) if re.fullmatch(NUMBER, key) else (words or {}).get(key, np.nan)


def numbers(table: pd.DataFrame, name: str, words: dict[str, float] | None = None) -> NDArray[np.float64]:
    """A column that must hold numbers or blanks."""
    values, unreadable = parse_numbers(table[name], words)
    refuse_cells(table, name, unreadable, not_a_number(table[name], unreadable))
    return values


def not_a_number(column: pd.Series, unreadable: NDArray[np.bool_]) -> str:
    """What to say about the first unreadable cell."""
    if re.fullmatch(r"[+-]?[0-9]+,[0-9]+", cell_text(column.iloc[int(unreadable.argmax())])):
        return "has a comma that may mark decimals or thousands. Save it with a decimal point and no thousands mark"
    return "is not a finite number. Correct it"


def flags(table: pd.DataFrame, name: str, *, blank: bool) -> NDArray[np.bool_]:
    """A column that must hold yes or no; `blank` is its value where it is empty or absent."""
    if name not in table:
        return np.full(len(table), blank)
    values, unreadable = parse_numbers(table[name], YES_NO | {name: 1.0, "free": float(name != "forced")})
    unreadable = unreadable | ~(np.isnan(values) | (values == 0) | (values == 1))
    refuse_cells(table, name, unreadable, f"is neither yes (1, TRUE) nor no. Correct it, or add --column {name}=none")
    return np.where(np.isnan(values), blank, values == 1)


def typed(column: pd.Series) -> pd.Series:
    """A column of text as numbers or booleans if all of it can be, without turning 007 into 7."""
    if not isinstance(column.dtype, pd.StringDtype):
        return column
    first = column.head(200)
    if set(labels(first).keys) & {"true", "false"}:
        truth = labels(column)
        if set(truth.keys) <= {"true", "false"} and truth.codes.min() >= 0:
            return pd.Series(truth.among({"true"}), column.index)
    if parse_numbers(first)[1].any():
        return column.str.strip()
    values, unreadable = parse_numbers(column)
    whole = values == np.round(values)
    if unreadable.any() or column[whole].str.match(rf"\s*(?:{_PADDED}|[0-9]{{16,}}\s*$)").any():
        return column.str.strip()
    return pd.Series(values.astype(np.int64) if whole.all() and np.abs(values).max() < 2**53 else values, column.index)


def locate(table: pd.DataFrame, position: int) -> str:
    """Where a row came from."""
    if FILE not in table:
        return f"row {table[ROW].iloc[position]} of the table (counting from 0)"
    return f"{table[FILE].iloc[position]}, row {table[ROW].iloc[position]}"


def refuse_cells(table: pd.DataFrame, name: str, bad: NDArray[np.bool_], problem: str) -> None:
    """Stop at the first bad cell, if any, naming its file, row, column and value."""
    if bad.any():
        position, others = int(bad.argmax()), int(bad.sum()) - 1
        text = cell_text(table[name].iloc[position])
        cell = repr(text[:60]) if text.strip() else "the empty cell"
        source = table.attrs.get("sources", {}).get(name, name)
        more = f" ({others:,} more like it.)" if others else ""
        raise DataError(f"{locate(table, position)}, column {source!r}: {cell} {problem}.{more}")


def option(flag: str, value: str) -> str:
    """A command-line option that can be pasted into a shell."""
    return f"--{flag}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def listed(names: Iterable[Any], most: int = 12, width: int = 60) -> str:
    """A short list for a message."""
    texts = [re.sub(r"[\r\n]+", " ", str(name)[:width]) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")

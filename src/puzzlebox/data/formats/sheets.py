"""A grid of text as a table: finding the row that names the columns, and dropping what is not data."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.data.cells import BLANKS, ROW, cell_text, label_key, tidy
from puzzlebox.data.cleaning.roles import name_key
from puzzlebox.data.formats.decimals import with_decimal_points
from puzzlebox.errors import DataError

HEADER_SEARCH = 200  # rows
FORMULA = r"'*[=+\-@\t\r]"  # what a spreadsheet would run; `write_table` puts an apostrophe before it

_UNIT = re.compile(r"[(\[][^'\"\d]*[)\]]|m?s|m?sec|seconds|[mµu]l|%|#|units?")
_FOOTER = re.compile(r"(grand )?(totals?|sum|mean|average):?|```")


def count_known(row: Sequence[str], known: Collection[str]) -> int:
    """How many of our columns a row names."""
    return len({key for cell in row if (key := name_key(cell[:200])) in known})


def header_row(rows: Sequence[Sequence[str]], known: Collection[str]) -> int:
    """The row that names most of our columns; where none names two, the first that is too wide for a title."""
    named = [count_known(row, known) for row in rows]
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if max(named) >= 2:
        return max(range(len(rows)), key=lambda row: (named[row], widths[row], -row))
    typical = np.median([width for width in widths if width] or [0])
    return next(row for row, width in enumerate(widths) if width >= min(typical, 3))


def text_column(values: Iterable[Any]) -> Any:
    """Cells of any type as a column of text."""
    return pd.array([cell_text(value) or None for value in values], dtype="str")


def column_names(header: Iterable[Any]) -> list[str]:
    """Distinct names, with repeats marked in a way that leaves them candidates for the same role."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = re.sub(rf"^'(?={FORMULA})", "", tidy(cell, identifier=True)) or f"column_{position}"
        names[f"{name} ({position})" if name in names else name] = None
    return list(names)


def clean(path: Path, header: Sequence[str], cells: pd.DataFrame) -> pd.DataFrame:
    """The table under a header, from columns of text that are indexed by row number."""
    names = dict(zip(column_names(header), header, strict=True))
    table = cells.set_axis(list(names), axis=1)
    unused = [name for name, cell in names.items() if not cell.strip() and _is_blank(table[name]).all()]
    table = _data_rows(table.drop(columns=unused), names)
    if table.empty:
        raise DataError(f"{path} has no rows of data.")
    escaped = [name for name in table.columns if table[name].str.startswith("'").any()]
    table = table.assign(**{name: table[name].str.replace(rf"^'({FORMULA})", r"\1", regex=True) for name in escaped})
    return with_decimal_points(table).assign(**{ROW: table.index}).reset_index(drop=True)


def _is_blank(column: pd.Series) -> pd.Series:
    return column.isna() | column.str.isspace()


def _data_rows(table: pd.DataFrame, header: dict[str, str]) -> pd.DataFrame:
    """Without empty rows, repeats of the header, a row of units at the top, and totals at the bottom."""
    blank, repeat = table, table
    for name in table.columns:
        blank = blank[_is_blank(blank[name])] if len(blank) else blank
        if header[name] and len(repeat):
            repeat = repeat[repeat[name].isin([header[name], "\ufeff" + header[name]])]
    if len(blank) or len(repeat):
        table = table.drop(blank.index.union(repeat.index))
    if len(table) > 1 and all(_is_marker(table[name], 0, _UNIT) for name in _filled(table, 0)) and table.shape[1] > 2:
        table = table.iloc[1:]
    while len(table) > 1 and 0 < len(last := _filled(table, -1)) < table.shape[1]:
        if not _is_marker(table[last[0]], -1, _FOOTER):
            break
        table = table.iloc[:-1]
    return table


def _filled(table: pd.DataFrame, row: int) -> list[str]:
    return [name for name, cell in table.iloc[row].items() if label_key(cell) not in BLANKS]


def _is_marker(column: pd.Series, row: int, pattern: re.Pattern[str]) -> bool:
    """A word that recurs in its column is data: a mouse may be called Sum, and a key s."""
    return bool(pattern.fullmatch(label_key(column.iloc[row])) and (column == column.iloc[row]).sum() == 1)

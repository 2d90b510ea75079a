"""A grid of text as a table: finding the row that names the columns, and dropping what is not data."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.data.asking import Ledger, Question, ask
from puzzlebox.data.cells import BLANKS, NUMBER, ROW, cell_text, label_key, listed, name_key, tidy
from puzzlebox.data.formats.decimals import with_decimal_points
from puzzlebox.data.formats.request import Request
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
    widest_text = 0
    for place, row in enumerate(rows):  # a row of data may say `response` and `cue`, but has numbers as well
        if not any(re.fullmatch(NUMBER, cell.strip()) for cell in row):
            widest_text = max(widest_text, widths[place])
        elif widths[place] <= widest_text and named[place] < 3:
            named[place] = 0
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


def named(path: Path, names: Sequence[str] | None, width: int) -> list[str]:
    """The names that the user has given to columns without any, or else their numbers."""
    if names and len(names) != width:
        raise DataError(f"--header gives {len(names)} names, but {path} has {width} columns.")
    return column_names(names or [""] * width)


def from_frame(frame: pd.DataFrame, first_row: int = 0) -> pd.DataFrame:
    """A DataFrame in the form of a loaded file. The original is left as it is."""
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    table = (frame.reset_index(named_levels) if named_levels else frame).reset_index(drop=True)
    table.columns = column_names(table.columns)
    table.attrs = {}
    for name in table.columns[table.dtypes == "object"]:
        if pd.api.types.infer_dtype(table[name]).startswith(("mixed", "unknown")):
            table[name] = text_column(table[name])
    return pd.concat([table, pd.Series(np.arange(first_row, first_row + len(table), dtype=np.int32), name=ROW)], axis=1)


def under_header(path: Path, cells: pd.DataFrame, request: Request) -> pd.DataFrame:
    """The table in columns of text, indexed by row number, whose first row names them unless the user has."""
    if request.header is not None:
        width = cells.shape[1]
        while width > max(len(request.header), 1) and _is_blank(cells.iloc[:, width - 1]).all():
            width -= 1
        return clean(path, named(path, request.header, width), cells.iloc[:, :width], request.ledger)
    header = cells.iloc[0].fillna("").tolist()
    below = cells.iloc[1:HEADER_SEARCH]
    alike = [
        re.fullmatch(NUMBER, label_key(cell).replace(",", ".")) or (below.iloc[:, place] == cell).any()
        for place, cell in enumerate(header)
        if label_key(cell) not in BLANKS
    ]
    if all(alike) and count_known(header, request.known) < 2:
        text = f"The first row of {path} looks like data: {listed(header)}. What are its columns?"
        example = ",".join(f"NAME{place + 1}" for place in range(min(len(header), 3))) + ",..." * (len(header) > 3)
        meaning = "their names, in order, among them choice and reward"
        ask(Question(text, {f"--header {example}": meaning, "--header none": "call them column_1, column_2 and so on"}))
    return clean(path, header, cells.iloc[1:], request.ledger)


class NoRowsError(DataError):
    """A header with nothing below it, as a rig leaves when it is switched on and off."""


def clean(path: Path, header: Sequence[str], cells: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """The table under a header, from columns of text that are indexed by row number."""
    names = dict(zip(column_names(header), header, strict=True))
    table = cells.set_axis(list(names), axis=1)
    unused = [name for name, cell in names.items() if not cell.strip() and _is_blank(table[name]).all()]
    table = _data_rows(table.drop(columns=unused), names, ledger)
    if table.empty:
        raise NoRowsError(f"{path} has no rows of data.")
    escaped = [name for name in table.columns if table[name].str.startswith("'").any()]
    table = table.assign(**{name: table[name].str.replace(rf"^'({FORMULA})", r"\1", regex=True) for name in escaped})
    return with_decimal_points(table).assign(**{ROW: table.index}).reset_index(drop=True)


def _is_blank(column: pd.Series) -> pd.Series:
    return column.isna() | column.str.isspace()


def _data_rows(table: pd.DataFrame, header: dict[str, str], ledger: Ledger) -> pd.DataFrame:
    """Without empty rows, repeats of the header, a row of units at the top, and totals at the bottom."""
    blank, repeat = table, table
    for name in table.columns:
        blank = blank[_is_blank(blank[name])] if len(blank) else blank
        if header[name] and len(repeat):
            repeat = repeat[repeat[name].isin([header[name], "\ufeff" + header[name]])]
    if len(blank) or len(repeat):
        table = table.drop(blank.index.union(repeat.index))
        ledger.rows.update({"empty": len(blank), "repeats of the header": len(repeat.index.difference(blank.index))})
    if len(table) > 1 and all(_is_marker(table[name], 0, _UNIT) for name in _filled(table, 0)) and table.shape[1] > 2:
        table = table.iloc[1:]
        ledger.rows["units"] += 1
    while len(table) > 1 and 0 < len(last := _filled(table, -1)) < table.shape[1]:
        if not _is_marker(table[last[0]], -1, _FOOTER):
            break
        table = table.iloc[:-1]
        ledger.rows["totals"] += 1
    return table


def _filled(table: pd.DataFrame, row: int) -> list[str]:
    return [name for name, cell in table.iloc[row].items() if label_key(cell) not in BLANKS]


def _is_marker(column: pd.Series, row: int, pattern: re.Pattern[str]) -> bool:
    """A word that recurs in its column is data: a mouse may be called Sum, and a key s."""
    return bool(pattern.fullmatch(label_key(column.iloc[row])) and (column == column.iloc[row]).sum() == 1)

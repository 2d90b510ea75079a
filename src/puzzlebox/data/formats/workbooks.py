"""Excel and OpenDocument workbooks."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from puzzlebox.data.cells import cell_text
from puzzlebox.data.formats.sheets import HEADER_SEARCH, clean, count_known, header_row, text_column
from puzzlebox.errors import DataError


def read_workbook(path: Path, known: Collection[str]) -> dict[str, pd.DataFrame]:
    """The tables in the sheets that hold data, by name, every cell as text."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            merged = path.suffix.casefold() != ".ods"  # the library cannot give that format's merged cells
            sheets = {
                name: _grid(book.get_sheet_by_name(name, load_merged_cells=merged), merged) for name in book.sheet_names
            }
    except CalamineError as error:
        raise DataError(f"Cannot read {path} as a workbook: {error}") from error
    headers = {}
    for name, rows in sheets.items():
        opening = [[cell_text(cell) for cell in row] for row in rows[:HEADER_SEARCH]]
        if opening and (start := header_row(opening, known)) + 1 < len(rows):
            headers[name] = start, opening[start]
    if not headers:
        raise DataError(f"{path} has no sheet with a table.")

    # Sheets of notes and summaries name fewer of our columns than the sheets of data do.
    named = {name: count_known(header, known) for name, (_, header) in headers.items()}
    tables = {}
    for name, (start, header) in headers.items():
        if named[name] >= min(max(named.values()), 4):
            table = pd.DataFrame(dict(enumerate(map(text_column, zip(*sheets[name][start + 1 :], strict=True)))))
            tables[name] = clean(path, header, table.set_axis(table.index + start + 2))
    return tables


def _grid(sheet: CalamineSheet, merged: bool) -> list[list[Any]]:
    """The cells. A failed formula must not pass for an empty cell, and a cell merged down several rows fills them."""
    rows = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    for (top, left), (bottom, _) in (merged and sheet.merged_cell_ranges) or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows

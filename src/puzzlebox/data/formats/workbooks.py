"""Excel and OpenDocument workbooks."""

import re
import zipfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from puzzlebox.data.cells import cell_text
from puzzlebox.data.formats.request import Request
from puzzlebox.data.formats.sheets import HEADER_SEARCH, count_known, header_row, text_column, under_header
from puzzlebox.errors import DataError

Span = tuple[tuple[int, int], tuple[int, int]]  # the first and last row and column of a merged cell

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_FORMULA = re.compile(rb'<c r="(\w+)"([^>]*)>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*(?:<v>([^<]*)</v>)?')


def read_workbook(path: Path, request: Request) -> dict[str, pd.DataFrame]:
    """The tables in the sheets that hold data, by name, every cell as text."""
    try:
        tables = _tables(path, _sheets(path, request), request)
        if path.suffix.casefold() in (".xlsx", ".xlsm"):
            _refuse_uncalculated(path, list(tables))
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError, KeyError) as error:
        raise DataError(f"Cannot read {path} as a workbook: {error}") from error
    return tables


def _sheets(path: Path, request: Request) -> dict[str, list[list[Any]]]:
    with CalamineWorkbook.from_path(path) as book:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        names = request.selected(path, book.sheet_names) if request.tables else names
        for name in (name for name in book.sheet_names if name not in names):
            request.pass_over(path, name, "" if request.tables else "hidden sheets")
        ods = _ods_spans(path) if path.suffix.casefold() == ".ods" else None
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=ods is None) for name in names}
        return {
            name: _grid(sheet, sheet.merged_cell_ranges if ods is None else ods.get(name, []))
            for name, sheet in sheets.items()
        }


def _tables(path: Path, sheets: dict[str, list[list[Any]]], request: Request) -> dict[str, pd.DataFrame]:
    starts, named = {}, {}
    for name, rows in sheets.items():
        opening = [[cell_text(cell) for cell in row] for row in rows[:HEADER_SEARCH]]
        if opening and (start := header_row(opening, request.known if request.header is None else ())) + 1 < len(rows):
            starts[name], named[name] = start, count_known(opening[start], request.known)
    if not starts:
        raise DataError(f"{path} has no sheet with a table.")

    # Sheets of notes and summaries name fewer of our columns than the sheets of data do.
    least = 0 if request.tables else min(max(named.values()), 4)
    tables = {}
    for name, rows in sheets.items():
        if named.get(name, -1) >= least:
            cells = pd.DataFrame(dict(enumerate(map(text_column, zip(*rows[starts[name] :], strict=True)))))
            tables[name] = under_header(path, cells.set_axis(cells.index + starts[name] + 1), request)
            request.ledger.rows["above the header"] += starts[name]
        elif rows:
            request.pass_over(path, name, "sheets without the columns of the others")
    return tables


def _grid(sheet: CalamineSheet, merged: list[Span]) -> list[list[Any]]:
    """The cells. A failed formula must not pass for an empty cell, and a cell merged down several rows fills them."""
    rows = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _ods_spans(path: Path) -> dict[str, list[Span]]:
    """The cells merged down several rows, which the library cannot give for this format."""
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    spans: dict[str, list[Span]] = {}
    for sheet in ElementTree.fromstring(content).iter(f"{_ODS}table") if b"rows-spanned" in content else ():
        found, top = spans.setdefault(sheet.get(f"{_ODS}name", ""), []), 0
        for row in sheet.iter(f"{_ODS}table-row"):
            left = 0
            for cell in row:
                if (height := int(cell.get(f"{_ODS}number-rows-spanned", 1))) > 1:
                    found.append(((top, left), (top + height - 1, left)))
                left += int(cell.get(f"{_ODS}number-columns-repeated", 1))
            top += int(row.get(f"{_ODS}number-rows-repeated", 1))
    return spans


def _refuse_uncalculated(path: Path, names: list[str]) -> None:
    """A program that writes formulas stores no result for them, or 0, until a spreadsheet has opened the file."""
    with zipfile.ZipFile(path) as archive:
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        targets = {link.get("Id"): link.get("Target", "").lstrip("/").removeprefix("xl/") for link in links}
        stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
        for sheet in (sheet for sheet in book.iterfind("{*}sheets/{*}sheet") if sheet.get("name") in names):
            link = next(value for key, value in sheet.items() if key.endswith("}id"))
            formulas = _FORMULA.findall(archive.read(f"xl/{targets[link]}"))
            zeros = stale and all(value == b"0" for _, _, value in formulas)
            for cell in (cell for cell, kind, value in formulas if zeros or not (value or b'"str"' in kind)):
                raise DataError(
                    f"{path}, sheet {sheet.get('name')}: the formula in {cell.decode()} was never calculated. Open the "
                    "file in a spreadsheet program, recalculate it and save it."
                )

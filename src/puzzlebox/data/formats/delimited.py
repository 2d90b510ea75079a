"""CSV, TSV and their kin."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from puzzlebox.data.asking import Ledger
from puzzlebox.data.formats.request import Request
from puzzlebox.data.formats.sheets import HEADER_SEARCH, header_row, under_header
from puzzlebox.errors import DataError

_SEPARATORS = "\t;,| "
_OPENING = 2**20  # bytes in which to look for the header


def read_delimited(path: Path, content: bytes, request: Request) -> pd.DataFrame:
    """The table in a text, every cell as text."""
    if not content[:_OPENING].strip():
        raise DataError(f"{path} is empty.")
    lines = content[:_OPENING].splitlines(keepends=True)[:HEADER_SEARCH]
    texts = [line.decode(errors="ignore").strip("\r\n") for line in lines]
    start = header_row([_words(text) for text in texts], request.known if request.header is None else ())
    request.ledger.rows["above the header"] += start
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        separator = sniffer.sniff(texts[start].replace("'", "").strip(" "), _SEPARATORS).delimiter
    except csv.Error:
        raise DataError(f"{path} has no row of column names. Row {start + 1} reads {texts[start][:80]!r}.") from None

    body = content[sum(map(len, lines[:start])) :]
    if separator == " ":  # columns lined up with spaces
        body = re.sub(rb"(?m)^ +| +(?=[ \r\n])", b"", body)
    finished = body.endswith((b"\n", b"\r"))
    header = _cells(body[:_OPENING].decode(errors="ignore"), separator)
    table, uneven = _parse(body if finished else body + b"\n", separator, len(header), first_row=start + 1)
    if b'"' in body and _line_count(body) + (not finished) > len(table) + len(uneven):  # so a cell spans lines
        _refuse_swallowed_rows(table, separator)
    if uneven:
        table = _mend(path, table, uneven, separator, finished, request.ledger)
    return under_header(path, table, request)


def _line_count(body: bytes) -> int:
    return body.count(b"\n") + (body.count(b"\r") - body.count(b"\r\n") if b"\r" in body else 0)


def _words(line: str) -> list[str]:
    """A rough split, enough to tell the header from titles and comments."""
    if re.search(r"[\t;]", line):
        line = re.sub(r"(?<=\d),(?=\d)", ".", line)  # a decimal comma parts no cells
    if re.search(r"[\t;,|]", line):
        return re.split(r"[\t;,|]", line.replace('"', ""))
    return [] if line.startswith("#") else line.split()


def _cells(record: str, separator: str) -> list[str]:
    return next(csv.reader(io.StringIO(record, newline=""), delimiter=separator), [])


def _parse(body: bytes, separator: str, width: int, first_row: int) -> tuple[pd.DataFrame, dict[int, str]]:
    """The rows of this width, and the text of the others, both by row number."""
    from pyarrow import csv as arrow_csv

    uneven: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number + first_row - 1] = row.text
        return "skip"

    types = {str(position): pa.large_string() for position in range(width)}
    table = arrow_csv.read_csv(
        pa.py_buffer(body),
        arrow_csv.ReadOptions(column_names=list(types), use_threads=False, block_size=2**24),  # threads lose count
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        arrow_csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
    ).to_pandas()
    rows = pd.RangeIndex(first_row, first_row + len(table) + len(uneven))
    table.index = rows.delete(np.array(list(uneven)) - first_row) if uneven else rows
    # A quotation mark that is never closed makes one cell of the rest of the file.
    if len(table) and str(table.iloc[-1, -1]).endswith("\n") and not body.rstrip().endswith(b'"'):
        raise ValueError(f"row {table.index[-1]} opens a quotation mark that is never closed")
    return table, uneven


def _refuse_swallowed_rows(table: pd.DataFrame, separator: str) -> None:
    """Two stray quotation marks, such as ditto marks, make one cell of the rows between them."""
    width = table.shape[1]
    for place, (_, column) in enumerate(table.items()):
        for number, cell in column[column.str.contains("[\r\n]")].items():
            marks = [line.count(separator) for line in re.split(r"\r\n|[\r\n]", cell)]
            if (marks[0], marks[-1]) == (width - 1 - place, place) and set(marks[1:-1]) <= {0, width - 1}:
                raise ValueError(
                    f"a quotation mark in row {number} makes one cell of {len(marks)} rows. If it is a ditto mark, "
                    "write out what it stands for"
                )


def _mend(
    path: Path, table: pd.DataFrame, uneven: dict[int, str], separator: str, finished: bool, ledger: Ledger
) -> pd.DataFrame:
    """Put back the rows with more or fewer cells than the header, where only empty cells make the difference."""
    width = table.shape[1]
    rows = {number: _cells(text, separator) for number, text in uneven.items() if text.strip() and text[0] != "#"}
    comments = sum(text.startswith("#") for text in uneven.values())
    ledger.rows.update({"comments": comments, "empty": len(uneven) - len(rows) - comments})
    if len(table) == 1 and _has_row_names(list(rows.values()), width):
        rows = {number: row[1:] for number, row in rows.items()}
    last = max(table.index[-1], *uneven)
    for number, row in rows.items():
        cut_short = not finished and number == last and 1 < len(row) < width
        if cut_short or uneven[number].count('"') % 2 or any(cell.strip() for cell in row[width:]):
            raise DataError(
                f"{path}, row {number} has {len(row)} cells, but there are {width} column names: "
                f"{uneven[number][:80]!r}. Look for a stray {separator!r} or quotation mark, or a file cut short."
            )
    padded = [[cell or None for cell in (row + [""] * width)[:width]] for row in rows.values()]
    return pd.concat([table, pd.DataFrame(padded, list(rows), table.columns, dtype="str")]).sort_index()


def _has_row_names(rows: list[list[str]], width: int) -> bool:
    """R writes a distinct name before each row, and no column name above them."""
    one_more = all(len(row) == width + 1 for row in rows) and any(row[-1].strip() for row in rows)
    return one_more and len({row[0] for row in rows}) == len(rows)

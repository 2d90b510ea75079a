"""Decimal commas and thousands marks. A file's clear cases settle its unclear ones, such as 1,250."""

import numpy as np
import pandas as pd
import pyarrow as pa

from puzzlebox.data.cells import plain_numbers

_SIGN = "[+\N{MINUS SIGN}-]?"
_GAP = "[ '\xa0\u202f\N{RIGHT SINGLE QUOTATION MARK}]"
_SPACED = rf"{_SIGN}[1-9]\d{{0,2}}(?:{_GAP}\d{{3}})+(?:[.,]\d+)?"


def with_decimal_points(table: pd.DataFrame) -> pd.DataFrame:
    """A table of text with its numbers written plainly. Numbers that could be read two ways are left as they are."""
    if not any(_has_marks(column) for _, column in table.items()):
        return table
    factors = {name: pd.factorize(column) for name, column in table.items()}
    cells = {name: _rewrite(pd.Series(values).str.strip(), _SPACED, _GAP) for name, (_, values) in factors.items()}
    styles = {name: _decimal_marks(values) for name, values in cells.items()}
    of_file = set().union(*styles.values())
    columns = {}
    for name, values in cells.items():
        style = styles[name] or of_file
        if style == {","}:
            plain = values.str.replace(".", "").str.replace(",", ".")
            values = values.mask(values.str.fullmatch(_written_with(",", ".")), plain)
        elif style == {"."}:
            values = _rewrite(values, _written_with(".", ","), ",")
        columns[name] = values.array.take(factors[name][0], allow_fill=True)
    return pd.DataFrame(columns, table.index)


def _has_marks(column: pd.Series) -> bool:
    # Every mark is a byte below "/" or beyond ASCII, which is far quicker to look for than a number is to parse.
    text = (np.frombuffer(chunk.buffers()[2] or b"", np.int8) for chunk in pa.table({"text": column})["text"].chunks)
    if all(chunk.min(initial=127) >= ord("/") for chunk in text) or plain_numbers(column) is not None:
        return False
    return bool(pd.Series(column.unique()).str.contains(rf"\d(?:,|{_GAP})\d|\d\.\d{{3}}\.\d").any())


def _written_with(point: str, mark: str) -> str:
    """A number with `point` before its decimals and perhaps `mark` between its thousands."""
    grouped = rf"{_SIGN}[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{point}]\d+)?"
    return rf"(?:{_SIGN}\d*[{point}]\d+(?:[eE][+-]?\d+)?|{grouped})"


def _decimal_marks(cells: pd.Series) -> set[str]:
    """The decimal marks that some cell is sure to use."""
    point, comma = cells.str.fullmatch(_written_with(".", ",")), cells.str.fullmatch(_written_with(",", "."))
    return {mark for mark, sure in ((".", point & ~comma), (",", comma & ~point)) if sure.any()}


def _rewrite(cells: pd.Series, number: str, mark: str) -> pd.Series:
    return cells.mask(cells.str.fullmatch(number), cells.str.replace(mark, "", regex=True))

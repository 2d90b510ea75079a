"""Decimal commas and thousands marks. A file's clear cases settle its unclear ones, such as 1,250."""

import pandas as pd

_SIGN = "[+\N{MINUS SIGN}-]?"
_GAP = "[ '\xa0\u202f\N{RIGHT SINGLE QUOTATION MARK}]"
_SPACED = rf"{_SIGN}[1-9]\d{{0,2}}(?:{_GAP}\d{{3}})+(?:[.,]\d+)?"


def _grouped(mark: str) -> str:
    return rf"{_SIGN}[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+"


def _written_with(point: str, mark: str) -> str:
    """A number with `point` before its decimals and perhaps `mark` between its thousands."""
    return rf"{_SIGN}\d*[{point}]\d+(?:[eE][+-]?\d+)?|{_grouped(mark)}(?:[{point}]\d+)?"


def with_decimal_points(table: pd.DataFrame) -> pd.DataFrame:
    """A table of text with its numbers written plainly. Numbers that could be read two ways are left as they are."""
    marked = [name for name in table.columns if table[name].str.contains(rf"\d(?:,|{_GAP})\d|\d\.\d{{3}}\.\d").any()]
    if not marked:
        return table
    columns = {name: table[name].str.strip() for name in table.columns}
    for name in marked:
        columns[name] = _rewrite(columns[name], _SPACED, _GAP, "")
    styles = {name: _decimal_marks(column) for name, column in columns.items()}
    of_file = set().union(*styles.values())
    for name, column in columns.items():
        style = styles[name] or of_file
        if style == {","}:
            comma_style = column.str.fullmatch(_written_with(",", "."))
            columns[name] = column.mask(comma_style, column.str.replace(".", "").str.replace(",", "."))
        elif style == {"."}:
            columns[name] = _rewrite(column, _written_with(".", ","), ",", "")
    return pd.DataFrame(columns)


def _decimal_marks(column: pd.Series) -> set[str]:
    """The decimal marks that some cell of the column is sure to use."""
    point, comma = column.str.fullmatch(_written_with(".", ",")), column.str.fullmatch(_written_with(",", "."))
    return {mark for mark, sure in ((".", point & ~comma), (",", comma & ~point)) if sure.any()}


def _rewrite(column: pd.Series, number: str, old: str, new: str) -> pd.Series:
    return column.mask(column.str.fullmatch(number), column.str.replace(old, new, regex=True))

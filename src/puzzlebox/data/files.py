"""One file as a table of cells: finding the row that names the columns, and dropping what is not data."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from puzzlebox.data.cells import ROW, cell_text, tidy, typed
from puzzlebox.data.decimals import with_decimal_points
from puzzlebox.data.roles import KNOWN_NAMES, name_key, user_columns
from puzzlebox.data.settings import PathLike
from puzzlebox.errors import DataError

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pqt", ".pq"}
JSON = {".json", ".jsonl", ".ndjson"}
SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".tab", ".gz", ".nwb"} | WORKBOOKS | PARQUET | JSON
MAX_BYTES = 4 * 2**30
FORMULA = r"'*[=+\-@\t\r]"  # what a spreadsheet would run; `write_table` puts an apostrophe before it

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_SEPARATORS = "\t;,| "
_HEADER_SEARCH = 200  # rows


def read_table(path: PathLike) -> pd.DataFrame:
    """Any supported file as a plain table, with numbers as numbers and labels such as 007 as text."""
    tables = load(Path(path))
    if len(tables) > 1:
        raise DataError(f"{path} has several tables, in sheets {', '.join(tables)}. Save the one you mean by itself.")
    (table,) = tables.values()
    return pd.DataFrame({name: typed(table[name]) for name in user_columns(table)})


def load(path: Path, expected: Collection[str] = ()) -> dict[str, pd.DataFrame]:
    """A file's tables by sheet, with each row's number. `expected` are column names that the user has given."""
    known = KNOWN_NAMES | {name_key(name) for name in expected}
    suffix = path.suffix.casefold()
    try:
        if path.stat().st_size > MAX_BYTES and suffix != ".nwb":
            raise DataError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GB. Split it by subject.")
        if suffix in WORKBOOKS:
            return _workbook(path, known)
        if suffix in PARQUET:
            return {"": from_frame(pd.read_parquet(path), first_row=1)}
        if suffix == ".nwb":
            return {"": from_frame(_nwb(path), first_row=1)}
        content = _utf8(path)
        return {"": _json(path, content) if suffix in JSON else _delimited(path, content, known)}
    except DataError:
        raise
    except (OSError, ValueError, csv.Error, pa.ArrowException) as error:
        raise DataError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def from_frame(frame: pd.DataFrame, first_row: int = 0) -> pd.DataFrame:
    """A DataFrame in the form of a loaded file. The original is left as it is."""
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    table = (frame.reset_index(named_levels) if named_levels else frame).reset_index(drop=True)
    table.columns = _distinct(table.columns)
    for name in table.columns[table.dtypes == "object"]:
        if pd.api.types.infer_dtype(table[name]).startswith(("mixed", "unknown")):
            table[name] = _text_column(table[name])
    return table.assign(**{ROW: np.arange(first_row, first_row + len(table))})


def _utf8(path: Path) -> bytes:
    from charset_normalizer import from_bytes

    with pa.input_stream(path) as stream:
        content = stream.read()
    decoded = from_bytes(content, cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=1.0).best()
    if decoded is None or "\0" in str(decoded)[:4096]:
        raise DataError(f"{path} is not a table that can be read. Save it as CSV (UTF-8), Excel, Parquet or JSON.")
    return str(decoded).lstrip("\ufeff").encode()


def _header_row(rows: Sequence[Sequence[str]], known: Collection[str]) -> int:
    """The first row that names most of our columns; where none names two, the first of the widest rows."""
    named = [len({name_key(cell[:200]) for cell in row if name_key(cell[:200]) in known}) for row in rows]
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if max(named) >= 2:
        return max(range(len(rows)), key=lambda row: (named[row], widths[row], -row))
    typical = np.median([width for width in widths if width] or [0])
    return next(row for row, width in enumerate(widths) if width >= min(typical, 3))


def _delimited(path: Path, content: bytes, known: Collection[str]) -> pd.DataFrame:
    from pyarrow import csv as arrow_csv

    lines = content[: 2**20].splitlines(keepends=True)[:_HEADER_SEARCH]
    if not content[: 2**20].strip():
        raise DataError(f"{path} is empty.")
    texts = [line.decode(errors="ignore").strip("\r\n") for line in lines]
    cells = [re.split(r"[\t;,|]" if re.search(r"[\t;,|]", text) else " ", text.replace('"', "")) for text in texts]
    start = _header_row(
        [[] if text.startswith("# ") and len(row) < 3 else row for text, row in _pairs(texts, cells)], known
    )
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        separator = sniffer.sniff(texts[start].replace("'", ""), _SEPARATORS).delimiter
    except csv.Error:
        raise DataError(f"{path} has no row of column names. Row {start + 1} reads {texts[start][:80]!r}.") from None
    body = content[sum(map(len, lines[:start])) :]
    if separator == " ":  # columns lined up with spaces
        body = re.sub(rb"(?m)^ +| +(?=[ \r\n])", b"", body)
    if not body.endswith((b"\n", b"\r")):
        body += b"\n"
    opening = io.StringIO(body[: 2**20].decode(errors="ignore"), newline="")
    header = next(csv.reader(opening, delimiter=separator))

    uneven: dict[int, str] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number] = row.text
        return "skip"

    names = [str(position) for position in range(len(header))]
    table = arrow_csv.read_csv(
        pa.py_buffer(body),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=set_aside
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()), null_values=[""], strings_can_be_null=True
        ),
    ).to_pandas()
    rows = np.arange(1, len(table) + len(uneven) + 1)
    table.index = np.delete(rows, np.array(list(uneven), int) - 1) + start
    if uneven:
        records = {number + start: text for number, text in uneven.items()}
        header, table = _mend(path, header, table, records, separator, cut_off=not content.endswith((b"\n", b"\r")))
    return _clean(path, header, table.iloc[1:])


def _pairs(texts: list[str], cells: list[list[str]]) -> Iterable[tuple[str, list[str]]]:
    return zip(texts, cells, strict=True)


def _mend(
    path: Path, header: list[str], table: pd.DataFrame, uneven: dict[int, str], separator: str, cut_off: bool
) -> tuple[list[str], pd.DataFrame]:
    """Put back the rows with more or fewer cells than the header, where only empty cells make the difference."""
    rows = {
        number: next(csv.reader(io.StringIO(text, newline=""), delimiter=separator), [])
        for number, text in uneven.items()
        if text.strip() and not text.startswith("#")
    }
    if (
        len(table) == 1
        and all(len(row) == len(header) + 1 for row in rows.values())
        and any(row[-1] for row in rows.values())
    ):
        if len({row[0] for row in rows.values()}) == len(rows):  # R writes row names, and no name above them
            rows = {number: row[1:] for number, row in rows.items()}
    last = max(table.index[-1], *uneven)
    for number, row in rows.items():
        unclosed = uneven[number].count('"') % 2 == 1 and "\n" in uneven[number]
        if (
            any(cell.strip() for cell in row[len(header) :])
            or unclosed
            or (cut_off and number == last and 1 < len(row) < len(header))
        ):
            raise DataError(
                f"{path}, row {number} has {len(row)} cells, but there are {len(header)} column names: "
                f"{uneven[number][:80]!r}. Look for a stray {separator!r} or quotation mark, or a file cut short."
            )
    padded = [[cell or None for cell in (row + [""] * len(header))[: len(header)]] for row in rows.values()]
    mended = pd.DataFrame(padded, index=list(rows), columns=table.columns, dtype="str")
    return header, pd.concat([table, mended]).sort_index()


def _workbook(path: Path, known: Collection[str]) -> dict[str, pd.DataFrame]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = {
                name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in workbook.sheet_names
            }
    except CalamineError as error:
        raise DataError(f"Cannot read {path} as a workbook: {error}") from error
    found = {}
    for name, rows in sheets.items():
        if opening := [[cell_text(cell) for cell in row] for row in islice(rows, _HEADER_SEARCH)]:
            start = _header_row(opening, known)
            if len(rows) > start + 1:
                found[name] = start, opening[start], sum(name_key(cell) in known for cell in opening[start])
    if not found:
        raise DataError(f"{path} has no sheet with a table.")
    # Sheets of notes and summaries name fewer of our columns than the sheets of data do.
    most = max(named for _, _, named in found.values())
    tables = {}
    for name, (start, header, named) in found.items():
        if named == most:
            rows = sheets[name][start + 1 :]
            table = pd.DataFrame(dict(enumerate(map(_text_column, zip(*rows, strict=True)))))
            tables[name] = _clean(path, header, table.set_axis(table.index + start + 2))
    return tables


def _json(path: Path, content: bytes) -> pd.DataFrame:
    data = (
        json.loads(content) if path.suffix == ".json" else [json.loads(line) for line in content.splitlines() if line]
    )
    if isinstance(data, dict):  # the records under some key, beside facts about the whole file
        inner = [key for key, value in data.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
        if len(inner) == 1 or "trials" in inner:
            facts = {key: value for key, value in data.items() if not isinstance(value, list | dict)}
            data = [facts | record for record in data["trials" if "trials" in inner else inner[0]]]
        elif {"columns", "data"} <= data.keys():
            data = [dict(zip(data["columns"], row, strict=True)) for row in data["data"]]
    if not (isinstance(data, dict) or (isinstance(data, list) and all(isinstance(row, dict) for row in data))):
        raise DataError(f"{path} is not a table. JSON must hold a list with one object for each row.")
    frame = pd.DataFrame(data, dtype=object)
    table = pd.DataFrame({position: _text_column(frame[name]) for position, name in enumerate(frame.columns)})
    return _clean(path, list(frame.columns), table.set_axis(table.index + 1))


def _nwb(path: Path) -> pd.DataFrame:
    try:
        from pynwb import NWBHDF5IO
    except ImportError as error:
        raise DataError(f"Reading {path} needs the nwb extra: pip install 'puzzlebox[nwb]'") from error
    try:
        with NWBHDF5IO(path, "r") as file:
            content = file.read()
            if content.trials is None:
                raise DataError(f"{path} has no trials table.")
            table = content.trials.to_dataframe(index=True).reset_index(drop=True)
            facts = {
                "subject": content.subject and content.subject.subject_id,
                "session": content.session_id or content.session_start_time.strftime("%Y-%m-%dT%H:%M:%S"),
            }
    except TypeError as error:  # HDF5, but not NWB
        raise DataError(f"Cannot read {path}: {error}") from error
    return table.assign(**{name: value for name, value in facts.items() if value and name not in table})


def _text_column(values: Iterable[Any]) -> Any:
    return pd.array([cell_text(value) or None for value in values], dtype="str")


def _distinct(header: Iterable[Any]) -> list[str]:
    """Column names as text, with repeats marked in a way that leaves them candidates for the same role."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = re.sub(rf"^'(?={FORMULA})", "", tidy(cell, identifier=True)) or f"column_{position}"
        names[f"{name} ({position})" if name in names else name] = None
    return list(names)


def _clean(path: Path, header: Sequence[str], table: pd.DataFrame) -> pd.DataFrame:
    """Name the columns of text; drop empty rows, repeated headers and empty unnamed columns; undo our own escaping."""
    table = table.set_axis(_distinct(header), axis=1)
    unnamed = [name for name, cell in zip(table.columns, header, strict=True) if not cell.strip()]
    table = table.drop(columns=[name for name in unnamed if not table[name].str.strip().str.len().any()])
    blank, repeat = table, table
    for name, cell in zip(_distinct(header), header, strict=True):
        if name in table:
            blank = blank[blank[name].isna() | blank[name].str.isspace()]
            repeat = repeat[repeat[name].str.lstrip("\ufeff") == cell] if cell else repeat
    if len(blank) or len(repeat):
        table = table.drop(blank.index.union(repeat.index))
    if table.empty:
        raise DataError(f"{path} has no rows of data.")
    for name in table.columns:
        if table[name].str.startswith("'").any():
            table[name] = table[name].str.replace(rf"^'({FORMULA})", r"\1", regex=True)
    return with_decimal_points(table).assign(**{ROW: table.index}).reset_index(drop=True)

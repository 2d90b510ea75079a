"""One file, in any supported format, as a table."""

import csv
import json
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from puzzlebox.data.cells import ROW, typed
from puzzlebox.data.cleaning.roles import KNOWN_NAMES, name_key, user_columns
from puzzlebox.data.formats.delimited import read_delimited
from puzzlebox.data.formats.sheets import clean, column_names, text_column
from puzzlebox.data.formats.workbooks import read_workbook
from puzzlebox.data.settings import PathLike
from puzzlebox.errors import DataError

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pqt", ".pq"}
JSON = {".json", ".jsonl", ".ndjson"}
SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".tab", ".gz", ".nwb"} | WORKBOOKS | PARQUET | JSON
MAX_BYTES = 4 * 2**30

# Left to choose among all code pages, the library takes a few Western accents for Baltic or Cyrillic letters.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def read_table(path: PathLike) -> pd.DataFrame:
    """Any supported file as a plain table, with numbers as numbers and labels such as 007 as text."""
    tables = load(Path(path))
    if len(tables) > 1:
        raise DataError(f"{path} has several tables, in sheets {', '.join(tables)}. Save the one you mean by itself.")
    (table,) = tables.values()
    return pd.DataFrame({name: typed(table[name]) for name in user_columns(table)})


def load(path: Path, expected: Collection[str] = ()) -> dict[str, pd.DataFrame]:
    """A file's tables by sheet, with each row's number. `expected` are column names that the user has given."""
    known = KNOWN_NAMES | {name_key(name) for name in expected} - {""}
    suffix = path.suffix.casefold()
    try:
        if path.stat().st_size > MAX_BYTES and suffix != ".nwb":
            raise DataError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GB. Split it by subject.")
        if suffix in WORKBOOKS:
            return read_workbook(path, known)
        if suffix in PARQUET:
            return {"": from_frame(pd.read_parquet(path), first_row=1)}
        if suffix == ".nwb":
            return {"": from_frame(_nwb(path), first_row=1)}
        return {"": _json(path, _utf8(path)) if suffix in JSON else read_delimited(path, _utf8(path), known)}
    except DataError:
        raise
    except (OSError, ValueError, csv.Error, pa.ArrowException) as error:
        raise DataError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error


def from_frame(frame: pd.DataFrame, first_row: int = 0) -> pd.DataFrame:
    """A DataFrame in the form of a loaded file. The original is left as it is."""
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    table = (frame.reset_index(named_levels) if named_levels else frame).reset_index(drop=True)
    table.columns = column_names(table.columns)
    table.attrs = {}
    for name in table.columns[table.dtypes == "object"]:
        if pd.api.types.infer_dtype(table[name]).startswith(("mixed", "unknown")):
            table[name] = text_column(table[name])
    return table.assign(**{ROW: np.arange(first_row, first_row + len(table), dtype=np.int32)})


def _utf8(path: Path) -> bytes:
    from charset_normalizer import from_bytes

    with pa.input_stream(path) as stream:
        decoded = from_bytes(stream.read(), cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=1.0).best()
    if decoded is None or "\0" in str(decoded):
        raise DataError(
            f"{path} holds zero bytes or is not text in a known encoding. Save it as CSV (UTF-8), Excel or Parquet."
        )
    return str(decoded).lstrip("\ufeff").encode()


def _json(path: Path, content: bytes) -> pd.DataFrame:
    whole = path.suffix.casefold() == ".json"
    data = json.loads(content) if whole else [json.loads(line) for line in content.splitlines() if line.strip()]
    if isinstance(data, dict):  # the records under some key, beside facts about the whole file
        inner = [key for key, value in data.items() if _is_records(value) and value]
        if len(inner) == 1 or "trials" in inner:
            facts = {key: value for key, value in data.items() if not isinstance(value, list | dict)}
            data = [facts | record for record in data["trials" if "trials" in inner else inner[0]]]
        elif {"columns", "data"} <= data.keys():
            data = [dict(zip(data["columns"], row, strict=True)) for row in data["data"]]
    if not (isinstance(data, dict) or _is_records(data)):
        raise DataError(f"{path} is not a table. JSON must hold a list with one object for each row.")
    frame = pd.DataFrame(data, dtype=object)
    table = pd.DataFrame({position: text_column(frame[name]) for position, name in enumerate(frame.columns)})
    return clean(path, list(frame.columns), table.set_axis(table.index + 1))


def _is_records(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)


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

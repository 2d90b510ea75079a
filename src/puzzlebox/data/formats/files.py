"""One file, in any supported format, as a table."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from puzzlebox.data.cells import listed, typed, user_columns
from puzzlebox.data.formats.containers import CONTAINERS, read_container
from puzzlebox.data.formats.delimited import read_delimited
from puzzlebox.data.formats.nwb import is_zarr, read_nwb
from puzzlebox.data.formats.request import Request, opening, read_text
from puzzlebox.data.formats.rigs import eprime, presentation, pycontrol
from puzzlebox.data.formats.rigs.fed3 import fed3_events, is_fed3
from puzzlebox.data.formats.rigs.logs import as_lines, numbered_lines
from puzzlebox.data.formats.sheets import clean, from_frame, text_column
from puzzlebox.data.formats.workbooks import read_workbook
from puzzlebox.data.settings import PathLike
from puzzlebox.errors import DataError

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pqt", ".pq"}
JSON = {".json", ".jsonl", ".ndjson"}
TABLES = {".csv", ".tsv", ".txt", ".dat", ".tab", ".iqdat", ".gz", ".nwb", ".feather"} | WORKBOOKS | PARQUET
SUFFIXES = TABLES | CONTAINERS | JSON
MAX_BYTES = 4 * 2**30

_LOGS = {
    pycontrol.SIGNATURE: pycontrol.read_pycontrol,
    presentation.SIGNATURE: presentation.read_presentation,
    eprime.SIGNATURE: eprime.read_eprime,
}
_UNSUPPORTED = {
    ".edat .edat2 .edat3 .emrg .emrg2 .emrg3": (
        "an E-Prime data file. Read the .txt log beside it, or export it from E-DataAid as tab-delimited text"
    ),
    ".psydat": "PsychoPy's pickle, and opening one can run code. Read the .csv beside it",
    ".pkl .pickle .p .joblib": "a pickle, and opening one can run code. Load it yourself, and give pb.read the table",
    ".npy": "a single NumPy array. Save the columns together, by name: numpy.savez(file, choice=..., reward=...)",
    ".h5 .hdf5 .hdf": "HDF5 in a layout of its own. Give pb.read a dictionary of its columns, read with h5py",
    ".sqlite .sqlite3 .db .mdb .accdb .abetdb": "a database. Export its table of trials or events as CSV",
    ".sas7bdat .xpt": "a SAS file. Export it as CSV, with PROC EXPORT",
    ".jasp .omv .jmp .prism .pzfx .numbers": "a project of another program. Export its data from there as CSV",
    ".zip .7z .rar .tar .tgz": "an archive. Unpack it, and read the folder",
    ".pdf .doc .docx": "a document. Copy its table into a spreadsheet",
}


def read_table(path: PathLike, table: str | Sequence[str] = ()) -> pd.DataFrame:
    """Any supported file as a plain table, with numbers as numbers and labels such as 007 as text.

    `table` names a sheet, a variable, or time series of an NWB file.
    """
    tables = load(Path(path), Request(tables=(table,) if isinstance(table, str) else tuple(table)))
    if len(tables) > 1:
        raise DataError(f"{path} has several tables: {listed(tables)}. Save the one you mean by itself.")
    (found,) = tables.values()
    return pd.DataFrame({name: typed(found[name]) for name in user_columns(found)})


def is_log(path: Path) -> bool:
    """Whether a file begins as one of the rigs' text logs does."""
    return any(re.search(signature, opening(path)) for signature in _LOGS)


def load(path: Path, request: Request) -> dict[str, pd.DataFrame]:
    """A file's tables by name, with each row's number. A table of a rig's events names the rig in its `attrs`."""
    try:
        tables = _tables(path, request)
    except DataError:
        raise
    except (OSError, ValueError, csv.Error, pa.ArrowException) as error:
        raise DataError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    return {name: _of_a_rig(path, table, request) for name, table in tables.items()}


def _of_a_rig(path: Path, table: pd.DataFrame, request: Request) -> pd.DataFrame:
    """A rig's columns give it away however the table was saved."""
    if lines := as_lines(table, pycontrol.COLUMNS):
        return pycontrol.read_pycontrol(path, lines, request)
    if lines := as_lines(table, presentation.COLUMNS, ["Subject"]):
        return presentation.read_presentation(path, lines, request)
    return fed3_events(path, table, request) if is_fed3(table) else table


def _tables(path: Path, request: Request) -> dict[str, pd.DataFrame]:
    suffix = path.suffix.casefold()
    if suffix == ".nwb" or is_zarr(path):
        return {"": read_nwb(path, request)}
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is larger than the limit of {MAX_BYTES // 2**30} GB. Split it by subject.")
    for kind in (kind for suffixes, kind in _UNSUPPORTED.items() if suffix in suffixes.split()):
        raise DataError(f"Cannot read {path}: it is {kind}.")
    if suffix in WORKBOOKS:
        return read_workbook(path, request)
    if suffix in CONTAINERS:
        return read_container(path, request)
    if suffix in PARQUET or suffix == ".feather":
        return {"": from_frame((pd.read_parquet if suffix in PARQUET else pd.read_feather)(path), first_row=1)}
    for reader in (reader for signature, reader in _LOGS.items() if re.search(signature, opening(path))):
        return {"": reader(path, numbered_lines(path), request)}
    if b"\0" in (content := read_text(path).encode()):
        raise DataError(
            f"{path} holds zero bytes or is not text in a known encoding. Save it as CSV (UTF-8), Excel or Parquet."
        )
    return {"": _json(path, content, request) if suffix in JSON else read_delimited(path, content, request)}


def _json(path: Path, content: bytes, request: Request) -> pd.DataFrame:
    whole = path.suffix.casefold() == ".json"
    data = json.loads(content) if whole else [json.loads(line) for line in content.splitlines() if line.strip()]
    if isinstance(data, dict):  # the records under some key, beside facts about the whole file
        inner = [key for key, value in data.items() if _is_records(value) and value]
        if request.tables or len(inner) == 1 or "trials" in inner:
            key = request.selected(path, inner)[0] if request.tables else "trials" if "trials" in inner else inner[0]
            for other in (other for other in inner if other != key):
                request.pass_over(path, other)
            facts = {key: value for key, value in data.items() if not isinstance(value, list | dict)}
            data = [facts | record for record in data[key]]
        elif inner:
            raise DataError(f"{path} has several lists of rows: {listed(inner)}. Name one with --table.")
        elif {"columns", "data"} <= data.keys():
            data = [dict(zip(data["columns"], row, strict=True)) for row in data["data"]]
    if not (isinstance(data, dict) or _is_records(data)):
        raise DataError(f"{path} is not a table. JSON must hold a list with one object for each row.")
    frame = pd.DataFrame(data, dtype=object)
    table = pd.DataFrame({position: text_column(frame[name]) for position, name in enumerate(frame.columns)})
    return clean(path, list(frame.columns), table.set_axis(table.index + 1), request.ledger)


def _is_records(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(row, dict) for row in value)

"""Writing tables: exactly, whole or not at all, and with labels that stay text."""

import csv
import filecmp
import hashlib
import io
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from puzzlebox.data.cells import NUMBER, cell_text
from puzzlebox.data.formats.files import PARQUET, SUFFIXES
from puzzlebox.data.formats.sheets import FORMULA
from puzzlebox.data.settings import PathLike
from puzzlebox.errors import DataError, PuzzleboxError

_TEXT_SEPARATORS = {".csv": ",", ".tsv": "\t", ".tab": "\t", ".txt": "\t", ".dat": "\t"}
_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def write_table(table: pd.DataFrame, path: PathLike, *, missing: str = "", overwrite: bool = False) -> None:
    """Write CSV, TSV or Parquet, by the suffix, without the index. `missing` is the text for an empty cell.

    Text that a spreadsheet would run as a formula gets a leading apostrophe, which `read` takes off again.
    """
    from pyarrow import csv as arrow_csv

    require_table_suffix(path)
    suffix = Path(path).suffix.casefold()
    with replacing(Path(path), overwrite) as temporary:
        if suffix in PARQUET:
            mixed = {name: _text(table[name]) for name in table.columns[table.dtypes == "object"]}
            table.assign(**mixed).to_parquet(temporary, index=False)
            return
        separator = _TEXT_SEPARATORS.get(suffix, ",")
        columns = [_cells(column, missing) for _, column in table.items()]
        texts = (column for column in columns if not pd.api.types.is_numeric_dtype(column))
        quoted = any(column.str.contains(f'[{separator}"\r\n]').any() for column in texts)
        options = arrow_csv.WriteOptions(
            include_header=False, batch_size=2**16, delimiter=separator, quoting_style="needed" if quoted else "none"
        )
        header = io.StringIO()
        csv.writer(header, delimiter=separator).writerow(_escaped(_text(table.columns.to_series())).fillna(""))
        arrays = [pa.array(column, from_pandas=True) for column in columns]
        with temporary.open("wb") as file:
            file.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
            arrow_csv.write_csv(pa.table(arrays, names=[str(number) for number in range(len(arrays))]), file, options)


def require_table_suffix(path: PathLike) -> None:
    """Refuse the suffix of a format that is read but not written, among them those of models and worlds."""
    if Path(path).suffix.casefold() in {*SUFFIXES, ".py", ".toml"} - PARQUET - _TEXT_SEPARATORS.keys():
        raise PuzzleboxError(f"Cannot write {path}: tables are written as .csv, .tsv or .parquet.")


@contextmanager
def replacing(path: Path, overwrite: bool) -> Iterator[Path]:
    """A temporary file that takes the place of `path` once it is complete.

    Without `overwrite`, a file that holds anything else stays as it is.
    """
    temporary = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            if not overwrite and path.is_file() and path.stat().st_size and not filecmp.cmp(temporary, path, False):
                raise PuzzleboxError(f"{path} exists. Choose another name, or add --overwrite.")
            if path.exists() and not (path.is_file() or path.is_dir()):  # a pipe or a device is fed, never replaced
                path.write_bytes(temporary.read_bytes())
            else:
                temporary.replace(path.resolve())
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise PuzzleboxError(f"Cannot write {path}: {error.strerror or error}.") from error


def protect(sources: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Refuse to replace or delete a file that was read, under whatever name, even with `--overwrite`."""
    read = {_identity(path) for path in sources if path.exists()}
    for path in outputs:
        if path.is_file() and _identity(path) in read:
            raise DataError(f"That would overwrite or delete {path}, which is being read. Write somewhere else.")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def safe_filename(label: Any) -> str:
    """A label as part of a file name on any system. A label that had to change gets a hash, to keep it distinct."""
    text = cell_text(label)
    name = re.sub(r"[^\w+.-]+", "_", text)[:50].strip(".-")
    if name == text and name and not _WINDOWS_DEVICES.fullmatch(name):
        return name
    return f"{name.replace('.', '_')}_{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"


def _text(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.StringDtype):
        return column
    if column.dtype == "object":
        return column.map(cell_text, na_action="ignore").astype("str")
    codes, values = pd.factorize(column)
    return pd.Series(pd.array([cell_text(value) for value in values], "str").take(codes, allow_fill=True), column.index)


def _escaped(text: pd.Series) -> pd.Series:
    risky = text.str.match(FORMULA).fillna(False)
    return text.mask(risky & ~text.str.fullmatch(NUMBER), "'" + text) if risky.any() else text


def _cells(column: pd.Series, missing: str) -> pd.Series:
    if pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column):
        if not (missing and column.hasnans):
            return column
        return pd.Series(pa.array(column, from_pandas=True).cast(pa.string()), dtype="str").fillna(missing)
    text = _escaped(_text(column))
    return text.fillna(missing) if missing else text

"""Files, or a table in memory, as one table whose columns have no roles yet."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from puzzlebox.data.asking import Ledger
from puzzlebox.data.cells import FILE, ROW, name_key
from puzzlebox.data.cleaning.expressions import matching_columns, mentioned
from puzzlebox.data.cleaning.roles import usual_column
from puzzlebox.data.formats.files import load
from puzzlebox.data.formats.medpc import is_medpc, read_medpc
from puzzlebox.data.formats.request import Request
from puzzlebox.data.formats.sheets import NoRowsError, from_frame, text_column
from puzzlebox.data.settings import PathLike, Settings
from puzzlebox.data.sources.contributions import spread
from puzzlebox.data.sources.file_names import MEDPC, Part, name_columns
from puzzlebox.data.sources.folders import find_files
from puzzlebox.data.sources.selecting import parse_condition
from puzzlebox.errors import DataError

Raw: TypeAlias = PathLike | Sequence[PathLike] | pd.DataFrame | Mapping[str, Any] | Sequence[Mapping[str, Any]]

_FEWEST_ROWS_OF_A_COPY = 10


@dataclass(frozen=True)
class Loaded:
    """Everything in one table, before any column has a role. A table from memory has no parts."""

    table: pd.DataFrame
    parts: Sequence[Part]
    files: Sequence[Path]
    notes: Sequence[str]

    @property
    def rig(self) -> str:
        """The rig whose events these are, if any."""
        return self.parts[0].rig if self.parts else ""


def load_source(source: Raw, settings: Settings) -> Loaded:
    """Load files, or take a table as it is."""
    if (frame := _in_memory(source)) is not None:
        return Loaded(from_frame(frame), (), (), ())
    expected = [name for text in settings.column.values() for name in mentioned(text)]
    header = None if not settings.header else () if settings.header == ("none",) else settings.header
    request = Request(expected, header, settings.table, events=settings.trials is not None)
    covariates = [settings.covariates] if isinstance(settings.covariates, Path) else []
    paths = find_files(source, request.ledger, covariates)  # type: ignore[arg-type]
    if logs := [path for path in paths if is_medpc(path)]:
        if len(logs) < len(paths):
            other = next(path for path in paths if not is_medpc(path))
            raise DataError(f"{logs[0]} is a MED-PC file but {other} is not. Read one kind at a time.")
        table, parts, codes = _medpc(paths, settings, request.ledger)
    else:
        table, parts, codes = _joined(paths, settings, request)
    wanted = [*expected, *(parse_condition(text).name for text in settings.where)]
    from_names = name_columns(parts, [name for name in wanted if not matching_columns(table, name)])
    table = table.assign(**{name: spread(values, codes) for name, values in from_names.items() if name not in table})
    table = table.assign(**{FILE: pd.Categorical.from_codes(codes, [str(part) for part in parts])})
    table.attrs = {}
    return Loaded(table, parts, paths, request.ledger.notes)


def _in_memory(source: Raw) -> pd.DataFrame | None:
    records = isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source)
    if not (records or isinstance(source, Mapping)):
        return source if isinstance(source, pd.DataFrame) else None
    try:
        return pd.DataFrame(dict(source) if isinstance(source, Mapping) else source)
    except (ValueError, TypeError) as error:
        raise DataError(f"A dictionary needs a list for each column, all of one length: {error}.") from error


def _medpc(paths: Sequence[Path], settings: Settings, ledger: Ledger) -> tuple[pd.DataFrame, list[Part], Any]:
    table = read_medpc(paths, settings.medpc)
    ledger.remarks += table.attrs["notes"]
    files, lengths = zip(*table.attrs["sessions"], strict=True)
    for file in dict.fromkeys(file for file, length in table.attrs["sessions"] if not length):
        ledger.leave_out(f"in {file}", "as sessions in which nothing happened")
    codes, distinct = pd.factorize(np.array(files, object))
    table = from_frame(table, first_row=1)
    return table, [Part(path, "", frozenset(table.columns), MEDPC) for path in distinct], np.repeat(codes, lengths)


def _joined(paths: Sequence[Path], settings: Settings, request: Request) -> tuple[pd.DataFrame, list[Part], Any]:
    """All the files' rows in one table, with columns matched by name, and each row's part."""
    found, spellings = dict[Part, pd.DataFrame](), dict[str, str]()
    for path in paths:
        try:
            sheets = load(path, request)
        except NoRowsError:
            if path == paths[-1] and not found:
                raise
            request.ledger.leave_out(path, "having a header and no rows")
            continue
        for sheet, table in sheets.items():
            keys = pd.Index([name_key(name) for name in table.columns])
            table.columns = [
                spellings.setdefault(key, name) if key and not repeated else name
                for key, name, repeated in zip(keys, table.columns, keys.duplicated(keep=False), strict=True)
            ]
            rig = table.attrs.pop("rig", "")
            found[Part(path, sheet if len(sheets) > 1 else "", frozenset(table.columns), rig)] = table
    for copy, original in _exact_copies(found, settings.column) if settings.duplicates != "keep" else ():
        request.ledger.leave_out(f"{copy} (of {original})", "as exact copies")
        del found[copy]
    parts, tables = list(found), list(found.values())
    if other := next((part for part in parts if part.rig != parts[0].rig), None):
        raise DataError(f"{parts[0]} and {other} were not written by the same rig. Read one kind at a time.")
    joined = pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]
    for name in joined.columns[joined.dtypes == "object"] if len(tables) > 1 else ():
        joined[name] = text_column(joined[name])
    return joined, parts, np.repeat(np.arange(len(parts), dtype=np.int32), [len(table) for table in tables])


def _exact_copies(tables: Mapping[Part, pd.DataFrame], named: Mapping[str, str]) -> list[tuple[Part, Part]]:
    """Tables that name their subject, so that nothing is lost with a second one that is the same in every cell."""
    alike = defaultdict(list)
    for part in sorted(tables, key=lambda part: len(str(part))) if len(tables) > 1 else ():
        table = tables[part].drop(columns=ROW)
        if len(table) >= _FEWEST_ROWS_OF_A_COPY:
            alike[table.shape, str(table.iloc[[0, len(table) // 2, -1]].to_numpy().tolist())].append((part, table))
    copies = []
    for group in (group for group in alike.values() if len(group) > 1):
        first: dict[bytes, Part] = {}
        for part, table in group:
            if named["subject"] in table if "subject" in named else usual_column(table, "subject"):
                original = first.setdefault(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes(), part)
                copies += [(part, original)] * (original != part)
    return copies

"""Many files as one study: finding them and joining them."""

import glob
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.cells import FILE, listed, natural_key
from puzzlebox.data.cleaning.file_names import Part, name_columns, units_from_names
from puzzlebox.data.cleaning.ordering import identify
from puzzlebox.data.cleaning.roles import Role, matching_columns, name_key
from puzzlebox.data.formats.files import JSON, SUFFIXES, load
from puzzlebox.data.formats.medpc import is_medpc
from puzzlebox.data.formats.sheets import text_column
from puzzlebox.data.settings import PathLike
from puzzlebox.errors import DataError


def find_files(source: PathLike | Sequence[PathLike], ignore: Collection[Path] = ()) -> list[Path]:
    """The files that paths, folders and patterns stand for, each once."""
    sources = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(sources, Collection) or not all(isinstance(item, str | os.PathLike) for item in sources):
        raise DataError(f"Cannot read a {type(source).__name__}. Give a path, several, a folder or a DataFrame.")
    skipped = {path.resolve() for path in ignore}
    files: dict[Path, Path] = {}
    for item in sources:
        path = Path(item).expanduser()
        matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        found = [file for match in matches for file in (_in_folder(match) if match.is_dir() else [match])]
        found = [file for file in found if file == path or file.resolve() not in skipped]
        results = {file for folder in {file.parent for file in found} for file in _results_in(folder)}
        found = [file for file in found if file not in results] or found
        if not found:
            raise DataError(f"There is no table in {path}." if path.exists() else f"There is no file {path}.")
        files |= {file.resolve(): file for file in sorted(found, key=lambda file: natural_key(str(file)))}
    if not files:
        raise DataError("No file was given.")
    return list(files.values())


def join_files(paths: Sequence[Path], expected: Collection[str]) -> tuple[pd.DataFrame, list[Part]]:
    """All the files' rows in one table, with columns matched by name."""
    parts, tables, spellings = [], [], dict[str, str]()
    for path in paths:
        sheets = load(path, expected)
        for sheet, table in sheets.items():
            keys = [name_key(name) for name in table.columns]
            table.columns = [
                spellings.setdefault(key, name) if keys.count(key) == 1 and key else name
                for key, name in zip(keys, table.columns, strict=True)
            ]
            parts.append(Part(path, sheet if len(sheets) > 1 else "", frozenset(table.columns)))
            tables.append(table)
    joined = pd.concat(tables, ignore_index=True) if len(tables) > 1 else tables[0]
    for name in joined.columns[joined.dtypes == "object"] if len(tables) > 1 else ():
        joined[name] = text_column(joined[name])
    codes = np.repeat(np.arange(len(parts), dtype=np.int32), [len(table) for table in tables])
    from_names = name_columns(parts, [name for name in expected if not matching_columns(joined, name)])
    joined = joined.assign(**{name: _spread(values, codes) for name, values in from_names.items()})
    return joined.assign(**{FILE: pd.Categorical.from_codes(codes, [str(part) for part in parts])}), parts


def require_roles(table: pd.DataFrame, parts: Sequence[Part], roles: Mapping[str, Role]) -> None:
    """Refuse a file that lacks a column which gives the other files a role: its rows would pass for misses."""
    loaded = frozenset().union(*(part.columns for part in parts))
    needed = {name for role, source in roles.items() if role not in ("forced", "scored") for name in source.columns}
    for code in table[FILE].cat.codes.unique():
        if lacking := (needed & loaded) - parts[code].columns:
            raise DataError(
                f"{parts[code]} lacks the column {listed(sorted(lacking))}, which the other files have. "
                "Give it the same column names, or leave it out with a pattern such as 'data/sub*.csv'."
            )


def add_units(table: pd.DataFrame, parts: Sequence[Part], named: Mapping[str, str], notes: list[str]) -> pd.DataFrame:
    """Take from the files' names the subjects and sessions that the table does not give."""
    part = table[FILE].cat.codes.to_numpy()
    has_subject, has_session = (role in table or role in named for role in ("subject", "session"))
    subjects, sessions = units_from_names(parts, has_subject)
    if subjects and not has_subject:
        table = table.assign(subject=_spread(subjects, part))
        notes.append(f"Subjects come from file names: {parts[0]} is {subjects[0]}.")
    if sessions and not has_session and (not has_subject or _shared_files(table, ["subject"])):
        table = table.assign(session=_spread(sessions, part))
        notes.append(f"Sessions come from file names: {parts[0]} is {sessions[0]}.")
    # Copies show up as repeated trial numbers. Without those they would be joined end to end.
    if "trial" not in table and (shared := _shared_files(table, ["subject", "session", "block"])):
        raise DataError(
            f"These files hold the same subject and session: {listed((parts[code] for code in shared), 4)}. "
            "Leave out any copies, or make each file a session: --column session=file"
        )
    return table


def _spread(values: Sequence[str], part: NDArray[np.integer[Any]]) -> Any:
    return pd.array(values, dtype="str").take(part)


def _shared_files(table: pd.DataFrame, roles: list[str]) -> list[int]:
    """The files that have the same value for these roles as another file."""
    if len(table[FILE].cat.categories) == 1:
        return []
    units = pd.DataFrame({role: identify(table, role).codes for role in roles})
    pairs = units.assign(part=table[FILE].cat.codes.to_numpy()).drop_duplicates()
    return pairs["part"][pairs.duplicated(roles, keep=False)].unique().tolist()


def _results_in(folder: Path) -> list[Path]:
    """The files of a result that was saved among the data."""
    try:
        run = json.loads((folder / "run.json").read_bytes())
        return [folder / name for name in ("run.json", *run["files"])] if "format_version" in run else []
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _in_folder(folder: Path) -> list[Path]:
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(folder).parts)
        and not re.match(r"(readme|licen[cs]e|notes|changes)(\.|$)", path.name.casefold())
    ]
    bids = [path for path in files if re.fullmatch(r"sub-.*_(events|beh)\.tsv", path.name)]
    tables = [path for path in files if path.suffix.casefold() in SUFFIXES - JSON or is_medpc(path)]
    return bids or tables or [path for path in files if path.suffix.casefold() in JSON]

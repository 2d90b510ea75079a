"""Many files as one study: finding them, joining them, and taking subjects and sessions from their names."""

import glob
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from puzzlebox.data.cells import FILE, cell_text, listed, natural_key
from puzzlebox.data.files import JSON, SUFFIXES, load
from puzzlebox.data.medpc import is_medpc
from puzzlebox.data.ordering import identify
from puzzlebox.data.roles import Role, name_key
from puzzlebox.data.settings import PathLike
from puzzlebox.errors import DataError

_DATE = r"\d{4}[-_.]?(?:0[1-9]|1[0-2]|[A-Z][a-z]{2})[-_.]?[0-3]\d(?!\d)|\d\d?[-.]\d\d?[-.]\d{4}"
_SESSION = r"(?i:session|sess|ses|day|run|visit)[-_ ]?\d+"
_TOKEN = re.compile(rf"{_DATE}|{_SESSION}|(?i:sub|ses)-[^\W_]+|(?:(?!{_SESSION})[^\W_])+")


@dataclass(frozen=True)
class Part:
    """One file, or one sheet of a workbook."""

    path: Path
    sheet: str
    columns: frozenset[str]

    def __str__(self) -> str:
        return f"{self.path} (sheet {self.sheet})" if self.sheet else str(self.path)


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
        joined[name] = joined[name].map(cell_text).astype("str")
    codes = np.repeat(np.arange(len(parts), dtype=np.int32), [len(table) for table in tables])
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
    subjects, sessions = _from_names(parts, has_subject="subject" in table or "subject" in named)
    if subjects and "subject" not in table and "subject" not in named:
        table = table.assign(subject=pd.array(subjects, dtype="str").take(part))
        notes.append(f"Subjects come from file names: {parts[0]} is {subjects[0]}.")
    if len(parts) == 1 and not sessions:
        return table
    units = {role: identify(table, role).codes for role in ("subject", "session", "block")}
    pairs = pd.DataFrame(units | {"part": part}).drop_duplicates()
    spans_files = pairs.drop_duplicates(["subject", "part"]).duplicated("subject").any()
    if "session" not in table and "session" not in named and (spans_files or "subject" not in table or subjects):
        if not sessions:
            return table
        clash = pairs.assign(name=np.array(sessions)[pairs["part"]]).drop_duplicates(["subject", "part"])
        if clash.duplicated(["subject", "name"]).any():
            raise DataError(_shared(parts, clash[clash.duplicated(["subject", "name"], keep=False)]))
        notes.append(f"Sessions come from file names: {parts[0]} is {sessions[0]}.")
        return table.assign(session=pd.array(sessions, dtype="str").take(part))
    if "session" in table and "trial" not in table and "time" not in table and pairs.duplicated(list(units)).any():
        raise DataError(_shared(parts, pairs[pairs.duplicated(list(units), keep=False)]))
    return table


def _shared(parts: Sequence[Part], pairs: pd.DataFrame) -> str:
    files = listed((parts[code] for code in pairs["part"].unique()), 4)
    return f"These files hold the same subject and session: {files}. Leave out the copies, or --column session=NAME."


def _in_folder(folder: Path) -> list[Path]:
    files = [
        path
        for path in folder.rglob("*")
        if path.is_file()
        and not any(part.startswith((".", "~$", "__MACOSX")) for part in path.relative_to(folder).parts)
        and not re.match(r"readme|licen[cs]e|notes|changes", path.name.casefold())
    ]
    bids = [path for path in files if re.fullmatch(r"sub-.*_(events|beh)\.tsv", path.name)]
    tables = [path for path in files if path.suffix.casefold() in SUFFIXES - JSON or is_medpc(path)]
    return bids or tables or [path for path in files if path.suffix.casefold() in JSON]


def _from_names(parts: Sequence[Part], has_subject: bool) -> tuple[list[str], list[str]]:
    """A subject and a session for each part; either list is empty if the names do not give it."""
    stems = [Path(part.path.name.removesuffix(".gz")).stem for part in parts]
    entities = [dict(re.findall(r"(?:^|_)(sub|ses|run|task)-([^\W_]+)", stem)) for stem in stems]
    if all("sub" in found for found in entities) and not any(part.sheet for part in parts):
        keys = [key for key in ("ses", "task", "run") if len({found.get(key) for found in entities}) > 1]
        keys = keys or [key for key in ("ses", "run") if key in entities[0]][:1]
        sessions = ["_".join(found.get(key, "1") for key in keys) for found in entities]
        if len({(found["sub"], session) for found, session in zip(entities, sessions, strict=True)}) == len(parts):
            return [found["sub"] for found in entities], sessions if keys else []
    if len(parts) == 1:
        return [], []
    root = os.path.commonpath([part.path.absolute().parent for part in parts])
    texts = [
        f"{part.path.absolute().parent.relative_to(root)} {stem} {part.sheet}"
        for part, stem in zip(parts, stems, strict=True)
    ]
    words = [list(dict.fromkeys(_TOKEN.findall(text))) for text in texts]
    common = set.intersection(*map(set, words))
    words = [[word for word in found if word not in common] for found in words]
    if has_subject:
        marked = [found[next((at for at, word in enumerate(found) if _is_session(word)), 0) :] for found in words]
        return [], ["_".join(found) or "1" for found in marked]
    # The subject runs up to the first word that looks like a session.
    cuts = [next((at for at, word in enumerate(found) if _is_session(word)), None) for found in words]
    if None in cuts:
        firsts = {found[0] for found in words if found}
        numbered = all(len(found) == 2 and re.fullmatch(r"[sSdD]?\d+", found[1]) for found in words)
        if numbered and len(firsts) < len(parts) and all(re.search(r"\d", first) for first in firsts):
            cuts = [1] * len(parts)
        elif numbered and len(firsts) < len(parts):
            raise DataError(
                f"Is {parts[0]} a subject of its own, or session {words[0][1]} of subject {words[0][0]}? Add a subject "
                "column, or name the files like sub-01_ses-2.csv."
            )
        else:
            return ["_".join(found) or stem for found, stem in zip(words, stems, strict=True)], []
    subjects = ["_".join(found[:cut]) for found, cut in zip(words, cuts, strict=True)]
    sessions = ["_".join(found[cut:]) for found, cut in zip(words, cuts, strict=True)]
    return [subject or "1" for subject in subjects] if any(subjects) else [], sessions


def _is_session(word: str) -> bool:
    return bool(re.fullmatch(rf"{_DATE}|{_SESSION}|ses-.+|(?i:pre|post)", word))

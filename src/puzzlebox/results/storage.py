"""A result as a folder of open formats, written whole or not at all."""

import json
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from puzzlebox.data import write_table
from puzzlebox.data.writing import protect
from puzzlebox.errors import PuzzleboxError
from puzzlebox.progress import typed_command
from puzzlebox.results.fit_tables import Draws
from puzzlebox.results.provenance import Json

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Content: TypeAlias = "pd.DataFrame | str | bytes | Draws | Figure"

FORMAT_VERSION = 2


def require_room(
    folder: str | Path,
    overwrite: bool,
    input_hash: str | None = None,
    sources: Iterable[Path] = (),
    names: Iterable[str] = (),
) -> None:
    """Refuse a folder in which files of these names cannot be written without loss.

    An earlier result gives way to `overwrite`, or to the same command on the same data. Other files never do, and nor
    does an earlier result that is among the `sources` of this one.
    """
    require_writable(folder := Path(folder))
    ours = _listed_files(folder)
    protect(sources, [folder / name for name in ours])
    if others := [name for name in (*names, "run.json") if (folder / name).exists() and name not in ours]:
        raise PuzzleboxError(f"{folder / others[0]} is not from an earlier result, so it stays. Choose another folder.")
    if overwrite or not ours:
        return
    run, written = read_run(folder / "run.json"), (folder / "run.json").stat().st_mtime
    repeated = run.get("invocation", "") == typed_command.get() and run.get("input", {}).get("hash") == input_hash
    if not repeated or any((folder / name).stat().st_mtime > written for name in ours):
        raise PuzzleboxError(f"{folder} holds an earlier result. Choose another folder, or add --overwrite.")


def require_writable(folder: Path) -> None:
    """Refuse a folder that cannot be made or written in, which only trying can tell."""
    missing: list[Path] = []
    try:
        missing += [each for each in (folder, *folder.parents) if not each.exists()]
        if not (missing or folder.is_dir()):
            raise PuzzleboxError(f"{folder} is a file, and the results need a folder.")
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise PuzzleboxError(f"Cannot write to {folder}: {error.strerror}.") from error
    finally:
        for each in missing:
            with suppress(OSError):
                each.rmdir()


def save_folder(
    folder: str | Path, files: Mapping[str, Content], run: Json, overwrite: bool, sources: Iterable[Path] = ()
) -> None:
    """Write tables, text, figures and arrays, with `run.json`.

    All is written aside first. The earlier files then move to `.earlier`, where `load` finds them until the new
    `run.json` is in place.
    """
    folder = Path(folder)
    staging, earlier = folder / f".{uuid.uuid4().hex}.partial", folder / ".earlier"
    _undo_interrupted(folder)
    require_room(folder, overwrite, run.get("input", {}).get("hash"), sources, files)
    ours, tables = _listed_files(folder), {n: each for n, each in files.items() if isinstance(each, pd.DataFrame)}
    indexes = {name: table.index.name for name, table in tables.items() if table.index.name is not None}
    tables |= {name: tables[name].reset_index() for name in indexes}
    try:
        staging.mkdir(parents=True)
        for name, content in {**files, **tables}.items():
            _write(content, _with_folder(staging / name))
        manifest = {
            "format_version": FORMAT_VERSION,
            "files": {name: _column_kinds(tables[name]) if name in tables else None for name in files},
            "sizes": {n: {"rows": len(table), "bytes": (staging / n).stat().st_size} for n, table in tables.items()},
            "indexes": indexes,
        }
        _write(json.dumps({"format_version": FORMAT_VERSION, **run, **manifest}, indent=2), staging / "run.json")
        earlier.mkdir()
        for name in ours:  # run.json is the first to go and the last to come
            (folder / name).replace(_with_folder(earlier / name))
        for name in (*files, "run.json"):
            (staging / name).replace(_with_folder(folder / name))
    except OSError as error:
        raise PuzzleboxError(f"Cannot write to {folder}: {error.strerror}.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        _undo_interrupted(folder)


def _undo_interrupted(folder: Path) -> None:
    """Put the earlier result back if the new one never arrived, and otherwise let it go."""
    if not (earlier := folder / ".earlier").is_dir():
        return
    if not (folder / "run.json").exists():
        for file in sorted(filter(Path.is_file, earlier.rglob("*")), key=lambda file: file.name == "run.json"):
            file.replace(folder / file.relative_to(earlier))
    shutil.rmtree(earlier)


def _listed_files(folder: Path) -> list[str]:
    try:
        names = ["run.json", *read_run(folder / "run.json")["files"]]
    except PuzzleboxError:
        return []
    inside = [
        name for name in names if (folder / name).resolve().is_relative_to(folder.resolve()) and name[:1] not in "./"
    ]
    return [name for name in inside if (folder / name).is_file()]


def _with_folder(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _write(content: Content, path: Path) -> None:
    if isinstance(content, pd.DataFrame):
        write_table(content, path)
    elif isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    elif isinstance(content, bytes):
        path.write_bytes(content)
    elif isinstance(content, dict):
        arrays = {f"array_{place}": array for place, array in enumerate(content.values())}
        np.savez(path, allow_pickle=False, names=np.array(list(content)), **arrays)
    else:
        content.savefig(path)


def _column_kinds(table: pd.DataFrame) -> dict[str, str]:
    """So that subject 007 comes back as text, and a whole number of seconds as a float."""
    kinds = {"b": "boolean", "i": "Int64", "u": "Int64", "f": "float64"}
    dtypes = (getattr(getattr(dtype, "categories", None), "dtype", dtype) for dtype in table.dtypes)
    return {str(name): kinds.get(dtype.kind, "str") for name, dtype in zip(table.columns, dtypes, strict=True)}


def read_run(path: Path) -> Json:
    """A `run.json` of this or an earlier format."""
    try:
        run = json.loads(path.read_text(encoding="utf-8"))
        stored_version, _ = int(run["format_version"]), dict(run["files"])
    except (OSError, ValueError, KeyError, TypeError):
        raise PuzzleboxError(f"{path.parent} holds no result of puzzlebox: it has no readable run.json.") from None
    if stored_version > FORMAT_VERSION:
        raise PuzzleboxError(f"{path.parent} has format {stored_version}, which needs a newer puzzlebox.")
    return run

"""Which files a path, a folder or a pattern stands for."""

import glob
import json
import os
import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from puzzlebox.data.asking import Ledger
from puzzlebox.data.cells import natural_key
from puzzlebox.data.formats.containers import CONTAINERS
from puzzlebox.data.formats.files import JSON, TABLES, is_log
from puzzlebox.data.formats.medpc import is_medpc
from puzzlebox.data.formats.nwb import is_zarr
from puzzlebox.data.settings import PathLike
from puzzlebox.errors import DataError

_REVISION = re.compile(r"#[^#]+#")  # of an IBL data set
_BESIDE_RAW_DATA = {"derivatives", "sourcedata", "code"}  # folders of a BIDS data set
# A folder's data are its files of the first of these kinds that it has. The others describe or repeat them.
_KINDS: dict[str, Callable[[Path], object]] = {
    "BIDS events": lambda path: re.fullmatch(r"sub-.*_(events|beh)\.tsv", path.name),
    "IBL trials": lambda path: re.fullmatch(r"_ibl_trials\.table.*\.pqt", path.name),
    "tables or logs": lambda path: path.suffix.casefold() in TABLES or is_medpc(path) or is_log(path) or is_zarr(path),
    "files of MATLAB, R, NumPy, SPSS or Stata": lambda path: path.suffix.casefold() in CONTAINERS,
    "JSON": lambda path: path.suffix.casefold() in JSON,
}


def find_files(source: PathLike | Sequence[PathLike], ledger: Ledger, ignore: Collection[Path] = ()) -> list[Path]:
    """The files that paths, folders and patterns stand for, each once."""
    sources = [source] if isinstance(source, str | os.PathLike) else source
    if not isinstance(sources, Collection) or not all(isinstance(item, str | os.PathLike) for item in sources):
        raise DataError(f"Cannot read a {type(source).__name__}. Give a path, several, a folder or a DataFrame.")
    skipped = {path.resolve() for path in ignore}
    files: dict[Path, Path] = {}
    for item in sources:
        path = Path(item).expanduser()
        matches = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
        found = [
            file
            for match in matches
            for file in (_in_folder(match, skipped, ledger) if match.is_dir() and not is_zarr(match) else [match])
            if file == path or file.resolve() not in skipped
        ]
        if not (found := _without_results(found, ledger)):
            raise DataError(f"There is no table in {path}." if path.exists() else f"There is no file {path}.")
        files |= {file.resolve(): file for file in sorted(found, key=lambda file: natural_key(str(file)))}
    if not files:
        raise DataError("No file was given.")
    return _latest_revisions(list(files.values()), ledger)


def _in_folder(folder: Path, skipped: Collection[Path], ledger: Ledger) -> list[Path]:
    def keep(wanted: Callable[[Path], object], reason: str) -> list[Path]:
        kept = {path: wanted(path) for path in files}
        for path in (path for path in files if not kept[path]):
            ledger.leave_out(path.relative_to(folder), reason)
        return [path for path in files if kept[path]]

    files = _without_results([path for path in _walk(folder) if path.resolve() not in skipped], ledger)
    files = keep(lambda path: not re.match(r"(?i)(readme|licen[cs]e|notes|changes)(\.|$)", path.name), "as notes")
    kind = next((kind for kind, test in _KINDS.items() if any(map(test, files))), "tables or logs")
    files = keep(_KINDS[kind], f"as not {kind}")
    raw = {path for path in files if not _BESIDE_RAW_DATA & set(path.relative_to(folder).parts)}
    return keep(raw.__contains__, "as not the raw data of the BIDS folder") if raw and kind == "BIDS events" else files


def _walk(folder: Path) -> list[Path]:
    """Every file that the user can see, in linked folders too. A Zarr store counts as one."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen or is_zarr(Path(parent)):
            found += [] if real in seen else [Path(parent)]
            folders[:], names = [], []
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found += [Path(parent, name) for name in sorted(names) if not name.startswith((".", "~$"))]
    return found


def _without_results(files: list[Path], ledger: Ledger) -> list[Path]:
    """Without the files of results that were saved among the data, unless there is nothing else."""
    folders = {folder for file in files for folder in file.parents[:4]}  # exported BIDS events lie that deep
    saved = {folder: _results_in(folder) for folder in folders}
    results = {file for own in saved.values() for file in own}
    if results.issuperset(files):
        return files
    for folder in sorted(folder for folder, own in saved.items() if own and not set(own).isdisjoint(files)):
        ledger.leave_out(folder / "run.json", "with their files, as saved results")
    return [file for file in files if file not in results]


def _results_in(folder: Path) -> list[Path]:
    try:
        run = json.loads((folder / "run.json").read_bytes())
        return [folder / name for name in ("run.json", *run["files"])] if "format_version" in run else []
    except (OSError, ValueError, KeyError, TypeError):
        return []


def _latest_revisions(files: list[Path], ledger: Ledger) -> list[Path]:
    """The IBL keeps a corrected table in a folder such as `#2025-03-03#`, beside the one that it replaces."""

    def original(path: Path) -> Path:
        return path.parent.parent / path.name if _REVISION.fullmatch(path.parent.name) else path

    latest = {original(path): path for path in sorted(files, key=lambda path: (path != original(path), path))}
    for path in (path for path in files if latest[original(path)] != path):
        ledger.leave_out(path, "as replaced by a later revision")
    return [path for path in files if latest[original(path)] == path]

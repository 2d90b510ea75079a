"""Results as a folder of open formats: written whole or not at all, and loaded without running anything."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from puzzlebox.core.record import Floats
from puzzlebox.data import Events, Trials, write_table
from puzzlebox.data.formats.sheets import FORMULA
from puzzlebox.errors import PuzzleboxError
from puzzlebox.progress import typed_command

FORMAT_VERSION = 1
_PACKAGES = ("puzzlebox", "jax", "numpy", "scipy", "pandas", "blackjax", "arviz-stats")


class FitTables:
    """What a fit and a loaded fit have in common."""

    if TYPE_CHECKING:

        @property
        def parameters(self) -> pd.DataFrame: ...
        @property
        def trials(self) -> pd.DataFrame: ...
        @property
        def group(self) -> pd.DataFrame | None: ...
        @property
        def draws(self) -> dict[str, Floats] | None: ...
        @property
        def model(self) -> str: ...
        @property
        def notes(self) -> tuple[str, ...]: ...

    @property
    def log_likelihood(self) -> float:
        """Summed over the units, at their estimates."""
        return float(self.parameters["log_likelihood"].sum())

    def files(self) -> dict[str, Any]:
        """What is saved, by file name."""
        files = {"parameters.csv": self.parameters, "trials.csv": self.trials}
        return files | {n: c for n, c in {"group.csv": self.group, "draws.npz": self.draws}.items() if c is not None}

    def to_arviz(self) -> Any:
        """The posterior draws in ArviZ's container. Needs the package `arviz`."""
        if self.draws is None:
            raise PuzzleboxError('Only a fit with method="bayes" has draws.')
        import arviz

        keys = self.parameters[[name for name in ("subject", "session") if name in self.parameters]].astype(str)
        labels = {
            "coords": {"unit": keys.agg(" ".join, axis=1).tolist()},
            "dims": {name: ["unit"] for name, draws in self.draws.items() if draws.ndim == 3},
        }
        if version("arviz").startswith("0."):
            return arviz.from_dict(posterior=self.draws, **labels)
        return arviz.from_dict({"posterior": self.draws}, **labels)

    def __repr__(self) -> str:
        tables = [repr(table) for table in (self.group, self.parameters) if table is not None]
        return "\n".join([self.model, *self.notes, *tables])

    def _repr_html_(self) -> str:
        return as_html([self.model, *self.notes], self.group, self.parameters)


def as_html(sentences: Iterable[str], *tables: pd.DataFrame | None) -> str:
    """Sentences and tables, for a notebook."""
    from html import escape

    shown = (table.to_html(index=False, max_rows=30) for table in tables if table is not None)
    return "".join([*(f"<p>{escape(sentence)}</p>" for sentence in sentences), *shown])


def run_record(
    command: str, data: Any, options: Mapping[str, Any], notes: Iterable[str], **more: Any
) -> dict[str, Any]:
    """What `run.json` says of any result."""
    record = {"format_version": FORMAT_VERSION, "command": command, **more, "seed": options.get("seed")}
    record |= {"options": {name: value for name, value in options.items() if value is not None}, "notes": list(notes)}
    if typed_command.get():
        record["invocation"] = typed_command.get()
    if data is not None:
        record["input"] = {"hash": hash_of(data), "summary": data.summary().splitlines()}
    record["versions"] = {package: version(package) for package in _PACKAGES}
    return json.loads(json.dumps(record, default=_plain))


def hash_of(data: Trials | Events) -> str:
    """Of everything that was read, since a covariate or a recording can change a result as much as a choice can."""
    cells = pd.util.hash_pandas_object(data.table, index=False).to_numpy()
    return hashlib.sha256(f"{data.fingerprint()}{list(data.table)}".encode() + cells.tobytes()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return "a DataFrame" if isinstance(value, pd.DataFrame) else getattr(value, "name", None) or str(value)


def require_room(folder: str | Path, overwrite: bool, input_hash: str | None = None) -> None:
    """Refuse a folder that holds an earlier result, unless the same command is being repeated on the same data."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise PuzzleboxError(f"{folder} is a file, and the results need a folder.")
    if overwrite or not (folder / "run.json").exists():
        return
    run, written = _read_run(folder / "run.json"), (folder / "run.json").stat().st_mtime
    repeated = run.get("invocation", "") == typed_command.get() and run.get("input", {}).get("hash") == input_hash
    if not repeated or any((folder / name).stat().st_mtime > written for name in _listed_files(folder)):
        raise PuzzleboxError(f"{folder} holds an earlier result. Choose another folder, or add --overwrite.")


def save_folder(folder: str | Path, files: Mapping[str, Any], run: Mapping[str, Any], overwrite: bool) -> None:
    """Write tables, text, figures and arrays, with `run.json`.

    `overwrite` replaces an earlier result, but never a file that no result of ours lists. All is written aside first.
    The earlier files then move to `.earlier`, where `load` finds them until the new `run.json` is in place.
    """
    folder = Path(folder)
    staging, earlier = folder / f".{uuid.uuid4().hex}.partial", folder / ".earlier"
    _undo_interrupted(folder)
    require_room(folder, overwrite, run.get("input", {}).get("hash"))
    ours = _listed_files(folder)
    if others := [name for name in (*files, "run.json") if (folder / name).exists() and name not in ours]:
        raise PuzzleboxError(f"{folder / others[0]} is not from an earlier result, so it stays. Choose another folder.")
    try:
        staging.mkdir(parents=True)
        kinds = {name: _column_kinds(table) for name, table in files.items() if isinstance(table, pd.DataFrame)}
        for name, content in files.items():
            _write(content, staging / name)
        _write(json.dumps({**run, "files": {name: kinds.get(name) for name in files}}, indent=2), staging / "run.json")
        earlier.mkdir()
        for name in ours:  # run.json is the first to go and the last to come
            (folder / name).replace(earlier / name)
        for name in (*files, "run.json"):
            (staging / name).replace(folder / name)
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
        for file in sorted(earlier.iterdir(), key=lambda file: file.name == "run.json"):
            file.replace(folder / file.name)
    shutil.rmtree(earlier)


def _listed_files(folder: Path) -> list[str]:
    try:
        names = ["run.json", *_read_run(folder / "run.json")["files"]]
    except PuzzleboxError:
        return []
    return [name for name in names if Path(name).name == name and (folder / name).is_file()]


def _write(content: Any, path: Path) -> None:
    if isinstance(content, pd.DataFrame):
        write_table(content, path)
    elif isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    elif isinstance(content, dict):
        np.savez(path, names=np.array(list(content)), **{f"array_{i}": a for i, a in enumerate(content.values())})
    else:
        content.savefig(path)


def _column_kinds(table: pd.DataFrame) -> dict[str, str]:
    """So that subject 007 comes back as text, and a whole number of seconds as a float."""
    kinds = {"b": "boolean", "i": "Int64", "u": "Int64", "f": "float64"}
    dtypes = (getattr(getattr(dtype, "categories", None), "dtype", dtype) for dtype in table.dtypes)
    return {str(name): kinds.get(dtype.kind, "str") for name, dtype in zip(table.columns, dtypes, strict=True)}


def _read_run(path: Path) -> dict[str, Any]:
    try:
        run = json.loads(path.read_text(encoding="utf-8"))
        stored_version, _ = int(run["format_version"]), dict(run["files"])
    except (OSError, ValueError, KeyError, TypeError):
        raise PuzzleboxError(f"{path.parent} holds no result of puzzlebox: it has no readable run.json.") from None
    if stored_version > FORMAT_VERSION:
        raise PuzzleboxError(f"{path.parent} has format {stored_version}, which needs a newer puzzlebox.")
    return run


@dataclass(frozen=True, eq=False, repr=False)
class SavedFit(FitTables):
    """A fit from a folder: its tables, its draws and how it was made. `pb.replay` runs the model again."""

    run: dict[str, Any]
    contents: dict[str, Any]

    @property
    def parameters(self) -> pd.DataFrame:
        return self.contents["parameters.csv"]

    @property
    def trials(self) -> pd.DataFrame:
        return self.contents["trials.csv"]

    @property
    def group(self) -> pd.DataFrame | None:
        return self.contents.get("group.csv")

    @property
    def draws(self) -> dict[str, Floats] | None:
        return self.contents.get("draws.npz")

    @property
    def model(self) -> str:
        return self.run["model"]

    @cached_property
    def notes(self) -> tuple[str, ...]:
        return tuple(self.run["notes"])


def load(folder: str | Path) -> SavedFit:
    """Open what `fit` or `analyze` saved."""
    places = [Path(folder)]
    if not (places[0] / "run.json").exists() and (places[0] / ".earlier/run.json").exists():
        places.insert(0, places[0] / ".earlier")
    run, contents = _read_run(places[0] / "run.json"), {}
    if not {"parameters.csv", "trials.csv"} <= set(run["files"]):
        raise PuzzleboxError(f"{folder} holds no fit. Its tables are plain CSV files: {', '.join(run['files'])}.")
    for name in {"parameters.csv", "trials.csv", "group.csv", "draws.npz"} & set(run["files"]):
        path = next((place / name for place in places if (place / name).exists()), places[-1] / name)
        try:
            contents[name] = _read_draws(path) if name == "draws.npz" else _read_table(path, run["files"][name])
        except Exception as error:
            raise PuzzleboxError(f"Cannot load {path}: {error}") from error
    return SavedFit(run, contents)


def _read_draws(path: Path) -> dict[str, Floats]:
    with np.load(path, allow_pickle=False) as stored:
        return {str(name): stored[f"array_{index}"] for index, name in enumerate(stored["names"])}


def _read_table(path: Path, kinds: dict[str, str]) -> pd.DataFrame:
    table = pd.read_csv(
        path,
        names=list(kinds),
        header=0,
        dtype=kinds,
        keep_default_na=False,
        na_values={name: [""] if kind == "str" else ["", "nan"] for name, kind in kinds.items()},
    )
    for name, kind in kinds.items():
        column = table[name]
        if kind == "str":  # take off the apostrophe that kept a spreadsheet from running the text
            table[name] = column.str.replace(rf"^'({FORMULA})", r"\1", regex=True)
        elif kind != "float64" and not column.hasnans:
            table[name] = column.astype(column.dtype.numpy_dtype)
    return table

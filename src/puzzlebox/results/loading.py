"""`load`: a saved result, opened without running anything from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.data.formats.sheets import FORMULA
from puzzlebox.errors import PuzzleboxError
from puzzlebox.results.fit_tables import Draws, FitTables, unit_labels
from puzzlebox.results.notes import Note
from puzzlebox.results.provenance import Json
from puzzlebox.results.result import Result
from puzzlebox.results.storage import Content, read_run


@dataclass(frozen=True, eq=False, repr=False)
class Saved(Result):
    """A result from a folder. It has the tables and plain values of the original, under the same names."""

    stored: Json
    contents: Mapping[str, Content]

    @cached_property
    def run(self) -> Json:
        return self.stored

    @property
    def verdict(self) -> str:
        return self.stored.get("verdict", "")

    def files(self) -> dict[str, Content]:
        return dict(self.contents)

    @cached_property
    def _attributes(self) -> dict[str, object]:
        by_stem = {Path(name).stem: content for name, content in self.contents.items()}
        named = {name: self.contents.get(file) for name, file in self.stored.get("attributes", {}).items()}
        tables = {Path(name).stem: each for name, each in self.contents.items() if isinstance(each, pd.DataFrame)}
        first = next(iter(tables.values()), None)
        if self.stored["command"] == "export":  # its one table was saved as a file for each session
            first = pd.concat(tables, names=["file"]).reset_index("file").reset_index(drop=True)
        return {"table": first, "tables": tables, **self.stored, **by_stem, **named}

    def _tables(self) -> list[pd.DataFrame]:
        shown = (self._attributes.get(name) for name in self.stored.get("shown", self.shown))
        return [table for table in shown if isinstance(table, pd.DataFrame)]

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and "stored" in vars(self) and name in self._attributes:
            return self._attributes[name]
        raise AttributeError(f"This saved result has no {name!r}.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._attributes]


class SavedFit(Saved, FitTables):
    """A fit from a folder: its tables, its draws and how it was made. `pb.replay` runs the model again."""

    shown = ("group", "parameters")

    @cached_property
    def _attributes(self) -> dict[str, object]:
        # Format 1 has its units only as the order of the rows.
        return {
            "group": None,
            "draws": None,
            "units": unit_labels(self.contents["parameters.csv"]),
        } | super()._attributes


def load(folder: str | Path) -> Saved:
    """Open what a result's `save`, or a command's `-o`, wrote. Columns may be added or moved, and rows sorted."""
    places = [Path(folder)]
    if not (places[0] / "run.json").exists() and (places[0] / ".earlier/run.json").exists():
        places.insert(0, places[0] / ".earlier")
    run, contents = read_run(places[0] / "run.json"), {}
    for name in (name for name in run["files"] if Path(name).name == name):
        path = next((place / name for place in places if (place / name).exists()), places[-1] / name)
        try:
            if path.suffix == ".npz":
                contents[name] = _read_draws(path)
            elif run["files"][name] is not None:
                contents[name] = _read_table(path, run)
            elif path.exists():  # a report or a figure may have been moved away
                contents[name] = path.read_bytes() if path.suffix == ".mat" else path.read_text(encoding="utf-8")
        except Exception as error:
            raise PuzzleboxError(f"Cannot load {path}: {error}") from error
    labels = run.get("note_labels") or [()] * len(run["notes"])
    notes = tuple(Note(text, *label) for text, label in zip(run["notes"], labels, strict=True))
    if is_fit := {"parameters.csv", "trials.csv"} <= contents.keys():
        _require_whole_fit(Path(folder), run, contents)
    return (SavedFit if is_fit else Saved)(
        run, contents, options=run["options"], notes=notes, models=run.get("models", {})
    )


def _read_draws(path: Path) -> Draws:
    with np.load(path, allow_pickle=False) as stored:
        return {str(name): stored[f"array_{index}"] for index, name in enumerate(stored["names"])}


def _read_table(path: Path, run: Json) -> pd.DataFrame:
    kinds, size = run["files"][path.name], run.get("sizes", {}).get(path.name, {})
    separator = "\t" if path.suffix == ".tsv" else ","
    header = pd.read_csv(path, sep=separator, header=None, nrows=1, dtype="str", keep_default_na=False).iloc[0]
    names = _unescaped(header).tolist()
    if missing := [name for name in kinds if name not in names]:
        raise ValueError(f"it has lost the column {missing[0]!r}")
    empty = {name: [""] if kinds.get(name) == "str" else ["", "nan", "n/a"] for name in names}
    options: Json = {"dtype": kinds, "keep_default_na": False, "na_values": empty}
    table = pd.read_csv(path, sep=separator, names=names, header=0, index_col=False, **options)
    with path.open("rb") as file:
        length = file.seek(-1, 2) + 1
        ends_in_a_row = file.read() != b"\n" and length < size.get("bytes", np.inf) - 1
    if ends_in_a_row or len(table) != size.get("rows", len(table)):
        had = f", and had {size['rows']:,} rows when it was saved" if size else ""
        raise ValueError(f"it {'stops within' if ends_in_a_row else 'ends at'} row {len(table):,}{had}")
    for name, kind in kinds.items():
        if kind == "str":
            table[name] = _unescaped(table[name])
        elif kind != "float64" and not table[name].hasnans:
            table[name] = table[name].astype(table[name].dtype.numpy_dtype)
    return table.set_index(index) if (index := run.get("indexes", {}).get(path.name)) else table


def _unescaped(text: pd.Series) -> pd.Series:
    """Without the apostrophe that kept a spreadsheet from running the text."""
    return text.str.replace(rf"^'({FORMULA})", r"\1", regex=True)


def _require_whole_fit(folder: Path, run: Json, tables: Mapping[str, pd.DataFrame]) -> None:
    """Hold a fit's tables against each other, which finds lost rows in format 1 too."""
    units, trials, group = tables["parameters.csv"], tables["trials.csv"], tables.get("group.csv")
    keys = [] if run["options"].get("by") == "all" else [name for name in ("subject", "session") if name in units]
    agree = not keys or {*map(tuple, unit_labels(units))} == {*map(tuple, unit_labels(trials[keys].drop_duplicates()))}
    total = units["log_likelihood"].sum(skipna=False)
    agree &= not abs(trials["log_likelihood"].sum() - total) > 1e-4 + 1e-7 * abs(total)
    own = {name for name in run["parameters"] if name.partition(":")[0] not in run["parameters"] or ":" not in name}
    if not agree or (group is not None and set(group.query("term == 'sd'")["parameter"]) != own):
        raise PuzzleboxError(f"Cannot load {folder}: its tables no longer agree. One has lost rows, or was edited.")

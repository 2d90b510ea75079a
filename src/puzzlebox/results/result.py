"""What every result is. Each prints, shows in a notebook, saves and loads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import ClassVar

import pandas as pd

from puzzlebox.results.notes import Note
from puzzlebox.results.provenance import Json, run_record
from puzzlebox.results.storage import Content, save_folder

_MOST_ROWS_SHOWN = 60


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """Tables, a `verdict` in plain words, and `notes`. Indexing a result indexes its first table."""

    command: ClassVar[str]  # the function that makes it
    file_names: ClassVar[Mapping[str, str]] = {}  # for each attribute that is saved
    shown: ClassVar[tuple[str, ...]] = ("table",)  # the tables that are printed
    stated: ClassVar[tuple[str, ...]] = ()  # plain values that are kept in `run.json`

    data: object = None  # as it was read
    options: Mapping[str, object] = field(default_factory=dict)  # what was asked for
    notes: tuple[Note, ...] = ()
    models: Mapping[str, Json] = field(default_factory=dict)  # by name, what each is made of

    @property
    def verdict(self) -> str:
        """What was found, in plain words."""
        return ""

    @property
    def sources(self) -> tuple[Path, ...]:
        """The files that were read, which saving never replaces."""
        return getattr(self.data, "sources", ())

    @cached_property
    def run(self) -> Json:
        """How it was made: what `run.json` holds."""
        details = {name: getattr(self, name) for name in self.stated} | {"verdict": self.verdict, "models": self.models}
        details |= {"notes": self.notes, "note_labels": [(note.kind, note.topic) for note in self.notes]}
        return run_record(
            self.command, self.data, self.options, details | {"attributes": self.file_names, "shown": self.shown}
        )

    def files(self) -> dict[str, Content]:
        """What is saved, by file name."""
        contents = {file: getattr(self, name) for name, file in self.file_names.items()}
        return {file: content for file, content in contents.items() if content is not None}

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write its tables and `run.json`, for `pb.load`."""
        save_folder(folder, self.files(), self.run, overwrite, self.sources)

    def sentences(self) -> list[str]:
        """The verdict and the notes."""
        return [sentence for sentence in (self.verdict, *self.notes) if sentence]

    def _tables(self) -> list[pd.DataFrame]:
        return [table for name in self.shown if (table := getattr(self, name)) is not None]

    def __getitem__(self, column: str | list[str]) -> pd.Series | pd.DataFrame:
        return self._tables()[0][column]

    def __repr__(self) -> str:
        tables = (table.to_string(index=False, max_rows=_MOST_ROWS_SHOWN) for table in self._tables())
        return "\n\n".join([*tables, "\n".join(self.sentences())]).strip("\n")

    def _repr_html_(self) -> str:
        tables = (table.to_html(index=False, max_rows=_MOST_ROWS_SHOWN) for table in self._tables())
        return "".join([*(f"<p>{escape(sentence)}</p>" for sentence in self.sentences()), *tables])

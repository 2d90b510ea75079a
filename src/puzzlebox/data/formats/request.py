"""What an adapter is told about a file, and the plumbing that all adapters share."""

import importlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from puzzlebox.data.asking import Ledger
from puzzlebox.data.cells import listed, name_key
from puzzlebox.data.vocabulary import KNOWN_NAMES
from puzzlebox.errors import DataError

# Left to choose among all code pages, the library takes a few Western accents for Baltic or Cyrillic letters.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


@dataclass(frozen=True)
class Request:
    """What the user has said that bears on finding a file's table."""

    expected: Collection[str] = ()  # names of columns
    header: tuple[str, ...] | None = None  # names for a table without any; empty to have them numbered
    tables: tuple[str, ...] = ()  # names or patterns of sheets and variables
    events: bool = False  # whether timed events are wanted, where a file has trials too
    ledger: Ledger = field(default_factory=Ledger)

    @cached_property
    def known(self) -> frozenset[str]:
        """The column names that mark a table of data."""
        return KNOWN_NAMES | {name_key(name) for name in self.expected} - {""}

    def selected(self, path: Path, names: Iterable[str]) -> list[str]:
        """Those of a file's tables that the user has named, of which there must be some."""
        names = list(names)
        wanted = [name.casefold() for name in self.tables]
        found = [name for name in names if any(name.casefold() == w or fnmatchcase(name.casefold(), w) for w in wanted)]
        if not found:
            raise DataError(f"{path} has no table {listed(self.tables)}. It has: {listed(names, 40)}.")
        return found

    def pass_over(self, path: Path, name: str, kind: str = "") -> None:
        """Record a table that is not read. A rig's files all have the same ones, so only some `kind` names the file."""
        self.ledger.leave_out(f"{name} in {path.name}" if kind else name, f"as {kind or 'other tables'} (see --table)")


def read_text(path: Path) -> str:
    """A text file, perhaps compressed. What is valid as UTF-8 is UTF-8, however odd its letters."""
    from charset_normalizer import from_bytes

    with pa.input_stream(path) as stream:
        readings = from_bytes(stream.read(), cp_isolation=_ENCODINGS, preemptive_behaviour=False, threshold=1.0)
    text = str(min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default="\0"))
    return text.lstrip("\ufeff")


def opening(path: Path) -> bytes:
    """The first of a file, enough to tell which program wrote it."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(2048).replace(b"\0", b"")  # UTF-16 has a zero in every letter


def library(module: str, extra: str, path: Path) -> Any:
    """A library that only some users install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DataError(f"Reading {path} needs the {extra} extra: pip install 'puzzlebox[{extra}]'") from error

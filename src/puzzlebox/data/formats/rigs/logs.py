"""What the adapters for rigs have in common."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from puzzlebox.data.cells import ROW, name_key
from puzzlebox.data.formats.request import read_text
from puzzlebox.data.vocabulary import EVENT_ROLES
from puzzlebox.errors import DataError

Lines = Iterable[tuple[int, str]]


def numbered_lines(path: Path) -> Lines:
    """The lines of a log that are not blank."""
    lines = read_text(path).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def as_lines(table: pd.DataFrame, header: Sequence[str], optional: Sequence[str] = ()) -> Lines | None:
    """The lines of a log that was saved again as a spreadsheet or CSV, if the table has its columns."""
    names = {name_key(name): name for name in table.columns}
    if not names.keys() >= set(map(name_key, header)):
        return None
    header = [name for name in (*optional, *header) if name_key(name) in names]
    cells = table[[names[name_key(name)] for name in header]].astype("str").fillna("").to_numpy().tolist()
    return [(0, "\t".join(header)), *zip(table[ROW], ("\t".join(map(str.strip, row)) for row in cells), strict=True)]


def garbled(path: Path, number: int, line: str, rig: str) -> DataError:
    """The error for a line that the rig would not have written."""
    return DataError(f"{path}, line {number}: cannot read {line[:80]!r} as {rig} writes it. Is the log cut short?")


def event_table(
    path: Path, rig: str, events: list[tuple[int, float, str]], facts: Mapping[str, Any], variables: Any = None
) -> pd.DataFrame:
    """From each event's line, time in seconds and name; facts about the session; and variables by position."""
    if not events:
        raise DataError(f"{path} is a {rig} log without any event.")
    table = pd.DataFrame(events, columns=[ROW, "time", "event"])
    table = table.assign(**{name: value for name, value in facts.items() if value})
    if variables is not None:
        table = table.join(variables.rename(columns=lambda name: name + "_original" * (name_key(name) in EVENT_ROLES)))
    table.attrs["rig"] = rig
    return table

"""The text log that E-Prime writes beside each `.edat` file."""

from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from puzzlebox.data.cells import ROW
from puzzlebox.data.formats.request import Request
from puzzlebox.data.formats.rigs.logs import Lines, garbled
from puzzlebox.data.formats.sheets import column_names
from puzzlebox.errors import DataError

SIGNATURE = rb"\A\W*\*\*\* Header Start \*\*\*"


@dataclass
class _Frame:
    """One run of a procedure. It is logged when it ends, and so after the frames inside it."""

    line: int
    level: int
    values: dict[str, str] = field(default_factory=dict)
    parent: "_Frame | None" = None
    has_children: bool = False

    @property
    def inherited(self) -> dict[str, str]:
        """The session's own frame is left out: its screens belong to no trial."""
        return (self.parent.inherited if self.parent and self.parent.level > 1 else {}) | self.values


def read_eprime(path: Path, log: Lines, request: Request) -> pd.DataFrame:
    """A row for each innermost frame, or each of a level, with the attributes of all that is around it."""
    header, frames = _parse(path, log)
    waiting: list[_Frame] = []
    for frame in frames:
        while waiting and waiting[-1].level > frame.level:
            waiting.pop().parent, frame.has_children = frame, True
        waiting.append(frame)
    if request.tables:
        levels = request.selected(path, sorted({f"level {frame.level}" for frame in frames}))
        rows = [frame for frame in frames if f"level {frame.level}" in levels]
    else:
        rows = [frame for frame in frames if frame.level > 1 and not frame.has_children]
    if not rows:
        raise DataError(f"{path} is an E-Prime log without any trial.")
    request.ledger.rows["E-Prime frames of other levels"] += len(frames) - len(rows)
    table = pd.DataFrame([header | frame.inherited for frame in rows], dtype="str").replace("", None)
    table = table.drop(columns=["VersionPersist", "LevelName"], errors="ignore")
    table.columns = column_names(table.columns)
    return pd.concat([table, pd.Series([frame.line for frame in rows], name=ROW)], axis=1)


def _parse(path: Path, log: Lines) -> tuple[dict[str, str], list[_Frame]]:
    header: dict[str, str] = {}
    frames: list[_Frame] = []
    values: dict[str, str] | None = None  # those of the frame that is open
    level = None
    for number, raw in log:
        line = raw.strip()
        key, colon, value = (part.strip() for part in line.partition(":"))
        if line in ("*** Header End ***", "*** LogFrame End ***") and values is not None:
            values = None
        elif line == "*** Header Start ***" and not header:
            values = header
        elif line == "*** LogFrame Start ***" and values is None and level is not None:
            frames.append(_Frame(number, level))
            values, level = frames[-1].values, None
        elif values is None and key == "Level" and value.isdecimal() and len(value) < 3:
            level = int(value)
        elif values is None or line.startswith("*** ") or not (colon or values):
            raise garbled(path, number, line, "E-Prime")
        elif colon:
            values[key] = value
        else:  # text of several lines
            values[next(reversed(values))] += f" {line}"
    if values is not None:
        raise DataError(f"{path} stops inside a frame; it is truncated. Remove that frame to read the rest.")
    return header, frames

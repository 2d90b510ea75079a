"""Parse the text of MED-PC files into headers and variables, without knowing what they mean."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from puzzlebox.errors import DataError

HEADER = ("Start Date", "End Date", "Subject", "Experiment", "Group", "Box", "Start Time", "End Time", "MSN")
END_OF_ARRAY = -987.987

_NUMBER = r"-?[0-9]{1,15}(?:\.[0-9]{1,8})?"
_ROW = re.compile(rf"([0-9]{{1,9}}):((?:[ \t]+{_NUMBER})+)")
_VARIABLE = re.compile(rf"([A-Z]):[ \t]*({_NUMBER})?")
_CUT_LINE = "the file stops in the middle of a line; it is truncated."

Line = tuple[int, str]


@dataclass(frozen=True, eq=False)
class Variable:
    """An array, or a scalar as an array of one value."""

    values: NDArray[np.float64]
    decimals: int
    is_array: bool
    first_line: int
    row_starts: NDArray[np.int64]  # index of each row's first value
    row_lines: NDArray[np.int64]

    def line_of(self, index: int) -> int:
        """The line of the file that holds this value."""
        row = np.searchsorted(self.row_starts, index, side="right") - 1
        return int(self.row_lines[row]) if row >= 0 else self.first_line

    @property
    def ends_on_short_row(self) -> bool:
        """A short last row shows that the array was written to its end."""
        return len(self.row_starts) > 1 and len(self.values) - self.row_starts[-1] < self.row_starts[1]


@dataclass(frozen=True, eq=False)
class Log:
    """One session of one box."""

    path: Path
    first_line: int
    last_line: int
    header: dict[str, str]
    start: datetime
    duration: float  # seconds, by the header's clock
    variables: dict[str, Variable]
    ends_file: bool
    ends_line: bool  # false if the file stops without a line break

    def error(self, problem: str, line: int | None = None) -> DataError:
        """An error that names the file and the line (by default, where the session begins)."""
        return _error(self.path, line or self.first_line, problem)


def is_medpc(path: str | Path) -> bool:
    """Whether the file begins like a MED-PC log. Such files often have no extension."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        opening = file.read(2048).replace(b"\0", b"")  # UTF-16, as Notepad may save it, has a zero in every letter
    keys = set(re.findall(rb"(?:\A\W*|[\r\n])(File|Start Date|Box|MSN):", opening))
    return len(keys) > 1  # a table may have one such line above its columns, and a garbled log may have lost one


def parse_logs(path: Path) -> list[Log]:
    """Every session in a file. A truncated or garbled file is an error that names the line."""
    from charset_normalizer import from_path

    text = str(from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best() or "")
    if not text:
        raise _error(path, 1, "the file is empty, or damaged so that it is no longer text.")
    sessions: list[list[Line]] = []
    for number, raw in enumerate(re.split(r"\r{0,2}\n|\r", text), start=1):
        line = raw.strip(" \t\x1a\ufeff")
        if not line or line.startswith(("\\", "File:")):
            continue
        if line.startswith("Start Date:") or not sessions:
            sessions.append([])
        sessions[-1].append((number, line))
    if not sessions:
        raise _error(path, 1, "the file holds no session; it may be truncated.")
    if text.endswith(" "):
        raise _error(path, number, _CUT_LINE)
    ends_line = text.rstrip("\t\x1a").endswith(("\n", "\r"))
    return [_log(path, lines, lines is sessions[-1], ends_line or lines is not sessions[-1]) for lines in sessions]


def _error(path: Path, line: int, problem: str) -> DataError:
    return DataError(f"{path}, line {line}: {problem}")


def _log(path: Path, lines: list[Line], ends_file: bool, ends_line: bool) -> Log:
    last_line, last_text = lines[-1]
    if len(lines) <= len(HEADER):
        raise _error(path, last_line, "the session stops before its first variable; the log is truncated or garbled.")
    for key, (number, line) in zip(HEADER, lines, strict=False):
        if not line.startswith(f"{key}:"):
            raise _error(path, number, f"expected '{key}:' but found {line[:60]!r}; the header is garbled.")
    fields = {key: (number, line[len(key) + 1 :].strip()) for key, (number, line) in zip(HEADER, lines, strict=False)}
    start, end = (_moment(path, fields[f"{which} Date"], fields[f"{which} Time"]) for which in ("Start", "End"))

    variables: dict[str, Variable] = {}
    for name, variable in _variables(path, lines[len(HEADER) :]):
        if name in variables:
            raise _error(path, variable.first_line, f"variable {name} appears twice in a session; the log is garbled.")
        variables[name] = variable
    last_decimals = len(last_text.split()[-1].partition(".")[2])
    usual_decimals = variable.decimals if len(variable.values) > 1 else min(v.decimals for v in variables.values())
    if not ends_line and (last_decimals < max(usual_decimals, 1) or last_text.endswith(":")):
        raise _error(path, last_line, _CUT_LINE)
    header = {key: value for key, (_, value) in fields.items()}
    duration = (end - start).total_seconds()
    return Log(path, lines[0][0], last_line, header, start, duration, variables, ends_file, ends_line)


def _moment(path: Path, date: Line, time: Line) -> datetime:
    year = "%Y" if len(date[1].rpartition("/")[2]) == 4 else "%y"
    parts = []
    for (number, text), pattern, form in ((date, f"%m/%d/{year}", "MM/DD/YY"), (time, "%H:%M:%S", "HH:MM:SS")):
        try:
            parts.append(datetime.strptime(text, pattern))
        except ValueError:
            raise _error(path, number, f"expected {form} but found {text[:60]!r}.") from None
    return datetime.combine(parts[0].date(), parts[1].time())


def _variables(path: Path, lines: list[Line]) -> Iterator[tuple[str, Variable]]:
    openings = [index for index, (_, line) in enumerate(lines) if index == 0 or not line[0].isdigit()]
    for first, stop in zip(openings, [*openings[1:], len(lines)], strict=True):
        number, line = lines[first]
        opening = _VARIABLE.fullmatch(line)
        if not opening:
            raise _unreadable(path, number, line)
        name, scalar = opening.groups()
        rows = [(number, f"0: {scalar}")] if scalar else []
        if scalar and stop > first + 1:
            raise _error(path, lines[first + 1][0], "this row belongs to no array; the log is garbled.")
        yield name, _variable(path, name, number, rows or lines[first + 1 : stop], is_array=not scalar)


def _variable(path: Path, name: str, first_line: int, rows: list[Line], is_array: bool) -> Variable:
    texts: list[str] = []
    row_starts = []
    for number, line in rows:
        row = _ROW.fullmatch(line)
        if not row:
            raise _unreadable(path, number, line)
        if int(row[1]) != len(texts):
            problem = f"this row of array {name} is numbered {row[1]}, but {len(texts)} values come before it"
            raise _error(path, number, f"{problem}; values are missing or repeated on this line or the one above.")
        row_starts.append(len(texts))
        texts += row[2].split()
    values = np.array(texts, dtype=float)
    markers = np.flatnonzero(values == END_OF_ARRAY)
    values = values[: markers[0]] if len(markers) else values
    points = np.strings.find(kept := np.array(texts[: len(values)], dtype=str), ".")
    decimals = int(np.max(np.strings.str_len(kept) - points - 1, where=points >= 0, initial=0))
    return Variable(values, decimals, is_array, first_line, np.array(row_starts), np.array([row[0] for row in rows]))


def _unreadable(path: Path, number: int, line: str) -> DataError:
    return _error(path, number, f"cannot read {line[:80]!r} as a variable or a row; the log is truncated or garbled.")

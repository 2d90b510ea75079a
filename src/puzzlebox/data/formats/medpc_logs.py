"""Parse the text of MED-PC files into headers and variables, without knowing what they mean."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from puzzlebox.data.clocks import DAY
from puzzlebox.data.formats.request import opening, read_text
from puzzlebox.errors import DataError

HEADER = ("Start Date", "End Date", "Subject", "Experiment", "Group", "Box", "Start Time", "End Time", "MSN")
END_OF_ARRAY = -987.987

_NUMBER = r"-?[0-9]{1,15}(?:\.[0-9]{1,8})?"
_ROW = re.compile(rf"([0-9]{{1,9}}):((?:[ \t]+{_NUMBER})+)")
_VARIABLE = re.compile(rf"([A-Z]):[ \t]*({_NUMBER})?")
_FIELD = re.compile(rf"({'|'.join(HEADER)}):(.*)")
_CONDENSED = re.compile(r"(BOX|SUBJECT|EXPERIMENT|GROUP|MSN|START|END):")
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
    duration: float  # seconds, by the header's clock; NaN if it does not say when the session ended
    variables: dict[str, Variable]
    ends_file: bool
    ends_line: bool  # false if the file stops without a line break

    def error(self, problem: str, line: int | None = None) -> DataError:
        """An error that names the file and the line (by default, where the session begins)."""
        return _error(self.path, line or self.first_line, problem)

    def variable(self, name: str) -> Variable:
        """The variable that a mapping names."""
        if name not in self.variables:
            arrays = ", ".join(name for name, variable in self.variables.items() if variable.is_array) or "none"
            raise self.error(
                f"the session has no variable {name} (its arrays: {arrays}). Either the log is truncated, or the "
                f"program {self.header['MSN']!r} needs another mapping.",
                self.last_line,
            )
        return self.variables[name]


def is_medpc(path: str | Path) -> bool:
    """Whether the file begins like a MED-PC log. Such files often have no extension."""
    text = opening(Path(path))
    keys = set(re.findall(rb"(?:\A\W*|[\r\n])(File|Start Date|Box|MSN):", text))
    # A table may have one such line above its columns, and a garbled log may have lost one.
    return len(keys) > 1 or bool(re.search(rb"(?m)^\W*BOX:.*SUBJECT:", text))


def parse_logs(path: Path) -> list[Log]:
    """Every session in a file. A truncated or garbled file is an error that names the line."""
    if not (text := read_text(path)).strip("\0"):
        raise _error(path, 1, "the file is empty, or damaged so that it is no longer text.")
    sessions: list[list[Line]] = []
    for number, raw in enumerate(re.split(r"\r{0,2}\n|\r", text), start=1):
        line = raw.strip(" \t\x1a\ufeff")
        if not line or line.startswith(("\\", "File:")):
            continue
        if line.startswith(("Start Date:", "BOX:")) or not sessions:
            sessions.append([])
        sessions[-1] += [(number, field) for field in _spelled_out(line)]
    if not sessions:
        raise _error(path, 1, "the file holds no session; it may be truncated.")
    if text.endswith(" "):
        raise _error(path, number, _CUT_LINE)
    ends_line = text.rstrip("\t\x1a").endswith(("\n", "\r"))
    return [_log(path, lines, lines is sessions[-1], ends_line or lines is not sessions[-1]) for lines in sessions]


def _spelled_out(line: str) -> list[str]:
    """A line of the condensed header, such as `BOX: 1 SUBJECT: r1` or `START: date time`, as the full one has it."""
    if not _CONDENSED.match(line):
        return [line]
    _, *pieces = _CONDENSED.split(line)
    lines = []
    for key, value in zip(pieces[::2], pieces[1::2], strict=True):
        date, _, time = value.strip().partition(" ")
        if key in ("START", "END"):
            lines += [f"{key.title()} Date: {date}", f"{key.title()} Time: {time}"]
        else:
            lines.append(f"{key if key == 'MSN' else key.title()}: {value}")
    return lines


def _error(path: Path, line: int, problem: str) -> DataError:
    return DataError(f"{path}, line {line}: {problem}")


def _log(path: Path, lines: list[Line], ends_file: bool, ends_line: bool) -> Log:
    last_line, last_text = lines[-1]
    length = next((index for index, (_, line) in enumerate(lines) if not _FIELD.match(line)), len(lines))
    if length == len(lines):
        raise _error(path, last_line, "the session stops before its first variable; the log is truncated or garbled.")
    fields = {line.partition(":")[0]: (number, line.partition(":")[2].strip()) for number, line in lines[:length]}
    # Some set-ups write a short header, without the program's name. One that names it has every line.
    needed = HEADER if "MSN" in fields else ("Start Date", "Start Time")
    if missing := [key for key in needed if key not in fields]:
        number, line = lines[min(HEADER.index(missing[0]), length)]
        raise _error(path, number, f"expected '{missing[0]}:' but found {line[:60]!r}; the header is garbled.")
    start = _moment(path, fields["Start Date"], fields["Start Time"])
    duration = np.nan
    if "End Time" in fields:
        end = _moment(path, fields.get("End Date", fields["Start Date"]), fields["End Time"])
        duration = (end - start).total_seconds() % (np.inf if "End Date" in fields and end >= start else DAY)

    variables: dict[str, Variable] = {}
    for name, variable in _variables(path, lines[length:]):
        if name in variables:
            raise _error(path, variable.first_line, f"variable {name} appears twice in a session; the log is garbled.")
        variables[name] = variable
    last_decimals = len(last_text.split()[-1].partition(".")[2])
    usual_decimals = variable.decimals if len(variable.values) > 1 else min(v.decimals for v in variables.values())
    if not ends_line and (last_decimals < max(usual_decimals, 1) or last_text.endswith(":")):
        raise _error(path, last_line, _CUT_LINE)
    header = dict.fromkeys(HEADER, "") | {key: value for key, (_, value) in fields.items()}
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
        heading = _VARIABLE.fullmatch(line)
        if not heading:
            raise _unreadable(path, number, line)
        name, scalar = heading.groups()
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

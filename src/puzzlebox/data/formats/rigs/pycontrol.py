"""pyControl's logs: the `.txt` of version 1 and the `.tsv` of version 2."""

import ast
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from puzzlebox.data.cells import NUMBER, cell_text, name_key
from puzzlebox.data.formats.request import Request
from puzzlebox.data.formats.rigs.logs import Lines, event_table, garbled

SIGNATURE = rb"\A\W*(?:time\ttype\tsubtype\tcontent[\r\n]|I (?:Experiment name|Task name|Subject ID) *:)"
COLUMNS = ("time", "type", "subtype", "content")

Entry = tuple[int, float, str, str, str]  # line, seconds, and the type, subtype and content of version 2

_PAIR = re.compile(r"(?<![^\s,;])([^\s:=,;]+)\s?[:=]\s?([^\s,;]+)")


def read_pycontrol(path: Path, log: Lines, request: Request) -> pd.DataFrame:
    """States and events by name. A line that prints variables is the event `print <its first variable>`."""
    lines = list(log)
    events: list[tuple[int, float, str]] = []
    info, variables = {}, {}
    entries = _version_2(path, lines[1:]) if lines[0][1].startswith("time") else _version_1(path, lines)
    for number, time, kind, subtype, content in entries:
        if kind == "info":
            info[name_key(subtype)] = content.strip()
        elif kind in ("state", "event"):
            events.append((number, time, content.strip()))
        elif kind == "print" or (kind, subtype) == ("variable", "print"):
            if printed := _variables(content):
                variables[len(events)] = printed
            events.append((number, time, f"print {next(iter(printed), content.strip())}"))
        else:  # variables that are dumped at the end of a run must not pass for those of its last trial
            request.ledger.rows[
                "settings of variables" if kind == "variable" else "warnings and errors of the rig"
            ] += 1
    start = pd.to_datetime(info.get("starttime") or info.get("startdate"), errors="coerce")
    facts = {"subject": info.get("subjectid"), "session": None if pd.isna(start) else f"{start:%Y-%m-%dT%H:%M:%S}"}
    facts["task"] = info.get("taskname")
    return event_table(path, "pyControl", events, facts, pd.DataFrame([*variables.values()], [*variables], dtype="str"))


def _version_2(path: Path, lines: list[tuple[int, str]]) -> Iterator[Entry]:
    for number, line in lines:
        cells = line.split("\t", 3)
        unclosed = len(cells) == 4 and cells[1] == "variable" and not cells[3].rstrip('" \t').endswith("}")
        if len(cells) < 4 or unclosed or not re.fullmatch(NUMBER, cells[0]):
            raise garbled(path, number, line, "pyControl")
        yield number, float(cells[0]), cells[1], cells[2], cells[3]


def _version_1(path: Path, lines: list[tuple[int, str]]) -> Iterator[Entry]:
    names: dict[int, str] = {}
    failed = False
    for number, line in lines:
        kind, _, rest = line.partition(" ")
        time, _, content = rest.partition(" ")
        try:
            if kind == "I":
                yield number, 0, "info", rest.partition(":")[0], rest.partition(":")[2]
            elif kind in ("S", "E"):
                names |= {code: name for name, code in ast.literal_eval(rest).items()}
            elif kind == "D":
                yield number, int(time) / 1000, "event", "", names[int(content)]
            elif kind == "P":
                yield number, int(time) / 1000, "print", "", content
            elif kind == "V":
                yield number, 0, "variable", "", content
            elif failed := failed or kind == "!":  # a traceback goes on for several lines
                yield number, 0, "error", "", line
            else:
                raise KeyError(kind)
        except (KeyError, ValueError, SyntaxError, AttributeError, TypeError):
            raise garbled(path, number, line, "pyControl") from None


def _variables(text: str) -> dict[str, Any]:
    """From JSON, from pairs such as `C:1 O:0`, or from bare numbers, which become `value_1` and so on."""
    text = text.strip()
    if text.startswith('"{'):  # quoted by a spreadsheet
        text = text[1:-1].replace('""', '"')
    try:
        found = json.loads(text) if text.startswith("{") else None
    except ValueError:
        found, text = None, re.sub("[{}'\"]", "", text)
    if found is None and all(re.fullmatch(NUMBER, word) for word in text.replace(",", " ").split()):
        found = {f"value_{place}": word for place, word in enumerate(text.replace(",", " ").split(), 1)}
    return {name: cell_text(value) or None for name, value in (found or dict(_PAIR.findall(text))).items()}

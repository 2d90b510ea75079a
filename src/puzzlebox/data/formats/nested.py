"""Tables among the variables of MATLAB, R and NumPy: vectors of one length, wherever they are nested."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.data.asking import Question, ask
from puzzlebox.data.cells import listed, name_key, option
from puzzlebox.data.formats.request import Request
from puzzlebox.data.formats.sheets import from_frame, named
from puzzlebox.data.vocabulary import KNOWN_NAMES, names_of
from puzzlebox.errors import DataError

Address = tuple[str, ...]
Columns = dict[str, Any]  # vectors of one length, and facts that hold for every row

_TELLING = names_of("choice", "reward", "choice1", "event")
_OF_A_ROW = KNOWN_NAMES - names_of("subject", "session") | {"t"}


@dataclass(frozen=True)
class _Candidate:
    """What may be the table, in one sheet or in one for each record."""

    name: str
    sheets: dict[str, Columns]
    claim: int  # how many of its vectors are named like a choice or a reward, or as the user expects
    cells: int


def tables_in(path: Path, variables: Mapping[str, Any], request: Request) -> dict[str, pd.DataFrame]:
    """The table that the user has named, or else the only one with choices and rewards, or else the largest."""
    telling = _TELLING | {name_key(name) for name in request.expected}
    found: dict[str, _Candidate] = {}
    for candidate in sorted(_candidates(dict(leaves(variables)), telling), key=_strength, reverse=True):
        found[candidate.name if candidate.name not in found else f"{candidate.name} ({len(found) + 1})"] = candidate
    if not found:
        raise DataError(f"{path} holds no table, and no vectors that could make one.")
    claim = next(iter(found.values())).claim
    chosen = [name for name, candidate in found.items() if candidate.claim == claim][: None if claim else 1]
    if request.tables:
        chosen = request.selected(path, found)
    elif len(chosen) > 1:
        answers = {option("table", name): _size(found[name]) for name in chosen[:12]}
        ask(Question(f"{path} holds several tables. Which has the trials? A pattern with * takes several.", answers))
    for name in (name for name in found if name not in chosen):
        request.pass_over(path, name)
    return {
        f"{name} {sheet}".strip(): _frame(path, columns, request)
        for name in chosen
        for sheet, columns in found[name].sheets.items()
    }


def leaves(node: Any, address: Address = ()) -> Iterator[tuple[Address, Any]]:
    """Everything that is not itself a struct. An array of structs gives a list for each field."""
    if isinstance(node, list) and any(isinstance(record, Mapping) for record in node):
        records = [record if isinstance(record, Mapping) else {} for record in node]
        node = {key: [record.get(key) for record in records] for key in {k: 0 for record in records for k in record}}
    if isinstance(node, Mapping):
        for key, value in node.items():
            yield from leaves(value, (*address, str(key)))
    elif not address[-1].startswith("__"):
        yield address, _simplified(node)


def _simplified(value: Any) -> Any:
    """A list of single values as a vector, and a vector of one as that value."""
    if isinstance(value, pd.DataFrame | str | bytes):
        return value
    if isinstance(value, list):
        items = [_simplified(item) for item in value]
        if any(isinstance(item, list | np.ndarray | pd.DataFrame | Mapping) for item in items):
            return items
        value = pd.Series(items, dtype=None if items else float).to_numpy()
    if not hasattr(value, "__array__"):
        return value if isinstance(value, int | float | Mapping) else None
    masked = np.ma.isMaskedArray(value)
    array: Any = np.where(value.mask, np.array(None), value.data) if masked else np.asarray(value).squeeze()
    if array.dtype.kind not in "biufOUSM" or not array.size or array.ndim > 2:
        return None
    return array.item() if array.size == 1 else array


def _strength(candidate: _Candidate) -> tuple[int, int]:
    return candidate.claim, candidate.cells


def _size(candidate: _Candidate) -> str:
    first = next(iter(candidate.sheets.values()))
    rows = max(len(value) for value in first.values() if np.ndim(value))
    parts = f"{len(candidate.sheets):,} parts, the first with " if len(candidate.sheets) > 1 else ""
    return f"{parts}{rows:,} rows of {listed(first, 4)}"


def _candidates(fields: dict[Address, Any], telling: frozenset[str]) -> Iterator[_Candidate]:
    def claim(names: Any) -> int:
        return sum(name_key(name) in telling or name_key(name.rpartition(".")[2]) in telling for name in names)

    arrays: dict[tuple[str, int], dict[Address, Any]] = defaultdict(dict)
    grids: dict[tuple[Address, tuple[int, ...]], dict[Address, Any]] = defaultdict(dict)
    lengths = {len(v) for address, v in fields.items() if len(address) == 1 and getattr(v, "ndim", 0) == 1}
    for address, value in fields.items():
        if isinstance(value, pd.DataFrame):
            columns = {str(name): column for name, column in value.items()}
            if value.size:
                yield _Candidate(".".join(address), {"": columns}, claim(columns), value.size)
        elif isinstance(value, list | np.ndarray):
            loose = len(address) == 1 and len(value) in lengths
            arrays["" if loose else address[0], len(value)][address] = value
            if getattr(value, "ndim", 0) == 2:
                grids[address[:-1], np.shape(value)][address] = value

    facts = {address: value for address, value in fields.items() if isinstance(value, str | int | float)}
    for (root, length), group in arrays.items():
        flat = {address: value for address, value in group.items() if not isinstance(value, list)}
        if flat:
            stem = _stem(flat)
            own = {address: value for address, value in facts.items() if len(address) == 1 or address[0] == root}
            vectors = [_relative(address, stem) for address, value in flat.items() if value.ndim == 1]
            cells = sum(value.size for value in flat.values())
            name = ".".join(stem or (next(iter(flat)) if len(flat) == 1 else ["variables"]))
            yield _Candidate(name, {"": _columns(flat, own, stem)}, claim(vectors), cells)
        if len(flat) < len(group):
            yield from _by_record(".".join(_stem(group)) or root or "records", group, length, telling)

    # A matrix of choices beside one of rewards has a subject in each row, or in each column.
    for (stem, _), group in grids.items():
        if (strength := claim(address[-1] for address in group)) > 1:
            for way, turn in (("row", np.asarray), ("column", np.transpose)):
                records = zip(*map(turn, group.values()), strict=True)
                sheets = {
                    str(number): dict(zip((address[-1] for address in group), record, strict=True))
                    for number, record in enumerate(records, 1)
                }
                yield _Candidate(f"{'.'.join(stem)} by {way}".strip(), sheets, strength, 0)


def _by_record(name: str, group: dict[Address, Any], count: int, telling: frozenset[str]) -> Iterator[_Candidate]:
    """An array of structs, or a list, with a table in each element."""
    best = {}
    for index in range(count):
        record = {
            inner: leaf
            for address, value in group.items()
            for inner, leaf in leaves(value[index], ("record", *address[len(_stem(group)) :]))
        }
        if found := max(_candidates(record, telling), key=_strength, default=None):
            best[index + 1] = found
    sheets = {f"{index} {sheet}".strip(): columns for index in best for sheet, columns in best[index].sheets.items()}
    if best:
        claim, cells = max(found.claim for found in best.values()), sum(found.cells for found in best.values())
        yield _Candidate(name, sheets, claim, cells)


def _stem(group: Mapping[Address, Any]) -> Address:
    return tuple(commonprefix([address[:-1] for address in group]))  # noqa: RUF071


def _relative(address: Address, stem: Address) -> str:
    return ".".join(address[len(commonprefix([address[:-1], stem])) :])  # noqa: RUF071


def _columns(arrays: Mapping[Address, Any], facts: Mapping[Address, Any], stem: Address) -> Columns:
    columns: Columns = {}
    for address, value in arrays.items():
        name = _relative(address, stem) if len(arrays) > 1 or value.ndim == 1 else "column"
        columns |= {name: value} if value.ndim == 1 else {f"{name}_{n}": part for n, part in enumerate(value.T, 1)}
    # A setting such as `reward = 10` or `trials = 200` must not pass for a column with that role.
    for address, value in facts.items():
        if name_key(name := _relative(address, stem)) not in _OF_A_ROW:
            columns.setdefault(name, value)
    return columns


def _frame(path: Path, columns: Columns, request: Request) -> pd.DataFrame:
    numbered = [name for name in columns if name.startswith("column_")]
    names = dict(zip(numbered, named(path, request.header, len(numbered)), strict=True)) if numbered else {}
    frame = pd.DataFrame({names.get(name, name): value for name, value in columns.items()})
    return from_frame(frame.reset_index(drop=True), first_row=1)

"""The files of MATLAB, R, NumPy, SPSS and Stata."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.data.formats.nested import tables_in
from puzzlebox.data.formats.request import Request, library
from puzzlebox.data.formats.rigs.bpod import read_bpod
from puzzlebox.data.formats.sheets import from_frame
from puzzlebox.errors import DataError

CONTAINERS = {".mat", ".rds", ".rdata", ".rda", ".npz", ".sav", ".zsav", ".dta"}

_OBJECTS = (
    "MATLAB objects such as table, string and categorical cannot be read. Use writetable, or save "
    "table2struct(t, 'ToScalar', true) with text as cellstr."
)


def read_container(path: Path, request: Request) -> dict[str, pd.DataFrame]:
    """A file's tables, by name."""
    suffix = path.suffix.casefold()
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            content = _LOADERS[suffix](path)
    except DataError:
        raise
    except Exception as error:  # these libraries meet a damaged file with errors of every kind
        raise DataError(f"Cannot read {path} as a {suffix} file: {error or type(error).__name__}") from error
    if isinstance(content, pd.DataFrame):
        return {"": from_frame(content, first_row=1)}
    if isinstance(session := content.get("SessionData"), dict) and "RawEvents" in session:
        return {"": read_bpod(path, session)}
    if suffix != ".mat" or not any("Complex objects" in str(w.message) or "string" in str(w.message) for w in caught):
        return tables_in(path, content, request)
    request.ledger.remarks.append(_OBJECTS)
    try:
        return tables_in(path, _without_objects(content), request)
    except DataError as error:
        error.args = (f"{error}\n{_OBJECTS}",)
        raise


def _matlab(path: Path) -> dict[str, Any]:
    from pymatreader import read_mat

    return {name: value for name, value in read_mat(path).items() if not name.startswith(("__", "#"))}


def _without_objects(node: Any) -> Any:
    """What the library gives for an object is its place in a table of MATLAB's own, which looks like data."""
    if isinstance(node, dict):
        opaque = {"s0", "s1", "s2", "arr"} <= node.keys() or "_TypeSystem" in node
        return None if opaque else {name: _without_objects(value) for name, value in node.items()}
    return None if isinstance(node, np.ndarray) and node.dtype == np.uint32 and node.flat[0] == 0xDD000000 else node


def _r(path: Path) -> dict[str, Any]:
    rdata = library("rdata", "r", path)
    return _plain_r({"data": rdata.read_rds(path)} if path.suffix.casefold() == ".rds" else rdata.read_rda(path))


def _plain_r(node: Any) -> Any:
    """R makes a factor of any text, so its levels do not declare options as a pandas categorical's do."""
    if isinstance(node, dict):
        return {name: _plain_r(value) for name, value in node.items()}
    if isinstance(node, pd.DataFrame):
        factors = [name for name in node.select_dtypes("category") if not node[name].cat.ordered]
        return node.astype(dict.fromkeys(factors, "str"))
    return [_plain_r(item) for item in node] if isinstance(node, list) else node


def _numpy(path: Path) -> dict[str, Any]:
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _labelled(path: Path) -> pd.DataFrame:
    """Codes stay, since a label such as `loss` does not say how large it was. Their labels come as `<name>_label`."""
    pyreadstat = library("pyreadstat", "stats", path)
    table, facts = (pyreadstat.read_dta if path.suffix.casefold() == ".dta" else pyreadstat.read_sav)(str(path))
    words = {f"{name}_label": table[name].map(labels) for name, labels in facts.variable_value_labels.items()}
    return table.assign(**{name: column for name, column in words.items() if name not in table})


_LOADERS: dict[str, Any] = {".mat": _matlab, ".npz": _numpy}
_LOADERS |= dict.fromkeys([".rds", ".rdata", ".rda"], _r) | dict.fromkeys([".sav", ".zsav", ".dta"], _labelled)

"""How a result was made: what `run.json` says of its input, its models and its options."""

import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from puzzlebox.data import Events, Trials
from puzzlebox.progress import typed_command

if TYPE_CHECKING:
    from puzzlebox.core import Agent

Json = dict[str, Any]

_PACKAGES = ("puzzlebox", "jax", "numpy", "scipy", "pandas", "llvmlite", "arviz-stats")


def run_record(command: str, data: object, options: Mapping[str, object], details: Mapping[str, object]) -> Json:
    """In the types that JSON has."""
    record = {"command": command, **details, "seed": options.get("seed")}
    record["options"] = {name: value for name, value in options.items() if value is not None}
    if typed_command.get():
        record["invocation"] = typed_command.get()
    if isinstance(data, Trials | Events):
        record["input"] = {"hash": hash_of(data), "summary": data.summary().splitlines()}
    record["versions"] = {package: version(package) for package in _PACKAGES}
    return json.loads(json.dumps(record, default=_plain))


def hash_of(data: Trials | Events) -> str:
    """Of everything that was read, since a covariate or a recording can change a result as much as a choice can."""
    cells = pd.util.hash_pandas_object(data.table, index=False).to_numpy()
    return hashlib.sha256(f"{data.fingerprint()}{list(data.table)}".encode() + cells.tobytes()).hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return "a DataFrame" if isinstance(value, pd.DataFrame) else getattr(value, "name", None) or str(value)


def identity_of(model: "type[Agent]", fingerprint: str | None = None) -> Json:
    """What a model is made of and, for a user's own, its code. A `fingerprint` is a hash of all that it computes."""
    learner, *parts = map(str, model.specification.members)
    identity: Json = {"learner": learner, "parts": parts}
    if own := {owner.__qualname__: _written_in(owner) for owner in _users_classes(model)}:
        identity |= {"classes": own, "fingerprint": fingerprint}
    return identity


def _users_classes(model: "type[Agent]") -> Iterator[type]:
    yield from (owner for owner in model.__mro__[:-1] if not owner.__module__.startswith("puzzlebox."))
    for held in model.held_models().values():
        yield from _users_classes(held)


def _written_in(owner: type) -> Json:
    """Its settings, and each method's source where Python still has that."""
    attributes = {name: value for name, value in vars(owner).items() if not name.startswith("_")}
    written: Json = {
        "bases": [base.__name__ for base in owner.__bases__],
        "settings": {
            n: v for n, v in attributes.items() if isinstance(v, int | float | str) and n not in ("name", "role")
        },
    }
    for name, method in attributes.items():
        with suppress(OSError):
            if inspect.isfunction(method := getattr(method, "fget", method)):
                written.setdefault("methods", {})[name] = inspect.getsource(method)
                written["file"] = Path(method.__code__.co_filename).name
    return written

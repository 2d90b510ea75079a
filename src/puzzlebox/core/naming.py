"""How models and tasks are found by name: `history-regression(lags=5)`, or `my_file.py:MyModel`."""

import ast
import importlib
import pkgutil
import re
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from puzzlebox.errors import PuzzleboxError, unknown_name

Base = TypeVar("Base")


def classes_in(package: str, base: type[Base]) -> list[type[Base]]:
    """Every subclass of `base` that a package defines, so that no list of them has to be kept."""
    found = []
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        members = vars(importlib.import_module(module.name)).values()
        found += [m for m in members if isinstance(m, type) and issubclass(m, base) and m.__module__ == module.name]
    return found


Settings = Mapping[str, Any]  # by name, values of parameters and settings of a task, as a user gives them


def literal(text: str) -> object:
    """A number, a truth value or a tuple where the text spells one, and otherwise the text."""
    try:
        value = ast.literal_eval(text.strip())
    except (ValueError, SyntaxError):
        return {"true": True, "false": False}.get(text.strip().lower(), text.strip())
    return frozen(value)


def frozen(value: object) -> object:
    """Lists as tuples, which can be part of a key to compiled code."""
    return tuple(map(frozen, value)) if isinstance(value, list | tuple) else value


def name_and_settings(text: str) -> tuple[str, dict[str, object]]:
    """Split `name(setting=value, ...)`."""
    if not (match := re.fullmatch(r"(.*?[^\s])\s*\(\s*(\w+\s*=.*)?\)", text.strip())):
        return text.strip(), {}
    pieces = re.split(r"(?:^|,)\s*(\w+)\s*=", match[2] or "")[1:]
    return match[1], {name: literal(value) for name, value in zip(pieces[::2], pieces[1::2], strict=True)}


def from_file(text: str, base: type[Base]) -> type[Base]:
    """The class that `my_file.py:Name` names. This runs the file."""
    file, _, name = text.rpartition(":")
    if not file:
        raise PuzzleboxError(f"Name the class in the file too, as in {text}:MyModel.")
    if not (path := Path(file).expanduser().resolve()).is_file():
        raise PuzzleboxError(f"There is no file {file}.")
    defined = runpy.run_path(str(path))
    classes = {key: value for key, value in defined.items() if isinstance(value, type) and issubclass(value, base)}
    if name not in classes:
        raise unknown_name(f"class in {file}:", name, classes)
    return classes[name]

"""What the user says about their files, as keywords or in a mapping file."""

import json
import math
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypedDict, get_args

import pandas as pd

from puzzlebox.data.cells import BLANKS, label_key, tidy
from puzzlebox.data.trials import ResetOn
from puzzlebox.errors import DataError, unknown_name

PathLike = str | os.PathLike[str]
Label = str | int | float


class ReadOptions(TypedDict, total=False):
    """The keywords of `read`, for functions that pass them on."""

    column: Mapping[str, str] | None
    where: Sequence[str] | None
    missed: Label | Sequence[Label] | None
    options: Sequence[Label] | None
    empty_choice: Label | None
    empty_reward: float | str | None
    reset_on: ResetOn | None
    covariates: PathLike | pd.DataFrame | None
    mapping: PathLike | None


@dataclass(frozen=True)
class Settings:
    """The keywords laid over the mapping file, each in one form."""

    column: dict[str, str] = field(default_factory=dict)
    where: tuple[str, ...] = ()
    missed: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    empty_choice: str | None = None
    empty_reward: float | None = None  # NaN confirms that an empty reward is no feedback
    reset_on: ResetOn | None = None
    covariates: Path | pd.DataFrame | None = None
    medpc: dict[str, Any] | None = None


def given(read_options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that say something."""
    return {
        name: value
        for name, value in read_options.items()
        if value is not None and not (isinstance(value, list | tuple | dict) and not value)
    }


def settle(read_options: Mapping[str, Any]) -> Settings:
    """Check the options and merge them with the mapping file that they name."""
    for name in read_options.keys() - ReadOptions.__annotations__.keys():
        raise unknown_name("reading option", name, ReadOptions.__annotations__)
    keywords = given(read_options)
    recorded = _load_mapping(Path(keywords.pop("mapping")).expanduser()) if "mapping" in keywords else {}
    merged = recorded | keywords
    if merged.get("reset_on") not in (None, *get_args(ResetOn)):
        raise unknown_name("--reset-on value", str(merged["reset_on"]), get_args(ResetOn))
    covariates = merged.get("covariates")
    settings = Settings(
        column=_roles(recorded.get("column", {})) | _roles(keywords.get("column", {})),
        where=tuple(map(str, _several(merged.get("where", ())))),
        missed=_labels(merged.get("missed", ())),
        options=_labels(merged.get("options", ())),
        empty_choice=tidy(merged["empty_choice"]) if "empty_choice" in merged else None,
        empty_reward=_empty_reward(merged["empty_reward"]) if "empty_reward" in merged else None,
        reset_on=merged.get("reset_on"),
        covariates=Path(covariates) if isinstance(covariates, str | os.PathLike) else covariates,
        medpc=merged.get("medpc"),
    )
    keys = [label_key(label) for label in (*settings.options, *dict.fromkeys(settings.missed))]
    if len(set(keys)) < len(keys):
        raise DataError("A label appears twice in --options and --missed. Give each one once.")
    return settings


def mapping_text(settings: Settings, folder: Path) -> str:
    """The TOML for a mapping file in `folder` that gives these settings."""
    if isinstance(settings.covariates, pd.DataFrame):
        raise DataError("A mapping file can name a file of covariates, but cannot hold a DataFrame.")
    covariates = settings.covariates and Path(os.path.relpath(settings.covariates, folder)).as_posix()
    return "\n".join(_toml_lines(given(vars(settings) | {"covariates": covariates}))).lstrip() + "\n"


def _toml_lines(table: Mapping[str, Any], path: tuple[str, ...] = ()) -> list[str]:
    def spell(value: Any) -> str:
        return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)

    lines, sections = ["", f"[{'.'.join(path)}]"] if path else [], []
    for name, value in table.items():
        key = name if name.isascii() and name.replace("_", "").isalnum() else spell(name)
        if isinstance(value, dict):
            sections += _toml_lines(value, (*path, key))
        else:
            lines.append(f"{key} = {spell(value)}")
    return lines + sections


def _load_mapping(path: Path) -> dict[str, Any]:
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read the mapping file {path}, which must be TOML in UTF-8: {error}") from error
    known = Settings.__annotations__
    recorded = {"column" if key == "columns" else key.replace("-", "_"): value for key, value in content.items()}
    for name in recorded.keys() - known.keys():
        raise unknown_name(f"setting in {path}:", name, known)
    if "covariates" in recorded:
        recorded["covariates"] = path.parent / str(recorded["covariates"])
    return recorded


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _labels(value: Any) -> tuple[str, ...]:
    return tuple(tidy(label) for label in (value.split(",") if isinstance(value, str) else _several(value)))


def _roles(value: Any) -> dict[str, str]:
    pairs = value.items() if isinstance(value, Mapping) else [str(text).split("=", 1) for text in _several(value)]
    if any(len(pair) != 2 for pair in pairs):
        raise DataError("--column takes role=name, such as --column choice=response.")
    return {role.strip(): "none" if name is None else str(name).strip() for role, name in pairs}


def _empty_reward(value: Any) -> float:
    try:
        number = math.nan if label_key(value) in BLANKS else float(value)
    except (TypeError, ValueError):
        number = math.inf
    if math.isinf(number):
        raise DataError(f"--empty-reward takes a number, or none for no feedback, not {value!r}.")
    return number

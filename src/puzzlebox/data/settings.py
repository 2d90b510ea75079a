"""What the user says about their files, as keywords or in a mapping file."""

import math
import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypedDict, get_args

import pandas as pd
import tomli_w

from puzzlebox.data.cells import BLANKS, label_key, tidy
from puzzlebox.data.trials import ResetOn
from puzzlebox.errors import DataError, unknown_name

PathLike = str | os.PathLike[str]
Label = str | int | float
Duplicates = Literal["drop", "keep"]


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
    header: str | Sequence[str] | None
    table: str | Sequence[str] | None
    ignore: str | Sequence[str] | None
    duplicates: Duplicates | None
    mapping: PathLike | Mapping[str, Any] | None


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
    header: tuple[str, ...] = ()
    table: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    duplicates: Duplicates | None = None
    medpc: dict[str, Any] | None = None
    trials: dict[str, Any] | None = None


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
    recorded = _load_mapping(keywords.pop("mapping")) if "mapping" in keywords else {}
    merged = recorded | keywords
    for name, kind in (("reset_on", ResetOn), ("duplicates", Duplicates)):
        if merged.get(name) not in (None, *get_args(kind)):
            raise unknown_name(f"--{name.replace('_', '-')} value", str(merged[name]), get_args(kind))
    for name in ("medpc", "trials"):
        if not isinstance(merged.get(name, {}), dict):
            raise DataError(f"In a mapping, {name} is a table: write [{name}] on a line, and its keys below.")
    header = merged.get("header", ())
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
        header=("none",) if header is False else _labels(header),
        table=tuple(map(str, _several(merged.get("table", ())))),
        ignore=tuple(map(str, (*_several(recorded.get("ignore", ())), *_several(keywords.get("ignore", ()))))),
        duplicates=merged.get("duplicates"),
        medpc=merged.get("medpc"),
        trials=merged.get("trials"),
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
    return tomli_w.dumps(given(vars(settings) | {"covariates": covariates}))


def _load_mapping(source: PathLike | Mapping[str, Any]) -> dict[str, Any]:
    path = Path("mapping") if isinstance(source, Mapping) else Path(source).expanduser()
    try:
        content = source if isinstance(source, Mapping) else tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read the mapping file {path}, which must be TOML in UTF-8: {error}") from error
    known = Settings.__annotations__
    recorded = {"column" if key == "columns" else key.replace("-", "_"): value for key, value in content.items()}
    for name in recorded.keys() - known.keys():
        raise unknown_name(f"setting in {path}:", name, known)
    if "covariates" in recorded:
        recorded["covariates"] = path.parent / str(recorded["covariates"])
    if isinstance(recorded.get("ignore"), Mapping):  # a line for each column, as `inspect` drafts them
        recorded["ignore"] = [name for name, ignored in recorded["ignore"].items() if ignored]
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

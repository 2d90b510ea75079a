"""`read`: from files or a DataFrame to checked trials or events."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias, Unpack, cast

import numpy as np
import pandas as pd

from puzzlebox.data.asking import ask
from puzzlebox.data.cells import FILE, labels, listed, name_key, refuse_cells, typed
from puzzlebox.data.cleaning.building import build_trials
from puzzlebox.data.cleaning.choices import in_recorded_order
from puzzlebox.data.cleaning.expressions import Role, find_column, matching_columns, parse_role, role_values
from puzzlebox.data.cleaning.layouts import decode, lengthen
from puzzlebox.data.cleaning.roles import assign_roles, find_roles, gathered, usual_column
from puzzlebox.data.events import Events
from puzzlebox.data.formats.files import read_table
from puzzlebox.data.formats.rigs import fed3
from puzzlebox.data.formats.sheets import from_frame
from puzzlebox.data.segmenting import Recipe, recipe_needed, trials_from_events
from puzzlebox.data.settings import ReadOptions, Settings, given, settle
from puzzlebox.data.sources.contributions import add_units, require_conditions, require_roles
from puzzlebox.data.sources.file_names import MEDPC
from puzzlebox.data.sources.gathering import Loaded, Raw, load_source
from puzzlebox.data.sources.selecting import add_covariates, apply_conditions, keep_rows, parse_condition
from puzzlebox.data.timed import build_events, in_time_order
from puzzlebox.data.trials import ResetOn, Trials
from puzzlebox.data.vocabulary import EVENT_ROLES, ROLES
from puzzlebox.errors import DataError

Source: TypeAlias = Raw | Trials | Events

MAX_ROWS = 50_000_000


def read(source: Source, **read_options: Unpack[ReadOptions]) -> Trials | Events:
    """Read and check a table of trials or of timed events, or stop with what is wrong or unclear.

    Args:
        source: A file, several, a folder, a pattern such as `data/*.csv`, a DataFrame, or a dictionary of columns.
        column: The column for each role whose name is unusual, as in `{"choice": "key", "state": "none"}`.
        where: Conditions that the rows to keep all meet, as in `["phase=test", "rt<3000"]`.
        missed: The label, or labels, of a missed choice.
        options: The real options, in order.
        empty_choice: The option that an empty choice stands for, such as `"nogo"`.
        empty_reward: The value of an empty reward, or `"none"` to confirm that it means no feedback.
        reset_on: Where memory starts afresh: `"block"`, `"session"` (the default) or `"subject"`.
        covariates: A file or DataFrame with one row per subject, whose columns are added.
        header: The names of the columns of a file that has none, or `"none"` to number them.
        table: The sheet, variable or time series to read, where a file has several.
        ignore: Columns that say nothing about the task. They are carried along, and raise no question.
        duplicates: Whether to `"drop"` or `"keep"` sessions that repeat others.
        mapping: A TOML file, or a dictionary, with any of the above and with what a rig's events mean. Keywords
            override it.
    """
    settings = settle(read_options)
    if isinstance(source, Trials | Events):
        if unused := given(read_options):
            raise DataError(f"These data have been read already. Give {', '.join(unused)} to pb.read with the file.")
        source.require_unedited()
        return source
    loaded = load_source(source, settings)
    data, rows = interpret(loaded, settings)
    index = _index_of(source) if isinstance(source, pd.DataFrame) else loaded.table.index
    index = index if rows == 1 else index.repeat(rows)
    named = (settings.covariates, read_options.get("mapping"))
    files = [*loaded.files, *(Path(file).expanduser() for file in named if isinstance(file, str | os.PathLike))]
    if not (isinstance(data.position, pd.RangeIndex) and data.position.equals(pd.RangeIndex(len(index)))):
        index = index.take(data.position)
    return replace(data, table=data.table.set_axis(index), sources=tuple(file.resolve() for file in files))


def read_trials(source: Source, **read_options: Unpack[ReadOptions]) -> Trials:
    """`read`, for work that needs discrete trials."""
    data = read(source, **read_options)
    if not isinstance(data, Trials):
        raise DataError("This needs a table of trials, with a choice and a reward on each row, not timed events.")
    return data


def interpret(loaded: Loaded, settings: Settings) -> tuple[Trials | Events, int]:
    """The trials or events in a loaded table, and how many rows each of its own can become."""
    table, notes = loaded.table, list(loaded.notes)
    if not 0 < len(table) <= MAX_ROWS:
        raise DataError(f"The table has {len(table):,} rows; it needs at least one, and at most {MAX_ROWS:,}.")
    if settled := "reset_on" in table:  # as `convert` writes it
        settings = replace(settings, reset_on=settings.reset_on or _recorded_reset(table))
        table = table.drop(columns="reset_on")
    for name in settings.ignore:
        if name_key(name.removesuffix("_original")) not in map(name_key, (*table.columns, *ROLES)):
            find_column(table, name)
    loaded, events = replace(loaded, table=table), None
    if loaded.rig == "FED3" and settings.trials is None and "event" not in settings.column:
        settings = replace(settings, trials=fed3.TRIALS)
        notes.append("In a FED3 log each Left or Right poke is a trial, and a Pellet before the next poke its reward.")
    if settings.trials is not None or (loaded.rig not in ("", MEDPC) and "event" not in settings.column):
        loaded, settings = _segmented(loaded, settings, notes)
        events = False
    table, roles = _standardise(loaded, settings, settled, events, notes)
    table = in_recorded_order(table)
    if "event" in roles:
        return build_events(table, roles, settings, notes, named=bool(loaded.rig)), 1
    if "choice1" in roles:
        table = lengthen(table, settings)
    return build_trials(table, roles, settings, notes, settled=settled), 1 + ("choice1" in roles)


def _segmented(loaded: Loaded, settings: Settings, notes: list[str]) -> tuple[Loaded, Settings]:
    """The trials in a table of events, and the settings that remain to be applied to them."""
    column = {role: text for role, text in settings.column.items() if role in EVENT_ROLES}
    if loaded.rig not in ("", MEDPC):  # its variables may be called side or amount
        column = {"option": "none", "amount": "none"} | column
    of_events = {name_key(name) for name in (*EVENT_ROLES, *column.values(), "file", "folder", "sheet")}
    of_events |= {name_key(usual_column(loaded.table, role) or role) for role in EVENT_ROLES if role not in column}
    where = tuple(text for text in settings.where if name_key(parse_condition(text).name) in of_events)
    table, roles = _standardise(
        loaded, replace(settings, column=column, where=where, covariates=None), False, True, notes
    )
    table = in_time_order(table, roles, settings, notes)
    if not (settings.trials and any(settings.trials.values())):
        ask(recipe_needed(table, loaded.rig))
    recipe = Recipe.of(settings.trials)
    column = {role: text for role, text in settings.column.items() if role not in EVENT_ROLES}
    column |= {role: "none" for role in ("subject", "session") if role not in table}
    remaining = replace(settings, column=column, where=tuple(text for text in settings.where if text not in where))
    if (
        not (settings.options or settings.missed or settings.empty_choice or "choice" in column)
        and len(recipe.options) > 1
    ):
        remaining = replace(remaining, options=recipe.options)
    return Loaded(trials_from_events(table, recipe, notes), (), (), ()), remaining


def _index_of(frame: pd.DataFrame) -> pd.Index:
    """Without the names of its levels, which become columns and would then make `groupby` ambiguous."""
    return frame.index.set_names([None] * frame.index.nlevels)


def _standardise(
    loaded: Loaded, settings: Settings, settled: bool, events: bool | None, notes: list[str]
) -> tuple[pd.DataFrame, dict[str, Role]]:
    """The rows to keep, with roles under their standard names, and where each role came from."""
    # A condition may be about a column of the file, a role or a covariate, and applies as soon as that is there.
    parts, conditions = loaded.parts, [parse_condition(text) for text in settings.where]
    require_conditions(loaded.table, parts, conditions)
    table, waiting = apply_conditions(loaded.table, conditions)
    named = _own_names(table, settings.column)
    # `session[pre=1,post=2]` may be about sessions that are yet to come from the files' names.
    later = {role: named[role] for role in ("subject", "session") if named.get(role, "").startswith(f"{role}[")}
    later = {role: named.pop(role) for role in later if parts and not matching_columns(table, role)}
    if not (settled or events):
        table, named = decode(table, named, notes)
    roles = find_roles(table, named, usual=not settled, events=events)
    notes += _describe(roles, named)
    if parts:
        require_roles(table, parts, roles, settings, notes)
    table, waiting = apply_conditions(assign_roles(table, roles), waiting)
    if parts:
        labelled = {*roles, "subject", "session"}.intersection(ROLES) - {"schedule_block"}
        columns = {name: column if name in (*labelled, FILE) else typed(column) for name, column in table.items()}
        sources, table = table.attrs, gathered(columns)
        table.attrs = sources
        table = add_units(table, parts, named, notes)
        roles |= {role: parse_role(table, role, text) for role, text in later.items()}
        table = table.assign(**{role: role_values(table, role, roles[role]) for role in later})
        table, waiting = apply_conditions(table, waiting)
    if (covariates := settings.covariates) is not None:
        covariates = read_table(covariates) if isinstance(covariates, Path) else from_frame(covariates)
        table = add_covariates(table, covariates, roles)
    for condition in waiting:
        table = keep_rows(table, condition)
    if settings.where:
        notes.append(f"Kept {len(table):,} of {len(loaded.table):,} rows, where {' and '.join(settings.where)}.")
        if parts and (gone := np.setdiff1d(np.arange(len(parts)), table[FILE].cat.codes.unique())).size:
            notes.append(f"That leaves nothing of {listed((parts[code] for code in gone), 6, width=200)}.")
    return table, roles


def _own_names(table: pd.DataFrame, named: Mapping[str, str]) -> dict[str, str]:
    """In `reward=reward[win=1]`, a role's name stands for whichever column has that role."""
    resolved = dict(named)
    for role, text in named.items():
        if role in ROLES and text.startswith(f"{role}[") and not matching_columns(table, role):
            resolved[role] = (usual_column(table, role) or role) + text[len(role) :]
    return resolved


def _recorded_reset(table: pd.DataFrame) -> ResetOn:
    found = labels(table["reset_on"])
    if (found.codes < 0).any() and FILE in table:
        raise DataError("Some files have a column reset_on, as `convert` writes them, and some do not. Read one kind.")
    bad = ~found.among({"block", "session", "subject"}) | (found.codes != found.codes[0])
    refuse_cells(table, "reset_on", bad, "must be block, session or subject, and the same throughout")
    return cast(ResetOn, found.keys[0])


def _describe(roles: Mapping[str, Role], named: Mapping[str, str]) -> list[str]:
    sources = {role: named.get(role, source.columns[0]) for role, source in roles.items()}
    renamed = [f"{role} from {source}" for role, source in sources.items() if source != role]
    return [f"Columns: {', '.join(renamed)}."] if renamed else []

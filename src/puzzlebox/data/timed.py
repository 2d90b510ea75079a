"""From a table whose roles are known to timed events in order, and to checked `Events`."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from puzzlebox.data.asking import Question, ask
from puzzlebox.data.cells import FILE, ROW, labels, name_key, numbers, option, refuse_cells
from puzzlebox.data.cleaning.chronology import refuse_restarts
from puzzlebox.data.cleaning.copies import about_copies, describe_copies, find_copies
from puzzlebox.data.cleaning.dates import as_dates
from puzzlebox.data.cleaning.expressions import Role
from puzzlebox.data.cleaning.ordering import identify
from puzzlebox.data.clocks import is_clock, seconds
from puzzlebox.data.events import Events, events_from_table
from puzzlebox.data.segmenting import recipe_needed
from puzzlebox.data.settings import Settings
from puzzlebox.errors import DataError

_OTHER_UNIT = re.compile(r"[\W_](ms|msec|milliseconds|min|minutes|ticks)\W*$", re.IGNORECASE)


def in_time_order(table: pd.DataFrame, roles: Mapping[str, Role], settings: Settings, notes: list[str]) -> pd.DataFrame:
    """The events by subject, session and time, ready to be cut into trials."""
    table, session = _checked(table, roles, settings, notes)
    return table.iloc[np.lexsort([table["time"], session])]


def build_events(
    table: pd.DataFrame, roles: Mapping[str, Role], settings: Settings, notes: list[str], *, named: bool
) -> Events:
    """Check and sort the events. `named` says that the user has told what they mean."""
    for name in ("missed", "options", "empty_choice", "empty_reward", "reset_on"):
        if getattr(settings, name) not in (None, ()):
            raise DataError(f"--{name.replace('_', '-')} applies to trials, but this is a table of timed events.")
    table, _ = _checked(table, roles, settings, notes)
    dates, _ = as_dates(identify(table, "session"), roles.get("session", Role.of("session")), False, notes)
    table = table.assign(subject=identify(table, "subject").plain(), session=dates.plain())
    plain = table.drop(columns=[FILE, ROW], errors="ignore")
    plain.attrs = {"notes": notes}
    events = events_from_table(plain)
    told = named or "event" in settings.column or events.is_event("response", "arrive").any()
    if not told and len(events.options) < 2 and not (events.options and table["event"].nunique() <= 2):
        ask(recipe_needed(table, ""))
    part = table[FILE].cat.codes.loc[events.position].to_numpy() if FILE in table else None
    copies = {} if settings.duplicates == "keep" else find_copies(events, part)
    if not copies:
        return events
    if not settings.duplicates:
        ask(*about_copies(events, copies))
    rest = events_from_table(plain.loc[events.position[~np.isin(events.session_index, list(copies))]])
    return replace(rest, notes=(*rest.notes, f"Left out, as copies: {describe_copies(events, copies)}."))


def _checked(
    table: pd.DataFrame, roles: Mapping[str, Role], settings: Settings, notes: list[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """With times in seconds and events as labels; and a number for each row's session."""
    source = roles["time"]
    if (unit := _OTHER_UNIT.search(source.text)) and not source.mark:
        text = f"Times must be in seconds, but the column is named {source.text!r}."
        if not unit[1].casefold().startswith(("ms", "milli")):
            raise DataError(f"{text} Convert it, and rename it.")
        ask(Question(f"{text} Is it in milliseconds?", {option("column", f"time={source.text}[ms]"): "yes"}))
    clock = is_clock(table["time"])
    time = (
        seconds(table["time"], source.date_order)
        if clock or table["time"].dtype.kind == "m"
        else numbers(table, "time")
    )
    refuse_cells(table, "time", np.isnan(time), "is neither seconds nor a clock time such as 14:05:09. Correct it")
    subject, visit = identify(table, "subject"), identify(table, "session")
    session = subject.codes.astype(np.int64) * len(visit.names) + visit.codes
    if clock:
        time = np.round(time - pd.Series(time).groupby(session).transform("min").to_numpy(), 6)
        notes.append("Clock times are counted in seconds from the first event of each session.")
    table = table.assign(
        time=time, **{name: labels(table[name]).categorical() for name in ("event", "option") if name in table}
    )
    table = table.assign(
        **{role: found.plain() for role, found in (("subject", subject), ("session", visit)) if role in table}
    )
    refuse_cells(table, "event", table["event"].isna().to_numpy(), "names no event. Fill it in, or remove the row")
    if "amount" in table:
        table = table.assign(amount=numbers(table, "amount"))
    if not {"time", name_key(source.text)} & set(map(name_key, settings.ignore)):
        refuse_restarts(table, session)
    return table, session

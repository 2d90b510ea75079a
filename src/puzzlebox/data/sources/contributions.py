"""What each file brings to the study: the columns that the others have, and perhaps a subject and a session."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.asking import Question, ask
from puzzlebox.data.cells import FILE, listed, option
from puzzlebox.data.cleaning.expressions import Role, find_column, matching_columns
from puzzlebox.data.cleaning.ordering import identify
from puzzlebox.data.settings import Settings
from puzzlebox.data.sources.file_names import BIDS_FILE, MEDPC, Part, name_columns, units_from_names
from puzzlebox.data.sources.selecting import Condition

_NAME_PIECES = ["folder", *(f"file_{place}" for place in range(1, 10))]


def require_roles(
    table: pd.DataFrame, parts: Sequence[Part], roles: Mapping[str, Role], settings: Settings, notes: list[str]
) -> None:
    """Refuse a file that lacks a column which gives the other files a role: its rows would pass for misses."""
    loaded = frozenset().union(*(part.columns for part in parts))
    present = [parts[code] for code in table[FILE].cat.codes.unique()]
    for role, source in roles.items():
        needed = loaded.intersection(source.columns)
        either = source.joiner == "|"
        lacking = [part for part in present if (not needed & part.columns if either else needed - part.columns)]
        if not (needed and lacking) or role in ("forced", "scored", "rt"):
            continue
        whole = frozenset().union(*(part.columns for part in set(present) - set(lacking)))
        own = sorted(frozenset().union(*(part.columns for part in lacking)) - whole)
        confirmed = settings.empty_reward is not None and np.isnan(settings.empty_reward)
        # A test phase has no column of rewards, but a file with a column of its own may have them in that.
        if role == "reward" and whole and not any(needed & part.columns for part in lacking) and (confirmed or not own):
            notes.append(
                f"Without feedback, having no column of rewards: {listed(lacking, 4, width=200)}. If that tests what "
                "was learned in earlier sessions, use --reset-on subject."
            )
            continue
        answers = {option("column", f"{role}={source.text}|{name}"): f"there it is called {name}" for name in own[:6]}
        answers = answers if len(source.columns) == 1 and not (source.translation or source.mark) else {}
        answers |= {"--empty-reward none": "there was no feedback"} if role == "reward" else {}
        answers |= {
            option("where", f"file!={'|'.join(part.stem for part in lacking)}"): "it has no trials: leave it out"
        }
        missing = listed(sorted(needed - lacking[0].columns))
        ask(Question(f"{listed(lacking, 4, width=200)} lacks the column {missing}, which other files have.", answers))


def require_conditions(table: pd.DataFrame, parts: Sequence[Part], conditions: Sequence[Condition]) -> None:
    """Refuse a file that would be dropped whole only because it lacks the column that a condition is about."""
    conditions = [condition for condition in conditions if len(matching_columns(table, condition.name)) == 1]
    for condition in conditions if len(parts) > 1 else ():
        has = np.array([find_column(table, condition.name) in part.columns for part in parts])
        if has.all() or not has.any():
            continue
        part = table[FILE].cat.codes.to_numpy()
        wanted = [other.holds(table) for other in conditions if other != condition]
        if lost := np.unique(part[np.all([~has[part], ~condition.holds(table), *wanted], axis=0)]).tolist():
            files = [parts[code] for code in lost]
            text = f"{listed(files, 4, 200)} lacks the column {condition.name}, so {condition} drops it. Should it go?"
            answers = {option("where", f"file!={'|'.join(file.stem for file in files)}"): "yes"}
            if condition.test == "=" and table[find_column(table, condition.name)][has[part]].notna().all():
                answers[option("where", f"{condition}|")] = f"no: keep its rows. Put this in place of {condition}"
            ask(Question(text, answers))


def add_units(table: pd.DataFrame, parts: Sequence[Part], named: Mapping[str, str], notes: list[str]) -> pd.DataFrame:
    """Take from the files' names the subjects and sessions that the table does not give."""
    part = table[FILE].cat.codes.to_numpy()
    if parts[0].rig == MEDPC:
        return _medpc_units(table, parts, named)
    has_subject, has_session = (role in table or role in named for role in ("subject", "session"))
    subjects, sessions = units_from_names(parts, has_subject)
    if subjects and not has_subject:
        table = table.assign(subject=spread(subjects, part))
        notes.append(f"Subjects come from file names: {parts[0]} is {subjects[0]}.")
    if sessions and not has_session and (not has_subject or _shared_files(table, ["subject"])):
        table = table.assign(session=spread(sessions, part))
        notes.append(f"Sessions come from file names: {parts[0]} is {sessions[0]}.")
    # Copies show up as repeated trial numbers. Without those they would be joined end to end.
    if "trial" not in table and (shared := _shared_files(table, ["subject", "session", "block"])):
        text = f"These files hold the same subject and session: {listed((parts[code] for code in shared), 4, 200)}."
        answers = {"--column session=file": "each is a session", "--column subject=file": "each is a subject"}
        ask(Question(f"{text} Leave out any copies. What are the others?", answers))
    if BIDS_FILE not in table and all(each.is_bids for each in parts):
        table = table.assign(**{BIDS_FILE: spread([each.path.name for each in parts], part)})
    return table


def _medpc_units(table: pd.DataFrame, parts: Sequence[Part], named: Mapping[str, str]) -> pd.DataFrame:
    """Sessions are numbered again for the user's own subjects. A box stands for a subject unless the names object."""
    if "subject" in named:
        if "session" in named:
            return table
        order = table["start"].groupby(identify(table, "subject").codes).rank(method="dense")
        return table.assign(session=order.astype(np.int64))
    pairs = table[["subject", FILE]].drop_duplicates()
    for box, codes in pairs[FILE].cat.codes.groupby(pairs["subject"]):
        if not re.fullmatch(r"box( \w+)?", box):
            continue
        files = [parts[code] for code in codes]
        pieces = {name: values for name, values in name_columns(files, _NAME_PIECES).items() if _names_subjects(values)}
        if pieces:
            answers = {
                option("column", f"subject={name}"): listed(dict.fromkeys(values), 4) for name, values in pieces.items()
            }
            text = f"No subject was typed for {box} in {listed(files, 4, 200)}. What names the subjects?"
            ask(Question(text, answers | {"--column subject=subject": "the box: it always held the same one"}))
    return table


def _names_subjects(pieces: Collection[str]) -> bool:
    """Whether these pieces of names differ, and not just as dates, times and the numbers of days do."""
    dated = r"(?i)!?[\d.-]{6,}|\d\dh\d\dm|(session|sess|ses|s|day|d)[- ]?\d+"
    return len(set(pieces)) > 1 and not all(re.fullmatch(dated, piece) for piece in pieces)


def spread(values: Sequence[str], part: NDArray[np.integer[Any]]) -> Any:
    """A column from a value for each part."""
    return pd.array(values, dtype="str").take(part)


def _shared_files(table: pd.DataFrame, roles: list[str]) -> list[int]:
    """The files that have the same value for these roles as another file."""
    if len(table[FILE].cat.categories) == 1:
        return []
    units = pd.DataFrame({role: identify(table, role).codes for role in roles})
    pairs = units.assign(part=table[FILE].cat.codes.to_numpy()).drop_duplicates()
    return pairs["part"][pairs.duplicated(roles, keep=False)].unique().tolist()

"""The order of trials, from their keys: subject, session, block, trial and step."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.cells import (
    BLANKS,
    NUMBER,
    Labels,
    labels,
    listed,
    locate,
    numbers,
    option,
    parse_numbers,
    refuse_cells,
)
from puzzlebox.data.cleaning.dates import as_dates
from puzzlebox.data.cleaning.roles import ROLES, user_columns
from puzzlebox.data.trials import ResetOn, run_starts
from puzzlebox.errors import DataError

Key = NDArray[Any]


@dataclass(frozen=True)
class Ordered:
    """A table in trial order, and the rows at which each unit begins."""

    table: pd.DataFrame
    new_subject: NDArray[np.bool_]
    new_session: NDArray[np.bool_]
    new_memory: NDArray[np.bool_]
    new_episode: NDArray[np.bool_]


def identify(table: pd.DataFrame, role: str) -> Labels:
    """The subject, session or block of each row; 1 throughout where the table has none."""
    if role not in table:
        return Labels(np.zeros(len(table), np.int32), ("1",))
    found = labels(table[role], blanks={""} if role == "subject" else BLANKS - {"none"}, identifier=True)
    _refuse_blanks(table, role, found.codes < 0)
    return found


def put_in_order(table: pd.DataFrame, reset_on: ResetOn, date_order: str | None, notes: list[str]) -> Ordered:
    """Sort the rows by their keys, which must not repeat, and add the keys that the table lacks."""
    subject, block = identify(table, "subject"), identify(table, "block")
    session, dated = as_dates(identify(table, "session"), date_order, reset_on == "subject", notes)
    if reset_on == "subject" and not dated:
        _require_order(table, "session", session, subject.codes)
    if "subject" not in table:
        notes.append("There is no subject column, so all rows are taken as one subject's.")
    named = {"subject": subject, "session": session} | ({"block": block} if "block" in table else {})
    units = [subject.codes, session.codes, *([block.codes] if reset_on == "block" else [])]
    steps = [_steps(table)] if "step" in table else []
    columns = {"step": _whole(steps[0])} if steps else {}

    if "trial" in table:
        trial, columns["trial"] = _trials(table)
        keys = [*units, trial, *steps]
        order = _sorting(keys)
        if "block" in table and reset_on != "block" and _restarts(keys, order, block.codes, len(steps)):
            _require_order(table, "block", block, subject.codes)
            keys.insert(2, block.codes)
            order = _sorting(keys)
        _refuse_repeats(table, keys, order)
    else:
        notes.append("There is no trial column, so the order of the rows is the order of the trials.")
        keys, order = units, _sorting(units)

    named = {role: replace(found, codes=found.codes[order]) for role, found in named.items()}
    # Labels such as pre and post keep the order that the user gave them.
    stated = [role for role, found in named.items() if _is_ordered(table, role) and not counts_up(found.names)]
    table = table.drop(columns=list(named), errors="ignore").assign(**columns).iloc[order]
    table = table.assign(**{role: found.plain() for role, found in named.items()})
    table = table.assign(**{role: named[role].categorical().as_ordered() for role in stated})
    new_subject = run_starts([named["subject"].codes])
    new_session = new_subject | run_starts([named["session"].codes])
    new_unit = new_session | run_starts([named["block"].codes]) if reset_on == "block" else new_session
    new_episode = np.ones(len(table), bool)
    if steps:
        step = steps[0][order]
        numbered = "trial" in table
        new_episode = run_starts([key[order] for key in keys[:-1]]) if numbered else new_unit | (step == step.min())
        in_turn = np.where(new_episode, step == step.min(), step == np.roll(step, 1) + 1)
        problem = "does not follow the step before it. The steps of a trial share its number and count up by one"
        refuse_cells(table, "step", ~in_turn, f"{problem}. If this is not a step, add --column step=none")
    if "trial" not in table:
        count = np.cumsum(new_episode)
        table = table.assign(trial=count - np.maximum.accumulate(np.where(new_session, count, 0)) + 1)
    return Ordered(table, new_subject, new_session, new_subject if reset_on == "subject" else new_unit, new_episode)


def _refuse_blanks(table: pd.DataFrame, role: str, blank: NDArray[np.bool_]) -> None:
    advice = f"Fill it in, or drop rows that are not trials with {option('where', f'{role}!=')}"
    refuse_cells(table, role, blank, f"does not say which {role} this is. {advice}")


def _whole(values: NDArray[np.float64]) -> Key:
    integers = np.clip(values, -(2**62), 2**62).astype(np.int64)
    return integers if (integers == values).all() else values


def _steps(table: pd.DataFrame) -> NDArray[np.float64]:
    values = numbers(table, "step")
    _refuse_blanks(table, "step", np.isnan(values))
    return values


def _trials(table: pd.DataFrame) -> tuple[Key, Any]:
    """The trials as a key to sort by, and as a column."""
    if table["trial"].dtype == np.int64:
        return table["trial"].to_numpy(), table["trial"]
    values, unreadable = parse_numbers(table["trial"])
    _refuse_blanks(table, "trial", np.isnan(values) & ~unreadable)
    if unreadable.all() and counts_up((found := labels(table["trial"])).names):
        return found.codes, found.plain()
    advice = f"Correct it, or drop its row with {option('where', f'trial>={np.nanmin(np.append(values, 1)):g}')}"
    refuse_cells(table, "trial", unreadable, f"is not a trial number. {advice}")
    return values, _whole(values)


def counts_up(names: Sequence[str]) -> bool:
    """Whether labels differ only in their numbers, as day1 and day2 do."""
    return len({"0" if re.fullmatch(NUMBER, name) else re.sub(r"[0-9]+", "0", name.casefold()) for name in names}) < 2


def _is_ordered(table: pd.DataFrame, role: str) -> bool:
    return role in table and bool(getattr(table[role].dtype, "ordered", False))


def _require_order(table: pd.DataFrame, role: str, found: Labels, subject: Key) -> None:
    if counts_up(found.names) or _is_ordered(table, role):
        return
    for _, codes in pd.Series(found.codes).groupby(subject):
        names = [found.names[code] for code in codes.unique()]
        if not counts_up(names):
            numbering = ",".join(f"{name}={number}" for number, name in enumerate(names, 1))
            raise DataError(
                f"Memory carries over from one {role} to the next, but the labels {listed(names)} do not say which "
                f"came first. Number them in the right order: {option('column', f'{role}={role}[{numbering}]')}"
            )


def _sorting(keys: Sequence[Key]) -> NDArray[np.intp] | slice:
    """A stable order by these keys, or a slice of everything where the rows are in order already."""
    tied = np.ones(len(keys[0]) - 1, bool)
    for key in keys:
        if (tied & (key[1:] < key[:-1])).any():
            break
        tied &= key[1:] == key[:-1]
    else:
        return slice(None)
    # The keys and the row's position, packed into one integer, sort many times faster than they do apart.
    packed, size = np.zeros(len(tied) + 1, np.int64), len(tied) + 1
    for key in keys:
        ranks, values = pd.factorize(key, sort=True)
        if (size := size * len(values)) >= 2**63:
            return np.lexsort(keys[::-1])
        packed = packed * len(values) + ranks
    return np.sort(packed * len(packed) + np.arange(len(packed))) % len(packed)


def _restarts(keys: Sequence[Key], order: NDArray[np.intp] | slice, block: Key, steps: int) -> bool:
    """Whether some trial number occurs in two blocks of a session, so that blocks are needed to order trials."""
    same_trial = ~run_starts([key[order] for key in keys[: len(keys) - steps]])
    return bool((same_trial & run_starts([block[order]])).any())


def _refuse_repeats(table: pd.DataFrame, keys: Sequence[Key], order: NDArray[np.intp] | slice) -> None:
    repeated = np.flatnonzero(~run_starts([key[order] for key in keys]))
    if not len(repeated):
        return
    positions = np.arange(len(table))[order]
    first, second = positions[repeated[0] - 1], positions[repeated[0]]
    roles = [role for role in ("subject", "session", "block", "trial", "step") if role in table]
    shared = ", ".join(f"{role} {table[role].iloc[first]}" for role in roles)
    clashing = positions[np.union1d(repeated[:2000], repeated[:2000] - 1)]
    sample = table.iloc[clashing].astype("str")
    separating = [
        name
        for name in user_columns(table)
        if name not in ROLES and sample[name].nunique() <= 200 and not sample.duplicated([*roles, name]).any()
    ]
    separating.sort(key=lambda name: sample[name].nunique())
    free = next((role for role in ("session", "block", "subject") if role not in table), "session")
    example = option("column", f"{free}={separating[0] if separating else 'NAME'}")
    hint = f" These columns differ between them: {listed(separating, 6)}." if separating else ""
    raise DataError(
        f"The same trial appears twice ({shared}): {locate(table, first)} and {locate(table, second)}. Repeated rows "
        f"in all: {len(repeated):,}. Remove the copies, or name the subject, session, block or step that tells them "
        f"apart, as in {example}.{hint}"
    )

"""The order of trials, from their keys: subject, session, block, trial and step."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.asking import Question, ask
from puzzlebox.data.cells import (
    BLANKS,
    FILE,
    Labels,
    labels,
    listed,
    locate,
    numbers,
    option,
    parse_numbers,
    refuse_cells,
    user_columns,
)
from puzzlebox.data.cleaning.chronology import counts_up, session_ranks
from puzzlebox.data.cleaning.dates import as_dates
from puzzlebox.data.cleaning.expressions import Role
from puzzlebox.data.cleaning.stray_labels import about_spellings
from puzzlebox.data.clocks import seconds
from puzzlebox.data.trials import ResetOn, run_starts
from puzzlebox.data.vocabulary import ROLES

Key = NDArray[Any]


@dataclass(frozen=True)
class Ordered:
    """A table in trial order, and the rows at which each unit begins."""

    table: pd.DataFrame
    new_subject: NDArray[np.bool_]
    new_session: NDArray[np.bool_]
    new_memory: NDArray[np.bool_]
    new_episode: NDArray[np.bool_]
    numbered: bool  # whether a trial column gave the order
    shuffled: bool  # whether the rows came in another


def identify(table: pd.DataFrame, role: str) -> Labels:
    """The subject, session or block of each row; 1 throughout where the table has none."""
    if role not in table:
        return Labels(np.zeros(len(table), np.int32), ("1",))
    found = labels(table[role], blanks={""} if role == "subject" else BLANKS - {"none"}, identifier=True)
    _refuse_blanks(table, role, found.codes < 0)
    return found


def put_in_order(
    table: pd.DataFrame, reset_on: ResetOn, roles: Mapping[str, Role], ignored: Collection[str], notes: list[str]
) -> Ordered:
    """Sort the rows by their keys, which must not repeat, and add the keys that the table lacks."""
    subject, block = identify(table, "subject"), identify(table, "block")
    source, carries_over = roles.get("session", Role.of("session")), reset_on == "subject"
    session, dated = as_dates(identify(table, "session"), source, carries_over, notes)
    if any(name.lower() != name.upper() for name in subject.names) and "subject" in roles:
        _refuse_namesakes(table, roles, subject, session, block)
    ranks = None
    if not (dated or len(session.names) == 1 or _is_ordered(table, "session")):
        ranks = session_ranks(table, subject, session, source, ignored, carries_over)
        if carries_over and ranks is None:
            _require_order(table, "session", source, session, subject.codes)
    if "subject" not in table:
        notes.append("There is no subject column, so all rows are taken as one subject's.")
    named = {"subject": subject, "session": session} | ({"block": block} if "block" in table else {})
    units = [subject.codes, session.codes if ranks is None else ranks, *([block.codes] if reset_on == "block" else [])]
    steps = [_steps(table)] if "step" in table else []
    columns = {"step": _whole(steps[0])} if steps else {}

    if "trial" in roles and roles["trial"].mark == "order":
        keys, table = [*units, _moments(table)], table.drop(columns="trial")
        order = _sorting(keys)
    elif "trial" in table:
        trial, columns["trial"] = _trials(table)
        keys = [*units, trial, *steps]
        order = _sorting(keys)
        if "block" in table and reset_on != "block" and _restarts(keys, order, block.codes, len(steps)):
            _require_order(table, "block", roles["block"], block, subject.codes)
            if "block" not in ignored and not _is_ordered(table, "block"):
                _refuse_other_order(block, units)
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
    new_episode, numbered = np.ones(len(table), bool), "trial" in table
    if steps:
        step = steps[0][order]
        new_episode = run_starts([key[order] for key in keys[:-1]]) if numbered else new_unit | (step == step.min())
        in_turn = np.where(new_episode, step == step.min(), step == np.roll(step, 1) + 1)
        problem = "does not follow the step before it. The steps of a trial share its number and count up by one"
        refuse_cells(table, "step", ~in_turn, f"{problem}. If this is not a step, add --column step=none")
    if "trial" not in table:
        count = np.cumsum(new_episode)
        table = table.assign(trial=count - np.maximum.accumulate(np.where(new_session, count, 0)) + 1)
    new_memory = new_subject if carries_over else new_unit
    return Ordered(table, new_subject, new_session, new_memory, new_episode, numbered, not isinstance(order, slice))


def _refuse_namesakes(table: pd.DataFrame, roles: Mapping[str, Role], *units: Labels) -> None:
    """Subjects a and A may be two, unless their trials fit together as those of one."""
    if questions := about_spellings(table, ("subject",), roles, units[1].codes):
        keys = table.filter(["trial", "step"]).assign(**{f"unit{n}": unit.codes for n, unit in enumerate(units)})
        if "trial" not in table or keys.duplicated().any():
            ask(*questions)


def _refuse_blanks(table: pd.DataFrame, role: str, blank: NDArray[np.bool_]) -> None:
    refuse_cells(table, role, blank, f"does not say which {role} this is. {_fill_or_drop(table, blank, f'{role}!=')}")


def _fill_or_drop(table: pd.DataFrame, bad: NDArray[np.bool_], condition: str) -> str:
    """Dropping rows is good advice only if they hold nothing."""
    if not bad.any() or any(
        (labels(table[name][bad]).codes >= 0).any() for name in ("choice", "event") if name in table
    ):
        return "Correct it"
    return f"Correct it, or drop the rows that are not trials with {option('where', condition)}"


def _moments(table: pd.DataFrame) -> NDArray[np.float64]:
    """The clock that gives the order. A miss without a time stays after the row before it."""
    values = seconds(table["trial"])
    if (blank := np.isnan(values)).any():
        refuse_cells(table, "trial", blank & (labels(table["choice"]).codes >= 0), "gives no time. Correct it")
    return pd.Series(values).ffill().bfill().to_numpy()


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
    advice = f"Correct it, or if it is no trial, add {option('where', f'trial>={np.nanmin(np.append(values, 1)):g}')}"
    refuse_cells(table, "trial", unreadable, f"is not a trial number. {advice}")
    return values, _whole(values)


def _is_ordered(table: pd.DataFrame, role: str) -> bool:
    return role in table and bool(getattr(table[role].dtype, "ordered", False))


def _require_order(table: pd.DataFrame, role: str, source: Role, found: Labels, subject: Key) -> None:
    if counts_up(found.names) or _is_ordered(table, role):
        return
    own = [codes.unique() for _, codes in pd.Series(found.codes).groupby(subject)]
    if all(counts_up([found.names[code] for code in codes]) for codes in own):
        return
    names = [found.names[code] for code in pd.unique(found.codes)]
    numbering = source.translated(role, {name: str(number) for number, name in enumerate(names, 1)})
    answers = {numbering: "this one for everybody; or number them otherwise"}
    if role == "session" and not source.translation:
        answers[option("column", f"session={source.text}[order]")] = "that in which each subject has them in the table"
    text = f"Memory carries over from one {role} to the next, but the labels {listed(names)} have no order. What is it?"
    ask(Question(text, answers))


def _refuse_other_order(block: Labels, units: Sequence[Key]) -> None:
    """Whole blocks that stand in another order than their numbers' were probably run so, to counterbalance them."""
    first = np.flatnonzero(run_starts([*units, block.codes]))
    runs = pd.DataFrame({"block": block.codes[first], **{f"unit{n}": unit[first] for n, unit in enumerate(units)}})
    if runs.duplicated().any() or runs.groupby(list(runs)[1:])["block"].is_monotonic_increasing.all():
        return
    for _, codes in runs.groupby(list(runs)[1:])["block"]:
        names = [block.names[code] for code in codes]
        if len(names) > 2 and not (
            codes.is_monotonic_increasing or codes.is_monotonic_decreasing or names == sorted(names)
        ):
            answers = {"--column trial=none": "that of the rows", "--ignore block": "that of their numbers"}
            ask(Question(f"Blocks stand in the order {listed(names)}. In which order were they run?", answers))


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
    # Times and responses tell any two rows apart. A unit has few values, and holds for many rows or steps in turn.
    answers = {}
    for name in (name for name in [*user_columns(table), FILE] if name in table and name not in ROLES):
        changes, count = run_starts([pd.factorize(table[name])[0]]).sum(), table[name].nunique()
        if count > max(len(table) / 2, 2) or sample.duplicated([*roles, name]).any():
            continue
        kinds = ["step"] if changes > 0.9 * len(table) > count * 2 else ["session", "subject", "block"]
        for kind in [kind for kind in kinds if kind not in table][:2] or kinds[:1]:
            source = (
                "file"
                if name == FILE
                else f"{table.attrs.get('sources', {})[kind]}+{name}"
                if kind in table.attrs.get("sources", {})
                else name
            )
            answers[option("column", f"{kind}={source}")] = (
                f"{'their file' if name == FILE else name}, which is the {kind}"
            )
    text = (
        f"The same trial appears twice ({shared}): {locate(table, first)} and {locate(table, second)}. Repeated rows "
        f"in all: {len(repeated):,}. If they are copies, remove them. If not, what tells them apart?"
    )
    chosen = sample[labels(table["choice"].iloc[clashing]).codes >= 0] if "choice" in table else sample
    if not chosen.duplicated(roles).any():
        ask(Question(text, {option("where", "choice!="): "only those with a choice are trials; misses are then lost"}))
    ask(Question(text, dict(list(answers.items())[:8]) or {"--column trial=none": "nothing: the rows are in order"}))

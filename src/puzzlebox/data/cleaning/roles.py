"""Which column plays which role: by its usual names, or as the user says."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

import numpy as np
import pandas as pd

from puzzlebox.data.asking import Question, ask
from puzzlebox.data.cells import FILE, labels, listed, name_key, name_words, option, parse_numbers, user_columns
from puzzlebox.data.cleaning.expressions import Role, parse_role, role_values
from puzzlebox.data.cleaning.whole_outcomes import instead_of_one, instead_of_total, is_running_total, picks
from puzzlebox.data.vocabulary import (
    EVENT_ROLES,
    MEASURES,
    ONLY_OPTION,
    REWARD_WORDS,
    ROLES,
    TIERS,
    TRIAL_ROLES,
    WIDE_ROLES,
    names_of,
)
from puzzlebox.errors import DataError, unknown_name

_LOOSE_NAMES = {"id", "sid", "day", "date", "sessiondate"}  # these may instead number or stamp each row
# Words that may begin a word of a role's column, besides its usual names; and words that rule the column out.
_HINTS = {
    "choice": "key button side hand pick lever port option cho resp",
    "reward": "corr acc score money earn pellet fb pay won gain rew feedback",
}
_NEVER = {"time", "times", "onset", "offset", "duration", "delay", "started", "stopped", "rt", "cresp", "prob"}
_NEVER_FOR = {"choice": {"acc", "corr", "correct", "count"}, "reward": {"response", "resp", "ans", "answer", "count"}}
_SAMPLE = 20_000  # rows by which a suggestion is judged


def find_roles(
    table: pd.DataFrame, named: Mapping[str, str], *, usual: bool = True, events: bool | None = None
) -> dict[str, Role]:
    """The source of each role that the table has.

    Without `usual`, only a role's own name counts. `events` says whether the rows are timed events, if that is known.
    """
    roles = {}
    for role, text in named.items():
        if role not in ROLES and not MEASURES.fullmatch(role):
            others = ["rt", "rating", "stimulus", *(f"{kind}_<option>" for kind in ("reward", "offer", "p", "mean"))]
            raise DataError(str(unknown_name("role", role, [*ROLES, *others])))
        if text.casefold() != "none":
            roles[role] = parse_role(table, role, text)
    taken = {name for role in roles.values() if not (role.translation or role.mark == "order") for name in role.columns}
    free = [name for name in user_columns(table) if name not in taken]
    found = {role: _candidates(table, role, free, usual) for role in ROLES if role not in named}
    present = {role for role in ROLES if role in roles or found.get(role)}
    wanted, required = _layout(present, named, "choice" in map(name_key, free), events)
    if "step" in present and "trial" in found:  # jsPsych's trial_index counts screens, so each step has its own
        found["trial"] = [name for name in found["trial"] if name_key(name) not in ("trialindex", "t")]

    questions = []
    for role in wanted:
        names = found.get(role, [])
        if len(names) > 1 and not _interchangeable(table, role, names):
            text = f"More than one column could be the {role}: {listed(names)}. Which is it?"
            questions.append(Question(text, _answers(table, role, names)))
        elif names:
            roles[role] = Role.of(names[0])
        elif role in required and role not in roles:
            unused = [name for name in free if not any(name in found.get(other, []) for other in wanted)]
            answers = _answers(table, role, _nearest(table, role, unused))
            if role == "choice" and "rating" in (*roles, *map(name_key, free)):
                if not answers or role in named:
                    continue
                answers["--column choice=none"] = "there is none, as in Pavlovian conditioning"
            answers = answers or _otherwise(table, role, unused)
            questions.append(Question(f"No column holds the {role}. Which does?", answers))
    if questions:
        source = table[FILE].iloc[0] if FILE in table else "the table"
        text = f"The columns of {source} are: {listed(user_columns(table), 100)}.\n\n{questions[0].text}"
        ask(Question(text, questions[0].answers), *questions[1:])
    return {role: source for role, source in roles.items() if role in wanted or MEASURES.fullmatch(role)}


def usual_column(table: pd.DataFrame, role: str) -> str | None:
    """The first column that has one of a role's usual names."""
    return next(iter(_candidates(table, role, user_columns(table), True)), None)


def assign_roles(table: pd.DataFrame, roles: Mapping[str, Role]) -> pd.DataFrame:
    """The table with each role under its standard name. Other columns stay, renamed if they have a role's name."""
    values = {role: role_values(table, role, source) for role, source in roles.items()}
    used_up = {source.columns[0] for source in roles.values() if source.is_plain}
    used_up -= {"stimulus"} - {*roles}  # as the state, it is still what a model may weigh
    reserved = {name_key(role) for role in (*(EVENT_ROLES if "event" in roles else TRIAL_ROLES), *roles)}
    for name in table.columns:
        if name not in used_up:
            new_name = name
            while name_key(new_name) in reserved or (new_name != name and new_name in table):
                new_name += "_original"
            values[new_name] = table[name]
    if not {"choice", "choice1", "event"} & values.keys():
        values["choice"] = pd.Series(ONLY_OPTION, table.index)
    assigned = gathered(values)
    assigned.attrs["sources"] = {role: source.text for role, source in roles.items()}  # for error messages
    return assigned


def gathered(columns: Mapping[str, pd.Series]) -> pd.DataFrame:
    """A table of these. Many are copied into blocks, or pandas would warn each time that one more is added."""
    return pd.DataFrame(columns, copy=len(columns) > 60)


def _layout(
    present: set[str], named: Mapping[str, str], has_choice: bool, events: bool | None
) -> tuple[Iterable[str], set[str]]:
    """The roles that this kind of table can have, and those that it must."""
    if events is None and not {"choice", "choice1"} & {*named}:
        bare = "time" in present and {"event", "option"} & present and "reward" not in present and not has_choice
        trials = has_choice or {"choice", "reward"} <= present
        events = bool(bare) or ({"time", "event"} <= present and ("event" in named or not trials))
    if events:
        return EVENT_ROLES, {"time", "event"}
    second = {"choice2", "state2"} & present
    if "choice1" in present and second and ("choice1" in named or not (has_choice or "choice" in named)):
        roles = [role for role in TRIAL_ROLES + WIDE_ROLES if role not in ("choice", "state", "step")]
        return roles, {"reward", "choice1", "state2"}
    return TRIAL_ROLES, {"choice", "reward"}


def _candidates(table: pd.DataFrame, role: str, free: list[str], usual: bool) -> list[str]:
    for tier in TIERS[role][: None if usual else 1]:
        names = [name for name in free if name_key(name) in tier]
        names = [name for name in names if name_key(name) not in _LOOSE_NAMES or _groups_rows(table[name])]
        if role not in ("choice", "reward", "time", "event"):  # a field that the experimenter left blank
            names = [name for name in names if table[name].count()]
        if names:
            return names
    return []


def _groups_rows(column: pd.Series) -> bool:
    return 0 < column.nunique() <= len(column) / 2


def _interchangeable(table: pd.DataFrame, role: str, names: list[str]) -> bool:
    if role == "subject":
        return all(np.array_equal(pd.factorize(table[names[0]])[0], pd.factorize(table[name])[0]) for name in names)
    return all(table[names[0]].equals(table[name]) for name in names)


def _answers(table: pd.DataFrame, role: str, names: list[str]) -> dict[str, str]:
    """An option for each of these columns, with what it holds. For a running total, what it totals."""
    answers: dict[str, str] = {}
    sample = table.head(_SAMPLE)
    for name in names:
        if role == "reward" and is_running_total(parse_numbers(sample[name])[0]):
            answers |= instead_of_total(sample, name, name)
        elif role == "reward" and (either := instead_of_one(sample, name)):
            answers |= either
        else:
            answers.setdefault(option("column", f"{role}={name}"), f"it holds {listed(labels(sample[name]).names, 5)}")
    return answers


def _otherwise(table: pd.DataFrame, role: str, names: list[str]) -> dict[str, str]:
    """Where no name suggests the role: a choice may be picked from columns such as `better` and `worse`."""
    bare = [name for name in names if role == "choice" and len(name_words(name)) == 1][:50]
    texts = [text for name in bare for text in picks(table.head(_SAMPLE), name)[1].values()]
    return {option("column", f"{role}={text}"): "one of two columns" for text in texts} or {f"--column {role}=NAME": ""}


def _nearest(table: pd.DataFrame, role: str, names: list[str]) -> list[str]:
    """The columns whose names come close to a role's, and whose values could be its."""
    usual, hints = names_of(role), tuple(_HINTS.get(role, role).split())
    sample, near = table.head(_SAMPLE), []
    for name in names:
        words = set(name_words(name.rpartition(".")[2]))  # in `Pick.RESP`, the first word names only the screen
        alike = words & usual or any(word.startswith(hints) for word in words)
        barred = role != "time" and words & (_NEVER | _NEVER_FOR.get(role, set()))
        if barred or not (alike or get_close_matches(name_key(name), usual, cutoff=0.78)):
            continue
        found = labels(sample[name])
        readable = role != "reward" or parse_numbers(sample[name], REWARD_WORDS)[1].sum() < (found.codes >= 0).sum() / 2
        if len(found.names) > 1 and (readable or words & usual) and (role != "choice" or len(found.names) <= 20):
            near.append((not name.endswith(".keys"), (found.codes < 0).mean(), name))
    return [name for *_, name in sorted(near)[:4]]

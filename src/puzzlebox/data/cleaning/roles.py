"""Which column plays which role: by its usual names, or as the user says."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import lru_cache

import numpy as np
import pandas as pd

from puzzlebox.data.cells import FILE, ROW, Labels, label_key, labels, listed, numbers, option, tidy
from puzzlebox.errors import DataError, unknown_name


def _numbered(names: str) -> str:
    return " ".join(name + end for name in names.split() for end in ("", "id", "number", "num", "no", "nr", "n"))


# After a role's own name come these, tier by tier. Two columns in one tier are a question for the user.
_USUAL_NAMES = {
    "subject": (
        _numbered("subject subj sub sbj participant animal mouse rat bird pigeon monkey person patient worker")
        + " subjectname animalname mousename subjectcode participantcode subjidx pid ppid ppt prolificpid",
        "id",
    ),
    "session": (_numbered("session sess ses") + " sessionindex sessionidx", "sessiondate", "day", "date", "run runid"),
    "block": (_numbered("block") + " blockindex blockidx nblock",),
    "trial": (
        _numbered("trial") + " trials ntrial itrial trialidx trialcount trialinblock trialinsession",
        "trialindex",
        "round",
        "t",
    ),
    "step": ("trialstage trialstep",),
    "state": ("cue",),
    "choice": (
        "choices chosen action response resp chosenoption chosenarm chosenside animalresponse keypressed",
        "deck arm decision selection choiceside chosendeck chosenstimulus",
    ),
    "reward": ("rewards outcome payoff rewarded rew reinforced reinforcement", "feedback points win rewardvolume"),
    "schedule_block": (),
    "forced": ("isforced forcedchoice forcedtrial",),
    "scored": (),
    "available": ("offered availableoptions",),
    "choice1": ("level1choice stage1choice choicestage1 action1 firstchoice",),
    "state2": ("stage2state secondstate level2state",),
    "choice2": ("level2choice stage2choice choicestage2 action2 secondchoice",),
    "time": ("times timesec timeseconds seconds timestamp eventtime",),
    "event": ("eventtype eventname",),
    "option": ("side lever key alternative",),
    "amount": (),
}
ROLES = tuple(_USUAL_NAMES)
WIDE_ROLES = ("choice1", "state2", "choice2")
_EVENT_ROLES = ("subject", "session", "time", "event", "option", "amount")
_TRIAL_ROLES = tuple(role for role in ROLES if role not in (*WIDE_ROLES, *_EVENT_ROLES[2:]))
_LOOSE_NAMES = {"id", "day", "date", "sessiondate"}  # these may instead number or stamp each row
_HINTS = {"choice": "key button side hand pick lever port option", "reward": "corr acc score money earn pellet"}
_TIERS = {
    role: [{role.replace("_", "")}, *(set(tier.split()) for tier in tiers)] for role, tiers in _USUAL_NAMES.items()
}
KNOWN_NAMES = frozenset(name for tiers in _TIERS.values() for tier in tiers for name in tier) - {"t"} | {"gain", "loss"}


@dataclass(frozen=True)
class Role:
    """Where a role's values come from: one or several columns, perhaps with their labels translated."""

    columns: tuple[str, ...]
    signs: tuple[int, ...] = (1,)  # for a reward that is a sum
    translation: tuple[tuple[str, str], ...] = ()
    date_order: str | None = None  # "dmy" or "mdy"


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """A column name without its case, spacing, punctuation or a unit in brackets."""
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=\w)\s*[(\[][^()\[\]]*[)\]]\W*$", "", name.replace("#", "no")).casefold())


def user_columns(table: pd.DataFrame) -> list[str]:
    """The columns that the user knows of."""
    return [name for name in table.columns if name not in (FILE, ROW)]


def matching_columns(table: pd.DataFrame, name: str) -> list[str]:
    """The column with exactly this name, else those that differ from it only in case and spacing."""
    return [name] if name in table else [other for other in user_columns(table) if name_key(other) == name_key(name)]


def find_column(table: pd.DataFrame, name: str) -> str:
    """The column that the user means by `name`."""
    found = matching_columns(table, name.strip())
    if len(found) != 1:
        raise DataError(str(unknown_name("column", name, found or user_columns(table))))
    return found[0]


def find_roles(table: pd.DataFrame, named: Mapping[str, str], *, usual: bool = True) -> dict[str, Role]:
    """The source of each role that the table has. Without `usual`, only a role's own name counts."""
    roles = {}
    for role, text in named.items():
        if role not in ROLES and not role.startswith("reward_"):
            raise DataError(str(unknown_name("role", role, [*ROLES, "reward_<option>"])))
        if text.casefold() != "none":
            roles[role] = _parse_role(table, role, text)
    taken = {name for role in roles.values() if not role.translation for name in role.columns}
    free = [name for name in user_columns(table) if name not in taken]
    found = {role: _candidates(table, role, free, usual) for role in ROLES if role not in named}
    present = {role for role in ROLES if role in roles or found.get(role)}
    wanted, required = _layout(present, named, has_choice="choice" in map(name_key, free))
    if "step" in present and "trial" in found:  # jsPsych's trial_index counts screens, so each step has its own
        found["trial"] = [name for name in found["trial"] if name_key(name) not in ("trialindex", "t")]

    problems = []
    for role in wanted:
        names = found.get(role, [])
        if len(names) > 1 and not _interchangeable(table, role, names):
            choices = " or ".join(option("column", f"{role}={name}") for name in names)
            problems.append(f"More than one column could be the {role}: {listed(names)}. Say which: {choices}")
        elif names:
            roles[role] = Role((names[0],))
        elif role in required and role not in roles:
            unused = [name for name in free if not any(name in found.get(other, []) for other in wanted)]
            problems.append(f"No column holds the {role}. Name it: {_nearest(role, unused)}")
    if problems:
        source = table[FILE].iloc[0] if FILE in table else "the table"
        raise DataError("\n".join([*problems, f"The columns of {source} are: {listed(user_columns(table), 100)}."]))
    return {role: source for role, source in roles.items() if role in wanted or role.startswith("reward_")}


def usual_column(table: pd.DataFrame, role: str) -> str | None:
    """The first column that has one of a role's usual names."""
    return next(iter(_candidates(table, role, user_columns(table), True)), None)


def assign_roles(table: pd.DataFrame, roles: Mapping[str, Role]) -> pd.DataFrame:
    """The table with each role under its standard name. Other columns stay, renamed if they have a role's name."""
    values = {role: _values(table, role, source) for role, source in roles.items()}
    used_up = {source.columns[0] for source in roles.values() if len(source.columns) == 1 and not source.translation}
    reserved = {name_key(role) for role in (_EVENT_ROLES if "event" in roles else (*_TRIAL_ROLES, *roles))}
    for name in table.columns:
        if name not in used_up:
            new_name = name
            while name_key(new_name) in reserved or (new_name != name and new_name in table):
                new_name += "_original"
            values[new_name] = table[name]
    assigned = pd.DataFrame(values, index=table.index, copy=False)
    assigned.attrs["sources"] = {role: source.columns[0] for role, source in roles.items()}  # for error messages
    return assigned


def _layout(present: set[str], named: Mapping[str, str], has_choice: bool) -> tuple[Iterable[str], set[str]]:
    """The roles that this kind of table can have, and those that it must."""
    if "time" in present and {"event", "option"} & present and "reward" not in present and not has_choice:
        return _EVENT_ROLES, {"time", "event"}
    if {"time", "event"} <= present and ("event" in named or not (has_choice or {"choice", "reward"} <= present)):
        return _EVENT_ROLES, {"time", "event"}
    if {"choice1", "choice2"} <= present and ("choice1" in named or not (has_choice or "choice" in named)):
        return [role for role in _TRIAL_ROLES + WIDE_ROLES if role not in ("choice", "state", "step")], {
            "reward",
            *WIDE_ROLES,
        }
    return _TRIAL_ROLES, {"choice", "reward"}


def _candidates(table: pd.DataFrame, role: str, free: list[str], usual: bool) -> list[str]:
    for tier in _TIERS[role][: None if usual else 1]:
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


def _nearest(role: str, names: list[str]) -> str:
    usual = set().union(*_TIERS[role], _HINTS.get(role, "").split())
    names = [name for name in names if not re.search(r"(time|onset|offset|duration|\.rt$)", name, re.IGNORECASE)]
    near = [name for name in names if get_close_matches(name_key(name), usual, cutoff=0.78)]
    near += [name for name in names if any(word in name_key(name) for word in usual) and name not in near]
    near.sort(key=lambda name: not name.endswith(".keys"))
    return " or ".join(option("column", f"{role}={name}") for name in near[:3] or ["NAME"])


def _parse_role(table: pd.DataFrame, role: str, text: str) -> Role:
    if text in table:
        return Role((text,))
    if match := re.fullmatch(r"(.+)\[(dmy|mdy)\]", text):
        return Role((find_column(table, match[1]),), date_order=match[2])
    if match := re.fullmatch(r"(.+?)\[(.+=.*)\]", text):
        pairs = [pair.rpartition("=") for pair in match[2].split(",")]
        if not all(equals for _, equals, _ in pairs):
            raise DataError(f"Cannot read {text!r}. Translate labels like this: outcome[win=1,loss=-1].")
        return Role((find_column(table, match[1]),), translation=tuple((old, new) for old, _, new in pairs))
    parts = re.split(r"([+-])" if role.startswith("reward") else r"(\+)", text)
    if len(parts) == 1 or (matching_columns(table, text) and not matching_columns(table, parts[0])):
        return Role((find_column(table, text),))
    signs = (1, *(1 if sign == "+" else -1 for sign in parts[1::2]))
    return Role(tuple(find_column(table, name) for name in parts[::2]), signs)


def _values(table: pd.DataFrame, role: str, source: Role) -> pd.Series:
    first = table[source.columns[0]]
    if source.translation:
        found = labels(first, blanks={""})
        names = [_translate(name, source.translation) for name in (*found.names, "")]
        return pd.Series(pd.array(names, dtype="str").take(found.codes), table.index)
    if len(source.columns) == 1:
        return first
    if role.startswith("reward"):
        terms = [sign * numbers(table, name, {"true": 1, "false": 0}) for sign, name in _signed(source)]
        return pd.DataFrame(np.column_stack(terms), table.index).sum(axis=1, min_count=1)
    parts = [_text(labels(table[name], blanks={""}, identifier=True), table.index) for name in source.columns]
    return parts[0].str.cat(parts[1:], sep="|" if role == "available" else "_")


def _signed(source: Role) -> Iterable[tuple[int, str]]:
    return zip(source.signs, source.columns, strict=True)


def _text(found: Labels, index: pd.Index) -> pd.Series:
    return pd.Series(found.categorical(), index).astype("str")


def _translate(name: str, translation: tuple[tuple[str, str], ...]) -> str:
    for old, new in translation:
        if label_key(name) == label_key(old) or (name and fnmatchcase(label_key(name), label_key(old))):
            return tidy(new)
    return name

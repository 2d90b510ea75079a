"""Every row is one trial of the task, and belongs to the subject, session and block that it was given."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from puzzlebox.data.asking import Question
from puzzlebox.data.cells import labels, listed, name_key, name_words, option, parse_numbers
from puzzlebox.data.cleaning.expressions import Role
from puzzlebox.data.cleaning.stray_labels import SURELY_A_MISS
from puzzlebox.data.cleaning.unused import FEW_VALUES
from puzzlebox.data.settings import Settings
from puzzlebox.data.trials import Trials, run_starts
from puzzlebox.data.vocabulary import YES_NO, names_of

_KINDS_OF_SCREEN = {"trialtype", "procedure", "screen", "eventtype", "sender", "trialcode"}
_KINDS_OF_PHASE = re.compile(r".*(phase|part|stage|type|procedure|running|block(name)?|cond(ition)?|task|mode)")
_PRACTICE = re.compile(r"(is)?prac(ti[cs]e)?(trials?|block|proc|list|phase)?[0-9]*")
_UNITS = {
    "subject": re.compile(r"group|genotype|sex|cohort|strain|device(number|id)?"),
    "session": re.compile(r"(visit|wave|timepoint)(id|number|num|no|nr)?"),
    "block": re.compile(r"(game|blk|problem)(id|number|num|no|nr)?|blocks?(loop)?thisn"),
}
_FEWEST_ROWS = 5  # of padding, or of a unit


def about_rows(trials: Trials, roles: Mapping[str, Role], settings: Settings, unused: list[str]) -> list[Question]:
    """Rows that may be no trials come first, since the other questions may go away with them."""
    if not settings.where and (
        found := _about_screens(trials, settings, unused)
        or _about_practice(trials.table, unused)
        or _about_padding(trials, unused)
    ):
        return found
    return _about_second_table(roles, unused) + _about_units(trials, roles, settings, unused)


def _about_screens(trials: Trials, settings: Settings, unused: list[str]) -> list[Question]:
    table, missed = trials.table, trials.choice < 0
    if settings.trials is not None or not missed.any():
        return []
    for name in (name for name in unused if name.endswith(".thisN") or name_key(name) in _KINDS_OF_SCREEN):
        found = labels(table[name])
        chosen = np.unique(found.codes[~missed])
        others = [found.keys[code] if code >= 0 else "" for code in np.setdiff1d(found.codes, chosen)]
        if chosen[0] < 0 or not others:
            continue
        if name.endswith(".thisN") and "" in others:
            condition = f"{name}!="
        elif not name.endswith(".thisN") and not all(not key or SURELY_A_MISS.search(key) for key in others):
            condition = f"{name}={'|'.join(found.names[code] for code in chosen)}"
        else:
            continue
        text = "Some rows without a choice look like instructions or other screens. Which rows are trials?"
        answers = {option("where", condition): "these, or give a condition of your own"}
        return [Question(text, answers | {option("ignore", name): "all: the others are misses"})]
    return []


def _about_practice(table: pd.DataFrame, unused: list[str]) -> list[Question]:
    for name in unused:
        is_flag = _PRACTICE.fullmatch(name_key(name))
        if not (is_flag or _KINDS_OF_PHASE.fullmatch(name_key(name))) or not 1 < table[name].nunique() <= FEW_VALUES:
            continue
        kinds = labels(table[name]).names
        marks = [
            k
            for k in kinds
            if _PRACTICE.fullmatch(name_key(k)) or (is_flag and YES_NO.get(k.casefold(), k) in (1, "1"))
        ]
        if 0 < len(marks) < len(kinds):
            answers = {option("where", f"{name}!={'|'.join(marks)}"): "yes", option("ignore", name): "no: fit them too"}
            return [Question(f"Some rows have {name} = {listed(marks)}. Should practice be left out?", answers)]
    return []


def _about_padding(trials: Trials, unused: list[str]) -> list[Question]:
    """Arrays that were made for more trials than were run end in zeros, which only a time can tell from choices."""
    if "0" not in trials.options:
        return []
    for name in (name for name in unused if {"rt", "time", "latency", "onset"} & {*name_words(name)}):
        zero = parse_numbers(trials.table[name])[0] == 0
        blank = zero & (trials.choice == trials.options.index("0")) & (trials.reward == 0)
        at_ends = blank[trials.session_starts[1:] - 1].sum()
        if (
            blank.sum() >= _FEWEST_ROWS
            and (zero == blank).all()
            and at_ends == (np.diff(blank, prepend=False) & blank).sum()
        ):
            answers = {option("where", f"{name}!=0"): "yes", option("ignore", name): "no: they are trials"}
            text = f"Sessions end in {blank.sum():,} rows whose choice, reward and {name} are 0. Are they only padding?"
            return [Question(text, answers)]
    return []


def _about_second_table(roles: Mapping[str, Role], unused: list[str]) -> list[Question]:
    if "choice" not in roles or (again := f"{roles['choice'].text}.1") not in unused:
        return []
    text = f"Is {again} part of a second table beside the first? If so, put that below the first."
    return [Question(text, {option("ignore", again): "no: it adds nothing"})]


def _about_units(trials: Trials, roles: Mapping[str, Role], settings: Settings, unused: list[str]) -> list[Question]:
    """A column that names a unit, and changes now and then where memory goes on."""
    for name in unused:
        role = next((role for role, pattern in _UNITS.items() if pattern.fullmatch(name_key(name))), None)
        if role is None or role in settings.column or (role == "block" and (settings.reset_on or "block" in roles)):
            continue
        changes = run_starts([pd.factorize(trials.table[name].ffill().bfill())[0]])
        changes[trials.memory_starts[:-1]] = False
        if 0 < changes.sum() < len(trials) / _FEWEST_ROWS:
            source = (
                f"{name}+{roles[role].text}" if role in roles and name_key(roles[role].text) in names_of(role) else name
            )
            flags = option("column", f"{role}={source}") + " --reset-on block" * (role == "block")
            answers = {flags: "yes, and learning starts afresh", option("ignore", name): "no"}
            return [Question(f"{name} changes within a session. Does another {role} begin there?", answers)]
    return []

"""Columns that bear on the task although they have no role: they are put to use, or asked about."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from puzzlebox.data.asking import Question
from puzzlebox.data.cells import labels, listed, name_key, name_words, option, parse_numbers
from puzzlebox.data.cleaning.expressions import Role
from puzzlebox.data.settings import Settings
from puzzlebox.data.trials import Trials, run_starts
from puzzlebox.data.vocabulary import ROLES, names_of

FEW_VALUES = 24

_LONGEST_USUAL_SECONDS = 100
_STATE_NAMES = re.compile(
    r"(stim|stimulus|stimuli|pair|cue|cs|conditionedstimulus|context|condition|cond|odou?r|tone|image|symbol|picture|face|fractal|trialtypes?)"
    r"(id|type|name|num|number|pair|cond|file)?"
)
_SHOWN = re.compile(
    r"(stim|stimulus|stimuli|image|img|pic|picture|symbol|shape|fractal|card|cue|item|object|option|bandit)?"
    r"(id|type|name|num|number|file|index|idx)?"
)
_PAYS = r"(reward|rew|rwd|win|pay|payoff|bait|baiting)"
# A bare `probability_left` is what models give for choosing left.
_SCHEDULES = {
    "p": re.compile(rf"p|prob|{_PAYS}(p|prob|probability)|(p|prob|probability){_PAYS}"),
    "mean": re.compile(rf"mu|mean|{_PAYS}mean|mean{_PAYS}"),
}
_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}
_KINDS_OF_TRIAL = re.compile(r".*(type|kind|cond|condition|mode|forced?|free(trial)?|instructed|choice)")
_FORCED = re.compile(r"(forced?|instructed)(?![a-z]).*")


def with_schedule(table: pd.DataFrame, names: list[str], options: tuple[str, ...], notes: list[str]) -> pd.DataFrame:
    """With columns such as `Prob_left` or `reward_probabilityL` also under the names that analyses look for."""
    endings = [
        {name_key(name), *(side for side in _SIDES if _SIDES[side] == _SIDES.get(name.casefold()))} for name in options
    ]
    for kind in _SCHEDULES:
        if any(f"{kind}_{name}".casefold() in map(str.casefold, table.columns) for name in options):
            continue
        for family in _families(names, _SCHEDULES[kind]):
            found = [next((family[end] for end in sorted(own) if end in family), "") for own in endings]
            if all(found) and (scale := _scale(table, found, kind)):
                notes.append(f"The schedule is in {listed(found)}.")
                columns = (parse_numbers(table[name])[0] / scale for name in found)
                table = table.assign(
                    **{f"{kind}_{name}": values for name, values in zip(options, columns, strict=True)}
                )
                break
    return table


def remarks_on(table: pd.DataFrame) -> list[str]:
    """What the summary should say of the numbers that are carried along under standard names."""
    remarks = []
    if stakes := [name for name in table.columns if name.startswith("offer_")]:
        remarks.append(f"Stakes shown before the choice, which count only in a model that uses them: {listed(stakes)}.")
    if "rt" in table and pd.Series(parse_numbers(table["rt"].head(1000))[0]).median() > _LONGEST_USUAL_SECONDS:
        remarks.append("rt is taken to be in milliseconds. To convert the column itself, add --column 'rt=rt[ms]'.")
    return remarks


def about_unused(trials: Trials, roles: Mapping[str, Role], settings: Settings, names: list[str]) -> list[Question]:
    """The questions that the columns with these names raise."""
    return [
        *(_about_sides(trials, roles, names) or _about_schedule(trials, names)),
        *_about_forcing(trials.table, settings, names),
        *(_about_second_state(trials, roles, names) or _about_states(trials, settings, names)),
    ]


def _families(names: list[str], stem: re.Pattern[str]) -> list[dict[str, str]]:
    """Columns whose names are one stem and another word each, by that word."""
    families: dict[str, dict[str, str]] = {}
    for name in names:
        words = name_words(name)
        for place, word in enumerate(words):
            if stem.fullmatch(rest := "".join(words[:place] + words[place + 1 :])):
                families.setdefault(rest, {})[word] = name
    return list(families.values())


def _sides(names: list[str], stem: re.Pattern[str]) -> list[tuple[str, str]]:
    families = ({_SIDES.get(word): name for word, name in family.items()} for family in _families(names, stem))
    return [(family["left"], family["right"]) for family in families if "left" in family and "right" in family]


def _scale(table: pd.DataFrame, names: list[str], kind: str) -> int:
    """What to divide a schedule by: 100 for percentages, and 0 if these are no such numbers."""
    values, unreadable = zip(*(parse_numbers(table[name]) for name in names), strict=True)
    if np.any(unreadable) or np.isnan(values).all(axis=1).any():
        return 0
    low, high = np.nanmin(values), np.nanmax(values)
    return 1 if kind == "mean" or (low >= 0 and high <= 1) else 100 * bool(low >= 0 and high <= 100)


def _assignments(options: tuple[str, ...]) -> list[tuple[str, str]]:
    """Which of two options may be the left one, and which the right."""
    sides = [next((_SIDES[word] for word in name_words(name) if word in _SIDES), None) for name in options]
    both = [(options[0], options[1]), (options[1], options[0])]
    return [both[sides[0] == "right"]] if set(sides) == {"left", "right"} else both


def _about_sides(trials: Trials, roles: Mapping[str, Role], names: list[str]) -> list[Question]:
    table, source = trials.table, roles.get("choice")
    if source is None or source.picked or len(trials.options) != 2:
        return []
    if len(_assignments(trials.options)) > 1 and max(map(len, trials.options)) > 3:  # these name things, not keys
        return []
    for left, right in _sides(names, _SHOWN):
        shown = [set(labels(table[name].head(100_000)).keys) for name in (left, right)]
        numbers = np.array([parse_numbers(table[name].head(1000))[0] for name in (left, right)])
        if not 1 < len(shown[0]) <= 500 or (numbers[np.isfinite(numbers)] % 1).any():
            continue
        if shown[0] | shown[1] <= {name.casefold() for name in trials.options} - {"0", "1", "2"}:
            continue
        if (table.groupby(trials.state)[[left, right]].nunique() <= 1).all(axis=None):  # the states tell them apart
            continue
        answers = {
            source.translated(
                "choice", {one: f"{{{left}}}", other: f"{{{right}}}"}
            ): f"the stimulus; {one} took the left one"
            for one, other in _assignments(trials.options)
        }
        answers[f"{option('ignore', left)} {option('ignore', right)}"] = f"{listed(trials.options)} themselves"
        return [Question(f"{left} and {right} change from trial to trial. What did subjects learn about?", answers)]
    return []


def _about_schedule(trials: Trials, names: list[str]) -> list[Question]:
    described = any(f"p_{name}".casefold() in map(str.casefold, trials.table.columns) for name in trials.options)
    for left, right in [] if described or len(trials.options) != 2 else _sides(names, _SCHEDULES["p"]):
        if scale := _scale(trials.table, [left, right], "p"):
            mark = "[%]" * (scale == 100)
            answers = {
                f"{option('column', f'p_{one}={left}{mark}')} {option('column', f'p_{other}={right}{mark}')}": one
                for one, other in _assignments(trials.options)
            }
            answers[f"{option('ignore', left)} {option('ignore', right)}"] = "neither"
            return [Question(f"{left} and {right} look like the schedule. Which option is the left one?", answers)]
    return []


def _about_forcing(table: pd.DataFrame, settings: Settings, names: list[str]) -> list[Question]:
    if {"forced", "scored", "available"} & {*table.columns, *settings.column}:
        return []
    for name in (name for name in names if _KINDS_OF_TRIAL.fullmatch(name_key(name))):
        if not 1 < table[name].nunique() <= FEW_VALUES:
            continue
        found = labels(table[name])
        flagged = _FORCED.fullmatch(" ".join(name_words(name)).removeprefix("is ")) and {*found.keys} <= {
            "0",
            "1",
            "true",
            "false",
        }
        if name_key(name) in ("free", "isfree", "freetrial") and {*found.keys} <= {"0", "1", "true", "false"}:
            answers = {option("column", f"forced={name}[0=1,1=0]"): "yes: the others teach, but are not scored"}
            return [Question(f"Does {name} mark the free choices?", answers | {"--column forced=none": "no"})]
        forced = [label for label in found.names if _FORCED.fullmatch(" ".join(name_words(label)))]
        if flagged or forced:
            source = name if flagged else f"{name}[{''.join(f'{label}=1,' for label in forced)}*=0]"
            answers = {option("column", f"forced={source}"): "yes: they teach, but are not scored"}
            return [Question(f"Does {name} mark forced choices?", answers | {"--column forced=none": "no"})]
    return []


def _about_second_state(trials: Trials, roles: Mapping[str, Role], names: list[str]) -> list[Question]:
    keys = {name_key(name): name for name in names}
    second_choice = next((name for key, name in keys.items() if key in names_of("choice2")), None)
    if second_choice and "choice" in roles and "state" in roles and not trials.step.any():
        flags = " ".join(
            option("column", f"{new}={roles[old].text}") for new, old in (("choice1", "choice"), ("state2", "state"))
        )
        text = f"Is this a two-step task, whose second choice is in {second_choice}?"
        return [Question(text, {flags: "yes", option("ignore", second_choice): "no"})]
    second = next((name for key, name in keys.items() if key in names_of("state2")), None)
    if second is None or "state1" in keys or trials.step.any() or "state" in roles or "choice" not in roles:
        return []
    answers = {option("column", f"choice1={roles['choice'].text}"): "yes", option("ignore", second): "no"}
    return [Question(f"Is this a two-step task, in which the choice leads to {second}?", answers)]


def _about_states(trials: Trials, settings: Settings, names: list[str]) -> list[Question]:
    table = trials.table
    if "state" in table or "state" in settings.column:
        return []
    same_memory = np.ones(len(table), bool)
    same_memory[trials.memory_starts[:-1]] = False
    recurring = [
        name
        for name in names
        if _STATE_NAMES.fullmatch(name_key(name))
        and 1 < table[name].nunique() <= FEW_VALUES
        and (run_starts([pd.factorize(table[name])[0]]) & same_memory).any()
        and not (name_key(name) == "stimulus" and _is_graded(table[name]))
    ]
    answers = {option("column", f"state={name}"): f"yes, one for each {name}" for name in recurring}
    if trials.step.any() and any(name not in ROLES and 1 < table[name].nunique() <= FEW_VALUES for name in names):
        answers = answers or {"--column state=NAME": "this one"}
        text = "Trials have several steps. Which column says what state each step was in?"
        answers["--column state=none"] = "none: each step is one state"
        return [Question(text, answers | {"--column trial=step": "none: the step column just counts trials"})]
    text = f"A few values recur in {listed(recurring)}. Does the subject learn separately for each?"
    return [Question(text, answers | {"--column state=none": "no"})] if recurring else []


def _is_graded(column: pd.Series) -> bool:
    """Signed or fractional levels are strengths of evidence, and no names of things to learn about."""
    numbers, unreadable = parse_numbers(column)
    levels = np.unique(numbers[np.isfinite(numbers)])
    return not unreadable.any() and len(levels) > 2 and bool((levels < 0).any() or (levels % 1).any())

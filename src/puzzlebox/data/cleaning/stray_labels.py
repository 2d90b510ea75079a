"""An option is something that subjects really chose among, and two spellings are one label only if that is harmless."""

import re
from collections.abc import Mapping
from difflib import get_close_matches

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.asking import Question
from puzzlebox.data.cells import BLANKS, NUMBER, Labels, label_key, listed, name_key, option, spellings, tidy
from puzzlebox.data.cleaning.expressions import Role
from puzzlebox.data.cleaning.offers import Offers, describes_option
from puzzlebox.data.settings import Settings
from puzzlebox.data.trials import Trials

SURELY_A_MISS = re.compile(
    r"-?99+|-9|miss(ed|ing)?|omi(ssion|t|tted)|time.?out|no.?(resp|response|choice)|too.?slow"
    r"|\{?esc(ape)?\}?|abort(ed)?"
)
_MISS_CODES = {"-1", "0", "2", "3", "9"}
_NAMES_AN_OPTION = re.compile(r".*(choice|chosen|arm|deck|action|option|bandit|port|hole).*")
_COMMON = 5  # rows of a session


def miss_suspects(
    table: pd.DataFrame, choices: Labels, reward: NDArray[np.float64], episode: NDArray[np.int32], offers: Offers | None
) -> list[str]:
    """Labels beyond two real options that look like miss codes: they never earn more than the least that others do."""
    if len(choices.names) < 3:
        return []
    # A first step earns nothing itself, so a choice is judged by what its whole episode earned.
    earned = np.bincount(episode, np.nan_to_num(reward))
    outcomes = pd.Series(earned[episode]).groupby(choices.codes).agg(["min", "max", "size"]).drop(-1, errors="ignore")
    varies = outcomes["max"] > outcomes["min"]
    suspects = []
    for code, _, most, count in outcomes.itertuples():
        name = choices.names[code]
        if describes_option(table, name) or (offers and name.casefold() in offers.names):
            continue
        unpaid = not varies[code] and (most <= 0 or most < outcomes["min"][varies].min() or name == f"{most:g}" != "1")
        enough = varies.any() if name in _MISS_CODES else varies.sum() >= 2 and count >= 5
        if (unpaid and enough) or (SURELY_A_MISS.fullmatch(name.casefold()) and len(choices.names) < 20):
            suspects.append(name)
    return suspects


def about_options(
    trials: Trials, roles: Mapping[str, Role], settings: Settings, suspects: list[str], declared: bool
) -> list[Question]:
    """`declared` says that whoever made the table listed its options, as categories."""
    if settings.options:
        return []
    real = {option("options", ",".join(trials.options)): "no: these are all real options"}
    counts = dict(
        zip(trials.options, np.bincount(trials.choice + 1, minlength=len(trials.options) + 1)[1:], strict=True)
    )
    doubtful = [name for name in trials.options if counts[name] and not describes_option(trials.table, name)]
    if len(trials.options) == 1 and (trials.choice < 0).any() and not (settings.missed or settings.empty_choice):
        answers = {
            "--empty-choice nogo": "yes: holding back is the other option",
            option("options", f"{trials.options[0]},other"): "no: it is a miss, and the other option was never chosen",
        }
        return [Question(f"Every choice is {trials.options[0]!r} or empty. Is an empty choice a no-go?", answers)]
    if len(trials.options) < 3:
        return []
    stated = declared or "available" in trials.table
    if not stated and len(doubtful) == len(counts) and _look_like_ratings(trials.options, roles.get("choice")):
        text = f"The choices run from {trials.options[0]} to {trials.options[-1]}. Are they ratings or amounts?"
        source = roles["choice"].text
        ratings = f"{option('column', f'rating={source}')} --column choice=NAME"
        return [Question(text, {ratings: "yes, and this column has choices; no model fits ratings alone"} | real)]

    questions = []
    words = [name for name in doubtful if name.isalpha() and name not in suspects][:24]
    slips = {
        rare: usual
        for rare in words
        for usual in get_close_matches(rare, [name for name in words if counts[name] > 20 * counts[rare]], 1, 0.75)
    }
    if slips:
        mended = " ".join(
            roles[role].translated(role, slips) for role in ("choice", "choice1", "choice2") if role in roles
        )
        text = f"Some rare choices resemble common ones: {listed(map('='.join, slips.items()))}. Are they slips?"
        questions.append(Question(text, {mended: "yes"} | real))
    strays = [] if stated else [name for name in _strays(trials, counts) if name in doubtful and name not in slips]
    if missed := list(dict.fromkeys([*suspects, *strays])):
        text = (
            f"Choice {listed(f'{name} ({counts[name]:,} of {len(trials):,})' for name in missed)} looks like a miss "
            "code or a stray key: by its label, as it never pays, or as hardly anyone chose it. Is it?"
        )
        flags = " ".join(option("missed", name) for name in (*settings.missed, *missed))
        questions.append(Question(text, {flags: "yes: no choice was made"} | real))
    return questions


def _look_like_ratings(options: tuple[str, ...], source: Role | None) -> bool:
    if source is None or len(options) < 7 or not all(re.fullmatch(NUMBER, name) for name in options):
        return False
    values = np.array(options, float)
    numbered = (values % 1 == 0).all() and np.ptp(values) < 2 * len(values)  # as arms are
    scale = (values % 5 == 0).all() or (values % 1).any() or (values.min(), values.max()) == (0, 10)
    return bool(scale or (numbered and not _NAMES_AN_OPTION.fullmatch(name_key(source.text))))


def _strays(trials: Trials, counts: Mapping[str, int]) -> list[str]:
    """Labels that are far rarer than any option, or that only a few subjects have."""
    names = sorted((name for name in counts if counts[name]), key=lambda name: -counts[name])
    total = sum(counts.values())
    gap = next((n for n in range(2, len(names)) if 10 * counts[names[n]] <= counts[names[n - 1]]), len(names))
    rare = names[gap:] if sum(counts[name] for name in names[gap:]) <= total / 20 else []
    # A poor arm is rare too, so one that belongs in a row such as 1, 2, 3 or A, B, C must be rarer still.
    strays = [name for name in rare if not _in_a_row(names) or counts[name] < total / 200]
    if (subjects := len(trials.subject_starts) - 1) >= 4 and trials.available is None:
        used = np.zeros((subjects, len(counts) + 1), bool)
        used[np.repeat(np.arange(subjects), np.diff(trials.subject_starts)), trials.choice] = True
        share = dict(zip(trials.options, used.mean(axis=0), strict=False))
        shared = [name for name in names if share[name] >= 0.75]
        few = [name for name in names if share[name] <= 0.25]
        strays += few if len(shared) >= 2 and len(shared) + len(few) == len(names) else []
    return strays


def _in_a_row(names: list[str]) -> bool:
    ends = [re.fullmatch(r"(.*?)(-?[0-9]+|[A-Za-z])", name) for name in names]
    if not all(ends) or len({end[1] for end in ends if end}) > 1:
        return False
    places = [ord(end[2].lower()) if end[2].isalpha() else int(end[2]) for end in ends if end]
    return max(places) - min(places) == len(places) - 1


def about_spellings(
    table: pd.DataFrame, which: tuple[str, ...], roles: Mapping[str, Role], session: NDArray[np.int32]
) -> list[Question]:
    """Ask about labels, such as A and a, that would be merged although one session uses both many times."""
    questions = []
    for role in (role for role in which if role in table):
        source = role if role in roles or "state2" not in roles else {"choice": "choice1", "state": "state2"}[role]
        written = [tidy(value, identifier=True) for value in table[role].unique()]
        if source not in roles or len(set(map(label_key, written))) == len(set(written)):
            continue
        found = spellings(table[role])
        uses = pd.DataFrame({"session": session, "code": found.codes}).value_counts().reset_index()
        uses = uses[(uses["code"] >= 0) & (uses["count"] >= _COMMON)]
        uses["key"] = np.array(found.keys, object)[uses["code"]]
        uses = uses[uses["count"] >= uses.groupby(["session", "key"])["count"].transform("max") / 10]
        uses = uses[uses.duplicated(["session", "key"], keep=False) & ~uses["key"].isin(BLANKS)]
        groups = [sorted(found.names[code] for code in codes.unique()) for _, codes in uses.groupby("key")["code"]]
        if groups := [names for names in groups if role != "choice" or not _one_word(names)]:
            apart = {name: f"{name}_{n}" for names in groups for n, name in enumerate(names, 1)}
            same = {name: names[0] for names in groups for name in names[1:]}
            sources = [source, *(["choice2"] if source == "choice1" and "choice2" in roles else [])]
            answers = {
                " ".join(roles[each].translated(each, pairs) for each in sources): meaning
                for pairs, meaning in ((apart, "yes"), (same, "no"))
            }
            text = f"The {role} is often written both ways: {listed(map(' and '.join, groups), 4)}. Do they differ?"
            questions.append(Question(text, answers))
    return questions


def _one_word(names: list[str]) -> bool:
    """Nobody offers a choice between Left and left."""
    word = label_key(names[0])
    return len(word) > 2 and all(
        name.rstrip(".") in (word, word.upper(), word.title(), word.capitalize()) for name in names
    )

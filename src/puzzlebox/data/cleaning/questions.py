"""What only the user can know. Each question comes with the options that answer it."""

import re
from difflib import get_close_matches

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.cells import Labels, cell_text, labels, listed, option
from puzzlebox.data.cleaning.choices import Offers, describes_option
from puzzlebox.data.cleaning.roles import ROLES, name_key, user_columns
from puzzlebox.data.settings import Settings
from puzzlebox.data.trials import Trials, run_starts
from puzzlebox.errors import DataError

_SURELY_A_MISS = re.compile(r"-?99+|-9|miss(ed|ing)?|omi(ssion|t|tted)|time.?out|no.?(resp|response|choice)|too.?slow")
_MISS_CODES = {"-1", "0", "2", "3", "9"}
_STATE_NAMES = re.compile(
    r"(stim|stimulus|stimuli|pair|cue|context|condition|cond|odou?r|tone|image|symbol|trialtype)"
    r"(id|type|name|num|number|pair|cond|file)?"
)
_FEW_VALUES = 24


def miss_suspects(
    table: pd.DataFrame, choices: Labels, reward: NDArray[np.float64], episode: NDArray[np.int32], offers: Offers | None
) -> list[str]:
    """Labels beyond two real options that look like miss codes: what follows them never varies."""
    if len(choices.names) < 3:
        return []
    # A first step earns nothing itself, so a choice is judged by what its whole episode earned.
    earned = np.bincount(episode, np.nan_to_num(reward))
    outcomes = pd.Series(earned[episode]).groupby(choices.codes).agg(["min", "max", "size"]).drop(-1, errors="ignore")
    varies = outcomes["max"] > outcomes["min"]
    declared = isinstance(table["choice"].dtype, pd.CategoricalDtype)
    suspects = []
    for code, _, most, count in outcomes.itertuples():
        name = choices.names[code]
        if describes_option(table, name) or (offers and name.casefold() in offers.names):
            continue
        if name in _MISS_CODES and (most == 0 or most < outcomes["max"].max()):
            suspect = varies.any() and not varies[code]
        else:
            # A few equal wins in a row are common, and categories were declared by whoever made the table.
            enough = count >= (30 if most > 0 else 5) and not (declared and name.isalpha() and most > 0)
            suspect = varies.sum() >= 2 and not varies[code] and enough
        if suspect or (_SURELY_A_MISS.fullmatch(name.casefold()) and len(choices.names) < 20):
            suspects.append(name)
    return suspects


def ask(trials: Trials, settings: Settings, suspects: list[str]) -> None:
    """Stop with every open question at once."""
    questions = [
        *_about_rows(trials, settings),
        *_about_sessions(trials, settings),
        *_about_blocks(trials, settings),
        *_about_choices(trials, settings, suspects),
        *_about_spelling(trials, settings),
        *_about_rewards(trials, settings),
        *_about_states(trials, settings),
        *_about_identifiers(trials),
    ]
    if questions:
        opening = "one question" if len(questions) == 1 else f"{len(questions)} questions"
        closing = "In Python, each option is the keyword of the same name."
        raise DataError("\n\n".join([f"The data leave {opening} that only you can answer.", *questions, closing]))


def _question(text: str, answers: dict[str, str]) -> list[str]:
    width = max(map(len, answers))
    return ["\n".join([text, *(f"  {flag:<{width}}   {meaning}" for flag, meaning in answers.items())])]


def _about_rows(trials: Trials, settings: Settings) -> list[str]:
    table, missed = trials.table, trials.choice < 0
    if settings.where or not missed.any():
        return []
    for name in (name for name in user_columns(table) if name.endswith(".thisN") or name == "trial_type"):
        found = labels(table[name])
        if name != "trial_type" and (found.codes[~missed] >= 0).all() and (found.codes < 0).any():
            condition = f"{name}!="
        elif name == "trial_type" and "time_elapsed" in table and not np.isin(found.codes, found.codes[~missed]).all():
            condition = f"{name}={'|'.join(found.names[code] for code in np.unique(found.codes[~missed]))}"
        else:
            continue
        text = "Some rows without a choice look like instructions or other screens. Which rows are trials?"
        return _question(text, {option("where", condition): "these, or give a condition of your own"})
    return []


def _about_sessions(trials: Trials, settings: Settings) -> list[str]:
    sessions, subjects = len(trials.session_starts) - 1, len(trials.subject_starts) - 1
    if settings.reset_on or sessions < 5 * subjects or sessions < trials.ends_episode.sum():
        return []
    answers = {"--reset-on subject": "yes", "--reset-on session": "no: nothing can then be learned"}
    return _question("Every session has one trial. Does memory carry over from one to the next?", answers)


def _about_blocks(trials: Trials, settings: Settings) -> list[str]:
    if settings.reset_on or "block" not in trials.table or len(trials.memory_starts) == len(trials.session_starts):
        return []
    answers = {
        "--reset-on block": "yes: each block has new stimuli",
        "--reset-on session": "no: blocks are unsignalled changes, such as reversals",
    }
    return _question("There is a block column. Does learning start afresh in each block?", answers)


def _about_choices(trials: Trials, settings: Settings, suspects: list[str]) -> list[str]:
    if settings.options:
        return []
    if suspects:
        text = f"Choice {listed(suspects)} looks like a miss code, by its label or as its reward never varies. Is it?"
        answers = {
            " ".join(option("missed", name) for name in suspects): "yes: no choice was made",
            option("options", ",".join(trials.options)): "no: these are all real options",
        }
        return _question(text, answers)
    if len(trials.options) == 1 and (trials.choice < 0).any() and not (settings.missed or settings.empty_choice):
        answers = {
            "--empty-choice nogo": "yes: holding back is the other option",
            option("options", f"{trials.options[0]},other"): "no: it is a miss, and the other option was never chosen",
        }
        return _question(f"Every choice is {trials.options[0]!r} or empty. Is an empty choice a no-go?", answers)
    return []


def _about_spelling(trials: Trials, settings: Settings) -> list[str]:
    words = [name for name in trials.options if name.isalpha() and not describes_option(trials.table, name)]
    if settings.options or len(trials.options) < 3 or not 1 < len(words) <= _FEW_VALUES:
        return []
    counts = dict(
        zip(trials.options, np.bincount(trials.choice + 1, minlength=len(trials.options) + 1)[1:], strict=True)
    )
    slips = [
        f"{rare}={usual}"
        for rare in words
        for usual in get_close_matches(rare, [name for name in words if counts[name] > 20 * counts[rare] > 0], 1, 0.75)
    ]
    answers = {
        option("column", f"choice=choice[{','.join(slips)}]"): "yes",
        option("options", ",".join(trials.options)): "no: these are all real options",
    }
    return (
        _question(f"Some rare choices resemble common ones: {listed(slips)}. Are they slips?", answers) if slips else []
    )


def _about_rewards(trials: Trials, settings: Settings) -> list[str]:
    outcomes, empty = trials.teaches & trials.ends_episode, np.isnan(trials.reward)
    if settings.empty_reward is not None or not (outcomes & empty).any():
        return []
    seen = trials.reward[outcomes & ~empty]
    if not len(seen) or seen.min() != seen.max():
        return []
    answers = {"--empty-reward 0": "yes: nothing was earned", "--empty-reward none": "no: there was no feedback"}
    return _question(f"Every reward is {cell_text(seen[0])} or empty. Is an empty reward a 0?", answers)


def _about_states(trials: Trials, settings: Settings) -> list[str]:
    table = trials.table
    if "state" in table or "state" in settings.column:
        return []
    same_memory = np.ones(len(table), bool)
    same_memory[trials.memory_starts[:-1]] = False
    names = [
        name
        for name in user_columns(table)
        if _STATE_NAMES.fullmatch(name_key(name))
        and not any(text.startswith(f"{name}[") for text in settings.column.values())
        and 1 < table[name].nunique() <= _FEW_VALUES
        and (run_starts([pd.factorize(table[name])[0]]) & same_memory).any()
    ]
    answers = {option("column", f"state={name}"): f"yes, one for each {name}" for name in names}
    if trials.step.any() and any(name not in ROLES and 1 < table[name].nunique() <= _FEW_VALUES for name in table):
        answers = answers or {"--column state=NAME": "this one"}
        text = "Trials have several steps. Which column says what state each step was in?"
        answers["--column state=none"] = "none: each step is one state"
        return _question(text, answers | {"--column trial=step": "none: the step column just counts trials"})
    text = f"A few values recur in {listed(names)}. Does the subject learn separately for each?"
    return _question(text, answers | {"--column state=none": "no"}) if names else []


def _about_identifiers(trials: Trials) -> list[str]:
    if len(trials.states) <= _FEW_VALUES or trials.step.any():
        return []
    memory = np.repeat(np.arange(len(trials.memory_starts) - 1), np.diff(trials.memory_starts))
    if len(pd.unique(memory * len(trials.states) + trials.state)) < 0.95 * len(trials):
        return []
    text = (
        f"The state column has {len(trials.states):,} values that hardly ever recur within a {trials.reset_on}, so "
        "nothing could be learned about them. Is it an identifier?"
    )
    answers = {"--column state=none": "yes", "--column state=NAME": "yes, and this column has the states"}
    return _question(
        text, answers | ({} if trials.reset_on == "subject" else {"--reset-on subject": "no: they recur later"})
    )

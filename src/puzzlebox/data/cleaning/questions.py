"""What only the user can know. Each question comes with the options that answer it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from puzzlebox.data.asking import Question, ask
from puzzlebox.data.cells import FILE, cell_text
from puzzlebox.data.cleaning.choices import declares_options
from puzzlebox.data.cleaning.chronology import about_order
from puzzlebox.data.cleaning.copies import about_copies, describe_copies, find_copies
from puzzlebox.data.cleaning.expressions import Role
from puzzlebox.data.cleaning.ordering import Ordered
from puzzlebox.data.cleaning.rows import about_rows
from puzzlebox.data.cleaning.stray_labels import about_options, about_spellings
from puzzlebox.data.cleaning.unused import FEW_VALUES, about_unused
from puzzlebox.data.cleaning.whole_outcomes import about_outcomes, about_total
from puzzlebox.data.settings import Settings
from puzzlebox.data.trials import Trials


def questioned(
    trials: Trials,
    ordered: Ordered,
    roles: Mapping[str, Role],
    settings: Settings,
    unused: list[str],
    suspects: list[str],
) -> Trials:
    """The trials without any copies, if they leave no question. `ordered` has their rows as they were written."""
    written, declared = ordered.table, declares_options(ordered.table, roles)
    part = written[FILE].cat.codes.to_numpy() if FILE in written else None
    simulated = declared and part is None  # learners without noise repeat each other, and payoffs may follow any rule
    copies = (
        {} if settings.duplicates == "keep" or (simulated and not settings.duplicates) else find_copies(trials, part)
    )
    new_unit = ordered.new_session | ordered.new_memory
    questions = [
        *about_rows(trials, roles, settings, unused),
        *_about_sessions(trials, settings),
        *_about_blocks(trials, settings),
        *about_order(written, unused, trials.choice >= 0, new_unit, ordered.numbered, ordered.shuffled),
        *about_options(trials, roles, settings, suspects, declared),
        *about_spellings(written, ("choice", "state"), roles, np.cumsum(ordered.new_session, dtype=np.int32)),
        *_about_rewards(trials, settings),
        *([] if simulated and roles["reward"].text == "reward" else about_total(trials, roles["reward"], unused)),
        *about_outcomes(trials, roles, unused),
        *about_unused(trials, roles, settings, unused),
        *_about_identifiers(trials),
        *about_copies(trials, {} if settings.duplicates else copies),
    ]
    if questions:
        ask(*questions)
    if not copies:
        return trials
    rest = trials.select(~np.isin(np.cumsum(ordered.new_session) - 1, list(copies)))
    return replace(rest, notes=(*rest.notes, f"Left out, as copies: {describe_copies(trials, copies)}."))


def _about_sessions(trials: Trials, settings: Settings) -> list[Question]:
    sessions, subjects = len(trials.session_starts) - 1, len(trials.subject_starts) - 1
    if settings.reset_on or sessions < 5 * subjects or sessions < trials.ends_episode.sum():
        return []
    answers = {"--reset-on subject": "yes", "--reset-on session": "no: nothing can then be learned"}
    return [Question("Every session has one trial. Does memory carry over from one to the next?", answers)]


def _about_blocks(trials: Trials, settings: Settings) -> list[Question]:
    if settings.reset_on or "block" not in trials.table or len(trials.memory_starts) == len(trials.session_starts):
        return []
    answers = {
        "--reset-on block": "yes: each block has new stimuli",
        "--reset-on session": "no: blocks are unsignalled changes, such as reversals",
    }
    return [Question("There is a block column. Does learning start afresh in each block?", answers)]


def _about_rewards(trials: Trials, settings: Settings) -> list[Question]:
    outcomes, empty = trials.teaches & trials.ends_episode, np.isnan(trials.reward)
    if settings.empty_reward is not None or not (outcomes & empty).any():
        return []
    seen = trials.reward[outcomes & ~empty]
    if not len(seen) or seen.min() != seen.max():
        return []
    answers = {"--empty-reward 0": "yes: nothing was earned", "--empty-reward none": "no: there was no feedback"}
    return [Question(f"Every reward is {cell_text(seen[0])} or empty. Is an empty reward a 0?", answers)]


def _about_identifiers(trials: Trials) -> list[Question]:
    if len(trials.states) <= FEW_VALUES or trials.step.any():
        return []
    memory = np.repeat(np.arange(len(trials.memory_starts) - 1), np.diff(trials.memory_starts))
    if len(pd.unique(memory * len(trials.states) + trials.state)) < 0.95 * len(trials):
        return []
    text = (
        f"The state column has {len(trials.states):,} values that hardly ever recur within a {trials.reset_on}, so "
        "nothing could be learned about them. Is it an identifier?"
    )
    answers = {"--column state=none": "yes", "--column state=NAME": "yes, and this column has the states"}
    answers |= {} if trials.reset_on == "subject" else {"--reset-on subject": "no: they recur later"}
    return [Question(text, answers)]

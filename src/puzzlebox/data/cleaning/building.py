"""From a table whose roles are known to checked `Trials`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.cells import (
    FILE,
    ROW,
    Labels,
    flags,
    label_key,
    labels,
    listed,
    name_key,
    not_a_number,
    numbers,
    parse_numbers,
    refuse_cells,
    user_columns,
)
from puzzlebox.data.cleaning.choices import declares_options, keep_options, read_choices, read_states
from puzzlebox.data.cleaning.chronology import SESSION_POSITION
from puzzlebox.data.cleaning.expressions import Role, role_values
from puzzlebox.data.cleaning.offers import (
    Offers,
    as_cells,
    instruct,
    offered,
    offered_by_state,
    offered_by_stretch,
    read_offers,
    shown_columns,
)
from puzzlebox.data.cleaning.ordering import Ordered, put_in_order
from puzzlebox.data.cleaning.questions import questioned
from puzzlebox.data.cleaning.stray_labels import miss_suspects
from puzzlebox.data.cleaning.unused import remarks_on, with_schedule
from puzzlebox.data.cleaning.whole_outcomes import from_total
from puzzlebox.data.settings import Settings
from puzzlebox.data.trials import Trials, boundaries, run_starts
from puzzlebox.data.vocabulary import REWARD_WORDS, ROLES, TRIAL_ROLES
from puzzlebox.errors import DataError


def build_trials(
    table: pd.DataFrame, roles: Mapping[str, Role], settings: Settings, notes: list[str], *, settled: bool
) -> Trials:
    """Order, code and check the rows. A `settled` table was written by `convert`, and leaves no questions."""
    if settings.reset_on == "block" and "block" not in table:
        raise DataError("--reset-on block needs a block column. Name it: --column block=NAME")
    reset_on = settings.reset_on or ("block" if "block" in table else "session")
    ignored = {name for name in table.columns if name_key(name) in map(name_key, settings.ignore)}
    spent = {name for source in roles.values() if not source.is_plain for name in (*source.columns, *source.picked)}
    spent |= {f"{name}_original" for name in spent} | ignored
    spare = [] if settled else [name for name in user_columns(table) if name not in (*TRIAL_ROLES, *ignored)]
    ordered = put_in_order(table, reset_on, roles, {*table.columns} - {SESSION_POSITION} if settled else ignored, notes)
    table, new_episode = ordered.table, ordered.new_episode
    if not settings.reset_on and (ordered.new_memory == ordered.new_session).all():
        reset_on = "session"
    episode, step = np.arange(len(table), dtype=np.int32), np.zeros(len(table), np.int32)
    if not new_episode.all():
        step = episode - np.maximum.accumulate(episode * new_episode)
        episode = np.cumsum(new_episode, dtype=np.int32) - 1
    ends_episode = np.roll(new_episode, -1)

    table, offers, choices = _choices(table, settings, spare, notes)
    instructed = False if settled or declares_options(table, roles) else None
    if step.max() == 1 and (choices.codes[step == 1] < 0).all():
        choices, instructed = instruct(table, choices, step), True
    reward, unreadable = _rewards(ordered, roles["reward"])
    suspects = [] if settled else miss_suspects(table, choices, reward, episode, offers)
    if settings.options:
        choices = keep_options(table, choices, settings.options, suspects)
    missed = choices.codes < 0
    teaches = ~missed if new_episode.all() else np.bincount(episode, missed)[episode] == 0

    asked_about = choices.among({label_key(name) for name in suspects})
    _refuse_rewards(table, roles["reward"], unreadable & teaches & ~asked_about)
    reward[np.isnan(reward) & ~ends_episode & ~missed] = 0  # the outcome is still to come
    if settings.empty_reward is not None:
        reward[np.isnan(reward) & teaches] = settings.empty_reward
    if step.any():
        _refuse_copied_rewards(reward, teaches & ~ends_episode)
    if teaches.any() and np.isnan(reward).all(where=teaches):
        raise DataError("Every reward is empty. Name the column of rewards: --column reward=NAME")

    states = read_states(table, step, teaches & ~asked_about, len(choices.names))
    forced, counted = flags(table, "forced", blank=False), flags(table, "scored", blank=True)
    if offers:
        available = offered(table, offers, choices)
    else:
        available = offered_by_state(choices, states, step, instructed, notes)
        if available is None and not (settled or "available" in settings.column):
            available = offered_by_stretch(table, choices, ordered.new_memory, notes)
        if available is not None and not settled:  # so that a part of the table, read again, has the same offers
            table = table.assign(available=as_cells(available, choices.names))
    scored = teaches & counted & ~forced
    if available is not None:  # where one option is on offer there is no choice to predict
        scored &= available.sum(axis=1) > 1
    unused = [name for name in spare if name not in spent]
    table, forgone = _forgone(
        with_schedule(table, unused, choices.names, notes), choices, ignored | {*roles["reward"].columns}
    )
    unused = [name for name in unused if name in table]
    columns = {"choice": choices.categorical(), "reward": reward}
    optional = {"state": states.categorical, "forced": forced.copy, "scored": counted.copy}
    table = table.assign(**columns, **{role: make() for role, make in optional.items() if role in table})
    front = [role for role in ROLES[: ROLES.index("reward") + 1] if role in table]
    table.attrs = {}
    trials = Trials(
        table=table[front + [name for name in table.columns if name not in (*front, FILE, ROW)]],
        options=choices.names,
        states=states.names,
        reset_on=reset_on,
        choice=choices.codes,
        reward=np.where(missed, np.nan, reward) if missed.any() else reward,
        state=np.maximum(states.codes, 0),
        step=step,
        ends_episode=ends_episode,
        teaches=teaches,
        scored=scored,
        available=available,
        forgone=forgone,
        subject_starts=boundaries(ordered.new_subject),
        session_starts=boundaries(ordered.new_session),
        memory_starts=boundaries(ordered.new_memory),
        notes=(*notes, *remarks_on(table)),
        position=table.index,
    )
    return trials if settled else questioned(trials, ordered, roles, settings, unused, suspects)


def _choices(
    table: pd.DataFrame, settings: Settings, spare: list[str], notes: list[str]
) -> tuple[pd.DataFrame, Offers | None, Labels]:
    """The choices and what was on offer, which some of the `spare` columns may show."""
    offers = read_offers(table)
    choices = read_choices(table, settings, offers)
    if offers or "available" in settings.column or not (shown := shown_columns(table, spare, choices)):
        return table, offers, choices
    notes.append(f"The options on offer are those in {' and '.join(shown)}.")
    source = Role("+".join(shown), tuple(shown), "_")
    table = table.assign(available=role_values(table.assign(choice=choices.categorical()), "available", source))
    table.attrs = {"sources": table.attrs.get("sources", {}) | {"available": source.text}}
    return _choices(table, settings, [], notes)


def _rewards(ordered: Ordered, source: Role) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Each row's reward, and the rows whose cell holds something else."""
    table = ordered.table
    reward, unreadable = parse_numbers(table["reward"], REWARD_WORDS)
    reward = np.where(unreadable, np.nan, reward)
    if source.mark == "total":
        blocks = [pd.factorize(table["block"])[0]] if "block" in table else []
        reward = from_total(reward, ordered.new_subject, run_starts([np.cumsum(ordered.new_session), *blocks]))
    return reward, unreadable


def _refuse_rewards(table: pd.DataFrame, source: Role, unreadable: NDArray[np.bool_]) -> None:
    if unreadable.any():
        words = [name for name in labels(table["reward"].head(100_000)).names if name[0].isalpha()]
        advice = f". Or give each label its value: {source.translated('reward', dict.fromkeys(words, 'VALUE'))}"
        problem = not_a_number(table["reward"], unreadable)
        refuse_cells(table, "reward", unreadable, problem + (advice if 0 < len(words) <= 6 else ""))


def _refuse_copied_rewards(reward: NDArray[np.float64], early: NDArray[np.bool_]) -> None:
    rows = np.flatnonzero(early)
    if len(rows) >= 10 and np.ptp(reward[rows]) > 0 and (reward[rows] == reward[rows + 1]).all():
        raise DataError(
            "Every step of a trial has the same reward, which would count it more than once. "
            "Keep each reward on the step that earned it, and leave the other steps empty or 0."
        )


def _forgone(table: pd.DataFrame, choices: Labels, unseen: set[str]) -> tuple[pd.DataFrame, NDArray[np.float64] | None]:
    """The `reward_<option>` columns as numbers under their standard names, and as an array. `unseen` are no such."""
    positions = {key: position for position, key in enumerate(choices.keys)}
    found = {
        name: positions[label_key(name[7:])]
        for name in table.columns
        if name[:7].casefold() in ("reward_", "reward ", "reward.") and label_key(name[7:]) in positions
    }
    table = table.rename(columns={name: f"{name}_original" for name in unseen & {*found}})
    if not (found := {name: position for name, position in found.items() if name not in unseen}):
        return table, None
    if len(set(found.values())) < len(found):
        raise DataError(f"Two of the columns {listed(found)} hold the same option's payoff. Remove one.")
    forgone = np.full((len(table), len(positions)), np.nan)
    for name, position in found.items():
        forgone[:, position] = values = numbers(table, name, REWARD_WORDS)
        table = table.assign(**{name: values}).rename(columns={name: f"reward_{choices.names[position]}"})
    return table, forgone

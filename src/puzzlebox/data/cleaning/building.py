"""From a table whose roles are known to checked `Trials`."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.cells import (
    FILE,
    ROW,
    YES_NO,
    Labels,
    flags,
    label_key,
    labels,
    listed,
    not_a_number,
    numbers,
    option,
    parse_numbers,
    refuse_cells,
)
from puzzlebox.data.cleaning.choices import (
    keep_options,
    offered,
    offered_by_state,
    read_choices,
    read_offers,
    read_states,
)
from puzzlebox.data.cleaning.ordering import put_in_order
from puzzlebox.data.cleaning.questions import ask, miss_suspects
from puzzlebox.data.cleaning.roles import ROLES
from puzzlebox.data.settings import Settings
from puzzlebox.data.trials import Trials, boundaries
from puzzlebox.errors import DataError

_REWARD_WORDS = (
    YES_NO
    | dict.fromkeys(["win", "won", "reward", "rewarded", "correct", "hit", "success"], 1.0)
    | dict.fromkeys(["loss", "lose", "lost", "unrewarded", "no reward", "no_reward", "noreward", "no win"], 0.0)
    | dict.fromkeys(["incorrect", "wrong", "error", "failure", "miss"], 0.0)
)


def build_trials(
    table: pd.DataFrame, settings: Settings, notes: list[str], *, date_order: str | None, settled: bool
) -> Trials:
    """Order, code and check the rows. A `settled` table was written by `convert`, and leaves no questions."""
    if settings.reset_on == "block" and "block" not in table:
        raise DataError("--reset-on block needs a block column. Name it: --column block=NAME")
    reset_on = settings.reset_on or ("block" if "block" in table else "session")
    ordered = put_in_order(table, reset_on, date_order, notes)
    table, new_episode = ordered.table, ordered.new_episode
    if not settings.reset_on and (ordered.new_memory == ordered.new_session).all():
        reset_on = "session"
    episode, step = np.arange(len(table), dtype=np.int32), np.zeros(len(table), np.int32)
    if not new_episode.all():
        step = episode - np.maximum.accumulate(episode * new_episode)
        episode = np.cumsum(new_episode, dtype=np.int32) - 1
    ends_episode = np.roll(new_episode, -1)

    offers = read_offers(table)
    choices = read_choices(table, settings, offers)
    reward, unreadable = parse_numbers(table["reward"], _REWARD_WORDS)
    reward = np.where(unreadable, np.nan, reward)
    suspects = [] if settled else miss_suspects(table, choices, reward, episode, offers)
    if settings.options:
        choices = keep_options(table, choices, settings.options, suspects)
    missed = choices.codes < 0
    teaches = ~missed if new_episode.all() else np.bincount(episode, missed)[episode] == 0

    asked_about = choices.among({label_key(name) for name in suspects})
    _refuse_rewards(table, unreadable & teaches & ~asked_about)
    reward[np.isnan(reward) & ~ends_episode & ~missed] = 0  # the outcome is still to come
    if settings.empty_reward is not None:
        reward[np.isnan(reward) & teaches] = settings.empty_reward
    if step.any():
        _refuse_copied_rewards(reward, teaches & ~ends_episode)
    if teaches.any() and np.isnan(reward).all(where=teaches):
        raise DataError("Every reward is empty. Name the column of rewards: --column reward=NAME")

    states = read_states(table, step, teaches & ~asked_about, len(choices.names))
    forced, counted = flags(table, "forced", blank=False), flags(table, "scored", blank=True)
    available = offered(table, offers, choices) if offers else _offered_by_state(choices, states, step, notes)
    table, forgone = _forgone(table, choices)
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
        scored=teaches & counted & ~forced,
        available=available,
        forgone=forgone,
        subject_starts=boundaries(ordered.new_subject),
        session_starts=boundaries(ordered.new_session),
        memory_starts=boundaries(ordered.new_memory),
        notes=tuple(notes),
        position=table.index,
    )
    if not settled:
        ask(trials, settings, suspects)
    return trials


def _refuse_rewards(table: pd.DataFrame, unreadable: NDArray[np.bool_]) -> None:
    if unreadable.any():
        words = [name for name in labels(table["reward"].head(100_000)).names if name[0].isalpha()]
        values = ",".join(f"{word}=VALUE" for word in words)
        advice = f". Or give each label its value: {option('column', f'reward=reward[{values}]')}"
        problem = not_a_number(table["reward"], unreadable)
        refuse_cells(table, "reward", unreadable, problem + (advice if 0 < len(words) <= 6 else ""))


def _refuse_copied_rewards(reward: NDArray[np.float64], early: NDArray[np.bool_]) -> None:
    rows = np.flatnonzero(early)
    if len(rows) >= 10 and np.ptp(reward[rows]) > 0 and (reward[rows] == reward[rows + 1]).all():
        raise DataError(
            "Every step of a trial has the same reward, which would count it more than once. "
            "Keep each reward on the step that earned it, and leave the other steps empty or 0."
        )


def _offered_by_state(
    choices: Labels, states: Labels, step: NDArray[np.int32], notes: list[str]
) -> NDArray[np.bool_] | None:
    masks = offered_by_state(choices, states, bool(step.any()))
    if masks is None:
        return None
    sets = [
        f"{name}: {'|'.join(np.array(choices.names)[mask])}" for name, mask in zip(states.names, masks, strict=True)
    ]
    notes.append(f"Going by the choices made, each state offers its own options ({listed(sets, 4)}).")
    return np.vstack([masks, np.ones(len(choices.names), bool)])[states.codes]


def _forgone(table: pd.DataFrame, choices: Labels) -> tuple[pd.DataFrame, NDArray[np.float64] | None]:
    """The `reward_<option>` columns as numbers under their standard names, and as an array."""
    positions = {key: position for position, key in enumerate(choices.keys)}
    found = {
        name: positions[label_key(name[7:])]
        for name in table.columns
        if name[:7].casefold() in ("reward_", "reward ", "reward.") and label_key(name[7:]) in positions
    }
    if not found:
        return table, None
    if len(set(found.values())) < len(found):
        raise DataError(f"Two of the columns {listed(found)} hold the same option's payoff. Remove one.")
    forgone = np.full((len(table), len(positions)), np.nan)
    for name, position in found.items():
        forgone[:, position] = values = numbers(table, name, _REWARD_WORDS)
        table = table.assign(**{name: values}).rename(columns={name: f"reward_{choices.names[position]}"})
    return table, forgone

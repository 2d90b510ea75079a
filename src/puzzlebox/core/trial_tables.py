"""Between tables of trials and the columns that the engine reads and writes."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.arrays import Columns, Floats, Integers
from puzzlebox.core.agent import improper
from puzzlebox.core.layout import Layout
from puzzlebox.core.record import Record, as_in, by_option, further_columns, numbers_for
from puzzlebox.core.rewards import Rewards, win_rules
from puzzlebox.core.task import Task
from puzzlebox.data import Trials
from puzzlebox.data.cells import label_key, labels, parse_numbers
from puzzlebox.data.response_times import refuse_code_for_missing, response_times
from puzzlebox.data.vocabulary import YES_NO
from puzzlebox.errors import PuzzleboxError

# What a rollout records where a deadline passed, where the policy is NaN, and where it does not sum to 1.
MISSED, NO_CHOICE, IMPROPER_CHOICE = -1, -2, -3


def encode_trials(data: Trials, names: tuple[str, ...], responses: tuple[str, ...], measured: set[str]) -> Record:
    """With the further columns and the responses of these names, and the sizes of those to be `measured`."""
    multistep, states = not data.ends_episode.all(), data.states
    # Nobody gets feedback halfway through an episode and calls it missing.
    reward = np.where(np.isnan(data.reward) & ~data.ends_episode, 0.0, data.reward) if multistep else data.reward
    feedback = ~np.isnan(reward)
    columns: Columns = {"choice": data.choice, "reward": np.where(feedback, reward, 0.0), "feedback": feedback}
    columns |= {"teaches": data.teaches, "scored": data.scored}
    optional = {"available": data.available, "forgone": data.forgone, "state": data.state if len(states) > 1 else None}
    columns |= {name: column for name, column in optional.items() if column is not None}
    if multistep:
        columns |= {f"next_{n}": np.roll(columns[n], -1, axis=0) for n in ("state", "available") if n in columns}
        columns |= {"done": data.ends_episode, "first": np.roll(data.ends_episode, 1)}
        states = _add_cut_offs(data, columns)
    # Flags that never vary are left out, and the compiler drops the work that they would cause.
    columns = {n: c for n, c in columns.items() if not (n in ("teaches", "scored", "feedback") and c.all())}
    if (rules := win_rules(data)) is not None:
        columns["win_rule"] = rules
    columns |= further_columns(data.table, names, data.options, data.teaches)
    numbers = {name: columns[f"column:{name}"] for name in names}
    for name in (name for name in responses if name != "choice"):
        numbers[name] = response_in(data, name)
        columns[f"response:{name}"], known = np.nan_to_num(numbers[name], nan=1.0), ~np.isnan(numbers[name])
        columns |= {} if known[data.teaches].all() else {f"known:{name}": known}
    sizes = tuple((name, _measures(each[data.teaches])) for name, each in numbers.items() if name in measured)
    rewards = replace(
        Rewards.of(reward[data.teaches]), steps=float(np.median(np.diff(data.memory_starts))), columns=sizes
    )
    if multistep:  # a step's mean reward is no guide to what an episode brings, so values start at 0
        episodes_each = data.ends_episode.sum() / (len(data.memory_starts) - 1)
        rewards = replace(rewards, neutral=0.0, endless=bool(episodes_each < 1.5))
    is_choice = True if data.available is None else data.available.sum(axis=1) > 1
    return Record(
        data.table.copy(deep=False),  # so that later edits cannot show in the results
        columns,
        Layout(data.options, states, multistep, data.forgone is not None),
        rewards,
        np.where(data.scored & is_choice, data.choice, -1),
        data.subject_starts,
        data.session_starts,
        data.memory_starts,
    )


def response_in(data: Trials, name: str) -> Floats:
    """A response beside the choice, with NaN where it is missing or the user does not want it scored."""
    values: Floats
    if name == "rt":
        values = response_times(data).seconds
    else:
        values = numbers_for(data.table, spelt := as_in(data.table, name), data.teaches)
        refuse_code_for_missing(values[data.teaches], name, spelt)
        if np.isnan(values[data.teaches]).all():
            raise PuzzleboxError(f"The column {name} is empty.")
    return np.where(data.table.get("scored", True), values, np.nan)


def _measures(column: Floats) -> Rewards:
    """Of a column that parameters are scaled to. Unless it has both signs, 0 is no natural middle, and its mean is."""
    found = Rewards.of(column)
    return found if found.lowest < 0 < found.highest else replace(found, neutral=float(np.nanmean(column)))


def _add_cut_offs(data: Trials, columns: Columns) -> tuple[str, ...]:
    """Point episodes that ran out of time at the state that they reached. Returns the states, with any new ones."""
    table = data.table
    if (
        "cut_off" not in table
        or not (cut := (parse_numbers(table["cut_off"], YES_NO)[0] == 1) & data.ends_episode).any()
    ):
        return data.states
    columns["cut_off"], states = cut, data.states
    if "next_state" in table:
        reached = labels(table["next_state"][cut], blanks={""})
        known = set(map(label_key, states))
        states += tuple(name for name in reached.names if label_key(name) not in known)
        columns["state"], columns["next_state"] = data.state, np.roll(data.state, -1)
        columns["next_state"][cut] = reached.recoded(states).codes
    if "next_state" in columns:  # with no word of where it led, the last step has no target to learn from
        columns["feedback"] &= ~cut | ("next_state" in table) & (columns["next_state"] >= 0)
    if "next_available" in table and "next_available" in columns:
        offers = [set(map(label_key, str(cell).split("|"))) for cell in table["next_available"][cut].fillna("")]
        keys = list(map(label_key, data.options))
        columns["next_available"][cut] = [[key in offer or offer == {""} for key in keys] for offer in offers]
    return states


def require_choices(model: str, codes: NDArray[np.signedinteger]) -> None:
    """Refuse a rollout in which the model could not choose."""
    if (worst := codes.min(initial=0)) == IMPROPER_CHOICE:
        raise improper(model)
    if worst == NO_CHOICE:
        raise PuzzleboxError(f"The probabilities of {model} turned into NaN, so it could not choose.")


def tabulate_trials(model: str, task: Task, rows: Columns, starts: Integers) -> Columns:
    """The rows of a rollout as the columns of a table."""
    layout = task.layout
    require_choices(model, rows["choice"])
    rows.pop("done", None)
    clock = rows.pop("clock")
    table = {"trial": np.ones_like(clock) if task.continuing else clock}
    if "step" in rows:
        table["step"] = rows.pop("step")
    if "state" in rows:
        table["state"] = pd.Categorical.from_codes(rows.pop("state"), layout.states, validate=False)
    if "available" in rows:
        table["available"] = _offers(rows.pop("available"), layout.options)
    table["choice"] = pd.Categorical.from_codes(rows.pop("choice"), layout.options, validate=False)
    table["reward"] = rows.pop("reward")
    if "forgone" in rows:
        table |= by_option({"reward": rows.pop("forgone")}, layout.options)
    reached = _reached(task, rows, starts)
    return table | by_option(rows, layout.options) | reached


def _reached(task: Task, rows: Columns, starts: Integers) -> Columns:
    """Where the episodes that ran out of time had got to. A continuing world's one episode always does."""
    state, available = rows.pop("next_state", None), rows.pop("next_available", None)
    if task.continuing and "cut_off" in rows:
        rows["cut_off"][starts[1:] - 1] = True
    if state is None or not (cut := rows["cut_off"]).any():
        return {}
    columns = {"next_state": pd.Categorical.from_codes(np.where(cut, state, -1), task.layout.states, validate=False)}
    if available is not None:
        columns["next_available"] = pd.Series(_offers(available, task.layout.options)).where(cut).array
    return columns


def _offers(available: NDArray[np.generic], options: tuple[str, ...]) -> pd.Categorical:
    packed = np.ascontiguousarray(np.packbits(available.astype(bool), axis=1))
    codes = np.zeros(len(packed), np.int64)
    for byte in packed.T:
        codes = pd.factorize(codes * 256 + byte)[0]
    example = np.zeros(codes.max() + 1, int)
    example[codes] = np.arange(len(codes))
    names = ["|".join(np.array(options)[offer.astype(bool)]) for offer in available[example]]
    return pd.Categorical.from_codes(codes, names)

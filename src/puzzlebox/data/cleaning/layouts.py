"""Tables that are not one plain row per choice: wide two-step tables, and the codes of hBayesDM and other tools."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from puzzlebox.data.cells import Labels, label_key, labels, name_key, natural_key, numbers, refuse_cells, user_columns
from puzzlebox.data.cleaning.choices import FIRST_STATE
from puzzlebox.data.cleaning.expressions import matching_columns
from puzzlebox.data.settings import Settings
from puzzlebox.data.vocabulary import WIDE_ROLES, YES_NO
from puzzlebox.errors import DataError


def decode(table: pd.DataFrame, named: Mapping[str, str], notes: list[str]) -> tuple[pd.DataFrame, dict[str, str]]:
    """Spell out the conventions that a table's column names give away, except for roles that the user has named."""
    columns = {name_key(name): name for name in user_columns(table)}
    implied: dict[str, str] = {}
    if {"level1choice", "level2choice"} <= columns.keys() and not {"state2", "choice2"} & {*named, *columns}:
        table = _split_second_stage(table, columns["level2choice"])
        notes.append("Second choices 1 and 2 were made in state 1, and 3 and 4 in state 2.")
    if {"subjid", "type", "choice"} <= columns.keys() and not {"choice", "available", "state"} & {*named}:
        table = _name_stimuli(table, columns["type"], columns["choice"], notes)
    if "keypressed" in columns and "choice" not in columns and _is_binary(table[columns["keypressed"]]):
        implied["choice"] = f"{columns['keypressed']}[1=go,0=nogo]"
    if {"gain", "loss"} <= columns.keys() and not {"reward", "outcome"} & {*named, *columns}:
        loss = numbers(table, columns["loss"])
        refuse_cells(table, columns["loss"], (loss > 0) & (loss < 0).any(), "is positive, but other losses are not")
        implied["reward"] = f"{columns['gain']}{'-' if (loss > 0).any() else '+'}{columns['loss']}"
    if {"choice", "feedbacktype", "contrastleft"} <= columns.keys():  # IBL: the sign is that of the wheel's turn
        implied["choice"] = f"{columns['choice']}[1=left,-1=right,0=]"
        if "contrastright" in columns:
            implied["state"] = implied["stimulus"] = f"{columns['contrastright']}-{columns['contrastleft']}"
        if {"responsetimes", "gocuetimes"} <= columns.keys() and "rt" not in {*columns, *named}:
            table = table.assign(rt=numbers(table, columns["responsetimes"]) - numbers(table, columns["gocuetimes"]))
    if {"animalresponse", "rewardedhistoryl", "rewardedhistoryr"} <= columns.keys():  # Allen Institute foraging
        implied["choice"] = f"{columns['animalresponse']}[0=left,1=right,2=]"
        implied["reward"] = f"{columns['rewardedhistoryl']}+{columns['rewardedhistoryr']}"
        if "reward" not in named:
            table = _add_free_water(table, columns, notes)
            implied["reward"] += "+free_water" * ("free_water" in table)
        if {"baitleft", "baitright"} <= columns.keys():
            notes.append(f"{columns['baitleft']} and {columns['baitright']} say whether a reward was waiting.")
    if (free := columns.get("freechoice")) and "forced" not in columns and _is_binary(table[free]):
        implied["forced"] = f"{free}[1=0,true=0,0=1,false=1]"
    return table, implied | dict(named)


def lengthen(table: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """A two-step table with one row per trial as one with a row per step. There need be no second choice."""
    if "available" in table or settings.empty_choice:
        raise DataError("Offered sets and --empty-choice need a two-step table with one row per step.")
    first = labels(table["choice1"])
    second = labels(table["choice2"]) if "choice2" in table else Labels(np.full(len(table), -1, np.int32), ())
    options = sorted({label_key(name): name for name in (*second.names, *first.names)}.values(), key=natural_key)
    reached = labels(table["state2"])
    if FIRST_STATE in reached.keys:
        raise DataError(f"The first state is named {FIRST_STATE!r}, so state2 cannot be. Give it another label.")
    choices = np.column_stack([first.recoded(options).codes, second.recoded(options).codes])
    begun = Labels(np.zeros_like(reached.codes), (FIRST_STATE,))
    if "state1" in table and "state1" not in settings.ignore and len((found := labels(table["state1"])).names) > 1:
        begun = Labels(found.codes, tuple(f"{FIRST_STATE} {name}" for name in found.names))
    states = np.column_stack([begun.codes, reached.codes + len(begun.names) * (reached.codes >= 0)])
    long = table.drop(columns=list(WIDE_ROLES), errors="ignore").take(np.repeat(np.arange(len(table)), 2))
    step = np.tile([1, 2], len(table))
    long.index = 2 * long.index + step - 1
    return long.assign(
        step=step,
        state=Labels(states.ravel(), (*begun.names, *reached.names)).categorical(),
        choice=Labels(choices.ravel(), tuple(options)).categorical(),
        reward=long["reward"].where(step == 2),
    )


def _add_free_water(table: pd.DataFrame, columns: Mapping[str, str], notes: list[str]) -> pd.DataFrame:
    """The Allen Institute's `rewarded_history` leaves out water that the rig gave unasked at the chosen port."""

    def either(*keys: str) -> np.ndarray:
        found = [numbers(table, columns[key], YES_NO) > 0 for key in keys if key in columns]
        return np.any([np.zeros(len(table), bool), *found], axis=0)

    left, right = either("autowaterl", "antibiasleftwater"), either("autowaterr", "antibiasrightwater")
    if not (left | right).any():
        return table
    response = numbers(table, columns["animalresponse"])
    taken = (left & (response == 0)) | (right & (response == 1))
    notes.append(
        f"Free water at the chosen port counts as a reward, on {taken.sum():,} trials. On "
        f"{((left | right) & ~taken).sum():,} more it came at the other port, or no choice was made."
    )
    return table.assign(free_water=(taken & ~either("rewardedhistoryl", "rewardedhistoryr")).astype(int))


def _is_binary(column: pd.Series) -> bool:
    return column.nunique() < 10 and set(labels(column).keys) <= {"0", "1", "true", "false"}


def _split_second_stage(table: pd.DataFrame, name: str) -> pd.DataFrame:
    code = numbers(table, name)
    valid = np.isin(code, [1, 2, 3, 4])
    return table.assign(state2=np.where(valid, (code + 1) // 2, np.nan), choice2=np.where(valid, 2 - code % 2, code))


def _name_stimuli(table: pd.DataFrame, pair_column: str, choice_column: str, notes: list[str]) -> pd.DataFrame:
    """The selection task: type 12 offers stimuli 1 and 2, and choice 1 takes the first of them."""
    pairs = labels(table[pair_column])
    coded = pairs.codes.min() >= 0 and all(re.fullmatch(r"[1-9]{2}", name) for name in pairs.names)
    if not coded or not _is_binary(table[choice_column]) or matching_columns(table, "available"):
        return table
    notes.append("The two digits of type are the stimuli on offer; choice 1 took the first, and 0 the second.")
    pair, took_first = np.array(pairs.names, int)[pairs.codes], numbers(table, choice_column, {"true": 1, "false": 0})
    return table.rename(columns={choice_column: "chose_first"}).assign(
        choice=np.where(np.isnan(took_first), np.nan, np.where(took_first == 1, pair // 10, pair % 10)),
        available=Labels(pairs.codes, tuple("|".join(sorted(name)) for name in pairs.names)).plain(),
    )

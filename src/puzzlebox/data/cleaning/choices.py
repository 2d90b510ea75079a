"""The options and states, and those of each row."""

import re
from collections.abc import Collection
from statistics import median

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.cells import (
    BLANKS,
    NUMBER,
    Labels,
    label_key,
    labels,
    listed,
    natural_key,
    option,
    refuse_cells,
    tidy,
)
from puzzlebox.data.cleaning.offers import Offers, describes_option
from puzzlebox.data.settings import Settings
from puzzlebox.errors import DataError

MAX_OPTIONS = 1_000
MAX_STATES = 100_000
MAX_PAIRS = 500_000  # states x options, each of which a learner keeps in memory
MAX_CELLS = 500_000_000  # rows x options
FIRST_STATE = "start"
_ORDER_COLUMNS = {"choice": "option_order", "option": "option_order", "state": "state_order"}


def read_choices(table: pd.DataFrame, settings: Settings, offers: Offers | None) -> Labels:
    """Each row's choice among the labels that occur or are offered; -1 on a miss."""
    column = table["choice"]
    _refuse_measurements(column, settings, offers)
    declared = {label_key(name) for name in settings.options} | set(offers.names if offers else ())
    missed = {label_key(name) for name in settings.missed}
    found = labels(column, blanks=BLANKS - declared - missed - {"-"})
    if "-" not in declared | missed and "+" not in found.names:
        found = found.recoded(name for name in found.names if name != "-")
    several = found.among({key for key in found.keys if re.fullmatch(r"\[.*,.*\]", key)} - declared - missed)
    refuse_cells(table, "choice", several, "holds several responses. Keep the one that counted")

    names = dict(zip(found.keys, found.names, strict=True))
    extra = [*(offers.names.values() if offers else ()), *([settings.empty_choice] if settings.empty_choice else [])]
    if isinstance(column.dtype, pd.CategoricalDtype):  # a simulation names its options even if one is never chosen
        named = [tidy(name) for name in column.cat.categories]
        named = [name for name in named if label_key(name) in names or describes_option(table, name)]
        if len(named) > len(names):
            names = {label_key(name): name for name in named}
    if unseen := {label_key(name): name for name in extra if label_key(name) not in names}:
        names = dict(sorted((names | unseen).items(), key=lambda item: natural_key(item[1])))
    if offers and len(offers.sets) == 1:
        names = {key: names[key] for key in offers.names} | names
    choices = found.recoded(name for key, name in names.items() if key not in missed)
    if settings.empty_choice and label_key(settings.empty_choice) not in missed:
        choices.codes[found.codes < 0] = choices.keys.index(label_key(settings.empty_choice))
    if not (choices.codes >= 0).any():
        raise DataError("Every choice is empty or missed. Name the column of choices: --column choice=NAME")
    return choices


def order_column(role: str, names: tuple[str, ...]) -> dict[str, str]:
    """A column that carries the order of these labels through a file, unless they are in natural order."""
    return {} if list(names) == sorted(names, key=natural_key) else {_ORDER_COLUMNS[role]: "|".join(names)}


def in_recorded_order(table: pd.DataFrame) -> pd.DataFrame:
    """With the labels of each role that has an `order_column` as categories in that order."""
    for role, column in _ORDER_COLUMNS.items():
        if role in table and column in table:
            found = labels(table[role], blanks={""})
            stated = (name for cell in table[column].dropna().unique() for name in str(cell).split("|"))
            names = {label_key(name): tidy(name) for name in (*stated, *found.names)}
            table = table.assign(**{role: found.recoded(names.values()).categorical().as_ordered()})
    return table


def declares_options(table: pd.DataFrame, roles: Collection[str]) -> bool:
    """Whether the table lists its options, as the categories of a simulation do."""
    return "choice" in roles and isinstance(table["choice"].dtype, pd.CategoricalDtype)


def keep_options(table: pd.DataFrame, choices: Labels, options: tuple[str, ...], suspects: list[str]) -> Labels:
    """The choices among the options that the user listed. Any other label must look like a miss code."""
    keys = [label_key(name) for name in options]
    others = set(choices.keys) - set(keys)
    if set(keys) <= set(choices.keys):  # otherwise one of the two may be a misspelling
        others -= {label_key(name) for name in suspects}
    stray = choices.among(others)
    advice = f"Add it to --options, or add {option('missed', choices.names[choices.codes[stray.argmax()]])}"
    refuse_cells(table, "choice", stray, f"is not among the options {listed(options)}. {advice}")
    return choices.recoded(options)


def read_states(table: pd.DataFrame, step: NDArray[np.int32], teaches: NDArray[np.bool_], options: int) -> Labels:
    """Each row's state, or -1 where a miss left it unknown. States that begin episodes come first."""
    if "state" not in table:
        names = tuple(f"step{number + 1}" for number in range(step.max() + 1)) if step.any() else ("",)
        return Labels(step, names)
    if (count := table["state"].nunique()) > min(MAX_STATES, MAX_PAIRS // options):
        raise DataError(
            f"The state column has {count:,} values, as an identifier would. The limits are {MAX_STATES:,} states and "
            f"{MAX_PAIRS:,} states times options. Add --column state=none, or name another: --column state=NAME"
        )
    states = labels(table["state"], blanks=BLANKS - {"none", "-"})
    if step.any() and (states.codes[step == 0] < 0).all():
        states = Labels(np.where(step == 0, 0, states.codes + (states.codes >= 0)), (FIRST_STATE, *states.names))
    advice = "Fill it in; or if NA is a state, add --column 'state=state[NA=N_A]'; or if there are none, state=none"
    refuse_cells(table, "state", teaches & (states.codes < 0), f"names no state. {advice}")

    # A miss code may stand in the state column too, on the rows that the miss voids.
    real = np.bincount(states.codes[teaches], minlength=len(states.names)) > 0
    earliest = np.zeros(len(states.names), np.int32)
    if step.any() and not isinstance(table["state"].dtype, pd.CategoricalDtype):
        earliest[real] = pd.Series(step[teaches]).groupby(states.codes[teaches]).min()
    names = tuple(states.names[code] for code in np.argsort(earliest, kind="stable") if real[code])
    return states.recoded(names or (FIRST_STATE,))


def _refuse_measurements(column: pd.Series, settings: Settings, offers: Offers | None) -> None:
    values = column.head(100_000).unique()
    if len(values) > 20 or len(column) > 1_000_000:
        values = column.unique()
    count = max(len(values), len(settings.options), len(offers.names) if offers else 0)
    measured = count > MAX_OPTIONS
    if 20 < count <= MAX_OPTIONS and not (settings.options or offers):
        sizes = [float(key) for key in map(label_key, values) if re.fullmatch(NUMBER, key)]
        measured = len(sizes) > 20 and (median(sizes) > 2 * count or not all(size.is_integer() for size in sizes))
    if measured:
        limit = (
            f"The limit is {MAX_OPTIONS:,} options." if count > MAX_OPTIONS else "If they are, list them in --options."
        )
        raise DataError(
            f"The choice column has {count:,} different values ({listed(values[:4])}...), which look like measurements "
            f"such as reaction times rather than options. {limit} To read another column: --column choice=NAME"
        )
    if count * len(column) > MAX_CELLS:
        raise DataError(f"Rows times options exceeds the limit of {MAX_CELLS:,}. Read fewer subjects at a time.")

"""Which options were on offer on each row: as the table says, as its stimuli show, or as the choices imply."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.cells import Labels, label_key, labels, listed, name_key, option, refuse_cells, tidy

Masks = NDArray[np.bool_]

_SAMPLE = 2_000  # rows in which to look for the stimuli shown
_FEWEST_CHOICES = 20  # from which to tell that something is never chosen


@dataclass(frozen=True)
class Offers:
    """The `available` column: each row's index into the distinct offered sets, or -1 where all were offered."""

    codes: NDArray[np.int32]
    sets: tuple[tuple[str, ...], ...]

    @property
    def names(self) -> dict[str, str]:
        """Every option that is ever offered, by key."""
        return {label_key(name): name for names in self.sets for name in names}


def read_offers(table: pd.DataFrame) -> Offers | None:
    """The offered sets, if the table has them."""
    if "available" not in table:
        return None
    cells = labels(table["available"], identifier=True)
    return Offers(cells.codes, tuple(tuple(tidy(name) for name in cell.split("|") if name) for cell in cells.names))


def describes_option(table: pd.DataFrame, name: str) -> bool:
    """Whether the table has a column about this option, which shows that it is one."""
    return any(f"{prefix}_{name}" in table for prefix in ("p", "reward", "mean", "offer"))


def as_cells(available: Masks, options: tuple[str, ...]) -> Any:
    """Rows x options as an `available` column."""
    packed = pd.DataFrame(np.packbits(available, axis=1))
    codes = packed.groupby(list(packed.columns), sort=False).ngroup().to_numpy()
    sets = available[~pd.Series(codes).duplicated()]
    return pd.array(["|".join(np.array(options)[mask]) for mask in sets], dtype="str").take(codes)


def shown_columns(table: pd.DataFrame, names: list[str], choices: Labels) -> list[str]:
    """Those of these columns that hold the stimuli shown: they differ from each other, and one is always the choice."""
    rows = np.flatnonzero(choices.codes >= 0) if len(choices.names) > 2 and names else np.empty(0, int)
    rows = rows[:: len(rows) // _SAMPLE + 1]
    if len(rows) < _FEWEST_CHOICES / 2:
        return []
    sample, chosen = table[names].iloc[rows], choices.codes[rows]
    few = [name for name in names if sample[name].nunique() <= 2 * len(choices.names)]
    codes = {name: labels(sample[name]).recoded(choices.names).codes for name in few}
    for name in (name for name in few if name_key(name).startswith("unchosen")):
        if (codes[name] != chosen).all() and (codes[name] >= 0).mean() > 0.5:
            return ["choice", name]
    shares = {name: (own == chosen).mean() for name, own in codes.items() if (own >= 0).mean() > 0.5}
    likely = sorted((name for name, share in shares.items() if 0 < share < 1), key=lambda name: -shares[name])[:12]
    for size in range(2, min(len(choices.names), 5)):
        for group in combinations(sorted(likely, key=names.index), size):
            shown = np.array([codes[name] for name in group])
            known = np.isin(chosen, shown)  # a stray key is in none of them
            alike = sum(((one == other) & (one >= 0)).mean() for one, other in combinations(shown, 2))
            if known.mean() > 0.9 and (shown == chosen).any(axis=0)[known].all() and alike < 0.25:
                return list(group)
    return []


def offered(table: pd.DataFrame, offers: Offers, choices: Labels) -> Masks | None:
    """Rows x options, from the `available` column; None if everything is always offered."""
    sets = [{label_key(name) for name in names} for names in offers.sets]
    keys = choices.keys
    masks = np.array([[key in names for key in keys] for names in sets] + [[True] * len(keys)])
    absent = (choices.codes >= 0) & ~masks[offers.codes, choices.codes]
    stray = choices.names[choices.codes[absent.argmax()]]
    advice = "Write the offered options like a|c, or add --column available=none"
    if label_key(stray) not in offers.names:
        advice = f"If {stray} is no option, add {option('missed', stray)}. Otherwise w{advice[1:]}"
    refuse_cells(table, "available", absent, f"does not include the choice on that row. {advice}")
    masks[~masks.any(axis=1)] = True
    return None if masks.all() else masks[offers.codes]


def instruct(table: pd.DataFrame, choices: Labels, step: NDArray[np.int32]) -> Labels:
    """Give a second step that has no choices the one option that leads on: that named as its state is, if any."""
    states = labels(table["state"].where(step == 1)) if "state" in table else Labels(step * 0, ("",))
    own = [
        choices.keys.index(key) if key in choices.keys else n % len(choices.names) for n, key in enumerate(states.keys)
    ]
    reached = (step == 1) & (np.roll(choices.codes, 1) >= 0)
    return Labels(np.where(reached, np.array([*own, -1], np.int32)[states.codes], choices.codes), choices.names)


def offered_by_state(
    choices: Labels, states: Labels, step: NDArray[np.int32], instructed: bool | None, notes: list[str]
) -> Masks | None:
    """Rows x options, where the choices show that states have options of their own, as pairs of symbols do.

    `instructed` says whether the second of two steps offers no choice, if that is known.
    """
    if len(states.names) < 2 or (len(choices.names) < 3 and step.max() != 1):
        return None
    seen, visits = _seen(choices, states.codes, len(states.names))
    second = np.bincount(states.codes[(step == 0) & (states.codes >= 0)], minlength=len(visits)) == 0
    if instructed is None and step.max() == 1 and second.any():
        instructed = (seen[second].sum(axis=1) == 1).all() and visits[second].min() >= _FEWEST_CHOICES
    if instructed and second.any():
        notes.append("The second step offers no choice. It teaches, but is not scored.")
        masks: Any = np.where(second[:, None], seen, seen[~second].any(axis=0))
    elif len(choices.names) < 3 or not seen.any(axis=0).all():
        return None
    else:
        pairs = (seen.sum(axis=1) == 2).all() and visits.min() >= 10 and len(choices.names) > 3
        masks = seen if pairs else _linked(seen)
        if masks.all() or not (step.any() or (masks.sum(axis=1) > 1).all()):
            return None
        sets = [f"{name}: {_set(choices, mask)}" for name, mask in zip(states.names, masks, strict=True)]
        notes.append(f"Going by the choices made, each state offers its own options ({listed(sets, 4)}).")
    return np.vstack([masks, np.ones(len(choices.names), bool)])[states.codes]


def offered_by_stretch(
    table: pd.DataFrame, choices: Labels, new_memory: NDArray[np.bool_], notes: list[str]
) -> Masks | None:
    """Rows x options, where subjects or sessions have nothing in common: other keys, or new stimuli."""
    if len(choices.names) < 4 or describes_option(table, choices.names[0]):
        return None
    stretch = np.cumsum(new_memory, dtype=np.int32) - 1
    seen, visits = _seen(choices, stretch, stretch[-1] + 1)
    masks = _linked(seen)
    if masks.all() or not seen.any(axis=0).all() or masks.sum(axis=1).min() < 2:
        return None
    if pd.Series(visits).groupby(masks.argmax(axis=1)).sum().min() < _FEWEST_CHOICES / 2:
        return None
    sets = listed((_set(choices, mask) for mask in np.unique(masks, axis=0)[::-1]), 4)
    notes.append(f"Going by the choices made, subjects, sessions or blocks have options of their own ({sets}).")
    return masks[stretch]


def _seen(choices: Labels, group: NDArray[np.int32], count: int) -> tuple[Masks, NDArray[np.int64]]:
    known = (choices.codes >= 0) & (group >= 0)
    seen = np.zeros((count, len(choices.names)), bool)
    seen[group[known], choices.codes[known]] = True
    return seen, np.bincount(group[known], minlength=count)


def _linked(seen: Masks) -> Masks:
    """Groups that share one option are taken to share all, since a poor option may go untried in some."""
    family = np.arange(seen.shape[1])
    for row in seen[~pd.DataFrame(np.packbits(seen, axis=1)).duplicated()]:
        family[np.isin(family, family[row])] = family[row.argmax()]
    return family[seen.argmax(axis=1)][:, None] == family


def _set(choices: Labels, mask: Masks) -> str:
    return "|".join(np.array(choices.names)[mask])

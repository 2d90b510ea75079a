"""The tables that a FED3 feeder writes."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from puzzlebox.data.cells import name_key, parse_numbers, refuse_cells
from puzzlebox.data.clocks import moments
from puzzlebox.data.formats.request import Request

# The firmware names its events, so a mapping is needed only to depart from this.
TRIALS = {"choice": {"Left": "left", "Right": "right"}, "reward": "Pellet"}

_CLOCK, _COUNTS = "mmddyyyyhhmmss", ("leftpokecount", "rightpokecount", "pelletcount")


def is_fed3(table: pd.DataFrame) -> bool:
    """Whether a table has the feeder's columns."""
    return {_CLOCK, "event", *_COUNTS} <= set(map(name_key, table.columns))


def fed3_events(path: Path, table: pd.DataFrame, request: Request) -> pd.DataFrame:
    """The rows with their `time` in seconds from the first, which also names the session."""
    names = {name_key(name): name for name in table.columns}
    clock = moments(table[names[_CLOCK]].astype("str").str.strip())
    refuse_cells(table, names[_CLOCK], clock.isna().to_numpy(), f"is not a date and time. Correct it in {path}")
    counts = np.array([parse_numbers(table[names[name]])[0] for name in _COUNTS])
    steps = clock.diff().dt.total_seconds().fillna(0).to_numpy()
    if (steps < 0).any() and (np.diff(counts) >= 0).all():
        request.ledger.remarks.append(f"The clock of {path.name} was set back. Its counters give the order.")
        steps = np.maximum(steps, 0)
    event = table[names["event"]].str.strip()
    # Early firmware logs every poke as `Poke`, and only the counters tell the side.
    left, right = np.diff(counts[:2], prepend=0) > 0
    event = event.mask((event == "Poke") & (left != right), np.where(left, "Left", "Right"))
    facts = {"session": f"{clock.min():%Y-%m-%dT%H:%M:%S}"}
    if device := re.fullmatch(r"(FED\d+)_\d{6}_?\d\d", path.stem):
        facts["subject"] = device[1]
    time = np.cumsum(steps)
    table = table.drop(columns=names["event"]).rename(columns={names[_CLOCK]: "logged_at"})
    table = table.assign(time=time - time.min(), event=event, **{k: v for k, v in facts.items() if k not in names})
    table.attrs["rig"] = "FED3"
    return table

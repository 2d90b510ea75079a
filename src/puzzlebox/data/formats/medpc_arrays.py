"""MED-PC arrays that have an element, or a fixed number of them, for each trial."""

import re
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.data.formats.medpc_logs import Log
from puzzlebox.data.formats.medpc_mapping import RigProgram, split_time_and_code


def trials_in_arrays(log: Log, program: RigProgram) -> pd.DataFrame:
    """A column for each array. `675.2` in N also gives `N_time`, 675 ticks in seconds, and `N_code`, 0.2."""
    columns = {}
    for name in (str(name).upper() for name in program.columns):
        variable = log.variable(name)
        values = variable.values[program.skip :]
        if values[(whole := len(values) // program.width * program.width) :].any():
            raise log.error(f"array {name} ends inside a trial of {program.width} elements.", variable.first_line)
        for place, column in enumerate(values[:whole].reshape(-1, program.width).T, 1):
            columns[name if program.width == 1 else f"{name}_{place}"] = column, variable.decimals
    count = _count(log, program, pd.DataFrame({name: pd.Series(values) for name, (values, _) in columns.items()}))
    table: dict[str, Any] = {"trial": np.arange(1, count + 1)}
    for name, (values, decimals) in columns.items():
        if len(values) < count:
            raise log.error(f"{name} has {len(values):,} elements for {count:,} trials. Is it one of the columns?")
        ticks, code = split_time_and_code(values[:count], decimals)
        time = np.round(ticks * program.seconds_per_tick, 9)
        table |= {name: values[:count], f"{name}_time": time, f"{name}_code": np.round(code / 10**decimals, decimals)}
    return pd.DataFrame(table)


def _count(log: Log, program: RigProgram, slots: pd.DataFrame) -> int:
    """Zeros pad an array, so trials that leave only zeros can be counted by the program alone."""
    used = np.flatnonzero(slots.fillna(0).any(axis=1))
    last = int(used[-1]) + 1 if len(used) else 0
    if not program.count:
        if len(used) < last < len(slots):
            raise log.error(
                "some trials leave only zeros, so the last ones cannot be told from those that pad the arrays. Name "
                'the variable that counts trials, as in count = "C(0)", or add an array that is never 0 to the columns.'
            )
        return last
    place = re.fullmatch(r"([A-Z])(?:\(([0-9]+)\))?", program.count)
    counted = log.variable(place[1]).values[int(place[2] or 0) :][:1] if place else np.empty(0)
    if not len(counted) or counted[0] < last or counted[0] % 1:
        raise log.error(f"count = {program.count!r} does not count the trials, of which the arrays hold {last:,}.")
    return int(counted[0])

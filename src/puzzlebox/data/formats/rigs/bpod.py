"""The `SessionData` that Bpod saves."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.data.cells import ROW
from puzzlebox.data.formats.nested import leaves
from puzzlebox.data.formats.rigs.logs import event_table
from puzzlebox.errors import DataError

_BPODS_OWN = {"Info", "RawEvents", "RawData", "Analog", "SettingsFile", "TrialStartTimestamp", "TrialEndTimestamp"}


def read_bpod(path: Path, session: Mapping[str, Any]) -> pd.DataFrame:
    """`trial start`, each input, and each state as `<name>` and `<name> end`, with the protocol's fields by trial."""
    try:
        trials = session["RawEvents"]["Trial"]
        trials = trials if isinstance(trials, list) else [trials]
        starts = np.atleast_1d(session["TrialStartTimestamp"])[: len(trials)].astype(float)
        events, shift, latest = [], 0.0, -np.inf
        for number, (trial, start) in enumerate(zip(trials, starts, strict=True), 1):
            shift = max(shift, latest - start)  # the clock starts again when a session is resumed
            events += [(number, round(start + shift + time, 7), name) for time, _, name in _happenings(trial)]
            latest = events[-1][1]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise DataError(f"{path} has a SessionData, but not with trials as Bpod saves them ({error!r}).") from error
    fields = leaves({name: value for name, value in session.items() if name not in _BPODS_OWN})
    # Protocols often fill their vectors ahead, for more trials than were run.
    vectors = {
        ".".join(address): value[: len(trials)]
        for address, value in fields
        if isinstance(value, np.ndarray) and value.ndim == 1 and len(value) >= len(trials)
    }
    variables = pd.DataFrame(vectors, range(len(trials))).take([number - 1 for number, _, _ in events])
    table = event_table(path, "Bpod", events, {"session": _start(session)}, variables.reset_index(drop=True))
    return table.astype({ROW: np.int32})


def _happenings(trial: Mapping[str, Any]) -> list[tuple[float, int, str]]:
    """At one instant an input comes first, then the end of the state that it ends, then the next state."""
    found = [(0.0, 0, "trial start")]
    inputs = trial["Events"] if isinstance(trial.get("Events"), Mapping) else {}
    found += [(float(time), 1, name) for name, times in inputs.items() for time in np.ravel(times)]
    for name, visits in trial["States"].items():
        for entry, leaving in np.reshape(visits, (-1, 2)).tolist():
            found += [(entry, 3, name), (leaving, 2 if leaving > entry else 4, f"{name} end")]
    return sorted(happening for happening in found if not np.isnan(happening[0]))


def _start(session: Mapping[str, Any]) -> str | None:
    info = session.get("Info") if isinstance(session.get("Info"), Mapping) else None
    text = info and f"{info.get('SessionDate', '')} {info.get('SessionStartTime_UTC', '')}"
    start = pd.to_datetime(text, errors="coerce")
    return None if pd.isna(start) else f"{start:%Y-%m-%dT%H:%M:%S}"

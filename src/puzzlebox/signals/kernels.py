"""The responses that the encoding model of a trace has found, over time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from puzzlebox.signals.recordings import ITSELF, Continuous
from puzzlebox.signals.regression.moments import Moments


def kernels_of(recordings: Sequence[Moments], trace: Continuous, expectation: str) -> pd.DataFrame:
    """For each event, its own response and those to a unit of reward and of expectation: means over the subjects."""
    width, tables = trace.edges[1] - trace.edges[0], []
    for one in recordings:
        coefficients = one.solved([*one.controls, "reward", expectation])[1]
        for event, basis in trace.bases.items():
            for modulator in (ITSELF, "reward", expectation):
                if (term := modulator if event == trace.event else f"{event}: {modulator}") in one.columns:
                    time = np.round(trace.edges[0] + width * (np.arange(len(basis)) + 0.5), 9)
                    own = {
                        "event": event,
                        "modulator": modulator,
                        "time": time,
                        "subject": one.subject,
                        "units": len(one.units),
                    }
                    total = (basis @ coefficients[one.columns[term]]).sum(axis=1)
                    tables.append(pd.DataFrame(own | {"total": total})[basis.any(axis=1)])
    keys = ["event", "modulator", "time"]
    sums = pd.concat(tables).groupby([*keys, "subject"], sort=False).sum()
    means = (sums["total"] / sums["units"]).groupby(keys, sort=False)
    return means.agg(estimate="mean", standard_error="sem").reset_index()

"""One session's events in the forms that FSL and SPM read."""

import io
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from puzzlebox.arrays import Column
from puzzlebox.results.storage import Content

_MODULATED = ("onset", "outcome")
_PLAIN = (*_MODULATED, "onset_missed", "no_outcome")


def for_fsl(stem: str, events: pd.DataFrame, regressors: Sequence[str]) -> dict[str, Content]:
    """A file of three columns for each regressor. One without events has a row of zeros, so that all runs match."""
    files: dict[str, Content] = {}
    for name in regressors:
        rows = events.loc[events["trial_type"] == name, ["onset", "duration", "modulation"]]
        text = rows.to_csv(sep="\t", header=False, index=False, float_format="%.10g", lineterminator="\n")
        label = re.sub(r"[^\w-]", "-", name)
        files[f"fsl/{stem}_{label}.txt"] = text or "0\t0\t0\n"
    return files


def for_spm(stem: str, events: pd.DataFrame, regressors: Sequence[str]) -> dict[str, Content]:
    """A file of multiple conditions, with modulators that SPM is told not to orthogonalise."""
    from scipy.io import savemat

    by_type = dict(list(events.groupby("trial_type")))
    names = [name for name in _PLAIN if name in by_type]
    modulators = np.empty((1, len(names)), [(field, object) for field in ("name", "param", "poly")])
    for place, name in enumerate(names):
        own = [each for each in regressors if name in _MODULATED and each.startswith(f"{name}_") and each not in _PLAIN]
        own = [each for each in own if each in by_type]
        # A modulator is centred, so 0 stands in where it is empty.
        heights = (by_type[each].groupby("onset")["modulation"].mean().reindex(by_type[name]["onset"]) for each in own)
        modulators[0, place] = (
            _cells([each.removeprefix(f"{name}_") for each in own]),
            _cells([each.fillna(0).to_numpy() for each in heights]),
            _cells([1.0] * len(own)),
        )
    contents = {
        f"{each}s": _cells([by_type[name][each].to_numpy() for name in names]) for each in ("onset", "duration")
    }
    savemat(
        file := io.BytesIO(),
        contents | {"names": _cells(names), "pmod": modulators, "orth": _cells([0.0] * len(names))},
    )
    return {f"spm/{stem}_conditions.mat": file.getvalue()}


def _cells(entries: Sequence[object]) -> Column:
    cells = np.empty((1, len(entries)), object)
    for place, entry in enumerate(entries):
        cells[0, place] = entry
    return cells


WRITERS = {"fsl": for_fsl, "spm": for_spm}

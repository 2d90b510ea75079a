"""The table of estimates, with a row for each unit."""

from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import Estimates
from puzzlebox.inference.units import By, unit_keys


def parameter_table(likelihood: Likelihood, by: By, estimates: Estimates, unconverged: Any = None) -> pd.DataFrame:
    """A row for each unit, with a status that says what to distrust."""
    names, n_choices = likelihood.space.names, likelihood.n_choices
    record, failed = likelihood.record, ~np.isfinite(estimates.log_likelihood)
    blank = failed | ((n_choices == 0) & (estimates.log_likelihood == 0) & (estimates.log_prior == 0))
    columns: dict[str, Any] = {}
    for index, name in enumerate(names):
        for suffix, numbers in {"": estimates.values, "_lower": estimates.lower, "_upper": estimates.upper}.items():
            columns[name + suffix] = np.where(blank, np.nan, numbers[:, index])
    # Without the fixed values, the table would replay as another model.
    columns |= {name: np.full(len(blank), value) for name, value in likelihood.space.fixed.items()}
    used = sum(
        likelihood.units.total(np.concatenate([[0], np.cumsum(record.outcome == option)])) > 0
        for option in range(len(record.layout.options))
    )
    problems = [
        np.where(estimates.converged, "", "not converged")
        if unconverged is None
        else _naming("not converged", unconverged, names),
        np.where((used == 1) & bool(names), "not identified: only one option was ever chosen", ""),
        np.where(used == 1, "", _naming("not identified", estimates.unidentified, names)),
        _naming("at a bound", estimates.at_bound, names),
    ]
    status = ["; ".join(filter(None, found)) or "ok" for found in zip(*problems, strict=True)]
    columns |= {
        "log_likelihood": np.where(failed, np.nan, estimates.log_likelihood),
        "log_prior": estimates.log_prior + 0.0,
        "n_choices": n_choices,
        "status": np.select(
            [failed, n_choices == 0], ["failed: the likelihood is not a number", "not identified: no choices"], status
        ),
    }
    return pd.concat([unit_keys(record, by), pd.DataFrame(columns)], axis=1)


def _naming(problem: str, flags: Any, names: list[str]) -> list[str]:
    lists = (", ".join(name for name, flag in zip(names, row, strict=True) if flag) for row in flags.tolist())
    return [f"{problem}: {listed}" if listed else "" for listed in lists]

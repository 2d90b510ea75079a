"""The table of estimates, with a row for each unit."""

import numpy as np
import pandas as pd

from puzzlebox.arrays import Columns, Flags
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.estimation import Estimates
from puzzlebox.inference.units import unit_keys


def parameter_table(likelihood: Likelihood, estimates: Estimates, unconverged: Flags | None = None) -> pd.DataFrame:
    """A row for each unit, with a status that says what to distrust."""
    names, n_choices = likelihood.space.names, likelihood.n_choices
    record, failed = likelihood.record, ~np.isfinite(estimates.log_likelihood)
    columns: Columns = {}
    for index, name in enumerate(names):
        columns[name] = np.where(failed | estimates.flat[:, index], np.nan, estimates.values[:, index])
        for end, numbers in {"lower": estimates.lower, "upper": estimates.upper}.items():
            columns[f"{name}_{end}"] = np.where(
                failed | (estimates.flat[:, index] & (n_choices == 0)), np.nan, numbers[:, index]
            )
    # Without the fixed values, the table would replay as another model.
    columns |= {name: np.full(len(failed), value) for name, value in likelihood.space.fixed.items()}
    used = sum(
        likelihood.units.total(np.concatenate([[0], np.cumsum(record.outcome == option)])) > 0
        for option in range(len(record.layout.options))
    )
    one_sided = (used == 1) & (len(likelihood.model.responses) == 1)  # other responses still tell
    problems = [
        np.where(estimates.converged, "", "not converged")
        if unconverged is None
        else _naming("not converged", unconverged, names),
        np.where(one_sided & bool(names), "not identified: only one option was ever chosen", ""),
        np.where(one_sided, "", _naming("not identified", estimates.unidentified, names)),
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
    return pd.concat([unit_keys(record, likelihood.by), pd.DataFrame(columns)], axis=1)


def _naming(problem: str, flags: Flags, names: list[str]) -> list[str]:
    lists = (", ".join(name for name, flag in zip(names, row, strict=True) if flag) for row in flags.tolist())
    return [f"{problem}: {listed}" if listed else "" for listed in lists]

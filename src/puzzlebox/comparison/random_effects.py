"""Random-effects model selection, where subjects may follow different models.

The method is that of Stephan et al. (2009) and Rigoux et al. (2014), known here second-hand.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox.core.record import Floats
from puzzlebox.errors import PuzzleboxError
from puzzlebox.results.storage import as_html


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """`table` has each model's Dirichlet count, frequency, exceedance and protected exceedance."""

    table: pd.DataFrame
    attributions: pd.DataFrame  # subjects x models: the probability that the subject follows the model
    omnibus_risk: float  # the probability that all models are equally frequent

    def __repr__(self) -> str:
        return f"{self.table.to_string(index=False)}\nOmnibus risk: {self.omnibus_risk:.3g}"

    def _repr_html_(self) -> str:
        return as_html([f"Omnibus risk: {self.omnibus_risk:.3g}"], self.table)


def select_models(log_evidence: Any, *, prior: float = 1.0) -> Selection:
    """How frequent each model is in the population, from a subjects x models table of log evidence.

    A `subject` column is taken as the index. `prior` is each model's count in the Dirichlet prior.
    """
    from scipy.special import digamma, gammaln, logsumexp, softmax, xlogy

    table = pd.DataFrame(log_evidence)
    table = table.set_index("subject") if "subject" in table else table
    evidence = table.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if not (len(table) and table.shape[1] and prior > 0):
        raise PuzzleboxError("Selection needs at least one subject and one model, and a positive prior.")
    if not np.isfinite(evidence).all():
        row, column = np.argwhere(~np.isfinite(evidence))[0]
        raise PuzzleboxError(
            f"The log evidence of {table.columns[column]} for {table.index[row]} is {table.iat[row, column]!r}, "
            "and must be a finite number."
        )
    evidence, models = evidence - evidence.max(axis=1, keepdims=True), table.shape[1]
    counts = np.full(models, float(prior))
    for _ in range(100_000):
        attributions = softmax(evidence + digamma(counts), axis=1)
        counts, earlier = prior + attributions.sum(axis=0), counts
        if np.abs(counts - earlier).max() < 1e-9:
            break
    free_energy = (attributions * evidence - xlogy(attributions, attributions)).sum()
    free_energy += gammaln(counts).sum() - gammaln(counts.sum()) + gammaln(models * prior) - models * gammaln(prior)
    if_all_equal = (logsumexp(evidence, axis=1) - np.log(models)).sum()
    risk, exceedance = float(softmax([if_all_equal, free_energy])[0]), _exceedance(counts)
    columns = {"model": table.columns, "count": counts, "frequency": counts / counts.sum(), "exceedance": exceedance}
    summary = pd.DataFrame(columns | {"protected_exceedance": (1 - risk) * exceedance + risk / models})
    return Selection(summary, pd.DataFrame(attributions, table.index, table.columns), risk)


def _exceedance(counts: Floats) -> Floats:
    """The chance that each of independent gamma variables is the largest.

    Integrating over each variable's own quantiles finds its peak however sharp thousands of subjects make it.
    """
    from scipy.special import expit, gammainc, gammaincinv

    steps = np.linspace(-3.2, 3.2, 801)  # the tanh-sinh rule, which copes with the ends
    quantiles = expit(np.pi * np.sinh(steps))
    weights = quantiles * (1 - quantiles) * np.pi * np.cosh(steps) * (steps[1] - steps[0])
    below = gammainc(counts[:, None], gammaincinv(counts[:, None], quantiles)[:, None])
    return np.where(np.eye(len(counts), dtype=bool)[..., None], 1.0, below).prod(axis=1) @ weights

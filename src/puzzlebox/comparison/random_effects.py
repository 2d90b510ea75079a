"""Random-effects model selection, where subjects may follow different models.

The method is that of Stephan et al. (2009) and Rigoux et al. (2014), known here second-hand.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from puzzlebox.arrays import Floats
from puzzlebox.errors import PuzzleboxError
from puzzlebox.results import Result


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Result):
    """`table` has each model's Dirichlet count, frequency, exceedance and protected exceedance."""

    command = "select_models"
    file_names: ClassVar = {"table": "selection.csv", "attributions": "attributions.csv"}
    stated = ("omnibus_risk",)

    table: pd.DataFrame
    attributions: pd.DataFrame  # subjects x models: the probability that the subject follows the model
    omnibus_risk: float  # the probability that all models are equally frequent

    @property
    def verdict(self) -> str:
        return f"Omnibus risk: {self.omnibus_risk:.3g}"


def select_models(log_evidence: pd.DataFrame | Mapping[str, ArrayLike] | ArrayLike, *, prior: float = 1.0) -> Selection:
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
    return Selection(
        summary,
        pd.DataFrame(attributions, table.index.rename(table.index.name or "subject"), table.columns),
        risk,
        options={"prior": prior},
    )


def _exceedance(counts: Floats) -> Floats:
    """The chance that each of independent gamma variables is the largest.

    Integrating over each variable's own quantiles finds its peak however sharp thousands of subjects make it.
    """
    from scipy.integrate import tanhsinh
    from scipy.special import gammainc, gammaincinv

    def others_below(quantile: Floats, own: Floats) -> Floats:
        size = gammaincinv(counts[own.astype(int)], quantile)
        return np.prod(
            [np.where(own == other, 1.0, gammainc(count, size)) for other, count in enumerate(counts)], axis=0
        )

    return tanhsinh(others_below, 0.0, 1.0, args=(np.arange(len(counts)),), atol=1e-14, minlevel=5).integral

"""Check a fit in continuous time by time rescaling."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from puzzlebox.data.events import NOWHERE, Events
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.fit_result import Fit
from puzzlebox.results import Result

FEWEST_STAYS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Rescaling(Result):
    """`table` has a row for each subject, and `stays` one for each departure.

    Under the true model, `rescaled` in `stays` is exponential with mean 1, and independent from stay to stay. Plot it
    against `expected`, the exponential's quantile of the same rank.
    """

    command = "time_rescaling"
    file_names: ClassVar = {"table": "rescaling.csv", "stays": "rescaled_stays.csv"}

    table: pd.DataFrame
    stays: pd.DataFrame

    @property
    def verdict(self) -> str:
        p_values = self.table["p_value"].dropna()
        return (
            f"The rescaled stays of {(p_values < 0.05).sum():,} of {len(p_values):,} subjects depart from the "
            "exponential (Kolmogorov-Smirnov, p < 0.05, uncorrected)."
        )


def time_rescaling(fit: Fit) -> Rescaling:
    """Measure each stay in units of the fitted hazard, and test whether the results are exponential with mean 1.

    `distance` and `p_value` are those of a Kolmogorov-Smirnov test, which is lenient because the parameters were fitted
    to these stays. `cv` should be 1, and `serial_correlation`, between the ranks of successive stays, 0.
    """
    if not isinstance(fit.data, Events):
        raise PuzzleboxError(f"Time rescaling checks a model in continuous time, but {fit.model} was fitted to trials.")
    segments = fit.trials
    leaves = segments["destination"] != NOWHERE
    # The hazard of a stay that was cut off passes to the next. Dropping it would favour short stays.
    so_far = segments.groupby("subject", sort=False)["integrated_hazard"].cumsum()[leaves]
    stays = segments.loc[leaves, ["subject", "session", "option"]].assign(time=segments["time"] + segments["duration"])
    stays["rescaled"] = so_far - so_far.groupby(stays["subject"]).shift(fill_value=0.0)
    by_subject = stays.groupby("subject", sort=False)["rescaled"]
    stays["expected"] = -np.log1p(-(by_subject.rank(method="first") - 0.5) / by_subject.transform("count"))
    table = pd.DataFrame({"subject": segments["subject"].unique()})
    own = {subject: rescaled.dropna() for subject, rescaled in by_subject}
    tests = [_tests(own.get(subject, pd.Series(dtype=float))) for subject in table["subject"]]
    return Rescaling(
        table.join(pd.DataFrame(tests)),
        stays.reset_index(drop=True),
        data=fit.data,
        options=fit.options,
        models=fit.models,
    )


def _tests(rescaled: pd.Series) -> dict[str, float]:
    from scipy.stats import kstest

    names = ("mean", "cv", "distance", "p_value", "serial_correlation")
    if len(rescaled) < FEWEST_STAYS:
        return {"n_stays": len(rescaled), **dict.fromkeys(names, np.nan)}
    test, mean = kstest(rescaled, "expon"), rescaled.mean()
    numbers = (mean, rescaled.std() / mean, test.statistic, test.pvalue, rescaled.rank().autocorr())
    return {"n_stays": len(rescaled), **dict(zip(names, numbers, strict=True))}

"""A difference between two models' scores, with its standard error across clusters such as subjects."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from puzzlebox.arrays import Flags, Floats

FEWEST_SUBJECTS = 5  # with fewer, a standard error across subjects is itself too uncertain to use


class Gap(NamedTuple):
    """Each is a number, or an array where many pairs are compared at once."""

    total: Floats
    error: Floats
    clear: Flags  # whether the 95% interval lies above 0

    @classmethod
    def of(cls, differences: ArrayLike, negligible: float = 1e-6) -> "Gap":
        """From each cluster's difference, along the first axis. One cluster gives no standard error."""
        from scipy.special import stdtrit

        each = np.asarray(differences, float)
        total, count = each.sum(axis=0), len(each)
        error = np.sqrt(count) * each.std(axis=0, ddof=1) if count > 1 else np.nan * total
        return cls(total, error, total > np.maximum(stdtrit(count - 1, 0.975) * error, negligible))

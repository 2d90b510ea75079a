"""What an experiment must show."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

# With some hundred checks in a run, a true claim then fails by chance less than once in a thousand runs.
STANDARD_ERRORS = 4.5


@dataclass(frozen=True)
class Check:
    """One number against its expectation: within `tolerance` of it, or beyond it by more than `tolerance`."""

    quantity: str
    expected: float
    observed: float
    tolerance: float
    relation: Literal["near", "above", "below"] = "near"

    @property
    def holds(self) -> bool:
        """Whether the claim survived."""
        gap = self.observed - self.expected
        outcomes = {"near": abs(gap) <= self.tolerance, "above": gap > self.tolerance, "below": -gap > self.tolerance}
        return bool(outcomes[self.relation])


def standard_error(samples: ArrayLike) -> float:
    """Of the mean of independent samples; 0 for a single exact number."""
    values = np.asarray(samples, float).ravel()
    return float(values.std(ddof=1) / np.sqrt(values.size)) if values.size > 1 else 0.0


def _check(
    quantity: str, samples: ArrayLike, expected: float, allowance: float, relation: Literal["near", "above", "below"]
) -> Check:
    tolerance = STANDARD_ERRORS * standard_error(samples) + allowance
    return Check(quantity, float(expected), float(np.mean(np.asarray(samples, float))), tolerance, relation)


def near(quantity: str, samples: ArrayLike, expected: float, allowance: float = 0.0) -> Check:
    """The mean of independent samples equals `expected`, within sampling error and an allowance for a known bias."""
    return _check(quantity, samples, expected, allowance, "near")


def above(quantity: str, samples: ArrayLike, threshold: float) -> Check:
    """The mean of independent samples exceeds a threshold by more than sampling error."""
    return _check(quantity, samples, threshold, 0.0, "above")


def below(quantity: str, samples: ArrayLike, threshold: float) -> Check:
    """The mean of independent samples falls short of a threshold by more than sampling error."""
    return _check(quantity, samples, threshold, 0.0, "below")

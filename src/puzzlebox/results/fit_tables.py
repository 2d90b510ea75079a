"""What a fit and a loaded fit have in common."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.errors import PuzzleboxError

Draws = dict[str, NDArray[np.float64]]  # chains x draws (x units), by name


class FitTables:
    """Each unit's estimates, and any posterior draws."""

    if TYPE_CHECKING:

        @property
        def parameters(self) -> pd.DataFrame: ...
        @property
        def group(self) -> pd.DataFrame | None: ...
        @property
        def draws(self) -> Draws | None: ...
        @property
        def units(self) -> list[list[str]]: ...

    @property
    def log_likelihood(self) -> float:
        """Summed over the units, at their estimates. It is NaN if any unit failed."""
        return float(self.parameters["log_likelihood"].sum(skipna=False))

    def to_arviz(self) -> Any:
        """The posterior draws in ArviZ's container. Needs the package `arviz`."""
        if self.draws is None:
            raise PuzzleboxError('Only a fit with method="bayes" has draws.')
        import arviz

        labels: Mapping[str, object] = {
            "coords": {"unit": list(map(" ".join, self.units))},
            "dims": {name: ["unit"] for name, draws in self.draws.items() if draws.ndim == 3},
        }
        if version("arviz").startswith("0."):
            return arviz.from_dict(posterior=self.draws, **labels)
        return arviz.from_dict({"posterior": self.draws}, **labels)


def unit_labels(table: pd.DataFrame) -> list[list[str]]:
    """The subject, and any session, on each row of a table of estimates."""
    return table[[name for name in ("subject", "session") if name in table]].astype(str).to_numpy().tolist()

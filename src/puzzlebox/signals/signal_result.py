"""Which candidate a recorded signal is, in tables and in words."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import ClassVar

import pandas as pd

from puzzlebox.results import Result
from puzzlebox.signals.hypotheses import OUTCOME_ERRORS
from puzzlebox.signals.quantities import READ_OUTS
from puzzlebox.signals.scores import LEVEL


@dataclass(frozen=True, eq=False, repr=False)
class Signal(Result):
    """`table` ranks the candidates, best first."""

    command = "signal"
    file_names: ClassVar = {
        "table": "signals.csv",
        "by_subject": "subjects.csv",
        "asymmetry": "asymmetry.csv",
        "lags": "lags.csv",
    }
    stated = ("best", "rivals")

    table: pd.DataFrame
    by_subject: pd.DataFrame  # subjects x candidates: the held-out share of variance
    asymmetry: pd.DataFrame  # a row for each recorded unit
    lags: pd.DataFrame | None  # for a trace, `table` at every lag
    inseparable: str  # why the design cannot tell the three learners apart, if it cannot

    @property
    def sources(self) -> tuple[Path, ...]:
        trace = self.options.get("trace")
        return (*super().sources, *([Path(trace)] if isinstance(trace, str | PathLike) else []))

    @property
    def best(self) -> str | None:
        """The best candidate that passes its test. None if there is none, or if the design cannot single it out."""
        passed = self._passed["model"]
        return None if passed.empty or (self.inseparable and passed.iloc[0] in READ_OUTS) else str(passed.iloc[0])

    @property
    def rivals(self) -> list[str]:
        """The other candidates that pass their tests, and that held-out data cannot tell from the first."""
        return [str(row.model) for row in self._passed.iloc[1:].itertuples() if not row.worse_than_best]

    @property
    def _passed(self) -> pd.DataFrame:
        return self.table[self.table["p_value"] < LEVEL]

    @property
    def verdict(self) -> str:
        """What the signal is, as far as the data say, in plain words."""
        limit = f"This design cannot separate {', '.join(READ_OUTS)}: {self.inseparable}." if self.inseparable else ""
        if self._passed.empty:
            return f"No candidate explains the recording better than drift and noise do. {limit}".strip()
        row = self._passed.iloc[0]
        when = "" if self.lags is None else f" at {row['lag']:g} s"
        size = f"{row['r_squared']:.1%} of held-out variance{when}, p = {row['p_value']:.2g}"
        if self.best is None:
            return f"{limit} No winner is named, though the signal does follow value ({size})."
        sentences = [
            f"{self.best} explains the signal best ({size}).",
            f"The data cannot tell it apart from {', '.join(self.rivals)}." if self.rivals else "",
            "The signal falls as that rises." if row["slope"] < 0 and self.best not in self._of_two_terms else "",
            self._opposite_signs if self.options["at"] == "outcome" else limit,
        ]
        return " ".join(filter(None, sentences))

    @property
    def _of_two_terms(self) -> list[str]:
        return [*OUTCOME_ERRORS, "positive-errors"] * (self.options["at"] == "outcome")

    @property
    def _opposite_signs(self) -> str:
        """Whether the response to the outcome has the two halves of a prediction error."""
        name = self.best if self.best in self._of_two_terms else "prediction-error"
        rows = self.table.set_index("model")
        slope, reward = rows.loc[name, ["slope", "reward_slope"]]
        if not rows.loc[name, "p_value"] < LEVEL:
            return "Nothing shows that expectation matters beside reward, as it would in a prediction error."
        both = f"The slopes on reward ({reward:+.2g}) and on expectation ({slope:+.2g})"
        if not reward * slope < 0:
            return f"{both} do not have opposite signs, so this is not a prediction error."
        if not rows.loc["reward", "p_value"] < LEVEL:
            return f"{both} have opposite signs, but the response to reward does not pass its test."
        return f"{both} have opposite signs, as in {'a' if reward > 0 else 'an inverted'} prediction error."

"""Which candidate a recorded signal is, in tables and in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, cast

import pandas as pd

from puzzlebox.results import Result
from puzzlebox.results.wording import capitalised, joined, number
from puzzlebox.signals.hypotheses import OUTCOME_ERRORS, VALUE, WITHOUT_EXPECTATION, At
from puzzlebox.signals.quantities import READ_OUTS
from puzzlebox.signals.scores import LEVEL
from puzzlebox.signals.windows import leading

_MOST_WINDOWS = 5  # in the verdict


@dataclass(frozen=True, eq=False, repr=False)
class Signal(Result):
    """`table` ranks the candidates, best first."""

    command = "signal"
    file_names: ClassVar = {"table": "signals.csv", "by_subject": "subjects.csv", "html": "report.html"} | {
        name: f"{name}.csv"
        for name in ("asymmetry", "lags", "windows", "units", "population", "kernels", "learners", "learning_rates")
    }
    stated = ("best", "rivals")

    table: pd.DataFrame
    by_subject: pd.DataFrame  # subjects x candidates: the held-out share of variance
    asymmetry: pd.DataFrame  # a row for each recorded unit
    lags: pd.DataFrame | None  # for a trace, `table` at every lag
    inseparable: str  # why the design cannot tell the three learners apart, if it cannot
    windows: pd.DataFrame  # a row for each stretch of time in which a candidate holds
    units: pd.DataFrame  # a row for each unit and candidate
    population: pd.DataFrame  # how many units code each candidate
    kernels: pd.DataFrame | None  # for a trace
    learners: pd.DataFrame | None  # where several models were given
    learning_rates: pd.DataFrame | None  # where the signal follows an expectation
    like_a_tail: bool  # whether it seems to follow one only while earlier outcomes are not allowed for

    @property
    def sources(self) -> tuple[Path, ...]:
        trace = self.options.get("trace")
        return (*super().sources, *([Path(trace)] if isinstance(trace, str | PathLike) else []))

    @property
    def _at(self) -> At:
        return cast(At, self.options["at"])

    @cached_property
    def _leader(self) -> pd.Series | None:
        return leading(self.windows, self._at)

    @property
    def best(self) -> str | None:
        """An error, if one holds in any window, and else the best candidate that holds.

        None if there is none, or if the design cannot single it out.
        """
        name = None if self._leader is None else str(self._leader["model"])
        return None if self.inseparable and name in READ_OUTS else name

    @property
    def rivals(self) -> list[str]:
        """The other candidates that hold at the same lag, and that held-out data cannot tell from the first."""
        tied = self.table["model"][self.table["holds"] & ~self.table["worse_than_best"]]
        return [] if self._leader is None else [str(name) for name in tied if name != self._leader["model"]]

    @cached_property
    def html(self) -> str:
        """The report, as one self-contained page."""
        from puzzlebox.signals.page import page_of

        return page_of(self)

    @property
    def verdict(self) -> str:
        """What the signal is, as far as the data say, in plain words."""
        return " ".join([*self.on_candidates(), *self.on_units(), *self.on_learner()])

    def on_candidates(self) -> Iterator[str]:
        """Sentences on the leading window, and then on the others."""
        limit = f"This design cannot separate {', '.join(READ_OUTS)}: {self.inseparable}." * bool(self.inseparable)
        if (row := self._leader) is None:
            yield "No candidate explains the recording better than drift and noise do."
        elif self.best is None:
            yield limit
            yield f"No winner is named, though the signal does follow value{self._when(row)} ({self._size(row)})."
        else:
            yield f"{self.best} explains the signal best{self._when(row)} ({self._size(row)})."
            yield from [f"The data cannot tell it apart from {', '.join(self.rivals)}."] * bool(self.rivals)
            two_terms = self._at == "outcome" and self.best in OUTCOME_ERRORS
            if not row["p_same_sign"] < LEVEL:
                yield "The units differ in their signs, and their mean would not show it."
            elif row["slope"] < 0 and not two_terms:
                yield "The signal falls as that rises."
        if self.like_a_tail:
            yield (
                "It would seem to follow expectation if earlier outcomes were not allowed for. That may be their tail "
                "in a slow sensor, or an expectation that is the same whatever is chosen. One number per trial cannot "
                "tell those apart, and a trace can."
            )
        elif row is not None and self._at == "outcome":
            yield self._on_signs()
        yield from [limit] * bool(limit and (row is None or self.best))
        others = (
            self.windows.drop(index=[] if row is None else row.name).nlargest(_MOST_WINDOWS, "r_squared").sort_index()
        )
        for _, other in others.iterrows():
            name = "value" if self.inseparable and other["model"] in READ_OUTS else other["model"]
            found = f"only {name} is shown" if name in WITHOUT_EXPECTATION else f"it is {name}"
            yield f"{capitalised(self._when(other).strip())}, {found} ({self._size(other)})."

    def _when(self, row: pd.Series) -> str:
        return f" from {row['start']:g} to {row['stop']:g} s" if "start" in row else ""

    def _size(self, row: pd.Series) -> str:
        when, test = f" at {row['lag']:g} s" if "lag" in row else "", f"p = {row['p_value']:.2g}"
        if row["model"] in WITHOUT_EXPECTATION or self._at == "onset":
            return f"{row['r_squared']:.1%} of held-out variance{when}, {test}"
        return f"it adds {row['beyond_reward']:.1%} of held-out variance to that of reward{when}, {test}"

    def _on_signs(self) -> str:
        """Whether the response to the outcome has the two halves of a prediction error."""
        rows, is_error = self.table.set_index("model"), self.best in OUTCOME_ERRORS
        own: Any = rows.loc[self.best if is_error else OUTCOME_ERRORS[0]]
        if not own["p_value"] < LEVEL:
            there = " there" * bool((self.windows["model"] == VALUE).any())
            return f"Nothing shows that expectation matters beside reward{there}, as it would in a prediction error."
        if pd.isna(rows.at["reward", "slope"]):
            return "Reward does not vary on the recorded trials, so a prediction error cannot be tested."
        if not (rows.at["reward", "p_value"] < LEVEL and (is_error or rows.at["reward", "r_squared"] > 0)):
            return "No response to reward is shown, so this is not a prediction error."
        opposed, both = (
            own["reward_slope"] * own["slope"] < 0,
            f"The slopes on reward ({own['reward_slope']:+.2g}) and on expectation ({own['slope']:+.2g})",
        )
        if is_error and opposed and own["p_same_sign"] < LEVEL:
            kind = "a" if own["reward_slope"] > 0 else "an inverted"
            return f"{both} have opposite signs, as in {kind} prediction error."
        if is_error:
            return (
                "Within units, the slopes on reward and on expectation have opposite signs, as in a prediction error."
            )
        if own["holds"]:
            return f"It has the signs of a prediction error too, but {self.best} predicts better."
        if not own["p_same_sign"] < LEVEL:
            return "Within units, the slopes on reward and on expectation are not shown to be opposed, as in an error."
        if not opposed:
            return f"{both} do not have opposite signs, so this is not a prediction error."
        return f"{both} have opposite signs, but that is too weak, or too mixed between units, to call it an error."

    def on_units(self) -> Iterator[str]:
        """Where a subject has several."""
        if self.table["p_any_sign"].isna().all():
            return
        found = [
            f"{row.n_coding:,} go with {row.model} ({row.n_positive:,} rising, {row.n_negative:,} falling)"
            for row in self.population.nlargest(4, "share").query("share > 0").itertuples()
        ]
        count = f"{self.population['n_units'].iloc[0]:,} units, at a false-discovery rate of {LEVEL:.0%}"
        yield (f"Of the {count}, {joined(found)}." if found else f"None of the {count}, goes with any candidate.")

    def on_learner(self) -> Iterator[str]:
        """What the recording says of the models and of the learning rate."""
        if (learners := self.learners) is not None:
            first, tied = learners.iloc[0], learners["model"][1:][~learners["worse_than_best"][1:]].tolist()
            if first["p_value"] < LEVEL and first["beyond_reward"] > 0:
                yield f"Of the learners, {first['model']} predicts it best" + (
                    f", but not clearly better than {joined(tied, 'or')}." if tied else "."
                )
            else:
                yield "It follows the expectation of none of the learners, and so cannot choose between them."
        if (rates := self.learning_rates) is not None:
            known = rates[rates["from_signal_upper"] - rates["from_signal_lower"] < 0.8]
            if len(known) > len(rates) / 2:
                of_choices = (
                    f", and {number(rates['from_choices'].median(), 2)} by the choices"
                    if "from_choices" in rates
                    else ""
                )
                rate = number(rates["from_signal"].median(), 2)
                yield f"The {'median ' * (len(rates) > 1)}learning rate is {rate} by the signal{of_choices}."

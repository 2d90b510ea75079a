"""What `analyze` returns."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from typing import ClassVar

import pandas as pd

from puzzlebox.analysis.answer import answer
from puzzlebox.analysis.findings import Findings
from puzzlebox.analysis.sections import report
from puzzlebox.inference.fit_result import Fit
from puzzlebox.results.provenance import Json
from puzzlebox.results.storage import Content

_RANKING = ["model", "n_parameters", "held_out_log_likelihood", "gap_to_best", "gap_standard_error"]


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Findings):
    """`answer` and `html` say what was found. `mechanisms`, `comparison`, `fit` and `check` lie behind them.

    `pb.load` opens the chosen model's fit from what it saves.
    """

    command = "analyze"
    file_names: ClassVar = {"html": "report.html", "table": "comparison.csv", **Fit.file_names}
    stated = ("model", "answer", "left_out", "remarks", "simulated")

    @cached_property
    def answer(self) -> list[str]:
        """A headline, and then a few short paragraphs."""
        return answer(self)

    @property
    def verdict(self) -> str:
        return self.answer[0]

    @property
    def table(self) -> pd.DataFrame:
        """The ranking."""
        return self.comparison.table

    @cached_property
    def html(self) -> str:
        """The report, as one self-contained page."""
        return report(self)

    def files(self) -> dict[str, Content]:
        files = super().files() | (self.description.files() if self.description else {})
        checks = (result for result in (self.mechanisms, self.check, self.rescaling, self.search) if result is not None)
        files |= {result.file_names["table"]: result.table for result in checks}
        return files | (self.recovery.files() if self.recovery else {})

    @cached_property
    def run(self) -> Json:
        of_fit = {name: self.fit.run[name] for name in ("parameters", "fixed", "log_evidence", "units")}
        return super().run | of_fit | {"unbeaten": self.ranking.unbeaten}

    def __repr__(self) -> str:
        ranking = self.comparison.table[_RANKING].to_string(index=False, float_format="{:.1f}".format)
        return "\n\n".join([*self.answer, ranking])

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook's.
        return f'<iframe srcdoc="{escape(self.html)}" style="width: 100%; height: 45rem; border: 0"></iframe>'

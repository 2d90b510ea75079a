"""What `analyze` returns."""

from dataclasses import dataclass
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

from puzzlebox.analysis.answer import answer
from puzzlebox.analysis.findings import Findings
from puzzlebox.analysis.sections import report
from puzzlebox.results.storage import run_record, save_folder

_RANKING = ["model", "n_parameters", "held_out_log_likelihood", "gap_to_best", "gap_standard_error"]


@dataclass(frozen=True, eq=False, repr=False)
class Analysis(Findings):
    """`answer` and `html` say what was found. `comparison`, `fit`, `check` and `recovery` lie behind them."""

    @cached_property
    def answer(self) -> list[str]:
        """A headline, and then a few short paragraphs."""
        return answer(self)

    @cached_property
    def html(self) -> str:
        """The report, as one self-contained page."""
        return report(self)

    def files(self) -> dict[str, Any]:
        """What is saved, by file name."""
        files = {"report.html": self.html, "comparison.csv": self.comparison.table}
        files |= self.fit.files() | {"parameters.csv": self.parameters}
        if self.description is not None:
            files |= {f"{name}.csv": table for name, table in self.description.tables.items()}
        checks = {"checks.csv": self.check, "rescaling.csv": self.rescaling, "search.csv": self.search}
        files |= {name: result.table for name, result in checks.items() if result is not None}
        return files | (self.recovery.files() if self.recovery is not None else {})

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write `report.html`, the tables and `run.json`. `pb.load` opens the chosen model's fit from them."""
        details = {name: self.fit.run[name] for name in ("model", "parameters", "fixed", "log_evidence")}
        details |= {"unbeaten": self.ranking.unbeaten, "left_out": self.left_out, "remarks": self.remarks}
        notes = (*self.answer, *self.comparison.notes, *self.fit.notes)
        run = run_record("analyze", self.data, self.options, notes, simulated=self.simulated, **details)
        save_folder(folder, self.files(), run, overwrite)

    def __repr__(self) -> str:
        ranking = self.comparison.table[_RANKING].to_string(index=False, float_format="{:.1f}".format)
        return "\n\n".join([ranking, *self.answer])

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles out of the notebook's.
        return f'<iframe srcdoc="{escape(self.html)}" style="width: 100%; height: 45rem; border: 0"></iframe>'

"""Find the phenomena and run them."""

import importlib
import inspect
import pkgutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar

import pandas as pd
from matplotlib.figure import Figure

from puzzlebox.errors import unknown_name
from puzzlebox.progress import track
from puzzlebox.report.drawing import plain_numbers
from puzzlebox.report.gallery import gallery
from puzzlebox.report.style import styled
from puzzlebox.results import Result
from puzzlebox.results.storage import Content


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction(Result):
    """The checks of some phenomena, and by name each one's claim, citation and figure."""

    command = "reproduce"
    file_names: ClassVar = {"table": "reproductions.csv", "html": "gallery.html"}
    stated = ("holds", "claims", "citations")

    table: pd.DataFrame
    claims: dict[str, str]
    citations: dict[str, str]
    figures: dict[str, Figure]

    @property
    def holds(self) -> bool:
        """Whether every check held."""
        return bool(self.table["holds"].all())

    @property
    def verdict(self) -> str:
        failed = [f"Fails: {row.name}, {row.quantity}." for row in self.table[~self.table["holds"]].itertuples()]
        return "\n".join(failed) or f"Every check holds, {len(self.table):,} in all."

    @property
    def html(self) -> str:
        """The gallery, as one page."""
        return gallery(self.table, self.claims, self.citations, self.figures)

    def files(self) -> dict[str, Content]:
        return super().files() | {f"{name}.svg": figure for name, figure in self.figures.items()}

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        with styled():
            super().save(folder, overwrite=overwrite)


def names() -> list[str]:
    """Every phenomenon."""
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    return sorted(module.name.replace("_", "-") for module in modules if not module.name.startswith("_"))


def reproduce(*which: str | Sequence[str], seed: int = 0) -> Reproduction:
    """Run the named phenomena, or all."""
    chosen = [name for given in which for name in ([given] if isinstance(given, str) else given)] or names()
    for name in chosen:
        if name not in names():
            raise unknown_name("phenomenon", name, names())
    rows, claims, sources, figures = [], {}, {}, {}
    for name in track("Reproducing", chosen):
        module = importlib.import_module(f"puzzlebox.phenomena.{name.replace('-', '_')}")
        claims[name], sources[name] = inspect.getdoc(module) or "", module.SOURCE
        with styled():
            figures[name] = Figure()
            rows += [{"name": name, **asdict(check), "holds": check.holds} for check in module.run(seed, figures[name])]
            for axes in figures[name].axes:
                plain_numbers(axes)
    return Reproduction(pd.DataFrame(rows), claims, sources, figures, options={"seed": seed})

"""Find the phenomena and run them."""

import importlib
import inspect
import pkgutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from puzzlebox.errors import unknown_name
from puzzlebox.progress import track
from puzzlebox.report.drawing import plain_numbers
from puzzlebox.report.style import styled


@dataclass(frozen=True)
class Reproduction:
    """The checks of some phenomena, and by name each one's claim, source and figure."""

    table: pd.DataFrame
    claims: dict[str, str]
    sources: dict[str, str]
    figures: dict[str, Figure]

    @property
    def holds(self) -> bool:
        """Whether every check held."""
        return bool(self.table["holds"].all())

    def __repr__(self) -> str:
        return self.table.to_string(index=False)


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
    return Reproduction(pd.DataFrame(rows), claims, sources, figures)

"""Figures of comparisons, fits, checks and recovery."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.report.drawing import axes, diagonal, guide, legend_above, logarithmic, name_rows, short, wrapped
from puzzlebox.report.style import COLOURS, GREY

if TYPE_CHECKING:
    from puzzlebox.comparison.comparing import Comparison
    from puzzlebox.results.fit_tables import FitTables
    from puzzlebox.validation.predictive_check import FitCheck
    from puzzlebox.validation.recovery import Recovery
    from puzzlebox.validation.rescaling import Rescaling

MOST_UNITS, MOST_STATISTICS, _MOST_NAMED = 200, 12, 8


def comparison(result: "Comparison", ax: Axes | None = None, *, highlight: Sequence[str] | None = None) -> Axes:
    """Each model's held-out log-likelihood below the best's, with the 95% interval of that gap.

    The models in `highlight` are filled: by default the best, and those that the data cannot tell from it.
    """
    from scipy.special import stdtrit

    table, highlight = result.table, [result.best, *result.rivals] if highlight is None else highlight
    reach = stdtrit(len(result.clusters) - 1, 0.975) * table["gap_standard_error"].fillna(0)
    with axes(ax) as ax:
        for row, (name, gap) in enumerate(zip(table["model"], table["gap_to_best"], strict=True)):
            colour, face = (COLOURS[0], COLOURS[0]) if name in highlight else (GREY, "white")
            ax.errorbar(gap, row, xerr=reach.iloc[row], fmt="o", color=colour, mfc=face, ms=5, elinewidth=1.2)
        guide(ax, x=0)
        name_rows(ax, [wrapped(name) for name in table["model"]])
        ax.xaxis.set_major_locator(MaxNLocator(4))
        ax.set_xlabel("Held-out log-likelihood, minus the best's", loc="right")
    return ax


def parameter(fit: "FitTables", name: str, ax: Axes | None = None, *, table: pd.DataFrame | None = None) -> Axes:
    """Each unit's estimate and 95% interval, in rising order, over the group's mean and its interval.

    Units whose status is not `ok` are crosses. Of more than 200, evenly spaced ranks are drawn. `table` stands in for
    `fit.parameters`.
    """
    table = fit.parameters if table is None else table
    if f"{name}_lower" not in table:
        raise unknown_name("parameter", name, [column for column in table if f"{column}_lower" in table])
    table = table.dropna(subset=name).sort_values(name)
    rows = table.assign(rank=np.arange(len(table)) + 1).iloc[_spaced(len(table), MOST_UNITS)]
    size, width = (4, 1.2) if len(rows) <= 60 else (2.5, 0.7)
    with axes(ax) as ax:
        if fit.group is not None and len(table) > 1 and name in {*fit.group["parameter"]}:
            mean = fit.group.query("parameter == @name and term == 'mean'").iloc[0]
            ax.axhspan(mean["lower"], mean["upper"], color=GREY, alpha=0.18, linewidth=0)
            ax.axhline(mean["estimate"], color=GREY, linewidth=0.8)
        for trusted, own in rows.groupby(rows["status"] == "ok"):
            colour, marker = (COLOURS[0], "o") if trusted else (COLOURS[1], "x")
            ax.vlines(own["rank"], own[f"{name}_lower"], own[f"{name}_upper"], colour, linewidth=width, alpha=0.45)
            ax.plot(own["rank"], own[name], marker, color=colour, ms=size, mew=0 if trusted else 1)
        if len(table) <= _MOST_NAMED and "session" not in table:
            ax.set_xticks(rows["rank"], [short(subject, 40 // len(table)) for subject in rows["subject"]], fontsize=8)
        else:
            ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        if rows[f"{name}_lower"].min() > 0 and rows[f"{name}_upper"].max() > max(30 * rows[name].median(), 1):
            logarithmic(ax)
        unit = "Sessions" if "session" in table else "Subjects"
        ax.set(xlabel=f"{unit}, in order of their estimates", ylabel=short(name, 26), xlim=(0.4, len(table) + 0.6))
    return ax


def check(result: "FitCheck", ax: Axes | None = None) -> Axes:
    """The twelve summaries that the model reproduces worst, each against the range of the model's own runs."""
    rows = result.table.head(MOST_STATISTICS)
    half = (rows["upper"] - rows["lower"]) / 2
    places = ((rows["observed"] - rows["lower"]) / half - 1).fillna(0).clip(-10, 10).to_numpy()
    with axes(ax) as ax:
        ax.axvspan(-1, 1, color=GREY, alpha=0.15, linewidth=0, label="the model's range")
        for fails, marker, colour in ((False, "o", COLOURS[0]), (True, "X", COLOURS[1])):
            own = np.flatnonzero(rows["fails"] == fails)
            ax.plot(places[own], own, marker, color=colour, ms=5 + fails, mew=0)
        name_rows(ax, [short(name.replace("_", " "), 28) for name in rows["statistic"]])
        reach = 1.1 * max(1.5, np.abs(places).max())
        ax.set_xlim(-reach, reach)
        ax.set_xlabel("Observed minus model (half-ranges, up to 10)", loc="right")
        legend_above(ax)
    return ax


def rescaled_stays(result: "Rescaling", ax: Axes | None = None) -> Axes:
    """Quantiles of each subject's stays, in units of the fitted hazard, against those that the model implies."""
    with axes(ax) as ax:
        for _, own in list(result.stays.dropna(subset="rescaled").groupby("subject"))[:60]:
            own = own.sort_values("expected")
            rows = own.iloc[np.unique(own["expected"].searchsorted(np.linspace(0, 5, 60)).clip(max=len(own) - 1))]
            ax.plot(rows["expected"], rows["rescaled"], color=COLOURS[0], linewidth=1, alpha=0.8)
        diagonal(ax, "if the model were true")
        ax.set(xlabel="Expected quantile (integrated hazard)", ylabel="Observed quantile (integrated hazard)")
        legend_above(ax)
    return ax


def recovery(result: "Recovery", name: str, ax: Axes | None = None, *, model: str | None = None) -> Axes:
    """Recovered against true values of a parameter of `model`, by default the first that was simulated."""
    model = model or str(result.confusion["simulated"].iloc[0])
    own = result.estimates[result.estimates["model"] == model]
    if own.empty:
        raise PuzzleboxError(f"No parameters of {model} were recovered.")
    if name not in set(own["parameter"]):
        raise unknown_name("parameter", name, own["parameter"].unique())
    own = own[own["parameter"] == name]
    own = own.iloc[_spaced(len(own), 2 * MOST_UNITS)]
    with axes(ax) as ax:
        ax.plot(own["true"], own["estimate"], "o", color=COLOURS[0], ms=3.5, mew=0, alpha=0.6)
        limits = (*ax.get_xlim(), *ax.get_ylim())
        ax.set(xlim=(min(limits), max(limits)), ylim=(min(limits), max(limits)))
        diagonal(ax)
        ax.set(xlabel=f"True {short(name, 30)}", ylabel="Recovered")
    return ax


def confusion(result: "Recovery", ax: Axes | None = None) -> Axes:
    """For each model that made the data, the share of units for which each model was picked."""
    shares = result.confusion.set_index("simulated")
    letters = [chr(ord("A") + number) for number in range(len(shares))]
    with axes(ax) as ax:
        colours = LinearSegmentedColormap.from_list("share", ["#f7f9fb", COLOURS[0]])
        edges = np.arange(len(shares) + 1) - 0.5
        ax.pcolormesh(edges, edges, shares.to_numpy(), cmap=colours, vmin=0, vmax=1, edgecolors="white")
        for (row, column), share in np.ndenumerate(shares.to_numpy()):
            ax.text(column, row, f"{share:.0%}", ha="center", va="center", color="white" if share > 0.65 else "black")
        name_rows(ax, [f"{wrapped(name)} ({letter})" for name, letter in zip(shares.index, letters, strict=True)])
        ax.set_xticks(range(len(shares)), letters)
        ax.tick_params(length=0)
        ax.spines["bottom"].set_visible(False)
        ax.set(xlabel="Model picked", ylabel="Model simulated")
    return ax


def _spaced(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)

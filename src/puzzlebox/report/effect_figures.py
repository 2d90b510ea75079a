"""Figures of which mechanisms are there, and what parameters depend on: effects, groups and time."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from puzzlebox.comparison.mechanisms.contrasts import STRONG
from puzzlebox.comparison.mechanisms.verdicts import EFFECT, PRESENT
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.report.drawing import axes, guide, legend_above, name_rows, short
from puzzlebox.report.style import COLOURS, GREY
from puzzlebox.results.wording import number

if TYPE_CHECKING:
    import pandas as pd

    from puzzlebox.comparison.mechanisms.verdicts import Mechanisms
    from puzzlebox.inference.fit_result import Fit
    from puzzlebox.results.fit_tables import FitTables
    from puzzlebox.validation.learning_course import Course

_MOST_LEVELS = 8


def effects(fit: "FitTables", ax: Axes | None = None) -> Axes:
    """Each effect of a group fit on the link scale, with its 95% interval. Those that leave out 0 are filled."""
    group = fit.group
    names = [] if group is None else group.query("scale == 'own' and term != 'mean'")["term"]
    if group is None or not len(names):
        raise PuzzleboxError("This fit has no effects to draw. Fit with `effect`, by em or bayes.")
    rows = group[group["term"].isin(names) & (group["scale"] != "own")]
    with axes(ax) as ax:
        for place, row in enumerate(rows.itertuples()):
            clear, reach = row.lower > 0 or row.upper < 0, [[row.estimate - row.lower], [row.upper - row.estimate]]
            colour, face = (COLOURS[0], COLOURS[0]) if clear else (GREY, "white")
            ax.errorbar(row.estimate, place, xerr=reach, fmt="o", color=colour, mfc=face, ms=5, elinewidth=1.2)
        guide(ax, x=0)
        name_rows(ax, [f"{short(row.parameter, 30)}\n~ {short(row.term, 36)}" for row in rows.itertuples()])
        ax.xaxis.set_major_locator(MaxNLocator(5))
        ax.set_xlabel("Effect on the link scale", loc="right")
    return ax


def by_group(fit: "Fit", name: str, column: str, ax: Axes | None = None) -> Axes:
    """Each unit's estimate at each level of a column, and their median. Lines join a subject's levels.

    If the parameter follows the column from row to row, a point is the unit's median on the rows of that level.
    """
    if name not in fit.names:
        raise unknown_name("parameter", name, fit.names)
    rows, units = fit.rows, fit.likelihood.units
    if column not in rows:
        raise unknown_name("column", column, map(str, rows.columns))
    unit = np.repeat(np.arange(len(units)), units.lengths)
    values = rows.get(f"{name}_now", fit.parameters[name].to_numpy()[unit])
    cells = rows[list({"subject", column})].assign(_unit=unit, _value=values)
    points = cells.groupby(["_unit", *cells.columns[:-2]], observed=True)["_value"].median().reset_index()
    levels = points[column].drop_duplicates().sort_values().tolist()
    if len(levels) > _MOST_LEVELS:
        raise PuzzleboxError(f"{column} has {len(levels):,} values, and a figure of groups takes {_MOST_LEVELS}.")
    places = points[column].map({level: place for place, level in enumerate(levels)}).astype(float)
    points["_x"] = places + 0.3 * (points["_unit"] * 0.618 % 1 - 0.5)
    with axes(ax) as ax:
        for _, own in points.sort_values("_x").groupby("subject", observed=True):
            if len(own) == own[column].nunique() > 1:
                ax.plot(own["_x"], own["_value"], color=GREY, alpha=0.35, linewidth=0.6)
        for place, own in points.groupby(places):
            ax.plot(own["_x"], own["_value"], "o", color=COLOURS[int(place) % len(COLOURS)], ms=3.5, mew=0, alpha=0.7)
            ax.hlines(own["_value"].median(), place - 0.25, place + 0.25, "black", linewidth=1.5, zorder=3)
        ax.set_xticks(range(len(levels)), [short(level, 48 // len(levels)) for level in levels])
        ax.set(xlabel=short(column, 40), ylabel=short(name, 26), xlim=(-0.5, len(levels) - 0.5))
    return ax


def course(result: "Course", name: str, ax: Axes | None = None, *, subject: object = None) -> Axes:
    """One parameter's course with its 95% band, in one subject: by default the first."""
    table = result.table
    if name not in {*table["parameter"]}:
        raise unknown_name("parameter", name, table["parameter"].unique())
    subjects = table["subject"].astype(str)
    rows = table[(table["parameter"] == name) & (subjects == str(subjects.iloc[0] if subject is None else subject))]
    if rows.empty:
        raise unknown_name("subject", str(subject), subjects.unique())
    clock = next((each for each in ("trial", "time") if each in rows), "session")
    if clock != "session" and rows["session"].nunique() == 1:
        places, label = rows[clock].to_numpy(float), clock.capitalize()
    else:
        within = rows.groupby("session", sort=False, observed=True)
        places, label = 1 + within.ngroup() + within.cumcount() / within["session"].transform("size"), "Session"
    with axes(ax) as ax:
        ax.fill_between(places, rows["lower"], rows["upper"], color=COLOURS[0], alpha=0.2, linewidth=0)
        ax.plot(places, rows["estimate"], color=COLOURS[0])
        ax.set(xlabel=label, ylabel=short(name, 26))
    return ax


def mechanisms(found: "Mechanisms", ax: Axes | None = None) -> Axes:
    """The log evidence for each mechanism and effect. Those that are present are filled."""
    rows = found.table.dropna(subset="log_evidence")
    with axes(ax) as ax:
        for place, row in enumerate(rows.itertuples()):
            colour, face = (COLOURS[0], COLOURS[0]) if row.verdict == PRESENT else (GREY, "white")
            ax.plot([0, row.log_evidence], [place, place], color=colour, lw=1)
            ax.plot(row.log_evidence, place, "o", color=colour, mfc=face, ms=5)
        guide(ax, x=STRONG)
        ax.set_xscale("symlog", linthresh=10)
        ax.xaxis.set_major_formatter(lambda value, _: number(value, 1))
        name_rows(ax, [short(_asked(row.mechanism, row.parameter, row.term, rows), 34) for row in rows.itertuples()])
        ax.set_xlabel("Log evidence", loc="right")
    return ax


def _asked(mechanism: str, parameter: str, term: str, rows: "pd.DataFrame") -> str:
    if mechanism == EFFECT:
        return f"{parameter} ~ {term.partition('[')[0] if rows['term'].nunique() == 2 else term}"
    return parameter if (rows["mechanism"] == mechanism).sum() > 1 else mechanism


def strategies(fit: "Fit", ax: Axes | None = None, *, subject: object = None, trials: int = 1000) -> Axes:
    """Each strategy's probability, given the whole session, over the first `trials` of a subject: by default the first.

    Dotted lines divide the sessions.
    """
    rows = fit.rows
    names = rows["subject"].astype(str)
    if subject is not None and str(subject) not in set(names):
        raise unknown_name("subject", str(subject), names.unique())
    rows = rows[names == (shown := names.iloc[0] if subject is None else str(subject))].head(trials)
    if (probabilities := rows.filter(regex=r"^strategy_probability_\d+$")).empty:
        raise PuzzleboxError("This model has only one strategy. Fit `switching`, `mixture` or `+disengagement`.")
    with axes(ax) as ax:
        labels = [f"strategy {number + 1}" for number in range(probabilities.shape[1])]
        ax.stackplot(np.arange(1, len(rows) + 1), probabilities.T, labels=labels, colors=COLOURS, alpha=0.8, lw=0)
        for place in np.flatnonzero(rows["session"].to_numpy()[1:] != rows["session"].to_numpy()[:-1])[:40]:
            ax.axvline(place + 1.5, color="black", linewidth=0.7, linestyle=":")
        ax.set(
            xlabel=f"Choices of subject {short(shown)}", ylabel="Probability", xlim=(0.5, len(rows) + 0.5), ylim=(0, 1)
        )
        legend_above(ax)
    return ax

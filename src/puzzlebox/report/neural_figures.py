"""Figures of what a recorded signal is. Each draws on the axes that it is given; call it under `styled()`."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from puzzlebox.errors import PuzzleboxError
from puzzlebox.report.drawing import guide, legend_above, plain_numbers, short
from puzzlebox.report.style import COLOURS, GREY

if TYPE_CHECKING:
    from puzzlebox.signals import Signal

_SHARE = "held-out share of variance"
_NO_TRACE = "This result has one number per trial. A time course needs `trace` and `event`."


def candidates(axes: Axes, result: "Signal") -> Axes:
    """A bar for each candidate, grey unless it holds, with a dot for each subject."""
    names, places = list(result["model"]), np.arange(len(result.table))
    axes.barh(places, result["r_squared"], color=np.where(result["holds"], COLOURS[5], "#CCCCCC"))
    axes.plot(result.by_subject[names].to_numpy().T, places, ".", color="black", markersize=3)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_yticks(places, map(short, names))
    axes.set(xlabel=_SHARE, ylim=(len(names) - 0.5, -0.5))
    return axes


def time_course(axes: Axes, result: "Signal") -> Axes:
    """Each candidate's fit at each lag, with dots where it holds."""
    if result.lags is None:
        raise PuzzleboxError(_NO_TRACE)
    for name in result["model"]:
        own = result.lags[result.lags["model"] == name]
        axes.plot(own["lag"], own["r_squared"], ".-", markevery=list(own["holds"]), linewidth=1, label=short(name))
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel=f"time from {result.options['event']} (s)", ylabel=_SHARE)
    legend_above(axes)
    return axes


def kernels(axes: Axes, result: "Signal", event: str | None = None) -> Axes:
    """The response to an event, and to a unit of each of its modulators, with two standard errors across subjects."""
    if result.kernels is None or result.lags is None:
        raise PuzzleboxError(_NO_TRACE)
    own = result.kernels[result.kernels["event"] == (event := event or str(result.options["event"]))]
    for name, rows in own.groupby("modulator", sort=False):
        (line,) = axes.plot(rows["time"], rows["estimate"], linewidth=1.2, label=name)
        lower, upper = (rows["estimate"] + sign * 2 * rows["standard_error"] for sign in (-1, 1))
        axes.fill_between(rows["time"], lower, upper, color=line.get_color(), alpha=0.2, linewidth=0)
    guide(axes, x=0, y=0)
    reach = float(result.lags["lag"].abs().max())
    axes.set_xscale("symlog", linthresh=reach, linscale=2)
    axes.set_xticks([t for t in (-5, -2, 0, 1, 2, 5, 10, 20, 40) if own["time"].min() <= t <= own["time"].max()])
    plain_numbers(axes)
    axes.set(xlabel=f"time from {short(event)} (s)", ylabel="response")
    legend_above(axes)
    return axes


def asymmetry(axes: Axes, result: "Signal") -> Axes:
    """Each unit's slope on negative errors against that on positive ones."""
    units = result.asymmetry
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    axes.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
    for weaker, label, colour in ((True, "weaker for negative errors", COLOURS[1]), (False, "other units", COLOURS[0])):
        if len(own := units[units["weaker_for_negative"] == weaker]):
            axes.plot(own["slope_positive"], own["slope_negative"], "o", color=colour, markersize=4, label=label)
    axes.set(xlabel="slope on positive errors (signal per reward)", ylabel="slope on negative errors")
    legend_above(axes)
    return axes


def reversals(axes: Axes, result: "Signal") -> Axes:
    """Each unit's reversal point against its asymmetry."""
    axes.plot(result.asymmetry["asymmetry"], result.asymmetry["reversal_point"], "o", markersize=4)
    guide(axes, x=0.5)
    axes.set(xlabel="asymmetry: the share of the slope that is above", ylabel="reversal point (reward)", xlim=(0, 1))
    return axes

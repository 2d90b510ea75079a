"""Figures of what a recorded signal is. Each draws on the axes that it is given; call it under `styled()`."""

import numpy as np
from matplotlib.axes import Axes

from puzzlebox.errors import PuzzleboxError
from puzzlebox.report.style import COLOURS, GREY
from puzzlebox.signals import Signal
from puzzlebox.signals.scores import LEVEL

_SHARE = "held-out share of variance"


def candidates(axes: Axes, result: Signal) -> Axes:
    """A bar for each candidate, grey unless it passes its test, with a dot for each subject."""
    names, places = list(result["model"]), np.arange(len(result.table))
    axes.barh(places, result["r_squared"], color=np.where(result["p_value"] < LEVEL, COLOURS[5], "#CCCCCC"))
    axes.plot(result.by_subject[names].to_numpy().T, places, ".", color="black", markersize=3)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_yticks(places, names)
    axes.set(xlabel=_SHARE, ylim=(len(names) - 0.5, -0.5))
    return axes


def time_course(axes: Axes, result: Signal) -> Axes:
    """Each candidate's fit at each lag, with dots where it passes the test that is corrected for all the lags."""
    if result.lags is None:
        raise PuzzleboxError("This result has one number per trial. A time course needs `trace` and `event`.")
    for name in result["model"]:
        own = result.lags[result.lags["model"] == name]
        axes.plot(own["lag"], own["r_squared"], ".-", markevery=list(own["p_value"] < LEVEL), linewidth=1, label=name)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.set(xlabel=f"time from {result.options['event']} (s)", ylabel=_SHARE)
    axes.legend()
    return axes


def asymmetry(axes: Axes, result: Signal) -> Axes:
    """Each unit's slope on negative errors against that on positive ones."""
    units = result.asymmetry
    axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    axes.axhline(0, color=GREY, linewidth=0.8, linestyle=":")
    for weaker, label, colour in ((True, "weaker for negative errors", COLOURS[1]), (False, "other units", COLOURS[0])):
        if len(own := units[units["weaker_for_negative"] == weaker]):
            axes.plot(own["slope_positive"], own["slope_negative"], "o", color=colour, label=label)
    axes.set(xlabel="slope on positive errors (signal per reward)", ylabel="slope on negative errors")
    axes.legend()
    return axes

"""What the figures share."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter

from puzzlebox.report.style import GREY, styled


@contextmanager
def axes(ax: Axes | None) -> Iterator[Axes]:
    """Draw in our style on the axes given, or else on those of a new pyplot figure."""
    with styled():
        if ax is None:
            import matplotlib.pyplot as plt

            ax = plt.subplots()[1]
        yield ax
        # Axes that were made outside our style would read a `$` in a user's label as mathematics.
        for text in (*ax.get_xticklabels(), *ax.get_yticklabels(), ax.xaxis.label, ax.yaxis.label):
            text.set_parse_math(False)


def guide(ax: Axes, *, x: float | None = None, y: float | None = None) -> None:
    """A faint reference line."""
    look: dict[str, Any] = {"color": GREY, "linewidth": 0.7, "linestyle": ":", "zorder": 0}
    if x is not None:
        ax.axvline(x, **look)
    if y is not None:
        ax.axhline(y, **look)


def diagonal(ax: Axes, label: str | None = None) -> None:
    """The line of equality, through the middle of what is drawn."""
    middle = sum(ax.get_xlim()) / 2
    ax.axline((middle, middle), slope=1, color=GREY, linewidth=0.8, linestyle="--", zorder=0, label=label)


def logarithmic(ax: Axes) -> None:
    """A logarithmic y axis."""
    ax.set_yscale("log")
    plain_numbers(ax)


def plain_numbers(ax: Axes) -> None:
    """Matplotlib labels logarithmic axes in mathematics, which our style would print as its source."""
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_formatter(), LogFormatter):
            axis.set_major_formatter("{x:g}")
        if isinstance(axis.get_minor_formatter(), LogFormatter):
            low, high = sorted(axis.get_view_interval())
            axis.set_minor_formatter(_round_ticks if 0 < high < 30 * low else "")


def _round_ticks(value: float, _: float) -> str:
    return f"{value:g}" if f"{value:e}"[0] in "25" else ""


def short(label: object, most: int = 24) -> str:
    """A user's label, cut to a length that fits in a figure."""
    text = str(label)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def wrapped(name: str, width: int = 22) -> str:
    """A model's name on up to three lines, broken between its parts."""
    lines = textwrap.wrap(name.replace("+", " +"), width, break_on_hyphens=False, max_lines=3, placeholder="…")
    return "\n".join(lines).replace(" +", "+")


def name_rows(ax: Axes, labels: Sequence[str]) -> None:
    """Label the rows 0, 1, 2... from the top."""
    ax.set_yticks(range(len(labels)), labels, fontsize=8, linespacing=1.05)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def legend_above(ax: Axes, columns: int = 3) -> None:
    """A legend where it can hide nothing."""
    handles, labels = ax.get_legend_handles_labels()
    if handles:
        place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1.01), "borderaxespad": 0, "borderpad": 0}
        ax.legend(handles, labels, ncols=columns, fontsize=8, handlelength=1.6, columnspacing=1.2, **place)

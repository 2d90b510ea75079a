"""The one look of every figure."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from cycler import cycler

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#777777"

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "figure.figsize": (4.8, 3.2),
    "font.size": 9,
    "legend.frameon": False,
    "svg.hashsalt": "puzzlebox",
    "text.parse_math": False,  # a `$` in a user's label is a dollar sign
}


@contextmanager
def styled() -> Iterator[None]:
    """Figures drawn inside this block have our look. Matplotlib's own settings come back afterwards."""
    with mpl.rc_context(_STYLE):
        yield

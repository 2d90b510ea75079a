"""One self-contained HTML page, from sections of sentences, tables and figures."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

import jinja2
import matplotlib as mpl
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from puzzlebox import __version__
from puzzlebox.report.style import styled

PANEL, LOW_PANEL = (4.4, 3.0), (4.4, 2.4)  # inches: two fit side by side on a laptop, and one is legible on a phone
MOST_PANELS, MOST_ROWS, ROWS_SHOWN_AT_ONCE = 8, 1000, 16


@dataclass(frozen=True)
class Text:
    """A paragraph. Its `tone` is `lead`, `aside`, `heading`, `code`, or plain."""

    text: str
    tone: str = ""


@dataclass(frozen=True)
class Points:
    """A list of sentences."""

    points: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Cells of text under their headings. `marks` gives rows a class: `chosen` or `doubtful`."""

    cells: pd.DataFrame
    caption: str = ""
    marks: Sequence[str] = ()
    words: Sequence[str] = ()  # the columns, beside the first, that hold words and not numbers

    @property
    def filled(self) -> pd.DataFrame:
        """Without the columns that are empty throughout."""
        return self.cells.loc[:, (self.cells != "").any()]


@dataclass(frozen=True)
class Picture:
    """A figure as SVG, with its caption."""

    svg: Markup
    caption: str

    @classmethod
    def of(cls, figure: Figure, caption: str) -> "Picture":
        """Its text stays text, which the browser sets, so that labels in any script show and can be searched."""
        drawn = io.StringIO()
        with styled(), mpl.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            figure.savefig(drawn, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        svg = drawn.getvalue()
        # Every figure numbers its groups from 1, and ids must not repeat within a page.
        return cls(Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])), caption)

    @classmethod
    def drawn(cls, draw: Callable[[Axes], object], caption: str, size: tuple[float, float] = PANEL) -> "Picture":
        """From a function that draws on the axes that it is given."""
        with styled():
            figure = Figure(figsize=size)
            draw(figure.subplots())
        return cls.of(figure, caption)


@dataclass(frozen=True)
class Pictures:
    """Figures side by side, as far as the width allows."""

    pictures: Sequence[Picture]


@dataclass(frozen=True)
class Folded:
    """Detail that opens on a click."""

    summary: str
    blocks: Sequence["Block"]
    open: bool = False


Block = Text | Points | Table | Picture | Pictures | Folded


@dataclass(frozen=True)
class Section:
    """A titled part of a page, which the list of contents calls `name`."""

    name: str
    title: str
    blocks: Sequence[Block] = field(default_factory=list)


def render(title: str, subtitle: str, sections: Iterable[Section], warning: str = "") -> str:
    """The page. It needs no script and no network, and whatever text it is given stays text."""
    return _template().render(
        title=title, subtitle=subtitle, sections=list(sections), warning=warning, version=__version__
    )


def _breakable(text: object) -> Markup:
    """Let the long names of models and parameters wrap at their joints."""
    return Markup("<wbr>").join(map(_unbroken, re.split(r"(?<=[a-z][+_])(?=[a-z])", str(text))))


def _unbroken(text: str) -> Markup:
    """Keep hyphenated names and options on one line, where they fit on one."""
    pieces = re.split(r"((?<!\S)(?:--)?[a-z]+(?:[-+][a-z]+)+[.,:;+]?|--[a-z]+[.,]?)", text)
    return Markup().join(Markup("<span>%s</span>") % each if index % 2 else each for index, each in enumerate(pieces))


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("puzzlebox.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"breakable": _breakable, "unbroken": _unbroken, "kind": lambda block: type(block).__name__}
    return environment.get_template("page.html")

"""The section on which mechanisms are there, and what the predictors move."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from puzzlebox.analysis.findings import Findings
from puzzlebox.comparison.mechanisms.contrasts import STRONG
from puzzlebox.comparison.mechanisms.verdicts import EFFECT, PRESENT
from puzzlebox.report import figures
from puzzlebox.report.page import PANEL, Block, Picture, Pictures, Table, Text
from puzzlebox.results.wording import capitalised, number, span


def mechanism_section(findings: Findings) -> Iterator[Block]:
    """A verdict and a size for each."""
    if (found := findings.mechanisms) is None:
        yield Text(f"No mechanism could be tested. {findings.remarks['mechanisms']}")
        return
    yield Text(
        "One model holds all these mechanisms. Each is switched off in turn, with the others left free to make up for "
        "it, and its log evidence is what the group then loses. For learning, the rewards are hidden. A mechanism that "
        "is not shown may yet be there, up to the size of its interval."
    )
    table = found.table
    caption = f"The evidence for each. To be present, it must pass the line at {STRONG:g}."
    height = 0.7 + 0.24 * table["log_evidence"].notna().sum()
    yield Pictures([Picture.drawn(partial(figures.mechanisms, found), caption, (PANEL[0], height))])
    own, effects = table[table["mechanism"] != EFFECT], table[table["mechanism"] == EFFECT]
    caption = "Sizes are from the model that holds them all, and can differ from those of the smaller one below."
    yield _verdicts(own, {"Mechanism": own["meaning"].map(capitalised), "Measured by": own["parameter"]}, caption)
    if len(effects):
        yield Text("What the predictors move", "heading")
        caption = "In the parameters' own units, with other factors at their reference and numbers at their mean."
        yield _verdicts(effects, {"Parameter": effects["parameter"], "Effect of": effects["term"]}, caption)


def _verdicts(rows: pd.DataFrame, names: dict[str, pd.Series], caption: str) -> Table:
    first, second = names
    cells = {
        first: names[first],
        "Verdict": rows["verdict"],
        "Log evidence": rows["log_evidence"].map(number),
        second: names[second],
        "Size": rows["estimate"].map(number),
        "95% interval": list(map(span, rows["lower"], rows["upper"])),
    }
    return Table(
        pd.DataFrame(cells), caption, ["chosen" * (each == PRESENT) for each in rows["verdict"]], ["Verdict", second]
    )

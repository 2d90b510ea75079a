"""The page of classic results."""

import re
from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from puzzlebox.report.page import Block, Picture, Section, Table, Text, render
from puzzlebox.results.wording import capitalised, counted, number

_RELATIONS = {"near": "within {1} of {0}", "above": "above {0}, by over {1}", "below": "below {0}, by over {1}"}


def gallery(
    table: pd.DataFrame, claims: Mapping[str, str], sources: Mapping[str, str], figures: Mapping[str, Figure]
) -> str:
    """Each phenomenon's claim, figure and checks, from the fields of what `reproduce` returns."""
    sections = []
    for name, claim in claims.items():
        headline, *details = (re.sub(r"\s+", " ", part.replace("`", "")) for part in claim.split("\n\n"))
        rows = table[table["name"] == name]
        cells = {
            "Check": rows["quantity"].map(capitalised),
            "Observed": rows["observed"].map(number),
            "Must be": [_expectation(row.relation, row.expected, row.tolerance) for row in rows.itertuples()],
            "Result": rows["holds"].map({True: "holds", False: "fails"}),
        }
        marks = ["" if holds else "doubtful" for holds in rows["holds"]]
        blocks: list[Block] = [*map(Text, details), Picture.of(figures[name], f"Source: {sources[name]}")]
        sections.append(Section(name, headline, [*blocks, Table(pd.DataFrame(cells), marks=marks)]))
    failed = table.loc[~table["holds"], "name"].unique()
    return render(
        "Classic results, run as experiments",
        f"{table['holds'].sum():,} of {counted(len(table), 'check')} hold. What is observed and drawn here is "
        "simulated or calculated, and is no paper's data.",
        sections,
        f"Some checks fail: {', '.join(failed)}." if len(failed) else "",
    )


def _expectation(relation: str, expected: float, tolerance: float) -> str:
    if not tolerance:
        return f"{'exactly' if relation == 'near' else relation} {number(expected)}"
    return _RELATIONS[relation].format(number(expected), number(tolerance, 2))

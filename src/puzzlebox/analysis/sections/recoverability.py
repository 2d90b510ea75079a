"""The section on what the design can recover."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from puzzlebox.analysis.findings import Findings
from puzzlebox.report import figures
from puzzlebox.report.page import LOW_PANEL, MOST_PANELS, Block, Picture, Pictures, Table, Text
from puzzlebox.results.wording import joined, number, share

_WELL_RECOVERED = 0.7


def recovery_section(findings: Findings) -> Iterator[Block]:
    """Whether this design can identify the chosen model and its parameters."""
    if (recovery := findings.recovery) is None:
        yield Text(f"Recovery was not tested. {findings.remarks['recovery']}")
        return
    model, unit, shares = findings.fit.model, findings.unit, recovery.confusion.set_index("simulated")
    single = len(findings.parameters) == 1
    yield Text(
        f"The chosen model and its closest rivals made new data in this design, at their fitted values, and each was "
        f"fitted to each simulated {'data set' if single else unit} alone. Where {model} made the data, it was picked "
        f"{shares.at[model, model]:.0%} of the time."
        + ("" if single else f" That is for one {unit} at a time: the ranking above has all of them to go on.")
    )
    if len(mistaken := shares[model].drop(model).loc[lambda each: each >= 0.25]):
        mistakes = joined([f"{name} ({each:.0%} of the time)" for name, each in mistaken.items()])
        yield Text(f"But it was also picked for data from {mistakes}, which at the fitted values can behave alike.")
    own = recovery.table[recovery.table["model"] == model]
    if len(own) and not single:
        good = own["rank_correlation"] >= _WELL_RECOVERED
        verdicts = [
            f"{how} for {joined(list(own['parameter'][rows]))}"
            for how, rows in (("well", good), ("poorly", ~good))
            if rows.any()
        ]
        yield Text(
            f"The order of the {unit}s is recovered {', and '.join(verdicts)}, if well means a rank correlation of at "
            f"least {_WELL_RECOVERED}."
        )
    if "recovery" in findings.remarks:
        yield Text(findings.remarks["recovery"], "aside")
    pictures = [
        Picture.drawn(partial(figures.confusion, recovery), "How often each model had the lowest BIC.", LOW_PANEL)
    ]
    for name in () if single else own["parameter"].head(MOST_PANELS - 1):
        caption = f"{name}: recovered against true values. The dashed line is perfect recovery."
        pictures.append(Picture.drawn(partial(figures.recovery, recovery, name, model=model), caption, LOW_PANEL))
    yield Pictures(pictures)
    if len(own):
        partners = zip(own["trades_off_with"], own["trade_off"], strict=True)
        cells = {
            "Parameter": own["parameter"],
            "Rank correlation": own["rank_correlation"].map(share),
            "Median error": own["median_error"].map(partial(number, digits=2)),
            "Coverage": own["coverage"].map("{:.0%}".format),
            "Errors go with those of": [f"{name} ({share(r)})" if pd.notna(r) else "" for name, r in partners],
        }
        caption = "Coverage is how often the 95% interval held the truth." + (
            "" if single else f" The correlation of true and recovered values is low also where {unit}s barely differ."
        )
        shown = pd.DataFrame(cells).drop(columns=["Rank correlation"] * single)
        yield Table(shown, caption, words=["Errors go with those of"])

"""The section on where the chosen model fails."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from puzzlebox.analysis.findings import Findings
from puzzlebox.analysis.sections.behavior import curves
from puzzlebox.behavior import describe
from puzzlebox.report import figures
from puzzlebox.report.page import MOST_ROWS, ROWS_SHOWN_AT_ONCE, Block, Folded, Picture, Pictures, Table, Text
from puzzlebox.results.wording import capitalised, number, share, span
from puzzlebox.validation.predictive_check import FitCheck, stimuli_of
from puzzlebox.validation.rescaling import Rescaling


def check_section(findings: Findings) -> Iterator[Block]:
    """Simulated against observed behaviour, and for timed events their rescaling."""
    if findings.check is not None:
        yield from _free_runs(findings, findings.check)
    else:
        yield Text(f"The check of simulated against observed behaviour was not made. {findings.remarks['check']}")
    if findings.rescaling is not None:
        yield from _rescaling(findings.rescaling)
    elif "rescaling" in findings.remarks:
        yield Text(f"Stays could not be rescaled. {findings.remarks['rescaling']}")


def _free_runs(findings: Findings, check: FitCheck) -> Iterator[Block]:
    yield Text(
        "The best of some models can still be wrong. So the fitted model went through the whole experiment "
        f"{check.copies} times, making its own choices. {check.verdict}"
    )
    if "task" in findings.remarks:
        yield Text(findings.remarks["task"])
    caption = (
        "The summaries that the model reproduces worst. A true model would keep all of them inside the band in at "
        "least 95% of experiments."
    )
    pictures = [Picture.drawn(partial(figures.check, check), caption)]
    if findings.description is not None:
        stimuli, responses = stimuli_of(model := findings.fit.likelihood.model) or None, model.responses
        pictures += curves(findings.description, describe(check.example, stimuli=stimuli), responses)
    yield Pictures(pictures)
    if (failed := check.table["fails"]).any():
        yield _statistics(check.table[failed], "With much data, a miss can be certain and yet too small to matter.")
    if not failed.all():
        yield Folded(f"The {(~failed).sum()} summaries that it reproduces", [_statistics(check.table[~failed])])
    yield Folded("The schedule that it ran in", [Text(check.schedule)])


def _statistics(rows: pd.DataFrame, caption: str = "") -> Table:
    cells = {
        "Summary that it misses" if caption else "Summary": rows["meaning"].map(capitalised),
        "Observed": rows["observed"].map(number),
        "Simulated": rows["simulated"].map(number),
        "Range if the model were true": list(map(span, rows["lower"], rows["upper"])),
    }
    return Table(pd.DataFrame(cells), caption)


def _rescaling(rescaling: Rescaling) -> Iterator[Block]:
    yield Text("Time rescaling", "heading")
    yield Text(
        "This check needs no schedule. If the model is right, then stays measured in units of its hazard are "
        "exponential, with a coefficient of variation of 1 and no correlation from one to the next."
    )
    caption = "Rescaled stays against the exponential, with a line for each subject."
    yield Pictures([Picture.drawn(partial(figures.rescaled_stays, rescaling), caption)])
    table = rescaling.table.head(MOST_ROWS)
    cells = {
        "Subject": table["subject"],
        "Stays": table["n_stays"].map("{:,}".format),
        "Coefficient of variation": table["cv"].map(share),
        "Serial correlation": table["serial_correlation"].map(share),
        "Distance": table["distance"].map(partial(number, digits=2)),
        "p": ["< 0.001" if p < 0.001 else number(p, 2) for p in table["p_value"]],
    }
    caption = "The distance and p are those of a Kolmogorov-Smirnov test, before correcting for the number of subjects."
    yield Folded("Each subject's test", [Table(pd.DataFrame(cells), caption)], open=len(table) <= ROWS_SHOWN_AT_ONCE)

"""The section on the behaviour itself."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import pandas as pd

from puzzlebox.analysis.findings import Findings
from puzzlebox.behavior.common import NotApplicableError
from puzzlebox.behavior.description import Description
from puzzlebox.data import Events
from puzzlebox.report import figures
from puzzlebox.report.page import Block, Folded, Picture, Pictures, Points, Table, Text
from puzzlebox.results.wording import capitalised, counted, number

_HEADLINE_QUANTITIES = (
    *("mean_reward", "best_share", "win_stay", "lose_shift", "reward_by_transition"),
    *("reward_rate", "switch_rate", "cv_of_stays"),
)

_CAPTIONS = {
    "two_step_stays": "Staying, by the last trial. A model-free learner repeats what won; a planner does the opposite "
    "after a rare transition.",
    "learning_curve": "The course of learning.",
    "reversal_curve": "Choices around a change in which option is best.",
    "psychometric": "Choices by the strength of each stimulus.",
    "response_times": "Quantiles of response time, by accuracy or by outcome.",
    "times_over_learning": "The tenth percentile, median and ninetieth percentile of response time, over learning.",
    "history_kernels": "How much an option's past rewards, and its having been chosen, predict choosing it now.",
    "survivor_curves": "How long stays last, with a line for each subject and option. Exponential stays would give "
    "straight lines, if the schedule never changed.",
}
_SPREADS = {"history_kernels": " Median and middle half of the subjects.", "survivor_curves": ""}


def behavior_section(findings: Findings) -> Iterator[Block]:
    """The figures and summaries that need no model."""
    if (description := findings.description) is None:
        yield Text(f"The behaviour could not be described. {findings.remarks['description']}")
        return
    pictures = curves(description)
    with suppress(NotApplicableError):
        if _matching_applies(findings, description):
            pictures.append(Picture.drawn(partial(figures.matching, description), _matching_caption(description)))
    if len(pictures) % 2 or not pictures:
        with suppress(NotApplicableError):
            caption = "What was chosen. A dot is one subject, and a bar their mean."
            pictures.append(Picture.drawn(partial(figures.choice_shares, description), caption))
    yield Pictures(pictures)
    overall = description.overall
    if len(headline := overall[overall["quantity"].isin(_HEADLINE_QUANTITIES)]):
        yield _summaries(headline)
    notes = [note for note in description.notes if note.kind != "absent"]
    yield Folded(f"All {len(overall)} summaries, which need no model", [_summaries(overall), Points(notes)])


def _summaries(rows: pd.DataFrame) -> Table:
    cells = {
        "Summary": rows["meaning"].map(capitalised),
        "Mean": rows["value"].map(number),
        "Standard error": rows["standard_error"].map(partial(number, digits=2)),
        "Over": [counted(int(count), over[:-1]) for count, over in zip(rows["n"], rows["over"], strict=True)],
    }
    return Table(pd.DataFrame(cells))


def curves(
    description: Description, simulated: Description | None = None, responses: Sequence[str] = ()
) -> list[Picture]:
    """Those curves that the data can give, alone or against a run of a model that makes these `responses`."""
    pictures, several = [], len(description.summary) > 1
    for name, caption in _CAPTIONS.items():
        if simulated and "times" in name and "rt" not in responses:
            continue
        if simulated:
            caption = f"{caption.partition('. ')[0].rstrip('.')}: the data, and one run of the model."
        elif several:
            caption += _SPREADS.get(name, " Mean and standard error over subjects.")
        with suppress(NotApplicableError):
            pictures.append(Picture.drawn(partial(getattr(figures, name), description, simulated=simulated), caption))
    return pictures


def _matching_applies(findings: Findings, description: Description) -> bool:
    """Matching is about how reward is shared between options on schedules that change."""
    law = description.tables.get("matching")
    return law is not None and (isinstance(findings.data, Events) or law["unit"].iloc[0] != "session")


def _matching_caption(description: Description) -> str:
    unit = str(description.matching["unit"].iloc[0]).replace("_", " ")
    caption = f"Matching, with a dot for each {unit}" + " (a sample)" * (len(description.matching_units) > 600) + "."
    slope = description.overall.set_index("quantity")["value"].get("pooled_sensitivity")
    if slope is not None:
        caption += f" The pooled slope of the log ratios is {number(slope, 2)}, where 1 is matching."
    return caption + " If the schedule changes within a session, this unit can mislead." * (unit == "session")

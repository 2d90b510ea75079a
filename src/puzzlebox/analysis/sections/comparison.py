"""The section on which model predicts best."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from puzzlebox.analysis.findings import Findings
from puzzlebox.analysis.ranking import LEAST_LEAD, Ranking
from puzzlebox.models.catalogue import summary_of
from puzzlebox.report import figures
from puzzlebox.report.page import PANEL, Block, Folded, Picture, Pictures, Points, Table, Text
from puzzlebox.results.wording import number, share


def comparison_section(findings: Findings) -> Iterator[Block]:
    """The ranking, and what each part of a model adds."""
    ranking, table = findings.ranking, findings.comparison.table
    yield Text(
        "Each model was fitted to part of the data and scored on the rest, so extra parameters count only if they "
        f"help to predict. A model is beaten if another leads it by more than {LEAST_LEAD:g} and by more than noise "
        "(at 95%), or if it trails a simpler model that is beaten."
    )
    caption = "Each model's gap to the best, with its 95% interval. Filled dots are the unbeaten models."
    caption += " A model that is close to the best can still be beaten by another." * _beaten_by_another(ranking)
    draw = partial(figures.comparison, findings.comparison, highlight=ranking.unbeaten)
    yield Pictures([Picture.drawn(draw, caption, (PANEL[0], 0.7 + 0.32 * len(table)))])
    standing = dict.fromkeys(ranking.unbeaten, "unbeaten") | dict.fromkeys(ranking.ceilings, "ceiling")
    standing |= dict.fromkeys(ranking.outweighed, "beaten on evidence")
    gaps = zip(table["gap_to_best"], table["gap_standard_error"], strict=True)
    cells = {
        "Model": table["model"],
        "Standing": [standing.get(name, "beaten") for name in table["model"]],
        "Parameters": table["n_parameters"].map("{:,.0f}".format),
        "Held-out log-likelihood": table["held_out_log_likelihood"].map(number),
        "Gap ± s.e.": [_with_error(gap, error) if gap else "" for gap, error in gaps],
        "AIC": table["aic"].map(number),
        "BIC": table["bic"].map(number),
    }
    notes: list[str] = list(findings.comparison.notes)
    if len(findings.comparison.by_subject) > 1:
        cells["Protected exceedance"] = table["protected_exceedance"].map(share)
        notes.append(
            "Protected exceedance is the probability that a model is the most common one among subjects. Each is "
            "fitted alone, which favours small models."
        )
    else:
        notes = [note for note in findings.comparison.notes if note.topic != "selection"]
    if ranking.outweighed:
        notes.append("Beaten on evidence: tied on held-out data, but decisively worse in a group fit to all the data.")
    if "share_of_predictable" in table:
        del cells["AIC"]  # to make room
        cells["Share of predictable"] = table["share_of_predictable"].map(share)
    marks = ["chosen" * (name == findings.model) for name in table["model"]]
    yield Table(pd.DataFrame(cells), " ".join(notes), marks, ["Standing"])
    yield Points([f"The model {name} was left out. {why}" for name, why in findings.left_out.items()])
    members = (member.definition for model in ranking.models.values() for member in model.specification.members)
    yield Folded(
        "What each learner and part assumes",
        [Points([f"{each.name}: {summary_of(each)}" for each in dict.fromkeys(members)])],
    )
    if len(parts := ranking.parts):
        yield Text("What each part adds to prediction", "heading")
        yield Text("No confound is allowed for here, so a part can gain by standing in for another mechanism.", "aside")
        yield _gains(parts, "clear", "Clear gain")
    if (search := findings.search) is not None:
        yield Text("A search over parts", "heading")
        yield Text(" ".join([search.verdict, *search.notes]))
        yield _gains(search.table, "kept", "Kept")
    elif "search" in findings.remarks:
        yield Text(f"There was no search over parts. {findings.remarks['search']}")


def _beaten_by_another(ranking: Ranking) -> bool:
    return any(
        not ranking.beats(ranking.best, name) for name in {*ranking.rules} - {*ranking.unbeaten, *ranking.outweighed}
    )


def _gains(table: pd.DataFrame, flag: str, heading: str) -> Table:
    gains = list(map(_with_error, table["gain"], table["gain_standard_error"]))
    cells = table.filter(["part", "added_to"]).rename(columns={"part": "Part", "added_to": "Added to"})
    more = {"Held-out gain ± s.e.": gains, heading: table[flag].map({True: "yes", False: "no"})}
    return Table(cells.assign(**more), words=["Added to"])


def _with_error(value: float, error: float) -> str:
    return number(value) + f" ± {number(error)}" * pd.notna(error)

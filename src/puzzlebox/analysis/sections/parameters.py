"""The section on the chosen model's parameters."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from puzzlebox.analysis.answer import LOW_RELIABILITY, unreliable
from puzzlebox.analysis.findings import Findings
from puzzlebox.report import figures
from puzzlebox.report.page import (
    LOW_PANEL,
    MOST_PANELS,
    MOST_ROWS,
    ROWS_SHOWN_AT_ONCE,
    Block,
    Folded,
    Picture,
    Pictures,
    Points,
    Table,
    Text,
)
from puzzlebox.results import notes_on
from puzzlebox.results.wording import number, share, span


def parameter_section(findings: Findings) -> Iterator[Block]:
    """The group's estimates and each unit's, with those to distrust marked."""
    fit, table, unit = findings.fit, findings.parameters, findings.unit
    if not fit.names:
        yield Text(f"{fit.model} has no free parameters, so there is nothing to estimate.")
        return
    yield from (
        Text(f"The {step} fit failed. {findings.remarks[key]}")
        for key, step in (("bayes", "Bayesian"), ("group", "group"))
        if key in findings.remarks
    )
    meanings = {entry.name: entry.meaning for entry in fit.likelihood.space.free}
    doubtful = table["status"] != "ok"
    if len(table) == 1:
        row = table.iloc[0]
        shrunk = ", drawn mildly towards the priors under Methods" * (fit.fitting.method != "mle")
        yield Text(f"These are the estimates of {fit.model}{shrunk}.")
        rows = [(n, meanings[n], number(row[n]), span(row[f"{n}_lower"], row[f"{n}_upper"])) for n in fit.names]
        yield Table(pd.DataFrame(rows, columns=["Parameter", "Meaning", "Estimate", "95% interval"]), words=["Meaning"])
        yield Points([f"Distrust them: {row['status']}."] * bool(doubtful.any()))
        return
    if fit.group is None:
        yield Text(f"These are the estimates of {fit.model}, for each {unit} alone.")
    else:
        yield Text(
            f"These are the estimates of {fit.model}. Each {unit}'s are shrunk towards the group's, the more so the "
            "less its own data say. To compare groups or conditions, do not test these numbers: use --effect."
        )
        yield _group(findings, fit.group, meanings)
        if fit.fitting.effect and not findings.ranking.holder:
            yield _effects(fit.group)
            yield Pictures([Picture.drawn(partial(figures.effects, fit), "Each effect, with its 95% interval.")])
    if fit.strategies is not None:
        caption = "Which strategy chose, for the first subject. With `disengagement`, the second is guessing."
        yield Pictures([Picture.drawn(partial(figures.strategies, fit), caption)])
    yield Points(
        [note for note in fit.notes if note.kind != "assumed" and note.topic != "status"]
        + notes_on(findings.notes, "effects")
    )
    yield Pictures(
        [
            Picture.drawn(
                partial(figures.parameter, fit, name, table=table),
                f"{name}: {meanings[name] or 'each estimate'}.",
                LOW_PANEL,
            )
            for name in fit.names[:MOST_PANELS]
        ]
    )
    marked = f" Orange crosses mark the {doubtful.sum():,} of {len(table):,} to distrust, and the table says why."
    yield Text(
        "Lines are 95% intervals"
        + ", and the grey band is that of the group's mean" * (fit.group is not None)
        + f".{marked * bool(doubtful.any())}"
        + " Evenly spaced ranks are drawn." * (len(table) > 200),
        "aside",
    )
    yield Folded(f"Each {unit}'s estimates", [_units(findings)], open=len(table) <= ROWS_SHOWN_AT_ONCE)


def _group(findings: Findings, group: pd.DataFrame, meanings: dict[str, str]) -> Table:
    means, spreads = (group[group["term"] == term].set_index("parameter") for term in ("mean", "sd"))
    cells = {
        "Parameter": means.index.to_series(),
        "Group mean": means["estimate"].map(number),
        "95% interval": pd.Series(map(span, means["lower"], means["upper"]), means.index),
        "Spread": spreads["estimate"].map(partial(number, digits=2)),
        "Scale of spread": spreads["scale"],
        "Reliability": findings.reliability.map(share),
    }
    caption = (
        "The mean is taken on the scale named and given in the parameter's own units. The spread is a standard "
        f"deviation. Reliability is the share of the variance between {findings.unit}s that the estimates capture: "
        f"below {LOW_RELIABILITY}, they mostly echo the group."
    )
    marks = ["doubtful" * (name in unreliable(findings)) for name in means.index]
    return Table(pd.DataFrame(cells).loc[means.index], caption, marks)


def _effects(group: pd.DataFrame) -> Table:
    rows = group.query("scale == 'own' and term != 'mean'")
    cells = {
        "Parameter": rows["parameter"],
        "Effect of": rows["term"],
        "In own units": rows["estimate"].map(number),
        "95% interval": list(map(span, rows["lower"], rows["upper"])),
    }
    return Table(pd.DataFrame(cells), "With factors at their reference and numbers at their mean.", words=["Effect of"])


def _units(findings: Findings) -> Table:
    table, names = findings.parameters.head(MOST_ROWS), findings.fit.names[:6]
    keys = table[[name for name in ("subject", "session") if name in table]].astype(str).agg(", ".join, axis=1)
    cells = {"Subject, session" if "session" in table else "Subject": keys}
    gap = " " if len(names) <= 3 and (table["status"] == "ok").all() else "\n"
    for name in names:
        intervals = map(span, table[f"{name}_lower"], table[f"{name}_upper"])
        cells[name] = [
            f"{number(value)}{gap}({each})" if each else "" for value, each in zip(table[name], intervals, strict=True)
        ]
    cells["Status"] = table["status"]
    whole = len(table) == len(findings.parameters) and names == findings.fit.names
    caption = "With 95% intervals." + " parameters.csv has the rest." * (not whole)
    return Table(
        pd.DataFrame(cells), caption, ["doubtful" * (each != "ok") for each in table["status"]], [*names, "Status"]
    )

"""The report: each of its sections, from the findings."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import pandas as pd

from puzzlebox.analysis import example
from puzzlebox.analysis.answer import LOW_RELIABILITY, answer, gloss, unreliable
from puzzlebox.analysis.findings import Findings
from puzzlebox.analysis.methods import methods
from puzzlebox.behavior import describe
from puzzlebox.behavior.common import NotApplicableError
from puzzlebox.behavior.description import Description
from puzzlebox.data import Events
from puzzlebox.inference.checking import FitCheck
from puzzlebox.inference.rescaling import Rescaling
from puzzlebox.report import figures
from puzzlebox.report.page import (
    PANEL,
    Block,
    Folded,
    Picture,
    Pictures,
    Points,
    Section,
    Table,
    Text,
    capitalised,
    counted,
    joined,
    number,
    render,
    span,
)

_SMALL = (PANEL[0], 2.4)
_MOST_PANELS, _MOST_ROWS, _ROWS_SHOWN_AT_ONCE = 8, 1000, 20
_HEADLINE_QUANTITIES = (
    *("mean_reward", "best_share", "win_stay", "lose_shift", "reward_by_transition"),
    *("reward_rate", "switch_rate", "cv_of_stays"),
)

_CAPTIONS = {
    "two_step_stays": "Staying, by the last trial. A model-free learner repeats what won; a planner does the opposite "
    "after a rare transition.",
    "learning_curve": "The course of learning.",
    "reversal_curve": "Choices around a change in which option is best.",
    "history_kernels": "How much an option's past rewards, and its having been chosen, predict choosing it now.",
    "survivor_curves": "How long stays last, with a line for each subject and option. Exponential stays would give "
    "straight lines, if the schedule never changed.",
}
_SPREADS = {"history_kernels": " Median and middle half of the subjects.", "survivor_curves": ""}


def report(findings: Findings) -> str:
    """The whole page."""
    parts: list[tuple[str, str, Callable[[Findings], Iterator[Block]]]] = [
        ("Answer", "The answer", _answer),
        ("Data", "What was read and assumed", _reading),
        ("Behaviour", "The behaviour", _behaviour),
        ("Models", "Which model predicts best", _comparison),
        ("Parameters", "The parameters", _parameters),
        ("Checks", "Where the model fails, if anywhere", _checks),
        ("Recovery", "What this design can recover", _recovery),
        ("Methods", "Methods", methods),
    ]
    sessions = findings.data.table["subject"].iloc[findings.data.session_starts[:-1]]
    size = f"{counted(sessions.nunique(), 'subject')} and {counted(len(sessions), 'session')}"
    return render(
        "What explains these choices?",
        f"{'A simulated example: ' * findings.simulated}{size}, read as {findings.candidates.kind}.",
        [Section(name, title, list(blocks(findings))) for name, title, blocks in parts],
        example.LABEL if findings.simulated else "",
    )


def _answer(findings: Findings) -> Iterator[Block]:
    headline, *paragraphs = answer(findings)
    yield Text(headline, "lead")
    yield from map(Text, paragraphs)


def _reading(findings: Findings) -> Iterator[Block]:
    whose = {"subject": "Each subject has one", "session": "Each session has its own", "all": "All subjects share one"}
    lines = [line for line in findings.data.summary().splitlines() if line != example.LABEL]
    assumed = [note for note in findings.fit.notes if note.startswith(("Fixed", "Since"))]
    yield Points([*lines, f"{whose[findings.options['by']]} set of parameters.", *assumed])


def _behaviour(findings: Findings) -> Iterator[Block]:
    if (description := findings.description) is None:
        yield Text(f"The behaviour could not be described. {findings.remarks['description']}")
        return
    pictures = _curves(description)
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
    notes = [note for note in description.notes if not note.startswith("No ")]
    yield Folded(f"All {len(overall)} summaries, which need no model", [_summaries(overall), Points(notes)])


def _summaries(rows: pd.DataFrame) -> Table:
    cells = {
        "Summary": rows["meaning"].map(capitalised),
        "Mean": rows["value"].map(number),
        "Standard error": rows["standard_error"].map(partial(number, digits=2)),
        "Over": [counted(int(count), over[:-1]) for count, over in zip(rows["n"], rows["over"], strict=True)],
    }
    return Table(pd.DataFrame(cells))


def _curves(description: Description, simulated: Description | None = None) -> list[Picture]:
    pictures, several = [], len(description.summary) > 1
    for name, caption in _CAPTIONS.items():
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


def _comparison(findings: Findings) -> Iterator[Block]:
    ranking, table = findings.ranking, findings.comparison.table
    yield Text(
        "Each model was fitted to part of the data and scored on the rest, so extra parameters count only if they "
        "help to predict. A model is beaten if the 95% interval of its gap to some other model lies below zero, or "
        "if it trails a simpler model that is beaten."
    )
    caption = "Each model's gap to the best, with its 95% interval. Filled dots are the unbeaten models."
    draw = partial(figures.comparison, findings.comparison, highlight=ranking.unbeaten)
    yield Pictures([Picture.drawn(draw, caption, (PANEL[0], 0.7 + 0.3 * len(table)))])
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
        "Protected exceedance": table["protected_exceedance"].map(_share),
    }
    if "share_of_predictable" in table:
        cells["Share of predictable"] = table["share_of_predictable"].map(_share)
    notes = [*findings.comparison.notes, "Protected exceedance is the probability that a model is the most common one."]
    marks = ["chosen" * (name == findings.model) for name in table["model"]]
    yield Table(pd.DataFrame(cells), " ".join(notes), marks, ["Standing"])
    yield Points([f"The model {name} was left out. {why}" for name, why in findings.left_out.items()])
    if glosses := [f"{name}: {gloss(name)}." for name in table["model"] if gloss(name)]:
        yield Folded("What each model assumes", [Points(glosses)])
    if len(parts := ranking.parts):
        yield Text("What each part adds", "heading")
        yield _gains(parts, "clear", "Clear gain")
    if (search := findings.search) is not None:
        yield Text("A search over parts", "heading")
        yield Text(" ".join([search.verdict, *search.notes]))
        yield _gains(search.table, "kept", "Kept")
    elif "search" in findings.remarks:
        yield Text(f"There was no search over parts. {findings.remarks['search']}")


def _gains(table: pd.DataFrame, flag: str, heading: str) -> Table:
    gains = list(map(_with_error, table["gain"], table["gain_standard_error"]))
    cells = table.filter(["part", "added_to"]).rename(columns={"part": "Part", "added_to": "Added to"})
    more = {"Held-out gain ± s.e.": gains, heading: table[flag].map({True: "yes", False: "no"})}
    return Table(cells.assign(**more), words=["Added to"])


def _with_error(value: float, error: float) -> str:
    return number(value) + f" ± {number(error)}" * pd.notna(error)


def _share(value: float) -> str:
    return "" if pd.isna(value) else f"{value:.2f}".replace("-", "\N{MINUS SIGN}")


def _parameters(findings: Findings) -> Iterator[Block]:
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
        yield Text(f"These are the estimates of {fit.model}, drawn mildly towards the priors under Methods.")
        rows = [(n, meanings[n], number(row[n]), span(row[f"{n}_lower"], row[f"{n}_upper"])) for n in fit.names]
        yield Table(pd.DataFrame(rows, columns=["Parameter", "Meaning", "Estimate", "95% interval"]), words=["Meaning"])
        yield Points([f"Distrust them: {row['status']}."] * bool(doubtful.any()))
        return
    yield Text(
        f"These are the estimates of {fit.model}. Each {unit}'s are shrunk towards the group's, the more so the less "
        "its own data say. To compare groups or conditions, do not test these numbers: use fit with --effect."
    )
    if fit.group is not None:
        yield _group(findings, fit.group, meanings)
    yield Points([note for note in fit.notes if not note.startswith(("Fixed", "Since")) and "`status`" not in note])
    draw = partial(figures.parameter, fit, table=table)
    yield Pictures(
        [
            Picture.drawn(lambda ax, n=name: draw(n, ax), f"{name}: {meanings[name] or 'each estimate'}.", _SMALL)  # type: ignore[misc]
            for name in fit.names[:_MOST_PANELS]
        ]
    )
    marked = f" Crosses mark the {doubtful.sum():,} of {len(table):,} to distrust, and the table says why."
    yield Text(
        f"Lines are 95% intervals, and the grey band is that of the group's mean.{marked * bool(doubtful.any())}"
        + " Evenly spaced ranks are drawn." * (len(table) > 200),
        "aside",
    )
    yield Folded(f"Each {unit}'s estimates", [_units(findings)], open=len(table) <= _ROWS_SHOWN_AT_ONCE)


def _group(findings: Findings, group: pd.DataFrame, meanings: dict[str, str]) -> Table:
    means, spreads = (group[group["term"] == term].set_index("parameter") for term in ("mean", "sd"))
    cells = {
        "Parameter": means.index.to_series(),
        "Group mean": means["estimate"].map(number),
        "95% interval": pd.Series(map(span, means["lower"], means["upper"]), means.index),
        "Spread": spreads["estimate"].map(partial(number, digits=2)),
        "Scale of spread": spreads["scale"],
        "Reliability": findings.reliability.map(_share),
    }
    caption = (
        "The mean is taken on the scale named and given in the parameter's own units. The spread is a standard "
        f"deviation. Reliability is the share of the variance between {findings.unit}s that the estimates capture: "
        f"below {LOW_RELIABILITY}, they mostly echo the group."
    )
    marks = ["doubtful" * (name in unreliable(findings)) for name in means.index]
    return Table(pd.DataFrame(cells).loc[means.index], caption, marks)


def _units(findings: Findings) -> Table:
    table, names = findings.parameters.head(_MOST_ROWS), findings.fit.names[:6]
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
    return Table(pd.DataFrame(cells), caption, ["doubtful" * (each != "ok") for each in table["status"]], ["Status"])


def _checks(findings: Findings) -> Iterator[Block]:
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
        pictures += _curves(findings.description, describe(check.example))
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
    table = rescaling.table.head(_MOST_ROWS)
    cells = {
        "Subject": table["subject"],
        "Stays": table["n_stays"].map("{:,}".format),
        "Coefficient of variation": table["cv"].map(_share),
        "Serial correlation": table["serial_correlation"].map(_share),
        "Distance": table["distance"].map(partial(number, digits=2)),
        "p": ["< 0.001" if p < 0.001 else number(p, 2) for p in table["p_value"]],
    }
    caption = "The distance and p are those of a Kolmogorov-Smirnov test, before correcting for the number of subjects."
    yield Folded("Each subject's test", [Table(pd.DataFrame(cells), caption)], open=len(table) <= _ROWS_SHOWN_AT_ONCE)


def _recovery(findings: Findings) -> Iterator[Block]:
    if (recovery := findings.recovery) is None:
        yield Text(f"Recovery was not tested. {findings.remarks['recovery']}")
        return
    model, unit, shares = findings.model, findings.unit, recovery.confusion.set_index("simulated")
    single = len(findings.parameters) == 1
    yield Text(
        f"The chosen model and its closest rivals made new data in this design, at their fitted values, and each was "
        f"fitted to each simulated {'data set' if single else unit} alone. Where {model} made the data, it was picked "
        f"{shares.at[model, model]:.0%} of the time."
        + ("" if single else f" A whole group tells models apart better than one {unit} does.")
    )
    if len(mistaken := shares[model].drop(model).loc[lambda share: share >= 0.25]):
        mistakes = joined([f"{name} ({share:.0%} of the time)" for name, share in mistaken.items()])
        yield Text(f"But it was also picked for data from {mistakes}, which at the fitted values can behave alike.")
    yield from (Text(findings.remarks[name], "aside") for name in ("recovery",) if name in findings.remarks)
    pictures = [Picture.drawn(partial(figures.confusion, recovery), "How often each model had the lowest BIC.", _SMALL)]
    own = recovery.table[recovery.table["model"] == model]
    for name in () if single else own["parameter"].head(_MOST_PANELS - 1):
        caption = f"{name}: recovered against true values. The dashed line is perfect recovery."
        pictures.append(Picture.drawn(partial(figures.recovery, recovery, name, model=model), caption, _SMALL))
    yield Pictures(pictures)
    if len(own):
        partners = zip(own["trades_off_with"], own["trade_off"], strict=True)
        cells = {
            "Parameter": own["parameter"],
            "Rank correlation": own["rank_correlation"].map(_share),
            "Median error": own["median_error"].map(partial(number, digits=2)),
            "Coverage": own["coverage"].map("{:.0%}".format),
            "Errors go with those of": [f"{name} ({_share(r)})" if pd.notna(r) else "" for name, r in partners],
        }
        caption = "Coverage is how often the 95% interval held the truth." + (
            "" if single else f" The correlation of true and recovered values is low also where {unit}s barely differ."
        )
        shown = pd.DataFrame(cells).drop(columns=["Rank correlation"] * single)
        yield Table(shown, caption, words=["Errors go with those of"])

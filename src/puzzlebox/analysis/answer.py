"""The answer, in a few plain sentences."""

from collections.abc import Iterator
from math import exp, isfinite

from puzzlebox.analysis.findings import Findings
from puzzlebox.analysis.ranking import Ranking
from puzzlebox.core.mechanism import LEARNING
from puzzlebox.results.wording import counted, joined, number, span

LOW_RELIABILITY = 0.5
_FEWEST_FOR_RELIABILITY, _FEWEST_HELD_OUT = 5, 30


def answer(findings: Findings) -> list[str]:
    """A headline, and then paragraphs: the mechanisms, the model that was followed, and what to be wary of."""
    if findings.one_sided.all():
        return [
            "No subject ever chose a second option, so these data cannot tell learning from a fixed preference.",
            "The ranking and the estimates reflect the priors more than the data. Check that the right column was "
            "read as the choice.",
        ]
    if (found := findings.mechanisms) is None:
        lead = [f"No mechanism could be tested. {findings.remarks['mechanisms']}"]
    else:
        lead = [*found.answer, " ".join(found.notes)]
    paragraphs = [_followed(findings), _estimates(findings), _cautions(findings)]
    return [*lead, *filter(None, (" ".join(sentences) for sentences in paragraphs))]


def _lead(ranking: Ranking, other: str) -> str:
    gap, error, _ = ranking.comparison.gap(ranking.best, other)
    return f"{number(gap)} in held-out log-likelihood" + f" (standard error {number(error)})" * isfinite(error)


def _holder(findings: Findings) -> Iterator[str]:
    """How the model that holds what was found stands among the usual candidates."""
    ranking = findings.ranking
    chosen, best, others = ranking.chosen, ranking.best, counted(len(ranking.rules) - 1, "other model")
    yield f"The report goes on with {chosen}, which holds what was found."
    if chosen == best:
        yield f"It predicts held-out data at least as well as {others}."
    elif not ranking.beats(best, chosen):
        yield f"Of {others}, {best} scores highest, but its lead, {_lead(ranking, chosen)}, is not decisive."
    elif ranking.shortfall < 0:
        yield (
            f"Where each {findings.unit} is fitted alone, {best} predicts better, by {_lead(ranking, chosen)}. In a "
            f"group fit it is worse, by {number(-ranking.shortfall)} in log evidence."
        )
    else:
        yield (
            f"But {best} predicts better, by {_lead(ranking, chosen)}. So there may be a mechanism that was not "
            "tested, and those above may be standing in for it."
        )


def _own_pick(findings: Findings) -> Iterator[str]:
    """Which of the user's candidates is followed, and why."""
    ranking = findings.ranking
    chosen, best, tied = ranking.chosen, ranking.best, [name for name in ranking.unbeaten if name != ranking.chosen]
    if len(ranking.rules) == 1:
        yield f"Only the baseline, {chosen}, was scored."
        return
    if chosen == ranking.baseline:
        scant = ", but there are too few data to expect one to" * (ranking.comparison.n_held_out < _FEWEST_HELD_OUT)
        yield f"None of the models given clearly out-predicts {chosen}{scant}."
    elif tied:
        yield f"Held-out data cannot tell {chosen} apart from {joined(tied)}. The report follows it, as the simplest."
    else:
        yield f"Of {len(ranking.rules)} models, {chosen} predicts these data best."
    other = chosen if chosen != best else ranking.rules[1]
    yield f"The lead of {best} over {other} is {_lead(ranking, other)}."
    if ranking.outweighed:
        yield (
            f"Held-out data alone do not rule out {joined(list(ranking.outweighed), 'or')}, but group fits to all the "
            f"data do, by {'at least ' * (len(ranking.outweighed) > 1)}{number(min(ranking.outweighed.values()))} in "
            "log evidence."
        )
    yield "A rank says nothing of a mechanism, since one that a model has can stand in for one that it lacks."
    if findings.mechanisms is not None:
        own = {each.name for each in ranking.models[chosen].embodied()}
        if lacking := [name for name in findings.mechanisms.present if name not in (*own, LEARNING)]:
            yield f"This one does not declare {joined(lacking, 'or')}, so its estimates may be off."


def _followed(findings: Findings) -> Iterator[str]:
    ranking, comparison = findings.ranking, findings.comparison
    yield from _holder(findings) if ranking.holder else _own_pick(findings)
    if (chosen := ranking.chosen) == (baseline := ranking.baseline):
        return
    above = ranking.above_baseline()
    if ranking.models[baseline].responses == ("choice",):  # and so the ranking is of choices alone
        scores = comparison.table.set_index("model")["held_out_log_likelihood"] / comparison.n_held_out
        yield (
            f"The model followed gives a held-out choice a probability of {exp(scores[chosen]):.3f} (geometric mean), "
            f"where chance gives {exp(scores[baseline]):.3f}"
            + (f", and beats chance in {above.sum():,} of {len(above):,} subjects." if len(above) > 1 else ".")
        )
    elif len(above) > 1:
        yield f"The model followed predicts {above.sum():,} of {len(above):,} subjects better than {baseline} does."


def _estimates(findings: Findings) -> Iterator[str]:
    table, names = findings.parameters, findings.fit.names
    if not names or len(names) > 8:
        return
    if len(table) == 1:
        row = table.iloc[0]
        lead, rows = "Its estimates", [(name, row[name], row[f"{name}_lower"], row[f"{name}_upper"]) for name in names]
    elif findings.group is not None:
        means = findings.group.query("term == 'mean'")[["parameter", "estimate", "lower", "upper"]]
        lead, rows = (
            "In that model alone, the group's mean" + "s" * (len(names) > 1),
            list(means.itertuples(index=False)),
        )
    else:
        return
    values = [f"{name} {number(value)} ({span(lower, upper)})" for name, value, lower, upper in rows]
    yield f"{lead}, with 95% intervals: {joined(values)}."
    if (
        not findings.ranking.holder
        and findings.group is not None
        and len(effects := findings.group.query("scale == 'own' and term != 'mean'"))
    ):
        sizes = [
            f"{row.term} on {row.parameter} {number(row.estimate)} ({span(row.lower, row.upper)})"
            for row in effects.itertuples()
        ]
        yield f"Its effects, in own units and without the confounds that it lacks: {joined(sizes)}."


def unreliable(findings: Findings) -> list[str]:
    """The parameters whose differences between units are mostly unmeasured."""
    if len(findings.parameters) < _FEWEST_FOR_RELIABILITY:
        return []
    return list(findings.reliability.index[findings.reliability < LOW_RELIABILITY])


def _cautions(findings: Findings) -> Iterator[str]:
    if (check := findings.check) is not None:
        failed, size = int(check.table["fails"].sum()), len(check.table)
        if failed:
            yield (
                f"The model is not the whole story: left to choose for itself, it misses {failed} of {size} summaries "
                f"of behaviour{', above all' if failed > 1 else ':'} {check.table['meaning'].iloc[0]}."
                + " What it lacks could be behind some of the findings."
                * bool(findings.ranking.holder)
            )
        else:
            yield f"Left to choose for itself, the model reproduces all {size} summaries of behaviour that were tested."
    elif findings.rescaling is None:
        yield "The model could not be run freely in this design, so whether it reproduces the behaviour is untested."
    if findings.rescaling is not None and (tested := findings.rescaling.table["p_value"].dropna()).size:
        misfits = (tested < 0.05 / len(tested)).sum()
        yield f"The model misjudges how long stays last in {misfits:,} of {counted(len(tested), 'subject')}."
    if findings.fit.names and (doubtful := int((findings.parameters["status"] != "ok").sum())):
        size = len(findings.parameters)
        yield f"Distrust the estimates{f' of {doubtful:,} of the {size:,} {findings.unit}s' * (size > 1)}."
    if vague := unreliable(findings):
        yield f"The data say little about how {findings.unit}s differ in {joined(vague)}."
    if findings.search is not None:
        yield findings.search.verdict
    yield from (f"The model {name} was left out. {why}" for name, why in findings.left_out.items())

"""The answer, in a few plain sentences."""

from collections.abc import Iterator
from math import exp, isfinite

from puzzlebox import models
from puzzlebox.analysis.findings import Findings
from puzzlebox.analysis.ranking import Ranking
from puzzlebox.core import Agent
from puzzlebox.data import Trials
from puzzlebox.report.page import counted, joined, number, span

LOW_RELIABILITY = 0.5
_FEWEST_FOR_RELIABILITY, _FEWEST_HELD_OUT = 5, 30

_GLOSSES = {
    "random": "choosing at random",
    "constant-rate": "leaving each option at a fixed rate",
    "q-learning": "learning each option's value from prediction errors",
    "sarsa": "model-free learning of values",
    "model-based": "planning with a model of the task",
    "hybrid": "a mixture of model-based and model-free learning",
    "actor-critic": "a critic's prediction errors training an actor",
    "win-stay-lose-shift": "reacting to the last outcome alone",
    "local-matching": "choosing in proportion to recent income",
    "kalman": "tracking each option's value and its uncertainty",
    "pvl-delta": "learning the utility of each option's payoffs",
    "orl": "learning both how much and how often each option pays",
    "transition-rate": "rewards shifting the rates of leaving the options",
    "income-tracking": "leaving rates that follow recent incomes",
    "stay-leave": "learning the values of staying and of leaving",
    "asymmetry": "different rates for good and bad news",
    "bias": "a fixed preference",
    "centring": "outcomes judged against their context's mean",
    "choice-kernel": "a habit of repeating recent choices",
    "counterfactual": "learning from forgone payoffs",
    "eligibility-trace": "credit that reaches earlier steps",
    "forgetting": "forgetting of unchosen options",
    "lapse": "occasional random choices",
    "pavlovian": "a Pavlovian bias (the value of a cue pulls on the go response)",
    "perseveration": "a pull towards or away from the last choice",
}


def answer(findings: Findings) -> list[str]:
    """A headline, and then paragraphs: the ranking, the parameters, and what to be wary of."""
    if findings.one_sided.all():
        return [
            "No subject ever chose a second option, so these data cannot tell learning from a fixed preference.",
            "The ranking and the estimates reflect the priors more than the data. Check that the right column was "
            "read as the choice.",
        ]
    ranking = findings.ranking
    paragraphs = [_evidence(findings), _estimates(findings), _cautions(findings)]
    return [_headline(ranking), *filter(None, (" ".join(sentences) for sentences in paragraphs))]


def gloss(model: type[Agent]) -> str:
    """What a model amounts to in everyday words, if it is made of pieces that have such words."""
    learner, *parts = pieces = [member.definition.name for member in model.specification.members]
    if not (model.as_shipped and set(pieces) <= set(_GLOSSES)):
        return ""
    return _GLOSSES[learner] + (f", with {joined([_GLOSSES[part] for part in parts])}" if parts else "")


def _headline(ranking: Ranking) -> str:
    chosen, ties = ranking.chosen, len(ranking.unbeaten)
    if len(ranking.rules) == 1:
        return f"Only the baseline, {chosen}, was scored."
    if chosen == ranking.baseline:
        scant = ", but there are too few data to expect one to" * (ranking.comparison.n_held_out < _FEWEST_HELD_OUT)
        baseline = "chance" if isinstance(ranking.comparison.data, Trials) else "constant rates of leaving"
        return f"No model beats {baseline}{scant}."
    if ranking.models[chosen] is models.model("random+bias"):
        return "No model beats a biased coin: there is a fixed preference, and no clear sign of learning."
    if chosen in ranking.blind:
        return f"No model beats {chosen}: there are habits, and no clear sign of learning from reward."
    if ties > 1:
        others = [name for name in ranking.unbeaten if name != chosen]
        return f"The data cannot tell {chosen} apart from {others[0] if ties == 2 else f'{ties - 1} other models'}."
    return f"Of {len(ranking.rules)} models, {chosen} predicts these data best."


def _lead(ranking: Ranking, other: str) -> str:
    gap, error, _ = ranking.comparison.gap(ranking.best, other)
    return f"{number(gap)} in held-out log-likelihood" + f" (standard error {number(error)})" * isfinite(error)


def _contest(ranking: Ranking) -> Iterator[str]:
    """The best model's lead: over the chosen one if that is another, and else over the runner-up."""
    chosen, best = ranking.chosen, ranking.best
    other = chosen if chosen != best else ranking.rules[1]
    if chosen != best:
        yield f"The top score is that of {best}, but its lead over {chosen}, {_lead(ranking, other)}, is not decisive."
    elif chosen in ranking.blind:
        yield f"The top score is that of {chosen} itself, ahead of {other} by {_lead(ranking, other)}."
    elif other in ranking.unbeaten:
        yield f"It scores highest, but its lead over {other}, {_lead(ranking, other)}, is not decisive."
    else:
        yield f"It leads the next model, {other}, by {_lead(ranking, other)}."
    if ranking.outweighed:
        yield (
            f"Held-out data alone do not rule out {joined(list(ranking.outweighed), 'or')}, but group fits to all the "
            f"data do, by {'at least ' * (len(ranking.outweighed) > 1)}{number(min(ranking.outweighed.values()))} in "
            "log evidence."
        )
    others = [name for name in ranking.unbeaten if name not in (chosen, best, other)]
    if 0 < len(others) <= 3 and chosen not in ranking.blind:
        yield f"Also in the running: {joined(others)}."


def _evidence(findings: Findings) -> Iterator[str]:
    ranking, comparison = findings.ranking, findings.comparison
    chosen, baseline, meant = ranking.chosen, ranking.baseline, gloss(ranking.models[ranking.chosen])
    if len(ranking.rules) == 1:
        return
    if chosen not in ranking.blind and len(ranking.unbeaten) > 1:
        meaning = f" It stands for {meant}." * bool(meant)
        yield f"This report follows {chosen}, since none of these has fewer parameters.{meaning}"
    elif chosen not in ranking.blind and meant:
        yield f"That is {meant}."
    yield from _contest(ranking)
    if chosen in ranking.blind:
        held_out = counted(comparison.n_held_out, f"held-out {_datum(findings)}")
        yield f"Learning that is weak, or unlike any of these models, could still hide in {held_out}."
        return
    if blind := [name for name in ranking.unbeaten if name in ranking.blind]:
        yield f"Since {blind[0]} ignores reward, these data do not show that rewards guide choice."
    above = ranking.above_baseline()
    if isinstance(findings.data, Trials):
        scores = comparison.table.set_index("model")["held_out_log_likelihood"] / comparison.n_held_out
        yield (
            f"{'It' if ranking.unbeaten == [chosen] else f'The model {chosen}'} gives a held-out choice a probability "
            f"of {exp(scores[chosen]):.3f} (geometric mean), where chance gives {exp(scores[baseline]):.3f}"
            + (f", and beats chance in {above.sum():,} of {len(above):,} subjects." if len(above) > 1 else ".")
        )
    elif len(above) > 1:
        yield f"The model {chosen} predicts {above.sum():,} of {len(above):,} subjects better than {baseline} does."


def _datum(findings: Findings) -> str:
    return "choice" if isinstance(findings.data, Trials) else "departure"


def _estimates(findings: Findings) -> Iterator[str]:
    table, names = findings.parameters, findings.fit.names
    if not names or len(names) > 8:
        return
    if len(table) == 1:
        row = table.iloc[0]
        lead, rows = "The estimates", [(name, row[name], row[f"{name}_lower"], row[f"{name}_upper"]) for name in names]
    elif findings.group is not None:
        means = findings.group.query("term == 'mean'")[["parameter", "estimate", "lower", "upper"]]
        lead, rows = "The group's mean" + "s" * (len(names) > 1), list(means.itertuples(index=False))
    else:
        return
    values = [f"{name} {number(value)} ({span(lower, upper)})" for name, value, lower, upper in rows]
    yield f"{lead}, with 95% intervals: {joined(values)}."
    if findings.group is not None and len(effects := findings.group.query("scale == 'own' and term != 'mean'")):
        sizes = [
            f"{row.term} on {row.parameter} {number(row.estimate)} ({span(row.lower, row.upper)})"
            for row in effects.itertuples()
        ]
        yield f"The effects, in the parameters' own units: {joined(sizes)}."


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

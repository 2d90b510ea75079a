"""The answer, in a few plain sentences."""

from collections.abc import Iterator
from math import exp

from puzzlebox.analysis.candidates import ignores_reward
from puzzlebox.analysis.findings import Findings
from puzzlebox.analysis.ranking import Ranking
from puzzlebox.data import Trials
from puzzlebox.report.page import counted, joined, number, span

LOW_RELIABILITY = 0.5
_FEWEST_FOR_RELIABILITY = 5

_GLOSSES = {
    "random": "choosing at random",
    "constant-rate": "leaving each option at a fixed rate",
    "q-learning": "learning each option's value from prediction errors",
    "sarsa": "model-free learning of values",
    "model-based": "planning with a model of the task",
    "hybrid": "a mixture of model-based and model-free learning",
    "actor-critic": "a critic's prediction errors training an actor",
    "win-stay-lose-shift": "reacting to the last outcome alone",
    "kalman": "tracking each option's value and its uncertainty",
    "pvl-delta": "learning the utility of each option's payoffs",
    "orl": "learning both how much and how often each option pays",
    "transition-rate": "rewards shifting the rates of leaving the options",
    "income-tracking": "leaving rates that follow recent incomes",
    "stay-leave": "learning the values of staying and of leaving",
    "asymmetry": "different rates for good and bad news",
    "bias": "a fixed preference",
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
    ranking = findings.ranking
    paragraphs = [_evidence(findings), _estimates(findings), _cautions(findings)]
    return [_headline(ranking), *filter(None, (" ".join(sentences) for sentences in paragraphs))]


def gloss(model: str) -> str:
    """What a model amounts to in everyday words, if it is made of pieces that have such words."""
    learner, *parts = pieces = model.split("+")
    if not set(pieces) <= set(_GLOSSES):
        return ""
    return _GLOSSES[learner] + (f", with {joined([_GLOSSES[part] for part in parts])}" if parts else "")


def _headline(ranking: Ranking) -> str:
    chosen, ties = ranking.chosen, len(ranking.unbeaten)
    if len(ranking.rules) == 1:
        return f"Only the baseline, {chosen}, could be fitted."
    if chosen == ranking.baseline:
        return "No model beats chance." if chosen == "random" else "No model beats constant rates of leaving."
    if chosen == "random+bias":
        return "No model beats a biased coin: there is a fixed preference, and no clear sign of learning."
    if ignores_reward(chosen):
        return f"No model beats {chosen}: there are habits, and no clear sign of learning from reward."
    if ties > 1:
        return f"The data cannot tell {ties} models apart. The simplest of them is {chosen}."
    return f"Of {len(ranking.rules)} models, {chosen} predicts these data best."


def _lead(ranking: Ranking, model: str, other: str) -> str:
    gap, error, _ = ranking.comparison.gap(model, other)
    return f"{number(abs(gap))} in held-out log-likelihood (standard error {number(error)})"


def _evidence(findings: Findings) -> Iterator[str]:
    ranking, comparison = findings.ranking, findings.comparison
    chosen, best, baseline = ranking.chosen, ranking.best, ranking.baseline
    if len(ranking.rules) == 1:
        yield from (f"{name} was left out. {why}" for name, why in findings.left_out.items())
        return
    if chosen != baseline and gloss(chosen):
        yield f"That is {gloss(chosen)}."
    runner_up = ranking.rules[1]
    if chosen != best:
        yield f"{best} scores highest, but its lead over {chosen}, {_lead(ranking, best, chosen)}, could be noise."
    elif ranking.beats(best, runner_up):
        yield f"{best} leads the next model, {runner_up}, by {_lead(ranking, best, runner_up)}."
    else:
        yield f"{best} also scores highest, but its lead over {runner_up} is only {_lead(ranking, best, runner_up)}."
    if others := [name for name in ranking.unbeaten if name not in (chosen, best, runner_up if chosen == best else "")]:
        yield f"Nor can {joined(others, 'or')} be ruled out."
    if ignores_reward(chosen):
        yield f"Weak learning could still hide in {counted(comparison.n_held_out, 'held-out ' + _datum(findings))}."
        return
    if blind := [name for name in ranking.unbeaten if ignores_reward(name)]:
        yield f"Since {blind[0]} ignores reward, these data do not show that rewards guide choice."
    above = ranking.above_baseline()
    if isinstance(findings.data, Trials):
        scores = comparison.table.set_index("model")["held_out_log_likelihood"] / comparison.n_held_out
        yield (
            f"{chosen} gives a held-out choice a probability of {exp(scores[chosen]):.3f} (geometric mean), where "
            f"chance gives {exp(scores[baseline]):.3f}"
            + (f", and beats chance in {above.sum():,} of {len(above):,} subjects." if len(above) > 1 else ".")
        )
    elif len(above) > 1:
        yield f"{chosen} predicts {above.sum():,} of {len(above):,} subjects better than {baseline} does."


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
        lead, rows = "The group's means", list(means.itertuples(index=False))
    else:
        return
    values = [f"{name} {number(value)} ({span(lower, upper)})" for name, value, lower, upper in rows]
    yield f"{lead}, with 95% intervals: {joined(values)}."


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
                f"of behaviour, above all {check.table['meaning'].iloc[0]}."
            )
        else:
            yield f"Left to choose for itself, the model reproduces all {size} summaries of behaviour that were tested."
    elif findings.rescaling is None:
        yield "The model could not be run freely in this design, so whether it reproduces the behaviour is untested."
    if findings.rescaling is not None and (tested := findings.rescaling.table["p_value"].dropna()).size:
        misfits = (tested < 0.05 / len(tested)).sum()
        yield f"The lengths of stays depart clearly from the model's in {misfits:,} of {counted(len(tested), 'subject')}."
    if vague := unreliable(findings):
        yield f"The data say little about how {findings.unit}s differ in {joined(vague)}."
    if findings.search is not None:
        yield findings.search.verdict
    if findings.left_out and len(findings.ranking.rules) > 1:
        yield f"{joined(list(findings.left_out))} could not be fitted."

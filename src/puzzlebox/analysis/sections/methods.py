"""The methods of a report: what was done, in a form that a paper can take over."""

import inspect
import re
from collections.abc import Iterator

import pandas as pd

from puzzlebox import __version__
from puzzlebox.analysis.findings import Findings
from puzzlebox.analysis.ranking import DECISIVE, LEAST_LEAD
from puzzlebox.comparison.mechanisms.contrasts import STRONG
from puzzlebox.core import Agent
from puzzlebox.core.parameter import from_link
from puzzlebox.core.space import Entry
from puzzlebox.inference.optimize.intervals import Z_95
from puzzlebox.report.page import Block, Points, Table, Text
from puzzlebox.results import notes_on
from puzzlebox.results.wording import counted, joined, number, span

_REFERENCES = {
    "selection": "Rigoux, Stephan, Friston & Daunizeau (2014). Bayesian model selection for group studies, revisited. "
    "NeuroImage 84, 971-985.",
    "em": "Huys, Cools, Gölzer, Friedel, Heinz, Dolan & Dayan (2011). Disentangling the roles of approach, activation "
    "and valence in instrumental and Pavlovian responding. PLoS Computational Biology 7, e1002028.",
    "check": "Palminteri, Wyart & Koechlin (2017). The importance of falsification in computational cognitive "
    "modeling. Trends in Cognitive Sciences 21, 425-433.",
    "rescaling": "Brown, Barbieri, Ventura, Kass & Frank (2002). The time-rescaling theorem and its application to "
    "neural spike train data analysis. Neural Computation 14, 325-346.",
    "recovery": "Wilson & Collins (2019). Ten simple rules for the computational modeling of behavioral data. "
    "eLife 8, e49547.",
}


def methods(findings: Findings) -> Iterator[Block]:
    """A paragraph, the chosen model's equations and priors, references, versions and the command."""
    fit, steps = findings.fit, _steps(findings)
    yield Text(" ".join(steps.values()))
    yield Text(f"The model: {fit.model}", "heading")
    for member in fit.likelihood.model.specification.members:
        yield from _documented(member.definition)
    if "discount" in fit.likelihood.model.declared() and not fit.likelihood.record.layout.multistep:
        yield Text("Each trial here is a single step, so any term for the next state is 0.", "aside")
    if entries := [entry for entry in fit.likelihood.space.entries if entry.applies]:
        rows = [(entry.name, entry.meaning, *_prior(entry)) for entry in entries]
        columns = ["Parameter", "Meaning", "Prior", "95% of the prior"]
        caption = "Priors are normal(mean, standard deviation). They regularise the fits that predict held-out data."
        yield Table(pd.DataFrame(rows, columns=columns), caption, words=columns[1:3])
    yield Text("References for the procedures", "heading")
    yield Points(sorted(_REFERENCES[name] for name in steps if name in _REFERENCES))
    yield Text("To repeat this run", "heading")
    yield Text(findings.invocation, "code")
    versions = joined([f"{package} {version}" for package, version in fit.run["versions"].items()])
    yield Text(f"Versions: {versions}. The data's fingerprint begins {fit.run['input']['hash'][:16]}.", "aside")


def _steps(findings: Findings) -> dict[str, str]:
    """A sentence or two on each step that was taken."""
    fit, comparison = findings.fit, findings.comparison
    fitted = "all subjects together" if findings.options["by"] == "all" else f"each {findings.unit}"
    steps = {}
    if findings.mechanisms is not None:
        steps["mechanisms"] = (
            "Each mechanism was tested by a contrast of nested hierarchical models, with the subjects' and the group's "
            "parameters integrated out and the other mechanisms on both sides. Learning was tested against the same "
            f"model with every reward replaced by the mean. We call one present if its log Bayes factor exceeds "
            f"{STRONG:g}."
            + " Predictors could act on every parameter, and each effect was held to that by its Savage-Dickey ratio."
            * bool(findings.mechanisms.fitting.effect)
        )
    steps["comparison"] = (
        f"We compared {counted(len(comparison.table), 'model')} with puzzlebox {__version__}, by the log-likelihood of "
        f"held-out data under maximum a posteriori fits to {fitted}. "
        f"{' '.join(notes_on(comparison.notes, 'held out', 'errors'))} "
    ) + (
        "We report the model that holds the mechanisms found."
        if findings.ranking.holder
        else "We report the model with the fewest parameters among those that no other "
        f"beat by more than {LEAST_LEAD:g} (paired t test, two-sided, 5%, uncorrected) and that trailed no simpler, "
        "beaten model. A tie with the top-scoring model went to the latter if the integrated log evidence favoured it "
        f"by more than {DECISIVE:g}."
    )
    steps["selection"] = (
        "AIC and BIC are at the maximum likelihood. Protected exceedance probabilities follow Rigoux et al. (2014), "
        "with each subject's held-out likelihood as the evidence."
    )
    estimates = {
        "em": "were estimated by empirical Bayes, with a multivariate normal population on the parameters' link "
        "scales and a Gaussian approximation for each unit (after Huys et al. 2011)."
        + " Some were weakly identified, so the estimates come from a short run of MCMC."
        * bool(notes_on(fit.notes, "short run")),
        "bayes": f"were sampled from a hierarchical posterior. {''.join(notes_on(fit.notes, 'convergence'))}",
        "map": "are maximum a posteriori estimates.",
        "mle": "are maximum likelihood estimates, with profile likelihood intervals.",
    }
    if (method := fit.fitting.method) in estimates and fit.names:
        steps[method] = f"The parameters of {fit.model} {estimates[method]}"
    if (check := findings.check) is not None:
        steps["check"] = (
            f"To try to falsify the model (Palminteri et al. 2017), we simulated the experiment {check.copies} times "
            f"at the estimates, and compared {len(check.table)} summaries of behaviour with the observed ones at a "
            "family-wise error rate of 5%."
        )
    if findings.rescaling is not None:
        steps["rescaling"] = "The fit to stays was checked by time rescaling (Brown et al. 2002)."
    if (recovery := findings.recovery) is not None:
        steps["recovery"] = (
            "Parameter and model recovery (Wilson & Collins 2019) were tested on "
            f"{counted(recovery.run['options']['repeats'], 'simulated experiment')} from each of "
            f"{counted(len(recovery.confusion), 'model')}"
            + (", in part of the design." if "recovery" in findings.remarks else ".")
        )
    return steps


def _documented(member: type[Agent]) -> Iterator[Text]:
    """A docstring: its first paragraph, and then equations, which are indented or are all that follows it."""
    summary, *rest = inspect.cleandoc(member.__doc__ or "It has no docstring to take equations from.").split("\n\n")
    yield Text(f"{member.name}: {_prose(summary)}")
    indented = any(paragraph.startswith(" ") for paragraph in rest)
    for paragraph in rest:
        if paragraph.startswith(" ") or (not indented and re.match(r"[^.`\n]*=", paragraph)):
            yield Text("\n".join(line.strip() for line in paragraph.splitlines()), "code")
        else:
            yield Text(_prose(paragraph), "aside")


def _prose(paragraph: str) -> str:
    return " ".join(paragraph.replace("`", "").split())


def _prior(entry: Entry) -> tuple[str, str]:
    if not entry.free:
        return f"fixed at {entry.value:g}", ""
    lower, upper = (from_link(entry.centre + z * entry.spread, entry.low, entry.high) for z in (-Z_95, Z_95))
    scale = "" if entry.link == "identity" else f" on the {entry.link} scale"
    return f"normal({number(entry.centre)}, {entry.spread:.3g}){scale}", span(lower, upper)

"""The report, with a module for each of its longer sections."""

from collections.abc import Callable, Iterator

from puzzlebox.analysis import example
from puzzlebox.analysis.answer import answer
from puzzlebox.analysis.candidates import explained
from puzzlebox.analysis.findings import Findings
from puzzlebox.analysis.sections.behavior import behavior_section
from puzzlebox.analysis.sections.checks import check_section
from puzzlebox.analysis.sections.comparison import comparison_section
from puzzlebox.analysis.sections.mechanisms import mechanism_section
from puzzlebox.analysis.sections.methods import methods
from puzzlebox.analysis.sections.parameters import parameter_section
from puzzlebox.analysis.sections.recoverability import recovery_section
from puzzlebox.report.page import Block, Points, Section, Text, render
from puzzlebox.results import Note
from puzzlebox.results.wording import counted


def report(findings: Findings) -> str:
    """The whole page."""
    parts: list[tuple[str, str, Callable[[Findings], Iterator[Block]]]] = [
        ("Answer", "The answer", _answer),
        ("Data", "What was read and assumed", _reading),
        ("Behaviour", "The behaviour", behavior_section),
        ("Mechanisms", "Which mechanisms are there", mechanism_section),
        ("Models", "Which model predicts best", comparison_section),
        ("Parameters", "The parameters", parameter_section),
        ("Checks", "Where the model fails, if anywhere", check_section),
        ("Recovery", "What this design can recover", recovery_section),
        ("Methods", "Methods", methods),
    ]
    sessions = findings.data.table["subject"].iloc[findings.data.session_starts[:-1]]
    size = f"{counted(sessions.nunique(), 'subject')} and {counted(len(sessions), 'session')}"
    return render(
        "What explains these choices?",
        f"{'A simulated example: ' * findings.simulated}{size}, read as {findings.candidates.kind}.",
        [Section(name, title, _made(blocks, findings)) for name, title, blocks in parts],
        example.LABEL if findings.simulated else "",
    )


def _made(section: Callable[[Findings], Iterator[Block]], findings: Findings) -> list[Block]:
    try:
        return list(section(findings))
    except Exception as error:  # one figure that cannot be drawn must not cost the user all the results
        return [Text(f"This section could not be made. {explained(error)} Its tables are saved all the same.")]


def _answer(findings: Findings) -> Iterator[Block]:
    headline, *paragraphs = answer(findings)
    yield Text(headline, "lead")
    yield from map(Text, paragraphs)


def _reading(findings: Findings) -> Iterator[Block]:
    whose = {"subject": "Each subject has one", "session": "Each session has its own", "all": "All subjects share one"}
    lines = [line for line in findings.data.summary().splitlines() if line != example.LABEL]
    assumed = [note for note in findings.fit.notes if note.kind == "assumed" and note.topic != "fixed"]
    if fixed := findings.fit.fixed:
        assumed.insert(
            0, Note(f"Fixed in {findings.model}: {', '.join(f'{n} = {value:g}' for n, value in fixed.items())}.")
        )
    if len(findings.parameters) > 1 or findings.fit.likelihood.by == "all":
        lines.append(f"{whose[findings.fit.likelihood.by]} set of parameters.")
    yield Points([*lines, *assumed])

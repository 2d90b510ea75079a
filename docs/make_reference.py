"""Write reference.md from the catalogue: `python docs/make_reference.py`."""

import importlib
import inspect
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING
from math import isfinite
from pathlib import Path
from typing import Any

import puzzlebox as pb
from puzzlebox.core import Agent, Rewards, World
from puzzlebox.core.parameter import link_name
from puzzlebox.models.catalogue import catalogue, own_parameters, settings_of
from puzzlebox.tasks.catalogue import catalogue as task_catalogue
from puzzlebox.tasks.catalogue import settings_of as task_settings_of

INTRODUCTION = """\
# Reference: models, tasks and phenomena

`python docs/make_reference.py` writes this page from the catalogue, so change the code and not the page. The cited
papers are known second-hand: check an equation against its paper before you attribute it.

A model is a [learner](#learners) with any [parts](#parts), as in `q-learning+forgetting+lapse`. Settings go in brackets
after the name of a learner, a part or a [task](#tasks), as in `history-regression(lags=5)`.

- **Parameter:** `name_*` is a vector, with an entry for each option, lag or weight. ‡ marks a parameter that exists
  only with some settings or tasks.
- **Range:** a number in brackets is where maximum likelihood stops searching on a side that has no bound.
- **Unit:** with `reward`, the range and the typical value are multiplied by the mean absolute non-zero reward, and the
  prior with them. With `1/reward` they are divided by it.
- **Typical:** its value when it is fixed, or left out of a simulation. † marks one that depends on the data, given here
  for rewards of 0 and 1.
- **Prior:** normal on this link scale, with this standard deviation. Its centre is the typical value, moved a little
  inside if that lies on a bound.
- **Fixed:** held at the typical value unless you give it to `--free`.

[Fitting](fitting.md) says how to change ranges and priors."""

PARAMETER_COLUMNS = ("Parameter", "Meaning", "Range", "Unit", "Typical", "Prior", "Fixed")


def page() -> str:
    """The whole reference, as Markdown."""
    sections = {
        "Learners": {name: _learner(member) for name, member in catalogue("learner").items()},
        "Parts": {name: _part(member) for name, member in catalogue("part").items()},
        "Tasks": {name: _task(member) for name, member in task_catalogue().items()},
    }
    blocks = [INTRODUCTION]
    for heading, entries in sections.items():
        blocks += [f"## {heading}", _prose(", ".join(f"[{name}](#{name})" for name in entries))]
        for name, entry in entries.items():
            blocks += [f"### {name}", *entry]
    blocks += ["## Phenomena", *_phenomena()]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _learner(member: type[Agent]) -> list[str]:
    kind = "in trials" if issubclass(member, pb.Model) else "in continuous time"
    facts = [f"It runs {kind}, for example in `{member.example_task}`.", _likelihood(member), *_inputs(member)]
    return [*_docstring(member), _prose(" ".join(facts)), _parameters(member)]


def _part(member: type[Agent]) -> list[str]:
    in_trials = [name for name, learner in catalogue("learner").items() if issubclass(learner, pb.Model)]
    accepted = [name for name in catalogue("learner") if _combines(name, member)]
    refused = [name for name in in_trials if name not in accepted]
    if set(accepted) <= set(in_trials) and len(refused) < len(accepted):
        partners = "every learner in trials" + (f" but {_listed(refused)}" if refused else "")
    else:
        partners = _listed(accepted)
    facts = [f"It combines with {partners}.", *_inputs(member)]
    if not (member.smooth and member.has_likelihood):
        facts.append(_likelihood(member))
    return [*_docstring(member), _prose(" ".join(facts)), _parameters(member)]


def _task(member: type[World]) -> list[str]:
    facts = [f"It runs {'in trials' if issubclass(member, pb.Task) else 'in continuous time'}."]
    return [*_docstring(member), _prose(" ".join(facts + _settings(task_settings_of(member))))]


def _phenomena() -> list[str]:
    rows = []
    for name in pb.phenomena.names():
        module = importlib.import_module(f"puzzlebox.phenomena.{name.replace('-', '_')}")
        rows.append((f"`{name}`", _docstring(module)[0].replace("\n", " "), module.SOURCE))
    lead = "`puzzlebox reproduce NAME` runs one. The [guide for students](students.md) puts them in order."
    return [lead, _table(("Name", "Claim", "Source"), rows)]


def _combines(learner: str, part: type[Agent]) -> bool:
    try:
        pb.model(learner, part)
    except pb.PuzzleboxError:
        return False
    return True


def _likelihood(member: type[Agent]) -> str:
    if not member.has_likelihood:
        return "It has no likelihood."
    if member.held_out_only:
        return "It has a likelihood, which is scored on held-out data only."
    return (
        "It has a likelihood." if member.smooth else "Its likelihood is flat or jumps, and is fitted without gradients."
    )


def _inputs(member: type[Agent]) -> list[str]:
    columns = [f"It reads the further columns {_listed(member.columns)}."] if member.columns else []
    return columns + _settings(settings_of(member))


def _settings(defaults: Mapping[str, Any]) -> list[str]:
    written = [name if value is MISSING else f"{name}={value!r}" for name, value in defaults.items()]
    return [f"Settings: {_listed(written)}."] if written else []


def _parameters(member: type[Agent]) -> str:
    rows = [
        (
            f"`{name}{'_*' if parameter.labels else ''}`{' ‡' if parameter.applies else ''}",
            parameter.meaning,
            _range(parameter),
            parameter.unit,
            f"{parameter.typical_value(Rewards()):g}{' †' if callable(parameter.typical) else ''}",
            f"{link_name(parameter.low, parameter.high)}, {parameter.spread:g}",
            "yes" if parameter.fixed else "",
        )
        for name, parameter in own_parameters(member).items()
    ]
    return _table(PARAMETER_COLUMNS, rows) if rows else ""


def _range(parameter: pb.Parameter) -> str:
    low, high, limit = parameter.low, parameter.high, parameter.limit
    start = f"{low:g}" if isfinite(low) else f"-∞ ({min(high, 0) - limit:g})"
    end = f"{high:g}" if isfinite(high) else f"∞ ({max(low, 0) + limit:g})"
    return f"{start} to {end}"


def _docstring(owner: object) -> list[str]:
    paragraphs = (inspect.getdoc(owner) or "").split("\n\n")
    # Equations that end a docstring can lose their indent to the formatter, but unlike prose they have no full stop.
    if len(paragraphs) > 1 and not paragraphs[-1].endswith("."):
        paragraphs[-1] = textwrap.indent(paragraphs[-1], " ")
    return [f"```text\n{textwrap.dedent(text)}\n```" if text.startswith(" ") else text for text in paragraphs]


def _prose(text: str) -> str:
    return textwrap.fill(text, 120, break_long_words=False, break_on_hyphens=False)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(page(), encoding="utf-8")

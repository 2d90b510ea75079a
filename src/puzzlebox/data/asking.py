"""Questions that only the user can answer, and the record of what reading left out."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from puzzlebox.data.cells import listed
from puzzlebox.errors import DataError


@dataclass(frozen=True)
class Question:
    """`answers` has options to paste, and what each means. `draft` is TOML, where the answer needs a mapping file."""

    text: str
    answers: Mapping[str, str] = field(default_factory=dict)
    draft: str = ""

    def __str__(self) -> str:
        width = min(max(map(len, self.answers), default=0), 60)
        lines = [f"  {flags:<{width}}   {meaning}".rstrip() for flags, meaning in self.answers.items()]
        return "\n".join([self.text, *lines, *(["", self.draft] if self.draft else [])])


class UnansweredError(DataError):
    """Reading stopped to ask."""

    questions: Sequence[Question] = ()


def ask(*questions: Question) -> NoReturn:
    """Stop with every open question at once."""
    paragraphs = list(map(str, questions))
    if not any(question.draft for question in questions):
        opening = "one question" if len(questions) == 1 else f"{len(questions)} questions"
        closing = "In Python, each option is the keyword of the same name."
        paragraphs = [f"The data leave {opening} that only you can answer.", *paragraphs, closing]
    error = UnansweredError("\n\n".join(paragraphs))
    error.questions = questions
    raise error


@dataclass
class Ledger:
    """What was in the files and is not in the table, by reason, so that the summary can account for all of it."""

    names: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    rows: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)

    def leave_out(self, name: object, reason: str) -> None:
        """Record a file, sheet or variable."""
        self.names[reason].append(str(name))

    @property
    def notes(self) -> list[str]:
        """A sentence for each reason."""
        lines = [
            f"Left out, {reason}: {listed(dict.fromkeys(names), 6, width=200)}." for reason, names in self.names.items()
        ]
        rows = [f"{kind} ({count:,})" for kind, count in self.rows.items() if count]
        return (
            lines + ([f"Rows that are not data: {', '.join(rows)}."] if rows else []) + [*dict.fromkeys(self.remarks)]
        )

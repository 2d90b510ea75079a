"""Sentences for people, with labels for programs."""

from collections.abc import Iterable
from typing import Literal, Self

Kind = Literal["assumed", "method", "doubt", "absent", "finding"]


class Note(str):
    """A sentence. Its `kind` and `topic` say what it is about, so that no code has to read it."""

    kind: Kind
    topic: str

    def __new__(cls, text: str, kind: Kind = "method", topic: str = "") -> Self:
        note = super().__new__(cls, text)
        note.kind, note.topic = kind, topic
        return note


def notes_on(notes: Iterable[Note], *topics: str) -> list[Note]:
    """Those with one of these topics."""
    return [note for note in notes if note.topic in topics]

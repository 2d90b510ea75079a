"""Errors that a user can act on. The command prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class PuzzleboxError(ValueError):
    """A request or an input that cannot be used. The message says why, and what to do."""


class DataError(PuzzleboxError):
    """Data that are malformed or ambiguous."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> PuzzleboxError:
    """The error for a mistyped name: it suggests the nearest one and lists the rest."""
    names = list(known)
    nearest = get_close_matches(name, names, n=1)
    suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return PuzzleboxError(f"Unknown {kind} {name!r}.{suggestion} Choose from: {', '.join(names) or '(none)'}.")

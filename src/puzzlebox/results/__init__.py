"""The one kind of result, how it was made, and its folder on disk."""

from puzzlebox.results.notes import Note, notes_on
from puzzlebox.results.result import Result

__all__ = ["Note", "Result", "notes_on"]

"""What passes between the command and the work that it has started: the command line, and how far the work is."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Item = TypeVar("Item")
Listener = Callable[[str, int, int | None], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)

# The command line that is being carried out, if any, so that a result can say how to repeat it.
typed_command: ContextVar[str | None] = ContextVar("typed_command", default=None)

# What takes a function that makes the result so far, whenever long work has reached something worth keeping.
interim_keeper: ContextVar[Callable[[Callable[[], Any]], None] | None] = ContextVar("interim_keeper", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener(activity, done, total)` as the work inside this block advances."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def advance(activity: str, done: int, total: int | None) -> None:
    """Say that `done` of an activity's `total` pieces are finished, or so many rounds where nobody knows the total."""
    if listener := _listener.get():
        listener(activity, done, total)


def track(activity: str, items: Sequence[Item]) -> Iterator[Item]:
    """Yield the items, counting each as finished when the next is asked for."""
    for done, item in enumerate(items):
        advance(activity, done, len(items))
        yield item
    advance(activity, len(items), len(items))

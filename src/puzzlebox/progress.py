"""How long work tells whoever is listening, such as the command's progress bar, how far it has come."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Listener = Callable[[str, int, int], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Call `listener(activity, done, total)` as the work inside this block advances."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def advance(activity: str, done: int, total: int) -> None:
    """Say that `done` of an activity's `total` pieces are finished."""
    if listener := _listener.get():
        listener(activity, done, total)


def track(activity: str, items: Sequence[Item]) -> Iterator[Item]:
    """Yield the items, counting each as finished when the next is asked for."""
    for done, item in enumerate(items):
        advance(activity, done, len(items))
        yield item
    advance(activity, len(items), len(items))

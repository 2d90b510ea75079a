"""Work on all cores. Threads suffice, since compiled code releases Python's lock."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import TypeVar

from puzzlebox.errors import PuzzleboxError

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_worker = threading.local()  # in a thread of the pool, `abandoned` is the event that calls off its present map


def core_count() -> int:
    """The cores that this process may use, or `PUZZLEBOX_THREADS`."""
    if threads := os.environ.get("PUZZLEBOX_THREADS"):
        if not threads.strip().isdigit():
            raise PuzzleboxError(f"PUZZLEBOX_THREADS must be a whole number, not {threads!r}.")
        return max(1, int(threads))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def across_cores(function: Callable[[Item], Answer], items: Iterable[Item]) -> Iterator[Answer]:
    """Map over all cores, in order. Inside such a map the cores are taken already, so it runs in place."""
    items = list(items)
    if len(items) < 2 or core_count() == 1 or hasattr(_worker, "abandoned"):
        yield from map(function, items)
        return
    abandoned = threading.Event()
    try:
        yield from _pool(core_count(), os.getpid()).map(partial(_in_pool, abandoned, function), items)
    finally:
        abandoned.set()


def together(work: Callable[[], None], most_threads: int) -> None:
    """Run work that shares itself out, here and on other cores. This thread begins at once, and may finish it alone."""
    if most_threads < 2 or hasattr(_worker, "abandoned") or (cores := core_count()) == 1:
        return work()
    abandoned, pool = threading.Event(), _pool(cores, os.getpid())
    helpers = [pool.submit(_in_pool, abandoned, work) for _ in range(min(most_threads, cores) - 1)]
    try:
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    finally:
        abandoned.set()


def _in_pool(abandoned: threading.Event, function: Callable[..., Answer], *arguments: object) -> Answer:
    _worker.abandoned = abandoned
    return function(*arguments)


def stop_if_abandoned() -> None:
    """End a thread's work once nobody waits for it, as after Ctrl-C or another thread's error."""
    if hasattr(_worker, "abandoned") and _worker.abandoned.is_set():
        raise KeyboardInterrupt

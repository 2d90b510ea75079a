"""Independent pieces of work: on this machine or a Dask cluster, and kept on disk so that a long job can resume."""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from puzzlebox.errors import PuzzleboxError
from puzzlebox.parallel.checkpoints import Arrays, file_for, read_piece, write_piece
from puzzlebox.parallel.threads import across_cores, core_count
from puzzlebox.progress import advance

Item = TypeVar("Item")
Client = Any  # a `distributed.Client`, a scheduler's address, or None

_SECONDS_WORTH_KEEPING = 0.5  # of a lone piece


@dataclass(frozen=True)
class _Placement:
    client: Client = None
    checkpoint: Path | None = None


_placement: ContextVar[_Placement | None] = ContextVar("placement", default=None)


@contextmanager
def spreading(client: Client, checkpoint: str | Path | None = None) -> Iterator[None]:
    """Inside this block, `spread` uses this cluster and keeps finished pieces in this folder."""
    with ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(_connect(client))
        outer = _placement.get() or _Placement()
        token = _placement.set(_Placement(client or outer.client, Path(checkpoint) if checkpoint else outer.checkpoint))
        stack.callback(_placement.reset, token)
        yield


def _connect(address: str) -> Client:
    try:
        import distributed

        return distributed.Client(address, timeout=15, set_as_default=False)
    except ImportError:
        raise PuzzleboxError("A cluster needs Dask. Install puzzlebox with its extra `dask`.") from None
    except (OSError, ValueError) as error:
        raise PuzzleboxError(f"Cannot reach a Dask scheduler at {address}: {error}") from error


def on_cluster() -> bool:
    """Whether pieces go to other machines, and so should carry only the data that they need."""
    return (_placement.get() or _Placement()).client is not None


def spread(
    activity: str, function: Callable[[Item], Arrays], items: Sequence[Item], identify: Callable[[Item], object]
) -> list[Arrays]:
    """`function` of each item, in order. `identify` gives all that an item's result depends on, for its checkpoint."""
    placement = _placement.get() or _Placement()
    folder, began = placement.checkpoint, time.monotonic()
    files = [file_for(identify(item), folder) for item in items] if folder else []
    results = {index: piece for index, file in enumerate(files) if (piece := read_piece(file)) is not None}
    waiting = [index for index in range(len(items)) if index not in results]
    advance(activity, len(results), len(items))
    for index, result in _finished(placement.client, function, items, waiting):
        results[index] = result
        if files and (len(items) > 1 or time.monotonic() - began > _SECONDS_WORTH_KEEPING):
            write_piece(files[index], result)
        advance(activity, len(results), len(items))
    return [results[index] for index in range(len(items))]


def remembered(work: Callable[[], Arrays], identify: Callable[[], object]) -> Arrays:
    """One piece of work that must run here and in its turn, unless a checkpoint has it."""
    if (folder := (_placement.get() or _Placement()).checkpoint) is None:
        return work()
    if (result := read_piece(file := file_for(identify(), folder))) is None:
        write_piece(file, result := work())
    return result


def _finished(
    client: Client, function: Callable[[Item], Arrays], items: Sequence[Item], waiting: list[int]
) -> Iterator[tuple[int, Arrays]]:
    if client is None:
        # A few odd pieces would leave cores idle at the end, and each piece's own replays can use them all.
        each = across_cores if len(waiting) >= 4 * core_count() or len(waiting) % core_count() == 0 else map
        yield from zip(waiting, each(lambda index: _alone(function, items[index]), waiting), strict=True)
        return
    import cloudpickle
    from distributed import as_completed

    futures = {
        client.submit(_unsealed, function, cloudpickle.dumps(items[index]), pure=False): index for index in waiting
    }
    for future, result in as_completed(futures, with_results=True, loop=client.loop):
        yield futures[future], result


def _unsealed(function: Callable[[Item], Arrays], item: bytes) -> Arrays:
    """An item travels as bytes, so that Dask looks for no tasks in it and only the worker needs the user's code."""
    return _alone(function, pickle.loads(item))


def _alone(function: Callable[[Item], Arrays], item: Item) -> Arrays:
    token = _placement.set(None)
    try:
        return tuple(function(item))
    finally:
        _placement.reset(token)

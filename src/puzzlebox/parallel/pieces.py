"""Independent pieces of work: on this machine or a Dask cluster, and kept on disk so that a long job can resume."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from puzzlebox.data.writing import replacing
from puzzlebox.engine.backend import across_cores, core_count
from puzzlebox.errors import PuzzleboxError
from puzzlebox.progress import advance

Item = TypeVar("Item")
Client = Any  # a `distributed.Client`, a scheduler's address, or None
Arrays = tuple[NDArray[Any], ...]


@dataclass(frozen=True)
class _Venue:
    client: Client = None
    checkpoint: Path | None = None


_venue: ContextVar[_Venue | None] = ContextVar("venue", default=None)


@contextmanager
def spreading(client: Client, checkpoint: str | Path | None = None) -> Iterator[None]:
    """Inside this block, `spread` uses this cluster and keeps finished pieces in this folder."""
    with ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(_connect(client))
        outer = _venue.get() or _Venue()
        token = _venue.set(_Venue(client or outer.client, Path(checkpoint) if checkpoint else outer.checkpoint))
        stack.callback(_venue.reset, token)
        yield


def _connect(address: str) -> Any:
    try:
        import distributed

        return distributed.Client(address, timeout=15, set_as_default=False)
    except ImportError:
        raise PuzzleboxError("A cluster needs Dask. Install puzzlebox with its extra `dask`.") from None
    except (OSError, ValueError) as error:
        raise PuzzleboxError(f"Cannot reach a Dask scheduler at {address}: {error}") from error


def on_cluster() -> bool:
    """Whether pieces go to other machines, and so should carry only the data that they need."""
    return (_venue.get() or _Venue()).client is not None


def spread(
    activity: str, function: Callable[[Item], Arrays], items: Sequence[Item], identify: Callable[[Item], Any]
) -> list[Arrays]:
    """`function` of each item, in order. `identify` gives all that an item's result depends on, for its checkpoint."""
    venue = _venue.get() or _Venue()
    folder = venue.checkpoint if len(items) > 1 else None  # a lone piece is redone in a moment
    files = [folder / f"{fingerprint(identify(item))}.npz" for item in items] if folder else []
    results = {index: _read(file) for index, file in enumerate(files) if file.exists()}
    waiting = [index for index in range(len(items)) if index not in results]
    advance(activity, len(results), len(items))
    for index, result in _finished(venue.client, function, items, waiting):
        results[index] = result
        if files:
            with replacing(files[index], overwrite=True) as temporary, temporary.open("wb") as file:
                np.savez(file, *result)
        advance(activity, len(results), len(items))
    return [results[index] for index in range(len(items))]


def _finished(
    client: Client, function: Callable[[Item], Arrays], items: Sequence[Item], waiting: list[int]
) -> Iterator[tuple[int, Arrays]]:
    if client is None:
        # A few odd pieces would leave cores idle at the end, and each piece's own replays can use them all.
        each = across_cores if len(waiting) >= 4 * core_count() or len(waiting) % core_count() == 0 else map
        yield from zip(waiting, each(lambda index: _alone(function, items[index]), waiting), strict=True)
        return
    from distributed import as_completed

    futures = {client.submit(_alone, function, _Sealed(items[index]), pure=False): index for index in waiting}
    for future, result in as_completed(futures, with_results=True, loop=client.loop):
        yield futures[future], result


@dataclass(frozen=True)
class _Sealed:
    """Keeps Dask from looking inside an item for tasks of its own."""

    item: Any


def _alone(function: Callable[[Item], Arrays], item: Any) -> Arrays:
    token = _venue.set(None)
    try:
        return tuple(function(item.item if isinstance(item, _Sealed) else item))
    finally:
        _venue.reset(token)


def _read(file: Path) -> Arrays:
    with np.load(file, allow_pickle=False) as stored:
        return tuple(stored[f"arr_{index}"] for index in range(len(stored)))


def fingerprint(content: Any) -> str:
    """A hash of arrays and plain values in nested tuples, lists and dictionaries, and of our own source code."""
    digest = hashlib.sha256()

    def absorb(part: Any) -> None:
        if isinstance(part, np.ndarray):
            digest.update(repr((part.dtype, part.shape)).encode() + part.tobytes())
        elif isinstance(part, dict | list | tuple):
            digest.update(f"[{len(part)}".encode())
            for member in part.items() if isinstance(part, dict) else part:
                absorb(member)
        else:
            digest.update(repr(part).encode() + b";")

    absorb((_own_source(), content))
    return digest.hexdigest()[:32]


@cache
def _own_source() -> str:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()

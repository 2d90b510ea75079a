"""Finished pieces of work on disk, each named by all that it depends on."""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np

from puzzlebox.arrays import Column
from puzzlebox.data.writing import replacing

Arrays = tuple[Column, ...]


def file_for(content: object, folder: Path) -> Path:
    """Named by a hash of arrays and plain values in nested tuples, lists and dictionaries, and of our own source."""
    digest = hashlib.sha256()

    def absorb(part: object) -> None:
        if isinstance(part, np.ndarray):
            digest.update(repr((part.dtype, part.shape)).encode() + part.tobytes())
        elif isinstance(part, dict | list | tuple):
            digest.update(f"[{len(part)}".encode())
            for member in part.items() if isinstance(part, dict) else part:
                absorb(member)
        else:
            digest.update(repr(part).encode() + b";")

    absorb((own_source(), content))
    return folder / f"{digest.hexdigest()[:32]}.npz"


@cache
def own_source() -> str:
    """A hash of all our code."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def read_piece(file: Path) -> Arrays | None:
    """None if it is not there, or is damaged, as a full disk or a crash leaves it."""
    try:
        with np.load(file, allow_pickle=False) as stored:
            return tuple(stored[f"arr_{index}"] for index in range(len(stored)))
    except Exception:
        return None


def write_piece(file: Path, arrays: Arrays) -> None:
    """Whole or not at all."""
    with replacing(file, overwrite=True) as temporary, temporary.open("wb") as opened:
        np.savez(opened, *arrays)

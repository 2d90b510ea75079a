"""What the commands share on the way out: progress, tables in the terminal, and files."""

import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from puzzlebox.cli.options import Reading
from puzzlebox.errors import PuzzleboxError
from puzzlebox.progress import listening

if TYPE_CHECKING:
    import pandas as pd

    from puzzlebox.data import Events, Trials

_QUIET_SECONDS, _SECONDS_BETWEEN_LINES = 1.0, 10.0
_MOST_ROWS_SHOWN = 40


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show long work on standard error: as one changing line in a terminal, and a line now and then in a log."""
    terminal, under_way = sys.stderr.isatty(), dict[str, float]()
    next_time = time.monotonic() + (_QUIET_SECONDS if terminal else _SECONDS_BETWEEN_LINES)

    def listener(activity: str, done: int, total: int) -> None:
        nonlocal next_time
        under_way[activity] = done / max(total, 1)
        if done >= total:
            del under_way[activity]
        if time.monotonic() < next_time:
            return
        line = " > ".join(f"{name} {share:.0%}" for name, share in list(under_way.items()))
        if terminal:
            print(f"\r{line[: shutil.get_terminal_size().columns - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
        elif line:
            next_time = time.monotonic() + _SECONDS_BETWEEN_LINES
            print(line, file=sys.stderr, flush=True)

    with listening(listener):
        yield


def say(*sentences: str) -> None:
    """Print sentences, each on its own line."""
    for sentence in sentences:
        print(sentence, flush=True)


def show(table: "pd.DataFrame | None", columns: Iterable[str] | None = None) -> None:
    """Print a table, or those of some columns that it has, with the middle of a long one left out."""
    if table is not None and len(table):
        shown = table if columns is None else table[[name for name in columns if name in table]]
        print(f"\n{shown.to_string(index=False, max_rows=_MOST_ROWS_SHOWN, float_format=_rounded, na_rep='')}\n")


def _rounded(number: float) -> str:
    return f"{number:.1f}" if abs(number) >= 100 else f"{number:.3g}"


def load(files: Sequence[str], reading: Reading | None, output: Path | None, overwrite: bool) -> "Trials | Events":
    """Read the data and say what was read. Refuse the output folder now, if at all, and not after the work."""
    from puzzlebox.data import read
    from puzzlebox.results.storage import hash_of, require_room

    if not files:
        raise PuzzleboxError("Name at least one file or folder of data.")
    data = read(list(files), **(reading or Reading()).keywords)
    if output is not None and output.exists():
        require_room(output, overwrite, hash_of(data))
    say(data.summary())
    return data


def save(result: Any, output: Path | None, overwrite: bool) -> None:
    """Save a result in a folder, if one was named."""
    if output is not None:
        result.save(output, overwrite=overwrite)
        say(f"Saved in {output}.")


def save_tables(
    command: str, tables: dict[str, Any], data: Any, notes: Iterable[str], output: Path | None, overwrite: bool
) -> None:
    """Save tables by file name, with `run.json`, if a folder was named."""
    from puzzlebox.results.storage import run_record, save_folder

    if output is not None:
        save_folder(output, tables, run_record(command, data, {}, notes), overwrite)
        say(f"Saved in {output}.")


def table_path(table: "pd.DataFrame", output: Path | None) -> Path | None:
    """The file that `-o` stands for: itself, or one inside it if it is a folder or has no suffix."""
    if output is not None and (output.is_dir() or not (output.suffix or output.exists())):
        return output / ("trials.csv" if "choice" in table else "events.csv")
    return output


def write_one(table: "pd.DataFrame", output: Path | None, overwrite: bool) -> None:
    """Write a table where `-o` says, or else to standard output."""
    from puzzlebox.data import write_table

    if path := table_path(table, output):
        write_table(table, path, overwrite=overwrite)
        say(f"Wrote {len(table):,} rows to {path}.")
        return
    with tempfile.TemporaryDirectory() as folder:
        write_table(table, draft := Path(folder, "table.csv"))
        with draft.open(encoding="utf-8") as text:
            shutil.copyfileobj(text, sys.stdout)


@contextmanager
def resumable(checkpoint: str | None, output: Path | None) -> Iterator[str | None]:
    """The folder for finished pieces: the user's, or one under the output that goes once the result is saved."""
    own = output / ".pieces" if output and not checkpoint else None
    yield checkpoint or (str(own) if own else None)
    if own:
        shutil.rmtree(own, ignore_errors=True)

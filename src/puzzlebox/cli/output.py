"""What the commands share on the way out: progress, tables in the terminal, and files."""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from puzzlebox.cli.flags import FitOptions, Reading
from puzzlebox.errors import PuzzleboxError
from puzzlebox.progress import interim_keeper, listening

if TYPE_CHECKING:
    import pandas as pd

    from puzzlebox.data import Events, Trials
    from puzzlebox.results import Result

_QUIET_SECONDS, _SECONDS_BETWEEN_LINES = 1.0, 10.0
_SECONDS_WORTH_KEEPING = 45.0
_MOST_ROWS_SHOWN = 40
PIECES = ".pieces"


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show long work on standard error: as one changing line in a terminal, and a line now and then in a log."""
    terminal, under_way = sys.stderr.isatty(), dict[str, str]()
    next_time = time.monotonic() + (_QUIET_SECONDS if terminal else _SECONDS_BETWEEN_LINES)

    def listener(activity: str, done: int, total: int | None) -> None:
        nonlocal next_time
        under_way[activity] = f"round {done}" if total is None else f"{done / max(total, 1):.0%}"
        if total is not None and done >= total:
            del under_way[activity]
        if time.monotonic() < next_time:
            return
        line = " > ".join(f"{name}: {state}" for name, state in list(under_way.items()))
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


def show(
    table: "pd.DataFrame | None", columns: Iterable[str] | None = None, most_rows: int | None = _MOST_ROWS_SHOWN
) -> None:
    """Print a table, or those of some columns that it has, with the middle of a long one left out."""
    if table is not None and len(table):
        shown = table if columns is None else table[[name for name in columns if name in table]]
        print(f"\n{shown.to_string(index=False, max_rows=most_rows, float_format=_rounded, na_rep='')}\n")


def show_group(group: "pd.DataFrame | None") -> None:
    """Print all of a group's table, but each correlation once."""
    if group is not None:
        other = group["term"].str.extract("^correlation with (.+)", expand=False)
        show(group[~(other.fillna("") > group["parameter"])], most_rows=None)


def _rounded(number: float) -> str:
    return f"{number:.1f}" if abs(number) >= 100 else f"{number:.3g}"


def require_room(
    kind: "type[Result]", output: Path | None, overwrite: bool, data: "Trials | Events | None" = None
) -> None:
    """Refuse the output folder now, if at all, and not after the work."""
    from puzzlebox.results import provenance, storage

    if output is not None:
        input_hash = provenance.hash_of(data) if data is not None and output.exists() else None
        storage.require_room(output, overwrite, input_hash, data.sources if data else (), kind.file_names.values())


def require_writable(output: Path | None, table: bool = False) -> None:
    """The same, where all that is known beforehand is the path: of a folder, or of one table."""
    from puzzlebox.data.writing import require_table_suffix
    from puzzlebox.results import storage

    if output is not None and table and (output.suffix or output.exists()) and not output.is_dir():
        require_table_suffix(output)
        output = None if output.exists() else output.parent
    if output is not None:
        storage.require_writable(output)


def load(
    files: Sequence[str], reading: Reading | None, kind: "type[Result]", output: Path | None, overwrite: bool
) -> "Trials | Events":
    """Read the data for a result of this kind, and say what was read."""
    from puzzlebox.data import read

    if not files:
        raise PuzzleboxError("Name at least one file or folder of data.")
    data = read(list(files), **(reading or Reading()).keywords)
    require_room(kind, output, overwrite, data)
    say(data.summary())
    return data


def finish(result: "Result", output: Path | None, overwrite: bool) -> None:
    """Say what a result found, and save it if a folder was named."""
    say(*result.sentences())
    if output is not None:
        result.save(output, overwrite=overwrite)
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
def resumable(fitting: FitOptions | None, output: Path | None) -> Iterator[Any]:
    """The keywords for fitting. Finished pieces wait under the output, unless the user names a folder for them."""
    keywords = (fitting or FitOptions()).keywords
    own = output / PIECES if output and "checkpoint" not in keywords else None
    yield {"checkpoint": own} | keywords
    if own:
        for piece in own.glob("[0-9a-f]" * 32 + ".npz"):
            piece.unlink()
        with suppress(OSError):
            own.rmdir()


@contextmanager
def keeping_interim(output: Path) -> Iterator[None]:
    """Save what long work has found so far, unless that would replace a finished result."""
    allowed, due = not (output / "run.json").exists(), time.monotonic() + _SECONDS_WORTH_KEEPING

    def keep(so_far: "Callable[[], Result]") -> None:
        nonlocal due
        if allowed and time.monotonic() > due:
            (output / PIECES).mkdir(parents=True, exist_ok=True)  # which marks the folder as unfinished
            so_far().save(output, overwrite=True)
            print(f"\rWhat has been found so far is in {output}.", file=sys.stderr, flush=True)
            due = time.monotonic() + _SECONDS_WORTH_KEEPING

    token = interim_keeper.set(keep)
    try:
        yield
    finally:
        interim_keeper.reset(token)

"""`convert`: any readable input as a clean table, and a lab's choices as a mapping file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from puzzlebox.data.cells import BLANKS, labels
from puzzlebox.data.cleaning.choices import order_column
from puzzlebox.data.cleaning.chronology import SESSION_POSITION, counts_up
from puzzlebox.data.cleaning.dates import agree, readings
from puzzlebox.data.cleaning.offers import as_cells
from puzzlebox.data.events import Events
from puzzlebox.data.reading import Source, read
from puzzlebox.data.settings import PathLike, ReadOptions, mapping_text, settle
from puzzlebox.data.trials import Trials
from puzzlebox.data.writing import protect, replacing, write_table
from puzzlebox.errors import DataError, PuzzleboxError


def convert(
    source: Source,
    output: PathLike | None = None,
    *,
    save_mapping: PathLike | None = None,
    overwrite: bool = False,
    **read_options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """The data as a sorted table with standard columns, which reads back with no options.

    It is written to `output`, if given. `save_mapping` records the reading options in a TOML file for `mapping`. Either
    replaces a file that holds something else only with `overwrite`, and never one of those being read.
    """
    data = read(source, **read_options)
    table = clean_table(data)
    with recording(read_options, save_mapping, data, output, overwrite):
        if output is not None:
            write_table(table, output, overwrite=overwrite)
    return table


def clean_table(data: Trials | Events) -> pd.DataFrame:
    """The table, with columns for whatever the user had to say about it."""
    table = _self_contained(data) if isinstance(data, Trials) else data.table
    return table.assign(**order_column("choice", data.options)).reset_index(drop=True)


@contextmanager
def recording(
    read_options: ReadOptions, mapping: PathLike | None, data: Trials | Events, output: PathLike | None, overwrite: bool
) -> Iterator[None]:
    """Around the writing of `output`: check both files first, and record the reading options afterwards."""
    outputs = [Path(path) for path in (output, mapping) if path is not None]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise DataError(f"The table and the mapping cannot both be written to {output}.")
    text = None if mapping is None else mapping_text(settle(read_options), Path(mapping).parent).encode()
    if unchanged := mapping is not None and Path(mapping).is_file() and Path(mapping).read_bytes() == text:
        outputs.pop()
    protect(data.sources, outputs)
    if mapping is not None and Path(mapping).is_file() and not (unchanged or overwrite):
        raise PuzzleboxError(f"{mapping} exists. Choose another name, or add --overwrite.")
    yield
    if mapping is not None and text is not None:
        with replacing(Path(mapping), overwrite) as temporary:
            temporary.write_bytes(text)


def _self_contained(trials: Trials) -> pd.DataFrame:
    table = trials.table
    chosen = [trials.options[code] for code in np.unique(trials.choice[trials.choice >= 0])]
    chosen = [name for name in chosen if name.casefold() not in BLANKS]
    if trials.available is not None:
        table = table.assign(available=as_cells(trials.available, trials.options))
    elif len(chosen) < len(trials.options) or "available" in table:
        table = table.assign(available="|".join(trials.options))
    separated = "available" in table or order_column("choice", trials.options)
    if separated and (barred := [name for name in trials.options if "|" in name]):
        raise DataError(f"A clean table separates offered options with |, so rename the option {barred[0]!r}.")
    return table.assign(**_session_positions(trials), reset_on=trials.reset_on)


def _session_positions(trials: Trials) -> dict[str, Any]:
    """A column with the order of each subject's sessions, unless their labels give it."""
    first = trials.table[["subject", "session"]].iloc[trials.session_starts[:-1]].astype("str")
    found, position = labels(first["session"], identifier=True), first.groupby("subject").cumcount().to_numpy() + 1
    natural = (np.diff(found.codes)[position[1:] > 1] > 0).all()
    dates = readings(found.names)
    plain = counts_up(found.names) and (not dates or agree(dates))
    if position.max() == 1 or (natural and (plain or trials.reset_on != "subject")):
        return {}
    return {SESSION_POSITION: np.repeat(position, np.diff(trials.session_starts))}

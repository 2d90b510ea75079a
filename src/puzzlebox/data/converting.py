"""`convert`: any readable input as a clean table, and a lab's choices as a mapping file."""

from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from puzzlebox.data.cells import BLANKS, natural_key
from puzzlebox.data.reading import Source, read
from puzzlebox.data.settings import PathLike, ReadOptions, mapping_text, settle
from puzzlebox.data.sources import find_files
from puzzlebox.data.trials import Trials
from puzzlebox.data.writing import replacing, write_table
from puzzlebox.errors import DataError


def convert(
    source: Source,
    output: PathLike | None = None,
    *,
    save_mapping: PathLike | None = None,
    **read_options: Unpack[ReadOptions],
) -> pd.DataFrame:
    """The data as a sorted table with standard columns, which reads back with no options.

    It is written to `output`, if given. `save_mapping` records the reading options in a TOML file for `mapping`.
    """
    data = read(source, **read_options)
    protect_inputs(source, output, save_mapping)
    table = (_self_contained(data) if isinstance(data, Trials) else data.table).reset_index(drop=True)
    if save_mapping is not None:
        save_settings(read_options, save_mapping)
    if output is not None:
        write_table(table, output)
    return table


def protect_inputs(source: Source, *outputs: PathLike | None) -> None:
    """Refuse to write over a file that is being read."""
    if isinstance(source, str | Path | list | tuple):
        inputs = {path.resolve() for path in find_files(source)}
        for path in outputs:
            if path is not None and Path(path).resolve() in inputs:
                raise DataError(f"Writing {path} would overwrite one of the files being read. Choose another name.")


def save_settings(read_options: ReadOptions, path: PathLike) -> None:
    """Record reading options in a mapping file."""
    text = mapping_text(settle(read_options), Path(path).parent)
    with replacing(Path(path)) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _self_contained(trials: Trials) -> pd.DataFrame:
    """The table, with columns for whatever the user had to say about it."""
    table = trials.table
    chosen = [trials.options[code] for code in np.unique(trials.choice[trials.choice >= 0])]
    chosen = [name for name in chosen if name.casefold() not in BLANKS]
    if trials.available is not None:
        packed = pd.DataFrame(np.packbits(trials.available, axis=1))
        codes = packed.groupby(list(packed.columns)).ngroup().to_numpy()
        sets = trials.available[np.unique(codes, return_index=True)[1]]
        cells = pd.array(["|".join(np.array(trials.options)[mask]) for mask in sets], dtype="str")
        table = table.assign(available=cells.take(codes))
    elif list(trials.options) != sorted(chosen, key=natural_key) or "available" in table:
        table = table.assign(available="|".join(trials.options))
    if "available" in table and (barred := [name for name in trials.options if "|" in name]):
        raise DataError(f"A clean table separates offered options with |, so rename the option {barred[0]!r}.")
    return table.assign(reset_on=trials.reset_on)

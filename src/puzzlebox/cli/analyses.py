"""The commands `analyze`, `check`, `search` and `reproduce`."""

import puzzlebox as pb
from puzzlebox.cli import options as o
from puzzlebox.cli.output import say, show


def reproduce(*names: str, seed: o.Seed = 0) -> int:
    """Run classic results as experiments. Exits with 1 if one fails.

    Args:
        names: The phenomena to run; by default all.
    """
    result = pb.reproduce(*names, seed=seed)
    show(result.table)
    say("Every check holds." if result.holds else "Some checks fail.")
    return 0 if result.holds else 1

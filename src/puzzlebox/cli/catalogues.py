"""The commands `models` and `tasks`."""

import shutil
import textwrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

import puzzlebox as pb


def models() -> None:
    """List the learners and parts, with their parameters."""
    table = pb.list_models()
    for kind, heading in {"learner": "Learners", "part": "Parts, added as in q-learning+forgetting+lapse"}.items():
        _print_entries(heading, table[table["kind"] == kind], ("parameters", "settings"))
    print("Parameters in [brackets] are fixed unless freed. Settings go after the name: history-regression(lags=5).")


def tasks() -> None:
    """List the tasks, with their settings."""
    _print_entries("Tasks", pb.list_tasks(), ("settings",))
    print("Change a setting with --set name=value, or after the name: 'bandit(probabilities=(0.6, 0.4))'.")


def _print_entries(heading: str, table: "pd.DataFrame", details: tuple[str, ...]) -> None:
    width = min(shutil.get_terminal_size().columns, 120)
    print(f"{heading}\n")
    for entry in table.to_dict("records"):
        print(entry["name"])
        for line in (entry["description"], *(f"{name}: {entry[name]}" for name in details if entry[name])):
            print(textwrap.fill(line, width, initial_indent="    ", subsequent_indent="      "))
    print()

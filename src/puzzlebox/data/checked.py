"""What tables of trials and of events share: the tie to their input, and a guard against later edits."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import pandas as pd

from puzzlebox.errors import DataError


@dataclass(frozen=True, eq=False, repr=False)
class Checked:
    """A sorted table, whose rows keep the index that they had in the input."""

    roles: ClassVar[str]  # a pattern for the columns that were checked and coded in reading

    table: pd.DataFrame
    position: pd.Index = field(kw_only=True)  # of each row in the input
    sources: tuple[Path, ...] = field(default=(), kw_only=True)  # the files that were read
    _as_read: pd.DataFrame = field(init=False)

    def __post_init__(self) -> None:
        # pandas copies on write, so this costs nothing until the user's table is changed.
        object.__setattr__(self, "_as_read", self.table.copy(deep=False))

    def __len__(self) -> int:
        return len(self._as_read)

    def in_input_order(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table with these rows, as the input had them."""
        return table if self.position.is_monotonic_increasing else table.take(self.position.argsort(kind="stable"))

    def require_unedited(self) -> None:
        """Refuse a table that no longer says what was coded from it. Other columns may be added and changed."""
        if self.table.equals(self._as_read):
            return
        now, before = (table.filter(regex=self.roles).reset_index(drop=True) for table in (self.table, self._as_read))
        if edited := [name for name in (*now, *before) if name not in now or not now[name].equals(before.get(name))]:
            raise DataError(
                f"The column {edited[0]!r} of this table was changed after it was read, so results would not match "
                f"it. Read it again: {self._rereading()}"
            )

    def _rereading(self) -> str:
        return "pb.read(data.table)"

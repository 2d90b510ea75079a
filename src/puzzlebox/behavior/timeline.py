"""Events laid on one clock, so that counts and time spent can be read off for any window at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.behavior.common import changes, cross_totals, require
from puzzlebox.behavior.conditions import Conditions, conditions_of, programmed
from puzzlebox.data.events import Events


@dataclass(frozen=True, eq=False)
class Timeline:
    """The sessions end to end, a second apart. Add a session's `offset` to its times to get the common clock."""

    events: Events

    def __post_init__(self) -> None:
        require(isinstance(self.events, Events), "this summary needs timed events, not trials")
        self.events.require_unedited()
        require(len(self.events.stays), "no event is a `response` or a `reward`; name them so in the table or mapping")

    @cached_property
    def subjects(self) -> pd.Index:
        return pd.Index(self.events.sessions["subject"].unique(), name="subject")

    @cached_property
    def subject(self) -> Integers:
        """Each session's subject."""
        return self.subjects.get_indexer(self.events.sessions["subject"])

    @cached_property
    def offset(self) -> Floats:
        spans = self.events.session_ends - self.events.session_beginnings + 1
        return np.cumsum(spans) - spans - self.events.session_beginnings

    @cached_property
    def clock(self) -> Floats:
        """The time of each event. Those after their session's end are held at the end."""
        session = self.events.session_index
        return (
            np.minimum(self.events.table["time"].to_numpy(), self.events.session_ends[session]) + self.offset[session]
        )

    @cached_property
    def stay_starts(self) -> Floats:
        stays = self.events.stays
        return stays["time"].to_numpy() + self.offset[stays["session_index"]]

    @cached_property
    def schedule(self) -> Floats | None:
        return programmed(self.events.table, self.events.options, ("rate", "p"))

    @cached_property
    def conditions(self) -> Conditions:
        events = self.events
        return conditions_of(events.table, np.arange(len(events)), changes(events.session_index), self.schedule)

    @cached_property
    def condition_edges(self) -> tuple[Floats, Floats]:
        """When each condition begins and ends. A change is dated by the first event that shows it."""
        starts = self.conditions.starts
        session = self.events.session_index[starts]
        ends = (self.events.session_ends + self.offset)[session]
        return self.clock[starts], np.minimum(np.append(self.clock[starts[1:]], np.inf), ends)

    @cached_property
    def stay_conditions(self) -> Integers:
        """The condition in which each stay begins."""
        return np.searchsorted(self.condition_edges[0], self.stay_starts, side="right") - 1

    def rows_of(self, event: str) -> tuple[Integers, Floats]:
        """The rows of the responses, or rewards, that count; and the size of each."""
        events = self.events
        rows = np.flatnonzero(events.is_event(event) & events.in_session & (events.location >= 0))
        sized = event == "reward" and "amount" in events.table
        return rows, events.table["amount"].to_numpy()[rows] if sized else np.ones(len(rows))

    def counts(self, event: str, group: Integers) -> Floats:
        """Responses, or total reward, by the group of their row and by option."""
        rows, sizes = self.rows_of(event)
        return cross_totals(group[rows], self.events.location[rows], sizes, (group[-1] + 1, len(self.events.options)))

    def counts_until(self, event: str, moments: Floats) -> Floats:
        """Responses, or total reward, up to each moment; options are on a new last axis."""
        rows, sizes = self.rows_of(event)
        columns = []
        for option in range(len(self.events.options)):
            own = self.events.location[rows] == option
            columns.append(
                np.append(0, np.cumsum(sizes[own]))[np.searchsorted(self.clock[rows[own]], moments, "right")]
            )
        return np.stack(columns, axis=-1)

    def time_between(self, begin: Floats, end: Floats) -> Floats:
        """Seconds spent on each option in each window; options are on a new last axis."""
        stays, columns = self.events.stays, []
        for option in range(len(self.events.options)):
            own = stays["location"].to_numpy() == option
            starts, lengths = np.append(-1, self.stay_starts[own]), np.append(0, stays["duration"].to_numpy()[own])
            moments = np.stack(np.broadcast_arrays(begin, end))
            last = np.searchsorted(starts, moments, side="right") - 1
            spent = (np.cumsum(lengths) - lengths)[last] + np.minimum(moments - starts[last], lengths[last])
            columns.append(np.round(spent[1] - spent[0], 6))  # an option not visited gets exactly 0
        return np.stack(columns, axis=-1)

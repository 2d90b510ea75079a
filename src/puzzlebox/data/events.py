"""A checked table of timed events from a free-operant session, and the stays that it implies."""

import hashlib
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.cells import labels, listed, natural_key
from puzzlebox.data.checked import Checked
from puzzlebox.data.trials import boundaries, run_starts
from puzzlebox.errors import DataError

ROLES = ("subject", "session", "time", "event", "option", "amount")
LOCATING_EVENTS = ("response", "reward", "arrive")
STANDARD_EVENTS = (*LOCATING_EVENTS, "leave", "end")
SINGLE_OPTION = "lever"
NOWHERE = -1


@dataclass(frozen=True, eq=False, repr=False)
class Events(Checked):
    """One row per event, sorted by subject, session and time; ties keep the order of the input. Made by `pb.read`.

    `table` always has `subject`, `session`, `time` (seconds), `event` and `option`, and carries other columns along.
    """

    roles = f"^({'|'.join(ROLES)})$"

    options: tuple[str, ...]
    location: NDArray[np.int64]  # each row's index into `options`; -1 where it belongs to none
    session_starts: NDArray[np.int64]  # each session's first row, then the number of rows
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return self.summary()

    @cached_property
    def session_index(self) -> NDArray[np.int64]:
        """Each row's session, counted from 0 through the whole table."""
        return np.repeat(np.arange(len(self.session_starts) - 1), np.diff(self.session_starts))

    @cached_property
    def session_beginnings(self) -> NDArray[np.float64]:
        """The time of each session's first event."""
        return self.table["time"].to_numpy()[self.session_starts[:-1]]

    @cached_property
    def session_ends(self) -> NDArray[np.float64]:
        """When each session ends: at its `end` event, or else at its last event."""
        time, ends = self.table["time"].to_numpy(), self.is_event("end")
        result = time[self.session_starts[1:] - 1]
        result[self.session_index[ends]] = time[ends]
        return result

    @cached_property
    def in_session(self) -> NDArray[np.bool_]:
        """False for rows logged after their session's end, which no analysis counts."""
        return self.table["time"].to_numpy() <= self.session_ends[self.session_index]

    @cached_property
    def sessions(self) -> pd.DataFrame:
        """One row per session: `subject`, `session`, and the carried columns that never vary within a session."""
        carried = [name for name in self.table.columns if name not in ROLES]
        constant = [name for name in carried if (self.table[name].groupby(self.session_index).nunique() <= 1).all()]
        return self.table[["subject", "session", *constant]].groupby(self.session_index).first()

    @cached_property
    def segments(self) -> pd.DataFrame:
        """The record cut at arrivals, rewards and departures: the hazard of leaving is constant within each row.

        `reward` is the size of the reward that ends the segment, and `destination` the index of the option that it
        ends by leaving for (-1 otherwise). A reward on arrival ends a segment of zero length. Time before the first
        arrival, and travel from `leave` to `arrive`, belong to no segment. `stay` numbers the stays from 0.
        """
        return self._with_labels(self._cuts.drop(columns="event_row"))

    @cached_property
    def segments_with_columns(self) -> pd.DataFrame:
        """With the columns that change within sessions, as they last stood at the event that begins each segment."""
        names = [name for name in self.table if name not in (*ROLES, *self.segments)]
        standing = self.table[names].groupby(self.session_index).ffill().iloc[self._cuts["event_row"]]
        return pd.concat([self.segments, standing.reset_index(drop=True)], axis=1)

    def pieces(self, names: list[str]) -> pd.DataFrame:
        """`segments_with_columns`, cut again wherever one of these columns changes. `segment` says whose each is."""
        whole, opening = self.segments_with_columns, self._cuts["event_row"].to_numpy()
        standing = self.table[[name for name in names if name in self.table and name not in ROLES]]
        standing = standing.groupby(self.session_index).ffill()
        changes = np.flatnonzero((standing != standing.shift()).any(axis=1) & standing.notna().all(axis=1))
        owner, time = np.searchsorted(opening, changes, side="right") - 1, self.table["time"].to_numpy()[changes]
        ends = (whole["time"] + whole["duration"]).to_numpy()
        inside = (owner >= 0) & (whole["session_index"].to_numpy()[owner] == self.session_index[changes])
        inside &= (opening[owner] < changes) & (time < ends[owner] - 1e-9)
        values = {name: column.array.take(changes[inside]) for name, column in standing.items()}
        further = whole.iloc[owner[inside]].assign(time=time[inside], **values)
        pieces = pd.concat([whole, further]).sort_index(kind="stable").rename_axis("segment").reset_index()
        following = pieces.groupby("segment")["time"].shift(-1).fillna(pd.Series(ends[pieces["segment"]]))
        return pieces.assign(duration=following - pieces["time"])

    @cached_property
    def stays(self) -> pd.DataFrame:
        """One row per stay, from the first response or reward on an option to the first on another.

        `reward` is the total earned, and `censored` marks a stay that did not end in a switch.
        """
        stays = self._cuts.groupby("stay").agg(
            session_index=("session_index", "first"),
            time=("time", "first"),
            location=("location", "first"),
            duration=("duration", "sum"),
            reward=("reward", "sum"),
            destination=("destination", "last"),
        )
        return self._with_labels(stays.assign(censored=stays["destination"] == NOWHERE).reset_index(drop=True))

    def is_event(self, *names: str) -> NDArray[np.bool_]:
        """Which rows are events of these kinds."""
        return self.table["event"].isin(names).to_numpy()

    def fingerprint(self) -> str:
        """A hash of the record, to tell whether two results come from the same data."""
        roles = self.table[[name for name in ROLES if name in self.table]]
        return hashlib.sha256(pd.util.hash_pandas_object(roles, index=False).to_numpy().tobytes()).hexdigest()[:16]

    def summary(self) -> str:
        """What was read, in a few lines."""
        counts = {
            name: np.bincount(self.location[self.is_event(name) & self.in_session] + 1, minlength=len(self.options) + 1)
            for name in ("response", "reward")
        }
        options = [
            f"{option} ({responses:,} responses, {rewards:,} rewards)"
            for option, responses, rewards in zip(
                self.options, counts["response"][1:], counts["reward"][1:], strict=True
            )
        ]
        length = np.median(self.session_ends - self.session_beginnings)
        lines = [
            f"Events: {len(self):,}. Subjects: {self.sessions['subject'].nunique():,}. "
            f"Sessions: {len(self.sessions):,}, of median length {length:,.0f} s.",
            f"Options: {', '.join(options) or 'none'}.",
            f"Switches: {int((self._cuts['destination'] != NOWHERE).sum()):,}. Memory resets with each session.",
        ]
        others = self.table["event"][~self.is_event(*LOCATING_EVENTS, "leave", "end")].value_counts().sort_index()
        if len(others):
            lines.append(f"Carried along: {listed(f'{name} ({count:,})' for name, count in others.items())}.")
        unended = len(self.sessions) - len(np.unique(self.session_index[self.is_event("end")]))
        late = (self.is_event("response", "reward") & ~self.in_session).sum()
        cautions = {
            "Sessions with no `end` event, taken to stop at their last event": unended,
            "Responses and rewards after the end of their session, not analysed": late,
            "Rewards that belong to no option, not analysed": counts["reward"][0],
        }
        lines += [f"{caution}: {count:,}." for caution, count in cautions.items() if count]
        return "\n".join([*lines, *self.notes])

    @cached_property
    def _cuts(self) -> pd.DataFrame:
        """The segments, in numbers only."""
        leaving = self.is_event("leave")
        rows = np.flatnonzero(((self.is_event(*LOCATING_EVENTS) & (self.location >= 0)) | leaving) & self.in_session)
        place = pd.Series(np.where(leaving, NOWHERE, self.location)[rows])
        moves = (place != place.groupby(self.session_index[rows]).shift(fill_value=NOWHERE)).to_numpy()

        # A row cuts the record if it moves the animal and again if it is a reward, in that order.
        cut, is_reward = np.nonzero(np.column_stack([moves, self.is_event("reward")[rows]]))
        rows, location = rows[cut], place.to_numpy()[cut]
        amount = self.table["amount"].to_numpy()[rows] if "amount" in self.table else 1.0
        session, time = self.session_index[rows], self.table["time"].to_numpy()[rows]
        cuts = pd.DataFrame({"time": time, "reward": np.where(is_reward, amount, 0.0), "location": location})
        following = cuts.groupby(session).shift(-1)

        destination = following["location"].where(following["location"] != NOWHERE).groupby(session).bfill()
        if len(self.options) == 2:  # the session may end on the way to the only other option
            destination = destination.mask(destination.isna() & (following["location"] == NOWHERE), 1 - location)
        segments = pd.DataFrame(
            {
                "session_index": session,
                "time": time,
                "location": location,
                "duration": np.where(following["time"].isna(), self.session_ends[session], following["time"]) - time,
                "reward": following["reward"].fillna(0.0),
                "destination": destination.where(destination != location).fillna(NOWHERE).astype(np.int64),
                "stay": np.cumsum((is_reward == 0) & (location != NOWHERE)) - 1,
                "event_row": rows,
            }
        )
        return segments[location != NOWHERE].reset_index(drop=True)

    def _with_labels(self, rows: pd.DataFrame) -> pd.DataFrame:
        sessions = self.sessions.iloc[rows["session_index"]].reset_index(drop=True)
        rows = rows.copy()
        rows.insert(2, "option", pd.Index(self.options, dtype="str").take(rows["location"]))
        keys = ["subject", "session"]
        return pd.concat([sessions[keys], rows, sessions.drop(columns=[*keys, *rows], errors="ignore")], axis=1)


def events_from_table(table: pd.DataFrame) -> Events:
    """Events from a table whose columns have their standard names. Only `time` and `event` are required."""
    for name in ("time", "event"):
        if name not in table:
            raise DataError(f"A table of events needs a {name!r} column. Name yours with --column {name}=NAME.")
    if table.empty:
        raise DataError("The table of events has no rows.")
    notes = list(table.attrs.get("notes", ()))
    position, table = table.index, table.reset_index(drop=True)
    table.attrs = {}
    for name, default in {"subject": "1", "session": 1, "option": None}.items():
        if name not in table:
            table[name] = default
    event, option = labels(table["event"]), labels(table["option"])
    names = [key if key in STANDARD_EVENTS else name for key, name in zip(event.keys, event.names, strict=True)]
    for role, codes, texts in (("event", event.codes, names), ("option", option.codes, option.names)):
        table[role] = pd.array(texts, dtype="str").take(codes, allow_fill=True)
    for name in ("subject", "session", "event"):
        _refuse(table[name].isna(), f"The {name!r} column is empty")
    _check_event_names(table["event"])
    table["time"] = _numbers(table["time"], "The 'time' column is not a number of seconds")
    if "amount" in table:
        rewards = table["event"] == "reward"
        table["amount"] = _numbers(table["amount"][rewards], "The 'amount' of a reward is not a number")

    subject, session = _ranks(table["subject"]), _ranks(table["session"])
    order = np.lexsort((table["time"], session, subject))
    first = ["subject", "session", "time", "event", "option"]
    table = table.iloc[order][[*first, *table.columns.drop(first)]]
    starts = run_starts([subject[order], session[order]])
    session_index = np.cumsum(starts, dtype=np.int64)
    _check_one_end(table, session_index)
    place, credited = _places(table, session_index)
    if credited:
        notes.append(f"Rewards that name no option, credited to the option last responded on: {credited:,}.")
    table["option"] = table["option"].fillna(place)
    used = set(place[table["event"].isin(LOCATING_EVENTS)].unique())
    options = tuple(name for name in dict.fromkeys([*option.names, SINGLE_OPTION]) if name in used)
    location = pd.Index(options).get_indexer(place)
    return Events(table, options, location, boundaries(starts), tuple(notes), position=position[order])


def _refuse(bad: pd.Series, problem: str) -> None:
    if bad.any():
        raise DataError(
            f"{problem} in data row {listed(np.sort(bad.index[bad]) + 1, 5)}. Correct or remove those rows."
        )


def _numbers(column: pd.Series, problem: str) -> pd.Series:
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    numbers = pd.to_numeric(column, errors="coerce").astype(float)
    _refuse(~np.isfinite(numbers) | (column.dtype.kind == "M"), problem)
    return numbers


def _ranks(column: pd.Series) -> NDArray[np.int64]:
    codes, values = pd.factorize(column)
    return np.argsort(sorted(range(len(values)), key=lambda index: natural_key(str(values[index]))))[codes]


def _check_event_names(events: pd.Series) -> None:
    names = list(events.unique())
    for standard in {"response", "reward"} - set(names):
        for name in get_close_matches(standard, [name.lower() for name in names], n=1, cutoff=0.85):
            raise DataError(f"No event is called {standard!r}, but one is called {name!r}. Rename it to {standard!r}.")


def _check_one_end(table: pd.DataFrame, session_index: NDArray[np.int64]) -> None:
    ends = (table["event"] == "end").to_numpy()
    times = table["time"][ends]
    _refuse(
        times != times.groupby(session_index[ends]).transform("first"),
        "A session ends for a second time (are several sessions mixed, for want of a 'session' column?)",
    )


def _places(table: pd.DataFrame, session_index: NDArray[np.int64]) -> tuple[pd.Series, int]:
    """The option to which each row belongs, and how many rewards were placed by the responses around them."""
    option, event = table["option"], table["event"]
    locating, acts = event.isin(LOCATING_EVENTS), event.isin(["response", "arrive"])
    rewards = event == "reward"
    if acts.any() and not option[rewards].isin(option[acts].dropna().unique()).any():
        option = option.mask(rewards)  # "pellet" says what was given, not where the animal was
    named = option[locating].dropna().unique()
    if len(named) == 0 or (len(named) == 1 and option[acts].nunique(dropna=False) <= 1):
        return option.mask(locating & option.isna(), named[0] if len(named) else SINGLE_OPTION), 0
    _refuse(acts & option.isna(), "A response names no option, though other events do,")
    unplaced = rewards & option.isna()
    if not unplaced.any():
        return option, 0
    # Programs log a reward either just after the response that earned it or just before, on the same tick.
    responded = option.where(acts)
    same_tick = responded.groupby([session_index, table["time"]])
    earned_on = same_tick.ffill().fillna(same_tick.bfill()).fillna(responded.groupby(session_index).ffill())
    return option.mask(unplaced, earned_on), int((unplaced & earned_on.notna()).sum())

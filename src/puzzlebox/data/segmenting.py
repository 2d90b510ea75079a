"""From timed events to trials, as the `[trials]` table of a mapping says."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd
import tomli_w
from numpy.typing import NDArray

from puzzlebox.data.asking import Question
from puzzlebox.data.cells import FILE, ROW, cell_text, label_key, listed, name_key, user_columns
from puzzlebox.data.cleaning.expressions import find_column
from puzzlebox.data.trials import run_starts
from puzzlebox.data.vocabulary import EVENT_ROLES
from puzzlebox.errors import DataError, unknown_name

Meanings = Mapping[str, Any]  # by the name of an event, or a pattern; None where the event speaks for itself
Rows = NDArray[np.intp]
Flags = NDArray[np.bool_]

_EVENT_KEYS = ("start", "end", "go", "stop", "choice", "reward", "forced", "state")


@dataclass(frozen=True)
class Recipe:
    """The `[trials]` table. The fields are its keys."""

    start: Meanings = field(default_factory=dict)
    end: Meanings = field(default_factory=dict)
    go: Meanings = field(default_factory=dict)
    stop: Meanings = field(default_factory=dict)
    choice: Meanings = field(default_factory=dict)
    reward: Meanings = field(default_factory=dict)
    forced: Meanings = field(default_factory=dict)
    state: Meanings = field(default_factory=dict)
    times: Meanings = field(default_factory=dict)
    choice_within: float = np.inf
    reward_within: float = np.inf
    carry: Meanings | None = None

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> "Recipe":
        """Check the user's table."""
        checked: dict[str, Any] = {}
        for key, value in keys.items():
            if key not in (known := [item.name for item in fields(cls)]):
                raise DataError(str(unknown_name("key of [trials]", key, known)))
            if key.endswith("_within"):
                if isinstance(value, bool) or not isinstance(value, int | float) or not value >= 0:
                    raise DataError(f"In [trials], {key} is a number of seconds, not {value!r}.")
                checked[key] = value
            elif isinstance(value, Mapping):
                kinds = (int, float) if key == "reward" else (str, int, float)
                for name in (
                    name for name, meaning in value.items() if not isinstance(meaning, kinds) or meaning == ""
                ):
                    meaning = "the size of the reward" if key == "reward" else "a label"
                    raise DataError(f"In [trials], give {name!r} of {key} {meaning}, or remove it.")
                checked[key] = dict(value)
            else:
                checked[key] = dict.fromkeys(map(str, value if isinstance(value, list | tuple) else [value]))
        used = {key for key, value in checked.items() if value != {}}
        if not used & {"start", "end"} and ("choice" not in used or used & {"go", "stop", "choice_within"}):
            raise DataError('[trials] needs the event that starts or ends each trial, as in start = "light on".')
        return cls(**checked)

    @property
    def options(self) -> tuple[str, ...]:
        """The options, in order, if the mapping names them all."""
        return () if None in self.choice.values() else tuple(dict.fromkeys(map(cell_text, self.choice.values())))


class _Kinds:
    """The distinct events of a table, each of which is called `<event>` and `<event> <option>`."""

    def __init__(self, table: pd.DataFrame, notes: list[str]) -> None:
        pairs = table.reindex(columns=["event", "option"])
        self.codes = pairs.groupby(["event", "option"], dropna=False, sort=False, observed=True).ngroup().to_numpy()
        first = pairs.iloc[np.unique(self.codes, return_index=True)[1]]
        self.pairs = [(cell_text(event), cell_text(option)) for event, option in first.itertuples(index=False)]
        self.names = [" ".join(pair).strip() for pair in self.pairs]
        self.keys = [{label_key(name), label_key(pair[0])} for name, pair in zip(self.names, self.pairs, strict=True)]
        self.named = np.zeros(len(self.names), bool)
        self.notes = notes

    def meanings(self, key: str, wanted: Meanings) -> pd.Series:
        """What each row means by one key of the mapping; empty for events that the key does not name."""
        found: dict[int, Any] = {}
        for name in sorted(wanted, key=lambda name: "*" in name):
            pattern = label_key(name)
            kinds = [
                kind
                for kind, keys in enumerate(self.keys)
                if pattern in keys or ("*" in pattern and any(fnmatchcase(each, pattern) for each in keys))
            ]
            for kind in kinds:
                found.setdefault(
                    kind, self.pairs[kind][1] or self.pairs[kind][0] if wanted[name] is None else wanted[name]
                )
            if not kinds:
                self._absent(key, name, wanted)
        if wanted and not found and key in ("start", "end", "go", "choice", "reward"):
            raise DataError(
                f"None of the events for {key} in [trials] occurs. The events are: {listed(self.names, 60)}."
            )
        self.named[list(found)] = True
        return pd.Series(np.array([found.get(kind) for kind in range(len(self.names))], object)[self.codes])

    def _absent(self, key: str, name: str, wanted: Meanings) -> None:
        """An event may happen not to occur, but one whose name is nearly that of another is a slip."""
        others = [other for other in self.names if label_key(other) not in map(label_key, wanted)]
        for near in get_close_matches(name, others, n=1, cutoff=0.8):
            sides = r"(?i)left|right|\d+"
            if re.sub(sides, "", near) != re.sub(sides, "", name):
                raise DataError(f"In [trials], no event is called {name!r}. Did you mean {near!r}?")
        self.notes.append(f"The event {name!r}, named for {key}, never occurs.")

    def tally(self, rows: Flags) -> list[str]:
        """How often each event is among these rows, the commonest first."""
        counts = np.bincount(self.codes[rows], minlength=len(self.names))
        return [f"{self.names[kind]} ({counts[kind]:,})" for kind in np.argsort(-counts, kind="stable") if counts[kind]]


@dataclass(frozen=True)
class _Cuts:
    """Where each trial starts, and each row's trial, or -1."""

    starts: Rows
    trial: Rows

    def first(self, mask: Flags) -> Rows:
        """Each trial's first row among these, or -1."""
        rows = np.flatnonzero(mask & (self.trial >= 0))
        rows = rows[np.diff(self.trial[rows], prepend=-1) > 0]
        result = np.full(len(self.starts), -1)
        result[self.trial[rows]] = rows
        return result


def trials_from_events(table: pd.DataFrame, recipe: Recipe, notes: list[str]) -> pd.DataFrame:
    """A row for each trial, from events that are sorted by subject, session and time."""
    kinds, time, row = _Kinds(table, notes), table["time"].to_numpy(), np.arange(len(table))
    meant = {key: kinds.meanings(key, getattr(recipe, key)) for key in _EVENT_KEYS}
    marked = {key: meanings.notna().to_numpy() for key, meanings in meant.items()}
    units = [role for role in ("subject", "session") if role in table]
    session = np.cumsum(run_starts([row * 0, *(pd.factorize(table[role])[0] for role in units)]), dtype=np.intp)
    cuts = _cut(recipe, marked, session, time)
    starts, trial, first = cuts.starts, cuts.trial, cuts.first

    go = first(marked["go"]) if recipe.go else starts
    after_go = (go[trial] >= 0) & (row >= go[trial])
    stop = first(marked["stop"] & after_go & (row > go[trial]))
    in_time = after_go & ((stop[trial] < 0) | (row <= stop[trial])) & _within(time, go[trial], recipe.choice_within)
    choice = first(marked["choice"] & in_time)
    anchor = np.where(choice >= 0, choice, first(marked["end"]) if recipe.end and not recipe.start else starts)
    paid = marked["reward"] & (trial >= 0) & _within(time, anchor[trial], recipe.reward_within)

    columns = {name: _at(table[name], anchor) for name in (*units, FILE, ROW) if name in table}
    columns |= {"trial": pd.Series(starts).groupby(session[starts]).cumcount() + 1, "start_time": time[starts]}
    if recipe.go:
        columns["go_time"] = _at(time, go)
    if recipe.choice:
        columns |= {"choice": _label(meant["choice"], choice), "choice_time": _at(time, choice)}
    if recipe.choice and (recipe.start or recipe.go):
        columns["rt"] = (_at(time, choice) - _at(time, go)).round(9)
    if recipe.reward:
        amounts = table["amount"].fillna(1).to_numpy()[paid] if "amount" in table else np.ones(paid.sum())
        sizes = [
            own if isinstance(size, str) else size for size, own in zip(meant["reward"][paid], amounts, strict=True)
        ]
        columns |= {"reward": np.bincount(trial[paid], sizes, len(starts)), "reward_time": _at(time, first(paid))}
    if recipe.forced:
        columns["forced"] = first(marked["forced"]) >= 0
    if recipe.state:
        columns["state"] = _label(meant["state"], first(marked["state"]))
    for name, label in recipe.times.items():
        happens = kinds.meanings("times", {name: None}).notna().to_numpy()
        columns[label or re.sub(r"\W+", "_", name).strip("_") + "_time"] = _at(time, first(happens))

    # A variable is taken as it stood at the choice, or else where the trial first has it.
    carried = [name for name in user_columns(table) if name not in EVENT_ROLES]
    built = {name_key(name) for name in columns}
    for name in carried if recipe.carry is None else [find_column(table, name) for name in recipe.carry]:
        filled = table[name].notna().to_numpy()
        rows = np.where(filled[anchor], anchor, first(filled))
        columns[name + "_original" * (name_key(name) in built)] = _at(table[name], rows)

    unused = {
        "Responses that were not the choice of a trial": marked["choice"] & (row != choice[trial]),
        "Rewards outside any trial or its window, not counted": marked["reward"] & ~paid,
        "Events without a part in the trials": ~kinds.named[kinds.codes],
    }
    notes.append(f"Made {len(starts):,} trials of {len(table):,} events.")
    notes += [f"{kind}: {listed(kinds.tally(rows), 8)}." for kind, rows in unused.items() if rows.any()]
    if len(idle := np.setdiff1d(session, session[starts])):
        names = table[units].iloc[np.searchsorted(session, idle)].astype("str").agg(" ".join, axis=1)
        notes.append(f"Sessions without any trial: {listed(names, 6)}.")
    return pd.DataFrame(columns).set_axis(table.index[anchor])


def _cut(recipe: Recipe, marked: Mapping[str, Flags], session: Rows, time: NDArray[np.float64]) -> _Cuts:
    """A trial lasts until its `end`, the next start, or the end of its session."""
    row = np.arange(len(time))
    after_end = np.roll(marked["end"], 1) | run_starts([session])
    if recipe.end and not recipe.start:
        stretch = np.cumsum(after_end)
        starts = np.flatnonzero(after_end & np.isin(stretch, stretch[marked["end"]]))
    else:
        starts = np.flatnonzero(marked["start" if recipe.start else "choice"])
    trial = np.searchsorted(starts, row, side="right") - 1
    trial[(trial < 0) | (np.maximum.accumulate(row * after_end) > starts[trial])] = -1
    if not (recipe.start or recipe.end) and (time % 1).any():
        # Programs log a reward just after the response that earned it or just before, on the same tick of a fine clock.
        following = np.minimum(np.searchsorted(starts, row), len(starts) - 1)
        same_tick = (time[starts[following]] == time) & (session[starts[following]] == session)
        trial = np.where(marked["reward"] & same_tick & ((trial < 0) | (time[starts[trial]] < time)), following, trial)
    return _Cuts(starts, trial)


def _at(values: Any, rows: Rows) -> pd.Series:
    return pd.Series(pd.Series(values).array.take(rows, allow_fill=True))


def _label(meanings: pd.Series, rows: Rows) -> pd.Series:
    return _at(meanings, rows).map(cell_text, na_action="ignore").astype("str")


def _within(time: NDArray[np.float64], since: Rows, window: float) -> Flags:
    return np.round(time - time[since], 9) <= window


def recipe_needed(table: pd.DataFrame, rig: str) -> Question:
    """The question for events whose meaning nobody has given: what they are, and a draft to fill in."""
    kinds = _Kinds(table, [])
    variables = [name for name in user_columns(table) if name not in EVENT_ROLES]
    text = (
        f"{f'A {rig} log' if rig else 'This table'} does not say which events are choices and rewards, so it "
        f"needs a mapping.\nIts events: {listed(kinds.tally(np.ones(len(table), bool)), 60)}.\n"
        + (f"Its variables: {listed(variables, 40)}.\n" if variables else "")
        + "Uncomment and fill in what applies in the draft below, save it as lab.toml and pass --mapping lab.toml."
    )
    keys = [tomli_w.dumps({name: 0}).removesuffix(" = 0\n") for name in sorted(kinds.names, key=str.casefold)[:60]]
    printed = next((name for name in kinds.tally(np.ones(len(table), bool)) if name.startswith("print ")), "")
    draft = [
        "[trials]",
        'start = "trial start"'
        if "trial start" in kinds.names
        else '# start = ""  # without it, each choice is a trial',
        f"# {tomli_w.dumps({'end': printed.rpartition(' (')[0]}).strip()}  # such as a line that reports the trial",
        '# go = ""  # choices count from this event on, and so do response times',
        '# reward = [""]  # leave out this, or the choices, where a variable holds them',
        "",
        "[trials.choice]  # the option that each of these events chooses, such as left",
        *(f'# {key} = ""' for key in keys),
    ]
    return Question(text, draft="\n".join(draft))

"""`describe`: every model-free summary that suits the data, with notes on how to read them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from puzzlebox.behavior import event_summaries, experience, graded, history, learning, matching
from puzzlebox.behavior.common import NotApplicableError, totals
from puzzlebox.behavior.counts import load_counts
from puzzlebox.behavior.episodes import WIN_RULE, choices_of
from puzzlebox.behavior.scalars import meaning, statistics
from puzzlebox.behavior.timeline import Timeline
from puzzlebox.data import Events, ReadOptions, Source, Trials, read
from puzzlebox.data.response_times import response_times
from puzzlebox.errors import PuzzleboxError
from puzzlebox.results import Note, Result
from puzzlebox.results.storage import Content

Summaries = dict[str, Callable[[Any], pd.DataFrame]]

FOR_COUNTS: Summaries = {"matching": matching.matching_law, "matching_units": matching.matching_units}
FOR_TRIALS: Summaries = {
    "choice_shares": learning.choice_shares,
    "learning_curve": learning.learning_curve,
    "reversal_curve": learning.reversal_curve,
    "response_times": graded.response_quantiles,
    "ratings": partial(graded.response_quantiles, response="rating"),
    "psychometric": graded.psychometric,
    "win_stay": history.win_stay,
    "history_kernels": history.history_kernels,
    "two_step_stays": history.two_step_stays,
    **FOR_COUNTS,
    "probability_matching": matching.probability_matching,
    "first_outcome_effect": experience.first_outcome_effect,
    "switching_after_surprise": experience.switching_after_surprise,
    "choice_rule": experience.choice_rule,
}
FOR_EVENTS: Summaries = {
    "session_shares": event_summaries.session_shares,
    **FOR_COUNTS,
    "time_matching": partial(matching.matching_law, measure="time"),
    "stay_durations": event_summaries.stay_durations,
    "survivor_curves": event_summaries.survivor_curves,
    "changeovers": event_summaries.changeovers,
    "adaptation": event_summaries.adaptation,
    "cumulative_records": event_summaries.cumulative_records,
}


@dataclass(frozen=True, eq=False, repr=False)
class Description(Result):
    """Tables by file stem, each also an attribute; and notes, which include why any table is absent."""

    command = "describe"
    shown = ("overall",)

    tables: dict[str, pd.DataFrame]
    files_read: tuple[Path, ...] = ()
    data: Trials | Events | pd.DataFrame = field(kw_only=True)

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name in vars(self).get("tables", ()):
            return self.tables[name]
        reasons = (note for note in vars(self).get("notes", ()) if (note.kind, note.topic) == ("absent", name))
        raise AttributeError(next(reasons, f"There is no table {name!r}; see `.tables`."))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables]

    @property
    def verdict(self) -> str:
        return f"Tables: {', '.join(self.tables)}."

    @property
    def sources(self) -> tuple[Path, ...]:
        return self.files_read

    def files(self) -> dict[str, Content]:
        return {f"{name}.csv": table for name, table in self.tables.items()}


def describe(
    source: Source, *, stimuli: str | Sequence[str] | None = None, **read_options: Unpack[ReadOptions]
) -> Description:
    """Summarise trials, timed events or a table of counts without fitting a model.

    `stimuli` names the columns for psychometric curves. The other options are those of `read`.
    """
    data = _read(source, read_options)
    summaries = FOR_TRIALS if isinstance(data, Trials) else FOR_EVENTS if isinstance(data, Events) else FOR_COUNTS
    if stimuli is not None and "psychometric" in summaries:
        shown = [stimuli] if isinstance(stimuli, str) else stimuli
        summaries = summaries | {"psychometric": partial(graded.psychometric, stimuli=shown)}
    tables, absent = {}, []
    for name, summarise in summaries.items():
        try:
            tables[name] = summarise(data)
        except NotApplicableError as reason:
            absent.append(Note(f"No {name}: {reason}.", "absent", name))
    scalars = pd.DataFrame() if isinstance(data, pd.DataFrame) else statistics(data)
    sizes = _sizes(data, tables)
    summary = sizes.assign(**{name: column.to_numpy() for name, column in scalars.items()})
    overall = _overall(data, tables, scalars)
    return Description(
        {"summary": summary, "overall": overall, **tables},
        data.attrs["sources"] if isinstance(data, pd.DataFrame) else data.sources,
        data=data,
        options={**read_options, **({} if stimuli is None else {"stimuli": stimuli})},
        notes=(*(Note(text, "method", "conventions") for text in _notes(data, tables, overall)), *absent),
    )


def _read(source: Source, read_options: ReadOptions) -> Trials | Events | pd.DataFrame:
    try:
        return read(source, **read_options)
    except PuzzleboxError:
        if (counts := load_counts(source, read_options)) is None:
            raise
    return counts


def _sizes(data: Trials | Events | pd.DataFrame, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """How much there is of each subject."""
    if isinstance(data, pd.DataFrame):
        units = tables["matching_units"]
        counts = units.filter(regex="^(responses|time|rewards)_").assign(n_units=1)
        return counts.groupby(units["subject"], sort=False).sum().reset_index()
    if isinstance(data, Events):
        timeline, stays = Timeline(data), data.stays
        amounts = {
            "n_sessions": np.ones(len(data.sessions), int),
            "n_responses": timeline.counts("response", data.session_index).sum(axis=1).astype(int),
            "n_rewards": np.bincount(data.session_index[timeline.rows_of("reward")[0]], minlength=len(data.sessions)),
            "n_switches": totals(stays["session_index"], ~stays["censored"], len(data.sessions)).astype(int),
            "minutes": event_summaries.session_times(data).sum(axis=1) / 60,
        }
        return pd.DataFrame(amounts).groupby(data.sessions["subject"], sort=False).sum().reset_index()
    choices = choices_of(data)
    return pd.DataFrame(
        {
            "subject": choices.subjects,
            "n_sessions": np.diff(np.searchsorted(data.session_starts, data.subject_starts)),
            "n_trials": np.bincount(choices.subject),
            "n_free": choices.count(choices.free),
            "n_missed": choices.count(choices.choice < 0),
        }
    )


def _overall(
    data: Trials | Events | pd.DataFrame, tables: dict[str, pd.DataFrame], scalars: pd.DataFrame
) -> pd.DataFrame:
    """One figure for the whole study from each summary, with what it is a mean over."""
    samples = {name: (values, "subjects", meaning(name)) for name, values in scalars.items()}
    if "matching" in tables:
        phrase = "the slope of the generalized matching law (1 is matching)"
        samples["sensitivity"] = tables["matching"]["sensitivity"], "subjects", phrase
    if "deviation" in tables.get("matching_units", ()):
        name = "deviation_from_matching"
        samples[name] = tables["matching_units"]["deviation"], "matching units", meaning(name)
    if (sessions := tables.get("probability_matching")) is not None:
        phrase = "the share of the last third of a session that goes to the better option"
        samples["late_better_share"] = sessions["late_share"], "sessions", phrase
        samples["probability_matching_share"] = sessions["matching_share"], "sessions", f"{phrase}, if it were matched"
    if (problems := tables.get("first_outcome_effect")) is not None:
        phrase = "how much more an option is chosen after a high first outcome than a low one, in the same problem"
        samples["first_outcome_effect"] = problems["after_high"] - problems["after_low"], "problems", phrase
        for kind in ("high", "low"):
            phrase = f"the later share of choices of an option whose first outcome was {kind}"
            samples[f"after_{kind}_first_outcome"] = problems[f"after_{kind}"], "problems", phrase
    rows = [
        (name, values.mean(), values.sem(), values.count(), over, phrase)
        for name, (values, over, phrase) in samples.items()
        if values.count()
    ]
    if "matching" in tables and np.isfinite((fit := matching.matching_law(data, pooled=True).iloc[0])["sensitivity"]):
        phrase = "the slope of one generalized matching law through all subjects' units"
        rows.append(("pooled_sensitivity", fit["sensitivity"], np.nan, fit["n_units"], "matching units", phrase))
    return pd.DataFrame(rows, columns=["quantity", "value", "standard_error", "n", "over", "meaning"])


def _notes(data: object, tables: dict[str, pd.DataFrame], overall: pd.DataFrame) -> Iterator[str]:
    figures = overall.set_index("quantity")["value"]
    if (law := tables.get("matching")) is not None:
        unit, zeros = law["unit"].iloc[0], law["n_zero_count"].sum()
        yield f"Matching is measured per {unit}, in {law['measure'].iloc[0]}, as {law['ratio'].iloc[0]}."
        if unit == "session":
            yield (
                "There were only sessions to go by. If the schedule changes within a session, add a schedule_block "
                "column: pooling over a change can turn undermatching into overmatching."
            )
        yield (
            f"Units with a zero count, left out of the matching law because they have no logarithm: {zeros:,} of "
            f"{zeros + law['n_units'].sum():,}." + (" They stay in matching_units." if zeros else "")
        )
        if "deviation_from_matching" in figures:
            yield f"The mean deviation from matching over units is {figures['deviation_from_matching']:.4f}."
    if "response_times" in tables and isinstance(data, Trials):
        yield f"Response times are from {response_times(data).origin}, and are given in seconds."
    if "win_stay" in tables:
        yield WIN_RULE
    if "first_outcome_effect" in tables:
        keys = tables["first_outcome_effect"].columns[:-5]
        yield f"The first-outcome effect takes sessions to be the same problem if they agree in {', '.join(keys)}."

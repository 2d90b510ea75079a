"""What is measured on a scale: response times and ratings, and choice against the strength of a stimulus."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.behavior.common import NotApplicableError, mean_over_subjects, require
from puzzlebox.behavior.episodes import Choices, choices_of
from puzzlebox.behavior.scalars import MOST_STATES
from puzzlebox.core.record import further_columns
from puzzlebox.core.trial_tables import response_in
from puzzlebox.data import Trials
from puzzlebox.data.cells import name_key
from puzzlebox.errors import PuzzleboxError

QUANTILES = {0.1: "the tenth percentile", 0.5: "the median", 0.9: "the ninetieth percentile"}
_CHECKED = dict(zip(QUANTILES, ("q10", "median", "q90"), strict=True))
_FIVE = (0.1, 0.3, 0.5, 0.7, 0.9)
_FEWEST, _PERIODS, _MOST_LEVELS, _BINS = 5, 5, 13, 7
_STIMULUS = re.compile(r"stim(ulus)?(strength|value|level)?|(signed)?(contrast|coherence)|s[1-9]")


def _kinds(choices: Choices, response: str) -> Iterator[tuple[str, str, Flags]]:
    """The kinds of trial to be told apart, each with its name and a phrase."""
    counted = choices.free if response == "rt" else choices.choice >= 0
    yield "all", "", counted
    if len(choices.options) > 1 and choices.best is not None:
        yield "correct", " when the best option is chosen", counted & (choices.choice == choices.best)
        yield "error", " when another is chosen", counted & (choices.choice != choices.best) & (choices.best >= 0)
    elif response == "rt":
        yield "won", " on trials that won", counted & choices.outcomes[0]
        yield "lost", " on trials that lost", counted & choices.outcomes[1]
    for index, option in enumerate(choices.options if len(choices.options) == 2 else ()):
        yield f"chose_{option}", f" when {option} is chosen", counted & (choices.choice == index)
    if response != "rt":
        for index in np.unique(choices.state[counted]) if 1 < len(choices.states) <= MOST_STATES else ():
            yield (
                f"in_{choices.states[index]}",
                f" in state {choices.states[index]}",
                counted & (choices.state == index),
            )
    for name, outcome in zip(("a win", "a loss"), choices.outcomes, strict=True):
        yield f"after_{name[2:]}", f" after {name}", counted & np.roll(outcome, 1) & (choices.depth > 0)


def _quantiles(values: Floats, subject: Integers, among: Flags, levels: Sequence[float]) -> pd.DataFrame:
    """Subjects x levels, for those with enough trials."""
    kept = among & ~np.isnan(values)
    ordered = values[kept][np.lexsort((values[kept], subject[kept]))]
    counts = np.bincount(subject[kept])
    enough = np.flatnonzero(counts >= _FEWEST)
    places = (np.cumsum(counts) - counts)[enough, None] + np.outer(counts[enough] - 1, levels)
    found = np.interp(places, np.arange(len(ordered)), ordered) if len(enough) else places
    return pd.DataFrame(found, pd.Index(enough, name="subject"), pd.Index(levels, name="quantile"))


def response_quantiles(trials: Trials, response: str = "rt") -> pd.DataFrame:
    """Quantiles of `rt` in seconds, or of `rating`, by the kind of `trials`: means over subjects with five or more.

    `period` 0 is all of learning, and 1 to 5 are the fifths of a state's trials between resets of memory.
    """
    choices = choices_of(trials)
    try:
        values = response_in(trials, response)[choices.row]
    except PuzzleboxError as error:
        known = response == "rt" or response in map(name_key, trials.table)
        text = str(error).rstrip(".") if known else f"there is no column {response}"
        raise NotApplicableError(text[0].lower() + text[1:]) from None
    period = 1 + _PERIODS * choices.depth // np.diff(choices.history_starts, append=len(choices))[choices.history]
    parts = {
        (name, number): _quantiles(values, choices.subject, among & ((period == number) | (not number)), _FIVE).stack()
        for name, _, among in _kinds(choices, response)
        for number in range(_PERIODS + 1)
    }
    table = pd.concat(parts, names=["trials", "period"]).rename("value").reset_index()
    require(len(table), f"no subject has {_FEWEST} trials with {response}")
    return mean_over_subjects(table, ["trials", "period", "quantile"])


def response_statistics(trials: Trials, response: str) -> Iterator[tuple[str, str, float]]:
    """For a check: the name, the meaning and the mean over subjects of some of those quantiles."""
    choices = choices_of(trials)
    values, kinds = response_in(trials, response)[choices.row], list(_kinds(choices, response))
    for name, third, rows in zip(("early", "late"), ("first", "last"), choices.thirds, strict=True):
        kinds.append((name, f" in the {third} third of a session", kinds[0][2] & rows))
    for name, phrase, among in kinds:
        levels = list(QUANTILES) if name in ("all", "correct", "error", "early", "late") else [0.5]
        for level, value in _quantiles(values, choices.subject, among, levels).mean().items():
            label = f"{response}_{_CHECKED[level]}" + f"_{name}" * (name != "all")
            yield label, f"{QUANTILES[level]} of {response}{phrase}", value


def psychometric(trials: Trials, stimuli: Sequence[str] | None = None) -> pd.DataFrame:
    """The share of free choices of each option after the first, at each `level` of each stimulus.

    With over 13 levels they are put into 7 bins of equal count, and `level` is a bin's mean. By default the stimuli
    are the numeric columns that are named like one.
    """
    choices, tables = choices_of(trials), []
    named = [name for name in map(str, trials.table) if _STIMULUS.fullmatch(name_key(name))]
    for name in [each for each in named if trials.table[each].dtype.kind in "fiu"] if stimuli is None else stimuli:
        values = further_columns(trials.table, (name,), trials.options, trials.teaches)[f"column:{name}"][choices.row]
        shown = pd.Series(values[kept := choices.free & ~np.isnan(values)])
        if shown.nunique() > _MOST_LEVELS:
            shown = shown.groupby(pd.qcut(shown, _BINS, labels=False, duplicates="drop")).transform("mean")
        for index, option in list(enumerate(choices.options))[1:MOST_STATES]:
            rows = pd.Series(choices.choice[kept] == index).groupby([shown.rename("level"), choices.subject[kept]])
            tables.append(rows.mean().rename("value").reset_index().assign(stimulus=name, option=option))
    require(tables, "no numeric column is named like a stimulus. Name those that were shown with --stimuli")
    return mean_over_subjects(pd.concat(tables), ["stimulus", "option", "level"])


def psychometric_statistics(trials: Trials, stimuli: Sequence[str]) -> Iterator[tuple[str, str, float]]:
    """For a check: the name, the meaning and the mean over subjects of each point of the curves."""
    for row in psychometric(trials, stimuli).itertuples() if stimuli else ():
        phrase = f"the share of choices that go to {row.option} where {row.stimulus} is {row.level:.3g}"
        yield f"share_{row.option}_at_{row.stimulus}_{row.level:.4g}", phrase, row.mean

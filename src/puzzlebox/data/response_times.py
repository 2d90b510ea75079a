"""Each row's response time in seconds, from whichever column and unit the lab keeps it in."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.data.cells import listed, name_key, option, parse_numbers
from puzzlebox.data.trials import Trials
from puzzlebox.errors import DataError

_NAME = r"(choice|decision|key|resp|response)?(rts?|(re(sponse|action)|resp)times?)|(choice|response)latency|latency"
_UNIT = r"(in)?(s|secs?|seconds|ms|msecs?|milliseconds)?"
_STAGE = r"(level|stage|step)?{}"
_OF_A_SCREEN = re.compile(r"(.+)\.rt", re.IGNORECASE)  # as PsychoPy and E-Prime write it
_LONGEST_IN_SECONDS, _SHORTEST_IN_MILLISECONDS = 20, 100  # for a median
_FEWEST_FOR_OWN_UNIT = 5


class ResponseTimes(NamedTuple):
    """A time that is empty, 0 or negative is NaN, since those are codes for none."""

    seconds: NDArray[np.float64]
    origin: str  # in words


def response_times(trials: Trials) -> ResponseTimes:
    """Raises `DataError` unless one column clearly holds them, in seconds or milliseconds."""
    names = _columns(trials)
    each = [_numbers(trials, name) for name in names]
    times = np.where(trials.step == 0, each[0], each[-1])
    if len(names) == 1:  # a table with a row for each trial gave its one time to every step
        times[(trials.step > 0) & (times == np.roll(times, 1))] = np.nan
    if not (known := times[trials.teaches & ~np.isnan(times)]).size:
        raise DataError(f"{listed(names)} has no time above 0 on a trial with a choice.")
    if len(known) > 20 and known.max() > _LONGEST_IN_SECONDS and np.mean(np.diff(known) > 0) > 0.9:
        raise DataError(
            f"{listed(names)} keeps rising, so it holds times on a clock. Subtract the time of the cue: "
            + option("column", f"rt={names[0]}-CUE_TIME")
        )
    sessions = np.repeat(np.arange(len(trials.session_starts) - 1), np.diff(trials.session_starts))
    own = pd.Series(np.where(trials.teaches, times, np.nan)).groupby(sessions)
    medians = own.transform("median").where(own.transform("count") >= _FEWEST_FOR_OWN_UNIT, np.median(known))
    in_milliseconds = medians.to_numpy() > _SHORTEST_IN_MILLISECONDS
    seconds = np.where(in_milliseconds, times / 1000, times)
    if np.nanmedian(seconds[trials.teaches]) > _LONGEST_IN_SECONDS:
        raise DataError(
            f"The median of {listed(names)} is {np.median(known):g}, which is too long for seconds and is not clearly "
            "milliseconds. Convert it to seconds."
        )
    unit = "milliseconds" if in_milliseconds.all() else "seconds or milliseconds by session"
    return ResponseTimes(seconds, f"{listed(names)}, in {unit if in_milliseconds.any() else 'seconds'}")


def _columns(trials: Trials) -> list[str]:
    """One, or one for each of two steps."""
    names = [*map(str, trials.table.columns)]

    def like(pattern: str) -> list[str]:
        return [name for name in names if re.fullmatch(pattern, name_key(name))]

    if "rt" in names:
        return ["rt"]
    if trials.step.max() == 1:
        stages = [like(f"({_NAME}){stage}{_UNIT}|{stage}({_NAME}){_UNIT}") for stage in map(_STAGE.format, (1, 2))]
        if [*map(len, stages)] == [1, 1]:
            return [*stages[0], *stages[1]]
    of_screens = [match for name in names if (match := _OF_A_SCREEN.fullmatch(name))]
    # The screen whose response became the choice no longer has a column for that.
    spent = [match[0] for match in of_screens if not like(f"{re.escape(name_key(match[1]))}(keys|resp)")]
    if len(found := like("rt") or spent or like(f"({_NAME}){_UNIT}")) == 1:
        return found
    answers = [option("column", f"rt={name}") for name in found or [match[0] for match in of_screens] or ["NAME"]]
    which = "Several columns could hold" if len(answers) > 1 else "No column clearly holds"
    raise DataError(f"{which} the response times. Name one: {' or '.join(answers[:6])}")


def _numbers(trials: Trials, name: str) -> NDArray[np.float64]:
    numbers, unreadable = parse_numbers(column := trials.table[name])
    if (wrong := unreadable & trials.teaches).any():  # PsychoPy may write a list of one
        numbers, unreadable = parse_numbers(column.astype("str").str.strip("[] "))
        if (wrong := unreadable & wrong).any():
            row = trials.table.iloc[int(wrong.argmax())]
            raise DataError(
                f"{name} holds {row[name]!r}, which is no time, for subject {row['subject']}, trial {row['trial']}."
            )
    return np.where(~unreadable & (numbers > 0), numbers, np.nan)

"""Each row's response time in seconds, from whichever column and unit the lab keeps it in."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from puzzlebox.arrays import Floats
from puzzlebox.data.cells import listed, name_key, option, parse_numbers
from puzzlebox.data.trials import Trials
from puzzlebox.errors import DataError

_NAME = r"(choice|decision|key|resp|response)?(rts?|(re(sponse|action)|resp)times?)|(choice|response)latency|latency"
_UNIT = r"(in)?(s|secs?|seconds|ms|msecs?|milliseconds)?"
_STAGE = r"(level|stage|step|choice|resp|response)?{}"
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
    named_so = re.search(r"(ms|msecs?|milliseconds)$", name_key(names[0]))
    in_milliseconds = medians.to_numpy() > (_LONGEST_IN_SECONDS if named_so else _SHORTEST_IN_MILLISECONDS)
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

    if trials.step.max() == 1 and ("rt" not in names or _same_in_both_steps(trials, "rt")):
        stages = [like(f"({_NAME}){stage}{_UNIT}|{stage}({_NAME}){_UNIT}") for stage in map(_STAGE.format, (1, 2))]
        first, second = (like(f"rt{step}") or own for step, own in enumerate(stages, 1))
        if len(first := first or like("rt")) == len(second) == 1:
            return [*first, *second]
    if "rt" in names:
        return ["rt"]
    of_screens = [match for name in names if (match := _OF_A_SCREEN.fullmatch(name))]
    # The screen whose response became the choice no longer has a column for that.
    spent = [match[0] for match in of_screens if not like(f"{re.escape(name_key(match[1]))}(keys|resp)")]
    if len(found := like("rt") or spent or like(f"({_NAME}){_UNIT}")) == 1:
        return found
    answers = [option("column", f"rt={name}") for name in found or [match[0] for match in of_screens] or ["NAME"]]
    which = "Several columns could hold" if len(answers) > 1 else "No column clearly holds"
    each = " For the two steps of a wide table, name rt1 and rt2." * bool(trials.step.max() == 1)
    raise DataError(f"{which} the response times. Name one: {' or '.join(answers[:6])}.{each}")


def _same_in_both_steps(trials: Trials, name: str) -> bool:
    codes = pd.factorize(trials.table[name])[0]
    return bool((codes == np.roll(codes, 1))[trials.step == 1].all())


def refuse_code_for_missing(values: Floats, role: str, name: str) -> None:
    """Nines that recur far from all the other values, such as -999."""
    nines = np.isin(np.abs(values), 10.0 ** np.arange(2, 7) - 1)
    if nines.sum() > 1 and len(others := values[~nines & ~np.isnan(values)]):
        low, high = np.quantile(others, [0.01, 0.99])
        far = values[nines & (np.abs(values - (low + high) / 2) > 2.5 * (high - low))]
        if len(far) > 1:
            raise DataError(
                f"{name} is {far[0]:.0f} on {(far == far[0]).sum():,} rows, far from its other values. If that means "
                f"missing, add {option('column', f'{role}={name}[{far[0]:.0f}=]')}"
            )


def _numbers(trials: Trials, name: str) -> NDArray[np.float64]:
    column = trials.table[name]
    numbers, unreadable = parse_numbers(column.dt.total_seconds() if column.dtype.kind == "m" else column)
    if (wrong := unreadable & trials.teaches).any():  # PsychoPy may write a list of one
        numbers, unreadable = parse_numbers(column.astype("str").str.strip("[] "))
        if (wrong := unreadable & wrong).any():
            row = trials.table.iloc[int(wrong.argmax())]
            raise DataError(
                f"{name} holds {row[name]!r}, which is no time, for subject {row['subject']}, trial {row['trial']}."
            )
    numbers = np.where(~unreadable & (numbers > 0), numbers, np.nan)
    refuse_code_for_missing(numbers[trials.teaches], "rt", name)
    return numbers

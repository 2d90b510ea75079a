"""Summaries of free-operant behaviour: shares, stays, changeovers, adaptation and cumulative records."""

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.behavior.common import (
    changes,
    cross_totals,
    mean_over_subjects,
    per_option,
    ratio,
    require,
    shares_of,
    totals,
)
from puzzlebox.behavior.timeline import Timeline
from puzzlebox.data.events import Events

FEWEST_STAYS_FOR_CV = 5


def session_shares(events: Events) -> pd.DataFrame:
    """Responses, seconds and reward on each option in each session, and each as a share of the session's."""
    timeline = Timeline(events)
    amounts = {
        ("responses", "response_share"): timeline.counts("response", events.session_index),
        ("time", "time_share"): session_times(events),
        ("rewards", "reward_share"): timeline.counts("reward", events.session_index),
    }
    table = events.sessions[["subject", "session"]].merge(pd.DataFrame({"option": events.options}), how="cross")
    for (amount, share), values in amounts.items():
        table[amount], table[share] = values.ravel(), shares_of(values).ravel()
    return table


def session_times(events: Events) -> Floats:
    """Seconds by session and option."""
    stays, shape = events.stays, (len(events.sessions), len(events.options))
    return cross_totals(stays["session_index"].to_numpy(), stays["location"].to_numpy(), stays["duration"], shape)


def changeovers(events: Events) -> pd.DataFrame:
    """Switches in each session, per minute spent on the options and per response."""
    timeline, stays = _with_switches(events), events.stays
    switches = totals(stays["session_index"], ~stays["censored"], len(events.sessions))
    return events.sessions[["subject", "session"]].assign(
        switches=switches.astype(int),
        per_minute=ratio(60 * switches, session_times(events).sum(axis=1)),
        per_response=ratio(switches, timeline.counts("response", events.session_index).sum(axis=1)),
    )


def stay_durations(events: Events) -> pd.DataFrame:
    """For each subject and option: the length of stays, their spread, and a test of the exponential.

    `cv` is the median over schedule conditions, and is 1 for exponential stays. The test lets each condition have its
    own rate: under the exponential, the scaled total time on test at each departure is uniform, and `distance` and
    `p_value` are those of a Kolmogorov-Smirnov test of that. A stay cut off by the session's end counts as censored.
    """
    from scipy.stats import kstest

    timeline = _with_switches(events)
    stays = events.stays[["subject", "option", "location", "duration", "censored"]]
    stays = stays.assign(condition=timeline.stay_conditions).sort_values(["condition", "location", "duration"])
    cell = np.cumsum(changes(stays[["condition", "location"]].to_numpy()))
    by_cell = stays["duration"].groupby(cell)
    on_test = (by_cell.cumsum() + by_cell.cumcount(ascending=False) * stays["duration"]).mask(stays["censored"])
    is_last = on_test.notna()[::-1].groupby(cell[::-1]).cumsum()[::-1] == 1
    stays["uniform"] = (on_test / on_test.groupby(cell).transform("max")).mask(is_last)

    variation, rows = stay_variation(timeline).groupby(["subject", "location"])["cv"].median(), []
    for (subject, location), own in stays.groupby([timeline.subjects.get_indexer(stays["subject"]), "location"]):
        complete, uniform = own["duration"][~own["censored"]], own["uniform"].dropna()
        test = kstest(uniform, "uniform") if len(uniform) else None
        rows.append(
            {
                "subject": timeline.subjects[subject],
                "option": events.options[location],
                "n_stays": len(complete),
                "mean": complete.mean(),
                "median": complete.median(),
                "leaving_rate": float(ratio(len(complete), own["duration"].sum())),
                "cv": variation.get((subject, location), np.nan),
                "distance": test.statistic if test else np.nan,
                "p_value": test.pvalue if test else np.nan,
            }
        )
    return pd.DataFrame(rows)


def stay_variation(timeline: Timeline) -> pd.DataFrame:
    """The coefficient of variation of complete stays, for each condition and option that has enough of them."""
    stays = timeline.events.stays
    complete = ~stays["censored"].to_numpy()
    options, starts = len(timeline.events.options), timeline.conditions.starts
    cell = (timeline.stay_conditions * options + stays["location"].to_numpy())[complete]
    cells = stays["duration"][complete].groupby(cell).agg(["size", "mean", "std"])
    cells = cells[cells["size"] >= FEWEST_STAYS_FOR_CV]
    condition, location = np.divmod(cells.index.to_numpy(), options)
    subject = timeline.subject[timeline.events.session_index[starts[condition]]]
    return pd.DataFrame({"subject": subject, "location": location, "cv": ratio(cells["std"], cells["mean"])})


def survivor_curves(events: Events, points: int = 50) -> pd.DataFrame:
    """The share of stays that last longer than each `duration` (Kaplan-Meier), beside the best single exponential.

    Sessions are pooled, so a change of schedule bends the curve even if stays are exponential under each schedule.
    """
    _with_switches(events)
    curves = []
    for (subject, option), stays in events.stays.groupby(["subject", "option"], sort=False):
        stays = stays.sort_values(["duration", "censored"])
        duration, left = stays["duration"].to_numpy(), ~stays["censored"].to_numpy()
        surviving = np.append(1, np.cumprod(1 - left / np.arange(len(stays), 0, -1)))
        grid = np.linspace(0, np.quantile(duration, 0.99), points)
        curve = {
            "duration": grid,
            "surviving": surviving[np.searchsorted(duration, grid, side="right")],
            "exponential": np.exp(-grid * ratio(left.sum(), duration.sum())),
        }
        curves.append(pd.DataFrame({"subject": subject, "option": option, **curve}))
    return pd.concat(curves, ignore_index=True)


def adaptation(events: Events, before: float = 600, after: float = 1200, width: float = 60) -> pd.DataFrame:
    """Shares of time, responses and reward on the option that a change of schedule favours, by `time` from the change.

    That option is the one whose share of `rate_<option>` rises most, or else whose share of obtained reward does. In
    the second case a rise of under two standard errors is taken for no change. Bins are `width` seconds, named by
    their middle; none reaches past a neighbouring change. Each value is a mean over subjects.
    """
    timeline = _with_switches(events)
    conditions, (begin, end) = timeline.conditions, timeline.condition_edges
    session = events.session_index[conditions.starts]
    new = np.flatnonzero(~changes(session))
    require(len(new), "the table marks no change of schedule within a session (schedule_block or rate_<option>)")
    if timeline.schedule is not None:
        richness = pd.DataFrame(timeline.schedule).groupby(conditions.index).first().to_numpy()
        noise = np.full(len(new), 1e-9)
    else:
        richness = timeline.counts("reward", conditions.index)
        number = totals(conditions.index[timeline.rows_of("reward")[0]], None, len(begin))
        noise = np.sqrt(ratio(1, number[new]) + ratio(1, number[new - 1]))  # twice the largest standard error
    gain = shares_of(richness[new]) - shares_of(richness[new - 1])
    real = gain.max(axis=1) > noise
    require(real.any(), "no change of schedule favours one option")
    new, favoured = new[real], gain[real].argmax(axis=1)

    offsets = width * np.arange(-np.ceil(before / width), np.ceil(after / width) + 1)
    edges = np.clip(begin[new, None] + offsets, begin[new - 1, None], end[new, None])
    just_before = np.nextafter(edges, -np.inf)  # the event that dates a change belongs after it
    amounts = {
        "time_share": timeline.time_between(edges[:, :-1], edges[:, 1:]),
        "response_share": np.diff(timeline.counts_until("response", just_before), axis=1),
        "reward_share": np.diff(timeline.counts_until("reward", just_before), axis=1),
    }
    subject, tables = timeline.subject[session[new]], []
    for measure, values in amounts.items():
        own, whole = values[np.arange(len(new)), :, favoured], values.sum(axis=2)
        shares = ratio(*(pd.DataFrame(part).groupby(subject).sum() for part in (own, whole)))
        middles = np.repeat(offsets[:-1] + width / 2, len(shares))
        tables.append(pd.DataFrame({"measure": measure, "time": middles, "value": shares.T.ravel()}))
    return mean_over_subjects(pd.concat(tables), ["measure", "time"])


def cumulative_records(events: Events, points: int = 120) -> pd.DataFrame:
    """Responses, reward and seconds so far on each option, at `points` equal steps through each session."""
    timeline = Timeline(events)
    times = np.linspace(events.session_beginnings, events.session_ends, points + 1, axis=1)
    moments = times + timeline.offset[:, None]
    opening = moments[:, :1] - 0.5  # in the gap between sessions
    amounts = {
        f"{name}s": timeline.counts_until(name, moments) - timeline.counts_until(name, opening)
        for name in ("response", "reward")
    } | {"time": timeline.time_between(opening, moments)}
    table = events.sessions[["subject", "session"]].iloc[np.repeat(np.arange(len(times)), points + 1)]
    table = table.reset_index(drop=True).assign(time=times.ravel())
    for name, values in amounts.items():
        table = table.assign(**per_option(name, events.options, values.reshape(len(table), -1)))
    return table


def _with_switches(events: Events) -> Timeline:
    timeline = Timeline(events)
    require(not events.stays["censored"].all(), "there is no switch between options")
    return timeline

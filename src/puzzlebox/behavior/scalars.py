"""Behaviour as a short vector of numbers per subject: quick to compute, so real and simulated data can be compared."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from puzzlebox.arrays import Flags, Floats, Integers
from puzzlebox.behavior.common import NotApplicableError, changes, means, ratio, shares_of, totals
from puzzlebox.behavior.episodes import Choices, back, choices_of
from puzzlebox.behavior.event_summaries import session_times, stay_variation
from puzzlebox.behavior.experience import first_outcomes
from puzzlebox.behavior.history import after_transitions
from puzzlebox.behavior.learning import around_reversals
from puzzlebox.behavior.matching import MOST_OPTIONS, choice_counts, deviation
from puzzlebox.behavior.timeline import Timeline
from puzzlebox.data.events import Events
from puzzlebox.data.trials import Trials
from puzzlebox.errors import unknown_name

Named = Iterator[tuple[str, Floats]]

LAGS = (2, 3, 5, 10)
LONG_RUN = 5
MOST_STATES = 12

# Each {} stands for a number, an option or a state. The first pattern that fits a name gives its meaning.
MEANINGS = {
    "mean_reward": "the mean reward per free choice",
    "share_{}_in_{}": "the share of choices that go to {} in state {}",
    "share_{}": "the share of choices that go to {}",
    "early_share_{}": "the share of choices that go to {} in the first third of a session",
    "late_share_{}": "the share of choices that go to {} in the last third of a session",
    "preference": "the share of a session's choices that go to its most chosen option",
    "reward_gain": "how much more a choice earns in the last third of a session than in the first",
    "mean_steps": "the mean number of steps in an episode",
    "best_share": "the share of choices that go to the best option",
    "best_share_in_{}": "the share of choices that go to the best option in state {}",
    "early_best_share": "the share of choices that go to the best option in the first third of a session",
    "late_best_share": "the share of choices that go to the best option in the last third of a session",
    "mean_reward_in_{}": "the mean reward per free choice in state {}",
    "stay": "how often a choice is repeated",
    "win_stay": "how often a choice is repeated after a win",
    "lose_shift": "how often a choice is changed after a loss",
    "stay_after_switch": "how often a new choice is repeated, just after a switch",
    "stay_in_long_run": f"how often a choice is repeated after {LONG_RUN} or more of the same",
    "run_length": "the mean number of identical choices in a row",
    "choice_lag_{}": "how often a choice is the same as {} trials before",
    "reward_lag_{}": "how much more often a choice made {} trials before is made again if it won than if it lost",
    "deviation_from_matching": "the richer option's share of behaviour minus its share of reward (< 0: undermatching)",
    "before_reversal": "the share of the 5 choices before a reversal that go to the option about to be best",
    "after_reversal_{}_to_{}": "the share of choices {} to {} after a reversal that go to the newly best option",
    "first_outcome_gap": "how much more an option is chosen after a high first outcome, its true worth not held equal",
    "stay_{}_{}": "how often the first choice is repeated after a {} that followed a {} transition",
    "reward_by_transition": "how much more a win encourages repeating after a common transition than after a rare one",
    "reward_rate": "reward per minute",
    "response_rate": "responses per minute",
    "interval_cv": "the spread of the times between responses, relative to their mean",
    "switch_rate": "switches per minute",
    "time_share_{}": "the share of time spent on {}",
    "time_preference": "the share of a schedule condition's time spent on its most visited option",
    "early_richer_share": "the share of the first third of a schedule condition spent on its richer option",
    "late_richer_share": "the share of the last third of a schedule condition spent on its richer option",
    "cv_of_stays": "the spread of stay durations relative to their mean (1 for exponential stays)",
    "short_stays": "the share of stays shorter than a quarter of the mean (0.22 for exponential stays)",
    "long_stays": "the share of stays longer than three times the mean (0.05 for exponential stays)",
    "correlation_of_stays": "the correlation between the lengths of successive stays on the same option",
    "leaving_after_reward": "departures after a reward in the same stay, relative to those expected at a constant rate",
    "next_stay_after_reward": "how much longer the next stay on an option is after a rewarded one, in mean stays",
}


def statistics(data: Trials | Events) -> pd.DataFrame:
    """Named summaries of behaviour, one row per subject (the index) and one column each, in a fixed order.

    Only those that suit the design are included; one that a subject's data cannot give is NaN. `meaning` explains a
    name in words. To compare simulated data with real, take the columns of the real.
    """
    parts: list[Callable[[Any], Named]]
    if isinstance(data, Events):
        view: Timeline | Choices = Timeline(data)
        parts = [_rates, _allocation, _stays] if len(data.options) > 1 else [_rates, _responding]
    else:
        view = choices_of(data)
        parts = [_rewards, _preferences, _by_state, _repetition, _matching, _reversals, _first_outcome, _two_step]
        parts = parts if len(data.options) > 1 else [_rewards]
    columns: dict[str, Floats] = {}
    for part in parts:
        with suppress(NotApplicableError):
            columns.update(part(view))
    return pd.DataFrame(columns, index=view.subjects)


def meaning(name: str) -> str:
    """What a column of `statistics` measures, as a phrase that a report can print."""
    if name in MEANINGS:
        return MEANINGS[name]
    for pattern, phrase in MEANINGS.items():
        if match := re.fullmatch(pattern.replace("{}", "(.+?)"), name, re.DOTALL):
            return phrase.format(*match.groups())
    raise unknown_name("statistic", name, MEANINGS)


def _mean_reward(choices: Choices, among: Flags) -> Floats:
    paid = among & ~np.isnan(choices.reward)
    return ratio(choices.count(np.where(paid, choices.reward, 0)), choices.count(paid))


def _rewards(choices: Choices) -> Named:
    early, late = (choices.free & third for third in choices.thirds)
    yield "mean_reward", _mean_reward(choices, choices.free)
    yield "reward_gain", _mean_reward(choices, late) - _mean_reward(choices, early)


def _preferences(choices: Choices) -> Named:
    free = choices.free
    early, late = (free & third for third in choices.thirds)
    if choices.steps.max() > 2:
        yield "mean_steps", ratio(choices.count(choices.steps * free), choices.count(free))
    if len(choices.options) <= MOST_OPTIONS:
        chosen = {option: free & (choices.choice == index) for index, option in enumerate(choices.options)}
        for option, rows in chosen.items():
            yield f"share_{option}", choices.rate(rows, free)
        for option, rows in list(chosen.items())[len(chosen) == 2 :]:
            yield f"early_share_{option}", choices.rate(rows, early)
            yield f"late_share_{option}", choices.rate(rows, late)
        most = np.max([np.add.reduceat(rows, choices.history_starts, dtype=int) for rows in chosen.values()], axis=0)
        owner = choices.subject[choices.history_starts]
        yield "preference", ratio(totals(owner, most, len(choices.subjects)), choices.count(free))
    if choices.best is not None:
        for prefix, among in (("", free), ("early_", early), ("late_", late)):
            yield f"{prefix}best_share", choices.rate(choices.choice == choices.best, among & (choices.best >= 0))


def _by_state(choices: Choices) -> Named:
    for index in choices.first_states if 1 < len(choices.first_states) <= MOST_STATES else ():
        state, among = choices.states[index], choices.free & (choices.state == index)
        yield f"mean_reward_in_{state}", _mean_reward(choices, among)
        if choices.best is not None:
            yield f"best_share_in_{state}", choices.rate(choices.choice == choices.best, among & (choices.best >= 0))
        if len(choices.options) == 2:
            yield f"share_{choices.options[0]}_in_{state}", choices.rate(choices.choice == 0, among)


def _repetition(choices: Choices) -> Named:
    won, lost = choices.outcomes
    could, stayed = choices.repeats(1)
    yield "stay", choices.rate(stayed, could)
    yield "win_stay", choices.rate(stayed, could & back(won, 1))
    yield "lose_shift", choices.rate(~stayed, could & back(lost, 1))
    yield "stay_after_switch", choices.rate(stayed, could & back(could & ~stayed, 1))
    long_run = np.logical_and.reduce([back(stayed, lag) for lag in range(1, LONG_RUN)])
    yield "stay_in_long_run", choices.rate(stayed, could & long_run)
    continues = stayed & back(choices.free, 1)
    yield "run_length", ratio(choices.count(choices.free), choices.count(choices.free & ~continues))
    for lag in (lag for lag in LAGS if lag <= choices.depth.max()):
        could, same = choices.repeats(lag)
        yield f"choice_lag_{lag}", choices.rate(same, could)
        yield (
            f"reward_lag_{lag}",
            choices.rate(same, could & back(won, lag)) - choices.rate(same, could & back(lost, lag)),
        )


def _matching(choices: Choices) -> Named:
    if len(choices.options) == 2 and choices.second_state is None and not (choices.reward < 0).any():
        conditions = choices.conditions
        gaps = deviation(*choice_counts(choices, conditions.index))
        yield "deviation_from_matching", means(choices.subject[conditions.starts], gaps, len(choices.subjects))


def _reversals(choices: Choices) -> Named:
    if choices.best is None:
        return
    chosen, counted = around_reversals(choices, np.arange(-5, 20))
    windows = {
        "before_reversal": slice(5),
        "after_reversal_1_to_5": slice(5, 10),
        "after_reversal_6_to_20": slice(10, 25),
    }
    for name, window in windows.items() if counted.any() else ():
        yield name, ratio(chosen[:, window].sum(axis=1), counted[:, window].sum(axis=1))


def _first_outcome(choices: Choices) -> Named:
    if len(choices.history_starts) >= 2 * len(choices.subjects):
        starts = first_outcomes(choices)[0]
        subject, later, high = (starts[name].to_numpy() for name in ("subject", "later_share", "high"))
        after_high, after_low = (means(subject[kind], later[kind], len(choices.subjects)) for kind in (high, ~high))
        yield "first_outcome_gap", after_high - after_low


def _two_step(choices: Choices) -> Named:
    stayed, kinds = after_transitions(choices)
    rates = {
        f"stay_{outcome}_{transition}": choices.rate(stayed, among) for (outcome, transition), among in kinds.items()
    }
    yield from rates.items()
    win_common, win_rare, loss_common, loss_rare = rates.values()
    yield "reward_by_transition", (win_common - loss_common) - (win_rare - loss_rare)


def _per_minute(timeline: Timeline, session: Integers, amounts: ArrayLike | None) -> Floats:
    size, seconds = len(timeline.subjects), session_times(timeline.events).sum(axis=1)
    return ratio(60 * totals(timeline.subject[session], amounts, size), totals(timeline.subject, seconds, size))


def _rates(timeline: Timeline) -> Named:
    stays = timeline.events.stays
    yield "reward_rate", _per_minute(timeline, stays["session_index"], stays["reward"])
    if len(timeline.events.options) > 1:
        yield "switch_rate", _per_minute(timeline, stays["session_index"], ~stays["censored"])


def _responding(timeline: Timeline) -> Named:
    rows = timeline.rows_of("response")[0]
    session = timeline.events.session_index[rows]
    yield "response_rate", _per_minute(timeline, session, None)
    intervals = pd.Series(timeline.clock[rows]).diff().mask(changes(session)).groupby(timeline.subject[session])
    yield "interval_cv", (intervals.std() / intervals.mean()).reindex(range(len(timeline.subjects))).to_numpy()


def _allocation(timeline: Timeline) -> Named:
    events, conditions, (begin, end) = timeline.events, timeline.conditions, timeline.condition_edges
    owner, size = timeline.subject[events.session_index[conditions.starts]], len(timeline.subjects)
    time, rewards = timeline.time_between(begin, end), timeline.counts("reward", conditions.index)

    def share(part: Floats, whole: Floats) -> Floats:
        return ratio(totals(owner, part, size), totals(owner, whole.sum(axis=1), size))

    for option, column in zip(events.options, time.T, strict=True):
        yield f"time_share_{option}", share(column, time)
    yield "time_preference", share(time.max(axis=1), time)
    third, richer = (end - begin) / 3, shares_of(rewards == rewards.max(axis=1, keepdims=True))
    for name, window in (("early", (begin, begin + third)), ("late", (end - third, end))):
        spent = timeline.time_between(*window)
        yield f"{name}_richer_share", share((spent * richer).sum(axis=1), spent)
    if len(events.options) == 2 and (rewards >= 0).all():
        yield "deviation_from_matching", means(owner, deviation(time, rewards), size)


def _stays(timeline: Timeline) -> Named:
    stays, segments, size = timeline.events.stays, timeline.events.segments, len(timeline.subjects)
    yield "cv_of_stays", stay_variation(timeline).groupby("subject")["cv"].median().reindex(range(size)).to_numpy()

    # Stays are measured in units of the mean for their condition and option, so that preference does not count.
    subject, left = timeline.subject[stays["session_index"]], ~stays["censored"].to_numpy()
    cell = timeline.stay_conditions * len(timeline.events.options) + stays["location"].to_numpy()
    rate = ratio(totals(cell, left, 0), totals(cell, stays["duration"], 0))[cell]
    length = np.where(left, stays["duration"].to_numpy() * rate, np.nan)
    yield "short_stays", means(subject[left], (length[left] < 0.25).astype(float), size)
    yield "long_stays", means(subject[left], (length[left] > 3).astype(float), size)
    following = pd.Series(length).groupby(cell).shift(-1).to_numpy()
    variance = means(subject, (length - 1) ** 2, size)
    yield "correlation_of_stays", ratio(means(subject, (length - 1) * (following - 1), size), variance)
    paid = stays["reward"].to_numpy() > 0
    yield (
        "next_stay_after_reward",
        np.subtract(*(means(subject[kind], following[kind], size) for kind in (paid, ~paid))),
    )

    stay = segments["stay"].to_numpy()
    after = ~changes(stay)
    expected = totals(subject[stay[after]], np.nan_to_num(rate[stay] * segments["duration"].to_numpy())[after], size)
    departures = totals(subject[stay[after]], segments["destination"].to_numpy()[after] >= 0, size)
    yield "leaving_after_reward", ratio(departures, expected)

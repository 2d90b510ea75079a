"""The generalized matching law, the deviation from matching, and probability matching."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.behavior.common import cross_totals, means, per_option, ratio, require, shares_of, totals
from puzzlebox.behavior.counts import read_counts
from puzzlebox.behavior.episodes import Choices, choices_of
from puzzlebox.behavior.timeline import Timeline
from puzzlebox.data.events import Events
from puzzlebox.data.trials import Trials
from puzzlebox.errors import unknown_name

Measure = Literal["responses", "time"]
MOST_OPTIONS = 20


@dataclass(frozen=True, eq=False)
class Allocation:
    """Behaviour and reward by option, in each unit over which matching is measured."""

    keys: pd.DataFrame
    options: Sequence[str]
    unit: str
    measure: str
    behaviour: Floats
    rewards: Floats


def matching_law(
    data: Trials | Events | pd.DataFrame, *, measure: Measure | None = None, pooled: bool = False
) -> pd.DataFrame:
    """Fit ln(B2/B1) = bias + sensitivity ln(R2/R1) by least squares, for each subject or `pooled` over all.

    Each point is one schedule condition, or one row of a table of counts (`responses_<option>`, `rewards_<option>`).
    Points with a zero count have no logarithm: they are left out, and counted in `n_zero_count`. Intervals are 95%.
    More than two options share one sensitivity, and `bias` is that of the last over the first.
    """
    from scipy.special import stdtrit

    found = allocation(data, measure)
    subject, subjects = pd.factorize(np.full(len(found.keys), "all") if pooled else found.keys["subject"])
    size, options = len(subjects), len(found.options)
    usable = (found.behaviour > 0).all(axis=1) & (found.rewards > 0).all(axis=1)
    group = subject[usable]
    count = totals(group, None, size)

    def centred(counts: Floats) -> tuple[Floats, Floats]:
        """Logs without the means of their unit and of their option, and each subject's mean log ratio."""
        logs = np.log(counts[usable])
        logs -= logs.mean(axis=1, keepdims=True)
        option_means = np.column_stack([means(group, column, size) for column in logs.T])
        return logs - option_means[group], option_means[:, -1] - option_means[:, 0]

    (x, mean_x), (y, mean_y) = centred(found.rewards), centred(found.behaviour)
    xx, xy, yy = (totals(group, product.sum(axis=1), size).round(12) for product in (x * x, x * y, y * y))
    slope = ratio(xy, xx)
    bias = mean_y - slope * mean_x
    freedom = np.where(count > 1, (count - 1) * (options - 1) - 1, 0)
    variance = ratio(np.maximum(yy - slope * xy, 0), freedom)
    slope_margin = stdtrit(freedom, 0.975) * np.sqrt(ratio(variance, xx))
    bias_margin = stdtrit(freedom, 0.975) * np.sqrt(variance * (ratio(2, count) + ratio(mean_x**2, xx)))
    problems = {
        "fewer than two units without a zero count": count < 2,
        "the ratio of rewards never varies": xx == 0,
        "too few units for an interval": freedom < 1,
        "most units had a zero count": 2 * count < totals(subject, None, size),
    }
    return pd.DataFrame(
        {
            "subject": subjects,
            "sensitivity": slope,
            "sensitivity_lower": slope - slope_margin,
            "sensitivity_upper": slope + slope_margin,
            "bias": bias,
            "bias_lower": bias - bias_margin,
            "bias_upper": bias + bias_margin,
            "r_squared": ratio(slope * xy, yy),
            "ratio": f"{found.options[-1]}/{found.options[0]}",
            "measure": found.measure,
            "unit": found.unit,
            "n_units": count.astype(int),
            "n_zero_count": np.bincount(subject[~usable], minlength=size),
            "status": np.select(list(problems.values()), list(problems), "ok"),
        }
    )


def matching_units(data: Trials | Events | pd.DataFrame, *, measure: Measure | None = None) -> pd.DataFrame:
    """The points behind the matching law, with each unit's `deviation` from matching if there are two options."""
    found = allocation(data, measure)
    table = found.keys.assign(
        **per_option(found.measure, found.options, found.behaviour),
        **per_option("rewards", found.options, found.rewards),
        zero_count=(found.behaviour == 0).any(axis=1) | (found.rewards == 0).any(axis=1),
    )
    return table.assign(deviation=deviation(found.behaviour, found.rewards)) if len(found.options) == 2 else table


def deviation(behaviour: Floats, rewards: Floats) -> Floats:
    """Share of behaviour minus share of reward, for the option that paid more (the first, if they paid the same)."""
    earned = shares_of(rewards)[:, 0]
    return (shares_of(behaviour)[:, 0] - earned) * np.where(earned < 0.5, -1, 1)


def allocation(data: Trials | Events | pd.DataFrame, measure: Measure | None) -> Allocation:
    """Count behaviour and reward in each unit. Events with no responses are measured by time."""
    if measure not in (None, "responses", "time"):
        raise unknown_name("measure", str(measure), ["responses", "time"])
    if isinstance(data, pd.DataFrame):
        keys, options, measure, behaviour, rewards = read_counts(data, measure)
        found = Allocation(keys, options, "row of counts", measure, behaviour, rewards)
    elif isinstance(data, Events):
        timeline = Timeline(data)
        conditions = timeline.conditions
        measure = measure or ("responses" if data.is_event("response").any() else "time")
        begin, end = timeline.condition_edges
        behaviour = (
            timeline.time_between(begin, end) if measure == "time" else timeline.counts("response", conditions.index)
        )
        keys = _numbered(data.table[["subject", "session"]].iloc[conditions.starts].reset_index(drop=True))
        rewards = timeline.counts("reward", conditions.index)
        found = Allocation(keys, data.options, conditions.unit, measure, behaviour, rewards)
    else:
        choices = choices_of(data)
        require(measure != "time", "trials have no time spent on an option")
        require(choices.second_state is None, "matching is not defined for episodes of several steps")
        require(not (choices.reward < 0).any(), "shares of reward have no meaning when some rewards are negative")
        require(len(choices.options) <= MOST_OPTIONS, f"there are more than {MOST_OPTIONS} options")
        conditions = choices.conditions
        keys = _numbered(choices.labels(conditions.starts))
        found = Allocation(keys, choices.options, conditions.unit, "choices", *choice_counts(choices, conditions.index))
    require(len(found.options) > 1, "there is only one option")
    require((found.rewards >= 0).all(), "shares of reward have no meaning when some rewards are negative")
    return found


def choice_counts(choices: Choices, group: Integers) -> tuple[Floats, Floats]:
    """Free choices, and the reward that they earned, by group and option."""
    cell, shape = np.maximum(choices.choice, 0), (group.max() + 1, len(choices.options))
    earned = np.where(choices.free & ~np.isnan(choices.reward), choices.reward, 0)
    return cross_totals(group, cell, choices.free, shape), cross_totals(group, cell, earned, shape)


def _numbered(keys: pd.DataFrame) -> pd.DataFrame:
    return keys.assign(condition=keys.groupby(["subject", "session"], sort=False).cumcount() + 1)


def probability_matching(trials: Trials) -> pd.DataFrame:
    """For each session on fixed odds, the share of its last third that went to the better of two options.

    `matching_share` is what probability matching predicts, p_better / (p_better + p_worse); maximizing predicts 1.
    The odds come from `p_<option>`, or else from the outcomes seen in the session.
    """
    choices = choices_of(trials)
    require(len(choices.options) == 2 and choices.second_state is None, "it needs single choices between two options")
    require(len(pd.unique(choices.reward[~np.isnan(choices.reward)])) == 2, "it needs rewards that take two values")
    history, starts, size = choices.history, choices.history_starts, len(choices.history_starts)
    if choices.schedule is not None and np.nanmin(choices.schedule) >= 0 and np.nanmax(choices.schedule) <= 1:
        by_history = pd.DataFrame(choices.schedule).groupby(history)
        odds = by_history.min().to_numpy()
        fixed = (odds == by_history.max().to_numpy()).all(axis=1)
    else:
        seen = [seen_payoffs(choices, option) for option in range(2)]
        wins = [np.where(np.isnan(payoff), np.nan, payoff == np.nanmax(choices.reward)) for payoff in seen]
        odds = np.column_stack([means(history, win, size) for win in wins])
        # Dropping those who never tried an option would drop the maximizers, so it takes its odds from the others.
        odds = pd.DataFrame(odds).fillna(pd.DataFrame(odds).mean()).to_numpy()
        blocks = totals(history[choices.conditions.starts], None, size)
        fixed = (blocks == 1) | (choices.conditions.unit != "schedule_block")
    require(2 * fixed.sum() > size, "the odds change within most sessions")
    better = np.argmax(odds, axis=1)
    late = choices.free & choices.thirds[1]
    table = choices.labels(starts).assign(
        better_option=np.take(choices.options, better),
        p_better=odds.max(axis=1),
        p_worse=odds.min(axis=1),
        matching_share=shares_of(odds).max(axis=1),
        late_share=ratio(
            totals(history, late & (choices.choice == better[history]), size), totals(history, late, size)
        ),
        n_choices=np.bincount(history[late], minlength=size),
    )
    table = table[fixed & (table["p_better"] > table["p_worse"])].reset_index(drop=True)
    require(len(table), "neither option is better")
    return table


def seen_payoffs(choices: Choices, option: int) -> Floats:
    """What an option was seen to pay on each trial, chosen or not; NaN where it was not shown."""
    forgone = np.nan if choices.forgone is None else np.where(choices.choice >= 0, choices.forgone[:, option], np.nan)
    return np.where(choices.choice == option, choices.reward, forgone)

"""What each option would have paid, as far as a table of trials says so and its rewards bear it out."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats, Integers
from puzzlebox.behavior.conditions import programmed
from puzzlebox.data import Trials
from puzzlebox.data.cells import listed, parse_numbers
from puzzlebox.errors import PuzzleboxError
from puzzlebox.simulation.agreement import Past, disagreement, follows_choices
from puzzlebox.tasks.gambles import GAMBLE_COLUMNS

# How often a true schedule is rejected. One that the table states gets more benefit of the doubt than our own guess.
_STATED, _GUESSED = 1e-4, 0.01
_FEWEST_PER_CELL = 5
_TESTED = "no departure with the option, the history of choices and rewards, the time, the session or the subject"


class UnknownScheduleError(PuzzleboxError):
    """The data do not say what other choices would have earned."""


@dataclass(frozen=True)
class Payoffs:
    """`draw` gives rows x options. A baited option keeps the best payoff drawn for it until it is chosen."""

    draw: Callable[[np.random.Generator], Floats]
    sentence: str
    baited: tuple[int, ...] = ()


def payoffs_of(trials: Trials) -> Payoffs:
    """The first account of the rewards that the table offers and that passes its test. The trials have no misses."""
    if len(trials.options) == 1:
        return Payoffs(lambda _: np.nan_to_num(trials.reward)[:, None], "With no choice, the rewards are as recorded.")
    past = Past(trials)
    rejected: list[str] = []
    unseen = pd.Series(np.isnan(trials.reward)).groupby(trials.choice).agg(["mean", "size"]).query("size >= 20")
    if len(unseen) and np.ptp(unseen["mean"]) > 0.5:
        raise _unknown(["Whether there is feedback depends on the choice."])
    for account in (_gambles, _recorded, _probabilities, _means, _stationary):
        try:
            if payoffs := account(past):
                return replace(payoffs, sentence=" ".join([*rejected, payoffs.sentence]))
        except UnknownScheduleError as reason:
            rejected.append(str(reason))
    raise _unknown(rejected)


def _unknown(reasons: list[str]) -> UnknownScheduleError:
    return UnknownScheduleError(
        f"The schedule is unknown, so a model cannot be run freely in it. {' '.join(reasons)} Name the task with "
        "--task, or give the table columns p_<option>, mean_<option> or reward_<option>."
    )


def _reject_if(reason: str | bool, account: str) -> None:
    if reason:
        raise UnknownScheduleError(f"{account}: {reason}.")


def _complete(past: Past, values: Floats) -> bool:
    """Whether there is a number for everything that was on offer."""
    return bool((np.isfinite(values) | (False if past.trials.available is None else ~past.trials.available)).all())


def _stated(past: Past, values: Floats, account: str) -> Floats:
    _reject_if(not _complete(past, values) and "some cells are empty", account)
    _reject_if(follows_choices(past, values) and "they change with the subject's choices", account)
    return np.nan_to_num(values)


def _levels(values: Floats) -> Integers:
    return np.searchsorted(np.unique(np.quantile(values, np.linspace(0, 1, 9)[1:-1])), values)


def _lottery(chance: Floats, high: Floats, low: Floats) -> Callable[[np.random.Generator], Floats]:
    return lambda generator: np.where(generator.random(chance.shape) < chance, high, low)


def _gambles(past: Past) -> Payoffs | None:
    trials, account = past.trials, f"The columns {', '.join(GAMBLE_COLUMNS)} do not describe the rewards"
    if len(trials.options) != 2 or not all(name in trials.table for name in GAMBLE_COLUMNS):
        return None
    high, p_high, low, medium = numbers = [parse_numbers(trials.table[name])[0] for name in GAMBLE_COLUMNS]
    _reject_if(bool(np.isnan(numbers).any()) and "some cells are empty", account)
    safe = int(np.bincount(trials.choice, ~np.isclose(trials.reward, medium), 2).argmin())
    high, low = (np.where(np.arange(2) == safe, medium[:, None], amount[:, None]) for amount in (high, low))
    chance = np.where(high == low, 1.0, p_high[:, None])
    won, lost = (np.isclose(trials.reward, past.own(amount)) for amount in (high, low))
    seen, expected = ~np.isnan(trials.reward), past.own(chance)
    _reject_if(bool((~won & ~lost)[seen].mean() > 0.02) and "other amounts were paid", account)
    surprise, variance = np.where(seen, won - expected, np.nan), expected * (1 - expected)
    _reject_if(disagreement(past, surprise, variance, _STATED, the_probability=_levels(expected)), account)
    risky = seen & (trials.choice != safe)
    return Payoffs(
        _lottery(chance, high, low),
        f"Payoffs are drawn from each trial's gamble ({', '.join(GAMBLE_COLUMNS)}), with {trials.options[safe]} as the "
        f"sure option. The gamble paid its high amount on {won[risky].sum():,} choices, against "
        f"{expected[risky].sum():,.0f} expected, with {_TESTED}.",
    )


def _recorded(past: Past) -> Payoffs | None:
    trials = past.trials
    if trials.forgone is None:
        return None
    payoffs = np.where(past.chosen, trials.reward[:, None], trials.forgone)
    if not _complete(past, payoffs):
        return None
    payoffs = _stated(past, payoffs, "The payoffs in reward_<option> cannot be reused")
    return Payoffs(
        lambda _: payoffs,
        "Each option pays what reward_<option> says that it would have paid on that trial. Those payoffs were tested "
        "for a dependence on the subject's earlier choices, and showed none.",
    )


def _two_amounts(past: Past, account: str) -> tuple[Floats, Floats]:
    """Rows x options of what a win and a loss pay: the same throughout, or in each state, or for each option there."""
    trials, (size, count) = past.trials, past.chosen.shape
    state = np.broadcast_to(trials.state[:, None].astype(np.int64), (size, count))
    for key in (0 * state, state, state * count + np.arange(count)):
        amounts = pd.Series(trials.reward).groupby(past.own(key)).agg(["max", "min", "nunique"])
        if (amounts["nunique"] <= 2).all() and (amounts["nunique"] == 2).any():
            amounts = amounts[amounts["nunique"] == 2].reindex(range(key.max() + 1))
            high, low = amounts["max"].to_numpy()[key], amounts["min"].to_numpy()[key]
            if _complete(past, high):
                return np.nan_to_num(high), np.nan_to_num(low)
    raise UnknownScheduleError(f"{account}: the rewards are not one amount for a win and one for a loss.")


def _probabilities(past: Past) -> Payoffs | None:
    chance = programmed(past.trials.table, past.trials.options, ("p",))
    return None if chance is None else _by_chance(past, chance, "p_<option>")


def _by_chance(past: Past, chance: Floats, source: str) -> Payoffs:
    trials, account = past.trials, f"The columns {source} describe neither a bandit nor a baited schedule"
    chance = _stated(past, chance, account)
    _reject_if(bool(((chance < 0) | (chance > 1)).any()) and "they do not lie between 0 and 1", account)
    high, low = _two_amounts(past, account)
    seen, won, plain = ~np.isnan(trials.reward), trials.reward == past.own(high), past.own(chance)
    empty = np.cumsum(np.log1p(-np.minimum(np.vstack([0 * chance[0], chance]), 1 - 1e-12)), axis=0)
    held = np.round(-np.expm1(past.own(empty[1:]) - empty[past.left_since, trials.choice]), 9)

    def log_likelihood(expected: Floats) -> Floats:
        return np.log(np.maximum(np.where(won, expected, 1 - expected), 1e-3)) * seen

    # Options are taken to be alike, unless one of them clearly says otherwise.
    evidence = np.bincount(trials.choice, log_likelihood(held) - log_likelihood(plain), len(trials.options))
    baited = np.where(np.abs(evidence) > 5, evidence > 0, evidence.sum() > 0)
    expected = np.where(baited[trials.choice], held, plain)
    margin = (log_likelihood(expected) - log_likelihood(plain if baited.any() else held)).sum()
    surprise, level = np.where(seen, won - expected, np.nan), _levels(plain)
    _reject_if(disagreement(past, surprise, expected * (1 - expected), _STATED, the_probability=level), account)
    rates = pd.DataFrame({"stated": plain, "paid": won, "expected": expected})[seen]
    rates = rates.groupby("stated" if rates["stated"].nunique() <= 5 else rates["stated"] > np.median(plain))
    stated, paid, predicted = (
        ", ".join(f"{rate:.2f}" for rate in rates[name].mean()) for name in ("stated", "paid", "expected")
    )
    names = "every option" if baited.all() else listed(np.array(trials.options)[baited])
    world = f"A baited schedule: {names} keeps its reward until it is chosen" if baited.any() else "A plain bandit"
    return Payoffs(
        _lottery(chance, high, low),
        f"{world}, with the probabilities of {source} as they ran in each session. That explains the rewards better "
        f"than {'a plain bandit' if baited.any() else 'baiting'} does, by {margin:,.1f} in log-likelihood. "
        f"Choices at {stated} paid {paid} of the time, against {predicted} expected, with {_TESTED}.",
        tuple(np.flatnonzero(baited).tolist()),
    )


def _resampling(past: Past, values: Floats, account: str) -> tuple[Callable[[np.random.Generator], Floats], Floats]:
    """Draws from the values seen for the same state and option, and the variance of each row's own."""
    trials, seen = past.trials, ~np.isnan(values)
    cells = trials.state[:, None].astype(np.int64) * len(trials.options) + np.arange(len(trials.options))
    counts = np.bincount(past.cell[seen], minlength=cells.max() + 1)
    rare = "some option was hardly ever chosen in some state, so what it pays is unknown"
    _reject_if(not _complete(past, np.where(counts[cells] >= _FEWEST_PER_CELL, 0, np.nan)) and rare, account)
    pool = np.append(values[seen][np.argsort(past.cell[seen], kind="stable")], 0.0)
    first, count = (np.cumsum(counts) - counts)[cells], counts[cells]
    variance = pd.Series(values).groupby(past.cell).transform("var").to_numpy()
    negligible = (1e-9 * np.nanmax(np.abs(trials.reward))) ** 2
    return (
        lambda generator: pool[first + (generator.random(cells.shape) * count).astype(np.int64)],
        np.where(variance > negligible, variance, 0.0),
    )


def _departures(past: Past, expected: Floats) -> Floats:
    reward = past.trials.reward
    return np.where(np.isclose(reward, expected, rtol=1e-9, atol=0), 0.0, reward - expected)


def _means(past: Past) -> Payoffs | None:
    trials, account = past.trials, "The columns mean_<option> do not describe the rewards"
    table = trials.table.rename(columns=lambda name: re.sub(r"^mu_?", "mean_", str(name)))
    means = programmed(table.loc[:, ~table.columns.duplicated()], trials.options, ("mean",))
    if means is None:
        return None
    low, high = np.nanmin(trials.reward), np.nanmax(trials.reward)
    if low < high and np.isin(trials.reward[~np.isnan(trials.reward)], (low, high)).all():
        return _by_chance(past, (means - low) / (high - low), "mean_<option>")
    means = _stated(past, means, account)
    surprise = _departures(past, past.own(means))
    scatter, variance = _resampling(past, surprise, account)
    _reject_if(disagreement(past, surprise, variance, _STATED, the_mean=_levels(past.own(means))), account)
    return Payoffs(
        lambda generator: means + scatter(generator),
        "Each option pays its programmed mean on that trial, plus a deviation drawn from those observed for it. "
        f"Rewards differed from those means by {np.nanmean(surprise):.2g} on average, with {_TESTED}.",
    )


def _stationary(past: Past) -> Payoffs:
    trials, account = past.trials, "The rewards are not those of a schedule that stays the same"
    draw, variance = _resampling(past, trials.reward, "The schedule cannot be estimated from the rewards")
    surprise = _departures(past, pd.Series(trials.reward).groupby(past.cell).transform("mean").to_numpy())
    _reject_if(disagreement(past, surprise, variance, _GUESSED), account)
    return Payoffs(
        draw,
        "The schedule is estimated from the data and taken to stay the same: each payoff is drawn from those observed "
        f"for that option{' in that state' * (len(trials.states) > 1)}. A test of stationarity found {_TESTED}.",
    )

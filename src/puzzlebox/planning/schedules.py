"""What a policy earns on concurrent schedules, in closed form.

*Income* is reward from an option per second (or trial) of the whole session; *return* is per second (or trial) spent
on that option. Matching is equal returns. A baited option holds at most one reward. The formulae are our derivations,
except where a source is named.
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from puzzlebox.arrays import Floats
from puzzlebox.errors import PuzzleboxError


@dataclass(frozen=True)
class Alternation:
    """A regular cycle between two options: how long each stay lasts (seconds, or trials), and the total income."""

    stays: tuple[float, float]
    income: float


def exponential_incomes(
    baiting_rates: ArrayLike, leaving_rates: ArrayLike, travel_time: float = 0.0, changeover_delay: float = 0.0
) -> Floats:
    """Rewards per second from each of two variable-interval schedules, when stays are exponential.

    Travel takes `travel_time` each way. Nothing is delivered for `changeover_delay` after arriving; baiting goes on.
    """
    baiting, leaving = _pair("baiting_rates", baiting_rates), _pair("leaving_rates", leaving_rates, positive=True)
    _require_durations(travel_time, changeover_delay)
    cycle = np.sum(1 / leaving) + 2 * travel_time
    unbaited_while_away = np.exp(-2 * baiting * travel_time) * leaving[::-1] / (leaving[::-1] + baiting)
    outlasts_delay = np.exp(-leaving * changeover_delay)
    unbaited_in_delay = np.exp(-(leaving + baiting) * changeover_delay)
    leaves_early_unbaited = leaving * (1 - unbaited_in_delay) / (leaving + baiting)
    nothing_waiting = unbaited_while_away * unbaited_in_delay / (1 - unbaited_while_away * leaves_early_unbaited)
    return outlasts_delay * (baiting / leaving + 1 - nothing_waiting) / cycle


def matching_share(
    baiting_rates: ArrayLike, switch_rate: float, travel_time: float = 0.0, changeover_delay: float = 0.0
) -> float:
    """The share of time on the first option at which exponential stays give equal returns.

    `switch_rate` is the geometric mean of the two leaving rates. This is where a learner that moves towards the higher
    return comes to rest from indifference; it is 0 or 1 if the returns never meet.
    """
    from scipy.optimize import brentq
    from scipy.special import expit

    baiting = _pair("baiting_rates", baiting_rates, positive=True)

    def advantage(log_odds: float) -> float:
        leaving = switch_rate * np.exp([-log_odds / 2, log_odds / 2])
        returns = exponential_incomes(baiting, leaving, travel_time, changeover_delay) * leaving
        return float(returns[0] - returns[1])

    direction = np.sign(advantage(0.0))
    for far in direction * np.arange(0.25, 30, 0.25):
        if direction * advantage(far) <= 0:
            return float(expit(brentq(advantage, 0.0, far, xtol=1e-13))) if direction else 0.5
    return float(direction > 0)


def alternation_income(baiting_rates: ArrayLike, stays: ArrayLike, travel_time: float = 0.0) -> float:
    """Rewards per second from fixed stays on two variable-interval schedules. A stay of 0 collects and leaves."""
    baiting, lengths = _pair("baiting_rates", baiting_rates), _pair("stays", stays)
    _require_durations(travel_time)
    cycle = lengths.sum() + 2 * travel_time
    if cycle == 0:
        return float(baiting.sum())
    return float(np.sum(baiting * lengths - np.expm1(-baiting * (cycle - lengths))) / cycle)


def best_alternation(baiting_rates: ArrayLike, travel_time: float = 0.0) -> Alternation:
    """The fixed stays that earn most. If travel costs more than the lean option gives, the rich stay is infinite."""
    from scipy.optimize import brentq

    baiting = _pair("baiting_rates", baiting_rates, positive=True)
    _require_durations(travel_time)
    if travel_time == 0:
        return Alternation((0.0, 0.0), float(baiting.sum()))
    if 2 * travel_time * baiting.max() >= 2 - np.exp(-2 * travel_time * baiting.max()):
        return Alternation((np.inf, 0.0) if baiting[0] >= baiting[1] else (0.0, np.inf), float(baiting.max()))

    def stays_for(income: float) -> Floats:
        """Stay while a further second, here and in bait building up there, is worth more than this income."""
        other = baiting[::-1]
        return np.maximum(np.log(other / (income - baiting)) / other - 2 * travel_time, 0)

    def surplus(income: float) -> float:
        return alternation_income(baiting, stays_for(income), travel_time) - income

    least = baiting.max() * (1 + 1e-15)
    stays = stays_for(brentq(surplus, least, baiting.sum(), xtol=1e-16) if surplus(least) > 0 else least)
    return Alternation((float(stays[0]), float(stays[1])), alternation_income(baiting, stays, travel_time))


def trial_returns(probabilities: ArrayLike, share: float, baited: tuple[bool, bool] = (True, True)) -> Floats:
    """Reward per choice of each option, when the first is chosen with probability `share` on every trial.

    A baited option is armed with its probability before each trial and stays armed; any other simply pays with it.
    """
    chance = _chances(probabilities)
    if not 0 <= share <= 1:
        raise PuzzleboxError(f"share must be between 0 and 1, not {share!r}.")
    return chance / (1 - np.asarray(baited) * (1 - chance) * [1 - share, share])


def trial_income(probabilities: ArrayLike, share: float, baited: tuple[bool, bool] = (True, True)) -> float:
    """Reward per trial when the first option is chosen with probability `share` on every trial."""
    return float(trial_returns(probabilities, share, baited) @ [share, 1 - share])


def trial_matching_share(probabilities: ArrayLike, baited: tuple[bool, bool] = (True, True)) -> float:
    """The share of the first option at which returns are equal, where melioration ends; 0 or 1 if they never are."""
    return _equal_returns(_chances(probabilities), baited)


def trial_maximizing_share(probabilities: ArrayLike, baited: tuple[bool, bool] = (True, True)) -> float:
    """The share of the first option that earns most among policies that flip a coin on each trial."""
    # One more choice of a baited option adds its return squared, so the other must offer the root of its own.
    chance = _chances(probabilities)
    return _equal_returns(np.where(baited, chance, np.sqrt(chance)), baited)


def best_trial_alternation(probabilities: ArrayLike) -> Alternation:
    """The best policy of all on two baited options: some choices of the richer, then one of the leaner.

    That this form is best is due to Houston and McNamara (1981), whom we know second-hand.
    """
    chance = _chances(probabilities)
    rich, lean = chance.max(), chance.min()

    def income(run: int) -> float:
        return float(rich + (1 - (1 - lean) ** (run + 1) - rich**2) / (run + 1))

    if rich == 1:
        run: float = np.inf
    else:
        # Income rises with the run and then falls, so the peak can be bracketed by doubling and found by bisection.
        limit = 1
        while income(2 * limit) > income(limit):
            limit *= 2
        run = bisect_left(range(1, 2 * limit), True, key=lambda run: income(run + 1) <= income(run)) + 1
    best = 1.0 if rich == 1 else income(int(run))
    return Alternation((run, 1) if chance[0] >= chance[1] else (1, run), best)


def history_trap_income(share: float, peaks: ArrayLike = (0.9, 0.7), cost: float = 0.6) -> float:
    """Reward per trial in the history trap: each option pays its peak less `cost` times the first option's share.

    The first always returns more, so melioration ends at a share of 1, though by default a share of 0 earns most.
    """
    return trial_income(_pair("peaks", peaks) - cost * share, share, (False, False))


def _equal_returns(chance: Floats, baited: tuple[bool, bool]) -> float:
    # The reciprocal of a return is linear in the share, so the gap between them has a root in closed form.
    at_zero, at_one = (np.subtract(*(1 / trial_returns(chance, share, baited))) for share in (0, 1))
    if not any(baited) or at_zero == at_one:
        return float(1 + np.sign(chance[0] - chance[1])) / 2
    return float(np.clip(at_zero / (at_zero - at_one), 0, 1))


def _pair(name: str, values: ArrayLike, positive: bool = False) -> Floats:
    pair = np.asarray(values, dtype=float)
    if pair.shape != (2,) or not np.isfinite(pair).all() or pair.min() < 0 or (positive and pair.min() == 0):
        raise PuzzleboxError(f"{name} must be two numbers {'above' if positive else 'of at least'} 0, not {values!r}.")
    return pair


def _chances(probabilities: ArrayLike) -> Floats:
    chance = _pair("probabilities", probabilities, positive=True)
    if chance.max() > 1:
        raise PuzzleboxError(f"probabilities cannot exceed 1, as {probabilities!r} do.")
    return chance


def _require_durations(*seconds: float) -> None:
    if not all(0 <= duration < np.inf for duration in seconds):
        raise PuzzleboxError("A travel time or changeover delay must be 0 seconds or more.")

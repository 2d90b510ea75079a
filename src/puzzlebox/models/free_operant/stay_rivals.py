"""Rival accounts of when to leave: by incomes, by local returns, by values, or by timing the stay."""

from math import inf

import jax
import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Parameter, rate, safe_log, sensitivity
from puzzlebox.core.stays import Stay
from puzzlebox.models.free_operant.leaving_rates import Adapting, Switching, seconds

# Added to the length of a stay. Logs have stays of 0 s, where a log-logistic density is 0 or infinite.
_TICK = 0.01
# Time credited to each option at the overall return, so that an option long unvisited is taken to be average.
_PRIOR_SECONDS = 1.0


class IncomeTracking(Switching, learner="income-tracking"):
    """It matches its recent incomes directly, and switches faster when they are higher.

        income_i jumps by reward / time_constant, and decays with that time constant
        share_1 / share_2 = exp(bias) * (income_1 + background_income) / (income_2 + background_income)
        leaving rate_i = (2 * switch_rate + income_gain * total income) * (1 - share_i)

    Rates are set at each arrival and reward. At a given income their sum is conserved, where `transition-rate`
    conserves their product. Our formulation of the account of Gallistel, Mark, King and Latham (2001), with a filter
    in place of their detector of changes.
    """

    switch_rate = Switching.switch_rate.but(meaning="the mean of the leaving rates with no income, per second")
    time_constant = seconds("how many seconds income is remembered for", 120.0)
    background_income = Parameter(
        "the income per second that any option is credited with", 1e-6, inf, 0.02, limit=10.0, unit="reward"
    )
    income_gain = sensitivity("switches per second that each unit of income adds", 1.0)

    def start(self) -> None:
        super().start()
        self.incomes = jnp.zeros(self.n_options)

    def present_incomes(self, stay: Stay) -> Array:
        """Reward per second from each option, as the segment begins."""
        return self.incomes * jnp.exp(-stay.travel / self.time_constant)

    def shares(self, stay: Stay) -> Array:
        pulls = super().shares(stay) * (self.present_incomes(stay) + self.background_income)
        return pulls / pulls.sum()

    def leaving_rates(self, stay: Stay) -> Array:
        pace = 2 * self.switch_rate + self.income_gain * self.present_incomes(stay).sum()
        return pace * (self.shares(stay) * (1 - jnp.eye(self.n_options))).sum(axis=1)

    def destinations(self, stay: Stay) -> Array:
        return safe_log(self.shares(stay))

    def learn(self, stay: Stay) -> None:
        incomes = self.present_incomes(stay)
        self.note(income=incomes)
        remembered = incomes * jnp.exp(-stay.duration / self.time_constant)
        self.incomes = remembered + stay.location * stay.reward / self.time_constant


class Melioration(Adapting, learner="local-melioration"):
    """Its preference drifts towards the option whose recent return, the reward per second spent there, is higher.

        earned_i and spent_i are sums of reward and of time at option i that fade with time_constant
        return_i = (earned_i + overall return * 1 s) / (spent_i + 1 s)
        preference_i += learning_rate * (return_i - overall return) * the segment's faded seconds

    Leaving rates follow from the preferences as in `constant-rate`. Our formulation of Herrnstein's melioration.
    """

    learning_rate = sensitivity("log odds gained per second, for each unit of advantage in return", 0.03, limit=10.0)
    time_constant = seconds("how many seconds returns are remembered for", 30.0)

    def start(self) -> None:
        super().start()
        self.earned, self.spent = jnp.zeros(self.n_options), jnp.zeros(self.n_options)

    def learn(self, stay: Stay) -> None:
        overall = self.earned.sum() / (self.spent.sum() + _PRIOR_SECONDS)
        returns = (self.earned + overall * _PRIOR_SECONDS) / (self.spent + _PRIOR_SECONDS)
        self.note(local_return=returns)
        faded_seconds = -self.time_constant * jnp.expm1(-stay.duration / self.time_constant)
        self.learned += self.learning_rate * (returns - overall) * faded_seconds
        kept = jnp.exp(-(stay.travel + stay.duration) / self.time_constant)
        self.earned = kept * self.earned + stay.location * stay.reward
        self.spent = kept * self.spent + stay.location * faded_seconds


class StayLeave(Switching, learner="stay-leave"):
    """A value learner that is always choosing between staying, worth this option's value, and leaving, the other's.

        error = reward + exp(-duration / horizon) * V(where it is next) - V(here)
        V(here) += learning_rate * error, after each segment
        leaving rate_1 = switch_rate * exp((inverse_temperature * (V_2 - V_1) - bias) / 2)

    This is the limit of a softmax between the two actions as the time step shrinks, with the odds of leaving in
    proportion to the step. Our formulation.
    """

    learning_rate = rate("the share of a prediction error that is learned", 0.05)
    inverse_temperature = sensitivity("how strongly values determine leaving")
    horizon = seconds("the delay, in seconds, that discounts a reward by a factor of e", 5.0)

    def start(self) -> None:
        super().start()
        self.values = jnp.zeros(self.n_options)

    def preferences(self, stay: Stay) -> Array:
        return super().preferences(stay) + self.inverse_temperature * self.values

    def learn(self, stay: Stay) -> None:
        ahead = (jnp.where(stay.leaves, stay.destination, stay.location) * self.values).sum()
        error = stay.reward + jnp.exp(-stay.duration / self.horizon) * ahead - (stay.location * self.values).sum()
        self.note(value=self.values, prediction_error=error)
        self.values += self.learning_rate * error * stay.location


class TimeToLeave(Adapting, learner="time-to-leave"):
    """On arrival it chooses how long to stay, and on leaving it learns whether a longer or a shorter stay pays.

        P(stay > t) = 1 / (1 + (t / median_i) ** regularity), with median_1 = exp(preference gap / 2) / switch_rate
        advantage = the stay's reward - its duration * the session's reward per second so far
        preference_i += learning_rate * advantage * (1 - 2 * P(stay > its duration))

    The hazard depends on the time since arrival, and rewards during a stay do not change it. Stays are taken as 0.01 s
    longer than they are, so that one of 0 s has a density. Our formulation, by policy gradient.
    """

    switch_rate = Switching.switch_rate.but(meaning="one over the geometric mean of the median stays", typical=0.4)
    regularity = Parameter("how closely stays keep to their median", 0.1, inf, 2.0, spread=1.0, limit=30.0)
    learning_rate = sensitivity("how far an advantage moves the preference", 0.1, limit=10.0)

    def start(self) -> None:
        super().start()
        self.in_this_stay, self.earned, self.clock = jnp.zeros(()), jnp.zeros(()), jnp.zeros(())

    def _log_median(self, stay: Stay) -> Array:
        return -safe_log((stay.location * self.leaving_rates(stay)).sum())

    def _log_odds_gone(self, stay: Stay, seconds: Array | float) -> Array:
        return self.regularity * (jnp.log(stay.elapsed + seconds + _TICK) - self._log_median(stay))

    def log_hazard(self, stay: Stay, seconds: Array) -> Array:
        gone = jax.nn.log_sigmoid(self._log_odds_gone(stay, seconds))
        return gone + jnp.log(self.regularity / (stay.elapsed + seconds + _TICK))

    def integrated_hazard(self, stay: Stay, seconds: Array) -> Array:
        return jax.nn.softplus(self._log_odds_gone(stay, seconds)) - jax.nn.softplus(self._log_odds_gone(stay, 0.0))

    def time_to_leave(self, stay: Stay, integrated: Array) -> Array:
        total = integrated + jax.nn.softplus(self._log_odds_gone(stay, 0.0))
        log_odds = total + jnp.log(-jnp.expm1(-total))
        return jnp.maximum(jnp.exp(self._log_median(stay) + log_odds / self.regularity) - _TICK - stay.elapsed, 0.0)

    def learn(self, stay: Stay) -> None:
        self.note(median_stay=jnp.exp(self._log_median(stay)))
        self.in_this_stay += stay.reward
        self.earned += stay.reward
        self.clock += stay.travel + stay.duration
        advantage = self.in_this_stay - (stay.elapsed + stay.duration) * self.earned / (self.clock + _TICK)
        longer_than_usual = jnp.tanh(self._log_odds_gone(stay, stay.duration) / 2)
        self.learned += self.learning_rate * advantage * longer_than_usual * stay.location * stay.leaves
        self.in_this_stay = jnp.where(stay.leaves, 0.0, self.in_this_stay)

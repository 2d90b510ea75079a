"""Rival accounts of when to leave: by local returns, by values, or by timing the stay."""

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

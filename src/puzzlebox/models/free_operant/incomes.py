"""Learners in continuous time who estimate each option's income, and match it directly."""

from math import inf

import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.core import Parameter, safe_log, sensitivity
from puzzlebox.core.stays import Stay
from puzzlebox.models.free_operant.leaving_rates import Switching, seconds

# The rates that a detector holds possible, as multiples of their prior mean. They are evenly spaced in the logarithm,
# where sums over a smooth posterior converge fastest. The prior is exponential, and the first stands for all below it.
_LOG_MULTIPLES, _SPACING = np.linspace(-9.0, 2.8, 60, retstep=True)
_MULTIPLES = np.exp(_LOG_MULTIPLES)
_PRIOR = _SPACING * _MULTIPLES * np.exp(-_MULTIPLES)
_PRIOR[0] += 1 - _PRIOR.sum()


class IncomeTracking(Switching, learner="income-tracking"):
    """It matches its recent incomes directly, and switches faster when they are higher.

        income_i jumps by reward / time_constant, and decays with that time constant
        share_1 / share_2 = exp(bias) * (income_1 + background_income) / (income_2 + background_income)
        leaving rate_i = (2 * switch_rate + income_gain * total income) * (1 - share_i)

    Rates are set at each arrival and reward. At a given income their sum is conserved, where `transition-rate`
    conserves their product. Our formulation of the account of Gallistel, Mark, King and Latham (2001), with a filter
    in place of their detector of changes, for which see `change-detector`.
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


class ChangeDetector(IncomeTracking, learner="change-detector"):
    """It is `income-tracking` with the ideal estimate of incomes that stay the same for a while, and then jump.

        rewards from each option are Poisson in the session's time, at a rate that is exponential a priori
        each rate is drawn anew every `time_constant` seconds on average, as a segment begins
        income_i = reward_size * the posterior mean of option i's rate

    The posterior is kept on 60 rates, from 0.0001 to 16 times `expected_rate`, which sums over all times of the last
    change. Our formulation, after Gallistel, Mark, King and Latham (2001).
    """

    time_constant = seconds("the mean seconds between changes of an option's rate", 600.0)
    expected_rate = Parameter("the prior mean of an option's rewards per second", 1e-4, inf, 0.05, limit=10.0)
    reward_size = Parameter("the amount that counts as one reward", 1e-9, typical=1.0, unit="reward", fixed=True)

    def start(self) -> None:
        super().start()
        self.beliefs = jnp.tile(_PRIOR, (self.n_options, 1))

    def present_incomes(self, stay: Stay) -> Array:
        return self.reward_size * self.expected_rate * (self.beliefs * _MULTIPLES).sum(axis=1)

    def learn(self, stay: Stay) -> None:
        self.note(income=self.present_incomes(stay))
        waited, count = stay.travel + stay.duration, jnp.maximum(stay.reward, 0) / self.reward_size
        beliefs = _PRIOR + jnp.exp(-waited / self.time_constant) * (self.beliefs - _PRIOR)
        # Each factor is relative to its largest, so that a long wait or a large reward cannot make them all 0.
        beliefs *= jnp.exp(-self.expected_rate * waited * (_MULTIPLES - _MULTIPLES[0]))
        beliefs *= jnp.where(stay.location[:, None] > 0, jnp.exp(count * (_LOG_MULTIPLES - _LOG_MULTIPLES[-1])), 1.0)
        self.beliefs = beliefs / beliefs.sum(axis=1, keepdims=True)

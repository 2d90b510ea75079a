"""Learners whose memory is the probabilities of their choices."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Parameter, Trial, rate, safe_log
from puzzlebox.models.single_choice import SingleChoice
from puzzlebox.models.values import look_up


class RewardInaction(SingleChoice, learner="reward-inaction"):
    """A reward makes the choice more probable, and anything else changes nothing.

        P += learning_rate * (reward / full_reward, kept between 0 and 1) * (chosen - P)

    This is the linear reward-inaction scheme of learning automata. On average it follows the replicator equation.
    Where the outcomes are losses or nothing, `full_reward` is added to each, so that an avoided loss is a reward.
    """

    example_task = "baited"

    learning_rate = rate("how far a full reward moves the probabilities towards the choice", 0.05)
    full_reward = Parameter(
        "the reward that has the full effect: the highest",
        0.0,
        typical=lambda rewards: rewards.highest if rewards.highest > 0 else rewards.scale,
        unit="reward",
        fixed=True,
    )

    def start(self) -> None:
        super().start()
        self.shares = jnp.full((self.n_states, self.n_options), 1 / self.n_options)

    def preferences(self, trial: Trial) -> Array:
        return safe_log(look_up(self.shares, trial.state))

    def learn(self, trial: Trial) -> None:
        worth = jnp.clip(trial.reward / (self.full_reward + 1e-100) + trial.avoiding, 0.0, 1.0)
        step = self.learning_rate * worth * trial.state[:, None]
        self.shares = (1 - step) * self.shares + step * trial.choice

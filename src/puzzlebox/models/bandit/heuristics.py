"""Rules that learn nothing lasting."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Model, Trial, baseline, rate, safe_log
from puzzlebox.models.values import look_up


class Random(Model, learner="random"):
    """The baseline: every option on offer is equally likely."""


class WinStayLoseShift(Model, learner="win-stay-lose-shift"):
    """Repeats a choice that won and leaves one that lost, each with a probability.

    Shifts are spread evenly over the other options on offer. With no last choice on offer in this state, it chooses
    uniformly. A win is a reward above `win_threshold`; where the state has steps after it, the episode's last reward.
    """

    win_stay = rate("the probability of staying after a win", 0.7)
    lose_shift = rate("the probability of shifting after a loss", 0.5)
    win_threshold = baseline("a win is a reward above this, or an avoided loss")

    def start(self) -> None:
        super().start()
        self.last_choice = jnp.zeros((self.n_states, self.n_options))
        self.won = self.judged = self.visited = jnp.zeros(self.n_states)

    def preferences(self, trial: Trial) -> Array:
        last = look_up(self.last_choice * self.judged[:, None], trial.state) * trial.available
        stay = jnp.where(look_up(self.won, trial.state) > 0, self.win_stay, 1 - self.lose_shift)
        others = jnp.maximum(trial.available.sum() - 1, 1)
        return last.sum() * safe_log(jnp.where(last > 0, stay, (1 - stay) / others))

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        self.last_choice = jnp.where(trial.state[:, None] > 0, trial.choice, self.last_choice)
        self.visited = jnp.maximum(jnp.where(trial.first, 0.0, self.visited), trial.state)
        self.judged *= 1 - trial.state  # until feedback comes, the choice has neither won nor lost

    def learn(self, trial: Trial) -> None:
        self.won = jnp.where(self.visited > 0, trial.wins(trial.reward, self.win_threshold), self.won)
        self.judged = jnp.maximum(self.judged, self.visited)

"""Learners that weigh an outcome by what has gone before, or by its kind."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Parameter, Trial, baseline, rate, sensitivity
from puzzlebox.models.single_choice import SingleChoice, in_state, shown_payoffs
from puzzlebox.models.values import look_up


class ExperienceWeighted(SingleChoice, learner="ewa"):
    """Experience-weighted attraction: the more experience has built up, the less a new payoff counts.

        new N = experience_retention * N + 1;    A = (attraction_retention * N * A + payoff) / new N
        P = softmax(inverse_temperature * A)

    Only the chosen option's A and N change, as in hBayesDM's reversal model. With `all_options=True` every option's do,
    and the payoff of the others is `imagination` times what they showed, as in Camerer & Ho (1999), known second-hand.
    """

    all_options = False

    attraction_retention = rate("phi: the share of an attraction that is kept", 0.6)
    experience_retention = rate("rho: the share of experience that is kept", 0.6)
    imagination = rate(
        "delta: the weight of forgone payoffs", 0.5, applies=lambda m: m.all_options and m.layout.shows_forgone
    )
    inverse_temperature = sensitivity("how strongly attractions determine choice")
    initial_experience = Parameter("N at the start of a session", 0.0, typical=0.0, fixed=True)
    initial_value = baseline("every attraction at the start of a session")

    def start(self) -> None:
        super().start()
        self.attractions = jnp.full((self.n_states, self.n_options), self.initial_value)
        self.experience = jnp.full((self.n_states, self.n_options), self.initial_experience)

    def preferences(self, trial: Trial) -> Array:
        self.note(value=(attractions := look_up(self.attractions, trial.state)))
        return self.inverse_temperature * attractions

    def learn(self, trial: Trial) -> None:
        attractions, experience = (look_up(each, trial.state) for each in (self.attractions, self.experience))
        self.note(prediction_error=trial.reward - (trial.choice * attractions).sum())
        payoffs, shown = shown_payoffs(trial)
        gained = (payoffs - self.initial_value) * shown * jnp.where(trial.choice > 0, 1.0, self.imagination)
        kept = self.attraction_retention * experience * (attractions - self.initial_value)
        grown, changes = self.experience_retention * experience + 1, self.all_options | (trial.choice > 0)
        attractions = jnp.where(changes, self.initial_value + (kept + gained) / grown, attractions)
        self.attractions = in_state(trial, attractions, self.attractions)
        self.experience = in_state(trial, jnp.where(changes, grown, experience), self.experience)


class GainsAndLosses(SingleChoice, learner="gains-and-losses"):
    """Separate values for the columns `gain` and `loss`, where one trial can bring both.

        G(choice) += learning_rate * (gain - G);    L(choice) += learning_rate_loss * (|loss| - L)
        P = softmax(gain_sensitivity * G - loss_sensitivity * L)

    Unchosen values shrink towards 0 at their own learning rates, or with `own_decay=True` at `forgetting_rate`.
    `one_rate=True` gives losses the rate of gains. These are hBayesDM's four-armed bandit models.
    """

    example_task = "iowa-gambling"
    columns = ("gain", "loss")
    one_rate = False
    own_decay = False

    learning_rate = rate("the learning rate for gains")
    learning_rate_loss = rate("the learning rate for losses", applies=lambda model: not model.one_rate)
    gain_sensitivity = sensitivity("how strongly expected gains attract", 3.0)
    loss_sensitivity = sensitivity("how strongly expected losses repel", 1.0)
    forgetting_rate = rate("the share of an unchosen value that is lost on a trial", 0.2, applies=lambda m: m.own_decay)

    def start(self) -> None:
        super().start()
        self.gains = self.losses = jnp.zeros((self.n_states, self.n_options))

    def preferences(self, trial: Trial) -> Array:
        gains, losses = look_up(self.gains, trial.state), look_up(self.losses, trial.state)
        self.note(value=gains - losses, expected_gain=gains, expected_loss=losses)
        return self.gain_sensitivity * gains - self.loss_sensitivity * losses

    def learn(self, trial: Trial) -> None:
        self.note(prediction_error=trial.reward - (trial.taken * (self.gains - self.losses)).sum())
        self.gains = self._learned(trial, self.gains, "gain", self.learning_rate)
        self.losses = self._learned(
            trial, self.losses, "loss", self.learning_rate if self.one_rate else self.learning_rate_loss
        )

    def _learned(self, trial: Trial, table: Array, column: str, learning_rate: Array) -> Array:
        size = jnp.where(jnp.isnan(trial.columns[column]), 0.0, jnp.abs(trial.columns[column]))
        rates = jnp.where(trial.choice > 0, learning_rate, self.forgetting_rate if self.own_decay else learning_rate)
        return table + trial.state[:, None] * rates * (trial.choice * size - table)

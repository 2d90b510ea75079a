"""The usual models of the Iowa gambling task. Both learn from the net payoff."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Parameter, Trial, pull, rate
from puzzlebox.models.parts.outcomes import Utility, reference
from puzzlebox.models.single_choice import SingleChoice, in_state
from puzzlebox.models.values import ValueLearner, look_up


class PvlDelta(Utility, ValueLearner, learner="pvl-delta"):
    """Prospect valence learning with the delta rule (Ahn et al. 2008), which is `q-learning+utility`.

        Q(choice) += learning_rate * (utility - Q(choice));    P = softmax(inverse_temperature * Q)

    Papers often divide payoffs by 100 and report a consistency c. With `reference_reward` fixed at 100,
    3^c - 1 = 100 * inverse_temperature.
    """


class OutcomeRepresentation(SingleChoice, learner="orl"):
    """Outcome-representation learning (Haines et al. 2018): payoff, frequency of winning and perseverance add up.

        rate, other = learning_rate, learning_rate_loss;    the reverse after a loss
        V(choice) += rate * (reward / reference_reward - V(choice))
        F(choice) += rate * (sign(reward) - F(choice));    F(unchosen) += other * (-sign(reward) / (options - 1) - F)
        S(choice) = 1;    then all S /= 3^perseverance_decay
        P = softmax(V + frequency_weight * F + perseverance_weight * S)

    The equations are those of hBayesDM, whose scale is matched by fixing `reference_reward` at 100.
    """

    example_task = "iowa-gambling"

    learning_rate = rate("the learning rate after a gain", 0.2)
    learning_rate_loss = rate("the learning rate after a loss", 0.1)
    perseverance_decay = Parameter("how fast perseverance fades", 0.0, 5.0, 0.5)
    frequency_weight = pull("the pull towards an option that always wins")
    perseverance_weight = pull("the pull towards recent choices", limit=100.0)
    reference_reward = reference("the expected payoff that adds 1 to the log odds")

    def start(self) -> None:
        super().start()
        self.values = self.frequencies = self.perseverance = jnp.zeros((self.n_states, self.n_options))

    def preferences(self, trial: Trial) -> Array:
        values, frequencies, perseverance = (
            look_up(table, trial.state) for table in (self.values, self.frequencies, self.perseverance)
        )
        self.note(value=values, frequency=frequencies)
        pulls = self.frequency_weight * frequencies + self.perseverance_weight * perseverance
        return values / (self.reference_reward + 1e-100) + pulls

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        renewed = jnp.where(trial.choice > 0, 1.0, self.perseverance)
        self.perseverance = in_state(trial, renewed / 3**self.perseverance_decay, self.perseverance)

    def learn(self, trial: Trial) -> None:
        own = jnp.where(trial.reward >= 0, self.learning_rate, self.learning_rate_loss)
        other = jnp.where(trial.reward >= 0, self.learning_rate_loss, self.learning_rate)
        error = trial.reward - (trial.taken * self.values).sum()
        self.note(prediction_error=error)
        self.values += own * error * trial.taken
        target = jnp.sign(trial.reward) * jnp.where(trial.choice > 0, 1.0, -1 / max(self.n_options - 1, 1))
        self.frequencies += trial.state[:, None] * jnp.where(trial.choice > 0, own, other) * (target - self.frequencies)

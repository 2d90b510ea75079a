"""Circuits that hold no values: reward changes their synapses according to their own noisy activity."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Parameter, Trial, rate, safe_log, sensitivity
from puzzlebox.core.model import IMPOSSIBLE
from puzzlebox.models.sequential.policies import Reinforce
from puzzlebox.models.single_choice import SingleChoice
from puzzlebox.models.values import look_up


class Circuit(SingleChoice):
    """The option with the highest preference wins. Choices vary only because the activity behind them does."""

    has_likelihood = False

    def policy(self, trial: Trial) -> Array:
        winner = jnp.where(trial.available, self.preferences(trial), -jnp.inf).argmax()
        return jnp.where(jnp.arange(self.n_options) == winner, 0.0, IMPOSSIBLE)


class BaselineCircuit(Circuit):
    """A circuit that keeps a running mean of its rewards."""

    baseline_rate = rate("how fast the mean reward is tracked", 0.01)
    initial_baseline = Reinforce.initial_baseline

    def start(self) -> None:
        super().start()
        self.baseline = self.initial_baseline

    def learn(self, trial: Trial) -> None:
        self.baseline += self.baseline_rate * (trial.reward - self.baseline)


class Covariance(BaselineCircuit, learner="covariance"):
    """A winner-take-all circuit whose synapses follow the covariance of reward and activity. It ends up matching.

        N = 1 + variability * normal noise, for each option;    the largest W * N is chosen
        W += plasticity * ((reward - u * mean reward) * (N - v) - decay * W^stiffness)

    Here u is `reward_subtraction` and v is `activity_subtraction`. The three covariance rules of Loewenstein and Seung
    (2006) have (u, v) = (1, 0), (0, 1) and (1, 1). With neither at 1 the rule is mistuned by (1 - u)(1 - v), needs
    some `decay` to stay bounded, and undermatches (Loewenstein 2008). The part `bias` multiplies an option's W * N by
    exp(bias), and `covariance(exponential=True)` makes N exponential. The equations are our formulation of theirs.
    """

    example_task = "baited"
    exponential = False

    plasticity = sensitivity("how far a unit of reward times activity moves a weight", 0.05)
    reward_subtraction = rate("the share of the mean reward that is subtracted", 1.0)
    activity_subtraction = rate("the share of the mean activity that is subtracted", 1.0)
    variability = Parameter(
        "the standard deviation of activity", 1e-6, typical=0.1, applies=lambda model: not model.exponential
    )
    decay = Parameter("how strongly weights shrink", 0.0, typical=0.0, unit="reward")
    stiffness = Parameter("how steeply the decay grows with the weight", 0.0, 10.0, 1.0)
    initial_weight = Parameter("every weight at the start of a session", 1e-6, typical=1.0)

    def start(self) -> None:
        super().start()
        self.weights = jnp.full((self.n_states, self.n_options), self.initial_weight)

    def preferences(self, trial: Trial) -> Array:
        if self.exponential:
            self.activity = self.noise.exponential(self.n_options)
        else:
            self.activity = 1 + self.variability * self.noise.normal(self.n_options)
        weights = look_up(self.weights, trial.state)
        self.note(weight=weights, activity=self.activity)
        return safe_log(weights * jnp.maximum(self.activity, 0.0))

    def learn(self, trial: Trial) -> None:
        reward = trial.reward - self.reward_subtraction * self.baseline
        change = reward * (self.activity - self.activity_subtraction) - self.decay * self.weights**self.stiffness
        self.weights = jnp.maximum(self.weights + self.plasticity * trial.state[:, None] * change, 1e-9)
        super().learn(trial)

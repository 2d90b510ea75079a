"""A learner with no theory in it, to show how much of behaviour can be predicted at all."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.core import Model, Parameter, Trial
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.parts.outcomes import reference
from puzzlebox.models.values import look_up

MOST_WEIGHTS = 50_000


def _weights(meaning: str, count: Callable[["RecurrentNetwork"], int], spread: float) -> Parameter:
    return Parameter(meaning, typical=0.0, spread=spread, labels=lambda model: list(map(str, range(count(model)))))


class RecurrentNetwork(Model, learner="recurrent-network"):
    """A small gated recurrent network (after Cho et al. 2014), as a ceiling for `compare` on held-out data.

        x = what was chosen in which state, that times asinh(reward / reference_reward), and any forgone payoffs
        update, reset = logistic(W x + U h + b);    h += update * (tanh(W' x + reset * U' h + b') - h)
        P = softmax(V(state) h + c(state))

    One network is trained on all subjects together, and x also holds a few traits that are learned for each.
    """

    held_out_only = True
    personal = ("trait",)
    units, traits = 16, 4

    input_weight = _weights("from the trial to the gates", lambda model: 3 * model.units * model.n_inputs, 0.4)
    recurrent_weight = _weights("from the memory to the gates", lambda model: 3 * model.units**2, 0.1)
    output_weight = _weights(
        "to the log odds", lambda model: model.n_states * model.n_options * (model.units + 1), 0.05
    )
    trait = _weights("an input that tells the network whose session this is", lambda model: model.traits, 0.02)
    reference_reward = reference("the reward that counts as an input of about 1")

    @property
    def n_inputs(self) -> int:
        """The length of x, with a constant for the biases."""
        return (4 if self.layout.shows_forgone else 2) * self.n_states * self.n_options + 2 + self.traits

    def check(self) -> None:
        super().check()
        if not 0 < 3 * self.units * (self.n_inputs + abs(self.units)) <= MOST_WEIGHTS:
            raise PuzzleboxError(
                f"recurrent-network takes 1 to {MOST_WEIGHTS:,} weights. Change `units`, or use fewer states."
            )

    def start(self) -> None:
        super().start()
        self.hidden = jnp.zeros(self.units)

    def preferences(self, trial: Trial) -> Array:
        weights = self.output_weight.reshape(self.n_states, self.n_options, -1)
        return look_up(weights[..., 1:] @ self.hidden + weights[..., 0], trial.state)

    def absorb(self, trial: Trial, feedback: Array | bool = True) -> None:
        super().absorb(trial, feedback)
        scale = self.reference_reward + 1e-100
        features = [trial.choice, trial.choice * feedback * jnp.arcsinh(trial.reward / scale)]
        if self.layout.shows_forgone:
            features += [trial.seen, jnp.arcsinh(trial.forgone / scale)]
        in_state = (trial.state[:, None] * jnp.concatenate(features)).ravel()
        inputs = jnp.concatenate([in_state, jnp.array([1.0, 1.0 - feedback]), self.trait])
        given = jnp.split(self.input_weight.reshape(3 * self.units, -1) @ inputs, 3)
        recalled = jnp.split(self.recurrent_weight.reshape(3 * self.units, -1) @ self.hidden, 3)
        # The units start with timescales from one trial to about a hundred, which training would be slow to find.
        update = jax.nn.sigmoid(given[0] + recalled[0] + np.linspace(-4.5, 2.0, self.units))
        reset = jax.nn.sigmoid(given[1] + recalled[1])
        self.hidden += update * (2 * jax.nn.sigmoid(2 * (given[2] + reset * recalled[2])) - 1 - self.hidden)

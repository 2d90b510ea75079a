"""Learners in continuous time whose preference for the options sets how fast they leave each."""

from math import inf
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Mechanism, Parameter, pull
from puzzlebox.core.mechanism import LEARNING, Embodied
from puzzlebox.core.stays import Stay, StayModel

# Log odds beyond this are certainty, and their exponential must stay finite.
_WIDEST_GAP = 200.0


def seconds(meaning: str, typical: float) -> Parameter:
    """A time constant. It cannot be 0, and the search goes as far as a day."""
    return Parameter(meaning, 0.1, inf, typical, limit=86_400.0)


class Switching(StayModel):
    """It goes from option i to j at the rate `switch_rate * exp((x_j - x_i) / 2)`, where x are its preferences.

    Its shares of time are then the softmax of x.
    """

    switch_rate = Parameter("the geometric mean of the leaving rates, per second", 0.0, inf, 0.3)
    bias = pull("the log odds of being at the first option and not the second, before any learning")
    further_bias = pull(
        "with three options or more, the same for each further one", labels=lambda model: model.layout.options[2:]
    )
    embodies: ClassVar[Embodied] = tuple(
        Mechanism("side-bias", name, "a fixed preference between the options", size=f"abs({name})", confound=True)
        for name in ("bias", "further_bias")
    )

    def preferences(self, stay: Stay) -> Array:
        """The log odds of being at each option, up to a constant."""
        pulls = [self.bias, jnp.zeros(()), *(self.further_bias[index] for index in range(self.n_options - 2))]
        return jnp.stack(pulls[: self.n_options])

    def shares(self, stay: Stay) -> Array:
        """The shares of time that its present preferences would give."""
        return jax.nn.softmax(self.preferences(stay))

    def leaving_rates(self, stay: Stay) -> Array:
        preferences = self.preferences(stay)
        gaps = jnp.clip(preferences - preferences[:, None], -_WIDEST_GAP, _WIDEST_GAP)
        if self.n_options == 2:  # one exponential in place of four
            odds = jnp.exp(gaps[0, 1] / 2)
            return self.switch_rate * jnp.stack([odds, 1 / odds])
        return self.switch_rate * (jnp.exp(gaps / 2) * (1 - jnp.eye(self.n_options))).sum(axis=1)

    def destinations(self, stay: Stay) -> Array:
        return self.preferences(stay) / 2


class ConstantRate(Switching, learner="constant-rate"):
    """It leaves each option at a fixed rate, so stays are exponential and rewards change nothing.

        leaving rate of the first option = switch_rate * exp(-bias / 2)
        leaving rate of the second option = switch_rate * exp(bias / 2)

    The baseline for the other models of free-operant choice.
    """


class Adapting(Switching):
    """A switcher that adds what it has `learned` to its biases."""

    def start(self) -> None:
        super().start()
        self.learned = jnp.zeros(self.n_options)

    def preferences(self, stay: Stay) -> Array:
        return super().preferences(stay) + self.learned


class TransitionRate(Adapting, learner="transition-rate"):
    """Each reward slows the leaving of the option that paid it and speeds the other's, so their product is conserved.

        share_i = the other option's leaving rate / the sum of both
        leaving rate_i *= exp(-learning_rate * reward * (at_i - share_i))

    It starts as `constant-rate` and comes to rest at matching. Our formulation of the model of Neiman and Loewenstein
    (2013).
    """

    learning_rate = Parameter(
        "how far a reward moves the log leaving rates", 0.0, inf, 0.1, limit=10.0, unit="1/reward"
    )
    embodies = Mechanism(LEARNING, "learning_rate")

    def learn(self, stay: Stay) -> None:
        shares = self.shares(stay)
        self.note(share=shares)
        self.learned += self.learning_rate * stay.reward * (stay.location - shares)

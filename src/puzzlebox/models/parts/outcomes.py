"""Parts that change what an outcome counts for."""

from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.core import Mechanism, Parameter, Trial, rate
from puzzlebox.core.mechanism import LEARNING, Embodied
from puzzlebox.data import Events, Trials
from puzzlebox.models.parts.updating import Counterfactual
from puzzlebox.models.values import ErrorDriven, ValueLearner


def reference(meaning: str) -> Parameter:
    """A size of reward, fixed unless freed at the mean absolute non-zero reward."""
    return Parameter(meaning, low=0.0, typical=1.0, unit="reward", fixed=True)


class FirstImpression(ValueLearner, part="first-impression"):
    """An option's first outcome replaces its value, as proposed by Shteingart, Neiman & Loewenstein (2013).

        first outcome:  Q(state, choice) = reward;    later ones:  as the learner has it

    With `counterfactual`, a forgone payoff can be the first outcome. An `impression_weight` below 1 goes only part of
    the way from the learner's own update to that. The exact form is ours.
    """

    order = 2
    example_task = "decisions-from-experience"

    impression_weight = rate("how far the first outcome replaces the value", 1.0, fixed=True)
    embodies = Mechanism(
        "first-impression", "impression_weight", "extra weight on each option's first outcome", within=LEARNING
    )

    def start(self) -> None:
        super().start()
        self.untried = jnp.ones((self.n_states, self.n_options))

    def correct(self, taken: Array, error: Array) -> None:
        replaced = self.values + error
        super().correct(taken, error)
        self._impress(taken, replaced)

    def learn(self, trial: Trial) -> None:
        super().learn(trial)
        if isinstance(self, Counterfactual):
            self._impress(trial.state[:, None] * trial.seen, trial.forgone)

    def _impress(self, shown: Array, outcomes: Array) -> None:
        impressed = self.impression_weight * outcomes + (1 - self.impression_weight) * self.values
        self.values = jnp.where(shown * self.untried > 0, impressed, self.values)
        self.untried *= 1 - shown


class Utility(ErrorDriven, part="utility"):
    """It learns from the utility of each payoff: a power function, in which losses may loom larger than gains.

        utility = reference_reward * (|reward| / reference_reward) ** curvature,    times -loss_aversion for a loss

    This is the value function of prospect theory. Rewards of only one size cannot identify `curvature`, nor can
    rewards of one sign identify `loss_aversion`.
    """

    example_task = "iowa-gambling"

    curvature = Parameter("the power of the utility function: below 1, large payoffs count for less", 0.0, 2.0, 0.8)
    loss_aversion = Parameter("how many times more a loss counts than a gain", 0.0, typical=1.0, spread=1.0, limit=10.0)
    reference_reward = reference("the gain that equals its own utility")
    embodies: ClassVar[Embodied] = (
        Mechanism("curvature", "curvature", "a bend in the worth of payoffs", absent=1.0, within=LEARNING),
        Mechanism(
            "loss-aversion",
            "loss_aversion",
            "unequal weight on losses and gains",
            absent=1.0,
            within=LEARNING,
            needs=lambda rewards: rewards.lowest < 0 < rewards.highest,
        ),
    )

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        if not isinstance(data, Trials):
            return False
        sizes = np.unique(data.reward[data.teaches & ~np.isnan(data.reward)])
        # Far from 0, a bend would only move all the payoffs together.
        return len(sizes) > 2 and np.abs(sizes).min() < np.ptp(sizes)

    def utility(self, payoff: Array) -> Array:
        """What payoffs are worth to it."""
        unit = self.reference_reward + 1e-100
        size = unit * jnp.exp(self.curvature * jnp.log(jnp.where(payoff == 0, 1.0, jnp.abs(payoff) / unit)))
        return jnp.sign(payoff) * jnp.where(payoff < 0, self.loss_aversion, 1.0) * size

    def absorb(self, trial: Trial, feedback: Array | bool = True) -> None:
        forgone = self.utility(trial.forgone) if self.layout.shows_forgone else trial.forgone
        super().absorb(trial._replace(reward=self.utility(trial.reward), forgone=forgone), feedback)

"""Parts that judge an outcome against the others of its state."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Parameter, Trial, rate
from puzzlebox.core.rewards import at_several_levels
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.single_choice import shown_payoffs
from puzzlebox.models.values import ValueLearner, look_up


class InContext(ValueLearner):
    """It learns from payoffs that are measured from their state's origin, and in its unit."""

    _of_parts = True
    order = -1.0

    def check(self) -> None:
        super().check()
        if self.layout.multistep:
            raise PuzzleboxError(f"{self.name} judges outcomes by their context, which needs trials of one step.")

    def measured(self, trial: Trial, origin: Array, unit: Array | float = 1.0) -> Trial:
        """The trial with such payoffs, in which the origin becomes `initial_value`."""
        reward, forgone = (self.initial_value + (each - origin) / unit for each in (trial.reward, trial.forgone))
        return trial._replace(reward=reward, forgone=forgone * trial.seen)


class Centring(InContext, part="centring"):
    """Each outcome counts relative to the mean of its state's outcomes so far, itself included.

        reward = reward - mean outcome in this state + initial_value

    It suits blocks or states that pay at very different levels, where no one starting value is neutral in all.
    """

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return isinstance(data, Trials) and at_several_levels(data)

    def start(self) -> None:
        super().start()
        self.outcomes_seen, self.mean_outcome = jnp.zeros(self.n_states), jnp.zeros(self.n_states)

    def absorb(self, trial: Trial, feedback: Array | bool = True) -> None:
        self.outcomes_seen += trial.state * feedback
        self.mean_outcome += (
            trial.state * feedback * (trial.reward - self.mean_outcome) / jnp.maximum(self.outcomes_seen, 1)
        )
        super().absorb(self.measured(trial, trial.state @ self.mean_outcome), feedback)


def _has_contexts(data: Trials | Events) -> bool:
    return isinstance(data, Trials) and (len(data.states) > 1 or at_several_levels(data))


class Context(InContext, part="context"):
    """Each state learns its mean outcome, which is subtracted from payoffs, so that avoiding a loss is a gain.

        reward = reward - V(state) + initial_value
        then V(state) += context_rate * (the mean of the payoffs shown - V(state))

    V starts at `initial_value`. This is our formulation, after Palminteri et al. (2015).
    """

    order = -0.9  # around `centring`, with which it does not commute
    example_task = "contexts"

    context_rate = rate("how fast a state's mean outcome is learned", 0.2)

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return _has_contexts(data)

    def start(self) -> None:
        super().start()
        self.context_values = jnp.full(self.n_states, self.initial_value)

    def absorb(self, trial: Trial, feedback: Array | bool = True) -> None:
        (payoffs, shown), level = shown_payoffs(trial), look_up(self.context_values, trial.state)
        self.note(context_value=level)
        error = payoffs.sum() / jnp.maximum(shown.sum(), 1) - level
        self.context_values += self.context_rate * trial.state * feedback * error
        super().absorb(self.measured(trial, level), feedback)


class Range(InContext, part="range"):
    """Each state learns the range of its payoffs, and they count by where in it they lie.

        top += range_rate * (highest payoff shown - top), if that is positive;    the bottom likewise
        reward = initial_value + (reward - bottom) / (1 + (top - bottom) / range_unit)

    Both ends start at `initial_value`. This is our formulation, after Bavard et al. (2021), whose `range_unit` is 1.
    """

    order = -0.8  # around `centring` and `context`, with which it does not commute
    example_task = "contexts"

    range_rate = rate("how fast the ends of a state's range are learned", 0.2)
    range_unit = Parameter("the range that halves what payoffs count for", 1e-6, typical=0.2, unit="reward", fixed=True)

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return _has_contexts(data)

    def start(self) -> None:
        super().start()
        self.tops = self.bottoms = jnp.full(self.n_states, self.initial_value)

    def absorb(self, trial: Trial, feedback: Array | bool = True) -> None:
        (payoffs, shown), pace = shown_payoffs(trial), self.range_rate * trial.state * feedback
        top, bottom = (look_up(each, trial.state) for each in (self.tops, self.bottoms))
        self.tops += pace * jnp.maximum(jnp.where(shown > 0, payoffs - top, 0.0).max(), 0)
        self.bottoms += pace * jnp.minimum(jnp.where(shown > 0, payoffs - bottom, 0.0).min(), 0)
        top, bottom = (look_up(each, trial.state) for each in (self.tops, self.bottoms))
        self.note(range_top=top, range_bottom=bottom)
        super().absorb(self.measured(trial, bottom, 1 + (top - bottom) / self.range_unit), feedback)

"""Parts that change how any learner chooses. Their pulls are added outside the inverse temperature."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Model, Trial, pull, rate, safe_log
from puzzlebox.core.model import IMPOSSIBLE
from puzzlebox.models.single_choice import greedy
from puzzlebox.models.values import ValueLearner, look_up


def _blank_history(model: Model) -> Array:
    return jnp.zeros((model.n_states if model.layout.multistep else 1, model.n_options))


def _history_row(model: Model, trial: Trial) -> Array:
    """Habits follow the last choice whatever the cue, but each step of an episode has habits of its own."""
    return trial.state if model.layout.multistep else jnp.ones(1)


def _mixed_with_uniform(probability: Array, share: Array, available: Array) -> Array:
    return jnp.where(available, safe_log((1 - share) * probability + share / available.sum()), IMPOSSIBLE)


class Bias(Model, part="bias"):
    """A constant pull towards each option, against the first.

    log odds(option) += bias(option)
    """

    bias = pull("the pull towards this option", labels=lambda model: model.layout.options[1:])

    def preferences(self, trial: Trial) -> Array:
        return super().preferences(trial) + (jnp.eye(self.n_options)[:, 1:] * self.bias).sum(axis=1)


class Perseveration(Model, part="perseveration"):
    """A bonus for the last choice: in episodes of several steps, the last choice in the same state.

    log odds(last choice) += perseveration
    """

    perseveration = pull("the pull towards the last choice; negative for alternation")

    def start(self) -> None:
        super().start()
        self.previous_choice = _blank_history(self)

    def preferences(self, trial: Trial) -> Array:
        last = look_up(self.previous_choice, _history_row(self, trial))
        return super().preferences(trial) + self.perseveration * last

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        self.previous_choice += _history_row(self, trial)[:, None] * (trial.choice - self.previous_choice)


class ChoiceKernel(Model, part="choice-kernel"):
    """A pull towards what was chosen lately.

    K += kernel_rate * (chosen - K);    log odds += kernel_weight * K
    """

    kernel_rate = rate("how fast the kernel follows choices", 0.2)
    kernel_weight = pull("the pull towards an option that was always chosen")

    def start(self) -> None:
        super().start()
        self.choice_kernel = _blank_history(self)

    def preferences(self, trial: Trial) -> Array:
        kernel = look_up(self.choice_kernel, _history_row(self, trial))
        self.note(choice_kernel=kernel)
        return super().preferences(trial) + self.kernel_weight * kernel

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        change = _history_row(self, trial)[:, None] * (trial.choice - self.choice_kernel)
        self.choice_kernel += self.kernel_rate * change


class EpsilonGreedy(ValueLearner, part="epsilon-greedy"):
    """In place of the softmax: the best option, or with probability `epsilon` any. Ties are split evenly.

    P = (1 - epsilon) * [is the best] + epsilon / the number of options on offer
    """

    order = 8
    smooth = False

    epsilon = rate("the probability of choosing uniformly, the best option included", 0.2)
    inverse_temperature = ValueLearner.inverse_temperature.but(typical=1.0, applies=lambda model: False)

    def policy(self, trial: Trial) -> Array:
        return _mixed_with_uniform(greedy(self.preferences(trial), trial.available), self.epsilon, trial.available)


class Lapse(Model, part="lapse"):
    """With probability `lapse`, it chooses uniformly.

    P = (1 - lapse) * P + lapse / the number of options on offer
    """

    order = 9

    lapse = rate("the probability of choosing uniformly", 0.05)

    def policy(self, trial: Trial) -> Array:
        return _mixed_with_uniform(jnp.exp(super().policy(trial)), self.lapse, trial.available)

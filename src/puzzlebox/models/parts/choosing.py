"""Parts that change how any learner chooses. Their pulls are added outside the inverse temperature."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Mechanism, Model, Parameter, Trial, pull, rate, safe_log
from puzzlebox.core.mechanism import Embodied
from puzzlebox.core.model import IMPOSSIBLE
from puzzlebox.data import Events, Trials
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
    embodies: ClassVar[Embodied] = Mechanism(
        "side-bias", "bias", "a fixed preference between the options", size="abs(bias)", confound=True
    )

    def preferences(self, trial: Trial) -> Array:
        return super().preferences(trial) + (jnp.eye(self.n_options)[:, 1:] * self.bias).sum(axis=1)


class SessionBias(Model, part="session-bias"):
    """A pull towards each option, against the first, that is drawn afresh for each session.

        variance /= 1 + variance * P * (1 - P);    offset += variance * (chosen - P);    log odds += offset

    The offset is what the session's choices so far say of that pull, so it costs one parameter however many sessions
    there are. Its variance starts at `session_bias_sd` squared. The form is ours.
    """

    session_bias_sd = Parameter("the standard deviation of that pull between sessions", 0.0, typical=0.3, spread=1.0)
    embodies = Mechanism("session-bias", "session_bias_sd", "a preference that changes from session to session")

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return isinstance(data, Trials) and len(data.memory_starts) > len(data.subject_starts)

    def start(self) -> None:
        super().start()
        self.session_offset = jnp.zeros(self.n_options - 1)
        self.offset_variance = jnp.full(self.n_options - 1, self.session_bias_sd**2)

    def preferences(self, trial: Trial) -> Array:
        return super().preferences(trial) + jnp.pad(self.session_offset, (1, 0))

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        expected = self.probability[1:]
        self.offset_variance /= 1 + self.offset_variance * expected * (1 - expected)
        self.session_offset += self.offset_variance * (trial.choice[1:] - expected)


class Perseveration(Model, part="perseveration"):
    """A bonus for the last choice: in episodes of several steps, the last choice in the same state.

    log odds(last choice) += perseveration
    """

    perseveration = pull("the pull towards the last choice; negative for alternation")
    embodies = Mechanism("last-choice", "perseveration", "a pull towards or away from the last choice", confound=True)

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
    embodies = Mechanism(
        "habit", "kernel_weight", "a habit formed by recent choices", confound=True, narrows=("kernel_rate", 0.0, 0.5)
    )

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


class _SlowKernel(ChoiceKernel):
    kernel_rate = ChoiceKernel.kernel_rate.but(typical=0.03)


class SecondKernel(Model, part="second-kernel"):
    """Another kernel, for habits on two timescales. It is `choice-kernel` with parameters of its own."""

    second = _SlowKernel
    embodies = Mechanism(
        "second-habit",
        "second_kernel_weight",
        "a second habit on another timescale",
        within="habit",
        rival=True,
        narrows=("second_kernel_rate", 0.0, 0.5),
    )

    def preferences(self, trial: Trial) -> Array:
        return super().preferences(trial) + self.second.preferences(trial)  # type: ignore[arg-type, call-arg]


class Fatigue(Model, part="fatigue"):
    """Choices grow more random as a session goes on, or less so.

        log odds *= exp(-fatigue * (steps so far / session_length - 1 / 2))

    The change stops at twice `session_length`. The form is ours.
    """

    order = 7

    fatigue = pull("the fall over a session in the logarithm of choice's sharpness", spread=0.5, limit=5.0)
    session_length = Parameter(
        "the usual number of steps between resets of memory", 0.0, typical=lambda rewards: rewards.steps, fixed=True
    )
    embodies = Mechanism("fatigue", "fatigue", "a change in the randomness of choice over a session")

    def start(self) -> None:
        super().start()
        self.sharpness, self.steps_taken = jnp.exp(self.fatigue / 2), jnp.zeros(())

    def preferences(self, trial: Trial) -> Array:
        return self.sharpness * super().preferences(trial)

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        self.steps_taken += 1
        self.sharpness *= jnp.where(
            self.steps_taken <= 2 * self.session_length, jnp.exp(-self.fatigue / self.session_length), 1.0
        )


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
    embodies = Mechanism("lapses", "lapse", "occasional random choice", confound=True)

    def policy(self, trial: Trial) -> Array:
        return _mixed_with_uniform(jnp.exp(super().policy(trial)), self.lapse, trial.available)

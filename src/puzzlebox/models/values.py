"""What the learners that are driven by prediction errors have in common, and their parts build on."""

from typing import ClassVar

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Mechanism, Model, Parameter, Trial, baseline, rate, sensitivity
from puzzlebox.core.mechanism import LEARNING, Embodied


def look_up(table: Array, state: Array) -> Array:
    """The row of a table over states that a mask picks. Sums compile to faster code than `@` does at these sizes."""
    return (state.reshape(-1, *[1] * (table.ndim - 1)) * table).sum(axis=0)


def best_of(values: Array, available: Array) -> Array:
    """The highest value on offer."""
    return jnp.where(available, values, -jnp.inf).max()


class ErrorDriven(Model):
    """A learner that moves its predictions by a share of their error."""

    learning_rate = rate("the share of a prediction error that is learned")
    discount = Parameter(
        "what a reward is worth one step earlier: 1, or 0.9 where a session is one endless episode",
        low=0.0,
        high=1.0,
        typical=lambda rewards: 0.9 if rewards.endless else 1.0,
        fixed=True,
        applies=lambda model: model.layout.multistep,
    )

    def step_size(self, error: Array) -> Array:
        """The learning rate that applies to this error."""
        return self.learning_rate

    def credit(self, name: str, present: Array) -> Array:
        """What an error is credited to: the present step, unless a trace recalls earlier ones."""
        return present

    def creditable(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of everything that it passes to `credit`."""
        return {}


class ValueLearner(ErrorDriven):
    """A table of `values` over states and options."""

    inverse_temperature = sensitivity("how strongly values determine choice")
    initial_value = baseline("every value at the start of a session")

    embodies: ClassVar[Embodied] = (
        Mechanism(LEARNING, "inverse_temperature", size="learning_rate * inverse_temperature"),
        Mechanism(
            "starting-value",
            "initial_value",
            "a hopeful or wary start",
            absent=None,
            within=LEARNING,
            confound=True,
        ),
    )

    def start(self) -> None:
        super().start()
        self.values = jnp.full((self.n_states, self.n_options), self.initial_value)

    def creditable(self) -> dict[str, tuple[int, ...]]:
        return {"values": (self.n_states, self.n_options)}

    def option_values(self, trial: Trial) -> Array:
        """What the options are worth in this trial's state."""
        return look_up(self.values, trial.state)

    def preferences(self, trial: Trial) -> Array:
        values = self.option_values(trial)
        self.note(value=values, best_value=best_of(values, trial.available))
        return self.inverse_temperature * values

    def decide(self, trial: Trial) -> Array:
        log_policy = super().decide(trial)
        self.note(state_value=(self.probability * self.option_values(trial)).sum())
        return log_policy

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        self.note(chosen_value=(trial.choice * self.option_values(trial)).sum())

    def future(self, trial: Trial) -> Array:
        """What the rest of the episode is expected to bring, from the next state on."""
        return best_of(look_up(self.values, trial.next_state), trial.next_available)

    def expected_future(self, trial: Trial) -> Array:
        """The next options' values, weighted by its own policy."""
        return (self.foresee(trial.ahead) * look_up(self.values, trial.next_state)).sum()

    def learn(self, trial: Trial) -> None:
        target = trial.reward + self.discount * self.future(trial) if self.layout.multistep else trial.reward
        error = target - (trial.taken * self.values).sum()
        self.note(prediction_error=error)
        self.correct(trial.taken, error)

    def correct(self, taken: Array, error: Array) -> None:
        """Learn from an error in the value of what was taken."""
        self.values += self.step_size(error) * error * self.credit("values", taken)

"""The classic temporal-difference learners. In trials of one choice, those of action values are the delta rule."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Trial
from puzzlebox.core.trial import state_mask
from puzzlebox.models.values import ErrorDriven, ValueLearner, look_up


class QLearning(ValueLearner, learner="q-learning"):
    """The delta rule with a softmax. Within an episode it looks ahead to the best next option (Watkins 1989).

    error = reward + discount * max Q(next state) - Q(state, choice)
    Q(state, choice) += learning_rate * error
    P = softmax(inverse_temperature * Q(state))
    """


class ExpectedSarsa(ValueLearner, learner="expected-sarsa"):
    """Like `q-learning`, but it looks ahead to the next options' values, weighted by its own policy."""

    def future(self, trial: Trial) -> Array:
        return self.expected_future(trial)


class Sarsa(ValueLearner, learner="sarsa"):
    """Like `q-learning`, but it looks ahead to the option that it really takes next.

    A step's error therefore waits for the next choice, and is reported there as `onset_error`. Where an episode is
    cut off, there is no next choice, and it looks ahead as `expected-sarsa` does.
    """

    def start(self) -> None:
        super().start()
        if self.layout.multistep:
            self.waiting_state, self.waiting_reward = jnp.zeros(()), jnp.zeros(())
            self.waiting_choice = jnp.zeros(self.n_options)

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        if self.layout.multistep:
            goes_on = jnp.where(trial.first, 0.0, 1.0)
            waiting = state_mask(self.waiting_state, self.n_states)[:, None] * (goes_on * self.waiting_choice)
            ahead = self.waiting_reward + self.discount * (trial.taken * self.values).sum()
            error = goes_on * (ahead - (waiting * self.values).sum())
            self.note(onset_error=jnp.where(trial.first, jnp.nan, error))
            self.correct(waiting, error)

    def learn(self, trial: Trial) -> None:
        error = trial.reward - (trial.taken * self.values).sum()
        if trial.cut_off is not False:
            error += self.discount * self.expected_future(trial)
        self.note(prediction_error=jnp.where(trial.done, error, jnp.nan))
        earlier = self.memory
        self.correct(trial.taken, error)
        self.undo_unless(trial.done, earlier)
        if self.layout.multistep:
            self.waiting_state = (trial.state * jnp.arange(float(self.n_states))).sum()
            self.waiting_choice, self.waiting_reward = trial.choice, trial.reward


class TemporalDifference(ErrorDriven, learner="temporal-difference"):
    """Predicts the reward still to come at each moment of a trial, and chooses at random.

        error = reward + discount * V(next state) - V(state)
        V(state) += learning_rate * error
        onset error = discount * V(first state), since nothing predicts that a trial will begin

    Where the state counts the steps since a cue, as in the task `conditioning`, this is the complete serial compound
    of Schultz, Dayan & Montague (1997), in our formulation. `+eligibility-trace` makes it TD(lambda).
    """

    example_task = "two-step"

    def start(self) -> None:
        super().start()
        self.state_values = jnp.zeros(self.n_states)

    def creditable(self) -> dict[str, tuple[int, ...]]:
        return {"critic": (self.n_states,)}

    def decide(self, trial: Trial) -> Array:
        value = look_up(self.state_values, trial.state)
        self.note(state_value=value, onset_error=jnp.where(trial.first, self.discount * value, jnp.nan))
        return super().decide(trial)

    def learn(self, trial: Trial) -> None:
        error = trial.reward + look_up(self.state_values, self.discount * trial.next_state - trial.state)
        self.note(prediction_error=error)
        self.state_values += self.step_size(error) * error * self.credit("critic", trial.state)

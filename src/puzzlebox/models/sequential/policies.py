"""Learners that adjust their propensities directly, with no value for each option."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Model, Task, Trial, baseline, rate, sensitivity
from puzzlebox.core.agent import Row
from puzzlebox.core.task import World, WorldState
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.values import ErrorDriven, look_up


class PolicyLearner(Model):
    """A table of `propensities` over states and options, which are the log odds of a softmax."""

    actor_rate = sensitivity("how far a unit of reward moves the log odds", 0.5)

    def start(self) -> None:
        super().start()
        self.propensities = jnp.zeros((self.n_states, self.n_options))

    def preferences(self, trial: Trial) -> Array:
        propensities = look_up(self.propensities, trial.state)
        self.note(propensity=propensities)
        return propensities

    def eligibility(self, trial: Trial) -> Array:
        """The gradient of the choice's log-probability in the propensities."""
        return trial.state[:, None] * (trial.choice - self.probability)


class ActorCritic(PolicyLearner, ErrorDriven, learner="actor-critic"):
    """A critic learns each state's value, and its error trains the actor's propensities.

        error = reward + discount * V(next state) - V(state)
        V(state) += learning_rate * error
        H(state) += actor_rate * error * (chosen - P),    P = softmax(H(state))

    With `asymmetry`, the two rates are the critic's.
    """

    initial_value = baseline("every state's value at the start of a session")

    def start(self) -> None:
        super().start()
        self.state_values = jnp.full(self.n_states, self.initial_value)

    def creditable(self) -> dict[str, tuple[int, ...]]:
        return {"critic": (self.n_states,), "actor": (self.n_states, self.n_options)}

    def preferences(self, trial: Trial) -> Array:
        self.note(state_value=look_up(self.state_values, trial.state))
        return super().preferences(trial)

    def learn(self, trial: Trial) -> None:
        error = trial.reward + look_up(self.state_values, self.discount * trial.next_state - trial.state)
        self.note(prediction_error=error)
        self.state_values += self.step_size(error) * error * self.credit("critic", trial.state)
        self.propensities += self.actor_rate * error * self.credit("actor", self.eligibility(trial))


class Reinforce(PolicyLearner, learner="reinforce"):
    """Policy gradient (Williams 1992): when an episode ends, its choices are reinforced by the rewards that followed.

        H(state) += actor_rate * (return - baseline) * (chosen - P),    P = softmax(H(state))
        baseline += baseline_rate * (episode's return - baseline)

    The baseline stays at `initial_baseline` unless `baseline_rate` is freed or set.
    """

    baseline_rate = rate("how fast the baseline follows the return", 0.0, fixed=True)
    initial_baseline = baseline("the return that changes nothing, at the start of a session")
    discount = ErrorDriven.discount

    def start(self) -> None:
        super().start()
        self.baseline = self.initial_baseline
        if self.layout.multistep:
            self.discounted = self.undiscounted = self.gradient = jnp.zeros((self.n_states, self.n_options))
            self.earned, self.weight = jnp.zeros(()), jnp.ones(())

    def act(self, task: World, world: WorldState, previous: Row) -> tuple[WorldState, dict[str, Array]]:
        if isinstance(task, Task) and task.continuing:
            raise PuzzleboxError(f"reinforce learns when an episode ends, which in {task.name} is never. Use olpomdp.")
        return super().act(task, world, previous)

    def learn(self, trial: Trial) -> None:
        eligibility = self.eligibility(trial)
        if self.layout.multistep:
            # Summing reward x trace forwards equals summing eligibility x return backwards, and needs no history.
            goes_on = jnp.where(trial.first, 0.0, 1.0)
            self.discounted = goes_on * self.discount * self.discounted + eligibility
            self.undiscounted = eligibility = goes_on * self.undiscounted + eligibility
            self.gradient = gradient = goes_on * self.gradient + trial.reward * self.discounted
            self.weight = jnp.where(trial.first, 1.0, self.discount * self.weight)
            self.earned = earned = goes_on * self.earned + self.weight * trial.reward
        else:
            gradient, earned = trial.reward * eligibility, trial.reward
        self.note(prediction_error=jnp.where(trial.done, earned - self.baseline, jnp.nan))
        self.propensities += trial.done * self.actor_rate * (gradient - self.baseline * eligibility)
        self.baseline += trial.done * self.baseline_rate * (earned - self.baseline)

"""Learners that use a model of where their choices lead."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from puzzlebox.core import Layout, Mechanism, Trial, baseline, pull, rate, sensitivity
from puzzlebox.core.mechanism import LEARNING
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.parts.updating import EligibilityTrace
from puzzlebox.models.sequential.temporal_difference import Sarsa
from puzzlebox.models.values import ValueLearner, look_up

_MOST_STATES = 200
_LONGEST_HORIZON = 50
_LONGEST_UNROLLED = 4
PLANNING = "planning with a model of where choices lead"


class Planner(ValueLearner):
    """A learner that remembers what each state offers, so that it can think about states it is not in."""

    example_task = "two-step"

    def start(self) -> None:
        super().start()
        self.offered = jnp.ones((self.n_states, self.n_options), bool)

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        for step in (trial, trial.ahead):
            self.offered = jnp.where(step.state[:, None] > 0, step.available, self.offered)

    def best_values(self, values: Array) -> Array:
        """The highest value on offer in each state."""
        return jnp.where(self.offered, values, -jnp.inf).max(axis=1)


class ModelBased(Planner, learner="model-based"):
    """Learns what each choice pays and where it leads, and plans by value iteration before every choice.

        R(state, choice) += learning_rate * (reward - R(state, choice))
        T(state, choice, next) = the share of such choices that led there
        Q = R + discount * T max Q,    P = softmax(inverse_temperature * Q(state))

    It plans `horizon` steps ahead: by default as many as there are states, and at most 50. A choice that it has never
    made is taken to end the episode. This is our formulation. Its `values` are R.
    """

    horizon = 0

    initial_value = baseline("what every choice is expected to pay at the start of a session")
    transition_forgetting = rate("how much of a choice's counts is lost each time that it is made", 0.0, fixed=True)

    def check(self) -> None:
        super().check()
        if not self.layout.multistep:
            raise PuzzleboxError("model-based needs episodes of several steps. In those of one, it is q-learning.")
        if isinstance(self, EligibilityTrace):
            raise PuzzleboxError(
                "eligibility-trace does not combine with model-based, which plans instead. Use hybrid."
            )
        if self.n_states > _MOST_STATES or self.horizon < 0:
            raise PuzzleboxError(
                f"model-based needs at most {_MOST_STATES} states, and a horizon that is not negative."
            )

    def start(self) -> None:
        super().start()
        self.tries = jnp.zeros((self.n_states, self.n_options))
        self.transitions = jnp.zeros((self.n_states, self.n_options, self.n_states))
        self.plan = self.values

    def decide(self, trial: Trial) -> Array:
        def deeper(_: Array | int, plan: Array) -> Array:
            return self.values + self.discount * (self.transitions * self.best_values(plan)).sum(axis=2)

        sweeps = (self.horizon or min(self.n_states, _LONGEST_HORIZON)) - 1
        if sweeps > _LONGEST_UNROLLED:
            self.plan = lax.fori_loop(0, sweeps, deeper, self.values)
        else:
            self.plan = self.values
            for sweep in range(sweeps):
                self.plan = deeper(sweep, self.plan)
        return super().decide(trial)

    def option_values(self, trial: Trial) -> Array:
        return look_up(self.plan, trial.state)

    def future(self, trial: Trial) -> Array:
        return jnp.zeros(())

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        self.tries += trial.taken * (1 - self.transition_forgetting * self.tries)
        surprise = trial.next_state - self.transitions
        self.transitions += trial.taken[..., None] * surprise / (trial.taken * self.tries).sum()


class Hybrid(Planner, EligibilityTrace, Sarsa, learner="hybrid"):
    """For the two-step task: a weighted mean of model-based values and those of SARSA with a trace (Daw et al. 2011).

        Q_MB(first choice) = sum over second states of T(first choice, state) * max Q(state)
        P(first choice) = softmax(inverse_temperature * (w Q_MB + (1 - w) Q) + stickiness * [repeats the last])
        P(second choice) = softmax(inverse_temperature * Q(state))

    T is `common_probability` for the pairing of choices and states that the counts so far favour, and 0.5 on a tie.
    With `by_stage=True`, the second step has its own learning rate and inverse temperature, as in the paper.
    """

    by_stage = False

    model_based_weight = rate("w: the weight of the model-based values", 0.5)
    stickiness = pull("the pull towards the last trial's first choice")
    common_probability = rate("the probability that it believes a common transition to have", 0.7, fixed=True)
    learning_rate_second = rate("the learning rate of the second step", applies=lambda model: model.by_stage)
    inverse_temperature_second = sensitivity(
        "the inverse temperature of the second step", applies=lambda model: model.by_stage
    )
    embodies = (
        Mechanism("model-based", "model_based_weight", PLANNING, within=LEARNING),
        Mechanism("last-choice", "stickiness", "a pull towards or away from the last choice", confound=True),
        *(
            Mechanism(
                "second-step",
                f"{name}_second",
                "a second step with its own rate and sharpness",
                absent=name,
                size=f"{name}_second - {name}" if name == "learning_rate" else "0",
                within=LEARNING,
                confound=True,
            )
            for name in ("learning_rate", "inverse_temperature")
        ),
    )

    def check(self) -> None:
        require_two_steps("hybrid", self.layout)
        super().check()

    @classmethod
    def check_data(cls, data: Trials | Events) -> None:
        super().check_data(data)
        require_two_step_data("hybrid", data)

    def start(self) -> None:
        super().start()
        self.arrivals = jnp.zeros((self.n_options, self.n_states))
        self.first_state, self.first_choice = jnp.zeros(self.n_states), jnp.zeros(self.n_options)

    def believed_transitions(self) -> Array:
        """The probability of each second state after each first choice."""
        return 0.5 + (self.common_probability - 0.5) * favoured_transitions(self.arrivals)

    def option_values(self, trial: Trial) -> Array:
        learned = super().option_values(trial)
        second = (1 - trial.state) * self.best_values(self.values)
        planned = jnp.where(trial.first, self.discount * (self.believed_transitions() * second).sum(axis=1), learned)
        self.note(model_free_value=learned, model_based_value=planned)
        return learned + self.model_based_weight * (planned - learned)

    def preferences(self, trial: Trial) -> Array:
        usual = super().preferences(trial)
        second = self.inverse_temperature_second * self.option_values(trial) if self.by_stage else usual
        return jnp.where(trial.first, usual + self.stickiness * self.first_choice, second)

    def step_size(self, error: Array) -> Array:
        usual = super().step_size(error)
        return jnp.where(self.first_state[:, None] > 0, usual, self.learning_rate_second) if self.by_stage else usual

    def notice(self, trial: Trial) -> None:
        self.first_state = jnp.where(trial.first, trial.state, self.first_state)
        self.first_choice = jnp.where(trial.first, trial.choice, self.first_choice)
        super().notice(trial)
        self.arrivals += trial.choice[:, None] * trial.next_state


def favoured_transitions(arrivals: Array) -> Array:
    """For first choices x second states: 1 where the counts of arrivals say common, -1 for rare and 0 on a tie."""
    # Reaching one state by one choice also speaks for reaching the other state by the other.
    against = arrivals.sum(axis=0) + arrivals.sum(axis=1, keepdims=True) - 2 * arrivals
    return jnp.sign(arrivals.sum() - 2 * against)


def require_two_steps(name: str, layout: Layout) -> None:
    """Refuse a layout that cannot be that of the two-step task."""
    if not layout.multistep or len(layout.states) != 3 or len(layout.options) not in (2, 4, 6):
        raise _not_two_step(name)


def require_two_step_data(name: str, data: Trials | Events) -> None:
    """Refuse trials that are not those of the two-step task."""
    assert isinstance(data, Trials)
    first, second = (data.teaches & (data.step == step) for step in (0, 1))
    two_steps = (data.teaches & data.ends_episode == second).all() and not np.nan_to_num(data.reward[first]).any()
    starts = np.unique(data.state[first])
    offers = len(data.options) if data.available is None else data.available[first].any(axis=0).sum()
    if not two_steps or offers != 2 or len(starts) != 1 or starts[0] in data.state[second]:
        raise _not_two_step(name)


def _not_two_step(name: str) -> PuzzleboxError:
    return PuzzleboxError(
        f"{name} is for the two-step task: one first state, whose two options pay nothing and lead to two second "
        "states. For other tasks of several steps, use model-based or sarsa+eligibility-trace."
    )

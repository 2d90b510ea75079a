"""Learners whose values are weighted sums of a state's features: semi-gradient TD, and gradient TD."""

import re

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from puzzlebox.arrays import Floats
from puzzlebox.core import Model, Parameter, Trial, rate, sensitivity
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.models.values import ErrorDriven, best_of, look_up


def _one_hot(states: tuple[str, ...]) -> Floats:
    return np.eye(len(states))


def _baird(states: tuple[str, ...]) -> Floats:
    if states != tuple("1234567"):
        raise PuzzleboxError("The features `baird` are for the states 1 to 7.")
    return np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])


def _coordinates(states: tuple[str, ...]) -> Floats:
    numbers = [re.findall(r"(?:^-)?\d+(?:\.\d+)?", name) for name in states]
    if not numbers[0] or len(set(map(len, numbers))) > 1:
        raise PuzzleboxError("The features `coordinates` need equally many numbers in every state's name, as in r2c3.")
    places = np.array(numbers, float)
    spans = np.ptp(places, axis=0)
    return np.column_stack([np.ones(len(states)), (places - places.min(axis=0)) / np.where(spans > 0, spans, 1)])


_FEATURES = {"one-hot": _one_hot, "baird": _baird, "coordinates": _coordinates}


def _feature_numbers(model: "LinearLearner") -> list[str]:
    return [str(number + 1) for number in range(np.shape(model.feature_table())[1])]


class LinearLearner(Model):
    """Learns about a `target` policy while following its own. For other features, override `feature_table`."""

    example_task = "tree"
    features = "one-hot"
    target = "own"  # or the label of the option that the target policy always takes

    discount = ErrorDriven.discount
    initial_weight = Parameter("at the start of a session", unit="reward", fixed=True, labels=_feature_numbers)

    def feature_table(self) -> ArrayLike:
        """States x features, in the order of `self.layout.states`."""
        if self.features not in _FEATURES:
            raise unknown_name("features", self.features, _FEATURES)
        return _FEATURES[self.features](self.layout.states)

    def targets(self) -> tuple[str, ...]:
        """The target policies that it can learn about."""
        return ("own", *self.layout.options)

    def check(self) -> None:
        super().check()
        if self.target not in self.targets():
            raise unknown_name("target", self.target, self.targets())
        table = np.asarray(self.feature_table(), float)
        if table.ndim != 2 or len(table) != self.n_states or not np.isfinite(table).all():
            raise PuzzleboxError(f"{self.name} needs a row of finite features for each of its {self.n_states} states.")

    def features_of(self, state: Array) -> Array:
        """A state's features; all 0 after the end of an episode."""
        return look_up(jnp.asarray(self.feature_table(), float), state)

    def target_policy(self, trial: Trial, own: Array) -> Array:
        """The target's probability of each option. Where its option is not on offer, it chooses as the learner does."""
        wanted = jnp.array([name == self.target for name in self.layout.options]) & trial.available
        return own if self.target == "own" else jnp.where(wanted.any(), wanted, own)

    def importance(self, trial: Trial) -> Array:
        """How much likelier the choice is under the target policy than under its own."""
        if self.target == "own":
            return jnp.ones(())
        wanted = (trial.choice * self.target_policy(trial, self.probability)).sum()
        return wanted / jnp.maximum((trial.choice * self.probability).sum(), 1e-100)


class LinearTd(LinearLearner, learner="linear-td"):
    """Semi-gradient TD with linear state values. It only predicts: its choices are uniform, unless a part moves them.

        error = reward + discount * weights . x' - weights . x
        weights += learning_rate * rho * error * x

    x and x' are the features of this state and the next, and rho is the choice's probability under `target` over that
    under the learner's own policy. Choices say nothing about its parameters, so they are fixed.
    """

    learning_rate = rate("the step size of the weights", 0.01, fixed=True)

    def start(self) -> None:
        super().start()
        self.weights = self.initial_weight

    def learn(self, trial: Trial) -> None:
        now, then = self.features_of(trial.state), self.discount * self.features_of(trial.next_state)
        error = trial.reward + (self.weights * (then - now)).sum()
        self.note(state_value=(self.weights * now).sum(), prediction_error=error)
        self.adjust(self.importance(trial), error, now, then)

    def adjust(self, importance: Array, error: Array, now: Array, then: Array) -> None:
        """Change the weights, given this state's features and the next one's discounted features."""
        self.weights += self.learning_rate * importance * error * now


class Tdc(LinearTd, learner="tdc"):
    """Like `linear-td`, with a gradient correction that keeps it stable off the target policy (Sutton et al. 2009).

    weights += learning_rate * rho * (error * x - discount * (w . x) * x')
    w += correction_rate * rho * (error - w . x) * x
    """

    correction_rate = rate("the step size of w, which predicts the error", 0.05, fixed=True)

    def start(self) -> None:
        super().start()
        self.corrections = jnp.zeros_like(self.weights)

    def adjust(self, importance: Array, error: Array, now: Array, then: Array) -> None:
        foreseen = (self.corrections * now).sum()
        self.weights += self.learning_rate * importance * (self.driving_error(error, foreseen) * now - foreseen * then)
        self.corrections += self.correction_rate * importance * (error - foreseen) * now

    def driving_error(self, error: Array, foreseen: Array) -> Array:
        """The error that this state's features are credited with."""
        return error


class Gtd2(Tdc, learner="gtd2"):
    """Like `tdc`, but the weights follow only the predicted error. This is our formulation of Sutton et al. (2009).

    weights += learning_rate * rho * (w . x) * (x - discount * x')
    """

    def driving_error(self, error: Array, foreseen: Array) -> Array:
        return foreseen


class Gq(LinearLearner, learner="gq"):
    """GQ(lambda): gradient TD for linear action values, which it chooses by with a softmax (Maei & Sutton 2010).

        error = reward + discount * weights . x' - weights . x
        e = x + discount * trace_decay * rho * e
        weights += learning_rate * (error * e - discount * (1 - trace_decay) * (w . e) * x')
        w += correction_rate * (error * e - (w . x) * x)

    Each option has its own weights. x holds the state's features in the chosen option's place, and x' is its mean in
    the next state under `target`, which may also be `greedy`.
    """

    learning_rate = rate("the step size of the weights", 0.1)
    inverse_temperature = sensitivity("how strongly values determine choice")
    trace_decay = rate("lambda: how much of an error passes one step back", 0.5, fixed=True)
    correction_rate = Tdc.correction_rate

    def __init_subclass__(cls, **names: str) -> None:
        super().__init_subclass__(**names)
        cls.smooth = cls.smooth and cls.target != "greedy"

    def targets(self) -> tuple[str, ...]:
        return ("greedy", *super().targets())

    def start(self) -> None:
        super().start()
        self.weights = jnp.repeat(self.initial_weight[:, None], self.n_options, axis=1)
        self.corrections = self.trace = jnp.zeros_like(self.weights)

    def option_values(self, trial: Trial) -> Array:
        """What the options are worth in this trial's state."""
        return look_up(self.weights, self.features_of(trial.state))

    def preferences(self, trial: Trial) -> Array:
        return self.inverse_temperature * self.option_values(trial)

    def target_policy(self, trial: Trial, own: Array) -> Array:
        if self.target != "greedy":
            return super().target_policy(trial, own)
        values = self.option_values(trial)
        best = trial.available & (values == best_of(values, trial.available))
        return best / best.sum()

    def decide(self, trial: Trial) -> Array:
        self.note(value=self.option_values(trial))
        return super().decide(trial)

    def learn(self, trial: Trial) -> None:
        ahead = trial.ahead
        following = self.target_policy(ahead, self.foresee(ahead))
        now = self.features_of(trial.state)[:, None] * trial.choice
        then = self.discount * self.features_of(trial.next_state)[:, None] * following
        error = trial.reward + (self.weights * (then - now)).sum()
        self.note(prediction_error=error)
        kept = jnp.where(trial.first, 0.0, self.discount * self.trace_decay * self.importance(trial))
        self.trace = now + kept * self.trace
        foreseen = (1 - self.trace_decay) * (self.corrections * self.trace).sum()
        self.weights += self.learning_rate * (error * self.trace - foreseen * then)
        self.corrections += self.correction_rate * (error * self.trace - (self.corrections * now).sum() * now)

"""Learners that are not told the states of the task, and must find them."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.core import Model, Trial, baseline
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.models.single_choice import SingleChoice
from puzzlebox.models.values import ErrorDriven, ValueLearner, look_up


class SlowFeatures(SingleChoice, learner="slow-features"):
    """Finds the feature of its inputs that changes most slowly, and then learns from reward what that feature is worth.

        x = the inputs and all their products, centred;    C = Cov(x);    D = Cov(change in x from the last step)
        v = D^-1 C v, scaled so that the feature y = v . x has variance 1
        Q(option) = W(option) . (1, y);    W(choice) += learning_rate * error * (1, y) / (1 + y^2)

    The second line, taken once a step, finds the v that makes v D v / v C v least. The feature is learned on steps
    with a single option on offer, when it can only watch, and the values on the others; with no such steps, both are
    learned at once. It reads the columns `input_1` to `input_<channels>`. This is our formulation of Legenstein,
    Wilbert and Wiskott (2010), with one quadratic stage and one feature in place of their hierarchy.
    """

    example_task = "stream(watching=20)"
    channels = 10
    columns = tuple(f"input_{number + 1}" for number in range(channels))

    learning_rate = ErrorDriven.learning_rate.but(typical=0.1)
    inverse_temperature = ValueLearner.inverse_temperature.but(typical=10.0)
    initial_value = ValueLearner.initial_value

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "channels" in vars(cls):
            if not 1 <= cls.channels <= 40:
                raise PuzzleboxError(f"channels of slow-features must lie between 1 and 40, not {cls.channels}.")
            cls.columns = tuple(f"input_{number + 1}" for number in range(cls.channels))

    def start(self) -> None:
        super().start()
        size = self.channels * (self.channels + 3) // 2
        self.watched, self.has_waited = jnp.zeros(()), jnp.array(False)
        self.mean = self.last = self.direction = jnp.zeros(size)
        # Both are sums over the steps watched, and the small start of D's makes it invertible from the first.
        self.scatter, self.inverse_change = jnp.zeros((size, size)), 1e3 * jnp.eye(size)
        self.weights = jnp.array([[1.0], [0.0]]) * jnp.full(self.n_options, self.initial_value)

    def expanded(self, trial: Trial) -> Array:
        """The inputs, and the product of each pair."""
        inputs = jnp.array([trial.columns[f"input_{number + 1}"] for number in range(self.channels)])
        first, second = np.triu_indices(self.channels)
        return jnp.concatenate([inputs, inputs[first] * inputs[second]])

    def features(self, trial: Trial) -> Array:
        """A constant and the slow feature."""
        return jnp.array([1.0, (self.direction * (self.expanded(trial) - self.mean)).sum()])

    def preferences(self, trial: Trial) -> Array:
        features = self.features(trial)
        self.note(slow_feature=features[1], value=look_up(self.weights, features))
        return self.inverse_temperature * look_up(self.weights, features)

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        waiting, now = trial.available.sum() == 1, self.expanded(trial)
        self.has_waited |= waiting
        watching = waiting | ~self.has_waited
        change, deviation = (watching & (self.watched > 0)) * (now - self.last), watching * (now - self.mean)
        self.watched, self.last = self.watched + watching, now
        self.mean += deviation / jnp.maximum(self.watched, 1)
        self.scatter += deviation[:, None] * (now - self.mean)
        gain = look_up(self.inverse_change, change)  # Sherman and Morrison's update of an inverse
        self.inverse_change -= gain[:, None] * gain / (1 + (gain * change).sum())

        begun = jnp.where(self.direction.any(), self.direction, 1.0)
        slower = look_up(self.inverse_change, look_up(self.scatter, begun))
        variance = (slower * look_up(self.scatter, slower)).sum() / jnp.maximum(self.watched, 1)
        self.direction = jnp.where(watching & (variance > 0), slower / jnp.sqrt(variance + 1e-300), self.direction)

    def learn(self, trial: Trial) -> None:
        features = self.features(trial)
        error = trial.reward - (trial.choice * look_up(self.weights, features)).sum()
        self.note(prediction_error=error)
        step = (trial.available.sum() > 1) * self.learning_rate * error / (features**2).sum()
        self.weights += step * features[:, None] * trial.choice


class StateSelection(Model, learner="state-selection"):
    """Keeps a Q-learner for each guess at what the state is, and lets the one that has earned most take charge.

    The guesses, in `maps`, add to what is shown `nothing`, the last `choice`, or whether the last `reward` was a win.
    All of them learn from every step. Every `stage` steps, charge goes to one that has not had it, or else to that
    with the highest

        mean reward while in charge + optimism * range of rewards seen * sqrt(log(stages) / its own stages)

    This is our lighter formulation of the problem of Maillard, Munos and Ryabko (2011), whose bound on regret does not
    apply to it. The latent variable `map` is the place in `maps`, from 1, of the guess in charge.
    """

    example_task = "aliased"
    maps = "nothing choice reward"
    stage = 20
    optimism = 0.5

    learning_rate = ErrorDriven.learning_rate
    discount = ErrorDriven.discount.but(typical=0.5)
    inverse_temperature = ValueLearner.inverse_temperature
    initial_value = ValueLearner.initial_value
    win_threshold = baseline("a win is a reward above this, or an avoided loss")

    def check(self) -> None:
        super().check()
        for name in self.maps.split() or [""]:
            if name not in (known := ("nothing", "choice", "reward")):
                raise unknown_name("map of state-selection:", name, known)
        if self.stage < 1 or self.optimism < 0:
            raise PuzzleboxError("state-selection needs a stage of at least 1 step, and an optimism of at least 0.")

    def start(self) -> None:
        super().start()
        count, contexts = len(self.maps.split()), max(self.n_options, 2)
        self.values = jnp.full((self.n_states, count, contexts, self.n_options), self.initial_value)
        self.contexts = jnp.tile(jnp.eye(contexts)[0], (count, 1))
        self.in_charge = jnp.eye(count)[0]
        self.steps = self.earned = jnp.zeros(count)
        self.lowest, self.highest = jnp.array(jnp.inf), jnp.array(-jnp.inf)

    def guesses(self, state: Array) -> Array:
        """Each map's values of the options."""
        return (look_up(self.values, state) * self.contexts[:, :, None]).sum(axis=1)

    def preferences(self, trial: Trial) -> Array:
        values = look_up(self.guesses(trial.state), self.in_charge)
        self.note(value=values, map=self.in_charge.argmax() + 1.0)
        return self.inverse_temperature * values

    def learn(self, trial: Trial) -> None:
        taken = trial.taken[:, None, None] * self.contexts[:, :, None]
        expected = (self.guesses(trial.state) * trial.choice).sum(axis=1)
        found = {"nothing": 0, "choice": trial.choice.argmax(), "reward": trial.wins(trial.reward, self.win_threshold)}
        places = jnp.array([found[name] for name in self.maps.split()])
        self.contexts = (places[:, None] == jnp.arange(self.contexts.shape[1])).astype(float)
        ahead = jnp.where(trial.next_available, self.guesses(trial.next_state), -jnp.inf).max(axis=1)
        errors = trial.reward + self.discount * ahead - expected
        self.note(prediction_error=look_up(errors, self.in_charge))
        self.values += self.learning_rate * errors[:, None, None] * taken
        self.select(trial.reward)

    def select(self, reward: Array) -> None:
        """Credit the map in charge with a reward, and choose afresh if that ends a stage."""
        self.steps, self.earned = self.steps + self.in_charge, self.earned + self.in_charge * reward
        self.lowest, self.highest = jnp.minimum(self.lowest, reward), jnp.maximum(self.highest, reward)
        spread, stages = self.highest - self.lowest, jnp.maximum(self.steps / self.stage, 1)
        index = self.earned / jnp.maximum(self.steps, 1) + self.optimism * spread * jnp.sqrt(
            jnp.log(stages.sum()) / stages
        )
        index = jnp.where(self.steps > 0, index, jnp.inf)
        best = (index >= index.max() - 1e-9 * spread).argmax()  # rounding must not break a tie
        self.in_charge = jnp.where(self.steps.sum() % self.stage == 0, jnp.arange(len(index)) == best, self.in_charge)

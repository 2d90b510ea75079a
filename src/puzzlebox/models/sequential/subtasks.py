"""Hierarchical learners: one level chooses what to do, and another how to do it."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Model, Parameter, Trial, log_softmax
from puzzlebox.core.model import IMPOSSIBLE
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.models.values import ErrorDriven, ValueLearner, best_of, look_up

_SKILL_DISCOUNT = 0.9


class OptionsLearner(Model, learner="options"):
    """Q-learning over single moves and over skills, each of which runs until it reaches a subgoal, such as a doorway.

        every move:      K(skill, state, move) += learning_rate * (1 at its subgoal, else 0.9 * max K(next) - K)
        after k moves:   Q(origin, act) += learning_rate * (discounted rewards + discount^k * max Q(next) - Q)
        P(act) = softmax(inverse_temperature * Q(state)),    and a running skill takes the move with the highest K

    Skills are learned from nothing, and one is on offer where K says that its subgoal is within `reach` moves. Name
    the subgoals' states as in `options(subgoals=r2c5 r5c2)`; the default is the doorways of `rooms`. Which act is
    running is hidden, so there is no likelihood. This is our formulation of the options of Sutton, Precup and Singh
    (1999).
    """

    has_likelihood = False
    example_task = "rooms"
    subgoals = "r2c5 r5c2 r5c8 r8c5"

    learning_rate = ErrorDriven.learning_rate.but(typical=0.9)
    discount = ErrorDriven.discount.but(typical=0.95)
    inverse_temperature = ValueLearner.inverse_temperature.but(typical=100.0)
    initial_value = ValueLearner.initial_value
    reach = Parameter("from how many moves away a skill can start; 0 leaves plain Q-learning", 0.0, typical=6.0)

    def check(self) -> None:
        super().check()
        if not (self.layout.multistep and self.subgoals.split()):
            raise PuzzleboxError("options needs episodes of several steps, and at least one state in `subgoals`.")
        for name in self.subgoals.split():
            if name not in self.layout.states:
                raise unknown_name("state in options(subgoals=...):", name, self.layout.states)

    def start(self) -> None:
        super().start()
        skills = len(self.subgoals.split())
        self.skills = jnp.zeros((self.n_states, skills, self.n_options))
        self.values = jnp.full((self.n_states, self.n_options + skills), self.initial_value)
        self.ongoing, self.origin = jnp.zeros(self.n_options + skills), jnp.zeros(self.n_states)
        self.earned, self.weight = jnp.zeros(()), jnp.ones(())

    def arrived(self, state: Array) -> Array:
        """For each skill, whether this is its subgoal."""
        goals = jnp.array([[name == goal for goal in self.subgoals.split()] for name in self.layout.states])
        return look_up(goals, state) > 0

    def acts(self, state: Array, available: Array) -> Array:
        """The moves, and then the skills, that are on offer."""
        near = look_up(self.skills, state).max(axis=1) > _SKILL_DISCOUNT ** (self.reach - 0.5)
        return jnp.concatenate([available, near & ~self.arrived(state)])

    def preferences(self, trial: Trial) -> Array:
        values, offered = look_up(self.values, trial.state), self.acts(trial.state, trial.available)
        drawn = self.noise.one_hot(jnp.exp(log_softmax(self.inverse_temperature * values, offered)))
        self.origin = jnp.where(self.ongoing.any(), self.origin, trial.state)
        self.ongoing = jnp.where(self.ongoing.any(), self.ongoing, drawn)
        move, skill = jnp.split(self.ongoing, [self.n_options])
        self.note(skill=(skill * jnp.arange(1, len(skill) + 1)).sum())
        merits = move + look_up(look_up(self.skills, trial.state), skill)
        return jnp.where(merits >= best_of(merits, trial.available), 0.0, IMPOSSIBLE)

    def learn(self, trial: Trial) -> None:
        ahead = _SKILL_DISCOUNT * look_up(self.skills, trial.next_state).max(axis=1)
        targets = jnp.where(self.arrived(trial.next_state), 1.0, ahead)
        self.skills += self.learning_rate * trial.taken[:, None] * (targets[:, None] - self.skills)

        earned, weight = self.earned + self.weight * trial.reward, self.weight * self.discount
        offered = self.acts(trial.next_state, trial.next_available)
        goes_on = (self.ongoing * offered)[self.n_options :].any() & ~trial.done
        act = jnp.where(self.ongoing[: self.n_options].any(), jnp.pad(trial.choice, (0, len(targets))), self.ongoing)
        begun = self.origin[:, None] * act
        error = earned + weight * best_of(look_up(self.values, trial.next_state), offered) - (begun * self.values).sum()
        self.note(prediction_error=jnp.where(goes_on, jnp.nan, error))
        self.values += ~goes_on * self.learning_rate * error * begun
        self.ongoing *= goes_on
        self.earned, self.weight = goes_on * earned, jnp.where(goes_on, weight, 1.0)


class Hierarchical(Model, learner="hierarchical"):
    """An episode's first choice picks a subtask and learns from reward. The choices within it learn from points.

        within the subtask:   points_error = points - Q(state, choice)
        when it ends:         prediction_error = the episode's rewards - Q(first state, first choice)

    Each Q moves by `learning_rate` times its error, so the last step has two errors at once. It reads the points that
    its two options give from the columns `points_a` and `points_b`, and uses only those of the one chosen. This is our
    formulation of the model of Diuk et al. (2013).
    """

    example_task = "casino"
    columns = ("points_a", "points_b")

    learning_rate = ErrorDriven.learning_rate
    inverse_temperature = ValueLearner.inverse_temperature
    inverse_temperature_points = Parameter("how strongly points determine choice within a subtask", 0.0, typical=1.0)
    initial_value = ValueLearner.initial_value
    initial_points = Parameter("the points expected at the start of a session", typical=0.0, fixed=True)

    def check(self) -> None:
        super().check()
        if not self.layout.multistep or sorted(self.layout.options) != ["a", "b"]:
            raise PuzzleboxError("hierarchical needs episodes of several steps, with options labelled a and b.")

    def start(self) -> None:
        super().start()
        self.values = jnp.full((self.n_states, self.n_options), self.initial_value)
        self.points = jnp.full((self.n_states, self.n_options), self.initial_points)
        self.subtask, self.earned = jnp.zeros((self.n_states, self.n_options)), jnp.zeros(())

    def preferences(self, trial: Trial) -> Array:
        values, points = look_up(self.values, trial.state), look_up(self.points, trial.state)
        self.note(value=jnp.where(trial.first, values, points))
        return jnp.where(trial.first, self.inverse_temperature * values, self.inverse_temperature_points * points)

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        self.subtask = jnp.where(trial.first, trial.taken, self.subtask)
        self.earned = jnp.where(trial.first, 0.0, self.earned)
        points = jnp.array([trial.columns[f"points_{option}"] for option in self.layout.options])
        error = (trial.taken * (points - self.points)).sum()
        self.note(points_error=jnp.where(trial.first, jnp.nan, error))
        self.points += jnp.where(trial.first, 0.0, self.learning_rate * error) * trial.taken

    def learn(self, trial: Trial) -> None:
        self.earned += trial.reward
        error = self.earned - (self.subtask * self.values).sum()
        self.note(prediction_error=jnp.where(trial.done, error, jnp.nan))
        self.values += trial.done * self.learning_rate * error * self.subtask

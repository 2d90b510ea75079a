"""Models of discrete choice: what their authors write, and how a record or a task feeds their step."""

from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from puzzlebox.arrays import Columns, Integers
from puzzlebox.core.agent import Agent, Memory, Row
from puzzlebox.core.record import Record
from puzzlebox.core.responses import Distribution, TimedChoice
from puzzlebox.core.step import Given, take_step
from puzzlebox.core.task import FOR_MODEL, Outcome, Situation, Task, World, WorldState
from puzzlebox.core.trial import Trial
from puzzlebox.core.trial_tables import IMPROPER_CHOICE, MISSED, NO_CHOICE, encode_trials, tabulate_trials
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError

# Finite, so that an option that is not offered has probability 0 and still a gradient.
IMPOSSIBLE = -1e30


class Model(Agent):
    """A learner in trials. Write `start`, `preferences` and `learn`."""

    responses: ClassVar[tuple[str, ...]] = ("choice",)

    def preferences(self, trial: Trial) -> Array:
        """The log odds of the options, up to a constant."""
        return jnp.zeros(self.n_options)

    def policy(self, trial: Trial) -> Array:
        """The log-probability of each option: a softmax of the preferences, over those on offer."""
        return log_softmax(self._one_each("preferences", self.preferences(trial)), trial.available)

    def _one_each(self, method: str, result: ArrayLike | None) -> Array:
        numbers = None if result is None else jnp.asarray(result)
        if numbers is None or numbers.shape != (self.n_options,):
            found = "None" if numbers is None else f"shape {numbers.shape}"
            raise PuzzleboxError(f"{self.name}: `{method}` must return one number for each option, not {found}.")
        return numbers

    def decide(self, trial: Trial) -> Array:
        """The policy for a choice that is really made. It is left in `self.probability`, for learning to use."""
        self.pass_on(Model, lambda held: held._decide_for_holder(trial))
        log_policy = self._one_each("policy", self._policy_with_parts(trial))
        self.probability = jnp.exp(log_policy)
        self.note(probability=self.probability)
        return log_policy

    def _decide_for_holder(self, trial: Trial) -> None:
        self.decide(trial)
        self.probability += 1e-100  # a holder takes its logarithm, which has no gradient at 0

    def _policy_with_parts(self, trial: Trial) -> Array:
        """Refuses a policy that passes over the preferences which parts add to."""
        adding = [str(part) for part in type(self).specification.parts if "preferences" in vars(part.definition)]
        if not (adding and self.is_users_own("policy")):
            return self.policy(trial)
        asked, preferences = [], self.preferences
        vars(self)["preferences"] = lambda trial: (asked.append(trial), preferences(trial))[1]  # type: ignore[func-returns-value]
        log_policy = self.policy(trial)
        del vars(self)["preferences"]
        if not asked:
            raise PuzzleboxError(
                f"{adding[0]} adds to the preferences, which the `policy` of {self.name} never asks for. Rename that "
                "method `preferences`: log-probabilities are log odds too."
            )
        return log_policy

    def foresee(self, trial: Trial) -> Array:
        """The probability of each option in a step that is only imagined, so that nothing is reported."""
        notes = dict(self.notes)
        probability = jnp.exp(self.policy(trial))
        self._notes = notes
        return probability

    def further_responses(self, trial: Trial) -> dict[str, Distribution]:
        """The distribution of each of its `responses` beside the choice, such as a time, given that choice."""
        return {}

    def choice_with_time(self, trial: Trial) -> TimedChoice | None:
        """Where one process makes the choice and its `rt`, that process. `policy` is then its marginal."""
        return None

    def read_outs(self, trial: Trial) -> dict[str, Distribution]:
        """Like `further_responses`, but for those that follow learning, and that count on forced trials too."""
        return {}

    def notice(self, trial: Trial) -> None:
        """Take in the choice. Unlike `learn`, which follows it, this also runs when there is no feedback."""

    def learn(self, trial: Trial) -> None:
        """Take in the outcome."""

    def absorb(self, trial: Trial, feedback: Array | bool = True) -> None:
        """Take in a whole trial."""
        self.pass_on(Model, lambda held: held.absorb(trial, feedback))
        self.notice(trial)
        memory, notes = self.memory, dict(self.notes)
        self.learn(trial)
        self._undo_unless(feedback, memory, notes)

    def _undo_unless(self, keep: Array | bool, memory: Memory, notes: Row) -> None:
        """Where `keep` is false, go back to an earlier memory, and blank what was noted since."""
        self.undo_unless(keep, memory)
        for name, new in self.notes.items():
            if keep is not True and new is not notes.get(name):
                self.notes[name] = jnp.where(keep, new, jnp.nan)

    @classmethod
    def encode(cls, data: Trials | Events) -> Record:
        if not isinstance(data, Trials):
            raise PuzzleboxError(f"{cls.name} is a model of trials, but these data are events in continuous time.")
        for name in {*cls.columns} & {*cls.responses}:
            raise PuzzleboxError(
                f"{cls.name} has {name} among its columns, where it could be read before it is made. As one of its "
                "responses, it is in `trial.columns` for `notice` and `learn`."
            )
        return encode_trials(data, cls.columns, cls.responses, {each.column for each in cls.declared().values()})

    def replay(self, row: Row) -> Array:
        kind, before = type(self), self.memory
        situation = Situation(row.get("state"), row.get("available"), {n: row[f"column:{n}"] for n in kind.columns})
        given = {
            name: Given(row[f"response:{name}"], row.get(f"known:{name}", True))
            for name in kind.responses
            if name != "choice"
        }
        given["choice"] = Given(jax.nn.one_hot(row["choice"], self.n_options, dtype=float))
        told = {name: row[name] for name in ("done", "forgone", "feedback", "cut_off", "win_rule") if name in row}
        answer = Outcome(row["reward"], **told), Situation(row.get("next_state"), row.get("next_available"))  # type: ignore[arg-type]
        before_outcome: dict[str, Array] = {}

        def recorded(choice: Array) -> tuple[Outcome, Situation]:
            before_outcome.update(self.notes)
            return answer

        try:
            trial = Trial.facing(self.layout, situation, row.get("first", True))
            step = take_step(self, trial._replace(free=row.get("scored", True)), given, recorded)
        except KeyError as error:
            error.add_note("A model can read the columns named in its `columns`, and after the choice its responses.")
            raise
        self._undo_unless(row.get("teaches", True), before, before_outcome)
        log_likelihood = jnp.where(row.get("scored", True), step.log_likelihood, 0.0)
        if isinstance(step.of_read_outs, float):
            return log_likelihood
        return log_likelihood + jnp.where(row.get("teaches", True), step.of_read_outs, 0.0)

    def act(self, task: World, world: WorldState, previous: Row) -> tuple[WorldState, dict[str, Array]]:
        assert isinstance(task, Task)
        kind, situation, row = type(self), task.situation(world), dict[str, Array]()
        shown = {name: self.prompt[FOR_MODEL + name] for name in kind.columns if FOR_MODEL + name in self.prompt}
        situation = situation._replace(columns={**situation.columns, **shown})

        def answer(choice: Array) -> tuple[Outcome, Situation]:
            nonlocal world
            world, outcome = task.step(world, choice, self.noise)
            then = outcome.reached or task.situation(world)
            row.update(_recorded(situation, outcome, then, task.continuing, self.layout.multistep))
            return outcome, then

        trial, given, before = Trial.facing(self.layout, situation, previous.get("done", True)), {}, self.memory
        if situation.forced is not None:
            trial = trial._replace(free=situation.forced < 0)
            given["choice"] = Given(
                jax.nn.one_hot(situation.forced, self.n_options, dtype=float), situation.forced >= 0
            )
        try:
            step = take_step(self, trial, given, answer)
        except KeyError as error:
            if error.args[0] not in kind.columns:
                raise
            when = "" if row else " before the choice"
            raise PuzzleboxError(
                f"{kind.name} reads the column {error}, which this task does not provide{when}."
            ) from None

        code = (step.responses.pop("choice") * jnp.arange(self.n_options)).sum()
        if step.answered is not True:
            self.undo_unless(step.answered, before)
            code, row["reward"] = (
                jnp.where(step.answered, code, MISSED),
                jnp.where(step.answered, row["reward"], jnp.nan),
            )
        code = jnp.where(step.proper, jnp.where(jnp.isnan(self.probability.sum()), NO_CHOICE, code), IMPROPER_CHOICE)
        row = {"choice": code.astype(jnp.int8 if self.n_options < 127 else jnp.int32)} | row | step.responses
        counts = trial.first if self.layout.multistep and not task.continuing else True
        row["clock"] = (previous.get("clock", 0) + jnp.asarray(counts)).astype(jnp.int32)
        if self.layout.multistep:
            row["step"] = jnp.where(trial.first, 1, previous.get("step", 0) + 1).astype(jnp.int32)
        return world, row

    @classmethod
    def script_row(cls, task: World, previous: Row) -> Array:
        """A script has a row for each trial."""
        return previous["clock"] if task.clock_counts_steps else previous["clock"] - 1 + previous["done"]

    @classmethod
    def opening_row(cls) -> dict[str, int]:
        return {"done": True}

    @classmethod
    def tabulate(cls, task: World, rows: Columns, starts: Integers) -> tuple[Columns, Integers]:
        assert isinstance(task, Task)
        return tabulate_trials(cls.name, task, rows, starts), starts


def _recorded(situation: Situation, outcome: Outcome, then: Situation, continuing: bool, multistep: bool) -> Row:
    """What a lab would write down about a step, beside the responses."""
    row = {"reward": jnp.asarray(outcome.reward, float), **situation.columns, **outcome.columns}
    optional = {"state": situation.state, "available": situation.available, "forgone": outcome.forgone}
    if outcome.feedback is not True:
        row["reward"] = jnp.where(outcome.feedback, row["reward"], jnp.nan)
    if multistep:
        row["done"] = jnp.asarray(outcome.done)
    if multistep and (continuing or outcome.cut_off is not False):
        optional |= {
            "cut_off": jnp.asarray(outcome.cut_off),
            "next_state": then.state,
            "next_available": then.available,
        }
    return row | {name: column for name, column in optional.items() if column is not None}


def log_softmax(preferences: Array, available: Array) -> Array:
    """Log-probabilities in proportion to `exp(preferences)`, over the options on offer."""
    offered = jnp.where(available, preferences, IMPOSSIBLE)
    if offered.shape == (2,):  # the same with one exponential
        gap = offered[1] - offered[0]
        second = gap > 0
        behind = jnp.where(second, -gap, gap)
        return jnp.where(second == jnp.array([False, True]), 0.0, behind) - jnp.log(1 + jnp.exp(behind))
    shifted = offered - jax.lax.stop_gradient(offered.max())
    return shifted - jnp.log(jnp.exp(shifted).sum())


def safe_log(probability: Array) -> Array:
    """The logarithm of a probability that may be exactly 0, finite and with a finite gradient."""
    return jnp.log(probability + 1e-100)

"""Models of discrete choice: what their authors write, and how a trial runs through it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray

from puzzlebox.core.agent import Agent, Row
from puzzlebox.core.record import Record, further_columns
from puzzlebox.core.setting import Layout, Rewards
from puzzlebox.core.task import Situation, Task
from puzzlebox.data import Trials
from puzzlebox.errors import PuzzleboxError

# Finite, so that an option that is not offered has probability 0 and still a gradient.
IMPOSSIBLE = -1e30


class Trial(NamedTuple):
    """One step of an episode. States and choices are masks of 0 and 1, so `trial.choice @ values` picks a value.

    Before the choice, the fields from `choice` on are None.
    """

    state: Array
    available: Array  # true for the options on offer
    first: Array | bool  # whether the episode starts here
    columns: Mapping[str, Array]  # those that the model names in its own `columns`
    choice: Array = None  # type: ignore[assignment]
    reward: Array = None  # type: ignore[assignment]
    done: Array | bool = None  # type: ignore[assignment]
    next_state: Array = None  # type: ignore[assignment]
    next_available: Array = None  # type: ignore[assignment]
    forgone: Array = None  # type: ignore[assignment]  # each other option's payoff, where `seen`
    seen: Array = None  # type: ignore[assignment]

    @property
    def taken(self) -> Array:
        """A mask over states x options of what was just done."""
        return self.state[:, None] * self.choice

    @property
    def ahead(self) -> "Trial":
        """The next step, before its choice. It has this step's columns, and no state if the episode is over."""
        return Trial(self.next_state, self.next_available, False, self.columns)


class Model(Agent):
    """A learner in trials. Write `start`, `preferences` and `learn`."""

    def preferences(self, trial: Trial) -> Array:
        """The log odds of the options, up to a constant."""
        return jnp.zeros(self.n_options)

    def policy(self, trial: Trial) -> Array:
        """The log-probability of each option: a softmax of the preferences, over those on offer."""
        return log_softmax(self._one_each("preferences", self.preferences(trial)), trial.available)

    def _one_each(self, method: str, result: Any) -> Array:
        if result is None or (result := jnp.asarray(result)).shape != (self.n_options,):
            found = "None" if result is None else f"shape {result.shape}"
            raise PuzzleboxError(f"{self.name}: `{method}` must return one number for each option, not {found}.")
        return result

    def decide(self, trial: Trial) -> Array:
        """The policy for a choice that is really made. It is left in `self.probability`, for learning to use."""
        log_policy = self._one_each("policy", self.policy(trial))
        self.probability = jnp.exp(log_policy)
        self.note(probability=self.probability)
        return log_policy

    def foresee(self, trial: Trial) -> Array:
        """The probability of each option in a step that is only imagined, so that nothing is reported."""
        notes = dict(self.notes)
        probability = jnp.exp(self.policy(trial))
        self._notes = notes
        return probability

    def notice(self, trial: Trial) -> None:
        """Take in the choice. Unlike `learn`, which follows it, this also runs when there is no feedback."""

    def learn(self, trial: Trial) -> None:
        """Take in the outcome."""

    def absorb(self, trial: Trial, feedback: Array | bool = True) -> None:
        """Take in a whole trial."""
        self.notice(trial)
        self._only_if(feedback, lambda: self.learn(trial))

    def _only_if(self, condition: Array | bool, change: Callable[[], None]) -> None:
        memory, notes = self.memory, dict(self.notes)
        change()
        self.undo_unless(condition, memory)
        for name, new in self.notes.items():
            if new is not notes.get(name):
                self.notes[name] = jnp.where(condition, new, jnp.nan)

    def before_choice(self, situation: Situation, first: Array | bool) -> Trial:
        """A situation as the model sees it."""
        state = jnp.ones(1) if situation.state is None else state_mask(situation.state, self.n_states)
        available = jnp.ones(self.n_options, bool) if situation.available is None else situation.available.astype(bool)
        if missing := [name for name in self.columns if name not in situation.columns]:
            raise PuzzleboxError(f"{self.name} reads the column {missing[0]!r}, which this task does not provide.")
        return Trial(state, available, first, situation.columns)

    def after_choice(
        self, trial: Trial, choice: Array, reward: Array, done: Array | bool, then: Situation, forgone: Array | None
    ) -> Trial:
        """The trial completed by a choice, its outcome and the situation that follows."""
        following = self.before_choice(then._replace(columns=trial.columns), done)
        forgone = jnp.full(self.n_options, jnp.nan) if forgone is None else forgone
        seen = ~jnp.isnan(forgone) & (choice == 0)
        return trial._replace(
            choice=choice,
            reward=reward,
            done=done,
            next_state=jnp.where(done, 0.0, 1.0) * following.state,  # all 0, so that nothing bootstraps across the end
            next_available=following.available | done,
            forgone=jnp.where(seen, forgone, 0.0),
            seen=seen.astype(float),
        )

    @classmethod
    def encode(cls, data: Any) -> Record:
        if not isinstance(data, Trials):
            raise PuzzleboxError(f"{cls.name} is a model of trials, but these data are events in continuous time.")
        multistep = not data.ends_episode.all()
        # Nobody gets feedback halfway through an episode and calls it missing.
        reward = np.where(np.isnan(data.reward) & ~data.ends_episode, 0.0, data.reward) if multistep else data.reward
        feedback = ~np.isnan(reward)
        columns: dict[str, NDArray[Any]] = {"choice": data.choice, "reward": np.where(feedback, reward, 0.0)}
        # Flags that never vary are left out, and the compiler drops the work that they would cause.
        flags = {"teaches": data.teaches, "scored": data.scored, "feedback": feedback}
        columns |= {name: flag for name, flag in flags.items() if not flag.all()}
        optional = {"available": data.available, "forgone": data.forgone}
        columns |= {name: column for name, column in optional.items() if column is not None}
        if len(data.states) > 1:
            columns["state"] = data.state
        if multistep:
            columns |= {f"next_{n}": np.roll(columns[n], -1, axis=0) for n in ("state", "available") if n in columns}
            columns |= {"done": data.ends_episode, "first": np.roll(data.ends_episode, 1)}
        rewards, endless = Rewards.of(reward[data.teaches]), data.ends_episode.sum() == len(data.memory_starts) - 1
        is_choice = True if data.available is None else data.available.sum(axis=1) > 1
        return Record(
            data.table.copy(deep=False),  # so that later edits cannot show in the results
            columns | further_columns(data.table, cls.columns, data.teaches),
            Layout(data.options, data.states, multistep, data.forgone is not None),
            # A step's mean reward is no guide to what an episode brings, so values then start at 0.
            replace(rewards, neutral=0.0, endless=bool(endless)) if multistep else rewards,
            np.where(data.scored & is_choice, data.choice, -1),
            data.subject_starts,
            data.session_starts,
            data.memory_starts,
        )

    def replay(self, row: Row) -> Array:
        further = {name: row[f"column:{name}"] for name in self.columns}
        trial = self.before_choice(Situation(row.get("state"), row.get("available"), further), row.get("first", True))
        memory, teaches = self.memory, row.get("teaches", True)
        log_policy = self.decide(trial)
        choice = jax.nn.one_hot(row["choice"], self.n_options, dtype=float)
        log_probability = jnp.where(choice > 0, log_policy, 0.0).sum()
        self.note(choice_probability=jnp.where(row["choice"] >= 0, jnp.exp(log_probability), jnp.nan))
        then = Situation(row.get("next_state"), row.get("next_available"))
        trial = self.after_choice(trial, choice, row["reward"], row.get("done", True), then, row.get("forgone"))
        self._only_if(teaches, lambda: self.absorb(trial, row.get("feedback", True)))
        self.undo_unless(teaches, memory)
        return jnp.where(row.get("scored", True), log_probability, 0.0)

    def act(self, task: Task, world: Any, previous: Row) -> tuple[Any, dict[str, Array]]:
        situation = task.situation(world)
        trial = self.before_choice(situation, previous.get("done", True))
        self.decide(trial)
        choice = self.noise.one_hot(self.probability)
        self.note(choice_probability=(choice * self.probability).sum())
        world, outcome = task.step(world, choice, self.noise)
        reward = jnp.asarray(outcome.reward, float)
        self.absorb(self.after_choice(trial, choice, reward, outcome.done, task.situation(world), outcome.forgone))

        code = jnp.where(jnp.isnan(self.probability.sum()), -1, (choice * jnp.arange(self.n_options)).sum())
        row = {"choice": code.astype(_code_type(self.n_options))}
        row |= {"reward": reward, **situation.columns, **outcome.columns}
        optional = {"state": situation.state, "available": situation.available, "forgone": outcome.forgone}
        row |= {name: column for name, column in optional.items() if column is not None}
        counts = trial.first if self.layout.multistep and not task.continuing else True
        row["clock"] = (previous.get("clock", 0) + jnp.asarray(counts)).astype(jnp.int32)
        if self.layout.multistep:
            row["done"] = jnp.asarray(outcome.done)
            row["step"] = jnp.where(trial.first, 1, previous.get("step", 0) + 1).astype(jnp.int32)
        return world, row

    @classmethod
    def opening_row(cls) -> dict[str, Any]:
        return {"done": True}

    @classmethod
    def tabulate(cls, task: Task, rows: dict[str, Any], starts: NDArray[Any]) -> tuple[dict[str, Any], NDArray[Any]]:
        layout = task.layout
        if rows["choice"].min(initial=0) < 0:
            raise PuzzleboxError(f"The probabilities of {cls.name} turned into NaN, so it could not choose.")
        rows.pop("done", None)
        clock = rows.pop("clock")
        table = {"trial": np.ones_like(clock) if task.continuing else clock}
        if "step" in rows:
            table["step"] = rows.pop("step")
        if "state" in rows:
            table["state"] = pd.Categorical.from_codes(rows.pop("state"), layout.states, validate=False)
        if "available" in rows:
            table["available"] = _offers(rows.pop("available"), layout.options)
        table["choice"] = pd.Categorical.from_codes(rows.pop("choice"), layout.options, validate=False)
        table["reward"] = rows.pop("reward")
        if "forgone" in rows:
            table |= by_option({"reward": rows.pop("forgone")}, layout.options)
        return table | by_option(rows, layout.options), starts


@partial(jax.jit, static_argnums=1)
def state_mask(state: Array, count: int) -> Array:
    """1 at the state's index and 0 elsewhere, under a name that the engine recognises."""
    return (jnp.arange(count) == state).astype(float)


def log_softmax(preferences: Array, available: Array) -> Array:
    """Log-probabilities in proportion to `exp(preferences)`, over the options on offer."""
    offered = jnp.where(available, preferences, IMPOSSIBLE)
    shifted = offered - jax.lax.stop_gradient(offered.max())
    return shifted - jnp.log(jnp.exp(shifted).sum())


def safe_log(probability: Array) -> Array:
    """The logarithm of a probability that may be exactly 0, finite and with a finite gradient."""
    return jnp.log(probability + 1e-100)


def by_option(quantities: Mapping[str, NDArray[Any]], options: tuple[str, ...]) -> dict[str, NDArray[Any]]:
    """Columns of a table, in which a quantity with one number per option becomes `<name>_<option>`."""
    columns = {}
    for name, values in quantities.items():
        if values.ndim == 1:
            columns[name] = values
        else:
            flat = values.reshape(len(values), -1)
            labels = options if values.shape[1:] == (len(options),) else range(1, flat.shape[1] + 1)
            columns |= {f"{name}_{label}": flat[:, index] for index, label in enumerate(labels)}
    return columns


def _code_type(count: int) -> Any:
    return jnp.int8 if count < 127 else jnp.int32


def _offers(available: NDArray[Any], options: tuple[str, ...]) -> pd.Categorical:
    packed = np.ascontiguousarray(np.packbits(available.astype(bool), axis=1))
    codes = np.zeros(len(packed), np.int64)
    for byte in packed.T:
        codes = pd.factorize(codes * 256 + byte)[0]
    example = np.zeros(codes.max() + 1, int)
    example[codes] = np.arange(len(codes))
    labels = ["|".join(np.array(options)[offer.astype(bool)]) for offer in available[example]]
    return pd.Categorical.from_codes(codes, labels)

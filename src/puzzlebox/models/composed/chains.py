"""The belief about which of several policies is choosing: filtered as the trials come, and smoothed in hindsight."""

from dataclasses import replace
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.arrays import Floats, Integers
from puzzlebox.core import Mechanism, Model, Trial, rate, safe_log
from puzzlebox.core.agent import Row
from puzzlebox.core.model import IMPOSSIBLE
from puzzlebox.core.record import TIME_PASSES, Record
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.values import look_up

_POSTERIOR, _MOVES = "chain posterior", "chain moves"  # noted for the backward pass, which takes them away


class Chain(Model):
    """A strategy holds for a whole episode. Choosing by the belief is the same as drawing the hidden chain."""

    _of_parts = True
    _moves_on_misses: ClassVar[bool] = False

    def first_belief(self) -> Array:
        """The strategies' probabilities at the start of a session."""
        raise NotImplementedError

    def strategy_transitions(self) -> Array:
        """From each strategy to each, between one episode and the next."""
        raise NotImplementedError

    def likelihoods(self, trial: Trial) -> Array:
        """Of what was just done, under each strategy."""
        raise NotImplementedError

    def mixed(self, probabilities: Array, trial: Trial) -> Array:
        """The log-probabilities of the options, from each strategy's probabilities."""
        self.note(**{f"strategy_belief_{number}": each for number, each in enumerate(self.strategy_belief, 1)})
        return jnp.where(trial.available, safe_log(look_up(probabilities, self.strategy_belief)), IMPOSSIBLE)

    def start(self) -> None:
        super().start()
        self.strategy_belief = self.first_belief()

    def _moves(self, done: Array | bool) -> Array:
        return jnp.where(done, self.strategy_transitions(), jnp.eye(len(self.strategy_belief)))

    def notice(self, trial: Trial) -> None:
        joint = self.strategy_belief * jnp.where(trial.free, self.likelihoods(trial), 1.0) + 1e-150
        vars(self)["_posterior"] = posterior = joint / joint.sum()
        super().notice(trial)
        self.strategy_belief = look_up(self._moves(trial.done), posterior)

    def replay(self, row: Row) -> Array:
        before, log_likelihood, teaches = self.strategy_belief, super().replay(row), row.get("teaches", True)
        moves = self._moves(row.get("done", True) & (teaches | self._moves_on_misses))
        if "teaches" in row and self._moves_on_misses:
            self.strategy_belief = jnp.where(teaches, self.strategy_belief, look_up(moves, before))
        self.note(**{_POSTERIOR: jnp.where(teaches, vars(self)["_posterior"], before), _MOVES: moves})
        stays = jnp.diag(self.strategy_transitions())
        self.note(**{f"strategy_stay_{number}": each for number, each in enumerate(stays, 1)})
        return log_likelihood

    @classmethod
    def encode(cls, data: Trials | Events) -> Record:
        record = super().encode(data)
        if not (cls._moves_on_misses and "teaches" in record.columns):
            return record
        return replace(record, columns=record.columns | {TIME_PASSES: ~record.columns["teaches"]})

    @classmethod
    def in_hindsight(cls, variables: dict[str, Floats], starts: Integers) -> dict[str, Floats]:
        found = dict(super().in_hindsight(variables, starts))
        smoothed, moves = found.pop(_POSTERIOR).copy(), found.pop(_MOVES)
        lengths = np.diff(starts)
        for back in range(2, lengths.max() + 1):
            rows = starts[1:][lengths >= back] - back
            joint = smoothed[rows, :, None] * moves[rows]
            smoothed[rows] = (joint @ (smoothed[rows + 1] / (joint.sum(axis=1) + 1e-300))[..., None])[..., 0]
        return {f"strategy_probability_{number}": each for number, each in enumerate(smoothed.T, 1)} | found


class Disengagement(Chain, part="disengagement"):
    """Now and then it stops attending for a while, and guesses. It goes on learning.

        after each trial:    engaged -> guessing with disengagement_rate;    guessing -> engaged with return_rate

    A session starts with the two in their long-run shares. Strategy 1 is the learner and strategy 2 the guessing.
    `lapse` is the same without memory. This is our formulation, after the lapse states of Ashwood et al. (2022).
    """

    order = 9.5

    disengagement_rate = rate("the probability of starting to guess after a trial", 0.01)
    return_rate = rate("the probability of attending again after a guess", 0.08, spread=1.0)
    embodies = Mechanism(
        "disengagement",
        "disengagement_rate",
        "spells of guessing",
        size="disengagement_rate / (disengagement_rate + return_rate)",
        rival=True,
        narrows=("return_rate", 0.0, 0.25),
    )

    def check(self) -> None:
        super().check()
        if type(self)._moves_on_misses:
            raise PuzzleboxError("disengagement is a switching model itself. Give `random` as one more strategy.")

    def first_belief(self) -> Array:
        shares = jnp.stack([self.return_rate + 1e-100, self.disengagement_rate])
        return shares / shares.sum()

    def strategy_transitions(self) -> Array:
        leaves, returns = self.disengagement_rate, self.return_rate
        return jnp.array([[1 - leaves, leaves], [returns, 1 - returns]])

    def policy(self, trial: Trial) -> Array:
        vars(self)["_policies"] = jnp.stack([jnp.exp(super().policy(trial)), trial.available / trial.available.sum()])
        return self.mixed(vars(self)["_policies"], trial)

    def likelihoods(self, trial: Trial) -> Array:
        return (vars(self)["_policies"] * trial.choice).sum(axis=1)

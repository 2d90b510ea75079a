"""Parts that change how much an outcome teaches, by what the learner has met or is sure of."""

import re
from collections.abc import Sequence
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.core import Parameter, Trial, log_softmax, pull, rate
from puzzlebox.data import Events, Trials
from puzzlebox.data.cells import listed
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.parts.stimulus import Stimulus
from puzzlebox.models.values import ErrorDriven, ValueLearner, look_up

_MOST_COMPOUNDS = 200


class PearceHall(ValueLearner, part="pearce-hall"):
    """A surprising outcome makes its option quicker to learn about: the hybrid of Pearce-Hall and Rescorla-Wagner.

        Q += learning_rate * associability * error
        associability += associability_rate * (min(|error| / largest_error, 1) - associability)

    Each state and option has its own, which starts at `initial_associability`. The form is that of Li et al. (2011),
    known second-hand.
    """

    associability_rate = rate("how fast associability follows the size of errors")
    initial_associability = rate("every associability at the start of a session", 1.0, fixed=True)
    largest_error = Parameter(
        "the error that is a complete surprise: the range of the rewards",
        0.0,
        typical=lambda rewards: (rewards.highest - rewards.lowest) or rewards.scale,
        unit="reward",
        fixed=True,
    )

    def start(self) -> None:
        super().start()
        self.associabilities = jnp.full((self.n_states, self.n_options), self.initial_associability)

    def preferences(self, trial: Trial) -> Array:
        self.note(associability=look_up(self.associabilities, trial.state))
        return super().preferences(trial)

    def correct(self, taken: Array, error: Array) -> None:
        own = jnp.where(taken > 0, self.associabilities, 0.0).sum()
        super().correct(taken, own * error)
        surprise = jnp.minimum(jnp.abs(error) / (self.largest_error + 1e-100), 1)
        self.associabilities += self.associability_rate * (taken > 0) * (surprise - own)


class Confidence(ErrorDriven, part="confidence"):
    """With `stimulus`: how much a trial teaches depends on how clearly the stimulus favoured the choice.

        confidence = the choice's probability by the stimulus's pull alone
        logit(learning rate) += confidence_weight * (2 * confidence - 1)

    A negative weight gives the stronger updating after hard trials that Lak et al. (2020) report, known second-hand.
    The form is ours.
    """

    example_task = "psychometric"
    order = 3

    confidence_weight = pull("what full confidence adds to the log odds of the learning rate", spread=1.0, limit=10.0)

    def check(self) -> None:
        super().check()
        if not isinstance(self, Stimulus):
            raise PuzzleboxError("confidence is in a stimulus, so it needs +stimulus too.")

    def start(self) -> None:
        super().start()
        self.rate_odds = jnp.ones(())

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        assert isinstance(self, Stimulus)
        confidence = (trial.choice * jnp.exp(log_softmax(self.pull_of_stimuli(trial), trial.available))).sum()
        self.note(confidence=confidence)
        self.rate_odds = jnp.exp(self.confidence_weight * (2 * confidence - 1))

    def step_size(self, error: Array) -> Array:
        usual = super().step_size(error)
        return usual * self.rate_odds / (1 - usual + usual * self.rate_odds)


def _cues_of(states: Sequence[str]) -> list[set[str]]:
    """By words where any state joins two with a plus, and else by letters if all are written so."""
    if not any(re.search(r"\w\s*\+\s*\w", state) for state in states):
        letters = [re.fullmatch(r"(?!CS)([A-Z]{1,3})[-+?]?", state) for state in states]
        return [set(each[1]) for each in letters if each] if all(letters) else [{state} for state in states]
    return [{*re.split(r"(?<=\S)\s*\+\s*(?=\w)", state)} for state in states]


class Compound(ValueLearner, part="compound"):
    """A state is a set of cues whose values add up and share one error, as Rescorla and Wagner have it.

        Q(state) = sum over its cues of V(cue);    V(each of them) += learning_rate * (reward - Q(state))

    Write the states as `tone` and `tone+light`, or all with a capital for each of up to three cues, as `A+` and `AB?`,
    whose last sign is passed over. Each cue starts at `initial_value`.
    """

    example_task = "cues(states=A AB C, probabilities=(0.9, 0.9, 0.2))"

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return isinstance(data, Trials) and any(
            a & b for a, b in combinations(_cues_of(data.states[:_MOST_COMPOUNDS]), 2)
        )

    @classmethod
    def notes_on_data(cls, data: Trials | Events) -> list[str]:
        assert isinstance(data, Trials)
        return [*super().notes_on_data(data), f"The cues are {listed(sorted(set().union(*_cues_of(data.states))))}."]

    def _shared(self) -> np.ndarray:
        cues = _cues_of(self.layout.states)
        return np.array([[len(one & other) for other in cues] for one in cues], float)

    def check(self) -> None:
        super().check()
        if self.n_states > _MOST_COMPOUNDS or self._shared().max() < 2:
            raise PuzzleboxError(
                f"compound needs at most {_MOST_COMPOUNDS} states, and some of several cues. Write them all with "
                "capitals, as A and AB, or as words, as tone and tone+light."
            )

    def start(self) -> None:
        super().start()
        self.values *= np.diag(self._shared())[:, None]

    def credit(self, name: str, present: Array) -> Array:
        own = super().credit(name, present)
        return jax.vmap(look_up, (None, 0))(own, jnp.array(self._shared())) if name == "values" else own

"""Several models as the strategies of one subject. All of them see every trial, and learn from it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import permutations
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from puzzlebox.arrays import Floats
from puzzlebox.core import Model, Noise, Parameter, Trial, safe_log
from puzzlebox.core.record import Record
from puzzlebox.core.responses import TimedChoice
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.composed.chains import Chain

MOST_STRATEGIES = 6


class _OneOf(NamedTuple):
    """The choice and the time of whichever strategy is in charge."""

    belief: Array
    each: list[TimedChoice]

    def log_densities(self, choice: Array, time: Array) -> Array:
        return jnp.stack([each.log_density(choice, time) for each in self.each])

    def log_density(self, choice: Array, time: Array) -> Array:
        return jax.nn.logsumexp(safe_log(self.belief) + self.log_densities(choice, time))

    def log_probability_of_miss(self) -> None:
        return None

    def draw(self, noise: Noise) -> tuple[Array, Array]:
        choices, times = map(jnp.stack, zip(*(each.draw(noise) for each in self.each), strict=True))
        which = noise.one_hot(self.belief)
        return which @ choices, which @ times


class Strategies(Chain):
    """Holds the models of the setting `made_of` as `strategy_1`, `strategy_2` and so on."""

    made_of: ClassVar[tuple[type[Model], ...]] = ()
    _moves_on_misses = True

    def __init_subclass__(cls) -> None:
        for number, held in enumerate(given := vars(cls).get("made_of", ()), 1):
            setattr(cls, f"strategy_{number}", held)
        if given:
            _require_alike(given)
            cls.responses, cls.example_task = given[0].responses, given[0].example_task
            for name, parameter in cls.of_the_chain(len(given)).items():
                setattr(cls, name, parameter)
        super().__init_subclass__()

    @classmethod
    def of_the_chain(cls, count: int) -> dict[str, Parameter]:
        """The parameters that say which strategy chooses."""
        raise NotImplementedError

    @classmethod
    def spelt(cls, settings: Mapping[str, Any]) -> str:
        held = settings["made_of"]
        inner = f"{held[0].name}, strategies={len(held)}" if len({*held}) == 1 else ", ".join(e.name for e in held)
        return f"{cls.name.lower()}({inner})"

    @classmethod
    def relabellings(cls) -> list[tuple[int, ...]]:
        held = cls.made_of
        return [order for order in permutations(range(len(held))) if tuple(held[each] for each in order) == held]

    @classmethod
    def relabelled(cls, values: Mapping[str, Floats], order: tuple[int, ...]) -> dict[str, Floats]:
        def source(name: str) -> str:
            own = re.match(r"strategy_\d_|switch_odds_\d_to_\d", name)
            return re.sub(r"\d", lambda n: str(order[int(n[0]) - 1] + 1), own[0]) + name[own.end() :] if own else name

        return {name: values[source(name)] for name in values if source(name) in values}

    def _policies(self) -> Array:
        return jnp.stack([self._held[f"strategy_{each + 1}"].probability for each in range(len(self.made_of))])  # type: ignore[attr-defined]

    def preferences(self, trial: Trial) -> Array:
        return self.mixed(self._policies(), trial)

    def choice_with_time(self, trial: Trial) -> _OneOf | None:
        if "rt" not in self.made_of[0].responses:
            return None
        each = (getattr(self, f"strategy_{number + 1}") for number in range(len(self.made_of)))
        return _OneOf(self.strategy_belief, [held.choice_with_time(trial) for held in each])

    def likelihoods(self, trial: Trial) -> Array:
        of_choice = (self._policies() * trial.choice).sum(axis=1)
        if (timed := Strategies.choice_with_time(self, trial)) is None:
            return of_choice
        known = ~jnp.isnan(time := trial.columns["rt"])
        logarithms = timed.log_densities(trial.choice, jnp.where(known, time, 1.0))
        return jnp.where(known, jnp.exp(logarithms - logarithms.max()), of_choice)

    def check(self) -> None:
        super().check()
        if "rt" in self.made_of[0].responses and any(e.definition.role for e in type(self).specification.parts):
            raise PuzzleboxError(f"The strategies of {self.name} have times, so give any part to each of them.")

    @classmethod
    def notes_on_data(cls, data: Trials | Events) -> list[str]:
        return list(dict.fromkeys(note for held in cls.made_of for note in held.notes_on_data(data)))

    @classmethod
    def encode(cls, data: Trials | Events) -> Record:
        """A strategy may take the rewards on a scale of its own, as with `stakes`."""
        record = super().encode(data)
        felt = {
            replace(held.encode(data).rewards, columns=()) for held in dict.fromkeys(cls.made_of) if held.declared()
        }
        if len(felt) > 1:
            raise PuzzleboxError(
                f"The strategies of {cls.name} take rewards on different scales. Code them as 0 and 1."
            )
        return replace(record, rewards=replace(felt.pop(), columns=record.rewards.columns)) if felt else record


def _require_alike(given: tuple[type[Model], ...]) -> None:
    for held in given:
        if not issubclass(held, Model) or held.held_out_only:
            raise PuzzleboxError(f"A strategy is a rule for trials, which {held.name} is not.")
        if issubclass(held, Chain):
            raise PuzzleboxError(f"{held.name} has strategies of its own. List them all in one model.")
        timed = held.choice_with_time is not Model.choice_with_time and not getattr(held, "deadline", 0)
        if held.responses != given[0].responses or held.responses != ("choice", *["rt"] * timed):
            raise PuzzleboxError(
                "Strategies explain the choice alone, or all of them its time too, by diffusion or race without a "
                f"deadline. {held.name} does not fit that."
            )


class Switching(Strategies):
    """A hidden Markov chain, which starts each session with equal probabilities, says which strategy chooses."""

    @classmethod
    def of_the_chain(cls, count: int) -> dict[str, Parameter]:
        return {
            f"switch_odds_{one}_to_{other}": Parameter(
                f"the odds of going from strategy {one} to {other} after a trial, against staying", 0.0, typical=0.03
            )
            for one, other in permutations(range(1, count + 1), 2)
        }

    def first_belief(self) -> Array:
        return jnp.full(len(self.made_of), 1 / len(self.made_of))

    def strategy_transitions(self) -> Array:
        numbers = range(1, len(self.made_of) + 1)
        odds = jnp.array(
            [[getattr(self, f"switch_odds_{one}_to_{other}", 1.0) for other in numbers] for one in numbers]
        )
        return odds / odds.sum(axis=1, keepdims=True)


class Mixture(Strategies):
    """The strategy that chooses is drawn afresh for every trial."""

    @classmethod
    def of_the_chain(cls, count: int) -> dict[str, Parameter]:
        return {
            f"odds_{number}": Parameter(
                f"the odds that strategy {number} chooses, against the first", 0.0, typical=1.0, limit=1000.0
            )
            for number in range(2, count + 1)
        }

    @classmethod
    def relabelled(cls, values: Mapping[str, Floats], order: tuple[int, ...]) -> dict[str, Floats]:
        odds = [values.get(f"odds_{each + 1}", 1.0) for each in order]
        anew = {f"odds_{number}": each / (odds[0] + 1e-100) for number, each in enumerate(odds[1:], 2)}
        return {
            name: each for name, each in super().relabelled(values, order).items() if not name.startswith("odds_")
        } | anew  # type: ignore[return-value]

    def first_belief(self) -> Array:
        odds = jnp.array([getattr(self, f"odds_{each + 1}", 1.0) for each in range(len(self.made_of))])
        return odds / odds.sum()

    def strategy_transitions(self) -> Array:
        return jnp.tile(self.first_belief(), (len(self.made_of), 1))

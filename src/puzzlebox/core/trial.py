"""One step of an episode, as a model sees it."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from puzzlebox.core.layout import Layout
from puzzlebox.core.task import Outcome, Situation


class Trial(NamedTuple):
    """States and choices are masks of 0 and 1, so `trial.choice @ values` picks a value.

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
    cut_off: Array | bool = None  # type: ignore[assignment]  # whether it is done only because time ran out
    win_rule: Array | None = None  # the default threshold of a win, and what that stands for in this context
    free: Array | bool = True  # false where the choice was forced, or does not count

    @classmethod
    def facing(cls, layout: Layout, situation: Situation, first: Array | bool) -> "Trial":
        """Before the choice."""
        state = jnp.ones(1) if situation.state is None else state_mask(situation.state, len(layout.states))
        offered = situation.available
        available = jnp.ones(len(layout.options), bool) if offered is None else offered.astype(bool)
        return cls(state, available, first, situation.columns)

    def answered(self, layout: Layout, outcome: Outcome, then: Situation) -> "Trial":
        """Completed by the outcome of its choice, and the situation that this led to."""
        following = Trial.facing(layout, then, False)
        ends = outcome.done if outcome.cut_off is False else outcome.done & ~jnp.asarray(outcome.cut_off)
        forgone = jnp.full(len(layout.options), jnp.nan) if outcome.forgone is None else outcome.forgone
        seen = ~jnp.isnan(forgone) & (self.choice == 0)
        return self._replace(
            columns={**self.columns, **outcome.columns},
            reward=jnp.asarray(outcome.reward, float),
            done=outcome.done,
            next_state=jnp.where(ends, 0.0, 1.0) * following.state,  # all 0, so that nothing bootstraps across the end
            next_available=following.available | ends,
            forgone=jnp.where(seen, forgone, 0.0),
            seen=seen.astype(float),
            cut_off=outcome.cut_off,
            win_rule=outcome.win_rule,
        )

    @property
    def taken(self) -> Array:
        """A mask over states x options of what was just done."""
        return self.state[:, None] * self.choice

    @property
    def ahead(self) -> "Trial":
        """The next step, before its choice. It has this step's columns, and no state if the episode is over."""
        return Trial(self.next_state, self.next_available, False, self.columns)

    def wins(self, payoff: Array, threshold: Array) -> Array:
        """Whether payoffs lie above a threshold. The default one gives way to that of the context."""
        if self.win_rule is None:
            return payoff > threshold
        default, own = self.win_rule
        return payoff > jnp.where(threshold == default, own, threshold)

    @property
    def avoiding(self) -> Array | bool:
        """Whether the outcomes here are losses or nothing."""
        return self.win_rule is not None and self.win_rule[1] < 0


@partial(jax.jit, static_argnums=1)
def state_mask(state: Array, count: int) -> Array:
    """1 at the state's index and 0 elsewhere, under a name that the engine recognises."""
    return (jnp.arange(count) == state).astype(float)

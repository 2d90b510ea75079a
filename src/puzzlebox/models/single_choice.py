"""What the learners for trials of one choice have in common."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Model, Trial
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.values import best_of


class SingleChoice(Model):
    """A learner with no notion of what follows a choice, other than its payoff."""

    def check(self) -> None:
        super().check()
        self.require(not self.layout.multistep, "is for trials of one choice, and these have several steps")

    def require(self, holds: bool, complaint: str) -> None:
        """Refuse an experiment or a setting. The complaint follows the model's name."""
        if not holds:
            raise PuzzleboxError(f"{self.name} {complaint}.")


def in_state(trial: Trial, new: Array, table: Array) -> Array:
    """A table over states, with new entries for this trial's state."""
    return jnp.where(trial.state.reshape(-1, *[1] * (table.ndim - 1)) > 0, new, table)


def shown_payoffs(trial: Trial) -> tuple[Array, Array]:
    """Each option's payoff, obtained or forgone, and a mask of those that were shown. The others are 0."""
    return trial.choice * trial.reward + trial.forgone, trial.choice + trial.seen


def greedy(values: Array, available: Array) -> Array:
    """Equal probabilities for the highest values on offer. Rounding does not break a tie."""
    best = best_of(values, available)
    top = available & (values >= best - 1e-13 * jnp.abs(best))
    return top / top.sum()

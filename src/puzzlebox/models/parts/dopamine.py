"""The firing that reports a learner's prediction errors."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Parameter, Trial, rate, sensitivity
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.values import ErrorDriven


class Dopamine(ErrorDriven, part="dopamine"):
    """Reports each error as a firing rate, which cannot fall below zero. Learning and choice are unchanged.

        firing = max(0, baseline_firing + firing_gain * (error if error > 0, else negative_gain * error))
        opponent_firing = firing - firing_gain * error

    With `opponent=True` a second channel rises by as much of a negative error as the first one hides, so that their
    difference is the whole error. A learner with an onset error also gets `onset_firing`. The form is ours.
    """

    order = 2
    opponent = False

    baseline_firing = Parameter("spikes per second without an error", 0.0, typical=5.0, fixed=True)
    firing_gain = sensitivity("spikes per second for a unit of error", 20.0, fixed=True)
    negative_gain = rate("the gain for negative errors, as a share of that for positive ones", 1.0, fixed=True)

    def absorb(self, trial: Trial, feedback: Array | bool = True) -> None:
        super().absorb(trial, feedback)
        if "prediction_error" not in self.notes:
            raise PuzzleboxError(f"dopamine reports a prediction error, and {self.name} notes none.")
        for prefix, name in {"": "prediction_error", "onset_": "onset_error"}.items():
            if name in self.notes:
                drive = self.firing_gain * self.notes[name]
                firing = jnp.maximum(0.0, self.baseline_firing + jnp.where(drive > 0, 1.0, self.negative_gain) * drive)
                self.note(**{f"{prefix}firing": firing})
                if self.opponent:
                    self.note(**{f"{prefix}opponent_firing": firing - drive})

"""Animals are no blank slates: some cues go with some outcomes."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Model, Parameter, Trial, rate, sensitivity
from puzzlebox.models.parts.pavlovian import approach_mask
from puzzlebox.models.values import look_up


class Prepared(Model, learner="prepared"):
    """Learns readily that a taste brings illness, even hours later, and that a sound brings shock, but not crosswise.

        V(cue, outcome) += rate(cue, outcome) * exp(-delay / window(outcome)) * (reward - sum of V(cues, outcome))
        log odds of approach = inverse_temperature * sum of V(cues, outcomes)

    It learns only after approaching, from the cues that were present and the outcome that came, so nothing
    extinguishes. It reads the columns `taste`, `sound`, `illness` and `shock` (each 0 or 1) and `delay` (seconds).
    Equal rates and equal windows make it a general-purpose learner. There is no standard model of the effect that
    Garcia and Koelling (1966) found: this formulation and its typical values are ours.
    """

    example_task = "bright-noisy-water"
    columns = ("taste", "sound", "illness", "shock", "delay")
    approach = "go"

    taste_illness_rate = rate("the associability of taste with illness", 0.8)
    sound_shock_rate = rate("the associability of sound with shock", 0.3)
    crossed_rate = rate("the associability of taste with shock, and of sound with illness", 0.01)
    illness_window = Parameter("the seconds over which illness reaches back", 1e-3, typical=6 * 3600.0, fixed=True)
    shock_window = Parameter("the seconds over which shock reaches back", 1e-3, typical=10.0, fixed=True)
    inverse_temperature = sensitivity("how strongly predictions determine choice")

    def check(self) -> None:
        super().check()
        approach_mask("prepared", self.approach, self.layout)

    def start(self) -> None:
        super().start()
        self.associations = jnp.zeros((2, 2))  # taste and sound, by illness and shock

    def preferences(self, trial: Trial) -> Array:
        value = look_up(self.associations, _flags(trial, "taste", "sound")).sum()
        self.note(cue_value=value)
        return self.inverse_temperature * value * jnp.array(approach_mask("prepared", self.approach, self.layout))

    def learn(self, trial: Trial) -> None:
        approached = (trial.choice * jnp.array(approach_mask("prepared", self.approach, self.layout))).sum()
        cues = approached * _flags(trial, "taste", "sound")
        errors = _flags(trial, "illness", "shock") * (trial.reward - look_up(self.associations, cues))
        rates = jnp.array([[self.taste_illness_rate, self.crossed_rate], [self.crossed_rate, self.sound_shock_rate]])
        recency = jnp.exp(-trial.columns["delay"] / jnp.array([self.illness_window, self.shock_window]))
        self.associations += rates * recency * cues[:, None] * errors


def _flags(trial: Trial, *names: str) -> Array:
    return jnp.array([trial.columns[name] != 0 for name in names], float)

"""A continuous response that reads out what a model holds."""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.core import Agent, Model, Noise, Normal, Parameter, Trial
from puzzlebox.core.record import Record
from puzzlebox.core.responses import Distribution
from puzzlebox.data import Events, Trials
from puzzlebox.models.responses.latent import noted


class _WhereDefined(NamedTuple):
    """A prediction error does not exist without feedback, and a rating of it then says nothing."""

    normal: Normal
    defined: Array

    def log_density(self, value: Array) -> Array:
        return jnp.where(self.defined, self.normal.log_density(value), 0.0)

    def draw(self, noise: Noise) -> Array:
        return jnp.where(self.defined, self.normal.draw(noise), jnp.nan)


def _quantities(model: "Rating") -> list[str]:
    return names if len(names := model.of.split()) > 1 else [""]


class Rating(Model, part="rating"):
    """The column `rating`, such as an expectancy, licks or pupil size, is a noisy read-out of latent variables.

        rating = rating_intercept + rating_slope * the variable + normal noise

    `of` names the variable, or several with a slope each: `rating(of=value associability)`. One that has a number for
    each option gives that of the choice, and `value_<option>` that of one option. Values are those before the outcome.
    For a learner that notes no `value`, the reward less its `prediction_error` serves, and failing that the choice's
    probability. Ratings count on forced trials too, and an empty cell is passed over.
    """

    responses = ("choice", "rating")
    of = "value"

    rating_intercept = Parameter(
        "the rating where the variable is 0", typical=lambda ratings: ratings.neutral, unit="reward", column="rating"
    )
    rating_slope = Parameter(
        "what a unit of the variable adds to the rating",
        typical=0.5,
        spread=2.0,
        unit="column/reward",
        column="rating",
        labels=_quantities,
    )
    rating_sd = Parameter(
        "the standard deviation of the noise", 1e-4, typical=0.25, limit=20.0, unit="reward", column="rating"
    )

    def read_outs(self, trial: Trial) -> dict[str, Distribution]:
        found = jnp.stack([self._variable(name, trial) for name in self.of.split() or [""]])
        mean = self.rating_intercept + (self.rating_slope * jnp.where(jnp.isnan(found), 0.0, found)).sum()
        defined = ~jnp.isnan(found).any()
        self.note(expected_rating=jnp.where(defined, mean, jnp.nan))
        return super().read_outs(trial) | {"rating": _WhereDefined(Normal(mean, self.rating_sd), defined)}

    def _variable(self, name: str, trial: Trial) -> Array:
        if name != "value" or name in self.notes:
            return noted(self, name, trial.choice)
        error = self.notes.get("prediction_error")
        return self.notes["choice_probability"] if error is None or jnp.ndim(error) else trial.reward - error

    @classmethod
    def declared(cls) -> dict[str, Parameter]:
        """Where there is nothing to choose, the temperature plays no part."""
        found = super().declared()
        if (usual := found.get("inverse_temperature")) is None:
            return found

        def applies(model: Agent) -> bool:
            return model.n_options > 1 and (usual.applies is None or usual.applies(model))

        return found | {"inverse_temperature": usual.but(applies=applies)}

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return False

    @classmethod
    def encode(cls, data: Trials | Events) -> Record:
        """A row counts as an observation if it has a rating or a real choice."""
        record = super().encode(data)
        assert isinstance(data, Trials)
        counts = (data.teaches & record.columns.get("known:rating", True)) | (
            (record.outcome >= 0) & (len(data.options) > 1)
        )
        return replace(record, outcome=np.where(counts, data.choice, -1))

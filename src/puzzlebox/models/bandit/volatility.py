"""A learner that infers how fast its world changes."""

import jax
import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Parameter, Trial, baseline
from puzzlebox.models.single_choice import SingleChoice, in_state
from puzzlebox.models.values import look_up

_LEAST_PRECISION, _HIGHEST_LOG_VARIANCE = 0.01, 6.0


def _has_third(model: "HierarchicalGaussianFilter") -> bool:
    return model.levels == 3


class HierarchicalGaussianFilter(SingleChoice, learner="hgf"):
    """The binary hierarchical Gaussian filter (Mathys et al. 2011), for two options of which one wins on each trial.

        p = logistic(tendency) that the second wins;    P = softmax(inverse_temperature * (1 - p, p))
        step = exp(tonic_volatility + volatility_coupling * volatility);    predicted = variance + step
        1 / variance = 1 / predicted + p (1 - p);    tendency += variance * (second won - p)
        w = step / predicted;    d = (variance + the change in tendency^2) / predicted - 1
        precision = 1 / (1 / precision + exp(meta_volatility)) + volatility_coupling^2 * w * (w + (2 w - 1) d) / 2
        volatility += volatility_coupling * w * d / (2 * precision)

    These are pyhgf's `standard` updates. Where those break down, the precision is kept above 0.01 and the step below
    exp(6). `levels=2` has no volatility. `rule="log-odds"` takes the softmax of (0, tendency): the unit-square sigmoid.
    """

    levels = 3
    rule = "probability"

    inverse_temperature = Parameter("how strongly beliefs determine choice", 0.0, typical=3.0)
    tonic_volatility = Parameter("the log variance of the tendency's steps", -10.0, 3.0, -2.0, spread=0.7)
    meta_volatility = Parameter(
        "the log variance of the volatility's steps", -12.0, 1.0, -4.0, spread=0.7, fixed=True, applies=_has_third
    )
    volatility_coupling = Parameter(
        "how strongly the volatility sets the steps", 0.0, 3.0, 1.0, fixed=True, applies=_has_third
    )
    initial_tendency = Parameter("the log odds at the start", typical=0.0, limit=5.0, fixed=True)
    initial_variance = Parameter("their variance at the start", 0.0, typical=1.0, fixed=True)
    initial_volatility = Parameter(
        "the volatility at the start", typical=0.0, limit=5.0, fixed=True, applies=_has_third
    )
    initial_volatility_variance = Parameter(
        "its variance at the start", 1e-6, typical=1.0, fixed=True, applies=_has_third
    )
    win_threshold = baseline("a win is a reward above this, or an avoided loss")

    def check(self) -> None:
        super().check()
        self.require(self.n_options == 2, "needs two options")
        self.require(self.levels in (2, 3), "has 2 or 3 levels")
        self.require(self.rule in ("probability", "log-odds"), "has the rules probability and log-odds")

    def start(self) -> None:
        super().start()
        first = (
            self.initial_tendency,
            self.initial_variance,
            self.initial_volatility,
            1 / self.initial_volatility_variance,
        )
        self.beliefs = [jnp.full(self.n_states, each) for each in first]

    def preferences(self, trial: Trial) -> Array:
        tendency, variance, volatility, _ = (look_up(each, trial.state) for each in self.beliefs)
        chances = jnp.array([1.0, 0.0]) + jnp.array([-1.0, 1.0]) * jax.nn.sigmoid(tendency)
        self.note(value=chances, tendency=tendency, uncertainty=jnp.sqrt(variance))
        if self.levels == 3:
            self.note(volatility=volatility)
        return self.inverse_temperature * (chances if self.rule == "probability" else jnp.array([0.0, 1.0]) * tendency)

    def learn(self, trial: Trial) -> None:
        tendency, variance, volatility, precision = (look_up(each, trial.state) for each in self.beliefs)
        coupling, expected = self.volatility_coupling * (self.levels == 3), jax.nn.sigmoid(tendency)
        error = (trial.wins(trial.reward, self.win_threshold) == (trial.choice[1] > 0)) - expected
        step = jnp.exp(jnp.minimum(self.tonic_volatility + coupling * volatility, _HIGHEST_LOG_VARIANCE))
        predicted = variance + step
        variance = predicted / (1 + predicted * expected * (1 - expected))
        weight, surprise = step / predicted, (variance + (variance * error) ** 2) / predicted - 1
        precision = 1 / (1 / precision + jnp.exp(self.meta_volatility))
        precision += coupling**2 * weight * (weight + (2 * weight - 1) * surprise) / 2
        precision = jnp.maximum(precision, _LEAST_PRECISION)
        volatility += coupling * weight * surprise / (2 * precision)
        self.note(prediction_error=(2 * trial.choice[1] - 1) * error, gain=variance, volatility_error=surprise)
        found = (tendency + variance * error, variance, volatility, precision)
        self.beliefs = [in_state(trial, new, old) for new, old in zip(found, self.beliefs, strict=True)]

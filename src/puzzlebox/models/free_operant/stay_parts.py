"""Parts for learners in continuous time: the counterparts of forgetting, habit, win-stay and the last choice."""

from math import inf

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Mechanism, Parameter, pull, safe_log
from puzzlebox.core.mechanism import LEARNING
from puzzlebox.core.stays import Stay
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.free_operant.leaving_rates import Adapting, Switching, seconds

_TICK = 0.1  # seconds added to a stay, since logs have stays of 0 s, where a power has no finite slope


class Fading(Adapting, part="fading"):
    """What rewards have taught fades with time.

    learned preferences *= exp(-fading_rate * seconds),    at the end of each segment
    """

    fading_rate = Parameter("the share of a learned preference that is lost per second", 0.0, inf, 0.005, limit=10.0)
    embodies = Mechanism("forgetting", "fading_rate", "fading of what rewards have taught", within=LEARNING)

    def learn(self, stay: Stay) -> None:
        self.learned *= jnp.exp(-self.fading_rate * (stay.travel + stay.duration))
        super().learn(stay)


class Dwelling(Switching, part="dwelling"):
    """A pull towards the options at which it has lately spent its time.

    K += (1 - exp(-the stay's length / dwelling_time)) * (at - K),    at each departure
    preferences += dwelling_weight * K
    """

    dwelling_weight = pull("the pull towards an option at which all the time was spent", spread=1.0)
    dwelling_time = seconds("how many seconds that is remembered for", 60.0)
    embodies = Mechanism("habit", "dwelling_weight", "a habit formed by where time was lately spent", confound=True)

    def start(self) -> None:
        super().start()
        self.dwelt = jnp.zeros(self.n_options)

    def preferences(self, stay: Stay) -> Array:
        return super().preferences(stay) + self.dwelling_weight * self.dwelt

    def learn(self, stay: Stay) -> None:
        super().learn(stay)
        share = -jnp.expm1(-(stay.elapsed + stay.duration) / self.dwelling_time)
        self.dwelt += stay.leaves * share * (stay.location - self.dwelt)


class Lingering(Switching, part="lingering"):
    """A reward changes the hazard of leaving for the rest of that stay.

    leaving rate *= exp(-lingering),    once the stay has paid
    """

    lingering = pull("how far a reward lowers the log hazard of leaving; negative for leaving sooner", spread=1.0)
    embodies = Mechanism(
        "win-stay", "lingering", "a change in leaving for the rest of a stay that paid", within=LEARNING
    )

    def start(self) -> None:
        super().start()
        self.stay_has_paid = jnp.zeros(())

    def leaving_rates(self, stay: Stay) -> Array:
        return super().leaving_rates(stay) * jnp.exp(-self.lingering * self.stay_has_paid)

    def learn(self, stay: Stay) -> None:
        super().learn(stay)
        self.stay_has_paid = jnp.where(stay.leaves, 0.0, jnp.where(stay.reward > 0, 1.0, self.stay_has_paid))


class Timing(Switching, part="timing"):
    """Stays are not exponential: the hazard rises or falls with the time since arrival.

        integrated hazard = (the learner's leaving rate * (seconds since arrival + 0.1)) ** stay_shape

    With `constant-rate`, stays then follow a Weibull distribution. The form is ours.
    """

    stay_shape = Parameter("above 1 for stays of regular length, below for bursts", 0.0, inf, 1.0, 0.5, limit=10.0)
    embodies = Mechanism("timing", "stay_shape", "a hazard that changes within a stay", absent=1.0, confound=True)

    def check(self) -> None:
        super().check()
        if sum("log_hazard" in vars(owner) for owner in type(self).__mro__) > 2:
            raise PuzzleboxError("timing does not combine with a learner whose hazard changes within a stay already.")

    def _log_used_up(self, stay: Stay, seconds: Array | float) -> Array:
        return self.stay_shape * (super().log_hazard(stay, jnp.zeros(())) + jnp.log(stay.elapsed + seconds + _TICK))

    def log_hazard(self, stay: Stay, seconds: Array) -> Array:
        return self._log_used_up(stay, seconds) + safe_log(self.stay_shape / (stay.elapsed + seconds + _TICK))

    def integrated_hazard(self, stay: Stay, seconds: Array) -> Array:
        then, now = (jnp.exp(jnp.minimum(self._log_used_up(stay, each), 200)) for each in (0.0, seconds))
        return now - then

    def time_to_leave(self, stay: Stay, integrated: Array) -> Array:
        growth = jnp.log1p(integrated * jnp.exp(-self._log_used_up(stay, 0.0))) / self.stay_shape
        return (stay.elapsed + _TICK) * jnp.expm1(growth)

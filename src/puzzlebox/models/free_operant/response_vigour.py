"""How fast to respond, when time has a price."""

from math import inf

import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.core import Parameter, rate, sensitivity
from puzzlebox.core.chamber import Chamber
from puzzlebox.core.stays import Move, Stay, StayModel
from puzzlebox.models.free_operant.leaving_rates import seconds

_LATENCIES = np.geomspace(0.02, 300, 512)  # in seconds, 2% apart


class Vigour(StayModel, learner="vigour"):
    """It times each response to balance the cost of haste against the reward that is forgone by being slow.

        latency = the t that maximises utility * P(reward | t) - unit_cost - haste_cost / t - average_reward * t
        average_reward follows the net reward per second, with time_constant

    Where the chance of reward does not depend on t, the latency is sqrt(haste_cost / average_reward). It knows each
    option's chance of paying at a steady pace, and learns the average reward. Among several options it moves at random.
    Our formulation of the model of Niv, Daw, Joel and Dayan (2007).
    """

    has_likelihood = False
    example_task = "variable-ratio(duration=600)"

    utility = sensitivity("what a unit of reward is worth", 10.0)
    unit_cost = Parameter("the cost of a response at any speed", 0.0, inf, 0.1)
    haste_cost = Parameter("the further cost of a response that takes one second", 0.0, inf, 0.5)
    time_constant = seconds("how many seconds the average reward looks back", 600.0)
    initial_average_reward = Parameter("the net reward per second that it expects at first", 0.0, inf, 0.3, fixed=True)
    switch_probability = rate(
        "the chance of moving to another option after a response", 0.5, applies=lambda model: model.n_options > 1
    )

    def start(self) -> None:
        self.average_reward = self.initial_average_reward
        self.departing = jnp.asarray(False)
        # Of the response under way. `spent` includes any travel before it, and `waited` does not.
        self.latency, self.waited, self.spent, self.earned = (jnp.zeros(()) for _ in range(4))

    def price_of_time(self) -> Array:
        """What it takes a second to be worth."""
        return self.average_reward

    def move(self, stay: Stay, limit: Array, task: Chamber) -> Move:
        expected = (stay.location[:, None] * task.steady_payoffs(_LATENCIES)).sum(axis=0)
        worth = self.utility * expected - self.haste_cost / _LATENCIES - self.price_of_time() * _LATENCIES
        self.latency = jnp.where(worth == worth.max(), _LATENCIES, 0.0).max()
        wait = jnp.where(self.departing, 0.0, jnp.maximum(self.latency - self.waited, 0.0))
        self.waited += jnp.minimum(wait, limit)
        self.spent += jnp.minimum(wait, limit) + task.travel_time * (self.departing & (limit > 0))
        return Move(wait, self.departing, ~self.departing)

    def absorb(self, stay: Stay, over: Array, responds: Array) -> None:
        self.earned += stay.reward
        self.departing &= ~stay.leaves
        notes = {"latency": self.latency, "average_reward": self.average_reward}
        self.note(**{name: jnp.where(responds, note, jnp.nan) for name, note in notes.items()})
        earlier = self.memory
        net = self.utility * self.earned - self.unit_cost - self.haste_cost / self.latency
        self.average_reward -= jnp.expm1(-self.spent / self.time_constant) * (net / self.spent - self.average_reward)
        self.departing = self.noise.bernoulli(self.switch_probability) & (self.n_options > 1)
        self.waited = self.spent = self.earned = jnp.zeros(())
        self.undo_unless(responds, earlier)

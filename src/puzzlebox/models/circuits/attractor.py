"""A circuit for free-operant choice, whose noise does the switching."""

from math import inf

import jax.numpy as jnp
from jax import Array, lax

from puzzlebox.core import Parameter
from puzzlebox.core.chamber import Chamber
from puzzlebox.core.stays import Move, Stay, StayModel
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.free_operant.leaving_rates import seconds

_STEP = 0.001  # seconds; the circuit is integrated in steps, though the schedule is not
_STEPS_PER_MOVE = 100
_RESPONSE_TIME = 0.01  # the populations' time constant
# The subject moves only once the other population is this far ahead, or noise on the ridge would count as stays.
_LEAD_TO_SWITCH = 1.0


class AttractorNetwork(StayModel, learner="attractor-network"):
    """Two noisy populations excite themselves and inhibit each other, and the subject is where the active one says.

        10 ms * dr_i/dt = -r_i + tanh(gain * (excitation * r_i - inhibition * r_j + input_i)) + noise
        mean_i follows r_i with time_constant
        input_i += plasticity * reward * (r_i - mean_i), kept within largest_input either way

    Stays are exponential, and the covariance rule leads to matching. It behaves like `transition-rate` with a learning
    rate of 2 * plasticity / ((excitation + inhibition) * noise_level ** 2). The circuit pauses during travel. Our
    formulation of the model of Neiman and Loewenstein (2013); the constants are not checked against their paper.
    """

    has_likelihood = False

    noise_level = Parameter("the size of the noise; more makes stays shorter", 0.0, 1.0, 0.3)
    plasticity = Parameter("how far a reward moves the inputs", 0.0, inf, 0.01, limit=1.0, unit="1/reward")
    initial_input = Parameter("the first input at the start; the second is its negative", -1.0, 1.0, 0.0, fixed=True)
    largest_input = Parameter("the bound on either input", 0.0, 1.0, 0.2, fixed=True)
    excitation = Parameter("of each population by itself", 0.0, inf, 0.6, fixed=True)
    inhibition = Parameter("of each population by the other", 0.0, inf, 0.65, fixed=True)
    gain = Parameter("the steepness of a population's response", 0.0, inf, 10.0, fixed=True)
    time_constant = seconds("how many seconds the mean activity looks back", 25.0).but(fixed=True)

    def check(self) -> None:
        if self.n_options != 2:
            raise PuzzleboxError(f"{self.name} has two populations, so it needs two options, not {self.n_options}.")

    def start(self) -> None:
        self.activity, self.mean_activity = jnp.zeros(2), jnp.zeros(2)
        self.inputs = self.initial_input * jnp.array([1.0, -1.0])

    def move(self, stay: Stay, limit: Array, task: Chamber) -> Move:
        responding, side = self.next_response(task), 2 * stay.location - 1
        reach = jnp.minimum(jnp.minimum(limit, responding), _STEP * _STEPS_PER_MOVE)
        kicks = 2 * self.noise_level * self.noise.normal(_STEPS_PER_MOVE, 2)

        def switched(activity: Array) -> Array:
            return (side * activity).sum() < -_LEAD_TO_SWITCH

        def advance(state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
            index, passed, activity, mean = state
            step = jnp.where(switched(activity), 0.0, jnp.clip(reach - index * _STEP, 0.0, _STEP))
            drive = self.excitation * activity - self.inhibition * activity[::-1] + self.inputs
            share = step / _RESPONSE_TIME
            moved = activity + share * (jnp.tanh(self.gain * drive) - activity) + jnp.sqrt(share) * kicks[index]
            return index + 1, passed + step, moved, mean + step / self.time_constant * (activity - mean)

        awake = jnp.where((self.activity == 0).all(), side, self.activity)  # it starts out where the subject does
        first = (jnp.zeros((), int), jnp.zeros(()), awake, self.mean_activity)
        _, passed, self.activity, self.mean_activity = lax.while_loop(
            lambda state: state[0] < _STEPS_PER_MOVE, advance, first
        )
        leaves = switched(self.activity)
        return Move(jnp.where(leaves, passed, reach), leaves, ~leaves & (responding <= reach))

    def learn(self, stay: Stay) -> None:
        self.note(input=self.inputs)
        moved = self.inputs + self.plasticity * stay.reward * (self.activity - self.mean_activity)
        self.inputs = jnp.clip(moved, -self.largest_input, self.largest_input)

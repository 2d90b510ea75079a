"""Slips in a user's model that would otherwise pass for results."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import puzzlebox as pb

Q = pb.model("q-learning")


@pytest.fixture(scope="module")
def table():
    return pb.simulate(Q, "reversal", subjects=3, trials=60)


IMPROPER = {
    "too much": lambda log_policy: jnp.log(jnp.exp(log_policy) + 0.25),
    "too little": lambda log_policy: log_policy - 0.5,
    "no logarithm": jnp.exp,
}


@pytest.mark.parametrize("change", IMPROPER.values(), ids=IMPROPER)
def test_a_policy_that_does_not_sum_to_one_is_refused_everywhere(table, change):
    class Slip(Q):
        def policy(self, trial):
            return change(super().policy(trial))

    at_values = [
        partial(use, parameters={"learning_rate": 0.3, "inverse_temperature": 4})
        for use in (pb.log_likelihood, pb.replay)
    ]
    for use in (*at_values, pb.fit, lambda model, data: pb.compare([model, Q], data)):
        with pytest.raises(pb.PuzzleboxError, match="do not sum to 1"):
            use(Slip, table)
    with pytest.raises(pb.PuzzleboxError, match="do not sum to 1"):
        pb.simulate(Slip, "reversal")


def test_a_small_constant_inside_a_logarithm_gains_nothing(table):
    class Careful(pb.Model):
        def policy(self, trial):
            return jnp.log(jnp.full(2, 0.5) + 1e-3)

    assert pb.log_likelihood(Careful, table) == pytest.approx(len(table) * np.log(0.5))


def test_probability_on_an_option_that_is_not_offered_is_refused():
    class Blind(pb.Model):
        def policy(self, trial):
            return jnp.full(self.n_options, -jnp.log(self.n_options))

    with pytest.raises(pb.PuzzleboxError, match="options on offer"):
        pb.log_likelihood(Blind, pb.simulate(Q, "cue-pairs"))


def test_a_negative_rate_of_leaving_is_refused():
    class Backwards(pb.StayModel):
        def leaving_rates(self, stay):
            return jnp.array([0.2, -0.1])

    with pytest.raises(pb.PuzzleboxError, match="cannot be negative"):
        pb.log_likelihood(Backwards, pb.simulate("constant-rate", "concurrent-vi(duration=300)"))


LOOPS = {
    "fori_loop": lambda noise: jax.lax.fori_loop(0, 9, lambda _, total: total + noise.normal(), 0.0),
    "scan": lambda noise: jax.lax.scan(lambda total, _: (total + noise.normal(), None), 0.0, length=9)[0],
    "jit": lambda noise: (draw := jax.jit(lambda: noise.normal()))() + draw(),
    "vmap": lambda noise: jax.vmap(lambda one: one * noise.normal())(jnp.ones(9)).sum(),
}


def walker(total):
    class Walk(Q):
        has_likelihood = False

        def learn(self, trial):
            self.note(total=total(self.noise))

    return Walk


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
def test_noise_inside_a_loop_of_jax_is_refused(loop):
    with pytest.raises(pb.PuzzleboxError, match="same"):
        pb.simulate(walker(loop), "reversal", inner=["total"])


def test_noise_drawn_before_the_loop_is_independent():
    def total(noise):
        draws = noise.normal(9)
        return jax.lax.fori_loop(0, 9, lambda place, total: total + draws[place], 0.0)

    assert pb.simulate(walker(total), "reversal", subjects=10, inner=["total"])["total"].std() == pytest.approx(
        3, rel=0.1
    )

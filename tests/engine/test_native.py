"""Native code computes what JAX does."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from jax import lax
from jax.scipy import special

import puzzlebox as pb
from puzzlebox.engine import replay
from puzzlebox.engine.backend import computing
from puzzlebox.engine.in_place import updater
from puzzlebox.engine.native import running
from puzzlebox.engine.native.hoisting import hoisted
from puzzlebox.engine.native.patterns import rows_of
from puzzlebox.inference.likelihood import Likelihood

ODD = [0.0, 1.0, -1.0, 2.0, -3.0, 0.5, 2.5, -0.5, 1e-300, 1e300, -720.0, 720.0, np.inf, -np.inf, np.nan]


def natively(function, *arrays):
    """And as JAX does it."""
    with computing():
        expected = np.asarray(jax.vmap(function)(*arrays))
    found = np.zeros_like(expected)
    run = running.updater(lambda _, given: function(*given), None, found, arrays)
    assert run, "it would fall back on whole arrays"
    run(np.arange(len(found)))
    return found, expected


def slope(function):
    return lambda first, *rest: jax.jvp(lambda x: function(x, *rest), (first,), (jnp.ones_like(first),))[1]


ON_NUMBERS = {
    **{name: getattr(jnp, name) for name in ("maximum", "minimum", "divide", "less", "not_equal", "fmod", "logaddexp")},
    **{
        name: lambda x, y, name=name: getattr(jnp, name)(x)
        for name in [
            "exp",
            "log",
            "log1p",
            "expm1",
            "tanh",
            "sqrt",
            "sign",
            "abs",
            "floor",
            "ceil",
            "round",
            "isnan",
            "isfinite",
            "nan_to_num",
            "square",
        ]
    },
    "logistic": lambda x, y: jax.nn.sigmoid(x),
    "erfc": lambda x, y: special.erfc(x),
    "cube": lambda x, y: x**-3,
    "clip": lambda x, y: jnp.clip(x, -1, 2) + lax.clamp(0.0, y, 1.0),
    "whole": lambda x, y: jnp.clip(x, -9, 9).astype(int) // 2 + jnp.clip(y, -9, 9).astype(int) % 3,
    "flags": lambda x, y: ((x > 0) ^ (y > 0)) | ~(x == y) & x.astype(bool),
    "argmax": lambda x, y: jnp.array([x, y, 1.0]).argmax() + 3 * jnp.array([y, 0.0, x]).argmin(),
}


@pytest.mark.parametrize("name", ON_NUMBERS)
def test_operations_on_numbers_agree_at_zeros_infinities_and_nan(name):
    found, expected = natively(ON_NUMBERS[name], *(each.ravel() for each in np.meshgrid(ODD, ODD)))
    np.testing.assert_allclose(found, expected, rtol=1e-14, atol=1e-300)


def test_powers_agree_for_any_finite_base():
    base, exponent = (each.ravel() for each in np.meshgrid(ODD[:8], ODD[:8]))
    np.testing.assert_allclose(*natively(jnp.power, base, exponent), rtol=1e-14)


def test_the_exponential_and_the_logarithm_are_exact_to_rounding():
    powers = np.concatenate([np.linspace(-705, 705, 20001), np.geomspace(1e-18, 1, 500)])
    np.testing.assert_allclose(natively(jnp.exp, powers)[0], np.exp(powers), rtol=7e-16)
    np.testing.assert_allclose(natively(jnp.log, np.exp(powers))[0], np.log(np.exp(powers)), rtol=7e-16)


def positive_root(matrix):
    return jnp.linalg.cholesky(matrix @ matrix.T + jnp.eye(3))


ON_ARRAYS = {  # of a matrix of 3 x 4, and an index that may lie outside it
    "indexing": lambda m, i: m[i] + m[i, i + 1] + m[:, i].sum() + m[::-1, 1::2].sum(),
    "setting": lambda m, i: m.at[i].set(m[0]).at[1, i].set(7.0).at[i, 2].add(m[0, 0]),
    "window": lambda m, i: (
        lax.dynamic_update_slice(m, 2 * m[:2, :2], (i, 1 - i)) + lax.dynamic_slice(m, (i, i), (1, 1))
    ),
    "rearranging": lambda m, i: jnp.roll(m, 1, 1).T.reshape(2, 6)[:, jnp.array([5, 0, 0])] + jnp.pad(m[0, :2], (1, 0)),
    "joining": lambda m, i: jnp.concatenate(
        [*jnp.split(m, [1], 1)[::-1], jnp.tile(jnp.stack([m[0, 0]] * 3)[:, None], 2)], 1
    ),
    "products": lambda m, i: jnp.einsum("ij,ik,il->jl", m, m, m) @ m[0] + jnp.outer(m[1], m[2]).prod(axis=0),
    "reductions": lambda m, i: m.max(0) - m.min() + m.std(0) + (m > 0).any(0) + (m > -1).all(0) + m.mean(),
    "running": lambda m, i: m.cumsum(1) + m.cumprod(0) + lax.cumsum(m, 0, reverse=True),
    "softmax": lambda m, i: (
        jax.nn.softmax(m) + jnp.exp(jax.nn.log_softmax(m)) + special.logsumexp(m) + jax.nn.one_hot(i, 4)
    ),
    "two options": lambda m, i: jnp.exp(pb.log_softmax(30 * m[0, :2], jnp.array([True, i > 0]))),
    "branches": lambda m, i: (
        lax.switch(i, [jnp.sin, jnp.square, jnp.negative], m) + lax.cond(i > 0, jnp.abs, jnp.cos, m)
    ),
    "loops": lambda m, i: (
        lax.scan(lambda c, x: (c * x + 1, c), m[0], m, reverse=True)[1] + lax.fori_loop(0, 3, lambda k, c: c * m[k], m)
    ),
    "solving": lambda m, i: jax.scipy.linalg.cho_solve((positive_root(m), True), m),
    "solving from the right": lambda m, i: lax.linalg.triangular_solve(positive_root(m).T, m.T, transpose_a=True),
    "normal": lambda m, i: special.log_ndtr(m),
}


@pytest.mark.parametrize("name", ON_ARRAYS)
@pytest.mark.parametrize("change", [lambda function: function, slope], ids=["value", "derivative"])
def test_operations_on_arrays_agree(name, change):
    if name in ("loops", "normal") and jax.__version_info__ >= (0, 11):
        pytest.skip("newer JAX spells these in ways that have no rule, so they run on whole arrays")
    matrices, indices = np.random.default_rng(0).normal(size=(21, 3, 4)), np.arange(21) % 7 - 2
    np.testing.assert_allclose(*natively(change(ON_ARRAYS[name]), matrices, indices), rtol=1e-11, atol=1e-13)


def sorted_rows(state, given):
    return state + jnp.sort(given)


def doubled_rows(state, given):
    return state + 2 * given


@pytest.mark.parametrize(("update", "added"), [(sorted_rows, np.sort), (doubled_rows, lambda given: 2 * given)])
def test_only_the_items_named_are_updated_with_or_without_a_rule_for_the_operation(update, added):
    given = np.random.default_rng(0).normal(size=(200, 3))
    state, items = np.ones((200, 3)), np.arange(199, 0, -3)
    updater(update, state, given)(items)
    np.testing.assert_allclose(state, 1 + np.isin(np.arange(200), items)[:, None] * added(given))


def on_whole_arrays(likelihood, values, spans, free):
    return replay._totals(likelihood.program.steps, likelihood.record, values, *spans, free)


def two_step_with_misses():
    table = pb.simulate("hybrid", "two-step", subjects=5, trials=30, seed=4)
    missed = (table["trial"] % 7 == table["subject"]) & (table["step"] == 2) | (table["subject"] == 3)
    return pb.read(table.assign(choice=table["choice"].mask(missed)))


def test_a_step_that_is_specialised_on_two_step_trials_skips_misses_and_stops_anywhere():
    likelihood = Likelihood.of("hybrid(by_stage=True)", two_step_with_misses(), "subject")
    first, second = rows_of(likelihood.record).pattern
    assert [sum(low == high for ((low, high),) in filter(all, each)) for each in (first, second)] == [7, 6]
    starts = np.repeat(likelihood.units.starts, 61)
    spans, free = (starts, starts + np.tile(np.arange(61), 5)), likelihood.space.free_positions
    values = likelihood.space.complete(np.random.default_rng(0).uniform(0, 1, (len(starts), 7)))
    found = running.totals(likelihood.program.steps, likelihood.record, values, spans, free, False)
    np.testing.assert_allclose(found, on_whole_arrays(likelihood, values, spans, free), rtol=1e-10, atol=1e-12)


def test_the_information_is_the_sum_of_the_outer_products_of_each_rows_gradient():
    likelihood = Likelihood.of(
        "q-learning+lapse", pb.read(pb.simulate("q-learning", "reversal", subjects=1, trials=40)), "all"
    )
    values, free = np.tile(likelihood.space.defaults, (41, 1)), likelihood.space.free_positions
    scores = np.diff(on_whole_arrays(likelihood, values, (np.zeros(41, int), np.arange(41)), free)[:, 1:], axis=0)
    found = likelihood.at(values[:1], free=free, information=True)
    np.testing.assert_allclose(found[0, 4:], (scores.T @ scores)[np.triu_indices(3)], rtol=1e-9)


def test_the_likelihood_is_the_same_to_the_last_bit_in_every_kernel():
    likelihood = Likelihood.of("hybrid", two_step_with_misses(), "subject")
    values, free = np.tile(likelihood.space.defaults, (len(likelihood.units), 1)), likelihood.space.free_positions
    alone, *others = (likelihood.at(values, None, *asked)[:, 0] for asked in ((), (free,), (free, True)))
    assert all((alone == other).all() for other in others)


def test_rows_of_another_shape_are_refused_and_not_read_past_their_end():
    likelihood = Likelihood.of(
        "q-learning", pb.read(pb.simulate("q-learning", "reversal", subjects=1, trials=9)), "all"
    )
    with pytest.raises(ValueError, match="not the rows"):
        replay.replay(
            likelihood.program, likelihood.record, likelihood.space.defaults[None], (np.array([0]), np.array([10]))
        )


class GridObserver(pb.Model):
    """Its posterior over a fine grid has no parameter. Its habit has one."""

    inverse_temperature = pb.sensitivity("how strongly beliefs determine choice")
    habit_rate = pb.rate("how fast a habit forms")
    grid = np.linspace(0.0005, 0.9995, 1500)

    def start(self):
        self.weights, self.habit = jnp.ones((2, len(self.grid))), jnp.zeros(2)

    def preferences(self, trial):
        return self.inverse_temperature * (self.weights @ self.grid) / self.weights.sum(axis=1) + self.habit

    def learn(self, trial):
        self.weights *= jnp.where(trial.choice[:, None] > 0, jnp.where(trial.reward > 0, self.grid, 1 - self.grid), 1)
        self.habit += self.habit_rate * (trial.choice - self.habit)


def test_what_no_parameter_reaches_is_computed_once_and_gives_the_same_likelihood():
    table = pb.simulate("q-learning", "reversal", subjects=3, sessions=2, trials=25)
    data = pb.read(pd.concat([table.iloc[:7], table.iloc[7:9].assign(choice=None), table.iloc[9:]]))
    whole = Likelihood.of(GridObserver, data, "session")
    assert [like.shape for like in hoisted(whole.program.steps).rest.start.returns] == [(2,)]
    values, free = np.random.default_rng(0).uniform(0, 1, (6, 2)), (0, 1)
    expected = on_whole_arrays(whole, values, (whole.units.starts, whole.units.stops), free)
    np.testing.assert_allclose(whole.at(values, free=free), expected, rtol=1e-10)
    later = whole.but(units=whole.units.take(np.array([1, 3, 4]))).trimmed()
    np.testing.assert_allclose(later.at(values[[1, 3, 4]], free=free), expected[[1, 3, 4]], rtol=1e-10)


class Gapped(pb.Model):
    columns = ("x",)

    def preferences(self, trial):
        return jnp.array([0.0, jnp.nansum(trial.columns["x"] * jnp.array([1.0, 0.0]) + 1)])


def test_an_empty_cell_times_zero_is_still_empty():
    table = pd.DataFrame({"choice": ["a", "b", "b"], "reward": [1, 0, 1], "x": [0.5, np.nan, 1.0]})
    expected = -np.logaddexp(0, [2.5, 0, -3]).sum()
    assert pb.log_likelihood(Gapped, table) == pytest.approx(expected)
    assert pb.replay(Gapped, table)["log_likelihood"].sum() == pytest.approx(expected)

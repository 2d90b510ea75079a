import jax
import jax.numpy as jnp
import numpy as np
import pytest

import puzzlebox as pb
from puzzlebox.engine.backend import computing
from puzzlebox.engine.xla import patches
from puzzlebox.engine.xla.lanes import in_lanes
from puzzlebox.engine.xla.vectorised import vector_log
from puzzlebox.inference.likelihood import Likelihood

PARAMETERS = {"learning_rate": 0.3, "inverse_temperature": 4}


class Delta(pb.Model):
    learning_rate = pb.rate("how fast values move")
    inverse_temperature = pb.sensitivity("how strongly they determine choice")

    def start(self):
        self.values = jnp.zeros(self.n_options)

    def preferences(self, trial):
        return self.inverse_temperature * self.values

    def learn(self, trial):
        self.values += self.learning_rate * trial.choice * (trial.reward - self.values)


class Indexed(Delta):
    """The same rule, with operations that XLA cannot put in one kernel."""

    def learn(self, trial):
        chosen = jnp.argsort(trial.choice)[-1]
        self.values = self.values.at[chosen].add(self.learning_rate * (trial.reward - self.values[chosen]))


@pytest.fixture(scope="module")
def table():
    return pb.simulate("q-learning", "reversal", PARAMETERS, subjects=6, trials=80)


@pytest.mark.parametrize("model", [Delta, Indexed])
def test_a_users_model_fits_and_simulates_as_the_built_in_one_does(model, table):
    assert pb.fit(model, table).log_likelihood == pytest.approx(pb.fit("q-learning", table).log_likelihood)
    assert pb.simulate(model, "reversal", PARAMETERS, subjects=6, trials=80).equals(table)


def test_a_users_model_takes_parts(table):
    parameters = PARAMETERS | {"lapse": 0.2, "perseveration": 0.5}
    own = pb.log_likelihood(pb.model(Delta, "lapse+perseveration"), table, parameters)
    assert own == pytest.approx(pb.log_likelihood("q-learning+lapse+perseveration", table, parameters))


def test_memory_that_would_lose_its_fractions_is_refused(table):
    class Whole(Delta):
        def start(self):
            self.values = jnp.array([0, 0])

    with pytest.raises(pb.PuzzleboxError, match=r"self\.values"):
        pb.fit(Whole, table)


def test_lanes_agree_with_a_loop_over_learners():
    def function(own, shared):
        matrix, count = own
        same_length = jax.lax.fori_loop(0, shared, lambda _, total: jnp.tanh(total @ matrix), matrix[0])
        own_length = jax.lax.fori_loop(0, count, lambda _, total: total * 1.1, matrix.max(axis=0))
        return same_length + own_length + jnp.log(jnp.abs(matrix)).sum() + matrix[count % 3], jnp.ones(2)

    matrices, counts = np.random.default_rng(0).normal(size=(3, 3, 5)), np.arange(5)
    with computing():
        together = jax.jit(lambda own, shared: in_lanes(function, own, shared))((matrices, counts), 3)
        alone = [function((jnp.asarray(matrices[..., lane]), counts[lane]), 3)[0] for lane in range(5)]
    np.testing.assert_allclose(together[0], np.transpose(alone), rtol=1e-12)
    assert together[1].shape == (2, 5)


def test_the_vectorised_logarithm_is_exact_to_rounding():
    generator = np.random.default_rng(0)
    numbers = np.concatenate([10 ** generator.uniform(-300, 300, 5000), 1 + generator.normal(size=5000) ** 9 / 1e7])
    with computing():
        np.testing.assert_allclose(vector_log(numbers), np.log(numbers), rtol=1e-15)
        special = vector_log(np.array([1.0, 0.0, np.inf, -1.0, np.nan]))
    np.testing.assert_array_equal(special, [0, -np.inf, np.inf, np.nan, np.nan])


@pytest.mark.parametrize(
    "name",
    [
        "q-learning+asymmetry+forgetting+perseveration",
        "sarsa+choice-kernel",
        "expected-sarsa+lapse",
        "actor-critic+eligibility-trace",
    ],
)
def test_patching_rows_of_a_large_table_equals_updating_all_of_it(name, monkeypatch):
    def results():
        model = type("Fresh", (pb.model(name),), {})  # so that it is compiled again
        table = pb.simulate(model, "maze(step_limit=40)", {"initial_value": 0.3}, subjects=5, trials=6)
        likelihood = Likelihood.of(
            model, pb.read(table.assign(choice=table["choice"].mask(table.index == 50))), "subject"
        )
        values = np.tile([entry.value + 0.1 for entry in likelihood.space.free], (5, 1))
        return table, likelihood(values, gradient=True)

    assert len(pb.task("maze").layout.states) > patches._MOST_DENSE_STATES
    patched_table, patched_log_likelihoods = results()
    monkeypatch.setattr(patches, "_MOST_DENSE_STATES", 10**6)
    table, log_likelihoods = results()
    assert patched_table.equals(table)
    np.testing.assert_allclose(patched_log_likelihoods, log_likelihoods, rtol=1e-10, atol=1e-12)


def variant(**members):
    return type("Variant", (Delta,), members)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"notice": lambda self, trial: setattr(self, "last", trial.choice)}, "self.last, which would be forgotten"),
        ({"notice": lambda self, trial: setattr(self, "learning_rate", 0.9 * self.learning_rate)}, "forgotten"),
        ({"start": lambda self: setattr(self, "probability", jnp.zeros(2))}, "another name"),
        ({"noise": pb.rate("a lapse by another name")}, "another name"),
        ({"columns": "dose"}, "with a comma"),
        ({"notice": lambda self, trial: self.note(reward=2 * trial.reward)}, "Rename it"),
        ({"preferences": lambda self, trial: self.values[1] - self.values[0]}, "one number for each option"),
        ({"preferences": lambda self, trial: None}, "one number for each option"),
        ({"preferences": lambda self, trial: self.noise.normal(2)}, "has_likelihood = False"),
    ],
)
def test_slips_that_would_give_wrong_numbers_are_refused(table, members, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.log_likelihood(variant(**members), table, PARAMETERS)


def test_a_parameter_that_start_sets_becomes_memory(table):
    class Slowing(Delta):
        def start(self):
            super().start()
            self.learning_rate = self.learning_rate

        def learn(self, trial):
            super().learn(trial)
            self.learning_rate *= 0

    rows = table.head(3).assign(choice=["a", "b", "a"], reward=[1, 1, 0])
    np.testing.assert_allclose(pb.replay(Slowing, rows, PARAMETERS)["probability_b"][1:], 1 / (1 + np.exp(1.2)))


def test_a_simulation_stops_at_probabilities_that_are_nan():
    with pytest.raises(pb.PuzzleboxError, match="NaN"):
        pb.simulate(variant(preferences=lambda self, trial: self.values / self.values), "bandit")


def test_a_users_part_follows_a_built_in_learner_and_a_path_may_hold_a_plus(tmp_path):
    for folder in ("plain", "c++"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "m.py").write_text("import puzzlebox as pb\nclass Own(pb.Model, part='own'): pass")
    assert pb.model(f"q-learning+{tmp_path}/plain/m.py:Own").name == "q-learning+own"
    assert pb.model(f"{tmp_path}/c++/m.py:Own+lapse").name == "own+lapse"


def test_the_vectorised_logarithm_has_its_derivatives():
    numbers = np.array([1e-200, 0.3, 1.0, 7.0])
    with computing():
        np.testing.assert_allclose(jax.vmap(jax.grad(vector_log))(numbers), 1 / numbers, rtol=1e-15)
        assert jax.grad(jax.grad(vector_log))(2.0) == pytest.approx(-0.25)

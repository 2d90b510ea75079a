"""A model is what it computes: not its name, nor the order of an alphabet, nor an object that was seen before."""

import itertools
import pickle
import subprocess
import sys

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import puzzlebox as pb
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize import estimation
from puzzlebox.models.catalogue import catalogue

VALUES = {"learning_rate": 0.3, "inverse_temperature": 4}
OUTSIDE = {"scale": 1.0}
OFFSET = 0.0


def helper(values):
    return values


class Reader(pb.model("q-learning")):
    gain = 1.0

    def preferences(self, trial):
        return self.gain * OUTSIDE["scale"] * helper(super().preferences(trial)) * (1 + OFFSET)


@pytest.fixture(scope="module")
def table():
    return pb.simulate("q-learning", "reversal", VALUES, subjects=4, trials=120, seed=3)


def unalphabetical():
    class Rates(pb.Model):
        win, loss, beta = pb.rate("after a win"), pb.rate("after a loss"), pb.sensitivity("of choice")

        def start(self):
            self.values = jnp.zeros(self.n_options)

        def preferences(self, trial):
            return self.beta * self.values

        def learn(self, trial):
            rate = jnp.where(trial.reward > 0, self.win, self.loss)
            self.values += rate * trial.choice * (trial.reward - self.values)

    return Rates


def test_parameters_keep_their_order_when_a_class_travels_by_value(table):
    model = pb.model(unalphabetical(), "lapse")
    script = (
        "import pickle, sys, puzzlebox as pb; model, table = pickle.load(sys.stdin.buffer)\n"
        "pickle.dump(pb.fit(model, table, intervals=False).parameters, sys.stdout.buffer)"
    )
    sent = cloudpickle.dumps((model, table))
    there = pickle.loads(
        subprocess.run([sys.executable, "-c", script], input=sent, capture_output=True, check=True).stdout
    )
    here = pb.fit(model, table, intervals=False).parameters
    assert list(there) == list(here)
    np.testing.assert_allclose(there[["win", "loss", "beta"]], here[["win", "loss", "beta"]], rtol=1e-6)


@pytest.mark.parametrize("names", [("Add", "Halve"), ("Z", "A")])
def test_among_parts_of_equal_order_the_later_wraps_the_earlier(table, names):
    def part(name, change):
        made = type(
            name, (pb.Model,), {"preferences": lambda self, trial: change(super(made, self).preferences(trial))}
        )
        return made

    add, halve = part(names[0], lambda odds: odds + jnp.arange(2.0)), part(names[1], lambda odds: odds / 2)
    for parts, bias in (((add, halve), 0.5), ((halve, add), 1.0)):
        expected = pb.log_likelihood("q-learning+bias", table, VALUES | {"inverse_temperature": 2, "bias_b": bias})
        assert pb.log_likelihood(pb.model("q-learning", *parts), table, VALUES) == pytest.approx(expected)


def test_the_catalogues_parts_of_equal_order_can_be_written_in_any_order():
    data = pb.read(pb.simulate("q-learning", "decisions-from-experience(full_feedback=True)", subjects=2, trials=30))
    parts, tried = catalogue("part"), 0
    for pair in itertools.combinations(parts, 2):
        if parts[pair[0]].order != parts[pair[1]].order:
            continue
        try:
            one, other = (pb.model("q-learning", *names) for names in (pair, pair[::-1]))
            methods = [{name for name, member in vars(parts[each]).items() if callable(member)} for each in pair]
            if not methods[0] & methods[1] - {"start", "check"}:
                continue
            values = dict.fromkeys(Likelihood.of(one, data, "subject").space.names, 0.3)
            first = pb.log_likelihood(one, data, values)
        except pb.PuzzleboxError:
            continue
        assert pb.log_likelihood(other, data, values) == pytest.approx(first), pair
        tried += 1
    assert tried >= 3


CHANGES = {
    "global": lambda patch: patch.setitem(globals(), "OFFSET", -0.5),
    "container": lambda patch: patch.setitem(OUTSIDE, "scale", 0.5),
    "helper": lambda patch: patch.setitem(globals(), "helper", lambda values: values / 2),
    "setting": lambda patch: patch.setattr(Reader, "gain", 0.5),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_model_follows_what_it_reads_in_replay_simulation_and_checkpoints(table, change, monkeypatch, tmp_path):
    monkeypatch.setattr(estimation, "_WORK_PER_PIECE", 2 * 2000)

    def results():
        fit = pb.fit(Reader, table, method="mle", intervals=False, checkpoint=tmp_path)
        return pb.log_likelihood(Reader, table, VALUES), pb.simulate(Reader, "reversal", VALUES), fit.parameters

    before, halved = results()[2], VALUES | {"inverse_temperature": 2}
    change(monkeypatch)
    likelihood, simulated, after = results()
    assert likelihood == pytest.approx(pb.log_likelihood("q-learning", table, halved))
    assert simulated.equals(pb.simulate("q-learning", "reversal", halved))
    np.testing.assert_allclose(after["inverse_temperature"], 2 * before["inverse_temperature"], rtol=1e-3)


def test_a_fit_is_not_checked_with_a_model_that_has_changed_since(table, monkeypatch):
    fit = pb.fit(Reader, table, intervals=False)
    monkeypatch.setattr(Reader, "gain", 0.5)
    with pytest.raises(pb.PuzzleboxError, match="changed"):
        pb.check(fit)


@pytest.mark.parametrize("model", ["q-learning+lapse+forgetting", "local"])
def test_a_fit_can_be_pickled(table, model):
    fit = pb.fit(pb.model(unalphabetical(), "lapse") if model == "local" else model, table, intervals=False)
    again = pickle.loads(pickle.dumps(fit))
    assert again.parameters.equals(fit.parameters)
    assert again.trials["log_likelihood"].sum() == pytest.approx(fit.log_likelihood)


def test_a_saved_run_holds_the_code_and_settings_of_a_users_model(table, monkeypatch):
    def identity():
        return pb.fit(pb.model(Reader, "lapse"), table, intervals=False).run["models"]["Reader+lapse"]

    first = identity()
    assert (first["learner"], first["parts"]) == ("Reader", ["lapse"])
    assert first["classes"]["Reader"]["settings"] == {"gain": 1.0}
    assert "helper(super()" in first["classes"]["Reader"]["methods"]["preferences"]
    monkeypatch.setitem(OUTSIDE, "scale", 0.5)
    assert identity()["fingerprint"] != first["fingerprint"]


def scaled(odds):
    return OUTSIDE["scale"] * odds


CALLS = {"jit": jax.jit(scaled), "cond": lambda odds: jax.lax.cond(odds[0] > -9, scaled, jnp.abs, odds)}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_global_is_followed_into_helpers_that_jax_has_traced_before(table, call, monkeypatch):
    class Indirect(pb.model("q-learning")):
        def preferences(self, trial):
            return call(super().preferences(trial))

    pb.log_likelihood(Indirect, table, VALUES)
    monkeypatch.setitem(OUTSIDE, "scale", 0.5)
    expected = pb.log_likelihood("q-learning", table, VALUES | {"inverse_temperature": 2})
    assert pb.log_likelihood(Indirect, table, VALUES) == pytest.approx(expected)

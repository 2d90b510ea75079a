"""The sampler's moves, on posteriors that are known exactly."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import puzzlebox as pb
from puzzlebox.engine.native import machine_code
from puzzlebox.inference.hierarchical import mcmc, sampler
from puzzlebox.inference.hierarchical.empirical_bayes import empirical_bayes
from puzzlebox.inference.hierarchical.population import Population
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.progress import listening


@pytest.fixture(scope="module")
def table():
    table = pb.simulate("q-learning", "reversal", subjects=6, sessions=3, trials=40)
    return table.assign(dose=table["session"] * table["subject"] % 4)


@pytest.mark.parametrize("by", ["session", "subject"])
def test_the_force_on_the_group_is_the_gradient_of_its_density(table, by):
    likelihood = Likelihood.of("q-learning+lapse", pb.read(table), by)
    runner = mcmc._Runner(
        empirical_bayes(likelihood, Population.of(likelihood, ["learning_rate ~ dose"]).regressors), 1, 0
    )
    sweeps = sampler.Sweeps(runner.posterior, runner.model, runner.tuning, runner.state, np.random.default_rng(0))
    sweeps.carried.place.point[:], group = sweeps.move.place.point, sweeps.group
    sweeps.pick_up(sweeps.items)

    at = sweeps._carried_to
    slopes = [
        (at(group.flat + step)[0] - at(group.flat - step)[0])[0] / 2e-6 for step in 1e-6 * np.eye(group.flat.size)
    ]
    np.testing.assert_allclose(at(group.flat)[1][0], slopes, atol=1e-5)


class Mirrored(pb.Model):
    """The sign of its parameter hardly matters, so each subject's posterior has two narrow modes."""

    root = pb.Parameter("about the root of the log odds", typical=0.0, limit=5)

    def preferences(self, trial):
        return jnp.array([0.0, self.root**2 + 0.1 * self.root - 1])


def test_a_unit_with_two_modes_spends_the_right_share_of_time_in_each():
    table = pd.DataFrame({"subject": 1, "choice": np.arange(60) % 2, "reward": np.arange(60) % 3 // 2})
    draws = pb.fit(Mirrored, table, method="bayes", max_draws=1500).draws["root"]
    grid, spreads = np.linspace(-3, 3, 1201), np.linspace(0.005, 5, 500)[:, None]
    prior = (norm.pdf(spreads) * norm.pdf(grid, 0, np.hypot(1.5, spreads))).sum(axis=0)
    odds = grid**2 + 0.1 * grid - 1
    posterior = prior * np.exp(30 * odds - 60 * np.logaddexp(0, odds))
    assert (draws > 0).mean() == pytest.approx(posterior[grid > 0].sum() / posterior.sum(), abs=0.07)


def test_draws_do_not_depend_on_the_number_of_cores(table, monkeypatch):
    monkeypatch.setattr(machine_code, "_ROWS_WORTH_A_THREAD", 100)
    found = []
    for threads in "124":
        monkeypatch.setenv("PUZZLEBOX_THREADS", threads)
        found.append(pb.fit("q-learning", table, method="bayes", max_draws=20).draws["learning_rate"])
    assert (found[0] == found[1]).all() and (found[0] == found[2]).all()


def test_sampling_reports_each_block_and_resumes_where_it_was_stopped(table, tmp_path, monkeypatch):
    monkeypatch.setattr(mcmc, "_WORK_PER_BLOCK", 25 * 4 * 2 * len(table))
    options, heard, swept = {"method": "bayes", "max_draws": 100}, [], []
    with listening(lambda *news: heard.append(news)):
        whole = pb.fit("q-learning", table, **options)
    assert [done for name, done, total in heard if name.startswith("Sampling")] == [0, 25, 50, 75, 100]

    def stop(activity, done, total):
        if activity.startswith("Sampling") and done == 75:
            raise KeyboardInterrupt

    with listening(stop), pytest.raises(KeyboardInterrupt):
        pb.fit("q-learning", table, checkpoint=tmp_path, **options)
    sweep = sampler.Sweeps.sweep
    monkeypatch.setattr(sampler.Sweeps, "sweep", lambda self: swept.append(self.shape[0]) or sweep(self))
    assert pb.fit("q-learning", table, checkpoint=tmp_path, **options).group.equals(whole.group)
    assert sum(swept) == 25 * 4

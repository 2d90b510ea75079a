"""What a table of estimates says: its intervals, its effects, and what it leaves empty."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import puzzlebox as pb
from puzzlebox.inference.optimize.starts import _even_points

Z = stats.norm.ppf(0.975)


class Coin(pb.Model):
    """Its likelihood is binomial, so its posteriors can be worked out."""

    lean = pb.pull("towards the second option")

    def preferences(self, trial):
        return self.lean * jnp.arange(2)


def tosses(leans, trials, seed=0):
    """For an array of subjects x sessions."""
    heads = np.random.default_rng(seed).random((*leans.shape, trials)) < expit(leans)[..., None]
    subject, session, _ = np.indices(heads.shape).reshape(3, -1)
    return pd.DataFrame(
        {"subject": subject, "session": session, "choice": np.where(heads.ravel(), "b", "a"), "reward": 0}
    )


def row_of(fit, term, parameter="lean"):
    return fit.group.query("parameter == @parameter and term == @term").iloc[-1]


def test_a_map_interval_is_that_of_the_normal_at_the_mode():
    row = pb.fit(Coin, tosses(np.array([[0.7]]), 200), method="map", prior={"lean": "normal(0, 2)"}).parameters.iloc[0]
    share = expit(row["lean"])
    spread = (200 * share * (1 - share) + 2**-2) ** -0.5
    assert [row["lean_lower"], row["lean_upper"]] == pytest.approx(row["lean"] + np.array([-Z, Z]) * spread, rel=1e-3)


def test_an_em_subjects_interval_combines_its_own_data_and_the_group():
    fit = pb.fit(Coin, tosses(np.random.default_rng(1).normal(0, 0.6, (80, 1)), 100), method="em")
    table = fit.parameters
    share = expit(table["lean"])
    spread = (100 * share * (1 - share) + row_of(fit, "sd")["estimate"] ** -2) ** -0.5
    np.testing.assert_allclose(table["lean_upper"] - table["lean_lower"], 2 * Z * spread, rtol=0.03)


@pytest.mark.parametrize("method", ["em", "bayes"])
def test_the_spreads_between_subjects_and_between_sessions_are_told_apart(method):
    generator = np.random.default_rng(2)
    leans = generator.normal(0, 1.0, (30, 1)) + generator.normal(0, 0.3, (30, 4))
    fit = pb.fit(Coin, tosses(leans, 150), method=method, by="session")
    assert row_of(fit, "sd")["estimate"] == pytest.approx(leans.mean(axis=1).std(ddof=1), abs=0.1)
    assert row_of(fit, "sd between sessions")["estimate"] == pytest.approx(0.3, abs=0.07)


def test_a_slope_in_own_units_is_taken_at_the_mean_of_the_covariate():
    age = np.linspace(60, 80, 40)
    table = pb.simulate("q-learning", "reversal", {"learning_rate": expit(0.1 * (age - 78))}, subjects=40)
    fit = pb.fit("q-learning", table.assign(age=age[table["subject"] - 1]), method="em", effect="learning_rate ~ age")
    on_link, own = fit.group.query("term == 'age' and parameter == 'learning_rate'")["estimate"]
    mean = row_of(fit, "mean", "learning_rate")["estimate"]
    assert own == pytest.approx(on_link * mean * (1 - mean), rel=0.03)
    assert own == pytest.approx(0.1 * expit(-0.8) * expit(0.8), rel=0.3)


@pytest.mark.parametrize("spread", [0.0, 0.8])
def test_leaving_one_subject_out_agrees_with_quadrature(spread):
    table = tosses(np.random.default_rng(3).normal(0.5, spread, (24, 1)), 200)
    heads = (table["choice"] == "b").groupby(table["subject"]).sum().to_numpy()
    means, spreads = np.linspace(-1, 2, 301)[:, None], np.linspace(0.0025, 1.8, 360)
    nodes = stats.norm.ppf((np.arange(200) + 0.5) / 200)
    grid = np.linspace(-8, 9, 3401)
    each = []
    for count in heads:
        curve = count * np.log(expit(grid)) + (200 - count) * np.log(expit(-grid))
        each.append(
            logsumexp(np.interp(means[::3, :, None] + spreads[::3, None] * nodes, grid, curve), axis=2) - np.log(200)
        )
    scale = Coin.lean.spread
    posterior = (
        np.sum(each, axis=0) + stats.norm.logpdf(means[::3], 0, scale) + stats.norm.logpdf(spreads[::3], 0, scale)
    )
    exact = sum(logsumexp(posterior) - logsumexp(posterior - own) for own in each)
    assert pb.compare([Coin], table, method="bayes")["elpd_loo"].item() == pytest.approx(exact, abs=0.5)


def test_a_group_that_does_not_learn_can_be_fitted():
    habits = {"bias_b": np.random.default_rng(12).normal(0, 0.5, 30), "kernel_rate": 0.1, "kernel_weight": 2.0}
    table = pb.simulate("random+bias+choice-kernel", "reversal", habits, subjects=30, trials=200, seed=12)
    fit = pb.fit("q-learning+asymmetry+bias+choice-kernel", table, method="em", free="initial_value")
    assert np.isfinite([fit.log_likelihood, fit.log_evidence]).all()


class Kinked(pb.Model):
    lean = pb.pull("whose size alone matters")

    def preferences(self, trial):
        return -jnp.abs(self.lean) * jnp.arange(2)


def test_a_mode_on_a_kink_gets_the_width_of_its_posterior():
    table = tosses(np.array([[0.5]]), 100)
    row = pb.fit(Kinked, table, method="map").parameters.iloc[0]
    pull = (table["choice"] == "b").sum() - 50  # the posterior is nearly a Laplace distribution with this rate
    assert 0.4 < (row["lean_upper"] - row["lean_lower"]) / (2 * np.log(20) / pull) < 1.5


@pytest.mark.parametrize("method", ["mle", "map", "em"])
def test_a_failed_unit_leaves_no_total(method):
    class Fragile(Coin):
        columns = ("x",)

        def preferences(self, trial):
            return super().preferences(trial) * jnp.sqrt(trial.columns["x"])

    table = tosses(np.ones((4, 1)), 30)
    fit = pb.fit(Fragile, table.assign(x=np.where(table["subject"] == 1, -1, 1)), method=method)
    assert np.isnan(fit.log_likelihood)
    assert fit.parameters["status"].str.startswith("failed").tolist() == [False, True, False, False]
    assert fit.parameters["lean"].isna().tolist() == [False, True, False, False]


@pytest.mark.parametrize("method", ["mle", "map", "em"])
def test_what_the_likelihood_does_not_depend_on_is_left_empty(method):
    fit = pb.fit("q-learning+bias", tosses(np.ones((4, 1)), 60), method=method)
    assert fit.parameters[["learning_rate", "inverse_temperature"]].isna().all().all()
    assert fit.parameters["bias_b"].notna().all()
    assert pb.log_likelihood("q-learning+bias", fit.data, fit.parameters) == pytest.approx(fit.log_likelihood)
    if method == "em":
        assert fit.group.groupby("parameter")["estimate"].count().to_dict() == {
            "bias_b": 2,
            "inverse_temperature": 0,
            "learning_rate": 0,
        }


def test_estimates_without_intervals_are_the_same():
    table = pb.simulate("q-learning", "reversal", subjects=3)
    with_them, without = (pb.fit("q-learning", table, intervals=flag).parameters for flag in (True, False))
    np.testing.assert_allclose(without["learning_rate"], with_them["learning_rate"], atol=1e-5)
    assert without["learning_rate_lower"].isna().all()


def test_a_groups_mean_has_about_students_interval_where_subjects_are_known_well():
    leans = np.random.default_rng(4).normal(0.3, 0.5, (40, 1))
    mean = row_of(pb.fit(Coin, tosses(leans, 3000), method="em"), "mean")
    assert mean["upper"] - mean["lower"] == pytest.approx(2 * stats.t.ppf(0.975, 39) * stats.sem(leans[:, 0]), rel=0.07)


def test_em_doubts_a_learning_rate_of_subjects_who_toss_coins():
    fit = pb.fit("q-learning", pb.simulate("random", "reversal", subjects=20, trials=100), method="em")
    assert fit.parameters["status"].str.contains("not identified: learning_rate").mean() > 0.25
    assert [note.kind for note in fit.notes if note.topic == "short run"] == ["doubt"]
    uncorrected = pb.fit("q-learning", fit.data, method="em", intervals=False)
    assert [note.kind for note in uncorrected.notes if note.topic == "approximation"] == ["doubt"]


@pytest.mark.parametrize("size", [1, 5, 24, 25])
def test_the_stored_points_are_scipys(size):
    np.testing.assert_array_equal(_even_points(1023, size), stats.qmc.Sobol(size, scramble=False).random(1024)[1:])


class Rooted(pb.model("q-learning")):
    """It has no derivative while a value is still 0."""

    power = pb.Parameter("of the values", 0.05, 3.0, 1.0)

    def preferences(self, trial):
        return self.inverse_temperature * self.option_values(trial) ** self.power


def test_a_derivative_that_is_not_a_number_is_no_wall():
    truth = {"learning_rate": 0.4, "inverse_temperature": 5, "power": 0.4}
    table = pb.simulate(Rooted, "reversal", truth, trials=2000)
    found = pb.fit(Rooted, table).parameters.iloc[0]
    assert found["log_likelihood"] > pb.log_likelihood(Rooted, table, truth)
    assert found["power_lower"] < 0.4 < found["power_upper"] < 0.9


def test_intervals_reach_as_far_as_any_point_of_a_grid_that_is_high_enough():
    table = pb.simulate(
        "q-learning", "reversal", {"learning_rate": 0.1, "inverse_temperature": 1.5}, subjects=60, trials=90
    )
    fit = pb.fit("q-learning", table)
    grid = np.stack(np.meshgrid(np.geomspace(1e-4, 1, 60), np.geomspace(0.05, 100, 60)), axis=-1).reshape(-1, 2)
    heights = fit.likelihood(np.tile(grid, (60, 1)), np.repeat(np.arange(60), len(grid))).reshape(60, -1)
    inside = heights > fit.estimates.log_likelihood[:, None] - 1.8
    covered = ((grid >= fit.estimates.lower[:, None]) & (grid <= fit.estimates.upper[:, None])).all(axis=2)
    assert inside.any(axis=1).all() and covered[inside].all()

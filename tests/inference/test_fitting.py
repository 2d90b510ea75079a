import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import puzzlebox as pb

MICE_MODELS = {"RL1": "q-learning+asymmetry", "RL2": "q-learning+asymmetry+forgetting"}


def plain_log_likelihood(rows, rate, beta):
    values, total = np.zeros(2), 0.0
    for choice, reward in zip(rows["choice"].cat.codes, rows["reward"], strict=True):
        total -= np.logaddexp(0, beta * (values[1 - choice] - values[choice]))
        values[choice] += rate * (reward - values[choice])
    return total


@pytest.fixture(scope="module")
def table():
    return pb.simulate("q-learning", "reversal", subjects=8, trials=120, seed=1)


@pytest.mark.parametrize("authors_name", MICE_MODELS)
def test_the_published_fits_of_the_mice(real_data, authors_name):
    model, trials = MICE_MODELS[authors_name], pb.read(real_data / "mice-baited/trials.csv")
    published = pd.read_csv(real_data / "mice-baited/published_fits.csv", dtype={"session": str})
    published = published[published["model"] == authors_name].assign(initial_value=0.5)
    ours = pb.log_likelihood(model, trials, published, by="session").reset_index().astype({"session": str})
    both = ours.merge(published, on=["subject", "session"])
    assert len(both) == 469
    np.testing.assert_allclose(both["log_likelihood_x"], both["log_likelihood_y"], rtol=0, atol=1e-8)
    fitted = pb.fit(model, trials, by="session", fix={"initial_value": 0.5}).parameters
    assert (fitted["log_likelihood"] >= both["log_likelihood_y"] - 0.01).mean() >= 0.995


def test_the_optimum_is_that_of_a_plain_loop(table):
    rows = table[table["subject"] == 1]
    found = pb.fit("q-learning", rows).parameters.iloc[0]
    plain = optimize.minimize(lambda x: -plain_log_likelihood(rows, *x), [0.3, 4], bounds=[(0, 1), (0, 100)])
    assert found["log_likelihood"] == pytest.approx(-plain.fun, abs=1e-6)
    np.testing.assert_allclose(found[["learning_rate", "inverse_temperature"]].astype(float), plain.x, rtol=1e-3)


def test_a_wide_interval_ends_where_the_profile_likelihood_has_dropped_by_1_92(table):
    rows = table[table["subject"] == 1].head(50)
    found = pb.fit("q-learning", rows).parameters.iloc[0]
    ends = [end for end in found[["learning_rate_lower", "learning_rate_upper"]] if 0 < end < 1]
    assert ends
    for end in ends:
        best = optimize.minimize_scalar(lambda beta, end=end: -plain_log_likelihood(rows, end, beta), bounds=(0, 100))
        assert found["log_likelihood"] + best.fun == pytest.approx(1.92, abs=0.06)


def test_map_with_named_priors_is_the_mode_in_own_units(table):
    rows = table[table["subject"] == 1]
    prior = {"learning_rate": "beta(2, 5)", "inverse_temperature": "gamma(1.2, 5)"}
    found = pb.fit("q-learning", rows, method="map", prior=prior).parameters.iloc[0]

    def log_prior(x):
        return stats.beta.logpdf(x[0], 2, 5) + stats.gamma.logpdf(x[1], 1.2, scale=5)

    limits = [(0.01, 0.99), (0.1, 50)]
    plain = optimize.minimize(lambda x: -plain_log_likelihood(rows, *x) - log_prior(x), [0.3, 4], bounds=limits)
    np.testing.assert_allclose(found[["learning_rate", "inverse_temperature"]].astype(float), plain.x, rtol=1e-3)
    assert found["log_prior"] == pytest.approx(log_prior(plain.x), abs=1e-3)
    assert found["log_likelihood"] == pytest.approx(plain_log_likelihood(rows, *plain.x), abs=1e-3)


@pytest.mark.parametrize(
    "model", ["q-learning", "q-learning+forgetting+bias", "actor-critic", "q-learning+epsilon-greedy"]
)
def test_units_of_reward_labels_and_row_order_change_no_maximum(model, table):
    table = table.drop(columns=["p_a", "p_b"])
    expected = pb.fit(model, table).parameters["log_likelihood"]
    for changed in (
        table.assign(reward=table["reward"] * 250),
        table.assign(reward=table["reward"] / 1000),
        table.assign(choice=np.where(table["choice"] == "a", "right", "left")),
        table.sample(frac=1, random_state=0),
    ):
        np.testing.assert_allclose(pb.fit(model, changed).parameters["log_likelihood"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("model", "task", "truth"),
    [
        ("q-learning", "reversal", {"learning_rate": 0.3, "inverse_temperature": 4}),
        ("q-learning", "reversal(means=(45, 55), sd=5)", {"learning_rate": 0.3, "inverse_temperature": 0.3}),
        ("q-learning+epsilon-greedy", "reversal", {"learning_rate": 0.3, "epsilon": 0.2}),
    ],
)
def test_known_parameters_are_recovered_and_covered(model, task, truth):
    found = pb.fit(model, pb.simulate(model, task, truth, subjects=100, trials=400, seed=2)).parameters
    for name, value in truth.items():
        assert found[name].median() == pytest.approx(value, rel=0.08)
        assert ((found[f"{name}_lower"] <= value) & (value <= found[f"{name}_upper"])).mean() >= 0.88


def test_each_unit_says_what_to_distrust_and_none_stops_the_rest(table):
    good = table[table["subject"] == 1][["choice", "reward"]].astype({"choice": str})
    rewards = np.tile([1, 0, 0, 1, 1], 12)
    perfect = np.concatenate([[0], np.cumsum(rewards[:-1] == 0) % 2])
    units = {
        "good": good,
        "one-sided": good.assign(choice="a"),
        "absent": good.assign(choice=None, reward=np.nan),
        "exact": pd.DataFrame({"choice": np.array(["a", "b"])[perfect], "reward": rewards}),
    }
    data = pd.concat(rows.assign(subject=name) for name, rows in units.items())
    status = pb.fit("win-stay-lose-shift", data).parameters.set_index("subject")["status"]
    assert status["good"] == "ok"
    assert status["one-sided"].startswith("not identified")
    assert status["absent"] == "not identified: no choices"
    assert status["exact"] == "at a bound: win_stay, lose_shift"


def test_a_unit_whose_likelihood_is_nan_fails_alone(table):
    class Fragile(pb.Model):
        columns = ("dose",)
        weight = pb.pull("the pull of the root of the dose")

        def preferences(self, trial):
            return jnp.array([0, 1]) * self.weight * jnp.sqrt(trial.columns["dose"])

    found = pb.fit(Fragile, table.assign(dose=np.where(table["subject"] == 2, -1, 1))).parameters
    assert found["status"].str.startswith("failed").tolist() == (found["subject"] == 2).tolist()
    share = (table["choice"] == "b")[table["subject"] == 1].mean()
    assert found["weight"][0] == pytest.approx(np.log(share / (1 - share)), abs=1e-4)


def test_pooled_fits_fixed_values_ranges_and_the_rows_of_the_input(table):
    shuffled = table.sample(frac=1, random_state=0)
    pooled = pb.fit(
        "q-learning", shuffled, by="all", fix={"learning_rate": 0.5}, bounds={"inverse_temperature": (0, 1)}
    )
    assert pooled.parameters[["inverse_temperature", "n_choices"]].to_numpy().tolist() == [[1, len(table)]]
    by_hand = sum(plain_log_likelihood(rows, 0.5, 1) for _, rows in table.groupby("subject"))
    assert pooled.log_likelihood == pytest.approx(by_hand)
    assert np.log(pooled.trials["choice_probability"]).sum() == pytest.approx(by_hand)
    assert pooled.trials["trial"].tolist() == shuffled["trial"].tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fix": {"learning_rate": 1.5}}, "between 0 and 1"),
        ({"fix": {"lerning_rate": 0.5}}, "Did you mean"),
        ({"bounds": {"learning_rate": 0.5}}, "two rising"),
        ({"prior": {"learning_rate": "beta(1, 1)"}}, "no prior"),
        ({"effect": "learning_rate ~ subject"}, "method em"),
        ({"method": "mcmc"}, "Unknown method"),
    ],
)
def test_bad_options_are_refused(table, options, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.fit("q-learning", table, **options)


def test_the_table_of_estimates_replays_with_its_fixed_values_and_its_empty_units(table):
    data = table.assign(forced=table["subject"] == 2)
    fit = pb.fit("q-learning", data, fix={"initial_value": 0.5})
    assert (fit.parameters["initial_value"] == 0.5).all()
    assert pb.log_likelihood("q-learning", data, fit.parameters) == pytest.approx(fit.log_likelihood)
    with pytest.raises(pb.PuzzleboxError, match="no learning_rate for"):
        pb.log_likelihood("q-learning", table, fit.parameters)


def test_columns_named_like_outputs_survive_any_number_of_fits(table):
    trials = pb.fit("q-learning", table.assign(prediction_error="mine", prediction_error_input="older")).trials
    assert trials.columns.is_unique
    assert trials[["prediction_error_input_input", "prediction_error_input"]].iloc[0].tolist() == ["mine", "older"]


@pytest.mark.parametrize(
    ("name", "ends"), [("inverse_temperature", (0, 1e6)), ("initial_value", (-1e4, 1e4)), ("initial_value", (-2, 1e4))]
)
def test_generous_bounds_change_no_estimate_or_interval(table, name, ends):
    usual, wide = (pb.fit("q-learning", table, by="all", free=name, bounds=b).parameters for b in (None, {name: ends}))
    columns = [name, f"{name}_lower", f"{name}_upper", "log_likelihood"]
    np.testing.assert_allclose(wide[columns], usual[columns], atol=0.02)


def test_an_ordinary_mode_is_not_at_a_generous_bound(table):
    fit = pb.fit("q-learning", table, method="map", by="all", bounds={"inverse_temperature": (0, 1e6)})
    assert fit.parameters["status"].tolist() == ["ok"]


@pytest.mark.parametrize(
    "given", [{"bounds": {"initial_value": (0.2, 0.8)}}, {"prior": {"initial_value": "normal(0.5, 1)"}}]
)
def test_a_range_or_prior_for_a_fixed_parameter_is_refused(table, given):
    with pytest.raises(pb.PuzzleboxError, match="--free initial_value"):
        pb.fit("q-learning", table, method="map", **given)


def test_a_decimal_comma_or_a_bare_number_as_prior_is_explained(table):
    with pytest.raises(pb.PuzzleboxError, match="needs one number"):
        pb.fit("q-learning", table, fix={"inverse_temperature": (2, 5)})
    with pytest.raises(pb.PuzzleboxError, match="Cannot read the prior"):
        pb.fit("q-learning", table, method="map", prior={"learning_rate": 2})


def test_a_trial_with_one_option_on_offer_is_no_choice():
    table = pd.DataFrame({"choice": list("abab"), "reward": [1, 0, 0, 1], "available": ["a", "a|b", "a|b", "b"]})
    assert pb.fit("random", table).parameters["n_choices"].tolist() == [2]

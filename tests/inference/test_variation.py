"""How parameters vary: between groups, with one another, between sessions, and over time."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import puzzlebox as pb
from puzzlebox.report import figures

COIN = "random+bias"


def tosses(leans, trials=2000, sessions=1):
    """So many that each unit's lean is nearly known."""
    table = pb.simulate(COIN, "bandit", {"bias": leans}, subjects=len(leans), trials=trials)
    subject, session = np.divmod(table["subject"] - 1, sessions)
    return table.assign(subject=subject, session=session)


def term(fit, name):
    return fit.group[fit.group["term"] == name].iloc[0]


def test_groups_of_unequal_spread_get_about_welchs_interval():
    leans = np.random.default_rng(0).normal(size=40) * np.repeat([0.2, 0.8], [32, 8])
    table = tosses(leans)
    fit = pb.fit(COIN, table.assign(patient=1 * (table["subject"] >= 32)), method="em", effect="bias ~ patient")
    welch = stats.ttest_ind(leans[32:], leans[:32], equal_var=False).confidence_interval()
    found = term(fit, "patient")
    assert found["upper"] - found["lower"] == pytest.approx(welch.high - welch.low, rel=0.15)
    assert term(fit, "sd in patient 1")["estimate"] == pytest.approx(leans[32:].std(ddof=1), rel=0.2)


def test_an_ordered_category_keeps_its_order():
    table = tosses(np.zeros(9), 20)
    table["dose"] = pd.Categorical.from_codes(table["subject"] % 3, ["none", "low", "high"], ordered=True)
    terms = pb.fit(COIN, table, method="em", effect="bias ~ dose").group["term"].unique().tolist()
    assert terms[2:] == ["dose[low vs none]", "dose[high vs none]"]


@pytest.mark.parametrize("method", ["em", "bayes"])
def test_reliability_is_the_intraclass_correlation_and_vanishes_when_visits_change_owners(method):
    generator = np.random.default_rng(1)
    leans = generator.normal(0, 0.6, (60, 1)) + generator.normal(0, 0.4, (60, 2))
    between, within = 2 * leans.mean(axis=1).var(ddof=1), leans.var(axis=1, ddof=1).mean()
    fit = pb.fit(COIN, tosses(leans.ravel(), 1000, 2), method=method, by="session", max_draws=400)
    assert term(fit, "reliability")["estimate"] == pytest.approx((between - within) / (between + within), abs=0.05)
    assert (fit.parameters["bias_b_reliability"] == term(fit, "reliability")["estimate"]).all()
    leans[:, 1] = generator.permutation(leans[:, 1])
    assert (
        term(pb.fit(COIN, tosses(leans.ravel(), 1000, 2), method="em", by="session"), "reliability")["estimate"] < 0.25
    )


def test_a_correlation_has_about_fishers_interval():
    leans = np.random.default_rng(2).multivariate_normal([0, 0], [[0.3, 0.15], [0.15, 0.3]], 80)
    given = {"bias": leans[:, 0], "perseveration": leans[:, 1]}
    table = pb.simulate(model := f"{COIN}+perseveration", "bandit", given, subjects=80, trials=3000)
    found = term(pb.fit(model, table, method="em"), "correlation with perseveration")
    np.testing.assert_allclose(
        found[["lower", "upper"]].astype(float), stats.pearsonr(*leans.T).confidence_interval(), atol=0.06
    )


@pytest.mark.parametrize("method", ["mle", "map"])
def test_a_subjects_interval_allows_for_sessions_that_vary_and_only_then(method):
    def widths(spread):
        fit = pb.fit(COIN, tosses(np.random.default_rng(3).normal(0, spread, 100), 400, 5), method=method)
        return (fit.parameters["bias_b_upper"] - fit.parameters["bias_b_lower"]).mean() / (2 * 1.96)

    assert widths(0) == pytest.approx(2 / np.sqrt(2000), rel=0.02)
    assert widths(0.5) == pytest.approx(np.sqrt(0.5**2 / 5 + 4 / 2000), rel=0.15)


def test_one_animals_drift_has_an_interval():
    leans = 0.1 * np.arange(12) + np.random.default_rng(4).normal(0, 0.1, 12)
    found = pb.drift(pb.fit(COIN, tosses(leans, sessions=12), by="session")).table.iloc[0]
    assert 0.05 < found["lower"] < 0.1 < found["upper"] < 0.15 and found["p_value"] < 0.001


def test_a_course_over_sessions_equals_smoothing_their_log_odds():
    leans = np.cumsum(np.random.default_rng(5).normal(0, 0.12, 60))
    table = tosses(leans, 400, 60)
    course = pb.course(pb.fit(COIN, table, intervals=False))
    step = course.smoothness["sd_per_session"].item()
    assert step == pytest.approx(0.12, rel=0.3)
    share = (table["choice"] == "b").groupby(table["session"]).mean().to_numpy()
    prior = 1.5**2 + step**2 * np.minimum.outer(np.arange(60), np.arange(60))
    gain = prior @ np.linalg.inv(prior + np.diag(1 / (400 * share * (1 - share))))
    np.testing.assert_allclose(course.table["estimate"], gain @ np.log(share / (1 - share)), atol=0.02)
    np.testing.assert_allclose(
        course.table.eval("upper - lower"), 3.92 * np.sqrt(np.diag(prior - gain @ prior)), rtol=0.1
    )


def test_a_course_over_trials_follows_a_learning_rate_that_rises():
    given = {"learning_rate": expit(-2.5), "inverse_temperature": 6, "learning_rate:time_in": 3.0}
    options = {"columns": {"time_in": np.linspace(0, 1, 4000)}, "effect": "learning_rate ~ time_in"}
    course = pb.course(pb.fit("q-learning", pb.simulate("q-learning", "reversal", given, trials=4000, **options)))
    rate = course.table.query("parameter == 'learning_rate'")
    assert expit(-2.5 + 3 * rate["trial"] / 4000).between(rate["lower"], rate["upper"]).mean() > 0.8
    assert rate["upper"].iloc[0] < rate["lower"].iloc[-1]
    assert course.smoothness["sd_per_trial"].is_monotonic_decreasing
    np.testing.assert_array_equal(figures.course(course, "learning_rate").lines[0].get_ydata(), rate["estimate"])


def test_parameters_that_trade_off_from_visit_to_visit_do_not_look_stable(real_data):
    table = pd.read_csv(real_data / "people-retest/trials.csv")
    people = table["subject"].unique()
    others = table["subject"].map(dict(zip(people, np.roll(people, 1), strict=True)))
    shuffled = table.assign(subject=table["subject"].where(table["session"] == 1, others))
    group = pb.fit("q-learning+centring", shuffled, reset_on="block", method="em", by="session").group
    assert (group.query("term == 'reliability'")["estimate"] < 0.15).all()


def test_em_is_no_surer_of_a_coin_flippers_learning_rate_than_the_data_allow():
    fit = pb.fit("q-learning", pb.simulate("random", "reversal", subjects=20, trials=150, seed=1), method="em")
    assert term(fit, "mean")["lower"] < 0.02 and term(fit, "mean")["upper"] > 0.3

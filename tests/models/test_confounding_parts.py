"""The parts that stand for confounds and stimuli, against plain arithmetic and a regression."""

from math import exp

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import puzzlebox as pb

TABLE = pd.DataFrame({"choice": list("bbabaab"), "reward": [1, 0, 1, 1, 0, 0, 1]})
SECOND = (TABLE["choice"] == "b").to_numpy()


def log_odds(model, given, table=TABLE):
    rows = pb.replay(model, table, given, column={"state": "none"})
    return np.log(rows["probability_b"] / rows["probability_a"]).to_numpy()


def test_win_stay_pulls_by_the_last_outcome():
    expected = 0.8 * np.array([0, 1, -1, -1, 1, 1, 1])
    np.testing.assert_allclose(log_odds("random+win-stay", {"win_stay_weight": 0.8}), expected, atol=1e-12)


def test_a_sessions_bias_is_close_to_its_exact_posterior():
    offsets = np.linspace(-3, 3, 601)
    posterior, exact = np.exp(-((offsets / 0.4) ** 2) / 2), []
    for chose_second in SECOND:
        exact.append(posterior @ offsets / posterior.sum())
        posterior = posterior * expit(offsets if chose_second else -offsets)
    np.testing.assert_allclose(log_odds("random+session-bias", {"session_bias_sd": 0.4}), exact, atol=0.002)


def test_fatigue_scales_all_pulls_until_twice_the_sessions_length():
    expected = [0.5 * exp(-0.6 * (min(trial, 4) / 2 - 0.5)) for trial in range(7)]
    given = {"bias_b": 0.5, "fatigue": 0.6, "session_length": 2}
    np.testing.assert_allclose(log_odds("random+fatigue+bias", given), expected)


def test_a_second_strategy_adds_its_own_log_odds():
    kernel = log_odds("random+choice-kernel", {"kernel_rate": 0.1, "kernel_weight": 2})
    beliefs = {"inverse_temperature": 1.5, "reversal_rate": 0.2, "win_if_good": 0.7, "win_if_bad": 0.1}
    inference = log_odds("bayesian-reversal", beliefs)
    given = {"second_kernel_rate": 0.1, "second_kernel_weight": 2}
    given |= {f"inference_{name}": value for name, value in beliefs.items()}
    np.testing.assert_allclose(log_odds("random+second-kernel+hidden-state", given), kernel + inference, atol=1e-12)


def test_half_a_first_impression_is_halfway_to_the_outcome():
    given = {"learning_rate": 0.2, "inverse_temperature": 1, "impression_weight": 0.5}
    assert log_odds("q-learning+first-impression", given)[1] == pytest.approx(0.6)


def test_equal_rates_are_no_asymmetry_where_the_steps_have_rates_of_their_own():
    table = pb.simulate("hybrid", "two-step", trials=60)
    given = {
        "learning_rate": 0.2,
        "learning_rate_second": 0.7,
        "inverse_temperature": 3,
        "inverse_temperature_second": 5,
    }
    given |= {"trace_decay": 0.6, "model_based_weight": 0.4, "stickiness": 0}
    found = pb.log_likelihood("hybrid(by_stage=True)+asymmetry", table, given | {"learning_rate_negative": 0.2})
    assert found == pytest.approx(pb.log_likelihood("hybrid(by_stage=True)", table, given))


def test_stimuli_may_be_levels_have_spaces_or_be_missing():
    table = TABLE.assign(**{"tone": ["High", "low", None, "high", "low", "low", "high"], "loud ness": np.arange(7) - 2})
    given = {"weight_tone[high]": 1.0, "weight_loud ness": 0.25}
    expected = np.array([1, -1, 0, 1, -1, -1, 1]) / 2 + 0.25 * (np.arange(7) - 2)
    np.testing.assert_allclose(
        log_odds("random+stimulus(columns=tone[high] `loud ness`)", given, table), expected, atol=1e-12
    )
    with pytest.raises(pb.PuzzleboxError, match=r"tone\[High\]"):
        pb.fit("random+stimulus(columns=tone)", table, column={"state": "none"})


def test_the_unit_and_origin_of_a_stimulus_do_not_change_its_fit():
    table = pb.simulate("random+stimulus+bias", "psychometric", {"weight_stimulus": 3}, trials=600)
    plain = pb.fit("random+stimulus+bias", table, column={"state": "none"}).parameters.iloc[0]
    in_hertz = pb.fit(
        "random+stimulus+bias", table.assign(stimulus=12_000 + 4000 * table["stimulus"]), column={"state": "none"}
    ).parameters.iloc[0]
    assert plain["weight_stimulus_lower"] < 3 < plain["weight_stimulus_upper"]
    assert 4000 * in_hertz["weight_stimulus"] == pytest.approx(plain["weight_stimulus"], rel=1e-4)


def test_the_regression_on_the_rat_that_compares_two_sounds(real_data):
    fit = pb.fit("random+stimulus(columns=s1 s2)+bias", real_data / "rat-stimuli/trials.csv")
    assert fit.log_likelihood == pytest.approx(-12757.89, abs=0.01)
    found = fit.parameters.loc[0, ["bias_right", "weight_s1", "weight_s2"]].to_numpy(float)
    np.testing.assert_allclose(found, [0.165, 0.697, -1.029], atol=6e-4)

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import puzzlebox as pb

MODELS = ["random", "q-learning", "actor-critic"]


def test_the_generating_model_wins_and_the_criteria_follow_their_definitions():
    table = pb.simulate("q-learning", "reversal", subjects=12, trials=200)
    result = pb.compare(MODELS, table)
    ranked, maximum = result.table.set_index("model"), pb.fit("q-learning", table).log_likelihood
    assert result.best == "q-learning"
    assert not result.rivals
    expected = [maximum, 2 * 24 - 2 * maximum, 24 * np.log(200) - 2 * maximum]
    np.testing.assert_allclose(ranked.loc["q-learning", ["log_likelihood", "aic", "bic"]], expected)
    assert ranked.loc["random", "held_out_log_likelihood"] == pytest.approx(-12 * 200 * np.log(2))
    gaps = result.by_subject["random"] - result.by_subject["q-learning"]
    assert ranked.loc["random", "gap_standard_error"] == pytest.approx(12 * gaps.sem())
    assert ranked.loc["q-learning", "protected_exceedance"] > 0.95


@pytest.mark.parametrize("reset_on", ["session", "block"])
def test_each_fifth_of_a_lone_session_is_predicted_by_a_fit_that_only_lived_through_it(reset_on):
    table = pb.simulate("q-learning", "reversal", trials=200).assign(block=np.arange(200) // 70)
    expected = 0.0
    for fifth in range(5):
        left_out = np.arange(200) // 40 == fifth
        fitted = pb.fit("q-learning", table.assign(scored=~left_out), method="map", reset_on=reset_on).parameters
        expected += pb.replay("q-learning", pb.read(table, reset_on=reset_on), fitted)["log_likelihood"][left_out].sum()
    found = pb.compare(["q-learning"], table, reset_on=reset_on)["held_out_log_likelihood"][0]
    assert found == pytest.approx(expected, abs=1e-4)


def test_sessions_are_predicted_from_the_subjects_other_sessions():
    table = pb.simulate("q-learning", "reversal", subjects=2, sessions=3, trials=60)
    expected = 0.0
    for session in (1, 2, 3):
        fitted = pb.fit("q-learning", table[table["session"] != session], method="map").parameters
        expected += pb.log_likelihood("q-learning", table[table["session"] == session], fitted)
    result = pb.compare(["q-learning"], table)
    assert result["held_out_log_likelihood"][0] == pytest.approx(expected, abs=1e-4)
    assert "whole sessions" in result.notes[0]


def test_no_model_beats_chance_on_coin_flips():
    result = pb.compare(MODELS, pb.simulate("random", "reversal", subjects=12, trials=200))
    assert result.best == "random" or "random" in result.rivals


@pytest.mark.parametrize("subjects", [10, 300, 20_000])
def test_exceedance_of_two_models_is_the_beta_distributions(subjects):
    evidence = np.random.default_rng(0).normal(size=(subjects, 2)) * 3
    table = pb.select_models(evidence).table
    assert table["count"].sum() == pytest.approx(subjects + 2)
    assert table["exceedance"][0] == pytest.approx(stats.beta.sf(0.5, *table["count"]), abs=1e-8)
    assert table["protected_exceedance"].sum() == pytest.approx(1)


def test_the_omnibus_risk_is_exact_where_every_subject_is_certain():
    evidence = np.repeat([[0, -500], [-500, 0]], [7, 3], axis=0)
    if_equal, if_not = 0.5**10, 1 / (11 * 120)  # 120 ways to choose 7 of 10
    selection, risk = pb.select_models(evidence), if_equal / (if_equal + if_not)
    assert selection.omnibus_risk == pytest.approx(risk)
    assert selection["protected_exceedance"][0] == pytest.approx((1 - risk) * stats.beta.sf(0.5, 8, 4) + risk / 2)


@pytest.mark.parametrize(
    ("experiment", "counts", "protected"),
    [(1, [20.165, 2.901, 24.135, 1.8], 0.727), (2, [7.947, 2.79, 31.657, 5.607], 1)],
)
def test_the_published_selection_of_gershman_2018(real_data, experiment, counts, protected):
    evidence = pd.read_csv(real_data / "people-exploration/log_evidence.csv").set_index("experiment").loc[experiment]
    table = pb.select_models(evidence).table
    np.testing.assert_allclose(table["count"], counts, atol=0.01)
    assert table["protected_exceedance"][2] == pytest.approx(protected, abs=0.005)


def test_one_name_can_be_freed_without_a_list():
    table = pb.simulate("q-learning", "reversal", subjects=2, trials=40)
    assert pb.compare(["q-learning"], table, free="initial_value")["n_parameters"].tolist() == [3]


def test_random_effects_take_each_subjects_held_out_likelihood_as_evidence():
    table = pb.simulate("q-learning", "reversal", {"inverse_temperature": 1.5}, subjects=8, trials=100)
    result = pb.compare(["q-learning", "random"], table)
    expected, found = pb.select_models(result.by_subject).table, result.table.set_index("model")
    assert found["frequency"][expected["model"]].tolist() == pytest.approx(expected["frequency"].tolist(), abs=1e-4)

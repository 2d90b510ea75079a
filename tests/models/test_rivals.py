"""The rival models of choice, each against a few trials worked out by hand or in a plain loop."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import norm

import puzzlebox as pb


def replayed(model, choices, rewards, parameters, options="ab", **columns):
    table = pd.DataFrame({"choice": list(choices), "reward": rewards, **columns})
    return pb.replay(model, table, parameters, options=list(options))


DELTA = {"learning_rate": 0.5, "inverse_temperature": 1}


def test_first_outcome_replaces_the_value_and_later_ones_move_it():
    table = replayed("q-learning+first-impression", "aabba", [4, 0, -2, 2, 0], DELTA)
    assert table["value_a"].tolist() == [0, 4, 2, 2, 2]
    assert table["value_b"].tolist() == [0, 0, 0, -2, 0]


def test_a_forgone_payoff_can_make_the_first_impression():
    given = DELTA | {"learning_rate_counterfactual": 0.25}
    shown = {"reward_a": [1, 0, 0], "reward_b": [8, 0, 0]}
    table = replayed("q-learning+counterfactual+first-impression", "aba", [1, 0, 0], given, **shown)
    assert table["value_b"].tolist() == [0, 8, 4]


@pytest.mark.parametrize("model", ["q-learning+utility", "pvl-delta"])
def test_utility_bends_payoffs_and_weighs_losses(model):
    given = DELTA | {"curvature": 0.5, "loss_aversion": 2, "reference_reward": 100}
    table = replayed(model, "abab", [400, -25, 0, 0], given)
    assert table[["value_a", "value_b"]].iloc[2].tolist() == pytest.approx([100, -50])


def test_one_income_filter_is_q_learning_with_equal_forgetting():
    data = pb.simulate("q-learning", "baited", trials=100)
    income = {"timescale_1": -1 / np.log(0.7), "inverse_temperature": 5}
    values = {"learning_rate": 0.3, "forgetting_rate": 0.3, "inverse_temperature": 5}
    assert pb.log_likelihood("linear-nonlinear(timescales=1)", data, income) == pytest.approx(
        pb.log_likelihood("q-learning+forgetting", data, values)
    )


def test_local_matching_mixes_three_filters():
    kept, weights = np.exp(-1 / np.array([2, 10, 50])), np.array([0.8 * 0.75, 0.8 * 0.25, 0.2])
    given = {"timescale_1": 2, "timescale_2": 10, "timescale_3": 50, "weight_2": 0.25, "weight_3": 0.2}
    table = replayed("local-matching(timescales=3)", "abba", [1, 0, 1, 0], given | {"initial_income": 0})
    a, b = weights @ ((1 - kept) * kept**2), weights @ (1 - kept)
    assert table["probability_a"].tolist() == pytest.approx([0.5, 1, 1, a / (a + b)])


def test_local_matching_refuses_losses():
    with pytest.raises(pb.PuzzleboxError, match="losses"):
        replayed("local-matching", "abab", [1, -1, -1, 1], {"timescale_1": 2})


def test_history_regression_counts_a_trial_without_feedback_as_a_lag():
    given = {"reward_weight_1": 2, "reward_weight_2": 1, "choice_weight_1": -0.5, "choice_weight_2": 0.25}
    table = replayed("history-regression(lags=2)", "abaab", [1, np.nan, 0, 1, 0], given)
    assert table["probability_a"].tolist() == pytest.approx(expit([0, 1.5, 1.75, -0.75, 1.75]))


def test_pattern_learner_is_the_published_model_of_binary_prediction():
    data = pb.simulate("random", "binary-prediction", trials=60)
    events, scores, expected = data["reward_b"].astype(int).tolist(), {}, [0.5, 0.5]
    for trial in range(2, 60):
        history = tuple(events[trial - 2 : trial])
        expected.append(expit(0.7 * scores.get(history, 0)))
        scores = {key: 0.9 * score for key, score in scores.items()}
        scores[history] = 0.8 * scores.get(history, 0) + 2 * events[trial] - 1
    table = pb.replay("pattern-learner", data, {"inverse_temperature": 0.7, "retention": 0.9, "recency": 0.8})
    assert table["probability_b"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rule", "given", "expected"),
    [
        ("softmax", {"inverse_temperature": 0.5}, expit(0.5 * 4 + 0.3 * (1.8**0.5 - 5**0.5))),
        ("probit", {"inverse_temperature": 0.5}, norm.cdf(0.5 * 4 + 0.3 * (1.8**0.5 - 5**0.5))),
        ("thompson", {"sampling_weight": 0.5}, norm.cdf(0.5 * 4 / 6.8**0.5 + 0.3 * (1.8**0.5 - 5**0.5))),
    ],
)
def test_kalman_filter(rule, given, expected):
    given = given | {"uncertainty_bonus": 0.3, "initial_sd": 2, "noise_sd": 1, "drift_sd": 1}
    table = replayed(f"kalman(rule='{rule}')", "ab", [5, 0], given)
    assert table["probability_a"].iloc[1] == pytest.approx(expected)  # gain 0.8, so variances 0.8 + 1 and 4 + 1


def test_bayesian_reversal_is_a_hidden_markov_filter():
    choices, rewards, belief, expected = "aabcab", [1, 0, 1, 0, 0, 1], np.ones(3) / 3, []
    for choice, reward in zip(choices, rewards, strict=True):
        expected.append(softmax(2 * belief)[0])
        wins = np.where(np.arange(3) == "abc".index(choice), 0.7, 0.1)
        belief = belief * (wins if reward else 1 - wins)
        belief = belief / belief.sum() @ np.where(np.eye(3), 0.8, 0.1)
    given = {"reversal_rate": 0.2, "win_if_good": 0.7, "win_if_bad": 0.1, "inverse_temperature": 2}
    assert replayed("bayesian-reversal", choices, rewards, given, "abc")["probability_a"].tolist() == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("persistence", "last"), [(0.7, 0.1), (0.0, 0.9)])
def test_wrong_world_model_follows_the_last_winner_or_the_commonest(persistence, last):
    table = replayed("wrong-world-model", "abaa", [1, 0, 0, 1], {"persistence": persistence, "epsilon": 0.2})
    assert table["probability_a"].tolist() == pytest.approx([0.5, 0.9, 0.9, last])


def test_reward_inaction_ignores_blanks_and_scales_with_reward():
    table = replayed("reward-inaction", "abba", [2, 0, 1, 0], {"learning_rate": 0.4})
    assert table["probability_a"].tolist() == pytest.approx([0.5, 0.7, 0.7, 0.56])


def test_outcome_representation_learning():
    given = {"learning_rate": 0.5, "learning_rate_loss": 0.3, "perseverance_decay": 1, "reference_reward": 100}
    table = replayed("orl", "abc", [100, -200, 50], given | {"frequency_weight": 2, "perseverance_weight": 3}, "abcd")
    frequencies = np.array([0.5 + 0.5 * (1 / 3 - 0.5), -0.1 + 0.3 * -0.9, *[-0.1 + 0.5 * (1 / 3 + 0.1)] * 2])
    expected = softmax(np.array([0.5, -0.6, 0, 0]) + 2 * frequencies + 3 * np.array([1 / 9, 1 / 3, 0, 0]))
    assert table.filter(like="probability_").iloc[2].tolist() == pytest.approx(expected)


def test_i_saw_with_one_recalled_trial_takes_a_gamble_as_often_as_it_wins():
    traits = dict.fromkeys(["most_exploration", "most_inertia", "most_recency", "most_mean_weight"], 0)
    world = pb.task("decisions-from-experience", problems=[(10, 0.3, -1, 0)], full_feedback=True)
    data = pb.simulate("i-saw(largest_sample=1, expected_trials=10)", world, traits, subjects=2000, trials=40)
    assert (data["choice"] == "risky")[data["trial"] > 20].mean() == pytest.approx(0.3, abs=0.02)
    with pytest.raises(pb.PuzzleboxError, match="fit_summaries"):
        pb.fit("i-saw", data)


@pytest.mark.parametrize(
    ("model", "task", "complaint"),
    [
        ("i-saw", "bandit", "forgone"),
        ("kalman", "two-step", "several steps"),
        ("kalman(rule='probit')", "iowa-gambling", "two options"),
        ("local-matching(timescales=4)", "baited", "one to three"),
        ("pattern-learner(depth=9)", "bandit", "patterns"),
    ],
)
def test_unsuitable_experiments_are_refused(model, task, complaint):
    with pytest.raises(pb.PuzzleboxError, match=complaint):
        pb.simulate(model, task)

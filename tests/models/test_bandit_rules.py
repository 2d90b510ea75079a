"""Each rule against a few trials worked out on paper: a wins, a loses, b wins, and then a is chosen."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import puzzlebox as pb

TABLE = pd.DataFrame({"choice": list("aaba"), "reward": [1, 0, 1, 0]})
DELTA = {"learning_rate": 0.5, "inverse_temperature": 2}
# With those, Q = (0, 0), (0.5, 0), (0.25, 0), (0.25, 0.5).
LOG_ODDS = np.array([0, 1, 0.5, -0.5])


def probability_of_a(model, parameters, table=TABLE):
    return pb.replay(model, table, parameters)["probability_a"].to_numpy()


@pytest.mark.parametrize(
    ("parts", "parameters", "expected"),
    [
        ("", {}, expit(LOG_ODDS)),
        ("", {"initial_value": 1}, expit([0, 0, -1, -1])),
        ("+asymmetry", {"learning_rate_negative": 0.2}, expit([0, 1, 0.8, -0.2])),
        ("+forgetting", {"forgetting_rate": 0.4}, expit([0, 1, 0.5, -0.7])),
        ("+forgetting", {"forgetting_rate": 0.5, "initial_value": 1}, expit([0, 1, 0.5, -0.75])),
        ("+fictive", {"learning_rate_fictive": 0.5}, expit([0, 1, -0.5, -1.25])),
        ("+perseveration", {"perseveration": 0.3}, expit(LOG_ODDS + np.array([0, 0.3, 0.3, -0.3]))),
        ("+choice-kernel", {"kernel_rate": 0.5, "kernel_weight": 4}, expit(LOG_ODDS + np.array([0, 2, 3, -0.5]))),
        ("+bias", {"bias_b": 0.7}, expit(LOG_ODDS - 0.7)),
        ("+lapse", {"lapse": 0.2}, 0.1 + 0.8 * expit(LOG_ODDS)),
    ],
)
def test_q_learning_and_its_parts(parts, parameters, expected):
    np.testing.assert_allclose(probability_of_a(f"q-learning{parts}", DELTA | parameters), expected)


def test_epsilon_greedy_splits_ties_and_may_explore_the_best():
    found = probability_of_a("q-learning+epsilon-greedy", {"learning_rate": 0.5, "epsilon": 0.2})
    np.testing.assert_allclose(found, [0.5, 0.9, 0.9, 0.1])


def test_counterfactual_learns_only_from_payoffs_that_were_shown():
    table = TABLE.assign(reward_a=[1, 0, 1, 0], reward_b=[1, np.nan, 1, 0])
    found = probability_of_a("q-learning+counterfactual", DELTA | {"learning_rate_counterfactual": 0.2}, table)
    # Q = (0, 0), (0.5, 0.2), (0.25, 0.2), (0.4, 0.6)
    np.testing.assert_allclose(found, expit([0, 0.6, 0.1, -0.4]))


def test_actor_critic():
    # Errors 1, -0.5 and 0.75. Each moves the log odds by twice actor_rate x error x (1 - P(chosen)).
    second = 1 - (1 - expit(1))
    expected = expit([0, 1, second, second - 1.5 * expit(second)])
    np.testing.assert_allclose(probability_of_a("actor-critic", {"learning_rate": 0.5, "actor_rate": 1}), expected)


def test_reinforce():
    np.testing.assert_allclose(probability_of_a("reinforce", {"actor_rate": 1}), expit([0, 1, 1, 1 - 2 * expit(1)]))


def test_win_stay_lose_shift():
    found = probability_of_a("win-stay-lose-shift", {"win_stay": 0.9, "lose_shift": 0.6})
    np.testing.assert_allclose(found, [0.5, 0.9, 0.4, 0.1])


def test_random_spreads_over_what_is_on_offer():
    table = TABLE.assign(available=["a|b|c", "a|c", "b", "a|b"])
    assert pb.log_likelihood("random", table) == pytest.approx(-np.log(3 * 2 * 1 * 2))


def test_misses_forced_trials_and_trials_without_feedback():
    table = pd.DataFrame(
        {"choice": ["a", None, "b", "b", "a"], "reward": [1, None, 1, None, 0], "forced": [0, 0, 1, 0, 0]}
    )
    replayed = pb.replay("q-learning+perseveration", table, DELTA | {"perseveration": 0.3})
    np.testing.assert_allclose(replayed["probability_a"], expit([0, 1.3, 1.3, -0.3, -0.3]))
    np.testing.assert_allclose(replayed["log_likelihood"], np.log([0.5, 1, 1, expit(0.3), expit(-0.3)]))
    np.testing.assert_allclose(replayed["prediction_error"], [1, np.nan, 1, np.nan, -0.5])


def test_memory_starts_afresh_with_each_session_and_is_kept_for_each_state():
    twice = pd.concat([TABLE.assign(session=1), TABLE.assign(session=2)])
    np.testing.assert_allclose(probability_of_a("q-learning", DELTA, twice), np.tile(expit(LOG_ODDS), 2))
    cued = TABLE.assign(state=list("xyxy"))
    np.testing.assert_allclose(probability_of_a("q-learning", DELTA, cued), expit([0, 0, 1, 0]))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("reinforce+forgetting", "forgetting does not combine with reinforce"),
        ("q-learning+lapse+lapse", "has it already"),
        ("q-lerning", "Did you mean 'q-learning'"),
        ("q-learning+lapce", "Did you mean 'lapse'"),
        ("lapse", "is a part"),
        ("q-learning+counterfactual", "forgone payoffs"),
    ],
)
def test_what_makes_no_sense_is_refused_by_name(name, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.fit(name, TABLE)


def test_the_order_of_parts_does_not_matter():
    parameters = {"learning_rate": 0.5, "epsilon": 0.2, "lapse": 0.5}
    for name in ("q-learning+lapse+epsilon-greedy", "q-learning+epsilon-greedy+lapse"):
        np.testing.assert_allclose(probability_of_a(name, parameters), [0.5, 0.7, 0.7, 0.3])


def test_forgetting_acts_only_in_the_state_that_is_visited():
    rows = pd.DataFrame({"state": list("xyyxx"), "choice": list("aabba"), "reward": [1, 1, 1, 0, 0]})
    values = DELTA | {"forgetting_rate": 0.2}
    np.testing.assert_allclose(pb.replay("q-learning+forgetting", rows, values)["value_a"], [0, 0, 0.5, 0.5, 0.4])

"""Defaults that are taken from the rewards have no cliffs, and a win is the better outcome of its own context."""

import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb
from puzzlebox.analysis.candidates import candidates_for
from puzzlebox.core import Rewards

RULE = {"win_stay": 0.85, "lose_shift": 0.7}
BELIEFS = {"reversal_rate": 0.05, "win_if_good": 0.8, "win_if_bad": 0.2, "inverse_temperature": 3}


@pytest.fixture(scope="module")
def points():
    table = pb.simulate("q-learning", "reversal", subjects=6, trials=150, seed=2)
    amounts = np.random.default_rng(0).normal(40 + 20 * table["reward"], 8).round()
    return table[["subject", "trial", "choice"]].assign(reward=amounts)


@pytest.mark.parametrize("stray", [0, -5, 100_000])
def test_one_stray_reward_leaves_the_other_subjects_as_they_were(points, stray):
    changed = points.assign(reward=points["reward"].mask(points.index == points.index[-1], stray))
    before, after = (pb.fit("q-learning", each, method="map").parameters[:-1] for each in (points, changed))
    for name in ("learning_rate", "inverse_temperature", "initial_value"):
        np.testing.assert_allclose(after[name], before[name], rtol=0.05)


def test_the_neutral_reward_moves_by_small_steps_as_zeros_are_added(points):
    rewards = points["reward"].to_numpy()
    neutral = [Rewards.of(np.where(np.arange(len(rewards)) < zeros, 0, rewards)).neutral for zeros in range(100)]
    assert neutral[0] == pytest.approx(rewards.mean())
    assert neutral[-1] == 0
    assert np.abs(np.diff(neutral)).max() < 0.04 * neutral[0]


@pytest.mark.parametrize("model", ["win-stay-lose-shift", "bayesian-reversal"])
@pytest.mark.parametrize("shift", ["all", "by session", "by state"])
def test_a_loss_that_is_avoided_is_a_win(model, shift):
    table = pb.simulate("win-stay-lose-shift", "reversal", RULE, subjects=3, sessions=2, trials=60)
    table = table[["subject", "session", "trial", "choice", "reward"]]
    if shift == "by state":
        table["state"] = np.where(table["trial"] % 2, "gain", "loss")
    lowered = {"all": 1, "by session": table["session"] == 2, "by state": table["trial"] % 2 == 0}[shift]
    losing = table.assign(reward=table["reward"] - lowered)
    values = RULE if model == "win-stay-lose-shift" else BELIEFS
    np.testing.assert_allclose(*(pb.replay(model, each, values)["log_likelihood"] for each in (losing, table)))


def test_zero_is_a_loss_where_there_are_gains_too():
    rows = pd.DataFrame({"choice": list("aaabbb") * 2, "reward": [1, 0, -1] * 4})
    stay = pb.replay("win-stay-lose-shift", rows, RULE)["probability_a"][1:4]
    np.testing.assert_allclose(stay, [0.85, 0.3, 0.3])


def test_people_who_seek_gains_and_avoid_losses_are_scored_by_each_blocks_better_outcome(real_data):
    table = pd.read_csv(real_data / "people-retest/trials.csv").iloc[:3200]
    table = table[["subject", "session", "block", "trial", "valence", "choice", "reward"]]
    won = table["reward"] == np.where(table["valence"] > 0, 0.5, 0)
    ours, by_hand = (
        pb.replay("win-stay-lose-shift", each, RULE, reset_on="block") for each in (table, table.assign(reward=1 * won))
    )
    np.testing.assert_allclose(ours["log_likelihood"], by_hand["log_likelihood"])


@pytest.fixture(scope="module")
def ruled():
    table = pb.simulate("win-stay-lose-shift", "reversal", RULE, subjects=4, sessions=2, trials=100)
    return table[["subject", "session", "trial", "choice", "reward"]]


def staying(table):
    return pb.replay("win-stay-lose-shift", table, RULE)["log_likelihood"]


@pytest.mark.parametrize("lows", [(1, -10), (100, 500)])
def test_a_win_is_the_better_outcome_of_its_own_session(ruled, lows):
    payoffs = np.where(ruled["session"] == 1, *lows) + 9 * ruled["reward"]
    np.testing.assert_allclose(staying(ruled.assign(reward=payoffs)), staying(ruled))


def test_a_few_zeros_do_not_turn_the_smaller_reward_into_a_win(ruled):
    payoffs = (1 + ruled["reward"]).mask((ruled["reward"] == 0) & (ruled["trial"] % 8 == 0), 0)
    np.testing.assert_allclose(staying(ruled.assign(reward=payoffs)), staying(ruled))


def test_a_session_that_happens_to_have_no_gain_keeps_the_rule_of_the_others(ruled):
    unlucky = ruled.assign(reward=ruled["reward"].mask((ruled["subject"] == 1) & (ruled["session"] == 1), 0))
    payoffs = unlucky["reward"].mask((unlucky["reward"] == 0) & (ruled["trial"] % 2 == 0), -1)
    np.testing.assert_allclose(staying(unlucky.assign(reward=payoffs)), staying(unlucky))


def test_rewards_that_lie_close_together_leave_room_for_sharp_choices():
    table = pb.simulate("q-learning", "reversal", {"initial_value": 0.5}, subjects=4)
    shifted = pb.fit("q-learning", table.assign(reward=table["reward"] + 1000))
    plain = pb.fit("q-learning", table, fix={"initial_value": table["reward"].mean()})
    assert shifted.log_likelihood == pytest.approx(plain.log_likelihood)


def test_sessions_at_far_apart_levels_are_centred():
    table = pb.simulate("q-learning+centring", "reversal", {"learning_rate": 0.2}, subjects=6, sessions=2, trials=150)
    table = table.assign(reward=10 * table["reward"] + np.where(table["session"] == 1, 45, -55))
    assert [note.kind for note in pb.fit("q-learning", table).notes if note.topic == "levels"] == ["doubt"]
    centred = pb.fit("q-learning+centring", table, by="all")
    assert centred.parameters["learning_rate"].item() == pytest.approx(0.2, abs=0.04)
    assert "q-learning+centring" in [model.name for model in candidates_for(centred.data, []).models]


def test_centring_subtracts_the_mean_so_far():
    rows = pd.DataFrame({"choice": list("aaba"), "reward": [50, 60, 40, 0]})
    values = {"learning_rate": 0.5, "inverse_temperature": 1, "initial_value": 0}
    replayed = pb.replay("q-learning+centring", rows, values)
    np.testing.assert_allclose(replayed[["value_a", "value_b"]], [[0, 0], [0, 0], [2.5, 0], [2.5, -5]])

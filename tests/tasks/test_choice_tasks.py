"""What the tasks for rival models pay, against closed forms."""

import numpy as np
import pytest

import puzzlebox as pb


def at_share(task, second, share):
    given = {f"bias_{second}": np.log((1 - share) / share)}
    return pb.simulate("random+bias", task, given, subjects=100, trials=2000)


@pytest.mark.parametrize(("share", "income"), [(1 / 3, 0.25), (1 / 9, 5 / 18)])
def test_interval_against_ratio(share, income):
    assert at_share("vi-vr", "vr", share)["reward"].mean() == pytest.approx(income, abs=0.004)


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_the_history_trap_pays_the_tempting_option_more_and_the_tempted_less(share):
    data = at_share("history-trap", "prudent", share)
    returns = data.groupby("choice")["reward"].mean()
    assert returns.tolist() == pytest.approx([0.9 - 0.6 * share, 0.7 - 0.6 * share], abs=0.015)


def test_iowa_decks():
    data = pb.simulate("random", "iowa-gambling", subjects=200, trials=2000)
    assert data.groupby("choice")["reward"].mean().tolist() == pytest.approx([-25, -25, 25, 25], abs=4)
    assert (data["loss"] < 0).groupby(data["choice"]).mean().tolist() == pytest.approx([0.5, 0.1, 0.5, 0.1], abs=0.01)


def test_exactly_one_prediction_is_right():
    data = pb.simulate("random", "binary-prediction(probability=0.8, stakes=5)", trials=10_000)
    assert (data["reward_a"] + data["reward_b"] == 5).all()
    assert data["reward_a"].mean() == pytest.approx(4, abs=0.08)


def test_each_session_keeps_to_one_problem():
    data = pb.simulate("random", "decisions-from-experience", subjects=200, trials=100)
    assert (data.groupby("subject")["problem"].nunique() == 1).all()
    assert (data.loc[data["choice"] == "safe", "reward"] == 0).all()
    risky = data[data["choice"] == "risky"]
    assert (risky["reward"] > 0).groupby(risky["problem"]).mean().tolist() == pytest.approx([0.1, 0.9], abs=0.02)
    with pytest.raises(pb.PuzzleboxError, match="problems must be"):
        pb.task("decisions-from-experience", problems=(10, 0.1, -1, 0))

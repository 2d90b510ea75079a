import numpy as np
import pytest

import puzzlebox as pb


def test_reversal_pays_at_its_probabilities_and_swaps_them():
    table = pb.simulate("random", "reversal", {"block_length": 50}, subjects=200, trials=100)
    paid = table.groupby(["schedule_block", "choice"])["reward"].mean()
    np.testing.assert_allclose(paid, [0.8, 0.2, 0.2, 0.8], atol=0.025)


def test_gaussian_payoffs_have_their_means_and_spread():
    table = pb.simulate("random", "bandit(means=(45, 50, 55), sd=2)", subjects=100, trials=150)
    found = table.groupby("choice")["reward"].agg(["mean", "std"])
    np.testing.assert_allclose(found, [[45, 2], [50, 2], [55, 2]], atol=0.12)


def test_drifting_probabilities_take_steps_of_their_size_within_their_limits():
    table = pb.simulate("random", "drifting", {"drift": 0.01}, subjects=40, trials=2000)
    assert table["p_a"].between(0.1, 0.9).all()
    assert table.groupby("subject")["p_a"].diff().std() == pytest.approx(0.01, rel=0.03)


def test_baits_wait_to_be_collected():
    table = pb.simulate("random", "baited", {"block_length": 0}, subjects=50, trials=2000)
    baiting = np.array([0.4, 0.1])
    np.testing.assert_allclose(table.groupby("choice")["reward"].mean(), baiting / (1 - (1 - baiting) / 2), atol=0.01)


def test_a_seed_gives_the_same_data_on_any_number_of_cores(monkeypatch):
    first = pb.simulate("q-learning", "reversal", subjects=100, seed=3)
    monkeypatch.setenv("PUZZLEBOX_THREADS", "1")
    assert first.equals(pb.simulate("q-learning", "reversal", subjects=100, seed=3))
    assert not first.equals(pb.simulate("q-learning", "reversal", subjects=100, seed=4))
    assert first.groupby("subject")["choice"].apply(tuple).is_unique


@pytest.mark.parametrize(
    ("given", "sizes", "message"),
    [
        ({"probabilities": (1.2, 0.1)}, {}, "between 0 and 1"),
        ({"learning_rate": 2}, {}, "between 0 and 1"),
        ({"learning_rat": 0.2}, {}, "Did you mean 'learning_rate'"),
        ({}, {"trials": 0}, "at least 1"),
        ({}, {"trials": 10**9}, "limit"),
    ],
)
def test_bad_requests_are_refused(given, sizes, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.simulate("q-learning", "bandit", given, **sizes)

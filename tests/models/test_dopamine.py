import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb


def test_errors_agree_with_a_serial_compound_written_out():
    rate, discount, decay, steps = 0.2, 0.9, 0.6, 7
    given = {"learning_rate": rate, "discount": discount, "trace_decay": decay}
    table = pb.simulate("temporal-difference+eligibility-trace", "conditioning", given, trials=20, inner=True)
    weights, features, at_cue, errors = np.zeros(steps), np.eye(steps + 1, steps), [], []
    for rewards in table["reward"].to_numpy().reshape(-1, steps):
        at_cue.append(discount * weights[0])
        trace = np.zeros(steps)
        for time, reward in enumerate(rewards, 1):
            errors.append(reward + discount * weights @ features[time] - weights @ features[time - 1])
            trace = discount * decay * trace + features[time - 1]
            weights = weights + rate * errors[-1] * trace
    np.testing.assert_allclose(table["prediction_error"], errors, atol=1e-12)
    np.testing.assert_allclose(table["onset_error"].dropna(), at_cue, atol=1e-12)


@pytest.mark.parametrize(("decay", "trial"), [(0.0, 6), (0.5, 2)])
def test_the_cue_first_responds_when_the_error_can_reach_it(decay, trial):
    given = {"trace_decay": decay, "probability": 1.0}
    table = pb.simulate("temporal-difference+eligibility-trace", "conditioning", given, trials=10, inner=True)
    assert table["trial"][table["onset_error"] > 0].min() == trial


def test_firing_has_a_floor_and_the_opponent_makes_up_for_it():
    table = pd.DataFrame({"choice": list("aaabb"), "reward": [1, 0, 0, 1, np.nan]})
    given = {"learning_rate": 0.5, "inverse_temperature": 1, "baseline_firing": 4, "negative_gain": 0.5}
    found = pb.replay("q-learning+dopamine(opponent=True)", table, given)  # errors of 1, -0.5, -0.25 and 1
    np.testing.assert_allclose(found["firing"], [24, 0, 1.5, 24, np.nan])
    np.testing.assert_allclose(found["opponent_firing"], [4, 10, 6.5, 4, np.nan])


def test_a_weak_negative_gain_lifts_the_mean_response():
    given = {"learning_rate": 0.02, "negative_gain": 0.25, "probability": 0.5}
    table = pb.simulate("temporal-difference+dopamine", "conditioning", given, subjects=8, trials=1500, inner=True)
    assert table.query("trial > 500 and step == 5")["firing"].mean() == pytest.approx(5 + 20 * 0.25 * 0.75, abs=0.1)


def test_cue_pairs_mixes_reference_and_decision_trials():
    table = pb.simulate("random", "cue-pairs", trials=20_000)
    offers = table["available"].value_counts(normalize=True)
    pairs = offers.index.str.len() > 1
    assert list(offers[pairs]) == pytest.approx([0.1 / 6] * 6, abs=0.004)
    assert list(offers[~pairs]) == pytest.approx([0.9 / 4] * 4, abs=0.012)
    assert list(table.groupby("choice")["reward"].mean()) == pytest.approx([0.25, 0.5, 0.75, 1], abs=0.03)


def test_forced_and_free_changes_delay_and_then_size():
    table = pb.simulate("random", "forced-and-free", subjects=20, trials=240)
    paid = table.groupby(["schedule_block", "choice"])["reward"].mean().unstack()
    assert paid.to_numpy().tolist() == [[1, 0.5], [0.5, 1], [2, 1], [1, 2]]
    shares = table["available"].value_counts(normalize=True).to_dict()
    assert shares == pytest.approx({"left|right": 0.35, "left": 0.325, "right": 0.325}, abs=0.03)

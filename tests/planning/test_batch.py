import numpy as np
import pytest

import puzzlebox as pb
from puzzlebox import planning


def assert_mean(samples, expected, allowance=0.0):
    error = samples.std(axis=0, ddof=1) / np.sqrt(len(samples))
    assert (np.abs(samples.mean(axis=0) - expected) <= 4.5 * error + allowance).all()
    assert error.max() < 0.05 * np.abs(expected).max()


def test_sampled_values_are_the_exact_ones():
    policy = {"left": {"left": 0.2, "right": 0.8}}
    exact = planning.evaluate("tree", policy, 0.9).action_values
    assert_mean(planning.sampled_values("tree", policy, 0.9, runs=32), exact, 1e-9)
    assert np.isnan(planning.sampled_values("tree", {"start": "left"}, runs=32)[:, 2]).all()


def test_evaluating_and_improving_finds_the_hidden_best_branch():
    progress = planning.sampled_policy_iteration("tree", rounds=3, trials=2000, epsilon=0.2)
    assert progress.policies[1:, 0].argmax(axis=1).tolist() == [1, 0, 0]
    assert progress.expected[-1] == pytest.approx(0.9 * 3.6 + 0.1 * 2.9)


def test_gpomdp_nears_the_gradient_as_its_trace_lengthens():
    policy = [[0.8, 0.2]]
    exact = planning.policy_gradient("aliased", policy, average=True)
    assert_mean(planning.gpomdp("aliased", policy, trace_decay=0.95, trials=20_000, runs=32), exact, 0.01)
    # Without a trace it sees only the immediate effect of a choice, which here is half of the whole.
    assert_mean(planning.gpomdp("aliased", policy, trace_decay=0, trials=20_000, runs=32), exact / 2)


def test_finite_differences_estimate_the_gradient():
    exact = planning.policy_gradient("tree", discount=0.9)
    assert_mean(planning.finite_differences("tree", discount=0.9, runs=32), exact, 0.005)


@pytest.mark.parametrize("method", ["exact", "gpomdp", "finite-differences"])
def test_ascent_finds_the_best_stochastic_policy(method):
    sampling = {} if method == "exact" else {"trials": 5000}
    progress = planning.gradient_ascent(
        "aliased", [[0.88, 0.12]], average=True, method=method, step_size=0.3, rounds=30, **sampling
    )
    assert progress.expected[0] == pytest.approx(-(0.76**2))
    assert progress.policy[0, 0] == pytest.approx(0.5, abs=0.04)


def test_refusals():
    with pytest.raises(pb.PuzzleboxError, match="no finite value"):
        planning.sampled_values("aliased")
    with pytest.raises(pb.PuzzleboxError, match="average=True"):
        planning.gradient_ascent("tree", method="gpomdp")
    with pytest.raises(pb.PuzzleboxError, match="Did you mean 'gpomdp'"):
        planning.gradient_ascent("tree", method="gpomd")

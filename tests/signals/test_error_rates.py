"""How often `signal` is right, and how often it is fooled. Run with `-m slow -s` to see the rates."""

import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb

pytestmark = pytest.mark.slow
LEARNERS = ["sarsa", "q-learning", "actor-critic"]


def results(table, values, **options):
    return pb.signal(table.assign(signal=np.ravel(values)), recorded="signal", **options).table.set_index("model")


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_generating_learner_is_named(morris, noisy, learner):
    tables = (morris(seed) for seed in range(200))
    found = [results(table, noisy(table[learner]), at="onset") for table in tables]
    named = np.mean([table.index[0] == learner for table in found])
    detected = np.mean([table.loc[learner, "p_value"] < 0.05 for table in found])
    print(f"\n{learner}: named {named:.1%}, p < 0.05 in {detected:.1%}")
    assert named >= 0.95 and detected >= 0.95


DRIFTS = {
    "random walk": lambda noise: noise.cumsum(axis=1),
    "smooth walk": lambda noise: noise.cumsum(axis=1).cumsum(axis=1),
    "bleaching": lambda noise: noise + 5 * np.exp(-4 * np.linspace(0, 1, noise.shape[1])),
}


@pytest.mark.parametrize(
    ("drift", "subjects", "trials", "at"),
    [
        ("random walk", 8, 600, "onset"),
        ("random walk", 1, 600, "onset"),
        ("random walk", 1, 600, "outcome"),
        ("smooth walk", 1, 600, "onset"),
        ("bleaching", 8, 100, "onset"),
    ],
)
def test_drift_is_seldom_taken_for_a_signal(morris, drift, subjects, trials, at):
    generator = np.random.default_rng(1000)
    found = pd.concat(
        results(morris(seed, subjects, trials), DRIFTS[drift](generator.normal(size=(subjects, trials))), at=at)
        for seed in range(300)
    )
    rates = (found[["p_value", "p_uncorrected", "ordinary_p_value"]] < 0.05).groupby("model").mean()
    print(f"\n{drift}, {subjects} x {trials}, {at}\n{rates.round(3)}")
    assert rates["p_value"].max() <= 0.05 and rates["p_uncorrected"].max() <= 0.08
    assert rates["ordinary_p_value"].max() > 0.4


def test_many_lags_are_corrected_for(morris):
    generator, fooled = np.random.default_rng(1000), []
    for seed in range(200):
        table = morris(seed, 1, 200)
        values = generator.normal(size=8100) + 0.3 * generator.normal(size=8100).cumsum()
        trace = pd.DataFrame({"time": np.arange(8100) / 10, "dff": values})
        lags = pb.signal(table.assign(cue_time=4 * table["trial"]), recorded="dff", trace=trace, event="cue_time").lags
        fooled.append(lags[["p_value", "p_uncorrected"]].min() < 0.05)
    corrected, uncorrected = np.mean(fooled, axis=0)
    print(f"\nany candidate at any lag: {corrected:.1%}, and {uncorrected:.1%} without the correction")
    assert corrected <= 0.08 and uncorrected > 0.5

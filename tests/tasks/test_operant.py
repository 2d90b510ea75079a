"""Schedules in continuous time against their closed forms."""

import numpy as np
import pytest

import puzzlebox as pb
from puzzlebox.planning.schedules import exponential_incomes

LEAVING = np.array([0.2, 0.5])
SWITCHER = {"switch_rate": np.sqrt(LEAVING.prod()), "bias": np.log(LEAVING[1] / LEAVING[0])}
SHARES = LEAVING[::-1] / LEAVING.sum()


def run(task, **settings):
    return pb.simulate("constant-rate", task, SWITCHER | settings, subjects=16, seed=1)


def assert_incomes(table, expected):
    counts = table[table["event"] == "reward"].groupby(["subject", "option"]).size().unstack()
    incomes = counts / table["time"].max()
    assert (abs(incomes.mean() - expected) < 4 * incomes.sem()).all()
    assert (incomes.sem() < 0.01 * np.asarray(expected)).all()


@pytest.mark.parametrize(("travel", "delay"), [(0, 0), (1, 0), (0, 2), (1, 2)])
def test_incomes_on_concurrent_intervals(travel, delay):
    table = run("concurrent-vi", intervals=(10, 20), travel_time=travel, changeover_delay=delay, duration=50_000)
    assert_incomes(table, exponential_incomes((0.1, 0.05), LEAVING, travel, delay))


def test_incomes_on_concurrent_ratios():
    assert_incomes(run("concurrent-vr", ratios=(4, 2.5), response_rate=2, duration=10_000), 2 * SHARES / (4, 2.5))


def test_incomes_on_an_interval_against_a_ratio():
    # A cycle is the wait for bait and then for a response on that side, which is longer if the subject is away.
    away_when_baited = LEAVING[0] / (LEAVING.sum() + 1 / 5)
    wait_if_there = 1 / SHARES[0]
    cycle = 5 + wait_if_there + away_when_baited / LEAVING[1]
    assert_incomes(run("concurrent-vi-vr", interval=5, ratio=2, duration=15_000), [1 / cycle, SHARES[1] / 2])


@pytest.mark.parametrize(("task", "spread"), [("fixed-interval", 0.5), ("variable-interval", np.hypot(4, 0.5))])
def test_an_interval_pays_the_first_response_after_it(task, spread):
    table = run(task, interval=4, response_rate=2)
    rewards = table["event"] == "reward"
    gaps = table[rewards].groupby("subject")["time"].diff().dropna()
    assert [gaps.mean(), gaps.std()] == pytest.approx([4.5, spread], rel=0.04)
    assert (table["event"].shift()[rewards] == "response").all()


@pytest.mark.parametrize(("task", "spread"), [("fixed-ratio", 0.0), ("variable-ratio", np.sqrt(5 * 4))])
def test_a_ratio_counts_responses(task, spread):
    table = run(task, ratio=5)
    counts = (table["event"] == "response").cumsum()[table["event"] == "reward"].groupby(table["subject"]).diff()
    assert [counts.mean(), counts.std()] == pytest.approx([5, spread], rel=0.04)


def test_intervals_change_at_the_stated_times():
    table = run("concurrent-vi", intervals=(5, 50), later_intervals=((20, 4),), changes=(10_000,), duration=20_000)
    assert list(table["time"][table["event"] == "change"]) == [10_000] * 16
    for block, rates in {1: (0.2, 0.02), 2: (0.05, 0.25)}.items():
        own = table[table["schedule_block"] == block]
        assert (own[["rate_a", "rate_b"]].to_numpy() == rates).all()
        incomes = own[own["event"] == "reward"].groupby("option").size() / 160_000
        np.testing.assert_allclose(incomes, exponential_incomes(rates, LEAVING), rtol=0.06)


def test_jitter_moves_the_changes_and_intervals_swap_by_default():
    changes = run("concurrent-vi", intervals=(5, 50), changes=(300,), jitter=100, duration=600).query("event=='change'")
    assert changes["time"].between(200, 400).all()
    assert changes["time"].nunique() == 16
    assert (changes["rate_b"] == 0.2).all()


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("concurrent-vi(duration=0)", "duration"),
        ("concurrent-vi(intervals=(10, 0))", "above 0 seconds"),
        ("concurrent-vi(intervals=(10,))", "at least two"),
        ("concurrent-vi(travel_time=-1)", "travel_time"),
        ("concurrent-vi(changeover_delay=-1)", "changeover_delay"),
        ("concurrent-vi(changes=(4000,))", "within the session"),
        ("concurrent-vi(changes=(100, 150), jitter=30)", "jitter"),
        ("concurrent-vi(changes=(100,), later_intervals=(5, 6))", "one set of intervals for each change"),
        ("variable-ratio(response_rate=0)", "counts responses"),
        ("variable-ratio(ratio=0.5)", "at least 1"),
        ("fixed-ratio(ratio=2.5)", "whole number"),
    ],
)
def test_impossible_settings_are_refused(task, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.task(task)

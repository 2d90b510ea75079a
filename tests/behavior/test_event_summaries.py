import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from puzzlebox import behavior
from puzzlebox.data.events import events_from_table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def alternating(durations, **columns):
    """One response at the start of each stay, on a and b in turn."""
    size = len(durations)
    option = [*np.resize(["a", "b"], size), None]
    time = np.append(0, np.cumsum(durations))
    return pd.DataFrame({"time": time, "event": ["response"] * size + ["end"], "option": option, **columns})


@pytest.fixture
def small():
    rewards = pd.DataFrame({"time": [5, 35, 50], "event": "reward", "option": ["a", "b", "a"]})
    tables = [pd.concat([alternating([30, 10, 20]), rewards]), alternating([6, 6], session=2)]
    return events_from_table(pd.concat(tables).fillna({"session": 1}))


def test_shares_and_changeovers_by_hand(small):
    first = behavior.session_shares(small).iloc[0]
    assert (first.response_share, first.time_share, first.reward_share) == approx((2 / 3, 5 / 6, 2 / 3))
    assert list(behavior.changeovers(small)["per_minute"]) == [2, 5]
    assert behavior.statistics(small).iloc[0].switch_rate == approx(3 / 1.2)


def test_cumulative_records_restart_with_each_session(small):
    records = behavior.cumulative_records(small, points=2)
    assert list(records["responses_a"]) == [1, 1, 2, 1, 1, 1]
    assert list(records["rewards_a"]) == [0, 1, 2, 0, 0, 0]
    assert list(records["time_b"]) == [0, 0, 10, 0, 0, 6]


def test_a_stay_cut_off_by_the_end_is_censored(small):
    curve = behavior.survivor_curves(small, points=5).query("option == 'a'")
    assert list(curve["surviving"]) == approx([1] + [2 / 3] * 4)
    assert behavior.stay_durations(small)["leaving_rate"][0] == approx(2 / 56)


def test_the_exponential_test_is_calibrated_when_rates_differ_between_sessions():
    rng = np.random.default_rng(1)
    sessions = [
        alternating(rng.exponential(mean, 41), subject=subject, session=mean)
        for subject in range(100)
        for mean in (1, 9)
    ]
    p_values = behavior.stay_durations(events_from_table(pd.concat(sessions)))["p_value"]
    assert (p_values < 0.05).mean() < 0.1
    assert p_values.mean() == approx(0.5, abs=0.07)


def test_regular_stays_fail_the_exponential_test():
    table = behavior.stay_durations(events_from_table(alternating(np.random.default_rng(2).gamma(4, size=600))))
    assert list(table["cv"]) == approx([0.5, 0.5], abs=0.06)
    assert (table["p_value"] < 1e-6).all()


def test_statistics_of_memoryless_stays():
    rng = np.random.default_rng(3)
    table = alternating(rng.exponential(np.resize([3, 1], 20_000)))
    times = rng.uniform(0, table["time"].max(), 8000)
    rewards = pd.DataFrame({"time": times, "event": "reward"})
    found = behavior.statistics(events_from_table(pd.concat([table, rewards]))).iloc[0]
    expected = {
        "time_share_a": 0.75,
        "cv_of_stays": 1,
        "short_stays": 1 - np.exp(-0.25),
        "long_stays": np.exp(-3),
        "correlation_of_stays": 0,
        "leaving_after_reward": 1,
        "next_stay_after_reward": 0,
        "deviation_from_matching": 0,
    }
    assert found[list(expected)].to_dict() == approx(expected, abs=0.04)


def test_adaptation_follows_the_option_that_gains():
    table = alternating([45, 15] * 3 + [30, 30] + [15, 45] * 2)
    table = table.assign(rate_a=np.where(table["time"] < 180, 3, 1), rate_b=2)
    curve = behavior.adaptation(events_from_table(table)).query("measure == 'time_share'")
    assert list(curve["time"]) == [-150, -90, -30, 30, 90, 150]
    assert list(curve["mean"]) == [0.25, 0.25, 0.25, 0.5, 0.75, 0.75]


def test_a_single_lever_is_described():
    description = behavior.describe(
        pd.DataFrame({"time": [0, 10, 20, 20, 30], "event": ["response"] * 3 + ["reward", "end"]})
    )
    row = description.summary.iloc[0]
    assert (row.response_rate, row.reward_rate, row.interval_cv) == (6, 2, 0)
    assert "No matching: there is only one option." in description.notes


ROW = st.tuples(
    st.integers(0, 1),
    st.integers(0, 1),
    st.integers(0, 9),
    st.sampled_from(["response", "reward", "light"]),
    st.sampled_from("ab"),
)


@given(st.lists(ROW, min_size=1, max_size=20))
def test_any_small_record_is_described(rows):
    table = pd.DataFrame(rows, columns=["subject", "session", "time", "event", "option"])
    description = behavior.describe(table.assign(schedule_block=table["time"] // 5))
    assert description.summary["n_responses"].sum() == (table["event"] == "response").sum()
    assert all(behavior.meaning(name) for name in behavior.statistics(description.data))

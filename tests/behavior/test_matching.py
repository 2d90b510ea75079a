import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

from puzzlebox import behavior
from puzzlebox.data import read
from puzzlebox.errors import DataError


def counts(rewards, responses):
    columns = {f"rewards_{name}": column for name, column in zip("abc", np.transpose(rewards), strict=False)}
    columns |= {f"responses_{name}": column for name, column in zip("abc", np.transpose(responses), strict=False)}
    return pd.DataFrame({"subject": "007", **columns})


def test_the_law_is_ordinary_least_squares_with_zero_counts_reported():
    rng = np.random.default_rng(1)
    rewards, responses = rng.integers(1, 90, (2, 12, 2))
    line = stats.linregress(*(np.log(table[:, 1] / table[:, 0]) for table in (rewards, responses)))
    fit = behavior.matching_law(counts([*rewards, (0, 5)], [*responses, (3, 9)])).squeeze()
    assert (fit.sensitivity, fit.bias, fit.r_squared) == approx((line.slope, line.intercept, line.rvalue**2))
    margins = (fit.sensitivity_upper - fit.sensitivity, fit.bias - fit.bias_lower)
    assert margins == approx(stats.t.ppf(0.975, 10) * np.array([line.stderr, line.intercept_stderr]))
    assert (fit.subject, fit.n_units, fit.n_zero_count, fit.status) == ("007", 12, 1, "ok")


def test_three_options_share_one_sensitivity():
    rewards = np.random.default_rng(2).integers(1, 90, (6, 3))
    fit = behavior.matching_law(counts(rewards, rewards**0.7 * [1, 5, 2] * np.arange(1, 7)[:, None])).squeeze()
    assert (fit.sensitivity, fit.bias, fit.ratio) == (approx(0.7), approx(np.log(2)), "c/a")


def test_no_slope_is_given_without_variation():
    fit = behavior.matching_law(counts([(1, 3), (2, 6), (7, 21)], [(4, 5), (6, 7), (1, 9)])).squeeze()
    assert np.isnan(fit.sensitivity) and "never varies" in fit.status


@pytest.mark.parametrize(
    ("columns", "unit", "number"),
    [
        ({"schedule_block": np.arange(40) // 10 % 2, "p_a": 0.1, "p_b": 0.4}, "schedule_block", 4),
        ({"schedule_block": ([1] + [None] * 19) + ([2] + [None] * 19)}, "schedule_block", 2),
        ({"p_a": np.arange(40) // 8 / 10, "p_b": 0.4}, "run of a constant schedule", 5),
        ({"p_a": np.arange(40) / 40, "p_b": 0.4, "block": np.arange(40) // 20}, "block", 2),
        ({}, "session", 1),
    ],
)
def test_the_unit_is_the_schedule_condition(columns, unit, number):
    data = read(pd.DataFrame({"choice": list("aabb") * 10, "reward": [0, 1] * 20, **columns}), reset_on="session")
    fit = behavior.matching_law(data).squeeze()
    assert (fit.unit, fit.n_units) == (unit, number)
    assert any("only sessions" in note for note in behavior.describe(data).notes) == (unit == "session")


def test_a_file_of_counts_with_its_own_names(tmp_path):
    (tmp_path / "counts.csv").write_text("who,phase,L,R,rewards_l,rewards_r\nx,1,1,2,1,4\nx,1,3,1,9,1\nx,2,5,5,1,7\n")
    column = {"responses_l": "L", "responses_r": "R"}
    with pytest.raises(DataError, match="no 'subject' column"):
        behavior.describe(tmp_path / "counts.csv", column=column)
    description = behavior.describe(tmp_path / "counts.csv", column=column | {"subject": "who"}, where=["phase=1"])
    assert description.matching["sensitivity"].item() == approx(0.5)


def test_a_bad_count_is_named():
    with pytest.raises(DataError, match=r"'responses_b' has '-1' in data row 2"):
        behavior.matching_law(counts([(1, 3), (2, 6)], [(4, 5), (6, -1)]))


def test_forced_trials_count_neither_as_choices_nor_for_their_reward():
    table = pd.DataFrame({"choice": list("aabbb"), "reward": [1, 0, 1, 1, 1], "forced": [0, 0, 0, 1, 1]})
    unit = behavior.matching_units(read(table)).iloc[0]
    assert (unit.choices_a, unit.choices_b, unit.rewards_a, unit.rewards_b) == (2, 1, 1, 1)

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import puzzlebox as pb
from puzzlebox.report import neural_figures
from puzzlebox.report.style import styled
from puzzlebox.signals.regression.moments import Moments
from puzzlebox.signals.regression.surrogates import Evidence
from puzzlebox.signals.regression.whitening import whiten

LEARNERS = ["sarsa", "q-learning", "actor-critic"]


def walk(table, seed=2):
    steps = pd.Series(np.random.default_rng(seed).normal(size=len(table)))
    return steps.groupby(table["subject"]).cumsum()


def row(result, name):
    return result.table.set_index("model").loc[name]


def analyse(table, values, **options):
    return pb.signal(table.assign(signal=values), recorded="signal", **options)


@pytest.mark.parametrize("learner", LEARNERS)
def test_names_the_learner_behind_an_onset_signal(table, noisy, learner):
    result = analyse(table, noisy(table[learner]), at="onset")
    assert result.best == result["model"][0] == learner
    assert result["r_squared"].is_monotonic_decreasing
    assert result["r_squared"][0] == pytest.approx(0.45, abs=0.07)  # half, less what the learning curve had
    assert result["slope"][0] == pytest.approx(1, abs=0.08)
    assert result["p_value"][0] < 0.001


def test_finds_a_signal_under_drift_that_dwarfs_it(table, noisy):
    values = noisy(table["sarsa"]) + 0.1 * walk(table) + 20 * np.exp(-table["trial"] / 150)
    result = analyse(table, values, at="onset")
    assert result.best == "sarsa"
    assert result["slope"][0] == pytest.approx(1, abs=0.08)
    assert row(result, "sarsa")["ordinary_slope"] < 0


def test_a_random_walk_fools_only_ordinary_regression(table):
    result = analyse(table, walk(table), at="onset")
    assert result.best is None and result.verdict.startswith("No candidate")
    assert result["ordinary_p_value"].min() < 0.001


def test_ordinary_columns_are_those_of_least_squares(morris, noisy):
    table = morris(3, subjects=1)
    table["signal"] = noisy(table["sarsa"], 8)
    expected = stats.linregress(pb.regressors(table)["chosen_value"], table["signal"])
    found = row(pb.signal(table, recorded="signal", at="onset"), "sarsa")
    assert (found["ordinary_slope"], found["ordinary_p_value"]) == pytest.approx((expected.slope, expected.pvalue))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("prediction-error", lambda t: t["reward"] - t["sarsa"]),
        ("state-error", lambda t: t["reward"] - t["actor-critic"]),
        ("reward", lambda t: t["reward"]),
        ("salience", lambda t: (t["reward"] - t["sarsa"]).abs()),
        ("positive-errors", lambda t: (t["reward"] - t["sarsa"]).clip(lower=0)),
        ("novelty", lambda t: (1.0 + t.groupby(["subject", "choice"]).cumcount()) ** -0.5),
    ],
)
def test_tells_an_outcome_error_from_its_rivals(table, noisy, name, make):
    assert analyse(table, noisy(make(table))).best == name


@pytest.mark.parametrize(
    ("reward", "value", "words"),
    [(1, -1, "as in a prediction"), (-1, 1, "an inverted"), (1, 1, "not a prediction error"), (1, 0, "Nothing shows")],
)
def test_a_prediction_error_needs_opposite_signs(table, noisy, reward, value, words):
    result = analyse(table, noisy(reward * table["reward"] + value * table["sarsa"]))
    assert words in result.verdict
    assert list(row(result, "prediction-error")[["reward_slope", "slope"]]) == pytest.approx([reward, value], abs=0.12)


def test_weaker_negative_responses_are_found_unit_by_unit(table, noisy):
    error = table["reward"] - table["sarsa"]
    table = table.assign(even=noisy(error, 0.2), weak=noisy(error.where(error > 0, 0.2 * error), 0.2))
    units = pb.signal(table, recorded=["even", "weak"]).asymmetry.groupby("unit")
    assert units["weaker_for_negative"].sum().to_dict() == {"even": 0, "weak": 8}
    assert units["slope_negative"].mean().to_dict() == pytest.approx({"even": 1, "weak": 0.2}, abs=0.06)


def test_units_recorded_in_turn_have_their_own_level_and_gain(table, noisy):
    late = table["trial"] > 300
    table["cell"] = np.where(late, "late", "early")
    result = analyse(table, noisy(table["sarsa"], 0.5) * np.where(late, 100, 1) + 500 * late, at="onset", unit="cell")
    assert result.best == "sarsa" and len(result.asymmetry) == 16
    assert result["r_squared"][0] == pytest.approx(0.77, abs=0.06)


def test_copies_of_a_unit_add_no_evidence(table, noisy):
    table["one"] = table["two"] = table["three"] = noisy(table["sarsa"], 40)
    alone, together = (pb.signal(table, recorded=names, at="onset") for names in ("one", ["one", "two", "three"]))
    assert (together["p_same_sign"] >= alone["p_value"] - 1e-3).all()


def test_a_control_takes_its_share_first(table, noisy):
    table["speed"] = noisy(table["sarsa"])
    table["rig"] = np.where(table["sarsa"] > 0.6, "near", "far")
    values = noisy(table["speed"] + (table["rig"] == "near"))
    assert analyse(table, values, at="onset").best is not None
    assert analyse(table, values, at="onset", control=["speed", "rig"]).best is None


def test_another_model_or_a_column_can_be_a_candidate(table, noisy):
    table["pupil"] = np.random.default_rng(5).normal(size=len(table))
    extra = ["pupil", "actor-critic:choice_probability"]
    assert analyse(table, noisy(table["pupil"]), at="onset", quantity=extra).best == "pupil"
    surprise = pb.fit("actor-critic", table, method="map").trials["choice_probability"]
    assert analyse(table, noisy(surprise), at="onset", quantity=extra).best == extra[1]


@pytest.mark.parametrize("case", ["one cue", "instructed", "never worse"])
def test_a_design_that_cannot_separate_names_no_winner(morris, noisy, case):
    table = morris(4, greedy=case == "never worse")
    changes = {"one cue": {"available": table["choice"]}, "instructed": {"forced": True}, "never worse": {}}[case]
    result = analyse(table.assign(**changes), noisy(table["sarsa"]), at="onset")
    assert result.best is None
    assert ("worse option" if case == "never worse" else "no free choices") in result.verdict
    assert set(result["model"][~result["separable"]]) == set(LEARNERS)


def test_row_order_and_units_of_measurement_change_nothing(table, noisy):
    table["signal"] = noisy(table["sarsa"], 10)
    changed = table.assign(signal=1e-9 * table["signal"] + 1e-6, reward=50 * table["reward"]).sample(
        frac=1, random_state=0
    )
    first, second = (pb.signal(data, recorded="signal", at="onset") for data in (table, changed))
    columns = ["model", "r_squared", "p_value"]
    pd.testing.assert_frame_equal(first[columns], second[columns], atol=2e-4)


def test_misses_and_gaps_are_left_out_and_counted(table, noisy):
    table["signal"] = noisy(table["sarsa"]).mask((table["subject"] == 8) & (table["trial"] > 10))
    table.loc[[5, 700], ["choice", "reward"]] = np.nan
    result = pb.signal(table, recorded="signal", at="onset")
    assert result.best == "sarsa" and len(result.by_subject) == 7
    assert "Used 4,198 of 4,800" in result.notes[0] and "signal of subject 8" in " ".join(result.notes)


def test_episodes_of_two_steps_use_their_first_and_last(noisy):
    table = pb.simulate("q-learning", "two-step", subjects=3, trials=200, inner=["prediction_error"])
    result = analyse(table, noisy(table["prediction_error"], 0.3))
    assert result.best == "prediction-error" and "Used 600 of 600" in result.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recorded": "signl"}, "Did you mean 'signal'"),
        ({"recorded": "available"}, "no finite number, at subject 1"),
        ({"recorded": "flat"}, "nothing that varies"),
        ({"at": "cue"}, "Unknown moment"),
        ({"model": "win-stay-lose-shift"}, "--quantity win-stay-lose-shift:NAME"),
        ({"quantity": "chosen_valu"}, "Did you mean 'chosen_value'"),
        ({"control": "signal"}, "nothing that varies"),
        ({"event": "trial"}, "go together"),
    ],
)
def test_refusals_name_the_cause(table, noisy, options, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.signal(table.assign(signal=noisy(table["sarsa"]), flat=0.1), **{"recorded": "signal"} | options)


def test_saves_and_draws(table, noisy, tmp_path):
    result = analyse(table, noisy(table["sarsa"]), at="onset")
    result.save(tmp_path)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "signals.csv"), result.table, check_dtype=False)
    assert json.loads((tmp_path / "run.json").read_text())["best"] == "sarsa"
    with styled():
        bars, units = Figure().subplots(1, 2)
        assert [bar.get_width() for bar in neural_figures.candidates(bars, result).patches] == list(result["r_squared"])
        assert list(neural_figures.asymmetry(units, result).lines[-1].get_xdata()) == list(
            result.asymmetry["slope_positive"]
        )


def test_whitening_a_random_walk_is_differencing_it():
    generator, rows = np.random.default_rng(0), np.arange(3000)
    steps, term = generator.normal(size=(2, 3000, 1))
    white = next(whiten(term, steps.cumsum(axis=0), rows, 0 * rows)).recorded[:, 0]
    assert abs(np.corrcoef(white[1:], white[:-1])[0, 1]) < 0.06


def test_slopes_and_held_out_fit_from_sums_by_block_agree_with_a_loop():
    generator = np.random.default_rng(0)
    design = generator.normal(size=(200, 3)) @ generator.normal(size=(3, 3))
    recorded = design @ [[1.0], [0.5], [2.0]] + generator.normal(size=(200, 1))
    x, y, columns = (
        design.reshape(20, 10, 3),
        recorded.reshape(20, 10, 1),
        {n: np.array([i]) for i, n in enumerate("abc")},
    )
    sums = (x.mT @ x, x.mT @ y, (recorded**2).sum(axis=0))
    partial = Moments(1, ["u"], np.arange(200), np.arange(20), *sums, columns, ("c",), 1, 200, 0.0).at_each_lag(
        ["a", "b"]
    )
    assert partial.slopes(1).item() == pytest.approx(np.linalg.lstsq(design, recorded)[0][1, 0])
    control, missed = design[:, 2:], 0.0
    terms, left = (each - control @ np.linalg.lstsq(control, each)[0] for each in (design[:, :2], recorded))
    for fold in range(10):
        held = np.arange(200) // 20 == fold
        missed += ((left[held] - terms[held] @ np.linalg.lstsq(terms[~held], left[~held])[0]) ** 2).sum()
    assert partial.held_out().sum() == pytest.approx((left**2).sum() - missed)


def test_sign_flips_give_the_binomial_tail_whatever_the_units_signs():
    blocks, exact = np.where(np.arange(20) < 15, 1.0, -1.0)[:, None, None], stats.binomtest(15, 20).pvalue
    alike, opposite = Evidence(1, False), Evidence(1, True)
    alike.add(blocks, np.arange(20), 0.0, 1.0)
    opposite.add(blocks * [1, -1], np.arange(20), 0.0, 0.5)
    assert alike.p_values(0).same_sign == pytest.approx(exact, abs=0.007)
    assert opposite.p_values(0).any_sign == pytest.approx(exact, abs=0.007)


def test_real_dopamine_rises_with_reward_and_falls_with_value(real_data):
    columns = {"state": "stimulus", "choice": "action", "reward": "outcome"}
    result = pb.signal(real_data / "mice-dopamine/Lak20_dopamine_data.csv", recorded="outcomeresponse", column=columns)
    error = row(result, "prediction-error")
    assert list(error[["ordinary_reward_slope", "ordinary_slope"]]) == pytest.approx([0.83, -0.18], abs=0.01)
    assert error["reward_slope"] > 0 > error["slope"] and error["p_value"] < 0.001
    assert (result.by_subject["prediction-error"] > result.by_subject["reward"]).all()


def test_a_curved_response_to_reward_does_not_pass_for_expectation():
    generator, size = np.random.default_rng(0), 6 * 600
    wide = np.arange(size) // 50 % 2 == 0  # blocks that pay 0 or 4, or else always 1
    table = pd.DataFrame({"subject": np.arange(size) // 600, "choice": generator.choice(["a", "b"], size)})
    table["reward"] = np.where(wide, 4 * generator.integers(0, 2, size), 1)
    values = np.sqrt(table["reward"]) + 0.3 * generator.normal(size=size)
    error = row(analyse(table, values, fix={"learning_rate": 0.3}), "prediction-error")
    assert error["ordinary_p_value"] < 1e-6
    assert error["p_uncorrected"] > 0.05


def test_an_animal_with_many_units_counts_as_one(table, noisy):
    table = table[table["subject"] <= 2]
    once = table.assign(first=noisy(table["sarsa"], 30))
    often = once.assign(**{name: once["first"].where(table["subject"] == 1) for name in ("second", "third")})
    one, three = (
        pb.signal(once, recorded="first", at="onset"),
        pb.signal(often, recorded=["first", "second", "third"], at="onset"),
    )
    columns = ["r_squared", "slope", "z_against_reward"]
    pd.testing.assert_frame_equal(three[columns], one[columns])


def test_regressors_that_rest_on_defaults_say_so(table):
    with pytest.warns(UserWarning, match="say nothing about learning_rate"):
        rows = pb.regressors(table.assign(forced=True))
    assert rows["prediction_error"].notna().all()

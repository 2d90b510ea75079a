"""Parameters that follow a column from row to row."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import puzzlebox as pb
from puzzlebox.cli import main
from puzzlebox.report import figures

LASER = "learning_rate ~ laser"
GIVEN = {"learning_rate": 0.2, "inverse_temperature": 5, "learning_rate:laser": 1.2}


@pytest.fixture(scope="module")
def table():
    return pb.simulate("q-learning", "reversal", GIVEN, subjects=12, trials=400, columns={"laser": 0.4}, effect=LASER)


@pytest.fixture(scope="module")
def fit(table):
    return pb.fit("q-learning", table, method="em", effect=LASER)


def delta_rule(rows, rates, sharpness):
    values, total = np.zeros(2), 0.0
    for choice, reward, rate, beta in zip(rows["choice"].cat.codes, rows["reward"], rates, sharpness, strict=True):
        if choice >= 0:
            total += beta * values[choice] - np.logaddexp(*beta * values)
            values[choice] += rate * (reward - values[choice])
    return total


def test_the_likelihood_equals_a_plain_loop(table):
    rows = table[table["subject"] == 1].assign(
        dose=np.sin(np.arange(400)), sound_level=np.resize(["lo", "Mid", "hi", "mid"], 400)
    )
    rows = rows.assign(choice=rows["choice"].mask(rows["trial"] % 17 == 0))
    given = GIVEN | {"learning_rate:last(laser)": -0.4, "learning_rate:laser:dose": 0.3, "learning_rate:dose": 0.1}
    given |= {"inverse_temperature:sound_level[lo vs hi]": 0.5, "inverse_temperature:sound_level[Mid vs hi]": -0.2}
    formulas = ["learning_rate ~ laser * dose + last(laser)", "inverse_temperature ~ sound_level"]
    laser, dose = rows["laser"], rows["dose"] - rows["dose"].mean()
    shift = 1.2 * laser - 0.4 * laser.shift(fill_value=0) + 0.1 * dose + 0.3 * laser * dose
    sharpness = 5 * np.exp(rows["sound_level"].str.lower().map({"hi": 0, "lo": 0.5, "mid": -0.2}))
    found = pb.log_likelihood("q-learning", rows, given, effect=formulas, column={"state": "none"})
    assert found == pytest.approx(delta_rule(rows, expit(logit(0.2) + shift), sharpness), abs=1e-8)


def test_a_fit_finds_the_effect_reports_every_parameter_and_replays_as_fitted(table, fit):
    effects = fit.group.query("term == 'laser' and scale != 'own'").set_index("parameter")
    assert (
        (effects["lower"] < [1.2, 0]).all() and (effects["upper"] > [1.2, 0]).all() and effects["lower"].iloc[0] > 0.6
    )
    own = fit.group.query("term == 'laser' and scale == 'own'").iloc[0]
    assert own["lower"] < expit(logit(0.2) + 1.2) - 0.2 < own["upper"]
    first, rows = fit.parameters.iloc[0], table[table["subject"] == 1]
    centred = rows["laser"] - table["laser"].mean()
    rates = expit(logit(first["learning_rate"]) + first["learning_rate:laser"] * centred)
    sharpness = first["inverse_temperature"] * np.exp(first["inverse_temperature:laser"] * centred)
    assert first["log_likelihood"] == pytest.approx(delta_rule(rows, rates, sharpness), abs=1e-8)
    np.testing.assert_allclose(fit.trials["learning_rate_now"][:400], rates)
    pd.testing.assert_frame_equal(pb.replay("q-learning", table, fit.parameters, effect=LASER), fit.trials)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).trials, fit.trials)
    with pytest.raises(pb.PuzzleboxError, match="Give its formula too"):
        pb.replay("q-learning", table, fit.parameters)


def test_without_adjustment_only_the_named_parameter_moves(table):
    names = pb.fit("q-learning", table, effect=LASER, adjust=False, intervals=False).names
    assert names == ["learning_rate", "inverse_temperature", "learning_rate:laser"]


def test_compare_says_whether_the_effect_is_worth_its_parameters(table):
    sham = table.assign(laser=np.random.default_rng(1).permutation(table["laser"]))
    for rows, winner in ((table, "q-learning+effects(laser)"), (sham, "q-learning")):
        ranked = pb.compare("q-learning", rows, effect=LASER, method="em").table.set_index("model")
        assert ranked["log_evidence"].idxmax() == winner


@pytest.mark.parametrize("task", [None, "reversal"])
def test_replicates_keep_the_column_and_its_effect(fit, task):
    replicate = pb.simulation.design_of(fit.data, task).simulate(fit.likelihood.model, fit.values)
    assert (replicate.table["laser"] == fit.data.table["laser"]).all()
    assert pb.fit("q-learning", replicate, by="all", effect=LASER).parameters["learning_rate:laser_lower"].item() > 0.6


def test_in_two_steps_a_column_belongs_to_the_trial():
    given, effect = {"model_based_weight:stake": 2.0}, "model_based_weight ~ stake"
    table = pb.simulate("hybrid", "two-step", given, trials=6, columns={"stake": [0, 0, 1]}, effect=effect, inner=True)
    assert table["stake"].tolist() == [0, 0, 0, 0, 1, 1] * 2
    np.testing.assert_allclose(table["model_based_weight_now"], expit(2.0 * table["stake"]))


def test_a_laser_that_comes_only_with_rewards_cannot_act_on_the_choice_before_it(table):
    contingent = table.assign(laser=(table["laser"] * table["reward"]).astype(int))
    assert "inverse_temperature:laser" not in pb.fit("q-learning", contingent, effect=LASER, intervals=False).names
    with pytest.raises(pb.PuzzleboxError, match=r"last\(laser\)"):
        pb.fit("q-learning", contingent, effect="inverse_temperature ~ laser")
    fit = pb.fit("q-learning", contingent, effect="inverse_temperature ~ last(laser)", intervals=False)
    assert "inverse_temperature:last(laser)" in fit.names
    with pytest.raises(pb.PuzzleboxError, match="depends on what the subject did"):
        pb.check(fit)


def test_a_starting_value_cannot_follow_a_row(table):
    assert (
        "initial_value:laser"
        not in pb.fit("q-learning", table, effect=LASER, free="initial_value", intervals=False).names
    )
    with pytest.raises(pb.PuzzleboxError, match="when a session starts"):
        pb.fit("q-learning", table, effect="initial_value ~ laser", free="initial_value")


def test_an_interaction_gives_each_factor_at_the_others_reference():
    sizes = {"learning_rate:laser": np.repeat([0.0, 1.5], 15), "learning_rate": 0.15, "inverse_temperature": 6}
    table = pb.simulate("q-learning", "reversal", sizes, subjects=30, trials=600, columns={"laser": 0.5}, effect=LASER)
    table["virus"] = np.where(table["subject"] > 15, "opsin", "control")
    group = pb.fit("q-learning", table, method="em", effect="learning_rate ~ virus * laser").group
    found = group.query("parameter == 'learning_rate' and scale == 'logit'").set_index("term")["estimate"]
    terms = ["laser", "virus[opsin vs control]", "virus[opsin vs control]:laser"]
    np.testing.assert_allclose(found[terms], [0, 0, 1.5], atol=0.25)


def test_the_command_simulates_and_finds_the_power_for_a_laser(tmp_path):
    common = ["--model", "q-learning", "--task", "reversal", "--subjects", "12"]
    lasered = ["--columns", "laser=0,1", "--effect", LASER, "--set", "learning_rate:laser=1"]
    assert main(["simulate", *common, *lasered, "-o", str(tmp_path / "data.csv")]) == 0
    assert pd.read_csv(tmp_path / "data.csv")["laser"].mean() == 0.5
    power = ["--effect", "learning_rate=2", "--treated-trials", "0.5", "--studies", "3", "--repeats", "1"]
    assert main(["recover", *common, *power, "-o", str(tmp_path / "plan")]) == 0
    assert pb.load(tmp_path / "plan").power["mean_estimate"].item() == pytest.approx(2, abs=0.5)


def test_the_figures_show_the_fits_numbers(fit):
    drawn = [container[0].get_xdata()[0] for container in figures.effects(fit).containers]
    assert drawn == fit.group.query("term == 'laser' and scale != 'own'")["estimate"].tolist()
    medians = [each.get_segments()[0][0, 1] for each in figures.by_group(fit, "learning_rate", "laser").collections]
    each = fit.trials.groupby(["laser", "subject"])["learning_rate_now"].first()
    np.testing.assert_allclose(medians, each.groupby("laser").median())


def test_a_group_fit_with_a_row_effect_is_saved_and_loaded(fit, tmp_path):
    fit.save(tmp_path)
    pd.testing.assert_frame_equal(pb.load(tmp_path).group, fit.group, check_dtype=False)


def test_pulses_that_are_shorter_than_stays_count_for_as_long_as_they_last():
    options = {"columns": {"light": [0, 1] * 800}, "effect": "switch_rate ~ light"}
    events = pb.simulate(
        "constant-rate", "concurrent-vi(duration=8000)", {"switch_rate": 0.05, "switch_rate:light": 1.5}, **options
    )
    fit = pb.fit("constant-rate", events, effect=options["effect"], adjust=False, fix={"bias": 0})
    switches = events.query("event == 'arrive'")["time"].iloc[1:] // 5 % 2
    assert fit.parameters["switch_rate:light"].item() == pytest.approx(logit(switches.mean()), abs=1e-4)
    assert logit(switches.mean()) == pytest.approx(1.5, abs=0.25)
    replicate = pb.simulation.design_of(fit.data, "concurrent-vi").simulate(fit.likelihood.model, fit.values)
    again = pb.fit("constant-rate", replicate, effect=options["effect"], adjust=False)
    assert again.parameters["switch_rate:light"].item() == pytest.approx(1.5, abs=0.3)


@pytest.mark.parametrize("kind", ["a stray row", "correct choices", "a noisy copy"])
def test_a_predictor_that_the_outcome_causes_is_kept_from_the_choice(table, kind):
    correct = (table["choice"] == "a") == (table["p_a"] > table["p_b"])
    column = {
        "a stray row": (table["laser"] * table["reward"]).mask(table.index == table["reward"].idxmin(), 1),
        "correct choices": table["laser"] * correct,
        "a noisy copy": table["reward"] + np.random.default_rng(0).normal(0, 0.5, len(table)),
    }[kind]
    assert (
        "inverse_temperature:laser"
        not in pb.fit("q-learning", table.assign(laser=column), effect=LASER, intervals=False).names
    )


def test_fitted_parameters_replay_on_other_rows_or_say_why_not(table, fit):
    two = table[table["subject"] < 3]
    expected = fit.parameters["log_likelihood"][:2].sum()
    assert pb.log_likelihood("q-learning", two, fit.parameters, effect=LASER) == pytest.approx(expected)
    off = pb.replay("q-learning", two.assign(laser=0), fit.parameters, effect=LASER)["learning_rate_now"]
    assert off.iloc[0] == pytest.approx(fit.trials.query("laser == 0")["learning_rate_now"].iloc[0])
    scaled = pb.fit("q-learning", table, effect=(formula := "learning_rate ~ scale(trial)"), intervals=False)
    with pytest.raises(pb.PuzzleboxError, match="rows that were fitted"):
        pb.replay("q-learning", two[two["trial"] < 100], scaled.parameters, effect=formula)


def test_an_animal_that_never_gets_the_laser_keeps_its_own_estimates(table):
    rows = table.assign(laser=table["laser"] * (table["subject"] > 1))
    fit, plain = (pb.fit("q-learning", rows, effect=effect, intervals=False) for effect in (LASER, None))
    first = fit.parameters.iloc[0]
    assert first["learning_rate"] == pytest.approx(plain.parameters["learning_rate"][0], abs=1e-4)
    assert np.isnan(first["learning_rate:laser"])
    assert pb.log_likelihood("q-learning", rows, fit.parameters, effect=LASER) == pytest.approx(fit.log_likelihood)


def test_analyze_ranks_the_plain_models_and_states_the_effects(table):
    found = pb.analyze(table, model="q-learning", effect=LASER)
    assert "effects(" not in found.verdict and "laser on learning_rate 0.2" in " ".join(found.answer)
    assert "Each effect" in found.html and not found.remarks.get("check")

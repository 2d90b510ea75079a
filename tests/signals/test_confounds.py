"""What can pass for a prediction error, or hide one. The benchmark `signals` has the rates over many seeds."""

import numpy as np
import pandas as pd
import pytest
from confounds import bandit, curved_reward, opposite_neurons, people, slow_sensor
from scipy.signal import lfilter

import puzzlebox as pb

NEURONS = [f"n{number}" for number in range(100)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def traced(table, trace, **options):
    return pb.signal(table, recorded="dff", trace=trace, event="outcome_time", **options)


def test_a_bend_in_the_response_to_reward_is_reward(rng):
    assert pb.signal(curved_reward(rng), recorded="response").best == "reward"


def test_a_tail_is_not_value_and_the_verdict_says_what_one_number_cannot_tell(rng):
    table, trace = slow_sensor(rng)
    per_trial = pb.signal(table, recorded="response")
    assert per_trial.best == traced(table, trace).best == "reward"
    assert "cannot tell those apart" in per_trial.verdict
    assert pb.signal(table, recorded="response", earlier_outcomes=False).best != "reward"


def test_an_early_error_is_found_beside_a_larger_later_response_with_its_kernel(rng, tmp_path):
    table, trace = slow_sensor(rng, error=1.0, consumption=3.0)
    result = traced(table, trace)
    assert result.best == pb.signal(table, recorded="response").best == "prediction-error"
    assert result.windows["start"].min() == 0.2
    kernels = result.kernels.query("time < 10").pivot(index="time", columns="modulator", values="estimate")
    early, late = (np.where(kernels.index > at, np.exp((at + 0.05 - kernels.index) / 2), 0) for at in (0.2, 1.2))
    np.testing.assert_allclose(kernels["value"], -early, atol=0.07)
    np.testing.assert_allclose(kernels["reward"], early + 3 * late, atol=0.07)
    result.save(tmp_path)
    assert "The responses over time" in (tmp_path / "report.html").read_text(encoding="utf-8")
    pd.testing.assert_frame_equal(pb.load(tmp_path).windows, result.windows, check_dtype=False)


def test_the_tail_of_a_cue_is_the_cues_and_movement_is_the_references(rng):
    table = bandit(rng, 400, **people(rng, 3))
    waits = rng.uniform([3, 0.5], [6, 3], (1200, 2)).reshape(3, -1).cumsum(axis=1).reshape(-1, 2).round(1)
    table[["cue_time", "outcome_time"]], traces = waits, []
    for subject, own in table.groupby("subject"):
        impulses, movement = np.zeros(28_000), rng.normal(size=28_000)
        cue, outcome = ((10 * own[name]).round().astype(int) for name in ("cue_time", "outcome_time"))
        impulses[cue + 2], impulses[outcome + 2] = -own["true_value"], own["reward"]
        movement[outcome + 3] -= 3 * own["true_value"]
        dff = lfilter([1], [1, -0.95], impulses) + 0.3 * movement + 0.2 * rng.normal(size=28_000)
        traces.append(
            pd.DataFrame({"subject": subject, "time": np.arange(28_000) / 10 + 0.05, "dff": dff, "iso": movement})
        )
    table, trace = table.drop(columns="true_value"), pd.concat(traces)
    assert traced(table, trace, control="iso").best == "reward"
    assert traced(table, trace).best == traced(table, trace, control="iso", events=[]).best == "prediction-error"


def test_an_error_with_the_wrong_signs_or_no_held_out_fit_is_not_named(rng):
    table = bandit(rng, 400, **people(rng, 6))
    table["response"] = table["reward"] + table.pop("true_value") + 0.3 * rng.normal(size=len(table))
    result = pb.signal(table, recorded="response")
    assert result.best == "reward" and "not a prediction error" in result.verdict
    table["response"] = table["reward"] * np.where(table["trial"] % 40 < 4, 3, -0.1) + rng.standard_t(1.5, len(table))
    result = pb.signal(table, recorded="response")
    assert (result.table.query("holds")["r_squared"] > 0).all()


def test_neurons_of_opposite_signs_are_found_together_and_one_by_one(rng):
    result = pb.signal(opposite_neurons(rng), recorded=NEURONS)
    value = result.table.set_index("model").loc["value"]
    assert result.best == "value" and value["p_any_sign"] < 0.001 < 0.05 < value["p_same_sign"]
    codes = result.units.query("model == 'value'").set_index("unit").loc[NEURONS, "codes"].to_numpy()
    assert (codes[:40] == (-1) ** np.arange(40)).mean() > 0.85 and np.count_nonzero(codes[40:]) <= 4


def test_separate_neurons_for_reward_and_for_value_are_no_error(rng):
    table = bandit(rng, 600, **people(rng, 1))
    rates = np.column_stack([table["reward"]] * 20 + [-2 * table.pop("true_value")] * 20) + rng.normal(size=(600, 40))
    result = pb.signal(table.join(pd.DataFrame(rates, columns=NEURONS[:40])), recorded=NEURONS[:40])
    assert result.best in ("reward", "value")


def test_each_units_reversal_point_and_asymmetry(rng):
    table = pd.DataFrame({"choice": rng.choice(["a", "b"], 1500), "reward": rng.choice([0, 1, 2, 4, 7, 10], 1500)})
    truths = {"gloomy": (2.0, 0.25), "hopeful": (6.0, 0.75)}
    for name, (point, share) in truths.items():
        above = table["reward"] - point
        table[name] = above * np.where(above > 0, share, 1 - share) + 0.3 * rng.normal(size=1500)
    found = pb.signal(table.assign(flat=5 + rng.normal(size=1500)), recorded=[*truths, "flat"]).asymmetry
    found = found.set_index("unit")[["reversal_point", "asymmetry"]]
    np.testing.assert_allclose(found.loc[list(truths)], list(truths.values()), atol=0.1)
    assert found.loc["flat"].isna().all()


def test_the_signal_chooses_the_learner_and_gives_its_rate(rng):
    table = bandit(rng, 500, rate=np.full(6, 0.3), beta=4.0, forgetting=0.4)
    table["response"] = table["reward"] - table.pop("true_value") + 0.2 * rng.normal(size=len(table))
    result = pb.signal(table, recorded="response", model=["q-learning+forgetting", "q-learning", "actor-critic"])
    assert result.learners["model"][0] == "q-learning+forgetting" and result.learners["worse_than_best"][1:].all()
    rates = result.learning_rates
    assert rates["from_signal"].median() == pytest.approx(0.3, abs=0.05)
    assert ((rates["from_signal_lower"] < 0.3) & (rates["from_signal_upper"] > 0.3)).sum() >= 5


def test_the_order_of_the_learners_does_not_matter(rng):
    table = bandit(rng, 400, **people(rng, 4))
    table["response"] = table["reward"] - table.pop("true_value") + 0.3 * rng.normal(size=len(table))
    first, second = (
        pb.signal(table, recorded="response", model=["q-learning", "actor-critic"][::order]) for order in (1, -1)
    )
    assert first.best == "prediction-error" and first.verdict == second.verdict


@pytest.mark.parametrize("kind", ["switch", "saturation", "adaptation"])
def test_what_follows_the_last_trial_is_no_error(rng, kind):
    table = bandit(rng, 500, **people(rng, 6)).drop(columns="true_value")
    reward, last = table["reward"], table.groupby("subject")[["choice", "reward"]].shift()
    response = {
        "switch": reward + 0.5 * (table["choice"] != last["choice"]),
        "saturation": 2 * np.tanh(1.5 * reward + 0.6 * last["reward"].fillna(0)),
        "adaptation": reward * (1 - 0.4 * last["reward"].fillna(0)),
    }[kind]
    assert pb.signal(table.assign(dff=response + 0.2 * rng.normal(size=3000)), recorded="dff").best == "reward"


def test_a_trace_that_saturates_is_no_error(rng):
    table, trace = slow_sensor(rng, decay=3.0)
    assert traced(table, trace.assign(dff=2 * np.tanh(trace["dff"] / 2))).best == "reward"


def test_value_with_the_same_sign_as_reward_is_no_positive_error(rng):
    table = bandit(rng, 500, **people(rng, 6))
    table["response"] = table.pop("true_value") + 0.05 * rng.normal(size=len(table))
    result = pb.signal(table, recorded="response")
    assert result.table.query("holds")["model"].isin(["value", "salience", "novelty"]).all()
    rewarded = table.assign(response=-table["response"].where(table["reward"] > 0))
    assert "Reward does not vary" in pb.signal(rewarded, recorded="response").verdict


def test_units_have_the_sign_that_was_tested_and_all_reverse_where_their_line_does(rng):
    table, points = bandit(rng, 600, **people(rng, 1)), np.linspace(0.2, 0.8, 20)
    value = table.pop("true_value")
    rates = (table["reward"] - value + value.mean()).to_numpy()[:, None] - points + 0.05 * rng.normal(size=(600, 20))
    result = pb.signal(table.join(pd.DataFrame(rates, columns=NEURONS[:20])), recorded=NEURONS[:20])
    assert (result.units.query("model == 'value'")["codes"] == -1).all()
    found = result.asymmetry.set_index("unit").loc[NEURONS[:20]]
    np.testing.assert_allclose(found["reversal_point"], points, atol=0.05)
    np.testing.assert_allclose(found["asymmetry"], 0.5, atol=0.05)

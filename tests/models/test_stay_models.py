"""Each rule in continuous time against plain arithmetic, recovery, and the pigeons."""

from math import exp, log, tanh

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from scipy.stats import fisk, kstest, weibull_min

import puzzlebox as pb

# Five segments, as (location, duration, reward, leaves). The reward at b is collected on arrival.
SEGMENTS = [(0, 2.0, 1, False), (0, 1.0, 0, True), (1, 0.0, 1, False), (1, 4.0, 0, True), (0, 3.0, 0, False)]
EVENTS = pd.DataFrame(
    {
        "time": [1, 3, 4, 8, 11],
        "event": ["response", "reward", "reward", "response", "end"],
        "option": ["a", "a", "b", "a", None],
    }
)
START = {"switch_rate": 0.4, "bias": 0.3}


def rate_at(place, log_odds):
    return 0.4 * exp((place - 0.5) * (0.3 + log_odds))


def assert_hazards(model, given, hazards):
    expected = [left * log(h) - h * duration for h, (_, duration, _, left) in zip(hazards, SEGMENTS, strict=True)]
    np.testing.assert_allclose(pb.replay(model, EVENTS, START | given)["log_likelihood"], expected)


def test_transition_rate():
    rates, hazards = [rate_at(0, 0), rate_at(1, 0)], []
    for place, _, reward, _ in SEGMENTS:
        hazards.append(rates[place])
        rates = [rates[i] * exp(-0.5 * reward * ((i == place) - rates[1 - i] / sum(rates))) for i in (0, 1)]
    assert_hazards("transition-rate", {"learning_rate": 0.5}, hazards)


def test_income_tracking():
    incomes, hazards = [0.0, 0.0], []
    for place, duration, reward, _ in SEGMENTS:
        odds = exp(0.3) * (incomes[0] + 0.05) / (incomes[1] + 0.05)
        hazards.append((0.8 + 2 * sum(incomes)) * (odds if place else 1) / (1 + odds))
        incomes = [incomes[i] * exp(-duration / 10) + (i == place) * reward / 10 for i in (0, 1)]
    assert_hazards("income-tracking", {"time_constant": 10, "background_income": 0.05, "income_gain": 2}, hazards)


def test_the_change_detector_sums_over_every_time_of_the_last_change():
    task = "concurrent-vi(duration=900, changes=(450,), travel_time=0.5)"
    events = pb.simulate("change-detector", task, {"time_constant": 300}, seed=3)
    given = {"time_constant": 300, "expected_rate": 0.05, "background_income": 0.02, "income_gain": 1}
    segments = pb.replay("change-detector", events, START | given)
    waits = np.diff(segments["time"] + segments["duration"], prepend=segments["time"].iloc[0])
    for option in "ab":
        weights, shapes, exposures, means = np.ones(1), np.ones(1), np.full(1, 20.0), []
        for waited, count in zip(waits, segments["reward"] * (segments["option"] == option), strict=True):
            means.append(weights @ (shapes / exposures))
            weights = np.append(weights * exp(-waited / 300), 1 - exp(-waited / 300))
            shapes, exposures = np.append(shapes, 1), np.append(exposures, 20)
            weights *= (exposures / (exposures + waited)) ** shapes * (shapes / (exposures + waited)) ** count
            weights, shapes, exposures = weights / weights.sum(), shapes + count, exposures + waited
        assert max(means) > 3 * min(means)
        np.testing.assert_allclose(segments[f"income_{option}"], means, rtol=0.003)


def test_local_melioration():
    earned, spent, log_odds, hazards = np.zeros(2), np.zeros(2), 0.0, []
    for place, duration, reward, _ in SEGMENTS:
        hazards.append(rate_at(place, log_odds))
        returns = (earned + earned.sum() / (spent.sum() + 1)) / (spent + 1)
        kept = exp(-duration / 10)
        log_odds += 0.7 * (returns[0] - returns[1]) * 10 * (1 - kept)
        earned, spent = earned * kept, spent * kept
        earned[place] += reward
        spent[place] += 10 * (1 - kept)
    assert_hazards("local-melioration", {"learning_rate": 0.7, "time_constant": 10}, hazards)


def test_stay_leave():
    values, hazards = [0.0, 0.0], []
    for place, duration, reward, left in SEGMENTS:
        hazards.append(rate_at(place, 3 * (values[0] - values[1])))
        values[place] += 0.4 * (reward + exp(-duration / 5) * values[place ^ left] - values[place])
    assert_hazards("stay-leave", {"learning_rate": 0.4, "inverse_temperature": 3, "horizon": 5}, hazards)


def test_time_to_leave():
    log_odds = expected = 0.0
    for place, duration, reward, so_far, left in [(0, 3, 1, 1 / 3.01, 1), (1, 4, 1, 2 / 7.01, 1), (0, 3, 0, 0, 0)]:
        median = 1 / rate_at(place, log_odds)
        stays = fisk(2.5, scale=median)
        expected += (stays.logpdf if left else stays.logsf)(duration + 0.01) - stays.logsf(0.01)
        log_odds += (1 - 2 * place) * 6 * (reward - duration * so_far) * tanh(1.25 * log((duration + 0.01) / median))
    given = START | {"regularity": 2.5, "learning_rate": 6}
    assert pb.log_likelihood("time-to-leave", EVENTS, given) == pytest.approx(expected)


def test_three_options_have_a_rate_for_each_route():
    table = pd.DataFrame({"time": [0, 2, 5, 6], "event": ["response"] * 3 + ["end"], "option": ["a", "c", "b", None]})
    pulls = np.array([0.3, 0.0, -0.8])
    routes = 0.4 * np.exp((pulls - pulls[:, None]) / 2) * (1 - np.eye(3))
    expected = log(routes[0, 2] * routes[2, 1]) - routes.sum(axis=1) @ [2, 1, 3]
    assert pb.log_likelihood("constant-rate", table, START | {"further_bias_c": -0.8}) == pytest.approx(expected)


def test_transition_rate_conserves_the_product_and_rests_at_matching():
    given = {"switch_rate": 0.4, "learning_rate": 0.05, "duration": 30_000}
    table = pb.simulate("transition-rate", "concurrent-vi", given, subjects=32, seed=1, inner="leaving_rate")
    np.testing.assert_allclose((table["leaving_rate_a"] * table["leaving_rate_b"]).dropna(), 0.16, rtol=1e-12)
    time = pb.read(table).stays.groupby("option")["duration"].sum()
    assert time["a"] / time.sum() == pytest.approx(pb.planning.matching_share((1 / 8.55, 1 / 25.64), 0.4), abs=0.008)


def assert_recovered(model, truth):
    task = "concurrent-vi(duration=3600, changes=(1200, 2400), jitter=300, travel_time=0.5)"
    fitted = pb.fit(model, pb.simulate(model, task, truth, sessions=12, seed=7)).parameters.iloc[0]
    assert fitted["status"] == "ok"
    for name, value in truth.items():
        assert abs(fitted[name] - value) < fitted[f"{name}_upper"] - fitted[f"{name}_lower"] < 0.8 * value


def test_known_parameters_are_recovered():
    assert_recovered("transition-rate", {"switch_rate": 0.3, "bias": 1.5, "learning_rate": 0.2})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "truth"),
    [
        ("constant-rate", {"switch_rate": 0.2, "bias": 0.7}),
        ("income-tracking", {"switch_rate": 0.2, "time_constant": 60, "background_income": 0.03, "income_gain": 3}),
        ("change-detector", {"switch_rate": 0.2, "time_constant": 200, "income_gain": 3}),
        ("local-melioration", {"switch_rate": 0.4, "learning_rate": 0.05, "time_constant": 20}),
        ("stay-leave", {"switch_rate": 0.4, "learning_rate": 0.1, "inverse_temperature": 6, "horizon": 4}),
        ("time-to-leave", {"switch_rate": 0.3, "regularity": 3, "learning_rate": 0.2}),
    ],
)
def test_the_rivals_parameters_are_recovered(model, truth):
    assert_recovered(model, truth)


def test_the_pigeons_reach_the_likelihoods_of_an_independent_fit(real_data, tmp_path):
    mapping = tmp_path / "lab.toml"
    mapping.write_text(
        '[medpc]\nlayout = "time.code"\narray = "A"\nseconds_per_tick = 0.01\n[medpc.events]\n'
        '120 = "response left"\n130 = "response right"\n540 = "reward left"\n640 = "reward right"\n20 = "end"\n'
    )
    data = pb.read(real_data / "pigeons-concurrent-vi" / "raw", mapping=mapping)
    constant, learning = (pb.fit(model, data).parameters for model in ("constant-rate", "transition-rate"))
    assert list(constant["n_choices"]) == [42181, 17650, 9056, 11920]
    np.testing.assert_allclose(constant["log_likelihood"], [-55175.9, -37261.9, -25065.1, -29652.3], rtol=0, atol=0.1)
    np.testing.assert_allclose(learning["log_likelihood"], [-54738.1, -35219.0, -24729.4, -27865.7], rtol=0, atol=0.1)
    np.testing.assert_allclose(learning["switch_rate"], [0.743, 0.370, 0.178, 0.263], atol=1e-3)
    np.testing.assert_allclose(learning["learning_rate"], [0.0086, 0.0798, 0.0519, 0.0865], atol=1e-4)


def test_the_network_stays_as_long_as_a_plain_loop_of_its_equations():
    generator, runs, seconds = np.random.default_rng(0), 100, 20
    side = generator.choice([-1.0, 1.0], runs)
    activity, switches = np.stack([side, -side]), 0
    for _ in range(seconds * 1000):
        drive = np.tanh(10 * (0.6 * activity - 0.65 * activity[::-1]))
        activity += 0.1 * (drive - activity) + 2 * 0.32 * np.sqrt(0.1) * generator.standard_normal((2, runs))
        crossed = side * (activity[0] - activity[1]) / 2 < -0.5
        side, switches = np.where(crossed, -side, side), switches + crossed.sum()
    given = {"plasticity": 0, "noise_level": 0.32, "duration": 600}
    stays = pb.read(pb.simulate("attractor-network", "concurrent-vi", given, subjects=4, seed=0)).stays
    assert len(stays) / 2400 == pytest.approx(switches / (runs * seconds), rel=0.15)


@pytest.mark.parametrize(
    ("task", "chance"),
    [("variable-ratio", lambda latency: 0.1), ("variable-interval", lambda latency: 1 - exp(-latency / 30))],
)
def test_vigour_finds_the_pace_that_earns_most(task, chance):
    best = minimize_scalar(lambda t: -(10 * chance(t) - 0.1 - 0.5 / t) / t, bounds=(0.1, 30), method="bounded")
    seconds = 40_000 * best.x
    given = {"duration": seconds, "time_constant": seconds / 10}
    table = pb.simulate("vigour", task, given, subjects=4, seed=0, inner=True)
    late = table[table["time"] > seconds / 2]
    assert 2 * seconds / (late["event"] == "response").sum() == pytest.approx(best.x, rel=0.06)
    assert late["average_reward"].mean() == pytest.approx(-best.fun, rel=0.06)


@pytest.mark.parametrize("model", ["attractor-network", "vigour"])
def test_models_for_simulation_say_that_they_have_no_likelihood(model):
    with pytest.raises(pb.PuzzleboxError, match="no likelihood"):
        pb.fit(model, EVENTS)


def test_fading_dwelling_and_lingering():
    learned, dwelt, paid, stayed, hazards = 0.0, 0.0, 0, 0.0, []
    for place, duration, reward, leaves in SEGMENTS:
        hazards.append(rate_at(place, learned + 0.7 * dwelt) * exp(-0.9 * paid))
        first_share = 1 / (1 + exp(-0.3 - learned - 0.7 * dwelt))
        learned = learned * exp(-0.2 * duration) + 2 * 0.5 * reward * ((place == 0) - first_share)
        stayed, paid = stayed + duration, max(paid, reward)
        if leaves:
            dwelt, stayed, paid = dwelt + (1 - exp(-stayed / 5)) * (1 - 2 * place - dwelt), 0.0, 0
    given = {"learning_rate": 0.5, "fading_rate": 0.2, "dwelling_weight": 0.7, "dwelling_time": 5, "lingering": 0.9}
    assert_hazards("transition-rate+fading+dwelling+lingering", given, hazards)


def test_timing_gives_weibull_stays_in_replay_and_in_simulation():
    first, second = (weibull_min(1.7, loc=-0.1, scale=1 / rate_at(place, 0)) for place in (0, 1))
    expected = first.logpdf(3) + second.logpdf(4) + first.logsf(3) - 2 * first.logsf(0) - second.logsf(0)
    given = START | {"stay_shape": 1.7}
    assert pb.log_likelihood("constant-rate+timing", EVENTS, given) == pytest.approx(expected)
    events = pb.simulate("constant-rate+timing", "concurrent-vi(duration=6000)", given, seed=1)
    rows = pb.replay("constant-rate", events, START).query("location == 0")
    stays = rows.groupby("stay")["duration"].sum()[:-1]
    assert kstest(first.sf(stays) / first.sf(0), "uniform").pvalue > 0.01

"""Switching and mixtures, against sums over all paths and against data from plain loops."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import puzzlebox as pb
from puzzlebox.cli import main

GLM = "random+stimulus+bias"
OWN = {"q-learning": {"learning_rate": 0.4, "inverse_temperature": 5}, "random+bias": {"bias_b": 1.5}, "random": {}}


@pytest.fixture
def short():
    """With a forced trial, a miss and one without feedback."""
    choices = ["a", "a", "b", None, "b", "a", "b"]
    return pd.DataFrame({"choice": choices, "reward": [1, 1, 0, None, None, 1, 0], "forced": [0, 1, 0, 0, 0, 0, 0]})


def of_each(table, models):
    alone = [pb.replay(name, table, own)["log_likelihood"] for name, own in models.items()]
    given = {f"strategy_{n}_{name}": value for n, own in enumerate(models.values(), 1) for name, value in own.items()}
    return np.exp(np.column_stack(alone)), given


def over_all_paths(likelihoods, first, moves):
    paths = np.array([*product(range(len(first)), repeat=len(likelihoods))])
    weights = first[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    weights *= likelihoods[np.arange(len(likelihoods)), paths].prod(axis=1)
    return np.log(weights.sum()), np.tensordot(weights, np.eye(len(first))[paths], 1) / weights.sum()


def assert_agrees(model, table, given, expected):
    assert pb.log_likelihood(model, table, given) == pytest.approx(expected[0], abs=1e-10)
    found = pb.replay(model, table, given).filter(like="strategy_probability_")
    np.testing.assert_allclose(found, expected[1], atol=1e-10)


def test_switching_is_a_sum_over_all_paths(short):
    (likelihoods, given), odds = of_each(short, OWN), np.array([[1, 0.2, 0.1], [0.5, 1, 0.05], [2, 0.3, 1]])
    given |= {f"switch_odds_{i + 1}_to_{j + 1}": odds[i, j] for i in range(3) for j in range(3) if i != j}
    expected = over_all_paths(likelihoods, np.full(3, 1 / 3), odds / odds.sum(axis=1, keepdims=True))
    assert_agrees(pb.switching(*OWN), short, given, expected)


def test_a_mixture_draws_afresh(short):
    (likelihoods, given), shares = of_each(short, OWN), np.array([1, 0.5, 2.5]) / 4
    expected = over_all_paths(likelihoods, shares, np.tile(shares, (3, 1)))
    assert_agrees(f"mixture({', '.join(OWN)})", short, given | {"odds_2": 0.5, "odds_3": 2.5}, expected)


def test_disengagement_is_switching_with_guesses(short):
    table = short.dropna(subset="choice")
    likelihoods, _ = of_each(table, {name: OWN[name] for name in ("q-learning", "random")})
    expected = over_all_paths(likelihoods, np.array([0.75, 0.25]), np.array([[0.9, 0.1], [0.3, 0.7]]))
    given = OWN["q-learning"] | {"disengagement_rate": 0.1, "return_rate": 0.3}
    assert_agrees("q-learning+disengagement", table, given, expected)


def test_times_tell_of_the_strategy_too(short):
    table = short.assign(rt=[0.5, 0.9, 0.4, None, None, 1.4, 0.7])
    timed = {"boundary": 1.5, "non_decision_time": 0.3}
    models = {"q-learning+diffusion": timed | {"learning_rate": 0.4, "drift_scale": 2}}
    likelihoods, given = of_each(table, models | {"random+race": timed | {"urgency": 4}})
    expected = over_all_paths(likelihoods, np.full(2, 0.5), np.array([[0.8, 0.2], [0.5, 0.5]]))
    given |= {"switch_odds_1_to_2": 0.25, "switch_odds_2_to_1": 1}
    assert_agrees(pb.switching(*models, "random+race"), table, given, expected)


def test_a_strategy_holds_for_both_steps_of_a_trial():
    table = pb.simulate("hybrid", "two-step", trials=6)
    likelihoods, given = of_each(table, {name: OWN[name] for name in ("q-learning", "random")})
    moves = np.array([[0.8, 0.2], [0.5, 0.5]])
    total, probabilities = over_all_paths(likelihoods[::2] * likelihoods[1::2], np.full(2, 0.5), moves)
    given |= {"switch_odds_1_to_2": 0.25, "switch_odds_2_to_1": 1}
    assert_agrees("switching(q-learning, random)", table, given, (total, probabilities.repeat(2, axis=0)))


def test_it_is_a_model_like_any_other():
    model = pb.switching(f"{GLM}+lapse", strategies=3)
    assert model is pb.model(model.name) is pickle.loads(pickle.dumps(model))
    assert pb.switching("q-learning", strategies=1) is pb.model("q-learning")
    for wrong in ("switching(q-learning, random, strategies=3)", "switching(transition-rate, random)", "mixture()"):
        with pytest.raises(pb.PuzzleboxError):
            pb.model(wrong)


@pytest.fixture(scope="module")
def drifting():
    """Ten subjects who follow the stimulus for 40 trials on end, and favour one side for 15. Three do so less."""
    rng, rows = np.random.default_rng(0), []
    for subject in range(10):
        biased, leaving = False, (0.025, 0.067) if subject < 7 else (0.067, 0.04)
        for _ in range(800):
            stimulus, biased = rng.uniform(-1, 1), biased ^ (rng.random() < leaving[int(biased)])
            second = rng.random() < expit(0.3 * stimulus + 2 if biased else 6 * stimulus)
            rows.append((subject, stimulus, "ab"[int(second)], 1 * (second == (stimulus > 0)), biased))
    return pd.DataFrame(rows, columns=["subject", "stimulus", "choice", "reward", "truly_biased"])


@pytest.mark.parametrize("method", ["mle", "map", "em"])
def test_strategies_are_recovered_under_labels_that_all_subjects_share(drifting, method):
    fit = pb.fit(pb.switching(GLM, strategies=2), drifting, method=method, intervals=False)
    found = fit.parameters
    assert (found["strategy_1_weight_stimulus"] > 3).all() and (found["strategy_2_bias_b"] > 1).all()
    assert found["strategy_1_weight_stimulus"].median() == pytest.approx(6, abs=0.8)
    assert ((fit.trials["strategy_probability_2"] > 0.5) == drifting["truly_biased"]).mean() > 0.88
    second = fit.strategies.query("strategy == 2")
    np.testing.assert_allclose(second["share"], drifting.groupby("subject")["truly_biased"].mean(), atol=0.1)
    assert second["dwell_trials"][:7].median() == pytest.approx(15, rel=0.4)


def test_held_out_likelihood_gives_the_number_of_strategies(drifting):
    ranking = pb.compare([pb.switching(GLM, strategies=count) for count in (1, 2, 3)], drifting)
    assert ranking.simplest == pb.switching(GLM, strategies=2).name


def test_a_simulation_has_the_chains_dwell_times():
    given = {
        "strategy_1_bias_b": -20,
        "strategy_2_bias_b": 20,
        "switch_odds_1_to_2": 1 / 9,
        "switch_odds_2_to_1": 1 / 3,
    }
    table = pb.simulate("switching(random+bias, strategies=2)", "bandit", given, trials=20_000)
    stays = (table["choice"] == table["choice"].shift(-1)).groupby(table["choice"]).mean()
    np.testing.assert_allclose(stays, [0.9, 0.75], atol=0.02)


def test_from_the_command_with_a_figure(drifting, tmp_path):
    drifting.query("subject < 2").to_csv(file := tmp_path / "mice.csv", index=False)
    model = f"switching({GLM}, strategies=2)"
    assert main(["fit", str(file), "--model", model, "--method", "map", "-o", str(tmp_path / "out")]) == 0
    fit = pb.fit(model, file, method="map")
    np.testing.assert_allclose(pb.load(tmp_path / "out").strategies["share"], fit.strategies["share"])
    assert len(pb.figures.strategies(fit, subject=1).collections) == 2


@pytest.mark.parametrize(("count", "published"), [(2, -12435.44), (3, -12356.43)])
def test_a_real_rats_strategies_reach_the_known_likelihoods(real_data, count, published):
    table = pd.read_csv(real_data / "rat-stimuli/trials.csv")
    fit = pb.fit(pb.switching("random+stimulus(columns=s1 s2)+bias", strategies=count), table, intervals=False)
    assert fit.log_likelihood > published - 0.01

    found, numbers, total = fit.parameters.iloc[0], range(1, count + 1), 0
    weights = np.array(
        [[found[f"strategy_{k}_{n}"] for n in ("bias_right", "weight_s1", "weight_s2")] for k in numbers]
    )
    odds = np.array([[found.get(f"switch_odds_{one}_to_{other}", 1) for other in numbers] for one in numbers])
    for _, own in table.groupby("session"):
        pulls = np.column_stack([np.ones(len(own)), own["s1"], own["s2"]]) @ weights.T
        belief = np.full(count, 1 / count)
        for chances in expit(np.where(own["choice"] == "right", 1, -1)[:, None] * pulls):
            total += np.log(belief @ chances)
            belief = (belief * chances / (belief @ chances)) @ (odds / odds.sum(axis=1, keepdims=True))
    assert fit.log_likelihood == pytest.approx(total, abs=1e-6)

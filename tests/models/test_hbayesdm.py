"""The manual's map from hBayesDM's parameters to ours, against plain loops in its parameters."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax

import puzzlebox as pb

PAGE = Path(__file__).parents[2] / "docs" / "hbayesdm.md"


@pytest.fixture
def example(real_formats):
    return lambda task: pd.read_csv(real_formats / "hbayesdm" / f"{task}_exampleData.txt", sep="\t")


@pytest.fixture
def tied(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)[1], {})


def summed(table, loop, by="subjID"):
    return sum(sum(loop(list(rows.itertuples()))) for _, rows in table.groupby(by))


def test_the_selection_task(example):
    def loop(rows):
        values = np.zeros(7)
        for row in rows:
            taken, other = divmod(row.type, 10)[:: 1 if row.choice else -1]
            yield np.log(expit(3 * (values[taken] - values[other])))
            values[taken] += (0.3 if row.reward >= values[taken] else 0.1) * (row.reward - values[taken])

    ours = {"learning_rate": 0.3, "learning_rate_negative": 0.1, "inverse_temperature": 3}
    table = example("pst")
    assert pb.log_likelihood("q-learning+asymmetry", table, ours) == pytest.approx(summed(table, loop))


@pytest.mark.parametrize("fictitious", [False, True])
def test_reversal_learning(example, tied, fictitious):
    indecision, beta = 0.2, 3

    def loop(rows):
        values = np.zeros(2)
        for row in rows:
            taken, sign = row.choice - 1, np.sign(row.outcome)
            yield log_softmax(beta * (values + np.array([0, indecision])))[taken]
            rate = 0.3 if (sign >= values[taken] if fictitious else sign > 0) else 0.1
            values[taken] += rate * (sign - values[taken])
            values[1 - taken] += fictitious * rate * (-sign - values[1 - taken])

    model = f"{'tied.py:Fictitious' if fictitious else 'q-learning'}+asymmetry+bias"
    ours = {"learning_rate": 0.3, "learning_rate_negative": 0.1, "inverse_temperature": beta / 25}
    table = example("prl_multipleB")
    found = pb.log_likelihood(model, table, ours | {"bias_2": beta * indecision}, reset_on="block")
    assert found == pytest.approx(summed(table, loop, ["subjID", "block"]))


def test_go_no_go():
    rate, rho_reward, rho_punishment, go_bias, weight, noise = 0.2, 3, 5, 0.4, 0.6, 0.1

    def loop(rows):
        values, cue_values = np.zeros((5, 2)), np.zeros(5)
        for row in rows:
            odds = values[row.cue, 1] - values[row.cue, 0] + go_bias + weight * cue_values[row.cue]
            yield np.log((1 - noise) * expit(odds if row.keyPressed else -odds) + noise / 2)
            felt = row.outcome * (rho_reward if row.outcome >= 0 else rho_punishment)
            values[row.cue, row.keyPressed] += rate * (felt - values[row.cue, row.keyPressed])
            cue_values[row.cue] += rate * (felt - cue_values[row.cue])

    draws = np.random.default_rng(0).integers([1, 1, 0, -1], [3, 5, 2, 2], (200, 4))
    table = pd.DataFrame(draws, columns=["subjID", "cue", "keyPressed", "outcome"])
    ours = {"learning_rate": rate, "inverse_temperature": rho_reward, "loss_aversion": rho_punishment / rho_reward}
    ours |= {"curvature": 1, "bias_nogo": -go_bias, "pavlovian_weight": weight, "lapse": noise}
    found = pb.log_likelihood("q-learning+pavlovian+utility+bias+lapse", table, ours)
    assert found == pytest.approx(summed(table, loop))


@pytest.mark.parametrize("decay", [False, True])
def test_prospect_valence_learning(example, tied, decay):
    a, power, aversion, theta = 0.3, 0.6, 1.5, 3**0.8 - 1

    def loop(rows):
        values = np.zeros(4)
        for row in rows:
            taken, net = row.choice - 1, (row.gain - abs(row.loss)) / 100
            yield log_softmax(theta * values)[taken]
            utility = abs(net) ** power * (1 if net >= 0 else -aversion)
            values *= a if decay else 1
            values[taken] += utility if decay else a * (utility - values[taken])

    ours = {"curvature": power, "loss_aversion": aversion, "reference_reward": 100}
    ours |= {"learning_rate": 1 - a if decay else a, "inverse_temperature": theta / 100 / (1 - a if decay else 1)}
    table = example("igt")
    found = pb.log_likelihood("tied.py:PvlDecay" if decay else "pvl-delta", table, ours)
    assert found == pytest.approx(summed(table, loop))


def test_outcome_representation_learning(example):
    def loop(rows):
        values, frequencies, habits = np.zeros((3, 4))
        for row in rows:
            taken, net = np.arange(1, 5) == row.choice, (row.gain - abs(row.loss)) / 100
            yield log_softmax(values + 1.2 * frequencies - 0.7 * habits) @ taken
            own, other = (0.3, 0.1) if net >= 0 else (0.1, 0.3)
            values += own * taken * (net - values)
            frequencies += np.where(taken, own, other) * (np.sign(net) * np.where(taken, 1, -1 / 3) - frequencies)
            habits = np.where(taken, 1, habits) / 3**0.4

    ours = {"learning_rate": 0.3, "learning_rate_loss": 0.1, "perseverance_decay": 0.4, "reference_reward": 100}
    ours |= {"frequency_weight": 1.2, "perseverance_weight": -0.7}
    table = example("igt")
    assert pb.log_likelihood("orl", table, ours) == pytest.approx(summed(table, loop))


def test_the_two_step_task_once_the_transitions_are_known(example):
    a1, a2, beta1, beta2, trace, weight, stickiness = 0.5, 0.3, 4, 3, 0.8, 0.4, 0.2

    def loop(rows):
        first, second, last = np.zeros(2), np.zeros((2, 2)), np.zeros(2)
        for row in rows:
            one, two = row.level1_choice - 1, divmod(row.level2_choice - 1, 2)
            planned = np.array([[0.7, 0.3], [0.3, 0.7]]) @ second.max(axis=1)
            opening = log_softmax(beta1 * (first + weight * (planned - first)) + stickiness * last)[one]
            yield row.scored * (opening + log_softmax(beta2 * second[two[0]])[two[1]])
            first[one] += a1 * (second[two] - first[one])
            second[two] += a2 * (row.reward - second[two])
            first[one] += trace * a1 * (row.reward - second[two])
            last = np.eye(2)[one]

    ours = {"learning_rate": a1, "learning_rate_second": a2, "trace_decay": trace * (1 - a2), "stickiness": stickiness}
    ours |= {"inverse_temperature": beta1, "inverse_temperature_second": beta2, "model_based_weight": weight}
    table = example("ts").assign(scored=lambda rows: rows["trial"] > 30)
    assert pb.log_likelihood("hybrid(by_stage=True)", table, ours) == pytest.approx(summed(table, loop))


def test_the_kalman_filter_with_no_decay():
    def loop(rows):
        means, variances = np.full(4, 60.0), np.full(4, 6.0**2)
        for row in rows:
            yield log_softmax(0.1 * means)[row.choice - 1]
            gains = (np.arange(1, 5) == row.choice) * variances / (variances + 4**2)
            means, variances = means + gains * (row.outcome - means), (1 - gains) * variances + 3**2

    draws = np.random.default_rng(0).integers(1, [3, 5, 101], (200, 3))
    table = pd.DataFrame(draws, columns=["subjID", "choice", "outcome"])
    ours = {"inverse_temperature": 0.1, "drift_sd": 3, "initial_value": 60, "initial_sd": 6}
    found = pb.log_likelihood("kalman", table, ours | {"uncertainty_bonus": 0, "noise_sd": 4})
    assert found == pytest.approx(summed(table, loop))


def test_experience_weighted_attraction(example):
    def loop(rows):
        values, weights = np.zeros(2), np.zeros(2)
        for row in rows:
            taken = row.choice - 1
            yield log_softmax(2 * values)[taken]
            before, weights[taken] = weights[taken], 0.4 * weights[taken] + 1
            values[taken] = (0.7 * before * values[taken] + np.sign(row.outcome)) / weights[taken]

    ours = {"attraction_retention": 0.7, "experience_retention": 0.4, "inverse_temperature": 2 / 25}
    table = example("prl_multipleB")
    found = pb.log_likelihood("ewa", table, ours, reset_on="block")
    assert found == pytest.approx(summed(table, loop, ["subjID", "block"]))


def test_value_plus_perseverance(example):
    theta, w = 3**0.8 - 1, 0.7

    def loop(rows):
        values, habits = np.zeros((2, 4))
        for row in rows:
            taken, net = row.choice - 1, (row.gain - abs(row.loss)) / 100
            yield log_softmax(theta * (w * values + (1 - w) * habits))[taken]
            habits *= 0.6
            habits[taken] += 0.5 if net >= 0 else -0.9
            values[taken] += 0.3 * (abs(net) ** 0.6 * (1 if net >= 0 else -1.5) - values[taken])

    ours = {"learning_rate": 0.3, "curvature": 0.6, "loss_aversion": 1.5, "reference_reward": 100}
    ours |= {"inverse_temperature": theta * w / 100, "outcome_kernel_decay": 0.4}
    ours |= {"pull_after_gain": theta * (1 - w) * 0.5, "pull_after_loss": theta * (1 - w) * -0.9}
    table = example("igt")
    assert pb.log_likelihood("pvl-delta+outcome-kernel", table, ours) == pytest.approx(summed(table, loop))


@pytest.mark.parametrize("decay", [False, True])
def test_separate_gains_and_losses(example, decay):
    def loop(rows):
        values, rates = np.zeros((2, 4)), np.array([[0.3], [0.1]])
        for row in rows:
            taken = np.arange(1, 5) == row.choice
            yield np.log(0.9 * np.exp(log_softmax(values.sum(axis=0)) @ taken) + 0.1 / 4)
            learned = values + rates * (np.array([[0.02 * row.gain], [0.01 * row.loss]]) - values)
            values = np.where(taken, learned, values * (0.8 if decay else 1 - rates))

    ours = {"learning_rate": 0.3, "learning_rate_loss": 0.1, "gain_sensitivity": 0.02, "loss_sensitivity": 0.01}
    ours |= {"lapse": 0.1} | ({"forgetting_rate": 0.2} if decay else {})
    table = example("igt")
    found = pb.log_likelihood(f"gains-and-losses(own_decay={decay})+lapse", table, ours)
    assert found == pytest.approx(summed(table, loop))


def test_the_kalman_filter_with_decay(example):
    def loop(rows):
        means, variances = np.full(4, 20.0), np.full(4, 36.0)
        for row in rows:
            taken = row.choice - 1
            yield log_softmax(0.02 * means)[taken]
            gain = variances[taken] / (variances[taken] + 16)
            means[taken] += gain * (row.gain + row.loss - means[taken])
            variances[taken] *= 1 - gain
            means, variances = 0.9 * means + 0.1 * 50, 0.81 * variances + 9

    ours = {"inverse_temperature": 0.02, "uncertainty_bonus": 0, "drift_sd": 3, "noise_sd": 4, "initial_sd": 6}
    ours |= {"initial_value": 20, "mean_decay": 0.1, "decay_centre": 50}
    table = example("igt")
    assert pb.log_likelihood("kalman", table, ours) == pytest.approx(summed(table, loop))

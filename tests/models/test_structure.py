"""Learners that exploit or find the structure of a task."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.linalg import eigh
from scipy.special import expit, softmax
from scipy.stats import beta, entropy

import puzzlebox as pb
from puzzlebox.errors import PuzzleboxError

CORRIDOR = "rooms(grid=('S....G',))"


def test_options_agree_with_a_plain_loop():
    rate, discount, reach, door = 0.7, 0.8, 3.0, "r1c4"
    run = (f"options(subgoals={door})", CORRIDOR, {"learning_rate": rate, "discount": discount, "reach": reach})
    table, memory = pb.simulate(*run, trials=8, inner=["skill"]), pb.final_memory(*run, trials=8)
    layout = pb.tasks.task(CORRIDOR).layout
    skill, values = defaultdict(lambda: np.zeros(4)), defaultdict(lambda: np.zeros(5))
    origin, steps, longest = None, 0, 0
    for row, following in zip(table.itertuples(), [*table["state"][1:], None], strict=True):
        move, done = layout.options.index(row.choice), row.reward == 1
        assert not row.skill or skill[row.state][move] == skill[row.state].max() > 0
        origin, steps = origin or row.state, steps + 1
        target = 0 if done else 1 if following == door else 0.9 * skill[following].max()
        skill[row.state][move] += rate * (target - skill[row.state][move])
        offered = not done and following != door and skill[following].max() > 0.9 ** (reach - 0.5)
        if not (row.skill and offered):
            earned = discount ** (steps - 1) if done else discount**steps * values[following][: 4 + offered].max()
            act = 4 if row.skill else move
            values[origin][act] += rate * (earned - values[origin][act])
            origin, steps, longest = None, 0, max(longest, steps)
    assert longest > 1
    assert memory["values"][0] == pytest.approx(np.array([values[state] for state in layout.states]))


def test_the_last_play_can_please_and_disappoint_at_once():
    table = pd.DataFrame(
        {"trial": [1, 1, 2, 2], "step": [1, 2] * 2, "state": ["out", "in"] * 2, "choice": list("baba")}
    )
    trials = pb.read(table.assign(reward=[0, 1, 0, -1], points_a=[0, 2, 0, 3], points_b=9))
    settings = {"learning_rate": 0.5, "inverse_temperature": 2, "inverse_temperature_points": 3}
    replayed = pb.replay("hierarchical", trials, settings)
    assert replayed["points_error"].tolist() == pytest.approx([np.nan, 2, np.nan, 2], nan_ok=True)
    assert replayed["prediction_error"].tolist() == pytest.approx([np.nan, 1, np.nan, -1.5], nan_ok=True)
    assert replayed["choice_probability"].tolist() == pytest.approx([0.5, 0.5, expit(1), expit(3)])


def test_information_gain_is_the_mutual_information_of_outcome_and_chance():
    trials = pb.read(pd.DataFrame({"choice": list("aaab"), "reward": [1, 1, 0, 1]}))
    last = pb.replay("active-inference", trials, {"precision": 2, "preference": 3}).iloc[-1]
    gain = entropy([3, 2]) - quad(lambda chance: beta.pdf(chance, 3, 2) * entropy([chance, 1 - chance]), 0, 1)[0]
    assert [last["information_gain_a"], last["information_gain_b"]] == pytest.approx([gain, np.log(2) - 0.5])
    assert last["choice_probability"] == pytest.approx(expit(2 * (3 * (0.5 - 0.6) + np.log(2) - 0.5 - gain)))


def test_in_the_t_maze_it_seeks_the_cue_and_follows_it():
    table = pd.DataFrame({"trial": [1, 1, 2], "step": [1, 2, 1], "state": ["home", "Cue-Right", "home"]})
    offers = ["cue|left|right", "left|right", "cue|left|right"]
    trials = pb.read(table.assign(choice=["cue", "right", "left"], available=offers, reward=[0, 1, 0]))
    replayed = pb.replay("active-inference", trials, {"precision": 2, "preference": 3})
    at_start = softmax([2 * (np.log(2) - entropy([0.98, 0.02])), 0, 0])
    following = expit(2 * 3 * (2 * (0.98 * 0.9 + 0.02 * 0.1) - 1))
    assert replayed["choice_probability"].tolist() == pytest.approx([at_start[0], following, at_start[1]])


@pytest.mark.parametrize("sharpness", [0.0, 1e-7, 2.0, 500.0])
def test_bounded_rationality_trades_value_against_information(sharpness):
    table = pd.DataFrame({"trial": np.repeat([1, 2], 2), "step": [1, 2] * 2, "state": ["x", "y"] * 2})
    trials = pb.read(table.assign(choice=list("abab"), reward=[0, 1, 0, 1]))
    settings = {"learning_rate": 1, "inverse_temperature": sharpness, "bias": np.log(0.2 / 0.8)}
    replayed = pb.replay("bounded-rational", trials, settings)
    policy = softmax(np.log([0.8, 0.2]) + np.array([0, sharpness]))
    cost = entropy(policy, [0.8, 0.2])
    worth = policy[1] - cost / sharpness if sharpness > 1 else 0.2
    assert replayed.iloc[3][["choice_probability", "information_cost", "free_energy"]].tolist() == pytest.approx(
        [policy[1], cost, worth], abs=1e-7
    )
    assert replayed["prediction_error"][2] == pytest.approx(worth, abs=1e-7)


@pytest.mark.parametrize(
    ("name", "task", "truth"),
    [
        ("active-inference", "t-maze", {"precision": 2.0, "preference": 1.0}),
        ("active-inference", "bandit", {"precision": 3.0, "preference": 1.0}),
        ("bounded-rational", "reversal", {"learning_rate": 0.3, "inverse_temperature": 3.0, "bias_b": -1.0}),
    ],
)
@pytest.mark.slow
def test_choice_as_inference_can_be_fitted(name, task, truth):
    trials = pb.read(pb.simulate(name, task, truth, sessions=300, trials=60, seed=1))
    fitted = pb.fit(name, trials).parameters.iloc[0]
    for parameter, value in truth.items():
        width = fitted[f"{parameter}_upper"] - fitted[f"{parameter}_lower"]
        assert abs(fitted[parameter] - value) < width < abs(value)


def test_the_slow_feature_solves_the_generalised_eigenproblem():
    table = pb.simulate("slow-features(channels=3)", "stream(channels=3, watching=300)", trials=320, inner=True)
    inputs = table.filter(like="input_").to_numpy()
    expanded = np.hstack([inputs, (inputs[:, :, None] * inputs[:, None, :])[:, *np.triu_indices(3)]])
    watched = expanded[:300]
    changes = np.diff(watched, axis=0)
    slowest = eigh(changes.T @ changes, np.cov(watched.T, bias=True))[1][:, 0]
    expected, found = (expanded[300:] - watched.mean(axis=0)) @ slowest, table["slow_feature"][300:].to_numpy()
    assert found * np.sign(found @ expected) == pytest.approx(expected, abs=0.02)

    learned = table[300:][table["reward"][300:] == 1].index[0]
    first, second = table.loc[learned], table.loc[learned + 1]
    overlap = (1 + first["slow_feature"] * second["slow_feature"]) / (1 + first["slow_feature"] ** 2)
    assert second[f"value_{first['choice']}"] == pytest.approx(0.1 * overlap)


def test_with_no_time_to_watch_it_finds_the_slow_sine_as_it_chooses():
    time = np.linspace(0, 4 * np.pi, 2000)
    inputs = {"input_1": np.sin(time) + np.cos(11 * time) ** 2, "input_2": np.cos(11 * time)}
    trials = pb.read(pd.DataFrame({"choice": list("ab") * 1000, "reward": [0, 1, 1, 0] * 500} | inputs))
    found = pb.replay("slow-features(channels=2)", trials, {"learning_rate": 0.1, "inverse_temperature": 1})
    assert abs(np.corrcoef(found["slow_feature"][1000:], np.sin(time[1000:]))[0, 1]) > 0.95


def test_maps_take_turns_and_then_the_better_keeps_charge():
    trials = pb.read(pd.DataFrame({"choice": list("ababab"), "reward": [0, 1, 1, 1, 0, 1]}))
    settings = {"learning_rate": 0.5, "inverse_temperature": 1}
    replayed = pb.replay("state-selection(maps=nothing choice, stage=2)", trials, settings)
    assert replayed["map"].tolist() == [1, 1, 2, 2, 2, 2]
    # In charge from the third trial, `choice` values a after b, and b after a.
    assert replayed["value_a"].tolist() == [0, 0, 0, 0, 0.5, 0]
    assert replayed["value_b"].tolist() == [0, 0, 0, 0.5, 0, 0.75]


@pytest.mark.parametrize(
    ("name", "task", "message"),
    [
        ("options(subgoals=r2c55)", "rooms", "r2c5"),
        ("options", "bandit", "several steps"),
        ("hierarchical", "runway", "labelled a and b"),
        ("active-inference", "runway", "T-maze"),
        ("state-selection(maps=choices)", "aliased", "choice"),
        ("slow-features(channels=11)", "stream", "input_11"),
    ],
)
def test_unsuitable_tasks_and_settings_are_refused(name, task, message):
    with pytest.raises(PuzzleboxError, match=message):
        pb.simulate(name, task)

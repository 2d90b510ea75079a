import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.stats import chisquare

import puzzlebox as pb
from puzzlebox import planning
from puzzlebox.core import Noise
from puzzlebox.engine.backend import computing
from puzzlebox.tasks import MDP

FILE = """
start = { hall = 0.25, yard = 0.75 }

[states.hall]
wait = [{ p = 0.5, to = "hall" }, { p = 0.2, to = "hall", reward = 3 }, { p = 0.3, to = "yard" }]
leave = { to = "end", reward = -1 }

[states.yard]
leave = { to = "end", reward = 2 }
return = "hall"
"""


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_transitions_rewards_and_observations_are_drawn_as_given(form):
    rng = np.random.default_rng(0)
    moves = rng.dirichlet(np.ones(7), (2, 7)) * (rng.random((2, 7, 7)) < 0.7) + 0.2 * np.roll(np.eye(7), 1, axis=1)
    moves /= moves.sum(axis=2, keepdims=True)
    rewards, looks = rng.normal(size=moves.shape), rng.dirichlet(np.full(3, 5), 7)
    world = MDP.from_arrays(list(map(form, moves)), rewards, observations=looks)
    table = pb.simulate("random", world, trials=60_000)
    state, choice = table["hidden_state"].to_numpy(), table["choice"].cat.codes.to_numpy()
    taken = choice[:-1], state[:-1], state[1:]
    np.testing.assert_array_equal(table["reward"][:-1], rewards[taken])
    for chances, cells in ((moves, taken), (looks, (state, table["state"].cat.codes))):
        counts = np.zeros_like(chances)
        np.add.at(counts, cells, 1)
        expected = chances * counts.sum(axis=-1, keepdims=True)
        assert chisquare(counts[chances > 0], expected[chances > 0], counts[..., 0].size - 1).pvalue > 1e-3
    assert (table["trial"] == 1).all()
    assert table["step"].tolist() == list(range(1, 60_001))


def test_a_file_is_simulated_solved_and_read_back(tmp_path):
    path = tmp_path / "world.toml"
    path.write_bytes(FILE.replace("\n", "\r\n").encode("utf-8-sig"))
    # hall = (0.6 + 0.7 hall + 0.3 yard - 1) / 2 and yard = (2 + hall) / 2
    hall = -0.1 / 1.15
    assert planning.evaluate(path).values == pytest.approx([hall, 1 + hall / 2])
    table = pb.simulate("random", str(path), trials=20_000)
    returns = table.groupby("trial")["reward"].sum()
    assert abs(returns.mean() - planning.evaluate(path).expected) < 4 * returns.sem()
    assert set(table["available"]) == {"wait|leave", "leave|return"}
    table.to_csv(tmp_path / "rows.csv", index=False)
    chance = pb.log_likelihood("random", tmp_path / "rows.csv", {})
    assert chance == pytest.approx(len(table) * np.log(0.5))
    assert pb.task(f"{path}(step_limit=3)").step_limit == 3


def test_terminal_states_end_the_episode():
    world = MDP.from_arrays([np.eye(3, k=1)] * 2, [1, 10, 100], terminal=[2])
    assert pb.simulate("random", world, trials=2)["reward"].tolist() == [1, 10, 1, 10]
    assert planning.evaluate(world).values.tolist() == [11, 10, 0]


def test_an_episode_that_is_cut_off_ends_there():
    table = pb.simulate("random", "cliff", {"step_limit": 5}, trials=3)
    assert table["step"].tolist() == [1, 2, 3, 4, 5] * 3
    assert table["cut_off"].equals(table["step"] == 5)
    assert set(table["state"][table["step"] == 1]) == {"r4c1"}


@pytest.mark.parametrize("task", ["tree(aliased=True)", "maze(slip=0.2)", "aliased"])
def test_a_saved_simulation_replays_with_the_same_defaults(task, tmp_path):
    given = {"learning_rate": 0.3, "inverse_temperature": 1.0}
    table = pb.simulate("sarsa", task, given, subjects=2, trials=15, inner=["choice_probability"])
    expected = np.log(table.pop("choice_probability")).sum()
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert pb.log_likelihood("sarsa", tmp_path / "rows.csv", given) == pytest.approx(expected)


def test_two_step_transitions_and_payoffs():
    chances = (0.1, 0.4, 0.6, 0.9)
    table = pb.simulate("random", "two-step", {"drift": 0, "probabilities": chances}, trials=40_000)
    first, second = (table[table["step"] == step].reset_index() for step in (1, 2))
    assert (first["choice"].astype(str) == second["state"].astype(str)).mean() == pytest.approx(0.7, abs=0.01)
    assert second.groupby(["state", "choice"])["reward"].mean().tolist() == pytest.approx(chances, abs=0.02)
    assert not first["reward"].any()
    wide = pd.DataFrame({"choice1": first["choice"], "state2": second["state"], "choice2": second["choice"]})
    wide["reward"] = second["reward"]
    assert pb.read(wide).fingerprint() == pb.read(table).fingerprint()


def test_two_step_chances_drift_once_a_trial():
    task = pb.task("two-step", probabilities=(0.5,) * 4, drift=0.01)
    with computing():
        world = before = task.start(None)
        for _ in range(2):
            one_sd = np.full(3, 0.8413447460685429)
            world, _ = task.step(world, np.eye(2)[0], Noise(one_sd))
        np.testing.assert_allclose(world[1] - before[1], 0.01)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("p = 0.5", "p = 0.4", "option 'wait' in state 'hall' sum to 0.9"),
        ('return = "hall"', 'return = "hal"', "Did you mean 'hall'"),
        ("reward = 2", "rewrd = 2", "Did you mean 'reward'"),
        ("reward = 2", 'reward = "2"', "a number"),
        ('to = "end", reward = 2', "reward = 2", "Say where"),
        ("start =", "strat =", "Did you mean 'start'"),
        ("0.75", "0.5", "sum to 1"),
        ("return =", "Leave =", "different names"),
        ("[states.yard]", "[states.yard", "Cannot read"),
        ("[states.yard]", '[observations]\nhall = "yard"\n[states.yard]', "same options"),
        ("[states.yard]", "[states.attic]\n[states.yard]", "'attic' has no options"),
    ],
)
def test_faults_in_a_file_are_named(tmp_path, old, new, message):
    (tmp_path / "world.toml").write_text(FILE.replace(old, new))
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.task(tmp_path / "world.toml")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"transitions": np.ones((3, 2, 3)) / 3}, "one square matrix for each option"),
        ({"transitions": np.ones((2, 3, 3))}, "sum to 3"),
        ({"transitions": np.full((2, 3, 3), np.nan)}, "negative or missing"),
        ({"rewards": np.zeros((2, 3))}, "must have the shape"),
        ({"rewards": [0, 0, np.inf]}, "finite"),
        ({"terminal": [0]}, "cannot start"),
        ({"terminal": [3]}, "from 0 to 2"),
        ({"start": 3}, "start must be"),
        ({"observations": [0, 1]}, "observations must be"),
    ],
)
def test_faults_in_arrays_are_named(changes, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        MDP.from_arrays(**{"transitions": np.ones((2, 3, 3)) / 3, "rewards": np.zeros(3)} | changes)

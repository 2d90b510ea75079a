import numpy as np
import pytest

import puzzlebox as pb
from puzzlebox.errors import PuzzleboxError


def at_random(task, trials=4000):
    return pb.simulate("random", task, subjects=4, trials=trials, seed=1)


def test_go_no_go_pays_the_better_outcome_for_the_response_that_its_cue_names():
    for (state, choice), reward in at_random("go-no-go").groupby(["state", "choice"])["reward"]:
        expected = (0.8 if state.startswith(choice) else 0.2) - state.endswith("avoid")
        assert reward.mean() == pytest.approx(expected, abs=0.04)
        assert len(reward) == pytest.approx(2000, rel=0.1)


@pytest.mark.parametrize(("looking_glass", "nearer"), [(True, "retreat"), (False, "go")])
def test_a_random_walk_in_the_runway_is_a_gamblers_ruin(looking_glass, nearer):
    table = at_random(f"runway(distance=1, looking_glass={looking_glass})")
    assert (table["reward"] == ((table["state"] == "1") & (table["choice"] == nearer))).all()
    assert table["reward"].sum() / 16_000 == pytest.approx(3 / 4, abs=0.02)


def test_rooting_puts_off_the_food_until_patience_runs_out():
    table = at_random("token(patience=3)")
    assert table["step"].max() == 3
    assert table["reward"].sum() / 16_000 == pytest.approx(7 / 8, abs=0.02)


def test_four_cues_make_the_exclusive_or():
    table = at_random("discrimination", 50)
    assert (table["reward"] == (table["state"].isin(["1", "2"]) == (table["choice"] == "b"))).all()


def test_the_t_mazes_cue_tells_which_arm_pays():
    table = at_random("t-maze(cue_validity=0.9, arm_reliability=0.8)")
    arms = table[table["choice"] != "cue"]
    for (state, choice), reward in arms.groupby(["state", "choice"], observed=True)["reward"]:
        expected = 0.5 if state == "start" else 0.74 if state.endswith(choice) else 0.26
        assert reward.mean() == pytest.approx(expected, abs=0.04)


def test_a_casino_pays_if_the_chosen_machines_reach_its_target():
    table = at_random("casino(target_sd=0)", 200)
    points = np.where(table["choice"] == "a", table["points_a"], table["points_b"]).reshape(-1, 3).sum(axis=1)
    target = np.where(table["choice"][::3] == "a", 5, 6)
    assert table["reward"][2::3].tolist() == np.where(points >= target, 1, -1).tolist()


def test_the_streams_position_is_slow_only_while_watching():
    table = pb.simulate("random", "stream(watching=4000)", trials=8000)
    watching, choosing = table[:4000], table[4000:]
    assert (watching["choice"] == "wait").all()
    assert [part["position"].autocorr() for part in (watching, choosing)] == pytest.approx([0.95, 0], abs=0.04)
    assert (choosing["reward"] == ((choosing["position"] > 0) == (choosing["choice"] == "b"))).all()


@pytest.mark.parametrize(
    "task", ["runway(distance=4)", "token(patience=0)", "bright-noisy-water(outcome=food)", "casino(plays=0)"]
)
def test_impossible_settings_are_refused(task):
    with pytest.raises(PuzzleboxError, match="must"):
        pb.simulate("random", task)

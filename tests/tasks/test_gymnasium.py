import numpy as np
import pytest

import puzzlebox as pb
from puzzlebox import planning, tasks

gymnasium = pytest.importorskip("gymnasium")
from gymnasium.utils.env_checker import check_env  # noqa: E402

IN_TRIALS = [name for name, member in tasks.catalogue().items() if issubclass(member, pb.Task)]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", IN_TRIALS)
def test_every_task_passes_the_checker(name):
    check_env(tasks.to_gymnasium(name))


def test_registered_tasks_take_settings():
    assert len(tasks.register_gymnasium()) == len(IN_TRIALS)
    environment = gymnasium.make("puzzlebox/tree-v0", payoffs=(1, 2, 3, 7))
    assert environment.reset(seed=0)[0] == 0
    assert environment.step(1)[:4] == (2, 0.0, False, False)
    assert environment.step(1)[1:4] == (7.0, True, False)


def test_our_cliff_is_gymnasiums():
    ours, theirs = tasks.to_gymnasium("cliff"), gymnasium.make("CliffWalking-v1")
    ours.reset(seed=0), theirs.reset(seed=0)
    for action in np.random.default_rng(0).choice(4, 600, p=[0.25, 0.4, 0.25, 0.1]):
        mine, other = ours.step(action), theirs.step(action)
        assert mine[1:3] == other[1:3]
        if mine[2]:
            ours.reset(), theirs.reset()
        else:
            assert mine[0] == other[0]


def test_a_session_runs_on_across_episodes():
    environment = tasks.to_gymnasium("reversal", probabilities=(1.0, 0.0), block_length=2)
    environment.reset(seed=1)
    rewards = []
    for _ in range(4):
        rewards.append(environment.step(0)[1])
        environment.reset()
    assert rewards == [1, 1, 0, 0]


def test_truncation_shows_the_state_that_was_reached():
    environment = tasks.to_gymnasium("cliff", step_limit=2)
    start, _ = environment.reset(seed=0)
    environment.step(0)
    assert environment.step(0)[:4] == (12, -1.0, False, True)
    assert environment.reset()[0] == start


def test_an_option_not_on_offer_is_replaced():
    world = tasks.MDP.from_table({"x": {"go": "y"}, "y": {"eat": {"to": "end", "reward": 2}}})
    environment = tasks.to_gymnasium(world)
    assert environment.reset(seed=0)[1]["action_mask"].tolist() == [1, 0]
    state, *_, info = environment.step(1)
    assert (state, info["action"]) == (1, 0)
    with pytest.raises(pb.PuzzleboxError, match="below 2"):
        environment.step(2)


def test_a_learner_in_an_environment_earns_what_the_exact_solution_says():
    lake = gymnasium.make("FrozenLake-v1", desc=["SF", "HG"])
    world = tasks.from_gymnasium(lake)
    table = pb.simulate("random", world, subjects=40, trials=25, seed=1)
    won = table.groupby(["subject", "trial"])["reward"].sum()
    assert abs(won.mean() - planning.evaluate(tasks.gymnasium_mdp(lake)).expected) < 4 * won.sem()
    assert table.equals(pb.simulate("random", world, subjects=40, trials=25, seed=1))


def test_a_learner_learns_in_an_environment():
    lake = gymnasium.make("FrozenLake-v1", desc=["SF", "HG"], is_slippery=False)
    settings = {"learning_rate": 1.0, "inverse_temperature": 0.0, "discount": 0.9}
    learned = pb.final_memory("q-learning", tasks.from_gymnasium(lake), settings, trials=80)["values"][0]
    exact = planning.policy_iteration(tasks.gymnasium_mdp(lake), 0.9).action_values
    np.testing.assert_allclose(learned[:2], exact[:2])


def test_tuples_masks_and_time_limits():
    cards = pb.simulate("sarsa", "gymnasium:Blackjack-v1", trials=10)
    assert cards["state"].str.fullmatch(r"\d+/\d+/[01]").all()
    world = tasks.MDP.from_table({"x": {"go": {"to": "y", "reward": 0.1}}, "y": {"back": "x", "rest": "y"}})
    limited = gymnasium.wrappers.TimeLimit(tasks.to_gymnasium(world), 3)
    table = pb.simulate("random", tasks.from_gymnasium(limited), trials=5)
    assert table["cut_off"].tolist() == [False, False, True] * 5
    assert table["reward"][0] == 0.1
    assert ((table["state"] == "0") == (table["choice"] == "0")).all()


def test_what_cannot_be_bridged_is_refused():
    with pytest.raises(pb.PuzzleboxError, match="Discrete observations"):
        pb.simulate("q-learning", "gymnasium:CartPole-v1")
    with pytest.raises(pb.PuzzleboxError, match="cannot make"):
        tasks.from_gymnasium("Nowhere-v0")
    with pytest.raises(pb.PuzzleboxError, match="continuous time"):
        tasks.to_gymnasium("concurrent-vi")


@pytest.mark.parametrize("through_gymnasium", [False, True])
def test_a_truncated_episode_bootstraps_from_the_state_that_was_reached(through_gymnasium):
    loop = {"x": {"go": {"to": "y", "reward": 1}}, "y": {"go": {"to": "x", "reward": 1}, "quit": "end"}}
    world = tasks.MDP.from_table(loop, step_limit=0 if through_gymnasium else 3)
    if through_gymnasium:
        world = tasks.from_gymnasium(gymnasium.wrappers.TimeLimit(tasks.to_gymnasium(world), 3))
    settings = {"learning_rate": 1.0, "inverse_temperature": 0.0, "discount": 0.5}
    table = pb.simulate("q-learning", world, settings, trials=200, inner=["prediction_error"])
    # Going on for ever is worth 2. Once that is learned, a cut is no surprise, though an ending would be.
    assert table.query("cut_off")["prediction_error"].tail(20).tolist() == pytest.approx([0] * 20, abs=1e-9)
    again = pb.replay("q-learning", table.drop(columns="prediction_error"), settings)
    np.testing.assert_allclose(again["prediction_error"], table["prediction_error"], atol=1e-12)

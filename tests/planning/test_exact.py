from itertools import product

import mdptoolbox.mdp
import numpy as np
import pytest
from scipy.sparse import csr_array

import puzzlebox as pb
from puzzlebox import planning
from puzzlebox.tasks import MDP

SOLVERS = [planning.policy_iteration, planning.value_iteration]


def random_arrays(seed, states=12, options=3, density=0.5):
    rng = np.random.default_rng(seed)
    moves = rng.random((options, states, states)) * (rng.random((options, states, states)) < density)
    moves += 0.05 * np.roll(np.eye(states), 1, axis=1)
    return moves / moves.sum(axis=2, keepdims=True), rng.normal(size=(states, options))


@pytest.mark.parametrize("solve", SOLVERS)
@pytest.mark.parametrize(
    ("states", "density", "discount"), [(5, 1, 0.5), (30, 0.2, 0.99), (300, 0.5, 0.95), (300, 0.01, 0.9)]
)
def test_discounted_solutions_are_pymdptoolboxs(solve, states, density, discount):
    moves, rewards = random_arrays(states, states, density=density)
    theirs = mdptoolbox.mdp.PolicyIteration(moves, rewards, discount)
    theirs.run()
    for given in (moves, [csr_array(matrix) for matrix in moves]):
        ours = solve(MDP.from_arrays(given, rewards), discount)
        np.testing.assert_allclose(ours.values, theirs.V, atol=1e-8, rtol=0)
        assert tuple(ours.policy.argmax(axis=1)) == theirs.policy


@pytest.mark.parametrize("solve", SOLVERS)
def test_rewards_by_transition_and_terminal_states(solve):
    moves, _ = random_arrays(1)
    rewards = np.random.default_rng(2).normal(size=moves.shape) - 2
    moves[:, -1], rewards[:, -1] = np.eye(12)[-1], 0
    theirs = mdptoolbox.mdp.ValueIteration(moves, rewards, 1, epsilon=1e-13, max_iter=10_000)
    theirs.run()
    for terminal, form in product(([], [11]), (np.array, csr_array)):
        world = MDP.from_arrays(list(map(form, moves)), list(map(form, rewards)), terminal=terminal)
        np.testing.assert_allclose(solve(world).values, theirs.V, atol=1e-8, rtol=0)


@pytest.mark.parametrize("solve", SOLVERS)
@pytest.mark.parametrize("states", [12, 250])
def test_average_reward_is_pymdptoolboxs(solve, states):
    moves, rewards = random_arrays(3, states)
    theirs = mdptoolbox.mdp.RelativeValueIteration(moves, rewards, epsilon=1e-12)
    theirs.run()
    ours = solve(MDP.from_arrays(moves, rewards), average=True)
    assert ours.expected == pytest.approx(theirs.average_reward, abs=1e-8)
    assert tuple(ours.policy.argmax(axis=1)) == theirs.policy
    # The bias is what is left of a barely discounted value once the gain is taken out.
    nearly = planning.evaluate(MDP.from_arrays(moves, rewards - ours.expected), ours.policy, 1 - 1e-6)
    np.testing.assert_allclose(ours.values, nearly.values, atol=1e-4)


def test_the_tree_on_paper():
    uniform = planning.evaluate("tree")
    assert uniform.values.tolist() == [2.25, 2, 2.5]
    assert uniform.action_values.tolist() == [[2, 2.5], [4, 0], [2, 3]]
    once = planning.improve("tree")
    assert (once.choices, once.expected) == ({"start": "right", "left": "left", "right": "right"}, 3)
    assert planning.improve("tree", once.policy).expected == 4
    assert planning.evaluate("tree", {"start": "left", "left": {"left": 0.75, "right": 0.25}}, 0.5).expected == 1.5
    for solve in SOLVERS:
        assert solve("tree", average=True).expected == pytest.approx(2)


@pytest.mark.parametrize("solve", SOLVERS)
def test_shortest_paths(solve):
    assert solve("cliff").expected == pytest.approx(-13)
    assert solve("maze").expected == pytest.approx(-7)
    field = pb.task("maze", grid=["S" + "." * 39, *["." * 40] * 38, "." * 39 + "G"])
    assert not isinstance(field.dynamics.transitions, np.ndarray)
    assert solve(field).expected == pytest.approx(-78)


@pytest.mark.parametrize("solve", SOLVERS)
def test_idling_beats_a_reward_that_costs_more_later(solve):
    bait = {"x": {"take": {"to": "y", "reward": 1}, "wait": "x"}, "y": {"pay": {"to": "end", "reward": -2}}}
    best = solve(MDP.from_table(bait))
    assert best.values.tolist() == [0, -2]
    assert np.isnan(best.action_values[0, 2])


def test_a_greedy_policy_does_not_idle_on_a_tie():
    world = MDP.from_table({"x": {"wait": "x", "go": {"to": "end", "reward": 1}}})
    for solve in (*SOLVERS, planning.improve):
        assert solve(world).choices == {"x": "go"}


@pytest.mark.parametrize("seed", range(25))
def test_policy_iteration_beats_every_policy_of_a_fragmented_world(seed):
    rng = np.random.default_rng(seed)
    moves = (
        np.eye(5)[rng.integers(5, size=(2, 2, 5))].mean(axis=0) if seed % 2 else np.eye(5)[rng.integers(5, size=(2, 5))]
    )
    rewards = rng.integers(-2, 3, size=(5, 2)) * 1.0
    gains = []
    for choice in product(range(2), repeat=5):
        lazy = (np.eye(5) + moves[choice, range(5)]) / 2
        gains.append(np.linalg.matrix_power(lazy, 4096) @ rewards[range(5), choice])
    best = planning.policy_iteration(MDP.from_arrays(moves, rewards), average=True)
    np.testing.assert_allclose(best.gain, np.max(gains, axis=0), atol=1e-9)


@pytest.mark.parametrize("solve", SOLVERS)
@pytest.mark.parametrize(
    "offers", [{"farm": {"to": "x", "reward": 1}, "leave": "end"}, {"suffer": {"to": "x", "reward": -1}}]
)
def test_no_finite_value(solve, offers):
    with pytest.raises(pb.PuzzleboxError, match="State 'x' has no finite value"):
        solve(MDP.from_table({"x": offers}))


def test_a_large_slippery_maze():
    field = pb.task("maze", grid=["S" + "." * 29, *["." * 30] * 28, "." * 29 + "G"], slip=0.2)
    quickest = planning.policy_iteration(field)
    np.testing.assert_allclose(quickest.values, planning.value_iteration(field).values, atol=1e-8, rtol=0)
    assert planning.policy_iteration(field, average=True).expected == pytest.approx(-1)
    paid = planning.policy_iteration(pb.task(field, step_reward=0, goal_reward=1), average=True)
    assert paid.expected == pytest.approx(-1 / quickest.expected, rel=1e-9)
    with pytest.raises(pb.PuzzleboxError, match="rounding"):
        planning.evaluate(field, [0] * 899)


def test_refusals():
    with pytest.raises(pb.PuzzleboxError, match="no finite value"):
        planning.evaluate("cliff", [0] * 37)
    with pytest.raises(pb.PuzzleboxError, match="revealed"):
        planning.policy_iteration("aliased", average=True)
    with pytest.raises(pb.PuzzleboxError, match="not a finite world"):
        planning.evaluate("two-step")
    with pytest.raises(pb.PuzzleboxError, match="In state 'left'"):
        planning.evaluate("tree", {"left": {"left": 0.5}})
    with pytest.raises(pb.PuzzleboxError, match="between 0 and 1"):
        planning.policy_iteration("tree", 1.1)


@pytest.mark.parametrize("p", [0, 0.2, 0.5, 0.88, 1])
def test_the_aliased_problem(p):
    assert planning.average_reward("aliased", [[p, 1 - p]]) == pytest.approx(-((2 * p - 1) ** 2))
    slope = -4 * (2 * p - 1) * p * (1 - p)
    np.testing.assert_allclose(
        planning.policy_gradient("aliased", [[p, 1 - p]], average=True), [[slope, -slope]], atol=1e-12
    )
    assert planning.policy_iteration(pb.task("aliased").revealed(), average=True).expected == pytest.approx(1)


@pytest.mark.parametrize("criterion", [{"discount": 0.9}, {}, {"average": True}])
@pytest.mark.parametrize("absorbing", [False, True])
def test_gradients_match_finite_differences(criterion, absorbing):
    rng = np.random.default_rng(4)
    moves, rewards = random_arrays(4, 6, 2, 1)
    if absorbing:  # two classes that are never left, with different gains
        moves[:, 4:], rewards[4:] = np.eye(6)[4:], rewards[4:] * bool(criterion)
    looks = rng.dirichlet(np.ones(3), 6)
    world = MDP.from_arrays(moves, rewards, terminal=[] if absorbing else [5], observations=looks)
    odds = rng.normal(size=(3, 2))

    def worth(odds):
        return planning.evaluate(world, planning.softmax_policy(world, odds), **criterion).expected

    numeric = [(worth(odds + h) - worth(odds - h)) / 2e-5 for h in 1e-5 * np.eye(6).reshape(6, 3, 2)]
    exact = planning.policy_gradient(world, planning.softmax_policy(world, odds), **criterion)
    np.testing.assert_allclose(exact.ravel(), numeric, atol=1e-8)

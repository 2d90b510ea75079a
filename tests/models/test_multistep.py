"""Each learner against a plain loop that follows the textbook's order of events."""

import numpy as np
import pytest
from scipy.special import softmax

import puzzlebox as pb
from puzzlebox.tasks import MDP

# Loops, chance, rewards on the way, and an option that one state lacks.
ROOMS = MDP.from_table(
    {
        "hall": {"a": [{"p": 0.6, "to": "den"}, {"p": 0.4, "to": "yard", "reward": 0.5}], "b": "yard", "c": "hall"},
        "den": {
            "a": {"to": "hall", "reward": -1},
            "b": [{"p": 0.5, "to": "end", "reward": -2}, {"p": 0.5, "to": "den"}],
        },
        "yard": {"a": "den", "b": {"to": "end", "reward": 1}, "c": {"to": "yard", "reward": -0.3}},
    },
    step_limit=7,
)
OFFERED = ROOMS.dynamics.available
RATE, BETA, DISCOUNT, DECAY, ACTOR, SECOND = 0.3, 1.5, 0.9, 0.6, 0.4, 0.1
VALUES = {"learning_rate": RATE, "inverse_temperature": BETA, "discount": DISCOUNT}


def policy(odds, state):
    return softmax(np.where(OFFERED[state], odds, -np.inf))


def episodes(model, parameters, task=ROOMS):
    """Simulated episodes as (state, choice, reward, next state), and each choice's probability, which replay shares."""
    table = pb.simulate(model, task, parameters, trials=40, seed=3, inner=["choice_probability"])
    simulated = table.pop("choice_probability").to_numpy()
    np.testing.assert_allclose(pb.replay(model, table, parameters)["choice_probability"], simulated, rtol=1e-10)
    found = []
    for _, rows in table.groupby("trial"):
        states = rows["state"].cat.codes.tolist()
        last = rows.iloc[-1]  # an episode that is cut off has reached a state, from which learners bootstrap
        then = [*states[1:], ROOMS.layout.states.index(last["next_state"]) if last.get("cut_off") else None]
        found.append(list(zip(states, rows["choice"].cat.codes, rows["reward"], then, strict=True)))
    return found, simulated


@pytest.mark.parametrize("decay", [0, DECAY])
@pytest.mark.parametrize("name", ["q-learning", "expected-sarsa", "sarsa"])
def test_value_learners(name, decay):
    traced = {"trace_decay": decay} if decay else {}
    data, simulated = episodes(name + "+eligibility-trace" * bool(decay), VALUES | traced)
    values, expected = np.zeros((3, 3)), []
    for episode in data:
        trace, chances = np.zeros((3, 3)), policy(BETA * values[episode[0][0]], episode[0][0])
        for step, (state, choice, reward, then) in enumerate(episode):
            expected.append((chances if name == "sarsa" else policy(BETA * values[state], state))[choice])
            ahead = 0
            if then is not None:
                chances = policy(BETA * values[then], then)
                ahead = {
                    "q-learning": values[then, OFFERED[then]].max(),
                    "expected-sarsa": chances @ values[then],
                    "sarsa": values[then, episode[step + 1][1]] if episode[step + 1 :] else chances @ values[then],
                }[name]
            trace *= DISCOUNT * decay
            trace[state, choice] += 1
            values += RATE * (reward + DISCOUNT * ahead - values[state, choice]) * trace
    np.testing.assert_allclose(simulated, expected, rtol=1e-10)


@pytest.mark.parametrize("decay", [0, DECAY])
def test_actor_critic(decay):
    parameters = {"learning_rate": RATE, "actor_rate": ACTOR, "discount": DISCOUNT}
    traced = {"trace_decay": decay} if decay else {}
    data, simulated = episodes("actor-critic" + "+eligibility-trace" * bool(decay), parameters | traced)
    values, odds, expected = np.zeros(3), np.zeros((3, 3)), []
    for episode in data:
        critic, actor = np.zeros(3), np.zeros((3, 3))
        for state, choice, reward, then in episode:
            chances = policy(odds[state], state)
            expected.append(chances[choice])
            error = reward + (0 if then is None else DISCOUNT * values[then]) - values[state]
            critic, actor = DISCOUNT * decay * critic, DISCOUNT * decay * actor
            critic[state] += 1
            actor[state] += np.eye(3)[choice] - chances
            values, odds = values + RATE * error * critic, odds + ACTOR * error * actor
    np.testing.assert_allclose(simulated, expected, rtol=1e-10)


@pytest.mark.parametrize("baseline_rate", [0, SECOND])
def test_reinforce(baseline_rate):
    data, simulated = episodes("reinforce", {"actor_rate": ACTOR, "discount": DISCOUNT, "baseline_rate": baseline_rate})
    odds, baseline, expected = np.zeros((3, 3)), 0, []
    for episode in data:
        rewards, before = [step[2] for step in episode], odds.copy()
        returns = [sum(r * DISCOUNT**k for k, r in enumerate(rewards[t:])) for t in range(len(episode))]
        for (state, choice, *_), earned in zip(episode, returns, strict=True):
            chances = policy(before[state], state)
            expected.append(chances[choice])
            odds[state] += ACTOR * (earned - baseline) * (np.eye(3)[choice] - chances)
        baseline += baseline_rate * (returns[0] - baseline)
    np.testing.assert_allclose(simulated, expected, rtol=1e-10)


def test_olpomdp():
    data, simulated = episodes("olpomdp", {"actor_rate": ACTOR, "trace_decay": DECAY, "baseline_rate": SECOND})
    odds, trace, baseline, expected = np.zeros((3, 3)), np.zeros((3, 3)), 0, []
    for state, choice, reward, _ in (step for episode in data for step in episode):
        chances = policy(odds[state], state)
        expected.append(chances[choice])
        trace *= DECAY
        trace[state] += np.eye(3)[choice] - chances
        odds += ACTOR * (reward - baseline) * trace
        baseline += SECOND * (reward - baseline)
    np.testing.assert_allclose(simulated, expected, rtol=1e-10)


@pytest.mark.parametrize(("name", "horizon"), [("model-based", 3), ("model-based(horizon=8)", 8)])
def test_model_based(name, horizon):
    data, simulated = episodes(name, VALUES | {"transition_forgetting": SECOND})
    paid, counts, expected = np.zeros((3, 3)), np.zeros((3, 3, 4)), []
    for state, choice, reward, then in (step for episode in data for step in episode):
        moves, best = counts[..., :3] / np.maximum(counts.sum(axis=2, keepdims=True), 1), np.zeros(3)
        for _ in range(horizon):
            plan = paid + DISCOUNT * moves @ best
            best = np.where(OFFERED, plan, -np.inf).max(axis=1)
        expected.append(policy(BETA * plan[state], state)[choice])
        paid[state, choice] += RATE * (reward - paid[state, choice])
        counts[state, choice] = (1 - SECOND) * counts[state, choice] + np.eye(4)[3 if then is None else then]
    np.testing.assert_allclose(simulated, expected, rtol=1e-10)


@pytest.mark.parametrize("by_stage", [False, True])
def test_hybrid(by_stage):
    rate, beta = (0.6, 4.0) if by_stage else (RATE, BETA)
    parameters = VALUES | {"discount": 1, "trace_decay": DECAY, "model_based_weight": 0.4, "stickiness": 0.3}
    parameters |= {"learning_rate_second": rate, "inverse_temperature_second": beta} if by_stage else {}
    data, simulated = episodes(f"hybrid(by_stage={by_stage})", parameters, "two-step(common=0.5)")
    first, second, last, lead, expected = np.zeros(2), np.zeros((2, 2)), np.zeros(2), 0, []
    for (_, a, _, _), (state, b, reward, _) in data:
        straight, s = 0.5 + 0.2 * np.sign(lead), state - 1
        planned = np.array([[straight, 1 - straight], [1 - straight, straight]]) @ second.max(axis=1)
        expected += [softmax(BETA * (0.4 * planned + 0.6 * first) + 0.3 * last)[a], softmax(beta * second[s])[b]]
        first[a] += RATE * (second[s, b] - first[a] + DECAY * (reward - second[s, b]))
        second[s, b] += rate * (reward - second[s, b])
        last, lead = np.eye(2)[a], lead + (1 if a == s else -1)
    np.testing.assert_allclose(simulated, expected, rtol=1e-10)


def test_hybrid_does_not_mind_how_options_are_labelled():
    table = pb.simulate("hybrid", "two-step", trials=80)
    table["reward"] = np.where(table["step"] == 2, 2 * table["reward"] - 1, 0)
    own_labels = table.assign(choice=table["state"].astype(str) + "-" + table["choice"].astype(str))
    used = table.attrs["parameters"]
    assert pb.log_likelihood("hybrid", own_labels, used) == pytest.approx(pb.log_likelihood("hybrid", table, used))


FEATURES = np.array([[1.0, 0.2], [0.5, -1.0], [0.0, 0.7]])


class Features:
    target = "c"

    def feature_table(self):
        return FEATURES


@pytest.mark.parametrize("name", ["linear-td", "tdc", "gtd2"])
def test_linear_prediction(name):
    model = type("Mine", (Features, pb.model(name)), {})
    parameters = {"learning_rate": 0.05, "discount": DISCOUNT, "initial_weight": 1}
    parameters |= {} if name == "linear-td" else {"correction_rate": SECOND}
    weights, helper = np.ones(2), np.zeros(2)
    for state, choice, reward, then in (step for episode in episodes(model, parameters)[0] for step in episode):
        x, ahead = FEATURES[state], np.zeros(2) if then is None else FEATURES[then]
        rho = 3 * (choice == 2) if OFFERED[state, 2] else 1
        error, guess = reward + DISCOUNT * weights @ ahead - weights @ x, helper @ x
        steps = {"linear-td": error * x, "tdc": error * x - DISCOUNT * guess * ahead}
        weights = weights + 0.05 * rho * steps.get(name, guess * (x - DISCOUNT * ahead))
        helper = helper + SECOND * rho * (error - guess) * x
    learned = pb.final_memory(model, ROOMS, parameters, trials=40, seed=3)["weights"][0]
    np.testing.assert_allclose(learned, weights, rtol=1e-10)


@pytest.mark.parametrize("target", ["own", "greedy"])
def test_gq(target):
    model = type("Mine", (Features, pb.model("gq")), {"target": target})
    assert model.smooth == (target == "own")
    data, simulated = episodes(model, VALUES | {"learning_rate": 0.05, "trace_decay": DECAY, "correction_rate": SECOND})
    weights, helper, expected = np.zeros(6), np.zeros(6), []

    def policies(state):
        values = np.where(OFFERED[state], FEATURES[state] @ weights.reshape(2, 3), -np.inf)
        own, best = softmax(BETA * values), values == values.max()
        return own, own if target == "own" else best / best.sum()

    for episode in data:
        trace = np.zeros(6)
        for state, choice, reward, then in episode:
            own, wanted = policies(state)
            expected.append(own[choice])
            x = np.kron(FEATURES[state], np.eye(3)[choice])
            ahead = np.zeros(6) if then is None else np.kron(FEATURES[then], policies(then)[1])
            error = reward + DISCOUNT * weights @ ahead - weights @ x
            trace = x + DISCOUNT * DECAY * wanted[choice] / own[choice] * trace
            weights = weights + 0.05 * (error * trace - DISCOUNT * (1 - DECAY) * (helper @ trace) * ahead)
            helper = helper + SECOND * (error * trace - (helper @ x) * x)
    np.testing.assert_allclose(simulated, expected, rtol=1e-9)


def test_coordinates_come_from_the_names_of_states():
    model = pb.model("gq(features=coordinates)")
    assert model(pb.task("maze", grid=["S..", "#.G"]).layout).feature_table().tolist() == [
        [1, 0, 0],
        [1, 0, 0.5],
        [1, 0, 1],
        [1, 1, 0.5],
    ]


@pytest.mark.parametrize("model", ["sarsa+eligibility-trace", "hybrid"])
def test_a_missed_trial_is_as_if_it_never_was(model):
    table = pb.simulate(model, "two-step", trials=30)
    used = table.attrs["parameters"]
    spoiled = table.assign(choice=table["choice"].mask((table["trial"] == 9) & (table["step"] == 2)))
    without = pb.log_likelihood(model, table[table["trial"] != 9], used)
    assert pb.log_likelihood(model, spoiled, used) == pytest.approx(without, abs=1e-10)


@pytest.mark.parametrize(
    ("model", "task", "message"),
    [
        ("reinforce", "aliased", "Use olpomdp"),
        ("hybrid", "maze", "two-step task"),
        ("model-based", "bandit", "several steps"),
        ("model-based+eligibility-trace", "tree", "does not combine"),
        ("tdc(target=up)", "baird", "Unknown target"),
        ("tdc(features=baird)", "tree", "states 1 to 7"),
    ],
)
def test_refusals(model, task, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.simulate(model, task)


def test_hybrid_refuses_other_tables_of_three_states():
    table = pb.simulate("random", "tree", trials=20)
    with pytest.raises(pb.PuzzleboxError, match="two-step task"):
        pb.log_likelihood("hybrid", table.assign(reward=table["reward"] + 1), {})

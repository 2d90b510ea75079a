import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom, norm

import puzzlebox as pb
from puzzlebox.core import Layout, Noise, Rewards, Situation
from puzzlebox.core.space import Space
from puzzlebox.engine.backend import computing
from puzzlebox.engine.tracing import trace
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models import model

LAYOUT = Layout(("a", "b"))
SPIKING = [
    f"{name}(hidden=3, bins=4)" for name in ("stochastic-release", "irregular-spiking", "conductance-perturbation")
]


def one_trial(name, settings):
    """A fresh memory, and a function that gives many independent trials' choices of `b` and changes of weight."""
    learner = model(name)
    values = Space.of(learner, LAYOUT, Rewards()).assign(settings | {"plasticity": 1.0}, 1)[0]

    def step(memory, payoffs, noise):
        agent = learner.running(LAYOUT, values, memory, noise)
        trial = pb.Trial.facing(LAYOUT, Situation(), True)
        choice = jnp.exp(agent.decide(trial))
        agent.absorb(trial._replace(choice=choice).answered(LAYOUT, pb.Outcome(choice @ payoffs), Situation()))
        return choice[1], jax.tree.map(jnp.subtract, agent.weights, memory["weights"])

    with computing():
        fresh = learner.running(LAYOUT, values, None, Noise(np.random.default_rng(0).random(1000))).memory
        step(fresh, jnp.zeros(2), counter := Noise())
        once = trace(lambda *given: step(*given[:2], Noise(given[2])), fresh, jnp.zeros(2), jnp.zeros(counter.used))
    many = jax.jit(jax.vmap(once, (None, None, 0)))

    def sample(weights, payoffs, seed=1):
        draws = np.random.default_rng(seed).random((60_000, counter.used))
        with computing():
            return jax.tree.map(np.asarray, many(fresh | {"weights": weights}, np.array(payoffs, float), draws))

    return jax.tree.map(np.asarray, fresh), sample


def assert_mean(samples, expected, allowance=0.0):
    error = samples.std(axis=0) / np.sqrt(len(samples))
    assert np.all(np.abs(samples.mean(axis=0) - expected) <= 4.5 * error + allowance)


@pytest.fixture(scope="module", params=SPIKING)
def network(request):
    fresh, sample = one_trial(request.param, {"initial_spread": 1.0})
    generator = np.random.default_rng(3)
    return [fresh["weights"][0], 0.7 * generator.normal(size=fresh["weights"][1].shape)], sample


@pytest.mark.parametrize("layer", [0, 1])
def test_a_spiking_networks_mean_update_is_the_gradient(network, layer):
    weights, sample = network
    direction = sample(weights, (0, 1), seed=2)[1][layer].mean(axis=0)
    direction /= np.linalg.norm(direction)
    up, down = (
        sample([each + step * direction if index == layer else each for index, each in enumerate(weights)], (0, 1))[0]
        for step in (0.2, -0.2)
    )
    gradient = (up - down) / 0.4
    update = sample(weights, (0, 1))[1][layer].reshape(len(up), -1) @ direction.ravel()
    assert gradient.mean() > 10 * (update - gradient).std() / np.sqrt(len(update))  # or agreement would mean little
    assert_mean(update - gradient, 0)


def test_a_reward_that_ignores_activity_moves_no_synapse_on_average(network):
    weights, sample = network
    for change in sample(weights, (1, 1))[1]:
        assert change.std() > 0.05
        assert_mean(change, 0, 1e-12)


@pytest.mark.parametrize("feedback", [0.0, 1.0])
def test_a_populations_mean_update_is_the_gradient_of_its_score(feedback):
    fresh, sample = one_trial("population-feedback(neurons=5, inputs=1)", {"feedback": feedback})
    pattern, log_odds = fresh["patterns"].item(), 0.4
    margins = (2 * np.arange(6) - 5) / np.sqrt(5)
    rising = np.append(0, np.cumsum(2 * np.where(margins < 0, 1, np.exp(-(margins**2)))[:-1]))
    score = rising if feedback else np.sign(margins)
    up, down = (binom.pmf(np.arange(6), 5, expit(log_odds + step)) @ score for step in (1e-5, -1e-5))
    change = sample(np.full((1, 5), log_odds / pattern), (0, 1))[1]
    assert_mean(change.sum(axis=(1, 2)) / pattern, (up - down) / 2e-5)


@pytest.mark.parametrize(("feedback", "log_odds", "drift"), [(0.0, 1.0, 0), (1.0, 0.0, 0), (1.0, 1.0, -1)])
def test_failure_whatever_the_vote_can_only_erode_a_populations_margin(feedback, log_odds, drift):
    fresh, sample = one_trial("population-feedback(neurons=5, inputs=1)", {"feedback": feedback})
    pattern = fresh["patterns"].item()
    change = sample(np.full((1, 5), log_odds / pattern), (0, 0))[1].sum(axis=(1, 2)) / pattern
    if drift:
        assert change.mean() < -0.5
    else:
        assert_mean(change, 0)


@pytest.mark.parametrize(("reward_share", "activity_share"), [(1, 0), (0, 1), (1, 1)])
def test_each_covariance_rule_steps_by_the_covariance(reward_share, activity_share):
    weights = np.array([[10.0, 11.0]])
    distance = 1 / (0.1 * np.hypot(10, 11))
    settings = {"reward_subtraction": reward_share, "activity_subtraction": activity_share}
    chose, change = one_trial("covariance", settings | {"initial_baseline": norm.cdf(distance)})[1](weights, (0, 1))
    assert_mean(chose, norm.cdf(distance))
    assert_mean(change, 0.1 * norm.pdf(distance) * weights * [-1, 1] / np.hypot(10, 11))
    assert_mean(one_trial("covariance", settings | {"initial_baseline": 1.0})[1](weights, (1, 1))[1], 0)


def test_a_mistuned_circuit_follows_its_equation():
    settings = {"reward_subtraction": 0.5, "activity_subtraction": 0.8, "decay": 0.1, "stiffness": 2, "plasticity": 0.2}
    table = pb.simulate("covariance+bias", "bandit", settings | {"bias": 0.05}, trials=30, inner=True)
    weights, mean = np.ones(2), 0.0
    for row in table.itertuples():
        activity = np.array([row.activity_a, row.activity_b])
        assert [row.weight_a, row.weight_b] == pytest.approx(weights)
        assert row.choice == "ab"[np.argmax(weights * activity * np.exp([0, 0.05]))]
        weights = weights + 0.2 * ((row.reward - 0.5 * mean) * (activity - 0.8) - 0.1 * weights**2)
        mean += 0.01 * (row.reward - mean)


@pytest.mark.parametrize(
    ("name", "task", "message"),
    [
        ("covariance", "runway", "several"),
        ("population-feedback(neurons=4)", "bandit", "odd number"),
        ("population-feedback", "stream", "two options"),
        ("irregular-spiking(hidden=0)", "bandit", "between 1 and 1000"),
    ],
)
def test_circuits_refuse_what_they_cannot_do(name, task, message):
    with pytest.raises(PuzzleboxError, match=message):
        pb.simulate(name, task)

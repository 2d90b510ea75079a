from itertools import combinations

import numpy as np
import pandas as pd
import pytest


def _morris(seed, subjects=8, trials=600, learning_rate=0.1, inverse_temperature=3.0, greedy=False):
    """Four cues in pairs, by a plain loop that shares nothing with the library. Has each learner's true onset value."""
    generator, pays = np.random.default_rng(seed), np.array([0.25, 0.5, 0.75, 1.0])
    pairs, cues = np.array(list(combinations(range(4), 2))), np.array(list("abcd"), object)
    values, everyone, rows = np.zeros((subjects, 4)), np.arange(subjects), []
    for trial in range(trials):
        pair = pairs[generator.integers(6, size=subjects)]
        first, second = np.take_along_axis(values, pair, axis=1).T
        chance = 1 / (1 + np.exp(inverse_temperature * (first - second)))
        choice = pair[everyone, (greedy | (generator.random(subjects) < chance)).astype(int)]
        reward, chosen = 1.0 * (generator.random(subjects) < pays[choice]), values[everyone, choice]
        read_outs = chosen, np.maximum(first, second), first + chance * (second - first)
        offer = cues[pair[:, 0]] + "|" + cues[pair[:, 1]]
        rows.append((everyone + 1, np.full(subjects, trial + 1), offer, cues[choice], reward, *read_outs))
        values[everyone, choice] += learning_rate * (reward - chosen)
    names = ("subject", "trial", "available", "choice", "reward", "sarsa", "q-learning", "actor-critic")
    columns = zip(names, zip(*rows, strict=True), strict=True)
    return pd.DataFrame({name: np.array(column).T.ravel() for name, column in columns})


@pytest.fixture(scope="session")
def morris():
    return _morris


@pytest.fixture(scope="session")
def _experiment():
    return _morris(0, learning_rate=0.2)


@pytest.fixture
def table(_experiment):
    return _experiment.copy()


@pytest.fixture
def noisy():
    """Adds noise of `size` times the signal's own standard deviation."""
    generator = np.random.default_rng(1)
    return lambda values, size=1.0: values + size * np.std(values) * generator.normal(size=np.shape(values))

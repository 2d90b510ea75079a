"""About 10 million steps of softmax Q-learning in 1,000 learners, beside a Numba loop and a loop over Gymnasium.

Both peers record state, choice and reward. The Gymnasium loop is timed on 20,000 steps and scaled up.
"""

import gymnasium
import numba
import numpy as np
from common import fastest, row

import puzzlebox as pb

LEARNERS, RATE, BETA = 1000, 0.3, 4.0


@numba.njit
def numba_loop(successor, payoff, chance, first, steps):
    """A world in which each option leads to one state, -1 for the end, and pays with some probability."""
    states, choices = np.empty((LEARNERS, steps), np.int32), np.empty((LEARNERS, steps), np.int8)
    rewards, weights = np.empty((LEARNERS, steps)), np.empty(successor.shape[1])
    for learner in range(LEARNERS):
        values, state = np.zeros(successor.shape), first
        for step in range(steps):
            top, total = values[state].max(), 0.0
            for option in range(len(weights)):
                total += np.exp(BETA * (values[state, option] - top))
                weights[option] = total
            luck, choice = np.random.random() * total, 0
            while weights[choice] < luck:
                choice += 1
            sure = chance[state, choice] == 1
            reward = payoff[state, choice] * (sure or np.random.random() < chance[state, choice])
            after = successor[state, choice]
            values[state, choice] += RATE * (
                reward + (values[after].max() if after >= 0 else 0) - values[state, choice]
            )
            states[learner, step], choices[learner, step], rewards[learner, step] = state, choice, reward
            state = after if after >= 0 else first
    return states, choices, rewards


class PlainBandit(gymnasium.Env):
    """As lean as an environment can be."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(self.np_random.random() < (0.75, 0.25)[action]), True, False, {}


def gymnasium_loop(task, steps):
    world = PlainBandit() if task == "bandit" else gymnasium.make("CliffWalking-v1")
    generator, rows = np.random.default_rng(0), []
    values, (state, _) = np.zeros((world.observation_space.n, world.action_space.n)), world.reset(seed=0)
    for _ in range(steps):
        choice = int(np.argmax(BETA * values[state] + generator.gumbel(size=values.shape[1])))
        after, reward, ended, _, _ = world.step(choice)
        values[state, choice] += RATE * (reward + (not ended) * values[after].max() - values[state, choice])
        rows.append((state, choice, reward))
        state = world.reset()[0] if ended else after
    return rows


def cliff_arrays():
    world = pb.task("cliff").dynamics
    rows, successors, _, rewards = world.outcomes()
    order, shape = np.argsort(rows), (len(world.options), len(world.states))
    successor, payoff = (np.ascontiguousarray(column[order].reshape(shape).T) for column in (successors, rewards))
    return successor, payoff, np.ones(successor.shape), int(world.start.argmax())


def main():
    bandit = (np.full((1, 2), -1), np.ones((1, 2)), np.array([[0.75, 0.25]]), 0)
    parameters = {"learning_rate": RATE, "inverse_temperature": BETA}
    row("seconds for about 10 million steps", "puzzlebox", "Numba", "Gymnasium", "to Numba", "speed-up")
    for task, trials, arrays in (("bandit", 10_000, bandit), ("cliff", 400, cliff_arrays())):
        ours, steps = fastest(
            lambda task=task, n=trials: len(pb.simulate("q-learning", task, parameters, subjects=LEARNERS, trials=n))
        )
        by_hand = fastest(lambda arrays=arrays, steps=steps: numba_loop(*arrays, steps // LEARNERS))[0]
        in_python = fastest(lambda task=task: gymnasium_loop(task, 20_000), 1)[0] * steps / 20_000
        times = (f"{seconds:.2f}" for seconds in (ours, by_hand, in_python))
        row(f"{task}, {steps:,} steps", *times, f"{ours / by_hand:.2f}x", f"{in_python / ours:.0f}x")


if __name__ == "__main__":
    main()

"""Policy iteration beside pymdptoolbox's, on random worlds of 1,000 states. Both start from the same arrays."""

import time
import warnings

import mdptoolbox.mdp
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from puzzlebox import planning
from puzzlebox.tasks import MDP

STATES, OPTIONS, DISCOUNT, REPEATS = 1000, 4, 0.95, 5


def random_world(successors, rng):
    """Each choice can lead to so many states, picked at random."""
    ranks = rng.random((OPTIONS, STATES, STATES)).argsort(axis=2)
    moves = rng.random(ranks.shape) * (ranks < successors)
    return moves / moves.sum(axis=2, keepdims=True), rng.normal(size=(STATES, OPTIONS))


def ours(moves, rewards):
    return planning.policy_iteration(MDP.from_arrays(moves, rewards), DISCOUNT).values


def theirs(moves, rewards):
    with warnings.catch_warnings(action="ignore"):  # it warns of its own handling of sparse matrices
        solver = mdptoolbox.mdp.PolicyIteration(moves, rewards, DISCOUNT)
        solver.run()
    return np.array(solver.V)


def timed(solve, *world):
    """The values, and the shortest of some runs in milliseconds."""
    seconds = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        values = solve(*world)
        seconds.append(time.perf_counter() - began)
    return values, 1000 * min(seconds)


def main():
    rng, rows = np.random.default_rng(0), []
    for successors in (STATES, 5, 1):
        moves, rewards = random_world(successors, rng)
        # Each is timed with whichever form of the transitions suits it better.
        forms = [moves] if successors == STATES else [moves, [csr_matrix(matrix) for matrix in moves]]
        (our_values, our_time), (their_values, their_time) = (
            min((timed(solve, form, rewards) for form in forms), key=lambda result: result[1])
            for solve in (ours, theirs)
        )
        rows.append(
            {
                "successors": successors,
                "puzzlebox (ms)": our_time,
                "pymdptoolbox (ms)": their_time,
                "speed-up": their_time / our_time,
                "largest difference": np.abs(our_values - their_values).max(),
            }
        )
    print(
        f"Policy iteration: {STATES:,} states, {OPTIONS} options, discount {DISCOUNT}, checking of the input included"
    )
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3g}".format))


if __name__ == "__main__":
    main()

"""The critic learns without any choice to make, but the actor cannot learn a delayed reward without the critic.

A choice that leads to reward only later is taught by the critic's value of the state that it leads to. With a critic
that cannot learn, that choice stays at chance, while one that is paid at once is still learned.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, near
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import final_memory, simulate
from puzzlebox.tasks.conditioning import Conditioning
from puzzlebox.tasks.worlds import Tree

SOURCE = "Our formulation, with the actor-critic of Sakai & Fukai (2008)"

PAVLOVIAN, DISCOUNT, SUBJECTS, TRIALS = Conditioning(delay=4, probability=0.8, after=0), 0.9, 32, 300
LEARNING_RATES = np.repeat([0.1, 0.0], SUBJECTS)  # the second group's critic cannot learn


def run(seed: int, figure: Figure) -> list[Check]:
    """Let an actor-critic watch a cue, and then run a maze of two forks in which only left, left pays."""
    given = {"learning_rate": 0.1, "discount": DISCOUNT}
    watched = final_memory("actor-critic", PAVLOVIAN, given, subjects=SUBJECTS, trials=TRIALS, seed=seed)
    values, worth = watched["state_values"], PAVLOVIAN.probability * DISCOUNT ** np.arange(PAVLOVIAN.delay)[::-1]
    maze, rates = Tree((1.0, 0.0, 0.0, 0.0)), {"learning_rate": LEARNING_RATES, "actor_rate": 0.5}
    table = simulate("actor-critic", maze, rates, subjects=2 * SUBJECTS, trials=TRIALS, seed=seed)
    left = (table["choice"] == "left").to_numpy().reshape(2, SUBJECTS, TRIALS, 2)
    first, second = left[:, :, -100:, 0], left[:, :, -100:, 1]

    figure.set_size_inches(7.2, 3.0)
    critic, actor = figure.subplots(1, 2)
    critic.plot(worth, color=GREY, label="discounted reward to come")
    critic.plot(values.mean(axis=0), "o", label="learned")
    critic.set(title="no choices", xlabel="steps since the cue", ylabel="value (rewards)", xticks=range(len(worth)))
    for curve, label in zip(left[..., 0].mean(axis=1), ("with a critic", "without"), strict=True):
        actor.plot(np.arange(5, TRIALS, 10), curve.reshape(-1, 10).mean(axis=1), label=label)
    actor.set(title="two forks", xlabel="trial", ylabel="share correct at the first fork")
    critic.legend()
    actor.legend()
    return [
        near("value of the cue, learned without choices", values[:, 0], worth[0]),
        above("share correct at the first fork, with a critic", first[0].mean(axis=1), 0.9),
        near("share correct at the first fork, without", first[1].mean(axis=1), 0.5),
        above("share correct at the paid fork, without", second[1].mean(axis=1, where=first[1]), 0.9),
    ]

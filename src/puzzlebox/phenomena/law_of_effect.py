"""The law of effect: escape time from the puzzle box falls with practice.

Acts that are followed by food are stamped in, whether as values or as propensities. A cat that learns nothing tries
eight acts at random until it has pulled the loop and then pushed the door, which takes 2 x 8 acts on average.
"""

from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, below, near
from puzzlebox.phenomena._episodes import by_episode, in_blocks
from puzzlebox.simulation.simulating import simulate

SOURCE = "Thorndike (1898)"

CHANCE, TRIALS, CATS = 16.0, 60, 256


def run(seed: int, figure: Figure) -> list[Check]:
    """Put cats of both families in the box again and again, beside cats that do not learn."""
    cats = {
        "policy gradient": ("reinforce", {"actor_rate": 0.3}),
        "value learning": ("q-learning", {"learning_rate": 0.05, "inverse_temperature": 6.0}),
        "no learning": ("q-learning", {"learning_rate": 0.0}),
    }
    axes, times = figure.subplots(), {}
    for label, (model, parameters) in cats.items():
        table = simulate(model, "puzzle-box", parameters, subjects=CATS, trials=TRIALS, seed=seed)
        times[label] = by_episode(table, table["step"] > 0)
        axes.plot(*in_blocks(times[label], 1), label=label)
    axes.set(xlabel="trial", ylabel="escape time (acts)", ylim=(0, None))
    axes.legend()
    late = {label: time[:, -10:].mean(axis=1) for label, time in times.items()}
    return [
        near("policy gradient: acts to escape on the first trial", times["policy gradient"][:, 0], CHANCE),
        below("policy gradient: acts to escape after practice", late["policy gradient"], CHANCE / 2),
        below("value learning: acts to escape after practice", late["value learning"], CHANCE / 2),
        near("no learning: acts to escape after practice", late["no learning"], CHANCE),
    ]

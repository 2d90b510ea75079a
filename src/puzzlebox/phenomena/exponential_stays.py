"""Stays are exponential, although regular alternation would pay more.

Noise drives the attractor network's switches, so its hazard of leaving is flat. Bait builds up on the other side,
however, so a subject that kept the same mean stays by the clock would earn more, and the best policy of all is regular.
"""

from math import inf

import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib.figure import Figure

from puzzlebox.core import Parameter
from puzzlebox.core.stays import Stay, StayModel
from puzzlebox.phenomena._checks import Check, above, near
from puzzlebox.phenomena._stays import simulated_events
from puzzlebox.planning.schedules import alternation_income, best_alternation, exponential_incomes
from puzzlebox.report.style import GREY

SOURCE = "Neiman & Loewenstein (2013); Houston & McNamara (1981)"

BAITING, TRAVEL, DURATION, SUBJECTS = (0.2, 0.1), 0.5, 3000.0, 32
SCHEDULE = {"intervals": (1 / BAITING[0], 1 / BAITING[1]), "travel_time": TRAVEL, "duration": DURATION}


class Clockwork(StayModel):
    """Every stay at an option has the same length."""

    has_likelihood = False
    length = Parameter("of a stay, in seconds", 0.0, inf, labels=lambda model: model.layout.options)

    def time_to_leave(self, stay: Stay, integrated: Array) -> Array:
        return jnp.maximum(stay.location @ self.length - stay.elapsed, 0.0)


def run(seed: int, figure: Figure) -> list[Check]:
    """Compare the network's stays with an exponential, and their income with that of regular ones."""
    circuit = {"plasticity": 0.0, "initial_input": 0.03}
    stays = simulated_events("attractor-network", "concurrent-vi", SCHEDULE | circuit, 4, seed).stays
    complete = stays[~stays["censored"]]
    means = complete.groupby("option")["duration"].mean().to_numpy()
    scaled = (complete["duration"] / means[complete["location"]]).to_numpy()

    def regular_incomes(lengths: tuple[float, ...]) -> np.ndarray:
        given = SCHEDULE | {"length_a": lengths[0], "length_b": lengths[1]}
        own = simulated_events(Clockwork, "concurrent-vi", given, SUBJECTS, seed).stays
        return own.groupby("subject")["reward"].sum().to_numpy() / DURATION

    best = best_alternation(BAITING, TRAVEL)
    regular, optimal = regular_incomes(tuple(means)), regular_incomes(best.stays)
    exponential = exponential_incomes(BAITING, 1 / means, TRAVEL).sum()
    earned = stays.groupby(["subject", stays["time"] // 300])["reward"].sum() / 300

    figure.set_size_inches(7.2, 3.0)
    left, right = figure.subplots(1, 2)
    left.semilogy(np.sort(scaled), 1 - np.arange(len(scaled)) / len(scaled), label="network")
    left.plot([0, 1, 1], [1, 1, 1e-3], label="regular")
    left.plot([0, 7], np.exp([0, -7]), "--", color=GREY, label="exponential")
    left.set(xlabel="stay / mean stay", ylabel="share of stays that last longer", xlim=(0, 7), ylim=(1e-3, 1.2))
    left.legend()
    right.bar(["network", "regular,\nsame means", "best\nregular"], [60 * x.mean() for x in (earned, regular, optimal)])
    right.set(ylabel="rewards per minute")
    # Crossing the ridge takes the network a moment, so it has slightly too few of the shortest stays.
    return [
        near("variance of stays over their squared mean", (scaled - 1) ** 2, 1.0, 0.05),
        near("share of stays over twice the mean", scaled > 2, np.exp(-2)),
        near("the network's income per second, as of exponential stays", earned, exponential),
        near("income of regular stays with the same means", regular, alternation_income(BAITING, means, TRAVEL)),
        above("income of those regular stays, against exponential ones", regular, exponential),
        near("income of the best regular stays", optimal, best.income),
    ]

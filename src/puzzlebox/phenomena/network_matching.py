"""A noisy network with covariance plasticity matches, and adapts within minutes to an unsignalled change.

Its share of time on an option settles at that option's share of its rewards. Without plasticity it stays indifferent.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, below, near
from puzzlebox.phenomena._stays import shares, simulated_events
from puzzlebox.report.style import GREY

SOURCE = "Neiman & Loewenstein (2013); Gallistel, Mark, King & Latham (2001)"

BLOCK, BLOCKS, MINUTE = 600, 12, 60
PLASTICITY = (0.01, 0.01, 0.01, 0.0)  # the last subject is the control


def run(seed: int, figure: Figure) -> list[Check]:
    """Swap a rich and a lean variable-interval schedule every ten minutes."""
    given = {
        "plasticity": PLASTICITY,
        "duration": BLOCK * BLOCKS,
        "changes": tuple(range(BLOCK, BLOCK * BLOCKS, BLOCK)),
    }
    segments = simulated_events("attractor-network", "concurrent-vi", given, len(PLASTICITY), seed).segments
    block, into = np.divmod(segments["time"], BLOCK)
    option = np.where(segments["location"] == block % 2, "rich", "lean")
    segments = segments.assign(block=block, minute=into // MINUTE, option=option)[block > 0]
    is_control = segments["subject"] == len(PLASTICITY)
    plastic, fixed = segments[~is_control], segments[is_control]

    def rich_share(amount: str, first: int, last: int, control: bool = False) -> np.ndarray:
        rows = fixed if control else plastic
        return shares(rows[rows["minute"].between(first, last)], amount, ["subject", "block"])["rich"].to_numpy()

    axes = figure.subplots()
    curves = {"time": (plastic, "duration"), "rewards": (plastic, "reward"), "time, no plasticity": (fixed, "duration")}
    for label, (rows, amount) in curves.items():
        curve = shares(rows, amount, ["minute"])["rich"]
        axes.plot(curve.index + 0.5, curve, "o-", label=label)
    axes.axhline(0.5, color=GREY, linestyle=":")
    axes.set(xlabel="minutes since the change", ylabel="share on the option that is now rich", ylim=(0.2, 0.9))
    axes.legend()
    # A finite plasticity keeps the preference jittering, which costs a little undermatching.
    return [
        near("time share less reward share", rich_share("duration", 5, 9) - rich_share("reward", 5, 9), 0.0, 0.02),
        below("time share on the newly rich option in the first minute", rich_share("duration", 0, 0), 0.55),
        above("the same in minutes 3 to 5", rich_share("duration", 2, 4), 0.55),
        near("time share on the rich option without plasticity", rich_share("duration", 0, 9, control=True), 0.5),
    ]

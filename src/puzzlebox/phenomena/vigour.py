"""A richer environment speeds every response, even one that never pays.

Time spent on anything delays all the rewards to come, so the average reward is the price of time. A subject whose
average reward cannot move does not speed up.
"""

import numpy as np
from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, near
from puzzlebox.report.style import GREY
from puzzlebox.simulation.simulating import simulate

SOURCE = "Niv, Daw, Joel & Dayan (2007)"

RATIOS, DURATION, SUBJECTS = np.array([4.0, 2.5, 1.5]), 3000, 12
UTILITY, UNIT_COST, HASTE_COST = 10.0, 0.1, 0.5
TIME_CONSTANTS = np.repeat([300.0, 1e12], SUBJECTS)  # the second group is the control


def run(seed: int, figure: Figure) -> list[Check]:
    """Alternate at random between a lever on a variable ratio and one that never pays."""
    given = {"utility": UTILITY, "unit_cost": UNIT_COST, "haste_cost": HASTE_COST, "time_constant": TIME_CONSTANTS}
    latencies = np.empty((len(RATIOS), len(TIME_CONSTANTS), 2))
    for index, ratio in enumerate(RATIOS):
        schedule = {"ratios": (ratio, np.inf), "duration": DURATION}
        table = simulate("vigour", "concurrent-vr", given | schedule, subjects=len(TIME_CONSTANTS), seed=seed + index)
        responses = table[(table["event"] == "response") & (table["time"] > DURATION / 2)]
        gaps = responses.groupby("subject")["time"].diff()
        latencies[index] = gaps.groupby([responses["subject"], responses["option"]]).mean().unstack()
    learning, control = latencies[:, :SUBJECTS], latencies[:, SUBJECTS:]
    # Half of the responses can pay. With a net gain K from each, the rate K / t - haste_cost / t^2 peaks here.
    best = 2 * HASTE_COST / (UTILITY / (2 * RATIOS) - UNIT_COST)

    axes = figure.subplots()
    axes.plot(1 / RATIOS, best, color=GREY, label="optimum")
    axes.plot(1 / RATIOS, learning[..., 0].mean(axis=1), "o", label="paying lever")
    axes.plot(1 / RATIOS, learning[..., 1].mean(axis=1), "x", label="lever that never pays")
    axes.plot(1 / RATIOS, control[..., 1].mean(axis=1), "s:", label="the same, average reward held fixed")
    axes.set(xlabel="chance that the paying lever pays", ylabel="latency (s)", ylim=(0, None))
    axes.legend()
    # Latencies lie on a grid 2% apart, and a noisy average reward lengthens them a little.
    return [
        *(
            near(f"latency on the lever that never pays, beside ratio {ratio:g}", own[:, 1], optimum, 0.04 * optimum)
            for ratio, own, optimum in zip(RATIOS, learning, best, strict=True)
        ),
        above("seconds gained on the paying lever, lean to rich", learning[0, :, 0] - learning[-1, :, 0], 0.0),
        near("seconds gained with the average reward held fixed", control[0, :, 1] - control[-1, :, 1], 0.0, 0.001),
    ]

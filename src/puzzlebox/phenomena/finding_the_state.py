"""Given several guesses at what the state is, a learner finds the one that makes the task solvable while it learns.

In the aliased task the last choice tells the two hidden states apart, which allows a reward of 1 a step. No policy that
ignores the past earns more than 0, and the learner that has only that guess does not.
"""

from matplotlib.figure import Figure

from puzzlebox.phenomena._checks import Check, above, below
from puzzlebox.phenomena._cohorts import cohorts, course

SOURCE = "Maillard, Munos & Ryabko (2011); Singh, Jaakkola & Jordan (1994)"

STEPS, SUBJECTS = 1000, 32


def run(seed: int, figure: Figure) -> list[Check]:
    """Offer three guesses, or only the one without memory."""
    axes, late = figure.subplots(), []
    for maps, label in (("nothing reward choice", "three guesses"), ("nothing", "no memory")):
        table = cohorts(f"state-selection(maps={maps})", "aliased", {}, SUBJECTS, STEPS, seed, ["map"])
        reward, in_charge = (table[name].to_numpy().reshape(SUBJECTS, STEPS) for name in ("reward", "map"))
        axes.plot(*course(reward, 50), label=label)
        late.append((reward[:, STEPS // 2 :].mean(axis=1), (in_charge[:, STEPS // 2 :] == 3).mean(axis=1)))
    axes.set(xlabel="step", ylabel="reward per step")
    axes.legend()
    return [
        above("share of later steps with the last choice as the state", late[0][1], 0.9),
        above("reward per step, three guesses", late[0][0], 0.85),
        below("reward per step, no memory", late[1][0], 0.0),
    ]

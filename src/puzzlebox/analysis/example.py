"""The built-in example: simulated, so that its report can be held against the truth."""

from dataclasses import replace

import numpy as np

from puzzlebox.data import Events, Trials, read
from puzzlebox.simulation.simulating import simulate

MODEL, TASK = "q-learning+forgetting", "reversal"
SUBJECTS, SESSIONS, TRIALS = 20, 3, 160
TYPICAL = {"learning_rate": 0.35, "inverse_temperature": 4.0, "forgetting_rate": 0.25}

LABEL = (
    f"These data are simulated, and come from no animal or person. They were made by {MODEL} in a {TASK} task, with "
    f"subjects scattered around {', '.join(f'{name} = {value:g}' for name, value in TYPICAL.items())}."
)


def example() -> Trials | Events:
    """The same simulated experiment each time."""
    generator = np.random.default_rng(1)
    values = {name: value * generator.uniform(0.45, 1.55, SUBJECTS) for name, value in TYPICAL.items()}
    data = read(simulate(MODEL, TASK, values, subjects=SUBJECTS, sessions=SESSIONS, trials=TRIALS, seed=1))
    return replace(data, notes=(*data.notes, LABEL))

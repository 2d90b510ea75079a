"""Data and clocks that the benchmarks share."""

import os
import subprocess
import sys
import time

import numpy as np
from scipy.special import expit

import puzzlebox as pb

SIX_PARTS = "q-learning+asymmetry+forgetting+bias+perseveration+choice-kernel+lapse"


def study(subjects, trials, task="reversal", seed=1, model="q-learning"):
    """Simulated subjects who differ as real ones do, with only the columns that a lab would record."""
    generator = np.random.default_rng(seed)
    parameters = {
        "learning_rate": expit(generator.normal(-1, 0.8, subjects)),
        "inverse_temperature": np.exp(generator.normal(1.2, 0.5, subjects)),
    }
    table = pb.simulate(model, task, parameters, subjects=subjects, trials=trials, seed=seed)
    return table[[name for name in ("subject", "trial", "step", "state", "choice", "reward") if name in table]]


def two_step_study(subjects, trials, seed=3):
    """Hybrid learners who differ in every parameter, with a row for each trial, as labs keep them."""
    normal = np.random.default_rng(seed).normal
    parameters = {
        "learning_rate": expit(normal(-0.3, 0.8, subjects)),
        "inverse_temperature": np.exp(normal(1.4, 0.4, subjects)),
        "model_based_weight": expit(normal(0, 1, subjects)),
        "trace_decay": expit(normal(0.3, 0.8, subjects)),
        "stickiness": normal(0.5, 0.5, subjects),
    }
    table = pb.simulate("hybrid", "two-step", parameters, subjects=subjects, trials=trials, seed=seed)
    first, second = (table[table["step"] == step].reset_index(drop=True) for step in (1, 2))
    codes = {"choice1": first["choice"].cat.codes + 1, "state2": second["state"].cat.codes}
    return first[["subject", "trial"]].assign(**codes, choice2=second["choice"].cat.codes + 1, reward=second["reward"])


def coded(table):
    """With choices as 0 and 1, as the peers want them."""
    return table.assign(choice=table["choice"].cat.codes.astype(int))


def fastest(function, repeats=5, clock=time.perf_counter):
    """The best time of some calls after one that compiles, and the result."""
    result, times = function(), []
    for _ in range(repeats):
        start = clock()
        result = function()
        times.append(clock() - start)
    return min(times), result


def run_measured(*command, **environment):
    """Run a program: its wall seconds, CPU seconds and peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def row(label, *cells):
    """Print one line of a table."""
    print(f"{label:<52}" + "".join(f"{cell:>14}" for cell in cells), flush=True)

"""Whole commands on inputs of many shapes: seconds with an empty and a filled cache of compiled code, and memory.

With arguments, only the cases whose labels hold one of them are run.
"""

import multiprocessing
import os
import shlex
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from common import row, run_measured, study, two_step_study

import puzzlebox as pb

EIGHT_OPTIONS = "bandit(probabilities=(0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8))"
PIGEON_MAPPING = """
[medpc]
layout = "time.code"
array = "A"
seconds_per_tick = 0.01
events = { 120 = "response left", 130 = "response right", 540 = "reward left", 640 = "reward right", 20 = "end" }
"""


def scheduled(subjects, trials):
    """With the schedule's columns and a recording, so that every command can use it."""
    table = pb.simulate("q-learning", "reversal", subjects=subjects, trials=trials, inner="prediction_error")
    noise = np.random.default_rng(0).normal(size=len(table))
    return table.assign(recording=(table.pop("prediction_error") + noise).round(3))


def unequal():
    table = study(300, 20_000)
    return table[table["trial"] <= 20 * 1000 ** ((table["subject"] / 300) ** 3)]


INPUTS = {
    "20x100": lambda: scheduled(20, 100),
    "500x200": lambda: scheduled(500, 200),
    "5000x200": lambda: scheduled(5000, 200),
    "200x1200": lambda: study(200, 1200),
    "two-step": lambda: two_step_study(40, 200),
    "2x100000": lambda: study(2, 100_000),
    "1000x1000": lambda: study(1000, 1000),
    "10000x1000": lambda: study(10_000, 1000),
    "unequal": unequal,
    "8-options": lambda: study(200, 500, EIGHT_OPTIONS),
    "37-states": lambda: study(100, 20, "cliff"),
    "1000-logs": lambda: pb.simulate("transition-rate", "concurrent-vi", {"duration": 1800}, subjects=100, sessions=10),
}
FIT, TWO = "fit {} --model q-learning", "--model q-learning --model actor-critic"
ON_ANY_TABLE = {
    "fit": FIT,
    "fit em": f"{FIT} --method em",
    "compare": f"compare {{}} {TWO}",
    "describe": "describe {}",
    "convert": "convert {}",
    "recover": "recover {} --model q-learning --repeats 1",
    "check": "check {} --model q-learning",
    "search": "search {} --part forgetting --part lapse",
    "signal": "signal {} --recorded recording --at outcome",
    "analyze": "analyze {}",
}
CASES = [(name, line, size) for name, line in ON_ANY_TABLE.items() for size in ("20x100", "500x200", "5000x200")]
CASES += [("fit", FIT, size) for size in ("2x100000", "unequal", "8-options", "37-states", "1000x1000", "10000x1000")]
CASES += [("fit", "fit {} --model transition-rate", "1000-logs"), ("describe", "describe {}", "1000-logs")]
CASES += [("fit bayes", f"{FIT} --method bayes", size) for size in ("20x100", "200x1200")]
CASES += [("fit bayes", "fit {} --model hybrid --method bayes", "two-step")]
CASES += [
    ("simulate", f"simulate --model q-learning --task reversal --subjects {n} --trials 1000", f"{n}x1000")
    for n in (1000, 10_000)
]
CASES += [("analyze", "analyze", "example"), ("reproduce", "reproduce", "all")]
if real := os.environ.get("PUZZLEBOX_DATA"):
    CASES += [
        ("fit bayes", f"fit {shlex.quote(real)}/people-two-step/trials.csv --model hybrid --method bayes", "people"),
        ("analyze", f"analyze {shlex.quote(real)}/mice-baited/trials.csv", "mice"),
        ("analyze", f"analyze {shlex.quote(real)}/pigeons-concurrent-vi/raw --mapping lab.toml", "pigeons"),
    ]


def write_input(size):
    from puzzlebox.data import write_table

    write_table(INPUTS[size](), f"{size}.csv")


@cache
def file_of(size):
    """Made in another process, because a child's peak memory starts at its parent's."""
    maker = multiprocessing.get_context("spawn").Process(target=write_input, args=(size,))
    maker.start()
    maker.join()
    return f"{size}.csv"


def main(*wanted):
    row("command, input", "first run (s)", "warm (s)", "peak MB")
    home = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("lab.toml").write_text(PIGEON_MAPPING)
        for number, (name, line, size) in enumerate(CASES):
            if not wanted or any(word in f"{name}, {size}" for word in wanted):
                words = shlex.split(line.format(file_of(size)) if "{}" in line else line)
                command = (sys.executable, "-m", "puzzlebox", *words, "-o", f"out{number}", "--overwrite")
                first = run_measured(*command, PUZZLEBOX_CACHE=f"cache{number}")
                # Compiling is a small part of a longer run.
                warm = (
                    run_measured(*command, PUZZLEBOX_CACHE=f"cache{number}")
                    if first[0] < 4 or size == "20x100"
                    else None
                )
                row(f"{name}, {size}", f"{first[0]:.1f}", f"{warm[0]:.1f}" if warm else "", f"{first[2]:.0f}")
        os.chdir(home)


if __name__ == "__main__":
    main(*sys.argv[1:])

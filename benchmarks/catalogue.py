"""Simulate and fit every learner and part of the catalogue, in a small study and a large one. The slowest come first.

Each runs in its own example task, at its typical parameters. A fit includes the intervals. Compilation is left out of
the times, and given in the last column.
"""

import sys
import time

from common import row

import puzzlebox as pb
from puzzlebox.models.catalogue import catalogue, needs

SIZES = ((10, 100), (50, 400))  # subjects, and trials or seconds


def examples():
    """Each learner, and each part on a learner that it suits, with a task."""
    learners = catalogue("learner")
    yield from ((name, learner.example_task) for name, learner in learners.items())
    for name, part in catalogue("part").items():
        hosts = (each for each in ("q-learning", *learners) if all(issubclass(learners[each], n) for n in needs(part)))
        yield f"{next(hosts)}{'+stimulus' * (name == 'confidence')}+{name}", part.example_task


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def seconds_for(name, task, subjects, length):
    """To simulate, and to fit where the model can be."""
    model = pb.model(name)
    size = {"trials": length}
    if issubclass(model, pb.StayModel):
        task, size = pb.task(task, duration=length), {}
    simulating, table = timed(lambda: pb.simulate(model, task, subjects=subjects, seed=1, **size))
    fits = model.has_likelihood and not model.held_out_only
    return len(table), simulating, timed(lambda: pb.fit(model, table))[0] if fits else 0.0


def main(names=()):
    results = []
    for name, task in examples():
        if not names or name in names:
            first = seconds_for(name, task, *SIZES[0])
            small, _, large = (seconds_for(name, task, *size) for size in (*SIZES, SIZES[1]))
            results.append((name, *small[1:], *large, sum(first) - sum(small)))
    row("seconds", "small: simulate", "fit", "large: rows", "simulate", "fit", "compiling")
    for name, *cells in sorted(results, key=lambda result: -result[4] - result[5]):
        row(name, *(f"{cell:,}" if isinstance(cell, int) else f"{cell:.3f}" if cell else "-" for cell in cells))


if __name__ == "__main__":
    main(sys.argv[1:])

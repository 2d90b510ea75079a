"""How often `signal` is fooled, how often it finds what is there, and how long it takes.

`python benchmarks/signals.py SEEDS [CASE ...]` runs a part of the first two.
"""

import sys
import tracemalloc

import numpy as np
import pandas as pd
from common import fastest, row
from confounds import bandit, curved_reward, opposite_neurons, people, slow_sensor
from scipy.signal import lfilter

import puzzlebox as pb

ERRORS = ("prediction-error", "state-error", "positive-errors")
NEURONS = [f"n{number}" for number in range(100)]


def curved(power):
    return lambda rng: pb.signal(curved_reward(rng, power), recorded="response")


def per_trial(**settings):
    return lambda rng: pb.signal(slow_sensor(rng, **settings)[0], recorded="response")


def traced(**settings):
    def analysed(rng):
        table, trace = slow_sensor(rng, **settings)
        return pb.signal(table, recorded="dff", trace=trace, event="outcome_time")

    return analysed


def saturating(rng):
    table, trace = slow_sensor(rng, decay=3.0)
    return pb.signal(table, recorded="dff", trace=trace.assign(dff=np.tanh(trace["dff"] / 2)), event="outcome_time")


def after_the_last(response):
    """`response(reward, whether the choice changed, the last reward)` has no expectation in it."""

    def analysed(rng):
        table = bandit(rng, 500, **people(rng, 6)).drop(columns="true_value")
        last = table.groupby("subject")[["choice", "reward"]].shift()
        size = response(table["reward"], table["choice"] != last["choice"], last["reward"].fillna(0))
        return pb.signal(table.assign(response=size + 0.3 * rng.normal(size=len(table))), recorded="response")

    return analysed


def drifting_neurons(rng):
    """Half respond to reward, with either sign. All drift, and share some of their noise."""
    table = bandit(rng, 600, **people(rng, 1)).drop(columns="true_value")
    noise = rng.normal(size=(600, 100)) + rng.normal(size=(600, 1)) + 0.1 * rng.normal(size=(600, 100)).cumsum(axis=0)
    rates = noise + np.outer(table["reward"], rng.normal(size=100) * (np.arange(100) < 50))
    return pb.signal(table.join(pd.DataFrame(rates, columns=NEURONS)), recorded=NEURONS)


CASES = {
    **{f"reward to the power {power}": curved(power) for power in (0.2, 0.5, 2)},
    **{f"tail of {decay} s, per trial": per_trial(decay=decay) for decay in (0.7, 2, 6)},
    **{f"tail of {decay} s, trace": traced(decay=decay) for decay in (0.7, 2, 6)},
    "saturating sensor, trace": saturating,
    "adaptation to the last reward": after_the_last(lambda reward, switched, last: reward * (1 - 0.4 * last)),
    "a response to switching": after_the_last(lambda reward, switched, last: reward + 0.5 * switched),
    "drifting neurons that follow reward": drifting_neurons,
    **{f"error with a tail of {decay} s, per trial": per_trial(decay=decay, error=0.3) for decay in (2, 6)},
    "error with a tail of 6 s, trace": traced(decay=6, error=0.3),
    "error, and then a larger response to reward, trace": traced(error=0.3, consumption=1.0),
    "opposite neurons": lambda rng: pb.signal(opposite_neurons(rng), recorded=NEURONS),
}


def rates(seeds, names):
    row("", "an error", "value", "reward", "other or none")
    for name in names:
        best = pd.Series([CASES[name](np.random.default_rng(seed)).best for seed in range(seeds)])
        counts = [best.isin(kind).sum() for kind in (ERRORS, ["value"], ["reward"])]
        row(name, *counts, seeds - sum(counts))


def hours(animals, rng):
    """Of photometry at 20 Hz with a reference channel, and trials with a cue, a choice and an outcome."""
    table, traces = bandit(rng, 550, **people(rng, animals)), []
    waits = rng.uniform(*np.transpose([(2.5, 5.5), (0.3, 1.5), (0.5, 2.5)]), (len(table), 3))
    table[["cue_time", "choice_time", "outcome_time"]] = waits.reshape(animals, -1).cumsum(axis=1).reshape(-1, 3)
    for subject, own in table.groupby("subject"):
        impulses, movement = np.zeros(80_000), rng.normal(size=80_000)
        impulses[(20 * own["outcome_time"]).astype(int) + 4] = own["reward"] - own["true_value"]
        dff = lfilter([1], [1, -0.95], impulses) + 0.3 * movement + 0.3 * rng.normal(size=80_000)
        traces.append(pd.DataFrame({"subject": subject, "time": np.arange(80_000) / 20, "dff": dff, "iso": movement}))
    options = {"recorded": "dff", "trace": pd.concat(traces), "event": "outcome_time", "control": "iso"}
    return table.drop(columns="true_value"), options


def neurons(count, rng):
    table, names = bandit(rng, 600, **people(rng, 1)), [f"n{number}" for number in range(count)]
    counts = rng.poisson(8 + np.outer(table.pop("true_value"), rng.uniform(-4, 4, count)))
    return table.join(pd.DataFrame(counts, columns=names)), {"recorded": names}


def times():
    row("", "seconds", "peak MB")
    for make, size in ((hours, 10), (hours, 20), (neurons, 1000), (neurons, 4000)):
        table, options = make(size, np.random.default_rng(0))
        seconds, _ = fastest(lambda table=table, options=options: pb.signal(table, **options), 1)
        tracemalloc.start()
        pb.signal(table, **options)
        row(f"{size:,} {make.__name__}", f"{seconds:.1f}", f"{tracemalloc.get_traced_memory()[1] / 2**20:.0f}")
        tracemalloc.stop()


def main():
    rates(100, CASES)
    times()


if __name__ == "__main__":
    rates(int(sys.argv[1]), sys.argv[2:] or CASES)

"""How often `mechanisms` claims what is absent, and finds what is present, in studies whose truth is known.

`python benchmarks/truthfulness.py SEEDS [STUDY ...]` runs a part. SEEDS is a count, or a range such as 100-140.
"""

import sys
import time
from collections import Counter

import numpy as np
from confounds import STUDIES
from further_confounds import FURTHER

import puzzlebox as pb

ALL = STUDIES | FURTHER


def claims_about(table):
    """The mechanisms that are called present, the parameters that `drug` is said to move, and any alternatives."""
    found = pb.mechanisms(table, effect="drug" if "drug" in table else None)
    rows, either = (
        found.table.query("verdict == 'present'"),
        {" or ".join(sorted(each)) for each in found.alternatives if each[1:]},
    )
    return either | set(rows["mechanism"].where(rows["mechanism"] != "effect", rows["parameter"]))


def main(seeds=range(40), names=ALL):
    print("| Study | Found, of those present | Claimed, of those absent | Anything else said | Seconds |")
    for name in names:
        counts, times = Counter(), []
        for seed in seeds:
            study, start = ALL[name](np.random.default_rng(seed)), time.perf_counter()
            counts.update(claims_about(study.table))
            times.append(time.perf_counter() - start)
        others = sorted(counts.keys() - {*study.present, *study.absent})
        cells = [", ".join(f"{each} {counts[each]}" for each in kind) for kind in (study.present, study.absent, others)]
        print(f"| {name} | {' | '.join(cells)} | {np.median(times):.1f} |", flush=True)


if __name__ == "__main__":
    main(range(*map(int, sys.argv[1].split("-"))), sys.argv[2:] or ALL)

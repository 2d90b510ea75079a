"""Library calls once compiled, on tables in memory, and their growth with ten times the subjects."""

from commands import scheduled
from common import fastest, row

import puzzlebox as pb

CALLS = {
    "read": lambda table: pb.read(table),
    "describe": lambda table: pb.describe(table),
    "fit": lambda table: pb.fit("q-learning", table),
    "fit, em": lambda table: pb.fit("q-learning", table, method="em"),
    "compare": lambda table: pb.compare(["q-learning", "actor-critic"], table),
    "recover": lambda table: pb.recover("q-learning", table, repeats=1),
    "signal": lambda table: pb.signal(table, recorded="recording", at="outcome"),
}


def main():
    row("seconds for subjects x 200 trials", "20", "200", "2,000", "last step")
    tables = [scheduled(subjects, 200) for subjects in (20, 200, 2000)]
    for name, call in CALLS.items():
        times = [fastest(lambda table=table, call=call: call(table), 1)[0] for table in tables]
        row(name, *(f"{seconds:.3f}" for seconds in times), f"{times[2] / times[1]:.1f}x")


if __name__ == "__main__":
    main()

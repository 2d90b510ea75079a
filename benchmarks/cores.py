"""What a second core gives, on library calls that take over a second on one."""

import os

from commands import scheduled
from common import SIX_PARTS, fastest, row, study, two_step_study

import puzzlebox as pb


def main():
    long, short, two_step, planned = study(4000, 1000), study(200, 200), two_step_study(206, 125), scheduled(500, 200)
    jobs = {
        "fit, 4,000 x 1,000": lambda: pb.fit("q-learning", long),
        "fit, six parts, 200 x 200": lambda: pb.fit(SIX_PARTS, short),
        "fit, hybrid, 206 x 125": lambda: pb.fit("hybrid(by_stage=True)", two_step),
        "em, hybrid, 206 x 125": lambda: pb.fit("hybrid", two_step, method="em"),
        "bayes, hybrid, 40 x 125": lambda: pb.fit("hybrid", two_step[:5000], method="bayes", max_draws=400),
        "compare, 200 x 200": lambda: pb.compare([SIX_PARTS, "bayesian-reversal"], short),
        "recover, 500 x 200": lambda: pb.recover(["q-learning+lapse", "actor-critic"], planned, repeats=1),
        "check, 500 x 200": lambda: pb.check(pb.fit("q-learning", planned)),
        "signal, 500 x 200": lambda: pb.signal(planned, recorded="recording", at="outcome"),
        "simulate, 40 million trials": lambda: pb.simulate("q-learning", "reversal", subjects=4000, trials=10_000),
    }
    row("seconds", "one core", "two", "gain")
    for name, job in jobs.items():
        times = []
        for threads in "12":
            os.environ["PUZZLEBOX_THREADS"] = threads
            times.append(fastest(job, 1)[0])
        row(name, *(f"{each:.2f}" for each in times), f"{times[0] / times[1]:.2f}x")
    del os.environ["PUZZLEBOX_THREADS"]


if __name__ == "__main__":
    main()

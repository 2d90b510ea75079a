"""Reading files: CPU seconds for a large table, and growth with ten times the rows for each rig's log."""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import fastest, row, run_measured

import puzzlebox as pb

POKES = {"trials": {"choice": ["left", "right"], "reward": "water"}}


def table(subjects, trials, clock=False, options=("left", "right")):
    generator, rows = np.random.default_rng(0), subjects * trials
    columns = {
        "subject": np.repeat(np.arange(subjects), trials),
        "trial": np.tile(np.arange(trials), subjects),
        "choice": generator.choice(options, rows),
        "reward": generator.integers(0, 2, rows),
    }
    if clock:
        columns |= {"onset": (columns["trial"] * 4 + generator.random(rows)).round(3)}
        columns |= {"response_time": generator.random(rows).round(3)}
    return pd.DataFrame(columns)


def events(trials):
    """Whole seconds and names."""
    for trial, choice, reward in table(1, trials)[["trial", "choice", "reward"]].itertuples(index=False):
        yield 2 * trial, choice
        yield from [(2 * trial + 1, "water")] * reward


def pycontrol(trials):
    lines = (
        f"{t}.000\tevent\t\t{name}\n{t}.000\tvariable\tprint\t{json.dumps({'n': t})}" for t, name in events(trials)
    )
    return "time\ttype\tsubtype\tcontent\n" + "\n".join(lines), POKES


def presentation(trials):
    lines = (f"m1\t1\t{name}\t\t{t * 10_000}" for t, name in events(trials))
    return "Subject\tTrial\tEvent Type\tCode\tTime\n" + "\n".join(lines), POKES


def fed3(trials):
    times, names = zip(*events(trials), strict=True)
    clock = pd.to_datetime(times, unit="s", origin="2024-03-14").strftime("%m/%d/%Y %H:%M:%S")
    log = pd.DataFrame({"MM:DD:YYYY hh:mm:ss": clock, "Event": names})
    return log.assign(Left_Poke_Count=0, Right_Poke_Count=0, Pellet_Count=0).to_csv(index=False), POKES


def eprime(trials):
    frame = "Level: 2\n*** LogFrame Start ***\nChoice: {0.choice}\nReward: {0.reward}\n*** LogFrame End ***\n"
    frames = map(frame.format, table(1, trials).itertuples())
    return "*** Header Start ***\nSubject: 1\n*** Header End ***\n" + "".join(frames), {}


def medpc(trials):
    rows = "".join(
        f"{n}: {100 + each.reward}.{1 + (each.choice == 'left')}\n"
        for n, each in enumerate(table(1, trials).itertuples())
    )
    mapping = {"medpc": {"layout": "trials", "columns": ["N"]}, "column": {"choice": "N_code", "reward": "N_time"}}
    return "Start Date: 03/14/24\nBox: 1\nStart Time: 10:00:00\nN:\n" + rows, mapping


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.txt")
        row("a program that reads 10 million rows", "CPU s", "MB")
        for label, more in {
            "four columns": {},
            "with a clock and response times": {"clock": True},
            "four options": {"options": list("ABCD")},
        }.items():
            table(10_000, 1000, **more).to_csv(path, index=False)
            runs = [
                run_measured(sys.executable, "-c", f"import puzzlebox as pb; pb.read({str(path)!r})") for _ in range(3)
            ]
            row(label, f"{min(run[1] for run in runs):.1f}", f"{runs[0][2]:,.0f}")
        row("CPU seconds for trials in a log", "20,000", "200,000", "growth")
        for rig in (pycontrol, presentation, fed3, eprime, medpc):
            times = []
            for trials in (20_000, 200_000):
                text, mapping = rig(trials)
                path.write_text(text + "\n")
                times.append(fastest(lambda mapping=mapping: pb.read(path, mapping=mapping), 1, time.process_time)[0])
            row(rig.__name__, *(f"{seconds:.2f}" for seconds in times), f"{times[1] / times[0]:.1f}x")


if __name__ == "__main__":
    main()

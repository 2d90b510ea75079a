"""The seven-parameter hybrid on real people, beside an expert's script; and other models of many parameters."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from common import SIX_PARTS, fastest, row, study, two_step_study
from expert_two_step import expert_two_step

import puzzlebox as pb

MODEL = "hybrid(by_stage=True)"


def main():
    tables = {"60 simulated x 200": two_step_study(60, 200)}
    if folder := os.environ.get("PUZZLEBOX_DATA"):
        people = pd.read_csv(Path(folder, "people-two-step/trials.csv"))
        tables = {"60 people x 125": people[people["subject"] <= 60], "all 206 people": people} | tables
    for label, table in tables.items():
        results = {
            "puzzlebox, intervals=False": lambda table=table: pb.fit(MODEL, table, intervals=False),
            "puzzlebox": lambda table=table: pb.fit(MODEL, table),
        }
        results = {name: fastest(call, 3) for name, call in results.items()}
        results = {name: (seconds, fit.parameters["log_likelihood"]) for name, (seconds, fit) in results.items()}
        for starts in (10, 30):
            seconds, found = fastest(lambda table=table, starts=starts: expert_two_step(table, starts), 1)
            results[f"expert script, {starts} starts"] = seconds, list(found.values())
        best = np.max([found for _, found in results.values()], axis=0)
        row(f"{MODEL}, {label}", "seconds", "short by 0.01", "largest gap")
        for name, (seconds, found) in results.items():
            row(f"  {name}", f"{seconds:.2f}", int((best - found > 0.01).sum()), f"{(best - found).max():.3f}")
    table = study(50, 200)
    row("50 x 200, seconds", "no intervals", "with them")
    for model in (SIX_PARTS, "bayesian-reversal", "active-inference"):
        times = (fastest(lambda model=model, on=on: pb.fit(model, table, intervals=on), 3)[0] for on in (False, True))
        row(f"  {model.replace(SIX_PARTS, 'q-learning with six parts')}", *(f"{seconds:.2f}" for seconds in times))


if __name__ == "__main__":
    main()

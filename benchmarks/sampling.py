"""Hierarchical sampling beside Stan: the worst parameter's effective draws per CPU second, warm-up included.

Set CMDSTAN to a CmdStan folder. Compilation is left out on both sides. With the argument `fixture`, this writes the
posterior that the tests hold ours against.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from common import coded, row, run_measured, study, two_step_study
from platformdirs import user_cache_path
from scipy.special import expit

import puzzlebox as pb

HERE = Path(__file__).parent


def stan_program(name):
    source = user_cache_path("puzzlebox-benchmarks", ensure_exists=True) / f"{name}.stan"
    if not source.exists() or source.read_text() != (HERE / source.name).read_text():
        shutil.copy(HERE / source.name, source)
    subprocess.run(["make", "-s", source.with_suffix("")], cwd=os.environ["CMDSTAN"], check=True)
    return source.with_suffix("")


def stan_posterior(table, chains, draws, *adaptation, **constants):
    """Chains x draws by name, and the CPU seconds that they took."""
    name = "hybrid" if "state2" in table else "delta_diffusion" if "rt" in table else "delta_rule"
    program, table = stan_program(name), table if "state2" in table else coded(table)
    shape, seconds, tables = (table["subject"].nunique(), -1), 0.0, []
    data = {name: table[name].to_numpy().reshape(shape).tolist() for name in table.columns.drop(["subject", "trial"])}
    with tempfile.TemporaryDirectory() as folder:
        given, output = Path(folder, "data.json"), Path(folder, "draws.csv")
        given.write_text(json.dumps(data | constants | {"subjects": shape[0], "trials": len(table) // shape[0]}))
        for chain in range(1, chains + 1):
            files = ("data", f"file={given}", "output", f"file={output}", "random", f"seed={chain}")
            seconds += run_measured(program, "sample", f"num_samples={draws}", *adaptation, *files)[1]
            tables.append(pd.read_csv(output, comment="#"))
    names = [name for name in tables[0] if not name.endswith("__") and not name.startswith(("deviation", "root"))]
    return {name: np.stack([each[name] for each in tables]) for name in names}, seconds


def write_fixture():
    table = study(12, 80, "bandit(probabilities=(0.7, 0.3))")
    draws, _ = stan_posterior(table, 4, 10_000, "adapt", "delta=0.95")
    draws["centre.1"], draws["centre.2"] = expit(draws["centre.1"]), np.exp(draws["centre.2"])
    quantiles = [0.05, 0.25, 0.5, 0.75, 0.95]
    fixture = {
        "source": "benchmarks/delta_rule.stan under CmdStan, 4 chains of 10,000 draws, on simulated choices",
        "choices": ["".join(rows["choice"]) for _, rows in table.groupby("subject")],
        "rewards": ["".join(rows["reward"].astype(int).astype(str)) for _, rows in table.groupby("subject")],
        "quantiles": quantiles,
        "posterior": {
            name: {"ess": round(float(array_stats.ess(each))), "at": np.quantile(each, quantiles).round(5).tolist()}
            for name, each in draws.items()
        },
    }
    (HERE.parent / "tests/inference/stan_posterior.json").write_text(json.dumps(fixture) + "\n")


def main():
    bandit = "bandit(probabilities=(0.7, 0.3))"
    cases = [("q-learning", study(*size, bandit, seed=2)) for size in ((20, 100), (40, 600))]
    row("worst bulk ESS per CPU second", "puzzlebox", "our wall (s)", "Stan", "ratio", "medians apart")
    for model, table in (*cases, ("hybrid", two_step_study(40, 200))):
        pb.fit(model, table, method="bayes", max_draws=10)
        start, wall = time.process_time(), time.perf_counter()
        fit = pb.fit(model, table, method="bayes")
        ours = min(fit.parameters["ess_bulk"].min(), fit.group["ess_bulk"].min()) / (time.process_time() - start)
        cells = [f"{ours:.0f}", f"{time.perf_counter() - wall:.1f}"]
        if "CMDSTAN" in os.environ:
            draws, seconds = stan_posterior(table, 2, 1000)
            theirs = min(array_stats.ess(each) for each in draws.values()) / seconds
            spreads = np.array([draws[f"spread.{number + 1}"].ravel() for number in range(len(fit.names))])
            apart = np.abs(fit.group.query("term == 'sd'")["estimate"] - np.median(spreads, axis=1)) / spreads.std(
                axis=1
            )
            cells += [f"{theirs:.2f}", f"{ours / theirs:.0f}x", f"{apart.max():.2f} sd"]
        row(f"{model}, {table['subject'].nunique()} x {table['trial'].max()}", *cells)


if __name__ == "__main__":
    write_fixture() if sys.argv[1:] == ["fixture"] else main()

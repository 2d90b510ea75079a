"""The delta rule with diffusion: the cost of a likelihood and its gradient, and sampling beside Stan and HSSM.

Set CMDSTAN to a CmdStan folder, and HSSM_PYTHON to a Python that has `hssm`, which pins other versions than ours.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from arviz_stats.base import array_stats
from common import coded, fastest, row
from sampling import stan_posterior
from scipy.special import expit, logit

import puzzlebox as pb
from puzzlebox.inference.likelihood import Likelihood

MODEL = "q-learning+diffusion"


def timed_study(subjects, trials, options=2, model=MODEL, seed=2):
    normal = np.random.default_rng(seed).normal
    parameters = {
        "learning_rate": expit(normal(-1.2, 0.6, subjects)),
        "drift_scale": np.exp(normal(0.8, 0.3, subjects)),
        "boundary": np.exp(normal(0.4, 0.2, subjects)),
        "non_decision_time": np.exp(normal(-1.1, 0.2, subjects)),
    }
    task = pb.task("reversal", probabilities=(0.8, *[0.2] * (options - 1)))
    table = pb.simulate(model, task, parameters, subjects=subjects, trials=trials, seed=seed)
    return table[["subject", "trial", "choice", "reward", "rt"]]


def kernels():
    os.environ["PUZZLEBOX_THREADS"] = "1"
    row("ns per trial with the gradient, one core", "puzzlebox")
    for model, options in ((MODEL, 2), (f"{MODEL}+bias+choice-kernel+lapse", 2), ("q-learning+race", 4)):
        likelihood = Likelihood.of(model, pb.read(table := timed_study(256, 600, options, model)), "subject")
        values = np.tile([entry.value for entry in likelihood.space.free], (256, 1))
        seconds, _ = fastest(lambda likelihood=likelihood, values=values: likelihood(values, gradient=True), 20)
        row(f"{model}, {options} options", f"{1e9 * seconds / len(table):.1f}")
    del os.environ["PUZZLEBOX_THREADS"]


def sampling():
    table = timed_study(20, 200)
    pb.fit(MODEL, table, method="bayes", max_draws=10)
    began = time.process_time()
    fit = pb.fit(MODEL, table, method="bayes")
    seconds, space = time.process_time() - began, fit.likelihood.space
    ours = min(fit.parameters["ess_bulk"].min(), fit.group["ess_bulk"].min()) / seconds
    spreads = fit.group.query("term == 'sd'")["estimate"].to_numpy()
    row("20 x 200, worst bulk ESS", "per CPU second", "CPU seconds", "our lead", "spreads apart")
    row("puzzlebox", f"{ours:.1f}", f"{seconds:.1f}")
    priors = {"prior_centre": [e.centre for e in space.free], "prior_spread": [e.spread for e in space.free]}
    priors["longest_time"] = space.fixed["longest_time"]

    def report(peer, draws, seconds):
        theirs = min(array_stats.ess(each) for each in draws.values()) / seconds
        own = np.array([draws[f"spread.{number + 1}"].ravel() for number in range(4)])
        apart = np.abs(spreads - np.median(own, axis=1)) / own.std(axis=1)
        row(peer, f"{theirs:.2f}", f"{seconds:.0f}", f"{ours / theirs:.0f}x", f"{apart.max():.2f} sd")

    # The peers start at our estimates. From their own starts, with delays above the times, warm-up takes far longer.
    own = fit.parameters[list(space.names)].to_numpy()
    linked = np.column_stack([logit(own[:, 0]), np.log(own[:, 1:] - [0, 0.05, 0])])
    first = {"centre": linked.mean(axis=0), "spread": spreads, "linked": linked, "root": np.eye(4)}
    with tempfile.TemporaryDirectory() as folder:
        (start := Path(folder, "start.json")).write_text(json.dumps(first, default=np.ndarray.tolist))
        if "CMDSTAN" in os.environ:
            report("Stan", *stan_posterior(table, 1, 400, "num_warmup=300", f"init={start}", **priors))
        if "HSSM_PYTHON" in os.environ:
            coded(table).to_csv(Path(folder, "trials.csv"))
            script = Path(__file__).with_name("diffusion_in_hssm.py")
            subprocess.run([os.environ["HSSM_PYTHON"], script, folder, json.dumps(priors)], check=True)
            draws = dict(np.load(Path(folder, "draws.npz")))
            report("HSSM", draws, float(draws.pop("seconds")))


def main():
    kernels()
    sampling()


if __name__ == "__main__":
    main()

"""Maximum likelihood of the delta rule on 200 subjects x 1,200 trials, beside the fastest peers.

cpm-toolbox runs in an environment of its own, which this makes on first use. Compilation is left out everywhere.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jax.numpy as jnp
from common import coded, fastest, row, study
from platformdirs import user_cache_path

import puzzlebox as pb

HERE = Path(__file__).parent
# Spare BLAS threads only spin on problems this small, which would make the peers look slow.
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class Delta(pb.Model):
    learning_rate = pb.rate("how fast values move")
    inverse_temperature = pb.sensitivity("how strongly they determine choice")

    def start(self):
        self.values = jnp.zeros(self.n_options)

    def preferences(self, trial):
        return self.inverse_temperature * self.values

    def learn(self, trial):
        self.values += self.learning_rate * trial.choice * (trial.reward - self.values)


def python_with_cpm():
    folder = user_cache_path("puzzlebox-benchmarks") / "cpm"
    if not (folder / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "-q", "cpm-toolbox==0.26.0", "numba"], check=True)
        (folder / "ready").touch()
    return folder / "bin/python"


def peer(python, name, table):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "trials.csv"), index=False)
        command = [python, HERE / "peers.py", name, path]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=os.environ | ONE_BLAS_THREAD).stdout
    return json.loads(printed.splitlines()[-1])


def main():
    table = coded(study(200, 1200))
    row("fit, 200 x 1,200", "seconds", "against ours", "log-lik.")
    results = {
        "puzzlebox, q-learning": fastest(lambda: pb.fit("q-learning", table).log_likelihood),
        "puzzlebox, a user's own model": fastest(lambda: pb.fit(Delta, table).log_likelihood),
        "expert script (Numba, one core)": peer(sys.executable, "expert", table),
        # cpm-toolbox starts its values at 1/2, so it has another optimum.
        "puzzlebox, initial_value=0.5": fastest(
            lambda: pb.fit("q-learning", table, fix={"initial_value": 0.5}).log_likelihood
        ),
        "cpm-toolbox with Numba, 1 start": peer(python_with_cpm(), "cpm-1", table),
        "cpm-toolbox with Numba, 5 starts": peer(python_with_cpm(), "cpm-5", table),
    }
    ours = results["puzzlebox, q-learning"][0]
    for label, (seconds, log_likelihood) in results.items():
        row(label, f"{seconds:.3f}", f"{seconds / ours:.1f}x", f"{log_likelihood:.2f}")


if __name__ == "__main__":
    main()

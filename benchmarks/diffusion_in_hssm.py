"""The model of `delta_diffusion.stan` on HSSM's exact density, sampled by NumPyro. `diffusion.py` runs this.

HSSM's own RLSSM class has a network in place of that density, and no correlations, so its posterior would be another.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from hssm.likelihoods.analytical import logp_ddm
from pymc.sampling.jax import sample_numpyro_nuts

folder, priors = Path(sys.argv[1]), json.loads(sys.argv[2])
first = {name: np.array(value) for name, value in json.loads((folder / "start.json").read_text()).items()}
first["root"] = np.diag(first.pop("spread"))[np.tril_indices(4)]
table = pd.read_csv(folder / "trials.csv")
subjects, longest = table["subject"].nunique(), priors["longest_time"]
choice, reward, rt = (table[name].to_numpy(float).reshape(subjects, -1).T for name in ("choice", "reward", "rt"))


def learn(second, paid, one, other, rate):
    return one + rate * (1 - second) * (paid - one), other + rate * second * (paid - other)


with pm.Model():
    centre = pm.Normal("centre", priors["prior_centre"], priors["prior_spread"])
    spreads = pm.HalfNormal.dist(np.array(priors["prior_spread"]) * 2 / 3)
    root, _, spread = pm.LKJCholeskyCov("root", n=4, eta=2, sd_dist=spreads)
    pm.Deterministic("spread", spread)
    linked = pm.MvNormal("linked", centre, chol=root, shape=(subjects, 4)).T
    start, trials = pt.zeros(subjects), [pt.as_tensor(choice), pt.as_tensor(reward)]
    one, other = pytensor.scan(learn, trials, [start, start], [pt.sigmoid(linked[0])], return_updates=False)
    drift = pt.exp(linked[1]) * pt.concatenate([start[None], (other - one)[:-1]])
    half_width, delay = (pt.tile(each, len(rt)) for each in ((0.05 + pt.exp(linked[2])) / 2, pt.exp(linked[3])))
    exact = logp_ddm(np.column_stack([rt.ravel(), 2 * choice.ravel() - 1]), drift.ravel(), half_width, 0.5, delay)
    stray = 0.375 / longest * np.minimum(longest / rt.ravel(), 1) ** 4
    pm.Potential("trials", pt.log(0.98 * pt.exp(exact) + 0.02 * stray).sum())

    def sampled(tune, draws):
        began = time.process_time()
        found = sample_numpyro_nuts(
            draws, tune=tune, chains=1, random_seed=1, initvals=first, jitter=False, progressbar=True
        )
        return found.posterior, time.process_time() - began

    sampled(2, 2)
    compiling, (posterior, seconds) = sampled(2, 2)[1], sampled(300, 400)

draws = {
    f"{name}.{place + 1}": each[None]
    for name in ("centre", "spread", "linked")
    for place, each in enumerate(posterior[name].to_numpy().reshape(400, -1).T)
}
np.savez(folder / "draws.npz", seconds=seconds - compiling, **draws)

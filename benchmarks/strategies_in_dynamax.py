"""Ten starts of dynamax's GLM-HMM, each until 50 steps of EM gain less than 0.05. `strategies.py` runs this.

Its sessions must be equally long, so they are cut into pieces of 250 trials. It also fits the first trial's
probabilities. So its likelihood is near ours and not the same.
"""

import sys
import time

import jax
import numpy as np
import pandas as pd
from dynamax.hidden_markov_model import LogisticRegressionHMM

table, count = pd.read_csv(sys.argv[1]), int(sys.argv[2])
choices = (table["choice"] == "right").to_numpy(float).reshape(-1, 250)
inputs = table[["s1", "s2"]].to_numpy().reshape(-1, 250, 2)
model = LogisticRegressionHMM(count, 2)
_, properties = model.initialize(jax.random.key(0))


@jax.jit
def fifty_steps(parameters):
    return model.fit_em(parameters, properties, choices, inputs, num_iters=50, verbose=False)


fifty_steps(model.initialize(jax.random.key(0))[0])[1].block_until_ready()
began, found = time.process_time(), []
for start in range(10):
    parameters, gain = model.initialize(jax.random.key(start))[0], np.inf
    for _ in range(60):
        if gain > 0.05:
            parameters, heights = fifty_steps(parameters)
            gain = float(heights[-1] - heights[0])
    found.append(float(jax.vmap(model.marginal_log_prob, (None, 0, 0))(parameters, choices, inputs).sum()))
print(f"{time.process_time() - began:.1f} {max(found):.2f} {min(found):.2f}")

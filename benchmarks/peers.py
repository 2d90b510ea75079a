"""Time one peer on a table, in a process of its own. Prints its seconds and its summed log-likelihood."""

import json
import sys
import time

import numpy as np
import pandas as pd


def expert(table):
    from expert_script import expert_script

    return expert_script(table)


def cpm(table, starts):
    from cpm.applications.reinforcement_learning import RLRW
    from cpm.optimisation import FminBound, minimise

    rewards = {"reward_left": table["reward"], "reward_right": table["reward"]}
    data = table.assign(arm_left=1, arm_right=2, response=table["choice"], observed=table["choice"], **rewards)
    data = data.drop(columns=["choice", "reward"])
    first = data[data["subject"] == data["subject"].iloc[0]]
    model = RLRW(data=first, dimensions=2, parameters_settings=[[0.5, 0, 1], [5, 0, 100]])
    np.random.seed(0)
    search = FminBound(
        model=model,
        data=data.groupby("subject"),
        minimisation=minimise.LogLikelihood.bernoulli,
        number_of_starts=starts,
        ppt_identifier="subject",
        approx_grad=True,
        hessian="finite_differences",  # the quicker of its two
    )
    search.optimise()
    return -search.export()["fun"].sum()


if __name__ == "__main__":
    name, table = sys.argv[1], pd.read_csv(sys.argv[2])
    run = expert if name == "expert" else lambda table: cpm(table, int(name[-1]))
    run(table[table["subject"] == 1])  # compiles
    times = []
    for _ in range(5 if name == "expert" else 1):
        start = time.perf_counter()
        log_likelihood = run(table)
        times.append(time.perf_counter() - start)
    print(json.dumps([min(times), float(log_likelihood)]))

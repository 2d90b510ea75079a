"""Every parameter of the timed, rated and standard models comes back from a large simulated study."""

import numpy as np
import pytest

import puzzlebox as pb
from puzzlebox.simulation.simulator import space_in

CASES = {
    "q-learning+diffusion": "reversal",
    "q-learning+bias+diffusion(deadline=1.3, boundary_with=value)": "reversal",
    "q-learning+race(drift_with=value)": "reversal(probabilities=(0.8, 0.5, 0.2))",
    "q-learning+rating": "reversal",
    "q-learning+pearce-hall+rating": "cues",
    "q-learning+pearce-hall": "reversal",
    "q-learning+stimulus+confidence": "psychometric",
    "q-learning+working-memory": "set-sizes",
    "q-learning+context": "contexts",
    "q-learning+range": "contexts",
    "q-learning+confirmation": "reversal(full_feedback=True)",
    "q-learning+fictive(same_rate=True)+stakes": "stakes",
    "hgf+stakes(product=True)": "stakes",
    "hgf": "reversal",
    "ewa": "reversal",
    "ewa(all_options=True)": "reversal(full_feedback=True)",
    "random+two-step-agents": "two-step",
    "pvl-delta+outcome-kernel": "iowa-gambling",
    "gains-and-losses(own_decay=True)": "iowa-gambling",
}


@pytest.mark.parametrize(("model", "task"), CASES.items(), ids=CASES)
def test_the_estimates_are_close_and_their_intervals_hold_the_truth(model, task):
    space = space_in(pb.model(model), pb.task(task))
    centre, spread = np.array([[entry.centre, entry.spread] for entry in space.free]).T
    linked = centre + spread * (0.3 + 0.15 * np.sin(np.arange(len(centre)))) * (-1) ** np.arange(len(centre))
    truth = dict(zip(space.names, space.from_link(linked), strict=True))
    table = pb.simulate(model, task, truth, subjects=400, trials=120)
    fix = {name: value for name, value in table.attrs["parameters"].items() if name not in truth}
    found = pb.fit(model, table, by="all", method="map", fix=fix).parameters.iloc[0]
    estimate, lower, upper = (
        space.to_link(found[[n + end for n in truth]].to_numpy(float)) for end in ("", "_lower", "_upper")
    )
    assert (np.abs(estimate - linked) < upper - lower).all()
    assert (upper - lower < spread).all()

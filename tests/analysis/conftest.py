import numpy as np
import pytest

import puzzlebox as pb

AWKWARD_NAME = "<script>alert(1)</script> $x^$ & a very long name for one animal"


@pytest.fixture(scope="session")
def learners():
    """Ten subjects with forgetting, of whom one has an awkward name and the last chooses at random."""
    values = {"learning_rate": 0.4, "forgetting_rate": 0.4, "inverse_temperature": np.append(np.linspace(3, 6, 9), 0)}
    table = pb.simulate("q-learning+forgetting", "reversal", values, subjects=10, sessions=2, trials=200, seed=4)
    return table.assign(subject=table["subject"].astype(str).replace({"1": AWKWARD_NAME}))


@pytest.fixture(scope="session")
def analysis(learners):
    return pb.analyze(learners)


@pytest.fixture(scope="session")
def operant_analysis():
    events = pb.simulate("transition-rate", "concurrent-vi(duration=900)", subjects=2, sessions=3, seed=1)
    return pb.analyze(events, model="transition-rate")

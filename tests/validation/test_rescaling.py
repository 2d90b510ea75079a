"""Time rescaling passes the true model and catches a wrong one."""

import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb
from puzzlebox.validation.rescaling import time_rescaling


def test_the_true_model_passes_and_one_that_does_not_learn_fails():
    given = {"intervals": (5, 50), "changes": (1200, 2400), "learning_rate": 0.2}
    table = pb.simulate("transition-rate", "concurrent-vi", given, subjects=2, sessions=3, seed=1)
    right, wrong = (time_rescaling(pb.fit(model, table)).table for model in ("transition-rate", "constant-rate"))
    assert (right["p_value"] > 0.01).all()
    np.testing.assert_allclose(right[["mean", "cv"]], 1, atol=0.08)
    assert (right["serial_correlation"].abs() < 0.08).all()
    assert (wrong["p_value"] < 1e-6).all()
    assert (wrong["serial_correlation"] < -0.2).all()


def test_a_stay_that_is_cut_off_passes_its_hazard_on_within_a_subject():
    rows = [
        *[
            ("x", 1, 0, "response", "a"),
            ("x", 1, 1, "reward", "a"),
            ("x", 1, 2, "response", "b"),
            ("x", 1, 5, "end", ""),
        ],
        *[("x", 2, 0, "response", "a"), ("x", 2, 4, "response", "b"), ("x", 2, 9, "end", "")],
        *[("y", 1, 0, "response", "a"), ("y", 1, 1, "response", "b")],
        *[("z", 1, 0, "response", "a"), ("z", 1, 8, "end", "")],
    ]
    table = pd.DataFrame(rows, columns=["subject", "session", "time", "event", "option"])
    result = time_rescaling(pb.fit("constant-rate", table, fix={"switch_rate": 0.5, "bias": 0}))
    np.testing.assert_allclose(result.stays["rescaled"], [1, 3.5, 0.5])
    np.testing.assert_allclose(result.stays["expected"], -np.log([0.75, 0.25, 0.5]))
    assert list(result.table["n_stays"]) == [2, 1, 0]
    assert result.table["p_value"].isna().all()


def test_a_fit_to_trials_is_refused():
    with pytest.raises(pb.PuzzleboxError, match="fitted to trials"):
        time_rescaling(pb.fit("random", pd.DataFrame({"choice": ["a", "b"], "reward": [1, 0]})))

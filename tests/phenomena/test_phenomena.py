import numpy as np
import pytest

import puzzlebox as pb
from puzzlebox.phenomena import above, below, names, near


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
@pytest.mark.parametrize("name", names())
def test_the_claim_holds(name, seed):
    result = pb.reproduce(name, seed=seed)
    assert len(result.table) >= 2
    assert result.holds, result
    assert result.figures[name].axes


def test_a_check_fails_beyond_sampling_error_and_on_nan():
    samples = np.random.default_rng(0).normal(size=400)
    assert [near("", samples, expected).holds for expected in (0, 0.4, np.nan)] == [True, False, False]
    assert [above("", samples, threshold).holds for threshold in (-0.4, -0.1)] == [True, False]
    assert [below("", samples, threshold).holds for threshold in (0.4, 0.1)] == [True, False]

"""Other people's files give the counts that were made from them independently."""

import numpy as np
import pytest

from puzzlebox.data import convert, read
from puzzlebox.errors import DataError

PENNIES = {"choice": "hand_raised", "reward": "trial_type[*false=1,*true=0]", "block": "stage", "state": "none"}
PSYCHOPY = {"choice": "responseKey.keys[1=left,2=right]", "session": "runId"}
PLANETS = "planet_text[*earth*=start,*purple*=purple,*red*=red]"

# File, options, subjects, stretches of memory, count of each option, misses, total reward.
CASES = [
    ("hbayesdm/bandit2arm*", {}, 20, 20, [1239, 761], 0, 1074 - 926),
    ("hbayesdm/prl*", {"reset_on": "block"}, 3, 9, [896, 904], 0, 25 * (1104 - 696)),
    ("hbayesdm/igt*", {}, 4, 4, [42, 51, 90, 217], 0, 24650 - 21175),
    ("hbayesdm/ts*", {}, 11, 11, [1404 + 650 + 394, 786 + 598 + 548], 0, 1258),
    ("ibl-alf/*.pqt", {"column": {"reward": "feedbackType"}}, 1, 1, [197, 420], 0, 380 - 237),
    ("bids/*pennies_events.tsv", {"column": PENNIES, "reset_on": "block"}, 1, 3, [179, 121], 0, 130),
    ("psychopy/uep*", {"column": PSYCHOPY, "where": ["trials.thisN!="], "reset_on": "block"}, 1, 16, [97, 63], 0, 573),
    ("jspsych/*.csv", {"column": {"state": PLANETS}, "where": ["practice_trial=real"]}, 1, 1, [194, 206], 0, 107),
    ("bids/*classification*", {"column": {"reward": "Correct", "state": "StimulusNum"}}, 1, 1, [23, 45], 12, None),
    ("bids/*gambles*", {"column": {"choice": "respcat"}, "missed": -1}, 1, 1, [17, 68], 1, None),
]


@pytest.mark.parametrize(("pattern", "options", "subjects", "stretches", "counts", "misses", "total"), CASES)
def test_counts(real_formats, pattern, options, subjects, stretches, counts, misses, total):
    trials = read(real_formats / pattern, **options)
    assert (len(trials.subject_starts) - 1, len(trials.memory_starts) - 1) == (subjects, stretches)
    assert np.bincount(trials.choice + 1).tolist() == [misses, *counts]
    assert total is None or np.nansum(trials.reward) == total
    assert read(convert(trials)).fingerprint() == trials.fingerprint()


def test_second_states(real_formats):
    table = read(real_formats / "hbayesdm/ts*").table.query("step == 2")
    assert table.groupby(["state", "choice"]).size().tolist() == [650, 598, 394, 548]
    trials = read(real_formats / "jspsych/*.csv", column={"state": PLANETS}, where=["practice_trial=real"])
    assert dict(trials.table["state"].value_counts()) == {"start": 200, "purple": 101, "red": 99}


def test_selection_task_offers_pairs_of_stimuli(real_formats):
    trials = read(real_formats / "hbayesdm/pst*")
    assert trials.available.sum(axis=0).tolist() == [340] * 6
    assert (trials.choice % 2 == 0).sum() == 617 and trials.reward.sum() == 576


def test_several_key_presses_are_refused(real_formats):
    with pytest.raises(DataError, match="several responses"):
        read(real_formats / "psychopy/corrMulti*", column={"choice": "key_resp.keys", "reward": "trials.thisN"})


def test_go_nogo_coding(tmp_path):
    (tmp_path / "gng.txt").write_text("trialNum\tcue\tkeyPressed\toutcome\tsubjID\n1\t1\t1\t1\t1\n2\t4\t0\t-1\t1")
    trials = read(tmp_path / "gng.txt")
    assert (trials.options, trials.states, trials.choice.tolist()) == (("go", "nogo"), ("1", "4"), [0, 1])

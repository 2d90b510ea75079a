"""Other people's files give the counts that were made from them independently."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import puzzlebox as pb
from puzzlebox.cli import main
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


DOCS = Path(__file__).parents[2] / "docs"
# File: sessions, count of each option, misses, forced trials, total reward.
RIGS = {
    "fed3_bandit.CSV": (1, [178, 108], 0, 0, 172),
    "bpod_session.mat": (1, [0, 2], 0, 0, 2),
    "eprime_selection.txt": (1, [54, 10, 32, 22, 28, 18], 0, 0, 57),
    "matlab_struct.mat": (1, [54, 81], 0, 0, 64),
    "medpc_per_trial": (2, [18 + 11 + 8, 2 + 9 + 8], 0, 16, 37 + 3 * 19),
    "allen_foraging.nwb": (1, [179, 326], 50, 0, 271),
}


def by_the_manual(name, folder):
    """Run the manual's command for a file, beside the mappings that it shows."""
    text = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("rigs.md", "your-files.md"))
    for mapping, content in re.findall(r"```toml\n# (\w+\.toml)\n(.*?)```", text, re.DOTALL):
        Path(mapping).write_text(content)
    (command,) = re.findall(rf"^puzzlebox (convert {re.escape(name)} .*)", text, re.MULTILINE)
    assert main([str(next(folder.rglob(word))) if word == name else word for word in shlex.split(command)]) == 0
    return read("clean.csv")


@pytest.mark.parametrize("name", RIGS)
def test_the_recipes_for_rigs(real_formats, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    trials = by_the_manual(name, real_formats)
    misses, *counts = np.bincount(trials.choice + 1).tolist()
    forced = (trials.teaches & ~trials.scored).sum()
    assert (len(trials.session_starts) - 1, counts, misses, forced, np.nansum(trials.reward)) == RIGS[name]
    if name.startswith("eprime"):
        assert np.bincount(trials.choice[~np.isnan(trials.reward)]).tolist() == [15, 5, 13, 7, 13, 7]
        assert trials.available.sum(axis=1).tolist() == [2] * 164


@pytest.mark.parametrize("folder", ["hbayesdm", "psychopy", "jspsych", "bids", "ibl-alf"])
def test_the_other_recipes_leave_no_question(real_formats, tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    manual = (DOCS / "your-files.md").read_text(encoding="utf-8")
    names = [path.name for path in (real_formats / folder).iterdir() if f"convert {path.name} " in manual]
    assert names
    for name in names:
        assert len(by_the_manual(name, real_formats)) > 50
        Path("clean.csv").unlink()


def test_ibl_contrasts_are_the_stimulus(real_formats):
    table = read(real_formats / "ibl-alf/*.pqt").table
    correct = table[(table["feedbackType"] == 1) & (table["stimulus"] != 0)]
    assert ((correct["stimulus"] > 0) == (correct["choice"] == "right")).all() and len(correct) > 300


def test_rats_whose_second_step_is_instructed(real_data):
    rats = read(real_data / "rats-two-step")
    assert rats.ends_episode.sum() == 36_413 and rats.scored.sum() == 36_413 - 21
    stays = pb.behavior.two_step_stays(rats).groupby(["outcome", "transition"], sort=False)["stay"].mean()
    assert stays.tolist() == pytest.approx([0.820, 0.470, 0.463, 0.806], abs=0.002)

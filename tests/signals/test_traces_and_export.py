import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.io import loadmat

import puzzlebox as pb
from puzzlebox.report.neural_figures import time_course
from puzzlebox.signals.traces import around, bin_edges, binned


@pytest.fixture
def timed(morris):
    table = morris(0, subjects=2, trials=200, learning_rate=0.2)
    return table.assign(cue_time=4.0 * table["trial"], outcome_time=4.0 * table["trial"] + 2)


def trace_of(table, response):
    """20 samples a second of drift and noise, with `response` from 0.3 to 0.6 s after each cue."""
    generator, pieces = np.random.default_rng(0), []
    for subject, own in table.groupby("subject"):
        values = 0.3 * generator.normal(size=16_200) + 0.01 * generator.normal(size=16_200).cumsum()
        values[80 * own["trial"].to_numpy()[:, None] + np.arange(6, 12)] += response[own.index].to_numpy()[:, None]
        pieces.append(pd.DataFrame({"subject": subject, "time": np.arange(16_200) / 20, "dff": values}))
    return pd.concat(pieces, ignore_index=True)


def test_a_response_is_found_at_its_lags_and_nowhere_else(timed, tmp_path):
    trace_of(timed, timed["sarsa"]).sample(frac=1, random_state=0).to_csv(tmp_path / "trace.csv", index=False)
    result = pb.signal(timed, recorded="dff", at="onset", trace=tmp_path / "trace.csv", event="cue_time")
    assert result.best == "sarsa" and len(result.lags) == 25 * 7
    assert sorted(set(result.lags.query("p_value < 0.05")["lag"])) == [0.35, 0.45, 0.55]
    assert (result.lags["p_value"] >= result.lags["p_uncorrected"]).all()
    assert list(time_course(Figure().subplots(), result).lines[0].get_xdata()[:2]) == [-0.45, -0.35]


def test_bins_are_means_of_their_samples(timed):
    time = np.arange(0, 100, 0.05)
    trace = pd.DataFrame({"mouse": "2", "time": time, "dff": np.where(np.isclose(time, 8.0), np.nan, time)})
    trials = pb.read(timed)
    stretches, starts = (
        binned(trace, ["dff"], trials, "cue_time", bin_edges((-0.2, 0.2), 0.2)),
        trials.table["cue_time"] - 0.2,
    )
    means = np.hstack([around(stretches, starts.to_numpy(), np.array([lag]), 1) for lag in (0, 1)])
    assert np.isnan(means[:200]).all() and np.isnan(means[225:]).all()
    np.testing.assert_allclose(means[200:202], [[3.875, 4.075], [7.875, 8.1]])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda trace: trace.drop(columns="subject"), {}, "needs a column for subject"),
        (lambda trace: trace.assign(subject=trace["subject"] + 10), {}, "no samples for 1"),
        (lambda trace: trace.assign(time=1000 * trace["time"]), {}, "same clock"),
        (lambda trace: pd.concat([trace, trace]), {}, "two samples"),
        (lambda trace: trace, {"bin_width": 0.01}, "time between samples"),
        (lambda trace: trace, {"bin_width": 1e-9}, "the limit is 500"),
        (lambda trace: trace, {"window": (1, 0)}, "earlier to a later"),
    ],
)
def test_a_trace_that_does_not_fit_is_refused(timed, change, options, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.signal(timed, recorded="dff", trace=change(trace_of(timed, timed["sarsa"])), event="cue_time", **options)


def test_regressors_follow_the_rows_of_the_input(timed):
    shuffled = timed.sample(frac=1, random_state=0).reset_index(drop=True)
    found = pb.regressors(shuffled, fix={"learning_rate": 0.2, "inverse_temperature": 3.0})
    for learner, name in {"sarsa": "chosen", "q-learning": "best", "actor-critic": "state"}.items():
        np.testing.assert_allclose(found[f"{name}_value"], shuffled[learner], atol=1e-12)
        centred = shuffled[learner] - shuffled.groupby("subject")[learner].transform("mean")
        np.testing.assert_allclose(found[f"onset_error_{learner.replace('-', '_')}"], centred, atol=1e-12)
    np.testing.assert_allclose(found["prediction_error"], shuffled["reward"] - shuffled["sarsa"], atol=1e-12)


def test_a_miss_keeps_its_row(timed):
    timed.loc[10, ["choice", "reward"]] = np.nan
    found = pb.regressors(timed)
    assert len(found) == len(timed) and list(found.index[found["chosen_value"].isna()]) == [10]
    assert np.isfinite(found.loc[10, "best_value"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_nilearn_builds_a_design_matrix_from_the_export(timed, tmp_path):
    first_level = pytest.importorskip("nilearn.glm.first_level")
    timed.loc[199, ["choice", "reward", "outcome_time"]] = np.nan
    fix = {"learning_rate": 0.2, "inverse_temperature": 3.0}
    pb.export(timed, onset="cue_time", outcome="outcome_time", duration=1, fix=fix).save(tmp_path)
    file = tmp_path / "sub-1_ses-1_task-learning_events.tsv"
    events, text = pd.read_csv(file, sep="\t"), pd.read_csv(file, sep="\t", keep_default_na=False, dtype=str)
    assert list(events.columns[:2]) == ["onset", "duration"] and events["onset"].is_monotonic_increasing
    assert (text != "").all(axis=None) and text["choice"].iloc[-1] == "n/a"
    assert set(json.loads((tmp_path / "task-learning_events.json").read_text())) == set(events.columns)

    frames, own = np.arange(0, 820, 2.0), timed[:199]
    design = first_level.make_first_level_design_matrix(frames, events, hrf_model="spm", drift_model=None)
    names = {"onset", "onset_chosen_value", "onset_missed", "outcome", "outcome_reward", "outcome_chosen_value"}
    assert set(design) == names | {"constant"}
    pulses = [own["cue_time"], np.ones(199), own["sarsa"] - own["sarsa"].mean()]
    expected = first_level.compute_regressor(pulses, "spm", frames)[0][:, 0]
    np.testing.assert_allclose(design["onset_chosen_value"], expected, atol=1e-8)


def test_the_files_for_fsl_and_spm_hold_the_same_events(timed, tmp_path):
    timed.loc[199, ["choice", "reward", "outcome_time"]] = np.nan
    fix, own = {"learning_rate": 0.2, "inverse_temperature": 3.0}, timed[:199]
    pb.export(timed, onset="cue_time", outcome="outcome_time", duration=1, format=["fsl", "spm"], fix=fix).save(
        tmp_path
    )
    expected = np.column_stack([own["outcome_time"], np.ones(199), own["sarsa"] - own["sarsa"].mean()])
    found = np.loadtxt(tmp_path / "fsl/sub-1_ses-1_task-learning_outcome_chosen_value.txt")
    np.testing.assert_allclose(found, expected, atol=1e-8)
    assert not np.loadtxt(tmp_path / "fsl/sub-2_ses-1_task-learning_onset_missed.txt").any()
    conditions = loadmat(tmp_path / "spm/sub-1_ses-1_task-learning_conditions.mat")
    assert [name.item() for name in conditions["names"][0]] == ["onset", "outcome", "onset_missed"]
    modulators = conditions["pmod"][0, 1]
    assert [name.item() for name in modulators["name"][0]] == ["chosen_value", "reward"]
    np.testing.assert_allclose(
        [conditions["onsets"][0, 1][0], modulators["param"][0, 0][0]], expected.T[::2], atol=1e-8
    )
    assert not any(conditions["orth"][0]) and not conditions["pmod"][0, 2]["name"].size
    assert pb.load(tmp_path).verdict


def test_export_refuses_what_it_cannot_write(timed, tmp_path):
    with pytest.raises(pb.PuzzleboxError, match="--onset COLUMN"):
        pb.export(timed)
    with pytest.raises(pb.PuzzleboxError, match="must be in seconds"):
        pb.export(timed.assign(cue_ms=1), onset="cue_ms")
    with pytest.raises(pb.PuzzleboxError, match="would both be sub-m1"):
        pb.export(timed.assign(subject=timed["subject"].map({1: "m-1", 2: "m_1"})), onset="cue_time").save(tmp_path)


@pytest.mark.filterwarnings("ignore")
def test_nilearn_finds_the_export_of_a_bids_folder(timed, tmp_path):
    first_level, nibabel = pytest.importorskip("nilearn.glm.first_level"), pytest.importorskip("nibabel")
    raw, exported = tmp_path / "raw", tmp_path / "raw" / "regressors"
    names = [f"sub-01/ses-pre/func/sub-01_ses-pre_task-slots_acq-mb_run-0{run}" for run in (1, 2)]
    for name, (_, own) in zip(names, timed.groupby("subject"), strict=True):
        (raw / name).parent.mkdir(parents=True, exist_ok=True)
        own[["cue_time", "choice", "reward"]].to_csv(raw / f"{name}_events.tsv", sep="\t", index=False)
        scan = tmp_path / "scans" / f"{name}_space-MNI152NLin2009cAsym_desc-preproc_bold.nii.gz"
        scan.parent.mkdir(parents=True, exist_ok=True)
        nibabel.Nifti1Image(np.zeros((2, 2, 2, 3), "f4"), np.eye(4)).to_filename(scan)
    for _ in range(2):  # the first export is not taken for data, and is replaced
        pb.export(raw, onset="cue_time").save(exported, overwrite=True)
    assert sorted(exported.rglob("*.tsv")) == [exported / f"{name}_events.tsv" for name in names]
    _, _, (events,), _ = first_level.first_level_from_bids(
        exported, "slots", "MNI152NLin2009cAsym", derivatives_folder=str(tmp_path / "scans"), t_r=2
    )
    for run, (_, own) in zip(events, timed.groupby("subject"), strict=True):
        np.testing.assert_allclose(run.query("trial_type == 'onset'")["onset"], own["cue_time"])


def test_a_trace_from_the_time_series_of_an_nwb_file(timed, tmp_path):
    pynwb = pytest.importorskip("pynwb")
    own = timed[timed["subject"] == 1]
    trace = trace_of(own, own["sarsa"])
    content = pynwb.NWBFile("test", "test", pd.Timestamp("2024-03-01", tz="UTC").to_pydatetime())
    content.add_acquisition(
        pynwb.TimeSeries(name="dff", data=trace["dff"].to_numpy(), unit="a.u.", timestamps=trace["time"].to_numpy())
    )
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb", "w") as file:
        file.write(content)
    found = [pb.signal(own, recorded="dff", trace=source, event="cue_time") for source in (trace, tmp_path / "a.nwb")]
    pd.testing.assert_frame_equal(found[0].table, found[1].table)

"""The files of MATLAB, R, SPSS, Stata and NWB give the trials that were put into them."""

import pickle
from datetime import UTC, datetime
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import puzzlebox as pb
from puzzlebox.data import read_table

CHOICE, REWARD = [1, 2, 2, 1, 2], [0.5, 0, 1, 1, 0]
FRAME = pd.DataFrame({"choice": CHOICE, "reward": REWARD})


def assert_same(source, **options):
    assert pb.read(source, **options).fingerprint() == pb.read(FRAME).fingerprint()


def cells(*items):
    array = np.empty(len(items), object)
    array[:] = items
    return array


def test_dictionaries_and_arrays(tmp_path):
    assert_same(FRAME.to_dict("list"))
    assert_same(FRAME.to_dict("records"))
    assert len(pb.describe(FRAME.to_dict("list")).data) == 5
    np.savez(tmp_path / "a.npz", choice=CHOICE, reward=REWARD, reward_sizes=[1, 2])
    FRAME.to_feather(tmp_path / "a.feather")
    for path in tmp_path.iterdir():
        assert_same(path)
    with pytest.raises(pb.DataError, match="one length"):
        pb.read({"choice": [1, 2], "reward": [1]})


@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({"choice": CHOICE, "reward": np.array(REWARD)[:, None], "trials": 5, "colours": [1, 2, 3]}, {}),
        ({"run": {"data": {"choice": CHOICE, "outcome": REWARD, "reward": 10}, "trace": np.ones(999)}}, {}),
        ({"t": cells(*({"choice": c, "reward": r, "licks": [1, 2, 3]} for c, r in FRAME.to_numpy()))}, {}),
        ({"t": FRAME.to_records(index=False)}, {}),
        ({"s": {"choice": cells(*map(str, CHOICE)), "reward": REWARD}}, {}),
        ({"M": FRAME.to_numpy()}, {"header": "choice,reward"}),
        ({"M": FRAME.to_numpy()}, {"column": {"choice": "column_1", "reward": "column_2"}}),
    ],
)
def test_the_shapes_that_trials_take_in_matlab(tmp_path, variables, options):
    savemat(tmp_path / "a.mat", variables)
    assert_same(tmp_path / "a.mat", **options)


@given(
    st.lists(st.lists(st.tuples(st.integers(1, 2), st.integers(0, 1)), min_size=2, max_size=6), min_size=2, max_size=5)
)
def test_a_struct_for_each_subject(tmp_path_factory, people):
    records = [{"name": f"p{n}", "a": np.array(own)[:, 0], "r": np.array(own)[:, 1]} for n, own in enumerate(people)]
    savemat(path := tmp_path_factory.getbasetemp() / "people.mat", {"data": cells(*records)})
    found = pb.read(path, column={"choice": "a", "reward": "r"}).table
    assert list(zip(found["subject"], found["name"], found["choice"].astype(int), found["reward"], strict=True)) == [
        (n + 1, f"p{n}", *trial) for n, own in enumerate(people) for trial in own
    ]


def test_several_tables_in_matlab_are_asked_about(tmp_path, answers):
    savemat(path := tmp_path / "a.mat", {"main": FRAME.to_dict("list"), "practice": FRAME[:3].to_dict("list")})
    main, practice = answers(path, "several tables")
    assert (len(main), len(practice)) == (5, 3) and "practice" in main.summary()
    savemat(path, {"choice": [CHOICE, CHOICE[::-1]], "reward": [REWARD, REWARD[::-1]]})
    by_row, by_column = answers(path, "by row")
    assert by_row.reward.tolist() == REWARD + REWARD[::-1] and len(by_column.subject_starts) == 6


def test_matlab_7_3(tmp_path):
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.create_group("data").attrs["MATLAB_class"] = np.bytes_("struct")
        for name, column in FRAME.items():
            file.create_dataset(f"data/{name}", data=[column * 1.0]).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    assert_same(path)


def test_r(tmp_path):
    rdata = pytest.importorskip("rdata")
    rdata.write_rds(tmp_path / "a.rds", FRAME.astype({"choice": "string"}).astype({"choice": "category"}))
    rdata.write_rda(tmp_path / "a.RData", {"people": pd.DataFrame({"age": np.arange(50.0)}), "d": FRAME})
    rdata.write_rds(tmp_path / "list.rds", {"choice": np.array(CHOICE), "reward": np.array(REWARD)})
    for path in tmp_path.iterdir():
        assert_same(path)


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_spss_and_stata_keep_their_codes_and_labels(tmp_path, answers, suffix):
    write = getattr(pytest.importorskip("pyreadstat"), f"write_{suffix}")
    write(FRAME, path := str(tmp_path / f"a.{suffix}"), variable_value_labels={"choice": {1: "left", 2: "right"}})
    assert_same(path)
    assert pb.read(path, column={"choice": "choice_label"}).options == ("left", "right")
    write(FRAME.assign(reward=[1, 2, 1, 1, 2]), path, variable_value_labels={"reward": {1: "win", 2: "loss"}})
    assert [found.reward.tolist() for found in answers(path, "codes or amounts")] == [[1, 0, 1, 1, 0], [1, 2, 1, 1, 2]]


@pytest.mark.parametrize("suffix", ["mat", "rds", "RData", "sav", "dta", "npz", "nwb", "xlsx"])
def test_a_damaged_container_is_named(save, suffix):
    with pytest.raises(pb.DataError, match=f"Cannot read .*a.{suffix}"):
        pb.read(save(f"a.{suffix}", "choice,reward\n" * 20))


@pytest.mark.parametrize(
    ("suffix", "way"), [("edat3", "E-DataAid"), ("psydat", ".csv"), ("pkl", "pb.read"), ("db", "CSV")]
)
def test_an_unsupported_format_comes_with_the_way_out(save, suffix, way):
    with pytest.raises(pb.DataError, match=way):
        pb.read(save(f"a.{suffix}", "choice,reward\na,1\n"))


def nwb(path, columns, start=datetime(2024, 3, 1, tzinfo=UTC), name=None, series=()):
    pynwb = pytest.importorskip("pynwb")
    content = pynwb.NWBFile("test", "test", start, session_id=name, subject=pynwb.file.Subject(subject_id="m1"))
    for column in columns:
        content.add_trial_column(column, column)
    for number, row in enumerate(pd.DataFrame(columns).to_dict("records")):
        content.add_trial(10.0 * number, 10.0 * number + 9, **row)
    for keys in series:
        content.add_acquisition(pynwb.TimeSeries(unit="a.u.", **keys))
    opener = pytest.importorskip("hdmf_zarr").NWBZarrIO if path.suffix == ".zarr" else pynwb.NWBHDF5IO
    with opener(str(path), "w") as file:
        file.write(content)
    return path


@pytest.mark.parametrize("suffix", ["nwb", "zarr"])
def test_nwb_trials_traces_and_events(tmp_path, suffix):
    series = [
        {"name": "dff", "data": np.arange(100.0), "rate": 2.0, "starting_time": 1.0, "conversion": 0.5},
        {"name": "reward", "data": REWARD, "timestamps": np.arange(5) * 10 + 2.0},
        {"name": "lick_a", "data": [1, 1], "timestamps": [1.5, 31.0]},
        {"name": "lick_b", "data": [1, 1, 1], "timestamps": [11.0, 21.0, 41.0]},
    ]
    path = nwb(tmp_path / f"a.{suffix}", {"choice": CHOICE}, series=series)
    licks = {"trials": {"start": "trial start", "choice": {"lick_a": 1, "lick_b": 2}}}
    for trials in (pb.read(path), pb.read(tmp_path), pb.read(path, mapping=licks)):
        assert (trials.choice + 1).tolist() == CHOICE and trials.reward.tolist() == REWARD
    assert trials.table["rt"].tolist() == [1.5, 1, 1, 1, 1]
    assert read_table(path, "dff").to_numpy().tolist() == [[1 + n / 2, n / 2] for n in range(100)]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_reading_never_runs_code_from_a_file(tmp_path):
    zarr, numcodecs = pytest.importorskip("zarr"), pytest.importorskip("numcodecs")
    if not zarr.__version__.startswith("2"):
        pytest.skip("only Zarr 2 writes pickles")
    path, trap = nwb(tmp_path / "a.zarr", FRAME), Trap(tmp_path / "sprung")
    trials = zarr.open_group(str(path))["intervals/trials"]
    attributes = dict(trials["choice"].attrs)
    trials.array("choice", cells(*[trap] * 5), object_codec=numcodecs.Pickle(), overwrite=True).attrs.update(attributes)
    zarr.consolidate_metadata(str(path))
    np.savez(tmp_path / "a.npz", choice=cells(trap, trap))
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(trap))
    for name in ("a.zarr", "a.npz", "a.pkl"):
        with pytest.raises(pb.DataError, match="pickle"):
            pb.read(tmp_path / name)
    assert not trap.path.exists()
    assert type(numcodecs.get_codec({"id": "pickle"})) is numcodecs.Pickle


def test_nwb_sessions_follow_their_start_and_not_their_names(tmp_path):
    nwb(tmp_path / "a.nwb", FRAME[3:], datetime(2024, 1, 2, tzinfo=UTC), "drug")
    nwb(tmp_path / "b.nwb", FRAME[:3], datetime(2023, 12, 30, tzinfo=UTC), "saline")
    trials = pb.read(tmp_path, reset_on="subject")
    assert trials.reward.tolist() == pb.read(pb.convert(trials)).reward.tolist() == REWARD


def test_allen_files_bring_their_schedule_and_free_water(tmp_path):
    columns = {
        "animal_response": [0.0, 1, 0, 1, 2, 0],
        "rewarded_historyL": [True, False, False, False, False, True],
        "rewarded_historyR": [False] * 6,
        "auto_waterL": [0, 0, 1, 1, 1, 1],
        "auto_waterR": [0, 1, 0, 0, 0, 0],
        "reward_probabilityL": [0.7] * 6,
        "reward_probabilityR": [0.1] * 6,
    }
    trials = pb.read(nwb(tmp_path / "a.nwb", columns))
    np.testing.assert_array_equal(trials.reward, [1, 1, 1, 0, np.nan, 1])
    assert trials.table[["p_left", "p_right"]].iloc[0].tolist() == [0.7, 0.1]

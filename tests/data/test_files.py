"""Files as labs save them give the same trials, or a message that names the cause."""

import gzip
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from puzzlebox.data import Events, read, read_table
from puzzlebox.errors import DataError

FRAME = pd.DataFrame(
    {
        "subject": ["007", "007", "Zoë", "Zoë"],
        "trial": [1, 2, 1, 2],
        "choice": ["left", None, "right", "left"],
        "reward": [0.5, None, -1.25, 1250],
    }
)
TEXT = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = TEXT.split("\n", 1)


def save(folder, content, name="data.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_same(path):
    assert read(path).fingerprint() == read(FRAME).fingerprint()


VARIANTS = {
    **{encoding: TEXT.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    **{f"separator {mark!r}": TEXT.replace(",", mark) for mark in "\t;|"},
    "lined up": FRAME.to_string(index=False),
    "decimal commas": TEXT.replace(",", ";").replace(".", ",").replace("1250,0", "1.250"),
    "thousands": TEXT.replace("1250.0", '"1,250"'),
    "old mac": TEXT.replace("\n", "\r"),
    "titles": 'Rig 3, "Bandit" study\nSubject:,007\n\n' + TEXT,
    "blank rows": TEXT.replace("\n", "\n\n,,,\n  \n"),
    "trailing commas": TEXT.replace("\n", ",\n"),
    "trailing commas below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "short rows": TEXT.replace(",,\n", "\n"),
    "row names": HEADER + "\n" + "".join(f"r{row},{line}\n" for row, line in enumerate(BODY.splitlines())),
    "joined files": TEXT.replace("Zoë,1", HEADER + "\nZoë,1"),
    "units and totals": f"{HEADER}\n,,,(ml)\n{BODY}Total,,,1249.25\n",
    "spaces": TEXT.replace(",", " , "),
    "from R": FRAME.to_csv(na_rep="NA"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_text_files(tmp_path, name):
    assert_same(save(tmp_path, VARIANTS[name]))


def test_data_that_resemble_units_or_totals_are_kept(tmp_path):
    assert len(read(save(tmp_path, "subject,choice,reward,note\nSum,a,1,\nSum,b,0,\n"))) == 2
    assert len(read(save(tmp_path, "choice,reward,note\ns,,\ns,1,\nk,0,\n"))) == 3


def test_other_formats(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.to_json(tmp_path / "a.json", orient="records")
    FRAME.to_json(tmp_path / "b.json")
    FRAME.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    save(tmp_path, gzip.compress(TEXT.encode()), "a.csv.gz")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"notes": ["ran late"]}).to_excel(book, sheet_name="notes")
        FRAME.to_excel(book, sheet_name="data", startrow=2, startcol=1, index=False)
    for path in tmp_path.iterdir():
        assert_same(path)


def test_a_failed_formula_is_not_an_empty_cell(tmp_path):
    FRAME.assign(reward=[1, 0, "#DIV/0!", 1]).to_excel(tmp_path / "a.xlsx", index=False)
    with pytest.raises(DataError, match="row 4, column 'reward': '#DIV/0!'"):
        read(tmp_path / "a.xlsx")


def test_a_merged_cell_stands_for_each_of_its_rows(tmp_path):
    FRAME.set_index(["subject", "trial"]).to_excel(tmp_path / "a.xlsx", merge_cells=True)
    assert_same(tmp_path / "a.xlsx")


def test_nwb_foraging_file(tmp_path):
    pynwb = pytest.importorskip("pynwb")
    content = pynwb.NWBFile(
        "test", "test", datetime(2024, 3, 1, tzinfo=UTC), subject=pynwb.file.Subject(subject_id="m1")
    )
    for name in ("animal_response", "rewarded_historyL", "rewarded_historyR"):
        content.add_trial_column(name, name)
    for start, (response, left, right) in enumerate([(0.0, True, False), (2.0, False, False), (1.0, False, True)]):
        content.add_trial(
            start * 1.0, start + 0.5, animal_response=response, rewarded_historyL=left, rewarded_historyR=right
        )
    with pynwb.NWBHDF5IO(tmp_path / "a.nwb", "w") as file:
        file.write(content)
    trials = read(tmp_path / "a.nwb")
    assert trials.options == ("left", "right") and trials.choice.tolist() == [0, -1, 1]
    assert trials.table["reward"].tolist() == [1, 0, 1] and trials.table["subject"].iloc[0] == "m1"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows of data"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81", "not text"),
        ("title\n\n" + TEXT.replace("-1.25", "lots"), r"data.csv, row 6, column 'reward': 'lots'"),
        (TEXT.replace("-1.25", "-1,25"), "row 4 has 5 cells"),
        (TEXT[:-9], "cut short"),
        (TEXT.replace("right", '"right'), "quotation mark"),
        (TEXT.replace("-1.25", '"-1.25'), "quotation mark"),
        ("choice;reward\na;1,250\nb;0\n", "decimals or thousands"),
        ("choice,reward,reward\na,1,0\nb,0,1\n", "More than one column"),
        ("time (ms),event,option\n1,response,a\n", "seconds"),
    ],
)
def test_refusals(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        read(save(tmp_path, content))


@pytest.mark.parametrize(
    ("names", "units"),
    [
        (["rat1.csv", "rat10.csv", "rat2.csv"], ["rat1 1", "rat2 1", "rat10 1"]),
        (["task_007.csv", "task_008.csv"], ["007 1", "008 1"]),
        (["m1_day10.csv", "m1_day2.csv"], ["m1 day2", "m1 day10"]),
        (["day1_m1.csv", "day1_m2.csv", "day2_m1.csv"], ["m1 day1", "m1 day2", "m2 day1"]),
        (["rat_1_1.csv", "rat_1_2.csv", "rat_2_1.csv"], ["1 1", "1 2", "2 1"]),
        (
            ["ann/session1.csv", "bob/session1.csv", "bob/session2.csv"],
            ["ann session1", "bob session1", "bob session2"],
        ),
        (["ann_2024-03-14.csv", "bob_2024-03-15.csv"], ["ann 2024-03-14", "bob 2024-03-15"]),
        (
            ["sub-01/func/sub-01_task-x_run-1_events.tsv", "sub-01/func/sub-01_task-x_run-2_events.tsv"],
            ["01 1", "01 2"],
        ),
    ],
)
def test_subjects_and_sessions_from_file_names(tmp_path, names, units):
    for name in names:
        save(tmp_path, "choice,reward\na,1\nb,0\n", name)
    save(tmp_path, "About these data", "README.txt")
    trials = read(tmp_path)
    first = trials.table.iloc[trials.session_starts[:-1]]
    assert [f"{row.subject} {row.session}" for row in first.itertuples()] == units


def test_unclear_file_names_are_asked_about(tmp_path):
    for name in ("ann_1", "ann_2", "bob_1"):
        save(tmp_path, "choice,reward\na,1\nb,0\n", f"{name}.csv")
    with pytest.raises(DataError, match="--column subject=file_1"):
        read(tmp_path / "*.csv")
    assert len(read(tmp_path, column={"subject": "file_1", "session": "file_2"}).subject_starts) == 3
    assert len(read(tmp_path, column={"subject": "file"}).subject_starts) == 4


def test_columns_of_several_files_are_matched_by_name(tmp_path):
    save(tmp_path, "subject,choice,reward\n1,a,1\n", "first.csv")
    save(tmp_path, "Reward;Subject;Choice\n0,5;1;b\n", "second.csv")
    trials = read(tmp_path)
    assert trials.reward.tolist() == [1, 0.5] and len(trials.session_starts) == 3
    save(tmp_path, "subject,key,reward\n2,a,1\n", "third.csv")
    with pytest.raises(DataError, match=r"third\.csv lacks the column choice"):
        read(tmp_path)


def test_screens_that_are_not_trials_are_asked_about(tmp_path):
    path = save(tmp_path, "trials.thisN,choice,reward\n,,0\n0,a,1\n1,None,0\n2,b,0\n")
    with pytest.raises(DataError, match=r"--where 'trials\.thisN!='"):
        read(path)
    assert read(path, where=["trials.thisN!="]).choice.tolist() == [0, -1, 1]


def test_event_tables_get_the_same_care(tmp_path):
    text = "Bird;Time (s);Event;Side\n007;2,5;response;R\n007;1,5;response;L\n007;4;end;\n"
    events = read(save(tmp_path, text))
    assert isinstance(events, Events) and events.options == ("L", "R")
    assert events.table["time"].tolist() == [1.5, 2.5, 4] and set(events.table["subject"]) == {"007"}


def test_read_table_finds_types_and_keeps_identifiers(tmp_path):
    table = read_table(save(tmp_path, "A study\nanimal;dose;lesion;count\n007;0,5;TRUE;3\n012;NA;FALSE;4\n"))
    assert table["animal"].tolist() == ["007", "012"] and table["lesion"].tolist() == [True, False]
    np.testing.assert_array_equal(table["dose"], [0.5, np.nan])
    assert table["count"].dtype == np.int64

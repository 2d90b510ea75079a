import re
import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from puzzlebox.data import read
from puzzlebox.data.events import events_from_table
from puzzlebox.data.formats.medpc import is_medpc, read_medpc
from puzzlebox.errors import DataError

MEANINGS = {"1": "response left", "3": "response right", "30": "reward left", "20": "end"}
TIME_CODE = {"layout": "time.code", "array": "A", "seconds_per_tick": 0.01, "events": MEANINGS}
VALUES = [f"{2000 * index}.{(1, 3, 30)[index % 3]:03d}" for index in range(1, 29)] + ["59000.020"]


def session(arrays, subject="r1", date="01/02/24", box=1, program="choice", per_row=5):
    lines = [f"Start Date: {date}", f"End Date: {date}", f"Subject: {subject}", "Experiment: 0", "Group: 0"]
    lines += [f"Box: {box}", "Start Time:  9:00:00", "End Time:  9:10:00", f"MSN: {program}", "Z:      10.000"]
    for name, values in arrays.items():
        lines.append(f"{name}:")
        for start in range(0, len(values), per_row):
            lines.append(f"{start:6d}:" + "".join(f" {value:>12}" for value in values[start : start + per_row]))
    return "\n".join(lines) + "\n"


def write(path, *sessions, newline="\r\n", encoding="ascii"):
    path.write_bytes(("File: C:\\MED-PC\\log\n\n\n" + "\n".join(sessions)).replace("\n", newline).encode(encoding))
    return path


def encode(layout, ticks, codes):
    pairs = list(zip(ticks, codes, strict=True))
    if layout == "time.code":
        return {"A": [f"{tick}.{code:03d}" for tick, code in pairs]}, {}
    if layout == "code+time":
        return {"A": [f"{code * 10_000 + tick / 100:.3f}" for tick, code in pairs]}, {"seconds_per_tick": 1}
    if layout == "parallel":
        return {"D": [f"{t}.000" for t in ticks], "E": [f"{c}.000" for c in codes]}, {"times": "D", "codes": "E"}
    letters = dict(zip("ABCD", MEANINGS, strict=True))
    arrays = {name: [f"{tick}.000" for tick, code in pairs if code == int(key)] for name, key in letters.items()}
    return arrays, {"events": {name: MEANINGS[key] for name, key in letters.items()}}


@pytest.mark.parametrize("layout", ["time.code", "code+time", "parallel", "arrays"])
@given(
    acts=st.dictionaries(st.integers(1, 58_000), st.sampled_from([1, 3, 30]), max_size=25),
    padding=st.integers(0, 12),
    per_row=st.sampled_from([1, 5, 8]),
    newline=st.sampled_from(["\n", "\r\n", "\r\r\n", "\r"]),
)
def test_any_record_survives_any_layout(tmp_path_factory, layout, acts, padding, per_row, newline):
    acts = dict(sorted(acts.items())) | {59_000: 20}
    arrays, keys = encode(layout, list(acts), list(acts.values()))
    text = session({name: values + ["0.000"] * padding for name, values in arrays.items()}, per_row=per_row)
    path = write(tmp_path_factory.getbasetemp() / "log", text, newline=newline)
    table = read_medpc([path], TIME_CODE | {"layout": layout} | keys)
    assert list(table["time"]) == [tick / 100 for tick in acts]
    assert list((table["event"] + " " + table["option"].fillna("")).str.strip()) == [
        MEANINGS[str(c)] for c in acts.values()
    ]


@given(cut=st.integers(1, len(session({"A": VALUES})) - 2))
def test_a_log_cut_anywhere_is_refused_with_file_and_line(tmp_path_factory, cut):
    path = write(tmp_path_factory.getbasetemp() / "cut", session({"A": VALUES})[:cut])
    with pytest.raises(DataError, match=r"cut, line \d+: "):
        read_medpc([path], TIME_CODE)


@given(row=st.integers(14, 19), column=st.integers(0, 55), junk=st.sampled_from(["x", "#", ",", "\0", "\xe9", "::"]))
def test_a_garbled_row_is_refused_at_its_line(tmp_path_factory, row, column, junk):
    path = write(tmp_path_factory.getbasetemp() / "garbled", session({"A": VALUES}), newline="\n")
    lines = path.read_text().split("\n")
    lines[row] = lines[row][:column] + junk + lines[row][column + 1 :]
    path.write_bytes("\n".join(lines).encode("cp1252"))
    with pytest.raises(DataError, match=f"garbled, line {row + 1}: "):
        read_medpc([path], TIME_CODE)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (r" +10:.*\n", "", "line 17: this row of array A is numbered 15"),
        ("24000.001", "2400.001", "line 17: time runs backwards"),
        (r" +25:.*\n", "", "line 19: the file stops inside array A"),
        ("Box: 1\n", "", "line 9: expected 'Box:'"),
        ("01/02/24", "31/12/24", "line 4: expected MM/DD/YY"),
    ],
)
def test_damage_is_located(tmp_path, old, new, message):
    with pytest.raises(DataError, match=message):
        read_medpc([write(tmp_path / "log", re.sub(old, new, session({"A": VALUES})))], TIME_CODE)


def test_a_file_cut_between_arrays_is_noticed_beside_a_whole_one(tmp_path):
    path = write(tmp_path / "log", session({"A": VALUES, "C": ["1.000"]}), session({"A": VALUES}, subject="r2"))
    with pytest.raises(DataError, match="stops before C"):
        read_medpc([path], TIME_CODE)


@pytest.mark.parametrize("unit", [1, 0.1, 0.002, 0.001])
def test_a_wrong_unit_is_caught(tmp_path, unit):
    path = write(tmp_path / "log", session({"A": VALUES}))
    with pytest.raises(DataError, match="lasted 600 s"):
        read_medpc([path], TIME_CODE | {"seconds_per_tick": unit})
    assert len(read_medpc([path], TIME_CODE | {"seconds_per_tick": unit, "check_duration": False})) == len(VALUES)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_again_by_an_editor(tmp_path, encoding):
    path = write(tmp_path / "log.txt", session({"A": VALUES}, subject="Müller").rstrip(), encoding=encoding)
    assert is_medpc(path)
    assert read_medpc([path], TIME_CODE)["subject"].tolist() == ["Müller"] * len(VALUES)


def test_a_table_under_a_preamble_is_no_log(tmp_path):
    (tmp_path / "table.csv").write_text("File: rat1\nchoice,reward\nleft,1\n")
    assert not is_medpc(tmp_path / "table.csv")


def test_sessions_are_ordered_by_start_and_counted_once(tmp_path):
    late, early = session({"A": VALUES}, "R1", "01/02/24"), session({"A": VALUES[5:]}, "r1", "12/30/23")
    table = read_medpc([write(tmp_path / "a", late, early), write(tmp_path / "copy", late)], TIME_CODE)
    assert table.groupby(["subject", "session"]).size().to_dict() == {("r1", 1): 24, ("r1", 2): 29}
    with pytest.raises(DataError, match="same start but different data"):
        read_medpc([write(tmp_path / "b", late, late.replace("2000.003", "2001.003"))], TIME_CODE)


def test_unnamed_subjects_are_told_apart_by_box(tmp_path):
    path = write(tmp_path / "log", *(session({"A": VALUES}, subject="0", box=box) for box in (1, 2)))
    assert set(read_medpc([path], TIME_CODE)["subject"]) == {"box 1", "box 2"}


def test_programs_counters_intervals_markers_and_changes(tmp_path):
    other = session(
        {"B": ["3.000", "0.000", "200.000", "200.000", "-987.987", "9.000"], "V": ["300.000"]}, "r2", program="FR1"
    )
    own = {"layout": "arrays", "seconds_per_tick": 1, "events": {"B": "response left"}, "skip": 1, "intervals": True}
    mapping = TIME_CODE | {"programs": {"FR*": own | {"schedule_changes": "V", "totals": {"B(0)": "response left"}}}}
    table = read_medpc([write(tmp_path / "log", session({"A": VALUES}), other)], mapping).query("subject == 'r2'")
    assert (list(table["time"]), list(table["schedule_block"])) == ([0, 200, 400], [1, 1, 2])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"layout": "time code"}, "Did you mean 'time.code'"),
        ({"seconds_per_tik": 1}, "Did you mean 'seconds_per_tick'"),
        ({"seconds_per_tick": "10 ms"}, "cannot be"),
        ({"array": "Q"}, "no variable Q"),
        ({"events": {"1": "respnse left"}}, "Did you mean 'response'"),
        ({"events": {"7": "response left"}}, "codes found are: 1, 3, 20, 30"),
        ({"events": MEANINGS | {"31": "reward rihgt"}}, "no 'response rihgt'"),
        ({"totals": {"Z": "response left"}}, "Z is 10, but there are 9"),
    ],
)
def test_mistakes_in_the_mapping(tmp_path, keys, message):
    with pytest.raises(DataError, match=message):
        read_medpc([write(tmp_path / "log", session({"A": VALUES}))], TIME_CODE | keys)


def draft_for(path):
    """The draft mapping, with every code uncommented and named after itself."""
    with pytest.raises(DataError, match="needs a mapping") as error:
        read_medpc([path], None)
    draft = str(error.value)[str(error.value).index("[medpc]") :]
    return tomllib.loads(re.sub(r'# (\w+) = ""', r'\1 = "e\1"', draft))["medpc"]


def test_the_draft_mapping_works_once_filled_in(tmp_path):
    draft = draft_for(write(tmp_path / "log", session({"A": VALUES})))
    assert draft == TIME_CODE | {"events": {code: f"e{code}" for code in MEANINGS}}


@pytest.mark.parametrize(
    ("name", "last", "counts"),
    [
        ("ExampleFile1", 2825.974, {1: 1447, 2: 56, 4: 69, 12: 2, 29: 106, 30: 71, 32: 53, 34: 54, 36: 72, 41: 106}),
        (
            "example_rat_multipellet",
            3720.35,
            {1: 1, 2: 81, 3: 81, 4: 18, 5: 18, 6: 153, 7: 81, 8: 18, 9: 99, 10: 403, 11: 98, 16: 1012, 100: 1},
        ),
        ("2022-05-13_12h58m_Subject EN#35_1101.txt", 3350.94, {"B": 30, "C": 29}),
    ],
)
def test_real_logs_of_one_session(real_formats, name, last, counts):
    path = real_formats / "medpc" / name
    table = read_medpc([path], draft_for(path))
    assert table["event"].value_counts().to_dict() == {f"e{code}": count for code, count in counts.items()}
    assert table["time"].max() == last


def test_real_log_of_four_sessions(real_formats):
    path = real_formats / "medpc" / "medpc_data_example"
    table = read_medpc([path], draft_for(path))
    counts = pd.crosstab(table["subject"], table["event"])
    assert counts.sum(axis=1).to_dict() == {"C6_01": 385, "C6_02": 707, "C6_03": 759, "C6_04": 655}
    assert counts[["e1", "e2", "e3"]].to_numpy().tolist() == [[68, 1, 58], [131, 8, 184], [96, 11, 226], [14, 1, 220]]
    assert list(table.groupby("subject")["time"].max()) == [3517.18, 3531.6, 3507.11, 3532.49]


PIGEONS = """
[medpc]
layout = "time.code"
array = "A"
seconds_per_tick = 0.01
schedule_changes = "V"
events = {120 = "response left", 130 = "response right", 540 = "reward left", 640 = "reward right", 20 = "end"}
totals = {"C(1)" = "response left", "C(2)" = "response right", "C(3)" = "reward left", "C(4)" = "reward right"}
"""


def test_pigeons_agree_with_their_totals_and_give_the_constant_rate_likelihood(real_data, tmp_path):
    (tmp_path / "lab.toml").write_text(PIGEONS)
    segments = read(real_data / "pigeons-concurrent-vi" / "raw", mapping=tmp_path / "lab.toml").segments
    keys = segments.assign(left=segments["destination"] >= 0).groupby(["subject", "option"])
    departures, time = keys["left"].sum(), keys["duration"].sum()
    likelihood = (departures * np.log(departures / time) - departures).groupby("subject").sum()
    assert list(departures.groupby("subject").sum()) == [42181, 17650, 9056, 11920]
    assert list(segments.groupby("subject")["reward"].sum()) == [2338, 2091, 1972, 2014]
    assert list(likelihood) == approx([-55175.9, -37261.9, -25065.1, -29652.3], abs=0.05)


def test_pigeon_log_agrees_with_its_authors_decoding(real_data):
    folder = real_data / "pigeons-concurrent-vi"
    ours = events_from_table(read_medpc([folder / "raw" / "p004_s50_japede"], tomllib.loads(PIGEONS)["medpc"])).table
    theirs = pd.read_csv(folder / "p004s50.csv")
    assert list(ours["time"]) == approx(list(theirs["session_time_sec"]))
    assert list((ours["event"] == "response") & (ours["option"] == "left")) == list(theirs["event_key"] == 120)


def test_a_reward_on_the_tick_of_its_response_follows_it_whichever_array_is_named_first(tmp_path):
    file = write(tmp_path / "log", session({"A": [5, 9, 590], "B": [9, 14], "C": [7, 14]}))
    events = {"B": "reward", "A": "response left", "C": "response right"}
    medpc = {"layout": "arrays", "seconds_per_tick": 1, "events": events}
    trials = read(file, mapping={"medpc": medpc, "trials": {"choice": "response", "reward": "reward"}})
    assert trials.reward.tolist() == [0, 0, 1, 1, 0]

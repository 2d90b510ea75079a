"""What we write reads back to the same data, in any order, and stays text in a spreadsheet."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from puzzlebox.data import convert, read, read_table, safe_filename, write_table
from puzzlebox.errors import DataError, PuzzleboxError

LABELS = ["-1", "1", "left", "=A1", "+x", "@b", "'=c", 'say "hi"', "a,b", "two\nlines", "$é$", "007", "0.5", "none"]
FINITE = st.floats(allow_nan=False, allow_infinity=False)


@st.composite
def studies(draw):
    options = draw(st.lists(st.sampled_from(LABELS), min_size=2, max_size=4, unique=True))
    keys = st.tuples(st.sampled_from(LABELS), st.integers(1, 2), st.integers(1, 2), st.integers(0, 9))
    frame = pd.DataFrame(
        draw(st.lists(keys, min_size=2, max_size=25, unique=True)), columns=["subject", "session", "block", "trial"]
    )

    def column(first, values):
        return [first, *draw(st.lists(values, min_size=len(frame) - 1, max_size=len(frame) - 1))]

    frame["choice"] = column(options[0], st.sampled_from([*options, None]))
    frame["reward"] = column(1.0, st.floats(-1e9, 1e9) | st.none())
    frame["forced"] = column(False, st.booleans())
    reset_on = draw(st.sampled_from(["block", "session", "subject"]))
    return frame, {"options": options, "reset_on": reset_on, "empty_reward": "none"}


@given(studies(), st.integers(0, 99))
def test_row_order_changes_nothing(study, seed):
    frame, options = study
    shuffled = frame.sample(frac=1, random_state=seed)
    assert read(shuffled, **options).fingerprint() == read(frame, **options).fingerprint()


@given(studies(), st.sampled_from(["csv", "tsv", "parquet"]))
def test_a_converted_table_reads_back_with_no_options(tmp_path_factory, study, suffix):
    frame, options = study
    path = tmp_path_factory.getbasetemp() / f"clean.{suffix}"
    convert(frame, path, overwrite=True, **options)
    again, original = read(path), read(frame, **options)
    assert (again.fingerprint(), again.reset_on) == (original.fingerprint(), original.reset_on)


@given(st.lists(FINITE, min_size=1))
def test_floats_survive_exactly(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "floats.csv"
    write_table(pd.DataFrame({"choice": "a", "reward": values}), path, overwrite=True)
    assert read(path).reward.tolist() == read_table(path)["reward"].tolist() == values


def test_the_fingerprint_follows_the_data():
    frame = pd.DataFrame({"subject": 1, "choice": ["a", "b"], "reward": [1, 0]})
    changed = [frame, frame.assign(subject=2), frame.assign(choice=["b", "a"]), frame.assign(reward=[1, 1e-300])]
    assert len({read(table).fingerprint() for table in changed}) == 4


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    table = pd.DataFrame({"=head": ["=1+1", "-1", "-x", "@a", "'=b", "+2.5"], "value": -1.5})
    write_table(table, tmp_path / "a.csv")
    rows = list(csv.reader((tmp_path / "a.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=head", "'=1+1", "-1", "'-x", "'@a", "''=b", "+2.5"]
    assert rows[1][1] == "-1.5"
    pd.testing.assert_frame_equal(read_table(tmp_path / "a.csv"), table)


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "taken.csv").mkdir()
    with pytest.raises(PuzzleboxError, match="Cannot write"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "taken.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["taken.csv"]


def test_missing_values_can_be_spelt_out(tmp_path):
    write_table(pd.DataFrame({"a": [0.1, np.nan], "b": [None, "x"]}), tmp_path / "a.tsv", missing="n/a")
    assert (tmp_path / "a.tsv").read_text() == "a\tb\n0.1\tn/a\nn/a\tx\n"


def test_a_mapping_records_the_choices_and_keywords_override_it(tmp_path):
    source = tmp_path / "raw.csv"
    source.write_text("subject,block,key,won,cue\n1,1,f,1,x\n1,1,99,0,y\n1,2,j,0,x\n")
    (tmp_path / "groups.csv").write_text("subject,group\n1,sham\n")
    options = {"column": {"choice": "key", "reward": "won", "state": "none"}, "missed": 99, "reset_on": "block"}
    convert(
        source,
        tmp_path / "clean.csv",
        save_mapping=tmp_path / "lab.toml",
        covariates=tmp_path / "groups.csv",
        **options,
    )
    trials = read(source, mapping=tmp_path / "lab.toml")
    assert trials.fingerprint() == read(source, **options).fingerprint() == read(tmp_path / "clean.csv").fingerprint()
    assert set(trials.table["group"]) == {"sham"}
    assert read(source, mapping=tmp_path / "lab.toml", reset_on="session").memory_starts.tolist() == [0, 3]
    with pytest.raises(DataError, match="overwrite"):
        convert(source, source, **options)


def test_file_names_are_safe_and_distinct():
    names = [safe_filename(label) for label in ("../x", "a/b", "a_b", "a:b", "CON", "", "..", "x" * 300)]
    assert len(set(names)) == 8 and names[2] == "a_b" and "CON" not in names
    assert all(name and len(name) < 70 and name[0] != "." and not set(name) & set("/\\:") for name in names)

"""Results line up with the table that they came from, and no file is lost."""

import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb
from puzzlebox.cli import main

VALUES = {"learning_rate": 0.3, "inverse_temperature": 4}


@pytest.fixture(scope="module")
def study():
    return pb.simulate("q-learning", "reversal", VALUES, subjects=3, trials=60, seed=1)


INDEXES = {
    "filtered": lambda table: table.query("trial > 10"),
    "shuffled": lambda table: table.sample(frac=1, random_state=0),
    "repeated": lambda table: pd.concat([own.reset_index(drop=True) for _, own in table.groupby("subject")][::-1]),
    "text": lambda table: table.set_axis([f"row{len(table) - n}" for n in range(len(table))]),
    "keys": lambda table: table.assign(count=table["trial"]).set_index(["subject", "count"]).iloc[::-1],
}


@pytest.mark.parametrize("kind", INDEXES)
def test_columns_assigned_back_land_on_their_own_trials(study, kind):
    table = INDEXES[kind](study.assign(tag=np.arange(len(study))))
    fit = pb.fit("q-learning", table)
    for result in (fit.trials, pb.replay("q-learning", table, VALUES), pb.regressors(table)):
        assert result.index.equals(table.index)
        assert table.assign(again=result["tag"]).eval("again == tag").all()
        assert result.groupby("subject").ngroups == 3
    plain = table.reset_index("subject" if kind == "keys" else None).sort_values("tag", ignore_index=True)
    pd.testing.assert_frame_equal(pb.describe(table).summary, pb.describe(plain).summary)
    pd.testing.assert_frame_equal(
        pb.check(fit, copies=19).table, pb.check(pb.fit("q-learning", plain), copies=19).table
    )


def test_rows_that_a_condition_keeps_keep_their_index(study):
    table = study.assign(tag=np.arange(len(study))).set_axis(np.arange(len(study))[::-1] * 2)
    result = pb.replay("q-learning", table, VALUES, where=["trial>20"])
    assert table.assign(again=result["tag"]).eval("again == tag").equals(table["trial"] > 20)


def test_both_steps_of_a_wide_row_have_its_index():
    wide = pd.DataFrame(
        {"choice1": [1, 2, 1], "state2": [1, 2, 2], "choice2": [2, 1, 1], "reward": [0, 1, 1]}, [7, 5, 9]
    )
    result = pb.replay("sarsa", wide, VALUES)
    assert wide.assign(again=result.query("step == 2")["reward"]).eval("again == reward").all()


@pytest.mark.filterwarnings("ignore:The inplace keyword")
@pytest.mark.parametrize(
    "edit",
    [
        lambda table: table.__setitem__("reward", 2 * table["reward"] - 1),
        lambda table: table.loc.__setitem__((5, "reward"), 7.0),
        lambda table: table.__setitem__("forced", table["trial"] < 5),
        lambda table: table.drop(index=3, inplace=True),
        lambda table: table.sort_values("reward", inplace=True),
    ],
)
def test_an_edit_to_a_table_that_was_read_is_refused_with_advice_that_works(study, edit):
    data = pb.read(study.assign(session=1 + study["trial"] // 30), reset_on="subject")
    edit(data.table)
    for use in (pb.describe, pb.behavior.statistics, lambda data: pb.fit("q-learning", data)):
        with pytest.raises(pb.DataError, match="changed after it was read") as error:
            use(data)
    again = eval(str(error.value).partition("Read it again: ")[2])
    assert again.reset_on == "subject"
    assert np.nansum(again.reward) == data.table["reward"].sum()


def test_an_edit_to_events_is_refused():
    data = pb.read(pb.simulate("constant-rate", "concurrent-vi(duration=100)"))
    data.table["time"] *= 2
    with pytest.raises(pb.DataError, match="'time'"):
        pb.fit("constant-rate", data)


def test_a_column_may_be_added_and_later_edits_leave_a_fit_alone(study):
    data = pb.read(study)
    data.table["dose"] = 1.0
    fit = pb.fit("q-learning", data)
    data.table["reward"] = 5.0
    assert fit.trials["reward"].equals(study["reward"])
    assert (fit.trials["dose"] == 1).all()


@pytest.mark.parametrize(
    ("model", "task", "given"),
    [("q-learning+bias", "history-trap", {"bias_prudent": 1.0}), ("q-learning+bias", "puzzle-box", {"bias": 0.5})],
)
def test_a_simulation_keeps_its_reference_option_in_a_file(tmp_path, model, task, given):
    table = pb.simulate(model, task, given, subjects=2, trials=30)
    table.to_csv(tmp_path / "plain.csv", index=False)
    pb.convert(table, tmp_path / "clean.csv")
    expected = pb.log_likelihood(model, table, table.attrs["parameters"])
    for name in ("plain.csv", "clean.csv"):
        assert pb.read(tmp_path / name).options == pb.task(task).layout.options
        assert pb.log_likelihood(model, tmp_path / name, table.attrs["parameters"]) == pytest.approx(expected)


def test_an_identifier_is_not_taken_for_the_state(study):
    table = study.assign(state=[f"id{row}" for row in range(len(study))])
    with pytest.raises(pb.DataError, match="--column state=none"):
        pb.read(table)
    assert pb.read(table, column={"state": "none"}).states == ("",)
    many = pd.DataFrame(
        {"choice": np.arange(4000) % 500, "reward": np.arange(4000) % 3, "state": np.arange(4000) % 2000}
    )
    with pytest.raises(pb.DataError, match="500,000 states times options"):
        pb.read(many)


def test_convert_replaces_a_file_only_when_told_and_never_one_that_it_reads(study, tmp_path):
    mine, people, mapping = (tmp_path / name for name in ("mine.csv", "people.csv", "lab.toml"))
    texts = {mine: "notes", people: "subject,age\n1,20\n2,30\n3,40\n", mapping: "# mine\n"}
    for path, text in texts.items():
        path.write_text(text)
    attempts = [
        {"output": mine},
        {"output": tmp_path / "new.csv", "save_mapping": mine},
        {"output": people, "covariates": people, "overwrite": True},
        {"save_mapping": people, "covariates": people, "overwrite": True},
        {"save_mapping": mapping, "mapping": mapping, "overwrite": True},
        {"output": tmp_path / "both", "save_mapping": tmp_path / "both"},
    ]
    for attempt in attempts:
        with pytest.raises(pb.PuzzleboxError):
            pb.convert(study, **attempt)
    assert {path: path.read_text() for path in tmp_path.iterdir()} == texts

    pb.convert(study, mine, save_mapping=mapping, overwrite=True, missed="x")
    pb.convert(study, mine, save_mapping=mapping, mapping=mapping)
    assert pb.read(mine).fingerprint() == pb.read(study).fingerprint()


def test_results_saved_among_the_data_are_not_read_as_data(study, tmp_path):
    for subject, own in study.groupby("subject"):
        own.to_csv(tmp_path / f"rat{subject}.csv", index=False)
    for output in (tmp_path / "results", tmp_path / "results", tmp_path, tmp_path):
        assert main(["fit", str(tmp_path), "--model", "q-learning", "-o", str(output)]) == 0
        assert len(pb.load(output).trials) == len(study)


@pytest.mark.parametrize("index", [np.arange(12), np.arange(12) % 4])
def test_a_selection_made_from_the_input_goes_by_its_rows(index):
    subject, trial = np.tile(["s1", "s2", "s3"], 4), np.arange(12) // 3
    table = pd.DataFrame({"subject": subject, "trial": trial, "choice": ["a", "b"] * 6, "reward": 1}, index=index)
    trials = pb.read(table)
    for source in (table, trials.table):
        assert trials.select(source["subject"] == "s1").table["subject"].tolist() == ["s1"] * 4

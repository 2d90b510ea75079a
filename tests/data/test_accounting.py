"""Every file, sheet and row is used or named, and no session is counted twice."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import puzzlebox as pb


def session(seed, rows=60, **columns):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"choice": rng.choice(["a", "b"], rows), "reward": rng.integers(0, 2, rows)} | columns)


def subjects(trials):
    return list(trials.table["subject"].unique())


def test_the_summary_names_what_a_folder_holds_besides(save, tmp_path):
    text = "A title\nchoice,reward,note\n,(ml),\na,1,x\n\n# paused\nchoice,reward,note\nb,0,x\nTotal,1,\n"
    for name in ("rat1.csv", "rat2.csv", "README.txt", "old.mat"):
        save(name, text)
    summary = pb.read(tmp_path).summary()
    assert "4 trials" in summary and "as notes: README.txt" in summary and "old.mat" in summary
    for kind in ("above the header", "units", "empty", "comments", "repeats of the header", "totals"):
        assert f"{kind} (2)" in summary


def test_a_linked_folder_is_read_once(save, tmp_path):
    save("study/rat1.csv", session(1))
    save("elsewhere/rat2.csv", session(2))
    (tmp_path / "study/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "study")
    assert len(pb.read(tmp_path / "study")) == 120


def test_a_condition_does_not_drop_a_file_that_lacks_its_column(save, tmp_path, answers):
    for number in (1, 2, 3):
        save(f"task_{number}.csv", session(number, 20, **({} if number == 2 else {"screen": ["intro", "task"] * 10})))
    with pytest.raises(pb.DataError, match=r"task_2\.csv lacks the column screen") as error:
        pb.read(tmp_path, where=["screen=task"])
    assert "--where 'file!=task_2'" in str(error.value) and "--where 'screen=task|'" in str(error.value)
    without = pb.read(tmp_path, where=["screen=task", "file!=task_2"])
    assert subjects(without) == [1, 3] and "leaves nothing of" in without.summary()
    assert np.diff(pb.read(tmp_path, where=["screen=task|"]).subject_starts).tolist() == [10, 20, 10]


def test_a_run_without_feedback_has_no_column_of_rewards(save, tmp_path):
    save("sub-01_task-x_run-2_events.tsv", session(2, 8)[["choice"]].assign(onset=range(8)))
    save("sub-01_task-x_run-1_events.tsv", session(1, 20, onset=range(20)))
    trials = pb.read(tmp_path)
    assert len(trials) == 28 and np.isnan(trials.reward).tolist() == [False] * 20 + [True] * 8
    assert "no column of rewards" in trials.summary()


def test_rewards_under_another_name_are_not_taken_for_no_feedback(save, tmp_path, answers):
    save("rat1.csv", session(1))
    save("rat2.csv", session(2).rename(columns={"reward": "pellet"}))
    renamed, unseen, left_out = answers(tmp_path, "rat2.csv lacks the column reward")
    assert renamed.reward.tolist() == [*session(1)["reward"], *session(2)["reward"]]
    assert np.isnan(unseen.reward).sum() == 60 and subjects(left_out) == ["rat1"]


@pytest.mark.parametrize("name", ["rat1 (1).csv", "rat1 - Copy.csv", "rat9.csv", "zz_backup/rat1.csv"])
def test_a_copy_is_noticed_whatever_it_is_called(save, tmp_path, answers, name):
    for number in (1, 2, 3):
        save(f"rat{number}.csv", session(number))
    save(name, session(1).to_csv(sep=";"))
    dropped, kept = answers(tmp_path, "Are they copies")
    assert subjects(dropped) == ["rat1", "rat2", "rat3"] and "as copies" in dropped.summary()
    assert dropped.reward.tolist() == pd.concat(map(session, (1, 2, 3)))["reward"].tolist()
    assert len(kept) == 240


def test_a_copy_that_names_its_subject_is_read_once(save, tmp_path):
    for name, number in {"one": 1, "two": 2, "one, final": 1}.items():
        save(f"{name}.csv", session(number, subject=number))
    trials = pb.read(tmp_path)
    assert len(trials) == 120 and "one, final.csv" in trials.summary()


def test_a_copy_inside_a_table_and_one_cut_short(answers):
    frames = [session(seed, 200, subject=seed) for seed in (1, 2, 3)]
    dropped, _ = answers(pd.concat([*frames, frames[1].head(120).assign(subject=0)]), "subject 0 .*as subject 2")
    assert subjects(dropped) == [1, 2, 3]


def test_subjects_who_merely_behave_alike_are_no_copies(save, tmp_path):
    for number in range(4):
        save(
            f"rat{number}.csv", pd.DataFrame({"choice": list("ab") * 30 if number < 2 else "a", "reward": [0, 1] * 30})
        )
    assert len(pb.read(tmp_path)) == 240
    for number in range(4):
        save(f"rat{number}.csv", session(0, 15, rt=np.random.default_rng(number).random(15)))
    assert len(pb.read(tmp_path)) == 60


def test_a_copy_of_timed_events(save, tmp_path, answers):
    for name, seed in {"bird1": 1, "bird2": 2, "bird2 again": 2}.items():
        time = np.random.default_rng(seed).exponential(1, 40).cumsum()
        save(f"{name}.csv", pd.DataFrame({"time": time, "event": "response", "option": list("ab") * 20}))
    dropped, kept = answers(tmp_path, "Are they copies")
    assert (subjects(dropped), len(kept)) == (["bird1", "bird2"], 120)


def test_bids_derivatives_and_ibl_revisions(save, tmp_path):
    for number in (1, 2):
        for folder in ("bids", "bids/derivatives/model"):
            save(f"{folder}/sub-0{number}/func/sub-0{number}_task-x_events.tsv", session(number))
    assert subjects(pb.read(tmp_path / "bids")) == ["01", "02"]
    assert len(pb.read(tmp_path / "bids/derivatives")) == 120
    for seed, folder in enumerate(["2020-01-01/001/alf", "2020-01-01/001/alf/#2025-03-03#", "2020-01-02/001/alf"]):
        (path := tmp_path / "ibl/M1" / folder).mkdir(parents=True)
        session(seed).to_parquet(path / "_ibl_trials.table.pqt")
    trials = pb.read(tmp_path / "ibl")
    assert trials.reward.tolist() == [*session(1)["reward"], *session(2)["reward"]] and subjects(trials) == ["M1"]


def test_a_hidden_sheet_is_named_and_read_only_on_request(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        session(1, 20).to_excel(book, sheet_name="data", index=False)
        session(2, 30).to_excel(book, sheet_name="old", index=False)
        book.sheets["old"].sheet_state = "hidden"
    assert len(pb.read(path)) == 20 and "old in book.xlsx" in pb.read(path).summary()
    assert len(pb.read(path, table="old")) == 30 and len(pb.read(path, table="*")) == 50
    with pytest.raises(pb.DataError, match="It has: data, old"):
        pb.read(path, table="new")


def test_a_formula_that_was_never_calculated_is_no_empty_cell(tmp_path):
    book = openpyxl.Workbook()
    for row in [("choice", "reward"), ("a", 1), ("b", 0), ("a", "=B2*2")]:
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(pb.DataError, match="B4 was never calculated"):
        pb.read(tmp_path / "book.xlsx")


def test_merged_cells_in_an_open_document(tmp_path):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'

    twice, covered = cell(1, 'table:number-columns-repeated="2"'), "<table:covered-table-cell/>"
    rows = [
        cell("choice") + cell("reward") + cell("forced"),
        twice + cell(1, 'table:number-rows-spanned="3"'),
        cell(2) + cell(0) + covered,
        twice + covered,
        cell(2) + cell(1),
    ]
    spaces = " ".join(f'xmlns:{x}="urn:oasis:names:tc:opendocument:xmlns:{x}:1.0"' for x in ("office", "table", "text"))
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path := tmp_path / "book.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name='s'>{body}"
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert pb.read(path).scored.tolist() == [False, False, False, True]


def test_ditto_marks_do_not_swallow_rows_but_notes_may_have_lines(save):
    with pytest.raises(pb.DataError, match="row 3 makes one cell of 2 rows"):
        pb.read(save("ditto.csv", 'choice,reward,note\na,1,ok\nb,0,"\nb,1,"\na,0,x\n'))
    assert len(pb.read(save("notes.csv", 'choice,reward,note\na,1,"slow,\nthen fast"\nb,0,x\n'))) == 2


@pytest.mark.parametrize("row", ["{}\t{}", "{},{}", "  {:.3e}   {:.3e}", "side{};{},0"])
def test_a_file_without_a_header(save, row):
    choices, rewards = [1, 2, 1, 1, 2, 1], [1, 0, 1, 1, 1, 0]
    path = save("rat.txt", "".join(row.format(*pair) + "\n" for pair in zip(choices, rewards, strict=True)))
    with pytest.raises(pb.DataError, match="--header"):
        pb.read(path)
    numbered = pb.read(path, header="none", column={"choice": "column_1", "reward": "column_2"})
    for trials in (pb.read(path, header="choice,reward"), numbered):
        assert (trials.choice + 1).tolist() == choices and trials.reward.tolist() == rewards
    with pytest.raises(pb.DataError, match="3 names"):
        pb.read(path, header="trial,choice,reward")


@pytest.mark.parametrize("name", ["Δ1", "Ж1", "€5", "Île", "小鼠"])
def test_valid_utf8_is_utf8(save, name):
    text = "subject,choice,reward\n" + "1,a,1\n" * 15 + f"{name},b,0\n"
    assert subjects(pb.read(save("rats.csv", text))) == ["1", name]

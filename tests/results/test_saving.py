import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb
from puzzlebox.results.provenance import hash_of


@pytest.fixture(scope="module")
def fitted():
    table = pb.simulate("q-learning", "reversal", subjects=4, trials=40)
    table["subject"] = np.array(["007", "=1+1", "NA x", "-b"])[table["subject"] - 1]
    return pb.fit("q-learning", table, method="em")


@pytest.fixture(scope="module")
def other(fitted):
    return pb.fit("actor-critic", fitted.data)


def test_a_fit_loads_as_it_was_saved(fitted, tmp_path):
    fitted.save(tmp_path)
    loaded = pb.load(tmp_path)
    for name in ("parameters", "group", "trials"):
        saved = getattr(fitted, name).reset_index(drop=True)
        pd.testing.assert_frame_equal(getattr(loaded, name).astype(object), saved.astype(object), check_exact=True)
    assert "'=1+1" in (tmp_path / "parameters.csv").read_text()
    assert loaded.run["input"]["hash"] == hash_of(fitted.data) != hash_of(pb.read(fitted.data.table.assign(age=3)))
    assert {"format_version", "versions", "seed", "options"} <= set(loaded.run)


def test_a_folder_of_format_1_opens():
    loaded = pb.load(Path(__file__).parent / "saved_format_1")
    assert loaded.parameters["subject"].tolist() == ["007", "008"]
    assert loaded.draws["learning_rate"].shape == (2, 10, 2)
    assert pb.log_likelihood(loaded.model, loaded.trials.iloc[:, :5], loaded.parameters) == pytest.approx(
        loaded.log_likelihood
    )


def test_nothing_is_overwritten_unasked_and_the_users_own_files_never(fitted, other, tmp_path):
    fitted.save(tmp_path / "earlier")
    (tmp_path / "earlier/notes.txt").write_text("mine")
    with pytest.raises(pb.PuzzleboxError, match="earlier result"):
        other.save(tmp_path / "earlier")
    other.save(tmp_path / "earlier", overwrite=True)
    left = {file.name for file in (tmp_path / "earlier").iterdir()}
    assert left == {"notes.txt", "parameters.csv", "trials.csv", "run.json"}
    (tmp_path / "trials.csv").write_text("raw data")
    with pytest.raises(pb.PuzzleboxError, match="stays"):
        other.save(tmp_path, overwrite=True)
    assert (tmp_path / "trials.csv").read_text() == "raw data"


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("moves_allowed", range(9))
def test_an_interrupted_write_leaves_the_earlier_result_whole(
    fitted, other, tmp_path, monkeypatch, moves_allowed, killed
):
    fitted.save(tmp_path)
    move, moves = Path.replace, []

    def fragile_move(source, target):
        moves.append(source)
        if len(moves) == moves_allowed + 1 or (killed and len(moves) > moves_allowed):  # the killed cannot clean up
            raise KeyboardInterrupt
        return move(source, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", fragile_move)
        other.save(tmp_path, overwrite=True)
    loaded = pb.load(tmp_path)
    assert loaded.model == "q-learning"
    assert "inverse_temperature" in loaded.parameters
    np.testing.assert_array_equal(loaded.trials["value_a"], fitted.trials["value_a"])


def test_loading_runs_no_code_and_refuses_a_later_format(fitted, tmp_path):
    fitted.save(tmp_path)
    (tmp_path / "model.py").write_text("raise SystemExit")
    run = json.loads((tmp_path / "run.json").read_text()) | {"model": f"{tmp_path}/model.py:Model"}
    (tmp_path / "run.json").write_text(json.dumps(run))
    assert len(pb.load(tmp_path).parameters) == 4
    (tmp_path / "run.json").write_text(json.dumps(run | {"format_version": 99}))
    with pytest.raises(pb.PuzzleboxError, match="newer puzzlebox"):
        pb.load(tmp_path)


def edit(file, change):
    change(pd.read_csv(file, dtype=str, keep_default_na=False)).to_csv(file, index=False)


def test_columns_are_loaded_by_name(fitted, tmp_path):
    fitted.save(tmp_path)
    edit(tmp_path / "parameters.csv", lambda table: table.assign(age="30").iloc[::-1, ::-1])
    loaded = pb.load(tmp_path).parameters[::-1]
    assert loaded["subject"].tolist() == fitted.parameters["subject"].tolist()
    assert loaded["learning_rate"].tolist() == fitted.parameters["learning_rate"].tolist()
    edit(tmp_path / "parameters.csv", lambda table: table.drop(columns="learning_rate"))
    with pytest.raises(pb.PuzzleboxError, match="lost the column 'learning_rate'"):
        pb.load(tmp_path)


@pytest.mark.parametrize("format_version", [1, 2])
@pytest.mark.parametrize("name", ["parameters.csv", "trials.csv", "group.csv"])
@pytest.mark.parametrize("within_a_row", [False, True])
def test_a_truncated_table_is_refused(fitted, tmp_path, format_version, name, within_a_row):
    if format_version == 1:
        shutil.copytree(Path(__file__).parent / "saved_format_1", tmp_path, dirs_exist_ok=True)
    else:
        fitted.save(tmp_path)
    text = (tmp_path / name).read_text()
    (tmp_path / name).write_text(text[:-6] if within_a_row else text[: text.rindex("\n", 0, -1) + 1])
    with pytest.raises(pb.PuzzleboxError, match="Cannot load"):
        pb.load(tmp_path)

"""`inspect` shows what a file holds, and its draft becomes a mapping that reads it."""

import re
import tomllib

import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb
from puzzlebox.cli import main


@pytest.fixture
def untidy():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"key": rng.choice(["f", "j"], 80), "win": rng.integers(1, 3, 80), "onset": rng.permutation(80)}
    )
    frame.loc[9, "key"] = "escape"
    return frame.assign(loss=rng.integers(0, 2, 80) * 5, block=1)


def first_answers(text):
    """Uncomment the first answer to each question."""
    paragraphs = (re.sub(r"(?m)^# (?=[\w.]+ = )", "", each, count=1) for each in text.split("\n\n"))
    return "\n\n".join(paragraphs)


def test_answering_the_draft_leads_to_the_trials(save, untidy, tmp_path, capsys):
    path, drafts = save("rats.csv", untidy), [tmp_path / "one.toml", tmp_path / "two.toml"]
    for draft, earlier in zip(drafts, ([], ["--mapping", str(drafts[0])]), strict=True):
        assert main(["inspect", str(path), "-o", str(draft), *earlier]) == 0
        draft.write_text(first_answers(draft.read_text()))
    shown = capsys.readouterr().out
    assert "80 rows and 5 columns" in shown and re.search(r"key +80 +3 .*escape \(1\)", shown)
    trials, ordered = pb.read(path, mapping=drafts[1]), untidy.sort_values("onset")
    assert trials.options == ("f", "j") and trials.table["reward"].tolist() == ordered.eval("win - loss").tolist()
    settled = pb.inspect(path, mapping=drafts[1])
    assert not settled.questions and settled.data.fingerprint() == trials.fingerprint()


def test_what_a_file_says_stays_a_comment():
    names = ['key"\nreset_on = "subject', "button\r[medpc]\x1b"]
    frame = pd.DataFrame({name: ["a\nmissed = 1", "b"] for name in names}).assign(reward=[0, 1])
    text = pb.inspect(frame).mapping()
    assert tomllib.loads(text) == {}
    assert tomllib.loads(first_answers(text))["column"]["choice"] in names


def test_events_get_a_draft_of_their_recipe(save):
    path = save("log.csv", "time,event\n1,nose left\n2,pellet\n3,nose right\n")
    draft = pb.inspect(path).mapping().replace('# reward = [""]', 'reward = ["pellet"]')
    mapping = tomllib.loads(re.sub(r'# ("nose (\w+)") = ""', r'\1 = "\2"', draft))
    assert pb.read(path, mapping=mapping).table[["choice", "reward"]].to_numpy().tolist() == [["left", 1], ["right", 0]]


def test_a_faulty_cell_is_shown_and_a_draft_replaces_nothing(save):
    found = pb.inspect(path := save("a.csv", "choice,reward\na,1\nb,lots\n"))
    assert "'lots'" in repr(found) and found.columns["column"].tolist() == ["choice", "reward"]
    with pytest.raises(pb.PuzzleboxError, match="being read"):
        found.save(path, overwrite=True)
    with pytest.raises(pb.PuzzleboxError, match="exists"):
        found.save(save("lab.toml", "# mine"))

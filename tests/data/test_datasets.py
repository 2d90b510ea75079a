"""The public data sets agree with tables and figures made from them independently, and download safely."""

import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest

from puzzlebox.data import datasets, read
from puzzlebox.data.datasets.catalogue import CATALOGUE
from puzzlebox.errors import DataError, PuzzleboxError


@pytest.mark.parametrize("name", ["mice-baited", "people-go-nogo", "people-risky-choice", "people-two-step"])
def test_originals_agree_with_their_tables(real_data, name):
    built, table = datasets.load(name), read(real_data / name / "trials.csv")
    assert built.fingerprint() == table.fingerprint()
    for column in table.table.select_dtypes("number"):
        np.testing.assert_array_equal(built.table[column], table.table[column])


@pytest.mark.parametrize(
    ("name", "experiment", "subjects", "rows", "stretches"),
    [
        ("mice-dopamine", 1, 5, 15_275, 55),
        ("people-exploration", 1, 45, 9_000, 900),
        ("people-exploration", 2, 44, 8_800, 880),
        ("people-forced-and-forgone", 1, 24, 24 * 720, 24 * 12),
        ("people-forced-and-forgone", 2, 24, 24 * 640, 24 * 16),
        ("people-iowa", 1, 504, 50_400, 504),
        ("people-probability-matching", 1, 84, 25_200, 84),
    ],
)
def test_sizes(real_data, name, experiment, subjects, rows, stretches):
    trials = datasets.load(name, experiment=experiment)
    assert (len(trials.subject_starts) - 1, len(trials), len(trials.memory_starts) - 1) == (subjects, rows, stretches)


def test_codings(real_data):
    decks = np.bincount(datasets.load("people-iowa").choice) / 50_400
    assert decks == pytest.approx([0.152, 0.310, 0.237, 0.301], abs=5e-4)
    matching = datasets.load("people-probability-matching")
    assert matching.choice[matching.table["trial"] > 200].mean() == pytest.approx(0.771, abs=5e-4)
    assert (matching.forgone[np.arange(len(matching)), matching.choice] == matching.reward).all()
    second = datasets.load("people-forced-and-forgone", experiment=2)
    assert second.scored.mean() == np.isnan(second.forgone).mean() == 0.5


def test_pigeons_switch_as_counted_from_their_logs(real_data):
    stays = datasets.load("pigeons-concurrent-vi").stays
    switches = stays[~stays["censored"]].groupby("subject").size()
    assert switches.to_dict() == {"p004": 42181, "p054": 17650, "p138": 9056, "p530": 11920}


def test_mistakes_are_named(monkeypatch, tmp_path):
    with pytest.raises(PuzzleboxError, match="Did you mean 'mice-baited'"):
        datasets.load("mice-bated")
    with pytest.raises(PuzzleboxError, match="1 or 2"):
        datasets.load("people-exploration", experiment=3)
    monkeypatch.setenv("PUZZLEBOX_DATA", str(tmp_path))
    with pytest.raises(DataError, match="no file"):
        datasets.load("mice-baited")


def test_download_is_checked_and_cached(monkeypatch, tmp_path):
    name = "people-probability-matching"
    served = tmp_path / "site" / CATALOGUE[name].repository / CATALOGUE[name].commit / "bdata.csv"
    served.parent.mkdir(parents=True)
    content = pd.DataFrame({"participant": 1, "trial": [1, 2], "x": [1, 1], "y": [0, 1]}).to_csv(index=False).encode()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.delenv("PUZZLEBOX_DATA", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
        monkeypatch.setattr(datasets, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(datasets, "_checksums", lambda: {f"{name}/bdata.csv": hashlib.sha256(content).hexdigest()})
        try:
            served.write_bytes(content + b"1,3,0,0\n")
            with pytest.raises(DataError, match="SHA256"):
                datasets.load(name)
            served.write_bytes(content)
            assert datasets.load(name).reward.tolist() == [0, 1]
            served.unlink()
            assert datasets.load(name).reward.tolist() == [0, 1]
        finally:
            server.shutdown()

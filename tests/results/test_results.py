"""Every function that fits takes the same options, and every result prints, shows, saves and loads."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb
from puzzlebox.cli import main

OPTIONS = {
    "fix": {"initial_value": 0.25},
    "bounds": {"learning_rate": (0.6, 0.7)},
    "prior": {"inverse_temperature": "gamma(2, 1)"},
    "method": "map",
    "seed": 3,
}
FLAGS = [
    "--method",
    "map",
    "--fix",
    "initial_value=0.25",
    "--bounds",
    "learning_rate=0.6,0.7",
    "--prior",
    "inverse_temperature=gamma(2, 1)",
]


@cache
def table():
    table = pb.simulate("q-learning", "reversal", subjects=4, sessions=3, trials=40)
    noise = np.random.default_rng(0).normal(size=len(table))
    return table.assign(dopamine=table["reward"] + noise, shown=4.0 * table["trial"], drug=table["subject"] % 2)


@cache
def by_session():
    return pb.fit("q-learning", table(), by="session", intervals=False)


def rescaled():
    return pb.time_rescaling(pb.fit("constant-rate", pb.simulate("constant-rate", "concurrent-vi(duration=600)")))


FITTERS = {
    "fit": lambda **options: pb.fit("q-learning", table(), **options),
    "compare": lambda **options: pb.compare(["random+bias", "q-learning"], table(), **options),
    "search": lambda **options: pb.search("q-learning", table(), parts=["bias"], **options),
    "recover": lambda **options: pb.recover("q-learning", table(), repeats=1, **options),
    "signal": lambda **options: pb.signal(table(), recorded="dopamine", **options),
    "analyze": lambda **options: pb.analyze(table(), model="q-learning", **options),
}
OTHERS = {
    "describe": lambda: pb.describe(table()),
    "check": lambda: pb.check(by_session(), copies=19),
    "drift": lambda: pb.drift(by_session()),
    "select_models": lambda: pb.select_models({"a": [0, 1, 2], "b": [1, 0, 0]}),
    "time_rescaling": rescaled,
    "export": lambda: pb.export(table(), outcome="shown"),
    "reproduce": lambda: pb.reproduce("aliasing"),
}


@cache
def result_of(name):
    return FITTERS[name](**OPTIONS) if name in FITTERS else OTHERS[name]()


def each(names):
    return pytest.mark.parametrize(
        "name", [pytest.param(n, marks=pytest.mark.xdist_group(f"result {n}")) for n in names]
    )


@each([*FITTERS, *OTHERS])
def test_a_result_prints_shows_saves_and_loads(name, tmp_path):
    result = result_of(name)
    assert isinstance(result, pb.Result)
    assert result.verdict and result.verdict in repr(result)
    assert "<" in result._repr_html_()
    assert all(isinstance(note, pb.Note) for note in result.notes)
    result.save(tmp_path)
    loaded = pb.load(tmp_path)
    assert (loaded.verdict, loaded.notes) == (result.verdict, result.notes)
    assert [(note.kind, note.topic) for note in loaded.notes] == [(note.kind, note.topic) for note in result.notes]
    assert loaded.verdict in repr(loaded)
    assert all(note.topic for note in result.notes)
    if name == "export":
        assert len(loaded.table) == len(result.table)
    tables = {file: each for file, each in result.files().items() if isinstance(each, pd.DataFrame)}
    assert tables
    for file, saved in tables.items():
        numbers = saved.select_dtypes("number")
        np.testing.assert_allclose(
            loaded.files()[file][list(map(str, numbers))].to_numpy(float), numbers.to_numpy(float)
        )


@each(FITTERS)
def test_the_options_reach_the_fits(name):
    result = result_of(name)
    assert {key: result.run["options"][key] for key in OPTIONS} == json.loads(json.dumps(OPTIONS))
    other = FITTERS[name](**OPTIONS | {"bounds": {"learning_rate": (0.1, 0.2)}})
    first = next(
        file
        for file, each in result.files().items()
        if (isinstance(each, pd.DataFrame) and name != "analyze") or "parameters" in file
    )
    assert not result.files()[first].equals(other.files()[first])


@each(FITTERS)
def test_an_option_that_would_do_nothing_is_refused(name):
    with pytest.raises(pb.PuzzleboxError, match="Did you mean 'learning_rate'"):
        FITTERS[name](method="map", prior={"learning_rat": "beta(2, 2)"})
    with pytest.raises(pb.PuzzleboxError, match="Did you mean 'bounds'"):
        FITTERS[name](bound={})


@pytest.mark.parametrize(
    "command", ["fit", "compare", "search --part bias", "recover --repeats 1", "signal --recorded dopamine", "analyze"]
)
def test_the_commands_take_the_same_options(command, tmp_path):
    table().to_csv(file := tmp_path / "data.csv", index=False)
    assert (
        main([*command.split(), str(file), "--model", "q-learning", *FLAGS, "--seed", "3", "-o", str(tmp_path / "out")])
        == 0
    )
    assert {key: pb.load(tmp_path / "out").options[key] for key in OPTIONS} == json.loads(json.dumps(OPTIONS))


def test_an_effect_in_a_comparison_is_part_of_each_models_evidence():
    options = {"method": "em", "effect": "learning_rate ~ drug"}
    evidence = pb.compare(["random+bias", "q-learning"], table(), **options).table.set_index("model")["log_evidence"]
    assert evidence["q-learning"] == pytest.approx(pb.fit("q-learning", table(), **options).log_evidence)
    assert evidence["random+bias"] == pytest.approx(pb.fit("random+bias", table(), method="em").log_evidence)


def test_the_seed_of_a_comparison_reaches_the_network(monkeypatch):
    monkeypatch.setattr("puzzlebox.comparison.ceiling._UPDATES", 20)
    scores = [
        pb.compare(["recurrent-network(units=2)"], table(), seed=seed)["held_out_log_likelihood"].item()
        for seed in (1, 1, 2)
    ]
    assert scores[0] == scores[1] != scores[2]


def test_notes_keep_their_labels_when_pickled():
    note = pickle.loads(pickle.dumps(pb.Note("Words.", "doubt", "status")))
    assert (note, note.kind, note.topic) == ("Words.", "doubt", "status")

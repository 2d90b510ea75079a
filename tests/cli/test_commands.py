import subprocess
import sys

import pandas as pd
import pytest

import puzzlebox as pb
from puzzlebox.cli import main

MY_MODEL = """
import jax.numpy as jnp
import puzzlebox as pb

class Leaning(pb.Model):
    lean = pb.pull("towards the second option")

    def preferences(self, trial):
        return self.lean * jnp.arange(2)
"""


@pytest.fixture(autouse=True)
def simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (
        run("simulate --model q-learning --task reversal --set learning_rate=0.5 --subjects 3 --seed 1 -o data.csv")
        == 0
    )


def run(line):
    return main(line.split())


def test_help_loads_no_numerical_library():
    script = (
        "import sys; from puzzlebox.cli import main\n"
        "for words in ([], ['fit'], ['analyze'], ['signal']): main([*words, '--help'])\n"
        "assert not {'numpy', 'pandas', 'jax', 'scipy', 'matplotlib'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False, stdout=subprocess.DEVNULL).returncode == 0


def test_commands_write_what_the_library_returns(capsys):
    table = pb.simulate("q-learning", "reversal", {"learning_rate": 0.5}, subjects=3, seed=1)
    assert run("fit data.csv --model q-learning --fix initial_value=0.5 --by session -o fit") == 0
    assert "3 subjects" in capsys.readouterr().out
    expected = pb.fit("q-learning", table, fix={"initial_value": 0.5}, by="session").parameters
    pd.testing.assert_frame_equal(pd.read_csv("fit/parameters.csv"), expected, check_dtype=False)
    assert len(pd.read_csv("fit/trials.csv")) == len(table)
    assert run("compare data.csv --model random --model q-learning -o ranked") == 0
    assert pd.read_csv("ranked/comparison.csv")["model"].tolist() == ["q-learning", "random"]
    assert run("describe data.csv -o described") == 0
    assert len(pd.read_csv("described/summary.csv")) == 3


def test_a_model_comes_from_the_users_file(tmp_path):
    (tmp_path / "mine.py").write_text(MY_MODEL)
    assert run("fit data.csv --model mine.py:Leaning -o own") == 0
    assert run("fit data.csv --model random+bias -o built-in") == 0
    assert pb.load("own").parameters["lean"].tolist() == pytest.approx(
        pb.load("built-in").parameters["bias_b"].tolist()
    )


def test_a_command_may_be_repeated_but_replaces_nothing_else_unasked(tmp_path):
    line = "fit data.csv --model q-learning -o out"
    assert [run(line), run(line), run("fit data.csv --model reinforce -o out")] == [0, 0, 2]
    assert pb.load("out").model == "q-learning"
    assert run("simulate --model random --task bandit -o data.csv") == 2
    assert run("simulate --model random --task bandit -o data.csv --overwrite") == 0
    assert [run(line), run(f"{line} --overwrite")] == [2, 0]
    assert run("convert data.csv -o data.csv --overwrite") == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit data.csv --model q-lerning", "Did you mean 'q-learning'"),
        ("fit data.csv --model q-learning --fix learning_rate", "name=value"),
        ("fit data.csv --model q-learning --fix learning_rate=fast", "must be a number"),
        ("fit absent.csv --model q-learning", "absent.csv"),
        ("fit data.csv --model absent.py:Mine", "no file absent.py"),
        ("fit data.csv --model transition-rate", "continuous time"),
        ("simulate --model q-learning --task bandti", "Did you mean 'bandit'"),
        ("reproduce law-of-efect", "Did you mean"),
    ],
)
def test_an_error_names_its_cause_and_leaves_no_output(line, message, capsys, tmp_path):
    assert run(f"{line} -o out") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_catalogues_list_their_parameters_and_settings(capsys):
    assert [run("models"), run("tasks")] == [0, 0]
    printed = capsys.readouterr().out
    assert "learning_rate_negative" in printed
    assert "block_length=40" in printed

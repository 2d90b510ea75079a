"""Commands that could lose a file, hang, or find a fault only after the work."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import puzzlebox as pb
from puzzlebox.analysis import running
from puzzlebox.cli import main, output
from puzzlebox.inference.optimize import estimation


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pb.simulate("q-learning", "reversal", subjects=4, trials=80)
    table["dopamine"] = table["reward"] + np.random.default_rng(0).normal(size=len(table))
    (tmp_path / "data").mkdir()
    table.to_csv("data/mice.csv", index=False)
    return table


def run(line):
    return main(line.split())


def python(script, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=120, check=False, env=os.environ | environment
    )


@pytest.mark.parametrize("command", ["describe", "signal --recorded dopamine", "fit --model random", "analyze"])
def test_overwriting_never_removes_the_input(command, tmp_path, capsys):
    assert run("fit data --model q-learning -o out") == 0
    before = (tmp_path / "out/trials.csv").read_bytes()
    assert run(f"{command} out/trials.csv -o out --overwrite") == 2
    assert "trials.csv" in capsys.readouterr().err
    assert (tmp_path / "out/trials.csv").read_bytes() == before


def test_results_inside_the_data_folder_are_not_read_as_data():
    assert [run("fit data --model q-learning -o data/results") for _ in range(2)] == [0, 0]
    assert len(pb.load("data/results").trials) == 320


@pytest.mark.parametrize("command", ["fit data", "compare data", "check data", "recover data", "recover --task bandit"])
def test_an_unusable_output_is_refused_before_the_work(command, monkeypatch, capsys):
    monkeypatch.setattr(estimation, "find_optima", lambda *_: pytest.fail("the work began"))
    assert run(f"{command} --model q-learning -o data/mice.csv/out") == 2
    assert "Cannot write" in capsys.readouterr().err


@pytest.mark.parametrize("kept", [0, 100])
def test_a_damaged_checkpoint_is_redone(table, tmp_path, monkeypatch, kept):
    monkeypatch.setattr(estimation, "_WORK_PER_PIECE", 2 * 2000)
    first = pb.fit("q-learning", table, checkpoint="pieces").parameters
    piece = next((tmp_path / "pieces").glob("*.npz"))
    piece.write_bytes(piece.read_bytes()[:kept])
    assert pb.fit("q-learning", table, checkpoint="pieces").parameters.equals(first)
    assert piece.stat().st_size > 100


def test_a_truncated_entry_of_the_cache_is_replaced(tmp_path):
    def likelihood():
        script = "import puzzlebox as pb; print(pb.log_likelihood('random', 'data'))"
        return python(script, PUZZLEBOX_CACHE=str(tmp_path / "cache"), PUZZLEBOX_ENGINE="fast").stdout

    first, sizes = likelihood(), {file: file.stat().st_size for file in (tmp_path / "cache").iterdir()}
    for file, size in sizes.items():
        file.write_bytes(file.read_bytes()[: size // 2])
    assert float(likelihood()) == float(first)
    assert sizes and all(file.stat().st_size > 0.9 * size for file, size in sizes.items())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_pool_that_forks_after_a_fit_is_refused_and_does_not_hang():
    done = python(
        "import multiprocessing, puzzlebox as pb\n"
        "def work(model): return pb.fit(model, 'data').log_likelihood\n"
        "work('q-learning')\n"
        "multiprocessing.get_context('fork').Pool(1).map(work, ['reinforce'])"
    )
    assert "PuzzleboxError: This process was forked" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_an_interrupt_ends_the_command_even_inside_compiled_code(tmp_path):
    (tmp_path / "endless.py").write_text(
        "import jax, puzzlebox as pb\n"
        "class Endless(pb.Model):\n"
        "    def preferences(self, trial):\n"
        "        return jax.lax.while_loop(lambda x: x[0] < 2, jax.numpy.cos, 1.0 * trial.available)\n"
    )
    command = [sys.executable, "-m", "puzzlebox", "compare", "data", "--model", "endless.py:Endless"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            process.stdout.readline()
            time.sleep(3)
            process.send_signal(signal.SIGINT)
            assert process.wait(timeout=30) == 130
        finally:
            process.kill()


def test_a_users_model_and_files_beside_the_pieces_are_kept(tmp_path):
    (tmp_path / "m.py").write_text(source := "import puzzlebox as pb\nclass Own(pb.Model): pass")
    assert run("simulate --model m.py:Own --task bandit -o m.py --overwrite") == 2
    (tmp_path / "out/.pieces").mkdir(parents=True)
    (tmp_path / "out/.pieces/mine.txt").write_text("mine")
    assert run("fit data --model random -o out") == 0
    assert [(tmp_path / name).read_text() for name in ("m.py", "out/.pieces/mine.txt")] == [source, "mine"]
    assert run(f"fit data --model random -o {'x' * 300}") == 2


def test_an_analysis_that_is_stopped_in_recovery_leaves_a_report_and_is_taken_up_again(tmp_path, monkeypatch):
    def stopped(*_):
        raise KeyboardInterrupt

    command, report = "analyze data --model q-learning", tmp_path / "puzzlebox-report"
    monkeypatch.setattr(output, "_SECONDS_WORTH_KEEPING", 0)
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):
        patch.setattr(running, "recovery_of", stopped)
        run(command)
    assert "had not got that far" in (report / "report.html").read_text()
    assert (report / "checks.csv").exists() and not (report / "recovery.csv").exists()
    assert run(command) == 0
    assert "had not got that far" not in (report / "report.html").read_text()
    assert (report / "recovery.csv").exists() and not (report / ".pieces").exists()
    assert [each.name for each in tmp_path.glob("puzzlebox-report*")] == [report.name]

import subprocess
import sys
import time

import pandas as pd
import pytest

import puzzlebox as pb
from puzzlebox.progress import listening

MODELS = ["q-learning", "win-stay-lose-shift"]
STUDY = {"task": "reversal", "subjects": 20, "trials": 300, "repeats": 3}


@pytest.fixture(scope="module")
def local():
    return pb.recover(MODELS, **STUDY)


def test_a_good_design_recovers_parameters_and_models_and_a_poor_one_does_not(local):
    assert (local.table["rank_correlation"] > 0.8).all()
    assert (local.table["coverage"] > 0.85).all()
    assert (local.confusion.set_index("simulated").to_numpy().diagonal() > 0.85).all()
    poor = pb.recover("q-learning", **STUDY | {"trials": 10})
    assert poor.table["rank_correlation"].min() < 0.6
    assert poor.table["doubtful"].min() > 0.3


def test_the_users_own_design_is_used_at_the_fitted_values():
    table = pb.simulate("q-learning", "reversal", {"learning_rate": [0.05, 0.2, 0.5, 0.8] * 2}, subjects=8, trials=300)
    found = pb.recover("q-learning", table, repeats=2).estimates.query("parameter == 'learning_rate'")
    assert found["true"].tolist() == pb.fit("q-learning", table, method="em").parameters["learning_rate"].tolist() * 2
    assert found["true"].corr(found["estimate"]) > 0.9


def test_power_rises_with_the_effect():
    power = [
        pb.recover("q-learning", **STUDY | {"repeats": 1}, effect={"learning_rate": size}, studies=12).power["power"][0]
        for size in (0, 2)
    ]
    assert power[0] <= 0.25
    assert power[1] >= 0.9


def test_finished_pieces_are_reused_only_for_the_same_work(local, tmp_path):
    def run(**changes):
        before = {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
        result = pb.recover(MODELS, **STUDY | changes, checkpoint=tmp_path)
        return result, sum(before.get(file) != file.stat().st_mtime_ns for file in tmp_path.iterdir())

    assert run()[1] == 12
    next(tmp_path.iterdir()).unlink()
    resumed, computed = run()
    assert computed == 1
    pd.testing.assert_frame_equal(resumed.estimates, local.estimates)
    assert run(seed=1)[1] == 12
    assert run(method="map")[1] == 6


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.xdist_group("cluster")
def test_a_cluster_gives_the_local_result_though_a_worker_is_killed(local, client):
    import psutil

    victims = [next(iter(client.cluster.workers.values())).pid]

    def kill_one(activity, done, total):
        if activity == "Recovering" and done == 3:
            psutil.Process(victims.pop()).kill()

    with listening(kill_one):
        spread = pb.recover(MODELS, **STUDY, client=client)
    assert not victims
    pd.testing.assert_frame_equal(spread.estimates, local.estimates, check_exact=True)
    pd.testing.assert_frame_equal(spread.confusion, local.confusion, check_exact=True)


@pytest.mark.xdist_group("cluster")
def test_a_killed_command_resumes_on_a_cluster_with_a_users_own_model(client, tmp_path):
    (tmp_path / "mine.py").write_text("import puzzlebox as pb\nclass Mine(pb.model('q-learning')):\n    pass\n")
    model, pieces = f"{tmp_path}/mine.py:Mine", tmp_path / "out/.pieces"
    command = [sys.executable, "-m", "puzzlebox", "recover", "--model", model, "--task", "reversal", "--repeats", "24"]
    command += ["--cluster", client.scheduler.address, "-o", tmp_path / "out"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(pieces.glob("*.npz")):
            time.sleep(0.01)
        process.kill()
    assert 0 < len(list(pieces.glob("*.npz"))) < 24
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    expected = pb.recover(model, task="reversal", repeats=24).estimates
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/recovered.csv"), expected, check_dtype=False)
    assert not pieces.exists()


def test_a_typical_value_on_a_bound_is_refused_and_not_replaced():
    with pytest.raises(pb.PuzzleboxError, match="learning_rate = 1, an end of its range"):
        pb.recover("q-learning", task="reversal", set={"learning_rate": 1})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"set": {"learning_rate": (0.1, 0.5)}}, "one number"),
        ({"effect": {"learning_rate": "big"}}, "must be a number"),
    ],
)
def test_a_planned_study_takes_single_numbers(given, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.recover("q-learning", task="reversal", subjects=2, **given)


def test_bias_is_the_estimate_less_the_truth():
    pulled_up = {"method": "map", "prior": {"learning_rate": "link-normal(0.9, 0.1)"}, "set": {"learning_rate": 0.2}}
    row = pb.recover("q-learning", **STUDY | {"repeats": 1, "trials": 50}, **pulled_up).table.iloc[0]
    assert min(row["bias"], row["median_error"]) > 0.4

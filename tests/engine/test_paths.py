"""The fast path and the plain one give the same numbers, and neither changes JAX for its other users."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogue import examples

import puzzlebox as pb
from puzzlebox.engine.backend import compiled, engine_name
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.simulation.simulator import space_in

TASKS = dict(examples())
SHARES = 4


def python(*arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, check=False, env=os.environ | environment)
    assert done.returncode == 0, done.stderr.decode()
    return done


def results_of(name):
    """A simulation, and on it the log-likelihood with its gradient."""
    model = pb.model(name)
    timed = issubclass(model, pb.StayModel)
    task = pb.task(TASKS[name], **({"duration": 120} if timed else {}))
    space = space_in(model, task)
    linked = [entry.centre + 0.3 * entry.spread * np.sin(1 + index) for index, entry in enumerate(space.free)]
    given = dict(zip(space.names, space.from_link(np.array(linked)), strict=True))
    table = pb.simulate(model, task, given, subjects=3, **({} if timed else {"trials": 12}))
    if not model.has_likelihood:
        return table, np.zeros(0)
    likelihood = Likelihood.of(model, pb.read(table), "subject")
    values = likelihood.space.assign({key: value for key, value in given.items() if likelihood.space.knows(key)}, 3)
    return table, likelihood.at(values, np.arange(3), likelihood.space.free_positions if model.smooth else ())


@pytest.mark.parametrize("share", range(SHARES))
def test_the_paths_agree_over_the_whole_catalogue(share):
    names = list(TASKS)[share::SHARES]
    done = python(__file__, *names, PUZZLEBOX_ENGINE="plain", PYTHONPATH=os.pathsep.join(sys.path))
    other, theirs = pickle.loads(done.stdout)
    assert (engine_name(), other) == ("fast", "plain")
    for name, (table, numbers) in zip(names, theirs, strict=True):
        own_table, own_numbers = results_of(name)
        pd.testing.assert_frame_equal(own_table, table, rtol=1e-9, obj=name)
        np.testing.assert_allclose(own_numbers, numbers, rtol=1e-8, atol=1e-10, err_msg=name)


FIT = "import puzzlebox as pb; print(pb.fit('q-learning', pb.simulate('q-learning', 'reversal')).log_likelihood)"


@pytest.mark.parametrize(
    "change",
    [
        "import jax; jax.__version__ = '9.0.0'",
        "import jax, jaxlib.xla_client as x; jax.devices(); del x.make_cpu_client",
    ],
)
def test_the_plain_path_takes_over_on_an_unknown_jax_and_says_so(change):
    done = python("-c", f"{change}\n{FIT}", PUZZLEBOX_ENGINE="")
    assert b"uses its plain engine" in done.stderr
    assert float(done.stdout) == pytest.approx(
        pb.fit("q-learning", pb.simulate("q-learning", "reversal")).log_likelihood
    )


def test_the_plain_path_loads_nothing_that_leans_on_jaxs_insides():
    check = "import sys; assert not [name for name in sys.modules if name.startswith('puzzlebox.engine.xla')]"
    assert not python("-c", f"{FIT}\n{check}", PUZZLEBOX_ENGINE="plain").stderr


def test_only_the_fast_path_imports_jaxs_insides():
    source = Path(pb.__file__).parent
    private = ("jax._src", "jaxlib", "jax.extend", "jax.experimental", "jax.core", "jax.interpreters")
    leaning = {
        file.parent
        for file in source.rglob("*.py")
        if any(f"{word} {name}" in file.read_text() for name in private for word in ("import", "from"))
    }
    assert leaning == {source / "engine/xla", source / "engine/native"}


@pytest.mark.parametrize("path", ["fast", "plain"])
def test_a_fit_leaves_the_settings_of_jax_as_they_were(path):
    before = "import os, jax; jax.devices(); before = dict(jax.config.values), dict(os.environ)"
    after = "print(before == (dict(jax.config.values), dict(os.environ)), jax.numpy.ones(1).dtype)"
    assert python("-c", f"{before}\n{FIT}\n{after}", PUZZLEBOX_ENGINE=path).stdout.split()[1:] == [b"True", b"float32"]


def test_code_from_the_cache_feeds_code_that_is_compiled_anew(tmp_path):
    script = "import puzzlebox as pb; print(pb.simulate('transition-rate', 'concurrent-vi(duration=60)')['time'].sum())"
    first = python("-c", script, PUZZLEBOX_CACHE=str(tmp_path)).stdout
    max(tmp_path.iterdir(), key=lambda file: file.stat().st_size).unlink()
    assert python("-c", script, PUZZLEBOX_CACHE=str(tmp_path)).stdout == first


def test_code_is_not_shared_between_shapes_of_an_argument_that_it_does_not_use():
    for size in (2, 3):
        assert compiled(lambda used, unused: used + 1.25)(np.zeros(1), np.zeros(size))[0] == 1.25


if __name__ == "__main__":
    pickle.dump((engine_name(), list(map(results_of, sys.argv[1:]))), sys.stdout.buffer)

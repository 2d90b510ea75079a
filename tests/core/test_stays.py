"""The contract of every model in continuous time, and of the protocol itself."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb
from puzzlebox.core import Layout, Outcome, Parameter
from puzzlebox.core.chamber import Chamber
from puzzlebox.core.stays import StayModel
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.models.catalogue import catalogue

EVERY = [name for name, model in catalogue("learner").items() if issubclass(model, StayModel)]
FITTABLE = [name for name in EVERY if pb.model(name).has_likelihood]
AWKWARD = "concurrent-vi(duration=400, travel_time=0.7, changeover_delay=0.5, response_rate=1.0, changes=(200,))"


def events(*rows):
    return pb.read(pd.DataFrame(rows, columns=["time", "event", "option"]))


@pytest.fixture(scope="module")
def recorded():
    """Times are rounded as a rig's are, so that some stays last no time at all."""
    table = pb.simulate("transition-rate", "concurrent-vi(duration=600)", {"switch_rate": 0.5}, subjects=2, seed=1)
    data = pb.read(table.assign(time=table["time"].round(1)))
    assert (data.stays["duration"] == 0).any()
    return data


@pytest.mark.parametrize("name", FITTABLE)
def test_replay_reproduces_a_rollout(name):
    table = pb.simulate(name, AWKWARD, {"bias": 0.4}, subjects=2, sessions=2, seed=2, inner=True)
    replayed = pb.replay(name, table, table.attrs["parameters"])
    simulated = table.dropna(subset="integrated_hazard")
    assert len(replayed) == len(simulated) > 300
    for quantity in ("hazard", "integrated_hazard"):
        np.testing.assert_allclose(replayed[quantity], simulated[quantity], rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("name", FITTABLE)
def test_stays_are_drawn_from_the_hazard_that_scores_them(name):
    from scipy.stats import kstest

    table = pb.simulate(name, AWKWARD, subjects=4, sessions=1, seed=3, inner=True)
    rescaled = table["integrated_hazard"].fillna(0).cumsum()[table["event"] == "leave"].diff().dropna()
    assert len(rescaled) > 200
    assert kstest(rescaled, "expon").pvalue > 1e-3


@pytest.mark.parametrize("name", FITTABLE)
def test_gradients_match_finite_differences(name, recorded):
    likelihood = Likelihood.of(name, recorded, "all")
    values = np.array([entry.value or 0.2 for entry in likelihood.space.free])
    steps, unit = np.diag(1e-5 * values), np.zeros(len(values), int)
    up, down = (likelihood(values + sign * steps, unit, gradient=True)[:, 0] for sign in (1, -1))
    gradient = likelihood(values[None], gradient=True)[0, 1:]
    np.testing.assert_allclose(gradient, (up - down) / (2e-5 * values), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", FITTABLE)
def test_the_corners_of_the_ranges_give_numbers(name, recorded):
    likelihood = Likelihood.of(name, recorded, "all")
    ends = [(*entry.search, entry.value) for entry in likelihood.space.free]
    corners = np.stack(np.meshgrid(*ends), axis=-1).reshape(-1, len(ends))
    results = likelihood(corners, np.zeros(len(corners), int), gradient=True)
    assert np.isfinite(results[:, 0]).all()
    assert np.isfinite(results[(corners == [end[2] for end in ends]).sum(axis=1) >= len(ends) - 1]).all()


@pytest.mark.parametrize("name", FITTABLE)
def test_the_unit_of_reward_changes_nothing(name, recorded):
    totals = []
    for data in (recorded, pb.read(recorded.table.assign(amount=40.0))):
        likelihood = Likelihood.of(name, data, "all")
        totals.append(likelihood(np.array([[entry.value for entry in likelihood.space.free]]), gradient=True)[0, 0])
    assert totals[0] == pytest.approx(totals[1], rel=1e-10)


@pytest.mark.parametrize("name", EVERY)
def test_a_simulation_is_read_back_and_ends_on_time(name):
    table = pb.simulate(name, pb.model(name).example_task, subjects=2, seed=4)
    data = pb.read(table)
    last = table.groupby("subject").tail(1)
    assert list(last["event"]) == ["end", "end"]
    assert list(last["time"]) == [600, 600]
    np.testing.assert_allclose(data.segments.groupby("subject")["duration"].sum(), 600)
    assert (table["event"] == "reward").sum() == data.segments["reward"].sum() > 0


def test_travel_adds_nothing_and_a_cut_off_stay_only_its_length():
    data = events(
        (1, "arrive", "a"),
        (4, "leave", "a"),
        (6, "arrive", "b"),
        (7, "leave", "b"),
        (9, "arrive", "a"),
        (14, "end", ""),
    )
    a, b = 0.5 * np.exp(-0.3), 0.5 * np.exp(0.3)
    expected = np.log(a) - 3 * a + np.log(b) - b - 5 * a
    assert pb.log_likelihood("constant-rate", data, {"switch_rate": 0.5, "bias": 0.6}) == pytest.approx(expected)


def test_memory_starts_afresh_with_each_session(recorded):
    one_subject = pb.read(recorded.table.assign(session=recorded.table["subject"], subject="x"))
    given = {"switch_rate": 0.3, "bias": 0.1, "learning_rate": 0.4}
    apart = pb.log_likelihood("transition-rate", recorded, given, by="subject")
    assert pb.log_likelihood("transition-rate", one_subject, given) == pytest.approx(apart.sum())


def test_a_session_may_end_on_the_way():
    table = pb.simulate("constant-rate", "concurrent-vi(duration=50, travel_time=1000)", {"switch_rate": 1}, seed=0)
    assert list(table["event"][table["event"] != "reward"]) == ["arrive", "leave", "end"]
    assert table["time"].iloc[-1] == 50


class WinStay(StayModel):
    calm = Parameter("the leaving rate after a reward", 0.0, np.inf, 0.1)
    restless = Parameter("the leaving rate before one", 0.0, np.inf, 0.5)

    def start(self):
        self.paid = jnp.asarray(False)

    def leaving_rates(self, stay):
        return jnp.where(self.paid, self.calm, self.restless)

    def learn(self, stay):
        self.paid = stay.reward > 0


@dataclass(frozen=True)
class Metronome(Chamber):
    """Pays 2.5 every ten seconds, wherever the subject is."""

    @property
    def layout(self):
        return Layout(("left", "right"))

    def start(self, noise):
        return jnp.asarray(5.0)

    def next_event(self, world, now):
        return world

    def step(self, world, now, noise):
        due = now.time >= world
        return world + 10 * due, Outcome(2.5 * due)


def test_a_users_own_model_and_task_are_simulated_and_fitted():
    table = pb.simulate(WinStay, Metronome(duration=3000), {"calm": 0.2, "restless": 0.7}, seed=5)
    rewards = table[table["event"] == "reward"]
    assert list(rewards["time"]) == list(range(5, 3000, 10))
    assert set(rewards["amount"]) == {2.5}
    segments = pb.read(table).segments
    groups = segments.assign(left=segments["destination"] >= 0).groupby(segments["reward"].shift() > 0)
    counted = groups["left"].sum() / groups["duration"].sum()
    fitted = pb.fit(WinStay, table).parameters.iloc[0]
    assert [fitted["restless"], fitted["calm"]] == pytest.approx(list(counted), rel=1e-4)
    assert list(counted) == pytest.approx([0.7, 0.2], rel=0.2)


def test_unsuitable_data_are_refused():
    with pytest.raises(pb.PuzzleboxError, match="cannot be compared with one per trial"):
        pb.fit("transition-rate", pd.DataFrame({"choice": ["a", "b"], "reward": [1, 0]}))
    with pytest.raises(pb.PuzzleboxError, match="only one, 'a'"):
        pb.fit("constant-rate", events((0, "response", "a"), (1, "response", "a")))


def test_a_runaway_simulation_is_stopped():
    with pytest.raises(pb.PuzzleboxError, match="events a second"):
        pb.simulate("transition-rate", "concurrent-vi(duration=600)", {"switch_rate": 1e9})

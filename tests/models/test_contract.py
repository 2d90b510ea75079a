"""What every catalogued model of trials promises. A new learner or part is found, and tested, without being named."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.models.catalogue import catalogue, needs
from puzzlebox.simulation.simulator import space_in

LEARNERS = {name: member for name, member in catalogue("learner").items() if issubclass(member, pb.Model)}
PARTS = {name: member for name, member in catalogue("part").items() if issubclass(member, pb.Model)}


def host_of(part):
    hosts = ["q-learning", *LEARNERS]
    return next(name for name in hosts if all(issubclass(LEARNERS[name], base) for base in needs(part)))


TASKS = {name: member.example_task for name, member in LEARNERS.items()}
TASKS |= {f"{host_of(part)}+{name}": part.example_task for name, part in PARTS.items() if name != "confidence"}
TASKS["q-learning+stimulus+confidence"] = "psychometric"
WITH_LIKELIHOOD = [name for name in TASKS if pb.model(name).has_likelihood]


@dataclass
class Case:
    simulated: pd.DataFrame
    table: pd.DataFrame  # as a lab would record it
    parameters: dict
    likelihood: Likelihood

    @property
    def values(self):
        return self.likelihood.space.assign(self.parameters, len(self.likelihood.units))


@cache
def case_of(name):
    task = pb.task(TASKS[name])
    defaults = space_in(pb.model(name), task)
    # Away from the typical values, at which a pull is 0 and so does nothing.
    linked = [entry.centre + 0.3 * entry.spread * np.sin(1 + index) for index, entry in enumerate(defaults.free)]
    given = dict(zip(defaults.names, defaults.from_link(np.array(linked)), strict=True))
    simulated = pb.simulate(name, task, given, subjects=5, trials=24, inner=["probability", "choice_probability"])
    simulated = simulated[simulated["trial"] <= 26 - 2 * simulated["subject"]]  # unequal lengths
    table = simulated.drop(columns=[column for column in simulated if "probability" in column])
    likelihood = Likelihood.of(name, pb.read(table), "subject")
    parameters = {key: value for key, value in simulated.attrs["parameters"].items() if likelihood.space.knows(key)}
    return Case(simulated.reset_index(drop=True), table, parameters, likelihood)


def has_free_parameters(name):
    return not all(parameter.fixed for parameter in pb.model(name).declared().values())


def each(names):
    return pytest.mark.parametrize("name", [pytest.param(n, marks=pytest.mark.xdist_group(n)) for n in names])


@each(WITH_LIKELIHOOD)
def test_replay_returns_the_probabilities_of_the_rollout_and_they_sum_to_one(name):
    case = case_of(name)
    replayed = case.likelihood.table(case.values)
    columns = [f"probability_{option}" for option in case.likelihood.record.layout.options]
    np.testing.assert_allclose(replayed[columns].sum(axis=1), 1, atol=1e-12)
    np.testing.assert_allclose(replayed[columns], case.simulated[columns], atol=1e-10)
    scored = case.likelihood.record.outcome >= 0
    total = np.log(case.simulated["choice_probability"][scored]).sum()
    assert case.likelihood.of_only(["choice"]).at(case.values)[:, 0].sum() == pytest.approx(total, abs=1e-8)


@each(name for name in WITH_LIKELIHOOD if pb.model(name).smooth and has_free_parameters(name))
def test_gradients_match_finite_differences(name):
    case = case_of(name)
    likelihood, free = case.likelihood, case.likelihood.space.free_positions
    values, unit = case.values[:1], np.zeros(len(free), int)
    steps = 1e-6 * np.eye(values.shape[1])[list(free)] * np.array([e.unit for e in likelihood.space.entries])
    rise = likelihood.at(values + steps, unit)[:, 0] - likelihood.at(values - steps, unit)[:, 0]
    gradient = likelihood.at(values, unit[:1], free)[0, 1:]
    np.testing.assert_allclose(gradient, rise / (2 * steps.sum(axis=1)), rtol=1e-4, atol=1e-5)


@each(WITH_LIKELIHOOD)
def test_the_ends_of_the_ranges_give_no_nan(name):
    likelihood = case_of(name).likelihood
    low, high = np.array([entry.search for entry in likelihood.space.free]).reshape(-1, 2).T
    corners = np.where(np.random.default_rng(0).random((64, len(low))) < 0.5, low, high)
    log_likelihoods = likelihood(corners, np.arange(64) % 5)[:, 0]
    assert (log_likelihoods <= (1e-9 if len(likelihood.model.responses) == 1 else 1e9)).all()


@each(WITH_LIKELIHOOD)
def test_row_order_and_other_subjects_change_nothing(name):
    case = case_of(name)
    together = pb.log_likelihood(name, case.table, case.parameters, by="subject")
    shuffled = pb.log_likelihood(name, case.table.sample(frac=1, random_state=0), case.parameters, by="subject")
    np.testing.assert_allclose(shuffled, together, rtol=1e-12)
    shortest_alone = case.likelihood.at(case.values[-1:], np.array([4]))[0, 0]
    assert shortest_alone == pytest.approx(together.iloc[-1], rel=1e-12)


@each(name for name in TASKS if name not in WITH_LIKELIHOOD)
def test_a_model_without_a_likelihood_simulates_and_says_so(name):
    table = pb.simulate(name, TASKS[name], subjects=5, trials=10)
    assert table["choice"].notna().all()
    assert np.isfinite(table["reward"]).all()
    with pytest.raises(pb.PuzzleboxError, match="no likelihood"):
        pb.fit(name, table)


@pytest.mark.parametrize(
    "name",
    [
        n
        for n, part in PARTS.items()
        if len(part.embodied()) > len(needs(part)[0].embodied()) and len(part.responses) == 1
    ],
)
def test_a_part_whose_mechanisms_are_switched_off_leaves_its_learner_as_it_was(name):
    case, host = case_of(f"{host_of(PARTS[name])}+{name}"), pb.model(host_of(PARTS[name]))
    shared = {key: value for key, value in case.parameters.items() if key in host.declared()}
    own = [each for each in case.likelihood.model.embodied() if each not in host.embodied() and each.absent is not None]
    off = {each.parameter: shared.get(each.absent, each.absent) for each in own}
    others = {key: value for key, value in case.parameters.items() if not key.startswith(tuple(off))}
    found = pb.log_likelihood(case.likelihood.model, case.table, others | off)
    assert found == pytest.approx(pb.log_likelihood(host, case.table, shared), abs=1e-8)

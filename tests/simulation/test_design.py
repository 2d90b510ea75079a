"""Finding the schedule of a table, and running a model in it."""

import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb
from puzzlebox.core.space import Space
from puzzlebox.simulation import design_of
from puzzlebox.simulation.payoffs import UnknownScheduleError


def recorded(task, model="q-learning", **size):
    return pb.simulate(model, task, **({"subjects": 8, "trials": 400} | size))


def rerun(table, model="q-learning", given=None, task=None, seed=0):
    data, agent = pb.read(table), pb.model(model)
    record = agent.encode(data)
    values = Space.of(agent, record.layout, record.rewards).assign(given or {}, 1)
    return design_of(data, task).simulate(agent, values, "all", seed)


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("baited", "every option keeps its reward"),
        ("reversal", "A plain bandit"),
        ("drifting", "A plain bandit"),
        ("vi-vr", "vi keeps its reward"),
        ("reversal(means=(3, -1))", "programmed mean"),
        ("binary-prediction", "would have paid"),
        ("decisions-from-experience", "with safe as the sure option"),
        ("iowa-gambling", "estimated from the data"),
    ],
)
def test_the_schedule_is_recognised(task, words):
    assert words in design_of(pb.read(recorded(task))).schedule


@pytest.mark.parametrize("task", ["baited(block_length=0)", "reversal", "history-trap", "vi-vr", "two-step"])
def test_rewards_that_depend_on_time_or_choices_are_never_replayed(task):
    table = recorded(task, trials=1000)
    with pytest.raises(UnknownScheduleError, match="schedule is unknown"):
        design_of(pb.read(table.drop(columns=table.filter(like="p_").columns)))


def test_probability_columns_that_do_not_fit_the_rewards_are_rejected():
    table = recorded("reversal").rename(columns={"p_a": "p_b", "p_b": "p_a"})
    with pytest.raises(UnknownScheduleError, match="neither a bandit nor a baited"):
        design_of(pb.read(table))


def test_probability_columns_that_follow_the_choices_are_rejected():
    table = recorded("history-trap")
    table = table.assign(p_tempting=0.9 - 0.6 * table["recent_share"], p_prudent=0.7 - 0.6 * table["recent_share"])
    with pytest.raises(UnknownScheduleError, match="change with the subject's choices"):
        design_of(pb.read(table))


def test_reversals_that_wait_for_a_criterion_are_not_replayed():
    generator, rows, good, choice, streak = np.random.default_rng(0), [], 0, 0, 0
    for _ in range(3000):
        reward = generator.random() < (0.8 if choice == good else 0.2)
        rows.append(("ab"[choice], reward, 0.8 - 0.6 * good, 0.2 + 0.6 * good))
        streak = (streak + 1) * (choice == good)
        good, streak = (1 - good, 0) if streak == 8 else (good, streak)
        choice = choice if reward or generator.random() < 0.4 else 1 - choice
    with pytest.raises(UnknownScheduleError, match="change with the subject's choices"):
        design_of(pb.read(pd.DataFrame(rows, columns=["choice", "reward", "p_a", "p_b"])))


def test_forgone_payoffs_that_wait_as_baits_are_drawn_afresh():
    generator, rows, waiting = np.random.default_rng(0), [], np.zeros(2)
    for choice in generator.integers(2, size=3000):
        waiting = np.maximum(waiting, generator.random(2) < (0.4, 0.1))
        rows.append(("ab"[choice], waiting[choice], *waiting))
        waiting[choice] = 0
    table = pd.DataFrame(rows, columns=["choice", "reward", "reward_a", "reward_b"])
    schedule = design_of(pb.read(table.assign(p_a=0.4, p_b=0.1))).schedule
    assert "cannot be reused" in schedule
    assert "A baited schedule" in schedule


def test_a_baited_copy_pays_what_theory_says():
    copy = rerun(recorded("baited(block_length=0)", trials=5000), "random").table
    baiting = np.array([0.4, 0.1])
    assert copy.groupby("choice")["reward"].mean().tolist() == pytest.approx(baiting / (0.5 + baiting / 2), abs=0.012)


def test_a_copy_keeps_the_design_and_obeys_the_model():
    table = recorded("bandit(probabilities=(0.8, 0.5, 0.2), full_feedback=True)", sessions=2, trials=150)
    trial, generator = table["trial"], np.random.default_rng(0)
    table = table.assign(state=generator.choice(["x", "y"], len(table)), forced=trial % 5 == 0)
    table["available"] = np.where((table["choice"] != "c") & (trial % 2 == 0), "a|b", "a|b|c")
    table.loc[trial % 3 == 0, ["reward_a", "reward_b", "reward_c"]] = np.nan
    table.loc[trial % 21 == 0, "reward"] = np.nan
    table.loc[trial % 11 == 0, "choice"] = np.nan
    data = pb.read(table[trial <= 100 + 5 * table["subject"]])
    given = {"learning_rate": 0.3, "learning_rate_counterfactual": 0.2, "inverse_temperature": 1e7}
    copy = rerun(data, "q-learning+counterfactual", given)

    forced = data.table["forced"].to_numpy()
    assert (copy.choice == data.choice)[forced | ~data.teaches].all()
    assert (copy.choice != data.choice).any()
    assert copy.available[np.arange(len(copy)), copy.choice][copy.teaches].all()
    assert (np.isnan(copy.reward) == np.isnan(data.reward)).all()
    assert (np.isnan(copy.forgone) == np.isnan(data.forgone)).all()
    assert pb.read(copy.table).fingerprint() == copy.fingerprint()
    # A greedy learner's free choices are certain or tied, if it lived through the very trials that the copy records.
    replayed = pb.replay("q-learning+counterfactual", copy, given)
    assert replayed["choice_probability"][copy.scored].min() > 0.3


def test_each_unit_acts_on_its_own_values():
    data = pb.read(recorded("reversal", subjects=2, sessions=2))
    copy = design_of(data).simulate("random+bias", np.array([[30.0], [-30], [-30], [30]]), "session")
    assert copy.table.groupby(["subject", "session"])["choice"].agg("".join).tolist() == [400 * c for c in "baab"]


def test_a_named_task_takes_the_labels_and_lengths_of_the_data():
    table = recorded("baited", subjects=3).replace({"subject": {1: 11}})
    table = table[table["trial"] <= 20 * table["subject"]].rename(columns={"p_a": "p_left", "p_b": "p_right"})
    table["choice"] = table["choice"].map({"a": "left", "b": "right"})
    copy = rerun(table, task="baited(probabilities=(1, 0), block_length=0)").table
    pd.testing.assert_series_equal(
        copy.groupby("subject").size(), table.groupby("subject").size(), check_index_type=False
    )
    assert (copy["reward"] == copy["p_left"].where(copy["choice"] == "left", copy["p_right"])).all()
    assert (copy["p_left"] + copy["p_right"] == 1).all()


def test_a_named_task_must_suit_the_data():
    data = pb.read(recorded("baited"))
    for task, complaint in {"iowa-gambling": "4 options", "concurrent-vi": "continuous time"}.items():
        with pytest.raises(pb.PuzzleboxError, match=complaint):
            design_of(data, task)

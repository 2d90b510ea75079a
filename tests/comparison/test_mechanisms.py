"""Verdicts on studies whose truth is known. The benchmark `truthfulness` has the rates over many seeds."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from confounds import STUDIES
from further_confounds import FURTHER
from scipy.special import expit, log_expit, logsumexp
from scipy.stats import halfnorm, norm
from truthfulness import claims_about

import puzzlebox as pb
from puzzlebox.cli import main
from puzzlebox.comparison.mechanisms.columns import predictive_columns
from puzzlebox.inference.hierarchical.scoring import scored_group
from puzzlebox.inference.likelihood import Likelihood

QUICK = [*STUDIES, "tiring", "last-choice", "daily-bias", "sounds", "go-bias", "operant-timing", "laser-on-side"]
QUICK += ["coins", "drug-within", "sessions-differ"]


def study(name, seed=0):
    return (STUDIES | FURTHER)[name](np.random.default_rng(seed))


@pytest.mark.parametrize("name", QUICK)
def test_what_is_there_is_found_and_its_confounds_are_not(name):
    table, present, absent = study(name)
    claims = claims_about(table)
    assert set(present) <= claims
    assert not claims & set(absent)


def test_those_who_only_guess_are_not_said_to_have_spells_of_it():
    assert pb.mechanisms(study("coins", 2)[0]).present == []


def test_the_evidence_of_a_group_is_the_integral_over_its_subjects_and_itself():
    generator = np.random.default_rng(0)
    seconds = generator.binomial(60, expit(generator.normal(0.3, 0.6, 12)))
    choices = np.concatenate([np.where(np.arange(60) < count, "b", "a") for count in seconds])
    data = pb.read(pd.DataFrame({"subject": np.repeat(range(12), 60), "choice": choices, "reward": 0}))
    bias, means, spreads = np.linspace(-5, 5, 501), np.linspace(-2, 2, 81), np.linspace(0.03, 3, 100)
    each = np.exp(np.outer(seconds, log_expit(bias)) + np.outer(60 - seconds, log_expit(-bias)))
    given_group = np.log(norm.pdf(bias, means[:, None, None], spreads[:, None]) @ each.T * 0.02).sum(axis=2)
    exact = logsumexp(given_group + norm.logpdf(means, 0, 1.5)[:, None] + halfnorm.logpdf(spreads)) + np.log(
        0.05 * 0.03
    )
    assert scored_group(Likelihood.of("random+bias", data, "subject"), 0).evidence()[0] == pytest.approx(exact, abs=0.3)


def test_sizes_are_near_the_truth_and_the_model_holds_what_was_found(tmp_path):
    found = pb.mechanisms(study("asymmetry").table)
    rows = found.table.set_index("mechanism")
    assert rows.at["asymmetry", "estimate"] == pytest.approx(0.45 * (0.35 - 1), abs=0.07)
    assert rows.at["forgetting", "lower"] == 0 < rows.at["forgetting", "upper"] < 0.1
    assert found.best.startswith("q-learning+asymmetry")
    assert "forgetting" not in found.best + found.verdict
    found.save(tmp_path)
    assert pb.load(tmp_path).answer == found.answer
    pd.testing.assert_series_equal(pb.load(tmp_path).table["log_evidence"], found.table["log_evidence"])


def test_without_learning_nothing_is_said_of_how_it_works():
    found = pb.mechanisms(study("no-learning").table)
    assert found.verdict.startswith("Learning from reward is not shown")
    assert found.best.startswith("random+")
    assert found.table.set_index("mechanism").loc["forgetting", ["log_evidence", "upper"]].isna().all()


def test_model_free_learners_are_not_given_a_model_that_plans():
    assert pb.mechanisms(study("model-free").table).best.startswith("sarsa")


def test_the_unit_of_reward_changes_no_evidence():
    table = study("quick-learners").table
    assert pb.mechanisms(table.assign(reward=table["reward"] + 100)).present == ["learning"]
    plain, scaled = (pb.mechanisms(table.assign(reward=table["reward"] * size)) for size in (1, 250))
    np.testing.assert_allclose(scaled["log_evidence"], plain["log_evidence"], atol=0.5)


class Alternating(pb.Model):
    swing = pb.pull("the pull towards the second option on odd trials, and away on even ones")

    def start(self):
        super().start()
        self.odd = 1.0

    def preferences(self, trial):
        return super().preferences(trial) + self.swing * jnp.array([0, self.odd])

    def notice(self, trial):
        super().notice(trial)
        self.odd *= -1


class Switchless(pb.Model):
    def preferences(self, trial):
        return 2 * super().preferences(trial)


@pytest.mark.parametrize(("swing", "verdict"), [(0.0, "not shown"), (0.6, "present")])
def test_a_users_part_is_put_to_the_same_test(swing, verdict):
    table = pb.simulate(pb.model("q-learning", Alternating), "reversal", {"swing": swing}, subjects=10, trials=200)
    row = pb.mechanisms(table, parts=Alternating).table.set_index("mechanism").loc["Alternating"]
    assert (row["verdict"], row["parameter"]) == (verdict, "swing")
    assert row["lower"] < swing < row["upper"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parts": [Switchless]}, "No parameter of Switchless switches it off"),
        ({"effect": "dose"}, "dose"),
        ({"fix": {"laps": 0}}, "lapse"),
        ({"stimuli": "tone"}, "tone"),
        ({"model": "q-learning+epsilon-greedy"}, "gradients"),
    ],
)
def test_mistakes_are_refused(options, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.mechanisms(study("quick-learners").table, **options)


def test_only_what_looks_like_a_stimulus_is_taken_for_one():
    table, generator = study("sounds").table, np.random.default_rng(1)
    side = np.where(table["choice"] == "right", 1, -1)
    consequences = {
        "key": side,
        "signed_reward": side * table["reward"],
        "licks": side + generator.normal(size=len(side)),
    }
    more = table.assign(**consequences, noise=generator.normal(size=len(side)), correct=table["reward"])
    found = {each.name: each.is_stimulus for each in predictive_columns(pb.read(more, ignore=list(consequences)), ())}
    assert {name for name, taken in found.items() if taken} == {"first_db", "second_db"}
    assert not found.keys() & {"noise", "correct"}


def test_a_stimulus_of_labels_makes_no_side_bias():
    generator = np.random.default_rng(0)
    high = generator.random(3000) < 0.5
    right = generator.random(3000) < np.where(high, 0.85, 0.15)
    table = {
        "subject": np.arange(3000) // 300,
        "choice": np.where(right, "right", "left"),
        "reward": 1 * (right == high),
    }
    found = pb.mechanisms(pd.DataFrame(table | {"pitch": np.where(high, "high", "low")}), column={"state": "none"})
    assert found.present == ["stimulus"]
    assert "takes pitch[low] to have been shown" in found.verdict


def test_a_column_that_no_model_reads_is_pointed_out(tmp_path, capsys):
    study("laser-on-side").table.rename(columns={"drug": "light"}).to_csv(tmp_path / "data.csv", index=False)
    assert main(["mechanisms", str(tmp_path / "data.csv"), "-o", str(tmp_path / "out")]) == 0
    assert "the choice goes with light" in capsys.readouterr().out
    assert "stimulus" not in pd.read_csv(tmp_path / "out/mechanisms.csv")["mechanism"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "mechanism"),
    [("rats-two-step", "model-based"), ("mice-matching-pennies", "learning"), ("rat-stimuli", "stimulus")],
)
def test_real_animals(real_data, name, mechanism):
    assert mechanism in pb.mechanisms(real_data / name / "trials.csv").present

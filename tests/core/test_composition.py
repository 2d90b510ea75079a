"""Models with further responses, models made of models, and parameters and columns that vary by row."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import puzzlebox as pb
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.traits import uses_reward

Q = pb.model("q-learning")
VALUES = {"learning_rate": 0.3, "inverse_temperature": 4}


class Timed(Q):
    """It is quicker to take an option that it values."""

    responses = ("choice", "rt")
    haste = pb.pull("how much value shortens the log time")
    scatter = pb.Parameter("of the log time", low=0.01, high=2, typical=0.3)

    def further_responses(self, trial):
        return {"rt": pb.LogNormal(-self.haste * (trial.state @ self.values @ trial.choice), self.scatter)}


class Steady(Timed):
    def further_responses(self, trial):
        return {"rt": pb.LogNormal(jnp.asarray(-self.haste), self.scatter)}


class AfterADelay(pb.LogNormal):
    def log_density(self, value):
        return pb.LogNormal(*self).log_density(value - 0.001)


class Delayed(Timed):
    def further_responses(self, trial):
        return {"rt": AfterADelay(*super().further_responses(trial)["rt"])}


class Mixture(pb.Model):
    learner, rule = Q, pb.model("win-stay-lose-shift")
    weight = pb.rate("the share of choices that the learner makes")

    def preferences(self, trial):
        return jnp.log(self.weight * self.learner.probability + (1 - self.weight) * self.rule.probability)


TIMED = VALUES | {"haste": 1.0, "scatter": 0.3}
MIXED = {f"learner_{name}": value for name, value in VALUES.items()} | {"rule_win_stay": 0.9, "rule_lose_shift": 0.9}


@pytest.fixture(scope="module")
def timed():
    return pb.simulate(Timed, "reversal", TIMED, subjects=10, trials=200)


def test_a_choice_and_a_time_are_scored_together_and_a_missing_time_is_passed_over(timed):
    table = timed.assign(rt=timed["rt"].mask(timed["trial"] % 7 == 0))
    of_choices = pb.replay(Q, table, VALUES)
    of_times = stats.lognorm.logpdf(table["rt"], 0.3, scale=np.exp(-of_choices["chosen_value"]))
    np.testing.assert_allclose(
        pb.replay(Timed, table, TIMED)["log_likelihood"], of_choices["log_likelihood"] + np.nan_to_num(of_times)
    )


def test_a_model_of_a_choice_and_a_time_is_fitted_and_checked(timed):
    fit = pb.fit(Timed, timed, method="map")
    assert fit.parameters[list(TIMED)].median().to_dict() == pytest.approx(TIMED, rel=0.15)
    result = pb.check(fit)
    assert {"rt_q10", "rt_median", "rt_q90"} <= set(result["statistic"])
    assert not result.failures
    too_steady = pb.check(pb.fit(Steady, timed, method="map", fix={"scatter": 0.3})).table
    assert "rt_q90" in set(too_steady.query("fails")["statistic"])


def test_models_are_ranked_on_the_responses_that_they_share(timed):
    assert pb.compare([Steady, Timed], timed).best == "Timed"
    mixed, alone = (pb.compare([Q, other], timed).table.set_index("model") for other in (Timed, "random"))
    assert mixed.at["q-learning", "log_likelihood"] == pytest.approx(alone.at["q-learning", "log_likelihood"])
    assert mixed.at["Timed", "log_likelihood"] == pytest.approx(mixed.at["q-learning", "log_likelihood"], rel=0.02)


def test_a_mixture_is_the_weighted_sum_of_its_members(timed):
    mixed = pb.replay(Mixture, timed, MIXED | {"weight": 0.7})
    learner, rule = (
        pb.replay(Q, timed, VALUES),
        pb.replay("win-stay-lose-shift", timed, {"win_stay": 0.9, "lose_shift": 0.9}),
    )
    np.testing.assert_allclose(mixed["probability_a"], 0.7 * learner["probability_a"] + 0.3 * rule["probability_a"])
    np.testing.assert_allclose(mixed["learner_value_a"], learner["value_a"])


def test_a_mixture_is_simulated_fitted_and_checked():
    table = pb.simulate(Mixture, "reversal", MIXED | {"weight": 0.6}, subjects=12, trials=300)
    fit = pb.fit(Mixture, table, by="all", fix={"rule_win_stay": 0.9, "rule_lose_shift": 0.9})
    row = fit.parameters.iloc[0]
    assert row["weight_lower"] < 0.6 < row["weight_upper"] < row["weight_lower"] + 0.3
    assert row["learner_learning_rate_lower"] < 0.3 < row["learner_learning_rate_upper"]
    assert not pb.check(fit).failures
    assert pb.check(pb.fit("win-stay-lose-shift", table, by="all")).failures


def test_a_parameter_can_depend_on_the_row():
    class Lasered(Q):
        columns = ("laser",)

        def parameters_at(self, columns):
            return {"learning_rate": self.learning_rate * (1 + columns["laser"])}

    rows = pd.DataFrame({"choice": list("aaab"), "reward": 1, "laser": [0, 1, 0, 0]})
    np.testing.assert_allclose(
        pb.replay(Lasered, rows, VALUES | {"learning_rate": 0.25})["value_a"], [0, 0.25, 0.625, 0.71875]
    )


def test_a_column_can_be_a_vector_and_be_empty_on_some_rows():
    class Shopper(pb.Model):
        columns = ("offer",)

        def preferences(self, trial):
            return jnp.nan_to_num(trial.columns["offer"])

    rows = pd.DataFrame({"choice": list("aba"), "reward": 0, "offer_b": [1, None, 0], "offer_a": [3, None, 2]})
    np.testing.assert_allclose(pb.replay(Shopper, rows)["probability_a"], expit([2, 0, 2]))


def test_an_empty_cell_that_a_model_does_not_handle_is_named():
    class Careless(pb.Model):
        columns = ("dose",)

        def preferences(self, trial):
            return trial.columns["dose"] * jnp.arange(2)

    with pytest.raises(pb.PuzzleboxError, match="dose"):
        pb.log_likelihood(Careless, pd.DataFrame({"choice": list("aba"), "reward": 0, "dose": [1, None, 0]}))


class Habit(pb.Model):
    stickiness = pb.pull("towards the last choice")

    def start(self):
        self.last = jnp.zeros(self.n_options)

    def preferences(self, trial):
        return self.stickiness * self.last

    def learn(self, trial):
        self.last = trial.choice


@pytest.mark.parametrize(
    ("model", "uses"),
    [(Habit, False), ("random+bias+choice-kernel", False), (Mixture, True), ("win-stay-lose-shift", True)],
)
def test_whether_a_model_uses_reward_is_found_by_trying_it(timed, model, uses):
    data = pb.read(timed)
    assert uses_reward(Likelihood.of(model, data, "subject"), data) == uses


def test_a_users_habit_is_not_reported_as_learning():
    table = pb.simulate(Habit, "reversal", {"stickiness": 1.5}, subjects=8, trials=100)
    assert "Learning from reward is not shown" in pb.analyze(table, model=[Habit, Q]).verdict


def test_equal_specifications_are_one_model():
    assert pb.model("q-learning+lapse") is pb.model(Q, "lapse")
    assert repr(pb.model("hybrid(by_stage=True)+lapse")) == "pb.model('hybrid(by_stage=True)+lapse')"


def test_a_part_adds_to_a_mixture_and_is_refused_by_a_policy_that_would_ignore_it(timed):
    class Deaf(Mixture):
        def policy(self, trial):
            return jnp.log(self.learner.probability)

    values = MIXED | {"weight": 1.0, "perseveration": 2}
    expected = pb.log_likelihood("q-learning+perseveration", timed, VALUES | {"perseveration": 2})
    assert pb.log_likelihood(pb.model(Mixture, "perseveration"), timed, values) == pytest.approx(expected)
    with pytest.raises(pb.PuzzleboxError, match="never asks for"):
        pb.log_likelihood(pb.model(Deaf, "perseveration"), timed, values)


def test_a_mixture_is_fitted_where_some_options_are_not_on_offer():
    assert np.isfinite(pb.fit(Mixture, pb.simulate(Q, "cue-pairs", trials=60), method="map").log_likelihood)


def test_a_held_models_parameter_can_be_tied(timed):
    class Twins(pb.Model):
        first, second = Q, Q
        second_learning_rate = property(lambda self: self.first_learning_rate / 2)

        def preferences(self, trial):
            return jnp.log(self.second.probability)

    values = {"first_learning_rate": 0.6, "first_inverse_temperature": 1, "second_inverse_temperature": 4}
    assert pb.log_likelihood(Twins, timed, values) == pytest.approx(pb.log_likelihood(Q, timed, VALUES))


def test_a_parameter_that_start_reads_cannot_depend_on_the_row(timed):
    class Primed(Q):
        columns = ("rt",)

        def parameters_at(self, columns):
            return {"initial_value": columns["rt"]}

    with pytest.raises(pb.PuzzleboxError, match="`start` reads initial_value"):
        pb.log_likelihood(Primed, timed, VALUES)


def test_a_numbered_vector_loses_no_member():
    class Summing(pb.Model):
        columns = ("f",)

        def notice(self, trial):
            self.note(total=trial.columns["f"].sum())

    rows = pd.DataFrame({"choice": ["a", "b"], "reward": 0, "f_1": 1, "f_2": 2})
    assert pb.replay(Summing, rows.assign(f_0=100))["total"].tolist() == [103, 103]
    with pytest.raises(pb.PuzzleboxError, match="count up"):
        pb.replay(Summing, rows.assign(f_4=4))


def test_a_model_can_learn_from_its_own_response_but_not_foresee_it():
    class Impatient(Timed):
        def learn(self, trial):
            super().learn(trial._replace(reward=trial.reward - jnp.tanh(trial.columns["rt"])))

    table = pb.simulate(Impatient, "reversal", TIMED, inner=["value"])
    expected = pb.replay(
        Q, table[["choice"]].assign(reward=table["reward"] - np.tanh(table["rt"])), VALUES | {"initial_value": 0}
    )
    np.testing.assert_allclose(table["value_a"], expected["value_a"])
    with pytest.raises(pb.PuzzleboxError, match="before it is made"):
        pb.fit(type("Seer", (Timed,), {"columns": ("rt",)}), table)


def test_an_impossible_time_is_named_and_stops_a_search(timed):
    table = timed.assign(rt=timed["rt"].mask(timed.index == 205, 1e-4))
    assert "at subject 2, session 1, trial 6, rt 0.0001" in pb.fit(Delayed, table, intervals=False).notes[-1]
    with pytest.raises(pb.PuzzleboxError, match="not a number"):
        pb.search(Delayed, table, parts=["bias"])

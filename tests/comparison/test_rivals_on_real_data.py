"""The rival models and the checks, on public data."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import puzzlebox as pb
from puzzlebox.comparison.model_search import search
from puzzlebox.inference.summary_fitting import fit_summaries
from puzzlebox.simulation import design_of
from puzzlebox.validation.predictive_check import check

pytestmark = pytest.mark.usefixtures("real_data")


@pytest.fixture(scope="module")
def counted(real_data):
    """Risky choices, of which one counts once both options have been tried."""
    table = pb.datasets.load("people-risky-choice").table
    first = table.groupby(["subject", "session", "choice"])["trial"].min().unstack().max(axis=1, skipna=False)
    return table.assign(scored=table["trial"] > table.join(first.rename("both"), on=["subject", "session"])["both"])


def test_the_likelihood_of_a_greedy_learner_with_lapses_agrees_with_an_independent_computation(counted):
    given = {"learning_rate": 0.955, "inverse_temperature": 2e4, "lapse": 0.564}
    assert pb.log_likelihood("q-learning+lapse", counted, given) == pytest.approx(-69589.2, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parts", "log_likelihood", "learning_rate"),
    [
        ("", -73196.6, 0.799),
        ("+first-impression", -70293.7, 0.332),
        ("+first-impression+lapse", -67246.0, 0.374),
    ],
)
def test_pooled_fits_to_risky_choice_agree_with_an_independent_computation(
    counted, parts, log_likelihood, learning_rate
):
    fit = pb.fit(f"q-learning{parts}", counted, by="all", bounds={"inverse_temperature": (0, 1000)})
    assert fit.log_likelihood == pytest.approx(log_likelihood, abs=0.1)
    assert fit.parameters["learning_rate"].item() == pytest.approx(learning_rate, abs=0.002)


def test_the_kalman_learner_gives_the_evidence_of_gershmans_regressions(real_data):
    table = pd.read_csv(real_data / "people-exploration" / "data2.csv")
    stored = pd.read_csv(real_data / "people-exploration" / "log_evidence.csv").query("experiment == 2")
    fix = {"initial_sd": 10, "noise_sd": 10**0.5, "drift_sd": 0}
    for rule, name in {"probit": "ucb", "thompson": "hybrid"}.items():
        fit = pb.fit(f"kalman(rule='{rule}')", table, fix=fix, reset_on="block")
        evidence = fit.parameters["log_likelihood"] - np.log(fit.parameters["n_choices"])
        assert evidence.tolist() == pytest.approx(stored.rename(columns=str.lower)[name].tolist(), abs=0.01)


class ThreeRates(pb.model("q-learning+asymmetry")):
    columns = ("forced",)
    learning_rate_forced = pb.rate("the learning rate after a forced choice")

    def learn(self, trial):
        self.forced = trial.columns["forced"]
        super().learn(trial)

    def step_size(self, error):
        return self.forced * self.learning_rate_forced + (1 - self.forced) * super().step_size(error)


def test_people_learn_more_from_good_news_after_free_choices():
    rates = ["learning_rate", "learning_rate_negative", "learning_rate_forced"]
    prior = dict.fromkeys(rates, "beta(1.1, 1.1)") | {"inverse_temperature": "gamma(1.2, 5)"}
    fit = pb.fit(ThreeRates, pb.datasets.load("people-forced-and-forgone"), method="map", prior=prior)
    assert ttest_rel(*(fit.parameters[name] for name in rates[:2]), alternative="greater").pvalue < 0.025


def test_the_mice_are_on_a_baited_schedule():
    schedule = design_of(pb.datasets.load("mice-baited")).schedule
    assert schedule.startswith("A baited schedule")
    assert "at 0.05, 0.10, 0.40 paid 0.13, 0.22, 0.47" in schedule


@pytest.mark.slow
def test_the_mice_reject_q_learning():
    table = check(pb.fit("q-learning", pb.datasets.load("mice-baited"))).table
    assert {"stay", "run_length", "win_stay"} <= set(table.loc[table["fails"], "statistic"])


@pytest.mark.slow
def test_the_search_beats_the_authors_best_model_and_the_network_beats_that():
    mice = pb.datasets.load("mice-baited")
    rule = search("q-learning", mice).model
    fit = pb.fit(rule, mice, by="session")
    assert 2 * len(fit.names) - 2 * fit.parameters["log_likelihood"].mean() < 374.65
    assert pb.compare([rule, "recurrent-network"], mice).best == "recurrent-network"


@pytest.mark.slow
def test_choice_rates_of_unseen_problems_are_predicted_as_well_as_by_the_tournaments_best_baseline():
    people = pb.datasets.load("people-risky-choice")
    fit = fit_summaries("q-learning+first-impression+lapse", people, "share_risky", per="session", folds=5)
    assert fit.held_out_mean_squared_deviation <= 0.0075

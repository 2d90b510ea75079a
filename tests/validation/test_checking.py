"""Checks of a fit, the search for parts, fits to summaries, the ceiling and drift."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import puzzlebox as pb
from puzzlebox.comparison import ceiling, model_search
from puzzlebox.comparison.cross_validation import Folds
from puzzlebox.comparison.model_search import search
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize import response_surface
from puzzlebox.inference.optimize.response_surface import closest_point
from puzzlebox.inference.options import Fitting
from puzzlebox.inference.summary_fitting import fit_summaries
from puzzlebox.simulation import design_of
from puzzlebox.validation.drift import drift
from puzzlebox.validation.predictive_check import _compared, _Experiment, check


@pytest.fixture(scope="module")
def sticky():
    return pb.read(pb.simulate("q-learning+perseveration", "baited", {"perseveration": 1}, subjects=6, sessions=3))


def test_a_check_names_what_a_model_misses_and_passes_the_truth(sticky):
    wrong = check(pb.fit("q-learning", sticky), copies=39)
    table = wrong.table.set_index("statistic")
    assert table.loc["stay", "fails"]
    assert table.loc["stay", "observed"] > table.loc["stay", "upper"] > table.loc["stay", "simulated"]
    assert (table["fails"] == ~table["observed"].between(table["lower"], table["upper"])).all()
    assert any("a choice is repeated" in sentence for sentence in wrong.failures)
    assert "baited" in wrong.schedule
    assert len(wrong.example) == len(sticky)
    assert not check(pb.fit("q-learning+perseveration", sticky), copies=39).failures


def test_the_family_wise_error_is_five_percent_for_skewed_correlated_statistics():
    generator, failed = np.random.default_rng(0), []
    for _ in range(600):
        draws = np.exp((generator.normal(size=(40, 1)) + generator.normal(size=(40, 12))) / 2)
        failed.append(_compared(draws[0], draws[1:])["fails"].any())
    assert 0.02 < np.mean(failed) < 0.08


@pytest.mark.slow
@pytest.mark.parametrize(("by", "method"), [("subject", "mle"), ("session", "mle"), ("session", "map")])
def test_a_true_model_seldom_fails(by, method):
    tables = (pb.simulate("q-learning+bias", "baited", subjects=20, sessions=10, trials=60, seed=s) for s in range(30))
    checks = (check(pb.fit("q-learning+bias", table, by=by, method=method), copies=39) for table in tables)
    assert np.mean([bool(each.failures) for each in checks]) <= 0.1


def test_a_free_operant_fit_is_checked_in_a_named_task():
    events = pb.read(pb.simulate("transition-rate", "concurrent-vi(duration=900)", subjects=4))
    fit = pb.fit("constant-rate", events)
    with pytest.raises(pb.PuzzleboxError, match="Name the task"):
        check(fit)
    result = check(fit, task="concurrent-vi", copies=19)
    assert result.example.session_ends.tolist() == pytest.approx([900] * 4)
    assert not result.table.set_index("statistic").loc["switch_rate", "fails"]


def test_the_search_finds_the_part_that_made_the_data(sticky):
    found = search("q-learning", sticky, parts=["perseveration", "lapse"])
    assert found.best == "q-learning+perseveration"
    kept = found.table.iloc[0]
    assert kept["final_gain"] > 2 * kept["final_gain_standard_error"]
    with pytest.raises(pb.PuzzleboxError, match="forgone"):
        search("q-learning", sticky, parts=["counterfactual"])


def rows_of(*all_units):
    return {row for units in all_units for span in zip(units.starts, units.stops, strict=True) for row in range(*span)}


@pytest.mark.parametrize(("subjects", "sessions"), [(1, 1), (3, 2), (3, 7), (25, 1)])
def test_the_search_never_touches_the_rows_of_the_final_score(subjects, sessions):
    data = pb.read(pb.simulate("q-learning", "baited", subjects=subjects, sessions=sessions, trials=80))
    searching, final, _ = model_search._divided(model_search._Family.of("q-learning", [], data, Fitting()))
    inner, through, before = searching.folds, final.folds.through, final.folds.before
    pieces = np.arange(len(through))[:, None]
    scored = set().union(*(rows_of(through.take(piece)) - rows_of(before.take(piece)) for piece in pieces))
    assert len(scored) >= len(data) / 20
    assert not scored & rows_of(inner.training, inner.through)
    assert (inner.through.lengths - inner.before.lengths == inner.n_choices).all()


def test_the_response_surface_finds_a_minimum_through_noise():
    generator, truth = np.random.default_rng(0), np.array([1.5, -0.5])

    def misses(point, _):
        curves = [np.array([np.tanh(x / 2) + y, np.exp(x / 2), y**3 + y]) for x, y in (point, truth)]
        return curves[0] - curves[1] + 0.05 * generator.normal(size=3)

    assert closest_point(misses, 2, np.arange(3), 0, "") == pytest.approx(truth, abs=0.06)


def test_a_model_without_a_likelihood_is_fitted_to_summaries(monkeypatch):
    monkeypatch.setattr(response_surface, "_ROUNDS", 3)
    world, model = "decisions-from-experience(full_feedback=True)", "i-saw(expected_trials=20)"
    others = {"most_inertia": 0.8, "most_recency": 0.1, "most_mean_weight": 0.5}
    data = pb.simulate(model, world, others | {"most_exploration": 0.7}, subjects=200, trials=20)
    fit = fit_summaries(model, data, ["stay", "share_risky"], per="problem", fix=others)
    assert fit.parameters["most_exploration"] == pytest.approx(0.7, abs=0.12)
    assert fit.table["observed"].iloc[3] == pytest.approx((data.query("problem == 2")["choice"] == "risky").mean())
    assert fit.predict(data.query("problem == 2"))["simulated"].tolist() == pytest.approx(
        fit.table.query("problem == 2")["simulated"].tolist(), abs=0.02
    )


def test_summaries_that_cannot_serve_are_refused(sticky):
    for summaries, complaint in {"sta": "Did you mean 'stay'", "stay": "cannot determine 2"}.items():
        with pytest.raises(pb.PuzzleboxError, match=complaint):
            fit_summaries("q-learning", sticky, summaries)


def test_the_network_learns_a_rule_and_never_sees_what_it_predicts(monkeypatch):
    monkeypatch.setattr(ceiling, "_UPDATES", 250)
    given = {"win_stay": 0.9, "lose_shift": 0.9}
    data = pb.read(pb.simulate("win-stay-lose-shift", "bandit", given, subjects=20, trials=200))
    likelihood = Likelihood.of("recurrent-network(units=4)", data, "subject")
    folds = Folds.of(likelihood.record, "subject")
    scores = ceiling.network_held_out(likelihood, folds, 0)
    assert scores.sum() / folds.n_choices.sum() == pytest.approx(0.9 * np.log(0.9) + 0.1 * np.log(0.1), abs=0.06)

    # The ninth piece ends by trial 181, and is left out together with all that follows.
    spoilt = replace(data, choice=np.where(data.table["trial"] > 181, 0, data.choice).astype(np.int32))
    again = ceiling.network_held_out(Likelihood.of(likelihood.model, spoilt, "subject"), folds, 0)
    assert again[8::10] == pytest.approx(scores[8::10], rel=1e-9)
    assert again[9::10] != pytest.approx(scores[9::10])


def test_drift_takes_animals_as_the_unit(sticky):
    fit = pb.fit("q-learning", sticky, by="session")
    slopes, session = np.array([0.08, 0.1, 0.12, 0.09, 0.11, 0.1]), np.tile([0, 1, 2], 6)
    planted = np.column_stack([0.2 + slopes.repeat(3) * session, 4 + np.repeat([1, -1], 9) * session])
    result = drift(replace(fit, estimates=fit.estimates._replace(values=planted, flat=planted < 0)))
    margin = 2.570582 * slopes.std(ddof=1) / 6**0.5
    assert result.table.loc[0, ["slope", "lower", "upper"]].tolist() == pytest.approx([0.1, 0.1 - margin, 0.1 + margin])
    assert result.table.loc[0, "p_value"] == pytest.approx(2 * stats.ttest_1samp(slopes, 0).pvalue)
    assert result.verdict == "Across 6 subjects, learning_rate rises by 0.1 per session."
    with pytest.raises(pb.PuzzleboxError, match="each session"):
        drift(pb.fit("q-learning", sticky))


def test_drift_does_not_take_the_alphabet_for_time():
    rates = {"pre": 0.1, "post": 0.3, "followup": 0.6}
    visits = [
        pb.simulate("q-learning", "reversal", {"learning_rate": rate}, subjects=8, seed=day).assign(
            session=name, day=day
        )
        for day, (name, rate) in enumerate(rates.items())
    ]
    fit = pb.fit("q-learning", pd.concat(visits, ignore_index=True), by="session", intervals=False)
    with pytest.raises(pb.PuzzleboxError, match=r"order=\['pre', 'post', 'followup'\]"):
        drift(fit)
    for order in (list(rates), "day"):
        assert drift(fit, order=order).table.loc[0, "slope"] == pytest.approx(0.25, abs=0.07)


def test_drift_is_not_flattened_by_shrinkage():
    rates = np.tile([0.2, 0.35, 0.5, 0.65], 12)
    table = pb.simulate("q-learning", "reversal", {"learning_rate": rates}, subjects=48, trials=100)
    table = table.assign(subject=(table["subject"] - 1) // 4, session=(table["subject"] - 1) % 4)
    slope = drift(pb.fit("q-learning", table, by="session", method="em")).table.loc[0]
    assert slope["lower"] < 0.15 < slope["upper"]


@pytest.mark.parametrize("labels", [("rich", "lean"), ("b", "a"), "counterbalanced"])
def test_a_named_tasks_options_are_paired_by_what_they_pay(labels):
    task = "bandit(probabilities=(0.8, 0.2))"
    table = pb.simulate("q-learning", task, subjects=8, trials=80)[["subject", "trial", "choice", "reward"]]
    first = table["choice"] == "a"
    if labels == "counterbalanced":
        first, labels = first ^ (table["subject"] % 2 == 0), ("left", "right")
    fit = pb.fit("q-learning", table.assign(choice=np.where(first, *labels)), intervals=False)
    assert not check(fit, task=task).failures


class Separate(pb.model("q-learning")):
    columns = ("gain", "loss")

    def learn(self, trial):
        super().learn(trial._replace(reward=trial.columns["gain"] - trial.columns["loss"]))


def test_outcomes_that_are_read_as_columns_follow_the_models_own_choices():
    table = pb.simulate("q-learning", "reversal", {"learning_rate": 0.5}, subjects=8, trials=120)
    table = table.assign(gain=table["reward"], loss=1 - table["reward"], reward=2 * table["reward"] - 1)
    result = check(pb.fit(Separate, table, intervals=False))
    assert not result.failures
    assert result.example.table.eval("gain - loss == reward").all()


def test_a_bias_of_the_fit_is_taken_off_the_expectation():
    simulated = np.random.default_rng(0).normal(5.0, 0.1, (99, 1))
    # Replicates of a true model's fits come out 1 too high, so data at 4 are what that model leads one to expect.
    row = _compared(np.array([4.0]), simulated, bias=np.array([1.0])).iloc[0]
    assert (row["lower"] + row["upper"]) / 2 == pytest.approx(4.0, abs=0.05)
    assert row["distance"] == pytest.approx(0, abs=0.05)


def test_the_bias_is_what_replicates_of_a_fit_exceed_its_data_by():
    """A prior that pulls the inverse temperature down makes replicates stay less than the data do."""
    table = pb.simulate("q-learning", "reversal", {"inverse_temperature": 8}, subjects=20, trials=60)
    fit = pb.fit("q-learning", table, method="map", prior={"inverse_temperature": "link-normal(1, 0.1)"})
    truth = fit.likelihood.space.assign({"learning_rate": 0.3, "inverse_temperature": 8}, 20)
    assert _Experiment(fit, design_of(fit.data), 0).fitting_bias(truth, pd.Index(["stay"])).item() < -0.2


def test_dates_that_do_not_sort_are_not_taken_for_numbered_sessions(sticky):
    table = sticky.table if isinstance(sticky, pb.Trials) else sticky
    table = table.assign(session=table["session"].astype(int).map({1: "30-01", 2: "31-01", 3: "01-02"}))
    with pytest.raises(pb.PuzzleboxError, match="do not say which session came first"):
        drift(pb.fit("q-learning", table, by="session", intervals=False))


def test_whether_the_better_option_was_chosen_follows_the_block():
    class Told(pb.model("q-learning")):
        columns = ("correct",)

        def learn(self, trial):
            super().learn(trial._replace(reward=trial.columns["correct"]))

    def correct(table):
        return 1.0 * ((table["choice"] == "a") == (table["p_a"] > 0.5))

    table = pb.simulate("q-learning", "reversal", subjects=6)
    example = check(pb.fit(Told, table.assign(correct=correct), intervals=False), copies=19).example.table
    assert example["correct"].equals(correct(example))


@pytest.mark.parametrize(("low", "high"), [(-1, 0), (0, 100)])
def test_a_named_task_pays_the_datas_own_two_rewards(low, high):
    table = pb.simulate("q-learning", "bandit", subjects=8, trials=80)[["subject", "trial", "choice", "reward"]]
    table = table.assign(reward=low + (high - low) * table["reward"])
    result = check(pb.fit("q-learning", table, fix={"initial_value": low}, intervals=False), task="bandit")
    assert set(result.example.reward) == {low, high}
    assert not result.failures


def test_a_named_task_on_another_scale_is_refused():
    table = pb.simulate("q-learning", "bandit", subjects=2, trials=50)
    with pytest.raises(pb.PuzzleboxError, match="pays from 0 to 1"):
        design_of(pb.read(table.assign(reward=100 * table["reward"] + table["trial"] % 3)), "bandit")

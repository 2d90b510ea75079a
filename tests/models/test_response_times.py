"""`diffusion` and `race`, against closed forms, SciPy's quadrature and plain loops."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit

import puzzlebox as pb
from puzzlebox.inference.likelihood import Likelihood

PURE = {"outlier_rate": 0, "non_decision_time": 0.3}
THREE = "bandit(probabilities=(0.5, 0.5, 0.5))"


def wiener(t, v, a, w):
    """At the upper boundary, by many images."""
    u, k = t / a**2, np.arange(-40, 41)
    images = ((1 - w + 2 * k) * np.exp(-((1 - w + 2 * k) ** 2) / (2 * u))).sum() / np.sqrt(2 * np.pi * u**3)
    return np.exp(v * a * (1 - w) - v**2 * t / 2) * images / a**2


def racing(t, winner, drifts, b):
    drifts, root = np.array(drifts), np.sqrt(t)
    survivals = stats.norm.cdf((b - drifts * t) / root) - np.exp(2 * b * drifts) * stats.norm.cdf(
        -(b + drifts * t) / root
    )
    return b / t**1.5 * stats.norm.pdf((b - drifts[winner] * t) / root) * np.delete(survivals, winner).prod()


def each_row(model, choices, times, parameters, options="ab"):
    table = pd.DataFrame({"choice": list(choices), "reward": 1, "rt": times})
    return pb.replay(model, table, parameters, options=list(options))


def test_the_density_has_the_known_values():
    found = each_row("random+bias+diffusion", "ba", [0.8, 0.4], PURE | {"bias_b": 1.2, "boundary": 1.6})
    np.testing.assert_allclose(found["log_likelihood"], [-0.16045095, -1.92020445], atol=1e-8)
    assert found["probability_b"][0] == pytest.approx(expit(1.6 * 1.2))


@pytest.mark.parametrize(("v", "a", "w"), [(0, 1, 0.3), (1.5, 2.2, 0.8), (-4, 0.9, 0.1), (1e-5, 1.5, 0.6)])
def test_density_probability_and_deadline_from_any_start(v, a, w):
    times, given = (
        a**2 * np.array([0.01, 0.1, 0.34, 0.36, 1.5]),
        PURE | {"bias_b": v, "boundary": a, "starting_point": w},
    )
    found = each_row("random+bias+diffusion", "bbbbbaaaaab", [*0.3 + np.tile(times, 2), np.nan], given)
    expected = [wiener(t, v, a, w) for t in times] + [wiener(t, -v, a, 1 - w) for t in times]
    expected.append(integrate.quad(wiener, 0, 9 * a**2, (v, a, w), points=a**2 * np.array([0.01, 0.1, 1]))[0])
    np.testing.assert_allclose(found["log_likelihood"], np.log(expected), atol=1e-7)
    for limit in times[[1, 2, 3]]:
        missed = each_row(f"random+bias+diffusion(deadline={0.3 + limit})", ["a", None], [0.301, np.nan], given)
        early = sum(integrate.quad(wiener, 0, limit, each)[0] for each in ((v, a, w), (-v, a, 1 - w)))
        assert np.exp(missed["log_likelihood"][1]) == pytest.approx(1 - early, abs=1e-7)


@pytest.mark.parametrize(
    ("urgency", "b", "pulls"), [(2, 1.5, (1, -3)), (0.1, 0.5, (0, 0.1)), (9, 4, (2, 1)), (1, 1, (8, 0))]
)
def test_the_race_is_the_winners_density_times_the_others_survivals(urgency, b, pulls):
    given = PURE | {"urgency": urgency, "boundary": b, "bias_b": pulls[0], "bias_c": pulls[1]}
    drifts = urgency + 1.5 * (np.array([0, *pulls]) - sum(pulls) / 3)
    found = each_row("random+bias+race", "abc", [0.5, 0.7, 0.9], given, "abc")
    expected = [racing(t, winner, drifts, b) for winner, t in enumerate([0.2, 0.4, 0.6])]
    np.testing.assert_allclose(found["log_likelihood"], np.log(expected), atol=1e-7)
    wins = [
        integrate.quad(lambda x, k=k: np.exp(x) * racing(np.exp(x), k, drifts, b), -9, 9, limit=200)[0]
        for k in range(3)
    ]
    np.testing.assert_allclose(found.filter(regex="^probability_").iloc[0], wins, atol=2e-5)


@pytest.mark.parametrize("part", ["diffusion", "race"])
def test_outliers_lapses_and_misses_leave_a_distribution_that_simulation_follows(part):
    model = f"random+bias+{part}(deadline=1.2)+lapse"
    given = {
        "bias_b": 0.8,
        "boundary": 1.4,
        "non_decision_time": 0.3,
        "outlier_rate": 0.1,
        "lapse": 0.2,
        "longest_time": 1,
    }
    given |= {"starting_point": 0.35} if part == "diffusion" else {"urgency": 1.0}
    grid = (np.arange(600) + 0.5) / 500
    masses = np.exp(each_row(model, [*"a" * 600, *"b" * 600, None], [*grid, *grid, np.nan], given)["log_likelihood"])
    masses = np.append((masses[:-1].to_numpy() / 500).reshape(12, 100).sum(axis=1), masses.iloc[-1])
    assert masses.sum() == pytest.approx(1, abs=1e-4)
    table = pb.simulate(model, "bandit", given, subjects=40, trials=1000)
    cells = (6 * (table["choice"] == "b") + table["rt"] // 0.2).fillna(12).astype(int)
    assert stats.chisquare(np.bincount(cells), len(table) * masses / masses.sum()).pvalue > 0.001
    assert table["reward"].isna().equals(table["choice"].isna())

    # In a recorded design the misses stay as they were, so the other trials are drawn given that they were answered.
    fit = pb.fit(model, table[table["subject"] <= 20], fix=given, by="all")
    copy = pb.simulation.design_of(fit.data).simulate(model, fit.values, "all").table.dropna(subset="choice")
    cells = (6 * (copy["choice"] == "b") + copy["rt"] // 0.2).astype(int)
    assert len(copy) == fit.data.teaches.sum()
    assert stats.chisquare(np.bincount(cells), len(copy) * masses[:12] / masses[:12].sum()).pvalue > 0.001


@pytest.mark.parametrize(("v", "a"), [(0.7, 1.5), (6, 2)])
def test_simulated_times_have_the_closed_forms(v, a):
    table = pb.simulate(
        "random+bias+diffusion", "bandit", PURE | {"bias_b": v, "boundary": a}, subjects=40, trials=1000
    )
    assert table["rt"].mean() == pytest.approx(0.3 + a * np.tanh(a * v / 2) / (2 * v), abs=4 * table["rt"].sem())
    assert (table["choice"] == "b").mean() == pytest.approx(expit(a * v), abs=0.009)


class Delta(pb.Model):
    learning_rate = pb.rate("")
    inverse_temperature = pb.sensitivity("")

    def start(self):
        self.values = np.full(self.n_options, 50.0)

    def preferences(self, trial):
        self.note(value=self.values)
        return self.inverse_temperature * self.values

    def learn(self, trial):
        self.values += self.learning_rate * (trial.reward - trial.choice @ self.values) * trial.choice


@pytest.fixture(scope="module")
def pairs():
    rng = np.random.default_rng(0)
    shown = np.sort([rng.choice(4, 2, replace=False) for _ in range(80)])
    taken = shown[np.arange(80), rng.integers(2, size=80)]
    return pd.DataFrame(
        {
            "available": [f"{one}|{other}" for one, other in shown],
            "choice": taken,
            "reward": rng.normal(40 + 5 * taken, 5).round(),
            "rt": 0.3 + rng.gamma(3, 0.2, 80).round(3),
        }
    )


def test_a_users_learner_with_pairs_of_four_and_a_boundary_that_follows_value_and_practice(pairs):
    values, total = np.full(4, 50.0), 0
    for step, row in enumerate(pairs.itertuples(), 1):
        shown = [*map(int, row.available.split("|"))]
        a = 1.5 * (step / 10) ** -0.1 * np.exp(0.002 * values[shown].sum())
        total += np.log(wiener(row.rt - 0.3, 0.1 * (2 * values[row.choice] - values[shown].sum()), a, 0.5))
        values[row.choice] += 0.2 * (row.reward - values[row.choice])
    given = PURE | {"learning_rate": 0.2, "drift_scale": 0.1, "boundary": 1.5, "boundary_power": -0.1}
    found = pb.log_likelihood(
        pb.model(Delta, "diffusion(boundary_with=value)"), pairs, given | {"boundary_slope": 0.002}
    )
    assert found == pytest.approx(total, abs=1e-7)


@pytest.mark.parametrize(
    "written",
    [
        lambda rt: {"RT": 1000 * rt},
        lambda rt: {"Reaction Time (ms)": 1000 * rt},
        lambda rt: {"response_time": rt},
        lambda rt: {"rt": pd.to_timedelta(rt, "s")},
        lambda rt: {"key_resp.rt": "[" + rt.astype(str) + "]", "rate.keys": 1, "rate.rt": 2.0},
    ],
)
def test_times_are_found_under_their_usual_names_and_units(pairs, written):
    table = pairs.drop(columns="rt").assign(**written(pairs["rt"]))
    given = PURE | {"learning_rate": 0.2, "drift_scale": 0.1, "boundary": 1.5}
    found, expected = (pb.log_likelihood("q-learning+diffusion", each, given) for each in (table, pairs))
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="rt"), "rt=NAME"),
        (lambda table: table.assign(rt=60 * table["rt"]), "not clearly"),
        (lambda table: table.assign(rt=table["rt"].cumsum()), "on a clock"),
        (lambda table: table.rename(columns={"rt": "latency"}).assign(choice_rt=1), "Several columns"),
        (lambda table: table.assign(rt=table["rt"].mask(table.index < 3, 999)), "rt=rt\\[999=\\]"),
        (lambda table: table.drop(columns="available"), "Use \\+race"),
    ],
)
def test_what_is_not_clearly_a_time_between_two_options_is_refused(pairs, change, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.fit("q-learning+diffusion", change(pairs))


@pytest.mark.parametrize("names", [("rt1", "rt2"), ("rt", "RT2"), ("choice1_rt", "choice2_rt"), ("x", "y")])
def test_a_wide_two_step_table_gives_each_step_its_time(names):
    long = pb.simulate("hybrid+diffusion", "two-step", trials=40)
    first, second = (long[long["step"] == step].reset_index() for step in (1, 2))
    wide = pd.DataFrame(
        {"choice1": first["choice"], "state2": second["state"].astype(str), "choice2": second["choice"]}
    )
    wide = wide.assign(reward=second["reward"], **dict(zip(names, (first["rt"], second["rt"]), strict=True)))
    named = {"column": {"rt1": "x", "rt2": "y"}} if "x" in names else {}
    found = pb.log_likelihood("hybrid+diffusion", wide, long.attrs["parameters"], **named)
    assert found == pytest.approx(pb.log_likelihood("hybrid+diffusion", long, long.attrs["parameters"]))


@pytest.fixture(scope="module")
def study():
    return pb.simulate("q-learning+diffusion", "reversal", PURE | {"drift_scale": 2}, subjects=6, trials=300)


def test_one_anticipation_does_not_set_the_delay(study):
    hasty = study.assign(rt=study["rt"].mask(study["trial"] == 50, 0.02))
    found = pb.fit("q-learning+diffusion", hasty, intervals=False).parameters["non_decision_time"]
    np.testing.assert_allclose(found, 0.3, atol=0.03)


def test_models_with_and_without_times_are_ranked_on_the_choices(study):
    table = pb.compare(["q-learning", "q-learning+diffusion"], study).table.set_index("model")
    np.testing.assert_allclose(*table["held_out_log_likelihood"], rtol=0.02)
    assert table["aic"].isna().to_dict() == {"q-learning": False, "q-learning+diffusion": True}


def test_the_check_sees_slow_errors_that_the_model_cannot_make(study):
    assert not pb.check(pb.fit("q-learning+diffusion", study, method="map")).failures
    wrong = np.where(study["choice"] == "a", study["p_a"], study["p_b"]) < 0.5
    fit = pb.fit("q-learning+diffusion", study.assign(rt=study["rt"] * np.where(wrong, 1.6, 1)), method="map")
    assert "rt_median_error" in set(pb.check(fit).table.query("fails")["statistic"])


def test_describe_gives_quantiles_by_accuracy_and_over_learning(study):
    table = pb.describe(study.assign(rt=1000 * study["rt"])).response_times.set_index(["trials", "period", "quantile"])
    late = study[(study["trial"] > 240) & (np.where(study["choice"] == "a", study["p_a"], study["p_b"]) > 0.5)]
    assert table.at[("correct", 5, 0.7), "mean"] == pytest.approx(late.groupby("subject")["rt"].quantile(0.7).mean())


def test_mechanisms_use_the_times_when_asked(study):
    found = pb.mechanisms(study, times=True)
    assert found.present == ["learning"] and found.model.name == "q-learning+diffusion"


def test_real_peoples_likelihoods_and_optima(real_data):
    folder, fix = real_data / "people-response-times", {"initial_value": 0.5, "outlier_rate": 0}
    reference, trials = pd.read_csv(folder / "reference_fits.csv"), pb.read(folder / "trials.csv")
    likelihood = Likelihood.of("q-learning+diffusion", trials, "subject")
    values = likelihood.space.assign(reference.iloc[:, 1:5].to_dict("list") | fix, 28)
    np.testing.assert_allclose(likelihood.at(values)[:, 0], reference["log_likelihood"], atol=1e-8)
    fit = pb.fit("q-learning+diffusion", trials, fix=fix, intervals=False)
    assert (fit.parameters["log_likelihood"] > reference["log_likelihood"] - 1e-4).all()

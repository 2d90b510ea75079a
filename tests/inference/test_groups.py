import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import expit

import puzzlebox as pb
from puzzlebox.inference.hierarchical import mcmc
from puzzlebox.inference.hierarchical.covariances import Covariances
from puzzlebox.inference.hierarchical.gaussian import GaussianApproximation, GaussianPosterior
from puzzlebox.inference.hierarchical.group_table import GroupRows
from puzzlebox.inference.hierarchical.population import Population, Regressors
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.objective import Posterior

STAN = json.loads((Path(__file__).parent / "stan_posterior.json").read_text())


def row_of(fit, parameter, term, scale=None):
    group = fit.group
    return group[(group["parameter"] == parameter) & (group["term"] == term) & (group["scale"] != scale)].iloc[0]


def study(seed, subjects=24, sessions=1, trials=150, effect=0.0, within=False):
    """Learning rates of logit -1 under placebo. Animals differ much more than their sessions."""
    generator, runs = np.random.default_rng(seed), np.arange(subjects * sessions)
    subject = runs // sessions
    treated = (runs if within else subject) % 2
    logit = -1 + effect * treated + generator.normal(0, 0.6, subjects)[subject]
    logit += generator.normal(0, 0.2 * (sessions > 1), len(runs))
    given = {
        "learning_rate": expit(logit),
        "inverse_temperature": np.exp(generator.normal(1.4, 0.3, subjects))[subject],
    }
    table = pb.simulate("q-learning", "reversal", given, subjects=len(runs), trials=trials, seed=seed)
    run = table["subject"] - 1
    return table.assign(
        subject=subject[run], session=run % sessions, drug=np.array(["placebo", "treated"])[treated[run]]
    )


@pytest.fixture(scope="module")
def stans_data():
    rows = [
        {"subject": subject, "choice": choice, "reward": int(reward)}
        for subject, trials in enumerate(zip(STAN["choices"], STAN["rewards"], strict=True))
        for choice, reward in zip(*trials, strict=True)
    ]
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def sampled(stans_data):
    return pb.fit("q-learning", stans_data, method="bayes")


@pytest.mark.xdist_group("sampled")
def test_the_posterior_agrees_with_stans(stans_data, monkeypatch):
    monkeypatch.setattr(mcmc, "_FIRST_DRAWS", 4000)  # for a sharper test than the default run allows
    sampled = pb.fit("q-learning", stans_data, method="bayes")
    draws = sampled.draws
    for name, theirs in STAN["posterior"].items():
        kind, number = (*name.split("."), 1)[:2]
        parameter = sampled.names[min(int(number), 2) - 1]
        by_kind = {"centre": f"{parameter} mean", "spread": f"{parameter} sd"}
        by_kind["correlation"] = "learning_rate correlation with inverse_temperature"
        ours = draws[by_kind[kind]] if kind in by_kind else draws[kind][..., int(number) - 1]
        for quantile, value in zip(STAN["quantiles"], theirs["at"], strict=True):
            ess = array_stats.ess(ours, method="quantile", prob=quantile)
            error = np.sqrt(quantile * (1 - quantile) * (1 / ess + 1 / theirs["ess"]))
            assert (ours < value).mean() == pytest.approx(quantile, abs=4 * error), name


@pytest.mark.xdist_group("sampled")
def test_sampling_meets_its_diagnostics_or_names_what_to_distrust(sampled, stans_data, tmp_path):
    for table in (sampled.parameters, sampled.group):
        assert (table["r_hat"] < 1.01).all()
        assert (table["ess_bulk"] > 400).all()
    assert sampled.to_arviz().posterior["learning_rate"].dims == ("chain", "draw", "unit")
    sampled.save(tmp_path)
    np.testing.assert_array_equal(pb.load(tmp_path).draws["learning_rate sd"], sampled.draws["learning_rate sd"])
    hurried = pb.fit("q-learning", stans_data, method="bayes", max_draws=20)
    assert "Distrust the mean of learning_rate" in hurried.notes[-1]
    assert hurried.parameters["status"].str.startswith("not converged").all()


@pytest.mark.parametrize("nested", [False, True])
def test_the_gaussian_solution_equals_one_big_normal_distribution(nested):
    generator, subject = np.random.default_rng(0), np.array([0, 0, 1, 1, 1, 2]) if nested else np.arange(6)
    predictors, varying = generator.normal(size=(2, 6, 3, 2))
    unit_block, subject_block = (
        (0 * subject, np.array([[1, 2], [1, 2], [3, 2]])) if nested else (subject % 4, np.zeros((6, 0), int))
    )
    covariances = Covariances(np.array([1, 0.5, 2]), np.array([[False, True, False, True]]), np.array([0, 2]))
    priors = generator.normal(size=(3, 2)), np.full((3, 2), 1.3)
    regressors = Regressors(
        predictors, varying[..., : 2 * nested], subject, *priors, covariances, unit_block, subject_block
    )
    observed, roots = generator.normal(size=(6, 3)), generator.normal(size=(6, 3, 5))
    noise, vector = roots @ roots.mT, generator.normal(-0.3, 0.4, 13)
    log_likelihoods = np.array([stats.multivariate_normal(cov=each).logpdf([0, 0, 0]) for each in noise])
    approximation = GaussianApproximation.touching(observed, log_likelihoods, np.zeros((6, 3)), np.linalg.inv(noise))

    def brute_force(vector):
        spreads, r, prior = (
            np.exp(vector[:12]).reshape(4, 3),
            np.tanh(vector[12]),
            np.zeros((6, 3, 6, 3)),
        )
        blocks = [
            np.outer(s, s) * (np.eye(3) + k % 2 * r * np.fliplr(np.diag([1, 0, 1]))) for k, s in enumerate(spreads)
        ]
        for u, v in np.ndindex(6, 6):
            prior[u, :, v] = (
                np.diag(1.3**2 * (predictors[u] * predictors[v]).sum(axis=1)) + (u == v) * blocks[unit_block[u]]
            )
            for term, block in enumerate(subject_block[subject[u]]) if subject[u] == subject[v] else ():
                prior[u, :, v] += np.outer(varying[u, :, term], varying[v, :, term]) * blocks[block]
        prior, mean = prior.reshape(18, 18), (predictors * regressors.coefficient_means).sum(axis=2).ravel()
        total = prior + np.einsum("uv,uij->uivj", np.eye(6), noise).reshape(18, 18)
        gain = prior @ np.linalg.inv(total)
        density = stats.multivariate_normal(mean, total).logpdf(observed.ravel())
        density += (stats.halfnorm.logpdf(spreads, scale=covariances.scales) + np.log(spreads)).sum()
        density += stats.beta.logpdf(r, 2, 2, -1, 2) + np.log(1 - r**2)  # LKJ(2), and the Jacobian
        return density, mean + gain @ (observed.ravel() - mean), np.diag(prior - gain @ prior)

    solution, (density, points, variances) = GaussianPosterior(regressors, approximation, vector), brute_force(vector)
    assert solution.log_posterior == pytest.approx(density)
    np.testing.assert_allclose([solution.points.ravel(), solution.variances.ravel()], [points, variances])
    rises = [brute_force(vector + step)[0] - density for step in 1e-6 * np.eye(13)]
    np.testing.assert_allclose(solution.gradient, np.array(rises) / 1e-6, atol=1e-4)


def test_the_prior_of_four_parameters_correlations_is_lkj():
    covariances, generator = Covariances(np.ones(4), np.array([[True]]), np.arange(4)), np.random.default_rng(0)
    proposal = stats.t(3, scale=0.5)
    vectors = np.pad(drawn := proposal.rvs((200_000, 6), random_state=generator), ((0, 0), (4, 0)))
    log_prior = covariances.with_prior(vectors, roots := covariances.roots(vectors), 0 * roots)[0]
    weights = np.exp(log_prior - 4 * stats.halfnorm.logpdf(1) - proposal.logpdf(drawn).sum(axis=1))
    assert weights.mean() == pytest.approx(1, abs=0.01)
    squares = np.average(covariances.correlations(vectors)[:, 0, *np.triu_indices(4, 1)] ** 2, axis=0, weights=weights)
    np.testing.assert_allclose(squares, 1 / 7, atol=0.003)  # each is 2 Beta(3, 3) - 1


def test_evidence_and_leave_one_out_equal_integrals_on_a_grid():
    table = pb.simulate("random+bias", "bandit", {"bias": np.linspace(-1.5, 1, 10)}, subjects=10, trials=40)
    counts = (table["choice"] == "b").groupby(table["subject"]).sum().to_numpy()
    mean, spread = np.meshgrid(np.linspace(-5, 5, 161), np.linspace(0.0125, 3.9875, 160))
    nodes, weights = np.polynomial.hermite_e.hermegauss(120)
    chance = expit(mean[..., None] + spread[..., None] * nodes)
    each = np.array([chance**count * (1 - chance) ** (40 - count) @ weights / weights.sum() for count in counts])
    prior = stats.norm.pdf(mean, 0, 1.5) * stats.halfnorm.pdf(spread) * (10 / 160) * 0.025
    evidence = np.log((prior * each.prod(axis=0)).sum())
    left_out = sum(evidence - np.log((prior * np.delete(each, s, axis=0).prod(axis=0)).sum()) for s in range(10))
    found = pb.compare(["random+bias"], table, method="bayes").table.iloc[0]
    assert found["log_evidence"] == pytest.approx(evidence, abs=0.3)
    assert found["elpd_loo"] == pytest.approx(left_out, abs=0.4)


@pytest.mark.parametrize("within", [False, True])
def test_a_planted_effect_is_found_with_its_reference_level(within):
    table = study(0, subjects=40, sessions=1 + within, effect=1.0, within=within)
    fit = pb.fit("q-learning", table, method="em", effect="learning_rate ~ drug")
    linked, own = (row_of(fit, "learning_rate", "drug[treated vs placebo]", other) for other in ("own", "logit"))
    assert 0 < linked["lower"] < 1 < linked["upper"]
    assert own["lower"] < expit(0) - expit(-1) < own["upper"]
    assert len(fit.parameters) == 40 * (1 + within)


@pytest.mark.parametrize("method", ["em", "bayes"])
def test_sessions_do_not_count_as_animals(method):
    fit = pb.fit(
        "q-learning", study(1, subjects=8, sessions=12), method=method, by="session", effect="learning_rate ~ drug"
    )
    effect = row_of(fit, "learning_rate", "drug[treated vs placebo]", "own")
    animals = np.log(fit.parameters["learning_rate"] / (1 - fit.parameters["learning_rate"]))
    animals = animals.groupby(fit.parameters["subject"]).mean()
    low, high = stats.ttest_ind(animals[1::2], animals[::2]).confidence_interval()
    assert effect["upper"] - effect["lower"] == pytest.approx(high - low, rel=0.3)


def test_a_numeric_covariate_comes_from_a_table_of_subjects_and_keeps_its_unit():
    ages = pd.DataFrame({"subject": np.arange(1, 41), "age": np.linspace(20, 70, 40)})
    rates = {"learning_rate": expit(-1 + 0.04 * (ages["age"] - 45))}
    table = pb.simulate("q-learning", "reversal", rates, subjects=40, trials=200)
    effect = row_of(
        pb.fit("q-learning", table, method="em", effect="learning_rate ~ age", covariates=ages), "learning_rate", "age"
    )
    assert effect["estimate"] == pytest.approx(0.04, abs=0.012)


def test_a_model_without_gradients_gets_a_group_too():
    table = pb.simulate("q-learning+epsilon-greedy", "reversal", subjects=12, trials=150)
    mean = row_of(pb.fit("q-learning+epsilon-greedy", table, method="em"), "epsilon", "mean")
    assert mean["lower"] < 0.2 < mean["upper"] < 0.3


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("learning_rate ~ drugs", "Did you mean 'drug'"),
        ("learning_rate ~ session", "same for everyone"),
        ("learning_rate ~ drug + (1 | subject)", "random effects"),
        ("initial_value ~ drug", "is fixed"),
        ("learning_rate", "Write an effect like"),
    ],
)
def test_bad_formulas_are_refused(formula, message):
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.fit("q-learning", study(0, subjects=4, trials=20), method="em", effect=formula)


@pytest.mark.slow
@pytest.mark.parametrize("sessions", [1, 3])
def test_simulation_based_calibration(sessions):
    """With parameters drawn from the prior, the truth's rank among the posterior's draws is uniform."""
    ranks, subjects = [], 9 // sessions
    for seed in range(200):
        generator = np.random.default_rng(seed)
        centre, spreads = generator.normal([np.log(0.3 / 0.7), np.log(4)], 1.5), np.abs(generator.normal(size=(2, 2)))
        r = 2 * generator.beta(2, 2) - 1
        own = generator.multivariate_normal([0, 0], [[1, r], [r, 1]], subjects)
        linked = np.repeat(centre + spreads[0] * own, sessions, axis=0)
        within = 2 * generator.beta(2, 2) - 1
        linked += (sessions > 1) * spreads[1] * generator.multivariate_normal([0, 0], [[1, within], [within, 1]], 9)
        given = {"learning_rate": expit(linked[:, 0]), "inverse_temperature": np.exp(linked[:, 1])}
        table = pb.simulate("q-learning", "reversal", given, subjects=9, trials=50, seed=seed)
        table = table.assign(session=table["subject"], subject=(table["subject"] - 1) // sessions)
        draws = pb.fit("q-learning", table, method="bayes", by="session", max_draws=400, seed=seed).draws
        truths = {"learning_rate mean": expit(centre[0]), "inverse_temperature mean": np.exp(centre[1])}
        truths |= {"learning_rate sd": spreads[0, 0], "inverse_temperature sd": spreads[0, 1]}
        truths["learning_rate correlation with inverse_temperature"] = r
        own = [(draws[name][..., 0] < values[0]).mean() for name, values in given.items()]
        ranks.append([*((draws[name] < truth).mean() for name, truth in truths.items()), *own])
    p_values = [stats.kstest(column, "uniform").pvalue for column in np.transpose(ranks)]
    print(sessions, "p of uniform ranks", np.round(p_values, 3))
    assert min(p_values) > 0.01 / len(p_values)


def test_in_an_interaction_a_factor_is_compared_at_the_mean_of_the_number():
    ages, treated = np.repeat(np.linspace(60, 80, 30), 2), np.arange(60) % 2
    rates = expit(-1.5 + treated * (1 + 0.08 * (ages - 70)))
    table = pb.simulate("q-learning", "reversal", {"learning_rate": rates}, subjects=60, trials=300)
    subjects = pd.DataFrame({"subject": np.arange(1, 61), "age": ages, "drug": np.array(["no", "yes"])[treated]})
    fit = pb.fit("q-learning", table, method="em", effect="learning_rate ~ drug * age", covariates=subjects)
    slope = stats.logistic.pdf(-0.5) * 0.08
    truths = {"drug[yes vs no]": (1, expit(-0.5) - expit(-1.5)), "age": (0, 0), "drug[yes vs no]:age": (0.08, slope)}
    for term, (linked, own) in truths.items():
        for other_scale, truth in {"own": linked, "logit": own}.items():
            row = row_of(fit, "learning_rate", term, other_scale)
            assert row["estimate"] == pytest.approx(truth, abs=0.75 * (row["upper"] - row["lower"]))
    assert row_of(fit, "learning_rate", "drug[yes vs no]", "own")["estimate"] == pytest.approx(1, abs=0.2)


def test_effects_of_two_factors_in_own_units_are_differences_between_cells():
    cells = {("a", "x"): -2.0, ("b", "x"): -1.0, ("c", "x"): 0.5, ("a", "y"): 0.0, ("b", "y"): 2.0, ("c", "y"): 1.0}
    subjects = pd.DataFrame([*cells, ("a", "x")], columns=["drug", "sex"])
    table = pb.simulate("q-learning", "reversal", subjects=7, trials=5)
    likelihood = Likelihood.of("q-learning", pb.read(table, covariates=subjects.assign(subject=range(1, 8))), "subject")
    population = Population.of(likelihood, ["learning_rate ~ drug * sex"])
    exact = np.linalg.lstsq(population.regressors.predictors[:, 0], [*cells.values(), -2.0])[0]
    rows = GroupRows(Posterior(likelihood), population, np.stack([exact, exact]), np.zeros(3))
    own = {term: value for name, term, scale, value in rows if (name, scale) == ("learning_rate", "own")}
    assert own["drug[c vs a]"] == pytest.approx(expit(0.5) - expit(-2))
    assert own["drug[b vs a]:sex[y vs x]"] == pytest.approx(expit(2) - expit(0) - (expit(-1) - expit(-2)))


@pytest.mark.parametrize(
    "term", ["age.years", "scale(age)", "np.log(`body weight`)", "`body weight`", "I(age ** 2)", "class", "d"]
)
def test_covariates_are_found_under_any_name_and_inside_any_function(term):
    table = study(0, subjects=8, trials=5)
    table = table.assign(**dict.fromkeys(["age.years", "age", "body weight", "class", "d"], table["subject"] + 20))
    population = Population.of(
        Likelihood.of("q-learning", pb.read(table), "subject"), [f"learning_rate ~ drug * {term}"]
    )
    assert len(population.effects) == 2 * 3
    assert np.corrcoef(population.regressors.predictors[:, 0, 2], np.arange(8))[0, 1] > 0.99


def test_a_group_fit_says_where_the_data_have_no_bearing_on_a_unit():
    table = study(0, subjects=4, trials=60)
    fit = pb.fit("q-learning", table.assign(reward=table["reward"] * (table["subject"] > 0)), method="em")
    assert fit.parameters["status"].tolist() == ["not identified: learning_rate, inverse_temperature", *["ok"] * 3]


def test_the_spelling_of_a_level_does_not_make_an_effect_one_between_sessions():
    table = study(0, subjects=4, sessions=2, trials=20)
    table["drug"] = table["drug"].where(table["session"] == 0, table["drug"].str.upper() + " ")
    assert pb.fit("q-learning", table, method="em", effect="learning_rate ~ drug").options["by"] == "subject"


@pytest.mark.parametrize(("term", "message"), [("dose", "empty for subject 0"), ("log(subject)", "infinite")])
def test_a_covariate_without_a_value_is_refused_for_that_reason(term, message):
    table = study(0, subjects=4, trials=20)
    table["dose"] = table["subject"].where(table["trial"] == 1)
    with pytest.raises(pb.PuzzleboxError, match=message):
        pb.fit("q-learning", table, method="em", effect=f"learning_rate ~ {term}")

"""The models that reviewers expect, against plain loops, other programs and published fits."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, log_softmax, logit

import puzzlebox as pb
from puzzlebox.inference.likelihood import Likelihood

DELTA = {"learning_rate": 0.4, "inverse_temperature": 2.0, "initial_value": 0.0}


def played(task, trials=80):
    table = pb.simulate("random", task, trials=trials, seed=1)
    states = pd.factorize(table["state"])[0] if "state" in table else 0
    return table.assign(taken=table["choice"].cat.codes, place=states)


def agrees(model, table, parameters, loop):
    found = pb.log_likelihood(model, table.drop(columns=["taken", "place"]), parameters)
    return found == pytest.approx(sum(loop(list(table.itertuples()))), abs=1e-9)


def test_pearce_hall_and_ratings_of_two_variables_on_some_trials():
    table = played("cues")
    table["rating"] = np.where(table["trial"] % 3, np.random.default_rng(0).normal(size=80), np.nan)

    def loop(rows):
        values, associabilities = np.zeros(2), np.ones(2)
        for row in rows:
            mean = 0.1 + 2 * values[row.place] - associabilities[row.place]
            yield np.nan_to_num(stats.norm.logpdf(row.rating, mean, 0.7))
            error = row.reward - values[row.place]
            values[row.place] += 0.4 * associabilities[row.place] * error
            associabilities[row.place] += 0.2 * (abs(error) - associabilities[row.place])

    given = {"learning_rate": 0.4, "associability_rate": 0.2, "rating_intercept": 0.1, "rating_sd": 0.7}
    given |= {"rating_slope_value": 2, "rating_slope_associability": -1}
    model = "q-learning+pearce-hall+rating(of=value associability)"
    assert agrees(model, table, given, loop)
    assert agrees(model, table[["state", "reward", "rating", "taken", "place"]], given, loop)  # with no choice


def test_a_rating_of_the_error_counts_on_forced_trials_and_not_without_feedback():
    table = pd.DataFrame({"choice": [*"aaba"], "reward": [1, np.nan, 0, 0], "forced": [1, 0, 0, 1], "rating": 0.5})
    given = DELTA | {"rating_intercept": 0, "rating_slope": 1, "rating_sd": 1}
    expected = stats.norm.logpdf(0.5, [1, 0, -0.4]).sum() + np.log(expit([0.8, -0.8])).sum()
    assert pb.log_likelihood("q-learning+rating(of=prediction_error)", table, given) == pytest.approx(expected)


@pytest.mark.parametrize("cues", ["A AB CD B D", "A+ AB+ CD+ B? D?", "TONE TONE+ODOR LIGHT+PUFF ODOR PUFF"])
def test_a_cue_that_predicts_the_reward_blocks_its_partner(cues):
    cues = cues.split()
    table = pd.DataFrame({"cue": cues[:1] * 30 + cues[1:3] * 30 + cues[3:], "reward": 1, "rating": np.arange(92) % 2})
    given = {"learning_rate": 0.3, "rating_intercept": 0, "rating_slope": 1, "rating_sd": 1}
    found = pb.replay("q-learning+compound+rating", table, given)["value_wait"]
    np.testing.assert_allclose(found[-2:], [0, 0.5], atol=1e-4)


def test_a_pavlovian_table_is_asked_about_its_cue_and_its_codes_and_is_then_identified():
    clean = pb.simulate("q-learning+rating", "cues", {"rating_sd": 0.1}, subjects=2, trials=200)
    clean = clean[["subject", "state", "reward", "rating"]].assign(rating=clean["rating"].mask(clean["trial"] % 9 == 0))
    table, column = clean.rename(columns={"state": "CS", "rating": "Rating"}).fillna({"Rating": -999}), {"state": "CS"}
    with pytest.raises(pb.DataError, match="state=CS"):
        pb.fit("q-learning+rating", table)
    with pytest.raises(pb.DataError, match=r"rating=Rating\[-999=\]"):
        pb.fit("q-learning+rating", table, column=column)
    fit = pb.fit("q-learning+rating", table, column=column | {"rating": "Rating[-999=]"})
    assert fit.log_likelihood == pytest.approx(pb.fit("q-learning+rating", clean).log_likelihood)
    assert (fit.parameters["status"] == "ok").all() and not pb.check(fit).failures


@pytest.mark.parametrize("part", ["context", "range", "confirmation"])
def test_outcomes_in_their_context_with_forgone_payoffs(part):
    def loop(rows):
        values, levels, tops, bottoms = np.zeros((4, 2)), np.zeros(4), np.zeros(4), np.zeros(4)
        for row in rows:
            yield log_softmax(2 * values[row.place])[row.taken]
            paid, s = np.array([row.reward_a, row.reward_b]), row.place
            tops[s] += 0.3 * max(paid.max() - tops[s], 0)
            bottoms[s] += 0.3 * min(paid.min() - bottoms[s], 0)
            felt = {"context": paid - levels[s], "range": (paid - bottoms[s]) / (tops[s] - bottoms[s] + 1)}.get(
                part, paid
            )
            levels[s] += 0.3 * (paid.mean() - levels[s])
            confirms = (felt > values[s]) == (np.arange(2) == row.taken)
            values[s] += np.where(confirms | (part != "confirmation"), 0.4, 0.1) * (felt - values[s])

    given = {
        "context": {"context_rate": 0.3, "learning_rate_counterfactual": 0.4},
        "range": {"range_rate": 0.3, "range_unit": 1, "learning_rate_counterfactual": 0.4},
        "confirmation": {"learning_rate_disconfirming": 0.1},
    }[part]
    model = f"q-learning+{part}" + "+counterfactual" * (part != "confirmation")
    assert agrees(model, played("contexts(full_feedback=True)"), DELTA | given, loop)


@pytest.mark.parametrize("rule", ["sum", "product"])
def test_one_learned_probability_with_stakes_whether_the_table_has_wins_or_amounts(rule):
    def loop(rows):
        chances = np.full(2, 0.5)
        for row in rows:
            offers = np.array([row.offer_a, row.offer_b])
            odds = 2 * chances + 1.5 * offers if rule == "sum" else 2 * chances * offers**0.7
            yield log_softmax(odds + np.array([0, 0.3]))[row.taken]
            chances += 0.4 * (((np.arange(2) == row.taken) == (row.reward > 0)) - chances)

    table, model = played("stakes"), f"q-learning+fictive(same_rate=True)+bias+stakes(product={rule == 'product'})"
    given = DELTA | {"initial_value": 0.5, "bias_b": 0.3}
    given |= {"stake_weight": 1.5} if rule == "sum" else {"stake_power": 0.7, "reference_stake": 1}
    assert agrees(model, table, given, loop)
    amounts = 100 * table["reward"] * np.where(table["taken"], table["offer_b"], table["offer_a"])
    assert agrees(model, table.assign(reward=amounts), given, loop)


def test_confidence_scales_the_learning_rate():
    def loop(rows):
        values = np.zeros(2)
        for row in rows:
            pulls = np.array([0, 3 * row.stimulus])
            yield log_softmax(2 * values + pulls)[row.taken]
            confidence = np.exp(log_softmax(pulls)[row.taken])
            values[row.taken] += expit(logit(0.4) - 1.5 * (2 * confidence - 1)) * (row.reward - values[row.taken])

    given = DELTA | {"weight_stimulus": 3, "confidence_weight": -1.5}
    assert agrees("q-learning+stimulus+confidence", played("psychometric"), given, loop)


def test_attractions_of_all_options():
    def loop(rows):
        attractions, experience = np.zeros(2), 1.0
        for row in rows:
            yield log_softmax(2 * attractions)[row.taken]
            paid = np.array([row.reward_a, row.reward_b]) * np.where(np.arange(2) == row.taken, 1, 0.3)
            attractions = (0.8 * experience * attractions + paid) / (experience := 0.6 * experience + 1)

    given = {"attraction_retention": 0.8, "experience_retention": 0.6, "imagination": 0.3, "inverse_temperature": 2}
    assert agrees("ewa(all_options=True)", played("binary-prediction"), given | {"initial_experience": 1}, loop)


def test_the_rodents_four_agents():
    weights, rates, table = (
        np.array([1.5, 0.4, -0.3, 0.8]),
        np.array([0.5, 0.9, 0.3, 0.1]),
        played("two-step(common=0.9)"),
    )

    def loop(rows):
        agents, lead = np.zeros((4, 2)), 0
        for first, second in zip(rows[::2], rows[1::2], strict=True):
            yield log_softmax(weights @ agents)[first.taken] + np.log(0.5)
            lead += (same := 1 if first.choice == second.state else -1)
            chosen, sign = np.arange(2) == first.taken, 2 * second.reward - 1
            credited = chosen if same * lead >= 0 else ~chosen
            agents += rates[:, None] * (np.array([sign * credited, credited, sign * chosen, chosen]) - agents)

    names = [f"model_{kind}_{what}" for kind in ("based", "free") for what in ("reward", "choice")]
    given = {
        f"agent_{kind}_{name}": each
        for kind, own in (("weight", weights), ("rate", rates))
        for name, each in zip(names, own, strict=True)
    }
    assert agrees("random+two-step-agents", table, given, loop)


def test_the_gaussian_filter_agrees_with_pyhgf():
    """The expected values are from pyhgf 0.2.12 in double precision, with `update_type="standard"`."""
    second_wins = np.array([*"1110111101110001000010001111011100010011"]) == "1"
    table = pd.DataFrame({"choice": [*"ab"] * 20}).assign(
        reward=lambda own: 1 * ((own["choice"] == "b") == second_wins)
    )
    given, rows = (
        {"initial_tendency": 0.3, "initial_variance": 0.5, "tonic_volatility": -1.5, "inverse_temperature": 1},
        [1, 9, 19, 29, 39],
    )
    two = pb.replay("hgf(levels=2)", table, given).loc[rows]
    np.testing.assert_allclose(two["value_b"], [0.6368008653, 0.6623598311, 0.2675201570, 0.5471914934, 0.4611299136])
    given |= {"initial_volatility": 0.5, "initial_volatility_variance": 1 / 1.5, "meta_volatility": -2}
    three = pb.replay("hgf", table, given | {"volatility_coupling": 0.8}).loc[rows]
    np.testing.assert_allclose(three["value_b"], [0.6443919718, 0.6460217073, 0.2309444567, 0.5561238487, 0.4648413738])
    np.testing.assert_allclose(
        three["volatility"], [0.4919994059, 0.5029019136, 0.4596697355, 0.5479225140, 0.5583637342]
    )


def test_working_memory_gives_the_published_likelihoods(real_data):
    table, published = (
        pd.read_csv(real_data / "people-working-memory" / f"{n}.csv") for n in ("trials", "published_fits")
    )
    trials = pb.read(table.assign(choice=table["choice"].mask(table["rt"] <= 0.15)), reset_on="block")
    names = {"alpha": "learning_rate", "rho": "memory_reliance", "forget": "memory_decay", "epsilon": "lapse"}
    names |= {"bias": "loss_learning", "K": "capacity"}
    published = published.sort_values("subject")
    given = {ours: published[theirs] for theirs, ours in names.items()}
    given |= {"inverse_temperature": 25, "perseveration": 25 * published["stick"]}
    likelihood = Likelihood.of("q-learning+working-memory+perseveration+lapse", trials, "subject")
    found = likelihood.at(likelihood.space.assign(given, 85))[:, 0]
    np.testing.assert_allclose(found, published["log_likelihood"], rtol=0, atol=1e-8)


def test_a_psychometric_curve_is_described_and_checked():
    table = pb.simulate(
        "random+stimulus+lapse", "psychometric", {"weight_stimulus": 9, "lapse": 0.3}, subjects=6, trials=600
    )
    shares = (table["choice"] == "b").groupby([table["stimulus"], table["subject"]]).mean().groupby("stimulus").mean()
    np.testing.assert_allclose(pb.describe(table).psychometric["mean"], shares)
    checked = pb.check(pb.fit("random+stimulus", table, method="map"), task="psychometric")
    assert "share_b_at_stimulus_0.25" in set(checked.table.query("fails")["statistic"])


def test_a_stimulus_is_found_in_any_case_and_also_when_it_is_the_state():
    table, given = played("psychometric")[["choice", "reward", "stimulus"]], {"weight_stimulus": 2}
    expected = pb.log_likelihood("random+stimulus", table, given)
    assert pb.log_likelihood("random+stimulus", table, given, column={"state": "stimulus"}) == pytest.approx(expected)
    assert pb.log_likelihood("random+stimulus", table.rename(columns=str.title), given) == pytest.approx(expected)

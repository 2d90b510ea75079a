"""Figures that the data sets' authors published, or that were computed independently of this package."""

import pandas as pd
from pytest import approx

from puzzlebox import behavior
from puzzlebox.data import read


def overall(source, **read_options):
    return behavior.describe(source, **read_options).overall.set_index("quantity")["value"]


def test_pigeon_slopes(real_data):
    path = real_data / "pigeons-concurrent-vi" / "matching_by_session.csv"
    law = behavior.describe(path, where=["dynamic_env=false"]).matching
    assert list(law["sensitivity"]) == approx([0.182, 0.393, 0.596, 0.413, 1.027, 0.478], abs=5e-4)
    assert list(law["bias"]) == approx([0.023, -0.176, -0.222, 0.070, -0.220, -0.111], abs=5e-4)
    assert (law["n_units"].sum(), law["n_zero_count"].sum()) == (841, 3)


def test_mice_undermatch_per_block_and_seem_to_overmatch_per_session(real_data):
    table = pd.read_csv(real_data / "mice-baited" / "trials.csv")
    figures = overall(table)
    assert figures["deviation_from_matching"] == approx(-0.1588, abs=5e-5)
    assert figures["pooled_sensitivity"] == approx(0.51, abs=5e-3)
    by_session = behavior.matching_law(read(table.drop(columns=["schedule_block", "p_left", "p_right"])), pooled=True)
    assert by_session["sensitivity"].item() == approx(1.16, abs=5e-3)


def test_two_step_stay_probabilities(real_data):
    table = pd.read_csv(real_data / "people-two-step" / "trials.csv")
    figures = overall(table[table["choice2"].isna().groupby(table["subject"]).transform("sum") < 25])
    names = ["stay_win_common", "stay_win_rare", "stay_loss_common", "stay_loss_rare"]
    assert list(figures[names]) == approx([0.746, 0.701, 0.628, 0.684], abs=5e-4)


def test_risky_choice_primacy_and_plateaus(real_data):
    description = behavior.describe(real_data / "people-risky-choice" / "trials.csv")
    effect, rule = description.first_outcome_effect, description.choice_rule
    assert (len(effect), effect["after_high"].mean(), effect["after_low"].mean()) == approx(
        (40, 0.440, 0.294), abs=5e-4
    )
    assert rule.query("difference < -0.4")["share"].between(0.15, 0.3).all()
    assert rule.query("difference > 0.4")["share"].between(0.7, 0.85).all()


def test_probability_matching(real_data):
    table = pd.read_csv(real_data / "people-probability-matching" / "bdata.csv")
    late = behavior.probability_matching(read(table.assign(choice=table["y"], reward=table["x"] == table["y"])))
    assert (late["late_share"].mean(), late["late_share"].std()) == approx((0.771, 0.097), abs=1e-3)


def test_iowa_deck_shares(real_data):
    choice, won, lost = (pd.read_csv(real_data / "people-iowa" / f"{name}_100.csv") for name in ("choice", "wi", "lo"))
    reward = (won.to_numpy() + lost.to_numpy()).ravel()
    table = pd.DataFrame({"subject": choice.index.repeat(100), "choice": choice.to_numpy().ravel(), "reward": reward})
    shares = overall(table, duplicates="keep")  # the published pool holds two people twice
    assert list(shares[[f"share_{deck}" for deck in "1234"]]) == approx([0.152, 0.310, 0.237, 0.301], abs=5e-4)

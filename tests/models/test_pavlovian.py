import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import puzzlebox as pb
from puzzlebox.errors import PuzzleboxError

GO_NO_GO = "q-learning+pavlovian+bias+lapse"
SETTINGS = {"learning_rate": 0.5, "inverse_temperature": 2.0, "pavlovian_weight": 0.5}


def three_trials(go, nogo):
    return pb.read(
        pd.DataFrame({"state": ["x", "y", "x", "x"], "choice": [nogo, go, go, nogo], "reward": [1, -1, 0, 1]})
    )


@pytest.mark.parametrize(
    ("part", "go", "nogo"),
    [("pavlovian", "go", "nogo"), ("pavlovian", "GO", "Avoid"), ("pavlovian(approach=1)", 1, 0)],
)
def test_the_states_value_pulls_towards_approach(part, go, nogo):
    table = pb.replay(f"q-learning+{part}", three_trials(go, nogo), SETTINGS)
    assert table["pavlovian_value"].tolist() == pytest.approx([0, 0, 0.5, 0.25])
    going = expit(2 * (0 - 0.5 + 0.5 * np.array([0.5, 0.25])))
    assert table["choice_probability"].tolist() == pytest.approx([0.5, 0.5, going[0], 1 - going[1]])


def test_without_a_go_option_it_says_what_to_type():
    with pytest.raises(PuzzleboxError, match=r"pavlovian\(approach=0\) or pavlovian\(approach=1\)"):
        pb.log_likelihood("q-learning+pavlovian", three_trials(1, 0), SETTINGS)


def test_value_spreads_back_through_an_episode_at_its_own_pace():
    table = pd.DataFrame({"trial": np.repeat([1, 2, 3], 2), "step": [1, 2] * 3, "state": ["far", "near"] * 3})
    trials = pb.read(table.assign(choice=["go", "stay"] * 3, reward=[0, 1] * 3))
    replayed = pb.replay("q-learning+pavlovian", trials, SETTINGS | {"discount": 0.8, "pavlovian_pace": 0.5})
    assert replayed["pavlovian_value"].tolist() == pytest.approx([0, 0, 0, 0.25, 0.25 * 0.8 * 0.25, 0.4375])


def test_the_bias_helps_where_instinct_and_reward_agree():
    table = pb.simulate("q-learning+pavlovian", "go-no-go", {"pavlovian_weight": 0.6}, subjects=100, seed=1)
    correct = table.groupby("state")["correct"].mean()
    assert correct["go-to-win"] > correct["nogo-to-win"] + 0.1
    assert correct["nogo-to-avoid"] > correct["go-to-avoid"] + 0.1


def test_the_authors_parameters_give_their_likelihoods(real_data):
    published = pd.read_csv(real_data / "people-go-nogo/published_fits.csv", dtype={"subject": str})
    names = {"rho": "inverse_temperature", "w": "pavlovian_weight", "eta": "learning_rate"}
    parameters = published.rename(columns=names).assign(bias_nogo=-published["b"]).drop(columns=["b", "log_likelihood"])
    total = pb.log_likelihood(GO_NO_GO, pb.read(real_data / "people-go-nogo/trials.csv"), parameters)
    assert total == pytest.approx(published["log_likelihood"].sum(), abs=1e-8)


@pytest.mark.slow
def test_default_fits_reach_the_authors_likelihoods(real_data):
    published = pd.read_csv(real_data / "people-go-nogo/published_fits.csv", dtype={"subject": str})
    fitted = pb.fit(GO_NO_GO, pb.read(real_data / "people-go-nogo/trials.csv")).parameters
    both = fitted.astype({"subject": str}).merge(published, on="subject", suffixes=("", "_published"))
    assert (both["log_likelihood"] > both["log_likelihood_published"] - 0.05).sum() >= 28


def test_cues_in_a_compound_share_an_outcome_in_the_ratio_of_their_rates():
    settings = {"taste_illness_rate": 0.6, "crossed_rate": 0.2, "illness_window": 3600.0}
    memory = pb.final_memory("prepared", "bright-noisy-water(delay=3600.0, pairings=3)", settings, trials=10)
    learned = 1 - (1 - 0.8 / np.e) ** 3
    assert memory["associations"][0] == pytest.approx(np.array([[-0.75 * learned, 0], [-0.25 * learned, 0]]))


def test_water_that_was_refused_teaches_nothing():
    table = pd.DataFrame({"choice": ["nogo", "go", "go"], "reward": [-1, -1, 0], "shock": [1, 1, 0]})
    trials = pb.read(table.assign(taste=0, sound=1, illness=0, delay=0))
    settings = {"taste_illness_rate": 0.8, "sound_shock_rate": 0.3, "crossed_rate": 0.1, "inverse_temperature": 1}
    assert pb.replay("prepared", trials, settings)["cue_value"].tolist() == pytest.approx([0, 0, -0.3])

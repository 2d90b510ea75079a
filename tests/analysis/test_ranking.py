from types import SimpleNamespace

import numpy as np
import pandas as pd

import puzzlebox as pb
from puzzlebox.analysis.ranking import Ranking

SCATTER = np.tile([1.0, -1.0], 5)


def ranked(**models):
    """From each model's number of parameters and its ten subjects' scores."""
    scores = pd.DataFrame({name: np.zeros(10) + each for name, (_, each) in models.items()})
    order = scores.sum().sort_values(ascending=False).index
    table = pd.DataFrame({"model": order, "n_parameters": [models[name][0] for name in order]})
    kinds = {"random": "random", "network": "recurrent-network"}
    classes = {name: pb.model(kinds.get(name, "q-learning")) for name in ("random", *models)}
    return Ranking(pb.Comparison(table, scores, scores, 100, data=None), classes, ["random"])


def test_the_simplest_of_a_tie_is_chosen_and_a_ceiling_never():
    ranking = ranked(network=(99, 9), rich=(4, 0), plain=(2, -0.1 + SCATTER), random=(0, -5))
    assert (ranking.best, ranking.unbeaten, ranking.chosen) == ("rich", ["rich", "plain"], "plain")


def test_noisy_scores_do_not_save_a_model_that_trails_a_simpler_beaten_one():
    assert ranked(learner=(2, 0), random=(0, -1), noisy=(1, -2 + 20 * SCATTER)).unbeaten == ["learner"]


def test_a_steady_but_tiny_lead_is_a_tie():
    assert ranked(rich=(4, 0), plain=(2, -0.1), random=(0, -5)).chosen == "plain"


def test_only_decisive_evidence_breaks_a_tie():
    ranking = ranked(rich=(4, 0), plain=(2, -0.1 + SCATTER), random=(0, -5))
    for lead, winner in ((-20, "plain"), (4, "plain"), (6, "rich")):
        fits = {"rich": SimpleNamespace(log_evidence=lead), "plain": SimpleNamespace(log_evidence=0)}
        assert ranking.settled(fits.get).chosen == winner

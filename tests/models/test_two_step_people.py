"""Kool, Cushman & Gershman's (2016) people, and their variant of the hybrid."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import puzzlebox as pb


class KoolHybrid(pb.model("hybrid")):
    """The hybrid, with a pull towards the key that was pressed last."""

    columns = ("stim_1_left",)
    key_stickiness = pb.pull("the pull towards the last first-step key")

    def start(self):
        super().start()
        self.last_key = jnp.zeros(2)

    def preferences(self, trial):
        return super().preferences(trial) + trial.first * self.key_stickiness * by_side(self.last_key, trial)

    def notice(self, trial):
        super().notice(trial)
        self.last_key = jnp.where(trial.first, by_side(trial.choice, trial), self.last_key)


def by_side(pair, trial):
    return jnp.where(trial.columns["stim_1_left"] == 1, pair, pair[::-1])


@pytest.fixture(scope="module")
def people(real_data):
    fits = pd.read_csv(real_data / "people-two-step" / "published_fits.csv")
    table = pd.read_csv(real_data / "people-two-step" / "trials.csv")
    return pb.read(table[table["subject"].isin(fits["subject"])]), fits


def test_all_published_likelihoods(people):
    trials, fits = people
    names = {
        "alpha": "learning_rate",
        "beta": "inverse_temperature",
        "lambda": "trace_decay",
        "w": "model_based_weight",
    }
    parameters = fits.rename(columns=names)[["subject", *names.values()]].assign(
        # The authors put both pulls inside the inverse temperature.
        stickiness=fits["beta"] * fits["choice_stickiness"],
        key_stickiness=fits["beta"] * fits["key_stickiness"],
    )
    ours = pb.log_likelihood(KoolHybrid, trials, parameters, by="subject")
    assert len(ours) == 197
    np.testing.assert_allclose(ours, fits["log_likelihood"], atol=1e-8, rtol=0)


def test_the_task_is_laid_out_like_the_real_table(people):
    assert pb.model("hybrid").encode(people[0]).layout == pb.task("two-step").layout

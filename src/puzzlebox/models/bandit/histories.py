"""Learners that keep the last few trials as they happened."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Model, Trial, baseline, pull, rate, sensitivity
from puzzlebox.models.single_choice import SingleChoice, greedy, in_state, shown_payoffs
from puzzlebox.models.values import look_up

MOST_LAGS = 100
MOST_PATTERNS = 1024


def _lags(model: "HistoryRegression") -> list[str]:
    return [str(lag) for lag in range(1, model.lags + 1)]


def _aged(history: Array, latest: Array) -> Array:
    """A history, with lags on its last axis but one, after another trial."""
    return jnp.concatenate([jnp.broadcast_to(latest, history[..., :1, :].shape), history[..., :-1, :]], axis=-2)


class HistoryRegression(SingleChoice, learner="history-regression"):
    """A logistic regression of choice on past rewards and past choices, after Lau & Glimcher (2005).

        log odds = sum over lags k of (reward_weight_k * reward(t - k) + choice_weight_k) * chosen(t - k)

    Lags count trials in the same state, and stop at the start of a session. `bias` adds the intercept.
    """

    example_task = "baited"
    lags = 10

    reward_weight = pull("the pull of a unit of reward this many trials ago", unit="1/reward", labels=_lags)
    choice_weight = pull("the pull of a choice this many trials ago", labels=_lags)

    def check(self) -> None:
        super().check()
        self.require(1 <= self.lags <= MOST_LAGS, f"takes 1 to {MOST_LAGS} lags")

    def start(self) -> None:
        super().start()
        self.past_choices = self.past_rewards = jnp.zeros((self.n_states, self.lags, self.n_options))

    def preferences(self, trial: Trial) -> Array:
        pulls = self.reward_weight[:, None] * self.past_rewards + self.choice_weight[:, None] * self.past_choices
        return look_up(pulls.sum(axis=1), trial.state)

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        self.past_choices = in_state(trial, _aged(self.past_choices, trial.choice), self.past_choices)
        self.past_rewards = in_state(trial, _aged(self.past_rewards, 0 * trial.choice), self.past_rewards)

    def learn(self, trial: Trial) -> None:
        self.past_rewards += trial.reward * trial.taken[:, None] * jnp.eye(self.lags, 1)


def _symbols(model: Model) -> int:
    return model.n_options * (1 if model.layout.shows_forgone else 2)


class PatternLearner(SingleChoice, learner="pattern-learner"):
    """Keeps separate scores for each pattern of the last `depth` outcomes (Feher da Silva et al. 2017).

        P = softmax(inverse_temperature * S(pattern)),    uniform until `depth` outcomes have been seen
        S *= retention;    S(pattern) = recency * S(pattern) + the payoffs shown

    Where forgone payoffs are shown, an outcome is the option that paid most, and in binary prediction this is the
    authors' model. Elsewhere it is the choice and whether it won, which is our extension.
    """

    example_task = "binary-prediction"
    depth = 2

    inverse_temperature = sensitivity("how strongly scores determine choice", 0.5)
    retention = rate("the share of every score that survives a trial", 0.95)
    recency = rate("the share of a pattern's scores that survives its next outcome", 0.9)
    win_threshold = baseline(
        "a win is a reward above this, or an avoided loss", applies=lambda model: not model.layout.shows_forgone
    )

    def check(self) -> None:
        super().check()
        small = 0 <= self.depth <= 10 and _symbols(self) ** self.depth <= MOST_PATTERNS
        self.require(small, f"needs a depth of 0 or more that gives at most {MOST_PATTERNS} patterns")

    def start(self) -> None:
        super().start()
        self.outcomes = jnp.zeros((self.n_states, max(self.depth, 1), _symbols(self)))
        self.scores = jnp.zeros((self.n_states, _symbols(self) ** self.depth, self.n_options))

    def pattern(self, trial: Trial) -> Array:
        """A mask over states and patterns of the present one."""
        mask = jnp.ones(1)
        for outcome in look_up(self.outcomes, trial.state)[: self.depth]:
            mask = (mask[:, None] * outcome).ravel()
        return (trial.state[:, None] * mask)[..., None]

    def preferences(self, trial: Trial) -> Array:
        scores = (self.pattern(trial) * self.scores).sum(axis=(0, 1))
        self.note(score=scores)
        return self.inverse_temperature * scores

    def learn(self, trial: Trial) -> None:
        payoffs, shown = shown_payoffs(trial)
        kept = self.retention * self.scores
        self.scores = kept + self.pattern(trial) * ((self.recency - 1) * kept + payoffs)
        won = trial.wins(trial.reward, self.win_threshold)
        own = jnp.concatenate([trial.choice * won, trial.choice * ~won])
        outcome = greedy(payoffs, shown > 0) if self.layout.shows_forgone else own
        self.outcomes = in_state(trial, _aged(self.outcomes, outcome), self.outcomes)

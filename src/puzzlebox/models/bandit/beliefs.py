"""Learners that infer how the world stands, from a model of how it works. They use forgone payoffs where shown."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr

from puzzlebox.core import Parameter, Trial, baseline, pull, rate, safe_log, sensitivity
from puzzlebox.models.parts.outcomes import reference
from puzzlebox.models.single_choice import SingleChoice, greedy, in_state, shown_payoffs
from puzzlebox.models.values import look_up

RULES = ("softmax", "probit", "thompson")


class Kalman(SingleChoice, learner="kalman"):
    """Tracks each option's mean payoff and its uncertainty, and adds a bonus for being uncertain.

        gain = variance / (variance + noise_sd^2);    mean += gain * (payoff - mean);    variance *= 1 - gain
        for every option:    mean += mean_decay * (decay_centre - mean);    variance *= (1 - mean_decay)^2
        variance += drift_sd^2
        P = softmax(inverse_temperature * mean + uncertainty_bonus * sd)

    For two options, `rule="probit"` puts the difference of those terms through the normal distribution function.
    `rule="thompson"` also divides the means by the sd of their difference, which is the hybrid of Gershman (2018).
    """

    example_task = "drifting"
    rule = "softmax"

    inverse_temperature = sensitivity("how strongly means determine choice", applies=lambda m: m.rule != "thompson")
    sampling_weight = Parameter(
        "how strongly means determine choice, relative to Thompson sampling",
        0.0,
        typical=1.0,
        applies=lambda model: model.rule == "thompson",
    )
    uncertainty_bonus = pull("the pull of a unit of uncertainty; negative for avoiding it", unit="1/reward", limit=100)
    drift_sd = Parameter("how far it believes a mean moves on a trial", 0.0, typical=0.2, unit="reward", limit=10.0)
    noise_sd = reference("how far it believes payoffs scatter about their mean")
    initial_sd = reference("its uncertainty at the start of a session").but(labels=lambda model: model.layout.options)
    initial_value = baseline("every mean at the start of a session")
    mean_decay = rate("the share of the way to `decay_centre` that it believes a mean goes on a trial", 0.0, fixed=True)
    decay_centre = baseline("where it believes that means tend")

    def check(self) -> None:
        super().check()
        self.require(self.rule in RULES, f"has the rules {', '.join(RULES)}")
        self.require(self.rule == "softmax" or self.n_options == 2, "needs two options")

    def start(self) -> None:
        super().start()
        self.means = jnp.full((self.n_states, self.n_options), self.initial_value)
        self.variances = jnp.broadcast_to(self.initial_sd**2, self.means.shape)

    def preferences(self, trial: Trial) -> Array:
        means, variances = look_up(self.means, trial.state), look_up(self.variances, trial.state) + 1e-100
        self.note(value=means, uncertainty=jnp.sqrt(variances))
        thompson = self.rule == "thompson"
        weight = self.sampling_weight / jnp.sqrt(variances.sum()) if thompson else self.inverse_temperature
        pulls = weight * means + self.uncertainty_bonus * jnp.sqrt(variances)
        return pulls if self.rule == "softmax" else log_ndtr(jnp.clip(2 * pulls - pulls.sum(), -1e4, 1e4))

    def learn(self, trial: Trial) -> None:
        payoffs, shown = shown_payoffs(trial)
        gain = trial.state[:, None] * shown * self.variances / (self.variances + self.noise_sd**2 + 1e-100)
        self.note(prediction_error=trial.reward - (trial.taken * self.means).sum(), gain=(trial.taken * gain).sum())
        self.means += gain * (payoffs - self.means)
        decay = trial.state[:, None] * self.mean_decay
        self.means += decay * (self.decay_centre - self.means)
        self.variances = (1 - decay) ** 2 * (1 - gain) * self.variances + trial.state[:, None] * self.drift_sd**2


class OneGoodOption(SingleChoice):
    """A belief over which option is the good one."""

    win_threshold = baseline("a win is a reward above this, or an avoided loss")

    def start(self) -> None:
        super().start()
        self.beliefs = jnp.full((self.n_states, self.n_options), 1 / self.n_options)

    def belief(self, trial: Trial) -> Array:
        """The probability that each option is the good one, before this trial's outcome."""
        belief = look_up(self.beliefs, trial.state)
        self.note(belief=belief)
        return belief

    def posterior(self, trial: Trial, win_if_good: Array | float, win_if_bad: Array | float) -> Array:
        """The same after the outcome, by Bayes' rule. Nothing is quite impossible, so that it is always defined."""
        payoffs, shown = shown_payoffs(trial)
        good, bad = (
            jnp.where(trial.wins(payoffs, self.win_threshold), p, 1 - p) + 1e-12 for p in (win_if_good, win_if_bad)
        )
        joint = (look_up(self.beliefs, trial.state) + 1e-100) * jnp.where(shown > 0, good / bad, 1.0)
        return joint / joint.sum()


class BayesianReversal(OneGoodOption, learner="bayesian-reversal"):
    """Infers a hidden state: one option is good, and which one can change without a signal.

        belief is multiplied by the likelihood of the outcome, from win_if_good and win_if_bad, and normalised
        belief = (1 - reversal_rate) * belief + reversal_rate * (1 - belief) / (options - 1)
        P = softmax(inverse_temperature * belief)

    This is the forward pass of a hidden Markov model. The choice rule is our formulation.
    """

    reversal_rate = rate("the probability, it believes, that the good option changes after a trial", 0.05)
    win_if_good = Parameter("the probability, it believes, that the good option wins", 0.5, 1.0, 0.8)
    win_if_bad = Parameter("the probability, it believes, that another option wins", 0.0, 0.5, 0.2)
    inverse_temperature = Parameter("how strongly beliefs determine choice", 0.0, typical=3.0)

    def preferences(self, trial: Trial) -> Array:
        return self.inverse_temperature * self.belief(trial)

    def learn(self, trial: Trial) -> None:
        posterior = self.posterior(trial, self.win_if_good, self.win_if_bad)
        elsewhere = (1 - posterior) / max(self.n_options - 1, 1)
        self.beliefs = in_state(trial, posterior + self.reversal_rate * (elsewhere - posterior), self.beliefs)


class WrongWorldModel(OneGoodOption, learner="wrong-world-model"):
    """Always takes the likeliest winner, but believes that winners come in streaks, after Green et al. (2010).

        belief = persistence * (was the last winner) + (1 - persistence) * (share of wins so far, from one each)
        choose the highest belief, or with probability `epsilon` any option

    On independent trials it probability-matches if `persistence` is above 1/2, and maximises if that is 0. It takes
    exactly one option to win on each trial. The equations are our own minimal version.
    """

    example_task = "binary-prediction"
    smooth = False

    persistence = rate("the probability, it believes, that the winner is kept and not drawn afresh", 0.6)
    epsilon = rate("the probability of choosing uniformly, the best option included", 0.1)

    def start(self) -> None:
        super().start()
        self.wins = jnp.ones((self.n_states, self.n_options))

    def preferences(self, trial: Trial) -> Array:
        best = greedy(jnp.round(self.belief(trial), 9), trial.available)
        return safe_log((1 - self.epsilon) * best + self.epsilon / trial.available.sum())

    def learn(self, trial: Trial) -> None:
        winner = self.posterior(trial, 1.0, 0.0)
        self.wins += trial.state[:, None] * winner
        shares = self.wins / self.wins.sum(axis=1, keepdims=True)
        self.beliefs = in_state(trial, shares + self.persistence * (winner - shares), self.beliefs)

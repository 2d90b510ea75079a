"""Learners that recall a few past trials and choose what did best in them."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Trial, rate, safe_log
from puzzlebox.models.single_choice import SingleChoice, greedy, shown_payoffs


class InertiaSamplingWeighting(SingleChoice, learner="i-saw"):
    """Inertia, sampling and weighting, after Nevo & Erev (2012): it repeats its choice unless it is surprised.

        with probability exploration, and on the first trial: choose uniformly
        otherwise, with probability inertia^surprise: repeat the last choice
        otherwise: recall 1 to `largest_sample` trials, each the latest with probability recency and else any;
                   choose the highest (1 - mean_weight) * mean of the sample + mean_weight * mean of all trials
        gap = the mean distance of the payoffs from their last ones and from their means
        surprise = gap / (gap + usual gap);    usual gap += (gap - usual gap) / expected_trials

    Each session draws its four traits uniformly between 0 and the parameters, and its sample size likewise. It needs
    forgone payoffs; one that is not shown counts as that option's mean. Beyond `expected_trials` it keeps a uniform
    sample of that many trials. These equations and defaults are our formulation, not checked against the paper.
    """

    has_likelihood = False
    smooth = False
    example_task = "decisions-from-experience(full_feedback=True)"
    largest_sample = 4
    expected_trials = 100

    most_exploration = rate("the highest probability of exploring that a session can draw", 0.24)
    most_inertia = rate("the highest inertia that a session can draw", 1.0)
    most_recency = rate("the highest probability of recalling the latest trial that a session can draw", 0.12)
    most_mean_weight = rate("the highest weight of the overall mean that a session can draw", 1.0)

    def check(self) -> None:
        super().check()
        self.require(self.layout.shows_forgone, "needs forgone payoffs: a table gives them in reward_<option> columns")
        self.require(self.n_states == 1, "faces one problem at a time, but there are several states")
        self.require(1 <= self.largest_sample <= 50, "takes a largest_sample of 1 to 50")
        self.require(1 <= self.expected_trials <= 2000, "takes expected_trials of 1 to 2000")

    def start(self) -> None:
        super().start()
        limits = jnp.stack([self.most_exploration, self.most_inertia, self.most_recency, self.most_mean_weight])
        self.exploration, self.inertia, self.recency, self.mean_weight = limits * self.noise.uniform(4)
        self.sampled = jnp.arange(self.largest_sample) <= self.largest_sample * self.noise.uniform()
        self.past = jnp.zeros((self.expected_trials, self.n_options))
        self.latest = self.means = self.last_choice = jnp.zeros(self.n_options)
        self.count = self.surprise = jnp.zeros(())
        self.usual_gap = jnp.array(1e-5)

    def preferences(self, trial: Trial) -> Array:
        size, kept = self.largest_sample, jnp.minimum(self.count, self.expected_trials)
        recalled = self.past[(self.noise.uniform(size) * kept).astype(int)]
        recalled = jnp.where(self.noise.uniform(size, 1) < self.recency, self.latest, recalled)
        sample = (self.sampled[:, None] * recalled).sum(axis=0) / self.sampled.sum()
        best = greedy(sample + self.mean_weight * (self.means - sample), trial.available)
        last = self.last_choice * trial.available
        stays = last.sum() * self.inertia**self.surprise
        explores = jnp.where(self.count > 0, self.exploration, 1.0)
        return safe_log(explores / trial.available.sum() + (1 - explores) * (stays * last + (1 - stays) * best))

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        self.last_choice = trial.choice

    def learn(self, trial: Trial) -> None:
        payoffs, shown = shown_payoffs(trial)
        payoffs = jnp.where(shown > 0, payoffs, self.means)
        place = jnp.where(self.count < self.expected_trials, self.count, (self.count + 1) * self.noise.uniform())
        self.past = jnp.where(jnp.arange(self.expected_trials)[:, None] == jnp.floor(place), payoffs, self.past)
        self.count += 1
        self.means += (payoffs - self.means) / self.count
        gap = (self.count > 1) * (jnp.abs(payoffs - self.latest) + jnp.abs(payoffs - self.means)).mean() / 2
        self.surprise = gap / (gap + self.usual_gap + 1e-100)
        self.usual_gap += (gap - self.usual_gap) / self.expected_trials
        self.latest = payoffs
        self.note(surprise=self.surprise)

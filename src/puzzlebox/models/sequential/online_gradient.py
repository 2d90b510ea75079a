"""Policy gradient for the long run, which needs neither episodes nor true states."""

import jax.numpy as jnp

from puzzlebox.core import Trial, baseline, rate
from puzzlebox.models.sequential.policies import PolicyLearner


class Olpomdp(PolicyLearner, learner="olpomdp"):
    """Online policy gradient: each reward reinforces a fading trace of choices, which raises the reward per step.

        trace(state) = trace_decay * trace(state) + (chosen - P),    P = softmax(H(state))
        H += actor_rate * (reward - baseline) * trace
        baseline += baseline_rate * (reward - baseline)

    After Baxter & Bartlett (2001). The trace runs on from one trial into the next, so it credits delayed effects.
    """

    trace_decay = rate("how much of the trace is left one step later", 0.5)
    baseline_rate = rate("how fast the baseline follows the reward", 0.0, fixed=True)
    initial_baseline = baseline("the reward that changes nothing, at the start of a session")

    def start(self) -> None:
        super().start()
        self.trace, self.baseline = jnp.zeros((self.n_states, self.n_options)), self.initial_baseline

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        self.trace = self.trace_decay * self.trace + self.eligibility(trial)

    def learn(self, trial: Trial) -> None:
        error = trial.reward - self.baseline
        self.note(prediction_error=error)
        self.propensities += self.actor_rate * error * self.trace
        self.baseline += self.baseline_rate * error

"""Parts that change how values are learned."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Mechanism, Parameter, Trial, baseline, rate
from puzzlebox.core.mechanism import LEARNING
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.values import ErrorDriven, ValueLearner, look_up


class Asymmetry(ErrorDriven, part="asymmetry"):
    """Negative prediction errors have a learning rate of their own.

        learning rate = learning_rate_negative if error < 0, else learning_rate

    Where a step has another rate, as with `hybrid(by_stage=True)`, its odds change by the same factor.
    """

    learning_rate_negative = rate("the learning rate for negative errors")
    embodies = Mechanism(
        "asymmetry",
        "learning_rate_negative",
        "a different rate of learning from good and bad news",
        absent="learning_rate",
        size="learning_rate_negative - learning_rate",
        within=LEARNING,
    )

    def step_size(self, error: Array) -> Array:
        usual, negative = super().step_size(error), self.learning_rate_negative
        if usual is not self.learning_rate:
            raised, lowered = (
                usual * negative * (1 - self.learning_rate),
                (1 - usual) * (1 - negative) * self.learning_rate,
            )
            negative = (raised + 1e-100 * negative) / (raised + lowered + 1e-100)
        return jnp.where(error < 0, negative, usual)


class Forgetting(ValueLearner, part="forgetting"):
    """After each outcome, the values of this state's unchosen options shrink towards a target.

    Q(state, unchosen) += forgetting_rate * (forgetting_target - Q(state, unchosen))
    """

    forgetting_rate = rate("the share of an unchosen value that is lost on a trial", 0.2)
    forgetting_target = baseline("where unchosen values end up")
    embodies = (
        Mechanism("forgetting", "forgetting_rate", "forgetting of unchosen options' values", within=LEARNING),
        Mechanism(
            "forgetting-target",
            "forgetting_target",
            "forgetting towards a value that is not neutral",
            absent=None,
            within="forgetting",
            rival=True,
            among_rewards=True,  # far below them, forgetting is a habit by another name
        ),
    )

    def learn(self, trial: Trial) -> None:
        super().learn(trial)
        unchosen = trial.state[:, None] * (1 - trial.choice)
        self.values += self.forgetting_rate * unchosen * (self.forgetting_target - self.values)


class Counterfactual(ValueLearner, part="counterfactual"):
    """Unchosen options learn from their forgone payoffs, where those were shown.

    Q(state, unchosen) += learning_rate_counterfactual * (forgone payoff - Q(state, unchosen))
    """

    order = 1
    example_task = "bandit(full_feedback=True)"

    learning_rate_counterfactual = rate("the learning rate for forgone payoffs")
    embodies = Mechanism(
        "forgone-payoffs", "learning_rate_counterfactual", "learning from forgone payoffs", within=LEARNING
    )

    def check(self) -> None:
        super().check()
        if not self.layout.shows_forgone:
            raise PuzzleboxError(
                "counterfactual learns from forgone payoffs, and there are none: a table gives them in reward_<option> "
                "columns. If the subject infers them from the outcome, use the part `fictive`."
            )

    def learn(self, trial: Trial) -> None:
        super().learn(trial)
        shown = trial.state[:, None] * trial.seen
        self.values += self.learning_rate_counterfactual * shown * (trial.forgone - self.values)


class Confirmation(ValueLearner, part="confirmation"):
    """News that confirms the choice has one learning rate, and news against it another (Palminteri et al. 2017).

        learning_rate:                  for a positive error of the chosen option, and a negative one of another
        learning_rate_disconfirming:    for the rest

    The others learn from their forgone payoffs. Without those, it is `asymmetry`. The paper is known second-hand.
    """

    order = 1  # as `counterfactual`, whose place it takes
    example_task = "reversal(full_feedback=True)"

    learning_rate_disconfirming = rate("the learning rate for news against the choice")

    def check(self) -> None:
        super().check()
        if isinstance(self, Asymmetry | Counterfactual):
            raise PuzzleboxError("confirmation takes the place of asymmetry and counterfactual. Leave those out.")
        if not self.layout.shows_forgone:
            raise PuzzleboxError("confirmation needs forgone payoffs, in reward_<option> columns. Use asymmetry.")

    def step_size(self, error: Array) -> Array:
        return jnp.where(error < 0, self.learning_rate_disconfirming, super().step_size(error))

    def learn(self, trial: Trial) -> None:
        super().learn(trial)
        errors = trial.seen * (trial.forgone - look_up(self.values, trial.state))
        self.values += trial.state[:, None] * self.step_size(-errors) * errors


class Fictive(ValueLearner, part="fictive"):
    """Unchosen options learn that they would have paid the opposite, as in a reversal task.

        Q(state, unchosen) += learning_rate_fictive * (2 * fictive_midpoint - reward - Q(state, unchosen))

    With `same_rate=True` they learn at the rate of the chosen one, which suits a task with one winner on each trial.
    """

    order = 1.5  # after `counterfactual`, with which it does not commute
    same_rate = False

    learning_rate_fictive = rate("the learning rate for inferred payoffs", applies=lambda model: not model.same_rate)
    fictive_midpoint = Parameter(
        "the reward that is its own opposite: halfway between the lowest and the highest",
        typical=lambda rewards: (rewards.lowest + rewards.highest) / 2,
        unit="reward",
        fixed=True,
    )
    embodies = Mechanism(
        "fictive-learning",
        "learning_rate_fictive",
        "learning that the other options would have paid the opposite",
        within=LEARNING,
        rival=True,
        handicap=7.0,  # against forgetting towards the mean reward
    )

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        # Were it to do all the learning in a go/no-go task, cues would keep their first value and pass for a go bias.
        plain = isinstance(data, Trials) and data.forgone is None and not data.step.any()
        return plain and "go" not in map(str.casefold, data.options)

    def learn(self, trial: Trial) -> None:
        error = trial.reward - (trial.taken * self.values).sum()
        super().learn(trial)
        pace = self.step_size(error) if self.same_rate else self.learning_rate_fictive
        unchosen = trial.state[:, None] * (1 - trial.choice) * trial.available * trial.done
        self.values += pace * unchosen * (2 * self.fictive_midpoint - trial.reward - self.values)


class EligibilityTrace(ErrorDriven, part="eligibility-trace"):
    """Errors also reach the earlier steps of their episode, fading by `discount * trace_decay` a step.

    Traces accumulate, and `q-learning` does not cut them after an exploratory choice.
    """

    example_task = "two-step"

    trace_decay = rate("lambda: how much of an error passes one step back", 0.5)

    def check(self) -> None:
        super().check()
        if not self.layout.multistep:
            raise PuzzleboxError("eligibility-trace needs episodes of several steps, and these have one.")

    def start(self) -> None:
        super().start()
        self.traces = {name: jnp.zeros(shape) for name, shape in self.creditable().items()}

    def notice(self, trial: Trial) -> None:
        self.traces = {name: jnp.where(trial.first, 0.0, trace) for name, trace in self.traces.items()}
        super().notice(trial)

    def credit(self, name: str, present: Array) -> Array:
        self.traces[name] = self.discount * self.trace_decay * self.traces[name] + present
        return self.traces[name]

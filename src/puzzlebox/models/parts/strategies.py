"""Parts that add the pull of a second strategy to any learner's."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Mechanism, Model, Trial, baseline, pull, rate
from puzzlebox.core.mechanism import LEARNING
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.bandit.beliefs import BayesianReversal
from puzzlebox.models.sequential.planners import (
    PLANNING,
    Hybrid,
    ModelBased,
    favoured_transitions,
    require_two_step_data,
    require_two_steps,
)
from puzzlebox.models.single_choice import in_state
from puzzlebox.models.values import look_up

_MOST_STATES_TO_PLAN_UNASKED = 6


class WinStay(Model, part="win-stay"):
    """A pull towards this state's last choice if it won, and away from it if it lost.

    log odds(last choice) += win_stay_weight after a win, or -= after a loss
    """

    win_stay_weight = pull("the pull of the last outcome", spread=1.0)
    stay_threshold = baseline("a win is a reward above this, or an avoided loss")
    embodies = Mechanism("win-stay", "win_stay_weight", "a separate pull of the very last outcome", within=LEARNING)

    def check(self) -> None:
        super().check()
        if self.layout.multistep:
            raise PuzzleboxError("win-stay is for trials of one step.")

    def start(self) -> None:
        super().start()
        self.last_verdict = jnp.zeros((self.n_states, self.n_options))

    def preferences(self, trial: Trial) -> Array:
        return super().preferences(trial) + self.win_stay_weight * look_up(self.last_verdict, trial.state)

    def learn(self, trial: Trial) -> None:
        super().learn(trial)
        verdict = jnp.where(trial.wins(trial.reward, self.stay_threshold), 1.0, -1.0)
        self.last_verdict = in_state(trial, verdict * trial.choice, self.last_verdict)


class OutcomeKernel(Model, part="outcome-kernel"):
    """A fading pull towards recent choices, whose size depends on whether they lost.

        K *= 1 - outcome_kernel_decay;    K(choice) += pull_after_loss if reward < 0, else pull_after_gain
        log odds += K

    `pvl-delta+outcome-kernel` is the value-plus-perseverance model of the Iowa gambling task.
    """

    example_task = "iowa-gambling"

    outcome_kernel_decay = rate("the share of the pull that is lost on a trial", 0.5)
    pull_after_gain = pull("what a choice that did not lose adds to its log odds")
    pull_after_loss = pull("what a choice that lost adds to its log odds")

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return isinstance(data, Trials) and bool((data.reward < 0).any())

    def start(self) -> None:
        super().start()
        self.outcome_kernel = jnp.zeros((self.n_states, self.n_options))

    def preferences(self, trial: Trial) -> Array:
        return super().preferences(trial) + look_up(self.outcome_kernel, trial.state)

    def learn(self, trial: Trial) -> None:
        super().learn(trial)
        added = trial.choice * jnp.where(trial.reward < 0, self.pull_after_loss, self.pull_after_gain)
        self.outcome_kernel += trial.state[:, None] * (added - self.outcome_kernel_decay * self.outcome_kernel)


_AGENTS = ("model_based_reward", "model_based_choice", "model_free_reward", "model_free_choice")


class TwoStepAgents(Model, part="two-step-agents"):
    """The usual mixture of agents for rodents in the two-step task, as in `random+two-step-agents+bias`.

        each agent's K += its agent_rate * (target - K);    log odds of the first choice += sum of agent_weight * K
        target = the choice for a model-free agent, and for a model-based one the choice that commonly leads there
        for a reward agent, that times 1 after a win and -1 after a loss

    The common transitions are those that the counts so far favour. The agents are those of Venditto and colleagues'
    MixtureAgentsModels: planning, a preference for common transitions, model-free learning, and perseveration.
    """

    example_task = "two-step"

    agent_weight = pull("the pull of this agent", labels=lambda model: _AGENTS)
    agent_rate = rate("how fast this agent learns", 0.5, labels=lambda model: _AGENTS)
    agent_threshold = baseline("a win is a reward above this, or an avoided loss")

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return False

    def check(self) -> None:
        require_two_steps("two-step-agents", self.layout)
        super().check()

    @classmethod
    def check_data(cls, data: Trials | Events) -> None:
        super().check_data(data)
        require_two_step_data("two-step-agents", data)

    def start(self) -> None:
        super().start()
        self.agents, self.journeys = (
            jnp.zeros((len(_AGENTS), self.n_options)),
            jnp.zeros((self.n_options, self.n_states)),
        )
        self.went_by = self.commonly_by = jnp.zeros(self.n_options)

    def preferences(self, trial: Trial) -> Array:
        self.note(**dict(zip(_AGENTS, self.agents, strict=True)))
        return super().preferences(trial) + trial.first * look_up(self.agents, self.agent_weight)

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        journey = trial.choice[:, None] * trial.next_state
        self.journeys += journey
        common = (journey * favoured_transitions(self.journeys)).sum() >= 0
        commonly_by = jnp.where(common, trial.choice, trial.available - trial.choice)
        self.went_by = jnp.where(trial.first, trial.choice, self.went_by)
        self.commonly_by = jnp.where(trial.first, commonly_by, self.commonly_by)

    def learn(self, trial: Trial) -> None:
        super().learn(trial)
        verdict = jnp.where(trial.wins(trial.reward, self.agent_threshold), 1.0, -1.0)
        targets = jnp.stack([verdict * self.commonly_by, self.commonly_by, verdict * self.went_by, self.went_by])
        self.agents += trial.done * self.agent_rate[:, None] * (targets - self.agents)


class HiddenState(Model, part="hidden-state"):
    """Beside the learner, it infers which option is the good one, as `bayesian-reversal` does.

    log odds += inference_inverse_temperature * belief
    """

    inference = BayesianReversal
    embodies = Mechanism(
        "hidden-state-inference",
        "inference_inverse_temperature",
        "inference about which option is the good one",
        within=LEARNING,
        rival=True,
    )

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return isinstance(data, Trials) and len(data.states) == 1 and data.available is None

    def preferences(self, trial: Trial) -> Array:
        return super().preferences(trial) + self.inference.preferences(trial)  # type: ignore[arg-type, call-arg]


class Planning(Model, part="planning"):
    """Beside the learner, it plans as `model-based` does.

    log odds += planner_inverse_temperature * the planned values
    """

    example_task = "two-step"

    planner = ModelBased
    embodies = Mechanism("model-based", "planner_inverse_temperature", PLANNING, within=LEARNING)

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return isinstance(data, Trials) and len(data.states) <= _MOST_STATES_TO_PLAN_UNASKED

    def check(self) -> None:
        super().check()
        if isinstance(self, Hybrid | ModelBased):
            raise PuzzleboxError("planning does not combine with a learner that plans already.")

    def preferences(self, trial: Trial) -> Array:
        return super().preferences(trial) + self.planner.preferences(trial)  # type: ignore[arg-type, call-arg]

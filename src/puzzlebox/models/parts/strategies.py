"""Parts that add the pull of a second strategy to any learner's."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Mechanism, Model, Trial, baseline, pull
from puzzlebox.core.mechanism import LEARNING
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.bandit.beliefs import BayesianReversal
from puzzlebox.models.sequential.planners import PLANNING, Hybrid, ModelBased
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

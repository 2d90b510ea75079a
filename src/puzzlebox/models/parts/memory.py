"""A fast and fleeting memory beside slow learning."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Mechanism, Parameter, Trial, rate, safe_log
from puzzlebox.core.mechanism import LEARNING
from puzzlebox.core.model import IMPOSSIBLE
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.values import ValueLearner, look_up


class WorkingMemory(ValueLearner, part="working-memory"):
    """A second table W holds each last outcome and fades, and serves less the more stimuli there are (`set_size`).

        m = memory_reliance * min(1, capacity / set_size);    P = m * P(by W) + (1 - m) * P(by Q)
        all W += memory_decay * (initial_value - W);    then W(state, choice) += g * (reward - W)

    g is `loss_learning` for a negative error, and else 1. It also multiplies the learning rate. Both policies have the
    same temperature and pulls. With `+perseveration+lapse` and an `inverse_temperature` of 25, this is the sixth model
    in Collins's repository WMH.
    """

    example_task = "set-sizes"
    order = 7.5
    columns = ("set_size",)

    memory_reliance = rate("the share of choices that working memory makes, within its capacity", 0.8)
    capacity = Parameter("how many stimuli it holds", 1.0, 10.0, 3.0)
    memory_decay = rate("the share of every memory that is lost on a trial", 0.15)
    loss_learning = rate("how much bad news teaches, as a share of what good news does", 0.7)
    initial_value = ValueLearner.initial_value.but(
        typical=lambda rewards: rewards.lowest + (rewards.highest - rewards.lowest) / rewards.options
    )
    embodies = (
        Mechanism("working-memory", "memory_reliance", "a working memory of limited capacity", within=LEARNING),
        Mechanism("neglect-of-losses", "loss_learning", "less learning from bad news", absent=1.0, within=LEARNING),
    )

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return isinstance(data, Trials) and "set_size" in data.table and len(data.states) > 1

    def check(self) -> None:
        super().check()
        if self.layout.multistep:
            raise PuzzleboxError("working-memory is for trials of one step.")

    def start(self) -> None:
        super().start()
        self.in_memory = jnp.full((self.n_states, self.n_options), self.initial_value)

    def policy(self, trial: Trial) -> Array:
        learned, self.values = self.values, self.in_memory
        remembered, self.values = super().policy(trial), learned
        share = self.memory_reliance * jnp.minimum(1, self.capacity / trial.columns["set_size"])
        mixed = share * jnp.exp(remembered) + (1 - share) * jnp.exp(super().policy(trial))
        self.note(memory=look_up(self.in_memory, trial.state), memory_share=share)
        return jnp.where(trial.available, safe_log(mixed), IMPOSSIBLE)

    def step_size(self, error: Array) -> Array:
        return super().step_size(error) * jnp.where(error < 0, self.loss_learning, 1.0)

    def learn(self, trial: Trial) -> None:
        super().learn(trial)
        self.in_memory += self.memory_decay * (self.initial_value - self.in_memory)
        error = trial.reward - (trial.taken * self.in_memory).sum()
        self.in_memory += trial.taken * error * jnp.where(error < 0, self.loss_learning, 1.0)

"""Choice that follows what is shown on the trial."""

import re
from collections.abc import Sequence
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.core import Agent, Mechanism, Model, Parameter, Rewards, Trial, baseline
from puzzlebox.core.record import Record
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.parts.outcomes import reference


def spelt_columns(names: Sequence[str]) -> str:
    """As the setting `columns` takes them."""
    return " ".join(name if re.fullmatch(r"[\w.\[\]-]+", name) else f"`{name}`" for name in names)


def _weight_of(column: str) -> Parameter:
    def further_options(model: Agent) -> Sequence[str]:
        return model.layout.options[1:] if model.n_options > 2 else [""]

    meaning = f"the pull of a unit of {column}, towards an option and away from the first"
    return Parameter(meaning, typical=0.0, spread=3.0, unit="1/reward", column=column, labels=further_options)


class Stimulus(Model, part="stimulus"):
    """Weights on columns that the subject saw before choosing, as in `stimulus(columns=s1 s2)`.

        log odds of an option, against the first += sum over the columns of weight * (column - centre)

    Each column has a `weight_<column>`, or one for each option after the first if there are more than two. Its
    `centre_<column>` is fixed: at 0 if it has both signs, and else at its mean. An empty cell has no pull. For a column
    of labels, name the level: `tone[high]`. A name with spaces goes in backticks. `random+stimulus+bias` is a logistic
    regression, and with `+lapse` a psychometric function.
    """

    example_task = "psychometric"
    settable = ("columns",)
    columns = ("stimulus",)

    weight_stimulus = _weight_of("stimulus")
    centre_stimulus = baseline("the value of stimulus that has no pull").but(column="stimulus")

    def __init_subclass__(cls) -> None:
        if isinstance(spelt := vars(cls).get("columns"), str):
            cls.columns = tuple(dict.fromkeys(a or b for a, b in re.findall(r"`([^`]+)`|([^\s,]+)", spelt)))
            cls._stimuli, cls.weight_stimulus, cls.centre_stimulus = cls.columns, None, None  # type: ignore[assignment]
            for name in cls.columns:
                setattr(cls, f"weight_{name}", _weight_of(name))
                centre = replace(Stimulus.centre_stimulus, meaning=f"the value of {name} that has no pull", column=name)
                setattr(cls, f"centre_{name}", centre)
            cls._shipped = True
        super().__init_subclass__()

    _stimuli: tuple[str, ...] = columns  # `columns` comes to hold the learner's too

    @classmethod
    def embodied(cls) -> list[Mechanism]:
        own = (Mechanism("stimulus", f"weight_{n}", f"a pull of the column {n}", apart=True) for n in cls._stimuli)
        return [*own, *super().embodied()]

    def pull_of_stimuli(self, trial: Trial) -> Array:
        """What they add to each option's log odds."""
        pull = jnp.zeros(self.n_options - 1)
        for name in self._stimuli:
            if jnp.ndim(shown := trial.columns[name]):
                raise PuzzleboxError(f"stimulus needs single columns, and {name} stands for several. Name each.")
            pull += getattr(self, f"weight_{name}") * jnp.where(
                jnp.isnan(shown), 0.0, shown - getattr(self, f"centre_{name}")
            )
        return jnp.pad(pull, (1, 0))

    def preferences(self, trial: Trial) -> Array:
        self.note(stimulus_pull=(pull := self.pull_of_stimuli(trial)))
        return super().preferences(trial) + pull


class Stakes(Model, part="stakes"):
    """Each option shows what it would pay, in `offer_<option>`, and what is learned is whether it pays at all.

        log odds += stake_weight * offer
        or with product=True:    the learner's own preference *= (offer / reference_stake) ^ stake_power

    The learner is told only the sign of each payoff. These are the two usual rules for the task of Behrens
    et al. (2007), known second-hand.
    """

    example_task = "stakes"
    order = -2  # within the pulls, which a stake does not multiply
    columns = ("offer",)
    product = False

    stake_weight = Parameter(
        "the pull of a unit of stake",
        typical=0.0,
        spread=3.0,
        unit="1/reward",
        column="offer",
        applies=lambda model: not model.product,
    )
    stake_power = Parameter(
        "the power of the stake: below 1, large ones count for less",
        0.0,
        typical=1.0,
        spread=0.7,
        limit=10.0,
        applies=lambda model: model.product,
    )
    reference_stake = reference("the stake that leaves a preference as it is").but(
        column="offer", applies=lambda model: model.product
    )
    embodies = Mechanism("stakes", "stake_weight", "a pull of the stakes that are shown")

    @classmethod
    def worth_trying(cls, data: Trials | Events) -> bool:
        return isinstance(data, Trials) and all(f"offer_{option}" in data.table for option in data.options)

    @classmethod
    def encode(cls, data: Trials | Events) -> Record:
        """Defaults follow what the learner is told."""
        record = super().encode(data)
        assert isinstance(data, Trials)
        felt = Rewards.of(np.sign(data.reward[data.teaches]))
        return replace(record, rewards=replace(felt, steps=record.rewards.steps, columns=record.rewards.columns))

    def preferences(self, trial: Trial) -> Array:
        offers = jnp.where(jnp.isnan(trial.columns["offer"]), 0.0, trial.columns["offer"])
        if offers.shape != (self.n_options,):
            raise PuzzleboxError("stakes needs a column offer_<option> for each option.")
        if not self.product:
            return super().preferences(trial) + self.stake_weight * offers
        sizes = jnp.where(offers == 0, 1.0, jnp.abs(offers) / self.reference_stake)
        return super().preferences(trial) * (offers != 0) * jnp.exp(self.stake_power * jnp.log(sizes))

    def absorb(self, trial: Trial, feedback: Array | bool = True) -> None:
        signs = {name: jnp.sign(getattr(trial, name)) for name in ("reward", "forgone")}
        super().absorb(trial._replace(**signs), feedback)  # type: ignore[arg-type]

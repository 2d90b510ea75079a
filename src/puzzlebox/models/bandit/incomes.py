"""Learners that follow income: what an option has paid per trial, whether or not it was chosen."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Parameter, Trial, rate, safe_log, sensitivity
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.single_choice import SingleChoice, in_state
from puzzlebox.models.values import look_up


def _timescale(number: int, typical: float) -> Parameter:
    meaning = f"the time constant of filter {number}, in trials"
    return Parameter(meaning, 0.0, typical=typical, limit=1e4, applies=lambda model: model.timescales >= number)


class IncomeFilter(SingleChoice):
    """Each option's income, averaged over one to three timescales."""

    example_task = "baited"
    timescales = 1

    timescale_1, timescale_2, timescale_3 = _timescale(1, 4.0), _timescale(2, 20.0), _timescale(3, 200.0)
    weight_2 = rate("filter 2's share of what filter 3 leaves", 0.5, applies=lambda model: model.timescales >= 2)
    weight_3 = rate("filter 3's share of the income", 0.2, applies=lambda model: model.timescales >= 3)

    def check(self) -> None:
        super().check()
        self.require(1 <= self.timescales <= 3, "takes one to three timescales")

    def start(self) -> None:
        super().start()
        self.filters = jnp.zeros((self.n_states, self.timescales, self.n_options))

    def income(self, trial: Trial) -> Array:
        """The weighted mean of the filters."""
        income, *slower = look_up(self.filters, trial.state)
        for weight, filtered in zip((self.weight_2, self.weight_3), slower, strict=False):
            income = (1 - weight) * income + weight * filtered
        self.note(income=income)
        return income

    def learn(self, trial: Trial) -> None:
        timescales = jnp.stack([self.timescale_1, self.timescale_2, self.timescale_3][: self.timescales])
        kept = jnp.exp(-1 / (timescales[:, None] + 1e-100))
        self.filters = in_state(trial, kept * self.filters + (1 - kept) * trial.choice * trial.reward, self.filters)


class LinearNonlinear(IncomeFilter, learner="linear-nonlinear"):
    """Filters each option's income, on up to three timescales, and takes a softmax (Corrado et al. 2005).

        F_k += (1 - exp(-1 / timescale_k)) * (reward * chosen - F_k),    for every option
        income = (1 - weight_3) * ((1 - weight_2) * F_1 + weight_2 * F_2) + weight_3 * F_3
        P = softmax(inverse_temperature * income)

    With one timescale it is `q-learning+forgetting` with equal rates. Only their priors keep the filters in order.
    """

    timescales = 2

    inverse_temperature = sensitivity("how strongly incomes determine choice", 6.0)

    def preferences(self, trial: Trial) -> Array:
        return self.inverse_temperature * self.income(trial)


class LocalMatching(IncomeFilter, learner="local-matching"):
    """Chooses in proportion to recent income (Sugrue et al. 2004), or to that on several timescales (Iigaya 2019).

        P = income / total income,    with the filters of `linear-nonlinear`

    An option that is not chosen earns nothing and so is chosen still less. Add `lapse`, or a slow timescale, to stop it
    from locking on to one. The starting income is our addition: at 0, one reward would rule out all other options.
    """

    initial_income = Parameter("every income at the start of a session", 0.0, typical=0.1, unit="reward", fixed=True)

    @classmethod
    def check_data(cls, data: Trials | Events) -> None:
        super().check_data(data)
        if isinstance(data, Trials) and (data.reward[data.teaches] < 0).any():
            raise PuzzleboxError(f"{cls.name} needs shares of income, which losses do not have. Use linear-nonlinear.")

    def start(self) -> None:
        super().start()
        self.filters += self.initial_income

    def preferences(self, trial: Trial) -> Array:
        income = jnp.maximum(self.income(trial), 0.0)
        return safe_log(income / (income.sum() + 1e-100))

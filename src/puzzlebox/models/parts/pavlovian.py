"""Animals are no blank slates: they approach what predicts reward."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Layout, Mechanism, Trial, pull, rate
from puzzlebox.core.mechanism import LEARNING
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.values import ValueLearner, look_up


def approach_mask(name: str, label: str, layout: Layout) -> list[float]:
    """1 for the option with this label, which the model of this name cannot do without."""
    mask = [float(option.casefold() == label.casefold()) for option in layout.options]
    if not any(mask):
        ways = " or ".join(f"{name}(approach={option})" for option in layout.options[:4])
        raise PuzzleboxError(
            f"{name} needs to know which option is the approach (go) response, and none is labelled {label!r}: the "
            f"options are {', '.join(layout.options)}. Name it by writing {ways}, in quotes on a command line."
        )
    return mask


class Pavlovian(ValueLearner, part="pavlovian"):
    """A state that predicts reward pulls towards the approach option, and one that predicts loss pushes away from it.

        V(state) += pavlovian_pace * learning_rate * (reward + discount * V(next state) - V(state))
        log odds of approach += inverse_temperature * pavlovian_weight * V(state)

    The approach option is the one labelled `go`, unless named, as in `pavlovian(approach=peck)`. The weight is
    relative to the options' values, so `q-learning+pavlovian+bias+lapse` is the go/no-go model of Guitart-Masip et al.
    (2012) in the form that hBayesDM gives it: rho is `inverse_temperature`, pi is `pavlovian_weight`, and the go bias
    is `bias_go`, or minus the bias of the other option. The look-ahead and `pavlovian_pace` are our formulation.
    """

    example_task = "go-no-go"
    approach = "go"

    pavlovian_weight = pull("how much the state's value adds to that of approaching", spread=1.0)
    pavlovian_pace = rate("the learning rate of states' values, as a share of that of options' values", 1.0, fixed=True)
    embodies = Mechanism("pavlovian-bias", "pavlovian_weight", "a pull of the cue's value on approach", within=LEARNING)

    def check(self) -> None:
        super().check()
        approach_mask("pavlovian", self.approach, self.layout)

    def start(self) -> None:
        super().start()
        self.pavlovian_values = jnp.full(self.n_states, self.initial_value)

    def creditable(self) -> dict[str, tuple[int, ...]]:
        return super().creditable() | {"pavlovian": (self.n_states,)}

    def preferences(self, trial: Trial) -> Array:
        value = look_up(self.pavlovian_values, trial.state)
        self.note(pavlovian_value=value)
        approach = jnp.array(approach_mask("pavlovian", self.approach, self.layout))
        return super().preferences(trial) + self.inverse_temperature * self.pavlovian_weight * value * approach

    def learn(self, trial: Trial) -> None:
        super().learn(trial)
        error = trial.reward + look_up(self.pavlovian_values, self.discount * trial.next_state - trial.state)
        step = self.pavlovian_pace * self.step_size(error)
        self.pavlovian_values += step * error * self.credit("pavlovian", trial.state)

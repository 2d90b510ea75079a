"""Animals are no blank slates: they approach what predicts reward, and some cues go with some outcomes."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Layout, Model, Parameter, Trial, pull, rate, sensitivity
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.values import ValueLearner, look_up


def _approach_mask(name: str, label: str, layout: Layout) -> list[float]:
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

    def check(self) -> None:
        super().check()
        _approach_mask("pavlovian", self.approach, self.layout)

    def start(self) -> None:
        super().start()
        self.pavlovian_values = jnp.full(self.n_states, self.initial_value)

    def creditable(self) -> dict[str, tuple[int, ...]]:
        return super().creditable() | {"pavlovian": (self.n_states,)}

    def preferences(self, trial: Trial) -> Array:
        value = look_up(self.pavlovian_values, trial.state)
        self.note(pavlovian_value=value)
        approach = jnp.array(_approach_mask("pavlovian", self.approach, self.layout))
        return super().preferences(trial) + self.inverse_temperature * self.pavlovian_weight * value * approach

    def learn(self, trial: Trial) -> None:
        super().learn(trial)
        error = trial.reward + look_up(self.pavlovian_values, self.discount * trial.next_state - trial.state)
        step = self.pavlovian_pace * self.step_size(error)
        self.pavlovian_values += step * error * self.credit("pavlovian", trial.state)


class Prepared(Model, learner="prepared"):
    """Learns readily that a taste brings illness, even hours later, and that a sound brings shock, but not crosswise.

        V(cue, outcome) += rate(cue, outcome) * exp(-delay / window(outcome)) * (reward - sum of V(cues, outcome))
        log odds of approach = inverse_temperature * sum of V(cues, outcomes)

    It learns only after approaching, from the cues that were present and the outcome that came, so nothing
    extinguishes. It reads the columns `taste`, `sound`, `illness` and `shock` (each 0 or 1) and `delay` (seconds).
    Equal rates and equal windows make it a general-purpose learner. There is no standard model of the effect that
    Garcia and Koelling (1966) found: this formulation and its typical values are ours.
    """

    example_task = "bright-noisy-water"
    columns = ("taste", "sound", "illness", "shock", "delay")
    approach = "go"

    taste_illness_rate = rate("the associability of taste with illness", 0.8)
    sound_shock_rate = rate("the associability of sound with shock", 0.3)
    crossed_rate = rate("the associability of taste with shock, and of sound with illness", 0.01)
    illness_window = Parameter("the seconds over which illness reaches back", 1e-3, typical=6 * 3600.0, fixed=True)
    shock_window = Parameter("the seconds over which shock reaches back", 1e-3, typical=10.0, fixed=True)
    inverse_temperature = sensitivity("how strongly predictions determine choice")

    def check(self) -> None:
        super().check()
        _approach_mask("prepared", self.approach, self.layout)

    def start(self) -> None:
        super().start()
        self.associations = jnp.zeros((2, 2))  # taste and sound, by illness and shock

    def preferences(self, trial: Trial) -> Array:
        value = look_up(self.associations, _flags(trial, "taste", "sound")).sum()
        self.note(cue_value=value)
        return self.inverse_temperature * value * jnp.array(_approach_mask("prepared", self.approach, self.layout))

    def learn(self, trial: Trial) -> None:
        approached = (trial.choice * jnp.array(_approach_mask("prepared", self.approach, self.layout))).sum()
        cues = approached * _flags(trial, "taste", "sound")
        errors = _flags(trial, "illness", "shock") * (trial.reward - look_up(self.associations, cues))
        rates = jnp.array([[self.taste_illness_rate, self.crossed_rate], [self.crossed_rate, self.sound_shock_rate]])
        recency = jnp.exp(-trial.columns["delay"] / jnp.array([self.illness_window, self.shock_window]))
        self.associations += rates * recency * cues[:, None] * errors


def _flags(trial: Trial, *names: str) -> Array:
    return jnp.array([trial.columns[name] != 0 for name in names], float)

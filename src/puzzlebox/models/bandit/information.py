"""Choice as inference: information is worth something, or costs something."""

import jax.numpy as jnp
from jax import Array

from puzzlebox.core import Model, Parameter, Trial, baseline, log_softmax, rate, safe_log
from puzzlebox.errors import PuzzleboxError
from puzzlebox.models.parts.choosing import Bias
from puzzlebox.models.values import ValueLearner, best_of, look_up


def _entropy(probability: Array) -> Array:
    return -probability * safe_log(probability) - (1 - probability) * safe_log(1 - probability)


def _digamma(number: Array) -> Array:
    """For numbers from 2 up, to within 1e-14: by its recurrence up to 10, and its asymptotic series there."""
    far, inverse_square = number + 8, (number + 8) ** -2
    bernoulli = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760)
    series = sum(coefficient * inverse_square ** (order + 1) for order, coefficient in enumerate(bernoulli))
    skipped = sum((2 * (number + step) + 1) / ((number + step) * (number + step + 1)) for step in range(0, 8, 2))
    return jnp.log(far) - 0.5 / far - series - skipped


def _agreement(belief: Array, accuracy: Array) -> Array:
    """The probability that a sign of this accuracy says yes."""
    return belief * accuracy + (1 - belief) * (1 - accuracy)


def _information(belief: Array, accuracy: Array) -> Array:
    """The nats that a sign of this accuracy is expected to tell about a fact."""
    return _entropy(_agreement(belief, accuracy)) - _entropy(accuracy)


def _in_t_maze(model: Model) -> bool:
    return sorted(option.casefold() for option in model.layout.options) == ["cue", "left", "right"]


def _in_bandit(model: Model) -> bool:
    return not _in_t_maze(model)


def _labelled(labels: tuple[str, ...], name: str) -> Array:
    return jnp.array([label.casefold() == name for label in labels], float)


class ActiveInference(Model, learner="active-inference"):
    """Chooses what it expects to bring both preferred outcomes and information, in a bandit or in the `t-maze`.

        P = softmax(precision * (preference * P(win) + curiosity * expected information gain, in nats))

    In a bandit each option's chance of a win has a Beta(a, b) belief, which starts uniform and counts outcomes. With
    m = a / (a + b), H the entropy and psi the digamma function:

        gain = H(m) - psi(a + b + 1) + m * psi(a + 1) + (1 - m) * psi(b + 1)

    With the options `left`, `right` and `cue` it knows that it is in the T-maze, where either arm is as likely to be
    the good one until it is in the state `cue-left` or `cue-right`. The gain is then about the good arm, and visiting
    the cue is worth its gain plus the worth of an arm. This is our formulation of the expected free energy that pymdp
    uses, after Friston et al.
    """

    example_task = "bandit"

    precision = Parameter("how strongly expected free energy determines choice", 0.0, typical=2.0)
    preference = Parameter("the log odds by which a win is preferred", 0.0, typical=3.0)
    curiosity = Parameter("the weight of information; 0 leaves only preference", typical=1.0, fixed=True)
    belief_decay = rate("the share of all evidence that is lost on a trial", 0.0, fixed=True, applies=_in_bandit)
    win_threshold = baseline("a win is a reward above this, or an avoided loss", applies=_in_bandit)
    cue_validity = rate("how often it believes the cue to be right", 0.98, fixed=True, applies=_in_t_maze)
    arm_reliability = rate("how often it believes the good arm to pay", 0.9, fixed=True, applies=_in_t_maze)

    def check(self) -> None:
        super().check()
        uncued = [state for state in self.layout.states if state.casefold() not in ("cue-left", "cue-right")]
        if self.layout.multistep and not (_in_t_maze(self) and len(uncued) == 1 < self.n_states):
            raise PuzzleboxError(
                "The only task of several steps that active-inference knows is the T-maze: the options left, right "
                "and cue, a starting state, and the states cue-left and cue-right."
            )

    def start(self) -> None:
        super().start()
        self.wins = self.losses = jnp.zeros((self.n_states, self.n_options))

    def bandit_prospects(self, trial: Trial) -> tuple[Array, Array]:
        """Each option's chance of a win, and what it would tell about that chance."""
        a, b = 1 + look_up(self.wins, trial.state), 1 + look_up(self.losses, trial.state)
        mean = a / (a + b)
        return mean, _entropy(mean) - _digamma(a + b + 1) + mean * _digamma(a + 1) + (1 - mean) * _digamma(b + 1)

    def maze_prospects(self, trial: Trial) -> tuple[Array, Array]:
        """Each option's chance of a win, and what it would tell about the good arm."""
        sign = look_up(
            _labelled(self.layout.states, "cue-left") - _labelled(self.layout.states, "cue-right"), trial.state
        )
        belief = 0.5 + sign * (self.cue_validity - 0.5)
        cue, left, right = (_labelled(self.layout.options, name) for name in ("cue", "left", "right"))
        win = _agreement(belief, self.arm_reliability)
        gain = _information(belief, self.arm_reliability) + cue * _information(belief, self.cue_validity)
        return left * win + right * (1 - win) + cue * jnp.maximum(win, 1 - win), gain

    def preferences(self, trial: Trial) -> Array:
        win, gain = self.maze_prospects(trial) if _in_t_maze(self) else self.bandit_prospects(trial)
        self.note(win_probability=win, information_gain=gain)
        return self.precision * (self.preference * win + self.curiosity * gain)

    def learn(self, trial: Trial) -> None:
        won = trial.wins(trial.reward, self.win_threshold)
        self.wins = (1 - self.belief_decay) * self.wins + won * trial.taken
        self.losses = (1 - self.belief_decay) * self.losses + ~won * trial.taken


class BoundedRational(Bias, ValueLearner, learner="bounded-rational"):
    """Learns values, but pays for every nat by which its choices depart from a prior policy (Ortega & Braun 2013).

        P = P0 * exp(inverse_temperature * Q(state)) / Z,    P0 = softmax(bias)
        free energy F(state) = log(Z) / inverse_temperature = mean Q - information cost / inverse_temperature
        Q(state, choice) += learning_rate * (reward + discount * F(next state) - Q(state, choice))

    In episodes of one step it chooses exactly as `q-learning+bias` does. The rule of choice is theirs; learning the
    values in this way is our formulation.
    """

    bias = Bias.bias.but(meaning="the prior log odds of this option, against the first")

    def deliberate(self, state: Array, available: Array) -> tuple[Array, Array]:
        """The free energy of a state, and the nats by which the policy there departs from the prior."""
        values, log_prior = look_up(self.values, state), log_softmax(jnp.pad(self.bias, (1, 0)), available)
        sharpness = jnp.maximum(self.inverse_temperature, 1e-12)
        best = best_of(values, available)
        tilt = jnp.where(available, sharpness * (values - best), 0.0)
        # Near a sharpness of 0 the log of Z is tiny, and only log1p keeps its digits.
        shortfall = (jnp.exp(log_prior) * jnp.expm1(tilt)).sum()
        direct = safe_log(jnp.exp(log_prior + tilt).sum())
        log_z = jnp.where(shortfall > -0.5, jnp.log1p(jnp.maximum(shortfall, -0.5)), direct)
        return best + log_z / sharpness, (jnp.exp(log_prior + tilt - log_z) * tilt).sum() - log_z

    def notice(self, trial: Trial) -> None:
        super().notice(trial)
        free_energy, cost = self.deliberate(trial.state, trial.available)
        self.note(free_energy=free_energy, information_cost=cost)

    def future(self, trial: Trial) -> Array:
        return self.deliberate(trial.next_state, trial.next_available)[0]

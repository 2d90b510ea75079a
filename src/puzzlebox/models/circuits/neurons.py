"""Policy gradient in neurons. Each network finds the gradient of reward in a different kind of noise."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from puzzlebox.core import Parameter, Trial, baseline, rate, sensitivity
from puzzlebox.models.circuits.synapses import BaselineCircuit, Circuit
from puzzlebox.models.values import look_up

_LEAK = 0.5  # the share of a potential or a current that is left one time bin later


def _require_sizes(model: Circuit, *names: str) -> None:
    for name in names:
        model.require(1 <= getattr(model, name) <= 1000, f"needs its setting `{name}` to lie between 1 and 1000")


def _filtered(trains: Array) -> Array:
    """The synaptic currents that spike trains cause, with time first, after inhibition has taken away their mean."""
    lag = np.arange(len(trains))[:, None] - np.arange(len(trains))
    kernel = jnp.array(np.tril((1 - _LEAK) * _LEAK ** np.abs(lag)))
    return kernel @ (trains - trains.mean(axis=1, keepdims=True))


def _integrate_and_fire(currents: Array) -> Array:
    """The spike trains of leaky neurons with a threshold of 1, which have no noise of their own."""

    def step(potential: Array, current: Array) -> tuple[Array, Array]:
        potential = _LEAK * potential + current
        return jnp.where(potential >= 1, 0.0, potential), (potential >= 1).astype(float)

    return jax.lax.scan(step, jnp.zeros(currents.shape[1]), currents)[1]


class SpikingNetwork(BaselineCircuit):
    """Input cells, `hidden` neurons and an output neuron per option, run for `bins` time bins. Most spikes wins.

    The input is the state's number in binary, with a cell for each digit that is 1 and another for each that is 0.
    """

    example_task = "discrimination"
    hidden = 12
    bins = 8
    _contacts: tuple[int, ...] = ()  # the shape of the synapses between one pair of cells

    plasticity = sensitivity("how far a unit of reward times eligibility moves a synapse", 0.2)
    initial_spread = Parameter("the standard deviation of the hidden neurons' synapses at the start", 0.0, typical=3.0)
    baseline_rate = BaselineCircuit.baseline_rate.but(typical=0.05)

    def check(self) -> None:
        super().check()
        _require_sizes(self, "hidden", "bins")

    def code(self) -> Array:
        """Which input cells fire in each state."""
        digits = (np.arange(self.n_states)[:, None] >> np.arange(max(self.n_states - 1, 1).bit_length())) & 1
        return jnp.array(np.hstack([digits, 1 - digits]), float)

    def start(self) -> None:
        super().start()
        first = self.initial_spread * self.noise.normal(*self._contacts, self.code().shape[1], self.hidden)
        self.weights = [first, jnp.zeros((*self._contacts, self.hidden, self.n_options))]

    def layer(self, weights: Array, trains: Array) -> tuple[Array, Array]:
        """The spike trains that these cause in the next layer, and each synapse's eligibility."""
        raise NotImplementedError

    def preferences(self, trial: Trial) -> Array:
        trains, self.eligibilities = jnp.tile(look_up(self.code(), trial.state), (self.bins, 1)), []
        for weights in self.weights:
            trains, eligibility = self.layer(weights, trains)
            self.eligibilities.append(eligibility)
        self.note(spikes=trains.sum(axis=0))
        return trains.sum(axis=0) + self.noise.uniform(self.n_options)  # which breaks ties

    def learn(self, trial: Trial) -> None:
        step = self.plasticity * (trial.reward - self.baseline)
        self.weights = [old + step * new for old, new in zip(self.weights, self.eligibilities, strict=True)]
        super().learn(trial)


class StochasticRelease(SpikingNetwork, learner="stochastic-release"):
    """Integrate-and-fire neurons whose unreliable synapses release more often if release was followed by reward.

        a spike releases with probability p = logistic(q)
        current = 0.5 + 0.8 * (excitatory - inhibitory releases),    against a threshold of 1
        q += plasticity * (reward - mean reward) * sum over spikes of (released - p)

    Each cell reaches each of the next layer through one excitatory and one inhibitory synapse, of fixed strength.
    There are `hidden` neurons between the cue, coded in binary, and an output neuron per option; the one with most
    spikes in `bins` time bins is chosen. This is our formulation of the hedonistic synapse of Seung (2003).
    """

    bins = 4
    _contacts = (2,)

    plasticity = SpikingNetwork.plasticity.but(typical=0.8)

    def layer(self, weights: Array, trains: Array) -> tuple[Array, Array]:
        probability, spikes = jax.nn.sigmoid(weights), trains[:, None, :, None]
        released = spikes * (self.noise.uniform(self.bins, *weights.shape) < probability)
        currents = 0.5 + 0.8 * (released[:, 0] - released[:, 1]).sum(axis=1)
        return _integrate_and_fire(currents), (released - spikes * probability).sum(axis=0)


class IrregularSpiking(SpikingNetwork, learner="irregular-spiking"):
    """Neurons that fire at random, and strengthen their active inputs if firing more than usual brought reward.

        a neuron spikes in a time bin with probability p = logistic(sum of W * h - 2),    h the filtered, centred input
        W += plasticity * (reward - mean reward) * sum over time of (spiked - p) * h

    There are `hidden` neurons between the cue, coded in binary, and an output neuron per option; the one with most
    spikes in `bins` time bins is chosen. This is our formulation, in discrete time, of Xie and Seung (2004).
    """

    def layer(self, weights: Array, trains: Array) -> tuple[Array, Array]:
        inputs = _filtered(trains)
        probability = jax.nn.sigmoid(inputs @ weights - 2)
        spikes = self.noise.bernoulli(probability).astype(float)
        return spikes, inputs.T @ (spikes - probability)


class ConductancePerturbation(SpikingNetwork, learner="conductance-perturbation"):
    """Integrate-and-fire neurons that are jostled from outside, and move their inputs the way that brought reward.

        current = 0.1 + sum of W * h + xi,    h the filtered, centred input, xi normal noise of size `perturbation`
        W += plasticity * (reward - mean reward) * sum over time of xi * h / perturbation^2

    There are `hidden` neurons between the cue, coded in binary, and an output neuron per option; the one with most
    spikes in `bins` time bins is chosen. This is our formulation of Fiete and Seung (2006), with a current in place of
    their conductance.
    """

    plasticity = SpikingNetwork.plasticity.but(typical=0.02)
    perturbation = Parameter("the size of the jostling current, against a threshold of 1", 1e-3, typical=0.5)
    initial_spread = SpikingNetwork.initial_spread.but(typical=1.0)

    def layer(self, weights: Array, trains: Array) -> tuple[Array, Array]:
        inputs, jostle = _filtered(trains), self.noise.normal(self.bins, weights.shape[1])
        spikes = _integrate_and_fire(0.1 + inputs @ weights + self.perturbation * jostle)
        return spikes, inputs.T @ jostle / self.perturbation


class PopulationFeedback(Circuit, learner="population-feedback"):
    """Neurons vote between two options. Told how the vote went, each can work out whether it was right itself.

        vote c = +1 with probability p = logistic(W . x), else -1;    S = sum of c / sqrt(neurons);    R = +1 or -1
        with feedback:     W += plasticity * A * (R * sign(S) * c - 1) * e,    A = exp(-S^2) if R = +1, else 1
        by reward alone:   W += plasticity * (R - 1) * e,                      e = ((c + 1) / 2 - p) * x

    R is +1 after a reward above `win_threshold`, and x is a random pattern of `inputs` numbers for each cue. By reward
    alone the mean step is the gradient of R. With feedback it is the gradient of a score that rises with the margin
    of the right vote, and levels off once that is safe; rewards that ignore the vote then favour neither option, but
    do change the margin. This is our formulation of Urbanczik and Senn (2009), with logistic units for spiking ones.
    """

    example_task = "discrimination"
    neurons = 33
    inputs = 50

    plasticity = Parameter("how far a wrong vote moves a neuron's log odds", 0.0, typical=2.0)
    feedback = rate("1 for the rule with feedback, 0 for that by reward alone, or a mixture", 1.0)
    win_threshold = baseline("a win is a reward above this, or an avoided loss")

    def check(self) -> None:
        super().check()
        _require_sizes(self, "neurons", "inputs")
        self.require(self.n_options == 2, "needs two options")
        self.require(self.neurons % 2 == 1, "needs an odd number of neurons, so that a vote cannot be tied")

    def start(self) -> None:
        super().start()
        self.patterns = self.noise.normal(self.n_states, self.inputs) / np.sqrt(self.inputs)
        self.weights = jnp.zeros((self.inputs, self.neurons))

    def preferences(self, trial: Trial) -> Array:
        self.firing = jax.nn.sigmoid(look_up(self.weights, look_up(self.patterns, trial.state)))
        self.votes = 2.0 * self.noise.bernoulli(self.firing) - 1
        self.margin = self.votes.sum() / np.sqrt(self.neurons)
        self.note(margin=self.margin)
        return jnp.array([0.0, self.margin])

    def learn(self, trial: Trial) -> None:
        success = jnp.where(trial.wins(trial.reward, self.win_threshold), 1.0, -1.0)
        right = success * (trial.choice[1] - trial.choice[0])
        own = jnp.where(success > 0, jnp.exp(-(self.margin**2)), 1.0) * (right * self.votes - 1)
        signal = self.feedback * own + (1 - self.feedback) * (success - 1)
        change = self.plasticity * signal * ((self.votes + 1) / 2 - self.firing)
        self.weights += look_up(self.patterns, trial.state)[:, None] * change

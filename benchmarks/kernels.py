"""One likelihood and gradient on one core, beside Numba loops with hand-derived gradients, for six kinds of rule."""

import os

import numba
import numpy as np
from common import SIX_PARTS, coded, fastest, row, study
from expert_script import delta_loss
from expert_two_step import hybrid_loss

import puzzlebox as pb
from puzzlebox.inference.likelihood import Likelihood


@numba.njit
def actor_critic_loss(x, choice, reward):
    rate, actor_rate = x
    value = value_slope = odds = odds_by_rate = odds_by_actor = loss = 0.0
    gradient = np.zeros(2)
    for t in range(len(choice)):
        small = np.exp(-abs(odds))
        second = (1.0 if odds > 0 else small) / (1 + small)
        loss += np.log1p(small) + max(odds * (1 - 2 * choice[t]), 0.0)
        surprise, error = choice[t] - second, reward[t] - value
        gradient[0] -= surprise * odds_by_rate
        gradient[1] -= surprise * odds_by_actor
        kept = 1 - 2 * actor_rate * error * second * (1 - second)
        odds_by_rate = kept * odds_by_rate - 2 * actor_rate * surprise * value_slope
        odds_by_actor = kept * odds_by_actor + 2 * error * surprise
        odds += 2 * actor_rate * error * surprise
        value_slope = (1 - rate) * value_slope + error
        value += rate * error
    return loss, gradient


@numba.njit
def transition_rate_loss(x, location, duration, reward, leaves):
    rate, lean, eta = x
    by_bias, by_eta, loss, gradient, log_rate = 1.0, 0.0, 0.0, np.zeros(3), np.log(rate)
    for t in range(len(location)):
        side = location[t] - 0.5
        expected = np.exp(log_rate + side * lean) * duration[t]
        loss += expected - leaves[t] * (log_rate + side * lean)
        excess = expected - leaves[t]
        gradient[0] += excess / rate
        gradient[1] += excess * side * by_bias
        gradient[2] += excess * side * by_eta
        if reward[t]:
            share = 1 / (1 + np.exp(-lean))
            kept, step = 1 - 2 * eta * reward[t] * share * (1 - share), 2 * reward[t] * (1 - location[t] - share)
            by_bias, by_eta, lean = kept * by_bias, kept * by_eta + step, lean + eta * step
    return loss, gradient


@numba.njit
def two_step_loss(x, state, choice, reward):
    rate, beta, decay = x
    value, by_rate, by_decay, gradient, loss = np.zeros((3, 2)), np.zeros((3, 2)), np.zeros((3, 2)), np.zeros(3), 0.0
    for t in range(len(choice)):
        s, a = state[t], choice[t]
        gap = value[s, a] - value[s, 1 - a]
        odds = np.exp(-abs(beta * gap))
        loss += max(-beta * gap, 0.0) + np.log1p(odds)
        other = (odds if gap > 0 else 1.0) / (1 + odds)
        gradient[0] -= other * beta * (by_rate[s, a] - by_rate[s, 1 - a])
        gradient[1] -= other * gap
        gradient[2] -= other * beta * (by_decay[s, a] - by_decay[s, 1 - a])
        if t % 2:
            first = (state[t - 1], choice[t - 1])
            last_error = reward[t] - value[s, a]
            error = value[s, a] - value[first] + decay * last_error
            by_rate[first] += error + rate * ((1 - decay) * by_rate[s, a] - by_rate[first])
            by_decay[first] += rate * (last_error - by_decay[first])
            value[first] += rate * error
            by_rate[s, a] += last_error - rate * by_rate[s, a]
            value[s, a] += rate * last_error
    return loss, gradient


@numba.njit
def six_parts_loss(x, choice, reward):
    rate, beta, negative_rate, forgetting, bias, perseveration, kernel_rate, kernel_weight, lapse = x
    value, gradient = np.zeros((2, 4)), np.zeros(9)  # each value, and its derivatives in the three rates
    loss = last = kernel = kernel_slope = 0.0
    for t in range(len(choice)):
        a, sign, gap = choice[t], 2.0 * choice[t] - 1, value[1, 0] - value[0, 0]
        soft = 1 / (1 + np.exp(-sign * (beta * gap + bias + perseveration * last + kernel_weight * kernel)))
        probability = (1 - lapse) * soft + lapse / 2
        loss -= np.log(probability)
        pull = sign * (1 - lapse) * soft * (1 - soft) / probability
        gradient[0] -= pull * beta * (value[1, 1] - value[0, 1])
        gradient[1] -= pull * gap
        gradient[2] -= pull * beta * (value[1, 2] - value[0, 2])
        gradient[3] -= pull * beta * (value[1, 3] - value[0, 3])
        gradient[4] -= pull
        gradient[5] -= pull * last
        gradient[6] -= pull * kernel_weight * kernel_slope
        gradient[7] -= pull * kernel
        gradient[8] -= (0.5 - soft) / probability
        error, other = reward[t] - value[a, 0], value[1 - a, 0]
        step = negative_rate if error < 0 else rate
        for k in range(4):
            value[a, k] *= 1 - step
            value[1 - a, k] *= 1 - forgetting
        value[a, 0] += step * reward[t]
        value[a, 2 if error < 0 else 1] += error
        value[1 - a, 3] -= other
        kernel_slope = (1 - kernel_rate) * kernel_slope + sign - kernel
        kernel, last = kernel + kernel_rate * (sign - kernel), sign
    return loss, gradient


@numba.njit
def staged_hybrid_loss(x, state, choice, reward):
    """The expert's loop, with the parameters in our order."""
    loss, gradient = hybrid_loss(
        x[np.array([0, 5, 2, 3, 1, 6, 4])], choice[::2], state[1::2] - 1, choice[1::2], reward[1::2]
    )
    return loss, gradient[np.array([0, 4, 2, 3, 6, 1, 5])]


def compare(name, data, loss, values, columns):
    likelihood = Likelihood.of(name, pb.read(data), "subject")
    starts, rows = likelihood.record.subject_starts, len(columns[0])
    pieces = list(zip(*(np.split(np.array(column), starts[1:-1]) for column in columns), strict=True))
    repeated = np.tile(values, (len(pieces), 1))
    ours, found = fastest(lambda: likelihood(repeated, gradient=True), 20)
    theirs, losses = fastest(lambda: [loss(np.array(values), *piece) for piece in pieces], 20)
    np.testing.assert_allclose(-found, [[total, *gradient] for total, gradient in losses], rtol=1e-7, atol=1e-7)
    row(
        name.replace(SIX_PARTS, "q-learning with six parts"),
        f"{ours / rows * 1e9:.1f}",
        f"{theirs / rows * 1e9:.1f}",
        f"{ours / theirs:.2f}x",
    )


def main():
    os.environ["PUZZLEBOX_THREADS"] = "1"
    row("ns per row, one core", "puzzlebox", "Numba", "our cost")
    table = coded(study(256, 1200))
    compare("q-learning", table, delta_loss, [0.3, 4.0], (table["choice"], table["reward"]))
    compare("actor-critic", table, actor_critic_loss, [0.3, 0.2], (table["choice"], table["reward"]))
    values = [0.3, 4.0, 0.2, 0.1, 0.2, 0.3, 0.2, 0.5, 0.05]
    compare(SIX_PARTS, table, six_parts_loss, values, (table["choice"], table["reward"]))
    events = pb.read(pb.simulate("transition-rate", "concurrent-vi", subjects=256))
    stays = events.segments
    columns = (stays["location"], stays["duration"], stays["reward"], stays["destination"] >= 0)
    compare("transition-rate", events, transition_rate_loss, [0.4, 0.1, 0.1], columns)
    trials = pb.read(pb.simulate("hybrid", "two-step", subjects=256, trials=600))
    columns = (trials.state, trials.choice, trials.reward)
    compare("sarsa+eligibility-trace", trials, two_step_loss, [0.3, 4.0, 0.5], columns)
    compare("hybrid(by_stage=True)", trials, staged_hybrid_loss, [0.3, 4.0, 0.5, 0.6, 0.2, 0.4, 3.0], columns)
    del os.environ["PUZZLEBOX_THREADS"]


if __name__ == "__main__":
    main()

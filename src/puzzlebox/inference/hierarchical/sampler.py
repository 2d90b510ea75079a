"""One Markov chain over a group model, as compiled code. Every move is exact; approximations only guide them.

A sweep has three moves:

1. Each unit takes a Hamiltonian step of its own, with its own step size and its own test of acceptance, since units
   are independent given the group. The hardest units then take a longer one.
2. The group is drawn given the units.
3. Where the data say little about single units, those two would hold each other in place. So the group takes a
   Hamiltonian step too, and carries the units along as their Gaussian approximations predict.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from blackjax.mcmc import hmc
from jax import Array, lax

from puzzlebox.arrays import Floats
from puzzlebox.core.parameter import from_link
from puzzlebox.engine.backend import compiled, kept
from puzzlebox.engine.batches import record_steps
from puzzlebox.engine.program import Steps
from puzzlebox.engine.replay import batch_totals
from puzzlebox.inference.hierarchical.gaussian import GaussianApproximation, times
from puzzlebox.inference.hierarchical.population import Regressors

SWEEPS_PER_CALL = 100
_WANTED_ACCEPTANCE = 0.8

Tensor: TypeAlias = Any  # NumPy's array between calls, and JAX's within compiled code


class Blueprint(NamedTuple):
    """What the compiled code depends on, beside the shapes of its arguments."""

    steps: Steps
    smooth: bool
    free: tuple[int, ...]
    bounded: tuple[tuple[bool, bool], ...]  # for each free entry: below, above
    tape: int
    subjects: int
    carries_units: bool  # whether to make the third move


class Plan(NamedTuple):
    """Which units move, and their spans as batches x lanes."""

    moves: Tensor
    owner: Tensor
    starts: Tensor
    lengths: Tensor
    batches: Tensor
    leapfrogs: Tensor


class Problem(NamedTuple):
    """Everything that stays the same during a call."""

    regressors: Regressors
    approximation: GaussianApproximation
    plans: Plan  # stacked: all units, then the hardest
    columns: dict[str, Array]
    fixed: Tensor  # a value for every entry
    origin: Tensor  # own units = origin + extent * the standard link's inverse of (unit * point)
    extent: Tensor
    unit: Tensor
    group_mass: Tensor  # the diagonal, for the third move
    adapting: Tensor  # how fast step sizes adapt; 0 after warm-up


class Group(NamedTuple):
    """The group's part of the state."""

    coefficients: Tensor  # parameters x terms
    log_spreads: Tensor  # parameters x (the units', then the subjects' own)
    deviations: Tensor  # subjects x parameters x varying terms, as standard normals


class State(NamedTuple):
    """A chain between sweeps."""

    points: Tensor  # units x parameters
    log_likelihoods: Tensor  # each unit's log-likelihood, followed by its gradient
    group: Group
    log_steps: Tensor  # for each unit
    log_group_step: Tensor


def unit_means(regressors: Regressors, group: Group) -> Array:
    """Each unit's expected point."""
    own = (jnp.exp(group.log_spreads[:, 1:]) * group.deviations)[regressors.subject]
    return (regressors.predictors * group.coefficients).sum(axis=2) + (regressors.varying * own).sum(axis=2)


def _log_likelihoods(blueprint: Blueprint, problem: Problem, plan: Plan, points: Array) -> Array:
    def own_units(points: Array) -> Array:
        ranges = [
            (0.0 if low else -jnp.inf, (1.0 if low else 0.0) if high else jnp.inf) for low, high in blueprint.bounded
        ]
        linked = jnp.clip(
            points * problem.unit, -1e300, jnp.array([300.0 if low else 1e300 for low, _ in blueprint.bounded])
        )
        standard = jnp.stack([from_link(linked[:, index], *ends, jnp) for index, ends in enumerate(ranges)], axis=1)
        return problem.origin + problem.extent * standard

    free_values, slopes = jax.jvp(own_units, (points,), (jnp.ones_like(points),))
    values = jnp.tile(problem.fixed, (len(points), 1)).at[:, jnp.array(blueprint.free)].set(free_values)
    smooth = blueprint.smooth
    kernel = batch_totals(blueprint.steps, blueprint.free if smooth else (), blueprint.tape)
    spans = kernel(values[plan.owner].swapaxes(1, 2), plan.starts, plan.lengths, plan.batches, problem.columns)
    spans = jnp.where(plan.lengths[:, None] > 0, spans, 0.0).swapaxes(1, 2)
    totals = jnp.zeros((len(points), spans.shape[2])).at[plan.owner].add(spans)
    # Leapfrog steps keep their volume and reverse under any force, so a likelihood that jumps can borrow a gradient.
    approximation = problem.approximation
    gradient = totals[:, 1:] * slopes if smooth else approximation.linear - times(approximation.precision, points)
    return jnp.column_stack([totals[:, 0], gradient])


def _with_known_gradient(point: Array, log_likelihood: Array) -> Array:
    """`log_likelihood[..., 0]`, as a function of `point` whose gradient is the rest of `log_likelihood`."""
    return log_likelihood[..., 0] + (log_likelihood[..., 1:] * (point - lax.stop_gradient(point))).sum(axis=-1)


def _roots(problem: Problem, log_spreads: Array) -> Array:
    """Matrices that turn standard normals into draws from each approximation's posterior, given the group."""
    precision = problem.approximation.precision + jnp.diag(jnp.exp(-2 * log_spreads[:, 0]))
    identity = jnp.broadcast_to(jnp.eye(precision.shape[-1]), precision.shape)
    return lax.linalg.triangular_solve(jnp.linalg.cholesky(precision), identity, lower=True).swapaxes(1, 2)


def _jittered(key: Array, log_step: Array) -> Array:
    """A mix of step sizes, so that no corner of a curved posterior is too tight for all of them."""
    return jnp.exp(log_step - 0.5 * jax.random.exponential(key, log_step.shape))


def _move_units(blueprint: Blueprint, problem: Problem, plan: Plan, state: State, key: Array) -> State:
    means, spreads = unit_means(problem.regressors, state.group), jnp.exp(state.group.log_spreads[:, 0])
    roots = _roots(problem, state.group.log_spreads)

    @jax.custom_batching.custom_vmap
    def log_likelihood(point: Array, problem: Problem, plan: Plan) -> Array:
        return jnp.zeros(1 + len(point))  # only its shape is used: the rule below replays all units at once

    log_likelihood.def_vmap(
        lambda count, batched, points, problem, plan: (_log_likelihoods(blueprint, problem, plan, points), True)
    )

    def move(
        key: Array, start: Array, known: Array, mean: Array, root: Array, step: Array
    ) -> tuple[Array, Array, Array, hmc.HMCInfo]:
        def log_prior(point: Array) -> Array:
            return -(((point - mean) / spreads) ** 2).sum() / 2

        def log_density(shift: Array, known: Array | None = None) -> Array:
            point = start + times(root, shift)
            found = log_likelihood(lax.stop_gradient(point), problem, plan) if known is None else known
            return _with_known_gradient(point, found) + log_prior(point)

        before = hmc.init(jnp.zeros_like(start), lambda shift: log_density(shift, known))
        after, info = hmc.build_kernel()(key, before, log_density, step, jnp.ones_like(start), plan.leapfrogs)
        point = start + times(root, after.position)
        return point, after.logdensity - log_prior(point), times(root, after.logdensity_grad), info

    jitter, keys = jax.random.split(key)
    steps, keys = _jittered(jitter, state.log_steps), jax.random.split(keys, len(means))
    points, found, rooted, info = jax.vmap(move)(keys, state.points, state.log_likelihoods, means, roots, steps)
    # Take the likelihood's gradient out of what BlackJAX has found, to spare a replay at the start of the next move.
    gradient = times(problem.approximation.precision, rooted) + (rooted + points - means) / spreads**2
    moved = (plan.moves & info.is_accepted)[:, None]
    return state._replace(
        points=jnp.where(moved, points, state.points),
        log_likelihoods=jnp.where(moved, jnp.column_stack([found, gradient]), state.log_likelihoods),
        log_steps=jnp.where(plan.moves, _adapted(problem, state.log_steps, info.acceptance_rate), state.log_steps),
    )


def _adapted(problem: Problem, log_step: Array, acceptance: Array) -> Array:
    return jnp.minimum(log_step + problem.adapting * (jnp.nan_to_num(acceptance) - _WANTED_ACCEPTANCE), 0.0)


def _draw_normal(key: Array, precision: Array, linear: Array) -> Array:
    root = jnp.linalg.cholesky(precision)
    noise = times(root, jax.random.normal(key, linear.shape))
    return jax.scipy.linalg.cho_solve((root, True), (linear + noise)[..., None])[..., 0]


def _draw_group(blueprint: Blueprint, regressors: Regressors, state: State, key: Array) -> Group:
    """Coefficients and deviations together, given the spreads, and then the spreads given those."""
    keys, spreads = jax.random.split(key, 4), jnp.exp(state.group.log_spreads)
    shared, own, scaled = regressors.predictors, regressors.varying * spreads[:, 1:], state.points / spreads[:, 0] ** 2

    def products(left: Floats | Array, right: Floats | Array) -> Array:
        return jnp.multiply(left[..., :, None], right[..., None, :]) / spreads[:, :1, None] ** 2

    def by_subject(array: Array) -> Array:
        return jax.ops.segment_sum(array, regressors.subject, blueprint.subjects, indices_are_sorted=True)

    precision = products(shared, shared).sum(axis=0) + jax.vmap(jnp.diag)(regressors.coefficient_spreads**-2)
    linear = (shared * scaled[..., None]).sum(axis=0) + regressors.coefficient_means / regressors.coefficient_spreads**2
    deviations = state.group.deviations
    if own.shape[2]:
        own_precision = by_subject(products(own, own)) + jnp.eye(own.shape[2])
        coupling, own_linear = by_subject(products(own, shared)), by_subject(own * scaled[..., None])
        response = jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(own_precision), True), coupling).swapaxes(2, 3)
        precision, linear = (
            precision - (response @ coupling).sum(axis=0),
            linear - times(response, own_linear).sum(axis=0),
        )
    coefficients = _draw_normal(keys[0], precision, linear)
    if own.shape[2]:
        deviations = _draw_normal(keys[1], own_precision, own_linear - times(coupling, coefficients))

    residuals = state.points - unit_means(regressors, Group(coefficients, state.group.log_spreads, deviations))
    squares = jnp.column_stack([(residuals**2).sum(axis=0), ((deviations * spreads[:, 1:]) ** 2).sum(axis=0)])
    # Propose from the posterior under a prior that is flat in the logarithm, and let the real prior accept.
    noise = jax.random.normal(keys[2], (len(residuals), *squares.shape)) ** 2
    counts = jnp.array([len(residuals)] + [blueprint.subjects] * own.shape[2])
    proposed = jnp.sqrt(squares / (noise * (jnp.arange(len(residuals))[:, None, None] < counts)).sum(axis=0))
    gain = _log_prior_of_spreads(regressors, jnp.log(proposed)) - _log_prior_of_spreads(regressors, jnp.log(spreads))
    new = jnp.where(-jax.random.exponential(keys[3], gain.shape) < gain, proposed, spreads)
    return Group(coefficients, jnp.log(new), deviations * (spreads / new)[:, 1:])


def _log_prior_of_spreads(regressors: Regressors, log_spreads: Array) -> Array:
    return log_spreads - (jnp.exp(log_spreads) / regressors.spread_scales[:, None]) ** 2 / 2


def _carry_units(blueprint: Blueprint, problem: Problem, plan: Plan, state: State, key: Array) -> tuple[State, Array]:
    regressors = problem.regressors

    def expected(group: Group) -> tuple[Array, Floats | Array, Array]:
        means, roots = unit_means(regressors, group), _roots(problem, group.log_spreads)
        linear = problem.approximation.linear + means * jnp.exp(-2 * group.log_spreads[:, 0])
        return means, times(roots, times(roots.swapaxes(1, 2), linear)), roots

    _, centres, roots = expected(state.group)
    precision = problem.approximation.precision + jnp.diag(jnp.exp(-2 * state.group.log_spreads[:, 0]))
    standard = times(roots.swapaxes(1, 2), times(precision, state.points - centres))

    def log_density(group: Group, known: Array | None = None) -> Array:
        means, centres, roots = expected(group)
        points, log_spread = centres + times(roots, standard), group.log_spreads[:, 0]
        found = _log_likelihoods(blueprint, problem, plan, lax.stop_gradient(points)) if known is None else known
        return (
            _with_known_gradient(points, found).sum()
            - (((points - means) * jnp.exp(-log_spread)) ** 2 / 2 + log_spread).sum()
            + jnp.log(jnp.diagonal(roots, axis1=1, axis2=2)).sum()
            - (((group.coefficients - regressors.coefficient_means) / regressors.coefficient_spreads) ** 2).sum() / 2
            - (group.deviations**2).sum() / 2
            + _log_prior_of_spreads(regressors, group.log_spreads).sum()
        )

    jitter, key = jax.random.split(key)
    before = hmc.init(state.group, lambda group: log_density(group, state.log_likelihoods))
    step = _jittered(jitter, state.log_group_step)
    after, info = hmc.build_kernel()(key, before, log_density, step, 1 / problem.group_mass, plan.leapfrogs)
    _, centres, roots = expected(after.position)
    points = jnp.where(info.is_accepted, centres + times(roots, standard), state.points)
    log_step = _adapted(problem, state.log_group_step, info.acceptance_rate)
    state = State(points, state.log_likelihoods, after.position, state.log_steps, log_step)
    return state, jnp.concatenate([leaf.ravel() for leaf in before.logdensity_grad])


@kept
def sweeper(blueprint: Blueprint) -> Callable[..., tuple[State, dict[str, Array]]]:
    """A compiled function `(problem, state, seed, count)` that makes `count` sweeps and records each."""

    def sweeps(problem: Problem, state: State, seed: Array, count: Array) -> tuple[State, dict[str, Array]]:
        def plan(index: Array | int) -> Plan:
            return jax.tree.map(lambda stacked: stacked[index], problem.plans)

        def refreshed(state: State) -> State:
            return state._replace(log_likelihoods=_log_likelihoods(blueprint, problem, plan(0), state.points))

        def sweep(state: State, time: Array) -> tuple[State, dict[str, Array]]:
            keys = jax.random.split(jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), time), 4)
            state = lax.cond((time == 0) | blueprint.carries_units, refreshed, lambda state: state, state)
            state = lax.fori_loop(
                0,
                1 + (problem.plans.batches[1] > 0),
                lambda index, state: _move_units(blueprint, problem, plan(index), state, keys[index]),
                state,
            )
            row = {"points": state.points, "gradients": state.log_likelihoods[:, 1:]}
            state = state._replace(group=_draw_group(blueprint, problem.regressors, state, keys[2]))
            row |= {"coefficients": state.group.coefficients, "spreads": jnp.exp(state.group.log_spreads)}
            row |= {"deviations": state.group.deviations}
            if blueprint.carries_units:
                state, row["group_gradient"] = _carry_units(blueprint, problem, plan(0), state, keys[3])
            return state, row

        return record_steps(sweep, state, count, SWEEPS_PER_CALL)

    return compiled(sweeps)

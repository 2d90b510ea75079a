"""What the sampler computes for one unit of one chain. It is compiled once for each number of parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from puzzlebox.arrays import Tensor
from puzzlebox.core.parameter import from_link_with_slope

_WANTED_ACCEPTANCE = 0.8


class Setting(NamedTuple):
    """What stays the same during a move."""

    linear: Tensor  # of the Gaussian approximation of its likelihood
    precision: Tensor
    mean: Tensor  # of its prior
    prior_precision: Tensor
    ranges: Tensor  # the low and the high bounds of its parameters, and the size of a unit of each


class Place(NamedTuple):
    """A point, and what is known of the likelihood there."""

    point: Tensor
    log_likelihood: Tensor
    gradient: Tensor


class Probe(NamedTuple):
    """A point whose likelihood is wanted."""

    point: Tensor
    values: Tensor  # in the parameters' own units
    slopes: Tensor  # of those


def _probe(point: Array, setting: Setting) -> Probe:
    low, high, unit = setting.ranges
    linked = point * unit
    values, slopes = from_link_with_slope(jnp.where(low > -jnp.inf, jnp.minimum(linked, 300.0), linked), low, high, jnp)
    return Probe(point, values, slopes * unit)


def _place(probe: Probe, found: Array, setting: Setting) -> Place:
    # Leapfrog steps keep their volume and reverse under any force, so a likelihood that jumps can borrow a gradient.
    gradient = found[1:] * probe.slopes if len(found) > 1 else setting.linear - setting.precision @ probe.point
    return Place(probe.point, found[0], gradient)


def _posterior_root(setting: Setting) -> Array:
    """The Cholesky factor of the approximate posterior's precision."""
    return lax.linalg.cholesky(setting.precision + setting.prior_precision, symmetrize_input=False)


def _solved(root: Array, vector: Array, transposed: bool = False) -> Array:
    return lax.linalg.triangular_solve(root, vector[:, None], left_side=True, lower=True, transpose_a=transposed)[:, 0]


def _log_prior(point: Array, setting: Setting) -> Array:
    """Without its constant."""
    return -(point - setting.mean) @ setting.prior_precision @ (point - setting.mean) / 2


def adapted(log_step: Tensor, acceptance: Tensor, pace: Tensor) -> Tensor:
    """A step size that comes closer to the wanted rate of acceptance. It works on NumPy's arrays too."""
    return (log_step + pace * (acceptance - _WANTED_ACCEPTANCE)).clip(max=0.0)


class Trajectory(NamedTuple):
    """A unit's Hamiltonian move, in coordinates in which its approximate posterior is a standard normal."""

    place: Place  # which changes only when the move is accepted
    log_step: Tensor
    leaps_left: Tensor
    probe: Probe
    momentum: Tensor
    root: Tensor
    first_energy: Tensor


class Chances(NamedTuple):
    """The random numbers of a move."""

    step: Tensor
    log_uniform: Tensor


def _force(place: Place, root: Array, setting: Setting) -> Array:
    return _solved(root, place.gradient - setting.prior_precision @ (place.point - setting.mean))


def _energy(place: Place, momentum: Array, setting: Setting) -> Array:
    return momentum @ momentum / 2 - place.log_likelihood - _log_prior(place.point, setting)


def launch(move: Trajectory, given: tuple[Setting, Chances]) -> Trajectory:
    """With a fresh momentum: half a kick, and the first drift."""
    setting, chances = given
    root = _posterior_root(setting)
    momentum = move.momentum + chances.step / 2 * _force(move.place, root, setting)
    probe = _probe(move.place.point + chances.step * _solved(root, momentum, True), setting)
    energy = _energy(move.place, move.momentum, setting)
    return move._replace(probe=probe, momentum=momentum, root=root, first_energy=energy)


def leap(move: Trajectory, given: tuple[Setting, Chances, Array, Array]) -> Trajectory:
    """With the likelihood found at the probe: a kick and the next drift or, at the end, the test of acceptance."""
    setting, chances, found, pace = given
    reached, ends = _place(move.probe, found, setting), move.leaps_left == 1
    kick = chances.step * _force(reached, move.root, setting)
    gain = move.first_energy - _energy(reached, move.momentum + kick / 2, setting)
    accepted, acceptance = ends & (chances.log_uniform < gain), jnp.where(gain > -jnp.inf, jnp.exp(gain.clip(max=0)), 0)
    return move._replace(
        place=jax.tree.map(lambda new, old: jnp.where(accepted, new, old), reached, move.place),
        log_step=jnp.where(ends, adapted(move.log_step, acceptance, pace), move.log_step),
        leaps_left=move.leaps_left - 1,
        probe=_probe(reached.point + chances.step * _solved(move.root, move.momentum + kick, True), setting),
        momentum=move.momentum + kick,
    )


class Carried(NamedTuple):
    """A unit that keeps its place within its approximate posterior while the group moves."""

    place: Place
    probe: Probe
    standard: Tensor  # that place
    log_density: Tensor  # its share of the group's, with the Jacobian
    by_mean: Tensor  # the gradient of that
    by_precision: Tensor


def _whitened_centre(root: Array, setting: Setting) -> Array:
    return _solved(root, setting.linear + setting.prior_precision @ setting.mean)


def _carried_point(standard: Array, setting: Setting) -> tuple[Array, Array]:
    root = _posterior_root(setting)
    return _solved(root, _whitened_centre(root, setting) + standard, True), -jnp.log(
        (root * jnp.eye(len(root))).sum(axis=1)
    ).sum()


def pick_up(unit: Carried, setting: Setting) -> Carried:
    """Note its place, and make that its probe."""
    root, point = _posterior_root(setting), unit.place.point
    return unit._replace(standard=point @ root - _whitened_centre(root, setting), probe=_probe(point, setting))


def carry(unit: Carried, setting: Setting) -> Carried:
    """To where another group puts it."""
    return unit._replace(probe=_probe(_carried_point(unit.standard, setting)[0], setting))


def weigh(unit: Carried, given: tuple[Setting, Array, Array]) -> Carried:
    """With the likelihood found at the probe, unless it has not moved: its pull on the group."""
    setting, found, has_moved = given
    place = jax.tree.map(
        lambda new, old: jnp.where(has_moved, new, old), _place(unit.probe, found, setting), unit.place
    )

    def log_density(mean: Array, prior_precision: Array) -> Array:
        group = setting._replace(mean=mean, prior_precision=prior_precision)
        point, log_jacobian = _carried_point(unit.standard, group)
        change = place.gradient @ (point - lax.stop_gradient(point))
        return place.log_likelihood + change + _log_prior(point, group) + log_jacobian

    value, (by_mean, by_precision) = jax.value_and_grad(log_density, (0, 1))(setting.mean, setting.prior_precision)
    return unit._replace(place=place, log_density=value, by_mean=by_mean, by_precision=by_precision)

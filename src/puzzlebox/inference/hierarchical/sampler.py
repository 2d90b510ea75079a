"""Markov chains over a group model. Every move is exact; approximations only guide them.

A sweep has up to three moves:

1. Each unit takes a Hamiltonian step of its own, with its own step size, length and test of acceptance, since units
   are independent given the group. The few that still move slowly, as between two modes, first try a jump.
2. The group is drawn given the units.
3. Where the data say little about single units, those two would hold each other in place. So the group takes a
   Hamiltonian step too, and carries the units along as their Gaussian approximations predict.
"""

from typing import NamedTuple

import jax
import numpy as np

from puzzlebox.arrays import Floats, Integers
from puzzlebox.engine.in_place import updater
from puzzlebox.inference.hierarchical import unit_moves
from puzzlebox.inference.hierarchical.gaussian import GaussianApproximation
from puzzlebox.inference.hierarchical.group_moves import Group, GroupModel, hamiltonian_move, jittered
from puzzlebox.inference.hierarchical.importance import Proposal
from puzzlebox.inference.hierarchical.unit_moves import Carried, Chances, Place, Probe, Setting, Trajectory
from puzzlebox.inference.optimize.objective import Posterior

_JUMPS = 31


class State(NamedTuple):
    """Chains between sweeps, which are the first axis of every array."""

    points: Floats  # units x parameters
    group: Group
    log_steps: Floats  # for each unit
    log_group_steps: Floats  # of the covariances in the second move, and of the third


class Tuning(NamedTuple):
    """What warm-up learns, for all chains."""

    approximation: GaussianApproximation
    leaps: Integers  # for each unit
    jumps: Proposal  # for the units that try them, an even mixture along the first axis
    group_leaps: int  # 0 leaves out the third move
    group_mass: Floats  # the diagonal, for that
    pace: float  # at which step sizes adapt; 0 after warm-up


class Sweeps:
    """Some chains that advance together. Its arrays have an item for each unit of each chain."""

    def __init__(
        self, posterior: Posterior, model: GroupModel, tuning: Tuning, state: State, generator: np.random.Generator
    ) -> None:
        self.posterior, self.model, self.tuning, self.generator = posterior, model, tuning, generator
        self.group, self.log_group_steps, self.shape = state.group, state.log_group_steps.copy(), state.points.shape
        (chains, units, size), self.smooth = self.shape, posterior.likelihood.model.smooth
        self.items = np.arange(chains * units)

        def blank(*shape: int) -> Floats:
            return np.zeros((chains * units, *shape))

        ranges = [*posterior.likelihood.space.ranges, posterior.unit]
        linear, precision = (np.concatenate([part] * chains) for part in tuning.approximation[1:])
        self.setting = setting = Setting(linear, precision, blank(size), blank(size, size), blank(3, size) + ranges)
        place, probe = (
            Place(state.points.reshape(-1, size).copy(), blank(), blank(size)),
            Probe(*np.zeros((3, chains * units, size))),
        )
        self.move = Trajectory(
            place, state.log_steps.ravel().copy(), blank(), probe, blank(size), blank(size, size), blank()
        )
        self.carried = Carried(
            jax.tree.map(np.copy, place), probe, blank(size), blank(), blank(size), blank(size, size)
        )
        self.chances, self.found, self.has_moved = Chances(blank(), blank()), blank(1 + size * self.smooth), blank() > 0
        self.launch = updater(unit_moves.launch, self.move, (setting, self.chances))
        self.leap = updater(unit_moves.leap, self.move, (setting, self.chances, self.found, blank() + tuning.pace))
        if tuning.group_leaps:
            self.pick_up = updater(unit_moves.pick_up, self.carried, setting)
            self.carry = updater(unit_moves.carry, self.carried, setting)
            self.weigh = updater(unit_moves.weigh, self.carried, (setting, self.found, self.has_moved))
        self._set_group(self.group)
        self._look_around(self.items)

    @property
    def state(self) -> State:
        """Where the chains are now."""
        points, log_steps = self.move.place.point.reshape(self.shape), self.move.log_step.reshape(self.shape[:2])
        return State(points.copy(), self.group, log_steps.copy(), self.log_group_steps)

    def sweep(self) -> dict[str, Floats]:
        """Make the three moves, and return a draw."""
        place, generator = self.move.place, self.generator
        if len(self.tuning.jumps.units):
            self._jump()
        self.chances.step[:], self.chances.log_uniform[:] = (
            jittered(self.move.log_step, generator),
            -generator.exponential(size=len(self.items)),
        )
        generator.standard_normal(out=self.move.momentum)
        self.move.leaps_left[:] = np.tile(self.tuning.leaps, self.shape[0])
        self._trajectories(self.items)

        points, gradients = place.point.reshape(self.shape).copy(), place.gradient.reshape(self.shape).copy()
        group = self.model.with_effects_drawn(self.group, self.priors, points, generator)
        group, acceptance = self.model.with_covariances_moved(group, points, self.log_group_steps[:, 0], generator)
        self._set_group(group)
        self._adapt(0, acceptance)
        draw = {"points": points, "gradients": gradients, **group._asdict()}
        return draw | {"group_gradient": self._carry_units()} if self.tuning.group_leaps else draw

    def _adapt(self, move: int, acceptance: Floats) -> None:
        self.log_group_steps[:, move] = unit_moves.adapted(self.log_group_steps[:, move], acceptance, self.tuning.pace)

    def _set_group(self, group: Group) -> None:
        self.group, self.priors = group, self.model.priors(group)
        self.setting.mean.reshape(self.shape)[:] = self.priors.means
        self.setting.prior_precision.reshape(self.priors.precision.shape)[:] = self.priors.precision

    def _evaluate(self, items: Integers) -> None:
        self.found[items] = self.posterior.likelihood(self.move.probe.values[items], items % self.shape[1], self.smooth)

    def _look_around(self, items: Integers) -> None:
        """Find the likelihood where these stand, by a step of length 0 that is sure to be accepted."""
        move, log_steps = self.move, self.move.log_step.copy()
        self.chances.step[:], self.chances.log_uniform[:], move.leaps_left[:] = 0, -np.inf, 1
        move.place.log_likelihood[items], move.momentum[:] = -1e300, 0
        self._trajectories(items)
        move.log_step[:] = log_steps

    def _jump(self) -> None:
        """Choose among the present point and many proposed ones, by their importance weights."""
        jumps, generator = self.tuning.jumps, self.generator
        items = self.items.reshape(self.shape[:2])[:, jumps.units]
        components = generator.integers(len(jumps.centres), size=(_JUMPS, *items.shape)), np.arange(items.shape[1])
        proposed = jumps._replace(centres=jumps.centres[components], roots=jumps.roots[components]).draw(generator, 1)[
            0
        ]
        points = np.concatenate([self.move.place.point[items][None], proposed])
        log_weights = jumps.log_target(
            self.posterior, points, self.setting.mean[items], self.setting.prior_precision[items]
        )
        log_weights -= np.logaddexp.reduce(jumps.log_density(points[:, :, None]), axis=2)
        chosen = (log_weights + generator.gumbel(size=log_weights.shape)).argmax(axis=0)
        self.move.place.point[items] = np.take_along_axis(points, chosen[None, ..., None], axis=0)[0]
        self._look_around(items[chosen > 0])

    def _trajectories(self, going: Integers) -> None:
        self.launch(going)
        while len(going):
            self._evaluate(going)
            self.leap(going)
            going = going[self.move.leaps_left[going] > 0]

    def _weighed(self, has_moved: bool) -> tuple[Floats, Floats]:
        self.has_moved[:], carried = has_moved, self.carried
        self.weigh(self.items)
        shares = (carried.log_density, carried.by_mean, carried.by_precision)
        return self.model.log_density(
            self.group, self.priors, *(each.reshape(*self.shape[:2], *each.shape[1:]) for each in shares)
        )

    def _carried_to(self, flat: Floats) -> tuple[Floats, Floats]:
        self._set_group(self.group.shaped(flat))
        self.carry(self.items)
        self._evaluate(self.items)
        return self._weighed(True)

    def _carry_units(self) -> Floats:
        """The third move. Returns the gradient with which it began."""
        for own, copy in zip(self.move.place, self.carried.place, strict=True):
            copy[:] = own
        self.pick_up(self.items)
        there, steps = self._weighed(False), jittered(self.log_group_steps[:, 1], self.generator)
        flat, accepted, acceptance = hamiltonian_move(
            self._carried_to,
            self.group.flat,
            there,
            self.tuning.group_mass,
            steps,
            self.tuning.group_leaps,
            self.generator,
        )
        self._set_group(self.group.shaped(flat))
        moved = np.repeat(accepted, self.shape[1])
        for own, new in zip(self.move.place, self.carried.place, strict=True):
            own[moved] = new[moved]
        self._adapt(1, acceptance)
        return there[1]

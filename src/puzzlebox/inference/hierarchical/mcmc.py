"""Run chains over a group model: tune them, then sample until the diagnostics are met or the budget is spent."""

from dataclasses import dataclass
from math import isfinite

import jax
import numpy as np

from puzzlebox.arrays import Flags, Floats
from puzzlebox.engine.backend import lane_count
from puzzlebox.engine.batches import columns_of, into_batches
from puzzlebox.engine.replay import tape_for
from puzzlebox.inference.hierarchical.empirical_bayes import EmpiricalBayes
from puzzlebox.inference.hierarchical.gaussian import GaussianApproximation, times
from puzzlebox.inference.hierarchical.population import Regressors
from puzzlebox.inference.hierarchical.sampler import SWEEPS_PER_CALL, Blueprint, Group, Plan, Problem, State, sweeper
from puzzlebox.inference.units import Units
from puzzlebox.parallel.threads import across_cores
from puzzlebox.progress import advance

WORST_R_HAT, LEAST_ESS = 1.01, 400
_WARM_UP = ((25, 0.5), (50, 0.3), (75, 0.2), (50, 0.08))  # sweeps, and how fast step sizes adapt during them
_FIRST_DRAWS, _THINNED = 400, 1000
_DRAWN = ("points", "coefficients", "spreads", "deviations")
_WORK_PER_CALL = 1e8  # rows x parameters squared x sweeps, after which Ctrl-C gets its turn
_MOST_NUMBERS = 100_000_000  # in all the draws together
_LEAPFROGS, _MOST_LEAPFROGS = 3, 32


@dataclass(frozen=True)
class Chains:
    """Regressors of chains x draws x ..., with each scalar's diagnostics in arrays of the remaining shape."""

    draws: dict[str, Floats]
    r_hat: dict[str, Floats]
    ess: dict[str, Floats]
    regressors: Regressors
    approximation: GaussianApproximation  # of each unit's likelihood, over its posterior

    def units_with_priors(self) -> tuple[Floats, Floats, Floats]:
        """For some evenly spaced draws: each unit's point, what its group expects of it, and the spread around that."""
        chains, length = self.draws["points"].shape[:2]
        kept = np.unravel_index(
            np.linspace(0, chains * length - 1, min(_THINNED, chains * length)).astype(int), (chains, length)
        )
        points, coefficients, spreads, deviations = (self.draws[name][kept] for name in _DRAWN)
        own = (self.regressors.varying * (spreads[:, None, :, 1:] * deviations)[:, self.regressors.subject]).sum(axis=3)
        return points, np.einsum("upt,dpt->dup", self.regressors.predictors, coefficients) + own, spreads[:, None, :, 0]


def diagnose(draws: Floats) -> tuple[Floats, Floats]:
    """Rank-normalised split R-hat and bulk effective sample size, of chains x draws x ..."""
    from arviz_stats.base import array_stats

    by_scalar = np.moveaxis(draws, (0, 1), (-2, -1))
    return np.asarray(array_stats.rhat(by_scalar)), np.asarray(array_stats.ess(by_scalar))


def sample(start: EmpiricalBayes, chains: int, max_draws: int, seed: int) -> Chains:
    """Draws from the exact posterior. The empirical Bayes fit only says where to begin and how far to step."""
    runner = _Runner(start, chains, seed)
    activity = f"Sampling {start.posterior.likelihood.model.name}"
    for stage, (sweeps, adapting) in enumerate(_WARM_UP):
        advance(activity, stage, 4 * len(_WARM_UP))
        runner.problem = runner.problem._replace(adapting=np.float64(adapting))
        rows = runner.run(sweeps)
        runner.tune(rows, last=stage == len(_WARM_UP) - 1)
    runner.problem = runner.problem._replace(adapting=np.float64(0))

    budget = min(max_draws, max(_FIRST_DRAWS, _MOST_NUMBERS // (chains * start.points.size)))
    draws: dict[str, Floats] = {}
    have, wanted = 0, min(_FIRST_DRAWS, budget)
    while True:
        advance(activity, len(_WARM_UP) + 3 * len(_WARM_UP) * have // wanted, 4 * len(_WARM_UP))
        rows = runner.run(wanted - have, _DRAWN)
        draws, have = {n: np.concatenate([draws[n], new], axis=1) if draws else new for n, new in rows.items()}, wanted
        checked = {name: diagnose(draws[name]) for name in ("points", "coefficients", "spreads")}
        r_hat, ess = ({name: pair[side] for name, pair in checked.items()} for side in (0, 1))
        worst_r_hat = max(np.nan_to_num(values, nan=9).max() for values in r_hat.values())
        least_ess = min(np.nan_to_num(values, nan=1).min() for values in ess.values())
        shortfall = max((worst_r_hat - 1) / (WORST_R_HAT - 1), LEAST_ESS / least_ess)
        if shortfall < 1 or have >= budget:
            advance(activity, 1, 1)
            return Chains(draws, r_hat, ess, runner.problem.regressors, runner.problem.approximation)
        wanted = min(budget, int(have * np.clip(1.2 * shortfall, 1.4, 2.5)))


class _Runner:
    def __init__(self, start: EmpiricalBayes, chains: int, seed: int) -> None:
        posterior, solution, self.generator = start.posterior, start.solution, np.random.default_rng(seed)
        likelihood, entries, regressors = posterior.likelihood, posterior.entries, start.solution.regressors
        self.units, self.smooth, free = likelihood.units, likelihood.model.smooth, likelihood.space.free_positions
        left_to_prior = (np.einsum("uii->ui", solution.given_means) / solution.spreads[:, 0] ** 2).mean(axis=0)
        self.blueprint = Blueprint(
            likelihood.program.steps,
            self.smooth,
            free,
            tuple((isfinite(entry.low), isfinite(entry.high)) for entry in entries),
            tape_for(free, (self.units.stops - self.units.starts).max()) if self.smooth else 0,
            len(solution.deviations),
            bool(left_to_prior.max() > 0.3 or regressors.varying.size),
        )
        self.states = [self._scattered(start) for _ in range(chains)]
        everyone = np.ones(len(self.units), bool)
        self.problem = Problem(
            regressors,
            start.approximation,
            self._plans(everyone, ~everyone, _LEAPFROGS),
            columns_of(likelihood.record),
            np.array([entry.value for entry in likelihood.space.entries]),
            np.array([e.low if isfinite(e.low) else e.high if isfinite(e.high) else 0.0 for e in entries]),
            np.array([e.high - e.low if isfinite(e.high - e.low) else 1.0 for e in entries]),
            posterior.unit,
            np.full(sum(leaf.size for leaf in self.states[0].group), 4.0 * len(self.units)),
            np.float64(0),
        )

    def _scattered(self, start: EmpiricalBayes) -> State:
        """A start that is more spread out than the posterior, so that chains which agree have something to show."""
        solution, normal = start.solution, self.generator.normal
        points = start.points + 1.5 * times(np.linalg.cholesky(solution.given_means), normal(size=start.points.shape))
        log_spreads = np.log(solution.spreads) + 0.3 * normal(size=solution.spreads.shape)
        group = Group(solution.draw_coefficients(self.generator, 1)[0], log_spreads, solution.deviations)
        log_likelihoods = np.zeros((len(points), 1 + points.shape[1]))
        return State(points, log_likelihoods, group, np.full(len(points), -0.7), np.float64(-1.0))

    def _plans(self, everyone: Flags, hardest: Flags, leapfrogs: int) -> Plan:
        plans = (_plan(self.units, everyone, _LEAPFROGS), _plan(self.units, hardest, leapfrogs))
        return jax.tree.map(lambda *parts: np.stack(parts), *plans)

    def run(self, sweeps: int, names: tuple[str, ...] = ()) -> dict[str, Floats]:
        """More sweeps of every chain, as chains x sweeps x ..."""
        work = self.units.lengths.sum() * len(self.blueprint.free) ** 2
        each = int(np.clip(_WORK_PER_CALL // work, 1, SWEEPS_PER_CALL))
        advance_chain, calls = sweeper(self.blueprint), range(0, sweeps, each)
        seeds = self.generator.integers(1 << 32, size=(len(self.states), len(calls), 2), dtype=np.uint32)

        def run_chain(chain: int) -> dict[str, Floats]:
            pieces = []
            for done, seed in zip(calls, seeds[chain], strict=True):
                count = min(each, sweeps - done)
                state, rows = advance_chain(self.problem, self.states[chain], seed, np.int64(count))
                self.states[chain] = jax.tree.map(np.asarray, state)
                pieces.append({name: np.asarray(rows[name])[:count] for name in names or rows})
            return jax.tree.map(lambda *parts: np.concatenate(parts), *pieces)

        return jax.tree.map(lambda *parts: np.stack(parts), *across_cores(run_chain, range(len(self.states))))

    def tune(self, rows: dict[str, Floats], last: bool) -> None:
        """Learn from a stage of warm-up: better approximations and masses, or at last which units are hardest."""
        log_steps = np.mean([state.log_steps for state in self.states], axis=0)
        self.states = [state._replace(log_steps=log_steps) for state in self.states]
        pooled = {name: draws.reshape(-1, *draws.shape[2:]) for name, draws in rows.items() if draws.size}
        points = pooled["points"] - pooled["points"].mean(axis=0)
        if last:
            hardest, leapfrogs = self._hardest(rows["points"], log_steps)
            self.problem = self.problem._replace(plans=self._plans(np.ones_like(hardest), hardest, leapfrogs))
            return
        if "group_gradient" in pooled:  # the variance of a gradient is the mean curvature
            self.problem = self.problem._replace(group_mass=pooled["group_gradient"].var(axis=0) + 0.1)
        if self.smooth:  # the best straight line through the gradients that each unit has met
            scatter = np.einsum("dui,duj->uij", points, points) + 1e-9 * np.eye(points.shape[2])
            hessian = -np.linalg.solve(scatter, np.einsum("dui,duj->uij", points, pooled["gradients"]))
            centres, gradients = pooled["points"].mean(axis=0), pooled["gradients"].mean(axis=0)
            approximation = GaussianApproximation.touching(
                centres, 0 * log_steps, gradients, (hessian + hessian.swapaxes(1, 2)) / 2
            )
            self.problem = self.problem._replace(approximation=approximation)

    def _hardest(self, points: Floats, log_steps: Floats) -> tuple[Flags, int]:
        """The units that moved least for their spread, as many as make one batch or a tenth of the work."""
        mobility = ((np.diff(points, axis=1) ** 2).mean(axis=(0, 1)) / (points.var(axis=(0, 1)) + 1e-300)).min(axis=1)
        order, spans = np.argsort(mobility), np.diff(self.units.first)
        room = lane_count() * -(-spans.sum() // (10 * lane_count()))
        hardest = np.zeros(len(order), bool)
        if mobility.min() < 0.6:
            hardest[order[: max(1, np.searchsorted(np.cumsum(spans[order]), room, side="right"))]] = True
        return hardest, int(np.clip(3 / np.exp(log_steps.min()), 2 * _LEAPFROGS, _MOST_LEAPFROGS))


def _plan(units: Units, moves: Flags, leapfrogs: int) -> Plan:
    width, lengths = lane_count(), units.stops - units.starts
    spans = np.flatnonzero(moves[units.owner])
    spans, room = spans[np.argsort(-lengths[spans], kind="stable")], -(-len(lengths) // width)
    batched = (
        into_batches(array[spans].astype(np.int32), width, room) for array in (units.owner, units.starts, lengths)
    )
    owner, starts, batched_lengths = batched
    return Plan(moves, owner, starts, batched_lengths, np.int32(-(-len(spans) // width)), np.int32(leapfrogs))

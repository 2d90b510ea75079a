"""Run chains over a group model: tune them, then sample until the diagnostics are met or the budget is spent."""

from dataclasses import dataclass
from functools import partial

import jax
import numpy as np

from puzzlebox.arrays import Floats, Integers
from puzzlebox.inference.hierarchical.empirical_bayes import EmpiricalBayes
from puzzlebox.inference.hierarchical.gaussian import GaussianApproximation, times
from puzzlebox.inference.hierarchical.group_moves import Group, GroupModel
from puzzlebox.inference.hierarchical.importance import Proposal
from puzzlebox.inference.hierarchical.population import Regressors
from puzzlebox.inference.hierarchical.sampler import State, Sweeps, Tuning
from puzzlebox.parallel.checkpoints import Arrays
from puzzlebox.parallel.pieces import remembered
from puzzlebox.progress import advance

WORST_R_HAT, LEAST_ESS = 1.01, 400
_WARM_UP = ((25, 0.5), (50, 0.3), (75, 0.2), (50, 0.08))  # sweeps, and how fast step sizes adapt during them
_FIRST_DRAWS = 400
_DRAWN = ("points", *Group._fields)
_WORK_PER_BLOCK = 3e7  # rows x parameters x chains x sweeps, after which progress is reported and kept
_MOST_NUMBERS = 100_000_000  # in all the draws together
_LEAPS, _MOST_LEAPS, _GROUP_LEAPS = 3, 16, 4
_MODES_SOUGHT, _MODE_MATTERS = 8, 3.0  # starts for each unit; log density below its best
_WATCHED, _SLUGGISH = 10, 0.1  # units; effective draws per draw


@dataclass(frozen=True)
class Chains:
    """Regressors of chains x draws x ..., with each scalar's diagnostics in arrays of the remaining shape."""

    draws: dict[str, Floats]
    r_hat: dict[str, Floats]
    ess: dict[str, Floats]
    regressors: Regressors
    approximation: GaussianApproximation  # of each unit's likelihood, over its posterior

    def units_with_priors(self, count: int) -> tuple[Floats, Floats, Floats]:
        """For some evenly spaced draws: each unit's point, what its group expects of it, and the precision of that."""
        chains, length = self.draws["points"].shape[:2]
        kept = np.unravel_index(
            np.linspace(0, chains * length - 1, min(count, chains * length)).astype(int), (chains, length)
        )
        points, *group = (self.draws[name][kept] for name in _DRAWN)
        priors = GroupModel(self.regressors).priors(Group(*group))
        return points, priors.means, priors.precision


def diagnose(draws: Floats) -> tuple[Floats, Floats]:
    """Rank-normalised split R-hat and bulk effective sample size, of chains x draws x ..."""
    from arviz_stats.base import array_stats

    by_scalar = np.moveaxis(draws, (0, 1), (-2, -1))
    return np.asarray(array_stats.rhat(by_scalar)), np.asarray(array_stats.ess(by_scalar))


def sample(start: EmpiricalBayes, chains: int, max_draws: int, seed: int) -> Chains:
    """Draws from the exact posterior. The empirical Bayes fit only says where to begin and how far to step."""
    runner, name = _Runner(start, chains, seed), start.posterior.likelihood.model.name
    for stage, (sweeps, pace) in enumerate(_WARM_UP):
        runner.tuning = runner.tuning._replace(pace=pace)
        rows = runner.run(sweeps, f"Warming up {name}", sum(each for each, _ in _WARM_UP))
        runner.tune(rows, last=stage == len(_WARM_UP) - 1)
    runner.tuning = runner.tuning._replace(pace=0.0)

    budget = min(max_draws, max(_FIRST_DRAWS, _MOST_NUMBERS // (chains * start.points.size)))
    draws: dict[str, Floats] = {}
    have, wanted, activity = 0, min(_FIRST_DRAWS, budget), f"Sampling {name}"
    watched = np.arange(len(start.points))
    while True:
        rows = runner.run(wanted - have, activity, wanted - have, _DRAWN)
        draws, have = {n: np.concatenate([draws[n], new], axis=1) if draws else new for n, new in rows.items()}, wanted
        r_hat, ess = _diagnosed(draws, watched)
        if len(watched) < len(start.points) and (_shortfall(r_hat, ess) < 1 or have >= budget):
            r_hat, ess = _diagnosed(draws, watched := np.arange(len(start.points)))
        shortfall = _shortfall(r_hat, ess)
        if shortfall < 1 or have >= budget:
            return Chains(draws, r_hat, ess, start.solution.regressors, runner.tuning.approximation)
        wanted = min(budget, int(have * np.clip(1.2 * shortfall, 1.4, 2.5)))
        activity = f"Sampling {name} on to {wanted:,} draws"
        worst = np.argsort(ess["points"].min(axis=1))
        runner.let_jump(watched[worst[ess["points"].min(axis=1)[worst] < _SLUGGISH * chains * have]], draws["points"])
        watched = watched[np.union1d(worst[:_WATCHED], np.argsort(-r_hat["points"].max(axis=1))[:_WATCHED])]


def _diagnosed(draws: dict[str, Floats], units: Integers) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Of the group and some units. To check all costs as much as hundreds of sweeps, so the worst go first."""
    parts = {
        "points": draws["points"][:, :, units],
        "coefficients": draws["coefficients"],
        "covariances": draws["covariances"],
    }
    r_hat, ess = zip(*map(diagnose, parts.values()), strict=True)
    return dict(zip(parts, r_hat, strict=True)), dict(zip(parts, ess, strict=True))


def _shortfall(r_hat: dict[str, Floats], ess: dict[str, Floats]) -> float:
    """About how many times as many draws it takes to meet the demands."""
    worst_r_hat = max(np.nan_to_num(values, nan=9).max() for values in r_hat.values())
    least_ess = min(np.nan_to_num(values, nan=1).min() for values in ess.values())
    return float(max((worst_r_hat - 1) / (WORST_R_HAT - 1), LEAST_ESS / least_ess))


class _Runner:
    def __init__(self, start: EmpiricalBayes, chains: int, seed: int) -> None:
        solution, likelihood = start.solution, start.posterior.likelihood
        self.posterior, self.model, self.seed = start.posterior, GroupModel(solution.regressors), seed
        self.work = max(1, likelihood.units.lengths.sum()) * len(likelihood.space.free) * chains
        self.blocks, self.done = 0, dict[str, int]()
        generator = np.random.default_rng(seed)
        self.state = self._scattered(start, self._modes(start, chains, generator), generator)
        left_to_prior = (np.einsum("uij,uji->ui", solution.given_means, solution.prior_precision)).mean(axis=0)
        group_leaps = _GROUP_LEAPS * int(left_to_prior.max() > 0.3 or solution.regressors.nested)
        nobody = Proposal(start.points[:0], solution.given_means[:0], np.arange(0))
        mass = np.full(self.state.group.flat.shape[1], 4.0 * len(start.points))
        self.tuning = Tuning(start.approximation, np.full(len(start.points), _LEAPS), nobody, group_leaps, mass, 0.0)

    def _modes(self, start: EmpiricalBayes, chains: int, generator: np.random.Generator) -> Floats:
        """For each chain and unit, one of its modes that matter. Chains that all began in one would agree on it."""
        posterior, (units, size) = start.posterior, start.points.shape
        if not posterior.likelihood.model.smooth:
            return np.tile(start.points, (chains, 1, 1))
        spread = np.hypot(posterior.spread, [entry.spread for entry in posterior.entries])
        drawn = (posterior.centres + spread * generator.normal(size=(_MODES_SOUGHT, units, size))) / posterior.unit
        found = posterior.maximise(drawn.reshape(-1, size), np.tile(np.arange(units), _MODES_SOUGHT), 1e-3)
        points, best = (
            found.point.reshape(drawn.shape),
            posterior.maximise(start.points, np.arange(units), 1e-3).log_density,
        )
        matters = (found.converged & (found.log_density > np.tile(best, _MODES_SOUGHT) - _MODE_MATTERS)).reshape(
            -1, units
        )
        furthest = (np.abs(points - start.points).max(axis=2) * matters).argmax(axis=0)
        other = np.where(matters.max(axis=0)[:, None], points[furthest, np.arange(units)], start.points)
        return np.array([other if chain % 2 else start.points for chain in range(chains)])

    def _scattered(self, start: EmpiricalBayes, modes: Floats, generator: np.random.Generator) -> State:
        """A start that is more spread out than the posterior, so that chains which agree have something to show."""
        solution, normal, chains = start.solution, generator.normal, len(modes)
        points = modes + 1.5 * times(np.linalg.cholesky(solution.given_means), normal(size=modes.shape))
        vectors = solution.vector + 0.3 * normal(size=(chains, len(solution.vector)))
        group = Group(solution.draw_coefficients(generator, chains), vectors, np.stack([solution.deviations] * chains))
        return State(points, group, np.full(modes.shape[:2], -0.7), np.full((chains, 2), -1.0))

    def run(self, sweeps: int, activity: str, total: int, names: tuple[str, ...] = ()) -> dict[str, Floats]:
        """More sweeps of every chain, as chains x sweeps x ... They count towards an activity's total."""
        names = names or ("points", "gradients", *["group_gradient"] * bool(self.tuning.group_leaps))
        each, pieces = int(np.clip(_WORK_PER_BLOCK // self.work, 5, 200)), []
        for count in np.diff([*range(0, sweeps, each), sweeps]).tolist():
            advance(activity, self.done.setdefault(activity, 0), total)
            self.blocks += 1
            arrays = remembered(partial(self._block, count, names), partial(self._identity, count, names))
            self.state = jax.tree.unflatten(jax.tree.structure(self.state), arrays[len(names) :])
            pieces.append(arrays[: len(names)])
            self.done[activity] += count
        advance(activity, self.done[activity], total)
        return {name: np.concatenate(parts, axis=1) for name, *parts in zip(names, *pieces, strict=True)}

    def _identity(self, *block: object) -> object:
        likelihood = self.posterior.likelihood.content()
        return block, self.seed, self.blocks, self.state, self.tuning, self.model.regressors, likelihood

    def _block(self, count: int, names: tuple[str, ...]) -> Arrays:
        generator = np.random.default_rng([self.seed, self.blocks])
        sweeps = Sweeps(self.posterior, self.model, self.tuning, self.state, generator)
        draws = [sweeps.sweep() for _ in range(count)]
        return (*(np.stack([draw[name] for draw in draws], axis=1) for name in names), *jax.tree.leaves(sweeps.state))

    def let_jump(self, slowest: Integers, points: Floats) -> None:
        """Add units to those that try jumps, up to a tenth of all, to wherever any chain's draws or all of them lie."""
        room = 4 + points.shape[2] // 10
        units = np.array([*dict.fromkeys([*slowest, *self.tuning.jumps.units])][:room], np.int64)
        centres = points[:, :, units].mean(axis=1)
        apart, offsets = points[:, :, units] - centres[:, None], centres - centres.mean(axis=0)
        within = np.einsum("cdui,cduj->cuij", apart, apart) / points.shape[1] + 1e-9 * np.eye(points.shape[3])
        overall = (within + offsets[..., None] * offsets[..., None, :]).mean(axis=0)
        roots = 1.1 * np.linalg.cholesky(np.concatenate([within, overall[None]]))
        self.tuning = self.tuning._replace(
            jumps=Proposal(np.concatenate([centres, centres.mean(axis=0)[None]]), roots, units)
        )

    def tune(self, rows: dict[str, Floats], last: bool) -> None:
        """Learn from a stage of warm-up: better approximations and masses, or at last how far each unit must leap."""
        log_steps = self.state.log_steps.mean(axis=0)
        self.state = self.state._replace(log_steps=np.broadcast_to(log_steps, self.state.log_steps.shape))
        pooled = {name: draws.reshape(-1, *draws.shape[2:]) for name, draws in rows.items()}
        points = pooled["points"]
        if last:
            moved = (np.diff(rows["points"], axis=1) ** 2).mean(axis=(0, 1))
            mobility = (moved / (points.var(axis=0) + 1e-300)).min(axis=1)
            leaps = np.ceil(_LEAPS * np.sqrt(1.5 / (mobility + 1e-9)))
            self.tuning = self.tuning._replace(leaps=np.clip(leaps, _LEAPS, _MOST_LEAPS).astype(int))
            self.let_jump(np.argsort(mobility)[: (mobility < 3 * _SLUGGISH).sum()], rows["points"])
            return
        if "group_gradient" in pooled:  # the variance of a gradient is the mean curvature
            self.tuning = self.tuning._replace(group_mass=pooled["group_gradient"].var(axis=0) + 0.1)
        if self.posterior.likelihood.model.smooth:
            evenly = np.full(points.shape[:2], 1 / len(points))
            self.tuning = self.tuning._replace(
                approximation=GaussianApproximation.through(points, pooled["gradients"], evenly)
            )

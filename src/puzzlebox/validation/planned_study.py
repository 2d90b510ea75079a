"""A study that is yet to be run: simulated subjects in a named task, and the chance of detecting an effect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from puzzlebox import models, tasks
from puzzlebox.core import Agent, World
from puzzlebox.core.record import Floats
from puzzlebox.core.space import Space
from puzzlebox.data import Events, Trials, read
from puzzlebox.engine.rollout import rollout
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.hierarchical.empirical_bayes import empirical_bayes
from puzzlebox.inference.hierarchical.population import Population
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.optimize.intervals import Z_95
from puzzlebox.parallel.pieces import Arrays, spread
from puzzlebox.simulation.simulating import prepare, space_in, tabulate
from puzzlebox.tasks import TaskLike
from puzzlebox.tasks.catalogue import settings_of

# As shares of the spread of a parameter's prior, which is 1.5 on most link scales.
_BETWEEN_SUBJECTS, _BETWEEN_SESSIONS = 0.5, 0.2


@dataclass(frozen=True)
class PlannedStudy:
    """Subjects whose parameters are normal on the link scale, around typical values."""

    model: type[Agent]
    task: World
    space: Space
    centres: Floats
    subjects: int
    trials: int

    @classmethod
    def for_each(
        cls, candidates: Sequence[Any], task: TaskLike, given: Mapping[str, Any], subjects: int, trials: int, seed: int
    ) -> list["PlannedStudy"]:
        """The same study of several models. A value in `given` goes to the task, or to the models that have it."""
        world = tasks.task(task)
        settings = {name: value for name, value in given.items() if name in settings_of(type(world))}
        world = tasks.task(world, **settings)
        spaces = {agent: space_in(agent, world) for agent in map(models.model, candidates)}
        for name in given.keys() - settings.keys():
            if not any(space.knows(name) for space in spaces.values()):
                raise unknown_name("parameter", name, {entry.name: 0 for s in spaces.values() for entry in s.entries})
        studies = []
        for agent, space in spaces.items():
            own = {name: value for name, value in given.items() if space.knows(name)}
            space.changed(fix=own)  # refuses anything but one typical value of each
            typical = prepare(agent, world, own, subjects, trials, 1, seed)[3][0]
            values = {entry.name: value for entry, value in zip(space.entries, typical, strict=True) if entry.applies}
            space = space.changed(fix={name: value for name, value in values.items() if name not in space.names})
            centres = space.to_link(typical[list(space.free_positions)])
            for entry, centre in zip(space.free, centres, strict=True):
                if not np.isfinite(centre) and own.keys() & {entry.name, entry.declared_as}:
                    raise PuzzleboxError(
                        f"Subjects cannot vary around {entry.name} = {values[entry.name]:g}, an end of its range. "
                        "Set a value inside it."
                    )
            centres = np.where(np.isfinite(centres), centres, [entry.centre for entry in space.free])
            studies.append(cls(agent, world, space, centres, subjects, trials))
        return studies

    @property
    def description(self) -> str:
        """In a sentence."""
        return (
            f"{self.subjects} simulated subjects in the task {self.task.name}, whose parameters are normal on the link "
            "scale, around their typical values and with half the spread of their default priors."
        )

    def scatter(self, generator: np.random.Generator, count: int, share: float) -> Floats:
        """Differences between `count` subjects or sessions, on the link scale."""
        spreads = np.array([entry.spread for entry in self.space.free])
        return share * spreads * generator.normal(size=(count, len(spreads)))

    def simulate(self, linked: Floats, seed: tuple[int, ...], sessions: int = 1) -> Trials | Events:
        """A session for each row of free parameters."""
        result = rollout(self.model, self.task, self.space.complete(self.space.from_link(linked)), self.trials, seed)
        table = tabulate(self.model, self.task, result, sessions)
        return read(table, options=self.task.layout.options if "choice" in table else None)

    def draw(self, seed: tuple[int, ...]) -> tuple[Trials | Events, Floats]:
        """One study, and its subjects' free parameters."""
        linked = self.centres + self.scatter(np.random.default_rng(seed), self.subjects, _BETWEEN_SUBJECTS)
        return self.simulate(linked, seed), self.space.from_link(linked)


def detection_rates(
    study: PlannedStudy, effect: Mapping[str, float], within: bool, studies: int, seed: int
) -> pd.DataFrame:
    """For each effect, the share of simulated studies whose 95% interval, by empirical Bayes, leaves out 0."""
    names, sessions = study.space.names, 2 if within else 1
    for name, size in effect.items():
        if name not in names:
            raise unknown_name("free parameter", name, names)
        if not (isinstance(size, Real) and isfinite(size)):
            raise PuzzleboxError(
                f"The effect on {name} must be a number, a difference on the link scale, not {size!r}."
            )
    if study.subjects < 4:
        raise PuzzleboxError("A study of an effect needs at least 4 subjects.")
    shift, treated = np.array([float(effect.get(name, 0)) for name in names]), np.arange(study.subjects * sessions) % 2
    pieces = []
    for number in range(studies):
        generator = np.random.default_rng(own_seed := (seed, 1 << 16, number))
        linked = np.repeat(
            study.centres + study.scatter(generator, study.subjects, _BETWEEN_SUBJECTS), sessions, axis=0
        )
        linked += np.outer(treated - 0.5, shift) + within * study.scatter(generator, len(linked), _BETWEEN_SESSIONS)
        likelihood = Likelihood.of(study.model, study.simulate(linked, own_seed, sessions), "session").but(
            space=study.space
        )
        likelihood.record.table["treated"] = np.repeat(treated, np.diff(likelihood.record.session_starts))
        population = Population.of(likelihood, [f"{name} ~ treated" for name in effect])
        pieces.append((likelihood.trimmed(), population, number))
    results = spread("Simulating studies", _intervals, pieces, lambda p: (p[0].content(), tuple(p[1].regressors), p[2]))
    estimate, lower, upper = np.moveaxis(np.array(results), 1, 0)
    sizes = np.array(list(effect.values()), float)
    power = (((lower > 0) & (sizes >= 0)) | ((upper < 0) & (sizes <= 0))).mean(axis=0)
    # Wilson's interval, which stays honest near 0 and 1.
    middle, pull = power + Z_95**2 / (2 * studies), 1 + Z_95**2 / studies
    half = Z_95 * np.sqrt(power * (1 - power) / studies + (Z_95 / (2 * studies)) ** 2)
    design = {
        "design": "within subjects" if within else "two groups",
        "subjects": study.subjects,
        "trials": study.trials,
    }
    rates = {"power": power, "power_lower": (middle - half) / pull, "power_upper": (middle + half) / pull}
    found = {"mean_estimate": estimate.mean(axis=0), "coverage": ((lower < sizes) & (sizes < upper)).mean(axis=0)}
    return pd.DataFrame({"parameter": list(effect), "effect": sizes, **design, "studies": studies, **rates, **found})


def _intervals(piece: tuple[Likelihood, Population, int]) -> Arrays:
    likelihood, population, seed = piece
    fitted = empirical_bayes(likelihood, population.regressors)
    coefficients = fitted.group(seed)[0] * fitted.posterior.unit[:, None]
    draws = np.column_stack([coefficients[:, effect.parameter, effect.term] for effect in population.effects])
    return tuple(np.quantile(draws, (0.5, 0.025, 0.975), axis=0))

"""The one set of fitting options, which every function that fits takes alike."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, cast, get_args

import numpy as np

from puzzlebox import models
from puzzlebox.core.record import By, Record
from puzzlebox.core.space import Space
from puzzlebox.data import Events, ReadOptions, Source, Trials, read
from puzzlebox.effects.formulas import sides_of
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.hierarchical.population import Population
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.row_effects import unit_for_effects, with_row_effects, without_idle_shifts
from puzzlebox.inference.units import Units
from puzzlebox.models import ModelLike
from puzzlebox.parallel.pieces import Client

Method = Literal["mle", "map", "em", "bayes"]


class OptionsButEffect(ReadOptions, total=False):
    """`Options`, for a function in which `effect` has a second meaning."""

    method: Method
    by: By
    fix: Mapping[str, float] | None
    free: str | Sequence[str] | None
    bounds: Mapping[str, tuple[float, float]] | None
    prior: Mapping[str, str] | None
    adjust: bool
    intervals: bool
    chains: int
    max_draws: int
    seed: int
    client: Client
    checkpoint: str | Path | None


class Options(OptionsButEffect, total=False):
    """The keywords of `fit`, which describes them, and those of `read`."""

    effect: str | Sequence[str] | None


@dataclass(frozen=True)
class Fitting:
    """The keywords, checked. With several models, one that names a parameter applies to the models that have it."""

    method: Method = "mle"
    by: By = "subject"
    fix: Mapping[str, float] = field(default_factory=dict)
    free: Sequence[str] = ()
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    prior: Mapping[str, str] = field(default_factory=dict)
    effect: Sequence[str] = ()
    adjust: bool = True
    intervals: bool = True
    chains: int = 4
    max_draws: int = 5000
    seed: int = 0
    client: Client = None
    checkpoint: str | Path | None = None
    reading: Mapping[str, object] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Mapping[str, object], method: Method = "mle") -> "Fitting":
        """From a function's keywords, with its own default method."""
        for name in options.keys() - Options.__annotations__.keys():
            raise unknown_name("option", name, Options.__annotations__)
        own: dict[str, Any] = {n: value for n, value in options.items() if value is not None}
        reading = {name: own.pop(name) for name in ReadOptions.__annotations__ if name in own}
        own |= {n: [own[n]] if isinstance(own[n], str) else list(own[n]) for n in ("free", "effect") if n in own}
        return cls(**{"method": method, **own}, reading=reading)

    def __post_init__(self) -> None:
        for name, kind in (("method", Method), ("by", By)):
            if getattr(self, name) not in get_args(kind):
                raise unknown_name("unit" if name == "by" else name, getattr(self, name), get_args(kind))
        if self.checkpoint and Path(self.checkpoint).is_file():
            raise PuzzleboxError(f"{self.checkpoint} is a file, and checkpoints need a folder.")
        if self.chains < 2 or self.max_draws < 10 or self.seed < 0:
            raise PuzzleboxError("There must be at least 2 chains and 10 draws, and the seed cannot be negative.")

    @property
    def of_group(self) -> bool:
        """Whether the units are fitted together with their group."""
        return self.method in ("em", "bayes")

    @property
    def recorded(self) -> dict[str, object]:
        """What a result keeps of them. Where the work ran does not change it."""
        names = [each.name for each in fields(self) if each.name not in ("client", "checkpoint", "reading")]
        return {name: getattr(self, name) for name in names} | dict(self.reading)

    def refuse_idle_prior(self) -> None:
        """For work that fits by `method` alone."""
        if self.prior and self.method == "mle":
            raise PuzzleboxError("Maximum likelihood uses no prior. Add --method map.")

    def read(self, source: Source) -> Trials | Events:
        """The data, by the reading options."""
        return read(source, **cast(ReadOptions, self.reading))

    def within(self, space: Space) -> "Fitting":
        """Without what concerns parameters that a model lacks, or holds fixed."""
        fix = {name: value for name, value in self.fix.items() if space.knows(name)}
        free = list(filter(space.knows, self.free))
        entries = space.changed(fix, free).entries

        def is_free(name: str) -> bool:
            return space.knows(name) and any(entries[position].free for position in space.positions(name))

        effects = [(list(filter(is_free, names)), predictors) for names, predictors in map(sides_of, self.effect)]
        return replace(
            self,
            fix=fix,
            free=free,
            bounds={name: ends for name, ends in self.bounds.items() if is_free(name) or name in fix},
            prior={name: text for name, text in self.prior.items() if is_free(name)},
            effect=[f"{' + '.join(names)} ~ {predictors}" for names, predictors in effects if names],
        )

    def applied(self, space: Space) -> Space:
        """A model's parameters with those of the options that concern them."""
        own = self.within(space)
        return space.changed(own.fix, own.free, own.bounds, own.prior)

    def require_use(self, spaces: Sequence[Space]) -> None:
        """Refuse an option that would do nothing in any of the models, given their default parameters."""
        moved = [name for formula in self.effect for name in sides_of(formula)[0]]
        for name in (*self.fix, *self.free, *self.bounds, *self.prior, *moved):
            if not any(space.knows(name) for space in spaces):
                raise unknown_name(
                    "parameter", name, {e.name: 0 for space in spaces for e in space.entries if e.applies}
                )
        free = {
            name for space in spaces for entry in self.applied(space).free for name in (entry.name, entry.declared_as)
        }
        for name in {*self.bounds, *self.prior}.difference(self.fix).union(moved) - free:
            raise PuzzleboxError(
                f"{name} is fixed, so a range, a prior or an effect would do nothing. Add --free {name}."
            )

    def likelihoods(self, given: Iterable[ModelLike], data: Trials | Events) -> list[Likelihood]:
        """Each model on the data, with its own share of the options, every one of which must find a use."""
        defaults = list(map(sharing_records(data, self.by), given))
        if not defaults or len({each.model.name for each in defaults}) < len(defaults):
            raise PuzzleboxError("Give at least one model, and each under its own name.")
        prepared = list(map(self.prepared, defaults))
        self.require_use([each.space for each in prepared])
        return prepared

    def population(self, likelihood: Likelihood) -> Population:
        """The group model for a prepared likelihood."""
        return Population.of(likelihood, self.within(likelihood.space).effect, self.adjust)

    def prepared(self, default: Likelihood, row_effects: bool = True) -> Likelihood:
        """A likelihood with its share of the options. An effect that compares sessions makes them the units."""
        by, space = unit_for_effects(default.record, self.by, self.effect, self.of_group), self.applied(default.space)
        likelihood = default.but(space=space, by=by, units=Units.of(default.record, by))
        if row_effects and (formulas := self.within(space).effect):
            likelihood = with_row_effects(likelihood, default.space, formulas, self.adjust)
            likelihood = likelihood.but(space=(space := self.applied(likelihood.space)))
            likelihood = likelihood if self.of_group else without_idle_shifts(likelihood)
        typical = np.tile(space.defaults, (len(likelihood.units), 1))
        likelihood.refuse_unhandled_gaps(typical, space.free_positions if likelihood.model.smooth else ())
        return likelihood


def sharing_records(data: Trials | Events, by: By) -> Callable[[ModelLike], Likelihood]:
    """`Likelihood.of`, with one copy of the data for all the models that read the same."""
    records: dict[object, Record] = {}

    def likelihood_of(given: ModelLike) -> Likelihood:
        model = models.model(given)
        further = tuple(each for each in model.specification.members if len(each.definition.responses) > 1)
        reads = (model.columns, further, getattr(model, "designs", ()), getattr(model.encode, "__func__", None))
        likelihood = Likelihood.of(model, data, by, records.get(reads))
        records[reads] = likelihood.record
        return likelihood

    return likelihood_of

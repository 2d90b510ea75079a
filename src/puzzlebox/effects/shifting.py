"""The part that makes any model's parameters follow predictors from row to row, with its memory carried on."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from math import isfinite
from typing import Any, ClassVar, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from puzzlebox.arrays import Floats
from puzzlebox.core import Agent, Layout, Noise, Parameter, World
from puzzlebox.core.agent import Row
from puzzlebox.core.record import Record
from puzzlebox.core.space import Entry, Space
from puzzlebox.core.specification import Member
from puzzlebox.core.stays import Stay, StayModel
from puzzlebox.core.task import PREDICTORS, WorldState
from puzzlebox.data import Events, Trials
from puzzlebox.effects.exposure import by_segment, table_for_predictors
from puzzlebox.effects.formulas import Term, columns_in
from puzzlebox.effects.predictors import Predictor, predictors_for
from puzzlebox.engine.backend import computing
from puzzlebox.errors import PuzzleboxError

SCALE_OF_DIFFERENCES = 2 / 3  # of the spread of a parameter's prior: that of the priors of its effects and spreads
_WIDEST_SHIFT = 10.0  # for maximum likelihood


class Shift(NamedTuple):
    """A predictor's effect on one number of a model, on the link scale of the range that the model declares."""

    entry: str
    predictor: str
    term: Term
    declared_as: str
    place: int  # within a vector
    low: float
    high: float

    @property
    def name(self) -> str:
        """Of the parameter that says how large it is."""
        return f"{self.entry}:{self.predictor}"


class Shifting(Agent):
    """link(parameter on this row) = link(parameter) + sum of parameter:predictor * (predictor - its centre)"""

    order = 100
    most_cases = 2  # levels for whose combinations a parameter is worked out beforehand, and not on each row
    designs: ClassVar[tuple[tuple[Term, ...], ...]] = ()
    predictors: ClassVar[tuple[tuple[str, bool], ...]] = ()  # each one's name, and whether it is a level
    shifts: ClassVar[tuple[Shift, ...]] = ()
    follows_behaviour: ClassVar[str] = ""  # a column among them that depends on what the subject did

    def __init_subclass__(cls) -> None:
        for shift in vars(cls).get("shifts", ()):
            meaning = f"what {shift.predictor} adds to {shift.entry}, on its link scale"
            setattr(cls, shift.name, Parameter(meaning, typical=0.0))
        for name, _ in vars(cls).get("predictors", ()):
            meaning = f"the value of {name} at which the parameters have their own values"
            setattr(cls, centre_of(name), Parameter(meaning, typical=0.0, fixed=True))
        super().__init_subclass__()

    @classmethod
    def spelt(cls, settings: Mapping[str, Any]) -> str:
        return f"effects({', '.join(name for name, _ in settings['predictors'])})"

    @classmethod
    def between_levels(cls) -> type[Agent]:
        """The same model, for rows on which a level may be neither 0 nor 1."""
        *parts, own = cls.specification.parts
        return replace(cls.specification, parts=(*parts, Member(Shifting, (*own.settings, ("most_cases", 0))))).build()

    @classmethod
    def design(cls, table: pd.DataFrame) -> Floats:
        """Rows x predictors."""
        found = {each.name: each.values for terms in cls.designs for each in predictors_for(terms, table, strict=False)}
        for name in (name for name, _ in cls.predictors if name not in found):
            raise PuzzleboxError(f"These data give the predictors {', '.join(found)}, but the model needs {name}.")
        return np.column_stack([found[name] for name, _ in cls.predictors])

    @classmethod
    def with_predictors(cls, record: Record, table: pd.DataFrame | None = None, design: Floats | None = None) -> Record:
        """A record of the model without this part, with what the part reads. Its design on a table may be at hand."""
        table = table_for_predictors(record, columns_read(cls)) if table is None else table
        design = np.ascontiguousarray(cls.design(table) if design is None else design)
        columns = {"predictors": design} if record.events is None else by_segment(design, table, record)
        return replace(record, columns=record.columns | columns)

    @classmethod
    def encode(cls, data: Trials | Events) -> Record:
        return cls.with_predictors(super().encode(data))

    def replay(self, row: Row) -> Array:
        self._begin_step(row)
        return super().replay(row)

    def act(self, task: World, world: WorldState, previous: Row) -> tuple[WorldState, dict[str, Array]]:
        if PREDICTORS not in self.prompt:
            raise PuzzleboxError(f"{self.name} needs its predictors. Give them to `simulate` as `columns`.")
        self._begin_step({"predictors": self.prompt[PREDICTORS]})
        return super().act(task, world, previous)

    def _log_likelihood(self, stay: Stay) -> Array:
        """Of a segment. That is exact where the hazard is constant between the changes of the predictors."""
        model, row = cast(StayModel, super()), vars(self)["_row"]
        if "cases" not in row:
            return model._log_likelihood(stay)
        integrated = jnp.zeros(())
        for predictors, share in zip(row["cases"], row["shares"], strict=True):
            self._follow(predictors, stay.columns)
            integrated += share * model.integrated_hazard(stay, stay.duration)
        self._follow(row["predictors"], stay.columns)
        log_likelihood = model._log_likelihood(stay) + self.notes["integrated_hazard"] - integrated
        self.note(integrated_hazard=integrated)
        return log_likelihood

    def learn(self, happened: Any) -> None:
        if "closing_predictors" in (row := vars(self).get("_row", {})):
            self._follow(row["closing_predictors"], happened.columns)
        cast(Any, super()).learn(happened)

    def _follow(self, predictors: Array, columns: Row) -> None:
        self._set_parameters(vars(self)["_unshifted"] | self._shifted(predictors))
        self.vary_parameters(columns)

    def _begin_step(self, row: Row) -> None:
        vars(self).update(_unshifted=dict(self._values), _row=row)
        self._set_parameters(shifted := self._shifted(row["predictors"]))
        self.note(**{f"{name}_now": value for name, value in shifted.items()})

    def _shifted(self, predictors: Array) -> dict[str, Array]:
        values, entries = vars(self)["_unshifted"], dict[tuple[str, int], list[Shift]]()
        for shift in self.shifts:
            entries.setdefault((shift.declared_as, shift.place), []).append(shift)
        changed = {name: values[name] for name, _ in entries}
        row = {name: predictors[index] for index, (name, _) in enumerate(self.predictors)}
        for (name, place), shifts in entries.items():
            levels = [shift.predictor for shift in shifts if dict(self.predictors)[shift.predictor]]
            own = values[name][place] if values[name].ndim else values[name]
            new = self._value(own, shifts, row, levels if len(shifts) == len(levels) <= self.most_cases else [])
            changed[name] = (
                jnp.where(jnp.arange(len(values[name])) == place, new, changed[name]) if values[name].ndim else new
            )
        return changed

    def _value(self, own: Array, shifts: list[Shift], row: Mapping[str, Array | float], cases: list[str]) -> Array:
        if cases:
            on, off = (self._value(own, shifts, {**row, cases[0]: level}, cases[1:]) for level in (1.0, 0.0))
            return jnp.where(row[cases[0]] > 0, on, off)
        values, low, high = vars(self)["_unshifted"], shifts[0].low, shifts[0].high
        total = reduce(jnp.add, (values[s.name] * (row[s.predictor] - values[centre_of(s.predictor)]) for s in shifts))
        return moved_on_link(own, total, low, high)


def moved_on_link(value: Array, shift: Array, low: float, high: float) -> Array:
    """Without a logarithm, so that a value on a bound stays there and has a gradient."""
    if not (isfinite(low) or isfinite(high)):
        return value + shift
    growth = jnp.exp(jnp.clip(shift, -200, 200))
    if not isfinite(high - low):
        return low + (value - low) * growth if isfinite(low) else high - (high - value) / growth
    return low + (high - low) * (value - low) * growth / ((value - low) * growth + (high - value))


def centre_of(predictor: str) -> str:
    """The name of the fixed parameter."""
    return f"centre of {predictor}"


def shifts_of(model: type[Agent]) -> tuple[Shift, ...]:
    """None, unless it has this part."""
    return model.shifts if issubclass(model, Shifting) else ()


def columns_read(model: type[Agent]) -> list[str]:
    """The columns of the table that its predictors are made of."""
    return columns_in(shift.term for shift in shifts_of(model))


def used_in_start(model: type[Agent], layout: Layout, space: Space, names: Iterable[str]) -> list[str]:
    """Those of some entries that are read before there is a row, and so cannot follow one."""
    declared_as, found = {entry.name: entry.declared_as for entry in space.entries}, list[str]()

    def look(values: Array) -> None:
        agent = model.running(layout, values, None, Noise())
        found.extend(name for name in names if agent.starts_from(declared_as[name]))

    with computing():
        jax.eval_shape(look, space.defaults)
    return found


def refuse_use_in_start(model: type[Agent], layout: Layout, space: Space, names: Iterable[str]) -> None:
    """For entries that were named in a formula."""
    for name in used_in_start(model, layout, space, names):
        raise PuzzleboxError(
            f"{name} is used once, when a session starts, so it cannot follow a column from trial to trial. It can "
            "follow one that is constant in each session, with --method em or bayes."
        )


def shifting(
    model: type[Agent], declared: Space, moved: Mapping[str, Sequence[Predictor]], follows_behaviour: str = ""
) -> type[Shifting]:
    """The model in which these entries follow these predictors. `declared` has the model's own ranges."""
    shifts = []
    for name, predictors in moved.items():
        (entry,) = (each for each in declared.entries if each.name == name)
        place = [each for each in declared.entries if each.declared_as == entry.declared_as].index(entry)
        shifts += [
            Shift(name, each.name, each.term, entry.declared_as, place, entry.low, entry.high) for each in predictors
        ]
    settings = {
        "designs": tuple(dict.fromkeys(tuple(dict.fromkeys(each.term for each in own)) for own in moved.values())),
        "predictors": tuple({each.name: each.is_level for own in moved.values() for each in own}.items()),
        "shifts": tuple(shifts),
        "follows_behaviour": follows_behaviour,
    }
    whole = model.specification
    return cast(type[Shifting], replace(whole, parts=(*whole.parts, Member(Shifting, tuple(settings.items())))).build())


def scaled(whole: Space, own: Space, moved: Mapping[str, Sequence[Predictor]], weights: Floats | None) -> Space:
    """A shifting model's parameters for a fit: its `own` as they were, and the rest scaled to the predictors.

    Those are centred, so that a parameter's own value, and its prior, favour no condition.
    """
    known: dict[str, Entry] = {entry.name: entry for entry in whole.entries} | {
        entry.name: entry for entry in own.entries
    }
    for name, predictors in moved.items():
        size = known[name].unit if known[name].link == "identity" else 1.0
        for each in predictors:
            unit, spread = size / each.unit, SCALE_OF_DIFFERENCES * known[name].spread / each.unit
            shift, centre = known[f"{name}:{each.name}"], known[centre_of(each.name)]
            known[shift.name] = replace(
                shift, unit=unit, spread=spread, search=(-_WIDEST_SHIFT * unit, _WIDEST_SHIFT * unit)
            )
            known[centre.name] = replace(centre, value=float(np.average(each.values, weights=weights)))
    return Space(tuple(known[entry.name] for entry in whole.entries))

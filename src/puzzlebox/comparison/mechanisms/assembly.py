"""The largest model that a design allows, and the smallest that holds what was found in it."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from puzzlebox import models
from puzzlebox.comparison.mechanisms.family import Family
from puzzlebox.core import Agent, Mechanism
from puzzlebox.core.record import Record
from puzzlebox.core.space import Space
from puzzlebox.core.specification import Member, Specification
from puzzlebox.data import Events, Trials
from puzzlebox.errors import PuzzleboxError
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.options import Fitting
from puzzlebox.models import ModelLike
from puzzlebox.models.catalogue import catalogue, own_parameters

_UNITS_TRIED = 8


def with_usual_parts(model: type[Agent], data: Trials | Events, record: Record) -> type[Agent]:
    """With all those of the catalogue that embody a mechanism and suit the design."""
    for part in catalogue("part").values():
        if "embodies" in vars(part) and part.worth_trying(data):
            with suppress(PuzzleboxError):
                Space.of(larger := models.model(model, part), record.layout, record.rewards)
                model = larger
    return model


def undeclared(host: type[Agent], part: Member, likelihood_of: Callable[[ModelLike], Likelihood]) -> list[Mechanism]:
    """The mechanism of a part that declares none: its first parameter that, at 0 or 1, leaves the host as it was."""
    plain, larger = likelihood_of(host), likelihood_of(models.model(host, Specification(part).build()))
    if len(larger.model.embodied()) > len(host.embodied()):
        return []
    units = np.arange(min(len(plain.units), _UNITS_TRIED))
    given = {entry.name: value for entry, value in zip(larger.space.entries, larger.space.probes[1], strict=True)}
    expected = plain.at(np.tile([given[entry.name] for entry in plain.space.entries], (len(units), 1)), units)
    for name in filter(larger.space.knows, own_parameters(part.definition)):
        for absent in (0.0, 1.0):
            values = np.tile(larger.space.probes[1], (len(units), 1))
            values[:, larger.space.positions(name)] = absent
            if np.allclose(larger.at(values, units), expected, rtol=1e-9):
                return [Mechanism(part.definition.name, name, absent=absent)]
    raise PuzzleboxError(
        f"No parameter of {part} switches it off at 0 or 1, so there is no model without it to hold it against. Give "
        "it one, such as a weight, or say which value does: embodies = pb.Mechanism(NAME, PARAMETER, absent=VALUE)."
    )


def holding(
    family: Family, kept: Collection[Mechanism], simpler: Sequence[type[Agent]], fitting: Fitting
) -> tuple[type[Agent], Fitting]:
    """The smallest model with these mechanisms and what the user has fixed, and the options that it needs."""
    asked = [each for question in family.questions for each in question.mechanisms]
    whole, wanted = family.model.specification, {each.parameter for each in kept} | {*fitting.fix, *fitting.free}
    learner = Specification(whole.learner).build().declared()

    def stays(part: Member) -> bool:
        own = Specification(part).build().declared().keys() - learner.keys()
        reads_otherwise = len(part.definition.responses) > 1 or "encode" in vars(part.definition)
        return bool(own & wanted) or not own or reads_otherwise

    parts = [Specification(part).build() for part in whole.parts if stays(part)]
    model = replace(whole, parts=tuple(filter(stays, whole.parts))).build()
    needed = {each.name for each in kept} | {each.name for each in model.embodied() if each.parameter in fitting.fix}
    further = [each for each in asked if each not in family.model.embodied()]
    for host in simpler[::-1]:
        with suppress(PuzzleboxError):
            smaller = models.model(host, *parts)
            space = Space.of(smaller, family.whole.record.layout, family.whole.record.rewards)
            if needed <= {each.name for each in smaller.embodied() + further if space.knows(each.parameter)}:
                model = smaller
    space = Space.of(model, family.whole.record.layout, family.whole.record.rewards)
    present = [each for each in asked if space.knows(each.parameter) and each.parameter not in fitting.fix]
    by_default = {entry.declared_as for entry in space.free}
    free = [each.parameter for each in present if each in kept and each.parameter not in by_default]
    lacking = [each for each in present if each.parameter not in wanted and each.parameter in by_default]
    fix = {each.parameter: family.absent_value(each) for each in lacking if not isinstance(each.absent, str)}
    fix |= {name: value for name, value in family.defaults.fixed.items() if name in by_default}
    return model, replace(fitting, fix={**fix, **fitting.fix}, free=list(dict.fromkeys([*fitting.free, *free]))).within(
        space
    )

"""One model that holds every mechanism that a design can show, and the models nested within it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, cast

import numpy as np

from puzzlebox.core import Agent, Mechanism, Parameter, Rewards
from puzzlebox.core.agent import Row
from puzzlebox.core.mechanism import LEARNING
from puzzlebox.core.space import Space
from puzzlebox.core.specification import Member
from puzzlebox.data import Events, Trials
from puzzlebox.effects.shifting import SCALE_OF_DIFFERENCES, moved_on_link
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.options import Fitting
from puzzlebox.inference.row_effects import with_row_effects
from puzzlebox.inference.traits import influential, without_rewards
from puzzlebox.inference.units import Units

_MOST_SESSIONS = 200
# Values that see no rewards can serve as one more habit. To lack this is to see them faintly, and so do both.
DIMMED, _DIMMED_TO = Mechanism("full sight of the rewards", ""), 0.25


class Question(NamedTuple):
    """The mechanisms that one contrast switches off together."""

    mechanisms: tuple[Mechanism, ...]

    @property
    def first(self) -> Mechanism:
        """Whose name, meaning and standing are those of all."""
        return self.mechanisms[0]

    @property
    def size(self) -> str:
        """How large it is, as arithmetic on the parameters."""
        return " + ".join(size for each in self.mechanisms if (size := each.size or each.parameter) != "0")


def difference_of(name: str) -> str:
    """The parameter that says how far this one is from another."""
    return f"{name} apart"


class Relative(Agent):
    """Some parameters are estimated by their distance from others on the link scale, so that 0 makes them equal."""

    order = 100
    pairs: ClassVar[tuple[tuple[str, str], ...]] = ()

    def __init_subclass__(cls) -> None:
        for name, _ in vars(cls).get("pairs", ()):
            setattr(cls, difference_of(name), Parameter(typical=0.0, spread=SCALE_OF_DIFFERENCES * Parameter.spread))
        cls._shipped = True
        super().__init_subclass__()

    def _set_parameters(self, values: Row) -> None:
        moved, declared, given, values = {}, self.declared(), values, {**self._values, **values}
        for name, other in (pair for pair in self.pairs if pair[1] in given):
            moved[name] = moved_on_link(
                values[other], values[difference_of(name)], declared[name].low, declared[name].high
            )
        super()._set_parameters({**given, **moved})


@dataclass(frozen=True)
class Family:
    """`whole` is the likelihood of `model` with every one of the `questions` open. The first is that of learning."""

    model: type[Agent]
    whole: Likelihood
    defaults: Space  # of the model, with the user's options
    questions: tuple[Question, ...]
    data: Trials | Events

    @classmethod
    def of(cls, default: Likelihood, further: Sequence[Mechanism], data: Trials | Events, fitting: Fitting) -> "Family":
        """A mechanism is not asked about if the user has fixed its parameter, or if that has no influence here."""
        model = default.model
        declared = [each for each in (*model.embodied(), *further) if _is_open(each, default, fitting)]
        beyond = {
            e.parameter: cast(float, e.absent) for e in declared if e.needs and not e.needs(default.record.rewards)
        }
        fitting, declared = (
            replace(fitting, fix={**beyond, **fitting.fix}),
            [e for e in declared if e.parameter not in beyond],
        )
        defaults = fitting.applied(default.space)
        pairs = tuple((each.parameter, each.absent) for each in declared if isinstance(each.absent, str))
        parts = (*model.specification.parts, *[Member(Relative, (("pairs", pairs),))] * bool(pairs))
        whole = Likelihood.of(replace(model.specification, parts=parts).build(), data, "subject", default.record)
        space = _opened(fitting.applied(whole.space), declared, default.record.rewards, fitting)
        whole = _without_idle(whole.but(space=_held(space, [name for name, _ in pairs])))
        grouped: dict[object, list[Mechanism]] = {LEARNING: []}
        for each in declared:
            if each.name == LEARNING or _switches(each, whole.space):
                grouped.setdefault(each if each.apart else each.name, []).append(each)
        grouped[LEARNING] = grouped[LEARNING] or [Mechanism(LEARNING, "")]
        questions = tuple(Question(tuple(each)) for each in grouped.values())
        return cls(model, whole.but(differentiated=whole.space.free_positions), defaults, questions, data)

    def by_session(self) -> list["Family"]:
        """The same with sessions in the place of subjects, if there are several and not too many."""
        record = self.whole.record
        if (
            not len(record.subject_starts) < len(starts := record.session_starts) <= _MOST_SESSIONS
            or not np.isin(starts, record.memory_starts).all()
        ):
            return []
        record = replace(record, subject_starts=starts)
        return [replace(self, whole=self.whole.but(record=record, units=Units.of(record, "subject")))]

    def following(self, parameters: Collection[str], predictors: Sequence[str]) -> "Family | None":
        """The same with these parameters following the predictors, if any of those changes within a unit.

        Otherwise a mixture of two learning rates, say, would pass for a habit.
        """
        if not (names := [name for name in self.whole.space.names if name in parameters]):
            return None
        formula, plain = f"{' + '.join(names)} ~ {' + '.join(predictors)}", self.whole.but(differentiated=())
        declared = Space.of(plain.model, plain.record.layout, plain.record.rewards)
        try:
            whole = with_row_effects(plain, declared, [formula], adjust=False)
        except PuzzleboxError:  # one of them cannot follow a row
            return self.following(names[:-1], predictors)
        return None if whole is plain else replace(self, whole=whole.but(differentiated=whole.space.free_positions))

    def without(self, questions: Iterable[Question]) -> Likelihood:
        """The nested model that lacks these. Without learning it keeps all its parameters, and sees no rewards."""
        likelihood, absent = self.whole, dict[str, float]()
        for each in (each for question in questions for each in question.mechanisms):
            if each is DIMMED:
                likelihood = likelihood.but(record=without_rewards(self.whole, self.data, _DIMMED_TO))
            elif each.name == LEARNING:
                likelihood = likelihood.but(record=without_rewards(self.whole, self.data))
            else:
                absent |= dict.fromkeys(_switches(each, self.whole.space), self.absent_value(each))
        return _without_idle(likelihood.but(space=_held(likelihood.space, absent)))

    @property
    def opened(self) -> Space:
        """The model's own parameters, with those of every mechanism free."""
        return self.defaults.changed(
            free=[each.parameter for q in self.questions for each in q.mechanisms if each.parameter]
        )

    def absent_value(self, mechanism: Mechanism) -> float:
        """Of its parameter or, where that then equals another, of their difference."""
        if mechanism.absent is None:
            return self.defaults.entries[self.defaults.positions(mechanism.parameter)[0]].value
        return 0.0 if isinstance(mechanism.absent, str) else mechanism.absent


def _switches(mechanism: Mechanism, space: Space) -> list[str]:
    name = difference_of(mechanism.parameter) if isinstance(mechanism.absent, str) else mechanism.parameter
    return [entry.name for entry in space.free if entry.declared_as == name]


def _is_open(mechanism: Mechanism, default: Likelihood, fitting: Fitting) -> bool:
    for name in (mechanism.parameter, mechanism.absent):
        if isinstance(name, str) and name not in default.model.declared():
            raise unknown_name(f"parameter of the mechanism {mechanism.name}:", name, default.model.declared())
    asked = mechanism.name == LEARNING or mechanism.parameter not in fitting.fix
    return asked and default.space.knows(mechanism.parameter)


def _opened(space: Space, mechanisms: Sequence[Mechanism], rewards: Rewards, fitting: Fitting) -> Space:
    """Values in units of reward that are freed for the occasion are expected near the rewards."""
    names = {each.parameter for each in mechanisms} - {*fitting.fix}
    near = {e.name for e in space.entries if e.declared_as in names and not e.free and e.link == "identity"}
    entries = (replace(e, spread=e.unit / 2) if e.name in near - {*fitting.prior} else e for e in space.entries)
    ends = (min(rewards.lowest, rewards.neutral), max(rewards.highest, rewards.neutral))
    bounded = {each.parameter for each in mechanisms if each.among_rewards and ends[0] < ends[1]} - {*fitting.bounds}
    bounds = dict.fromkeys(bounded & names, ends)
    for name, *narrower in (each.narrows for each in mechanisms if each.narrows):
        if space.knows(name) and name not in (*fitting.fix, *fitting.bounds, *fitting.prior):
            bounds[name] = (narrower[0], narrower[1])
    return Space(tuple(entries)).changed(free=sorted(names), bounds=bounds)


def _held(space: Space, values: Collection[str]) -> Space:
    """At the values given, if any are."""
    given = values if isinstance(values, dict) else {}
    return Space(
        tuple(
            replace(e, free=False, value=given.get(e.name, e.value)) if e.name in values else e for e in space.entries
        )
    )


def _without_idle(likelihood: Likelihood) -> Likelihood:
    """A parameter without influence leaves the evidence as it is, and would only cost time."""
    idle = np.array(likelihood.space.names)[~influential(likelihood)]
    return likelihood.but(space=_held(likelihood.space, set(idle)))

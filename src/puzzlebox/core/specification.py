"""A model as a value: a learner, its parts in the order given, and their settings."""

import copyreg
import sys
from abc import ABCMeta
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from puzzlebox.core.agent import Agent

Setting = bool | int | float | str


class ModelType(ABCMeta):
    """The type of models, which lets one that was put together at run time print and pickle as its specification."""

    def __init__(cls, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        cls._shipped = cls.__module__.startswith("puzzlebox.")

    def __setattr__(cls, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if not name.startswith("_"):
            cls._shipped = False

    def __repr__(cls) -> str:
        return f"pb.model({cls.__name__!r})" if "_specification" in vars(cls) else super().__repr__()

    @property
    def specification(cls) -> "Specification":
        """What it is made of."""
        return vars(cls).get("_specification") or Specification(Member(cast("type[Agent]", cls)))

    @property
    def as_shipped(cls) -> bool:
        """Whether all its code and settings are puzzlebox's own, which cannot change while the program runs."""
        held = cast("type[Agent]", cls).held_models().values()
        return all(vars(owner).get("_shipped") for owner in cls.__mro__[:-1]) and all(each.as_shipped for each in held)


@dataclass(frozen=True)
class Member:
    """A learner or a part, with those of its settings that were changed."""

    definition: "type[Agent]"
    settings: tuple[tuple[str, Hashable], ...] = ()

    def __str__(self) -> str:
        return self.definition.spelt(dict(self.settings))


@dataclass(frozen=True)
class Specification:
    """Equal specifications give the same class."""

    learner: Member
    parts: tuple[Member, ...] = ()

    def __str__(self) -> str:
        return "+".join(map(str, self.members))

    @property
    def members(self) -> tuple[Member, ...]:
        """The learner and then the parts."""
        return (self.learner, *self.parts)

    def build(self) -> "type[Agent]":
        """The model. Parts with a higher `order` wrap those with a lower, and among equals the later the earlier."""
        if not self.parts:
            definition, settings = self.learner.definition, self.learner.settings
            return _derived(self, (definition,), settings) if settings else definition
        learner, *parts = members = [Specification(member).build() for member in self.members]
        outermost_first = sorted(parts, key=lambda part: part.order)[::-1]
        merged = {
            trait: tuple(dict.fromkeys(name for member in members for name in getattr(member, trait)))
            for trait in ("columns", "responses")
        }
        return _derived(self, (*outermost_first, learner), tuple(merged.items()))


@lru_cache(maxsize=1024)
def _derived(
    specification: Specification, bases: "tuple[type[Agent], ...]", attributes: tuple[tuple[str, object], ...]
) -> "type[Agent]":
    own = {"_specification": specification, "__doc__": bases[-1].__doc__, "__module__": __name__}
    return cast("type[Agent]", ModelType(str(specification), bases, dict(attributes) | own))


def _pickled(model: ModelType) -> str | tuple[Callable[..., "type[Agent]"], tuple[object]]:
    if "_specification" in vars(model):
        return Specification.build, (model.specification,)
    if getattr(sys.modules.get(model.__module__), model.__qualname__, None) is model:
        return model.__qualname__
    import cloudpickle  # it was defined in a function, or in a file that was run and not imported

    return cloudpickle.loads, (cloudpickle.dumps(model),)


copyreg.pickle(ModelType, _pickled)

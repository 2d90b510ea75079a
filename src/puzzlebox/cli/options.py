"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from puzzlebox.errors import PuzzleboxError

Output = Annotated[Path | None, Parameter(name=["--output", "-o"], help="Where to write the results.")]
Overwrite = Annotated[bool, Parameter(help="Replace an earlier result there.")]
Seed = Annotated[int, Parameter(help="Seed of the random numbers.")]
By = Annotated[Literal["subject", "session", "all"], Parameter(help="What shares one set of parameters.")]
Method = Annotated[
    Literal["mle", "map", "em", "bayes"],
    Parameter(help="Each unit alone (mle, map), or with its group: empirical Bayes (em) or full sampling (bayes)."),
]
Model = Annotated[str, Parameter(help="A learner with parts, such as q-learning+lapse, or my_file.py:MyModel.")]
Models = Annotated[list[str], Parameter(help="A learner with parts, or my_file.py:MyModel. Repeat it for each.")]
Fix = Annotated[list[str] | None, Parameter(help="Hold a parameter at a value: name=value.")]
Free = Annotated[list[str] | None, Parameter(help="Estimate a parameter that is fixed by default.")]
Schedule = Annotated[str | None, Parameter(help="The task of your experiment, where the table does not reveal it.")]
Cluster = Annotated[str | None, Parameter(help="The address of a Dask scheduler to spread the work over.")]
Checkpoint = Annotated[
    str | None,
    Parameter(help="A folder for finished pieces, from which an interrupted run resumes. By default under -o."),
]


@Parameter(name="*", group="Reading the data")
@dataclass(frozen=True)
class Reading:
    """How to read the files."""

    column: list[str] | None = None
    """The column for a role, as role=name: choice=key, reward=gain+loss, state=none."""
    where: list[str] | None = None
    """Keep the rows that meet a condition: name=value, or with !=, < or >."""
    missed: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    """The label of a missed choice."""
    options: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """The real options, in order: A,B."""
    empty_choice: str | None = None
    """The option that an empty choice stands for."""
    empty_reward: str | None = None
    """The value of an empty reward, or none for no feedback."""
    reset_on: Literal["block", "session", "subject"] | None = None
    """Where memory starts afresh."""
    covariates: Path | None = None
    """A table with a row for each subject, whose columns are added."""
    mapping: Path | None = None
    """A TOML file with any of these options, and the meaning of a MED-PC log."""

    @property
    def keywords(self) -> Any:
        """As the keywords of `pb.read`."""
        return {name: value for name, value in vars(self).items() if value is not None}


def named_values(option: str, pairs: list[str] | None) -> dict[str, Any]:
    """`name=value` pairs as a dictionary. Values that spell numbers or tuples become them."""
    from puzzlebox.core.naming import literal

    values = {}
    for pair in pairs or ():
        name, equals, value = (part.strip() for part in pair.partition("="))
        if not (name and equals and value):
            raise PuzzleboxError(f"Write {option} as name=value, not {pair!r}.")
        if name in values:
            raise PuzzleboxError(f"{option} gives {name} twice.")
        values[name] = literal(value)
    return values

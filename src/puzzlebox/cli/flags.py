"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from puzzlebox.errors import PuzzleboxError

Output = Annotated[Path | None, Parameter(name=["--output", "-o"], help="Where to write the results.")]
Overwrite = Annotated[bool, Parameter(help="Replace an earlier result there.")]
Seed = Annotated[int, Parameter(help="Seed of the random numbers.")]
Model = Annotated[str, Parameter(help="A learner with parts, such as q-learning+lapse, or my_file.py:MyModel.")]
Models = Annotated[list[str], Parameter(help="A learner with parts, or my_file.py:MyModel. Repeat it for each.")]
Stimuli = Annotated[
    list[str] | None,
    Parameter(help="A column that subjects saw before choosing, or none. By default such columns are looked for."),
]
Times = Annotated[bool, Parameter(help="Explain the response times too, by diffusion or by a race.")]
Schedule = Annotated[str | None, Parameter(help="The task of your experiment, where the table does not reveal it.")]


@Parameter(name="*", group="Fitting")
@dataclass(frozen=True)
class FitOptions:
    """The options of every command that fits. One that names a parameter applies to the models that have it."""

    method: Literal["mle", "map", "em", "bayes"] | None = None
    """Each unit alone (mle, map), or with its group: empirical Bayes (em) or full sampling (bayes)."""
    by: Literal["subject", "session", "all"] | None = None
    """What shares one set of parameters. By default each subject."""
    fix: list[str] | None = None
    """Hold a parameter at a value: name=value."""
    free: list[str] | None = None
    """Estimate a parameter that is fixed by default."""
    bounds: list[str] | None = None
    """Another range for a parameter: name=low,high."""
    prior: list[str] | None = None
    """Another prior for a parameter: 'name=beta(1.1,1.1)'."""
    effect: list[str] | None = None
    """What a parameter depends on: 'learning_rate ~ laser', or for em and bayes 'learning_rate ~ drug + age'. For
    analyze and mechanisms, the predictor alone will do: drug."""
    adjust: Annotated[bool | None, Parameter(negative="--no-adjust")] = None
    """Whether a predictor acts on every free parameter, as it does by default, and not only on those named."""
    intervals: Annotated[bool | None, Parameter(negative="--no-intervals")] = None
    """Whether mle and map find each unit's intervals, and em corrects its own, as they do by default."""
    chains: int | None = None
    """For bayes, the number of chains. By default 4."""
    max_draws: int | None = None
    """For bayes, the budget of draws for each chain. By default 5,000."""
    seed: int | None = None
    """Seed of the random numbers. By default 0."""
    cluster: str | None = None
    """The address of a Dask scheduler to spread the work over."""
    checkpoint: str | None = None
    """A folder for finished pieces, from which an interrupted run resumes. By default under -o."""

    @property
    def keywords(self) -> dict[str, object]:
        """As the keywords of `pb.fit`."""
        given = {
            "client" if name == "cluster" else name: value for name, value in vars(self).items() if value is not None
        }
        return given | {
            name: named_values(f"--{name}", given[name]) for name in ("fix", "bounds", "prior") if name in given
        }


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
    header: str | None = None
    """The names of the columns of a file that has none, as choice,reward; or none, to number them."""
    table: list[str] | None = None
    """The sheet, variable or time series to read, where a file has several."""
    ignore: list[str] | None = None
    """A column that says nothing about the task, and should raise no question."""
    duplicates: Literal["drop", "keep"] | None = None
    """What to do with sessions that repeat others."""
    mapping: Path | None = None
    """A TOML file with any of these options, and the meaning of a rig's events."""

    @property
    def keywords(self) -> Any:
        """As the keywords of `pb.read`."""
        return {name: value for name, value in vars(self).items() if value is not None}


def named_values(option: str, pairs: list[str] | None) -> dict[str, object]:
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


def named(columns: list[str] | None) -> list[str] | None:
    """Those of an option that takes `none` for an empty list."""
    return columns and [name for name in columns if name.lower() != "none"]

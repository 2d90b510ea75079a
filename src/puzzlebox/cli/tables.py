"""The commands `describe`, `simulate`, `inspect` and `convert`."""

import sys
from pathlib import Path

import puzzlebox as pb
from puzzlebox.cli import flags as o
from puzzlebox.cli.flags import Reading, named_values
from puzzlebox.cli.output import finish, require_writable, say, show, table_path, write_one


def describe(
    file: str, /, *files: str, output: o.Output = None, overwrite: o.Overwrite = False, reading: Reading | None = None
) -> None:
    """Summarise behaviour without a model.

    Args:
        file: A table of trials, events or counts, a log, or a folder of them.
        files: More of them.
    """
    require_writable(output)
    result = pb.describe([file, *files] if files else file, **(reading or Reading()).keywords)
    data = result.data if isinstance(result.data, pb.Trials | pb.Events) else None
    say(data.summary() if data else "Read a table of counts.")
    show(result.overall, ["quantity", "value", "standard_error", "n", "over"])
    finish(result, output, overwrite)


def simulate(
    *,
    model: o.Model,
    task: str,
    set: list[str] | None = None,
    subjects: int = 1,
    trials: int = 200,
    sessions: int = 1,
    seed: o.Seed = 0,
    inner: bool = False,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Let a model act in a task, and write the table that a lab would record.

    Args:
        task: A name from `puzzlebox tasks`, a world's TOML file, or my_file.py:MyTask.
        set: A parameter of the model or a setting of the task: name=value.
        subjects: How many.
        trials: How many in each session. Tasks in continuous time have the setting `duration` instead.
        sessions: How many for each subject.
        inner: Add the model's latent variables.
    """
    require_writable(output, table=True)
    given = named_values("--set", set)
    table = pb.simulate(model, task, given, subjects=subjects, trials=trials, sessions=sessions, seed=seed, inner=inner)
    used = ", ".join(f"{name} = {value}" for name, value in table.attrs["parameters"].items())
    print(f"Simulated {model}" + (f" with {used}." if used else "."), file=sys.stdout if output else sys.stderr)
    write_one(table, output, overwrite)


def inspect(
    file: str, /, *files: str, output: o.Output = None, overwrite: o.Overwrite = False, reading: Reading | None = None
) -> None:
    """Show what a file holds, and draft the mapping that would read it.

    Args:
        file: A table, a log, or a folder of them.
        files: More of them.
    """
    found = pb.inspect([file, *files] if files else file, **(reading or Reading()).keywords)
    say(repr(found))
    if output is not None:
        output = output / "mapping.toml" if output.is_dir() else output
        found.save(output, overwrite=overwrite)
        say(f"\nWrote a draft mapping to {output}.")
    elif found.questions:
        say("\nA draft mapping, which -o lab.toml would save:\n", found.mapping())


def convert(
    file: str,
    /,
    *files: str,
    save_mapping: Path | None = None,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    reading: Reading | None = None,
) -> None:
    """Write any readable input as one clean table.

    Args:
        file: A table, a log, or a folder of them.
        files: More of them.
        save_mapping: A TOML file in which to record the reading options, for --mapping.
    """
    from puzzlebox.data.converting import clean_table, recording

    require_writable(output, table=True)
    keywords = (reading or Reading()).keywords
    data = pb.read([file, *files], **keywords)
    print(data.summary(), file=sys.stdout if output else sys.stderr)
    table = clean_table(data)
    with recording(keywords, save_mapping, data, table_path(table, output), overwrite):
        write_one(table, output, overwrite)

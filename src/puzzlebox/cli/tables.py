"""The commands `describe`, `simulate`, `inspect` and `convert`."""

import sys
from pathlib import Path
from typing import Any

import puzzlebox as pb
from puzzlebox.cli import flags as o
from puzzlebox.cli.flags import Reading, named_values
from puzzlebox.cli.output import finish, require_writable, say, show, table_path, write_one


def describe(
    file: str,
    /,
    *files: str,
    stimuli: o.Stimuli = None,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    reading: Reading | None = None,
) -> None:
    """Summarise behaviour without a model.

    Args:
        file: A table of trials, events or counts, a log, or a folder of them.
        files: More of them.
    """
    require_writable(output)
    result = pb.describe([file, *files] if files else file, stimuli=o.named(stimuli), **(reading or Reading()).keywords)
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
    columns: list[str] | None = None,
    effect: list[str] | None = None,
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
        columns: A condition to add: laser=0.25 for a share of trials at random, or laser=0,0,1 for values that repeat.
        effect: A parameter that follows it: 'learning_rate ~ laser', with --set learning_rate:laser=0.8.
    """
    require_writable(output, table=True)
    given = named_values("--set", set)
    size: Any = {
        "subjects": subjects,
        "trials": trials,
        "sessions": sessions,
        "columns": named_values("--columns", columns),
    }
    table = pb.simulate(model, task, given, seed=seed, inner=inner, effect=effect, **size)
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

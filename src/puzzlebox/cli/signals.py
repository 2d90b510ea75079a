"""The commands `signal` and `export`."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import puzzlebox as pb
from puzzlebox.cli import flags as o
from puzzlebox.cli.flags import FitOptions, Reading
from puzzlebox.cli.output import finish, load, resumable, show

CANDIDATES = ("model", "lag", "r_squared", "beyond_reward", "p_value", "slope", "reward_slope", "holds")


def signal(
    *files: str,
    recorded: list[str],
    at: Literal["onset", "outcome"] = "outcome",
    model: list[str] | None = None,
    quantity: list[str] | None = None,
    control: list[str] | None = None,
    unit: str | None = None,
    earlier_outcomes: Annotated[bool, Parameter(negative="--no-earlier-outcomes")] = True,
    trace: Path | None = None,
    event: str | None = None,
    events: list[str] | None = None,
    window: Annotated[tuple[float, float], Parameter(allow_leading_hyphen=True)] = (-0.5, 2.0),
    bin_width: float = 0.1,
    output: o.Output = None,
    overwrite: o.Overwrite = False,
    fitting: FitOptions | None = None,
    reading: Reading | None = None,
) -> None:
    """Find out which prediction error, if any, a recorded signal is. The choices are fitted by map, by default.

    Args:
        files: Tables of trials, or folders of them.
        recorded: The column with one recorded number per trial. Repeat it for each recorded unit.
        at: What it is the response to.
        model: The learner, q-learning by default. Repeat it to compare learners by the recording.
        quantity: A further candidate: MODEL:QUANTITY, a quantity of --model, or a column.
        control: A column of the trials or of the trace to allow for, such as a reaction time or a reference channel.
        unit: The column that says which unit a row was recorded from.
        earlier_outcomes: Whether to allow for their tails in a number per trial. Spike counts have none.
        trace: A table of samples with time in seconds, or an NWB file, whose columns --recorded then names.
        event: For a trace, the column of the trials with the time that lags count from.
        events: A further one: a column of the trials with times, or of the trace with counts; or none.
        window: For a trace, the first and last time around the event, in seconds.
        bin_width: For a trace, the seconds that each lag averages over.
    """
    from puzzlebox.results.storage import require_room

    data = load(files, reading, pb.Signal, output, overwrite)
    if output and trace:
        require_room(output, overwrite=True, sources=[trace])
    given = {"at": at, "model": model or "q-learning", "quantity": quantity, "control": control, "unit": unit}
    timing = {
        "earlier_outcomes": earlier_outcomes,
        "trace": trace,
        "event": event,
        "events": o.named(events),
        "window": window,
        "bin_width": bin_width,
    }
    with resumable(fitting, output) as options:
        result = pb.signal(data, recorded=recorded, **given | timing | options)
        show(result.table, CANDIDATES)
        show(result.learners)
        finish(result, output, overwrite)


def export(
    *files: str,
    output: o.Output = None,
    onset: str | None = None,
    outcome: str | None = None,
    duration: float = 0.0,
    at_onset: list[str] | None = None,
    at_outcome: list[str] | None = None,
    task: str | None = None,
    format: list[Literal["bids", "fsl", "spm"]] | None = None,
    model: o.Model = "q-learning",
    overwrite: o.Overwrite = False,
    fitting: FitOptions | None = None,
    reading: Reading | None = None,
) -> None:
    """Write a model's trial-wise regressors as BIDS events.tsv files, and for FSL and SPM.

    Args:
        files: Tables of trials, or folders of them.
        onset: The column with the time at which each trial began, in seconds from the start of its scan.
        outcome: The column with the time of each outcome.
        duration: How long every event lasts, in seconds.
        at_onset: A quantity or column that modulates the onset. By default, the expected value.
        at_outcome: One that modulates the outcome. By default, reward and the expected value, as separate terms.
        task: The task's label in the file names. By default that of the BIDS files read, or else learning.
        format: A further one to write beside BIDS. Repeat it for each.
    """
    data = load(files, reading, pb.Export, output, overwrite)
    events = {"onset": onset, "outcome": outcome, "duration": duration, "at_onset": at_onset, "at_outcome": at_outcome}
    with resumable(fitting, output) as options:
        result = pb.export(data, task=task, format=format or (), model=model, **events | options)
        show(result.table, ("subject", "session", "onset", "duration", "trial_type", "modulation"))
        finish(result, output, overwrite)

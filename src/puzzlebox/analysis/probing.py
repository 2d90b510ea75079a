"""Put the chosen model to the test: run it freely, and see whether this design could recover it."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from puzzlebox import tasks
from puzzlebox.data import Events, Trials, read
from puzzlebox.inference.fit_result import Fit
from puzzlebox.inference.fitting import fitted
from puzzlebox.inference.likelihood import Likelihood
from puzzlebox.inference.options import Fitting
from puzzlebox.models.nesting import is_two_step
from puzzlebox.simulation import design_of
from puzzlebox.tasks import TaskLike
from puzzlebox.validation.recovery import Recovery, recover

_ROWS_TO_SIMULATE = 2_000_000  # in all the replicates of a check together
_MANY_PARAMETERS = 10
_ROWS_TO_RECOVER, _SUBJECTS_TO_RECOVER, _UNITS_TO_RECOVER, _MOST_REPEATS = 30_000, 30, 30, 10


def replicates_for(data: Trials | Events, thorough: bool) -> int:
    """How many times to simulate the experiment. Fewer make the check less sharp, and no more likely to err."""
    return 99 if thorough else int(np.clip(_ROWS_TO_SIMULATE // len(data), 20, 100) // 20 * 20 - 1)


def standard_task(data: Trials | Events) -> tuple[TaskLike | None, str]:
    """For two-step data that pay 0 or 1, the usual form of that task, and a sentence that says it was assumed."""
    if not (isinstance(data, Trials) and len(data.options) == 2 and is_two_step(data)):
        return None, ""
    first = np.flatnonzero(data.teaches & (data.step == 0))
    if not np.isin(data.reward[first + 1], (0, 1)).all():
        return None, ""
    paired = (data.choice[first] == 0) == (data.state[first + 1] == data.state[first + 1].min())
    shares = pd.Series(paired).groupby(np.searchsorted(data.subject_starts, first, side="right")).agg(["mean", "size"])
    common = round(float(np.average(np.maximum(shares["mean"], 1 - shares["mean"]), weights=shares["size"])), 1)
    return tasks.task("two-step", common=common), (
        f"No task was named, so the usual two-step task is assumed, with {common:.0%} common transitions as in these "
        "data, and chances of reward that drift between 0.25 and 0.75. If yours differs, a failure may be the "
        "schedule's and not the model's: name yours with --task."
    )


def recovery_of(
    chosen: Fit, rivals: list[Likelihood], fit_of: Callable[[str], Fit], task: TaskLike | None, thorough: bool
) -> tuple[Recovery, str]:
    """Recovery of a fitted model and its rivals, and a sentence on which part of a large design stood in for it."""
    part, remark = (chosen.data, "") if thorough else part_of(chosen.data, len(chosen.names))
    design_of(part, task)  # an unknown schedule stops us before the fits
    if part is chosen.data:
        fits = [chosen, *(fit_of(each.model.name) for each in rivals)]
    else:
        fitting = Fitting(
            method="em" if chosen.fitting.of_group or not chosen.names else "map",
            seed=chosen.fitting.seed,
            intervals=False,
        )
        fits = [fitted(each.on(part), part, fitting) for each in (chosen.likelihood, *rivals)]
    repeats = min(-(-_UNITS_TO_RECOVER // len(fits[0].parameters)), max(1, 2 * _ROWS_TO_RECOVER // len(part)))
    repeats = 1 if len(chosen.names) > _MANY_PARAMETERS and not thorough else repeats
    return recover(fits, task=task, repeats=min(repeats, _MOST_REPEATS), method="map", seed=chosen.fitting.seed), remark


def part_of(data: Trials | Events, parameters: int = 0) -> tuple[Trials | Events, str]:
    """Evenly spaced subjects, and of each the first sessions, up to a budget of rows; and a sentence on that."""
    subjects, sessions = pd.factorize(data.table["subject"])[0], data.session_starts
    count, owner = subjects.max() + 1, subjects[sessions[:-1]]
    wanted = np.linspace(0, count - 1, min(count, _SUBJECTS_TO_RECOVER)).round()
    budget = _ROWS_TO_RECOVER * min(1, _MANY_PARAMETERS / max(parameters, 1))
    rows_before = sessions[:-1] - sessions[np.searchsorted(owner, owner)]
    kept = np.isin(owner, wanted) & (rows_before < budget / len(wanted))
    rows = np.repeat(kept, np.diff(sessions))
    if rows.mean() > 0.75:
        return data, ""
    shortened = (np.isin(owner, wanted) & ~kept).any()
    whose = f"{len(wanted):,} of the {count:,} subjects" if len(wanted) < count else "each subject"
    first = f"{kept.sum():,} of the {len(kept):,} sessions, the first of {whose}. The whole design should do better"
    remark = f"To save time, this uses {first if shortened else whose}. With --thorough, all the data are used."
    return data.select(rows) if isinstance(data, Trials) else read(data.table[rows]), remark

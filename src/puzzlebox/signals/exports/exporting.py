"""`export`: trial-wise regressors as BIDS events files, and for FSL and SPM."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.data import Source, Trials, read_trials
from puzzlebox.data.sources.file_names import BIDS_FILE, BIDS_NAME
from puzzlebox.errors import DataError, PuzzleboxError, unknown_name
from puzzlebox.inference.options import Fitting, Options
from puzzlebox.models import ModelLike
from puzzlebox.results import Note, Result
from puzzlebox.signals.exports.programs import WRITERS
from puzzlebox.signals.quantities import fit_of, numbers_in, quantities_of, several, spans
from puzzlebox.signals.traces import seconds_in

_MEANINGS = {
    "onset": "When the event began, as given in the table of trials",
    "duration": "How long the event lasted",
    "trial_type": "The regressor that the row belongs to",
    "modulation": "1 for an event. For <event>_<quantity>, that quantity less its mean over the session",
    "trial": "The trial's number in the table of trials",
    "step": "The step within the trial",
    "choice": "The option that was chosen",
    "reward": "The reward that followed",
    "chosen_value": "The learned value of the chosen option, before the outcome",
    "best_value": "The highest learned value on offer",
    "state_value": "The learned value of the situation, before the choice",
    "prediction_error": "The outcome less what was expected",
    "novelty": "1 / sqrt(1 + earlier choices of this option in this state)",
}


@dataclass(frozen=True, eq=False, repr=False)
class Export(Result):
    """`table` has the events of all sessions."""

    command = "export"

    table: pd.DataFrame
    sidecar: dict[str, Any]  # what each column means

    @property
    def verdict(self) -> str:
        """What there is, in plain words."""
        return f"{len(self.table):,} events for the regressors {', '.join(self.sidecar['trial_type']['Levels'])}."

    def files(self) -> dict[str, Any]:
        """What is saved, by file name."""
        sidecar = json.dumps(self.sidecar, indent=2)
        files: dict[str, Any] = {}
        keys = [BIDS_FILE] if BIDS_FILE in self.table else ["subject", "session"]
        for key, events in self.table.groupby(keys, observed=True, sort=False, dropna=False):
            task, name = _file_name(key, str(self.options["task"] or ""))
            if name in files:
                raise DataError(f"Two sessions would both be {name}: BIDS keeps only letters and digits. Rename one.")
            events = events.drop(columns=["subject", "session", *keys])
            files |= {f"task-{task}_events.json": sidecar, name: events.astype(object).where(events.notna(), "n/a")}
            stem, regressors = name.rpartition("/")[2].removesuffix("_events.tsv"), self.sidecar["trial_type"]["Levels"]
            for program in cast(list[str], self.options["format"]):
                files |= WRITERS[program](stem, events, list(regressors)) if program in WRITERS else {}
        return files


def export(
    data: Source,
    *,
    onset: str | None = None,
    outcome: str | None = None,
    duration: float = 0.0,
    at_onset: str | Sequence[str] | None = None,
    at_outcome: str | Sequence[str] | None = None,
    task: str | None = None,
    format: str | Sequence[str] = (),
    model: ModelLike = "q-learning",
    **fit_options: Unpack[Options],
) -> Export:
    """Fit a model, and lay out its latent variables as BIDS events from which nilearn builds a design matrix.

    Args:
        data: Anything that `read` accepts.
        onset: The column with the time at which each trial began, in seconds from the start of its scan.
        outcome: The column with the time of each outcome.
        duration: How long every event lasts, in seconds.
        at_onset: The quantities or columns that modulate the onset. By default, the expected value.
        at_outcome: Those that modulate the outcome. By default, reward and the expected value, as separate terms.
        task: The task's label in the file names. By default that of the BIDS files read, or else `learning`.
        format: `fsl`, `spm` or both, whose files are written beside those of BIDS.
        model: The model that is fitted to the choices.
        fit_options: Those of `fit`, with `map` as the default method.
    """
    fitting = Fitting.of(fit_options, method="map")
    options: dict[str, Any] = {"onset": onset, "outcome": outcome, "duration": duration, "at_onset": at_onset}
    options |= {"at_outcome": at_outcome, "task": task, "model": model, **fitting.recorded}
    options["format"] = [name.lower() for name in several(format)]
    for name in {*options["format"]} - {"bids", *WRITERS}:
        raise unknown_name("format", name, ["bids", *WRITERS])
    if "fsl" in options["format"] and not duration:
        raise PuzzleboxError("FSL leaves out an event that lasts no time. Give one, such as --duration 0.1.")
    if onset is None and outcome is None:
        raise PuzzleboxError("Name the columns of times: --onset COLUMN, --outcome COLUMN, or both.")
    for kind in ("onset", "outcome"):
        if options[f"at_{kind}"] and options[kind] is None:
            raise PuzzleboxError(f"--at-{kind} needs the times of those events. Add --{kind} COLUMN.")
    if not 0 <= duration < np.inf or not re.fullmatch("[A-Za-z0-9]+", "learning" if task is None else task):
        raise PuzzleboxError("--duration must be 0 or more seconds, and --task may have only letters and digits.")
    trials = read_trials(fitting.read(data))
    times = {kind: seconds_in(trials.table, options[kind]) for kind in ("onset", "outcome") if options[kind]}
    fitted = fit_of(fitting.likelihoods([model], trials)[0], trials, fitting)
    own = quantities_of(fitted, trials)
    expected = [name for name in ("chosen_value", "state_value") if name in own][:1]
    modulators = {"onset": several(at_onset) or expected, "outcome": several(at_outcome) or ["reward", *expected]}

    pieces, notes = (
        [],
        [Note(f"Quantities are those of {fitted.model}, fitted to the choices.", "method", "values"), *fitted.notes],
    )
    for kind, time in times.items():
        happened = trials.teaches & (kind == "onset" or ~np.isnan(trials.reward))
        heights = {kind: np.where(happened, 1.0, np.nan)}
        heights |= {
            f"{kind}_{n}": _centred(_values(n, trials, own), happened & ~np.isnan(time), trials)
            for n in modulators[kind]
        }
        heights[f"{kind}_missed" if kind == "onset" else "no_outcome"] = np.where(happened, np.nan, 1.0)
        for name, height in heights.items():
            columns = {"onset": time, "duration": float(duration), "trial_type": name, "modulation": height}
            pieces.append(pd.DataFrame(columns).dropna())
        if untimed := int((happened & np.isnan(time)).sum()):
            notes.append(
                Note(
                    f"{untimed:,} trials have no time in {options[kind]!r}, and so no {kind} event.", "absent", "times"
                )
            )
    events = pd.concat(pieces)
    rows = events.index.to_numpy()
    keys = [
        name for name in ("subject", "session", "trial", "step", "choice", "reward", BIDS_FILE) if name in trials.table
    ]
    carried = trials.table[keys].assign(**own).iloc[rows]
    table = pd.concat([events.reset_index(drop=True), carried.reset_index(drop=True)], axis=1)
    table = table.iloc[np.lexsort([table["onset"], spans(trials.session_starts)[rows]])].reset_index(drop=True)
    return Export(
        table, _sidecar(table, fitted.model), data=trials, options=options, notes=tuple(notes), models=fitted.models
    )


def _values(name: str, trials: Trials, own: Mapping[str, Floats]) -> Floats:
    if name not in own and name not in trials.table:
        raise unknown_name("quantity", name, [*own, *map(str, trials.table.columns)])
    return own[name] if name in own else numbers_in(trials.table, name)


def _centred(values: Floats, kept: np.ndarray, trials: Trials) -> Floats:
    """So that a modulator does not repeat the event that it rides on."""
    column = pd.Series(np.where(kept, values, np.nan))
    return (column - column.groupby(spans(trials.session_starts)).transform("mean")).to_numpy()


def _sidecar(table: pd.DataFrame, model: str) -> dict[str, Any]:
    names = table.columns.drop(["subject", "session", BIDS_FILE], errors="ignore")
    sidecar: dict[str, Any] = {n: {"Description": _MEANINGS.get(n, f"The quantity {n} of {model}")} for n in names}
    sidecar["onset"]["Units"] = sidecar["duration"]["Units"] = "s"
    plain = {
        "onset": "A trial begins",
        "outcome": "An outcome is shown",
        "onset_missed": "A trial begins in which the choice is missed",
        "no_outcome": "The time of an outcome passes without one",
    }
    sidecar["trial_type"]["Levels"] = {
        name: plain.get(name) or "The {}, modulated by {}".format(*name.split("_", 1))
        for name in sorted(table["trial_type"].unique())
    }
    return sidecar


def _file_name(key: tuple[Any, ...], task: str) -> tuple[str, str]:
    """The task, and the name for a subject and session; or for a BIDS file that was read, its own name and place."""
    if len(key) == 2:
        return (task := task or "learning"), f"sub-{_label(key[0])}_ses-{_label(key[1])}_task-{task}_events.tsv"
    if not BIDS_NAME.fullmatch(str(key[0])):
        raise DataError(f"The column {BIDS_FILE} holds {key[0]!r}, which is no name of BIDS events. Remove the column.")
    entities = dict(entity.split("-") for entity in key[0].split("_")[:-1])
    entities["task"] = task or entities.get("task", "learning")
    folders = [f"{name}-{entities[name]}" for name in ("sub", "ses") if name in entities]
    stem = "_".join(f"{name}-{label}" for name, label in entities.items())
    return entities["task"], "/".join([*folders, "func", f"{stem}_events.tsv"])


def _label(value: object) -> str:
    if not (label := re.sub("[^A-Za-z0-9]", "", str(value))):
        raise DataError(f"BIDS labels have only letters and digits, and {str(value)!r} has none. Rename it.")
    return label

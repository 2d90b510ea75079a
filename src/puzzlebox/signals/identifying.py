"""`signal`: which prediction error, if any, is a recorded signal?"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Unpack, get_args

import numpy as np
import pandas as pd

from puzzlebox.arrays import Floats
from puzzlebox.data import Source, Trials, read_trials
from puzzlebox.data.settings import PathLike
from puzzlebox.errors import PuzzleboxError, unknown_name
from puzzlebox.inference.options import Fitting, Options
from puzzlebox.models import ModelLike
from puzzlebox.results import Note
from puzzlebox.signals.hypotheses import OUTCOME_ERRORS, At, candidates_at, error_at, inseparable, named_candidates
from puzzlebox.signals.quantities import READ_OUTS, fit_of, numbers_in, quantities_of, several
from puzzlebox.signals.recordings import controls_of, curvature_in, recordings_of
from puzzlebox.signals.scores import LEVEL, asymmetry, rank, standard_errors_across
from puzzlebox.signals.signal_result import Signal
from puzzlebox.signals.traces import bin_edges, cut


def signal(
    data: Source,
    *,
    recorded: str | Sequence[str],
    at: At = "outcome",
    model: ModelLike = "q-learning",
    quantity: str | Sequence[str] | None = None,
    control: str | Sequence[str] | None = None,
    unit: str | None = None,
    trace: PathLike | pd.DataFrame | None = None,
    event: str | None = None,
    window: tuple[float, float] = (-0.5, 2.0),
    bin_width: float = 0.1,
    **options: Unpack[Options],
) -> Signal:
    """Fit behaviour, derive each candidate's regressor, and rank the candidates by how well they predict a recording.

    Args:
        data: Anything that `read` accepts.
        recorded: The column with one recorded number per trial, or a column for each recorded unit.
        at: Whether it is the response to the trial's `onset` or to its `outcome`.
        model: The learner of values that is fitted to the choices.
        quantity: Further candidates: `MODEL:QUANTITY`, a quantity of `model`, or a column of the table.
        control: Columns whose effect is taken out first, such as a reaction time.
        unit: The column that says which unit a row was recorded from, where units were recorded one at a time.
        trace: A table of samples with `time` in seconds. `recorded` then names its columns.
        event: For a trace, the column of the trials with the time that lags count from.
        window: For a trace, the first and last time around the event, in seconds.
        bin_width: For a trace, the seconds that each lag averages over.
        options: Those of `fit`, for `model`, where `map` is the default. `seed` also makes the surrogate sessions.
    """
    fitting = Fitting.of(options, method="map")
    asked: dict[str, object] = {
        "recorded": recorded,
        "at": at,
        "model": model,
        "quantity": quantity,
        "control": control,
        "unit": unit,
    }
    asked |= fitting.recorded
    if at not in get_args(At):
        raise unknown_name("moment", at, get_args(At))
    if (trace is None) != (event is None):
        raise PuzzleboxError("--trace and --event go together: the samples, and the column of times to cut them at.")
    if not (names := several(recorded)):
        raise PuzzleboxError("Name the column that was recorded: --recorded COLUMN")
    trials, centres = read_trials(fitting.read(data)), None
    if trace is None or event is None:
        channels = {name: numbers_in(trials.table, name)[:, None] for name in names}
    else:
        edges = bin_edges(window, bin_width)
        channels, centres = cut(trace, names, trials, event, edges), np.round((edges[1:] + edges[:-1]) / 2, 9)
        asked |= {"trace": trace, "event": event, "window": window, "bin_width": bin_width}
    controls = controls_of(trials.table, several(control))
    curvature = curvature_in(trials.reward) if at == "outcome" else controls[:, :0]

    fitted = fit_of(model, trials, fitting)
    own = quantities_of(fitted, trials)
    plain = replace(fitting, fix={}, free=(), bounds={}, prior={}, effect=())
    other = cache(lambda name: quantities_of(fit_of(name, trials, plain), trials))
    candidates = candidates_at(at, trials, own, fitted.model)
    candidates |= named_candidates([q for q in several(quantity) if q not in candidates], at, trials, own, other)
    terms = {name: term for candidate in candidates.values() for name, term in candidate.items()}
    terms |= _error_terms(at, trials, own)
    wanted = trials.step == 0 if at == "onset" else trials.ends_episode
    recordings, left_out = recordings_of(trials, channels, unit, terms, controls, curvature, wanted & trials.teaches)
    # At the outcome, anything that goes with reward would pass for a response of its own, a bend at zero included.
    given = ("reward",) * (at == "outcome")
    scores = rank(recordings, {name: tuple(candidate) for name, candidate in candidates.items()}, given, fitting.seed)

    lag = _strongest_lag(scores.table)
    table = scores.table[scores.table["lag"] == lag].reset_index(drop=True)
    leader = table["model"][table["model"].isin([*READ_OUTS, *OUTCOME_ERRORS])].iloc[0]
    units = asymmetry(recordings, given, f"{leader} error", f"{leader} negative", lag, fitting.seed)
    used = np.zeros(len(trials), bool)
    used[np.concatenate([recording.rows for recording in recordings])] = True
    tests = f"{len(candidates)} candidates" + (f" and {len(centres)} lags" if centres is not None else "")
    weaker = f"{units['weaker_for_negative'].sum():,} of {len(units):,}"
    notes = (
        Note(
            f"Used {used.sum():,} of {wanted.sum():,} trials. "
            f"Values are those of {fitted.model}, fitted to the choices.",
            "method",
            "values",
        ),
        Note(
            f"Drift was removed within each session. p_value is corrected for the {tests}. "
            f"Standard errors are across {standard_errors_across(len(scores.subjects))}.",
            "method",
            "test",
        ),
        Note(f"The response to negative errors is weaker in {weaker} recorded units.", "finding", "asymmetry"),
        *left_out,
        *fitted.notes,
    )
    by_subject = pd.DataFrame(scores.by_subject[..., lag], pd.Index(scores.subjects, name="subject"), [*candidates])
    limit = inseparable(trials, own, used) if at == "onset" else ""
    lags = None if centres is None else scores.table.assign(lag=centres[scores.table["lag"]])
    table = table.drop(columns="lag") if centres is None else table.assign(lag=centres[lag])
    table["separable"] = ~table["model"].isin(READ_OUTS) | (not limit)
    return Signal(table, by_subject, units, lags, limit, data=trials, options=asked, notes=notes, models=fitted.models)


def _error_terms(at: At, trials: Trials, own: dict[str, Floats]) -> dict[str, Floats]:
    """Each kind of prediction error, and its negative part."""
    errors = {name: error_at(at, trials, own, name) for name in (READ_OUTS if at == "onset" else OUTCOME_ERRORS)}
    whole = {f"{name} error": error for name, error in errors.items()}
    return whole | {f"{name} negative": np.minimum(error, 0.0) for name, error in errors.items()}


def _strongest_lag(table: pd.DataFrame) -> int:
    """Where a candidate that passes its test predicts most, or else where any does."""
    passed = table[table["p_value"] < LEVEL]
    return int(table.loc[(table if passed.empty else passed)["r_squared"].idxmax(), "lag"])
